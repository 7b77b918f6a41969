"""A Cobaya model as the surrogate sees it, and the rounds in which the surrogate learns it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from logging import Logger
from typing import Any, NamedTuple

import numpy as np
from cobaya.model import LogPosterior, Model

from cobaya_ksz.adapters.cobaya_internals import declared_requests
from cobaya_ksz.adapters.cobaya_options import LOGLIKE, PREDICTION, priors_in
from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.models.interface import JointNormal, Parameter
from cobaya_ksz.models.unit_normals import UnitNormals
from cobaya_ksz.surrogate.model import Anchored, Evaluations, Part, Roles, Surrogate, Trust
from cobaya_ksz.surrogate.other_likelihoods import OtherLikelihoods
from cobaya_ksz.surrogate.proposals import Proposals

_MOST_COSMOLOGICAL = 8
_R_K_H_PER_MPC, _R_Z = (0.3, 1.0, 3.0, 10.0), (0.0, 0.4, 1.0)
# Runs of the Boltzmann code in each round, then spectra for each run and points for each spectrum.
_ROUNDS, _SPECTRA, _POINTS = (16, 24, 32, 32, 48, 48, 64), 4, 10
_FEWEST_ROUNDS = 3
_GOOD_ERROR = 1.0  # in ln likelihood, on examples that are spread more widely than the proposals
# Further rounds, of few points for each spectrum, for other likelihoods. Two in a row must be predicted well.
_SEARCHES, _FEWEST_SEARCHES, _SEARCH_SHAPE = 12, 3, (60, 2, 2)
_FIRST_TRIES, _FEWEST_COSMOLOGIES = 8, 8
# Examples are spread more widely than the posterior. Some ignore the other likelihoods, to find all their peaks.
_LEARNING = {Trust(shear=1 / 2): 1}
_LEARNING_WITH_OTHERS = {Trust(1 / 3, 0): 3, Trust(1 / 2, 1 / 6): 3, Trust(1 / 2, 1): 4}


def _joint_priors(model: Model, ksz: Any) -> dict[str, JointNormal]:
    """The correlated prior by the name of each parameter that has it, given the values of those that are fixed."""
    members = [each for each in priors_in(model, ksz.analysis) if each.joint] if ksz else []
    joint = members[0].joint if members else None
    given = joint.given(model.parameterization.constant_params()) if joint else None
    return {each.name: given for each in members if given}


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


class _Example(NamedTuple):
    """One exact evaluation. `others` has the ln L of each other likelihood, and `ours` is the rest of the ln L."""

    theta: Array
    ours: float
    others: Array
    models: list[Array]


class SlowModel:
    """`shears` are the model's shear likelihoods, and `ksz` its kSZ theory, if it has one."""

    def __init__(self, model: Model, shears: Sequence[Any], ksz: Any) -> None:
        self._model, self._shears, self._ksz = model, shears, ksz
        self._names = names = list(model.parameterization.sampled_params())
        ours = [each for one in (*shears, ksz) if one for each in one.analysis.parameters]
        owners, joint = {each.name: each.owner for each in ours}, _joint_priors(model, ksz)
        parameters = [
            replace(_parameter(name, pdf), owner=owners.get(name, 0), joint=joint.get(name))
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
        self._others = self._other_columns()
        self._examples: list[_Example] = []
        self._priors = UnitNormals(parameters)

    def ln_likelihood(self, theta: Array, result: LogPosterior) -> float:
        """All of the ln posterior at one point but the prior that the surrogate has, correlations included."""
        if not np.isfinite(result.logpost):
            return -np.inf
        return float(result.logpost - result.logpriors[0] - self._priors.ln_correlation(theta))

    def _other_columns(self) -> dict[int, Array]:
        """The columns on which each of the user's terms depends, by its place in Cobaya's priors and likelihoods."""
        model, moves = self._model, self._model.parameterization.sampled_input_dependence()
        terms: list[list[str]] = [[]]  # the first is that of the parameters' own priors
        terms += [
            [name for name in self._names if {name, *moves[name]} & set(prior.params)]
            for prior in model.prior.external.values()
        ]
        for each in model.likelihood.values():
            ours = each in self._shears or declared_requests(each, (LOGLIKE,))
            terms.append(
                [name for name in self._names if each in model.sampled_dependence[name] and not ours]
            )
        columns = {
            place: np.flatnonzero(np.isin(self._names, names)) for place, names in enumerate(terms) if names
        }
        # No regression could follow a term of many parameters. It is fitted in cosmology, and the weights do the rest.
        return {
            place: own if len(own) <= _MOST_COSMOLOGICAL else self.layout.cosmology
            for place, own in columns.items()
        }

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
        self._first_round(start, covariance, rng)
        surrogate = self._fit()
        for number, count in enumerate(_ROUNDS[1:], 2):
            new = self._round(surrogate, (count, _SPECTRA, _POINTS), rng)
            error = _error(surrogate, [each for each in new if each.models])
            log.info("Round %d: the surrogate's ln likelihood was off by %.2g.", number, error)
            surrogate = self._fit()
            if number >= _FEWEST_ROUNDS and error < _GOOD_ERROR:
                break
        return self._search(surrogate, rng, log)

    def learn_more(self, missed: Array, rng: np.random.Generator, log: Logger) -> Surrogate:
        """Go on from `learn`, now that the posterior has turned out far higher at some of these rows of theta."""
        self._evaluate(missed)
        self._round(self._fit(), (_ROUNDS[-1], _SPECTRA, _POINTS), rng)
        return self._search(self._fit(), rng, log)

    def _search(self, surrogate: Surrogate, rng: np.random.Generator, log: Logger) -> Surrogate:
        """More rounds, until the other likelihoods hold no surprises."""
        good: list[bool] = []
        while (
            surrogate.others
            and len(good) < _SEARCHES
            and not (len(good) >= _FEWEST_SEARCHES and all(good[-2:]))
        ):
            new = self._round(surrogate, _SEARCH_SHAPE, rng)
            good.append(surrogate.others.predicts(_stacked(new, "theta"), _stacked(new, "others")))
            log.info(
                "Search %d: the other likelihoods were %s expected.",
                len(good),
                "as" if good[-1] else "not as",
            )
            surrogate = self._fit()
        return surrogate

    def _round(
        self, surrogate: Surrogate, shape: tuple[int, int, int], rng: np.random.Generator
    ) -> list[_Example]:
        groups = _LEARNING_WITH_OTHERS if surrogate.others else _LEARNING
        return self._evaluate(Proposals(surrogate, groups, rng, careful=False).rough_groups(shape))

    def _first_round(self, start: Array, covariance: Array, rng: np.random.Generator) -> None:
        """If few of its cosmologies are allowed, as in a narrow box, it tries again closer to `start`."""
        self._model.logposterior(start)
        proposals = Proposals(Surrogate(self.layout, self.latest()), _LEARNING, rng, careful=False)
        for attempt in range(_FIRST_TRIES):
            theta = proposals.rough_groups((_ROUNDS[0], _SPECTRA, _POINTS))
            self._scatter(theta, start, covariance / 4**attempt, rng)
            self._evaluate(theta)
            found = {tuple(each.theta[self.layout.slowest]) for each in self._examples if each.models}
            if len(found) >= min(_FEWEST_COSMOLOGIES, _ROUNDS[0] // 2):
                return
        raise InputError(
            "cobaya_ksz.SurrogateMCMC: most of the points that it tried have zero likelihood. "
            "Check the priors and the starting point, or use the sampler `mcmc`."
        )

    def _scatter(self, theta: Array, start: Array, covariance: Array, rng: np.random.Generator) -> None:
        """Put cosmologies around `start` into groups of shape (group, spectrum, point, parameter)."""
        cosmology, slowest = self.layout.cosmology, self.layout.slowest
        low, high = np.transpose([(each.low, each.high) for each in self.layout.parameters])
        drawn = np.clip(rng.multivariate_normal(start, covariance, theta.shape[:2]), low, high)
        drawn[..., slowest] = drawn[:, :1, slowest]
        theta[..., cosmology] = drawn[:, :, None, cosmology]

    def _evaluate(self, theta: Array) -> list[_Example]:
        """Add examples at points of any shape, and return them. Those that are ruled out have no `models`."""
        new = []
        for point in theta.reshape(-1, len(self._names)):
            result = self._model.logposterior(point)
            if np.isfinite(result.logpost):
                others = np.r_[result.logpriors, result.loglikes][list(self._others)]
                models = [each[0] for each in self.latest()(point[None]).models]
                new.append(_Example(point, self.ln_likelihood(point, result) - others.sum(), others, models))
            elif np.isfinite(result.logpriors[0]):
                new.append(_Example(point, -np.inf, np.full(len(self._others), -np.inf), []))
        self._examples += new
        return new

    def _fit(self) -> Surrogate:
        """Anchored at the best point so far."""
        layout, allowed = self.layout, [each for each in self._examples if each.models]
        theta, ours = _stacked(allowed, "theta"), _stacked(allowed, "ours")
        models = [np.array(each, float) for each in zip(*(one.models for one in allowed), strict=True)]
        chi2 = sum(
            np.sum((each - part.data) ** 2, axis=1) for each, part in zip(models, layout.parts, strict=True)
        )
        others = None
        if self._others:
            every = (_stacked(self._examples, field) for field in ("theta", "others"))
            others = OtherLikelihoods(layout.parameters, list(self._others.values()), *every)
        self._model.logposterior(theta[np.argmax(ours + _stacked(allowed, "others").sum(axis=1))])
        return Surrogate(layout, self.latest(), Evaluations(theta, models, ours + chi2 / 2), others)


def _stacked(examples: Sequence[_Example], field: str) -> Array:
    return np.array([getattr(each, field) for each in examples])


def _error(surrogate: Surrogate, examples: Sequence[_Example]) -> float:
    """Half the central 68% of the errors in our likelihoods' ln L, since a few points far out do not matter."""
    if not examples:
        return np.inf
    errors = (
        _stacked(examples, "ours") + surrogate.chi2_at(_stacked(examples, "theta"), [Trust(others=0)])[0] / 2
    )
    return float(np.ptp(np.quantile(errors, [0.16, 0.84])) / 2)
