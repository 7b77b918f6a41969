"""Simulations other than FLAMINGO, from the spectra of Foreman et al. 2020 (arXiv:1910.03597)."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io.text_tables import read_named_columns
from cobaya_ksz.physics.cosmology import Cosmology, CosmologyParameters, compute_cosmology
from cobaya_ksz.physics.halos import Halos
from cobaya_ksz.physics.interpolation import RGrid


class Box(NamedTuple):
    """A run's suite, size and cosmology, as its own paper gives them. None has massive neutrinos."""

    suite: str
    side_Mpc_h: float
    h: float
    Omega_m: float
    Omega_b: float
    n_s: float
    sigma8: float

    def cosmology(self) -> Cosmology:
        """The box's cosmology, with massless neutrinos, scaled to its sigma8."""
        parameters = CosmologyParameters(self.h, self.Omega_m, self.Omega_b, mnu_eV=0.0, n_s=self.n_s)
        return compute_cosmology(parameters).with_sigma8(self.sigma8)


def in_box(halos: Halos, side_Mpc_h: float) -> Halos:
    """Without the clusters that are too rare for a box: each mass counts by the chance of a heavier one."""
    heavier = np.cumsum(halos.number_density[:, ::-1], axis=1)[:, ::-1] * side_Mpc_h**3
    return replace(halos, number_density=halos.number_density * -np.expm1(-heavier))


_BAHAMAS = Box("BAHAMAS", 400, 0.7, 0.2793, 0.0463, 0.972, 0.821)
_TNG = Box("TNG", 205, 0.6774, 0.3089, 0.0486, 0.9667, 0.8159)
BOXES = {
    "BAHAMAS": _BAHAMAS,
    "BAHAMAS_lowAGN": _BAHAMAS,
    "BAHAMAS_hiAGN": _BAHAMAS,
    "TNG100": _TNG._replace(side_Mpc_h=75),
    "TNG300": _TNG,
    "Illustris": Box("Illustris", 75, 0.704, 0.2726, 0.0456, 0.963, 0.809),
    "EAGLE": Box("EAGLE", 67.77, 0.6777, 0.307, 0.04825, 0.9611, 0.8288),
}
_COLUMNS = ("z", "k_h_per_Mpc", "x_baryon", "R")


@dataclass(frozen=True, eq=False)
class Ratios:
    """One run's measured x_b and R, each of shape (z, k)."""

    grid: RGrid
    baryon_clustering: Array
    R: Array


def read_ratios(folder: Path) -> dict[str, Ratios]:
    """Every run of `BOXES`, from `ratios.csv` in this folder."""
    columns, runs = read_named_columns(path := folder / "ratios.csv", _COLUMNS)
    rows, ratios = np.column_stack([columns[name] for name in _COLUMNS]), {}
    for name in BOXES:
        table = np.unique(rows[[run.lower() == name.lower() for run in runs]], axis=0)
        z, k = np.unique(table[:, 0]), np.unique(table[:, 1])
        if not 0 < len(table) == len(z) * len(k) == len(np.unique(table[:, :2], axis=0)):
            raise InputError(
                f"{path}: `{name}` needs one row for each z and k of a grid, and has {len(table)}. "
                "The run's name must be in the first column."
            )
        ratios[name] = Ratios(RGrid(z, k), *table[:, 2:].T.reshape(2, len(z), len(k)))
    return ratios
