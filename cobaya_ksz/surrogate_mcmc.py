"""The Cobaya Sampler, which makes most runs of the Boltzmann code an independent sample."""

from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.samplers.mcmc import MCMC

from cobaya_ksz import __version__
from cobaya_ksz.adapters.cobaya_internals import refusing
from cobaya_ksz.chains.convergence import BURN_IN, effective_samples
from cobaya_ksz.errors import InputError
from cobaya_ksz.shear import CosmicShear
from cobaya_ksz.surrogate.learning import SlowModel
from cobaya_ksz.surrogate.metropolis import BatchChain
from cobaya_ksz.theory import KSZSuppression


class SurrogateMCMC(MCMC):
    """Independence Metropolis sampler, whose proposals come from a cheap surrogate of the posterior.

    Some proposals do not trust the surrogate. If they find posterior that it has missed, it learns again.
    """

    file_base_name = "SurrogateMCMC"
    _at_resume_prefer_new = [*MCMC._at_resume_prefer_new, "min_effective_samples"]
    min_effective_samples: float
    Rminus1_stop: float

    def initialize(self) -> None:
        shears = [each for each in self.model.likelihood.values() if isinstance(each, CosmicShear)]
        ksz = next((each for each in self.model.theory.values() if isinstance(each, KSZSuppression)), None)
        with refusing():
            if self.temperature not in (1, None):
                raise InputError(f"{self} has no `temperature`. Remove it, or use the sampler `mcmc`.")
            slow = SlowModel(self.model, shears, ksz)
        super().initialize()
        self.current_point.output_thin, self._weight = 1, 1
        self._cosmology = [slow.layout.parameters[index].name for index in slow.layout.cosmology]
        # The rows hardly depend on where a run starts, so the seed alone would repeat them at each resume.
        rng = np.random.default_rng([*self._rng.integers(2**32, size=4), self.n()])
        self._chain = BatchChain(self.model, slow, rng, self.log)
        self._rows = self._chain.rows(self.current_point.values, self.proposer.get_covariance())
        self.get_new_sample = self._next_row

    @classmethod
    def get_version(cls) -> str:
        return __version__

    def converge_info_changed(self, old_info: Any, new_info: Any) -> bool:
        changed = old_info.get("min_effective_samples") != new_info.get("min_effective_samples")
        return changed or super().converge_info_changed(old_info, new_info)

    def get_acceptance_rate(self, first: int = 0, last: int | None = None) -> float:
        return self._chain.acceptance_rate

    def check_convergence_and_learn_proposal(self) -> None:
        rows = self.collection.data.iloc[int(BURN_IN * self.n()) : self.n()]
        own = [
            effective_samples([rows[name].to_numpy()], [rows["weight"].to_numpy()])
            for name in self._cosmology
        ]
        *samples, groups = np.sum(mpi.allgather([*own, self._chain.effective_groups]), axis=0)
        self.mpi_info(
            " - Effective samples: %d or more. Effective groups of proposals: %d.", min(samples), groups
        )
        limit = self.Rminus1_stop
        if min(*samples, 2 * groups) < self.min_effective_samples:
            self.Rminus1_stop = 0  # so that Cobaya's tests are run and recorded, but cannot pass
        super().check_convergence_and_learn_proposal()
        self.Rminus1_stop = limit

    def _next_row(self) -> bool:
        """Cobaya writes a point when the next one is accepted, and runs its tests only while the weight is 1."""
        with refusing():
            row = next(self._rows)
        self.current_point.weight, self._weight = self._weight, row.weight
        self.process_accept_or_reject(True, row.theta, row.result)
        return True
