"""Output files: nothing is overwritten unasked."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from cobaya_ksz.errors import InputError


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-f", "--force", action="store_true", help="overwrite existing output")


def claim(paths: Iterable[Path], *, force: bool) -> None:
    """Make the folders of these files, before any long work. Refuse if one of the files exists."""
    paths = list(paths)
    for path in paths:
        if path.exists() and not force:
            raise InputError(f"{path} exists. Choose another output with -o, or overwrite it with --force.")
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
