"""The keys under `galaxies`, and their checks."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from cobaya_ksz.io import limits
from cobaya_ksz.io.values import (
    Interval,
    TableFile,
    Uncertain,
    between,
    error_up_to,
)
from cobaya_ksz.io.yaml_files import BadKey, Keys
from cobaya_ksz.measurement.types import Galaxies, Gaussian
from cobaya_ksz.physics.hod import HOD_LIMITS

_LOG_MASS = "Give log10 of the mass, such as 13.3 for 2e13."
_FRACTION = "Give a fraction, not a percentage."
_LOG_MASS_WITHOUT_HOD = (11.5, 15.2)
_SUN = "m(sun|sol|solar|\u2299|\u2609)"
_MASS_UNITS = {"Msun/h": f"{_SUN}(/h|h-1)|h-1{_SUN}", "Msun": _SUN}
_MASS_DEFINITIONS = {
    "200m": "m?200(m|b|mean)",
    "200c": "m?200(c|crit|critical)",
    "500c": "m?500(c|crit|critical)",
    "vir": "m?vir(ial)?",
}


def _spelt_as(patterns: Mapping[str, str]) -> BeforeValidator:
    """Unlike `one_of`, this keeps the / and - that tell Msun/h from Msun h."""

    def name_of(text: Any) -> str:
        typed = unicodedata.normalize("NFKC", text if isinstance(text, str) else "").replace("\u2212", "-")
        for name, pattern in patterns.items():
            if re.fullmatch(pattern, re.sub(r"[\s_{}^*,]", "", typed.casefold())):
                return name
        raise ValueError(f"is {typed!r}. It must be one of {', '.join(patterns)}.")

    return BeforeValidator(name_of)


@dataclass(frozen=True, kw_only=True)
class HODKeys(Keys):
    """`galaxies.hod`."""

    logM_cut: Annotated[Uncertain, between(*HOD_LIMITS["logM_cut"], _LOG_MASS)]
    logM_1: Annotated[Uncertain, between(*HOD_LIMITS["logM_1"], _LOG_MASS)]
    sigma: Annotated[Uncertain, between(*HOD_LIMITS["sigma"], "Give the width itself, not its logarithm.")]
    alpha: Annotated[Uncertain, between(*HOD_LIMITS["alpha"], "It is the satellites' slope with mass.")]
    kappa: Annotated[Uncertain, between(*HOD_LIMITS["kappa"], "Satellites start at kappa times M_cut.")]
    f_ic: Annotated[Uncertain, between(*HOD_LIMITS["f_ic"], _FRACTION)]

    @model_validator(mode="after")
    def _errors_fit_the_ranges(self) -> Self:
        for name, (low, high) in HOD_LIMITS.items():
            if getattr(self, name).sigma > high - low + 1:
                raise BadKey(
                    name, f"has an error wider than {low:g} to {high:g}. Give [mean, error], not a range."
                )
        return self

    @property
    def parameters(self) -> dict[str, Gaussian]:
        """In the order of `HOD_NAMES`."""
        return {name: getattr(self, name) for name in HOD_LIMITS}


@dataclass(frozen=True, kw_only=True)
class GalaxyKeys(Keys):
    """`galaxies`."""

    z_range: Annotated[Interval, between(0, limits.REDSHIFT, "Give redshifts.")] | None = None
    nz: TableFile | None = None
    spectrum: TableFile | None = None
    hod: HODKeys | None = None
    log_mean_halo_mass: Annotated[Uncertain, between(10, 16, _LOG_MASS), error_up_to(7)] | None = None
    number_density_h3_Mpc3: (
        Annotated[
            Uncertain, between(1e-9, 0.1, "Give galaxies per comoving (Mpc/h)^3."), error_up_to(share=1)
        ]
        | None
    ) = None
    satellite_fraction: Annotated[Uncertain, between(0, 0.9, _FRACTION), error_up_to(0.5)] | None = None
    mass_definition: Annotated[Literal["200m", "200c", "500c", "vir"], _spelt_as(_MASS_DEFINITIONS)] = (
        Galaxies.mass_definition
    )
    mass_unit: Annotated[Literal["Msun/h", "Msun"], _spelt_as(_MASS_UNITS)] = Galaxies.mass_unit

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.require_one("z_range", "nz")
        if self.spectrum or self.hod:
            self.require_one("spectrum", "hod")
        mass, (low, high) = self.log_mean_halo_mass, _LOG_MASS_WITHOUT_HOD
        if mass and not self.hod and not low <= mass.mean <= high:
            raise BadKey(
                "log_mean_halo_mass", f"is {mass.mean:g}. The model covers {low} to {high}: check it."
            )
        return self
