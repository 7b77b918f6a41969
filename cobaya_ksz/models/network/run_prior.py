"""A prior on a_bb that keeps to the training set: each simulated feedback model in turn, with its scatter."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.interface import Parameter
from cobaya_ksz.models.network.domain import GalaxyDomain
from cobaya_ksz.models.network.features import with_constant
from cobaya_ksz.models.network.galaxy_draws import GalaxyDraws
from cobaya_ksz.models.network.unknowns import Unknowns, square_root, unit_normals

_FURTHEST = 4.0  # in standard deviations of the training set's galaxies. A cubic would run away beyond
_TRIPLES = np.transpose(list(combinations_with_replacement(range(6), 3)))
_TRIPLES = _TRIPLES[:, np.argsort(np.count_nonzero(_TRIPLES, axis=0), kind="stable")]


def galaxy_terms(galaxies: Array, domain: GalaxyDomain) -> Array:
    """The 56 terms of a cubic in the whitened (a_gg, z), by rising degree. The first six are linear."""
    linear = with_constant(np.clip(domain.whiten(galaxies), -_FURTHEST, _FURTHEST))
    return linear[..., _TRIPLES].prod(axis=-2)


@dataclass(frozen=True, eq=False)
class RunPrior:
    """With one feedback model, a_bb is Gaussian about `galaxy_terms @ coefficients`. The models weigh the same."""

    coefficients: Array  # (feedback model, term, 4), from the weakest feedback to the strongest
    covariance: Array  # (4, 4)
    error: Array  # (mode, component of R): the network's own error. Empty if it is not sampled

    @property
    def samples_error(self) -> bool:
        """Whether the network's own error has parameters."""
        return len(self.error) > 0

    def unknowns(self, draws: GalaxyDraws, domain: GalaxyDomain, to_inputs: object) -> Unknowns:
        """The feedback's rank among the models, four unit normals for the scatter, and up to four for an HOD."""
        by_model = galaxy_terms(draws.features, domain) @ self.coefficients
        a_bb = by_model.mean(axis=0)
        values = np.column_stack([a_bb, draws.features])
        by_hod = draws.slopes(values, domain)
        scatter = square_root(self.covariance + draws.unexplained_covariance(a_bb, domain))
        loading = np.concatenate([np.pad(scatter, ((1, 0), (0, 5))), by_hod])
        rank = Parameter("ksz_feedback_rank", r"n_\mathrm{feedback}", low=0.5, high=len(by_model) + 0.5)
        errors = self.error.shape[1]
        return Unknowns(
            (rank, *unit_normals("spectrum", "s", 4), *unit_normals("clustering", "g", len(by_hod))),
            centre=np.pad(draws.weights @ values, (0, errors)),
            loading=np.pad(loading, ((0, 0), (0, errors))),
            error=self.error,
            feedback_offsets=draws.weights @ (by_model - a_bb),
        )
