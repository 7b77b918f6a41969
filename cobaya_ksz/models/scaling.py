"""How one sample's kSZ signal changes with cosmology and depth in the gas model. Networks borrow both."""

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.gas.hods import checked_hod, fit_hod
from cobaya_ksz.models.gas.model import require_sound
from cobaya_ksz.models.gas.signal import depth_factor
from cobaya_ksz.models.interface import MODEL_ELL
from cobaya_ksz.models.runs import gas_model, run_feedback
from cobaya_ksz.models.sample import GalaxySample
from cobaya_ksz.physics.cosmology import Cosmology
from cobaya_ksz.physics.flamingo import FIDUCIAL_RUN
from cobaya_ksz.physics.galaxies import grid_occupation
from cobaya_ksz.physics.halos import halos_at


class SignalScaling:
    """For FLAMINGO's fiducial feedback, and the HOD that suits the sample best in each cosmology."""

    def __init__(self, sample: GalaxySample, fiducial: Cosmology) -> None:
        self._sample, self._fiducial = sample, fiducial
        self._model, self._feedback = gas_model().halo_model, run_feedback(FIDUCIAL_RUN)
        hod, self._best = checked_hod(sample, fiducial)
        self.depth_factor = depth_factor(self._model, fiducial, sample, self._feedback, hod)
        self._reference = self._spectrum(fiducial)

    def ratio(self, cosmology: Cosmology) -> Array:
        """C_bb with true velocities over its fiducial value, on `MODEL_ELL`. Raises `CosmologyError`."""
        require_sound(cosmology, self._fiducial)
        return self._spectrum(cosmology) / self._reference

    def _spectrum(self, cosmology: Cosmology) -> Array:
        hod, z = fit_hod(self._sample, self._fiducial, cosmology, self._best.x)[0], self._sample.z
        galaxies, labels = grid_occupation(hod), halos_at(self._fiducial, z)
        return self._model.ksz_spectrum(
            halos_at(cosmology, z), self._feedback, *galaxies, MODEL_ELL, labels=labels
        )[0, 0]
