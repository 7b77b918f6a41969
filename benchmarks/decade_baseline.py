"""Why the published S8 of DES Y3 and DECADE is lower than our baseline's: change one choice at a time.

It runs in CosmoSIS's environment, and uses no physics of ours. The survey's own pipeline, `examples/decam-13k.ini` of
the standard library, is tabulated and then sampled. Its alignments are a polynomial in A1, A1 b and A2, whose terms are
splined in their redshift slopes. The calibrations are folded into the covariance.

COSMOSIS_ROOT_DIRECTORY=... python benchmarks/decade_baseline.py tables.npz     # about 15 minutes, if the file is new
"""

import argparse
import os
import re
from dataclasses import dataclass
from itertools import combinations_with_replacement
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import block_diag
from scipy.stats.qmc import Sobol

from cobaya_ksz.inference.sampler import sample
from cobaya_ksz.models.interface import Parameter
from cobaya_ksz.models.unit_normals import UnitNormals

SURVEYS, EXAMPLE = ("des", "ngc", "sgc"), "examples/decam-13k"
DES = "likelihood/des-y3_and_kids-1000/DES-Y3_xipm_and_KiDS-1000_COSEBIs_2.0_300.0.fits"
CHANGES = f"""
[DEFAULT]
2PT_FILE_DES = {DES}
[load_nz_fits_des]
data_sets = source_des
[camb]
kmax = 10.0
AccuracyBoost = 1.0
"""
NAMES = ("s_8", "omega_m", "h0", "omega_b", "n_s", "omnuh2")
LOW, HIGH = np.array(
    [(0.72, 0.9), (0.15, 0.5), (0.55, 0.91), (0.028, 0.07), (0.84, 1.1), (0.0006, 0.00644)]
).T
CENTRE, SLOPES = np.array([0.81, 0.28, 0.72, 0.048, 0.97, 0.003]), np.linspace(-5, 5, 7)
# The alignments' terms, as indices among A1, A1 b and A2. The first two rows of `AMPLITUDES` are NLA's.
TERMS = [each for degree in (1, 2) for each in combinations_with_replacement(range(3), degree)]
AMPLITUDES = np.array(
    [(1, 0, 0), (-1, 0, 0), (0, 0, 1), (0, 0, -1), (1, 1, 0), (-1, -1, 0), (1, 2, 0), (1, 0, 1), (1, 1, 1)]
)
MOST_OMBH2, CHECKED_ROWS = 0.04, 60  # the pipeline's table of helium ends there


def monomials(amplitudes: np.ndarray) -> np.ndarray:
    return np.column_stack([amplitudes[:, each].prod(axis=1) for each in TERMS])


def polynomial(cosmology: np.ndarray) -> np.ndarray:
    """Quadratic in `NAMES`, and cubic in the first two."""
    x = np.column_stack([np.log(cosmology[:, :5] / CENTRE[:5]), cosmology[:, 5] / cosmology[:, 2] ** 2 * 20])
    powers = [each for degree in range(3) for each in combinations_with_replacement(range(6), degree)]
    powers += combinations_with_replacement(range(2), 3)
    return np.column_stack([x[:, list(each)].prod(axis=1) for each in powers])


class Pipeline:
    """The survey's own. Its modules before the n(z) run again only when the cosmology changes."""

    def __init__(self, folder: Path) -> None:
        from cosmosis.runtime.pipeline import LikelihoodPipeline

        os.chdir(os.environ["COSMOSIS_ROOT_DIRECTORY"])
        values = re.sub(r"A_s .*", "S_8 = 0.1 0.8 1.3", Path(f"{EXAMPLE}-values.ini").read_text())
        (folder / "values.ini").write_text(values)
        (folder / "run.ini").write_text(
            f"%include {EXAMPLE}.ini\n{CHANGES}[pipeline]\nvalues = {folder}/values.ini\nextra_output =\n"
            "shortcut = load_nz_fits_des\n"
        )
        self._pipeline, self._cosmology = LikelihoodPipeline(str(folder / "run.ini")), None
        self.calibrations = {
            each.name: {} for each in self._pipeline.parameters if re.fullmatch(r"(m|bias_)\d", each.name)
        }
        for each in self._pipeline.parameters:
            if each.name in self.calibrations:
                self.calibrations[each.name][each.section[-3:]] = each.prior.mu, each.prior.sigma

    def __call__(self, cosmology: np.ndarray, alignments: np.ndarray, raised: str = "") -> list[np.ndarray]:
        """Each survey's model. `alignments` are A1, alpha1, A2, alpha2 and b, for all surveys or in a row for each."""
        given = {("ers", name): value for name, value in zip(NAMES, cosmology, strict=True)}
        for survey, row in zip(SURVEYS, np.broadcast_to(alignments, (3, 5)), strict=True):
            given |= {
                (survey, name): row[i] for i, name in enumerate(("a1", "alpha1", "a2", "alpha2", "bias_ta"))
            }
            for name, priors in self.calibrations.items():
                given[survey, name] = priors[survey][0] + (name == raised) * priors[survey][1]
        if not np.array_equal(cosmology, self._cosmology):
            self._pipeline.shortcut_data, self._pipeline.has_run, self._cosmology = None, False, cosmology
        point = [given.get((each.section[-3:], each.name), each.start) for each in self._pipeline.parameters]
        self.block = self._pipeline.run_parameters(point, all_params=True)
        return np.concatenate(self.vectors("theory"))

    def vectors(self, name: str) -> list[np.ndarray]:
        return [self.block["data_vector", f"2pt_{each}_{name}"] for each in SURVEYS]

    def terms(self, cosmology: np.ndarray, slope: float) -> np.ndarray:
        """The alignments' `TERMS`, as shares of the lensing signal."""
        lensing = self(cosmology, np.zeros(5))
        models = [self(cosmology, [a, slope, c, slope, d / (a or 1)]) for a, d, c in AMPLITUDES]
        return np.linalg.solve(monomials(AMPLITUDES), models / lensing - 1)

    def tables(self) -> dict[str, np.ndarray]:
        usual = np.array([0.5, 0, 0, 0, 0])
        shifts = np.array([self(CENTRE, usual, name) for name in self.calibrations]) - self(CENTRE, usual)
        survey = np.repeat(range(3), [len(each) for each in self.vectors("data")])
        covariance = block_diag(*self.vectors("covariance")) + shifts.T @ shifts * np.equal.outer(
            survey, survey
        )
        found = {"data": np.concatenate(self.vectors("data")), "covariance": covariance, "survey": survey}
        found["terms"] = terms = np.array([self.terms(CENTRE, each) for each in SLOPES])
        # Each term's size follows a power law in S8 and in Omega_m.
        middle, weights = terms[len(SLOPES) // 2], self(CENTRE, np.zeros(5)) ** 2 / covariance.diagonal()
        moved = np.array([self.terms(CENTRE * np.exp(0.1 * each), 0) for each in np.eye(6)[:2]])
        found["powers"] = 10 * np.log((moved * middle) @ weights / (middle**2 @ weights))
        cosmologies = LOW * (HIGH / LOW) ** Sobol(6, seed=0).random(64)
        cosmologies[:, 5] = (
            LOW[5] + (HIGH - LOW)[5] * np.log(cosmologies[:, 5] / LOW[5]) / np.log(HIGH / LOW)[5]
        )
        cosmologies = cosmologies[cosmologies[:, 3] * cosmologies[:, 2] ** 2 < MOST_OMBH2]
        rows = [
            np.r_[self(each, np.zeros(5)), self.block["cosmological_parameters", "a_s"]]
            for each in cosmologies
        ]
        return found | {"ln_lensing": np.linalg.lstsq(polynomial(cosmologies), np.log(rows))[0]}


@dataclass
class Posterior:
    """A target for the sampler, with our choice or the survey's for each of three things."""

    tables: dict[str, np.ndarray]
    their_priors: bool
    free_neutrinos: bool
    tatt: bool

    def __post_init__(self) -> None:
        theirs = [(0.15, 0.5), (0.55, 0.91), (0.03, 0.07), (0.87, 1.07)]
        ours = [(0.051, 0.255), (0.64, 0.82), (0.019, 0.026), (0.84, 1.1)]
        alignments = [(-4, 4)] * 4 + [(0, 2)] if self.tatt else [(-5, 5)] * 2 + [(0, 1)] * 3
        limits = [(0.7, 0.92), *(theirs if self.their_priors else ours), (0.0006, 0.00644), *alignments * 3]
        self._to_theta = UnitNormals([Parameter("", "", low=low, high=high) for low, high in limits])
        self.size, self.blocks = len(limits), [np.arange(6), *np.arange(6, 21).reshape(3, 5)]
        self._whiten = np.linalg.inv(np.linalg.cholesky(self.tables["covariance"])).T
        self._spline = CubicSpline(SLOPES, np.eye(len(SLOPES)))

    def parameters(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows of `NAMES`, and of each survey's five alignment parameters."""
        cosmology, alignments = np.hsplit(self._to_theta(x), [6])
        if not self.free_neutrinos:
            cosmology[:, 5] = 0.06 / 93.04
        if not self.their_priors:
            cosmology[:, 1] += cosmology[:, 3] + cosmology[:, 5]
            cosmology[:, [1, 3]] /= cosmology[:, [2]] ** 2
        return cosmology, alignments.reshape(-1, 3, 5) * [1, 1, *[self.tatt] * 3]

    def model(self, cosmology: np.ndarray, alignments: np.ndarray) -> np.ndarray:
        """Rows of the data, with A_s as a last column."""
        model = np.exp(polynomial(cosmology) @ self.tables["ln_lensing"])
        sizes = np.exp(np.log(cosmology[:, :2] / CENTRE[:2]) @ self.tables["powers"])
        for survey, (A1, alpha1, A2, alpha2, b) in enumerate(alignments.transpose(1, 2, 0)):
            slopes = np.column_stack([alpha1, alpha1, alpha2])
            slopes = np.column_stack([slopes[:, each].mean(axis=1) for each in TERMS])
            amplitudes = sizes * monomials(np.column_stack([A1, A1 * b, A2]))
            points = np.flatnonzero(self.tables["survey"] == survey)
            weights = amplitudes[..., None] * self._spline(slopes)
            model[:, points] *= 1 + np.tensordot(weights, self.tables["terms"][..., points], ([2, 1], [0, 1]))
        return model

    def data_chi2(self, model: np.ndarray) -> np.ndarray:
        return np.sum(((model - self.tables["data"]) @ self._whiten) ** 2, axis=-1)

    def chi2(self, x: np.ndarray) -> np.ndarray:
        cosmology, alignments = self.parameters(x)
        model = self.model(cosmology, alignments)
        chi2, A_s = self.data_chi2(model[:, :-1]), model[:, -1]
        if self.their_priors:  # uniform in A_s, which goes as S8^2
            chi2 += np.where((A_s > 0.5e-9) & (A_s < 5e-9), -2 * np.log(1e9 * A_s / cosmology[:, 0]), np.inf)
        _, Omega_m, h, Omega_b = cosmology.T[:4]
        return np.where(
            (Omega_m > LOW[1]) & (Omega_m < HIGH[1]) & (Omega_b * h**2 < MOST_OMBH2), chi2, np.inf
        )

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        x = rng.standard_normal((3 * count, self.size))
        return x[np.isfinite(self.chi2(x))][:count]


CHOICES = {
    "our choices": (False, False, False),
    "the survey's cosmological priors": (True, False, False),
    "a free neutrino mass": (False, True, False),
    "TATT": (False, False, True),
    "all three, as published": (True, True, True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="an .npz file, which is written if it is new")
    path, rng = parser.parse_args().tables.resolve(), np.random.default_rng(0)
    with TemporaryDirectory() as folder:
        pipeline = Pipeline(Path(folder))
    if not path.exists():
        np.savez(path, **pipeline.tables())
    for name, choices in CHOICES.items():
        posterior = Posterior(dict(np.load(path)), *choices)
        draws = sample(posterior, 4000, rng)
        cosmology, alignments = posterior.parameters(draws.x)
        S8, Omega_m = (f"{each.mean():.3f} ± {each.std():.3f}" for each in cosmology.T[:2])
        print(f"| {name} | {S8} | {Omega_m} |", "" if draws.converged else "not converged", flush=True)
    rows = rng.choice(len(cosmology), CHECKED_ROWS)
    exact = np.array([pipeline(cosmology[row], alignments[row]) for row in rows])
    ours = posterior.model(cosmology[rows], alignments[rows])[:, :-1]
    errors = posterior.data_chi2(ours) - posterior.data_chi2(exact)
    shift = -np.cov(cosmology[rows, 0], errors / 2)[0, 1]
    print(f"In the last, chi2 is off by {errors.std():.1f} rms, which biases S8 by {shift:+.4f}.")


if __name__ == "__main__":
    main()
