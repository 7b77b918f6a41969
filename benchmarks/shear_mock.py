"""S8 from mocks of simulations whose codes the model has not seen, with DES Y3's errors and with LSST's.

It prints two Markdown tables: the biases without noise, and the coverage of noisy mocks. The kSZ mock is the Simons
Observatory's in both. It needs `cobaya-install cobaya_ksz.CosmicShear`, and the runs' tables.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cobaya.yaml import yaml_load_file

from cobaya_ksz.adapters.shear_files import locate
from cobaya_ksz.cli.forecast_s8 import LSST_SURVEY
from cobaya_ksz.forecast.survey import load_survey
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.models.gas.ratio import GRID
from cobaya_ksz.s8_forecast.comparison import estimate, gas_samples
from cobaya_ksz.s8_forecast.emulator import MockFit, REffect, RModel, ShearEmulator
from cobaya_ksz.s8_forecast.shear_mock import open_shear, write_shear
from cobaya_ksz.s8_forecast.spectra import Cosmologies, Spectra
from cobaya_ksz.s8_forecast.universe import Universe

# Weak, usual and strong feedback, then the other two codes whose gas is known well enough for a kSZ mock
RUNS = ("TNG300", "BAHAMAS", "fgas-8sigma", "EAGLE", "Illustris")
DES = yaml_load_file(str(Path(__file__).parents[1] / "yaml/parts/des_y3.yaml"))["cobaya_ksz.CosmicShear"]


def ksz_noise(
    gas: Analysis, truth: Spectra, x: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """How draws of the kSZ noise and of the velocity factor move the posterior's mean R, to first order."""
    prediction = gas.in_cosmology(truth.cosmology)
    problem, factor = prediction.problem, gas.measurements[0].velocity_factor
    theta = problem.to_theta(x)
    R = prediction.R(theta, GRID.k_h_per_Mpc, GRID.z).reshape(len(theta), -1)
    white = problem.residuals(theta).data
    noise = rng.standard_normal((count, white.shape[1]))
    noise += rng.normal(0, factor.sigma / factor.mean, (count, 1)) * (problem.data @ problem.noise.whiten)
    return noise @ (white - white.mean(axis=0)).T @ R / len(theta)


def shape_pull(gas: Analysis, truth: Spectra, x: np.ndarray, true_R: np.ndarray) -> float:
    """How far the gas data's R at 0.7 h/Mpc is from the truth, in sigma, once R at 5 h/Mpc is known. At z = 0.4."""
    prediction, k = gas.in_cosmology(truth.cosmology), [0.7, 5]
    large, small = prediction.R(prediction.problem.to_theta(x), k, 0.4)[:, 0].T
    curve, (true_large, true_small) = (
        np.polynomial.Polynomial.fit(small, large, 2),
        GRID.resample(true_R, k, 0.4)[0],
    )
    return (curve(true_small) - true_large) / np.std(large - curve(small))


def coverage(
    emulator: ShearEmulator, effect: REffect, R_noise: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The rank of the true S8 in the posterior of each noisy mock. Its shear calibration is drawn too."""
    ranks, root = [], np.linalg.cholesky(emulator.covariance)
    for shift in R_noise:
        # To move the model's R is to move the data the other way.
        data = emulator.data / (1 + shift @ emulator.response) + root @ rng.standard_normal(len(root))
        S8 = MockFit(emulator, effect, data).samples(400, rng)["S8"]
        ranks.append(np.mean(emulator.cosmologies.truth.S8 > S8))
    return np.array(ranks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", type=Path, nargs="+", default=[], metavar="FOLDER")
    parser.add_argument("-p", "--packages-path", required=True)
    parser.add_argument("--runs", nargs="+", default=RUNS)
    parser.add_argument("--mocks", type=int, default=100, help="noisy mocks of each run")
    arguments, survey, rng = parser.parse_args(), load_survey(LSST_SURVEY), np.random.default_rng(0)
    des = open_shear(DES | {"data": str(locate(Path(DES["data"]), packages_path=arguments.packages_path))})
    print("| run | R at z = 0.4 | errors | kSZ | feedback ignored | the true R |\n|---|---|---|---|---|---|")
    covered = []
    for name in arguments.runs:
        universe = Universe.of_run(name, arguments.suites)
        cosmologies = Cosmologies.around(
            universe.parameters, vars(survey.shear.priors), survey.shear.k_max_per_Mpc
        )
        gas = Analysis.from_files(universe.ksz_mocks(survey, Path(name)), universe.model)
        x = gas_samples(gas, cosmologies.truth, rng)
        models = RModel.from_gas_data(gas, cosmologies.truth, x), RModel.fixed(1), RModel.fixed(universe.R)
        with TemporaryDirectory() as folder:
            lsst = write_shear(survey.shear, cosmologies.truth, universe.R, Path(folder, "shear.fits"))
        R = ", ".join(f"{each:.3f}" for each in GRID.resample(universe.R, [1, 5], 0.4)[0])
        for label, analysis in (("DES Y3", des), ("LSST", lsst)):
            emulator = ShearEmulator(analysis, cosmologies, universe.R)
            effects = [REffect(emulator, each) for each in models]
            fits = (
                estimate(MockFit(emulator, each, emulator.data), "S8", cosmologies.truth.S8, rng)
                for each in effects
            )
            cells = " | ".join(f"{bias:+.4f} ± {error:.4f} ({bias / error:+.2f}σ)" for bias, error in fits)
            print(f"| {name} | {R} | {label} | {cells} |", flush=True)
        if arguments.mocks:
            noise = ksz_noise(gas, cosmologies.truth, x, arguments.mocks, rng)
            ranks = coverage(emulator, effects[0], noise, rng), coverage(emulator, effects[1], 0 * noise, rng)
            cells = [
                f"{np.mean(abs(each - 0.5) < level / 2):.0%}" for each in ranks for level in (0.6827, 0.95)
            ]
            pull = shape_pull(gas, cosmologies.truth, x, universe.R)
            covered.append(f"| {name} | {' | '.join(cells)} | {pull:+.1f}σ |")
    print(
        "\n| run | kSZ: inside 68% | inside 95% | feedback ignored: inside 68% | inside 95% | error of R's shape |"
    )
    print("|---" * 6 + "|")
    print(*covered, sep="\n")


if __name__ == "__main__":
    main()
