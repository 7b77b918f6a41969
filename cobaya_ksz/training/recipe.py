"""A network's recipe: the YAML file that `cobaya-ksz train` takes."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, model_validator
from scipy.stats import qmc

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io.values import Number, NumberPair, Text, WholeNumber, between, chosen, one_of
from cobaya_ksz.io.words import plain
from cobaya_ksz.io.yaml_files import (
    BadKey,
    Keys,
    checked,
    lookup,
    read_yaml,
    required,
    respelled,
)
from cobaya_ksz.physics import flamingo
from cobaya_ksz.physics.constants import SHELL_DEPTH_Z
from cobaya_ksz.physics.hod import HOD_LIMITS

HOD_RANGE_NAMES = tuple(name.replace("sigma", "log_sigma") for name in HOD_LIMITS)
# Each takes about 2 GiB in training.
_MAX_SAMPLES, _MAX_WEIGHTS, _MAX_ACTIVATIONS = 300_000, 20_000_000, 100_000_000
_MAX_LAYERS = 16
# For each choice of a recipe: the default of `method: network`, then the paper's.
_CHOICES = {
    "features": ("whitened", "discriminant"),
    "target": ("all_redshifts", "own_redshift"),
    "prior": ("gaussian", "box"),
    "error": ("sampled", "ignored"),
    "cosmology": ("fiducial", "own"),
}
_ACTIVATIONS = ("tanh", "relu")  # likewise


def _hod_ranges(ranges: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
    for name, (low, high) in zip(HOD_RANGE_NAMES, HOD_LIMITS.values(), strict=True):
        if name == "log_sigma":
            low, high = -np.inf, np.log10(high)
        if name not in ranges or not low <= ranges[name][0] <= ranges[name][1] <= high:
            raise BadKey(name, f"must be given as [lowest, highest], between {low:.3g} and {high:.3g}.")
    return {name: ranges[name] for name in HOD_RANGE_NAMES}


def _in_order(z: tuple[float, float]) -> tuple[float, float]:
    if z[0] > z[1]:
        raise ValueError("must be [lowest, highest].")
    return z


def _run_names(names: tuple[str, ...]) -> tuple[str, ...]:
    known = flamingo.runs()
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"holds {unknown[0]!r}. Choose from: {', '.join(known)}.")
    if len({known[name].same_feedback_as for name in names}) < 2:
        raise ValueError("must hold at least two feedback models. Add a run.")
    return tuple(dict.fromkeys(names))


def _source(values: dict[str, Any]) -> dict[str, Any]:
    typed = values.get("kind")
    try:
        kind = chosen(typed if isinstance(typed, str) else "", ("halo_model", "lightcones"))
    except ValueError as error:
        raise BadKey("kind", str(error)) from None
    return (respelled(values, ["kind"]) if kind == "halo_model" else values) | {"kind": kind}


def _choice(key: str, given: str, options: tuple[str, str], method: str) -> str:
    default, papers = options
    if method == "paper" and given not in ("", papers):
        raise BadKey(key, f"is `{papers}` in the paper. To change it, write `method: network`.")
    return papers if method == "paper" else given or default


@dataclass(frozen=True, kw_only=True)
class NetworkRecipe(Keys):
    """The hidden layers' widths, and how Adam trains them."""

    hidden: tuple[Annotated[WholeNumber, between(1, 8192, "Give the layers' widths.")], ...]
    batch: Annotated[WholeNumber, between(1, 10**6, "Correct it.")]
    epochs: Annotated[WholeNumber, between(1, 10**5, "Correct it.")]
    learning_rate: Annotated[Number, between(1e-7, 1, "Correct it.")]
    activation: Annotated[str, one_of(*_ACTIVATIONS)] = ""

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if not 0 < len(self.hidden) <= _MAX_LAYERS:
            raise BadKey("hidden", f"must list up to {_MAX_LAYERS} layers' widths, such as [64, 64].")
        if (weights := sum(first * second for first, second in pairwise(self.hidden))) > _MAX_WEIGHTS:
            raise BadKey(
                "hidden",
                f"makes {weights:,} weights, and the limit is {_MAX_WEIGHTS:,}. The paper has [1024, 1024].",
            )
        if self.batch > (largest := _MAX_ACTIVATIONS // sum(self.hidden)):
            raise BadKey("batch", f"is {self.batch}. With these layers it must be at most {largest}.")
        return self


@dataclass(frozen=True, kw_only=True)
class Recipe(Keys):
    """`source` holds `kind` and that source's own options, which the source checks.

    In a recipe that `load_recipe` returns, the choices that its file left out have their method's values.
    """

    misplaced: ClassVar = {
        "worlds": "is gone: a network trains on the runs themselves. Remove it, and raise `hods_per_shell` "
        "to about 100.",
        "cosmologies": "is gone: the halo model gives the signal in each cosmology. Remove it.",
    }

    path: Path = field(default=Path(), compare=False)
    name: Text
    method: Annotated[str, one_of("network", "paper", "gas_model")] = required("Add `method: network`.")
    seed: Annotated[WholeNumber, between(0, 2**31 - 1, "Correct it.")]
    source: Annotated[dict[str, Any], AfterValidator(_source)] = required("Add `source: {kind: halo_model}`.")
    run_names: Annotated[tuple[str, ...], AfterValidator(_run_names)] = field(
        default_factory=lambda: tuple(flamingo.runs()), metadata={"alias": "runs"}
    )
    z_range: Annotated[NumberPair, between(0.05, 1.5, "Give redshifts."), AfterValidator(_in_order)]
    hod_ranges: Annotated[
        dict[str, NumberPair],
        BeforeValidator(lambda values: respelled(values, HOD_RANGE_NAMES)),
        AfterValidator(_hod_ranges),
    ]
    hods_per_shell: Annotated[WholeNumber, between(1, 10**4, "Correct it.")]
    network: NetworkRecipe
    features: Annotated[str, one_of(*_CHOICES["features"])] = ""
    target: Annotated[str, one_of(*_CHOICES["target"])] = ""
    prior: Annotated[str, one_of(*_CHOICES["prior"])] = ""
    error: Annotated[str, one_of(*_CHOICES["error"])] = ""
    cosmology: Annotated[str, one_of(*_CHOICES["cosmology"])] = ""

    @model_validator(mode="after")
    def _completed(self) -> Self:
        shells = len(self.run_names) * len(self.redshifts)
        if shells * self.hods_per_shell > _MAX_SAMPLES:
            raise BadKey(
                "hods_per_shell",
                f"makes {shells * self.hods_per_shell:,} samples in the {shells} shells of all runs. "
                f"Give at most {_MAX_SAMPLES // shells}.",
            )
        activation = _choice("network.activation", self.network.activation, _ACTIVATIONS, self.method)
        choices: dict = {
            key: _choice(key, getattr(self, key), both, self.method) for key, both in _CHOICES.items()
        }
        return replace(self, network=replace(self.network, activation=activation), **choices)

    def as_mapping(self) -> dict[str, Any]:
        """For a model file. It keeps the recipe's file name, but not the folder that it was in."""
        return asdict(self) | {"path": self.path.name}

    @staticmethod
    def from_mapping(mapping: Mapping[str, Any]) -> "Recipe":
        """The inverse of `as_mapping`. It is not checked again."""
        rebuilt = {"path": Path(mapping["path"]), "network": NetworkRecipe(**mapping["network"])}
        return Recipe(**{**mapping, **rebuilt})

    @property
    def runs(self) -> tuple[flamingo.Run, ...]:
        """The FLAMINGO runs to train on."""
        return tuple(flamingo.runs()[name] for name in self.run_names)

    @property
    def redshifts(self) -> Array:
        """Middles of the shells that start inside `z_range`, its ends included: 22 for the paper's range."""
        first, last = (round(z / SHELL_DEPTH_Z) for z in self.z_range)
        return (np.arange(first, last + 1) + 0.5) * SHELL_DEPTH_Z

    def draw_hods(self, count: int, rng: np.random.Generator) -> Array:
        """A Latin hypercube over `hod_ranges`, of shape (count, 6)."""
        low, high = np.transpose([self.hod_ranges[name] for name in HOD_RANGE_NAMES])
        hods = low + (high - low) * qmc.LatinHypercube(len(low), seed=rng).random(count)
        hods[:, 2] = 10 ** hods[:, 2]
        return hods


def load_recipe(path: str | Path) -> Recipe:
    """A network's checked recipe. One that is too large for memory is refused here."""
    values = read_yaml(path := Path(path))
    if isinstance(method := lookup(values, "method"), str) and plain(method) == "default":
        raise InputError(
            f"{path}: `method` is `default`, which is now `network`. Also remove `worlds` and `cosmologies`, and "
            "set `hods_per_shell` to about 100. The model `default` is no network: its recipe has "
            "`method: gas_model`."
        )
    return replace(checked(Recipe, values, path), path=path)
