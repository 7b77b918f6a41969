"""From the Theory's options to an analysis, and from its parameters to a Cobaya `params` block."""

import os
from collections.abc import Mapping
from typing import Any

from cobaya_ksz.errors import InputError
from cobaya_ksz.hosts.cobaya_internals import resumed_theory_options
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.measurement import load_measurements
from cobaya_ksz.models.model_file import load_model

# Cobaya needs the analysis twice, for the parameters and then for the Theory, and it takes a while to build.
_latest: dict[Any, Analysis] = {}


def load_analysis(options: Mapping[str, Any]) -> Analysis:
    """The analysis that these options of the Theory describe. The files are read anew on each call."""
    _check_types(options)
    model = load_model(options["model"])
    measurements = load_measurements(
        options["measurement"],
        joint_covariance=options["joint_covariance"],
        independent=options["independent"],
    )
    key = (model.fingerprint, measurements.fingerprint, *(each.path for each in measurements.measurements))
    if key not in _latest:
        _latest.clear()
        _latest[key] = Analysis(measurements, model)
    _check_unchanged(options, _latest[key])
    return _latest[key]


def fingerprint(analysis: Analysis) -> str:
    # The prefix keeps YAML from reading a hash such as 12e34 as a number.
    return f"ksz-{analysis.fingerprint}"


def params_block(analysis: Analysis) -> dict[str, Any]:
    return {
        each.name: {
            "prior": {"dist": each.distribution, "loc": float(each.loc), "scale": float(each.scale)},
            "ref": {"dist": "norm", "loc": float(f"{each.ref:.6g}"), "scale": float(f"{each.proposal:.3g}")},
            "proposal": float(f"{each.proposal:.3g}"),
            "latex": each.latex,
        }
        for each in analysis.parameters
    }


def _check_types(options: Mapping[str, Any]) -> None:
    measurement = options["measurement"]
    if not measurement:
        raise InputError(
            "No kSZ measurement. "
            "In the theory block, write `cobaya_ksz.KSZSuppression: {measurement: FILE.yaml}`."
        )
    paths = {
        "measurement": measurement if isinstance(measurement, list | tuple) else [measurement],
        "model": [options["model"]],
        "joint_covariance": [] if options["joint_covariance"] is None else [options["joint_covariance"]],
    }
    for name, values in paths.items():
        if not all(isinstance(value, str | os.PathLike) for value in values):
            raise InputError(f"cobaya_ksz.KSZSuppression: `{name}` is {options[name]!r}. Give a file name.")
    if not isinstance(options["independent"], bool):
        raise InputError(
            f"cobaya_ksz.KSZSuppression: `independent` is {options['independent']!r}. Give true or false."
        )


def _check_unchanged(options: Mapping[str, Any], analysis: Analysis) -> None:
    stored = {each.get("fingerprint") for each in (options, *resumed_theory_options())}
    if stored - {None, fingerprint(analysis)}:
        files = ", ".join(str(each.path) for each in analysis.measurements)
        raise InputError(
            f"The kSZ data ({files}) or the model ({options['model']}) changed since this chain was started. "
            "Restore them, or start a new chain from an input without a `fingerprint` line."
        )
