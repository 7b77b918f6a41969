"""Measurements and a model, checked and ready to sample. Every adapter starts here."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from cobaya_ksz.arrays import Array
from cobaya_ksz.inference.checks import check_joint_covariance, check_signal
from cobaya_ksz.inference.diagnostics import data_slices, fit_notes, range_notes
from cobaya_ksz.inference.evidence import Evidence
from cobaya_ksz.inference.prediction import Prediction
from cobaya_ksz.inference.problem import Problem
from cobaya_ksz.inference.projection import projection
from cobaya_ksz.inference.sampler import Draws, sample
from cobaya_ksz.measurement import Bands, Measurement, MeasurementSet, load_measurements
from cobaya_ksz.measurement.groups import sample_groups, velocity_groups
from cobaya_ksz.models.interface import MODEL_ELL, BoundModel, Model, Parameter
from cobaya_ksz.models.model_file import load_model
from cobaya_ksz.models.sample import GalaxySample
from cobaya_ksz.models.unit_normals import UnitNormals
from cobaya_ksz.physics.cosmology import Cosmology

Measurements = str | Path | Measurement | Sequence[str | Path | Measurement]
_REFERENCE_SAMPLES = 2000


class Start(NamedTuple):
    """The posterior of kSZ alone in the fiducial cosmology, in the order of `Analysis.parameters`."""

    mean: Array
    covariance: Array


def _velocities(measurements: Sequence[Measurement]) -> tuple[list[Parameter], Array, Array]:
    """A parameter for each group, which is its first file's factor; and every file's as `offset + theta @ loading`."""
    groups, factors = velocity_groups(measurements), [each.velocity_factor for each in measurements]
    parameters, loading = [], np.zeros((len(groups), len(factors)))
    for row, group in enumerate(groups):
        first, (name, latex) = (
            factors[group[0]],
            ("", "f_v") if len(groups) == 1 else (f"_{row + 1}", f"f_{{v,{row + 1}}}"),
        )
        parameters.append(Parameter(f"ksz_velocity_factor{name}", latex, first.mean, first.sigma))
        loading[row, group] = [factors[index].sigma / first.sigma for index in group]
    return (
        parameters,
        [factor.mean for factor in factors] - np.array([p.mean for p in parameters]) @ loading,
        loading,
    )


class Analysis:
    """`samples` are the distinct galaxy samples. R depends on the first `n_suppression` of `parameters`."""

    def __init__(self, data: MeasurementSet, model: Model) -> None:
        self.data, self.measurements, self.model = data, data.measurements, model
        self.fingerprint = hashlib.sha256((data.fingerprint + model.fingerprint).encode()).hexdigest()
        groups = sample_groups(self.measurements)
        firsts = [self.measurements[group[0]] for group in groups]
        self.samples = [GalaxySample.build(each.path, each.galaxies, model.cosmology) for each in firsts]
        bound = model.bind(self.samples)
        sample_of = np.zeros(len(self.measurements), dtype=int)
        for index, group in enumerate(groups):
            sample_of[group] = index
        self.redshifts = np.array([each.z for each in self.samples])[sample_of]  # of each file
        self.z = float(np.mean([each.z for each in self.samples]))
        factors, *velocity = _velocities(self.measurements)
        self.parameters, self.n_suppression = (*bound.parameters, *factors), bound.n_suppression
        self._fiducial = Prediction(self, self._problem(bound, sample_of, *velocity), model.cosmology)

    @staticmethod
    def from_files(
        measurement: Measurements,
        model: str | Path | Model = "default",
        *,
        joint_covariance: str | Path | None = None,
        independent: bool = False,
    ) -> "Analysis":
        data = load_measurements(measurement, joint_covariance=joint_covariance, independent=independent)
        return Analysis(data, model if isinstance(model, Model) else load_model(model))

    def in_cosmology(self, cosmology: Cosmology | None = None) -> Prediction:
        """None is the model's fiducial cosmology. Keep the result. Raises `CosmologyError` if the model fails there."""
        return (
            self._fiducial if cosmology is None else Prediction(self, self._problem_in(cosmology), cosmology)
        )

    def _problem_in(self, cosmology: Cosmology) -> Problem:
        problem, z = self._fiducial.problem, self.redshifts
        model = problem.model.in_cosmology(cosmology)
        # Only true velocities bring in sigma_v twice. A stack or a reconstruction divides one out.
        once = [not (isinstance(m.binning, Bands) and m.exact_velocities) for m in self.measurements]
        velocity = (self.model.cosmology.sigma_v_km_s(z) / cosmology.sigma_v_km_s(z)) ** np.array(once)
        matrix = problem.projection * np.repeat(velocity, len(MODEL_ELL))[:, None]
        return replace(problem, model=model, projection=matrix)

    @cached_property
    def reference(self) -> Draws:
        """Samples in the fiducial cosmology, always the same ones. They take a few seconds."""
        return sample(self._fiducial.problem, _REFERENCE_SAMPLES, np.random.default_rng(0))

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self._problem_in, self.model.cosmology, self.reference, self.z)

    @cached_property
    def start(self) -> Start:
        """Where a chain should start, and how it should step."""
        theta = self._fiducial.problem.to_theta(self.reference.x)
        return Start(theta.mean(axis=0), np.cov(theta.T))

    def notes(self) -> list[str]:
        """What a user must know before quoting a result, from the fit in the fiducial cosmology."""
        prediction = self._fiducial
        R = prediction.R(prediction.problem.to_theta(self.reference.x), [1.0, 5.0], self.z)[:, 0]
        notes = fit_notes(self.data, prediction.problem, prediction.peak)
        return [*self.model.caveats, *notes, *range_notes(self.model, R, self.z)]

    def _problem(self, bound: BoundModel, sample_of: Array, offset: Array, loading: Array) -> Problem:
        measurements, size, rng = self.measurements, len(self.parameters), np.random.default_rng(0)
        sigma_v = self.model.cosmology.sigma_v_km_s(self.redshifts)
        matrix = block_diag(
            *(projection(each, float(sigma)) for each, sigma in zip(measurements, sigma_v, strict=True))
        )
        values = np.concatenate([each.data for each in measurements])
        plain = Problem(
            bound,
            UnitNormals(self.parameters),
            size,
            sample_of,
            offset,
            loading,
            matrix.T,
            values,
            np.eye(len(values)),
        )
        # Before the data are seen: the most probable galaxies, and a typical feedback.
        blind = plain.without_data()
        theta = plain.to_theta(blind.peak(blind.draw_prior(64, rng).mean(axis=0)).x)
        expected = theta[len(bound.parameters) :] @ loading + offset
        slopes = (
            matrix
            * (bound.spectra(theta[: len(bound.parameters)]).cl_bb[sample_of] * expected[:, None]).ravel()
        )
        for measurement, rows in zip(measurements, data_slices(self.data), strict=True):
            check_signal(measurement, slopes[rows].sum(axis=1))
        check_joint_covariance(self.data, slopes.sum(axis=1))
        covariance = self.data.covariance
        if bound.spectrum_covariance is not None:
            shared = slopes.reshape(len(values), len(measurements), -1).sum(axis=1)
            covariance = covariance + shared @ bound.spectrum_covariance @ shared.T
        cholesky = np.linalg.cholesky(covariance)
        whitened = np.ascontiguousarray(solve_triangular(cholesky, matrix, lower=True).T)
        return replace(
            plain, projection=whitened, data=solve_triangular(cholesky, values, lower=True), cholesky=cholesky
        )
