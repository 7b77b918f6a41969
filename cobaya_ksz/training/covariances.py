"""The covariance of what the networks cannot know, split into what samples share and what they do not."""

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.features import products
from cobaya_ksz.models.prior import OwnCovariance


def positive_part(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 0)) @ vectors.T


def _sum_by(labels: Array, rows: Array) -> Array:
    sums = np.zeros((labels.max() + 1, rows.shape[1]))
    np.add.at(sums, labels, rows)
    return sums


def shared_covariance(unknowns: Array, terms: Array, world: Array) -> Array:
    """`GaussianPrior.shared`: the least-squares fit to the products of two different samples of one world."""
    size, n_terms, n_unknowns = unknowns.std(axis=0) + 1e-9, terms.shape[1], unknowns.shape[1]

    def over_pairs(values: Array) -> Array:
        rows = products(terms, values)
        sums = _sum_by(world, rows)
        moments = (sums.T @ sums - rows.T @ rows).reshape((n_terms, values.shape[1]) * 2)
        return moments.transpose(0, 2, 1, 3).reshape(n_terms**2, -1)

    solution = np.linalg.lstsq(over_pairs(terms), over_pairs(unknowns / size), rcond=1e-8)[0]
    shared = solution.reshape(n_terms, n_terms, n_unknowns, n_unknowns).transpose(0, 2, 1, 3)
    shared = positive_part(shared.reshape(n_terms * n_unknowns, -1)).reshape(shared.shape)
    return shared * np.outer(size, size)[None, :, None, :]


def own_covariance(unknowns: Array, terms: Array, shared: Array) -> OwnCovariance:
    """What `shared` leaves of the covariance of single samples."""
    size = unknowns.std(axis=0) + 1e-9
    scale = np.outer(size, size)
    left = (unknowns.T @ unknowns - np.einsum("paqb,pq->ab", shared, terms.T @ terms)) / len(terms)
    own = (positive_part(left / scale) + 1e-4 * np.eye(len(size))) * scale
    # What is left of each sample's anomaly, over the average, says how this grows with the galaxies.
    excess = (unknowns[:, :4] ** 2).sum(axis=1) - np.einsum(
        "ip,paqa,iq->i", terms, shared[:, :4, :, :4], terms
    )
    ln_size = np.linalg.lstsq(terms, excess / np.trace(own[:4, :4]) - 1)[0].clip(-0.5, 0.5)
    ln_size[0] -= np.log(np.exp(terms @ ln_size).mean())
    return OwnCovariance(own, ln_size)


def residual_trend(residual: Array, estimate: Array) -> Array:
    """`GaussianPrior.residual_trend`. Weak feedback leaves R less sure at high k, and strong feedback at low k."""
    factor = np.linalg.cholesky(residual.T @ residual / len(residual) + 1e-12 * np.eye(residual.shape[1])).T
    unit, strength = residual @ np.linalg.inv(factor), np.tanh(estimate[:, 0])
    strength = strength - strength.mean()
    values, vectors = np.linalg.eigh((strength * unit.T) @ unit / (strength @ strength) / 2)
    return np.linalg.solve(factor, (vectors * values.clip(-0.4, 0.4)) @ vectors.T @ factor)


def unseen_feedback_covariance(terms: Array, target: Array, weights: Array, groups: list[list[int]]) -> Array:
    """How much the error on a feedback model grows when no sample of the fit contains it.

    A linear fit on `terms` stands in for the network, so that this needs no retraining.
    """
    whole = np.linalg.lstsq(terms, target)[0]
    growth = [np.zeros((target.shape[1],) * 2)]
    for group in groups:
        without, itself = ~weights[:, group].any(axis=1), np.abs(weights[:, group].sum(axis=1) - 1) < 0.15
        if without.any() and itself.any():
            fits = np.linalg.lstsq(terms[without], target[without])[0], whole
            unseen, seen = ((target[itself] - terms[itself] @ fit).mean(axis=0) for fit in fits)
            growth.append(np.outer(unseen, unseen) - np.outer(seen, seen))
    return positive_part(np.sum(growth, axis=0) / max(len(growth) - 1, 1))
