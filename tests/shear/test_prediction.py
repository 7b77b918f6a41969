"""The shear data's model, against pyccl, direct integrals and CosmoSIS."""

import numpy as np
import pyccl
import pytest
from cobaya import Theory, get_model
from cobaya.yaml import yaml_load_file
from scipy.interpolate import CubicSpline
from scipy.special import j0

from cobaya_ksz import KSZSuppression
from cobaya_ksz.physics.constants import ARCMIN_RAD
from cobaya_ksz.two_point import line_of_sight
from cobaya_ksz.two_point.nuisances import Nuisances
from cobaya_ksz.two_point.sources import RedshiftTable, Sources
from cobaya_ksz.two_point.statistics import SHEAR_L, cosebis_filter, window

SHEAR = "cobaya_ksz.CosmicShear"
ELL = np.geomspace(1, 3e5, 150)


class FromCCL(Theory):
    cosmology: pyccl.Cosmology | None = None

    def get_requirements(self):
        return {"omegam": None}

    def get_Hubble(self, z):
        return self.cosmology["H0"] * self.cosmology.h_over_h0(1 / (1 + z))

    def get_comoving_radial_distance(self, z):
        return self.cosmology.comoving_radial_distance(1 / (1 + z))

    def get_angular_diameter_distance(self, z):
        return self.cosmology.comoving_angular_distance(1 / (1 + z)) / (1 + z)

    def get_Pk_grid(self, nonlinear=True):
        k, z = np.geomspace(1e-4, 100, 200), np.expm1(np.linspace(0, 2, 16))
        return (
            k,
            z,
            (self.cosmology.nonlin_matter_power if nonlinear else self.cosmology.linear_matter_power)(
                k, 1 / (1 + z)
            ),
        )


def ccl_prediction(cosmology, survey, amplitude, slope, shifts, biases):
    z = np.linspace(0, survey.redshifts[0].z[-1] + 0.05, 600)
    smooth = [
        CubicSpline(np.append(0, at.z), np.append(0, at.n), extrapolate=False) for at in survey.redshifts
    ]
    alignment = z, amplitude * ((1 + z) / 1.62) ** slope
    tracers = [
        pyccl.WeakLensingTracer(
            cosmology, dndz=(z, np.nan_to_num(smooth[index](z - shift))), ia_bias=alignment
        )
        for index, shift in enumerate(shifts)
    ]
    values, points = np.empty(len(survey.points)), survey.points
    for i, j in np.unique(points["bins"], axis=0):
        spectrum = (
            pyccl.angular_cl(cosmology, tracers[i], tracers[j], ELL) * (1 + biases[i]) * (1 + biases[j])
        )
        for statistic in np.unique(points["statistic"]):
            chosen = (points["bins"] == (i, j)).all(axis=1) & (points["statistic"] == statistic)
            if statistic == "cosebis":
                nodes = [
                    cosebis_filter(int(p["position"]), *p["range_arcmin"] * ARCMIN_RAD)
                    for p in points[chosen]
                ]
                theta, weights = np.transpose(
                    [(at, at * step * kernel) for at, step, kernel in nodes], (1, 0, 2)
                )
            else:  # rings of equal area
                squares = np.linspace(*(points["range_arcmin"][chosen].T * ARCMIN_RAD) ** 2, 41, axis=1)
                theta, weights = np.sqrt(squares[:, 1::2]), 1 / 20
            kind = "GG-" if statistic == "xi_minus" else "GG+"
            # Its transform is that of a flat sky, whose wavenumber is ell + 1/2.
            xi = pyccl.correlation(
                cosmology, ell=ELL + 0.5, C_ell=spectrum, theta=np.degrees(theta.ravel()), type=kind
            )
            values[chosen] = np.sum(weights * xi.reshape(theta.shape), axis=1)
    return values


def assert_agrees_with_ccl(options):
    cosmology = pyccl.Cosmology(
        Omega_c=0.25,
        Omega_b=0.05,
        h=0.7,
        sigma8=0.8,
        n_s=0.96,
        transfer_function="eisenstein_hu",
    )
    theory = {"ccl": {"external": FromCCL, "cosmology": cosmology}}
    count = options.pop("bins")
    shifts, biases = 0.03 * (-1.0) ** np.arange(count), np.linspace(-0.05, 0.08, count)
    options |= {
        "redshift_shifts": [[at, 0] for at in shifts],
        "multiplicative_bias": [[at, 0] for at in biases],
    }
    model = get_model({"theory": theory, "likelihood": {SHEAR: options}, "params": {"omegam": 0.3}})
    chi2 = -2 * model.loglike({"shear_A_IA": 1.0, "shear_eta_IA": 2.0}, return_derived=False)
    survey, ours = model.likelihood[SHEAR].analysis.survey, model.likelihood[SHEAR].current_state["values"]
    errors = (
        np.abs(ours - ccl_prediction(cosmology, survey, 1.0, 2.0, shifts, biases))
        / np.diag(survey.covariance) ** 0.5
    )
    print(f"largest difference from pyccl: {errors.max():.3f} of an error")
    assert errors.max() < 0.1
    residuals = ours - survey.points["value"]
    assert chi2 == pytest.approx(residuals @ np.linalg.solve(survey.covariance, residuals))


@pytest.mark.parametrize(
    ("names", "options"), [(["xip", "xim"], {}), (["En"], {"theta_range_arcmin": [2, 300]})]
)
def test_a_mock_survey_agrees_with_pyccl(names, options, two_point, tmp_path):
    two_point(names).writeto(tmp_path / "2pt.fits")
    assert_agrees_with_ccl({"data": str(tmp_path / "2pt.fits"), "bins": 2, **options})


@pytest.mark.parametrize(
    ("pattern", "options"),
    [
        ("DES*", {"spectra": ["xip", "xim"], "nz": "nz_source_des", "bins": 4}),
        ("DES*", {"spectra": "En", "theta_range_arcmin": [2, 300], "bins": 5}),
        ("xipm*", {"theta_range_arcmin": [0.5, 300], "bins": 5}),
        ("cosebis*", {"theta_range_arcmin": [0.5, 300], "bins": 5}),
    ],
)
def test_the_real_surveys_agree_with_pyccl(pattern, options, shared):
    assert_agrees_with_ccl({"data": str(next((shared / "shear").glob(pattern))), **options})


def test_the_lensing_kernel_of_a_closed_universe_is_its_closed_form():
    """All the galaxies lie near z = 1, and chi = 3000 z Mpc on a sphere of radius 4000 Mpc."""
    z = np.linspace(0, 1.5, 301)
    sources = Sources([RedshiftTable(z, np.exp(-(((z - 1) / 0.02) ** 2)))])
    chi, hubble = 3000 * sources.z, np.full(len(sources.z), 299792.458 / 3000)
    background = line_of_sight.Background(0.3, hubble, chi, 4000 * np.sin(chi / 4000))
    line = line_of_sight.LineOfSight(
        sources, background, np.geomspace(1e-3, 1, 5), np.arange(4.0), np.ones((4, 5)), 0
    )
    kernel, near = line.kernels(Nuisances(*np.zeros((4, 1))))[0], sources.z[1:] < 0.9
    shape = 4000 * np.sin(chi / 4000) * np.sin((3000 - chi) / 4000) / np.sin(0.75)
    np.testing.assert_allclose(kernel[near], (0.45 / 3000**2 * (1 + sources.z) * shape)[1:][near], rtol=3e-3)


def test_cosebis_filters_have_their_defining_properties():
    theta, weights, _ = cosebis_filter(1, 0.5, 300)
    filters = np.array([cosebis_filter(mode, 0.5, 300)[2] for mode in range(1, 21)])
    np.testing.assert_allclose(filters * weights @ filters.T / 299.5, np.eye(20), atol=1e-8)
    np.testing.assert_allclose(filters * weights / 300 @ (theta[:, None] / 300) ** [1, 3], 0, atol=1e-10)
    for mode, values in enumerate(filters, 1):
        assert np.count_nonzero(np.diff(np.sign(values))) == mode + 1
        assert values[-1] > 0


def test_a_cosebis_window_is_the_direct_integral():
    def spectrum(L):
        return np.exp(-(np.log(L / 300) ** 2))

    L, (theta, weights, kernel) = (
        np.geomspace(2, 2e4, 3000),
        cosebis_filter(3, 2 * ARCMIN_RAD, 300 * ARCMIN_RAD),
    )
    direct = np.trapezoid(L * spectrum(L) * (j0(np.outer(L, theta)) @ (weights * theta * kernel)), L) / (
        2 * np.pi
    )
    assert window("cosebis", 3, 2, 300) @ spectrum(SHEAR_L) == pytest.approx(direct, rel=1e-3)


def test_R_reaches_the_likelihood_and_follows_the_feedback(toy_survey, root, monkeypatch):
    measurement = str(root / "tests" / "adapters" / "mock_stack" / "stack.yaml")
    info = {
        "theory": {"camb": {"extra_args": yaml_load_file(str(root / "yaml" / "parts" / "camb.yaml"))}},
        "likelihood": {
            SHEAR: {"data": str(toy_survey), "k_max_per_Mpc": 5},
            "cobaya_ksz.KSZLikelihood": None,
        },
        "params": {"H0": 68, "ombh2": 0.022, "omch2": 0.12, "As": 2e-9, "shear_A_IA": 0, "shear_eta_IA": 0},
    }
    info["theory"]["cobaya_ksz.KSZSuppression"] = {"measurement": measurement}
    model, values = get_model(info), []
    point = model.prior.reference(random_state=np.random.default_rng(0))
    for R in (1.0, 0.8):
        monkeypatch.setattr(KSZSuppression, "get_baryon_suppression", lambda self, k, z, R=R: R)
        point[0] += 0.01  # a step in feedback, in the same cosmology
        model.logposterior(point)
        values.append(model.likelihood[SHEAR].current_state["values"])
    np.testing.assert_allclose(values[1], 0.8 * values[0])


# S8, omch2, ombh2, H0, ns, mnu, log10 T_AGN; the alignments' two, and the sizes of the shifts and the biases; then chi2
# of DES Y3 and KiDS-1000 from the standard library's examples/des-y3_and_kids-1000.ini.
COSMOSIS = [
    ((0.756746, 0.11813, 0.025939, 76.665505, 0.90077, 0.077407, 7.8), (0, 0, 0, 0), (303.55, 95.28)),
    ((0.8, 0.12, 0.0224, 67, 0.965, 0.06, 7.6), (0.4, 1.5, 1, 1), (286.97, 101.79)),
    ((0.77, 0.08, 0.02, 72, 1.05, 0.06, 8.0), (1, -1, -1, 1), (434.47, 103.00)),
    ((0.81, 0.18, 0.025, 68, 0.88, 0.15, 7.3), (-0.4, 2, 1, -1), (441.20, 157.42)),
    ((0.74, 0.11, 0.022, 80, 0.95, 0.3, 7.7), (0.7, 3, -1, -1), (344.75, 96.41)),
    ((0.83, 0.15, 0.021, 74, 1.0, 0.06, 7.9), (0.2, -3, 1.5, 0), (301.83, 117.48)),
]


@pytest.mark.parametrize(("name", "column"), [("des_y3_cuts", 0), ("kids_1000_hmcode", 1)])
def test_the_shipped_inputs_give_the_chi2_of_cosmosis(name, column, root, shared, monkeypatch):
    """CosmoSIS's COSEBIs take ell for the flat sky's wavenumber. With that convention, KiDS must agree closely."""
    if column:
        monkeypatch.setattr(line_of_sight, "SHEAR_L", SHEAR_L + 0.5)
    monkeypatch.chdir(shared / "shear")
    info = yaml_load_file(str(root / "yaml" / f"{name}.yaml"))
    info["params"]["mnu"] = {"prior": [0.055, 0.6]}
    info["theory"]["camb"]["extra_args"]["neutrino_hierarchy"] = "normal"
    model = get_model({key: info[key] for key in ("theory", "likelihood", "params")})
    names = ["S8", "omch2", "ombh2", "H0", "ns", "mnu", "HMCode_logT_AGN", "shear_A_IA", "shear_eta_IA"]
    for cosmology, (*alignments, shift, bias), chi2 in COSMOSIS:
        point = dict(zip(names, (*cosmology, *alignments), strict=True))
        for i in range(1, 6):
            sign = (-1) ** (i + 1)
            point |= {f"shear_u_{i}": sign * shift, f"shear_dz_{i}": 0.015 * sign * shift}
            point[f"shear_m_{i}"] = -0.005 * bias * i
        ours = -2 * model.loglike([point[name] for name in model.prior.params], return_derived=False)
        print(f"{name}: {ours:.2f}, less CosmoSIS's {ours - chi2[column]:+.2f}")
        assert ours == pytest.approx(chi2[column], abs=1.0)
