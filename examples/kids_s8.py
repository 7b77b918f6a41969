"""S8 from KiDS-1000 with no baryons, with HMcode's free feedback, and with R from kSZ.

Each is the maximum of the posterior of yaml/kids_1000.yaml, with the error of a Gaussian of the same
curvature (Laplace's estimate). docs/lensing_pipelines.md gives the set-up.
"""

import argparse
import sys
from contextlib import redirect_stdout
from copy import deepcopy
from dataclasses import dataclass
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from cobaya import get_model
from cobaya.model import Model
from cobaya.yaml import yaml_load_file
from tqdm import tqdm

from cobaya_ksz.arrays import Array
from cobaya_ksz.cli.arguments import add_force
from cobaya_ksz.hosts.cobaya_options import PREDICTION
from cobaya_ksz.inference.prediction import Prediction
from cobaya_ksz.output_files import staged_outputs

THEORY, KSZ = "cobaya_ksz.KSZSuppression", "cobaya_ksz.KSZLikelihood"
KIDS = "cosmosis2cobaya.likelihood.2pt.cosebis.simple_like.cosebis_like"
FIXED = {"H0": 67.36, "ombh2": 0.02237, "ns": 0.9649, "mnu": 0.06, "eta_IA": 0.0}
START = {"S8": 0.77, "omch2": 0.11, "A_IA": 0.6, "u2": 0.8, "u3": -1.7, "u4": -1.8, "u5": 1.6}
COMMON_OMCH2 = 0.12
MAX_ITERATIONS = 10


@dataclass(frozen=True)
class Estimate:
    best: dict[str, float]
    names: list[str]
    covariance: Array
    chi2_kids: float

    def sigma(self, name: str) -> float:
        return np.sqrt(self.covariance.diagonal()[self.names.index(name)])

    def S8_given(self, omch2: float) -> tuple[float, float]:
        """Mean and error, from the same Gaussian."""
        slope = self.covariance[self.names.index("S8"), self.names.index("omch2")] / self.sigma("omch2") ** 2
        variance = self.sigma("S8") ** 2 - (slope * self.sigma("omch2")) ** 2
        return self.best["S8"] + slope * (omch2 - self.best["omch2"]), np.sqrt(variance)


def configurations(measurements: list[str]) -> dict[str, dict[str, Any]]:
    shipped = yaml_load_file(str(Path(__file__).parents[1] / "yaml" / "kids_1000.yaml"))
    ksz = {key: shipped[key] for key in ("theory", "likelihood", "params")} | {"stop_at_error": True}
    ksz["theory"][THEORY]["measurement"] = measurements
    ksz["params"] |= FIXED
    plain = deepcopy(ksz)
    del plain["theory"][THEORY], plain["likelihood"][KSZ]
    hmcode = deepcopy(plain)
    hmcode["theory"]["camb"]["extra_args"]["halofit_version"] = "mead2020_feedback"
    hmcode["params"]["HMCode_logT_AGN"] = {"prior": {"min": 7.3, "max": 8.0}, "proposal": 0.2}
    return {"no baryons": plain, "HMcode, free feedback": hmcode, "R from kSZ": ksz}


def kids_residuals(model: Model, x: Array) -> Array:
    """Theory minus data, whitened: its square is chi2."""
    loglikes = model.loglikes(x, as_dict=True, return_derived=False)
    modes, data = model.provider.get_result("cosebis"), model.likelihood[KIDS].module.data
    theory = np.concatenate([modes[f"bin_{j}_{i}"] for i, j in combinations_with_replacement(range(1, 6), 2)])
    residuals = (theory - data["data"]) @ np.linalg.cholesky(data["inv_covariance"])
    np.testing.assert_allclose(residuals @ residuals, -2 * loglikes[KIDS], rtol=1e-6)
    return residuals


def ksz_residuals(model: Model, theta: Array) -> Array:
    """Distance from the kSZ posterior's peak in the current cosmology, in sigmas, with the priors.

    kSZ does not constrain cosmology, so this Gaussian is all that it adds.
    """
    prediction: Prediction = model.provider.get_result(PREDICTION)
    peak, to_theta = prediction.peak, prediction.problem.to_theta
    slopes = (to_theta(peak.x + 1e-4) - to_theta(peak.x - 1e-4)) / 2e-4
    return (theta - to_theta(peak.x)) / slopes @ np.linalg.cholesky(peak.precision)


def estimate(label: str, info: dict[str, Any], start: dict[str, float]) -> Estimate:
    """Gauss-Newton steps, until one is under 0.05 sigma."""
    model = get_model(info)
    settings = model.parameterization.sampled_params_info()
    names = list(settings)
    parameters = model.theory[THEORY].analysis.parameters if THEORY in info["theory"] else ()
    ksz = [names.index(each.name) for each in parameters]
    # A box has no curvature, so each prior is taken as the Gaussian of its own mean and variance.
    mean, variance = np.array([pdf.stats("mv") for pdf in model.prior.pdf]).T

    def residuals(x: Array) -> Array:
        shear = np.append(kids_residuals(model, x), np.delete((x - mean) / np.sqrt(variance), ksz))
        return np.append(shear, ksz_residuals(model, x[ksz])) if ksz else shear

    start = dict(zip(names, mean, strict=True)) | start
    x = np.array([start[name] for name in names])
    x[ksz] = [settings[each.name]["ref"]["loc"] for each in parameters]
    steps = np.diag([0.1 * settings[name]["proposal"] for name in names])
    for _ in tqdm(range(MAX_ITERATIONS), desc=label):
        centre = residuals(x)
        changes = np.empty((len(x), len(centre)))
        # Cosmology goes last, so that the other steps reuse CAMB's result.
        for i in sorted(range(len(x)), key=lambda i: (names[i] == "omch2", names[i] == "S8")):
            changes[i] = residuals(x + steps[i]) - centre
        slopes = np.linalg.solve(steps, changes)
        precision = slopes @ slopes.T
        move = -np.linalg.solve(precision, slopes @ centre)
        x = x + move
        if move @ precision @ move < 0.05**2:
            chi2 = np.sum(kids_residuals(model, x) ** 2)
            best = dict(zip(names, x, strict=True)) | model.logposterior(x, as_dict=True)["derived"]
            return Estimate(best, names, np.linalg.inv(precision), chi2)
    raise RuntimeError(f"{label}: no maximum after {MAX_ITERATIONS} iterations")


def table(estimates: dict[str, Estimate]) -> str:
    head = f"| baryons | S8 | Omega_m | S8 at omch2 = {COMMON_OMCH2} | KiDS chi2 (75 points) | feedback |"
    rows = [head, "|---" * 6 + "|"]
    for label, each in estimates.items():
        best, feedback = each.best, ""
        if "HMCode_logT_AGN" in best:
            feedback = f"log10 T_AGN = {best['HMCode_logT_AGN']:.2f} ± {each.sigma('HMCode_logT_AGN'):.2f}"
        if "ksz_R_k1" in best:
            feedback = f"R = {best['ksz_R_k1']:.3f} at 1 h/Mpc, {best['ksz_R_k5']:.3f} at 5 h/Mpc"
        free, fixed = quote(best["S8"], each.sigma("S8")), quote(*each.S8_given(COMMON_OMCH2))
        rows.append(
            f"| {label} | {free} | {best['omegam']:.3f} | {fixed} | {each.chi2_kids:.1f} | {feedback} |"
        )
    return "\n".join(rows)


def quote(mean: float, sigma: float) -> str:
    return f"{mean:.3f} ± {sigma:.3f}"


def plot(estimates: dict[str, Estimate], path: Path) -> None:
    figure, (free, fixed) = plt.subplots(
        1, 2, figsize=(7.5, 2.7), sharex=True, sharey=True, layout="constrained"
    )
    for row, (each, colour) in enumerate(zip(estimates.values(), ("0.4", "C1", "C0"), strict=True)):
        for axes, (S8, sigma) in (
            (free, (each.best["S8"], each.sigma("S8"))),
            (fixed, each.S8_given(COMMON_OMCH2)),
        ):
            axes.errorbar(S8, row, xerr=sigma, fmt="o", color=colour, capsize=4)
            axes.annotate(quote(S8, sigma), (S8, row), (0, 7), textcoords="offset points", ha="center")
    free.set_yticks(range(len(estimates)), list(estimates))
    free.set(xlabel=r"$S_8$", ylim=(2.5, -0.7), title=r"$\Omega_c h^2$ free")
    fixed.set(xlabel=r"$S_8$", title=rf"$\Omega_c h^2 = {COMMON_OMCH2}$")
    figure.suptitle("KiDS-1000 COSEBIs: best fit and Laplace error")
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", nargs="+", help="kSZ measurement files")
    parser.add_argument("-o", "--output", type=Path, default=Path("kids_s8.png"), help="the figure")
    add_force(parser)
    arguments = parser.parse_args()
    estimates, start = {}, START
    with staged_outputs([arguments.output], force=arguments.force) as folder, redirect_stdout(sys.stderr):
        for label, info in configurations(arguments.measurement).items():
            estimates[label] = estimate(label, info, start)
            start = estimates[label].best
        plot(estimates, folder / arguments.output.name)
    print(table(estimates))


if __name__ == "__main__":
    main()
