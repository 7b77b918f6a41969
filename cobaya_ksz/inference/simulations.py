"""How the data and their R stand to the named simulations."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.fitting import Minimum
from cobaya_ksz.inference.problem import Problem
from cobaya_ksz.models.gas.priors import suppression_parameters
from cobaya_ksz.models.interface import JointNormal, Model
from cobaya_ksz.physics.gas import Feedback


@dataclass(frozen=True)
class SimulationFit:
    """The data against the gas model with one run's feedback, and all other parameters at their best.

    The feedback may move as far as the run's tables leave it open. `chi2` is of the data, and `nuisance_chi2` is what
    that and the other parameters cost. `delta_chi2` is how far their sum lies above the same sum with free feedback.
    """

    name: str
    chi2: float
    nuisance_chi2: float
    delta_chi2: float


def fit_simulations(problem: Problem, peak: Minimum, runs: Mapping[str, JointNormal]) -> list[SimulationFit]:
    """`problem` is that of a gas model, `peak` its own, and `runs` what is known of each run's parameters."""
    fits, count, feedback = [], problem.model.n_suppression, peak.x[: len(Feedback._fields)]
    free = peak.chi2 - float(feedback @ feedback)
    for name, known in runs.items():
        fixed = problem.with_priors([*suppression_parameters(known), *problem.model.parameters[count:]])
        best = fixed.peak(np.r_[np.zeros(count), peak.x[count:]], tolerance=0.02)
        chi2 = float(np.sum(best.residuals[: len(problem.data)] ** 2))
        fits.append(SimulationFit(name, chi2, best.chi2 - chi2, best.chi2 - free))
    return fits


def simulated_R(model: Model, k_h_per_Mpc: Array, z: float) -> Array:
    """R of the runs behind a model. Shape (run, k)."""
    return model.simulations.grid.resample(model.simulations.R, k_h_per_Mpc, z)[:, 0]


def beyond_simulations(model: Model, R_k1: Array, z: float) -> float:
    """The share of samples of R(1 h/Mpc) outside the range of the simulated runs."""
    runs = simulated_R(model, np.ones(1), z)
    return float(np.mean((R_k1 < runs.min()) | (R_k1 > runs.max())))
