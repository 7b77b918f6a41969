"""What `report` needs of the kSZ data and their model, kept beside a chain."""

import numpy as np
from cobaya import mpi
from cobaya.sampler import Minimizer, Sampler

from cobaya_ksz.chains.columns import R_GRID, KSZRecord
from cobaya_ksz.inference.analysis import Analysis

_PRIOR_DRAWS = 1000


def save_ksz_record(sampler: Sampler, analysis: Analysis) -> None:
    """Write it beside the output of a sampler that makes a chain."""
    if not (sampler.output and mpi.is_main_process()) or isinstance(sampler, Minimizer):
        return
    fiducial, runs, grid = analysis.in_cosmology(), analysis.model.simulations, (R_GRID.k_h_per_Mpc, R_GRID.z)
    problem = fiducial.problem
    prior = problem.to_theta(problem.draw_prior(_PRIOR_DRAWS, np.random.default_rng(0)))
    KSZRecord(
        z=analysis.z,
        points=len(problem.data),
        galaxy_points=int(np.count_nonzero(problem.residuals(analysis.start.mean).galaxies)),
        prior_R=fiducial.R(prior, *grid).astype(np.float32),
        simulated_R=runs.grid.resample(runs.R, *grid),
    ).save(KSZRecord.path(sampler.output.add_suffix("", separator="")))
