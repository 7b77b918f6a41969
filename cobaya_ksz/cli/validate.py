"""`cobaya-ksz validate`: figures and a JSON report on a model's accuracy and error bars."""

import argparse
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cobaya_ksz.cli.output import add_force, claim, file_prefix, whole_number
from cobaya_ksz.errors import InputError

if TYPE_CHECKING:
    from cobaya_ksz.models.interface import Model
    from cobaya_ksz.models.network.model import NetworkModel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="default", metavar="NAME", help="default, paper, or a model file")
    parser.add_argument(
        "--training-set",
        type=Path,
        metavar="FILE",
        help="the model's set (default: rebuild it from the halo model)",
    )
    parser.add_argument(
        "--like",
        nargs="+",
        type=Path,
        metavar="M.yaml",
        help="also make mocks with these files' bins and covariances",
    )
    parser.add_argument(
        "-o", "--output", type=file_prefix, metavar="PREFIX", help="default: output/NAME_validation"
    )
    add_force(parser)
    parser.add_argument(
        "--only",
        nargs="+",
        metavar="PART",
        help="for a network, some of: fig2 fig3 test_set stellar_mass wings lift coverage ablations leave_out",
    )
    parser.add_argument(
        "--mocks", type=whole_number, default=500, help="for each test of coverage (default: 500)"
    )
    parser.add_argument("--epochs", type=whole_number, help="for retraining (default: the recipe's)")
    parser.add_argument(
        "--leave-out", type=int, choices=(1, 2), default=2, help="runs at a time (default: 2)"
    )
    parser.add_argument("--seed", type=whole_number, default=0)


def run(arguments: argparse.Namespace) -> None:
    from cobaya_ksz.models.model_file import load_model
    from cobaya_ksz.models.network.model import NetworkModel

    if arguments.mocks < 1 or arguments.epochs == 0:
        raise InputError("--mocks and --epochs must be at least 1.")
    model = load_model(arguments.model)
    if not isinstance(model, NetworkModel):
        raise InputError(
            f"--model {arguments.model} is no network, and these tests are of networks. Use --model paper."
        )
    _validate_network(model, arguments)


def _choose_parts(
    model: "Model", known: Sequence[str], arguments: argparse.Namespace
) -> tuple[list[str], Path]:
    """The parts to run, and the prefix of their files, which it claims."""
    parts = arguments.only or list(known)
    if unknown := [part for part in parts if part not in known]:
        raise InputError(f"--only: there is no part {unknown[0]!r}. Choose from: {' '.join(known)}.")
    prefix = arguments.output or Path("output") / f"{model.name}_validation"
    claim([Path(f"{prefix}.json"), *(Path(f"{prefix}_{part}.png") for part in parts)], force=arguments.force)
    return parts, prefix


def _write_report(report: dict[str, Any], parts: Mapping[str, Callable[[], Any]], prefix: Path) -> None:
    """Run each part, print it and add it to the report. A run cut short keeps its finished parts."""
    path = Path(f"{prefix}.json")
    for name, part in parts.items():
        report[name] = part()
        path.write_text(json.dumps(report, indent=1) + "\n")
        rounded = json.loads(json.dumps(report[name]), parse_float=lambda x: round(float(x), 4))
        print(f"{name}: {json.dumps(rounded)}", flush=True)
    print(f"Wrote {path} and the figures {prefix}_*.png.")


def _validate_network(model: "NetworkModel", arguments: argparse.Namespace) -> None:
    from cobaya_ksz.measurement import load_measurement
    from cobaya_ksz.training import halo_source
    from cobaya_ksz.training.examples import make_examples
    from cobaya_ksz.training.recipe import Recipe
    from cobaya_ksz.training.tensorflow_fit import require_libraries
    from cobaya_ksz.training.training_set import load_training_set
    from cobaya_ksz.validation.network.suite import PARTS, Setup

    if model.source != "halo_model" and not arguments.training_set:
        raise InputError(f"{arguments.model} was trained on lightcones. Give its set with --training-set.")
    like = tuple(map(load_measurement, arguments.like or ()))
    parts, prefix = _choose_parts(model, list(PARTS), arguments)
    if {"ablations", "leave_out"} & set(parts):
        require_libraries()
    recipe, path = Recipe.from_mapping(model.record["recipe"]), arguments.training_set
    training_set = load_training_set(path) if path else halo_source.build_training_set(recipe)
    examples = make_examples(training_set, recipe)
    recipe = replace(
        recipe, network=replace(recipe.network, epochs=arguments.epochs or recipe.network.epochs)
    )
    setup = Setup(model, recipe, examples, like, arguments.mocks, arguments.leave_out, arguments.seed, prefix)
    report = {
        "model": model.description,
        "measured_on": training_set.source,
        "retraining_epochs": recipe.network.epochs,
        "seed": arguments.seed,
    }
    _write_report(report, {part: partial(PARTS[part], setup) for part in parts}, prefix)
