"""The kSZ spectra of galaxy samples in the gas model, in one cosmology."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.gas.clues import GalaxySpectra, MeanMasses
from cobaya_ksz.models.gas.halo_model import HaloModel
from cobaya_ksz.models.gas.hods import HODs, checked_hod
from cobaya_ksz.models.interface import MODEL_ELL, Parameter
from cobaya_ksz.models.sample import GalaxySample
from cobaya_ksz.physics.cosmology import Cosmology
from cobaya_ksz.physics.galaxies import Census, GalaxyElectron, grid_occupation
from cobaya_ksz.physics.halos import halos_at
from cobaya_ksz.physics.limber import ksz_matrix
from cobaya_ksz.physics.matter import HaloMatter
from cobaya_ksz.physics.precision import in_single_precision

_DEPTH_PARTS = 9


def depth_factor(
    model: HaloModel, fiducial: Cosmology, sample: GalaxySample, feedback: Array, hod: Array
) -> Array:
    """C_bb averaged over the sample's redshifts, over C_bb at their mean, on `MODEL_ELL`.

    It is of second order in the depth, so one typical feedback, HOD and cosmology serve for all.
    """
    part = np.minimum(_DEPTH_PARTS * np.cumsum(sample.shares), _DEPTH_PARTS - 1).astype(int)
    weight, moment = np.bincount(part, sample.shares), np.bincount(part, sample.shares * sample.z_steps)
    halos = halos_at(fiducial, np.append(sample.z, moment[weight > 0] / weight[weight > 0]))
    spectra = model.ksz_spectrum(halos, feedback, *grid_occupation(hod), MODEL_ELL)[:, 0]
    return weight[weight > 0] @ spectra[1:] / spectra[0]


@dataclass(frozen=True, eq=False)
class _Tables:
    """All that a step reads."""

    hods: HODs
    power: GalaxyElectron
    to_ell: Array  # (sample, MODEL_ELL, 2 k)
    mean_masses: MeanMasses
    galaxy_spectra: GalaxySpectra | None


@dataclass(frozen=True, eq=False)
class GasSignal:
    model: HaloModel
    fiducial: Cosmology
    cosmology: Cosmology
    samples: tuple[GalaxySample, ...]
    hods: HODs
    depth_factors: Array  # (sample, MODEL_ELL)

    @staticmethod
    def build(
        model: HaloModel, fiducial: Cosmology, samples: Sequence[GalaxySample], typical_feedback: Array
    ) -> "GasSignal":
        factors = [
            depth_factor(model, fiducial, each, typical_feedback, checked_hod(each, fiducial)[0])
            for each in samples
        ]
        return GasSignal(model, fiducial, fiducial, tuple(samples), HODs.build(samples), np.array(factors))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.hods.parameters

    def in_cosmology(self, cosmology: Cosmology) -> "GasSignal":
        return replace(self, cosmology=cosmology)

    def __call__(self, feedback: Array, errors: Array, free: Array) -> tuple[Array, Array]:
        """C_bb of shape (sample, `MODEL_ELL`, n), and the galaxies' residuals of shape (residual, n).

        The arguments have n columns: the feedback, the rows of `halo_model_parameters`, and the HODs' parameters.
        """
        tables = self._single if feedback.dtype == np.float32 else self._double
        occupations = tables.hods.occupations(free)
        own, neighbours = tables.power(
            feedback, *occupations, ln_mass_scale=2.302585 * errors[2], ln_satellite_concentration=errors[3]
        )
        cl_bb = tables.to_ell @ np.concatenate([own * (1 + errors[0]), neighbours * (1 + errors[1])], axis=1)
        misfit = tables.mean_masses(*occupations)
        if tables.galaxy_spectra:
            misfit = np.concatenate([misfit, tables.galaxy_spectra(*occupations)])
        return cl_bb, misfit

    @cached_property
    def _double(self) -> _Tables:
        z = [sample.z for sample in self.samples]
        halos, labels = halos_at(self.cosmology, z), halos_at(self.fiducial, z)
        matter = HaloMatter.build(halos, self.model.halo_shape)
        return _Tables(
            self.hods,
            GalaxyElectron.build(matter, self.model.gas_shape, Census.build(halos, labels)),
            ksz_matrix(matter, MODEL_ELL) * self.depth_factors[..., None],
            MeanMasses.build(self.samples, labels, self.hods.owners),
            GalaxySpectra.build(self.samples, self.fiducial, self.cosmology),
        )

    @cached_property
    def _single(self) -> _Tables:
        return in_single_precision(self._double)
