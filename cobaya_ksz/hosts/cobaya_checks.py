"""Start-up checks of how the two classes fit among a run's other components, and the report on it."""

from typing import Any

from cobaya.model import Model
from cobaya.theories.cosmo import BoltzmannBase
from cobaya.theory import Theory

from cobaya_ksz.errors import InputError
from cobaya_ksz.hosts import cobaya_internals as internals
from cobaya_ksz.hosts.cobaya_boltzmann import Boltzmann, traces_matter, wants_nonlinear
from cobaya_ksz.hosts.double_counting import refuse_feedback
from cobaya_ksz.likelihood import LOGLIKE, KSZLikelihood


def require_one_likelihood(model: Model) -> None:
    names = [name for name, each in model.likelihood.items() if isinstance(each, KSZLikelihood)]
    if len(names) > 1:
        raise InputError(
            f"The likelihoods {' and '.join(names)} would count the kSZ data twice. Keep one. "
            "For several samples, give `measurement` a list."
        )
    if not names and not internals.is_post_processing():
        raise InputError(
            "Without its likelihood, cobaya_ksz.KSZSuppression would ignore the data. "
            "Add `cobaya_ksz.KSZLikelihood:` to the likelihood block."
        )


def boltzmann_code(model: Model, theory: Theory) -> BoltzmannBase | None:
    """The one other source of power spectra, if any. It must be free of feedback."""
    sources = [each for each in model.theory.values() if each is not theory and _offers_spectra(each)]
    if not sources:
        return None
    if len(sources) > 1 or not isinstance(sources[0], BoltzmannBase):
        raise InputError(
            f"{theory} multiplies the spectra of one Boltzmann code, but {sources} provide P(k). "
            "Keep camb or classy alone. Another theory can apply R itself, by requiring `baryon_suppression`."
        )
    refuse_feedback(sources[0].get_name(), internals.settings(sources[0]))
    return sources[0]


def log_receivers(model: Model, theory: Theory, boltzmann: Boltzmann | None) -> None:
    """Say which cosmology is used, and which likelihoods and spectra get R."""
    theory.mpi_info("Cosmology: %s.", f"from {boltzmann.code}" if boltzmann else "FLAMINGO's fiducial one")
    pairs = boltzmann.nonlinear_pairs if boltzmann else set()
    if unchanged := sorted(pair for pair in pairs if not traces_matter(pair)):
        theory.mpi_warning(
            "R describes total matter. These non-linear spectra stay gravity-only: %s.", unchanged
        )
    others = [each for each in model.likelihood.values() if not internals.declared_requests(each, (LOGLIKE,))]
    receivers = [each for each in others if _receives(model, each, theory, boltzmann)]
    theory.mpi_info("Likelihoods that receive R: %s.", _listed(receivers))
    if rest := [each for each in others if each not in receivers]:
        theory.mpi_info("Likelihoods that do not, since they ask for no non-linear P(k): %s.", _listed(rest))


def _offers_spectra(theory: Theory) -> bool:
    return not {*theory.get_can_provide(), *theory.get_can_provide_methods()}.isdisjoint(
        internals.POWER_SPECTRA
    )


def _receives(model: Model, likelihood: Theory, theory: Theory, boltzmann: Boltzmann | None) -> bool:
    chain = {likelihood} | internals.suppliers(model, likelihood)
    if theory not in chain:
        return False
    if any(internals.declared_requests(each, ("baryon_suppression",)) for each in chain):
        return True
    if boltzmann is None:
        return False
    requests = [one for each in chain for one in internals.declared_requests(each, internals.POWER_SPECTRA)]
    pairs = [internals.spectrum_pairs(boltzmann.code, each) for each in requests if wants_nonlinear(each)]
    # Cobaya does not record who made a conditional request, so all requests stand in for it.
    return any(map(traces_matter, set().union(*pairs) if requests else boltzmann.nonlinear_pairs))


def _listed(components: list[Any]) -> str:
    return ", ".join(map(str, components)) or "none"
