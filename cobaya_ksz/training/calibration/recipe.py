"""The recipe of a gas model: `method: gas_model`."""

from dataclasses import dataclass
from pathlib import Path

from cobaya_ksz.measurement.io.document import plain, read_document
from cobaya_ksz.training.calibration.fits_file import read_fits
from cobaya_ksz.training.calibration.population import BARYONIFICATION

METHOD = "gas_model"
_FEWEST_SUITES = 3  # the back-reaction's error comes from leaving out one more


@dataclass(frozen=True)
class Calibration:
    name: str
    leave_out: tuple[str, ...]


def is_calibration(path: Path) -> bool:
    """Whether this recipe is of a gas model, and not of a network."""
    document = read_document(path, ("name", "method"), others=True)
    return "method" in document and plain(document.text("method")) == plain(METHOD)


def load_calibration(path: Path) -> Calibration:
    """Raises `InputError`."""
    document = read_document(path, ("name", "method", "leave_out"))
    simulated = read_fits().suites
    known = {suite.casefold(): suite for suite in (*simulated, BARYONIFICATION)}
    names = document.texts("leave_out") if "leave_out" in document else []
    if unknown := [name for name in names if name.casefold() not in known]:
        raise document.error("leave_out", f"holds {unknown[0]!r}. Choose from: {', '.join(known.values())}.")
    leave_out = tuple(known[name.casefold()] for name in names)
    if len(set(simulated) - set(leave_out)) < _FEWEST_SUITES:
        raise document.error("leave_out", f"must keep at least {_FEWEST_SUITES} of {', '.join(simulated)}.")
    return Calibration(document.text("name"), leave_out)
