"""Gas fractions, lensing, and galaxies as papers describe them."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement import (
    Gaussian,
    load_measurement,
    load_measurements,
    sample_groups,
    survey_groups,
)

GAS, PROFILE = "log10_M500c_Msun f_gas sigma\n", "R_Mpc_h DeltaSigma_h_Msun_pc2 sigma\n"
BARE = {"galaxies.hod": None}
MASS = BARE | {"galaxies.log_mean_halo_mass": [13.4, 0.07]}
LRG = {"sample": "LRG"}


def test_galaxies_are_stored_as_given(write):
    more = {"galaxies.number_density_h3_Mpc3": [3e-4, 3e-5], "galaxies.satellite_fraction": [0.1, 0.03]}
    galaxies = load_measurement(write("stack", MASS | more)).galaxies
    assert (galaxies.clustering, galaxies.mass_definition, galaxies.mass_unit) == (None, "200m", "Msun/h")
    assert galaxies.log_mean_halo_mass == Gaussian(13.4, 0.07)
    assert galaxies.number_density_h3_Mpc3 == Gaussian(3e-4, 3e-5)
    assert galaxies.satellite_fraction == Gaussian(0.1, 0.03)


@pytest.mark.parametrize(
    ("key", "meant", "spellings"),
    [
        ("mass_definition", "200m", ["M200m", "200b", "M_200,mean"]),
        ("mass_definition", "200c", ["200crit"]),
        ("mass_definition", "500c", ["M500c", "M_{500c}"]),
        ("mass_definition", "vir", ["virial", "Mvir"]),
        ("mass_unit", "Msun/h", ["M_sun / h", "h^-1 Msun", "Msun h^{-1}", "h⁻¹ M⊙"]),
        ("mass_unit", "Msun", ["msun", "M_sol"]),
    ],
)
def test_usual_spellings(write, key, meant, spellings):
    for spelling in [meant, *spellings]:
        assert getattr(load_measurement(write("stack", {f"galaxies.{key}": spelling})).galaxies, key) == meant


def test_pixels(write):
    unknown = load_measurement(write("stack")).binning
    assert (unknown.pixel_arcmin, unknown.map_pixel_arcmin) == (None, 0.5)
    for pixel in (0, 0.25):
        known = load_measurement(write("stack", {"pixel_arcmin": pixel, "map_pixel_arcmin": 0})).binning
        assert (known.pixel_arcmin, known.map_pixel_arcmin) == (pixel, 0)


def test_single_clusters_keep_their_redshifts_and_errors(write):
    table = "name,logM500c [Msun],fgas500,err,redshift\n"
    table += "A 1,14.5,0.22,0.01,0.1\nB,14,0.07,0.02,0.2\nC,14,0.09,0.03,0.3\n"
    gas = load_measurement(write("gas_fraction", {"z": None, "h": 0.7}, {"gas.txt": table}))
    assert (list(gas.log10_M500c_Msun), list(gas.z)) == ([14, 14, 14.5], [0.2, 0.3, 0.1])
    assert (list(gas.data), gas.h, gas.mass_bias) == ([0.07, 0.09, 0.22], 0.7, Gaussian(0.8, 0.1))
    np.testing.assert_allclose(gas.covariance, np.diag([4e-4, 9e-4, 1e-4]))


def test_lensing_with_a_cut(write):
    table = "R [Mpc/h], DeltaSigma [h Msun/pc^2], error\n80,0.1,0.1\n1,8,0.5\n0.1,60,6\n0.02,300,90\n"
    changes = {"lengths": "physical", "radius_range_Mpc_h": [0.05, 50]}
    lensing = load_measurement(write("lensing", changes, {"ds.txt": table}))
    assert (list(lensing.radius_Mpc_h), list(lensing.data), lensing.comoving) == ([0.1, 1], [60, 8], False)
    np.testing.assert_allclose(lensing.covariance, np.diag([36, 0.25]))


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("stack", BARE, "which halos.*`log_mean_halo_mass`"),
        ("stack", BARE | {"galaxies.satellite_fraction": 0.1}, "which halos"),
        ("stack", BARE | {"galaxies.log_mean_halo_mass": 2e13}, "log10 of the mass"),
        ("stack", BARE | {"galaxies.log_mean_halo_mass": 11}, "11.5 to 15.2"),
        ("stack", {"galaxies.satellite_fraction": [11, 3]}, "not a percentage"),
        ("stack", {"galaxies.satellite_fraction": [0.11, 3]}, "satellite_fraction.*error"),
        ("stack", {"galaxies.number_density_h3_Mpc3": 0.745}, r"per comoving \(Mpc/h\)"),
        ("stack", {"galaxies.number_density_h3_Mpc3": [3e-4, 0.3]}, "number_density.*error"),
        ("stack", {"galaxies.mass_definition": "M200"}, "one of 200m, 200c"),
        ("stack", {"galaxies.mass_unit": "Msun*h"}, "one of Msun/h, Msun"),
        ("stack", {"pixel_arcmin": 0.25 / 60}, "not degrees or arcsec"),
        ("stack", {"map_pixel_arcmin": 30}, "not degrees or arcsec"),
        ("stack", {"pixel_arcmin": 1.5}, "too coarse"),
        ("gas_fraction", {"mass_bias": None}, "`mass_bias` is missing.*quoted mass over the true"),
        ("gas_fraction", {"mass_bias": 0.2}, "1 - b"),
        ("gas_fraction", {"z": None}, "`z` is missing.*column"),
        ("gas_fraction", {"z": 2}, "`z` is 2"),
        ("gas_fraction", {"h": 70}, "`h` is 70"),
        ("gas_fraction", {"sample": "LRG"}, "`sample` is for"),
        ("gas_fraction", {"imf": "salpeter"}, "`imf` is for stellar_fraction"),
        ("stellar_fraction", {"imf": "heavy"}, "`imf`.*chabrier.*exact"),
        ("stellar_fraction", {"intracluster_light": 0.3}, "`intracluster_light`.*included"),
        ("lensing", {"lengths": None}, "`lengths` is missing.*comoving"),
        ("lensing", {"sample": None}, "`galaxies` is missing.*`sample`"),
    ],
)
def test_bad_keys(write, kind, changes, message):
    with pytest.raises(InputError, match=f"m.yaml.*{message}"):
        load_measurement(write(kind, changes))


@pytest.mark.parametrize(
    ("kind", "table", "message"),
    [
        ("gas_fraction", GAS + "3e13 0.03 0.01\n", "Give log10"),
        ("gas_fraction", GAS + "12 0.03 0.01\n", "12.5 to 15.4. The model covers"),
        ("gas_fraction", GAS + "14 7.8 0.4\n", "not per cent"),
        ("gas_fraction", GAS + "14 0.078 0.4\n", "not per cent"),
        ("gas_fraction", GAS + "14.5 0.24 0.01\n14 0.1 0.1\n", "row 1.*f_gas over the cosmic fraction"),
        ("gas_fraction", GAS + "14 -1.1 0.02\n", "not its logarithm"),
        ("gas_fraction", "z " + GAS + "0.2 14 0.07 0.01\n", "Keep one"),
        ("lensing", PROFILE + "100 60 6\n1000 8 1\n", "kpc/h.*`radius_range_Mpc_h"),
        ("lensing", PROFILE.replace("R_Mpc_h", "R_Mpc") + "1 8 1\n", "Multiply it by the authors' h,"),
        ("lensing", PROFILE.replace("R_Mpc_h", "R [kpc]") + "1 8 1\n", "h / 1000"),
        ("lensing", "R_Mpc_h,DeltaSigma [Msun/Mpc^2],err\n1,8e12,1e12\n", "by 1e12 times"),
    ],
)
def test_bad_tables(write, kind, table, message):
    with pytest.raises(InputError, match=f"theirs.txt.*{message}"):
        load_measurement(write(kind, {"data": "theirs.txt"}, {"theirs.txt": table}))


def test_files_of_one_sample_complete_each_other(write):
    density = {"galaxies": {"z_range": [0.6, 0.8], "number_density_h3_Mpc3": 3e-4}}
    paths = [
        write("lensing", name="a.yaml"),
        write("gas_fraction", name="b.yaml"),
        write("bandpowers", density | {"sample": "lrg"}, name="c.yaml"),
        write("stack", MASS | LRG | {"galaxies.mass_unit": "Msun"}, name="d.yaml"),
        write("stack", MASS | {"galaxies.mass_unit": "Msun", "data": "patch.txt"}, name="e.yaml"),
    ]
    paths[0].with_name("patch.txt").write_text("theta_arcmin T_muK_arcmin2\n1 0.3\n2.125 1\n3.25 2\n")
    loaded = load_measurements(paths, independent=True).measurements
    assert sample_groups(loaded) == [[0, 2, 3, 4]]
    assert (survey_groups(loaded, "velocity_factor"), survey_groups(loaded, "mass_bias")) == ([[3, 4]], [[1]])
    for index in (0, 2, 3, 4):
        galaxies = loaded[index].galaxies
        assert (galaxies.log_mean_halo_mass.mean, galaxies.mass_unit) == (13.4, "Msun")
        assert galaxies.number_density_h3_Mpc3 == Gaussian(3e-4)


def test_lensing_describes_a_sample_and_equal_redshifts_join_none(write):
    heavy = {"sample": "heavy", "galaxies": {"z_range": [0.6, 0.8]}}
    stack, lensing = write("stack", BARE | LRG, name="a.yaml"), write("lensing", name="b.yaml")
    other = write("lensing", heavy | {"data": "heavy.txt"}, {"heavy.txt": PROFILE + "1 20 1\n"})
    assert sample_groups(load_measurements([stack, lensing]).measurements) == [[0, 1]]
    assert sample_groups(load_measurements([stack, other, lensing], independent=True).measurements) == [
        [0, 2],
        [1],
    ]
    with pytest.raises(InputError, match="b.yaml and .*m.yaml overlap in redshift"):
        load_measurements([stack, lensing, other])
    with pytest.raises(InputError, match="a.yaml: nothing says which halos.*lensing file"):
        load_measurements([stack, other])
    with pytest.raises(InputError, match="b.yaml: no file describes the galaxies"):
        load_measurements([lensing, other])


@pytest.mark.parametrize(
    ("key", "first", "second"),
    [
        ("log_mean_halo_mass", 13.2, 13.3),
        ("number_density_h3_Mpc3", 3e-4, 4e-4),
        ("satellite_fraction", 0.1, 0.2),
    ],
)
def test_contradictions_are_refused_by_field(write, key, first, second):
    lensing = write("lensing", {"galaxies": {"z_range": [0.6, 0.8], key: second}}, name="a.yaml")
    with pytest.raises(InputError, match=f"differ in `galaxies.{key}`"):
        load_measurements([write("stack", LRG | {f"galaxies.{key}": first}), lensing])


def test_the_same_data_twice(write):
    catalogue = GAS + "14 0.07 0.01\n14 0.09 0.01\n14.001 0.05 0.01\n"
    whole = write("gas_fraction", tables={"gas.txt": catalogue}, name="a.yaml")
    part = write("gas_fraction", {"data": "part.txt"}, {"part.txt": GAS + "14 0.09 0.01\n"}, name="b.yaml")
    lensing = [write("lensing", {"radius_range_Mpc_h": [0.1, end]}, name=f"{end}.yaml") for end in (2, 20)]
    for paths in ([whole, part], [part, whole], [write("stack", LRG), *lensing]):
        with pytest.raises(InputError, match="hold the same data"):
            load_measurements(paths, independent=True)


def test_gas_fractions_share_their_mass_bias_by_survey(write):
    changes = [{}, {"survey": "XXL"}, {"mass_bias": [1, 0.2]}, {"survey": "xxl"}, {"mass_bias": 1}]
    gas = [load_measurement(write("gas_fraction", change)) for change in changes]
    assert survey_groups([load_measurement(write("stack")), *gas], "mass_bias") == [[1, 3], [2, 4]]
    with pytest.raises(InputError, match="and so one `mass_bias`"):
        load_measurements([gas[1], write("gas_fraction", {"survey": "XXL", "mass_bias": 1})])


def test_a_joint_covariance_of_three_kinds(write, tmp_path, covariance):
    paths = [
        write(kind, {} if kind != "stack" else LRG, name=f"{kind}.yaml")
        for kind in ("gas_fraction", "stack", "lensing")
    ]
    joint = block_diag(np.diag([0.02, 0.01, 0.005]) ** 2, covariance, np.diag([6, 0.5, 0.2]) ** 2)
    joint[0, 6] = joint[6, 0] = 0.03
    np.savetxt(tmp_path / "joint.txt", joint)
    rising = [1, 2, 0, *range(3, 9)]
    together = load_measurements(paths, joint_covariance=tmp_path / "joint.txt")
    np.testing.assert_allclose(together.covariance, joint[np.ix_(rising, rising)])


def test_the_bundled_sources_have_a_mass_scale_each(root):
    bundled = load_measurements(sorted((root / "cobaya_ksz/data/xray").glob("*.yaml"))).measurements
    assert survey_groups(bundled, "mass_bias") == [[0], [1], [2]]
    assert [gas.mass_bias.sigma / gas.mass_bias.mean for gas in bundled] == pytest.approx([0.1] * 3)


def test_two_points_give_back_the_relation_of_akino(root):
    gas = load_measurement(root / "cobaya_ksz/data/xray/akino2022.yaml")
    mass_times_e = 10**gas.log10_M500c_Msun * np.sqrt(0.3 * (1 + gas.z) ** 3 + 0.7)
    to_relation = np.linalg.inv(np.column_stack([np.ones(2), np.log(mass_times_e / 1e14)]))
    np.testing.assert_allclose(to_relation @ np.log(gas.data * mass_times_e / 1e12), [1.95, 1.29], atol=1e-3)
    errors = to_relation @ (gas.covariance / np.outer(gas.data, gas.data)) @ to_relation.T
    np.testing.assert_allclose(errors, np.diag([0.08, 0.16]) ** 2, atol=2e-5)
    assert gas.h == 0.7


@pytest.mark.parametrize(
    ("name", "pivot", "values", "errors"),
    [
        ("akino2022_stars", 1e14, (0.0197, -0.24), (0.109, 0.1)),
        ("chiu2018_stars", 4.8e14, (0.008, -0.2), (0.125, 0.12)),
    ],
)
def test_two_points_give_back_a_published_relation_of_stars(name, pivot, values, errors):
    stars = load_measurement(name)
    to_relation = np.linalg.inv(np.column_stack([np.ones(2), np.log(10**stars.scales / pivot)]))
    np.testing.assert_allclose(to_relation @ np.log(stars.data), [np.log(values[0]), values[1]], atol=1e-3)
    covariance = to_relation @ (stars.covariance / np.outer(stars.data, stars.data)) @ to_relation.T
    np.testing.assert_allclose(covariance, np.diag(errors) ** 2, atol=1e-4)


@pytest.mark.parametrize(("typed", "meant"), [(None, "unknown"), (True, "included"), ("No", "excluded")])
def test_whether_stars_include_the_light_between_galaxies(write, typed, meant):
    stars = load_measurement(write("stellar_fraction", {"intracluster_light": typed, "imf": "Salpeter"}))
    assert (stars.intracluster_light, stars.imf, stars.data.tolist()) == (meant, "salpeter", [0.03, 0.015])


def test_bundled_names_work_in_any_folder_but_yield_to_a_file(root, tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example").mkdir()
    for name, path in (("Bucko2026", "xray/bucko2026.yaml"), ("example", "example/bandpowers.yaml")):
        assert (
            load_measurement(name).fingerprint
            == load_measurement(root / "cobaya_ksz/data" / path).fingerprint
        )
    for typed in ("bucko", "cobaya_ksz/data/xray/bucko2026.yaml"):
        with pytest.raises(InputError, match=r"no such file.*bucko2026, kugel2023"):
            load_measurement(typed)
    write("gas_fraction", name="bucko2026")
    assert len(load_measurement("bucko2026").data) == 3
