"""CLASS's non-linear spectrum at all the redshifts that shear needs.

CLASS has none where the non-linear scale is smaller than any that it has computed, by default above z = 2 or 3.
Cobaya then rejects the point in silence. To compute smaller scales takes five times as long for z = 5, and fails again
at a lower sigma8. This leans on the `collectors` of Cobaya 3.6's wrapper.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from cobaya.model import Model
from cobaya.theories.classy import classy

from cobaya_ksz.adapters.cobaya_spectra import Grid
from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import CosmologyError

_LINEAR = 1e-6  # where CLASS has no non-linear spectrum it gives the linear one, to within this fraction


def prepare_class(model: Model) -> None:
    """Continue the spectra of the model's CLASS, if it has one, and log the points that it rejects.

    Call this after each round of requirements, since Cobaya then makes the collectors anew.
    """
    for code in model.theory.values():
        if not isinstance(code, classy):
            continue
        for key, collector in code.collectors.items():
            if collector.method == "get_pk_and_k_and_z" and collector.kwargs["nonlinear"]:
                cold = collector.kwargs["only_clustering_species"]
                code.collectors[key] = collector._replace(
                    kwargs=collector.kwargs | {"nonlinear": False}, post=partial(_nonlinear, code, cold)
                )
        if "calculate" not in vars(code):
            code.calculate = partial(_calculate_aloud, code, code.calculate)


def _nonlinear(code: classy, cold: bool, linear: Array, k: Array, z: Array) -> Grid:
    """CLASS's own values wherever it has them. Its redshifts descend, and `linear` has the shape (k, z)."""
    linear, power = linear.T, code.classy.get_pk_all(k, z, nonlinear=True, cdmbar=cold)
    known = np.flatnonzero(abs(power / linear - 1).max(axis=1) > _LINEAR)
    if not known.size:
        raise CosmologyError(
            "it has no non-linear spectrum at any redshift. Raise its `nonlinear_min_k_max`."
        )
    # At earlier times P - P_linear goes as the square of P_linear, as it does in perturbation theory.
    first = known[0]
    power[:first] = linear[:first] + (power - linear)[first] * (linear[:first] / linear[first]) ** 2
    return k, z, power


def _calculate_aloud(code: classy, calculate: Callable[..., Any], *args: Any, **params: Any) -> Any:
    try:
        result = calculate(*args, **params)
    except Exception as error:
        code.log.warning("Point rejected by CLASS: %s", " ".join(str(error).split()))
        raise
    if result is False:
        code.log.warning("Point rejected by CLASS. Give classy `stop_at_error: true` to see why.")
    return result
