"""Rebuild the bundled posteriors from the public file of the DESI DR2 x ACT DR6 stacks.

    python examples/bundled_posteriors.py fig13_14_redshift_profiles.npz              # all four, in about 20 minutes
    python examples/bundled_posteriors.py fig13_14_redshift_profiles.npz --only none  # just the measurement files

It writes the measurement files ksz/z1.yaml to ksz/z4.yaml, which also serve `cobaya-ksz fit` and the full likelihood.
docs/real_data.md says where that file is.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from cobaya_ksz import load_measurement
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.stored.check import describe_check
from cobaya_ksz.stored.export import export_posterior
from cobaya_ksz.stored.posterior import StoredPosterior
from cobaya_ksz.stored.posterior_file import save_posterior

# Yuan et al. 2024 (arXiv:2306.06314, Tables 3 and 4), as [mean, error] with the errors made symmetric.
HOD_NAMES = ("logM_cut", "logM_1", "sigma", "alpha", "kappa", "f_ic")
HODS = {
    "z1": ([12.89, 0.10], [14.08, 0.10], [0.27, 0.17], [1.20, 0.17], [0.65, 0.42], [0.92, 0.12]),
    "z2": ([12.78, 0.09], [13.94, 0.12], [0.23, 0.14], [1.07, 0.18], [0.55, 0.38], [0.89, 0.12]),
    "z3": ([12.89, 0.12], [13.96, 0.14], [0.37, 0.15], [0.91, 0.20], [0.74, 0.44], [0.92, 0.13]),
    "z4": ([12.68, 0.32], [13.60, 0.38], [0.53, 0.27], [0.72, 0.32], [0.51, 0.38], [0.19, 0.10]),
}
LOG_MEAN_MASSES = {"z1": 13.42, "z2": 13.26, "z3": 13.29, "z4": 13.0}
MASS_ERROR = 0.04  # twice theirs, since their halo finder does not use M200m
Z_RANGES = {"z1": [0.4, 0.6], "z2": [0.6, 0.8], "z3": [0.8, 0.95], "z4": [0.95, 1.1]}

STACKS = (
    "The stacks of DESI DR2 x ACT DR6 are a third party's copy of what appears to be the release of Qu et al. 2026 "
    "(arXiv:2604.19744), and the galaxies are those of Yuan et al. 2024 (arXiv:2306.06314), second-hand. Cite both. "
    "The bins' edges are presumed, and the bins are taken as independent. Read docs/real_data.md before you quote this."
)
X_RAYS = (
    "The gas fractions are those of {}, second-hand, with a mass scale assumed good to 10%. Cite them too."
)
ADDED = {
    "desi_act": {},
    "desi_act_erosita": {
        "bucko2026": X_RAYS.format("Bucko et al. 2026 (arXiv:2609.09144; eROSITA and CHEX-MATE)")
    },
    "desi_act_xxl": {"akino2022": X_RAYS.format("Akino et al. 2022 (HSC-XXL)")},
}
SAMPLES = {"desi_act": 15_000, "desi_act_erosita": 7500, "desi_act_xxl": 7500, "prior": 5000}


def write_measurements(release: Path, folder: Path) -> list[Path]:
    """Write each redshift bin's measurement file, profile and covariance."""
    folder.mkdir(parents=True, exist_ok=True)
    with np.load(release) as arrays:
        for name, hod in HODS.items():
            profile = np.column_stack([arrays[f"{name}_R"], arrays[f"{name}_T"]])
            np.savetxt(folder / f"{name}_profile.txt", profile, header="theta_arcmin T_muK_arcmin2")
            np.savetxt(folder / f"{name}_cov.txt", arrays[f"{name}_cov"])
            keys = {
                "kind": "stack",
                "survey": "DESI DR2 x ACT DR6",
                "data": f"{name}_profile.txt",
                "covariance": f"{name}_cov.txt",
                "beam_fwhm_arcmin": 1.6,
                "pixel_arcmin": 0.25,
                "velocity_factor": [1.0, 0.1],
                "galaxies": {
                    "z_range": Z_RANGES[name],
                    "hod": dict(zip(HOD_NAMES, hod, strict=True)),
                    "log_mean_halo_mass": [LOG_MEAN_MASSES[name], MASS_ERROR],
                },
            }
            (folder / f"{name}.yaml").write_text(
                yaml.safe_dump(keys, sort_keys=False, default_flow_style=None)
            )
    return [folder / f"{name}.yaml" for name in HODS]


def with_data(name: str, stacks: list[Path]) -> StoredPosterior:
    """Export the stacks and the X-rays of this name, with their credit before the fit's own warnings."""
    analysis = Analysis.from_files([*stacks, *ADDED[name]])
    stored = export_posterior(analysis, name=name, samples=SAMPLES[name], progress=True)
    return replace(stored, notes=[STACKS, *ADDED[name].values(), *stored.notes])


def without_data(stacks: list[Path]) -> StoredPosterior:
    """Export the prior, as the posterior of gas fractions whose errors are too large to say anything."""
    gas = load_measurement("bucko2026")
    analysis = Analysis.from_files(replace(gas, covariance=1e6 * gas.covariance))
    stored = export_posterior(analysis, name="prior", samples=SAMPLES["prior"], progress=True)
    note = "This is the prior of the model `default`. It has seen no gas data, and is meant for comparisons."
    return replace(stored, z=Analysis.from_files(stacks).z, notes=[note], record=stored.record | {"data": []})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("release", type=Path)
    parser.add_argument("--only", nargs="+", choices=[*ADDED, "prior", "none"], default=[*ADDED, "prior"])
    parser.add_argument("--measurements", type=Path, default=Path("ksz"), help="their folder (default: ksz)")
    parser.add_argument(
        "--output", type=Path, default=Path("output/posteriors"), help="(default: %(default)s)"
    )
    arguments = parser.parse_args()
    stacks = write_measurements(arguments.release, arguments.measurements)
    for name in (each for each in arguments.only if each != "none"):
        stored = without_data(stacks) if name == "prior" else with_data(name, stacks)
        save_posterior(stored, arguments.output / f"{name}.npz")
        print(f"{arguments.output / name}.npz: {describe_check(stored.record['check'])}.")
