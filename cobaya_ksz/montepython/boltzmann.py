"""What the adapter takes from CLASS."""

from typing import Any

import numpy as np

from cobaya_ksz.physics.constants import C_KM_S
from cobaya_ksz.physics.cosmology import BACKGROUND_Z, LINEAR_K_MAX, Cosmology

_LOWEST_H = 0.4


def needed_arguments(cosmo_arguments: dict[str, Any]) -> dict[str, Any]:
    """What `cosmology` needs. CLASS refuses k_max in two units, and gives no grid for z = 0 alone."""
    # z_max_pk overrides the highest redshift of z_pk.
    z_max = max(0.01, *map(float, str(cosmo_arguments.get("z_pk", 0)).split(",")))
    if "P_k_max_h/Mpc" in cosmo_arguments:
        return {"output": "mPk", "z_max_pk": z_max, "P_k_max_h/Mpc": LINEAR_K_MAX / _LOWEST_H}
    return {"output": "mPk", "z_max_pk": z_max, "P_k_max_1/Mpc": LINEAR_K_MAX}


def cosmology(cosmo: Any) -> Cosmology:
    power, k, z = cosmo.get_pk_and_k_and_z(nonlinear=False)
    return Cosmology(
        Omega_b=float(cosmo.Omega_b()),
        Omega_cdm=float(cosmo.Omega0_cdm()),
        Omega_nu=float(cosmo.Omega_nu),
        hubble_km_s_Mpc=C_KM_S * np.array([cosmo.Hubble(at) for at in BACKGROUND_Z]),
        angular_diameter_distance_Mpc=np.array([cosmo.angular_distance(at) for at in BACKGROUND_Z]),
        k_per_Mpc=k,
        linear_power_Mpc3=power[:, np.argmin(z)],
    )
