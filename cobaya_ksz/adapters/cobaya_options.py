"""From the Theory's options to an analysis, and from its parameters to a Cobaya `params` block."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from cobaya.model import Model

from cobaya_ksz.adapters.analysis_options import AnalysisOptions
from cobaya_ksz.adapters.parameter_names import DERIVED
from cobaya_ksz.adapters.starting_point import starting_point, starting_spreads
from cobaya_ksz.errors import InputError
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.io.yaml_files import checked
from cobaya_ksz.models.interface import Parameter
from cobaya_ksz.models.model_file import load_model
from cobaya_ksz.probes import load_measurements

# A fixed parameter holds the hash of the data and the model: `post` never replaces one, as it does an option.
FINGERPRINT = "ksz_fingerprint"
# What our components hand each other.
PREDICTION, NORMALISATION, LOGLIKE = "ksz_prediction", "ksz_normalisation", "ksz_loglike"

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
    return _latest[key]


def params_block(analysis: Analysis) -> dict[str, Any]:
    """The sampled parameters with priors, starting points and proposals, the derived ones, and the hash."""
    block: dict[str, Any] = {
        each.name: {
            "prior": cobaya_prior(each),
            "ref": {"dist": "norm", "loc": centre, "scale": spread},
            "proposal": step,
            "latex": each.latex,
        }
        for each, (centre, step), spread in zip(
            analysis.parameters, starting_point(analysis), starting_spreads(analysis), strict=True
        )
    }
    block |= {name: {"derived": True, "latex": latex} for name, latex in DERIVED.items()}
    return block | {FINGERPRINT: {"value": _fingerprint(analysis)}}


def refuse_changed_files(stored: object, analysis: Analysis) -> None:
    """Raise unless `stored`, a chain's value of `FINGERPRINT`, is that of this analysis."""
    if stored != _fingerprint(analysis):
        files = ", ".join(str(each.path) for each in analysis.measurements)
        raise InputError(
            f"The kSZ data ({files}) or the model ({analysis.model.name}) changed since this chain was started, "
            "so its samples and its R belong to others. Restore them, or start a new chain from an input "
            f"without `{FINGERPRINT}`."
        )


def _fingerprint(analysis: Analysis) -> int:
    return int(analysis.fingerprint[:12], 16)  # a float holds 48 bits exactly


def cobaya_prior(parameter: Parameter) -> dict[str, Any]:
    """The `prior` entry of a `params` block: uniform, norm or truncnorm."""
    limits = {"min": float(parameter.low), "max": float(parameter.high)}
    if np.isinf(parameter.sigma):
        return limits
    normal = {"loc": float(parameter.mean), "scale": float(parameter.sigma)}
    if np.isinf(parameter.low) and np.isinf(parameter.high):
        return {"dist": "norm", **normal}
    a, b = ((limit - normal["loc"]) / normal["scale"] for limit in limits.values())
    return {"dist": "truncnorm", "a": a, "b": b, **normal}


def priors_in(model: Model, analysis: Analysis) -> list[Parameter]:
    """The analysis's parameters. One that the run fixes, or gives another prior, leaves its joint prior."""
    sampled = model.parameterization.sampled_params_info()
    return [
        each if sampled.get(each.name, {}).get("prior") == cobaya_prior(each) else replace(each, joint=None)
        for each in analysis.parameters
    ]


def _check_types(options: Mapping[str, Any]) -> None:
    if not options["measurement"]:
        raise InputError(
            "No kSZ measurement. "
            "In the theory block, write `cobaya_ksz.KSZSuppression: {measurement: FILE.yaml}`."
        )
    given = {name: options[name] for name in AnalysisOptions.by_key()}
    checked(AnalysisOptions, given, "cobaya_ksz.KSZSuppression")
