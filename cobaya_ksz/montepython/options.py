"""The likelihood's options, and the lines of a MontePython parameter file that set them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from cobaya_ksz.errors import InputError
from cobaya_ksz.hosts.parameter_names import DERIVED
from cobaya_ksz.hosts.starting_point import starting_point
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.montepython import NAME

# MontePython cuts its lines at these, or writes them to log.param unescaped.
_UNREADABLE = "#='\"\\\n\r"
# Nested samplers need bounds. This far out they remove nothing from the prior or the posterior.
_BOUND_SIGMAS = 6


@dataclass(frozen=True)
class Options:
    measurement: tuple[str, ...] = ()
    model: str = "default"
    joint_covariance: str | None = None
    independent: bool = False
    pass_through: tuple[str, ...] = ()
    fingerprint: str | None = None

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> "Options":
        known = [field.name for field in fields(cls)]
        values = dict(given)
        for name, value in given.items():
            if name not in known:
                raise InputError(f"{NAME}.{name} is not an option. The options are {', '.join(known)}.")
            if name == "independent":
                if not isinstance(value, bool):
                    raise InputError(f"{NAME}.independent is {value!r}. Give True or False.")
            elif name in ("measurement", "pass_through"):
                values[name] = tuple(value) if isinstance(value, list | tuple) else (value,)
                for each in values[name]:
                    _check_text(name, each)
            elif name == "model" or value is not None:
                _check_text(name, value)
        if not values.get("measurement"):
            raise InputError(
                f"No kSZ measurement. In the parameter file, set {NAME}.measurement = ['FILE.yaml']."
            )
        return cls(**values)

    def analysis(self) -> Analysis:
        return Analysis.from_files(
            self.measurement, self.model, joint_covariance=self.joint_covariance, independent=self.independent
        )


def _check_text(name: str, value: Any) -> None:
    if not isinstance(value, str):
        raise InputError(f"{NAME}.{name} has {value!r}. Give a name in quotes.")
    if any(character in value for character in _UNREADABLE):
        raise InputError(
            f"{NAME}.{name} has {value!r}. MontePython cannot read back a path with #, =, quotes, "
            "a backslash or a line break: rename it."
        )


def parameter_block(options: Options, analysis: Analysis) -> str:
    """Lines for the end of a parameter file. None ends in a comment: `MontePython.py info` would skip it."""
    lines = [
        "",
        "# Baryonic suppression from kSZ. Keep this after the other experiments and nuisance parameters.",
        f"data.experiments += ['{NAME}']",
        f"{NAME}.measurement = {list(options.measurement)!r}",
        f"{NAME}.model = {options.model!r}",
        f"{NAME}.joint_covariance = {options.joint_covariance!r}",
        f"{NAME}.independent = {options.independent!r}",
        "# These take one entry in data.over_sampling. The likelihood applies their priors: add none.",
    ]
    for each, (centre, step) in zip(analysis.parameters, starting_point(analysis), strict=True):
        reach = _BOUND_SIGMAS * each.sigma
        low = max(each.low, min(each.mean, centre) - reach)
        high = min(each.high, max(each.mean, centre) + reach)
        # Floats throughout, since MontePython takes the integer -1 for "no bound".
        numbers = ", ".join(repr(float(f"{value:.6g}")) for value in (centre, low, high, step))
        lines.append(f"data.parameters['{each.name}'] = [{numbers}, 1, 'nuisance']")
    lines += [f"data.parameters['{name}'] = [1, None, None, 0, 1, 'derived_lkl']" for name in DERIVED]
    return "\n".join(lines)
