"""Size limits, far above real use, and the check that enforces the limits on files."""

from pathlib import Path

from cobaya_ksz.errors import InputError
from cobaya_ksz.io.input_files import note_input

YAML_BYTES = 100_000
TEXT_BYTES = 50_000_000
BINARY_BYTES = 500_000_000  # after decompression
TABLE_ROWS = 200_000
DATA_POINTS = 6000  # in one file, before scale cuts
FITTED_POINTS = 1000  # in all the files of one fit. Its time grows with their square
MULTIPOLE = 100_000
WINDOW_VALUES = 50_000_000  # bands times the multipoles that they cover
MEASUREMENTS = 100
REDSHIFT = 20


def check_file(path: Path, limit_bytes: int) -> None:
    """Refuse a file that is missing, empty or too large, without reading it."""
    note_input(path)
    try:
        size = path.stat().st_size
    except (OSError, ValueError):
        raise InputError(f"{path}: no such file. Check the path.") from None
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the path of a file.")
    if size == 0:
        raise InputError(f"{path} is empty. Save or copy it again.")
    if size > limit_bytes:
        raise InputError(
            f"{path}: {size:,} bytes is over the limit of {limit_bytes:,} for this kind of file. "
            "Check that it is the right file; a large matrix can go in an .npz file."
        )


def unreadable(path: Path, error: OSError) -> InputError:
    """The error to raise for a file that exists, but that the system would not read."""
    return InputError(f"{path}: cannot be read ({error.strerror}). Check its permissions.")


def read_text(path: Path, limit_bytes: int) -> str:
    """A UTF-8 file's text, with plain spaces and line ends. Raises `InputError`."""
    check_file(path, limit_bytes)
    try:
        # A stray byte is harmless in a comment, and is refused later in a name or a number.
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise unreadable(path, error) from None
    if "\0" in text:
        raise InputError(
            f"{path} is not UTF-8 text (a spreadsheet, or UTF-16?). Save it as UTF-8 text or CSV."
        )
    return text.replace("\N{NO-BREAK SPACE}", " ")
