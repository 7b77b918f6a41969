"""What the Theory takes from Cobaya's Boltzmann code: a cosmology, and the spectra that R multiplies."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from cobaya.theories.cosmo import BoltzmannBase, PowerSpectrumInterpolator
from scipy.interpolate import RectBivariateSpline

from cobaya_ksz.arrays import Array
from cobaya_ksz.hosts import cobaya_internals as internals
from cobaya_ksz.physics.cosmology import BACKGROUND_Z, LINEAR_K_MAX, Cosmology

Grid = tuple[Array, Array, Array]  # k in 1/Mpc, z, and P of shape (z, k)
Pair = tuple[str, str]
Requirements = list[tuple[str, Any]]

MATTER = ("delta_tot", "delta_tot")
# On the scales of feedback these are multiples of the total matter density. Gas or dark matter alone is not.
_TRACE_MATTER = {"delta_tot", "delta_nonu", "delta_tot_de", "Weyl"}
# The least that the cosmology needs of the linear spectrum: k up to here in 1/Mpc, at a redshift up to here.
_LEAST_K_MAX = 1.0
_HIGHEST_Z = 5.0
# Interpolators get nodes this close in z, and in ln k above this k in 1/Mpc, within a limit for each gap.
_NODE_SPACING, _FEEDBACK_K_MIN, _MOST_PARTS = 0.05, 0.01, 100


def traces_matter(pair: Pair) -> bool:
    return _TRACE_MATTER.issuperset(pair)


def wants_nonlinear(request: Mapping[str, Any]) -> bool:
    return bool(np.any(request.get("nonlinear", True)))


class Boltzmann:
    """The run's Boltzmann code. It must give others the spectra that it would give in a run without us.

    One more redshift or a higher k_max would change their grid and, through HMcode, its values. So we choose
    where to have the linear spectrum only until another component asks for P(k), and then share its grid.
    """

    def __init__(self, code: BoltzmannBase) -> None:
        self.code = code
        self.nonlinear_pairs: set[Pair] = set()
        self._first_settings = internals.settings(code)
        self._shares_grid = False

    def request_cosmology(self) -> Requirements:
        """Ask for what `cosmology` reads. Returns the requirements to pass on to Cobaya."""
        # Passed through Cobaya, the densities would be taken for CLASS's parameters of the same names.
        for name in ("Omega_b", "Omega_cdm", "Omega_nu_massive"):
            internals.forward(self.code, name, {"z": [0.0]})
        needed = [(name, {"z": BACKGROUND_Z}) for name in ("Hubble", "angular_diameter_distance")]
        if self._shares_grid:
            return needed
        # CLASS gives no grid for z = 0 alone.
        return needed + self._request_linear(
            [0.0] if internals.is_camb(self.code) else [0, 0.01], LINEAR_K_MAX
        )

    def request_spectra(self, name: str, request: Mapping[str, Any]) -> Requirements:
        """After `request_cosmology`, pass on another component's request."""
        if not self._shares_grid:
            internals.forget_linear_request(self.code, self._first_settings)
            self._shares_grid = True
        internals.forward(self.code, name, request)
        if wants_nonlinear(request):
            self.nonlinear_pairs |= internals.spectrum_pairs(self.code, request)
        z = np.min(request["z"])
        return self._request_linear([z if z <= _HIGHEST_Z else 0.0], _LEAST_K_MAX)

    def cosmology(self, fiducial: Cosmology) -> Cosmology:
        """The current cosmology. If its spectrum stops short, that of `fiducial` lends its shape."""
        k, z, power = self.code.get_Pk_grid(MATTER, nonlinear=False)
        latest = np.argmin(z)
        k, power = _continued(k, power[latest], fiducial)
        cosmology = Cosmology(
            Omega_b=self.code.get_Omega_b([0.0]).item(),
            Omega_cdm=self.code.get_Omega_cdm([0.0]).item(),
            Omega_nu=self.code.get_Omega_nu_massive([0.0]).item(),
            hubble_km_s_Mpc=self.code.get_Hubble(BACKGROUND_Z),
            angular_diameter_distance_Mpc=self.code.get_angular_diameter_distance(BACKGROUND_Z),
            k_per_Mpc=k,
            linear_power_Mpc3=power,
        )
        if z[latest] > 0:
            return replace(cosmology, linear_power_Mpc3=power / cosmology.growth(z[latest]) ** 2)
        return cosmology

    def cached(self, key: Any, compute: Callable[[], Any]) -> Any:
        """`compute()`, called once for each cosmology."""
        cache = internals.per_cosmology(self.code)
        if key not in cache:
            cache[key] = compute()
        return cache[key]

    def _request_linear(self, z: list[float], k_max: float) -> Requirements:
        return internals.forward(self.code, "Pk_grid", {"z": z, "k_max": k_max, "nonlinear": False})


def _continued(k_per_Mpc: Array, power: Array, fiducial: Cosmology) -> tuple[Array, Array]:
    """Up to `LINEAR_K_MAX`, as a power law times the fiducial spectrum."""
    if k_per_Mpc[-1] >= LINEAR_K_MAX:
        return k_per_Mpc, power
    ln_k, ln_ratio = np.log(k_per_Mpc), np.log(power / fiducial.linear_power(k_per_Mpc / fiducial.h))
    slope = (ln_ratio[-1] - np.interp(ln_k[-1] - 0.5, ln_k, ln_ratio)) / 0.5
    beyond = np.geomspace(k_per_Mpc[-1], LINEAR_K_MAX, 8)[1:]
    ratio = np.exp(ln_ratio[-1]) * (beyond / k_per_Mpc[-1]) ** slope
    return np.append(k_per_Mpc, beyond), np.append(power, ratio * fiducial.linear_power(beyond / fiducial.h))


class SuppressibleInterpolator:
    """One of Cobaya's interpolators, tabulated so that a factor R(k, z) costs a single spline fit.

    Its nodes are too sparse for R, and extrapolating R P would continue R as a power law. So nodes are
    added. All of its knots remain, so for R = 1 the new spline is the old one.
    """

    def __init__(self, original: PowerSpectrumInterpolator) -> None:
        self._original = original
        ends = [min(original.kmin, original.input_kmin), max(original.kmax, original.input_kmax)]
        ln_k = np.unique(np.log([*ends, *original.k]))
        self._ln_k = _subdivided(ln_k, np.where(ln_k[1:] > np.log(_FEEDBACK_K_MIN), _NODE_SPACING, np.inf))
        self._z, self._k_per_Mpc = _subdivided(original.z, _NODE_SPACING), np.exp(self._ln_k)
        self._values = original(self._z, self._ln_k, warn=False)

    def times(self, suppression: Callable[[Array, Array], Array]) -> PowerSpectrumInterpolator:
        result = copy(self._original)
        R = suppression(self._k_per_Mpc, self._z)
        values = self._values + np.log(R) if result.islog else self._values * R
        RectBivariateSpline.__init__(result, self._z, self._ln_k, values)
        return result


def _subdivided(nodes: Array, spacing: Array | float) -> Array:
    parts = np.clip(np.ceil(np.diff(nodes) / spacing), 1, _MOST_PARTS).astype(int)
    parts[[0, -1]] += 1  # the node next to each end is no knot
    return np.interp(np.arange(parts.sum() + 1), np.append(0, parts.cumsum()), nodes)
