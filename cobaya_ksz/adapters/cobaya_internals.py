"""Everything that leans on what Cobaya 3.6 does not promise. Read this file against each new Cobaya.

Nothing here has a fallback: a name that Cobaya drops raises, and tests/adapters pins each behaviour.
"""

import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from copy import copy, deepcopy
from functools import partial
from types import FrameType
from typing import Any, TypeVar

from cobaya import mpi, run
from cobaya.component import ComponentNotFoundError
from cobaya.input import update_info
from cobaya.log import is_debug
from cobaya.model import LogPosterior, Model, as_requirement_list
from cobaya.output import OutputReadOnly
from cobaya.sampler import Sampler
from cobaya.theories.cosmo import BoltzmannBase
from cobaya.theory import Theory

from cobaya_ksz.errors import InputError

POWER_SPECTRA = ("Pk_grid", "Pk_interpolator")
Requirements = list[tuple[str, Any]]
T = TypeVar("T")


class Refusal(ComponentNotFoundError):
    """Bad input, as a Cobaya `LoggedError` of the one kind that `get_default_info` does not rewrap."""


class QuietRefusal(Refusal, SystemExit):
    """If nobody catches it, Python exits with status 1 and no traceback."""

    code = 1


@contextmanager
def refusing() -> Iterator[None]:
    """Log an `InputError` once, and stop the run. An interactive session stays open."""
    try:
        yield
    except InputError as error:
        kind = Refusal if is_debug() or hasattr(sys, "ps1") else QuietRefusal
        raise kind("cobaya_ksz", "%s", error) from None


def _callers() -> Iterator[FrameType]:
    """The calls in progress, the innermost first.

    Cobaya shows a component neither its sampler nor its output, and its model only when it is too late. But each of
    them is among the callers while it sets the component up, and others that are merely in memory are not.
    """
    frame = sys._getframe().f_back
    while frame:
        yield frame
        frame = frame.f_back


def _calling(kind: type[T]) -> T | None:
    return next((owner for each in _callers() if isinstance(owner := each.f_locals.get("self"), kind)), None)


def model_of(component: Theory) -> Model:
    """The model that is setting up a theory, before its requirements are settled.

    After that we could not ask for a Boltzmann code that may be absent.
    """
    model = _calling(Model)
    if not (model and component in model.theory.values()):
        raise RuntimeError(f"{component} must be set up by the Cobaya model that holds it.")
    return model


def resumed_params() -> Mapping[str, Any] | None:
    """While Cobaya completes a run's input: the `params` block of the chain that it will resume, if there is one."""
    caller = next((each.f_back for each in _callers() if each.f_code is update_info.__code__), None)
    # The other MPI processes could find the file while the first one rewrites it.
    if not (caller and caller.f_code is run.__code__ and mpi.is_main_process()):
        return None
    output = caller.f_locals["out"]
    if not (output and output.is_resuming()):
        return None
    old = OutputReadOnly.reload_updated_info(output)  # its own method would wait for the others
    return None if old.get("test") else old["params"]


def with_each_sampler(model: Model, then: Callable[[Sampler], None]) -> None:
    """Call `then` with each sampler that is set up for this model. A sampler's last step is to size the caches."""
    resize = model.set_cache_size

    def set_cache_size(size: int) -> None:
        resize(size)
        if (sampler := _calling(Sampler)) and sampler.model is model:
            then(sampler)

    model.set_cache_size = set_cache_size


def while_running(sampler: Sampler, context: Callable[[], AbstractContextManager[None]]) -> None:
    """Make each run of the sampler take place inside a new `context()`."""
    plain = sampler.run

    def run_inside() -> Any:
        with context():
            return plain()

    sampler.run = run_inside


def forget_results(model: Model) -> None:
    """Empty every component's cache."""
    for each in model.components:
        each._states.clear()


@contextmanager
def after_each_posterior(model: Model, then: Callable[[LogPosterior], None]) -> Iterator[None]:
    """Within this context, call `then` with each result, while the components are still in the state that gave it."""
    evaluate = model.logposterior

    def logposterior(*args: Any, **options: Any) -> Any:
        result = evaluate(*args, **options)
        if isinstance(result, LogPosterior):  # and no dictionary, for which samplers do not ask
            then(result)
        return result

    model.logposterior = logposterior
    try:
        yield
    finally:
        model.logposterior = evaluate


def speed_up_cut_normals(model: Model, names: Collection[str]) -> None:
    """SciPy takes longer over these priors than we over a step. Cobaya has checked their bounds by then."""
    prior = model.prior
    for slot, index in enumerate(prior._non_uniform_indices):
        pdf = prior.pdf[index]
        if prior.params[index] in names and pdf.dist.name == "truncnorm":
            mean, sigma, inside = pdf.kwds.get("loc", 0), pdf.kwds.get("scale", 1), pdf.median()
            top = float(pdf.logpdf(inside) + ((inside - mean) / sigma) ** 2 / 2)
            prior._non_uniform_logpdf[slot] = partial(_parabola, top, mean, sigma)


def _parabola(top: float, mean: float, sigma: float, x: float) -> float:
    return top - ((x - mean) / sigma) ** 2 / 2


def forward(code: BoltzmannBase, name: str, options: Mapping[str, Any]) -> Requirements:
    """Hand the Boltzmann code a request that Cobaya routes elsewhere. Returns what the code needs in turn."""
    return list(as_requirement_list(code.must_provide(**{name: deepcopy(dict(options))}) or {}))


def spectrum_pairs(code: BoltzmannBase, options: Mapping[str, Any]) -> set[tuple[str, str]]:
    """The pairs of variables that a request for power spectra names."""
    return code._norm_vars_pairs(options.get("vars_pairs"), "Pk_grid")


def settings(code: BoltzmannBase) -> dict[str, Any]:
    """The code's options, and its input parameters with None for a value."""
    parameters = {code.translate_param(name): None for name in code.input_params}
    # CAMB's wrapper moves the options of its non-linear model out of `extra_args`.
    return code.extra_args | getattr(code, "nonlin_args", {}) | parameters


class _KeptRequests(dict[Any, Any]):
    def __bool__(self) -> bool:
        return True  # Cobaya would replace an empty one

    def items(self) -> Any:
        return [(name, copy(options)) for name, options in super().items()]


def keep_requests(code: BoltzmannBase) -> None:
    """CLASS's wrapper eats the `k_max` of a `sigma_R` request, and dies of that at any later request."""
    code._must_provide = _KeptRequests(dict.fromkeys(code.output_params) | code.requested())


def declared_requests(component: Theory, names: tuple[str, ...]) -> list[Mapping[str, Any]]:
    """The options with which a component asks for any of `names`, conditional requirements aside."""
    requirements = as_requirement_list(component.get_requirements() or {})
    return [options or {} for name, options in requirements if name in names]


def suppliers(model: Model, component: Theory) -> set[Theory]:
    """All that a component depends on, directly or not."""
    return model._dependencies.get(component, set())


def watch(component: Theory, around: Callable[[Theory, Callable[[], bool]], bool]) -> None:
    """Until `unwatch`, each evaluation of the component is `around(component, evaluate)`."""
    evaluate = type(component).check_cache_and_compute
    component.check_cache_and_compute = lambda *args, **options: around(
        component, lambda: evaluate(component, *args, **options)
    )


def unwatch(component: Theory) -> None:
    """Undo `watch`."""
    del component.check_cache_and_compute
