"""The one exception that stands for a fault in what the user gave us."""


class InputError(ValueError):
    """Bad input. The message names the file, the field and the fix, and is shown without a traceback."""
