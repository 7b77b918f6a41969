"""The MontePython likelihood: the kSZ data's own, and R for every likelihood listed before it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_ksz.errors import InputError
from cobaya_ksz.inference.prediction import Point
from cobaya_ksz.montepython import NAME, boltzmann, checks
from cobaya_ksz.montepython.options import DERIVED, Options
from cobaya_ksz.montepython.proxy import SuppressedClass
from cobaya_ksz.montepython.ratio import PointRatio


class KSZMixin:
    """The installed likelihood inherits from this class and then from MontePython's `Likelihood`."""

    # MontePython's own exception, on which it stops the other MPI processes too.
    configuration_error: type[Exception]
    dictionary: dict[str, Any]
    need_cosmo_arguments: Any

    def __init__(self, path: str, data: Any, command_line: Any) -> None:
        super().__init__(path, data, command_line)  # type: ignore[call-arg]
        with self._refusing():
            checks.require_last(data)
            checks.refuse_importance_sampling(command_line)
            checks.refuse_double_counting(data)
            self._options = Options.checked(self.dictionary | vars(getattr(data, NAME)))
            self._analysis = self._options.analysis()
            checks.record_or_compare_fingerprint(
                data, Path(command_line.folder), self._options, self._analysis
            )
            checks.require_parameters(data, self._analysis)
        self.need_cosmo_arguments(data, boltzmann.needed_arguments(data.cosmo_arguments))
        self.nuisance = [each.name for each in self._analysis.parameters]
        self.use_nuisance = list(self.nuisance)
        varying = data.get_mcmc_parameters(["varying"])
        self._gaussian = [
            each for each in self._analysis.parameters if each.distribution == "norm" and each.name in varying
        ]
        self._class_settings = ""
        self._receivers: list[str] = []
        self._reported: list[str] | None = None
        for likelihood in data.lkl.values():
            proxy = SuppressedClass(pass_through=self._options.pass_through)
            likelihood.loglkl = partial(self._loglkl_with_suppression, likelihood, likelihood.loglkl, proxy)
        data.check_for_slow_step = partial(self._check_for_slow_step, data.check_for_slow_step)
        for line in (self._analysis.model.description, *self._analysis.notes()):
            _log(line)

    def loglkl(self, cosmo: Any, data: Any) -> float:
        """ln L plus the ln of the Gaussian priors, which MontePython's samplers do not apply."""
        point = self._evaluate(cosmo, data)
        self._report_receivers(data)
        for name, value in zip(DERIVED, (point.R_k1, point.R_k5, -2 * point.loglike), strict=True):
            if name in data.mcmc_parameters:
                vars(data).setdefault("derived_lkl", {})[name] = value / data.mcmc_parameters[name]["scale"]
        prior = sum(((_current(data, each.name) - each.loc) / each.scale) ** 2 for each in self._gaussian)
        return max(float(point.loglike - prior / 2), data.boundary_loglike)

    def _evaluate(self, cosmo: Any, data: Any) -> Point:
        if (settings := repr(cosmo.pars)) != self._class_settings:
            self._prediction = self._analysis.in_cosmology(boltzmann.cosmology(cosmo))
            self._class_settings = settings
        return self._prediction.evaluate(np.array([_current(data, name) for name in self.nuisance]))

    def _loglkl_with_suppression(
        self, likelihood: Any, loglkl: Any, proxy: SuppressedClass, cosmo: Any, data: Any
    ) -> Any:
        ratio = PointRatio(self._analysis, self._evaluate(cosmo, data), float(cosmo.h()))
        proxy.begin_step(cosmo, ratio)
        # A likelihood may keep its spectra until this flag says that they changed.
        slow_step = data.need_cosmo_update
        data.need_cosmo_update = slow_step or likelihood.name in self._receivers
        try:
            value = loglkl(proxy, data)
        finally:
            data.need_cosmo_update = slow_step
            if proxy.refusals:
                raise self.configuration_error(f"{NAME}: {likelihood.name} {proxy.refusals[0]}.") from None
        if ratio.used and likelihood.name not in self._receivers:
            self._receivers.append(likelihood.name)
            # A fast step reruns a likelihood only if it moves one of these. Adding ours on first use leaves
            # the blocks of parameters as they were, and never reruns the likelihoods that do not depend on R.
            likelihood.nuisance = [*likelihood.nuisance, *self.nuisance]
        return value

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


def _current(data: Any, name: str) -> float:
    return data.mcmc_parameters[name]["current"] * data.mcmc_parameters[name]["scale"]


def _log(line: str) -> None:
    print(f"[{NAME}] {line}", flush=True)
