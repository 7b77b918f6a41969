import os
import shutil
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from cobaya import Likelihood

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
def example(root):
    """In place of the bundled mock, whose posterior takes several times as long to sample."""
    return root / "tests" / "adapters" / "mock_stack" / "stack.yaml"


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
