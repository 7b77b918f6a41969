"""The keys that all measurement files have, and those of kSZ, which `measure` and `forecast` use too."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, model_validator

from cobaya_ksz.arrays import Array
from cobaya_ksz.io.values import (
    Interval,
    Label,
    NamedFile,
    Number,
    TableFile,
    Text,
    Uncertain,
    WholeNumber,
    between,
    error_up_to,
    one_of,
)
from cobaya_ksz.io.yaml_files import BadKey, Document, Keys, required
from cobaya_ksz.measurement.io.galaxy_keys import GalaxyKeys
from cobaya_ksz.measurement.types import Apertures, Gaussian
from cobaya_ksz.physics.constants import C_KM_S, T_CMB_MUK
from cobaya_ksz.physics.ranges import BB_RANGE, HIGHEST_ELL

# b = -dT / T_CMB (Eq. 7)
TO_B = {"b": 1.0, "muK": -1 / T_CMB_MUK, "uK": -1 / T_CMB_MUK, "K": -1e6 / T_CMB_MUK}
TO_C = {"c": 1.0, "km/s": 1 / C_KM_S}
_VELOCITY = "the signal over that with true velocities"
_GIVE_VELOCITY = f"Give {_VELOCITY}: 1 if the velocities are exact or the factor is already divided out."
_GIVE_GALAXIES = "Add it, with `z_range` and `log_mean_halo_mass` or another description indented below it."


def _factor(highest: float, meaning: str) -> AfterValidator:
    def check(value: Gaussian) -> Gaussian:
        if not 0 < value.mean <= highest:
            raise ValueError(f"is {value.mean:g}. It is {meaning}: above 0, and at most {highest:g}.")
        return value

    return AfterValidator(check)


def _zero_or_arcmin(low: float, high: float, slips: str) -> AfterValidator:
    def check(value: float) -> float:
        if value and not low <= value <= high:
            raise ValueError(f"is {value:g}. Give 0, or {low:g} to {high:g} arcmin: not {slips}.")
        return value

    return AfterValidator(check)


# A template that is not Wiener filtered can have larger velocities than the true ones.
TemplateFactor = Annotated[Uncertain, _factor(3, _VELOCITY), error_up_to(share=0.5)]
# A stack's r is at most 1, but the value that its authors divided out may have been too low.
_StackFactor = Annotated[Uncertain, _factor(1.5, _VELOCITY), error_up_to(share=0.5)]
VelocityCorrelation = Annotated[Uncertain, _factor(1, "the correlation r"), error_up_to(share=0.25)]
Velocities = Annotated[str, one_of("reconstructed", "exact")]
_Pixel = Annotated[Number, _zero_or_arcmin(0.02, 4, "degrees or arcsec")]


@dataclass(frozen=True, kw_only=True)
class BeamKeys(Keys):
    """A Gaussian beam, or a table of it."""

    beam_fwhm_arcmin: Annotated[Number, _zero_or_arcmin(0.1, 30, "degrees or radians")] | None = None
    beam: TableFile | None = None

    @model_validator(mode="after")
    def _one_beam(self) -> Self:
        self.require_one("beam_fwhm_arcmin", "beam")
        return self


@dataclass(frozen=True, kw_only=True)
class BandKeys(Keys):
    """The equal bands in which `measure` and `forecast` make bandpowers. The defaults are the paper's."""

    ell_range: Annotated[Interval, between(2, HIGHEST_ELL, "The models take {} to {}.".format(*BB_RANGE))] = (
        BB_RANGE
    )
    bands: Annotated[WholeNumber, between(1, 500, "Use fewer.")] = 20

    @model_validator(mode="after")
    def _bands_fit(self) -> Self:
        if 2 * self.bands > self.ell_range[1] - self.ell_range[0]:
            raise BadKey("bands", f"is {self.bands}, too many for `ell_range`. Give each two multipoles.")
        return self

    @property
    def edges(self) -> Array:
        """Shape (band + 1,). Band i holds edges[i] <= ell < edges[i + 1]."""
        return np.linspace(*self.ell_range, self.bands + 1).round().astype(int)


@dataclass(frozen=True, kw_only=True)
class MatrixFile(NamedFile):
    """`array` names the matrix in an .npz file."""

    array: Text | None = None

    @model_validator(mode="after")
    def _array_is_in_an_npz(self) -> Self:
        if self.array and self.file.suffix.lower() != ".npz":
            raise BadKey("array", "applies to .npz files only. Remove it.")
        return self


@dataclass(frozen=True, kw_only=True)
class SpectrumFile(TableFile):
    """`tracers` and `data_type` choose one spectrum of a SACC file."""

    tracers: list[str] | None = None
    data_type: Text | None = None


@dataclass(frozen=True, kw_only=True)
class MeasurementFile(Document):
    """The keys that every kind has."""

    kind: str
    data: TableFile
    covariance: MatrixFile | None = None
    correlation: MatrixFile | None = None

    @model_validator(mode="after")
    def _one_matrix(self) -> Self:
        if self.covariance or self.correlation:
            self.require_one("covariance", "correlation")
        return self


@dataclass(frozen=True, kw_only=True)
class KSZFile(MeasurementFile):
    """The keys of bandpowers and stacks alike."""

    velocity_factor: TemplateFactor = required(_GIVE_VELOCITY)
    galaxies: GalaxyKeys = required(_GIVE_GALAXIES)
    survey: Label | None = None
    sample: Label | None = None


@dataclass(frozen=True, kw_only=True)
class BandpowersFile(KSZFile):
    """`kind: bandpowers`."""

    data: SpectrumFile
    temperature_unit: Annotated[str, one_of(*TO_B)] = "b"
    velocity_unit: Annotated[str, one_of(*TO_C)] = "c"
    velocities: Velocities = "reconstructed"
    windows: NamedFile | None = None
    ell_range: Interval | None = None


@dataclass(frozen=True, kw_only=True)
class StackFile(BeamKeys, KSZFile):
    """`kind: stack`."""

    velocity_factor: _StackFactor = required(_GIVE_VELOCITY)
    theta_range_arcmin: Interval | None = None
    pixel_arcmin: _Pixel | None = None
    map_pixel_arcmin: _Pixel = Apertures.map_pixel_arcmin
