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


def file_prefix(text: str) -> Path:
    """An argument type: the start of the output files' names."""
    if not Path(text).name or text.endswith(("/", "\\")):
        raise argparse.ArgumentTypeError(f"{text!r} is a folder. Add a name for the files, as in output/lrg")
    return Path(text)


def whole_number(text: str) -> int:
    """An argument type: a count or a seed."""
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)
