"""Reading and checking a recipe's YAML file."""

from itertools import pairwise
from pathlib import Path

from cobaya_ksz.measurement.io.document import Section, plain, read_document, to_number
from cobaya_ksz.physics import flamingo
from cobaya_ksz.training.recipe import ACTIVATIONS, CHOICES, HOD_RANGE_NAMES, NetworkRecipe, Recipe

SOURCES = ("halo_model", "lightcones")
_KEYS = ("name", "method", "seed", "source", "runs", "z_range", "hod_ranges", "hods_per_shell", "network")
_REMOVED = {
    "worlds": "is gone: a network trains on the runs themselves. Remove it, and raise `hods_per_shell` to about 100.",
    "cosmologies": "is gone: the halo model gives the signal in each cosmology. Remove it.",
}
# Each takes about 2 GiB in training.
_MAX_SAMPLES, _MAX_WEIGHTS, _MAX_ACTIVATIONS = 300_000, 20_000_000, 100_000_000
_MAX_LAYERS = 16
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


def _choice(section: Section, key: str, options: tuple[str, str], method: str) -> str:
    default, papers = options
    value = section.choice(key, options, papers if method == "paper" else default)
    if method == "paper" and value != papers:
        raise section.error(key, f"is `{papers}` in the paper. To change it, write `method: network`.")
    return value


def _network(document: Section, method: str) -> NetworkRecipe:
    section = document.section("network", ("hidden", "activation", "batch", "epochs", "learning_rate"))
    texts = section.texts("hidden")
    if not 0 < len(texts) <= _MAX_LAYERS or not all(
        t.isdecimal() and 0 < to_number(t) <= 8192 for t in texts
    ):
        raise section.error(
            "hidden", f"must list up to {_MAX_LAYERS} layers' widths, from 1 to 8192, such as [64, 64]."
        )
    hidden, batch = tuple(map(int, texts)), section.whole_number("batch", 1, 10**6)
    if (weights := sum(first * second for first, second in pairwise(hidden))) > _MAX_WEIGHTS:
        raise section.error(
            "hidden",
            f"makes {weights:,} weights, and the limit is {_MAX_WEIGHTS:,}. The paper has [1024, 1024].",
        )
    if batch * sum(hidden) > _MAX_ACTIVATIONS:
        raise section.error(
            "batch", f"is {batch}. With these layers it must be at most {_MAX_ACTIVATIONS // sum(hidden)}."
        )
    return NetworkRecipe(
        hidden=hidden,
        batch=batch,
        epochs=section.whole_number("epochs", 1, 10**5),
        learning_rate=section.number("learning_rate", 1e-7, 1),
        activation=_choice(section, "activation", ACTIVATIONS, method),
    )


def _method(document: Section) -> str:
    if "method" in document and plain(document.text("method")) == "default":
        raise document.error(
            "method",
            "is `default`, which is now `network`. Also remove `worlds` and `cosmologies`, and set `hods_per_shell` "
            "to about 100. The model `default` is no network: its recipe has `method: gas_model`.",
        )
    for key, fix in _REMOVED.items():
        document.forbid([key], fix)
    return document.choice("method", ("network", "paper", "gas_model"))


def _source(document: Section) -> dict[str, object]:
    values = document.require("source", "Add `source: {kind: halo_model}`.")
    if not isinstance(values, dict):
        raise document.error("source", "must be a mapping, such as {kind: halo_model}.")
    kind = Section(document.file, values, "source.").choice("kind", SOURCES)
    if kind == "halo_model":
        document.section("source", ["kind"])
    return values | {"kind": kind}


def load_recipe(path: str | Path) -> Recipe:
    """A network's checked recipe. One that is too large for memory is refused here."""
    document = read_document(Path(path), (*_KEYS, *CHOICES, *_REMOVED))
    method = _method(document)
    hods = document.section("hod_ranges", HOD_RANGE_NAMES)
    recipe = Recipe(
        path=Path(path),
        name=document.text("name"),
        method=method,
        seed=document.whole_number("seed", 0, 2**31 - 1),
        source=_source(document),
        run_names=_run_names(document),
        z_range=_range(document, "z_range", 0.05, 1.5),
        hod_ranges={name: _range(hods, name, *_HOD_LIMITS[name]) for name in HOD_RANGE_NAMES},
        hods_per_shell=document.whole_number("hods_per_shell", 1, 10**4),
        network=_network(document, method),
        **{key: _choice(document, key, options, method) for key, options in CHOICES.items()},
    )
    shells = len(recipe.run_names) * len(recipe.redshifts)
    if shells * recipe.hods_per_shell > _MAX_SAMPLES:
        raise document.error(
            "hods_per_shell",
            f"makes {shells * recipe.hods_per_shell:,} samples in the {shells} shells of all runs. "
            f"Give at most {_MAX_SAMPLES // shells}.",
        )
    return recipe
