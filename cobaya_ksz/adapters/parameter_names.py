"""The names under which samplers know our quantities, and the error for a name that is none of them."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from cobaya_ksz.errors import InputError
from cobaya_ksz.inference.analysis import Analysis

# Derived parameters and their labels: those of a suppression, then those of the likelihood.
DERIVED_R = {"ksz_R_k1": r"R(1\,h/\mathrm{Mpc})", "ksz_R_k5": r"R(5\,h/\mathrm{Mpc})"}
DERIVED_TERMS = {
    "ksz_chi2": r"\chi^2_\mathrm{kSZ}",
    "ksz_galaxy_chi2": r"\chi^2_\mathrm{galaxies}",
    "ksz_ln_evidence_ratio": r"\ln(Z/Z_\mathrm{fid})",
    "ksz_ln_prior_correlation": r"\ln(\pi/\prod\pi_i)",
}
DERIVED = DERIVED_R | DERIVED_TERMS
_RETIRED = re.compile(r"ksz_(signal_\d+|residual_(\d+|size))")


def refuse_unknown_names(unclaimed: Iterable[str], analysis: Analysis) -> None:
    """Raise for a name that starts with ksz_ and is not ours. Leave out those that others use, as Planck does."""
    names = [each.name for each in analysis.parameters]
    for name in unclaimed:
        if name.lower().startswith("ksz_") and name not in (*names, *DERIVED):
            if _RETIRED.fullmatch(name):
                advice = "It belonged to an earlier model: remove every ksz_signal_ and ksz_residual_ line."
            else:
                advice = f"Did you mean {get_close_matches(name, [*names, *DERIVED], 1, 0)[0]}?"
            raise InputError(
                f"{name} is not a parameter of model '{analysis.model.name}' with these data. {advice} "
                f"R depends on {', '.join(names[: analysis.n_suppression])}. "
                f"The others are {', '.join(names[analysis.n_suppression :]) or 'derived'}."
            )
