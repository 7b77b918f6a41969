"""Measurements and a model, checked and ready to sample. Every adapter starts here."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.inference.checks import check_signal
from cobaya_ksz.inference.data_model import DataModel
from cobaya_ksz.inference.diagnostics import data_slices, fit_notes, range_notes
from cobaya_ksz.inference.galaxies import describe_galaxies
from cobaya_ksz.inference.parameters import along_best_measured, list_parameters
from cobaya_ksz.inference.peak import Peak, find_peak
from cobaya_ksz.inference.prediction import Prediction
from cobaya_ksz.inference.projection import projection
from cobaya_ksz.inference.signal import BoxSignal, GaussianSignal, Signal
from cobaya_ksz.measurement import Bands, GalaxySpectrum, Measurement, MeasurementSet, load_measurements
from cobaya_ksz.models.model import DefaultModel, Model, PaperModel
from cobaya_ksz.models.model_file import load_model
from cobaya_ksz.models.response import baryon_fraction_ratio, error_growth
from cobaya_ksz.physics.cosmology import Cosmology

Measurements = str | Path | Measurement | Sequence[str | Path | Measurement]


class Analysis:
    def __init__(self, data: MeasurementSet, model: Model) -> None:
        self.data, self.measurements, self.model = data, data.measurements, model
        self.fingerprint = hashlib.sha256((data.fingerprint + model.fingerprint).encode()).hexdigest()
        if isinstance(model, PaperModel):
            self._require_paper_setup()
        self.galaxies = [describe_galaxies(measurement, model) for measurement in self.measurements]
        self.z = float(np.mean([sample.z for sample in self.galaxies]))
        self.projections = [
            projection(measurement, float(model.cosmology.sigma_v_km_s(sample.z))) * sample.depth_factor
            for measurement, sample in zip(self.measurements, self.galaxies, strict=True)
        ]
        data_model = self._data_model()
        expected = data_model.model(data_model.draw_prior(64, np.random.default_rng(0)).mean(axis=0))
        for measurement, rows in zip(self.measurements, data_slices(data), strict=True):
            check_signal(measurement, expected[rows])
        peak = find_peak(data_model)
        self.parameters = list_parameters(data_model, peak, self.measurements)
        loc, scale = np.transpose([(parameter.loc, parameter.scale) for parameter in self.parameters])
        grid = model.basis.on_grid([1.0, 5.0], self.z)[:, 0]
        self._fiducial = Prediction(
            data_model, peak, model.basis, loc.copy(), scale.copy(), grid, model.cosmology.h
        )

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

    def require_all_redshifts(self) -> None:
        if isinstance(self.model, PaperModel):
            raise InputError(
                f"model: '{self.model.name}' follows the paper and gives R at the galaxies' redshift only, but a "
                "shear likelihood needs every redshift. Use `model: default`."
            )

    def in_cosmology(self, cosmology: Cosmology | None = None) -> Prediction:
        """None is the model's fiducial cosmology. Any other costs a fit: keep the result."""
        model, fiducial = self.model, self.model.cosmology
        if cosmology is None:
            return self._fiducial
        if not isinstance(model, DefaultModel):
            return self._fiducial  # the paper's R is a function of k in 1/Mpc, in any cosmology
        features = np.array([sample.features for sample in self.galaxies])
        z = features[:, -1]
        # Only true velocities bring in sigma_v twice. A stack or a reconstruction divides one out.
        once = [not (isinstance(m.binning, Bands) and m.exact_velocities) for m in self.measurements]
        velocity = np.array(once) * np.log(cosmology.sigma_v_km_s(z) / fiducial.sigma_v_km_s(z))
        ln_factor = model.response.ln_ratio(cosmology, fiducial, features) - velocity[:, None]
        data_model = self._fiducial.data_model.rescaled(ln_factor)
        peak = find_peak(data_model, self._fiducial.peak.x)
        shift = _signal_shift(peak, self._fiducial.peak, data_model.signal.size, len(self.parameters))
        return replace(
            self._fiducial,
            loc=self._fiducial.loc - shift,
            shift=shift,
            data_model=data_model,
            peak=peak,
            h=cosmology.h,
            baryon_scale=baryon_fraction_ratio(cosmology, fiducial),
            error_growth=error_growth(cosmology, fiducial, z),
            ln_evidence_ratio=peak.ln_evidence - self._fiducial.peak.ln_evidence,
        )

    def notes(self) -> list[str]:
        """What a user must know before quoting a result, from the peak in the fiducial cosmology."""
        prediction, rng = self._fiducial, np.random.default_rng(0)
        R_k1 = prediction.R(prediction.complete(prediction.peak.draw(4000, rng), rng), 1.0, self.z).ravel()
        return fit_notes(self.data, prediction.data_model, prediction.peak) + range_notes(
            self.model, R_k1, self.z
        )

    def _require_paper_setup(self) -> None:
        first = self.measurements[0]
        usual = isinstance(first.binning, Bands) and isinstance(first.galaxies.clustering, GalaxySpectrum)
        if len(self.measurements) > 1 or not usual:
            raise InputError(
                f"{first.path}: model '{self.model.name}' only reproduces the paper. It takes one set of bandpowers "
                "with `galaxies.spectrum`, and serves no stack, `hod` or shear likelihood. Use the model `default`."
            )

    def _signal(self) -> Signal:
        if isinstance(self.model, DefaultModel):
            return GaussianSignal.build(self.model, self.galaxies)
        assert isinstance(self.model, PaperModel)
        if (signal := BoxSignal.build(self.model, self.galaxies[0])) is None:
            raise InputError(
                f"{self.measurements[0].path}: `galaxies` are outside the training set of model "
                f"'{self.model.name}': its box prior allows no signal with them. Use the model `default`."
            )
        return signal

    def _data_model(self) -> DataModel:
        data_model = DataModel.build(self._signal(), self.data, self.projections)
        if isinstance(data_model.signal, GaussianSignal):
            return replace(data_model, signal=along_best_measured(data_model.signal, data_model))
        return data_model


def _signal_shift(peak: Peak, fiducial: Peak, signals: int, parameters: int) -> Array:
    """How far the signal's peak lies from the fiducial one, at fixed velocity factors.

    Parameters that count from there keep one posterior in every cosmology. Otherwise a chain must follow a
    narrow, curved ridge, and rejects most of its steps in cosmology.
    """
    moved, precision = peak.x - fiducial.x, peak.precision[:signals]
    return np.pad(np.linalg.solve(precision[:, :signals], precision @ moved), (0, parameters - signals))
