"""The labels on a matrix put it in the order of the data."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement import load_measurement, load_measurements

THETA, ORDER = ["1.0", "2.125", "3.25"], [2, 0, 1]
FALLING = "theta_arcmin T_muK_arcmin2\n3 3\n2 2\n1 1\n"


def labelled(matrix, rows=None, columns=None, corner=("",), separator=","):
    lines = [[*(corner if rows else ()), *columns]] if columns else []
    lines += [[*([rows[i]] if rows else ()), *map(str, row)] for i, row in enumerate(matrix)]
    return "".join(separator.join(line) + "\n" for line in lines)


def picked(items, order=ORDER):
    return [items[index] for index in order]


@pytest.fixture
def read(write):
    def covariance(text, **tables):
        named = {f"{name}.txt": table for name, table in tables.items()}
        return load_measurement(write("stack", tables={"cov.txt": text, **named})).covariance

    return covariance


R_ROWS, R_COLUMNS = ['"1"', '"2"', '"3"'], ['"V1"', '"V2"', '"V3"']
STYLES = {
    "to_csv(index=False)": {"columns": list("012")},
    "to_csv(header=False)": {"rows": list("012")},
    "to_csv(sep=tab)": {"rows": list("012"), "columns": list("012"), "separator": "\t"},
    "to_string": {"rows": list("012"), "columns": list("012"), "separator": "  "},
    "write.csv": {"rows": R_ROWS, "columns": R_COLUMNS, "corner": ['""']},
    "write.csv(row.names=FALSE)": {"columns": R_COLUMNS},
    "write.table": {"rows": R_ROWS, "columns": R_COLUMNS, "corner": [], "separator": " "},
    "print in R": {"rows": ["[1,]", "[2,]", "[3,]"], "columns": ["[,1]", "[,2]", "[,3]"], "separator": " "},
}


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_what_pandas_and_r_write(read, covariance, style):
    np.testing.assert_array_equal(read(labelled(covariance, **style)), covariance)


def test_write_csv2(read, covariance):
    text = labelled(covariance, R_ROWS, R_COLUMNS, ['""'], ";").replace(".", ",")
    np.testing.assert_array_equal(read(text), covariance)


@pytest.mark.parametrize(
    "labels",
    [
        THETA,
        ["1.0", "2.1", "3.2"],
        ["X1", "X2.125", "X3.25"],
        [f"{t} arcmin" for t in THETA],
        list("012"),
        ["ap_1", "ap_2", "ap_3"],
    ],
    ids=lambda labels: labels[1],
)
@pytest.mark.parametrize(
    "layout", ["both", "named corner", "rows", "columns", "counted rows", "counted columns", "comment"]
)
def test_labels_in_another_order(read, covariance, labels, layout):
    matrix, labels = covariance[np.ix_(ORDER, ORDER)], picked(labels)
    text = {
        "both": labelled(matrix, labels, labels),
        "named corner": labelled(matrix, labels, labels, ["theta"]),
        "rows": labelled(matrix, rows=labels),
        "columns": labelled(matrix, columns=labels),
        "counted rows": labelled(matrix, list("012"), labels),
        "counted columns": labelled(matrix, labels, R_COLUMNS),
        "comment": "# " + labelled(matrix, columns=labels),
    }[layout]
    np.testing.assert_array_equal(read(text), covariance)


@pytest.mark.parametrize("labels", [THETA, list("abc")])
def test_rows_and_columns_in_different_orders(read, covariance, labels):
    np.testing.assert_array_equal(read(labelled(covariance[:, ORDER], labels, picked(labels))), covariance)


def test_labels_that_name_the_rows_of_the_data(read, covariance):
    profile = "name theta_arcmin T_muK_arcmin2\ninner 1 1\nmiddle 2 2\nouter 3 3\n"
    labels = picked(["inner", "middle", "outer"])
    text = labelled(covariance[np.ix_(ORDER, ORDER)], labels, labels)
    np.testing.assert_array_equal(read(text, profile=profile), covariance)


def test_counters_follow_the_data_file_unless_they_could_be_apertures(read, covariance):
    text = labelled(covariance[::-1, ::-1], R_ROWS, R_COLUMNS)
    np.testing.assert_array_equal(read(text, profile=FALLING), covariance)
    with pytest.raises(InputError, match="cov.txt.*two orders"):
        read(labelled(covariance, list("123"), list("123")), profile=FALLING)


def test_labels_that_match_nothing_are_refused(read, covariance):
    other = ["0.4", "0.85", "1.3"]
    with pytest.raises(InputError, match="cov.txt: the labels `0.4 0.85 1.3 ...` neither"):
        read(labelled(covariance, other, other))
    np.testing.assert_array_equal(read("# " + labelled(covariance, columns=other)), covariance)
    for cut_short in (covariance[:2], np.vstack([covariance, covariance[0]])):
        with pytest.raises(InputError, match="wrong size"):
            read(labelled(cut_short))


@pytest.mark.parametrize("labels", [THETA, R_COLUMNS])
def test_row_labels_never_stand_in_for_a_lost_column(read, covariance, labels):
    with pytest.raises(InputError, match="wrong size: . x 2"):
        read(labelled(covariance[:, :2], R_ROWS, labels[:2]))


def test_an_npz_with_its_own_apertures(write, tmp_path, covariance):
    np.savez(
        tmp_path / "c.npz",
        theta_arcmin=np.array(picked(THETA), dtype=float),
        cov=covariance[np.ix_(ORDER, ORDER)],
    )
    np.testing.assert_array_equal(
        load_measurement(write("stack", {"covariance": "c.npz"})).covariance, covariance
    )


@pytest.mark.parametrize("labels", [["1499.5", "2499.5", "3499.5"], ["1000-1999", "2000-2999", "3000-3999"]])
def test_a_labelled_correlation_of_bands(write, covariance, labels):
    correlation = covariance / np.outer([0.1, 0.3, 0.5], [0.1, 0.3, 0.5])
    text = labelled(correlation[np.ix_(ORDER, ORDER)], picked(labels), picked(labels))
    measurement = load_measurement(write("bandpowers", {"correlation": "r.csv"}, {"r.csv": text}))
    sigma = np.array([5e-17, 2e-17, 4e-18])
    np.testing.assert_allclose(measurement.covariance, correlation * np.outer(sigma, sigma))


def test_an_inverse_beside_errors_is_named(read, covariance):
    profile = "theta_arcmin T_muK_arcmin2 sigma\n1 1 0.1\n2 2 0.3\n3 3 0.5\n"
    with pytest.raises(InputError, match="its inverse does"):
        read(labelled(np.linalg.inv(covariance)), profile=profile)


@pytest.fixture
def joint(covariance):
    """Two stacks with one covariance, so that only labels can tell their blocks apart."""
    matrix = block_diag(covariance, covariance)
    matrix[0, 5] = matrix[5, 0] = 0.01
    return matrix


@pytest.fixture
def read_joint(write, tmp_path):
    other = {"other.txt": "theta_arcmin T_muK_arcmin2\n1 0.3\n2.125 1\n3.25 2\n"}
    paths = [write("stack", name="lrg1.yaml"), write("stack", {"data": "other.txt"}, other, name="lrg2.yaml")]

    def covariance(text):
        (tmp_path / "joint.csv").write_text(text)
        return load_measurements(paths, joint_covariance=tmp_path / "joint.csv").covariance

    return covariance


@pytest.mark.parametrize(
    ("labels", "order"),
    [
        (list("012345"), [5, 0, 3, 1, 2, 4]),
        (THETA * 2, [2, 1, 0, 4, 5, 3]),
        ([f"{name}_{theta}" for name in ("lrg1", "lrg2") for theta in THETA], [5, 0, 3, 1, 2, 4]),
        ([f"{name}_{index}" for name in ("lrg1", "lrg2") for index in range(3)], [3, 4, 5, 0, 1, 2]),
        ([f"{name}_{index}" for name in ("lrg1", "lrg2") for index in range(3)], [5, 0, 3, 1, 2, 4]),
        ([f"{theta}_{name}" for name in ("north", "south") for theta in THETA], [0, 3, 1, 4, 2, 5]),
    ],
)
def test_a_labelled_joint_covariance(read_joint, joint, labels, order):
    text = labelled(joint[np.ix_(order, order)], picked(labels, order), picked(labels, order))
    np.testing.assert_array_equal(read_joint(text), joint)


def test_an_inverse_joint_covariance_is_named(read_joint, joint):
    with pytest.raises(InputError, match="joint.csv.*its inverse does"):
        read_joint(labelled(np.linalg.inv(joint)))
