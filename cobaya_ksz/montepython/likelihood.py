"""The MontePython likelihood: it gives R to the likelihoods before it, and adds the kSZ data's term and the priors."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_ksz.adapters.boltzmann_cosmology import LINEAR_RUN, class_cosmology
from cobaya_ksz.adapters.evaluation import Evaluator
from cobaya_ksz.adapters.parameters import DERIVED_R, MARGIN
from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import CosmologyError, InputError
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.montepython import NAME, refusals
from cobaya_ksz.montepython.installation import MontePythonOptions
from cobaya_ksz.montepython.suppressed_class import PointRatio, SuppressedClass
from cobaya_ksz.stored.posterior import run_notes

_FIRST_CHECK = 200  # cosmologies


class KSZMixin:
    """The installed likelihood inherits from this class and then from MontePython's `Likelihood`."""

    # MontePython's own exception, on which it stops the other MPI processes too.
    configuration_error: type[Exception]
    dictionary: dict[str, Any]
    need_cosmo_arguments: Any
    _prediction: Any  # the analysis or the stored posterior, in CLASS's latest cosmology

    def __init__(self, path: str, data: Any, command_line: Any) -> None:
        super().__init__(path, data, command_line)  # type: ignore[call-arg]
        with self._refusing():
            refusals.require_last(data)
            refusals.refuse_importance_sampling(command_line)
            refusals.refuse_double_counting(data)
            self._options = MontePythonOptions.checked(self.dictionary | vars(getattr(data, NAME)))
            self._source = source = self._options.source()
            refusals.record_or_compare_fingerprint(data, Path(command_line.folder), self._options, source)
            refusals.require_parameters(data, source)
            if isinstance(source, Analysis):
                notes, of_R = [source.model.description, *source.notes()], source.n_suppression
            else:
                notes, of_R = [source.description, *source.notes], source.size
        # Where others use CLASS's output, a request of ours would change it.
        if not data.cosmo_arguments.get("output", "").strip():
            data.cosmo_arguments.pop("P_k_max_h/Mpc", None)  # CLASS refuses k_max in two units
            self.need_cosmo_arguments(data, {"output": "mPk", **LINEAR_RUN})
        varying = data.get_mcmc_parameters(["varying"])
        priors = [each if each.name in varying else replace(each, joint=None) for each in source.parameters]
        self._evaluate = Evaluator(priors)
        self.nuisance = list(self._evaluate.names)
        self.use_nuisance = list(self.nuisance)
        self._feedback = self.nuisance[:of_R]
        self._with_prior = [each for each in source.parameters if each.name in varying]
        self._class_settings = ""
        self._visited: list[tuple[float, float]] = []  # the margin and u_1, in every cosmology so far
        self._next_check = _FIRST_CHECK
        self._ratio_of: tuple[str, bytes] | None = None
        self._receivers: list[str] = []
        self._reported: list[str] | None = None
        for likelihood in data.lkl.values():
            proxy = SuppressedClass(pass_through=self._options.pass_through)
            likelihood.loglkl = partial(self._loglkl_with_suppression, likelihood, likelihood.loglkl, proxy)
        data.check_for_slow_step = partial(self._check_for_slow_step, data.check_for_slow_step)
        data.group_parameters_in_blocks = partial(
            self._group_in_blocks, data.group_parameters_in_blocks, data
        )
        for line in notes:
            _log(line)

    def loglkl(self, cosmo: Any, data: Any) -> float:
        """ln L plus the ln of the Gaussian priors, which MontePython's samplers do not apply."""
        try:
            R = self._ratio(cosmo, data).suppression
            loglike, derived = self._data_term(data)
        except CosmologyError as error:
            _log(f"Point rejected: {error}")
            vars(data).setdefault("derived_lkl", {})
            return data.boundary_loglike
        self._report_receivers(data)
        for name, value in (derived | dict(zip(DERIVED_R, (R.R_k1, R.R_k5), strict=True))).items():
            if name in data.mcmc_parameters:
                vars(data).setdefault("derived_lkl", {})[name] = value / data.mcmc_parameters[name]["scale"]
        values = _current(data, [each.name for each in self._with_prior])
        prior = sum(
            ((at - each.mean) / each.sigma) ** 2 for at, each in zip(values, self._with_prior, strict=True)
        )
        return max(float(loglike - prior / 2), data.boundary_loglike)

    def _data_term(self, data: Any) -> tuple[float, dict[str, float]]:
        """ln L of the kSZ data, and its derived parameters. A stored posterior holds the data already."""
        if not isinstance(self._source, Analysis):
            return 0.0, {MARGIN: self._prediction.margin}
        theta = _current(data, self.nuisance)
        return self._evaluate(self._prediction, theta, self._prediction.ln_evidence_ratio)

    def _watch(self, margin: float, u_1: float) -> None:
        """Give the warnings on the later half of the run now and then. MontePython tells no likelihood that it ends."""
        self._visited.append((margin, u_1))
        if len(self._visited) == self._next_check:
            self._next_check *= 2
            for note in run_notes(*np.transpose(self._visited[len(self._visited) // 2 :])):
                _log(f"Warning: {note}")

    def _ratio(self, cosmo: Any, data: Any) -> PointRatio:
        """R at the current point. It and the prediction are kept until what they depend on changes."""
        theta = _current(data, self._feedback)
        if (settings := repr(cosmo.pars)) != self._class_settings:
            self._prediction = self._source.in_cosmology(class_cosmology(cosmo, cosmo.pars))
            self._class_settings = settings
            if not isinstance(self._source, Analysis):
                self._watch(self._prediction.margin, theta[0])
        if self._ratio_of != (settings, theta.tobytes()):
            self._latest_ratio = PointRatio(self._prediction.suppression(theta))
            self._ratio_of = settings, theta.tobytes()
        return self._latest_ratio

    def _loglkl_with_suppression(
        self, likelihood: Any, loglkl: Any, proxy: SuppressedClass, cosmo: Any, data: Any
    ) -> Any:
        try:
            proxy.begin_step(cosmo, self._ratio(cosmo, data))
        except CosmologyError:
            # We reject this point. MontePython may reuse the value of a likelihood that does not depend on R.
            return data.boundary_loglike if likelihood.name in self._receivers else loglkl(cosmo, data)
        # A likelihood may keep its spectra until this flag says that they changed.
        slow_step = data.need_cosmo_update
        data.need_cosmo_update = slow_step or likelihood.name in self._receivers
        try:
            value = loglkl(proxy, data)
            proxy.end_step()
        finally:
            data.need_cosmo_update = slow_step
            if proxy.refusals:
                raise self.configuration_error(f"{NAME}: {likelihood.name} {proxy.refusals[0]}.") from None
        if proxy.gave_R and likelihood.name not in self._receivers:
            self._receivers.append(likelihood.name)
            # A fast step reruns a likelihood only if it moves one of these. Adding ours on first use leaves
            # the blocks of parameters as they were, and never reruns the likelihoods that do not depend on R.
            likelihood.nuisance = [*likelihood.nuisance, *self._feedback]
        return value

    def _group_in_blocks(self, group: Any, data: Any) -> None:
        """Give the parameters that leave R unchanged their own block, in which a step reruns no other likelihood."""
        group()
        varying = data.get_mcmc_parameters(["varying"])
        ends = [at + 1 for at, name in enumerate(varying) if name in self._feedback]
        if ends and ends[-1] not in data.block_parameters:
            block = int(np.searchsorted(data.block_parameters, ends[-1]))
            data.block_parameters.insert(block, ends[-1])
            data.over_sampling = [*data.over_sampling[: block + 1], *data.over_sampling[block:]]
            data.assign_over_sampling_indices()

    def _check_for_slow_step(self, check: Any, new_step: Any) -> None:
        # Every likelihood must run at the first point. With a fixed cosmology, MontePython would skip those
        # that have no varying parameter yet.
        if self._reported is not None:
            check(new_step)

    def _report_receivers(self, data: Any) -> None:
        if self._reported != self._receivers:
            self._reported = list(self._receivers)
            others = [name for name in data.lkl if name not in (NAME, *self._receivers)]
            _log(f"R multiplies the non-linear P(k) of: {', '.join(self._receivers) or 'no likelihood'}")
            if others:
                _log(f"These ask for no non-linear P(k), and do not receive R: {', '.join(others)}")

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self.configuration_error(str(error)) from None


def _current(data: Any, names: list[str]) -> Array:
    return np.array(
        [data.mcmc_parameters[name]["current"] * data.mcmc_parameters[name]["scale"] for name in names]
    )


def _log(line: str) -> None:
    print(f"[{NAME}] {line}", flush=True)
