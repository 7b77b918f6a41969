"""The recipe of a gas model: `method: gas_model`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from cobaya_ksz.io.values import Text, chosen
from cobaya_ksz.io.words import plain
from cobaya_ksz.io.yaml_files import Keys, checked, lookup, read_yaml
from cobaya_ksz.training.calibration.fits_file import read_fits
from cobaya_ksz.training.calibration.population import BARYONIFICATION

_METHOD = "gas_model"
_FEWEST_SUITES = 3  # the back-reaction's error comes from leaving out one more


def _suites(names: tuple[str, ...]) -> tuple[str, ...]:
    simulated = read_fits().suites
    leave_out = tuple(chosen(name, (*simulated, BARYONIFICATION)) for name in names)
    if len(set(simulated) - set(leave_out)) < _FEWEST_SUITES:
        raise ValueError(f"must keep at least {_FEWEST_SUITES} of {', '.join(simulated)}.")
    return leave_out


@dataclass(frozen=True, kw_only=True)
class Calibration(Keys):
    """`leave_out` names the suites that the priors must not see."""

    name: Text
    method: str = _METHOD
    leave_out: Annotated[tuple[str, ...], AfterValidator(_suites)] = ()


def is_calibration(path: Path) -> bool:
    """Whether this recipe is of a gas model, and not of a network."""
    method = lookup(read_yaml(path), "method")
    return isinstance(method, str) and plain(method) == plain(_METHOD)


def load_calibration(path: Path) -> Calibration:
    """Read and check a gas model's recipe. Raises `InputError`."""
    return checked(Calibration, read_yaml(path), path)
