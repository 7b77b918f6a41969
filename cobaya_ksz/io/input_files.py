"""The files that have been read, so that no command writes over one. Every reader calls `note_input`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from cobaya_ksz.errors import InputError

_inputs: set[Path] = set()
_outputs: list[Path] = []


def note_input(path: Path) -> None:
    """Record an input. Raises `InputError` if it is among the outputs of `kept_apart`."""
    _refuse_shared_file([path], _outputs)
    _inputs.add(path.absolute())


def forget_inputs() -> None:
    """Start a new command."""
    _inputs.clear()


@contextmanager
def kept_apart(outputs: Sequence[Path]) -> Iterator[None]:
    """Refuse these outputs if one is an input, whether that was read before the block or is read in it."""
    _refuse_shared_file(_inputs, outputs)
    _outputs.extend(outputs)
    try:
        yield
    finally:
        for path in outputs:
            _outputs.remove(path)


def _refuse_shared_file(inputs: Iterable[Path], outputs: Sequence[Path]) -> None:
    existing = [output for output in outputs if os.path.exists(output)]
    for path in inputs:
        for output in existing:
            if os.path.exists(path) and path.samefile(output):  # also through links
                raise InputError(
                    f"the output {output} would replace the input {path}, which --force does not allow. "
                    "Choose another output with -o."
                )
