"""Small invented measurement files."""

import numpy as np
import pytest
import yaml

HOD = {"logM_cut": [12.7, 0.1], "logM_1": 13.9, "sigma": 0.2, "alpha": 1.0, "kappa": 0.5, "f_ic": [0.9, 0.1]}
BASES = {
    "bandpowers": {
        "kind": "bandpowers",
        "data": "bands.txt",
        "velocity_factor": 0.5,
        "galaxies": {"z_range": [0.4, 0.6], "spectrum": "gg.txt"},
    },
    "stack": {
        "kind": "stack",
        "data": "profile.txt",
        "covariance": "cov.txt",
        "beam_fwhm_arcmin": 1.6,
        "velocity_factor": [1.0, 0.1],
        "galaxies": {"z_range": [0.6, 0.8], "hod": HOD},
    },
    "gas_fraction": {"kind": "gas_fraction", "data": "gas.txt", "z": 0.2, "mass_bias": [0.8, 0.1]},
    "stellar_fraction": {"kind": "stellar_fraction", "data": "stars.txt", "z": 0.3, "mass_bias": [1.0, 0.1]},
    "lensing": {"kind": "lensing", "data": "ds.txt", "lengths": "comoving", "sample": "LRG"},
}
TABLES = {
    "gas.txt": "log10_M500c_Msun f_gas sigma\n14.5 0.11 0.02\n13.5 0.04 0.01\n14 0.07 0.005\n",
    "stars.txt": "log10_M500c_Msun f_star sigma\n14.5 0.015 0.002\n13.5 0.03 0.004\n",
    "ds.txt": "R_Mpc_h DeltaSigma_h_Msun_pc2 sigma\n0.1 60 6\n1 8 0.5\n10 0.9 0.2\n",
    "bands.txt": "# ell_min ell_max cl sigma\n"
    "1000 1999 2e-16 5e-17\n2000 2999 1e-16 2e-17\n3000 3999 7e-17 4e-18\n",
    "gg.txt": "# ell cl\n50 1e-4\n1500 9e-6\n6000 6e-6\n",
    "profile.txt": "# theta_arcmin T_muK_arcmin2\n1 0.25\n2.125 1.125\n3.25 -1.75\n",
    "cov.txt": "0.01 0.015 0\n0.015 0.09 0.075\n0 0.075 0.25\n",
}


@pytest.fixture
def covariance():
    """That of the stack."""
    return np.array([[0.01, 0.015, 0], [0.015, 0.09, 0.075], [0, 0.075, 0.25]])


@pytest.fixture
def write(tmp_path):
    """write(kind, {key: value}, {file: text}) gives the path of a measurement. None removes a key."""
    for name, text in TABLES.items():
        (tmp_path / name).write_text(text)

    def write_files(base, changes=None, tables=None, name="m.yaml"):
        document = yaml.safe_load(yaml.safe_dump(BASES[base]))
        for dotted, value in (changes or {}).items():
            *parents, key = dotted.split(".")
            section = document
            for parent in parents:
                section = section[parent]
            section[key] = value
            if value is None:
                del section[key]
        for table, text in (tables or {}).items():
            (tmp_path / table).write_bytes(text if isinstance(text, bytes) else text.encode())
        (tmp_path / name).write_text(yaml.safe_dump(document))
        return tmp_path / name

    return write_files
