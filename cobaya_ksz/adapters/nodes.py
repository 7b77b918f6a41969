"""The hosts' tables of P(k, z) are too coarse for R, so nodes are added."""

import numpy as np

from cobaya_ksz.arrays import Array

_MOST_PARTS = 100


def subdivided(nodes: Array, spacing: Array | float) -> Array:
    """`nodes`, with each gap cut into equal parts about `spacing` wide. A spline on them keeps all its knots."""
    parts = np.clip(np.ceil(np.diff(nodes) / spacing), 1, _MOST_PARTS).astype(int)
    parts[[0, -1]] += 1  # the node next to each end is no knot
    return np.interp(np.arange(parts.sum() + 1), np.append(0, parts.cumsum()), nodes)
