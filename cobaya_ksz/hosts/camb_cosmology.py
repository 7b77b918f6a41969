"""The cosmology of a CAMB result."""

from dataclasses import replace
from types import ModuleType
from typing import Any

from cobaya_ksz.errors import CosmologyError
from cobaya_ksz.physics.cosmology import BACKGROUND_Z, LINEAR_K_MAX, Cosmology

# A linear spectrum up to this redshift is scaled to today by the growth factor.
_HIGHEST_Z = 5.0


def camb_cosmology(camb: ModuleType, results: Any) -> Cosmology:
    """From a `CAMBdata` of the module `camb`. If its linear spectrum stops short, CAMB gets a second run.

    Asking the first run for more would change the non-linear spectrum that others get, by several percent.
    """
    if not _has_linear_spectrum(results.Params):
        results = _linear_run(camb, results.Params.copy())
    k, z, power = results.get_linear_matter_power_spectrum(hubble_units=False, k_hunit=False)
    cosmology = Cosmology(
        Omega_b=float(results.get_Omega("baryon")),
        Omega_cdm=float(results.get_Omega("cdm")),
        Omega_nu=float(results.get_Omega("nu")),
        hubble_km_s_Mpc=results.hubble_parameter(BACKGROUND_Z),
        angular_diameter_distance_Mpc=results.angular_diameter_distance(BACKGROUND_Z),
        k_per_Mpc=k,
        linear_power_Mpc3=power[0],
    )
    if z[0] > 0:
        return replace(cosmology, linear_power_Mpc3=power[0] / cosmology.growth(z[0]) ** 2)
    return cosmology


def _has_linear_spectrum(settings: Any) -> bool:
    transfer = settings.Transfer
    latest = transfer.PK_redshifts[transfer.PK_num_redshifts - 1]
    return settings.WantTransfer and transfer.kmax >= LINEAR_K_MAX and latest <= _HIGHEST_Z


def _linear_run(camb: ModuleType, settings: Any) -> Any:
    settings.WantCls = False
    settings.set_matter_power(redshifts=[0.0], kmax=LINEAR_K_MAX, nonlinear=False, silent=True)
    try:
        return camb.get_results(settings)
    except camb.CAMBError as error:
        raise CosmologyError(f"CAMB gave no linear spectrum: {error}") from None
