"""The names of the gas model's parameters, and those of its priors that no simulation sets."""

from dataclasses import replace

import numpy as np

from cobaya_ksz.measurement.types import HODPrior
from cobaya_ksz.models.interface import Parameter
from cobaya_ksz.physics.gas import Feedback
from cobaya_ksz.physics.hod import HOD_LIMITS, HOD_NAMES

_FEEDBACK_LATEX = Feedback(
    r"\ln O_\mathrm{bound}",
    r"\nu_O",
    r"\ln\beta",
    r"\ln r_\mathrm{ej}",
    r"\mu_\mathrm{ej}",
    r"\nu_\mathrm{ej}",
    r"\log_{10} M_\mathrm{AGN}",
    r"\ln r_\mathrm{core}",
    r"\mu_\mathrm{core}",
    r"\ln A_\star",
)
_HOD_LATEX = (
    r"\log_{10} M_\mathrm{cut}",
    r"\log_{10} M_1",
    r"\sigma",
    r"\alpha",
    r"\kappa",
    r"f_\mathrm{ic}",
)
# For galaxies that are known by their spectrum alone. It holds published fits to luminous galaxies with room to spare.
_BROAD_HOD = ((12.8, 0.6), (14.0, 0.7), (0.3, 0.3), (1.0, 0.3), (0.7, 1.0), (1.0, np.inf))
# The runs agree on the upturn above 7 h/Mpc only because all that reach there are FLAMINGO's.
_UPTURN_ERROR = 0.5
# Halo finders differ by this much on the mass of one halo, and a galaxy sample's masses come through one.
MASS_SCALE_ERROR_DEX = 0.035
_SATELLITE_CONCENTRATION_ERROR = 0.3  # from 0.55 to 1.8 times that of matter, at two sigma


def suppression_parameters(
    mean: list[float], sigma: list[float], expansion_error: float, modes: int
) -> list[Parameter]:
    """The feedback with this prior, then the amplitudes of `BackReaction`."""
    rows = zip(Feedback._fields, _FEEDBACK_LATEX, mean, sigma, strict=True)
    return [
        *(Parameter(f"ksz_{name}", latex, centre, width) for name, latex, centre, width in rows),
        Parameter("ksz_dm_expansion", r"e_\mathrm{DM}", 1.0, expansion_error),
        Parameter("ksz_dm_upturn", r"u_\mathrm{DM}", 1.0, _UPTURN_ERROR),
        *(Parameter(f"ksz_dm_mode_{j}", rf"a_{{\mathrm{{DM}},{j}}}", 0.0, 1.0) for j in range(1, modes + 1)),
    ]


def halo_model_parameters(power_error: float) -> list[Parameter]:
    """What the halo model does not know of the signal. All samples share these."""
    return [
        Parameter("ksz_halo_power_error", r"\epsilon_\mathrm{own}", 0.0, power_error),
        Parameter("ksz_neighbour_power_error", r"\epsilon_\mathrm{nb}", 0.0, power_error),
        Parameter("ksz_log_mass_scale", r"\Delta\log_{10} M", 0.0, MASS_SCALE_ERROR_DEX),
        Parameter(
            "ksz_ln_satellite_concentration", r"\ln c_\mathrm{sat}", 0.0, _SATELLITE_CONCENTRATION_ERROR
        ),
    ]


def hod_parameters(prior: HODPrior | None, number: int | None) -> list[Parameter]:
    """The six of one sample, fixed ones included, with its `number` if there are several samples.

    f_ic scales all galaxies alike, so it matters only to the shot noise of a galaxy spectrum.
    """
    given = (
        _BROAD_HOD
        if prior is None
        else [(prior.parameters[n].mean, prior.parameters[n].sigma) for n in HOD_NAMES]
    )
    suffix, mark = ("", "") if number is None else (f"_{number}", f"^{{({number})}}")
    parameters = [
        Parameter(f"ksz_{name}{suffix}", latex + mark, mean, sigma, *HOD_LIMITS[name], owner=number or 1)
        for name, latex, (mean, sigma) in zip(HOD_NAMES, _HOD_LATEX, given, strict=True)
    ]
    return parameters if prior is None else [*parameters[:-1], replace(parameters[-1], sigma=0.0)]
