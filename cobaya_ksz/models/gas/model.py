"""The calibrated gas model, as a model file holds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import CosmologyError
from cobaya_ksz.models.gas.halo_model import HaloModel
from cobaya_ksz.models.gas.priors import halo_model_parameters, suppression_parameters
from cobaya_ksz.models.gas.ratio import GasSuppression
from cobaya_ksz.models.gas.signal import GasSignal
from cobaya_ksz.models.interface import BoundModel, Model, Parameter, Spectra
from cobaya_ksz.models.sample import GalaxySample
from cobaya_ksz.physics.cosmology import Cosmology
from cobaya_ksz.physics.halos import MASS_MSUN_H, halos_at
from cobaya_ksz.physics.suppression import BackReaction

Z_RANGE = (0.2, 1.3)
_LIGHTEST_HOST_MSUN_H = 1e12
_MOST_IN_LAST_NODE = 0.05  # of the matter that clusters on large scales


def require_sound(cosmology: Cosmology, fiducial: Cosmology) -> None:
    """Raise `CosmologyError` unless the halo model's grid of masses holds this cosmology's halos."""
    tables = cosmology.hubble_km_s_Mpc, cosmology.linear_power_Mpc3
    if not (
        all(np.all(np.isfinite(table) & (table > 0)) for table in tables)
        and 0 < cosmology.baryon_fraction < 1
    ):
        raise CosmologyError(
            "its H(z), linear spectrum, baryon density or dark matter density is not a positive number."
        )
    with np.errstate(all="ignore"):
        halos, labels = (halos_at(each, [0, Z_RANGE[1]]) for each in (cosmology, fiducial))
        heaviest, counts = halos.large_scale_shares[0, -1], halos.ln_count_above()[1, 0]
    if not heaviest < _MOST_IN_LAST_NODE:
        raise CosmologyError(
            f"it has too much matter in halos of {MASS_MSUN_H[-1]:.0e} Msun/h, where the halo model ends."
        )
    if not counts > labels.ln_count_above()[1, np.searchsorted(MASS_MSUN_H, _LIGHTEST_HOST_MSUN_H)]:
        raise CosmologyError(f"it has too few halos above {MASS_MSUN_H[0]:.0e} Msun/h to hold the galaxies.")


@dataclass(frozen=True, eq=False, kw_only=True)
class GasModel(Model):
    halo_model: HaloModel
    power_error: float  # the rms error of each term of P_ge, at the right feedback
    feedback_mean: Array  # this and the next: the prior, in the order of `Feedback`
    feedback_sigma: Array
    back_reaction: BackReaction
    expansion_error: float
    run_feedback: Array  # (run, parameter): fitted to each of `simulations`

    @property
    def description(self) -> str:
        return f"model '{self.name}', a gas model calibrated on {', '.join(self.record['suites'])}"

    @cached_property
    def suppression_parameters(self) -> list[Parameter]:
        """Those that set R: the feedback, then the back-reaction."""
        prior = self.feedback_mean.tolist(), self.feedback_sigma.tolist()
        return suppression_parameters(*prior, self.expansion_error, self.back_reaction.modes.shape[-1])

    def bind(self, samples: Sequence[GalaxySample]) -> "BoundGasModel":
        for sample in samples:
            sample.require_redshifts(*Z_RANGE, model=self.name, fix="Cut the sample to that range.")
        signal = GasSignal.build(self.halo_model, self.cosmology, samples, self.feedback_mean)
        return BoundGasModel(self, signal, self.cosmology)

    def suppression(self, cosmology: Cosmology) -> GasSuppression:
        """R as a function of the feedback, which needs no galaxies."""
        return GasSuppression.build(self.halo_model, self.back_reaction, cosmology, self.cosmology)


class BoundGasModel(BoundModel):
    """theta is the feedback, the back-reaction, the halo model's errors, and each sample's free HOD parameters."""

    def __init__(self, model: GasModel, signal: GasSignal, cosmology: Cosmology) -> None:
        self.model, self.signal, self.ratio = model, signal, model.suppression(cosmology)
        first = model.suppression_parameters
        self.parameters = (*first, *halo_model_parameters(model.power_error), *signal.parameters)
        self.n_suppression, self.grid = len(first), self.ratio.grid

    def in_cosmology(self, cosmology: Cosmology) -> "BoundGasModel":
        require_sound(cosmology, self.model.cosmology)
        return BoundGasModel(self.model, self.signal.in_cosmology(cosmology), cosmology)

    def spectra(self, theta: Array) -> Spectra:
        columns, errors = np.ascontiguousarray(theta.reshape(-1, theta.shape[-1]).T), self.n_suppression
        feedback = columns[: len(self.model.feedback_mean)]
        cl_bb, misfit = self.signal(feedback, columns[errors : errors + 4], columns[errors + 4 :])
        leading = theta.shape[:-1]
        return Spectra(
            cl_bb.transpose(2, 0, 1).reshape(*leading, *cl_bb.shape[:2]),
            misfit.T.reshape(*leading, len(misfit)),
        )

    def suppression(self, theta: Array) -> Array:
        return self.ratio(theta[..., : self.n_suppression])
