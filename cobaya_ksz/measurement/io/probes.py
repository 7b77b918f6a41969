"""The tables of the other probes: gas fractions from X-rays, and lensing around galaxies."""

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.io.tables import Table, read_table
from cobaya_ksz.io.values import TableFile
from cobaya_ksz.io.words import plain, rounded
from cobaya_ksz.io.yaml_files import lookup
from cobaya_ksz.measurement.io.data_rows import read_covariance, select_rows
from cobaya_ksz.measurement.io.galaxy_tables import read_galaxies
from cobaya_ksz.measurement.io.schema import GasFractionFile, LensingFile
from cobaya_ksz.measurement.types import GasFractions, Lensing
from cobaya_ksz.physics.ranges import LENSING_RANGE_MPC_H, Z_RANGE

_MASS = "log10_M500c_Msun"
_COSMIC_FRACTION = 0.16  # Omega_b / Omega_m
_RADIUS, _SIGNAL = "R_Mpc_h", "DeltaSigma_h_Msun_pc2"
# Columns in other units, and how each becomes ours. The authors' h is not known here.
_OTHER_UNITS = {
    _RADIUS: {
        "R_Mpc": "Multiply it by the authors' h",
        "R_kpc": "Multiply it by the authors' h / 1000",
        "R_kpc_h": "Divide it by 1000",
    },
    _SIGNAL: {
        "DeltaSigma_Msun_pc2": "Divide it and its errors by the authors' h",
        "DeltaSigma_Msun_kpc2": "Divide it and its errors by 1e6 times the authors' h",
        "DeltaSigma_Msun_Mpc2": "Divide it and its errors by 1e12 times the authors' h",
        "DeltaSigma_h_Msun_kpc2": "Divide it and its errors by 1e6",
        "DeltaSigma_h_Msun_Mpc2": "Divide it and its errors by 1e12",
    },
}


def read_gas_fractions(document: GasFractionFile) -> GasFractions:
    """The rows in order of rising mass, with their redshifts and covariance."""
    table = read_table(document.data, [(_MASS, "f_gas")], ["sigma", "error", "z"])
    mass, f_gas = table.columns[_MASS], table.columns["f_gas"]
    table.check(_MASS, (mass > 10) & (mass < 20), "Give log10 of the mass in Msun, such as 13.48 for 3e13.")
    table.check_range(_MASS, 12.5, 15.4, "The model covers no more: remove that row.")
    table.check("f_gas", f_gas < 1.5, "Give fractions, not per cent: divide them and their errors by 100.")
    if "z" in table.columns:
        if document.z is not None:
            raise document.error("z", f"is given, but {table.path.name} has a column `z` too. Keep one.")
        table.check_range("z", 0, Z_RANGE[1])
    elif document.z is None:
        raise document.error("z", f"is missing. Add it, or a column `z` to {table.path.name}.")
    selection = select_rows(document, table, mass, mass)
    rows, covariance = selection.rows, read_covariance(document, table, selection)
    _check_fractions(table, np.sqrt(np.diag(covariance))[rows.argsort()], document.mass_bias.mean)
    return GasFractions(
        document.path,
        f_gas[rows],
        covariance,
        log10_M500c_Msun=mass[rows],
        z=table.columns["z"][rows] if document.z is None else np.full(len(rows), document.z),
        mass_bias=document.mass_bias,
        h=document.h,
        survey=document.survey,
        selection=selection,
    )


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


def read_lensing(document: LensingFile) -> Lensing:
    """The radii within the scale cut, in rising order, with their covariance."""
    table = _read_profile(document.data)
    table.check_unique(_RADIUS)
    radius, (low, high) = table.columns[_RADIUS], LENSING_RANGE_MPC_H
    selection = select_rows(document, table, radius, radius, cut="radius_range_Mpc_h")
    table.check(
        _RADIUS,
        ((radius >= low) & (radius <= high)) | ~np.isin(radius, radius[selection.rows]),
        f"The model covers {low} to {high} Mpc/h. If these are kpc/h, divide them by 1000. "
        f"Otherwise add `radius_range_Mpc_h: [{low}, {high}]` to {document.path.name}.",
    )
    return Lensing(
        document.path,
        table.columns[_SIGNAL][selection.rows],
        read_covariance(document, table, selection),
        radius_Mpc_h=radius[selection.rows],
        comoving=document.lengths == "comoving",
        galaxies=read_galaxies(document, document.galaxies) if document.galaxies else None,
        sample=document.sample,
        selection=selection,
    )


def _read_profile(source: TableFile) -> Table:
    radii, signals = ([ours, *others] for ours, others in _OTHER_UNITS.items())
    layouts = [(radius, signal) for radius in radii for signal in signals]
    table = read_table(source, layouts, ["sigma", "error"], needed=f"`{_RADIUS} {_SIGNAL}`")
    for ours, others in _OTHER_UNITS.items():
        renamed = lookup(source.columns, ours) if isinstance(source.columns, dict) else None
        for other, fix in others.items():
            if plain(renamed or "") == plain(other) or (other in table.columns and ours not in table.columns):
                raise InputError(f"{table.path}: `{other}` is in another unit. {fix}, and name it `{ours}`.")
    return table
