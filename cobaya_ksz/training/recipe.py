"""A network's recipe: the YAML file that `cobaya-ksz train` takes."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import qmc

from cobaya_ksz.arrays import Array
from cobaya_ksz.physics import flamingo
from cobaya_ksz.physics.constants import SHELL_DEPTH_Z

HOD_RANGE_NAMES = ("logM_cut", "logM_1", "log_sigma", "alpha", "kappa", "f_ic")
# For each choice of a recipe: the default of `method: network`, then the paper's.
CHOICES = {
    "features": ("whitened", "discriminant"),
    "target": ("all_redshifts", "own_redshift"),
    "prior": ("gaussian", "box"),
    "error": ("sampled", "ignored"),
    "cosmology": ("fiducial", "own"),
}
ACTIVATIONS = ("tanh", "relu")  # likewise


@dataclass(frozen=True)
class NetworkRecipe:
    hidden: tuple[int, ...]
    batch: int
    epochs: int
    learning_rate: float
    activation: str


@dataclass(frozen=True)
class Recipe:
    """`source` holds `kind` and that source's own options, which the source checks."""

    path: Path
    name: str
    method: str  # "network" or "paper"
    seed: int
    source: Mapping[str, Any]
    run_names: tuple[str, ...]
    z_range: tuple[float, float]
    hod_ranges: Mapping[str, tuple[float, float]]  # by HOD_RANGE_NAMES
    hods_per_shell: int
    network: NetworkRecipe
    features: str  # this and the rest are `CHOICES`
    target: str
    prior: str
    error: str
    cosmology: str

    def as_mapping(self) -> dict[str, Any]:
        """For a model file. It keeps the recipe's file name, but not the folder that it was in."""
        return asdict(self) | {"path": self.path.name}

    @staticmethod
    def from_mapping(mapping: Mapping[str, Any]) -> "Recipe":
        rebuilt = {"path": Path(mapping["path"]), "network": NetworkRecipe(**mapping["network"])}
        return Recipe(**{**mapping, **rebuilt})

    @property
    def runs(self) -> tuple[flamingo.Run, ...]:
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
