"""What the halo model does not know, and the ranges over which training varies it."""

from dataclasses import dataclass

import numpy as np

RANGES = {
    "concentration": (0.9, 1.3),
    "satellite_concentration": (0.4, 1.4),
    "satellite_pairs": (0.85, 1.15),
    "abundance": (0.92, 1.08),
    "bias": (0.95, 1.05),
    "galaxy_join": (0.75, 1.05),
    "join": (0.3, 0.9),
    "core_slope": (0.0, 1.5),
    "core_gas": (0.75, 1.25),
    "outskirts": (0.5, 2.0),
    "gas_fraction": (0.94, 1.06),
    "miscentred": (0.0, 0.2),
}


@dataclass(frozen=True)
class HaloSettings:
    """The defaults are the middles of `RANGES`."""

    concentration: float = 1.1  # of matter, over the fitting formula's
    satellite_concentration: float = 0.9  # over that of matter
    satellite_pairs: float = 1.0  # <N(N-1)> / <N>^2
    abundance: float = 1.0  # factor on the mass function
    bias: float = 1.0  # factor on the galaxies' linear bias in their own spectrum
    galaxy_join: float = 0.9  # a in P_gg^a = P_1h^a + P_2h^a
    join: float = 0.6  # how a halo meets its surroundings: 0 takes the denser of the two, 1 their sum
    core_slope: float = 0.75  # gas density falls as r^-slope well inside R2500c
    core_gas: float = 1.0  # factor on the gas inside R2500c, where its neutral share is poorly known
    outskirts: float = 1.25  # the missing gas is found again over this many times 5 R500c
    gas_fraction: float = 1.0  # factor on the gas inside R500c, fading outwards
    miscentred: float = 0.1  # share of centrals that sit off the centre of the gas

    @staticmethod
    def draw(rng: np.random.Generator) -> "HaloSettings":
        return HaloSettings(**{name: rng.uniform(*limits) for name, limits in RANGES.items()})
