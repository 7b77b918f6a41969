"""`cobaya-ksz validate`: figures and a JSON report on a model's accuracy and error bars."""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from cobaya_ksz.cli.output import add_force, claim, file_prefix, whole_number
from cobaya_ksz.errors import InputError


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
        help="some of: fig2 fig3 test_set stellar_mass coverage cosmology real_setup ablations leave_out",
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
    from cobaya_ksz.inference.analysis import Analysis
    from cobaya_ksz.models.model import DefaultModel
    from cobaya_ksz.models.model_file import load_model
    from cobaya_ksz.training import halo_source
    from cobaya_ksz.training.pipeline import prepare
    from cobaya_ksz.training.recipe import Recipe
    from cobaya_ksz.training.tensorflow_fit import require_libraries
    from cobaya_ksz.training.training_set import load_training_set
    from cobaya_ksz.validation.suite import PARTS, Setup

    model, parts = load_model(arguments.model), arguments.only or list(PARTS)
    if unknown := [part for part in parts if part not in PARTS]:
        raise InputError(f"--only: there is no part {unknown[0]!r}. Choose from: {' '.join(PARTS)}.")
    if arguments.mocks < 1 or arguments.epochs == 0:
        raise InputError("--mocks and --epochs must be at least 1.")
    if model.source != "halo_model" and not arguments.training_set:
        raise InputError(f"{arguments.model} was trained on lightcones. Give its set with --training-set.")
    if {"ablations", "leave_out"} & set(parts):
        require_libraries()
    like = Analysis.from_files(arguments.like, model).data if arguments.like else None
    prefix = arguments.output or Path("output") / f"{model.name}_validation"
    report_path = Path(f"{prefix}.json")
    claim([report_path, *(Path(f"{prefix}_{part}.png") for part in parts)], force=arguments.force)

    recipe = Recipe.from_mapping(model.record["recipe"])
    path = arguments.training_set
    training_set = load_training_set(path) if path else halo_source.build_training_set(recipe)
    examples = prepare(training_set, recipe, model.response if isinstance(model, DefaultModel) else None)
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
    for part in parts:
        report[part] = PARTS[part](setup)
        report_path.write_text(
            json.dumps(report, indent=1) + "\n"
        )  # a run cut short keeps its finished parts
        print(
            f"{part}: {json.dumps(json.loads(json.dumps(report[part]), parse_float=lambda x: round(float(x), 4)))}"
        )
    print(f"Wrote {report_path} and the figures {prefix}_*.png.")
