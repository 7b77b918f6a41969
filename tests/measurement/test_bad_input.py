"""Each fault gives one InputError that names the file and the cause."""

import numpy as np
import pytest

from cobaya_ksz.errors import InputError
from cobaya_ksz.io import limits
from cobaya_ksz.measurement import load_measurement

BANDS = "ell_min,ell_max,cl,sigma\n1000,1999,2e-16,5e-17\n"
PROFILE = "theta_arcmin T_muK_arcmin2 sigma\n1 0.2 0.1\n2 1 0.3\n3 2 0.5\n"
BEAM = {"beam_fwhm_arcmin": None, "beam": "beam.txt"}
NZ = {"galaxies.z_range": None, "galaxies.nz": "nz.txt"}


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("stack", {"kind": None}, "`kind` is missing"),
        ("stack", {"kind": "profile"}, "one of bandpowers, stack"),
        ("stack", {"covarience": "cov.txt"}, "`covarience` is an unknown key. Did you mean `covariance`"),
        ("stack", {"galaxies.hod.M1": 14}, "`galaxies.hod.M1` is an unknown key"),
        ("stack", {"data": "nowhere.txt"}, "nowhere.txt: no such file"),
        ("stack", {"data": ["a", "b"]}, "`data` must be one word"),
        ("stack", {"covariance": None}, "`covariance` is missing.*`sigma`"),
        ("stack", {"correlation": "cov.txt"}, "both given"),
        ("stack", {"velocity_factor": None}, "`velocity_factor` is missing"),
        ("stack", {"velocity_factor": 65}, "at most 1.5"),
        ("stack", {"velocity_factor": -1}, "above 0"),
        ("stack", {"velocity_factor": "0,65"}, "written like 0.65"),
        ("stack", {"velocity_factor": float("nan")}, "must be a number"),
        ("stack", {"velocity_factor": True}, "must be a number"),
        ("stack", {"velocity_factor": [1, -0.1]}, "negative error"),
        ("stack", {"velocity_factor": [0.6, 0.7]}, "not a range"),
        ("stack", {"beam_fwhm_arcmin": None}, "`beam_fwhm_arcmin` or `beam` is required"),
        ("stack", {"beam_fwhm_arcmin": 4.6e-4}, "not degrees or radians"),
        ("stack", {"temperature_unit": "muK"}, "for bandpowers only"),
        ("stack", {"theta_range_arcmin": [7, 9]}, "leaves no data"),
        ("stack", {"galaxies": None}, "`galaxies` is missing"),
        ("stack", {"galaxies.z_range": [0.8, 0.6]}, "lowest < highest"),
        ("stack", {"galaxies.spectrum": "gg.txt"}, "both given"),
        ("stack", {"galaxies.hod.kappa": None}, "`galaxies.hod.kappa` is missing"),
        ("stack", {"galaxies.hod.sigma": -0.6}, "not its logarithm"),
        ("stack", {"galaxies.hod.f_ic": 1.2}, "`galaxies.hod.f_ic` is 1.2, outside its range, 0.001 to 1"),
        ("stack", {"galaxies.hod.logM_cut": 6e12}, "log10 of the mass"),
        ("stack", {"galaxies.hod.logM_cut": [12.5, 13]}, "not a range"),
        ("bandpowers", {"beam_fwhm_arcmin": 1.6}, "beam deconvolved"),
        ("bandpowers", {"temperature_unit": "mK"}, "must be one of b, muK"),
        ("bandpowers", {"galaxies.z_range": None}, "`galaxies.z_range` or `nz` is required"),
        ("bandpowers", {"windows": "gg.txt"}, "must be an .npz"),
    ],
)
def test_bad_keys(write, kind, changes, message):
    with pytest.raises(InputError, match=f"m.yaml.*{message}"):
        load_measurement(write(kind, changes))


@pytest.mark.parametrize(
    ("kind", "changes", "name", "text", "message"),
    [
        ("bandpowers", {}, "bands.txt", "", "empty"),
        ("bandpowers", {}, "bands.txt", BANDS.encode("utf-16"), "Save it as UTF-8"),
        ("bandpowers", {}, "bands.txt", BANDS.replace("cl", "Dl"), "column is missing.*Dl"),
        ("bandpowers", {}, "bands.txt", "1000 2e-16 5e-17\n", "no header"),
        ("bandpowers", {}, "bands.txt", BANDS.replace("sigma", "CL"), "two columns are named `cl`"),
        ("bandpowers", {}, "bands.txt", BANDS + "2000,2999,nan,1e-17\n", "line 3, column `cl`: 'nan'"),
        ("bandpowers", {}, "bands.txt", BANDS + "2000,2999,,1e-17\n", "line 3.*missing"),
        ("bandpowers", {}, "bands.txt", BANDS + "#N/A,2999,1e-16,1e-17\n", "line 3.*'#N/A'"),
        ("bandpowers", {}, "bands.txt", BANDS + "2000,2999,1e-16\n", "line 3.*does not fill"),
        ("bandpowers", {}, "bands.txt", BANDS.replace("\n", "\n-,-,muK,muK\n", 1), "line 2"),
        ("bandpowers", {}, "bands.txt", BANDS + "2000,2999,1e-16,0\n", "`sigma` is 0 in data row 2"),
        ("bandpowers", {}, "bands.txt", BANDS + "2999,2000,1e-16,1e-17\n", "whole multipole"),
        ("bandpowers", {}, "bands.txt", BANDS + "1000,1999,1e-16,1e-17\n", "earlier row"),
        ("bandpowers", {}, "bands.txt", BANDS + "1500,2500,1e-16,1e-17\n", "bands overlap"),
        ("bandpowers", {}, "bands.txt", BANDS + "2000,1e12,1e-16,1e-17\n", "limit"),
        ("bandpowers", {}, "bands.txt", "ell;cl;sigma\n1,250;2e-16;1e-17\n", "thousands separator"),
        ("bandpowers", {}, "gg.txt", "ell;cl\n50;1e-4\n6.000;6e-6\n", "Write it as 6000"),
        ("bandpowers", {}, "gg.txt", "ell cl\n50 1e-4\n6000 -1e-8\n", "must be positive"),
        ("bandpowers", {}, "gg.txt", "# ell Dl\n50 1e-4\n6000 1e-8\n", "column is missing"),
        ("bandpowers", NZ, "nz.txt", "z dn_dz\n0.5 1\n0.6 -1\n", "negative"),
        ("bandpowers", NZ, "nz.txt", "z dn_dz\n0.5 0\n0.6 0\n", "zero everywhere"),
        ("bandpowers", {"data": "d.npz"}, "d.npz", b"PK\x03\x04", "truncated"),
        ("stack", {}, "profile.txt", PROFILE.replace("\n3 ", "\n180 "), "0.1 to 60. Give radii in arcmin"),
        ("stack", {}, "profile.txt", PROFILE.replace("0.5", "5"), "where `sigma`"),
        ("stack", {}, "cov.txt", "1 0\n0 1\n", "wrong size: 2 x 2, for the 3 rows"),
        ("stack", {}, "cov.txt", "2 1 0\n0 2 0\n0 0 2\n", "not symmetric"),
        ("stack", {}, "cov.txt", "2 3 0\n3 2 0\n0 0 2\n", "not positive definite"),
        ("stack", {}, "cov.txt", "2 2 0\n2 2 0\n0 0 2\n", "not positive definite"),
        ("stack", {}, "cov.txt", "2 0 0\n0 -2 0\n0 0 2\n", "not positive definite"),
        ("stack", {}, "cov.txt", "2 0 0\n0 inf 0\n0 0 2\n", "line 2, column `2`"),
        ("stack", {}, "cov.txt", "2 0 0\n0 2\n0 0 2\n", "line 2: 2 values"),
        ("stack", {}, "cov.txt", "1 .5 0\n.5 1 0\n0 0 1\n", "like a correlation matrix"),
        ("stack", BEAM, "beam.txt", "ell B\n10 2.1e-7\n20000 0\n", "divide B"),
        ("stack", BEAM, "beam.txt", "ell B\n0 1\n6000 0.5\n", "beam stops at ell = 6000"),
    ],
)
def test_bad_tables(write, kind, changes, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}|{message}.*{name}"):
        load_measurement(write(kind, changes, {name: text}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: stack\nKind: bandpowers\n", "line 2: `Kind` is given twice"),
        ("galaxies:\n\tnz: a\n", "line 2.*indent with spaces"),
        ("kind:\n", "has no value"),
        ("1 2\n3 4\n", "no `key: value` lines"),
        ("kind: " + "[" * 3000, "nesting"),
        ("kind: \x07", "control characters"),
        ("? [a]\n: b\n", "line 1"),
        ("#" * (limits.YAML_BYTES + 1), "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_yaml(tmp_path, text, message):
    (tmp_path / "m.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_measurement(tmp_path / "m.yaml")


def test_no_file(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        load_measurement(tmp_path / "m.yaml")
    with pytest.raises(InputError, match="not a file"):
        load_measurement(tmp_path)


@pytest.mark.parametrize("rows", [limits.DATA_POINTS + 1, limits.TABLE_ROWS + 1])
def test_too_many_rows(write, rows):
    text = "ell cl sigma\n" + "".join(f"{1000 + row / 100} 1 1\n" for row in range(rows))
    with pytest.raises(InputError, match=f"limit of {rows - 1:,}"):
        load_measurement(write("bandpowers", tables={"bands.txt": text}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (np.flipud, "misses its band"),
        (np.transpose, "has the shape"),
        (lambda w: 1000 * w, "sums to 1000,"),
    ],
)
def test_bad_windows(write, tmp_path, change, message):
    np.savez(
        tmp_path / "w.npz",
        ell=np.arange(1000, 4000),
        windows=change(np.repeat(np.eye(3), 1000, axis=1) / 1000),
    )
    with pytest.raises(InputError, match=f"w.npz.*{message}"):
        load_measurement(write("bandpowers", {"windows": "w.npz"}))
