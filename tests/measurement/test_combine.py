"""Several measurements in one fit."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement import Galaxies, load_measurement, load_measurements
from cobaya_ksz.measurement.combine import redshift_overlap

BAND_SIGMA = np.array([5e-17, 2e-17, 4e-18])


def test_bins_that_touch_are_independent(write, covariance):
    paths = [write("stack", name="a.yaml"), write("bandpowers", name="b.yaml")]
    both = load_measurements(paths)
    np.testing.assert_allclose(both.covariance, block_diag(covariance, np.diag(BAND_SIGMA**2)))
    assert load_measurements([load_measurement(paths[0]), str(paths[1])]).fingerprint == both.fingerprint
    assert load_measurements(paths[0]).fingerprint != both.fingerprint


@pytest.mark.parametrize(
    "changes",
    [{}, {"galaxies.z_range": [0.9, 1.0]}, {"theta_range_arcmin": [2, 9]}, {"data": "rounded.txt"}],
)
def test_the_same_data_twice_is_refused(write, changes):
    rounded = {"rounded.txt": "theta_arcmin T_muK_arcmin2\n1 0.2501\n2.125 1.125\n3.25 -1.75\n"}
    paths = [write("stack", name="a.yaml"), write("stack", changes, rounded, name="b.yaml")]
    with pytest.raises(InputError, match="a.yaml and .*b.yaml hold the same data"):
        load_measurements(paths, independent=True)


def test_overlap_needs_a_declaration(write):
    paths = [write("stack", name="a.yaml"), write("bandpowers", {"galaxies.z_range": [0.4, 0.601]})]
    with pytest.raises(InputError, match="overlap in redshift"):
        load_measurements(paths)
    with pytest.raises(InputError, match=r"\(100% of"):
        load_measurements([paths[0], write("bandpowers", {"galaxies.z_range": [0.6, 0.8]}, name="b.yaml")])
    assert load_measurements(paths, independent=True).covariance.shape == (6, 6)


def test_overlap_of_two_gaussians():
    z = np.linspace(0, 2, 801)
    first, second = (
        Galaxies(z, scale * np.exp(-((z - mean) ** 2) / 0.02), None) for mean, scale in [(0.6, 1), (0.8, 9)]
    )
    assert redshift_overlap(first, second) == pytest.approx(0.3173, abs=1e-3)  # both tails beyond 1 sigma


@pytest.mark.parametrize(("end", "allowed"), [(0.61, True), (0.7, False)])
def test_a_table_may_have_a_small_tail(write, end, allowed):
    changes = {"galaxies.z_range": None, "galaxies.nz": "nz.txt"}
    paths = [
        write("stack", name="a.yaml"),
        write("bandpowers", changes, {"nz.txt": f"0.4 1\n0.6 1\n{end} 0\n"}),
    ]
    if allowed:
        assert len(load_measurements(paths).measurements) == 2
    else:
        with pytest.raises(InputError, match="overlap in redshift"):
            load_measurements(paths)


def test_a_survey_has_one_velocity_factor(write):
    first = write("stack", {"survey": "DESI x ACT"}, name="a.yaml")
    with pytest.raises(InputError, match="share the `survey`"):
        load_measurements([first, write("bandpowers", {"survey": "desi  x act"})])
    both = load_measurements(
        [first, write("bandpowers", {"survey": "desi x act", "velocity_factor": [1, 0.1]})]
    )
    assert {measurement.survey for measurement in both.measurements} == {"DESI x ACT"}


@pytest.fixture
def joint(covariance):
    """The stack, then the bandpowers, in their files' units."""
    matrix = block_diag(covariance, np.diag(BAND_SIGMA**2))
    matrix[2, 4] = matrix[4, 2] = 0.3 * 0.5 * 2e-17
    matrix[4, 5] = matrix[5, 4] = 0.1 * 2e-17 * 4e-18
    return matrix


@pytest.mark.parametrize("already_cut", [False, True])
def test_joint_covariance_with_units_and_cuts(write, tmp_path, joint, already_cut):
    changes = {"temperature_unit": "K", "galaxies.z_range": [0.6, 0.8]}
    paths = [write("stack", {"theta_range_arcmin": [2, 9]}, name="a.yaml"), write("bandpowers", changes)]
    np.savetxt(tmp_path / "joint.txt", joint[1:, 1:] if already_cut else joint)
    both = load_measurements(paths, joint_covariance=tmp_path / "joint.txt")
    factor = np.array([1, 1, *[-1 / 2.7255] * 3])
    np.testing.assert_allclose(both.covariance, joint[1:, 1:] * np.outer(factor, factor))
    np.testing.assert_array_equal(both.measurements[1].covariance, both.covariance[2:, 2:])


def test_bad_joint_covariance(write, tmp_path, joint):
    paths, file = [write("stack", name="a.yaml"), write("bandpowers")], tmp_path / "joint.npy"
    too_correlated = joint.copy()
    too_correlated[2, 4] = too_correlated[4, 2] = 1.1 * 0.5 * 2e-17
    for matrix, message in [
        (joint[1:, 1:], "wrong size"),
        (too_correlated, "not positive definite"),
        (np.roll(joint, 3, axis=(0, 1)), "block for .*a.yaml differs"),
        (np.diag(np.diag(joint)), "block for .*a.yaml differs"),
    ]:
        np.save(file, matrix)
        with pytest.raises(InputError, match=message):
            load_measurements(paths, joint_covariance=file)
    with pytest.raises(InputError, match="contradict"):
        load_measurements(paths, joint_covariance=file, independent=True)


@pytest.mark.parametrize("paths", [[], None, "", [3], {"a": "b"}, ["a.yaml"] * 101])
def test_bad_lists(paths):
    with pytest.raises(InputError, match="^measurement: "):
        load_measurements(paths)


def test_the_four_real_bins_go_together(shared):
    paths = sorted((shared / "desi_dr2_act_dr6").glob("z?.yaml"))
    assert load_measurements(paths).covariance.shape == (36, 36)


def test_too_many_points_are_refused_before_the_next_file_is_read(write):
    def catalogue(rows, name):
        table = "log10_M500c_Msun f_gas sigma\n" + f"{14 + rows / 1e4} 0.07 0.01\n" * rows
        return write("gas_fraction", {"data": f"{name}.txt"}, {f"{name}.txt": table}, name=f"{name}.yaml")

    first = catalogue(600, "a")
    assert len(load_measurements([first, catalogue(400, "b")]).covariance) == 1000
    with pytest.raises(InputError, match=r"b\.yaml.*1,001 points.*limit of 1,000.*bins"):
        load_measurements([first, catalogue(401, "b"), "absent.yaml"])
