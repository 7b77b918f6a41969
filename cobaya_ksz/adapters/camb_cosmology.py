"""The cosmology of a CAMB result."""

from types import ModuleType
from typing import Any

from cobaya_ksz.errors import CosmologyError
from cobaya_ksz.physics.cosmology import LINEAR_K_MAX, Cosmology, from_camb_results

# A linear spectrum up to this redshift is scaled to today by the growth factor.
_HIGHEST_Z = 5.0


def camb_cosmology(camb: ModuleType, results: Any) -> Cosmology:
    """From a `CAMBdata` of the module `camb`. If its linear spectrum stops short, CAMB gets a second run.

    Asking the first run for more would change the non-linear spectrum that others get, by several percent.
    """
    if not _has_linear_spectrum(results.Params):
        results = _linear_run(camb, results.Params.copy())
    return from_camb_results(results)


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
