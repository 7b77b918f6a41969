"""From a catalogue with velocities, a CMB map and a mask to a Measurement."""

from collections.abc import Callable
from pathlib import Path

import healpy as hp
import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.maps import estimators
from cobaya_ksz.maps.coupling import band_estimator, coupling_matrix
from cobaya_ksz.maps.harmonics import pixel_window
from cobaya_ksz.maps.inputs import read_observation
from cobaya_ksz.measurement import Bands, Galaxies, GalaxySpectrum, Gaussian, Measurement
from cobaya_ksz.measurement.io.document import Section, read_document
from cobaya_ksz.measurement.io.load import read_survey_label, read_velocity_correlation, read_velocity_factor
from cobaya_ksz.measurement.io.scale_cuts import read_band_edges
from cobaya_ksz.measurement.io.stack import read_beam
from cobaya_ksz.physics.cosmology import compute_cosmology

KEYS = (
    *("catalogue", "z_range", "velocity_correlation", "velocity_factor", "velocities"),
    *("map", "temperature_unit", "beam_fwhm_arcmin", "beam", "pixel_window", "mask", "coordinates"),
    *("ell_range", "bands", "survey"),
)
_MARGIN = 500  # multipoles above the last band from which the mask still brings in power
_REDSHIFT_BINS = 40


def measure(
    settings_path: Path, output: Path, *, threads: int = 1, report: Callable[[str], None] = print
) -> Measurement:
    """The measurement that a settings file describes, to be written to `output`."""
    settings = read_document(settings_path, KEYS)
    edges = read_band_edges(settings)
    beam_ell, beam = read_beam(settings, needed_to=int(edges[-1]) - 1)
    has_pixel_window = settings.choice("pixel_window", ("true", "false"), "true") == "true"
    exact = settings.choice("velocities", ("reconstructed", "exact"), "reconstructed") == "exact"
    if exact:
        settings.forbid(
            ["velocity_correlation"], "is for reconstructed velocities. Give `velocity_factor: 1`."
        )
    survey = read_survey_label(settings)
    calibration = _read_calibration(settings)
    sky = read_observation(settings)

    nside = hp.npix2nside(len(sky.mask))
    if edges[-1] > 3 * nside:
        raise settings.error(
            "ell_range", f"ends at {edges[-1]}, but a map of nside {nside} reaches {3 * nside}. Lower it."
        )
    lmax = max(int(edges[-1]), estimators.GALAXY_ELL_MAX) - 1
    transfer = np.interp(np.arange(lmax + _MARGIN + 1), beam_ell, beam, right=0)
    transfer *= 1 - estimators.large_scale_filter(np.arange(len(transfer)), edges)
    if has_pixel_window:
        transfer *= pixel_window(nside, lmax + _MARGIN)
    if transfer[edges[0] : edges[-1]].min() < 1e-3:
        raise settings.error(
            "ell_range", "reaches where the beam is under 0.001. Lower it, or check the beam."
        )

    catalogue = estimators.masked_catalogue(sky.catalogue, sky.mask)
    # Each galaxy meets the mask twice: in the template and in the map.
    signal_weights = catalogue.weights**2 / sky.catalogue.weights
    z = float(np.average(sky.z, weights=signal_weights))
    rms_km_s = float(np.sqrt(np.average(catalogue.v_r_km_s**2, weights=signal_weights)))
    footprint = estimators.footprint_of(sky.mask, lmax + _MARGIN, threads=threads)
    report(
        f"{len(sky.z):,} galaxies at z = {z:.3f}, rms velocity {rms_km_s:.0f} km/s, f_sky "
        f"{footprint.f_sky:.3f}"
    )
    if np.ptp(sky.catalogue.weights) == 0:
        report("All galaxies have equal weights. To use others, name their column `weight`.")
    if (narrowest := 2 / np.sqrt(footprint.f_sky)) > np.diff(edges).min():
        raise settings.error(
            "bands", f"makes bands narrower than this mask resolves ({narrowest:.0f}). Use fewer."
        )
    divisor = 1.0
    if "velocity_correlation" in settings:
        # Dividing the factor out leaves all bins of a survey with the same one, which a joint fit can share.
        divisor = calibration.mean * rms_km_s / float(compute_cosmology().sigma_v_km_s(z))
        calibration = Gaussian(1.0, round(calibration.sigma / calibration.mean, 6))
        report(f"Dividing the signal by r sigma_rec / sigma_v = {divisor:.4f}")

    report("Coupling matrix")
    coupling = coupling_matrix(footprint.cl, lmax, threads=threads)
    estimator = band_estimator(coupling, edges, transfer)
    galaxy_edges = estimators.galaxy_band_edges(footprint.f_sky)
    galaxy_estimator = band_estimator(coupling, galaxy_edges, np.ones_like(transfer))
    del coupling
    report("Galaxy spectrum")
    cl_gg = estimators.galaxy_bandpowers(catalogue, footprint, galaxy_estimator, threads=threads)
    report("kSZ spectrum")
    b_alm = estimators.masked_map_alm(sky.b_map, sky.mask, edges, threads=threads)
    bandpowers, covariance = estimators.ksz_bandpowers(
        catalogue, b_alm, estimator, footprint.f_sky, threads=threads
    )

    # The first band only takes up the power that the mask would spread from the largest scales.
    spectrum = GalaxySpectrum((galaxy_edges[1:-1] + galaxy_edges[2:] - 1) / 2, cl_gg[1:], output)
    return Measurement(
        path=output,
        binning=Bands(np.arange(len(transfer), dtype=float), estimator.windows),
        data=bandpowers / divisor,
        covariance=covariance / divisor**2,
        velocity_factor=calibration,
        galaxies=Galaxies(*redshift_distribution(sky.z, signal_weights), spectrum),
        exact_velocities=exact,
        survey=survey,
    )


def redshift_distribution(z: Array, weights: Array) -> tuple[Array, Array]:
    """A normalised histogram as a table that ends where the galaxies do."""
    density, edges = np.histogram(z, _REDSHIFT_BINS, weights=weights, density=True)
    return np.r_[edges[0], (edges[:-1] + edges[1:]) / 2, edges[-1]], np.r_[density[0], density, density[-1]]


def _read_calibration(settings: Section) -> Gaussian:
    if settings.one_of("velocity_correlation", "velocity_factor") == "velocity_factor":
        return read_velocity_factor(settings, "bandpowers")
    return read_velocity_correlation(settings)
