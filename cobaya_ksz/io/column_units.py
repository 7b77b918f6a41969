"""The unit that a column's own name gives. Renaming a column converts nothing, so that unit must be ours."""

import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from cobaya_ksz.errors import InputError

# Each quantity's units, as patterns in a name whose words stand between spaces. A short unit is never a first word.
_UNITS = {
    "angle": {
        "arcmin": "arcmin| amin",
        "arcsec": "arcsec",
        "degrees": r"(?<=\w) (sq)?deg(ree)?s?2? ",
        "radians": r"(?<=\w) (rad|radians?) ",
        "steradians": r"(?<=\w) sr |sterad|mu ?ksr",
    },
    "temperature": {
        "muK": r"mu ?k| uk|micro ?k",
        "mK": r"(?<=\w) mk ",
        "nK": r"(?<=\w) nk ",
        "K": r"(?<=\w)(?<! mu)(?<! micro) (k|kelvin) ",
    },
    "length": {"Mpc": "mpc", "kpc": "kpc", "pc": r"(?<![mk])pc"},
    "halo mass": {
        "500c": r"500(?! ?(m|b|mean) )",
        "another definition": r"(?<![0-9])(200|2500|180)(?![0-9])|500 ?(m|b|mean) |(?<=[ m])vir",
    },
}
_LITTLE_H = (
    r"(?<![a-z])h(?![a-z]| ?70)|(?<![a-z])h(m ?s[ou]|[mk]?pc)|(msun|msol|pc2?)(over|per)?h(?![a-z]|70)|hinv"
)
_HAS_SCALE = r"m ?(sun|sol|odot)|pc|(?<= per) h "
_FRACTIONS, _ERRORS = ("f_gas", "f_star"), ("sigma", "error")
# What no column of these names may be, with the fix.
_OTHER_FORMS = (
    (None, r"%|per ?cent| pct ", "is in per cent. Give plain numbers, and errors in the unit of the data"),
    (
        _FRACTIONS + _ERRORS,
        r" f ?b | f ?bar|cosmic| omega| (per|over) ?fb",
        "is over the cosmic baryon fraction. Multiply it by that",
    ),
    (
        (*_FRACTIONS, *_ERRORS, "cl"),
        r" (log|ln |lg )| dex ",
        "is of a logarithm. Give the value itself, and its error",
    ),
    (
        _ERRORS,
        r" (i|inv)?var(iance)? | weights? | sigma ?(2|sq) ",
        "is a variance or a weight. Give the standard deviation",
    ),
    (_ERRORS, r" rel(ative|err)? |^ frac(tional)? ?err", "is a relative error. Multiply it by the data"),
    (("cl",), r" d ?(l|ell) ", "is ell (ell + 1) C_ell / 2 pi. Give C_ell"),
)


def refuse_other_units(path: Path, names: Mapping[str, str]) -> None:
    """Raise `InputError` if a column's name in the file gives another unit than ours. `names` maps ours to those."""
    signal = next((ours for ours in names if ours.startswith(("T_", "DeltaSigma_"))), "")
    for ours, theirs in names.items():
        unit = _words(signal if ours in _ERRORS else ours)
        if theirs != ours and (problem := _conflict(ours, unit, _words(theirs))):
            raise InputError(
                f"{path}: the column `{theirs}` cannot be `{ours}`, because it {problem}. Then rename the column."
            )


def _words(name: str) -> str:
    text = unicodedata.normalize("NFKC", name).casefold()
    for sign, word in (("\u03bc", "mu"), ("\u2299", "sun"), ("\u2609", "sun"), ("/", " per "), ("%", " % ")):
        text = text.replace(sign, word)
    return f" {' '.join(re.findall(r'[a-z0-9%]+', text))} "


def _conflict(column: str, ours: str, theirs: str) -> str | None:
    for columns, pattern, problem in _OTHER_FORMS:
        if column in (columns or [column]) and re.search(pattern, theirs):
            return problem
    if column in _FRACTIONS:
        ours += "500 "
    for quantity, units in _UNITS.items():
        wanted, given = (
            [unit for unit, pattern in units.items() if re.search(pattern, each)] for each in (ours, theirs)
        )
        if wanted and (other := [unit for unit in given if unit not in wanted]):
            return f"has another unit of {quantity}: {other[0]}, and not {wanted[0]}. Convert its values"
    if re.search(_HAS_SCALE, theirs):
        if not re.search(_HAS_SCALE, ours):
            return "has another unit: a length. Convert it to an angle" if "theta" in ours else None
        if re.search(_LITTLE_H, ours) and not re.search(_LITTLE_H, theirs):
            return "has another unit, without h. Convert its values with the authors' h"
        if re.search(_LITTLE_H, theirs) and not re.search(_LITTLE_H, ours):
            return "has another unit, Msun/h. Subtract log10 of the authors' h, which adds 0.155 for h = 0.7"
    return None
