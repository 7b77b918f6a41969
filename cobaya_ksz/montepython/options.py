"""The likelihood's options, and the lines of a MontePython parameter file that set them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, field_validator

from cobaya_ksz.adapters.analysis_options import AnalysisOptions
from cobaya_ksz.adapters.parameter_names import DERIVED
from cobaya_ksz.adapters.starting_point import starting_point
from cobaya_ksz.errors import InputError
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.io.values import listed
from cobaya_ksz.io.yaml_files import checked
from cobaya_ksz.montepython import NAME

# MontePython cuts its lines at these, or writes them to log.param unescaped.
_UNREADABLE = "#='\"\\\n\r"
# Nested samplers need bounds. This far out they remove nothing from the prior or the posterior.
_BOUND_SIGMAS = 6


@dataclass(frozen=True, kw_only=True)
class MontePythonOptions(AnalysisOptions):
    """What a parameter file may set. docs/montepython.md explains the options."""

    pass_through: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    fingerprint: str | None = None

    @field_validator("*")
    @classmethod
    def _readable(cls, value: Any) -> Any:
        for text in map(str, listed(value)):
            if any(character in text for character in _UNREADABLE):
                raise ValueError(
                    f"has {text!r}. MontePython cannot read back a path with #, =, quotes, "
                    "a backslash or a line break: rename it."
                )
        return value

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> Self:
        """The options that these values set. Raises `InputError`."""
        options = checked(cls, given, NAME)
        if not options.measurement:
            raise InputError(
                f"No kSZ measurement. In the parameter file, set {NAME}.measurement = ['FILE.yaml']."
            )
        return options

    def analysis(self) -> Analysis:
        """Read the measurements and the model."""
        return Analysis.from_files(
            self.measurement, self.model, joint_covariance=self.joint_covariance, independent=self.independent
        )


def parameter_block(options: MontePythonOptions, analysis: Analysis) -> str:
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
