"""The time of a Cobaya step in the kSZ parameters, beside its peers. Prints Markdown table rows.

The DES row needs Cobaya's packages folder: `cobaya-install des_y1.shear`, or set COBAYA_PACKAGES_PATH.
"""

import logging
import time
from pathlib import Path

import numpy as np
from cobaya import Likelihood, Theory, get_model
from cobaya.component import ComponentNotInstalledError
from cobaya.model import Model
from cobaya.yaml import yaml_load_file

ROOT = Path(__file__).parents[1]
THEORY, LIKELIHOOD = "cobaya_ksz.KSZSuppression", "cobaya_ksz.KSZLikelihood"
ROUNDS = 15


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


def step_seconds(runs: list[tuple[Model, str]], steps: int) -> np.ndarray:
    """For each model, a step in its parameters with that prefix. They take turns; the best round counts."""
    rng = np.random.default_rng(0)
    starts = [model.prior.reference(random_state=rng) for model, _ in runs]
    times = np.empty((ROUNDS, len(runs)))
    for turn, i in np.ndindex(times.shape):
        model, prefix = runs[i]
        moves = [name.startswith(prefix) for name in model.parameterization.sampled_params()]
        points = starts[i] + 1e-3 * rng.normal(size=(steps, len(moves))) * moves
        begin = time.process_time()
        for point in points:
            model.logposterior(point)
        times[turn, i] = (time.process_time() - begin) / steps
    return times.min(axis=0)


def main() -> None:
    alone = get_model(shipped("ksz_alone"))
    ours, peer = 1e6 * step_seconds([(alone, "ksz_"), (empty_twin(alone), "ksz_")], steps=1000)
    print(
        f"| a Cobaya step, kSZ alone | {ours:.0f} µs | an empty theory and likelihood: {peer:.0f} µs "
        f"| {ours / peer:.2f} times | at most 2 times |"
    )

    joint, shear = shipped("ksz_des_y1_shear"), shipped("ksz_des_y1_shear")
    del shear["theory"][THEORY], shear["likelihood"][LIKELIHOOD]
    try:
        runs = [(get_model(joint), "ksz_"), (get_model(shear), "DES_")]
    except ComponentNotInstalledError:
        print("| a kSZ step with `des_y1.shear` | skipped: no DES data | | | at most 1.5 times |")
        return
    ours, peer = 1e3 * step_seconds(runs, steps=8)
    print(
        f"| a kSZ step with `des_y1.shear` | {ours:.1f} ms | its own nuisance step, without us: {peer:.1f} ms "
        f"| {ours / peer:.2f} times | at most 1.5 times |"
    )


if __name__ == "__main__":
    main()
