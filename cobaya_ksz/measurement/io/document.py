"""YAML files as checked sections. Every value stays text until a reader asks for a number."""

import difflib
import math
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from cobaya_ksz.errors import InputError
from cobaya_ksz.input_files import note_input
from cobaya_ksz.measurement.io import limits
from cobaya_ksz.measurement.types import Gaussian

NUMBER = re.compile(r"[-+\u2212]?([0-9]+\.?[0-9]*|\.[0-9]+)([eEdD][-+\u2212]?[0-9]+)?")
_TO_PYTHON = str.maketrans("\u2212dD", "-ee")


def to_number(text: str) -> float:
    """The value of a decimal number, also with a typeset minus or Fortran's exponent. Otherwise NaN."""
    return float(text.translate(_TO_PYTHON)) if NUMBER.fullmatch(text) else math.nan


def rounded(value: float, digits: int = 2) -> str:
    """A number for a message, to so many significant digits: 100 and not 1e+02."""
    return f"{float(f'{value:.{digits}g}'):g}"


def plain(name: str) -> str:
    """A name without letter case and punctuation, so that `T [µK arcmin^2]` is `T_muK_arcmin2`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold().replace("\u03bc", "mu"))


@dataclass(frozen=True)
class Section:
    """A mapping of a YAML file. `prefix` is its place there, such as `galaxies.`."""

    file: Path
    values: Mapping[str, Any]
    prefix: str = ""

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.file}: `{self.prefix}{key}` {problem}")

    def require(self, key: str, fix: str = "Add it.") -> Any:
        if key not in self:
            raise self.error(key, f"is missing. {fix}")
        if self.values[key] == "":
            raise self.error(key, "has no value. Give one, or remove the line.")
        return self.values[key]

    def forbid(self, keys: Collection[str], reason: str) -> None:
        for key in keys:
            if key in self:
                raise self.error(key, reason)

    def one_of(self, first: str, second: str) -> str:
        """Which of two keys that exclude each other is given."""
        if first in self and second in self:
            raise self.error(first, f"and `{self.prefix}{second}` are both given. Keep one.")
        if first not in self and second not in self:
            raise self.error(first, f"or `{self.prefix}{second}` is required. Add one.")
        return first if first in self else second

    def section(self, key: str, known: Sequence[str]) -> "Section":
        values = self.require(key, f"Add it, with its keys ({', '.join(known)}) indented below it.")
        if not isinstance(values, dict):
            raise self.error(key, f"must hold `key: value` lines, indented below it: {', '.join(known)}.")
        return _checked_section(self.file, values, known, f"{self.prefix}{key}.")

    def text(self, key: str) -> str:
        value = self.require(key)
        if not isinstance(value, str):
            raise self.error(key, "must be one word or line of text, not a list or a mapping.")
        return value.strip()

    def texts(self, key: str) -> list[str]:
        value = self.require(key)
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise self.error(key, "must be a list of names, such as [first, second].")
        return value

    def path(self, key: str) -> Path:
        """The path of an input, relative to this file, in either kind of slash."""
        name = self.text(key).replace("\\", "/")
        path = Path.home() / name[2:] if name.startswith("~/") else self.file.parent / name
        note_input(path)
        return path

    def choice(self, key: str, options: Collection[str], default: str | None = None) -> str:
        if key not in self and default is not None:
            return default
        self.require(key, f"Add it: one of {', '.join(options)}.")
        for option in options:
            if plain(option) == plain(self.text(key)):
                return option
        raise self.error(key, f"is {self.text(key)!r}. It must be one of {', '.join(options)}.")

    def number(self, key: str, low: float = -math.inf, high: float = math.inf) -> float:
        value = self._number(key, self.require(key), "a number")
        if not low <= value <= high:
            raise self.error(key, f"is {value:g}. It must lie between {low:g} and {high:g}: check its unit.")
        return value

    def whole_number(self, key: str, low: int, high: int) -> int:
        value = self.number(key)
        if not (value.is_integer() and low <= value <= high):
            raise self.error(key, f"is {value:g}. It must be a whole number from {low} to {high}.")
        return int(value)

    def interval(self, key: str) -> tuple[float, float]:
        low, high = self._pair(key, "two numbers, [lowest, highest]")
        if not 0 <= low < high:
            raise self.error(
                key, f"is [{low:g}, {high:g}]. Give [lowest, highest], with 0 <= lowest < highest."
            )
        return low, high

    def gaussian(self, key: str) -> Gaussian:
        form = "a number or [mean, error]"
        if not isinstance(self.require(key), list):
            return Gaussian(self._number(key, self.values[key], form))
        mean, sigma = self._pair(key, form)
        if sigma < 0:
            raise self.error(key, f"has the negative error {sigma:g}. Give [mean, error].")
        return Gaussian(mean, sigma)

    def _pair(self, key: str, form: str) -> tuple[float, float]:
        value = self.require(key)
        if not isinstance(value, list) or len(value) != 2:
            raise self.error(key, f"must be {form}, with a point as the decimal mark.")
        return self._number(key, value[0], form), self._number(key, value[1], form)

    def _number(self, key: str, value: object, form: str) -> float:
        if not isinstance(value, str):
            raise self.error(key, f"must be {form}.")
        number = to_number(value.strip())
        if not math.isfinite(number):
            raise self.error(key, f"holds {value[:40]!r}. It must be {form}, written like 0.65 or 1e-3.")
        return number


def read_document(path: Path, known: Sequence[str], *, others: bool = False) -> Section:
    """The top section of a YAML file whose keys are among `known`, in any letter case, unless it may have `others`."""
    text = limits.read_text(path, limits.YAML_BYTES)
    try:
        values = yaml.load(text, Loader=_TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = " ".join(filter(None, [error.context, error.problem]))
        raise InputError(
            f"{path}{line}: {problem}. Write each `key: value` once, indent with spaces, "
            "and start other text with #."
        ) from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path} holds control characters or endless nesting. Give a YAML file.") from None
    if not isinstance(values, dict):
        raise InputError(
            f"{path} holds no `key: value` lines. Give a YAML file with keys from: {', '.join(known)}."
        )
    return _checked_section(path, values, [*values, *known] if others else known, "")


class _TextLoader(yaml.BaseLoader):
    """Guesses no types (YAML 1.1 reads 1e-3 as text and 010 as 8), and refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if plain(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"`{key.value}` is given twice", problem_mark=key.start_mark
                )
            seen.add(plain(key.value))
        return mapping


def _checked_section(file: Path, values: Mapping[str, Any], known: Sequence[str], prefix: str) -> Section:
    spelling = {plain(key): key for key in known}
    for key in values:
        if plain(key) not in spelling:
            close = difflib.get_close_matches(plain(key), spelling, n=1, cutoff=0.7)
            hint = f"Did you mean `{spelling[close[0]]}`?" if close else "Check its spelling and indentation."
            raise InputError(
                f"{file}: unknown key `{prefix}{key[:60]}`. {hint} Keys here: {', '.join(known)}."
            )
    given = {spelling[plain(key)]: value for key, value in values.items() if value not in ("null", "~")}
    return Section(file, given, prefix)
