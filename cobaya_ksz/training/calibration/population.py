"""From the runs' fits to the model: the prior on feedback, and the back-reaction. Every suite counts alike."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.gas.model import GasModel
from cobaya_ksz.models.gas.ratio import GRID
from cobaya_ksz.models.interface import Simulations
from cobaya_ksz.physics import flamingo
from cobaya_ksz.physics.cosmology import compute_cosmology
from cobaya_ksz.physics.interpolation import RGrid
from cobaya_ksz.physics.suppression import BackReaction
from cobaya_ksz.training.calibration.fits_file import KNOTS, Fits, RunFit
from cobaya_ksz.training.calibration.runs import fit_run
from cobaya_ksz.training.calibration import baryonification

BARYONIFICATION = "baryonification"
_MODES, _UNIVERSES = 2, 24


def _weights(runs: Sequence[RunFit]) -> Array:
    """Each suite's runs share a weight of 1."""
    return np.array([1 / sum(other.suite == run.suite for other in runs) for run in runs])


def feedback_prior(runs: Sequence[RunFit]) -> tuple[Array, Array]:
    """The mean and the width of each parameter in a suite not yet seen.

    A run counts for a parameter as far as its tables set it. The width is the scatter times
    sqrt[(N + 1) / (N - 1)], for the N suites that in effect count.
    """
    values, known = np.array([run.feedback for run in runs]), np.array([run.known for run in runs])
    weights = _weights(runs)[:, None] * known
    weights /= weights.sum(axis=0)
    mean = np.sum(weights * values, axis=0)
    by_suite = np.array(
        [weights[[run.suite == suite for run in runs]].sum(axis=0) for suite in {run.suite for run in runs}]
    )
    suites = 1 / np.sum(by_suite**2, axis=0)
    return mean, np.sqrt(np.sum(weights * (values - mean) ** 2, axis=0) * (suites + 1) / (suites - 1))


def _regress(runs: Sequence[RunFit]) -> tuple[Array, Array]:
    """mean(z, k) and expansion(k) of ln B = mean + expansion lost(z)^2, by least squares on `KNOTS`."""
    weights, lost, ln_B = (
        _weights(runs),
        *(np.array([getattr(run, name) for run in runs]) for name in ("lost_gas", "ln_back_reaction")),
    )
    lost = lost**2
    mean_lost, mean_ln_B = (np.average(values, axis=0, weights=weights) for values in (lost, ln_B))
    weighted = weights[:, None] * (lost - mean_lost)
    expansion = np.tensordot(weighted, ln_B - mean_ln_B, 2) / np.sum(weighted * (lost - mean_lost))
    return mean_ln_B - np.outer(mean_lost, expansion), expansion


def _factors(errors: Array, templates: Array, weights: Array) -> tuple[float, Array]:
    """The most likely s and modes in: error = s e template + modes @ a + white noise, for unit normals e and a.

    This is factor analysis with one factor of known shape, by expectation-maximisation. Rows are runs.
    """
    weights = weights / weights.sum()
    _, sizes, axes = np.linalg.svd(np.sqrt(weights)[:, None] * errors, full_matrices=False)
    modes, size, noise = axes[:_MODES].T * sizes[:_MODES], 0.5, weights @ np.mean(errors**2, axis=1)
    for _ in range(300):
        factors = np.concatenate(
            [size * templates[..., None], np.broadcast_to(modes, (len(errors), *modes.shape))], axis=2
        )
        spread = np.linalg.inv(np.eye(1 + _MODES) + factors.mT @ factors / noise)
        amplitudes = (spread @ factors.mT @ errors[..., None])[..., 0] / noise
        moments = spread + amplitudes[:, :, None] * amplitudes[:, None]
        missed = errors - (factors @ amplitudes[..., None])[..., 0]
        noise = weights @ np.mean(missed**2 + np.sum(factors @ spread * factors, axis=2), axis=1)
        cross = (weights * errors.T) @ amplitudes[:, 1:] - size * (weights * templates.T) @ moments[:, 0, 1:]
        modes = cross @ np.linalg.inv(np.tensordot(weights, moments[:, 1:, 1:], 1))
        size *= np.sqrt(weights @ moments[:, 0, 0])
    axes, sizes, _ = np.linalg.svd(modes, full_matrices=False)
    return float(size), axes * sizes * np.sign(axes.sum(axis=0))


def back_reaction(runs: Sequence[RunFit], upturn: Array) -> tuple[BackReaction, float]:
    """Also the error of the expansion. It and the modes describe the regression's errors on suites left out."""
    mean, expansion = _regress(runs)
    errors = []
    for run in runs:
        others_mean, others_expansion = _regress([other for other in runs if other.suite != run.suite])
        errors.append(run.ln_back_reaction - others_mean - np.outer(run.lost_gas**2, others_expansion))  # type: ignore[arg-type]
    templates, weights = np.array([np.outer(run.lost_gas**2, expansion) for run in runs]), _weights(runs)  # type: ignore[arg-type]
    # In units of each wavenumber's own error, so that the modes serve large scales as well as small.
    unit = np.sqrt(np.average(np.square(errors), axis=0, weights=weights).mean(axis=0))
    size, modes = _factors(
        (errors / unit).reshape(len(runs), -1), (templates / unit).reshape(len(runs), -1), weights
    )
    tables = np.array(
        [mean, np.broadcast_to(expansion, mean.shape), *(modes.T.reshape(-1, *mean.shape) * unit)]
    )
    mean, expansion, *modes_on_grid = KNOTS.resample(1 + tables, GRID.k_h_per_Mpc, GRID.z) - 1
    return BackReaction(mean, expansion[0], upturn, np.stack(modes_on_grid, axis=-1)), size


def build_model(
    fits: Fits, *, name: str, leave_out: Collection[str] = (), record: dict[str, Any] | None = None
) -> GasModel:
    """The model whose prior and back-reaction know every suite but those of `leave_out`."""
    runs = [run for run in fits.runs if run.suite not in leave_out]
    reaction, expansion_error = back_reaction(runs, fits.upturn)
    if BARYONIFICATION not in leave_out:
        # Many sets of parameters fit one such universe about as well. The simulations' prior chooses among them.
        prior = feedback_prior(runs)
        universes = baryonification.universes(_UNIVERSES, compute_cosmology(), fits.halo_model.gas_shape)
        runs += [fit_run("", BARYONIFICATION, errors, *prior) for errors in universes]
    mean, sigma = feedback_prior(runs)
    z, k, measured = flamingo.measured_response()
    by_name = {run.name: run.feedback for run in fits.runs}
    return GasModel(
        name=name,
        record=(record or {}) | {"suites": list(dict.fromkeys(run.suite for run in runs))},
        cosmology=compute_cosmology(),
        simulations=Simulations(tuple(measured), RGrid(z, k), np.array(list(measured.values()))),
        halo_model=fits.halo_model,
        power_error=fits.power_error,
        feedback_mean=mean,
        feedback_sigma=sigma,
        back_reaction=reaction,
        expansion_error=expansion_error,
        run_feedback=np.array([by_name[name] for name in measured]),
    )
