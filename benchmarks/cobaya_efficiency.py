"""CAMB calls per effective sample in a DES Y1 shear chain: the kSZ parameters beside HMcode's log T_AGN.

Real chains would take days. So each posterior is replaced by its Gaussian approximation, from finite
differences through the real CAMB, DES and kSZ code. Cobaya's MCMC samples it through stand-ins that have the
real components' parameters, caches and measured speeds, and so the real blocks and oversampling.
Needs Cobaya's packages folder: `cobaya-install des_y1.shear`, or set COBAYA_PACKAGES_PATH.
"""

import argparse
import logging
from collections import Counter
from pathlib import Path

import numpy as np
from cobaya import Likelihood, Theory, get_model, run
from cobaya.model import Model

from cobaya_ksz.hosts.cobaya_options import PREDICTION

THEORY, LIKELIHOOD, SHEAR = "cobaya_ksz.KSZSuppression", "cobaya_ksz.KSZLikelihood", "des_y1.shear"
EXAMPLE = Path(__file__).parents[1] / "cobaya_ksz" / "data" / "example" / "bandpowers.yaml"


def flat(low: float, high: float, centre: float) -> dict:
    return {"prior": [low, high], "ref": {"dist": "norm", "loc": centre, "scale": (high - low) / 100}}


def real_model(measurements: list[str] | None) -> Model:
    """With R from these measurements, or else with HMcode's feedback."""
    version = "mead2020" if measurements else "mead2020_feedback"
    info: dict = {
        "theory": {"camb": {"extra_args": {"halofit_version": version}}},
        "likelihood": {SHEAR: None},
    }
    info["params"] = {
        "As": flat(0.5e-9, 5e-9, 2.1e-9),
        "ns": flat(0.87, 1.07, 0.965),
        "omch2": flat(0.04, 0.3, 0.115),
        "ombh2": flat(0.019, 0.026, 0.0224),
        "H0": flat(55, 91, 68),
        "mnu": 0.06,
    }
    if measurements:
        info["theory"][THEORY] = {"measurement": measurements}
        info["likelihood"][LIKELIHOOD] = None
    else:
        info["params"]["HMCode_logT_AGN"] = flat(7.3, 8.3, 7.8)
    return get_model(info | {"debug": logging.ERROR})


def precision_matrix(model: Model) -> np.ndarray:
    """The posterior's inverse covariance. A flat prior enters as a Gaussian of the same variance."""
    names = list(model.parameterization.sampled_params())
    centre, steps = np.transpose([(pdf.mean(), 0.3 * pdf.std()) for pdf in model.prior.ref_pdf])
    shifts, ksz = np.diag(steps), np.char.startswith(names, "ksz_")
    model.set_cache_size(len(names) + 1)

    shear, vectors = model.likelihood[SHEAR], []
    shear.chi_squared = lambda theory, **_: vectors.append(shear.make_vector(theory)) or 0.0
    residuals = []
    for count, point in enumerate((centre, *(centre + shifts)), start=1):
        model.logposterior(point)
        if len(vectors) < count:  # a step in the galaxies reruns no shear
            vectors.append(vectors[0])
        if ksz.any():
            problem = model.provider.get_result(PREDICTION).problem
            residuals.append(np.concatenate(problem.residuals(point[ksz])[:2]))
    jacobian = (np.array(vectors[1:]) - vectors[0]) / steps[:, None]
    prior = np.diag([1 / pdf.var() for pdf in model.prior.pdf])
    precision = jacobian @ shear.covinv @ jacobian.T + prior * ~ksz
    if ksz.any():
        slopes = (np.array(residuals[1:]) - residuals[0]) / steps[:, None]
        mixed = slopes @ slopes[ksz].T + prior[:, ksz]
        # A Gaussian in the kSZ parameters whose centre follows the others without constraining them.
        precision += mixed @ np.linalg.solve(mixed[ksz], mixed.T)
    return precision


def sample(model: Model, samples: int) -> tuple[Counter, float]:
    """Calls of each component, and the mean effective samples of the slowest parameters."""
    model.measure_and_set_speeds(n=2, discard=0, random_state=np.random.default_rng(0))
    blocks, oversampling = model.get_param_blocking_for_sampler(oversample_power=0.4)  # the default of `mcmc`
    names = list(model.parameterization.sampled_params())
    precision = precision_matrix(model)
    scale = np.sqrt(np.diag(precision))
    precision /= np.outer(scale, scale)
    calls: Counter = Counter()

    class Counted(Theory):
        def calculate(self, state: dict, want_derived: bool = True, **_: float) -> None:
            calls[self.get_name()] += 1

    class Gaussian(Likelihood):
        def logp(self, **params: float) -> float:
            x = np.array([params[name] for name in names])
            return -x @ precision @ x / 2

    slow = {
        name: [p for p in names if p in model.theory[name].input_params]
        for name in ("camb.transfers", "camb")
    }
    slow["camb"] += slow["camb.transfers"]
    covariance = np.linalg.inv(precision)
    mcmc = {
        "blocking": [[int(factor), block] for factor, block in zip(oversampling, blocks, strict=True)],
        "covmat": (covariance + covariance.T) / 2,
        "covmat_params": names,
        "learn_every": 10**9,
        "max_samples": samples,
        "seed": 0,
    }
    info = {
        "theory": {name: {"external": Counted, "input_params": own} for name, own in slow.items()},
        "likelihood": {"posterior": {"external": Gaussian, "input_params": names}},
        "params": {name: {"prior": [-1e4, 1e4], "ref": 0} for name in names},
        "sampler": {"mcmc": mcmc},
        "debug": logging.ERROR,
    }
    chain = run(info, no_mpi=True)[1].samples(to_getdist=True)
    return calls, np.mean([chain.getEffectiveSamples(names.index(name)) for name in slow["camb.transfers"]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", nargs="*", default=[str(EXAMPLE)], help="default: the bundled mock")
    parser.add_argument("--samples", type=int, default=80000, help="length of each thinned chain")
    arguments = parser.parse_args()
    print("| feedback | parameters | effective samples | transfer functions per sample | P(k) per sample |")
    print("|---|---|---|---|---|")
    costs = []
    for label, measurements in [("HMcode's log T_AGN", None), ("kSZ", arguments.measurements)]:
        model = real_model(measurements)
        calls, effective = sample(model, arguments.samples)
        costs.append(np.array([calls["camb.transfers"], calls["camb"]]) / effective)
        print(f"| {label} | {model.prior.d()} | {effective:.0f} | {costs[-1][0]:.1f} | {costs[-1][1]:.1f} |")
    print("| kSZ over HMcode | | | {:.2f} | {:.2f} |".format(*costs[1] / costs[0]))


if __name__ == "__main__":
    main()
