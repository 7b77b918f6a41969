"""A stored posterior's speed beside its peers and, given its measurement files, its accuracy against direct fits.

python benchmarks/stored.py desi_act ksz/z?.yaml
"""

import argparse
import time
import timeit
import warnings
from collections.abc import Callable
from itertools import cycle

import camb
import numpy as np
import pyspk

from cobaya_ksz import load_posterior
from cobaya_ksz.inference.analysis import Analysis
from cobaya_ksz.physics.cosmology import CosmologyParameters, compute_cosmology, from_camb_results
from cobaya_ksz.stored.check import band_errors, describe_check, direct_band, stored_band
from cobaya_ksz.stored.posterior import StoredPosterior

K_H_PER_MPC, Z = np.geomspace(0.1, 8, 200), np.linspace(0, 2, 30)


def seconds(work: Callable[[], object], number: int, repeat: int = 5) -> float:
    return min(timeit.repeat(work, number=number, repeat=repeat, timer=time.process_time)) / number


def speed(stored: StoredPosterior) -> None:
    cosmology, us = compute_cosmology(), cycle(np.random.default_rng(0).standard_normal((1000, stored.size)))
    ours = seconds(lambda: stored.R(next(us), K_H_PER_MPC, Z, cosmology), 1000, 9)
    spk = pyspk.build_sup_model_evaluator(SO=200, relation_kind="power_law", k_array=K_H_PER_MPC)
    theirs = seconds(lambda: [spk(z=z, fb_a=0.4, fb_pow=0.3, fb_pivot=10**13.5) for z in Z], 20, 9)
    print(
        f"A new u, on 200 k x 30 z: {1e6 * ours:.0f} us. SP(k): {1e3 * theirs:.1f} ms, or {theirs / ours:.0f} times."
    )

    settings = camb.set_params(
        **CosmologyParameters().camb_arguments(), halofit_version="mead2020", WantCls=False
    )
    settings.set_matter_power(redshifts=Z[::-1], kmax=10, nonlinear=True, silent=True)
    results = camb.get_results(settings)
    theirs = seconds(lambda: camb.get_results(settings), 1, 2)
    ours = seconds(lambda: stored.R(next(us), K_H_PER_MPC, Z, from_camb_results(results)), 20)
    print(
        f"A new cosmology: {1e3 * ours:.1f} ms. CAMB to 10/Mpc: {theirs:.2f} s, so ours is {ours / theirs:.2%}."
    )


def left_out(count: int) -> list[CosmologyParameters]:
    """Across the posterior of DES Y3. Two in three have heavier neutrinos, and half of those evolving dark energy."""
    rng, found = np.random.default_rng(30), []
    for number in range(count):
        h, Omega_m, S8, ombh2, n_s = rng.uniform(
            [0.64, 0.18, 0.7, 0.019, 0.84], [0.82, 0.45, 0.9, 0.026, 1.1]
        )
        mnu_eV = rng.uniform(0.06, 0.6) if number % 3 else 0.06
        w, w_a = rng.uniform([-1.2, -0.9], [-0.7, 0.3]) if number % 3 == 2 else (-1.0, 0.0)
        sigma8 = S8 * (0.3 / Omega_m) ** 0.5
        found.append(
            CosmologyParameters(h, Omega_m, ombh2 / h**2, mnu_eV, n_s=n_s, w=w, w_a=w_a, sigma8=sigma8)
        )
    return found


def accuracy(stored: StoredPosterior, analysis: Analysis, count: int, samples: int) -> None:
    ours, direct = [], []
    for seed, cosmology in enumerate(map(compute_cosmology, left_out(count))):
        if band := direct_band(analysis.in_cosmology(cosmology), samples, np.random.default_rng(seed)):
            ours.append(stored_band(stored, cosmology))
            direct.append(band)
    print(f"In {len(direct)} cosmologies left out, {describe_check(band_errors(ours, direct))}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("posterior", nargs="?", default="desi_act")
    parser.add_argument("measurements", nargs="*")
    parser.add_argument("--model", default="default")
    parser.add_argument("--cosmologies", type=int, default=30)
    parser.add_argument("--samples", type=int, default=20_000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # SP(k) warns below z = 0.125
    speed(posterior := load_posterior(arguments.posterior))
    if arguments.measurements:
        data = Analysis.from_files(arguments.measurements, arguments.model)
        accuracy(posterior, data, arguments.cosmologies, arguments.samples)
