"""A posterior on R as one of pyccl's baryon models."""

import numpy as np
import pyccl
from numpy.typing import ArrayLike

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.inference.posterior import Posterior


class KSZBaryons(pyccl.Baryons):
    """The mean R of a posterior, or that of one sample, in the cosmology that it was fitted in."""

    name = "kSZ"
    __repr_attrs__ = __eq_attrs__ = ("sample", "_values")

    def __init__(self, posterior: Posterior, *, sample: int | None = None) -> None:
        posterior.analysis.require_all_redshifts()
        self.posterior, self.sample = posterior, sample
        self._values = self.boost_factor(
            None, [0.3, 1.0, 3.0], [0.5, 1.0]
        )  # pyccl tells models apart by these

    def boost_factor(self, cosmo: pyccl.Cosmology | None, k: ArrayLike, a: ArrayLike) -> Array:
        """R of shape (a, k), for k in 1/Mpc."""
        z = np.maximum(1 / np.atleast_1d(a) - 1, 0)
        return self.posterior.apply(np.ones((len(z), np.size(k))), k, z, sample=self.sample)

    def _include_baryonic_effects(self, cosmo: pyccl.Cosmology, pk: pyccl.Pk2D) -> pyccl.Pk2D:
        camb_options = (cosmo["extra_parameters"] or {}).get("camb", {})
        if "feedback" in camb_options.get("halofit_version", "") or any(
            "HMCode" in key for key in camb_options
        ):
            raise InputError(
                "pyccl: HMcode's feedback and R would count feedback twice. Use halofit_version mead2020."
            )
        a, ln_k, _ = pk.get_spline_arrays()
        # pyccl's steps in k can be too coarse for R, so each is cut in four.
        ln_k = np.interp(np.arange(4 * len(ln_k) - 3) / 4, np.arange(len(ln_k)), ln_k)
        power = pk(np.exp(ln_k), a, cosmo) * self.boost_factor(cosmo, np.exp(ln_k), a)
        return pyccl.Pk2D(
            a_arr=a,
            lk_arr=ln_k,
            pk_arr=np.log(power) if pk.psp.is_log else power,
            is_logp=pk.psp.is_log,
            extrap_order_lok=pk.extrap_order_lok,
            extrap_order_hik=pk.extrap_order_hik,
        )
