"""The Cobaya Likelihood. The Theory holds the data, because its parameters depend on them."""

from typing import Any

from cobaya.likelihood import Likelihood

from cobaya_ksz import __version__
from cobaya_ksz.errors import InputError
from cobaya_ksz.hosts.cobaya_internals import calling_model, refusing

LOGLIKE = "ksz_loglike"


class KSZLikelihood(Likelihood):
    r"""Gaussian likelihood of kSZ bandpowers or stacked profiles \cite{kszfeedback}."""

    def initialize_with_params(self) -> None:
        with refusing():
            if not any(LOGLIKE in each.get_can_provide() for each in calling_model().theory.values()):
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
