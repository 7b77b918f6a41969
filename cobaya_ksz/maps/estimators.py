"""The kSZ cross-spectrum, its covariance, and the galaxies' spectrum, on a masked sky."""

from dataclasses import dataclass, replace

import ducc0
import healpy as hp
import numpy as np
from tqdm import tqdm

from cobaya_ksz.arrays import Array
from cobaya_ksz.maps.coupling import Estimator
from cobaya_ksz.maps.harmonics import cross_spectrum, map_alm, pixel_window
from cobaya_ksz.maps.template import Catalogue, density_alm, template_alm
from cobaya_ksz.physics.constants import C_KM_S

GALAXY_ELL_MIN, GALAXY_ELL_MAX = 50, 6000  # the range of Eq. 18
_CHUNK = 2**20  # pixels whose indices are in memory at once


@dataclass(frozen=True, eq=False)
class Footprint:
    """A mask, its spectrum, and the sky's means of its square and its fourth power."""

    mask: Array
    cl: Array
    mean_square: float
    mean_fourth: float

    @property
    def f_sky(self) -> float:
        """The share of the sky's modes that the mask leaves."""
        return self.mean_square**2 / self.mean_fourth


def footprint_of(mask: Array, lmax: int, *, threads: int = 1) -> Footprint:
    """Up to `lmax`. Multipoles that the mask's pixels do not resolve are zero."""
    alm = map_alm(mask, min(lmax, 3 * hp.npix2nside(len(mask)) - 1), threads=threads)
    cl = cross_spectrum(alm, alm)
    square = mask**2
    moments = float(square.mean(dtype=float)), float(np.mean(square**2, dtype=float))
    return Footprint(mask, np.pad(cl, (0, lmax + 1 - len(cl))), *moments)


def resample(mask: Array, nside: int) -> Array:
    """A ring-ordered mask at another nside. A larger pixel is zero unless all of it is inside."""
    given = hp.npix2nside(len(mask))
    if nside == given:
        return mask
    if nside < given:
        parts = hp.reorder(mask, r2n=True).reshape(hp.nside2npix(nside), -1)
        return hp.reorder(parts.mean(axis=1) * parts.all(axis=1), n2r=True)
    coarse, fine = (ducc0.healpix.Healpix_Base(n, "RING") for n in (given, nside))
    resampled = np.empty(hp.nside2npix(nside), mask.dtype)
    for start in range(0, len(resampled), _CHUNK):
        nested = fine.ring2nest(np.arange(start, min(start + _CHUNK, len(resampled))))
        resampled[start : start + _CHUNK] = mask[coarse.nest2ring(nested // (nside // given) ** 2)]
    return resampled


def masked_catalogue(catalogue: Catalogue, mask: Array) -> Catalogue:
    """Galaxies inside the mask, weighted by it, and with no mean velocity."""
    pixels = hp.ang2pix(hp.npix2nside(len(mask)), catalogue.theta_rad, catalogue.phi_rad)
    weights = catalogue.weights * mask[pixels]
    # A mean velocity would let in all that correlates with the density: thermal SZ, dust, radio sources.
    mean_km_s = np.average(catalogue.v_r_km_s, weights=weights * mask[pixels])
    area_sr = 4 * np.pi * float(mask.mean(dtype=float))
    return replace(catalogue, v_r_km_s=catalogue.v_r_km_s - mean_km_s, weights=weights, area_sr=area_sr)


def large_scale_filter(ell: Array, edges: Array) -> Array:
    """The share of each multipole that `masked_map_alm` removes: 3e-4 where the first band starts."""
    return np.exp(-8 * (ell / edges[0]) ** 2)


def masked_map_alm(b_map: Array, mask: Array, edges: Array, *, threads: int = 1) -> Array:
    """Coefficients of the masked map, less its local mean over the unmasked sky.

    Edges and holes spread the large scales of the CMB, and those of the velocities, into the bands. Their
    product would be a noise that is common to all bands, and that no sum over single galaxies can see.
    """
    nside = hp.npix2nside(len(mask))
    lmax = min(int(1.4 * edges[0]), 3 * nside - 1)
    rings = ducc0.healpix.Healpix_Base(nside, "RING").sht_info()

    def smoothed(ring_map: Array) -> Array:
        alm = hp.almxfl(
            map_alm(ring_map, lmax, threads=threads), large_scale_filter(np.arange(lmax + 1), edges)
        )
        alm = alm.astype(np.complex64)[None]
        return ducc0.sht.synthesis(
            alm=alm, lmax=lmax, spin=0, nthreads=threads, theta_interpol=True, **rings
        )[0]

    # The monopole goes first, since single precision could not carry it through the transforms.
    residual = b_map - np.float32(np.sum(b_map * mask, dtype=float) / np.sum(mask, dtype=float))
    residual -= smoothed(residual * mask) / np.maximum(smoothed(mask), 1e-3)
    return map_alm(residual * mask, int(edges[-1]) - 1, threads=threads)


def ksz_bandpowers(
    catalogue: Catalogue, b_alm: Array, estimator: Estimator, f_sky: float, *, threads: int = 1
) -> tuple[Array, Array]:
    """Bandpowers of the template crossed with b, and their covariance. Both fields are already masked.

    A band is a sum over galaxies of velocity times the map filtered to that band. Its variance, for
    velocities of random sign, is the sum of the squared terms. That holds for uneven noise, uneven depth
    and any mask, where a formula in f_sky does not. Neighbours move together, which raises the variance by
    the template's power over its shot noise.
    """
    lmax = int(estimator.edges[-1]) - 1
    template = template_alm(catalogue, lmax, threads=threads)
    bandpowers = estimator.bandpowers(cross_spectrum(template, b_alm))

    momenta = catalogue.weights * catalogue.v_r_km_s / C_KM_S / catalogue.density_per_sr
    filters = estimator.binning / (2 * np.arange(lmax + 1) + 1)
    share = filters * estimator.binning * cross_spectrum(b_alm, b_alm)  # of each ell in its band's variance
    clustering = (
        share @ cross_spectrum(template, template) / share.sum(axis=1) / (momenta @ momenta / (4 * np.pi))
    )

    positions = np.stack([catalogue.theta_rad, np.mod(catalogue.phi_rad, 2 * np.pi)], axis=1)
    terms = np.empty((len(filters), len(momenta)))
    for band in tqdm(range(len(filters)), desc="covariance", unit="band", disable=None):
        top = int(estimator.edges[band + 1]) - 1
        peak = filters[band].max()  # keeps single precision away from underflow
        alm = hp.almxfl(hp.resize_alm(b_alm, lmax, lmax, top, top), filters[band] / peak).astype(np.complex64)
        filtered = ducc0.sht.synthesis_general(
            alm=alm[None], spin=0, lmax=top, loc=positions, epsilon=1e-3, nthreads=threads
        )[0]
        terms[band] = peak * np.sqrt(clustering[band]) * momenta * filtered
    covariance = estimator.unmixing @ (terms @ terms.T) @ estimator.unmixing.T
    # Random signs leave out the signal's own Gaussian variance, which matters only for a map with no CMB.
    return bandpowers, covariance + np.diag(bandpowers**2 / (f_sky * np.diff(estimator.edges**2)))


def galaxy_band_edges(f_sky: float) -> Array:
    """Bands that widen with ell, from one below GALAXY_ELL_MIN, and wide enough to be told apart."""
    half = int(np.clip(2 / np.sqrt(f_sky), 10, GALAXY_ELL_MIN - 5))
    edges = [1, GALAXY_ELL_MIN - half, GALAXY_ELL_MIN + half]
    while edges[-1] < 500:
        edges.append(edges[-1] + max(edges[-1] // 5, 2 * half))
    return np.r_[edges, np.arange(GALAXY_ELL_MAX, edges[-1] + 50, -100)[::-1]]


def galaxy_bandpowers(
    catalogue: Catalogue, footprint: Footprint, estimator: Estimator, *, threads: int = 1
) -> Array:
    """The spectrum of a masked catalogue's overdensity, with its shot noise and no pixel window."""
    lmax = int(estimator.edges[-1]) - 1
    # The galaxies see the mask as constant over each pixel. Its transform needs pixels that resolve lmax.
    nside = max(hp.npix2nside(len(footprint.mask)), 2 ** int(np.ceil(np.log2(lmax / 3))))
    fine_alm = map_alm(resample(footprint.mask, nside), lmax, threads=threads)
    expected = hp.almxfl(fine_alm, pixel_window(nside, lmax), inplace=True)
    overdensity = density_alm(catalogue, lmax, threads=threads) - expected
    # Shot noise is white to any ell, beyond the coupling matrix too, so it is corrected apart.
    noise = catalogue.shot_noise * catalogue.area_sr / (4 * np.pi)
    return (
        estimator.bandpowers(cross_spectrum(overdensity, overdensity) - noise) + noise / footprint.mean_square
    )
