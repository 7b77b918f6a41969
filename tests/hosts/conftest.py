import json
import os
import shutil
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import yaml
from cobaya import Likelihood

from cobaya_ksz.measurement.io.stack import gaussian_beam
from cobaya_ksz.physics.aperture import stack_matrix
from cobaya_ksz.physics.cosmology import compute_cosmology
from cobaya_ksz.physics.hod import HOD_NAMES

THEORY, LIKELIHOOD = "cobaya_ksz.KSZSuppression", "cobaya_ksz.KSZLikelihood"
COSMOLOGY = {
    None: {},
    "camb": {"H0": 67.36, "ombh2": 0.02237, "omch2": 0.12, "As": 2.1e-9, "ns": 0.9649, "mnu": 0.06},
    "classy": {"H0": 67.36, "omega_b": 0.02237, "omega_cdm": 0.12, "As": 2.1e-9, "ns": 0.9649},
}


class Probe(Likelihood):
    """Asks for anything, reads the spectra of matter among it, and constrains nothing."""

    asks: dict = {}

    def get_requirements(self):
        return deepcopy(self.asks)

    def logp(self, **_):
        for name in self.asks.keys() & {"Pk_grid", "Pk_interpolator"}:
            for nonlinear in np.atleast_1d(self.asks[name].get("nonlinear", True)):
                pair = self.asks[name].get("vars_pairs", [("delta_tot", "delta_tot")])[0]
                getattr(self.provider, f"get_{name}")(pair, nonlinear)
        return 0.0


@pytest.fixture(scope="session")
def make_info(example):
    """Builds Cobaya's input. A parameter set to None is left out."""

    def make(code=None, *, asks=None, ksz=True, extra_args=None, params=None, **options):
        params = {
            name: value for name, value in (COSMOLOGY[code] | (params or {})).items() if value is not None
        }
        info = {"theory": {}, "likelihood": {}} | ({"params": params} if params else {})
        if code:
            info["theory"][code] = {"extra_args": extra_args, "stop_at_error": True}
        if asks:
            info["likelihood"]["probe"] = {"external": Probe, "asks": asks}
        if ksz:
            info["theory"][THEORY] = {"measurement": str(example), **options}
            info["likelihood"][LIKELIHOOD] = None
        return info

    return make


@pytest.fixture(scope="session")
def centre():
    """The middle of a model's starting distribution, by name."""

    def point(model):
        infos = model.parameterization.sampled_params_info().items()
        return {
            name: one["ref"]["loc"] if isinstance(one["ref"], dict) else one["ref"] for name, one in infos
        }

    return point


@pytest.fixture
def mock_stack(root, tmp_path):
    """A stack like DESI's, of a frozen mock with FLAMINGO's strongest feedback."""
    frozen = json.loads((root / "tests/data/aperture_gas_mocks.json").read_text())
    mock = next(each for each in frozen["mocks"] if each["name"] == "Jet_fgas-4sigma_z0.8")
    ell, theta = np.arange(50.0, 20000), np.linspace(1, 6, 9)
    cl = np.exp(np.interp(np.log(ell), np.log(frozen["ell"]), np.log(mock["cl_bb"])))
    stack = stack_matrix(theta, ell, gaussian_beam(ell, 1.6), compute_cosmology().sigma_v_km_s(0.8)) @ cl
    correlation = 0.7 ** abs(np.subtract.outer(range(9), range(9)))
    np.savetxt(tmp_path / "stack.txt", np.c_[theta, stack], header="theta_arcmin T_muK_arcmin2")
    np.savetxt(tmp_path / "cov.txt", 0.15**2 * np.outer(stack, stack) * correlation)
    hod = zip(HOD_NAMES, mock["hod"], [0.05, 0.1, 0.05, 0.15, 0.3, 0.05], strict=True)
    document = {"kind": "stack", "data": "stack.txt", "covariance": "cov.txt", "beam_fwhm_arcmin": 1.6}
    document["galaxies"] = {"z_range": [0.775, 0.825], "hod": {name: pair for name, *pair in hod}}
    (tmp_path / "stack.yaml").write_text(yaml.safe_dump(document | {"velocity_factor": [1.0, 0.1]}))
    return str(tmp_path / "stack.yaml")


@pytest.fixture
def own_example(example, tmp_path):
    """A copy of the example that a test may edit."""
    return shutil.copytree(example.parent, tmp_path / "example") / example.name


@pytest.fixture(scope="session")
def command():
    """Runs a program of this environment, and returns all that it printed."""

    def run(program, *arguments, cwd, status=0, env=None):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        result = subprocess.run(
            [program, *arguments],
            cwd=cwd,
            env=os.environ
            | {"PATH": path, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
            | {"NUMBA_DISABLE_JIT": "1"}  # with numba, Cobaya spends ten seconds compiling its proposal
            | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        assert result.returncode == status, result.stdout
        return result.stdout

    return run
