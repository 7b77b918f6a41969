"""Training sets from the halo model, paired with FLAMINGO's measured R."""

from dataclasses import astuple, fields, replace

import numpy as np
from scipy.special import erfc
from tqdm import tqdm

from cobaya_ksz.arrays import Array
from cobaya_ksz.models.features import BB_RANGE, GG_RANGE, MODEL_ELL
from cobaya_ksz.physics import flamingo
from cobaya_ksz.physics.constants import SHELL_DEPTH_Z
from cobaya_ksz.physics.cosmology import Cosmology, compute_cosmology
from cobaya_ksz.physics.gas import halo_cross_spectra, mixed_fractions
from cobaya_ksz.physics.halos import MASS_MSUN_H, halos_at
from cobaya_ksz.physics.hod import occupation
from cobaya_ksz.physics.settings import RANGES, HaloSettings
from cobaya_ksz.physics.spectra import galaxy_profiles, galaxy_spectrum, ksz_spectrum, populate
from cobaya_ksz.training.mixing import SHELLS_PER_WORLD, draw_mixture
from cobaya_ksz.training.recipe import Recipe
from cobaya_ksz.training.training_set import Samples, TrainingSet

ELL_GG = np.geomspace(*GG_RANGE, 96)
SCATTER = 0.01
LOG10_STELLAR_MASS_CUT_MSUN = 11.3
STELLAR_MASS_SCATTER_DEX = 0.2


def stellar_mass_occupation(node_mass_Msun_h: Array, stellar_mass_Msun: Array) -> tuple[Array, Array]:
    """Centrals and satellites above the cut in stellar mass, of shape (1, `MASS_MSUN_H`)."""
    log_stars = np.interp(np.log(MASS_MSUN_H), np.log(node_mass_Msun_h), np.log10(stellar_mass_Msun.clip(1)))
    centrals = erfc((LOG10_STELLAR_MASS_CUT_MSUN - log_stars) / (np.sqrt(2) * STELLAR_MASS_SCATTER_DEX)) / 2
    # A satellite keeps the stars it had at infall. Infall masses follow Jiang & van den Bosch 2014,
    # and half of the subhalos survive.
    ratio = np.minimum(MASS_MSUN_H / MASS_MSUN_H[:, None], 3)
    subhalos = 0.5 * 0.22 * ratio**-0.91 * np.exp(-6 * ratio**3) * np.log(MASS_MSUN_H[1] / MASS_MSUN_H[0])
    return centrals[None], (subhalos @ centrals)[None]


def shell_samples(
    runs: tuple[flamingo.Run, ...],
    weights: Array,
    settings: HaloSettings,
    cosmology: Cosmology,
    z: float,
    hods: Array | None,
) -> Samples:
    """The samples of one shell: one for each HOD, or without HODs the one cut in stellar mass."""
    halos = halos_at(cosmology, z)
    mixture = {run.name: weight for run, weight in zip(runs, weights, strict=True) if weight}
    gas = halo_cross_spectra(halos, mixed_fractions(mixture, z), settings)
    if hods is None:
        galaxies = populate(halos, *stellar_mass_occupation(halos.mass_Msun_h, gas.stellar_mass_Msun))
        hods = np.full((1, 6), np.nan)
    else:
        galaxies = populate(halos, *occupation(hods, MASS_MSUN_H))
    profiles, count = galaxy_profiles(halos, settings), len(hods)
    return Samples(
        z=np.full(count, z),
        cl_bb=ksz_spectrum(galaxies, profiles, gas, MODEL_ELL).astype(np.float32),
        cl_gg=galaxy_spectrum(galaxies, profiles, settings, ELL_GG).astype(np.float32),
        weights=np.tile(weights, (count, 1)),
        world=np.zeros(count, int),
        settings=np.tile(astuple(settings), (count, 1)),
        hod=hods,
        cosmology=np.zeros(count, int),
        sigma_v_km_s=np.full(count, cosmology.sigma_v_km_s(z)),
    )


def add_scatter(samples: Samples, rng: np.random.Generator) -> Samples:
    """Multiply each spectrum by its own smooth random curve, 1% rms over the range of its cubic."""

    def scattered(cl: Array, ell: Array, ell_range: tuple[int, int]) -> Array:
        x = np.interp(np.log(ell), np.log(ell_range), [-1, 1])
        modes = np.polynomial.legendre.legvander(x, 3) * np.sqrt(2 * np.arange(4) + 1) / 2
        return cl * np.exp(SCATTER * rng.standard_normal((len(cl), 4)) @ modes.T).astype(np.float32)

    return replace(
        samples,
        cl_bb=scattered(samples.cl_bb, MODEL_ELL, BB_RANGE),
        cl_gg=scattered(samples.cl_gg, ELL_GG, GG_RANGE),
    )


def draw_redshifts(recipe: Recipe, count: int, rng: np.random.Generator) -> Array:
    """One redshift in each of `count` equal parts of the recipe's shells."""
    low, high = recipe.redshifts[[0, -1]] + np.array([-0.5, 0.5]) * SHELL_DEPTH_Z
    return low + (high - low) * (np.arange(count) + rng.random(count)) / count


def _pure_runs(recipe: Recipe, rng: np.random.Generator) -> list[Samples]:
    """Every run and shell with the central settings: the paper's HODs, and the stellar-mass samples."""
    parts, own_cosmology = [], recipe.method == "paper"
    for index, run in enumerate(tqdm(recipe.runs, desc="runs", disable=None)):
        cosmology = compute_cosmology(run.cosmology) if own_cosmology else compute_cosmology()
        weights = np.eye(len(recipe.runs))[index]
        for z in recipe.redshifts:
            for hods in (recipe.draw_hods(recipe.hods_per_shell, rng), None) if own_cosmology else (None,):
                samples = shell_samples(recipe.runs, weights, HaloSettings(), cosmology, z, hods)
                label = np.full(len(samples), index)
                parts.append(replace(samples, world=label, cosmology=label * own_cosmology))
    return parts


def draw_worlds(recipe: Recipe, rng: np.random.Generator) -> Samples:
    """Universes in the fiducial cosmology, each with its own feedback and halo-model settings."""
    parts, fiducial = [], compute_cosmology()
    hods = recipe.draw_hods(recipe.worlds * SHELLS_PER_WORLD * recipe.hods_per_shell, rng)
    by_world = hods.reshape(recipe.worlds, SHELLS_PER_WORLD, -1, 6)
    for world, by_shell in enumerate(tqdm(by_world, desc="mixtures", disable=None), start=len(recipe.runs)):
        weights, settings = draw_mixture(recipe.runs, rng), HaloSettings.draw(rng)
        for z, shell_hods in zip(draw_redshifts(recipe, SHELLS_PER_WORLD, rng), by_shell, strict=True):
            samples = shell_samples(recipe.runs, weights, settings, fiducial, z, shell_hods)
            parts.append(replace(samples, world=samples.world + world))
    return add_scatter(Samples.concatenate(parts), rng)


def build_training_set(recipe: Recipe) -> TrainingSet:
    rng = np.random.default_rng(recipe.seed)
    parts = _pure_runs(recipe, rng)
    provenance: dict[str, object] = {
        "spectra": "halo model with FLAMINGO's baryon fractions (van Daalen et al. 2026)",
        "R": "measured in FLAMINGO (Schaller et al. 2025)",
        "R_borrowed_from": {r.name: r.same_feedback_as for r in recipe.runs if r.name != r.same_feedback_as},
    }
    if recipe.method == "default":
        parts.append(draw_worlds(recipe, rng))
        provenance |= {"settings": RANGES, "scatter": SCATTER}
    z, k, response = flamingo.measured_response()
    return TrainingSet(
        source="halo_model",
        provenance=provenance,
        runs=recipe.runs,
        setting_names=tuple(field.name for field in fields(HaloSettings)),
        ell_bb=MODEL_ELL,
        ell_gg=ELL_GG,
        R_z=z,
        R_k_h_per_Mpc=k,
        run_R=np.array([response[run.same_feedback_as] for run in recipe.runs]),
        samples=Samples.concatenate(parts),
    )
