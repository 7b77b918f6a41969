"""The one class of trained networks."""

from dataclasses import dataclass, replace

import numpy as np

from cobaya_ksz.arrays import Array
from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement.types import GalaxySpectrum
from cobaya_ksz.models.interface import BoundModel, Model, Observed, Signals
from cobaya_ksz.models.network.basis import SuppressionBasis
from cobaya_ksz.models.network.box_prior import BoxPrior
from cobaya_ksz.models.network.domain import GalaxyDomain
from cobaya_ksz.models.network.features import A_BB, GALAXIES, Whitening
from cobaya_ksz.models.network.galaxy_draws import GalaxyDraws, from_hod, from_spectrum, require_covered
from cobaya_ksz.models.network.gaussian_prior import GaussianPrior
from cobaya_ksz.models.network.perceptron import Affine, Perceptron
from cobaya_ksz.models.network.unknowns import Unknowns, unit_normals
from cobaya_ksz.models.network.wings import Wings, wing_terms
from cobaya_ksz.models.sample import GalaxySample
from cobaya_ksz.models.scaling import SignalScaling
from cobaya_ksz.physics.cosmology import Cosmology

_SOURCES = {
    "halo_model": "halo-model spectra paired with FLAMINGO's measured R, not on lightcones",
    "lightcones": "lightcones",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkModel(Model):
    """R = basis(network(to_inputs(a_bb, a_gg, z))), with a prior on a_bb. The recipe chooses each part."""

    source: str  # a key of `_SOURCES`
    domain: GalaxyDomain
    to_inputs: Affine | Whitening
    network: Perceptron
    basis: SuppressionBasis
    prior: BoxPrior | GaussianPrior
    wings: Wings
    # A sampled error e becomes e + c e @ error_slope, where c is R's first coefficient. It takes many feedback
    # models to measure this, so only networks trained on mixed runs and stored in format 1 have it.
    error_slope: Array | None = None

    @property
    def description(self) -> str:
        return f"model '{self.name}', a network trained on {_SOURCES[self.source]}"

    @property
    def caveats(self) -> tuple[str, ...]:
        missing = [] if self.prior.samples_error else ["the network's own"]
        if self.source == "halo_model" and "settings" not in self.record["provenance"]:
            missing.append("the halo model's")
        error = f" Its error on R leaves out {' and '.join(missing)}." if missing else ""
        return (
            f"Model '{self.name}' has seen only FLAMINGO's feedback, and cannot follow data that lie beyond it."
            f"{error} Compare with the model `default`.",
        )

    def spectrum(self, features: Array) -> Array:
        """C_bb of a standard shell on `MODEL_ELL`, from (a_bb, a_gg, z) along the last axis."""
        terms = wing_terms(self.to_inputs(features), self.domain.whiten(features[..., GALAXIES]))
        return np.exp(self.wings.ln_spectrum(features[..., A_BB], terms))

    def bind(self, observed: Observed) -> "BoundNetwork":
        for path, kind in observed.other_kinds.items():
            raise InputError(
                f"{path}: `kind` is {kind}, and model '{self.name}' is a network, which takes only "
                "bandpowers or a stack. Leave this file out, or use the model `default`."
            )
        sample, *others = observed.samples
        if others:
            raise InputError(
                f"{others[0].path}: model '{self.name}' is a network, which takes one galaxy sample, and these "
                f"galaxies are not those of {sample.path}. Fit the files one by one, or use the model `default`."
            )
        unknowns = self.prior.unknowns(self._galaxies(sample), self.domain, self.to_inputs)
        if unknowns is None:
            raise InputError(
                f"{sample.path}: `galaxies` are outside the training set of model '{self.name}': its box prior "
                "allows no signal with them. Use the model `default`."
            )
        basis = self.basis.at_all_redshifts(sample.z, self.simulations, with_error=self.prior.samples_error)
        scaling = SignalScaling(sample, self.cosmology)
        return BoundNetwork(self, unknowns, basis, scaling, scaling.depth_factor)

    def _galaxies(self, sample: GalaxySample) -> GalaxyDraws:
        sample.require_redshifts(
            *self.domain.z_range,
            model=self.name,
            fix="Cut the sample to that range, use the model `default`, or train a network with a wider `z_range`.",
        )
        clustering = sample.galaxies.clustering
        if clustering is None:
            raise InputError(
                f"{sample.path}: model '{self.name}' is a network, which needs `galaxies.spectrum` or "
                "`galaxies.hod`. Add one, or use the model `default`, for which a mean halo mass is enough."
            )
        if isinstance(clustering, GalaxySpectrum):
            return from_spectrum(sample, clustering, self.cosmology, self.domain, model=self.name)
        draws = from_hod(sample, self.cosmology)
        inside = self.domain.contains(draws.features) & self.prior.covers(draws)
        require_covered(sample, draws, inside, self.domain, model=self.name)
        return draws


@dataclass(eq=False)
class BoundNetwork(BoundModel):
    """A network and one galaxy sample. `basis` covers every redshift."""

    model: NetworkModel
    unknowns: Unknowns
    basis: SuppressionBasis
    scaling: SignalScaling
    signal_factor: Array  # on `MODEL_ELL`: for the sample's depth, and for the cosmology
    baryon_factor: float = 1.0  # on 1 - R

    def __post_init__(self) -> None:
        lift_errors = len(self.basis.components) - len(self.model.basis.components)
        self.parameters = (
            *self.unknowns.parameters,
            *unit_normals("network_error", "e", len(self.unknowns.error)),
            *unit_normals("evolution_error", "u", lift_errors),
        )
        self.n_suppression = len(self.parameters)
        self.grid = self.basis.grid
        self.spectrum_covariance = self.model.wings.covariance

    def in_cosmology(self, cosmology: Cosmology) -> "BoundNetwork":
        """C_bb takes the halo model's ratio, and 1 - R that of the baryon fraction."""
        return replace(
            self,
            signal_factor=self.scaling.depth_factor * self.scaling.ratio(cosmology),
            baryon_factor=cosmology.baryon_fraction / self.model.cosmology.baryon_fraction,
        )

    def signals(self, theta: Array) -> Signals:
        features = self._features(theta)[0]
        cl_bb = self.model.spectrum(features) * self.signal_factor
        allowed = np.all(self.model.prior.clearances(self.model.to_inputs(features)) >= 0, axis=-1)
        return Signals(cl_bb[..., None, :], theta[..., :0], theta[..., :0], allowed)

    def clearances(self, theta: Array) -> Array:
        return self.model.prior.clearances(self.model.to_inputs(self._features(theta)[0]))

    def suppression(self, theta: Array) -> Array:
        features, bias = self._features(theta)
        inputs = self.model.to_inputs(features)
        coefficients = self.model.network.bulk(inputs.reshape(-1, inputs.shape[-1])).astype(float)
        coefficients = coefficients.reshape(*inputs.shape[:-1], -1)
        error, lift_error = np.split(
            theta[..., len(self.unknowns.parameters) : self.n_suppression], [bias.shape[-1]], -1
        )
        if bias.shape[-1]:
            coefficients, error = coefficients + bias, error @ self.unknowns.error
            if self.model.error_slope is not None:
                error += coefficients[..., :1] * (error @ self.model.error_slope)
            coefficients += error
        return 1 - self.baryon_factor * (
            1 - self.basis.R(np.concatenate([coefficients, lift_error], axis=-1))
        )

    def _features(self, theta: Array) -> tuple[Array, Array]:
        """(a_bb, a_gg, z), and the mean of the network's error."""
        state = self.unknowns.centre + theta[..., : len(self.unknowns.parameters)] @ self.unknowns.loading
        state[..., A_BB] = self.model.prior.a_bb(state[..., A_BB], state[..., GALAXIES])
        return state[..., : GALAXIES.stop], state[..., GALAXIES.stop :]
