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
from cobaya_ksz.adapters.cobaya_boltzmann import Boltzmann
from cobaya_ksz.adapters.cobaya_checks import prepare_minimizer
from cobaya_ksz.adapters.cobaya_internals import Requirements, refusing
from cobaya_ksz.adapters.cobaya_options import FINGERPRINT, LOGLIKE, NORMALISATION, PREDICTION, priors_in
from cobaya_ksz.adapters.evaluation import BestFit, Evaluator
from cobaya_ksz.adapters.ksz_record import save_ksz_record
from cobaya_ksz.adapters.parameters import DERIVED_TERMS, MARGIN, RSource
from cobaya_ksz.chains.convergence import BURN_IN
from cobaya_ksz.errors import CosmologyError
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.physics.cosmology import Cosmology, compute_cosmology
from cobaya_ksz.stored.posterior import StoredPosterior, run_notes


def reject(component: Theory, error: CosmologyError) -> bool:
    """Log why a point has zero likelihood. `calculate` returns the result."""
    component.log.warning("Point rejected: %s", error)
    return False


class _Part(HelperTheory):
    def __init__(self, theory: Theory, part: str, speed: float) -> None:
        options = {"stop_at_error": theory.stop_at_error, "speed": speed}
        super().__init__(options, f"{theory.get_name()}.{part}", timing=bool(theory.timer))


class CosmologyPart(_Part):
    """All that is worked out once for each cosmology. Its two kinds are `FittedPart` and `StoredPart`."""

    boltzmann: Boltzmann | None = None

    def __init__(self, theory: Theory, speed: float) -> None:
        super().__init__(theory, "cosmology", speed)
        self._source: RSource = theory.source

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
        save_ksz_record(sampler, self._source)
        if isinstance(sampler, Minimize):
            with refusing():
                prepare_minimizer(sampler)

    def calculate(self, state: dict[Any, Any], want_derived: bool = True, **_: float) -> bool:
        try:
            state.update(self._results(self.boltzmann.cosmology() if self.boltzmann else None))
        except CosmologyError as error:
            return reject(self, error)
        return True

    def _results(self, cosmology: Cosmology | None) -> dict[str, Any]:
        """What it provides in a cosmology, by name. None is FLAMINGO's."""
        raise NotImplementedError

    def cached(self, key: Any, compute: Callable[[], Any]) -> Any:
        """`compute()`, called once for each cosmology."""
        if key not in self.current_state:
            self.current_state[key] = compute()
        return self.current_state[key]


class StoredPart(CosmologyPart):
    """A stored posterior in each cosmology."""

    def __init__(self, theory: Theory) -> None:
        super().__init__(theory, speed=400)
        self._stored: StoredPosterior = theory.stored

    def _results(self, cosmology: Cosmology | None) -> dict[str, Any]:
        return {PREDICTION: self._stored.in_cosmology(cosmology or compute_cosmology())}

    def _serve(self, sampler: Sampler) -> None:
        super()._serve(sampler)
        internals.while_running(sampler, partial(self._warning_of_limits, sampler))

    @contextmanager
    def _warning_of_limits(self, sampler: Sampler) -> Iterator[None]:
        yield
        rows = sampler.minimum if isinstance(sampler, Minimize) else getattr(sampler, "collection", None)
        if rows is not None and MARGIN in rows.data:
            late = rows.data.iloc[int(BURN_IN * len(rows)) : len(rows)]
            for note in run_notes(late[MARGIN], late.get("ksz_u_1", ()), late["weight"]):
                self.log.warning("%s", note)


class FittedPart(CosmologyPart):
    """The model of the data in each cosmology, and their evidence there."""

    _best_fit: BestFit | None = None

    def __init__(self, theory: Theory, evidence: StoredPosterior | None) -> None:
        super().__init__(theory, speed=20)
        self._analysis: Analysis = theory.analysis
        self._evidence = evidence

    def _results(self, cosmology: Cosmology | None) -> dict[str, Any]:
        prediction = self._analysis.in_cosmology(cosmology)
        if self._best_fit:
            ln_ratio = self._best_fit.ln_ratio(prediction)
        elif self._evidence:
            ln_ratio = self._evidence.ln_evidence_ratio(prediction.cosmology)
        else:
            ln_ratio = prediction.ln_evidence_ratio
        return {PREDICTION: prediction, NORMALISATION: ln_ratio}

    def _serve(self, sampler: Sampler) -> None:
        """A minimizer has its own normalisation until it has run, or until another sampler is set up or runs."""
        super()._serve(sampler)
        best_fit = BestFit(self._analysis) if isinstance(sampler, Minimize) else None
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


class DataPart(_Part):
    """The kSZ signal and its fit. It alone takes the parameters that leave R unchanged."""

    def __init__(self, theory: Theory) -> None:
        super().__init__(theory, "data", speed=3000)
        self.analysis: Analysis = theory.analysis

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
