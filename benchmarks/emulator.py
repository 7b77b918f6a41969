"""Speed and memory of the emulator and of `fit`, beside their peers. Prints Markdown table rows.

Measurement files on the command line, with an `hod` each, are fitted together for the `fit` row.
"""

import subprocess
import sys
import time
import timeit
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

import cobaya_ksz
from cobaya_ksz.measurement.io.bandpowers import top_hat_bands
from cobaya_ksz.training import halo_source
from cobaya_ksz.training.fit_response import fit_response
from cobaya_ksz.training.pipeline import fit_examples, prepare
from cobaya_ksz.training.recipe_file import load_recipe

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "cobaya_ksz/data/example/bandpowers.yaml"


def seconds(work: Callable[[], object], number: int = 1, repeat: int = 3) -> float:
    return min(timeit.repeat(work, number=number, repeat=repeat)) / number


def peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def repeated_grid() -> None:
    import pyccl
    import pyspk
    from FlamingoBaryonResponseEmulator import FlamingoBaryonResponseEmulator

    k_h, z = np.geomspace(0.1, 8, 200), np.linspace(0, 2, 30)
    k, a = 0.681 * k_h, 1 / (1 + z)
    posterior = cobaya_ksz.fit(EXAMPLE)
    thetas = cycle(posterior.samples)
    ours = seconds(lambda: posterior.prediction.evaluate(next(thetas)).suppression(k, z), 2000, 7)
    flamingo, cosmology = FlamingoBaryonResponseEmulator(), pyccl.CosmologyVanillaLCDM()
    spk = pyspk.build_sup_model_evaluator(SO=200, relation_kind="power_law", k_array=k_h)
    peers = {
        "`FlamingoBaryonResponseEmulator`": lambda: [flamingo.predict(k_h, at, -3.0, 0.0, 0.0) for at in z],
        "`pyspk`, its cached evaluator": lambda: [
            spk(z=at, fb_a=0.4, fb_pow=0.3, fb_pivot=10**13.5) for at in z
        ],
        "pyccl's Schneider15": lambda: pyccl.BaryonsSchneider15(log10Mc=14.1).boost_factor(cosmology, k, a),
        "pyccl's vanDaalen19 (ignores z)": lambda: pyccl.BaryonsvanDaalen19(fbar=0.6).boost_factor(
            cosmology, k, a
        ),
    }
    for name, work in peers.items():
        theirs = seconds(work, 5, 7)
        row(
            "R on 200 k x 30 z, with the likelihood",
            f"{1e6 * ours:.0f} µs",
            f"{name}: {1e6 * theirs:.0f} µs",
            f"{theirs / ours:.1f} times as fast",
        )


def million_samples(name: str) -> None:
    posterior, count = cobaya_ksz.fit(EXAMPLE, name), 10**6
    analysis, rng = posterior.analysis, np.random.default_rng(0)
    model, k = analysis.model, np.geomspace(0.01, 8, 200) / 0.681
    a_bb = np.array([-37.2, -1.05, -0.15, -0.03]) + 0.03 * rng.standard_normal((count, 4))
    galaxies = np.broadcast_to(analysis.galaxies[0].features, (count, 5))

    def work() -> np.ndarray:
        return model.basis.R(model.coefficients(a_bb, galaxies), k, analysis.z)

    ours, memory = seconds(work, repeat=2), peak_bytes(work) / 2**30
    cells = f"1e6 samples to R at 200 k, `{name}`", f"{ours:.2f} s, {memory:.2f} GiB"
    if name == "default":
        row(*cells, "the paper: 30 s, on its own hardware", f"{30 / ours:.0f} times as fast")
        return
    block, weight = rng.random((10**4, 1024), np.float32), model.network.weights[1]
    out = np.empty_like(block)
    bare = seconds(lambda: [np.matmul(block, weight, out=out) for _ in range(100)], repeat=2)
    row(*cells, f"its 1024 x 1024 product alone: {bare:.1f} s", f"{ours / bare:.2f} times as long")


def import_and_load() -> None:
    def python(code: str) -> float:
        return seconds(lambda: subprocess.run([sys.executable, "-c", code], check=True, capture_output=True))

    ours = python("import sys, cobaya_ksz; cobaya_ksz.load_model(); assert 'cobaya' not in sys.modules")
    theirs = python("from FlamingoBaryonResponseEmulator import FlamingoBaryonResponseEmulator as E; E()")
    row(
        "start Python, import, load a model",
        f"{ours:.2f} s",
        f"`FlamingoBaryonResponseEmulator`: {theirs:.2f} s",
        f"{theirs / ours:.1f} times as fast",
    )


def fit_command(paths: list[str]) -> None:
    command = [Path(sys.executable).with_name("cobaya-ksz"), "fit"]
    for chosen in (paths[:1], paths)[: min(len(paths), 2)]:
        start = time.perf_counter()
        subprocess.run([*command, *chosen], check=True, capture_output=True)
        row(
            f"`cobaya-ksz fit`, {len(chosen)} of the files, 4000 samples",
            f"{time.perf_counter() - start:.1f} s",
            "",
            "",
        )


def scaling() -> None:
    example, model = cobaya_ksz.load_measurement(EXAMPLE), cobaya_ksz.load_model()

    def bands(count: int) -> object:
        low = np.linspace(1000, 6000, count + 1).astype(int)
        binning = top_hat_bands(low[:-1], low[1:] - 1)
        data = np.interp(binning.centres, example.binning.centres, example.data)
        variance = (
            np.interp(binning.centres, example.binning.centres, np.diag(example.covariance)) * count / 20
        )
        finer = replace(example, binning=binning, data=data, covariance=np.diag(variance))
        return cobaya_ksz.fit(finer, model)

    tiny = load_recipe(ROOT / "training/tiny.yaml")
    response = fit_response(tiny)

    def training(worlds: int) -> object:
        recipe = replace(tiny, worlds=worlds)
        return fit_examples(
            prepare(halo_source.build_training_set(recipe), recipe, response), recipe, response
        )

    jobs = {
        "bands (20 to 200)": (bands, 20),
        "samples (4000 to 40000)": (lambda count: cobaya_ksz.fit(example, model, samples=count), 4000),
        "training set (4800 to 48000 samples)": (training, 200),
    }
    for name, (job, size) in jobs.items():
        job(size)
        small, large = (
            (seconds(work, repeat=1), peak_bytes(work))
            for work in (lambda j=job, n=n: j(n) for n in (size, 10 * size))
        )
        growth = np.divide(large, small)
        row(
            f"10 times the {name}",
            f"{growth[0]:.1f} times the time, {growth[1]:.1f} times the memory",
            "",
            "",
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    row("work", "cobaya_ksz", "peer", "ratio")
    row(*["---"] * 4)
    repeated_grid()
    million_samples("default")
    million_samples("paper")
    import_and_load()
    fit_command(sys.argv[1:] or [str(EXAMPLE)])
    scaling()
