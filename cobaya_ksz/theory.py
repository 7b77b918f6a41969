"""The Cobaya Theory, which stands between the Boltzmann code and the likelihoods."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from cobaya.theories.cosmo import PowerSpectrumInterpolator
from cobaya.theory import Provider, Theory
from numpy.typing import ArrayLike

from cobaya_ksz import __version__
from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.hosts import cobaya_checks
from cobaya_ksz.hosts import cobaya_internals as internals
from cobaya_ksz.hosts.cobaya_boltzmann import (
    MATTER,
    Boltzmann,
    Grid,
    Pair,
    SuppressibleInterpolator,
    traces_matter,
)
from cobaya_ksz.hosts.cobaya_options import fingerprint, load_analysis, params_block
from cobaya_ksz.inference.analysis import Prediction
from cobaya_ksz.likelihood import LOGLIKE
from cobaya_ksz.physics.constants import SHELL_DEPTH_Z


class KSZSuppression(Theory):
    r"""Baryonic suppression R(k, z) of the matter power spectrum, inferred from kSZ measurements
    \cite{kszfeedback} with a model built on the FLAMINGO simulations
    \cite{Schaye2023,Kugel2023,Schaller2025,vanDaalen2026}.
    """

    measurement: Any
    model: Any
    joint_covariance: Any
    independent: Any
    fingerprint: str | None

    # Cobaya compares the priors in the run's own `params` block. This copy would add the starting points.
    _at_resume_prefer_new = [*Theory._at_resume_prefer_new, "params"]

    @classmethod
    def get_modified_defaults(cls, defaults: Any, input_options: Mapping[str, Any] | None = None) -> Any:
        options = {**defaults, **(input_options or {})}
        if not options["measurement"]:
            return defaults
        with internals.refusing():
            analysis = load_analysis(options)
        params = params_block(analysis) | defaults["params"]
        return defaults | {"params": params, "fingerprint": fingerprint(analysis)}

    def initialize(self) -> None:
        with internals.refusing():
            self.analysis = load_analysis(vars(self))
        self._names = [each.name for each in self.analysis.parameters]
        self.mpi_info("%s", self.analysis.model.description)
        for note in self.analysis.notes():
            self.mpi_warning("%s", note)

    def initialize_with_params(self) -> None:
        if self.provider:
            return  # Cobaya calls this again for each `add_requirements`
        model = internals.calling_model()
        with internals.refusing():
            cobaya_checks.require_one_likelihood(model)
            code = cobaya_checks.boltzmann_code(model, self)
        self._boltzmann = Boltzmann(code) if code else None

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        cobaya_checks.log_receivers(provider.model, self, self._boltzmann)

    def get_version(self) -> str:
        return __version__

    def get_can_provide(self) -> list[str]:
        return [LOGLIKE]

    def must_provide(self, **requirements: Any) -> list[tuple[str, Any]]:
        super().must_provide(**requirements)
        needed = self._boltzmann.request_cosmology() if self._boltzmann else []
        with internals.refusing():
            for name in requirements.keys() & internals.POWER_SPECTRA:
                needed += self._source.request_spectra(name, requirements[name] or {})
                if any(map(traces_matter, self._source.nonlinear_pairs)):
                    self.analysis.require_all_redshifts()
        return needed

    def calculate(self, state: dict[Any, Any], want_derived: bool = True, **params: float) -> None:
        prediction = (
            self._boltzmann.cached("prediction", self._predict) if self._boltzmann else self._fiducial
        )
        point = state["point"] = prediction.evaluate(np.array([params[name] for name in self._names]))
        state[LOGLIKE] = point.loglike
        if want_derived:
            state["derived"] = {"ksz_R_k1": point.R_k1, "ksz_R_k5": point.R_k5}

    def get_baryon_suppression(self, k: ArrayLike, z: ArrayLike) -> Array:
        """R of shape (z, k), for k in 1/Mpc."""
        k, z = np.ravel(k).astype(float), np.ravel(z).astype(float)
        # Unless it is a refusal, Cobaya turns an error inside a likelihood into zero likelihood.
        with internals.refusing():
            if np.any(abs(z - self.analysis.z) > SHELL_DEPTH_Z / 2):
                self.analysis.require_all_redshifts()
            return self.current_state["point"].suppression(k, z)

    def get_Pk_grid(self, var_pair: Pair = MATTER, nonlinear: bool = True) -> Grid:
        """As the Boltzmann code's, times R if non-linear."""
        k, z, power = self._source.code.get_Pk_grid(var_pair, nonlinear)
        if not (nonlinear and traces_matter(var_pair)):
            return k, z, power
        key = ("Pk_grid", *sorted(var_pair))
        if key not in self.current_state:
            self.current_state[key] = k, z, power * self.get_baryon_suppression(k, z)
        return self.current_state[key]

    def get_Pk_interpolator(
        self,
        var_pair: Pair = MATTER,
        nonlinear: bool = True,
        extrap_kmin: float | None = None,
        extrap_kmax: float | None = None,
    ) -> PowerSpectrumInterpolator:
        """As the Boltzmann code's, times R if non-linear."""
        original = self._source.code.get_Pk_interpolator(var_pair, nonlinear, extrap_kmin, extrap_kmax)
        if not (nonlinear and traces_matter(var_pair)):
            return original
        key = ("suppressed", extrap_kmin, extrap_kmax, *sorted(var_pair))
        if key not in self.current_state:
            table = self._source.cached(key, lambda: SuppressibleInterpolator(original))
            self.current_state[key] = table.times(self.get_baryon_suppression)
        return self.current_state[key]

    @property
    def _source(self) -> Boltzmann:
        if self._boltzmann is None:
            raise InputError(
                "A component asks for P(k), and there is no Boltzmann code to compute it. "
                "Add camb or classy to the theory block."
            )
        return self._boltzmann

    @cached_property
    def _fiducial(self) -> Prediction:
        return self.analysis.in_cosmology(None)

    def _predict(self) -> Prediction:
        prediction = self.analysis.in_cosmology(self._source.cosmology(self.analysis.model.cosmology))
        internals.charge_time_so_far(self, self._source.code)
        return prediction
