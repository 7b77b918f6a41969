"""`cobaya-ksz report`: tables and figures from one or several Cobaya chains."""

import argparse
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from cobaya_ksz.chains.chain import Chain, load_chain
from cobaya_ksz.chains.convergence import BURN_IN, FEWEST_EFFECTIVE_SAMPLES, LARGEST_R_MINUS_1
from cobaya_ksz.chains.result_tables import latex_table, text_table, write_R_band, write_R_samples
from cobaya_ksz.cli.arguments import add_force, file_prefix
from cobaya_ksz.errors import InputError
from cobaya_ksz.io.output_files import staged_outputs
from cobaya_ksz.plots.chains import plot_R, plot_shear, plot_triangle


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("chains", nargs="+", metavar="CHAIN", help="the `output` of a Cobaya run")
    parser.add_argument(
        "-o", "--output", type=file_prefix, metavar="PREFIX", help="default: the first chain's, and _report"
    )
    add_force(parser)
    parser.add_argument(
        "--burn-in",
        type=float,
        default=BURN_IN,
        metavar="SHARE",
        help=f"of rows to drop (default: {BURN_IN})",
    )


def run(arguments: argparse.Namespace) -> None:
    """Print the table, write all the files or none, and warn of chains that have not converged."""
    chains = _distinct([load_chain(each, burn_in=arguments.burn_in) for each in arguments.chains])
    prefix = arguments.output or Path(f"{chains[0].root}_report")
    writers = {Path(f"{prefix}_{name}"): write for name, write in _writers(chains).items()}
    with staged_outputs(list(writers), force=arguments.force) as folder:
        print(text_table(chains, brief=True))
        for path, write in writers.items():
            write(folder / path.name)
    print("Wrote", *writers, sep="\n  ")
    for chain in chains:
        if "ksz_R_k1" in chain.names and not chain.has_R:
            print(f"WARNING: {chain.name} is from an earlier version, and holds R at 1 and 5 h/Mpc only.")
        if not chain.convergence.converged:
            print(
                f"WARNING: {chain.name} is {chain.convergence}. Do not quote it before R - 1 is below "
                f"{LARGEST_R_MINUS_1} with {FEWEST_EFFECTIVE_SAMPLES} effective samples. Continue it with "
                "`cobaya-run --resume` and a lower `Rminus1_stop`, or a higher `max_samples`."
            )


def _distinct(chains: list[Chain]) -> list[Chain]:
    """Chains of one name, such as a/chain and b/chain, get their folders into it."""
    roots = [os.path.abspath(chain.root) for chain in chains]
    if len(set(roots)) < len(roots):
        raise InputError("A chain is listed twice. Give each once, by the run's `output`.")
    if len({chain.name for chain in chains}) == len(chains):
        return chains
    common = os.path.commonpath(roots)
    names = ["_".join(Path(root).relative_to(common).parts) for root in roots]
    return [replace(chain, name=name) for chain, name in zip(chains, names, strict=True)]


def _writers(chains: list[Chain]) -> dict[str, Callable[[Path], object]]:
    """The end of each output's name, and what writes it."""
    writers: dict[str, Callable[[Path], object]] = {
        "table.txt": lambda path: path.write_text(text_table(chains) + "\n", encoding="utf-8"),
        "table.tex": lambda path: path.write_text(latex_table(chains) + "\n", encoding="utf-8"),
        "triangle.png": partial(plot_triangle, chains),
    }
    if with_R := [chain for chain in chains if chain.has_R]:
        writers["R.png"] = partial(plot_R, with_R)
    for chain in chains:
        own = f"{chain.name}_" if len(chains) > 1 else ""
        if chain.has_R:
            writers[f"{own}R_band.txt"] = partial(write_R_band, chain)
            writers[f"{own}R_samples.npz"] = partial(write_R_samples, chain)
        for survey in chain.shear_fits:
            writers[f"{own}{survey}_fit.png"] = partial(plot_shear, chain, survey)
    return writers
