"""The pixelated filter against a stack made by brute force: paint a map, cut out, interpolate, add up pixels."""

from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from cobaya_ksz.measurement import Apertures, Gaussian, KSZMeasurement, gaussian_beam
from cobaya_ksz.models.interface import MODEL_ELL
from cobaya_ksz.physics.aperture import PixelGrid, bilinear_window, pixel_windows_arcmin2, stack_matrix
from cobaya_ksz.physics.constants import ARCMIN_RAD, C_KM_S, T_CMB_MUK
from cobaya_ksz.probes.ksz import projection

THETA, FWHM, MAP_PIXEL, SIGMA_V = np.linspace(1, 6, 9), 1.6, 0.5, 300.0
GAS = ((1.0, 0.5), (4.0, 2.0))  # two Gaussians: their totals in muK arcmin^2, and their widths in arcmin


def spectrum(ell):
    """The C_bb whose stack is that gas."""
    total = sum(flux * np.exp(-((ell * width * ARCMIN_RAD) ** 2) / 2) for flux, width in GAS)
    return total * ARCMIN_RAD**2 * SIGMA_V / (C_KM_S * T_CMB_MUK)


def brute_force(theta, pixel, offset=0.0):
    """ThumbStack's rule, averaged over where the galaxy lies in a pixel of the map."""
    axis, cut = MAP_PIXEL * np.arange(-30, 31), pixel * (np.arange(-9 // pixel, 9 // pixel + 1) + offset)
    places, stamp = MAP_PIXEL * (np.arange(8) + 0.5) / 8, 0
    for x in places:
        for y in places:
            squares = np.add.outer((axis - x) ** 2, (axis - y) ** 2)
            variances = [(flux, width**2 + FWHM**2 / (8 * np.log(2))) for flux, width in GAS]
            sky = sum(flux / (2 * np.pi * v) * np.exp(-squares / (2 * v)) for flux, v in variances)
            where = np.meshgrid(
                (cut + x - axis[0]) / MAP_PIXEL, (cut + y - axis[0]) / MAP_PIXEL, indexing="ij"
            )
            stamp += map_coordinates(sky, where, order=1) / len(places) ** 2
    squares, stack = np.add.outer(cut**2, cut**2), []
    for radius in theta:
        disc, ring = squares <= radius**2, (squares > radius**2) & (squares <= 2 * radius**2)
        stack.append(pixel**2 * (stamp[disc].sum() - stamp[ring].sum() * disc.sum() / ring.sum()))
    return np.array(stack)


def modelled(theta, pixel):
    """The mean and the covariance of the stack, as a fit has them."""
    ell = np.arange(20001.0)
    binning = Apertures(theta, ell, gaussian_beam(ell, FWHM), pixel, MAP_PIXEL)
    found = projection(KSZMeasurement(Path(), theta, np.eye(len(theta)), binning, Gaussian(1), None), SIGMA_V)
    spread = found.spread @ spectrum(MODEL_ELL)
    return found.matrix @ spectrum(MODEL_ELL), spread.T @ spread


@pytest.mark.parametrize(
    "grid", [PixelGrid(0.25), PixelGrid(0.5), PixelGrid(0.25, False), PixelGrid(0.5, False)]
)
def test_each_grid_matches_brute_force(grid):
    ell = np.arange(5.0, 20000, 10)
    window = pixel_windows_arcmin2(THETA, ell, [grid])[0] * bilinear_window(ell, MAP_PIXEL)
    stack = stack_matrix(window, ell, gaussian_beam(ell, FWHM), SIGMA_V) @ spectrum(ell)
    expected = brute_force(THETA, grid.size_arcmin, 0.0 if grid.centred else 0.5)
    print(grid, np.abs(stack / expected - 1).max())
    assert stack == pytest.approx(expected, rel=0.005)


def test_a_known_grid_has_no_error_unless_a_pixel_lies_on_an_edge():
    theta = THETA + 0.03
    mean, covariance = modelled(theta, 0.25)
    assert mean == pytest.approx(brute_force(theta, 0.25), rel=0.005)
    assert np.sqrt(np.diag(covariance)) / mean == pytest.approx(0, abs=1e-9)
    assert modelled(THETA, 0.25)[1][0, 0] > (0.02 * mean[0]) ** 2  # 4 of the first disc's 49 pixels do


@pytest.mark.parametrize("pixel, offset", [(0.25, 0), (0.25, 0.5), (0.5, 0), (0.5, 0.5)])
def test_an_unknown_grid_is_inside_the_error(pixel, offset):
    """With noise of 0.3% on each aperture, the exact filter misses each of these by far."""
    truth = brute_force(THETA, pixel, offset)
    noise = np.diag((0.003 * truth) ** 2)
    chi2 = [
        (truth - mean) @ np.linalg.solve(covariance + noise, truth - mean)
        for mean, covariance in (modelled(THETA, None), modelled(THETA, 0))
    ]
    assert chi2[0] < 21.7 < chi2[1]  # 99% of chi2 for nine points
