"""Converged Cobaya chains of kSZ data alone, one for each seed, beside `fit`. Prints a Markdown table."""

import argparse
import logging
from pathlib import Path
from time import process_time

import numpy as np
from cobaya import run

import cobaya_ksz

EXAMPLE = Path(__file__).parents[1] / "cobaya_ksz" / "data" / "example" / "bandpowers.yaml"
THEORY, LIKELIHOOD = "cobaya_ksz.KSZSuppression", "cobaya_ksz.KSZLikelihood"
NAMES = ["ksz_R_k1", "ksz_R_k5"]


def quoted(means: np.ndarray, sigmas: np.ndarray) -> str:
    return " | ".join(f"{mean:.4f} ± {sigma:.4f}" for mean, sigma in zip(means, sigmas, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", nargs="*", default=[str(EXAMPLE)], help="default: the bundled mock")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--stop", type=float, default=0.1, help="Cobaya's Rminus1_stop")
    arguments = parser.parse_args()
    mean, sigma = (each[0] for each in cobaya_ksz.fit(arguments.measurements, samples=20000).R([1.0, 5.0]))
    print("| run | R(1 h/Mpc) | R(5 h/Mpc) | means against `fit`, in sigma | steps | CPU time |")
    print("|---|---|---|---|---|---|")
    print(f"| `fit` | {quoted(mean, sigma)} | | | |")
    for seed in range(1, arguments.seeds + 1):
        info = {
            "theory": {THEORY: {"measurement": arguments.measurements}},
            "likelihood": {LIKELIHOOD: None},
            "sampler": {"mcmc": {"Rminus1_stop": arguments.stop, "seed": seed}},
            "debug": logging.ERROR,
        }
        start = process_time()
        sampler = run(info, no_mpi=True)[1]
        seconds = process_time() - start
        chain = sampler.samples(skip_samples=0.2).data
        means = np.average(chain[NAMES], weights=chain["weight"], axis=0)
        sigmas = np.sqrt(np.average((chain[NAMES] - means) ** 2, weights=chain["weight"], axis=0))
        shifts = ", ".join(f"{shift:+.2f}" for shift in (means - mean) / sigma)
        print(
            f"| seed {seed} | {quoted(means, sigmas)} | {shifts} | {sampler.n_steps_raw} | {seconds:.0f} s |",
            flush=True,
        )


if __name__ == "__main__":
    main()
