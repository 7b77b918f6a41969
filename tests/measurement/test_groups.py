"""Which files share their galaxies, and which their velocity error."""

from itertools import permutations

import numpy as np
import pytest

from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement import load_measurement, load_measurements, sample_groups, survey_groups


@pytest.fixture
def load(write):
    return lambda kind, changes=None, tables=None: load_measurement(write(kind, changes, tables))


def test_identical_galaxies_are_one_sample_whatever_their_labels(load):
    files = [load("stack", {"sample": "north"}), load("bandpowers"), load("stack", {"sample": "south"})]
    assert sample_groups([*files, load("stack"), load("bandpowers")]) == [[0, 2, 3], [1, 4]]


@pytest.mark.parametrize(
    ("changes", "difference"),
    [
        ({"galaxies.hod.logM_cut": [12.704, 0.096], "galaxies.hod.alpha": 1.004}, None),
        ({"galaxies.z_range": [0.601, 0.799]}, None),
        ({"galaxies.z_range": [0.6, 0.82]}, "redshifts"),
        ({"galaxies.hod.logM_cut": [12.75, 0.1]}, "hod.logM_cut"),
        ({"galaxies.hod.logM_cut": [12.7, 0.2]}, "hod.logM_cut"),
        ({"galaxies.mass_unit": "Msun"}, "mass_unit"),
        ({"galaxies.mass_definition": "vir"}, "mass_definition"),
        ({"galaxies.hod": None, "galaxies.spectrum": "gg.txt"}, "how they describe"),
    ],
)
def test_rounding_makes_no_new_sample_but_a_real_change_does(load, changes, difference):
    assert sample_groups([load("stack"), load("stack", changes)]) == ([[0], [1]] if difference else [[0, 1]])
    if difference:
        labelled = [load("stack", {"sample": "LRG 1"}), load("stack", changes | {"sample": "lrg  1"})]
        with pytest.raises(InputError, match=f"share the `sample` 'LRG 1', but differ in .*{difference}"):
            load_measurements(labelled, independent=True)


def test_the_same_galaxies_in_other_tables(load):
    cosmology = pytest.importorskip("astropy.cosmology").Planck18
    z = np.linspace(0.4, 0.6, 201)
    volume = cosmology.differential_comoving_volume(z).value
    tables = {
        "nz.txt": "z,dn_dz\n" + "".join(f"{a:.3f},{b:.3g}\n" for a, b in zip(z, volume, strict=True)),
        "gg.csv": "ell;cl\n50;1,003e-4\n1500;9e-6\n3000;7,35e-6\n6000;6e-6\n9000;5e-6\n",
        "other.txt": "ell cl\n50 1e-4\n1500 1e-5\n6000 6e-6\n",
    }
    same = load("bandpowers", {"galaxies": {"nz": "nz.txt", "spectrum": "gg.csv"}}, tables)
    other = load("bandpowers", {"galaxies.spectrum": "other.txt"})
    assert sample_groups([load("bandpowers"), other, same]) == [[0, 2], [1]]


def test_groups_are_transitive_in_any_order(load):
    files = [load("stack", {"galaxies.hod.logM_cut": [mass, 0.1]}) for mass in (12.7, 12.71, 12.72)]
    assert sample_groups(files[::2]) == [[0], [1]]
    for order in permutations(files):
        assert sample_groups(order) == [[0, 1, 2]]


def test_files_without_a_survey_share_one_velocity_error(load):
    changes = [
        {},
        {"survey": "DESI x ACT"},
        {"velocity_factor": [0.6, 0.03]},
        {"survey": "desi  x act"},
        {"survey": "BOSS"},
        {"survey": "simulation", "velocity_factor": 1},
        {"velocity_factor": 1},
    ]
    assert survey_groups([load("stack", change) for change in changes], "velocity_factor") == [
        [0, 2],
        [1, 3],
        [4],
    ]
