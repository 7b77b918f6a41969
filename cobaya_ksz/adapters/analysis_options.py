"""The options that choose an analysis, which are the same in every sampler."""

import os
import reprlib
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, StrictBool

from cobaya_ksz.io.values import listed
from cobaya_ksz.io.yaml_files import Keys


def _file_name(value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"is {reprlib.repr(value)}. Give a file name in quotes.")
    return str(value)


_FileName = Annotated[str, BeforeValidator(_file_name)]


@dataclass(frozen=True, kw_only=True)
class AnalysisOptions(Keys):
    """The arguments of `load_measurements`, and the model's name or file."""

    measurement: Annotated[tuple[_FileName, ...], BeforeValidator(listed)] = ()
    model: _FileName = "default"
    joint_covariance: _FileName | None = None
    independent: StrictBool = False
