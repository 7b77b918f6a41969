"""The kSZ log-likelihood as every sampler gets it."""

import numpy as np

from cobaya_ksz.adapters.parameter_names import DERIVED_TERMS
from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import CosmologyError
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.inference.prediction import Prediction


class Evaluator:
    def __init__(self, analysis: Analysis) -> None:
        self.names = [each.name for each in analysis.parameters]
        self._low, self._high = np.transpose([(each.low, each.high) for each in analysis.parameters])

    def __call__(
        self, prediction: Prediction, theta: Array, ln_ratio: float
    ) -> tuple[float, dict[str, float]]:
        """ln L = -(chi2 + galaxy chi2) / 2 - `ln_ratio`, which is ln(Z / Z_fiducial), and those terms by name.

        Raises `CosmologyError` beyond a parameter's limits, where only a user's own prior can lead.
        """
        if (outside := np.flatnonzero((theta < self._low) | (theta > self._high))).size:
            at = outside[0]
            raise CosmologyError(
                f"{self.names[at]} is {theta[at]:g}. The model holds from {self._low[at]:g} to {self._high[at]:g}."
            )
        terms = prediction.terms(theta)
        values = float(terms.chi2), float(terms.galaxy_chi2), float(ln_ratio)
        return -(values[0] + values[1]) / 2 - values[2], dict(zip(DERIVED_TERMS, values, strict=True))
