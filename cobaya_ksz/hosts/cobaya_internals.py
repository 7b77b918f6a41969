"""Everything that leans on what Cobaya 3.6 does not promise. Read this file against each new Cobaya."""

import inspect
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from types import TracebackType
from typing import Any

from cobaya.component import ComponentNotFoundError
from cobaya.log import NoLogging, is_debug
from cobaya.model import Model, as_requirement_list
from cobaya.output import Output
from cobaya.theories.camb import CAMB
from cobaya.theories.cosmo import BoltzmannBase
from cobaya.theory import Theory

from cobaya_ksz.errors import InputError

POWER_SPECTRA = ("Pk_grid", "Pk_interpolator")


class Refusal(ComponentNotFoundError):
    """Bad input, as a Cobaya `LoggedError` of the one kind that `get_default_info` does not rewrap."""


@contextmanager
def refusing() -> Iterator[None]:
    """Log an `InputError` once, and stop the run without the traceback that Cobaya would add."""
    try:
        yield
    except InputError as error:
        if not isinstance(sys.excepthook, _HookWithoutTraceback):
            sys.excepthook = _HookWithoutTraceback(sys.excepthook)
        raise Refusal("cobaya_ksz", "%s", error) from None


class _HookWithoutTraceback:
    def __init__(self, cobaya_hook: Callable[..., Any]) -> None:
        self._cobaya_hook = cobaya_hook

    def __call__(self, kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        # Cobaya's hook must still run: it stops the other MPI processes.
        with NoLogging(logging.CRITICAL if kind is Refusal and not is_debug() else logging.NOTSET):
            self._cobaya_hook(kind, error, trace)


def _locals_of_caller(wanted: Callable[[Mapping[str, Any]], bool]) -> Mapping[str, Any]:
    frame = inspect.currentframe()
    while frame and not (frame.f_globals.get("__package__") == "cobaya" and wanted(frame.f_locals)):
        frame = frame.f_back
    return frame.f_locals if frame else {}


def calling_model() -> Model:
    """The model that is calling `initialize_with_params`.

    Cobaya shows a component its model only with the provider, when the requirements are settled. That is too
    late to ask for a Boltzmann code that may be absent: given sigma8, CAMB has by then refused to run unused.
    """
    return _locals_of_caller(lambda names: isinstance(names.get("self"), Model))["self"]


def is_post_processing() -> bool:
    """Whether `post` is building this model, which then holds only the added likelihoods."""
    return bool(_locals_of_caller(lambda names: "info_post" in names))


def resumed_theory_options() -> list[Mapping[str, Any]]:
    """The options of each theory in the chain that `cobaya-run` is resuming, if it is."""
    output = _locals_of_caller(lambda names: isinstance(names.get("out"), Output)).get("out")
    old = output.get_updated_info() if output and output.is_resuming() else None
    if not old or old.get("test"):
        return []
    return [options or {} for options in (old.get("theory") or {}).values()]


def charge_time_so_far(component: Theory, boltzmann: BoltzmannBase) -> None:
    """Count it as the Boltzmann code's. Cobaya times components with caches off, and oversamples by that."""
    if component.timer and boltzmann.timer and boltzmann.timer.n:
        if boltzmann.timer.n > 1:
            boltzmann.timer.time_sum += component.timer.time_from_start()
        else:
            boltzmann.timer._first_time += component.timer.time_from_start()
        component.timer.start()


def forward(boltzmann: BoltzmannBase, name: str, options: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Hand the Boltzmann code a request that Cobaya routes elsewhere. Returns what the code needs in turn."""
    return list(as_requirement_list(boltzmann.must_provide(**{name: deepcopy(dict(options))}) or {}))


def spectrum_pairs(boltzmann: BoltzmannBase, options: Mapping[str, Any]) -> set[tuple[str, str]]:
    """The pairs of variables that a request for power spectra names."""
    return boltzmann._norm_vars_pairs(options.get("vars_pairs"), "Pk_grid")


def settings(boltzmann: BoltzmannBase) -> dict[str, Any]:
    """The code's options, and its input parameters with None for a value."""
    parameters = {boltzmann.translate_param(name): None for name in boltzmann.input_params}
    # CAMB's wrapper moves the options of its non-linear model out of `extra_args`.
    return boltzmann.extra_args | getattr(boltzmann, "nonlin_args", {}) | parameters


def is_camb(boltzmann: BoltzmannBase) -> bool:
    return isinstance(boltzmann, CAMB)


def forget_linear_request(boltzmann: BoltzmannBase, first_settings: Mapping[str, Any]) -> None:
    """Undo the only request for P(k) so far. The next request rebuilds the grid from all that remain."""
    del boltzmann.requested()["Pk_grid", False, "delta_tot", "delta_tot"]
    for name in ("kmax", "P_k_max_1/Mpc", "P_k_max_h/Mpc"):
        boltzmann.extra_args.pop(name, None)
        if name in first_settings:
            boltzmann.extra_args[name] = first_settings[name]
    if is_camb(boltzmann):
        del boltzmann.z_pool_for_perturbations
        boltzmann.initialize_with_params()  # puts z = 0 back if sigma8 is an input


def per_cosmology(boltzmann: BoltzmannBase) -> dict[Any, Any]:
    """A cache that lives exactly as long as the code's own results for the current cosmology."""
    return boltzmann.current_state.setdefault("cobaya_ksz", {})


def declared_requests(component: Theory, names: tuple[str, ...]) -> list[Mapping[str, Any]]:
    """The options with which a component asks for any of `names`, conditional requirements aside."""
    requirements = as_requirement_list(component.get_requirements() or {})
    return [options or {} for name, options in requirements if name in names]


def suppliers(model: Model, component: Theory) -> set[Theory]:
    """All that a component depends on, directly or not."""
    return model._dependencies[component]
