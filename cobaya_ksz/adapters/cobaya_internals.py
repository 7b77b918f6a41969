"""Everything that leans on what Cobaya 3.6 does not promise. Read this file against each new Cobaya.

Nothing here has a fallback: a name that Cobaya drops raises, and tests/adapters pins each behaviour.
"""

import gc
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import copy, deepcopy
from functools import partial
from typing import Any, TypeVar

from cobaya.component import ComponentNotFoundError
from cobaya.log import is_debug
from cobaya.model import LogPosterior, Model, as_requirement_list
from cobaya.output import Output, OutputReadOnly
from cobaya.samplers.minimize import Minimize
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


def _live(kind: type[T]) -> list[T]:
    """Cobaya shows a component neither its sampler nor its output, and its model only when it is too late."""
    return [each for each in gc.get_objects() if issubclass(type(each), kind)]


def model_of(component: Theory) -> Model:
    """The model that holds a theory, before its requirements are settled.

    After that we could not ask for a Boltzmann code that may be absent.
    """
    # A model that failed to start may lack the attribute.
    owners = [model for model in _live(Model) if component in vars(model).get("theory", {}).values()]
    if len(owners) != 1:
        raise RuntimeError(f"{component} must belong to one Cobaya model, and belongs to {len(owners)}.")
    return owners[0]


def minimizers(model: Model) -> list[Minimize]:
    """Those of Cobaya's minimizers that have been set up for this model."""
    return [each for each in _live(Minimize) if each.model is model]


def own_output() -> Output | None:
    """That of the run in progress. Only the first MPI process has a lock, and it holds it as long as the run lasts."""
    return next((each for each in _live(Output) if "lock" in vars(each) and each.lock.has_lock()), None)


def resumed_params() -> Mapping[str, Any] | None:
    """The `params` block of the chain that this process is about to resume, if there is one."""
    output = own_output()
    if not (output and output.is_resuming()):
        return None
    old = OutputReadOnly.reload_updated_info(output)  # its own method would wait for the others
    return None if old.get("test") else old["params"]


def after_each_posterior(model: Model, then: Callable[[LogPosterior], None]) -> None:
    """Call `then` with each result, while the components are still in the state that gave it."""
    evaluate = model.logposterior

    def logposterior(*args: Any, **options: Any) -> Any:
        result = evaluate(*args, **options)
        if isinstance(result, LogPosterior):  # and no dictionary, for which samplers do not ask
            then(result)
        return result

    model.logposterior = logposterior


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
