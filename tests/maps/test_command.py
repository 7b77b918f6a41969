"""`cobaya-ksz measure`, from files to a measurement file."""

import os

import healpy as hp
import numpy as np
import pytest
import yaml
from astropy.table import Table

from cobaya_ksz.cli import main
from cobaya_ksz.forecast.noise import cmb_spectrum
from cobaya_ksz.maps import estimators, measure
from cobaya_ksz.measurement import Gaussian, load_measurement
from cobaya_ksz.physics.cosmology import compute_cosmology

ARCMIN = np.pi / 10800


def save(folder, sky, seed, holes=300):
    """Write one realisation's files. Returns the settings, the catalogue's columns, the map and the mask."""
    rng = np.random.default_rng(seed)
    (catalogue, b_map), mask = sky.draw(rng), sky.mask(rng, holes)
    columns = {
        "ra_deg": np.degrees(catalogue.phi_rad),
        "dec_deg": 90 - np.degrees(catalogue.theta_rad),
        "z": rng.uniform(0.5, 0.7, len(catalogue.weights)),
        "v_r_km_s": catalogue.v_r_km_s,
    }
    np.savez(folder / "galaxies.npz", **columns)
    hp.write_map(folder / "cmb.fits", -2.7255e6 * b_map, dtype=np.float32)
    hp.write_map(folder / "mask.fits", mask, dtype=np.float32)
    settings = {
        key: str(folder / name)
        for key, name in [("catalogue", "galaxies.npz"), ("map", "cmb.fits"), ("mask", "mask.fits")]
    }
    settings |= {
        "temperature_unit": "muK",
        "velocity_factor": 1,
        "beam_fwhm_arcmin": 2.35482 * sky.beam_rad / ARCMIN,
    }
    return settings, columns, b_map, mask


def run(folder, settings, *options):
    (folder / "settings.yaml").write_text(yaml.safe_dump(settings))
    return main(
        ["measure", str(folder / "settings.yaml"), "-o", str(folder / "out/m"), "--threads", "1", *options]
    )


def chi2(measurement, expected):
    residual = measurement.data - expected
    return residual @ np.linalg.solve(measurement.covariance, residual)


@pytest.fixture(scope="module")
def saved(tmp_path_factory, sky):
    settings, *rest = save(tmp_path_factory.mktemp("sky"), sky, 3)
    return settings | {"ell_range": [60, 180], "bands": 8}, *rest


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(estimators, "GALAXY_ELL_MAX", 700)
    monkeypatch.setattr(measure, "_MARGIN", 20)


def test_files_in_and_a_measurement_out(tmp_path, saved, sky, small, capsys):
    assert run(tmp_path, saved[0]) == 0
    measurement = load_measurement(tmp_path / "out/m.yaml")
    truth = measurement.binning.windows @ sky.cl_bb(measurement.binning.ell)
    assert chi2(measurement, truth) < 22 < 100 < chi2(measurement, 0)
    np.testing.assert_array_equal(measurement.binning.edges[[0, -1]], [[60, 74], [165, 179]])
    galaxies = measurement.galaxies
    np.testing.assert_allclose(galaxies.z[[0, -1]], [0.5, 0.7], atol=1e-3)
    np.testing.assert_allclose(galaxies.clustering.cl[-4:], sky.cl_gg, rtol=0.06)
    assert (tmp_path / "out/m_spectra.png").stat().st_size > 5000
    assert run(tmp_path, saved[0]) == 2
    assert "--force" in capsys.readouterr().err


def test_other_conventions_give_the_same_spectrum(tmp_path, saved, small):
    """A nested galactic map in K with its monopole, a FITS catalogue, and velocities of another scale."""
    settings, columns, b_map, mask = saved
    assert run(tmp_path, settings) == 0
    plain = load_measurement(tmp_path / "out/m.yaml")

    ra, dec = hp.Rotator(coord=["G", "C"])(columns["ra_deg"], columns["dec_deg"], lonlat=True)
    velocity = 0.5 * columns["v_r_km_s"] + 100
    Table({"RA": ra, "DEC": dec, "Z": columns["z"], "VR": velocity, "WEIGHT": np.full(len(ra), 3)}).write(
        tmp_path / "g.fits"
    )
    hp.write_map(
        tmp_path / "K.fits", hp.reorder(2.7255 * (1 - b_map.astype(float)), r2n=True), nest=True, coord="G"
    )
    hp.write_map(tmp_path / "fine.fits", 7 * hp.ud_grade(mask, 128), dtype=np.float32)
    changed = settings | {
        "catalogue": {"file": "g.fits", "columns": {"ra_deg": "ra", "dec_deg": "dec", "v_r_km_s": "vr"}},
        "map": "K.fits",
        "mask": "fine.fits",
        "temperature_unit": "K",
        "coordinates": "galactic",
        "velocity_factor": None,
        "velocity_correlation": [0.8, 0.08],
    }
    assert run(tmp_path, changed, "--force") == 0
    other = load_measurement(tmp_path / "out/m.yaml")
    inside = mask[hp.ang2pix(64, columns["ra_deg"], columns["dec_deg"], lonlat=True)]
    rms_km_s = np.sqrt(np.cov(columns["v_r_km_s"], aweights=inside**2))
    scale = compute_cosmology().sigma_v_km_s(0.6) / (0.8 * rms_km_s)
    np.testing.assert_allclose(other.data, scale * plain.data, rtol=5e-3)
    np.testing.assert_allclose(np.diag(other.covariance), scale**2 * np.diag(plain.covariance), rtol=0.01)
    assert other.velocity_factor == Gaussian(1, 0.1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"temperature_unit": "K"}, "Is the map in K, muK or b"),
        ({"temperature_unit": None}, "`temperature_unit` is missing"),
        ({"velocity_factor": None}, "`velocity_correlation` or `velocity_factor` is required"),
        ({"ell_range": [100, 300]}, "nside 64 reaches 192"),
        ({"bands": 60}, "narrower than this mask resolves"),
        ({"z_range": [1, 2]}, "0 galaxies lie inside"),
        ({"catalogue": "patchy.npz"}, "of the mask holds no galaxies"),
        ({"catalogue": "slow.npz"}, "Give it in km/s"),
        ({"catalogue": "galactic.fits"}, "no column `ra_deg`"),
        ({"mask": "galactic.fits"}, "COORDSYS = G"),
        ({"mask": "cut.fits"}, "truncated"),
        ({"mask": "empty.fits"}, "leaves 0 of the sky"),
        ({"map": "slow.npz"}, "no FITS table"),
    ],
)
def test_bad_input(tmp_path, saved, small, capsys, changes, message):
    settings, columns, _, mask = saved
    np.savez(
        tmp_path / "patchy.npz", **{name: values[columns["ra_deg"] < 270] for name, values in columns.items()}
    )
    np.savez(tmp_path / "slow.npz", **columns | {"v_r_km_s": columns["v_r_km_s"] / 3e5})
    hp.write_map(tmp_path / "galactic.fits", mask, coord="G")
    hp.write_map(tmp_path / "empty.fits", 0 * mask)
    (tmp_path / "cut.fits").write_bytes((tmp_path / "galactic.fits").read_bytes()[:50000])
    assert run(tmp_path, settings | changes) == 2
    assert message in capsys.readouterr().err
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.skipif(
    not os.environ.get("COBAYA_KSZ_FULL_SIZE"), reason="takes minutes; set COBAYA_KSZ_FULL_SIZE=1"
)
def test_at_full_size(tmp_path, sky_class):
    noise_per_pixel = 10 / 2.7255e6 / hp.nside2resol(2048, arcmin=True)
    gas_rad, beam_rad = 0.6 * ARCMIN, 1.5 * ARCMIN / 2.35482
    sky = sky_class(
        2048, 2_000_000, 2e-10, gas_rad, beam_rad, cmb_spectrum(6000), noise_per_pixel, velocity_ell=60
    )
    settings, columns, _, mask = save(tmp_path, sky, 4, holes=10000)
    assert run(tmp_path, settings) == 0
    measurement = load_measurement(tmp_path / "out/m.yaml")
    inside = mask[hp.ang2pix(2048, columns["ra_deg"], columns["dec_deg"], lonlat=True)]
    variance_drawn = np.average((columns["v_r_km_s"] / 300) ** 2, weights=inside**2)
    truth = variance_drawn * measurement.binning.windows @ sky.cl_bb(measurement.binning.ell)
    weights = np.linalg.solve(measurement.covariance, truth)
    amplitude, error = weights @ measurement.data / (weights @ truth), (weights @ truth) ** -0.5
    ratio = measurement.galaxies.clustering.cl[-40:].mean() / sky.cl_gg
    print(f"chi2 {chi2(measurement, truth):.1f}, amplitude {amplitude:.3f} +- {error:.3f}, C_gg {ratio:.4f}")
    assert chi2(measurement, truth) < 45
    assert amplitude == pytest.approx(1, abs=3 * error)
    assert ratio == pytest.approx(1, abs=0.005)
