"""What the other likelihoods see in place of MontePython's `cosmo`."""

from collections.abc import Collection
from functools import partial
from typing import Any, NoReturn

from cobaya_ksz.errors import InputError
from cobaya_ksz.montepython import NAME, classy_interface
from cobaya_ksz.montepython.classy_interface import Ratio


class SuppressedClass:
    """A `classy.Class` whose non-linear spectra are multiplied by R. A name it does not know is refused.

    `refusals` collects what was refused, because likelihoods call `cosmo` inside bare `except` clauses.
    """

    def __init__(self, *, pass_through: Collection[str] = ()) -> None:
        self._pass_through = pass_through

    def begin_step(self, cosmo: Any, ratio: Ratio) -> None:
        """One object serves all steps, so a likelihood that keeps its `cosmo` still gets the current R."""
        self.refusals: list[str] = []
        self.gave_R = False
        self._gave_other_cosmology = False
        self._cosmo = cosmo
        self._ratio = ratio
        self._settings = dict(cosmo.pars)
        self._reconfigured = False
        self._non_linear = bool(cosmo.nonlinear_method)

    def end_step(self) -> None:
        """A spectrum of another cosmology can only be a reference, beside the point's own."""
        if self._gave_other_cosmology and not self.gave_R:
            self.refusals.append(
                "asks for a non-linear spectrum only after it has rerun CLASS with other settings, "
                "for which R is unknown"
            )

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(vars(self).get("_cosmo"), name)
        if name in classy_interface.NON_LINEAR:
            served = partial(self._serve, name)
            setattr(self, name, served)  # Shear likelihoods ask thousands of times per step.
            return served
        if name in classy_interface.RECONFIGURING:
            self._reconfigured = True
        elif name in classy_interface.RAW:
            self._refuse(f"reads cosmo.{name}, where CLASS keeps spectra without R")
        elif name not in classy_interface.UNAFFECTED and name not in self._pass_through:
            self._refuse(
                f"uses cosmo.{name}, which cobaya_ksz does not know and which could miss R. If it does not "
                f"involve the non-linear spectrum, set {NAME}.pass_through = ['{name}']"
            )
        return attribute

    def _serve(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        result = getattr(self._cosmo, name)(*args, **kwargs)
        if not (self._cosmo.nonlinear_method if self._reconfigured else self._non_linear):
            return result
        try:
            suppressed = classy_interface.NON_LINEAR[name](result, self._ratio, *args, **kwargs)
        except InputError as error:
            self._refuse(str(error))
        except TypeError as error:
            self._refuse(f"asks for a spectrum with arguments that cobaya_ksz does not know ({error})")
        if self._reconfigured and self._cosmo.pars != self._settings:
            # sdss_lrgDR7 divides by the spectrum of its gravity-only simulations' cosmology.
            self._gave_other_cosmology |= _differ(result, suppressed)
            return result
        self.gave_R = self.gave_R or _differ(result, suppressed)
        return suppressed

    def _refuse(self, reason: str) -> NoReturn:
        self.refusals.append(reason)
        raise InputError(f"A likelihood {reason}.") from None


def _differ(result: Any, suppressed: Any) -> bool:
    """A linear result comes back as the same object, alone or in a tuple."""
    return suppressed[0] is not result[0] if isinstance(result, tuple) else suppressed is not result
