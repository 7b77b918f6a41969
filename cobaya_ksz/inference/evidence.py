"""How the evidence of the data changes with cosmology."""

import numpy as np
from scipy.special import logsumexp

from cobaya_ksz.fitting import Minimum
from cobaya_ksz.inference.problem import Problem
from cobaya_ksz.inference.sampler import Draws


class Evidence:
    def __init__(self, problem: Problem, peak: Minimum, draws: Draws) -> None:
        self._peak, self._x, self._chi2 = peak, draws.x[-512:], draws.chi2[-512:]

    def ln_ratio(self, problem: Problem) -> float:
        x = self._x + problem.peak(self._peak.x).x - self._peak.x
        return float(
            logsumexp(
                (self._chi2 + np.vecdot(self._x, self._x) - problem.chi2(x) - np.vecdot(x, x)) / 2,
                b=1 / len(x),
            )
        )
