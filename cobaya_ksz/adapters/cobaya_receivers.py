"""Which likelihoods receive R, judged by what they read in the first evaluation."""

from collections.abc import Callable, Iterable

import numpy as np
from cobaya.model import Model
from cobaya.theory import Theory

from cobaya_ksz.adapters import cobaya_internals as internals
from cobaya_ksz.adapters.cobaya_options import LOGLIKE
from cobaya_ksz.adapters.cobaya_spectra import Pair, feels_feedback, traces_matter
from cobaya_ksz.errors import InputError


class Receivers:
    """Watches all that depends on the theory until each has run once. Then it reports, and lets go."""

    def __init__(self, model: Model, theory: Theory, nonlinear_pairs: Iterable[Pair]) -> None:
        self._model, self._theory, self._pairs = model, theory, set(nonlinear_pairs)
        self._likelihoods = [
            each
            for name, each in model.likelihood.items()
            if name != "one" and not internals.declared_requests(each, (LOGLIKE,))
        ]
        needed = {one for each in self._likelihoods for one in self._chain(each)}
        self._watched = [each for each in needed if theory in internals.suppliers(model, each)]
        self._waiting = set(self._watched)
        self._readers: set[Theory | None] = set()
        self._running: Theory | None = None
        for each in self._watched:
            internals.watch(each, self._evaluate)
        if not self._watched:
            self._report()

    def note_read(self) -> None:
        """The theory has handed out R, or a spectrum times R."""
        self._readers.add(self._running)

    def _chain(self, likelihood: Theory) -> set[Theory]:
        return {likelihood} | internals.suppliers(self._model, likelihood)

    def _evaluate(self, component: Theory, evaluate: Callable[[], bool]) -> bool:
        self._running = component
        success = evaluate()
        self._running = None
        # A likelihood may reject a point before it reads anything.
        if success and (component not in self._likelihoods or np.isfinite(component.current_logp)):
            self._waiting.discard(component)
        if not self._waiting:
            with internals.refusing():
                self._report()
            for each in self._watched:
                internals.unwatch(each)
        return success

    def _report(self) -> None:
        receivers = [each for each in self._likelihoods if self._readers & self._chain(each)]
        others = [each for each in self._likelihoods if each not in receivers]
        askers = [each for each in others if each in self._watched]
        if askers and not receivers and any(map(feels_feedback, self._pairs)):
            raise InputError(
                f"No likelihood receives R: {_listed(askers)} asked for a non-linear P(k), and read none of "
                "total matter. A likelihood that builds its own, as firecrown does, must require "
                "`baryon_suppression` and multiply its spectrum by `provider.get_baryon_suppression(k, z)`."
            )
        log = self._theory.mpi_info
        log("Likelihoods that receive R: %s.", _listed(receivers))
        if others:
            log("Likelihoods that do not, since they read no non-linear P(k): %s.", _listed(others))
        if unchanged := sorted(pair for pair in self._pairs if not traces_matter(pair)):
            log("R describes total matter, and does not multiply these spectra: %s.", unchanged)


def _listed(components: list[Theory]) -> str:
    return ", ".join(map(str, components)) or "none"
