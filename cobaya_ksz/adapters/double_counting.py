"""Settings of CAMB and CLASS that put baryonic feedback into the spectrum that R multiplies."""

from collections.abc import Mapping
from typing import Any

from cobaya_ksz.errors import InputError

_PARAMETERS = {
    "HMCode_A_baryon",
    "HMCode_eta_baryon",
    "HMCode_logT_AGN",
    "eta_0",
    "c_min",
    "log10T_heat_hmcode",
}
_CAMB_FEEDBACK_VERSIONS = ("mead2020_feedback", 10)


def refuse_feedback(code: str, settings: Mapping[str, Any]) -> None:
    """Raise unless these options and parameters give gravity-only spectra. An unknown value is None."""
    for name, value in settings.items():
        if fix := _fix(name, value):
            setting = name if value is None else f"{name}: {value}"
            raise InputError(
                f"Baryonic feedback would be counted twice: {code} has `{setting}`, "
                f"and the kSZ suppression multiplies a gravity-only spectrum. {fix}."
            )


def _fix(name: str, value: Any) -> str | None:
    # CLASS takes several spellings of an option, and looks for words inside its value.
    option = name.lower().replace(" ", "_")
    if name in _PARAMETERS:
        return f"Remove {name}"
    if name == "SPk_feedback" and (value is None or value):
        return "Remove the SP(k) model"
    if name == "halofit_version" and value in _CAMB_FEEDBACK_VERSIONS:
        return "Use halofit_version: mead2020"
    if option == "hmcode_version" and (value is None or "baryon" in str(value).lower()):
        return f"Use {name}: 2020"
    if option == "feedback_model" and "dmonly" not in str(value):
        return f"Remove {name}"
    return None
