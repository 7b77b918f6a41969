"""`SurrogateMCMC` beside likelihoods that are not Gaussian, against a grid.

    python benchmarks/other_likelihoods.py [SHAPE ...] [--seeds 3] [--sampler mcmc]

The shear data and the Boltzmann code are the tests' toys, with omegam, S8 and the alignments' amplitude free.
"""

import argparse
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
from cobaya import run

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "shear"))
from conftest import toy_info, toy_survey
from test_sampler import FREE, NAMES, SHAPES, Grid, with_shape

import cobaya_ksz


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sampler", default="cobaya_ksz.SurrogateMCMC")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        make = toy_info.__wrapped__()  # the tests' fixtures, without pytest
        survey = toy_survey.__wrapped__(make, SimpleNamespace(mktemp=lambda _: Path(folder)))
        info = make(survey, FREE) | {"debug": 40}
        grid = Grid(info)
        print(
            "shape, seed, then the errors of the means in sigma and the widths over the grid's, for", *NAMES
        )
        for shape in arguments.shapes:
            mean, sigma = grid.moments(shape)
            for seed in range(arguments.seeds):
                started, output = time.process_time(), f"{folder}/{shape}{seed}"
                run(
                    with_shape(info, shape)
                    | {"sampler": {arguments.sampler: {"seed": seed}}, "output": output}
                )
                chain = cobaya_ksz.load_chain(output)
                widths = np.array([chain.samples.std(name) for name in NAMES])
                print(
                    f"{shape:<16} {seed}  {np.round((chain.samples.mean(NAMES) - mean) / sigma, 2)}",
                    f"{np.round(widths / sigma, 2)}  {len(set(chain['S8']))} cosmologies, {chain.convergence},",
                    f"{time.process_time() - started:.0f} s",
                    flush=True,
                )


if __name__ == "__main__":
    main()
