"""n(z): the form of its table changes nothing, and narrow bins are resolved."""

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid, trapezoid

from cobaya_ksz.two_point.line_of_sight import Background, LineOfSight
from cobaya_ksz.two_point.nuisances import Nuisances
from cobaya_ksz.two_point.sources import RedshiftTable, Sources
from cobaya_ksz.two_point.statistics import SHEAR_L

K, POWER_Z, C = np.geomspace(1e-5, 1e4, 30), np.linspace(0, 5, 12), 299792.458


def hubble(z):
    return 70 * (1 + z) ** 1.5


def distance(z):
    return 2 * C / 70 * (1 - (1 + z) ** -0.5)


def power(k, z):
    return 300 / k / (1 + z) ** 2


def spectra(tables, shifts=0.0, amplitude=1.0):
    """C_ij at one L, in an Einstein-de Sitter universe."""
    sources = Sources([RedshiftTable(*map(np.array, each)) for each in tables])
    z, table = sources.z, power(K, POWER_Z[:, None])
    line = LineOfSight(sources, Background(1, hubble(z), distance(z), distance(z)), K, POWER_Z, table, 0)
    zeros = np.zeros(len(tables))
    kernels = line.kernels(Nuisances(np.array([amplitude]), np.zeros(1), zeros + shifts, zeros))
    return kernels * line.integrand(table)[:, 30] @ kernels.T


def brute_force(functions, amplitude):
    z = np.linspace(1e-4, 3, 60001)
    n, chi = np.array([each(z) for each in functions]), distance(z)
    n = n / trapezoid(n, z)[:, None]
    behind = [cumulative_trapezoid(each[:, ::-1], -z[::-1], initial=0)[:, ::-1] for each in (n, n / chi)]
    lensing = 1.5 * (70 / C) ** 2 * (1 + z) * chi * (behind[0] - chi * behind[1])
    q = lensing - amplitude * 0.013877 * (1 + z) * n * hubble(z) / C
    return trapezoid(q[:, None] * q * power(SHEAR_L[30] / chi, z) / chi**2, chi)


def gaussian(mean, sigma):
    return lambda z: np.exp(-(((z - mean) / sigma) ** 2) / 2)


def assert_close(found, expected, tolerance):
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert abs((found - expected) / scale).max() < tolerance


@pytest.mark.parametrize("seed", range(6))
def test_rows_of_zeros_and_the_normalisation_change_nothing(seed):
    """The galaxies start and stop abruptly, and there are none in a stretch between."""
    rng = np.random.default_rng(seed)
    step = rng.choice([0.01, 0.02, 0.05])
    z, start = np.arange(step / 2, 4, step), rng.uniform(0.15, 0.6)
    n = gaussian(start + 0.3, 0.4)(z) * (z > start) * (z < start + 1.2) * (abs(z - start - 0.6) > 0.15)
    whole, filled = spectra([(z, n)], shift := rng.uniform(-0.1, 0.3)), n > 0
    ends = np.isin(z, z[[0, -1]])
    for rows in (z > start, z < start + 1.2, filled, filled | ends, (abs(z - start - 0.6) < 0.6) | ends):
        assert_close(spectra([(z[rows], n[rows] * 10 ** rng.uniform(-9, 9))], shift), whole, 1e-6)


@pytest.mark.parametrize(
    "z",
    [
        np.arange(0, 2.5, 0.002),
        np.arange(0.025, 2.5, 0.05),
        np.arange(0.05, 2.5, 0.1),
        np.geomspace(0.01, 2.5, 80),
        np.r_[np.arange(0, 0.8, 0.01), np.arange(0.8, 2.5, 0.1)],
        np.sort(np.random.default_rng(0).uniform(0, 2.5, 200)),
    ],
    ids=["fine", "0.05", "0.1", "logarithmic", "two spacings", "uneven"],
)
def test_any_grid_gives_the_integral_over_the_same_galaxies(z):
    functions = [gaussian(0.7, 0.17), gaussian(1.1, 0.25)]
    assert_close(spectra([(z, each(z)) for each in functions]), brute_force(functions, 1), 3e-3)


def test_a_coarse_table_never_gives_a_negative_number_of_galaxies():
    table = RedshiftTable(np.array([0, 0.499, 0.5, 1, 1.001, 3]), np.array([0, 0, 1, 1, 0, 0.0]))
    curve = table.curve()
    assert curve(np.linspace(*curve.x[[0, -1]], 999)).min() > -1e-12
    assert_close(
        spectra([(table.z, table.n)]), brute_force([lambda z: 1.0 * (abs(z - 0.75) < 0.2505)], 1), 0.01
    )


@pytest.mark.parametrize("sigma", [0.003, 0.01, 0.03])
@pytest.mark.parametrize("shifts", [(0, 0), (0.0137, -0.0061), (0.2012, 0.19)])
def test_the_alignments_of_narrow_bins_are_the_direct_integral(sigma, shifts):
    """Alignments are most of these spectra. The tables end with the galaxies, so a shift takes them beyond."""
    means = (0.5, 0.5 + 2 * sigma)
    tables = [(z := mean + sigma * np.linspace(-5, 5, 101), gaussian(mean, sigma)(z)) for mean in means]
    shifted = [gaussian(mean + shift, sigma) for mean, shift in zip(means, shifts, strict=True)]
    assert brute_force(shifted, 3)[0, 0] > 2 * brute_force(shifted, 0)[0, 0]
    for amplitude, tolerance in ((3, 0.01), (0, 1e-3)):
        assert_close(spectra(tables, np.array(shifts), amplitude), brute_force(shifted, amplitude), tolerance)


def test_a_bin_too_narrow_to_resolve_is_reported():
    z = np.linspace(0.499, 0.501, 21)
    assert Sources([RedshiftTable(z, gaussian(0.5, 2e-4)(z))]).unresolved[0] > 0.1
