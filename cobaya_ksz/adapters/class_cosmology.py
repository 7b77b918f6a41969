"""The cosmology of a CLASS run, for Cobaya and MontePython alike."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from cobaya_ksz.errors import CosmologyError
from cobaya_ksz.physics.constants import C_KM_S
from cobaya_ksz.physics.cosmology import BACKGROUND_Z, LINEAR_K_MAX, Cosmology

# CLASS gives no table for z = 0 alone.
LINEAR_RUN = {"P_k_max_1/Mpc": LINEAR_K_MAX, "z_max_pk": 0.01}
# A relic that moves faster than this today stays out of halos. A neutrino of 1 eV has 180 km/s.
_HOT_KM_S = 10.0


def class_cosmology(cosmo: Any, arguments: Mapping[str, Any]) -> Cosmology:
    """CLASS's cosmology for these arguments. The `classy.Class` `cosmo` is read if it holds what is needed.

    If not, CLASS gets a second run. Asking the first for more would change the spectra that others get.
    """
    if _has_linear_spectrum(cosmo, arguments):
        return _read(cosmo)
    own = type(cosmo)()
    kept = {name: value for name, value in arguments.items() if name not in ("P_k_max_h/Mpc", "z_pk")}
    own.set(kept | LINEAR_RUN | {"output": f"{kept.get('output', '')} mPk"})
    try:
        own.compute(["fourier"])
        return _read(own)
    except sys.modules[type(cosmo).__module__].CosmoComputationError as error:
        raise CosmologyError(f"CLASS gave no linear spectrum: {error}") from None
    finally:
        own.struct_cleanup()


def _has_linear_spectrum(cosmo: Any, arguments: Mapping[str, Any]) -> bool:
    if "mpk" not in arguments.get("output", "").lower() or cosmo.pars != arguments:
        return False
    k_max = arguments.get("P_k_max_1/Mpc", cosmo.h() * float(arguments.get("P_k_max_h/Mpc", 1)))
    redshifts = str(arguments.get("z_max_pk", arguments.get("z_pk", 0))).replace(",", " ").split()
    return float(k_max) >= LINEAR_K_MAX and max(map(float, redshifts)) > 0


def _read(cosmo: Any) -> Cosmology:
    # All other matter falls into halos, whether CLASS calls it cold, interacting, decaying or warm.
    hot = _hot_density(cosmo.get_background()) if cosmo.Omega_nu else 0.0
    power, k, z = cosmo.get_pk_and_k_and_z(nonlinear=False)
    return Cosmology(
        Omega_b=float(cosmo.Omega_b()),
        Omega_cdm=float(cosmo.Omega_m() - cosmo.Omega_b() - hot),
        Omega_nu=hot,
        hubble_km_s_Mpc=C_KM_S * np.array([cosmo.Hubble(z) for z in BACKGROUND_Z]),
        angular_diameter_distance_Mpc=np.array([cosmo.angular_distance(z) for z in BACKGROUND_Z]),
        k_per_Mpc=k,
        linear_power_Mpc3=power[:, np.argmin(z)],
    )


def _hot_density(background: Mapping[str, Any]) -> float:
    """The share of CLASS's Omega_m today, which is rho - 3 p for a relic, that is too fast to cluster."""
    today = {name: column[-1] for name, column in background.items()}
    relics = [(rho, today[name.replace("rho", "p")]) for name, rho in today.items() if "rho_ncdm" in name]
    hot = sum(rho - 3 * p for rho, p in relics if C_KM_S * np.sqrt(3 * p / rho) > _HOT_KM_S)
    return float(hot / today["(.)rho_crit"])
