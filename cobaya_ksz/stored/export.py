"""From an analysis to a stored posterior: fit it across cosmologies, on all cores, and check it on others."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, cpu_count, delayed
from tqdm import tqdm

from cobaya_ksz import __version__
from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import CosmologyError, InputError
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.inference.prediction import Prediction
from cobaya_ksz.models.gas.ratio import GRID
from cobaya_ksz.physics.cosmology import Cosmology, CosmologyParameters, compute_cosmology
from cobaya_ksz.stored.check import Band, R_on_grid, band_errors, check_notes, direct_band, stored_band
from cobaya_ksz.stored.copula import Summary, score_modes
from cobaya_ksz.stored.cosmologies import CosmologyRange, Limits, describe_cosmology
from cobaya_ksz.stored.posterior import CosmologyFits, StoredPosterior
from cobaya_ksz.stored.reweighting import Anchor, Pool, anchor_widening, fit_anchor, ln_densities

_COSMOLOGIES, _SAMPLES = (24, 1000), (200, 100_000)
_ANCHORS_AT_ONCE = 4
# In effective samples. A cosmology with fewer than the first gets a fit of its own, and with fewer than the second it
# has failed. The regression averages over neighbours, so each of the far ones needs few.
_POOR, _FAILED = 100, 25
_CHECKS, _CHECK_SAMPLES, _SUMMARY_ROWS = 6, 2000, 4000


class _Place(NamedTuple):
    """A cosmology, and the posterior's peak there in unit normals. That is None if the model fails there."""

    cosmology: Cosmology
    peak: Array | None


@dataclass(frozen=True, eq=False)
class _Jobs:
    """What is done for one cosmology at a time, in the worker processes."""

    analysis: Analysis
    widening: float
    seed: int

    def place(self, parameters: CosmologyParameters) -> _Place | None:
        try:
            return self.place_in(compute_cosmology(parameters, coarse=True))
        except CosmologyError:
            return None  # what CAMB cannot compute, no host will ask for

    def place_in(self, cosmology: Cosmology) -> _Place:
        try:
            prediction = self.analysis.in_cosmology(cosmology)
            # Samples that are moved along with the peak could leave a part of a constrained posterior empty.
            problem = prediction.problem
            return _Place(cosmology, np.zeros(problem.size) if problem.is_constrained else prediction.peak.x)
        except CosmologyError:
            return _Place(cosmology, None)

    def anchor(self, index: int, place: Any) -> Anchor | None:
        widened = self._prediction(place).problem.with_errors_times(self.widening)
        return fit_anchor(index, widened, place.peak, np.random.default_rng([self.seed, 0, index]))

    def densities(self, offsets: Array, place: _Place) -> Array:
        return ln_densities(self._prediction(place).problem, offsets + place.peak, self.widening)

    def summary(self, offsets: Array, place: _Place) -> Summary:
        return _summary(self._prediction(place), offsets + place.peak)

    def band(self, samples: int, number: int, place: _Place) -> Band | None:
        return direct_band(self._prediction(place), samples, np.random.default_rng([self.seed, 1, number]))

    def _prediction(self, place: _Place) -> Prediction:
        return self.analysis.in_cosmology(place.cosmology)


def _summary(prediction: Prediction, x: Array) -> Summary:
    return Summary.of(R_on_grid(prediction, x))


@dataclass(frozen=True)
class _Workers:
    count: int
    progress: bool

    def map(
        self, label: str, job: Callable[..., Any], arguments: Iterable[Sequence[Any]], total: int
    ) -> list[Any]:
        """`job(*each)` for each of the arguments, in order, under a progress bar."""
        results = Parallel(self.count, return_as="generator")(delayed(job)(*each) for each in arguments)
        return list(tqdm(results, label, total, disable=not self.progress))


def export_posterior(
    analysis: Analysis,
    *,
    name: str = "posterior",
    limits: Limits | None = None,
    cosmologies: int = 96,
    samples: int = 2000,
    seed: int = 0,
    cores: int | None = None,
    progress: bool = False,
) -> StoredPosterior:
    """Fit an analysis across cosmologies, and check the result against direct fits in others.

    :param analysis: The data and the model, as `Analysis.from_files` gives them.
    :param name: What logs will call the posterior.
    :param limits: The lowest and highest values of some quantities, such as `{"Omega_m": (0.2, 0.4)}`.
    :param cosmologies: How many cosmologies to fit in.
    :param samples: The effective number of samples that a typical cosmology must have.
    :param seed: Of all random numbers.
    :param cores: How many processes to run. None is all that the machine gives.
    :param progress: Whether to show progress bars.
    """
    for option, value, (low, high) in (
        ("cosmologies", cosmologies, _COSMOLOGIES),
        ("samples", samples, _SAMPLES),
    ):
        if not low <= value <= high:
            raise InputError(f"{option} is {value}. Ask for {low} to {high}.")
    wanted, fiducial = CosmologyRange.with_limits(limits or {}), analysis.in_cosmology()
    spread = wanted.spread(cosmologies, 2 * seed) + wanted.spread(_CHECKS, 2 * seed + 1)
    notes = analysis.notes()  # first, since it refuses data whose fit does not converge
    jobs, workers = _Jobs(analysis, anchor_widening(fiducial), seed), _Workers(cores or cpu_count(), progress)
    places = workers.map("Cosmologies", jobs.place, zip(spread), len(spread))
    fitted, left_out = ([each for each in part if each] for part in (places[:-_CHECKS], places[-_CHECKS:]))
    sound = [each for each in fitted if each.peak is not None]
    # The fiducial cosmology comes last. It is the origin of the evidence, and may lie outside the range.
    pool = _pooled(jobs, workers, [*sound, jobs.place_in(fiducial.cosmology)], samples)
    good = np.flatnonzero(pool.effective_samples[:-1] >= _FAILED).tolist()
    if len(good) < max(len(fitted) // 2, 2 * _COSMOLOGIES[0] // 3):
        raise InputError(
            f"The fit failed in {len(fitted) - len(good)} of {len(fitted)} cosmologies. Check the data with "
            "`cobaya-ksz fit`, and narrow the range of cosmologies with --range."
        )
    rows = ((pool.offsets(index, max(_SUMMARY_ROWS, 2 * samples)), sound[index]) for index in good)
    summaries = workers.map("Samples of R", jobs.summary, rows, len(good))
    described = [describe_cosmology(sound[index].cosmology) for index in good]
    failed = {each.cosmology for each in fitted} - {sound[index].cosmology for index in good}
    held = wanted.without(
        [describe_cosmology(each.cosmology) for each in fitted if each.cosmology in failed], described
    )
    ln_evidences = None
    if pool.anchors[0].ln_evidence is not None:
        ln_evidences = pool.ln_evidences[good] - pool.ln_evidences[-1]
    runs = analysis.model.simulations
    prior = _summary(fiducial, fiducial.problem.draw_prior(_SUMMARY_ROWS, np.random.default_rng(seed)))
    stored = StoredPosterior(
        name=name,
        z=analysis.z,
        range=held,
        notes=notes,
        record={
            "version": __version__,
            "data": analysis.layout.names,
            "model": analysis.model.description,
            "analysis_fingerprint": analysis.fingerprint,
            "cosmologies": len(good),
            "anchors": len(pool.anchors),
            "effective_samples": float(np.median(pool.effective_samples)),
        },
        fits=CosmologyFits.fit(described, summaries, ln_evidences),
        prior=prior.copula(score_modes(prior.covariance)),
        simulated_R=runs.grid.resample(runs.R, GRID.k_h_per_Mpc, GRID.z),
    )
    return _checked(stored, jobs, workers, left_out)


def _pooled(jobs: _Jobs, workers: _Workers, places: list[_Place], samples: int) -> Pool:
    """Add anchors where samples are fewest, until the median cosmology has enough and none has very few.

    No cosmology is fitted twice. A second fit would seldom help, and this bounds the time.
    """
    pool, waiting = Pool(len(places)), list(range(len(places)))
    while waiting and len(places) - len(waiting) - len(pool.anchors) < len(places) / 2:
        waiting.sort(key=lambda index: pool.effective_samples[index])
        poor = int(np.sum(pool.effective_samples[waiting] < _POOR))
        lacking = poor if np.median(pool.effective_samples) >= samples else max(poor, len(waiting) // 2, 1)
        if not lacking:
            break
        # The poorest cosmology, and others that are unlike it since they are less poor.
        chosen = sorted({waiting[number * lacking // _ANCHORS_AT_ONCE] for number in range(_ANCHORS_AT_ONCE)})
        done, waiting = len(places) - len(waiting), [index for index in waiting if index not in chosen]
        rows = [(index, places[index]) for index in chosen]
        anchors = workers.map(f"Fits {done + 1} to {done + len(rows)}", jobs.anchor, rows, len(rows))
        if anchors := [each for each in anchors if each]:
            job = partial(jobs.densities, np.concatenate([each.offsets for each in anchors]))
            pool.add(anchors, workers.map("Their weights", job, zip(places), len(places)))
    return pool


def _checked(
    stored: StoredPosterior, jobs: _Jobs, workers: _Workers, places: list[_Place]
) -> StoredPosterior:
    """The same posterior, with the result of its check in its record and, if that is poor, in its notes."""
    places = [
        each
        for each in places
        if each.peak is not None and stored.range.holds(describe_cosmology(each.cosmology))
    ]
    bands = workers.map("Checks", partial(jobs.band, _CHECK_SAMPLES), enumerate(places), len(places))
    pairs = [(place, band) for place, band in zip(places, bands, strict=True) if band]
    if not pairs:
        return replace(
            stored, notes=[*stored.notes, "No direct fit converged, so this posterior is unchecked."]
        )
    ours = [stored_band(stored, place.cosmology) for place, _ in pairs]
    errors = band_errors(ours, [band for _, band in pairs])
    record = stored.record | {"check": errors, "checked_cosmologies": len(pairs)}
    return replace(stored, record=record, notes=stored.notes + check_notes(errors))
