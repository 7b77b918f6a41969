"""The names under which a column is found."""

from collections.abc import Sequence

from cobaya_ksz.measurement.io.document import plain


def _edge_names(starts: str, ends: str) -> list[str]:
    return [start + end for start in starts.split() for end in ends.split()]


_LOW, _HIGH = "min low lo lower left start", "max high hi upper up right end"
_USUAL = {
    "ell_min": _edge_names("ell l", _LOW),
    "ell_max": _edge_names("ell l", _HIGH),
    "z_min": _edge_names("z zbin redshift", _LOW),
    "z_max": _edge_names("z zbin redshift", _HIGH),
    "z_mid": _edge_names("z zbin redshift", "mid centre center cen cent"),
    "counts": ["count", "nbin", "ngal", "ngals", "number"],
    "n_z": ["n", "nofz", "pz"],
}


def find_column(name: str, header: Sequence[str]) -> list[int]:
    """Where `name` stands in the header, whatever its case and punctuation; or else its usual other names."""
    keys = [plain(cell) for cell in header]
    exact = [index for index, key in enumerate(keys) if key == plain(name)]
    return exact or [index for index, key in enumerate(keys) if key in _USUAL.get(name, ())]
