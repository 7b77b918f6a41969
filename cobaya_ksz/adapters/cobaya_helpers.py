"""The parts of the Theory that Cobaya caches and times apart, so that a step reruns only what it changes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from cobaya.sampler import Sampler
from cobaya.samplers.minimize import Minimize
from cobaya.theory import HelperTheory, Provider, Theory

from cobaya_ksz.adapters import cobaya_internals as internals
from cobaya_ksz.adapters.best_fit import BestFit
from cobaya_ksz.adapters.cobaya_boltzmann import Boltzmann
from cobaya_ksz.adapters.cobaya_checks import prepare_minimizer
from cobaya_ksz.adapters.cobaya_internals import Requirements, refusing
from cobaya_ksz.adapters.cobaya_options import FINGERPRINT, LOGLIKE, NORMALISATION, PREDICTION, priors_in
from cobaya_ksz.adapters.evaluation import Evaluator
from cobaya_ksz.adapters.ksz_record import save_ksz_record
from cobaya_ksz.adapters.parameter_names import DERIVED_TERMS
from cobaya_ksz.errors import CosmologyError
from cobaya_ksz.inference.analysis import Analysis


def reject(component: Theory, error: CosmologyError) -> bool:
    """Log why a point has zero likelihood. `calculate` returns the result."""
    component.log.warning("Point rejected: %s", error)
    return False


class _Part(HelperTheory):
    def __init__(self, theory: Theory, part: str, speed: float) -> None:
        options = {"stop_at_error": theory.stop_at_error, "speed": speed}
        super().__init__(options, f"{theory.get_name()}.{part}", timing=bool(theory.timer))
        self.analysis: Analysis = theory.analysis


class CosmologyPart(_Part):
    """The halo model and its evidence, once for each cosmology."""

    boltzmann: Boltzmann | None = None
    _best_fit: BestFit | None = None

    def __init__(self, theory: Theory) -> None:
        super().__init__(theory, "cosmology", speed=20)

    def get_can_support_params(self) -> list[str]:
        return [FINGERPRINT]  # Cobaya refuses a component that depends on no parameter

    def get_can_provide(self) -> list[str]:
        return [PREDICTION, NORMALISATION]

    def must_provide(self, **requirements: Any) -> Requirements:
        super().must_provide(**requirements)
        return self.boltzmann.request_cosmology() if self.boltzmann else []

    def initialize_with_provider(self, provider: Provider) -> None:
        if not self.provider:  # Cobaya calls this again for each `add_requirements`
            internals.with_each_sampler(provider.model, self._serve)
        super().initialize_with_provider(provider)
        if self.boltzmann:
            self.boltzmann.settle()

    def _serve(self, sampler: Sampler) -> None:
        """A minimizer has its own normalisation until it has run, or until another sampler is set up or runs."""
        save_ksz_record(sampler, self.analysis)
        best_fit = None
        if isinstance(sampler, Minimize):
            with refusing():
                prepare_minimizer(sampler)
            best_fit = BestFit(self.analysis)
        self._normalise_by(best_fit)
        internals.while_running(sampler, partial(self._normalised_by, best_fit))

    def _normalise_by(self, best_fit: BestFit | None) -> None:
        if best_fit is not self._best_fit:
            self._best_fit = best_fit
            internals.forget_results(self.provider.model)

    @contextmanager
    def _normalised_by(self, best_fit: BestFit | None) -> Iterator[None]:
        self._normalise_by(best_fit)
        try:
            yield
        finally:
            self._normalise_by(None)

    def calculate(self, state: dict[Any, Any], want_derived: bool = True, **_: float) -> bool:
        try:
            prediction = self.analysis.in_cosmology(self.boltzmann.cosmology() if self.boltzmann else None)
            state[NORMALISATION] = (
                self._best_fit.ln_ratio(prediction) if self._best_fit else prediction.ln_evidence_ratio
            )
        except CosmologyError as error:
            return reject(self, error)
        state[PREDICTION] = prediction
        return True

    def cached(self, key: Any, compute: Callable[[], Any]) -> Any:
        """`compute()`, called once for each cosmology."""
        if key not in self.current_state:
            self.current_state[key] = compute()
        return self.current_state[key]


class DataPart(_Part):
    """The kSZ signal and its fit. It alone takes the parameters that leave R unchanged."""

    def __init__(self, theory: Theory) -> None:
        super().__init__(theory, "data", speed=3000)

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        self._evaluate = Evaluator(priors_in(provider.model, self.analysis))

    def get_can_support_params(self) -> list[str]:
        return [each.name for each in self.analysis.parameters]

    def get_can_provide_params(self) -> list[str]:
        return list(DERIVED_TERMS)

    def get_can_provide(self) -> list[str]:
        return [LOGLIKE]

    def must_provide(self, **requirements: Any) -> Requirements:
        super().must_provide(**requirements)
        return [(PREDICTION, {}), (NORMALISATION, {})]

    def calculate(self, state: dict[Any, Any], want_derived: bool = True, **params: float) -> bool:
        theta = np.array([params[name] for name in self._evaluate.names])
        prediction, ln_ratio = (self.provider.get_result(name) for name in (PREDICTION, NORMALISATION))
        try:
            state[LOGLIKE], state["derived"] = self._evaluate(prediction, theta, ln_ratio)
        except CosmologyError as error:
            return reject(self, error)
        return bool(np.isfinite(state[LOGLIKE]))
