"""The Cobaya Sampler, which makes most runs of the Boltzmann code an independent sample."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.model import LogPosterior
from cobaya.samplers.mcmc import MCMC
from scipy.special import logsumexp

from cobaya_ksz import __version__
from cobaya_ksz.adapters.cobaya_internals import refusing
from cobaya_ksz.arrays import Array
from cobaya_ksz.chains.convergence import BURN_IN, effective_samples
from cobaya_ksz.errors import InputError
from cobaya_ksz.shear import CosmicShear
from cobaya_ksz.surrogate.learning import SlowModel, ln_likelihood
from cobaya_ksz.surrogate.proposals import draw_groups
from cobaya_ksz.theory import KSZSuppression

_REPORT_EVERY, _LOWEST_ACCEPTANCE = 100, 0.1


class SurrogateMCMC(MCMC):
    """Independence Metropolis sampler. Its proposals are groups of samples of a cheap surrogate of the posterior.

    Each point gets the weight w = posterior / surrogate from the run's own components. A group replaces the last
    with the probability (its mean w) / (the last one's), and the chain's rows are drawn from it in proportion to w.
    """

    file_base_name = "SurrogateMCMC"
    _at_resume_prefer_new = [*MCMC._at_resume_prefer_new, "min_effective_samples"]
    min_effective_samples: float
    converged: bool

    def initialize(self) -> None:
        shears = [each for each in self.model.likelihood.values() if isinstance(each, CosmicShear)]
        ksz = next((each for each in self.model.theory.values() if isinstance(each, KSZSuppression)), None)
        with refusing():
            if self.temperature not in (1, None):
                raise InputError(f"{self} has no `temperature`. Remove it, or use the sampler `mcmc`.")
            self._slow = SlowModel(self.model, shears, ksz)
        super().initialize()
        self.current_point.output_thin = 1
        self._rows = self._chain()
        self.get_new_sample = self._next_row

    @classmethod
    def get_version(cls) -> str:
        return __version__

    def check_convergence_and_learn_proposal(self) -> None:
        super().check_convergence_and_learn_proposal()
        if self.converged:
            rows = self.collection.data.iloc[int(BURN_IN * self.n()) : self.n()]
            names = [self._slow.layout.parameters[index].name for index in self._slow.layout.cosmology]
            own = [effective_samples([rows[name].to_numpy()], [rows["weight"].to_numpy()]) for name in names]
            fewest = np.sum(mpi.allgather(own), axis=0).min()
            if fewest < self.min_effective_samples:
                self.mpi_info(
                    "Going on all the same, since a parameter has only %d effective samples.", fewest
                )
                self.converged = False
                self.write_checkpoint()

    def _next_row(self) -> bool:
        with refusing():
            self.process_accept_or_reject(True, *next(self._rows))
        return True

    def _groups(self) -> Iterator[tuple[Array, Array]]:
        """Proposals without end, and the surrogate's ln likelihood at their points."""
        start, covariance = self.current_point.values, self.proposer.get_covariance()
        surrogate = self._slow.learn(start, covariance, self._rng, self.log)
        while True:
            for group in draw_groups(surrogate, self._rng):
                yield group, -surrogate.chi2_at(group, surrogate.temperature) / 2

    def _chain(self) -> Iterator[tuple[Array, LogPosterior]]:
        level, accepted = -np.inf, 0
        rows: list[Any] = []
        for count, (group, expected) in enumerate(self._groups(), 1):
            results = [self.model.logposterior(point) for point in group]
            ln_weights = np.array([ln_likelihood(each) for each in results]) - expected
            if self.metropolis_accept(proposed := logsumexp(ln_weights), level):
                level, accepted = proposed, accepted + 1
                rows, shares = (
                    list(zip(group, results, strict=True)),
                    np.cumsum(np.exp(ln_weights - proposed)),
                )
            if rows:
                places = (np.arange(len(rows)) + self._rng.random()) / len(rows) * shares[-1]
                yield from (rows[index] for index in np.searchsorted(shares, places))
            if count % _REPORT_EVERY == 0:
                self.log.info("%d of %d groups were accepted.", accepted, count)
                if accepted < _LOWEST_ACCEPTANCE * count:
                    raise InputError(
                        f"{self}: the surrogate is too poor for this run. Use the sampler `mcmc`."
                    )
