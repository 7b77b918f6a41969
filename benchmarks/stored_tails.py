"""A stored posterior against the full likelihood of its data, where mock LSST shear pulls R into either tail.

Both joint posteriors are double sums, over draws of cosmology and alignments, and over a pool of samples of R. For the
full likelihood, the pool holds samples of the gas model itself, weighted by Eq. 23. The weights are normalised in each
cosmology, which divides out the evidence. Each sample's ln weight and R are computed in about 40 cosmologies, and
interpolated between them by a quadratic of its own. So no form is assumed for the distribution of R.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import ndtr, ndtri, softmax
from scipy.stats import multivariate_t

from cobaya_ksz.cli.forecast_s8 import LSST_SURVEY
from cobaya_ksz.forecast.survey import load_survey
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.inference.sampler import sample
from cobaya_ksz.models.gas.ratio import GRID
from cobaya_ksz.models.unit_normals import UnitNormals
from cobaya_ksz.physics.cosmology import CosmologyParameters
from cobaya_ksz.s8_forecast.emulator import MockFit, REffect, RModel, ShearEmulator
from cobaya_ksz.s8_forecast.shear_mock import write_shear
from cobaya_ksz.s8_forecast.spectra import Cosmologies, Spectra
from cobaya_ksz.stored.cosmologies import describe_cosmology
from cobaya_ksz.stored.posterior_file import load_posterior
from cobaya_ksz.stored.reweighting import clipped

SHEAR_Z, K_H_PER_MPC = 0.4, (1, 5)
NAMES = ("S8", "Omega_m", "R(1 h/Mpc)", "R(5 h/Mpc)")
SCORES = np.linspace(-3, 3, 13)


def depth(R: np.ndarray) -> np.ndarray:
    """The one number by which the tails are defined: R at 2 h/Mpc, where shear sees it best."""
    return GRID.resample(R, 2, SHEAR_Z)[:, 0, 0]


@dataclass(frozen=True)
class Source:
    """A posterior on R: `at(spectra, x)` gives chi2 and the tables of R, for rows of `size` unit normals."""

    size: int
    blocks: list[np.ndarray]
    at: Callable[[Spectra, np.ndarray], tuple[np.ndarray, np.ndarray]]
    peak: Callable[[Spectra], np.ndarray]
    truth: Spectra
    quantiles: np.ndarray | None = None  # of `depth`, at `SCORES`. With them, samples crowd into the tails

    def chi2(self, x: np.ndarray) -> np.ndarray:
        chi2, R = self.at(self.truth, x)
        boost = 0 if self.quantiles is None else np.interp(depth(R), self.quantiles, 0.8 * SCORES**2)
        return np.nan_to_num(chi2 - boost, nan=np.inf, posinf=np.inf)

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((count, self.size))


@dataclass(frozen=True)
class Pool:
    """Each sample's polynomial in cosmology, of shape (term, sample, ...): for its ln weight and its table of R."""

    ln_weight: np.ndarray
    R: np.ndarray

    @staticmethod
    def build(source: Source, cosmologies: Cosmologies, count: int, rng: np.random.Generator) -> "Pool":
        plain = sample(source, 1000, rng).x
        quantiles = np.quantile(depth(source.at(source.truth, plain)[1]), ndtr(SCORES))
        draws = sample(replace(source, quantiles=quantiles), count, rng)
        assert draws.converged
        # The samples move with the posterior's peak, which keeps their weights even. Any such shift is exact.
        some = cosmologies.thinned()
        slopes = some.fit(np.array([source.peak(each) for each in some.examples]), 1)[1:]

        def evaluated(spectra: Spectra) -> np.ndarray:
            x = draws.x + np.log(spectra.values / cosmologies.truth.values) @ slopes
            chi2, R = source.at(spectra, x)
            ln_weight = (draws.chi2 + np.vecdot(draws.x, draws.x) - chi2 - np.vecdot(x, x)) / 2
            return np.column_stack([ln_weight, R.reshape(count, -1)]).astype(np.float32)

        inverse = np.linalg.pinv(some.terms(np.array([each.values for each in some.examples]), 2))
        fitted = np.tensordot(inverse.astype(np.float32), [evaluated(each) for each in some.examples], 1)
        fitted = fitted[:, np.isfinite(fitted).all(axis=(0, 2))]
        return Pool(fitted[..., 0], fitted[..., 1:].reshape(*fitted.shape[:2], len(GRID.z), -1))


def joint_moments(
    pool: Pool, fit: MockFit, theta: np.ndarray, ln_weights: np.ndarray
) -> tuple[np.ndarray, str]:
    """The mean and the error of `NAMES`, from weighted rows of cosmology and alignments. Also a line on the sums."""
    emulator, effect = fit.emulator, fit.effect
    terms = emulator.cosmologies.terms(theta[:, :5], 2).astype(np.float32)
    constant = np.eye(len(pool.R), 1)[..., None]  # only the first term of a polynomial holds an offset
    amplitudes = effect.of_tables(pool.R) - (1 - constant) * effect.of_tables(0 * emulator.R)
    summaries = np.einsum("tszk,azk->tsa", pool.R, _summary_weights(), optimize=True)
    columns = np.concatenate([pool.ln_weight[..., None], summaries, amplitudes], axis=-1, dtype=np.float32)
    columns = np.ascontiguousarray(columns.swapaxes(1, 2)).reshape(len(columns), -1)
    sums, by_sample, by_row = np.zeros((2, len(NAMES))), np.zeros(pool.R.shape[1]), np.zeros(len(theta))
    pull = 0.0
    for rows in np.array_split(np.arange(len(theta)), len(theta) // 32):
        lensing = emulator.with_true_R(theta[rows, :5], theta[rows, 5:])
        tables = (terms[rows] @ columns).reshape(len(rows), -1, len(by_sample))
        for row, model, table in zip(rows, lensing, tables, strict=True):
            (*R, deep), y = table[1:4], table[4:]
            offset, slopes = (model - fit.data) @ fit.whiten, (model * effect.modes) @ fit.whiten
            chi2 = offset @ offset + 2 * (slopes @ offset) @ y + np.sum(y * (slopes @ slopes.T @ y), axis=0)
            # In a far cosmology, one stray sample's quadratic could otherwise take all the weight.
            before = softmax(clipped(table[0]))
            weights = before * np.exp(ln_weights[row] - chi2 / 2)
            by_sample += weights
            by_row[row] = total = weights.sum()
            sums += [
                [total * theta[row, 0] ** n, total * theta[row, 2] ** n, *(weights @ each**n for each in R)]
                for n in (1, 2)
            ]
            pull += total * ndtri(
                np.clip(before @ (deep < weights @ deep / (total + 1e-300)), 1e-6, 1 - 1e-6)
            )
    mean, square = sums / by_row.sum()
    effective = [each.sum() ** 2 / (each @ each) for each in (by_row, by_sample)]
    line = f"R lies at {pull / by_row.sum():+.1f} sigma of the kSZ posterior. "
    line += "The sums have {:.0f} effective cosmologies, and {:.0f} effective samples of R.".format(
        *effective
    )
    return np.array([mean, np.sqrt(square - mean**2)]), line


def _summary_weights() -> np.ndarray:
    """R at `K_H_PER_MPC` and the `depth`, as weights on a table. Shape (3, z, k)."""
    shape = len(GRID.z), len(GRID.k_h_per_Mpc)
    units = 1 + np.eye(np.prod(shape)).reshape(-1, *shape)
    return (GRID.resample(units, (*K_H_PER_MPC, 2), SHEAR_Z)[:, 0] - 1).T.reshape(-1, *shape)


def sources(analysis: Analysis, name: str, truth: Spectra) -> tuple[Source, Source, RModel]:
    """The full likelihood, the stored posterior, and the latter as the emulator takes it."""
    posterior = load_posterior(name)
    stored = RModel(
        posterior.parameters,
        lambda at: partial(posterior.in_cosmology(at.cosmology).R, k_h_per_Mpc=GRID.k_h_per_Mpc, z=GRID.z),
    )
    size, fiducial = len(stored.parameters), analysis.in_cosmology(truth.cosmology)

    def direct(spectra: Spectra, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        prediction = fiducial if spectra is truth else analysis.in_cosmology(spectra.cosmology)
        problem = prediction.problem
        with np.errstate(all="ignore"):
            return problem.chi2(x), prediction.R(problem.to_theta(x), GRID.k_h_per_Mpc, GRID.z)

    def peak(spectra: Spectra) -> np.ndarray:
        return analysis.in_cosmology(spectra.cosmology).peak.x

    return (
        Source(fiducial.problem.size, fiducial.problem.blocks, direct, peak, truth),
        Source(
            size,
            [np.arange(size)],
            lambda at, u: (np.zeros(len(u)), stored.tables(at)(u)),
            lambda _: np.zeros(size),
            truth,
        ),
        stored,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", nargs="+", type=Path, help="the files behind the stored posterior")
    parser.add_argument("--posterior", default="desi_act")
    parser.add_argument("--samples", type=int, default=40_000, help="in each pool")
    parser.add_argument(
        "--tails",
        type=float,
        nargs="+",
        default=[0.0003, 0.02, 0.98, 0.998],
        help="the quantiles of R beyond which the truth lies",
    )
    arguments, survey, rng = parser.parse_args(), load_survey(LSST_SURVEY).shear, np.random.default_rng(0)
    cosmologies = Cosmologies.around(
        CosmologyParameters(sigma8=0.807), vars(survey.priors), survey.k_max_per_Mpc
    )
    analysis, held = Analysis.from_files(arguments.measurements), load_posterior(arguments.posterior).range
    inside = [each for each in cosmologies.examples if held.holds(describe_cosmology(each.cosmology))]
    cosmologies = replace(cosmologies, examples=inside)
    *both, stored = sources(analysis, arguments.posterior, cosmologies.truth)
    pools = [Pool.build(each, cosmologies, arguments.samples, rng) for each in both]
    # The true R is the mean of the gas model's samples in the last part of a tail, in the true cosmology.
    order = np.argsort(depth(pools[0].R[0]))
    R, weights = pools[0].R[0, order], softmax(pools[0].ln_weight[0, order].astype(float))
    for share in arguments.tails:
        side, tail = (
            ("strong", weights.cumsum() < share) if share < 0.5 else ("weak", weights.cumsum() > share)
        )
        true_R = np.average(R[tail], axis=0, weights=weights[tail])
        with TemporaryDirectory() as folder:
            shear = write_shear(survey, cosmologies.truth, true_R, Path(folder, "shear.fits"))
        emulator = ShearEmulator(shear, cosmologies, true_R)
        # Cosmology and alignments are drawn from a Student's t around the stored posterior's own joint fit.
        rough = MockFit(emulator, REffect(emulator, stored), emulator.data)
        x = sample(rough, 2000, rng).x[:, :7]
        proposal = multivariate_t(x.mean(axis=0), 1.1 * np.cov(x.T), df=10, seed=rng)
        x = proposal.rvs(4000)
        theta, ln_weights = UnitNormals(rough.parameters[:7])(x), -np.vecdot(x, x) / 2 - proposal.logpdf(x)
        fit = replace(rough, effect=REffect(emulator, RModel.from_prior(analysis.model)))
        (full, line), (ours, _) = (joint_moments(each, fit, theta, ln_weights) for each in pools)
        print(f"\nIn the tail of {side} feedback. {line}\n")
        print("| | full likelihood | stored | difference | ratio of errors |\n|---|---|---|---|---|")
        for name, (mean, error), (other, width) in zip(NAMES, full.T, ours.T, strict=True):
            values = f"{mean:.4f} ± {error:.4f} | {other:.4f} ± {width:.4f}"
            print(f"| {name} | {values} | {(other - mean) / error:+.2f}σ | {width / error:.2f} |", flush=True)


if __name__ == "__main__":
    main()
