"""The chain of the paper's section III with emcee, beside Cobaya's MCMC and `fit` on the same mock.

All three use the model `paper` with the published box, and the mock that `cobaya-ksz forecast` makes by default.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import cobaya
import emcee
import numpy as np

from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.inference.posterior import sample_posterior
from cobaya_ksz.models.model_file import load_model, save_model
from cobaya_ksz.validation.network.paper_figures import with_published_box

MOCK = Path(__file__).parents[1] / "cobaya_ksz" / "data" / "example" / "bandpowers.yaml"
WALKERS, AUTOCORRELATION_LENGTHS = 8, 50
SCORED_K_H_PER_MPC = (1.0, 5.0)


def run_emcee(analysis: Analysis, steps: int, seed: int) -> tuple[np.ndarray, float, float]:
    """Samples of R, their effective number, and the chain's length in autocorrelation lengths."""
    prediction = analysis.in_cosmology(None)
    problem = prediction.problem
    low, high = np.transpose([(parameter.low, parameter.high) for parameter in analysis.parameters])
    mean, sigma = np.transpose([(parameter.mean, parameter.sigma) for parameter in analysis.parameters])

    def ln_posterior(theta: np.ndarray) -> np.ndarray:
        data, _, allowed = problem.residuals(theta.clip(low, high))
        chi2 = np.vecdot(data, data) + np.sum(((theta - mean) / sigma) ** 2, axis=1)
        return np.where(allowed & np.all((low < theta) & (theta < high), axis=1), -chi2 / 2, -np.inf)

    sampler = emcee.EnsembleSampler(WALKERS, problem.size, ln_posterior, vectorize=True)
    # From the prior, so that the start owes nothing to our own sampler.
    start = problem.to_theta(problem.draw_prior(WALKERS, np.random.default_rng(seed)))
    state = emcee.State(start, random_state=np.random.RandomState(seed).get_state())
    sampler.run_mcmc(state, steps, progress=True)
    burn_in = steps // 5
    tau = sampler.get_autocorr_time(discard=burn_in, tol=AUTOCORRELATION_LENGTHS).max()
    theta = sampler.get_chain(discard=burn_in, thin=max(int(tau / 4), 1), flat=True)
    R = prediction.R(theta, SCORED_K_H_PER_MPC, analysis.z)[:, 0]
    lengths = (steps - burn_in) / tau
    return R, WALKERS * lengths, lengths


def run_cobaya(measurement: Path, model: str, seed: int) -> tuple[np.ndarray, float]:
    """Samples of R with equal weights, and their effective number."""
    info = {
        "theory": {"cobaya_ksz.KSZSuppression": {"measurement": str(measurement), "model": model}},
        "likelihood": {"cobaya_ksz.KSZLikelihood": None},
        "sampler": {"mcmc": {"Rminus1_stop": 0.002, "Rminus1_cl_stop": 0.1, "seed": seed}},
        "debug": logging.ERROR,
    }
    chain = cobaya.run(info)[1].samples(skip_samples=0.2).data
    R = np.repeat(chain[["ksz_R_k1", "ksz_R_k5"]].to_numpy(), chain["weight"].astype(int), axis=0)
    return R, len(R) / emcee.autocorr.integrated_time(R[:, None]).max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", nargs="?", type=Path, default=MOCK)
    parser.add_argument("--model", default="paper")
    parser.add_argument("--steps", type=int, default=200_000, help="for each walker (default: the paper's)")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    model = with_published_box(load_model(arguments.model))
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, path := Path(folder) / "box.npz")
        by_cobaya = run_cobaya(arguments.measurement, str(path), arguments.seed)
    analysis = Analysis.from_files(arguments.measurement, model)
    *reference, lengths = run_emcee(analysis, arguments.steps, arguments.seed)
    posterior = sample_posterior(analysis, seed=arguments.seed)
    results = {
        f"emcee, {lengths:.0f} autocorrelation lengths": reference,
        "Cobaya's MCMC": by_cobaya,
        "`cobaya-ksz fit`": (
            posterior.R_samples(SCORED_K_H_PER_MPC)[:, 0],
            posterior.draws.effective_samples,
        ),
    }
    print("| sampler | effective samples | R(1 h/Mpc) | R(5 h/Mpc) | largest shift from emcee |")
    print("|---|---|---|---|---|")
    for name, (R, effective) in results.items():
        values = " | ".join(
            f"{mean:.4f} ± {sigma:.4f}" for mean, sigma in zip(R.mean(0), R.std(0), strict=True)
        )
        shift = np.abs((R.mean(0) - reference[0].mean(0)) / reference[0].std(0)).max()
        print(f"| {name} | {effective:.0f} | {values} | {shift:.2f} σ |")


if __name__ == "__main__":
    main()
