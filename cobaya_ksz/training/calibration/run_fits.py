"""The gas model fitted to each run's gas alone, and what that leaves of its R, from which B's tables are made."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.fitting import minimise
from cobaya_ksz.models.gas.halo_model import HaloModel
from cobaya_ksz.models.gas.ratio import GRID, lost_gas
from cobaya_ksz.physics import flamingo
from cobaya_ksz.physics.cosmology import compute_cosmology
from cobaya_ksz.physics.gas import Feedback
from cobaya_ksz.physics.halos import Halos, halos_at
from cobaya_ksz.physics.interpolation import RGrid
from cobaya_ksz.physics.suppression import BaryonClustering, total_over_dark
from cobaya_ksz.simulations.likelihood import in_box
from cobaya_ksz.simulations.tables import Measured
from cobaya_ksz.training.calibration.fits_file import KNOTS, Fits, RunFit
from cobaya_ksz.training.calibration.halo_spectra import fit_halo_shape, read_halo_spectra
from cobaya_ksz.training.calibration.run_spheres import ApertureErrors, RunSpheres, fit_stars

Errors = Callable[[Array], Array]  # from feedback of shape (parameter, n) to residuals of shape (datum, n)

# A loose prior for the fit to one run, which only decides what the run's own tables leave open. Its centre has no
# evolution, and lengths in proportion to the halo's radius.
LOOSE_MEAN = np.array(Feedback(0, 0, 0, 0.5, 0, 0, 12.3, -1, 0, 0))
LOOSE_SIGMA = np.array(Feedback(3.5, 2, 0.7, 1, 1 / 3, 1, 0.7, 1, 1 / 3, 0.7))
# What a fit may miss: about twice its rms, since neighbouring points err alike.
_GAS_ERROR, _CLUSTERING_ERROR, _EARLY_CLUSTERING_ERROR, _EARLY_R_ERROR = 0.05, 0.02, 0.04, 0.01
LATE_Z = 1.0  # FLAMINGO's gas tables end here, and kSZ samples soon after


@dataclass(frozen=True, eq=False)
class Simulation:
    """One hydrodynamical run, and its measurements against the gas model."""

    name: str
    suite: str
    model: HaloModel
    halos: Halos  # at the redshifts of `grid`
    grid: RGrid
    R: Array
    apertures: RunSpheres | None = None  # FLAMINGO's gas...
    baryon_clustering: Array | None = None  # ...or that of another suite, on `grid`

    @cached_property
    def _clustering(self) -> BaryonClustering:
        return self.model.baryon_clustering(self.halos, self.grid.k_h_per_Mpc)

    @cached_property
    def aperture_errors(self) -> ApertureErrors:
        """The misfit to this run's tables of gas in apertures, which it must have."""
        assert self.apertures is not None
        return ApertureErrors(self.apertures, self.model.gas_shape)

    def total_over_dark(self, feedback: Array) -> Array:
        """[1 + f_b (x_b - 1)]^2 for this feedback: R without the back-reaction."""
        return total_over_dark(self._clustering(feedback), self.halos.cosmology.baryon_fraction)

    def late_gas_errors(self, feedback: Array) -> Array:
        """Against the run's gas at z <= 1. They know nothing of its R."""
        if self.baryon_clustering is None:
            return self.aperture_errors(feedback) / _GAS_ERROR
        errors = (self._clustering(feedback) - self.baryon_clustering[..., None])[self.grid.z <= LATE_Z]
        return errors.reshape(-1, feedback.shape[1]) / _CLUSTERING_ERROR

    def errors(self, feedback: Array) -> Array:
        """Those, and the evolution to z = 3: against x_b, or else against R where B is still near 1."""
        early, k = self.grid.z > LATE_Z, self.grid.k_h_per_Mpc
        if self.baryon_clustering is None:
            errors = (self.total_over_dark(feedback) - self.R[..., None])[early][
                :, (k > 0.3) & (k < 3.2)
            ] / _EARLY_R_ERROR
        else:
            errors = (self._clustering(feedback) - self.baryon_clustering[..., None])[
                early
            ] / _EARLY_CLUSTERING_ERROR
        return np.concatenate([self.late_gas_errors(feedback), errors.reshape(-1, feedback.shape[1])])

    def ln_back_reaction(self, feedback: Array) -> tuple[Array, Array]:
        """ln(R / model) as a least-squares spline on `KNOTS`, and what that leaves on `grid`."""
        ratio = np.log(self.R / self.total_over_dark(feedback[:, None])[..., 0])
        k, count = self.grid.k_h_per_Mpc, KNOTS.z.size * KNOTS.k_h_per_Mpc.size
        basis = KNOTS.resample(1 + np.eye(count).reshape(count, len(KNOTS.z), -1), k, self.grid.z) - 1
        inside = k <= KNOTS.k_h_per_Mpc[-1] * 1.001
        knots = np.linalg.lstsq(basis[..., inside].reshape(count, -1).T, ratio[:, inside].ravel())[0]
        return knots.reshape(len(KNOTS.z), -1), ratio - np.tensordot(knots, basis, 1)


def gas_simulations(model: HaloModel, measured: Sequence[Measured], folder: Path) -> Iterator[Simulation]:
    """FLAMINGO's nine feedback models, and the other runs, whose tables in `folder` must give x_b on a grid."""
    for each in measured:
        run, R, x_baryon = each.run, each.R, each.x_baryon
        grid, order = RGrid(np.unique(R.z), np.unique(R.k_h_per_Mpc)), np.lexsort([R.k_h_per_Mpc, R.z])
        shape = len(grid.z), len(grid.k_h_per_Mpc)
        if run.name in flamingo.runs():
            halos = halos_at(compute_cosmology(), grid.z)
            gas: tuple[RunSpheres | None, Array | None] = (
                RunSpheres.read(flamingo.runs()[run.name], model.halo_shape),
                None,
            )
        elif len(x_baryon.z) == len(R.z) == np.prod(shape) and set(KNOTS.z) <= set(grid.z):
            halos = in_box(halos_at(run.cosmology(), grid.z), run.box_Mpc_h)
            gas = None, x_baryon.value[order].reshape(shape)
        else:
            raise InputError(
                f"{folder}: `prior: wide` needs `x_baryon` and R of `{run.name}` on one grid, at z = 0, 1, 2 and 3. "
                "Add them, or use `prior: correlated`, which takes any run."
            )
        yield Simulation(run.name, run.suite, model, halos, grid, R.value[order].reshape(shape), *gas)


def fit_run(
    name: str, suite: str, errors: Errors, mean: Array = LOOSE_MEAN, sigma: Array = LOOSE_SIGMA
) -> RunFit:
    """The most probable feedback under a prior, and how far the run's tables set each parameter."""
    best = minimise(lambda x: errors((mean + sigma * x).T).T, np.zeros(len(mean)))
    return RunFit(name, suite, mean + sigma * best.x, 1 - np.diag(np.linalg.inv(best.precision)))


def fit_runs(measured: Sequence[Measured], folder: Path) -> Fits:
    """Fit the halo model's constants, then the gas of every run. `folder` is where their tables came from."""
    fiducial = compute_cosmology()
    halo_shape, matter_error = fit_halo_shape(read_halo_spectra(fiducial))
    stars = fit_stars(RunSpheres.read(flamingo.runs()[flamingo.FIDUCIAL_RUN], halo_shape))
    model, fits, upturns, gas_errors = HaloModel(halo_shape, stars), [], [], []
    for run in list(gas_simulations(model, measured, folder)):
        fit = fit_run(run.name, run.suite, run.errors)
        feedback, cosmology = fit.feedback, run.halos.cosmology
        knots, left = run.ln_back_reaction(feedback)
        x_b = model.baryon_clustering(halos_at(cosmology, KNOTS.z), GRID.k_h_per_Mpc)(feedback[:, None])
        ln_B = knots * fiducial.baryon_fraction / cosmology.baryon_fraction
        fits.append(replace(fit, lost_gas=lost_gas(x_b)[:, 0], ln_back_reaction=ln_B))
        if run.apertures:
            upturns.append(run.grid.resample(1 + left, GRID.k_h_per_Mpc, GRID.z) - 1)
            upturns[-1] /= np.exp(Feedback(*feedback).ln_stars)
            gas_errors.append(run.aperture_errors(feedback[:, None])[:-1])
    upturn = np.mean(upturns, axis=0) * (GRID.k_h_per_Mpc > KNOTS.k_h_per_Mpc[-1])
    return Fits(
        model, float(np.hypot(matter_error, np.sqrt(np.mean(np.square(gas_errors))))), upturn, tuple(fits)
    )
