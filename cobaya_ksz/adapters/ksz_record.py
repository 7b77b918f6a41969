"""What `report` needs of the kSZ data and their model, kept beside a chain."""

import numpy as np
from cobaya import mpi
from cobaya.sampler import Minimizer, Sampler

from cobaya_ksz.adapters.parameters import RSource
from cobaya_ksz.chains.columns import R_GRID, KSZRecord
from cobaya_ksz.stored.posterior import StoredPosterior

_PRIOR_DRAWS = 1000


def save_ksz_record(sampler: Sampler, source: RSource) -> None:
    """Write it beside the output of a sampler that makes a chain."""
    if sampler.output and mpi.is_main_process() and not isinstance(sampler, Minimizer):
        _record(source).save(KSZRecord.path(sampler.output.add_suffix("", separator="")))


def _record(source: RSource) -> KSZRecord:
    rng = np.random.default_rng(0)
    if isinstance(source, StoredPosterior):
        prior_R = np.exp(source.prior(rng.standard_normal((_PRIOR_DRAWS, source.prior.size))))
        return KSZRecord(source.z, 0, 0, prior_R.astype(np.float32), source.simulated_R)
    fiducial, runs, grid = source.in_cosmology(), source.model.simulations, (R_GRID.k_h_per_Mpc, R_GRID.z)
    problem = fiducial.problem
    return KSZRecord(
        z=source.z,
        points=len(problem.data),
        galaxy_points=int(np.count_nonzero(problem.residuals(source.start.mean).galaxies)),
        prior_R=fiducial.R(problem.to_theta(problem.draw_prior(_PRIOR_DRAWS, rng)), *grid).astype(np.float32),
        simulated_R=runs.grid.resample(runs.R, *grid),
    )
