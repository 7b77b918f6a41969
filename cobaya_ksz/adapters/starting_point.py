"""Where a sampler starts, and the size of its first steps."""

import numpy as np

from cobaya_ksz.inference.analysis import Analysis


def starting_point(analysis: Analysis) -> list[tuple[float, float]]:
    """For each parameter, its mean in the kSZ posterior and its width there when the others are fixed."""
    steps = np.diag(np.linalg.inv(analysis.start.covariance)) ** -0.5
    pairs = zip(analysis.start.mean, steps, strict=True)
    return [(float(f"{centre:.6g}"), float(f"{step:.3g}")) for centre, step in pairs]
