"""Why does a stack fit poorly? Usage: python examples/diagnose_stack.py M.yaml [M2.yaml ...]

For stacks with an `hod`, it changes one thing at a time in the halo model of fgas-8sigma with the central HOD,
fits only the amplitude, and prints chi2 and that amplitude as a Markdown table.
"""

import sys

import numpy as np
from scipy.optimize import nnls
from scipy.special import j0

from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.physics.aperture import stack_matrix
from cobaya_ksz.physics.constants import ARCMIN_RAD, C_KM_S, T_CMB_MUK
from cobaya_ksz.physics.settings import HaloSettings
from cobaya_ksz.physics.spectra import shell_spectra

ELL = np.arange(55.0, 20000, 10)
CHANGES = {
    "no change": {},
    "half the gas in the core": {"core_gas": 0.5},
    "twice the gas in the core": {"core_gas": 2.0},
    "all centrals miscentred": {"miscentred": 1.0},
    "halo and surroundings summed": {"join": 1.0},
    "gas expelled 3 times as far": {"outskirts": 3.75},
}


def pixelated_stack(theta: np.ndarray, cl: np.ndarray, pixel_arcmin: float, offset: float) -> np.ndarray:
    """The filter as it is applied to a cut-out: whole pixels, with the ring scaled to the disc's area."""
    radii = np.linspace(0, 1.5 * theta.max(), 500)
    profile = j0(np.outer(radii * ARCMIN_RAD, ELL)) @ (ELL * cl * np.gradient(ELL) / (2 * np.pi))
    x = (np.arange(-100, 101) + offset) * pixel_arcmin
    distance = np.hypot(*np.meshgrid(x, x))
    image, stack = np.interp(distance, radii, profile), []
    for radius in theta:
        disc, ring = distance <= radius, (distance > radius) & (distance <= np.sqrt(2) * radius)
        stack.append((image[disc].mean() - image[ring].mean()) * disc.sum() * pixel_arcmin**2)
    return np.array(stack)


def diagnose(path: str) -> dict[str, str]:
    analysis = Analysis.from_files(path)
    (measurement,), cosmology = analysis.measurements, analysis.model.cosmology
    apertures, sigma_v = measurement.binning, cosmology.sigma_v_km_s(analysis.z)
    beam = np.interp(ELL, apertures.beam_ell, apertures.beam, right=0)
    matrix = stack_matrix(apertures.theta_arcmin, ELL, beam, sigma_v)
    hod = np.array([[value.mean for value in measurement.galaxies.clustering.parameters.values()]])
    whiten = np.linalg.inv(
        np.linalg.cholesky(measurement.covariance)
    )  # triangular: inner apertures come first
    data = whiten @ measurement.data

    def spectrum(**changes: float) -> np.ndarray:
        options = {
            "ell_bb": ELL,
            "ell_gg": ELL[:1],
            "run": "fgas-8sigma",
            "settings": HaloSettings(**changes),
        }
        return shell_spectra(cosmology, analysis.z, hod, **options)[0][0]

    def fitted(stack: np.ndarray, points: int | None = None) -> str:
        model, values = (whiten @ stack)[:points], data[:points]
        amplitude = model @ values / (model @ model)
        return f"{np.sum((values - amplitude * model) ** 2):.1f} ({amplitude:.2f})"

    rows = {name: fitted(matrix @ spectrum(**changes)) for name, changes in CHANGES.items()}
    clouds = whiten @ matrix @ np.exp(-(np.outer(ELL, np.geomspace(0.01, 10, 60) * ARCMIN_RAD) ** 2) / 2)
    rows["any sum of Gaussian clouds"] = f"{nnls(clouds / np.linalg.norm(clouds, axis=0), data)[1] ** 2:.1f}"
    rows["the inner five apertures alone"] = fitted(matrix @ spectrum(), 5)
    temperature = spectrum() * beam * T_CMB_MUK * C_KM_S / sigma_v
    for pixel in (0.5, 0.25):
        for offset, where in ((0.0, "centre"), (0.5, "corner")):
            stack = pixelated_stack(apertures.theta_arcmin, temperature, pixel, offset)
            rows[f"filter on {pixel}' pixels, galaxy on a {where}"] = fitted(stack)
    return rows


if __name__ == "__main__":
    columns = [diagnose(path) for path in sys.argv[1:]] or sys.exit(__doc__)
    print("| chi2 (amplitude) |", " | ".join(sys.argv[1:]), "|\n" + "|---" * (len(columns) + 1) + "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(column[name] for column in columns), "|")
