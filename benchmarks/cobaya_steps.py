"""The time of a Cobaya step in the kSZ parameters, beside its peers. Prints Markdown table rows.

The DES row needs Cobaya's packages folder: `cobaya-install des_y1.shear`, or set COBAYA_PACKAGES_PATH.
"""

import logging
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from time import process_time
from timeit import timeit

import numpy as np
from cobaya import Likelihood, Theory, get_model
from cobaya.component import ComponentNotInstalledError
from cobaya.model import Model
from cobaya.sampler import get_sampler
from cobaya.yaml import yaml_load_file

ROOT = Path(__file__).parents[1]
THEORY, LIKELIHOOD = "cobaya_ksz.KSZSuppression", "cobaya_ksz.KSZLikelihood"
ROUNDS = 41


def shipped(name: str) -> dict:
    info = yaml_load_file(str(ROOT / "yaml" / f"{name}.yaml"))
    info["theory"][THEORY]["measurement"] = str(ROOT / info["theory"][THEORY]["measurement"])
    del info["sampler"], info["output"]
    return info | {"debug": logging.ERROR}


def empty_twin(model: Model) -> Model:
    """A theory and a likelihood that compute nothing, with the same priors."""
    sampled = model.parameterization.sampled_params_info()

    class EmptyTheory(Theory):
        params = sampled

        def get_nothing(self) -> None:
            pass

    class EmptyLikelihood(Likelihood):
        def get_requirements(self) -> list[str]:
            return ["nothing"]

        def calculate(self, state: dict, want_derived: bool = True) -> None:
            state["logp"] = 0.0

    return get_model(
        {"theory": {"t": EmptyTheory}, "likelihood": {"l": EmptyLikelihood}, "debug": logging.ERROR}
    )


def mcmc_step(model: Model) -> Callable[[], object]:
    """Propose, evaluate and accept or reject, after a warm-up in which the proposal is learnt."""
    options = {"max_samples": 2000, "Rminus1_stop": 0, "seed": 0}
    sampler = get_sampler({"mcmc": options}, model)
    sampler.run()
    return sampler.get_new_sample


def posterior_step(model: Model, prefix: str) -> Callable[[], object]:
    """The posterior at new values of the parameters with this prefix."""
    rng = np.random.default_rng(0)
    start = model.prior.reference(random_state=rng)
    moves = [name.startswith(prefix) for name in model.parameterization.sampled_params()]
    points = cycle(start + 1e-3 * rng.normal(size=(100, len(moves))) * moves)
    return lambda: model.logposterior(next(points))


def print_row(work: str, peer: str, target: float, steps: list[Callable[[], object]], repeats: int) -> None:
    """Our step and the peer's take turns, and the round with the median ratio counts."""
    rounds = [[timeit(step, timer=process_time, number=repeats) for step in steps] for _ in range(ROUNDS)]
    ours, theirs = 1e3 * np.array(sorted(rounds, key=lambda pair: pair[0] / pair[1])[ROUNDS // 2]) / repeats
    print(
        f"| {work} | {ours:.3g} ms | {peer}: {theirs:.3g} ms | {ours / theirs:.2f} times | at most {target} |"
    )


def main() -> None:
    alone = get_model(shipped("ksz_alone"))
    steps = [mcmc_step(alone), mcmc_step(empty_twin(alone))]
    print_row("a Cobaya MCMC step, kSZ alone", "an empty theory and likelihood", 2, steps, repeats=500)

    joint, shear = shipped("ksz_des_y1_shear"), shipped("ksz_des_y1_shear")
    del shear["theory"][THEORY], shear["likelihood"][LIKELIHOOD]
    try:
        steps = [posterior_step(get_model(joint), "ksz_"), posterior_step(get_model(shear), "DES_")]
    except ComponentNotInstalledError:
        print("| a kSZ step with `des_y1.shear` | skipped: no DES data | | | at most 1.5 |")
        return
    print_row("a kSZ step with `des_y1.shear`", "its nuisance step, without us", 1.5, steps, repeats=3)


if __name__ == "__main__":
    main()
