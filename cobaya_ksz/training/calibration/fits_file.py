"""The fits to the runs' gas alone, as the text file from which any clone can rebuild the model `wide`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.gas.halo_model import HaloModel
from cobaya_ksz.physics.gas import Feedback, GasShape
from cobaya_ksz.physics.interpolation import RGrid
from cobaya_ksz.physics.matter import HaloShape

SHIPPED_FITS = Path(__file__).parents[2] / "data" / "models" / "wide_fits.json"
# A run's back-reaction is kept as a spline through these. The other suites' spectra end at 7 h/Mpc.
KNOTS = RGrid(np.arange(4.0), np.geomspace(0.3, 7, 6))
_CREDIT = (
    "Parameters of cobaya_ksz's gas model, fitted to FLAMINGO (Schaye et al. 2023, Kugel et al. 2023, Schaller et al. "
    "2025, van Daalen et al. 2026), to BAHAMAS, TNG, Illustris and EAGLE as measured by Foreman et al. 2020, and to "
    "the gas profiles of Giri and Schneider 2021. docs/calibration.md explains the entries."
)


@dataclass(frozen=True, eq=False)
class RunFit:
    """One simulation's fitted `Feedback`, and what the halo model leaves of its R."""

    name: str
    suite: str
    feedback: Array
    known: Array  # 1 - (error / the prior's width)^2: from 0 if the run's tables leave a parameter open, to 1
    lost_gas: Array | None = None  # 1 - x_b(1 h/Mpc) at the redshifts of KNOTS. None where R is not known
    ln_back_reaction: Array | None = None  # on KNOTS, at the fiducial baryon fraction


@dataclass(frozen=True, eq=False)
class Fits:
    """All that the priors of a gas model are built from."""

    halo_model: HaloModel
    power_error: float  # the rms that the fits leave in P_hm and in the gas, together
    upturn: Array  # FLAMINGO's mean ln B beyond the last knot, on the model's grid
    runs: tuple[RunFit, ...]

    @property
    def suites(self) -> list[str]:
        """The suites' names, each once, in the order of the runs."""
        return list(dict.fromkeys(run.suite for run in self.runs))


def _rounded(values: Any) -> Any:
    return (np.round(values, 5) + 0.0).tolist()


def write_fits(fits: Fits, path: Path) -> None:
    """One line for each entry and for each run."""
    entries = {
        "credit": _CREDIT,
        "halo_shape": dict(zip(HaloShape._fields, _rounded(fits.halo_model.halo_shape), strict=True)),
        "gas_shape": dict(zip(GasShape._fields, _rounded(fits.halo_model.gas_shape), strict=True)),
        "power_error": _rounded(fits.power_error),
        "upturn": _rounded(fits.upturn),
        "feedback_names": Feedback._fields,
    }
    runs = [
        {
            key: value if isinstance(value, str) else _rounded(value)
            for key, value in vars(run).items()
            if value is not None
        }
        for run in fits.runs
    ]
    lines = "".join(f"{json.dumps(key)}: {json.dumps(value)},\n" for key, value in entries.items())
    path.write_text(
        "{\n" + lines + '"runs": [\n' + ",\n".join(map(json.dumps, runs)) + "\n]}\n", encoding="utf-8"
    )


def read_fits(path: Path = SHIPPED_FITS) -> Fits:
    """The fits that `write_fits` saved: by default, those of the model `wide`."""
    entries = json.loads(path.read_text(encoding="utf-8"))
    runs: list[dict[str, Any]] = [
        {key: value if isinstance(value, str) else np.array(value) for key, value in run.items()}
        for run in entries["runs"]
    ]
    model = HaloModel(HaloShape(**entries["halo_shape"]), GasShape(**entries["gas_shape"]))
    return Fits(
        model, entries["power_error"], np.array(entries["upturn"]), tuple(RunFit(**run) for run in runs)
    )
