"""A posterior on R as one of pyccl's baryon models."""

import numpy as np
import pyccl
from numpy.typing import ArrayLike

from cobaya_ksz.adapters.ccl_tables import ccl_cosmology, nodes_for_R, same_cosmology
from cobaya_ksz.adapters.double_counting import refuse_feedback
from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.inference.posterior import Posterior, sample_posterior


class _Suppressed(pyccl.Pk2D):
    """A spectrum that already holds R."""


class KSZBaryons(pyccl.Baryons):
    """The mean R of a posterior, whose data are fitted anew in each cosmology; or the R of one `sample`.

    A sample belongs to the cosmology of its fit, and is refused in any other: see `fitted_in`.

    Use `nonlin_power`. As `baryonic_effects`, pyccl ignores any model if `matter_power_spectrum="camb"`.
    """

    name = "kSZ"
    __repr_attrs__ = __eq_attrs__ = ("sample", "_identity")

    def __init__(self, posterior: Posterior, *, sample: int | None = None) -> None:
        self.posterior, self.sample = posterior, sample
        draw = None if sample is None else posterior.samples[sample].tobytes()
        self._identity = posterior.analysis.fingerprint, len(posterior.samples), draw  # pyccl compares these
        self._refitted: dict[bytes, Posterior] = {}

    def nonlin_power(self, cosmo: pyccl.Cosmology) -> pyccl.Pk2D:
        """R times the non-linear spectrum of `cosmo`, which must have no baryon model: a `p_of_k_a` for pyccl."""
        if cosmo.baryons is not None:
            raise InputError(
                "pyccl: feedback would be counted twice. Build `cosmo` without baryonic_effects."
            )
        return self.include_baryonic_effects(cosmo, cosmo.get_nonlin_power())

    def boost_factor(self, cosmo: pyccl.Cosmology | None, k: ArrayLike, a: ArrayLike) -> Array:
        """R of shape (a, k) for k in 1/Mpc, without the axis of a scalar. None is the cosmology of the fit."""
        z = np.maximum(1 / np.ravel(a) - 1, 0)
        posterior = self.posterior
        if cosmo is not None and self.sample is None:
            posterior = self.fitted_in(cosmo)
        elif cosmo is not None and not same_cosmology(ccl_cosmology(cosmo), posterior.prediction.cosmology):
            raise InputError(
                f"pyccl: `sample` {self.sample} belongs to the cosmology of its fit, and would be an unrelated draw in "
                "this one. Leave out `sample` for the mean R, or draw in this cosmology: "
                "KSZBaryons(KSZBaryons(posterior).fitted_in(cosmo), sample=i)."
            )
        R = posterior.apply(np.ones((len(z), np.size(k))), np.ravel(k), z, sample=self.sample)
        return R.reshape(np.shape(a) + np.shape(k))[()]

    def fitted_in(self, cosmo: pyccl.Cosmology) -> Posterior:
        """The posterior of the same data and model in the cosmology `cosmo`, with as many samples."""
        cosmology = ccl_cosmology(cosmo)
        key = np.hstack([cosmology.Omega_b, cosmology.hubble_km_s_Mpc, cosmology.linear_power_Mpc3]).tobytes()
        if key not in self._refitted:
            self._refitted.clear()
            analysis, samples = self.posterior.analysis, len(self.posterior.samples)
            self._refitted[key] = sample_posterior(analysis, cosmology=cosmology, samples=samples)
        return self._refitted[key]

    def _include_baryonic_effects(self, cosmo: pyccl.Cosmology, pk: pyccl.Pk2D) -> pyccl.Pk2D:
        refuse_feedback("pyccl", (cosmo["extra_parameters"] or {}).get("camb", {}))
        # pyccl itself calls this once, for the cosmology's own model, before that has a non-linear spectrum.
        second_model = cosmo.baryons is not None and (cosmo.baryons is not self or cosmo.has_nonlin_power)
        if second_model or isinstance(pk, _Suppressed):
            raise InputError(
                "pyccl: feedback would be counted twice. Give a gravity-only spectrum, "
                "and build `cosmo` without baryonic_effects."
            )
        a, ln_k = nodes_for_R(pk)
        power = pk(np.exp(ln_k), a, cosmo) * self.boost_factor(cosmo, np.exp(ln_k), a)
        return _Suppressed(
            a_arr=a,
            lk_arr=ln_k,
            pk_arr=np.log(power) if pk.psp.is_log else power,
            is_logp=pk.psp.is_log,
            extrap_order_lok=pk.extrap_order_lok,
            extrap_order_hik=pk.extrap_order_hik,
        )
