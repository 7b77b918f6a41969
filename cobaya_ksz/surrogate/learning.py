"""A Cobaya model as the surrogate sees it, and the rounds in which the surrogate learns it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from logging import Logger
from typing import Any

import numpy as np
from cobaya.model import LogPosterior, Model

from cobaya_ksz.adapters.cobaya_options import PREDICTION
from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.models.interface import Parameter
from cobaya_ksz.surrogate.model import Anchored, Evaluations, Part, Roles, Surrogate
from cobaya_ksz.surrogate.proposals import rough_groups

_MOST_COSMOLOGICAL = 8
_R_K_H_PER_MPC, _R_Z = (0.3, 1.0, 3.0, 10.0), (0.0, 0.4, 1.0)
# Runs of the Boltzmann code in each round, then spectra for each run and points for each spectrum.
_ROUNDS, _SPECTRA, _POINTS = (16, 24, 32, 32, 48, 48, 64), 4, 10
_FEWEST_ROUNDS = 3
_GOOD_ERROR = 1.0  # in ln likelihood, on examples that are spread more widely than the proposals
# Shear's errors are widened by the roots of these, so that the examples and the proposals cover the tails.
_LEARNING_TEMPERATURE, _PROPOSING_TEMPERATURE = 2.0, 1.15


def ln_likelihood(result: LogPosterior) -> float:
    """All of the ln posterior but the parameters' own priors."""
    return float(result.logpost - result.logpriors[0]) if np.isfinite(result.logpost) else -np.inf


def _parameter(name: str, pdf: Any) -> Parameter:
    low, high = pdf.support()
    if pdf.dist.name == "uniform":
        return Parameter(name, name, low=low, high=high)
    if pdf.dist.name in ("norm", "truncnorm"):
        return Parameter(name, name, pdf.kwds.get("loc", 0), pdf.kwds.get("scale", 1), low, high)
    raise InputError(
        f"cobaya_ksz.SurrogateMCMC takes uniform, norm and truncnorm priors, and that of {name} is "
        f"{pdf.dist.name}. Change it, or use the sampler `mcmc`."
    )


class SlowModel:
    """`shears` are the model's shear likelihoods, and `ksz` its kSZ theory, if it has one."""

    def __init__(self, model: Model, shears: Sequence[Any], ksz: Any) -> None:
        self._model, self._shears, self._ksz = model, shears, ksz
        self._names = names = list(model.parameterization.sampled_params())
        ours = [each for one in (*shears, ksz) if one for each in one.analysis.parameters]
        owners = {each.name: each.owner for each in ours}
        parameters = [
            replace(_parameter(name, pdf), owner=owners.get(name, 0))
            for name, pdf in zip(names, model.prior.pdf, strict=True)
        ]
        others = [name for name in names if name not in owners]
        if not (ours and 0 < len(others) <= _MOST_COSMOLOGICAL):
            raise InputError(
                "cobaya_ksz.SurrogateMCMC needs cobaya_ksz.CosmicShear or kSZ data, and 1 to "
                f"{_MOST_COSMOLOGICAL} sampled parameters besides theirs. This run has {len(others)}. "
                "Use the sampler `mcmc`."
            )
        parts = [Part(each.analysis.white_data, self._columns(each), True, True) for each in shears]
        if ksz:
            problem = ksz.analysis.in_cosmology().problem
            misfit = problem.residuals(ksz.analysis.start.mean).galaxies
            parts += [
                Part(problem.data @ problem.noise.whiten, self._columns(ksz), True, False),
                Part(np.zeros(len(misfit)), self._columns(ksz), False, False),
            ]
        reruns = np.array([len(model.sampled_dependence[name]) for name in others])
        cosmology = np.array([names.index(name) for name in others])
        self.layout = Roles(parameters, parts, cosmology, cosmology[reruns == reruns.max()])

    def _columns(self, component: Any) -> Array:
        return np.flatnonzero(np.isin(self._names, [each.name for each in component.analysis.parameters]))

    def _reader(self, component: Any) -> Callable[[Array], Array]:
        """From rows of theta to a component's own parameters. Those that are not sampled keep their latest values."""
        names = [each.name for each in component.analysis.parameters]
        latest, sampled = np.array(self._model.provider.get_param(names)), np.isin(names, self._names)
        columns = [self._names.index(name) if name in self._names else 0 for name in names]
        return lambda theta: np.where(sampled, theta[:, columns], latest)

    def latest(self) -> Callable[[Array], Anchored]:
        """The data's models with the cosmology and the P(k) of the latest evaluation."""
        shears = [
            (self._reader(each), each.current_state["prediction"], each.analysis.whitening.T)
            for each in self._shears
        ]
        read_ksz = self._reader(self._ksz) if self._ksz else None
        prediction = self._model.provider.get_result(PREDICTION) if self._ksz else None

        def respond(theta: Array) -> Anchored:
            models = [predict(read(theta)) @ whitening for read, predict, whitening in shears]
            if not (read_ksz and prediction):
                return Anchored(models, theta[:, :0], True)
            own = read_ksz(theta).astype(np.float32)
            data, galaxies, allowed = prediction.problem.residuals(own)
            R = prediction.R(own, _R_K_H_PER_MPC, _R_Z).reshape(len(own), -1) if shears else theta[:, :0]
            return Anchored([*models, data + self.layout.parts[-2].data, galaxies], R, allowed)

        return respond

    def learn(self, start: Array, covariance: Array, rng: np.random.Generator, log: Logger) -> Surrogate:
        """Each round evaluates the model where the last surrogate expects the posterior, and fits a new one.

        The first has cosmologies around `start`, with this `covariance`.
        """
        layout, rows = self.layout, []
        self._model.logposterior(start)
        surrogate = Surrogate(layout, self.latest(), None, _LEARNING_TEMPERATURE)
        for number, count in enumerate(_ROUNDS, 1):
            theta = rough_groups(surrogate, (count, _SPECTRA, _POINTS), rng)
            if number == 1:
                self._scatter(theta, start, covariance, rng)
            new = [row for point in theta.reshape(-1, surrogate.size) if (row := self._example(point))]
            if len(new) < theta[..., 0].size // 4:
                raise InputError(
                    "cobaya_ksz.SurrogateMCMC: most of the points that it tried have zero likelihood. "
                    "Check the priors and the starting point, or use the sampler `mcmc`."
                )
            points, exact = (np.array([row[index] for row in new]) for index in (0, 1))
            # Half the central 68% of the errors, since a few points far out do not matter.
            errors = exact + surrogate.chi2_at(points, 1.0) / 2
            error = np.ptp(np.quantile(errors, [0.16, 0.84])) / 2
            log.info("Round %d: the surrogate's ln likelihood was off by %.2g.", number, error)
            rows += new
            surrogate = self._fit(rows)
            if number >= _FEWEST_ROUNDS and error < _GOOD_ERROR:
                break
        surrogate.temperature = _PROPOSING_TEMPERATURE
        return surrogate

    def _scatter(self, theta: Array, start: Array, covariance: Array, rng: np.random.Generator) -> None:
        """Put cosmologies around `start` into groups of shape (group, spectrum, point, parameter)."""
        cosmology, slowest = self.layout.cosmology, self.layout.slowest
        low, high = np.transpose([(each.low, each.high) for each in self.layout.parameters])
        drawn = np.clip(rng.multivariate_normal(start, covariance, theta.shape[:2]), low, high)
        drawn[..., slowest] = drawn[:, :1, slowest]
        theta[..., cosmology] = drawn[:, :, None, cosmology]

    def _example(self, point: Array) -> tuple[Array, float, list[Array]] | None:
        value = ln_likelihood(self._model.logposterior(point))
        return (
            (point, value, [each[0] for each in self.latest()(point[None]).models])
            if value > -np.inf
            else None
        )

    def _fit(self, rows: list[tuple[Array, float, list[Array]]]) -> Surrogate:
        """Anchored at the best point so far."""
        theta, values = (np.array([row[index] for row in rows]) for index in (0, 1))
        models = [np.array(each, float) for each in zip(*(row[2] for row in rows), strict=True)]
        chi2 = sum(
            np.sum((each - part.data) ** 2, axis=1)
            for each, part in zip(models, self.layout.parts, strict=True)
        )
        self._model.logposterior(theta[values.argmax()])
        return Surrogate(
            self.layout, self.latest(), Evaluations(theta, models, values + chi2 / 2), _LEARNING_TEMPERATURE
        )
