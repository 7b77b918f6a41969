"""The exceptions that stand for a fault in what the user gave us."""


class InputError(ValueError):
    """Bad input. The message names the file, the field and the fix, and is shown without a traceback."""


class CosmologyError(InputError):
    """A cosmology in which the model fails. A sampler logs the reason and rejects the point."""
