"""A mock survey in the two-point format, and a toy Boltzmann code that takes no time."""

import numpy as np
import pytest
from astropy.io import fits
from cobaya import Theory, get_model
from cobaya.yaml import yaml_dump
from scipy.integrate import cumulative_trapezoid

from cobaya_ksz.chains.columns import R_COLUMNS, R_GRID

SHEAR = "cobaya_ksz.CosmicShear"
PAIRS, EDGES = [(1, 1), (1, 2), (2, 2)], np.geomspace(2.5, 250, 7)
QUANTITIES = {"xip": ("G+R", "G+R"), "xim": ("G-R", "G-R"), "En": ("GEF", "GBF")}


def table(name, columns, header, angles=()):
    made = [
        fits.Column(key, "D", "arcmin" if key in angles else None, array=at) for key, at in columns.items()
    ]
    return fits.BinTableHDU.from_columns(made, fits.Header(header), name=name)


def spectrum(name):
    pair, index = np.divmod(np.arange(18), 6)
    columns = dict(zip(("BIN1", "BIN2"), np.array(PAIRS)[pair].T, strict=True))
    columns |= {"ANGBIN": index, "VALUE": np.zeros(18), "ANG": index + 1.0}
    if name != "En":
        low, high = EDGES[index], EDGES[index + 1]
        columns |= {"ANG": np.sqrt(low * high), "ANGLEMIN": low, "ANGLEMAX": high}
    header = dict(zip(("QUANT1", "QUANT2"), QUANTITIES[name], strict=True))
    header |= {"2PTDATA": True, "KERNEL_1": "nz_source", "KERNEL_2": "nz_source", "N_ZBIN_1": 2}
    return table(name, columns, header, ("ANG", "ANGLEMIN", "ANGLEMAX"))


def mock_file(names=("xip", "xim")):
    """Its values are zero, and its errors about those of DES Y3's bins, with neighbours correlated."""
    z, spectra = np.arange(0.01, 2, 0.02), [spectrum(name) for name in names]
    n_of_z = {f"BIN{i}": z**2 * np.exp(-((z - at) ** 2) / 0.08) for i, at in ((1, 0.35), (2, 0.8))}
    errors = np.concatenate(
        [np.full(18, 5e-11) if each.name == "EN" else 1e-5 / each.data["ANG"] + 1e-7 for each in spectra]
    )
    steps = np.arange(len(errors))
    covariance = fits.ImageHDU(
        np.outer(errors, errors) * 0.3 ** np.abs(steps - steps[:, None]), name="COVMAT"
    )
    for index, name in enumerate(names):
        covariance.header.update({f"NAME_{index}": name, f"STRT_{index}": 18 * index})
    redshifts = table("nz_source", {"Z_MID": z, **n_of_z}, {"NZDATA": True})
    return fits.HDUList([fits.PrimaryHDU(), covariance, *spectra, redshifts])


class Expansion(Theory):
    """Flat, with H0 = 70."""

    params = {"omegam": None}

    def calculate(self, state, want_derived=True, **params):
        z = state["z"] = np.linspace(0, 8, 801)
        state["hubble"] = 70 * np.sqrt(params["omegam"] * ((1 + z) ** 3 - 1) + 1)
        state["distance"] = cumulative_trapezoid(299792.458 / state["hubble"], z, initial=0)

    def get_Hubble(self, z):
        return np.interp(z, self.current_state["z"], self.current_state["hubble"])

    def get_comoving_radial_distance(self, z):
        return np.interp(z, self.current_state["z"], self.current_state["distance"])

    def get_angular_diameter_distance(self, z):
        return self.get_comoving_radial_distance(z) / (1 + z)


class Spectrum(Theory):
    params = {"S8": None}

    def get_requirements(self):
        return {"omegam": None, "Hubble": {}}

    def calculate(self, state, want_derived=True, **params):
        k, z = np.geomspace(1e-4, 10, 40), np.linspace(0, 3, 7)
        linear = 4e6 * params["S8"] ** 2 * k / (1 + (k / 0.015) ** 2) ** 1.3 / (1 + z[:, None]) ** 2
        state["grids"] = [(k, z, linear * (1 + bump * k) ** params["omegam"]) for bump in (0, 3)]

    def get_Pk_grid(self, nonlinear=True):
        return self.current_state["grids"][nonlinear]


@pytest.fixture(scope="session")
def two_point():
    return mock_file


@pytest.fixture(scope="session")
def toy_info():
    def make(path, params=None, **options):
        return {
            "theory": {"expansion": Expansion, "spectrum": Spectrum},
            "likelihood": {SHEAR: {"data": str(path), **options}},
            "params": {"omegam": 0.3, "S8": 0.8} | (params or {}),
        }

    return make


@pytest.fixture(scope="session")
def toy_survey(toy_info, tmp_path_factory):
    """A file of the toy's own prediction, for S8 = 0.8, omegam = 0.3 and no alignments."""
    path, contents = tmp_path_factory.mktemp("survey") / "2pt.fits", mock_file()
    contents.writeto(path)
    model = get_model(toy_info(path))
    model.logposterior([0, 0])
    values = model.likelihood[SHEAR].current_state["values"]
    contents["xip"].data["VALUE"], contents["xim"].data["VALUE"] = np.split(values, 2)
    contents.writeto(path, overwrite=True)
    return path


def _write_chain(prefix, rows=4000, *, drift=0.0, columns=R_COLUMNS, sampler=None):
    """Two files of draws whose weights make S8 = 0.80 +- 0.02 and R = 1 - (0.2 +- 0.03) shape."""
    shape = R_GRID.k_h_per_Mpc**2 / (4 + R_GRID.k_h_per_Mpc**2) / (1 + R_GRID.z[:, None] / 4)
    rng, derived = np.random.default_rng(0), ["ksz_R_k1", *columns]
    params = {name: {"prior": {"min": 0, "max": 2}} for name in ("S8", "ksz_depth")}
    params |= {name: {"derived": True} for name in derived}
    info = {
        "params": params,
        "likelihood": {"cobaya_ksz.KSZLikelihood": {}},
        "sampler": sampler or {"mcmc": {}},
    }
    prefix.parent.mkdir(exist_ok=True)
    prefix.with_name(f"{prefix.name}.updated.yaml").write_text(yaml_dump(info))
    for number in (1, 2):
        x = rng.standard_normal((2, rows)) + 0.5
        weights, S8, depth = np.exp(-x.sum(axis=0) / 2), 0.8 + 0.02 * x[0] + drift * number, 0.2 + 0.03 * x[1]
        R = 1 - np.outer(depth, [0.2, *shape.ravel()[: len(columns)]])
        table = np.column_stack([weights, x[0] ** 2, S8, depth, R, np.zeros((rows, 4))])
        np.savetxt(f"{prefix}.{number}.txt", table, "%.6g")
    return prefix


@pytest.fixture
def write_chain():
    return _write_chain
