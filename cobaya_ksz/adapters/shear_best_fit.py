"""The shear data's best fit, kept beside a chain. It would take hundreds of columns in the chain itself."""

from typing import Any

import numpy as np
from cobaya.model import LogPosterior, Model

from cobaya_ksz.adapters import cobaya_internals as internals
from cobaya_ksz.chains.columns import ShearFit


def record_best_fit(model: Model, shear: Any) -> None:
    """From now on, save the likelihood's model whenever the posterior is the highest so far."""
    output = internals.own_output()
    if output is None:
        return
    analysis, survey = shear.analysis, shear.analysis.survey
    path = ShearFit.path(output.add_suffix("", separator=""), analysis.options.prefix)
    highest = ShearFit.load(path).ln_posterior if output.is_resuming() and path.is_file() else -np.inf

    def record(result: LogPosterior) -> None:
        nonlocal highest
        if result.logpost > highest:
            highest, state = result.logpost, shear.current_state
            errors = np.sqrt(np.diag(survey.covariance))
            ShearFit(survey.points, errors, state["values"], -2 * state["logp"], highest).save(path)

    internals.after_each_posterior(model, record)
