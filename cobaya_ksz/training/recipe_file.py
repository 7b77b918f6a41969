"""Reading and checking a recipe's YAML file."""

from pathlib import Path

from cobaya_ksz.measurement.io.document import Section, read_document, to_number
from cobaya_ksz.physics import flamingo
from cobaya_ksz.training.recipe import HOD_RANGE_NAMES, NetworkRecipe, Recipe

SOURCES = ("halo_model", "lightcones")
_KEYS = ("name", "method", "seed", "source", "runs", "z_range", "hod_ranges", "hods_per_shell", "network")
_DEFAULT_ONLY = ("worlds", "cosmologies")
_HOD_LIMITS = {
    "logM_cut": (11.0, 15.0),
    "logM_1": (11.5, 16.0),
    "log_sigma": (-2.5, 0.3),
    "alpha": (0.1, 2.5),
    "kappa": (0.0, 10.0),
    "f_ic": (0.001, 1.0),
}


def _range(section: Section, key: str, low: float, high: float) -> tuple[float, float]:
    values = [to_number(text) for text in section.texts(key)]
    if len(values) != 2 or not low <= values[0] <= values[1] <= high:
        raise section.error(key, f"must be [lowest, highest], between {low:g} and {high:g}.")
    return values[0], values[1]


def _run_names(document: Section) -> tuple[str, ...]:
    known = flamingo.runs()
    if "runs" not in document:
        return tuple(known)
    names = tuple(dict.fromkeys(document.texts("runs")))
    if unknown := [name for name in names if name not in known]:
        raise document.error("runs", f"holds {unknown[0]!r}. Choose from: {', '.join(known)}.")
    if len({known[name].same_feedback_as for name in names}) < 2:
        raise document.error("runs", "must hold at least two feedback models. Add a run.")
    return names


def _network(section: Section) -> NetworkRecipe:
    widths = section.texts("hidden")
    if not widths or not all(width.isdecimal() and 0 < int(width) <= 8192 for width in widths):
        raise section.error(
            "hidden", "must list the widths of the hidden layers, from 1 to 8192, such as [64, 64]."
        )
    return NetworkRecipe(
        hidden=tuple(map(int, widths)),
        batch=section.whole_number("batch", 1, 10**6),
        epochs=section.whole_number("epochs", 1, 10**5),
        learning_rate=section.number("learning_rate", 1e-7, 1),
    )


def _source(document: Section) -> dict[str, object]:
    values = document.require("source", "Add `source: {kind: halo_model}`.")
    if not isinstance(values, dict):
        raise document.error("source", "must be a mapping, such as {kind: halo_model}.")
    kind = Section(document.file, values, "source.").choice("kind", SOURCES)
    if kind == "halo_model":
        document.section("source", ["kind"])
    return values | {"kind": kind}


def load_recipe(path: str | Path) -> Recipe:
    document = read_document(Path(path), _KEYS + _DEFAULT_ONLY)
    method = document.choice("method", ("default", "paper"))
    if method == "paper":
        document.forbid(_DEFAULT_ONLY, "belongs to `method: default`. Remove it.")
    hods = document.section("hod_ranges", HOD_RANGE_NAMES)
    return Recipe(
        path=Path(path),
        name=document.text("name"),
        method=method,
        seed=document.whole_number("seed", 0, 2**31 - 1),
        source=_source(document),
        run_names=_run_names(document),
        z_range=_range(document, "z_range", 0.05, 1.5),
        hod_ranges={name: _range(hods, name, *_HOD_LIMITS[name]) for name in HOD_RANGE_NAMES},
        hods_per_shell=document.whole_number("hods_per_shell", 1, 10**4),
        network=_network(document.section("network", ("hidden", "batch", "epochs", "learning_rate"))),
        worlds=document.whole_number("worlds", 20, 10**5) if method == "default" else 0,
        cosmologies=document.whole_number("cosmologies", 2, 1000) if method == "default" else 0,
    )
