"""`kind: gas_fraction`: M_gas / M500c inside R500c, from X-rays."""

from typing import ClassVar

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io.tables import Table
from cobaya_ksz.io.words import rounded
from cobaya_ksz.measurement.types import GasFractions
from cobaya_ksz.models.interface import BoundModel, Parameter, Signals
from cobaya_ksz.probes.clusters import ClusterFile, ClusterProbe, errors_by_row, read_fractions
from cobaya_ksz.probes.interface import Panel, Predictor

# With each FLAMINGO run's fitted feedback, the model misses its gas in R500c by this share of the cosmic baryon
# fraction, rms. The misses keep their sign over about these distances in log10 M and z.
GAS_FRACTION_ERROR, _ERROR_LENGTHS = 0.04, (0.5, 0.7)
_COSMIC_FRACTION = 0.16  # Omega_b / Omega_m


class XRayGas(ClusterProbe[GasFractions]):
    """The gas model's gas, inside the radius that the quoted mass implies."""

    name = "gas fractions"
    kinds: ClassVar = {"gas_fraction": ClusterFile}
    measurement = GasFractions
    of_stars, h_power = False, 1.5

    @staticmethod
    def read(document: ClusterFile) -> GasFractions:
        table, fields = read_fractions(document, "f_gas")
        fractions = GasFractions(**fields)
        _check_fractions(table, errors_by_row(fractions), document.mass_bias.mean)
        return fractions

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.mass_biases.parameters

    def predictor(self, model: BoundModel) -> Predictor:
        return self.quoted_fractions(model)

    def model_error(self, model: BoundModel, signals: Signals, theta: Array) -> Array:
        return (GAS_FRACTION_ERROR * self.fiducial.baryon_fraction) ** 2 * self.correlation(*_ERROR_LENGTHS)

    @staticmethod
    def panel(measurement: GasFractions) -> Panel:
        return Panel(r"quoted $\log_{10} M_{500c}$ [$M_\odot$]", r"quoted $f_\mathrm{gas}$")


def _check_fractions(table: Table, sigma: Array, mass_bias: float) -> None:
    f_gas = table.columns["f_gas"]
    # Noise may scatter a point above the cosmic fraction, and masses that are too low raise it.
    table.check(
        "f_gas",
        ((f_gas - 3 * sigma) * mass_bias <= _COSMIC_FRACTION) & (f_gas < 1),
        f"That is over the cosmic baryon fraction, {_COSMIC_FRACTION}. Give M_gas / M500c itself: "
        "if these are f_gas over the cosmic fraction, multiply them and their errors by it.",
    )
    table.check("f_gas", f_gas > -3 * sigma, "Give M_gas / M500c itself, not its logarithm.")
    if np.median(sigma) > _COSMIC_FRACTION:
        raise InputError(
            f"{table.path}: the errors of `f_gas` are about {rounded(float(np.median(sigma)))}, which is over "
            "the cosmic baryon fraction. Give them as fractions of the halo's mass, not per cent."
        )
