"""The Cobaya Likelihood. The Theory holds the data, because its parameters depend on them."""

from typing import Any

from cobaya.likelihood import Likelihood

from cobaya_ksz import __version__
from cobaya_ksz.adapters.cobaya_internals import refusing
from cobaya_ksz.adapters.cobaya_options import FINGERPRINT, LOGLIKE
from cobaya_ksz.errors import InputError


class KSZLikelihood(Likelihood):
    r"""Gaussian likelihood of kSZ bandpowers or stacked profiles \cite{Lague2025}.

    In derived parameters, ln L = -(ksz_chi2 + ksz_galaxy_chi2) / 2 - ksz_ln_evidence_ratio + ksz_ln_prior_correlation.
    """

    def get_can_support_params(self) -> list[str]:
        return [FINGERPRINT]

    def initialize_with_params(self) -> None:
        with refusing():
            if FINGERPRINT not in self.input_params:  # only the theory declares it
                raise InputError(
                    f"{self} needs its theory. "
                    "Add `cobaya_ksz.KSZSuppression: {measurement: FILE.yaml}` to the theory block."
                )

    def get_requirements(self) -> dict[str, Any]:
        return {LOGLIKE: {}}

    def get_version(self) -> str:
        return __version__

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **params: float) -> None:
        state["logp"] = self.provider.get_result(LOGLIKE)
