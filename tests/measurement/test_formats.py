"""The same numbers in every format, and as people save them."""

import gzip
import sys

import numpy as np
import pytest

from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement import load_measurement

CLEAN = "theta_arcmin,T_muK_arcmin2\n1,0.25\n2.125,1.125\n3.25,-1.75\n"
BODY = CLEAN.split("\n", 1)[1]
THETA, PROFILE = [1, 2.125, 3.25], [0.25, 1.125, -1.75]
SAVED = {
    "csv": CLEAN,
    "excel": "\ufeff" + CLEAN.replace("\n", ",,\r\n") + ",,,\r\n",
    "old mac": CLEAN.replace("\n", "\r"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "quoted": '"theta_arcmin","T_muK_arcmin2"\n"1","0,25"\n"2,125","1,125"\n"3,25","-1,75"\n',
    "tabs and spaces": "theta_arcmin\tT_muK_arcmin2\n1\t\t0.25\n2.125  1.125\n3.25\t-1.75",
    "tab after the mark": "#\t" + CLEAN.replace(",", "\t"),
    "title": "Table 2: stack of 2026, z = 0.7\n\n" + CLEAN.upper(),
    "latin-1 comment": b"# in \xb5K\n" + CLEAN.encode(),
    "comments": "# theta_arcmin T_muK_arcmin2\n# T_muK_arcmin2 is given at each theta_arcmin\n"
    "1 0.25 # first\n#1.5 9\n\n2.125 1.125\n3.25 \u22121.75D0\n",
    "units in brackets": "% Columns: theta [arcmin]  T [µK arcmin²]\n" + BODY,
    "other order and text": "bin,T_muK_arcmin2,theta_arcmin\nLRG one,0.25,1\nLRG "
    "one,1.125,2.125\n,-1.75,3.25\n",
    "labels first": "bin kind theta_arcmin T_muK_arcmin2\na x 1 0.25\nb x 2.125 1.125\nc x 3.25 -1.75\n",
    "pandas index": ",theta_arcmin,T_muK_arcmin2\n0,1,0.25\n1,2.125,1.125\n2,3.25,-1.75\n",
    "markdown": "| theta_arcmin | T_muK_arcmin2 |\n|---|--:|\n| 1 | 0.25 |\n| 2.125 | 1.125 "
    "|\n| 3.25 | -1.75 |\n",
    "latex": CLEAN.replace(",", " & ").replace("\n", " \\\\\n") + "\\hline\n",
}
MATRICES = {
    "title": "Covariance of 3 apertures\n0.01;0.015;0\n0.015;0.09;0.075\n\n0;0.075;0.25\n",
    "pandas": ",0,1,2\n0,0.01,0.015,0\n1,0.015,0.09,0.075\n2,0,0.075,0.25\n",
    "labels": ",a,b,c\na,0.01,0.015,0\nb,0.015,0.09,0.075\nc,0,0.075,0.25\n",
    "decimal commas": "0,01\t0,015\t0\n0,015\t0,09\t0,075\n0\t0,075\t0,25\n",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_tables_as_saved(write, text):
    measurement = load_measurement(write("stack", tables={"profile.txt": text}))
    assert list(measurement.binning.theta_arcmin) == THETA
    assert list(measurement.data) == PROFILE


@pytest.mark.parametrize("text", MATRICES.values(), ids=MATRICES)
def test_matrices_as_saved(write, covariance, text):
    np.testing.assert_array_equal(
        load_measurement(write("stack", tables={"cov.txt": text})).covariance, covariance
    )


@pytest.mark.parametrize(
    "columns", [["theta_arcmin", "T_muK_arcmin2"], {"theta_arcmin": "R", "T_muK_arcmin2": "kSZ"}]
)
def test_columns_named_in_the_measurement_file(write, columns):
    path = write(
        "stack", {"data": {"file": "theirs.csv", "columns": columns}}, {"theirs.csv": "R,kSZ\n" + BODY}
    )
    assert list(load_measurement(path).data) == PROFILE


def test_a_release_in_one_npz(write, tmp_path, covariance):
    np.savez(tmp_path / "all.npz", R=THETA, T1=np.zeros(3), T2=PROFILE, cov1=np.eye(3), cov2=covariance)
    data = {"file": "all.npz", "columns": {"theta_arcmin": "R", "T_muK_arcmin2": "T2"}}
    path = write("stack", {"data": data, "covariance": {"file": "all.npz", "array": "cov2"}}, name="npz.yaml")
    assert load_measurement(path).fingerprint == load_measurement(write("stack")).fingerprint
    with pytest.raises(InputError, match="no matrix named `covariance`.*cov1 cov2"):
        load_measurement(write("stack", {"data": data, "covariance": "all.npz"}))


def test_the_covariance_in_an_npz_is_not_passed_over_for_sigma(write, tmp_path, covariance):
    np.savez(
        tmp_path / "d.npz", theta_arcmin=THETA, T_muK_arcmin2=PROFILE, sigma=[0.1, 0.3, 0.5], cov=covariance
    )
    measurement = load_measurement(write("stack", {"data": "d.npz", "covariance": None}))
    np.testing.assert_array_equal(measurement.covariance, covariance)


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ([1, np.nan, 2], "holds NaN"),
        ([1, 2], "shapes"),
        (np.array([1, None, 2]), "Python objects"),
        (["a", "b", "c"], "real numbers"),
    ],
)
def test_bad_npz(write, tmp_path, profile, message):
    np.savez(tmp_path / "d.npz", theta_arcmin=THETA, T_muK_arcmin2=profile)
    with pytest.raises(InputError, match=message):
        load_measurement(write("stack", {"data": "d.npz"}))


@pytest.fixture
def sacc_file(tmp_path, covariance):
    """Two spectra, of which the second has triangular windows."""
    sacc = pytest.importorskip("sacc")
    ell, centres = np.arange(5000), np.array([1500.0, 2500, 3500])
    windows = np.maximum(1 - np.abs(ell[:, None] - centres) / 400, 0) / 400
    contents = sacc.Sacc()
    for name in ("g", "v", "T"):
        contents.add_tracer("Misc", name)
    contents.add_ell_cl("cl_00", "g", "g", centres, np.ones(3))
    contents.add_ell_cl(
        "cl_00", "v", "T", centres, [-3e-10, -2e-10, -1e-10], sacc.BandpowerWindow(ell, windows)
    )
    contents.add_covariance(np.kron(np.diag([1, 1e-20]), covariance))
    contents.save_fits(str(tmp_path / "s.fits"))
    return contents, windows


def test_sacc_with_windows_covariance_units_and_cuts(write, sacc_file, covariance):
    changes = {
        "data": {"file": "s.fits", "tracers": ["T", "v"]},
        "temperature_unit": "muK",
        "ell_range": [2000, 4000],
    }
    measurement = load_measurement(write("bandpowers", changes))
    np.testing.assert_allclose(measurement.data * 2.7255e6, [2e-10, 1e-10])
    np.testing.assert_allclose(measurement.covariance * 2.7255e6**2, 1e-20 * covariance[1:, 1:])
    bands = measurement.binning
    np.testing.assert_allclose(bands.windows @ bands.ell**2, (np.arange(5000) ** 2 @ sacc_file[1])[1:])


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.fits", "save_fits"),
        ("a.fits.gz", "save_fits"),
        ("a.dat", "save_fits"),
        ("a.sacc", "save_hdf5"),
        ("a", "save_hdf5"),
    ],
)
def test_sacc_top_hats_exclude_their_upper_end_under_any_name(write, tmp_path, name, save):
    sacc = pytest.importorskip("sacc")
    contents = sacc.Sacc()
    contents.add_tracer("Misc", "v")
    for low, value in [(1000, 2e-16), (2000, 1e-16), (3000, 7e-17)]:
        contents.add_data_point(
            "cl_00", ("v", "v"), value, ell=low + 500, window=sacc.TopHatWindow(low, low + 1000)
        )
    contents.add_covariance(np.array([5e-17, 2e-17, 4e-18]) ** 2)
    getattr(contents, save)(str(tmp_path / "saved"))
    saved = (tmp_path / "saved").read_bytes()
    (tmp_path / name).write_bytes(gzip.compress(saved) if name.endswith(".gz") else saved)
    from_sacc = load_measurement(write("bandpowers", {"data": name}))
    assert from_sacc.fingerprint == load_measurement(write("bandpowers")).fingerprint


def test_sacc_faults(write, sacc_file, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"2 match.*tracers: \[v, T\]"):
        load_measurement(write("bandpowers", {"data": "s.fits"}))
    whole = (tmp_path / "s.fits").read_bytes()
    for size in (100, len(whole) // 2, len(whole) - 3000):
        with pytest.raises(InputError, match="truncated"):
            load_measurement(write("bandpowers", {"data": "cut.fits"}, {"cut.fits": whole[:size]}))
    monkeypatch.setitem(sys.modules, "sacc", None)
    with pytest.raises(InputError, match="pip install sacc"):
        load_measurement(write("bandpowers", {"data": "s.fits"}))
