"""The two files that MontePython needs in its own tree. All that may change between versions stays here."""

from pathlib import Path

from cobaya_ksz.errors import InputError
from cobaya_ksz.io.output_files import staged_outputs
from cobaya_ksz.montepython import NAME

_CLASS = f'''"""Written by `cobaya-ksz montepython`. The code lives in the package cobaya_ksz."""

import io_mp
from montepython.likelihood_class import Likelihood

from cobaya_ksz.montepython.likelihood import KSZMixin


class {NAME}(KSZMixin, Likelihood):
    configuration_error = io_mp.ConfigurationError
'''
_DEFAULTS = f"""# Set the options in your parameter file. `cobaya-ksz montepython` prints the lines.
{NAME}.model = 'default'
"""


def install(root: Path, *, force: bool = False) -> Path:
    """Write the likelihood's folder into the MontePython at `root`, and return it."""
    if not (root / "montepython" / "likelihoods").is_dir():
        raise InputError(f"{root} has no montepython/likelihoods. Give the top folder of your MontePython.")
    folder = root / "montepython" / "likelihoods" / NAME
    files = {folder / "__init__.py": _CLASS.encode(), folder / f"{NAME}.data": _DEFAULTS.encode()}
    stale = [path for path, content in files.items() if not path.exists() or path.read_bytes() != content]
    for path in stale:
        if path.exists() and not force:
            raise InputError(f"{path} exists and differs from ours. Move it, or overwrite it with --force.")
    if stale:
        with staged_outputs(stale, force=force) as staged:
            for path in stale:
                (staged / path.name).write_bytes(files[path])
    return folder
