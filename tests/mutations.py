"""Break the most important lines one at a time, and see a test fail for each: python tests/mutations.py

It works on a copy of the tracked files, without outside data.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[1]
# The module, a piece of it, what replaces that, and where to look for a failing test.
MUTATIONS = [
    ("physics/gas.py", "ejected = 4 * np.exp(", "ejected = 2 * np.exp(", "physics"),
    ("physics/suppression.py", "(baryon_clustering - 1)) ** 2", "(baryon_clustering - 1)) ** 1", "physics"),
    (
        "physics/cosmology.py",
        "* const.MPC_M * np.add(1.0, z) ** 2",
        "* const.MPC_M * np.add(1.0, z) ** 1.8",
        "physics",
    ),
    ("physics/limber.py", "/ cosmology.h**3 * to_ell", "/ cosmology.h**2.8 * to_ell", "physics"),
    ("physics/aperture.py", "T_CMB_MUK * C_KM_S / sigma_v_km_s", "T_CMB_MUK * C_KM_S / 300", "physics"),
    ("physics/lensing.py", "jv(2, phase)", "jv(0, phase)", "physics"),
    ("physics/spheres.py", "ln_total / (3 - total_slope)", "0 * ln_total", "physics"),
    ("probes/ksz.py", ".T * velocities[..., index, None]", ".T", "inference/test_fit.py"),
    ("probes/ksz.py", "(exact, 1, slower)", "(exact, 1, 1)", "inference/test_cosmology.py"),
    (
        "inference/smc.py",
        "(np.vecdot(unit, unit) - np.vecdot(x, x) -",
        "(np.vecdot(unit, unit) -",
        "inference/test_sampler.py",
    ),
    ("adapters/evaluation.py", "/ 2 - ln_ratio", "/ 2", "adapters/test_cosmology.py"),
    (
        "adapters/evaluation.py",
        "+ ln_correlation, derived",
        "+ 0, derived",
        "adapters/test_correlated_prior.py",
    ),
    ("training/calibration/population.py", "ddof=0) + within)", "ddof=0))", "training/test_population.py"),
    (
        "stored/copula.py",
        "np.exp(steps @ self.ln_scatter) * (u @ loadings)",
        "np.exp(self.ln_scatter[0]) * (u @ loadings)",
        "stored",
    ),
    ("stored/reweighting.py", "terms.chi2 / widening**2", "terms.chi2 / widening**4", "stored"),
    ("theory.py", "power * self.get_baryon_suppression(k, z)", "power", "adapters/test_spectra.py"),
]


def first_failure(copy, tests):
    environment = os.environ | {"PYTHONPATH": str(copy), "COBAYA_KSZ_TEST_DATA": str(copy / "absent")}
    command = [sys.executable, "-m", "pytest", "-x", "-q", "--tb=no", f"tests/{tests}"]
    lines = subprocess.run(
        command, cwd=copy, env=environment, capture_output=True, text=True
    ).stdout.splitlines()
    return next((line.split()[1] for line in lines if line.startswith("FAILED")), None)


def main():
    survivors = 0
    with TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
        for module, old, new, tests in MUTATIONS:
            path = copy / "cobaya_ksz" / module
            source = path.read_text(encoding="utf-8")
            assert source.count(old) == 1, f"{module} must hold {old!r} once"
            path.write_text(source.replace(old, new), encoding="utf-8")
            failure = first_failure(copy, tests)
            path.write_text(source, encoding="utf-8")
            survivors += failure is None
            print(f"{module}: {failure or 'NO TEST FAILED'}", flush=True)
    return survivors


if __name__ == "__main__":
    sys.exit(main())
