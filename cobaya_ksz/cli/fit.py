"""`cobaya-ksz fit`: the posterior on R from kSZ measurements alone."""

import argparse
import json
import sys
from pathlib import Path

from cobaya_ksz.cli.output import add_force, claim, file_prefix, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "measurements", nargs="+", type=Path, metavar="M.yaml", help="several are fitted together"
    )
    parser.add_argument("--model", default="default", metavar="NAME", help="default, paper, or a model file")
    parser.add_argument(
        "-o", "--output", type=file_prefix, metavar="PREFIX", help="write a getdist chain and figures"
    )
    add_force(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object; warnings go to stderr")
    parser.add_argument(
        "--joint-covariance", type=Path, metavar="FILE", help="of all the files' data, in order"
    )
    parser.add_argument(
        "--independent", action="store_true", help="samples overlap in redshift, but not on the sky"
    )
    parser.add_argument(
        "--samples", type=whole_number, default=4000, help="posterior samples (default: 4000)"
    )
    parser.add_argument("--seed", type=whole_number, default=0)


def run(arguments: argparse.Namespace) -> None:
    from cobaya_ksz.inference.analysis import Analysis
    from cobaya_ksz.inference.posterior import sample_posterior
    from cobaya_ksz.inference.report import CHAIN_SUFFIXES, describe, write_chain

    analysis = Analysis.from_files(
        arguments.measurements,
        arguments.model,
        joint_covariance=arguments.joint_covariance,
        independent=arguments.independent,
    )
    prefix = arguments.output
    if prefix:
        claim(
            [Path(f"{prefix}{end}") for end in (*CHAIN_SUFFIXES, "_data.png", "_R.png")],
            force=arguments.force,
        )
    posterior = sample_posterior(analysis, samples=arguments.samples, seed=arguments.seed)
    print(json.dumps(posterior.summary()) if arguments.json else describe(posterior))
    remarks = sys.stderr if arguments.json else sys.stdout
    for note in posterior.notes():
        print(f"WARNING: {note}", file=remarks)
    if prefix:
        from cobaya_ksz.plots.fit import plot_data, plot_suppression

        write_chain(posterior, prefix)
        plot_data(posterior, f"{prefix}_data.png")
        plot_suppression(posterior, f"{prefix}_R.png")
        print(
            f"Wrote the chain {prefix}.txt, and the figures {prefix}_data.png and {prefix}_R.png.",
            file=remarks,
        )
