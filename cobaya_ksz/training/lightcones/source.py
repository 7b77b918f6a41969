"""The lightcone source of training sets."""

from pathlib import Path
from typing import Any

import numpy as np
from dask.system import CPU_COUNT
from tqdm import tqdm

from cobaya_ksz.errors import InputError
from cobaya_ksz.physics.cosmology import compute_cosmology
from cobaya_ksz.training.lightcones import cluster
from cobaya_ksz.training.lightcones.costs import describe_costs, missing_files, peak_memory_bytes
from cobaya_ksz.training.lightcones.plan import Plan, make_plan
from cobaya_ksz.training.lightcones.response import R_K_H_PER_MPC, R_Z
from cobaya_ksz.training.lightcones.shell import ShellTask
from cobaya_ksz.training.lightcones.wings import ELL_BB, ELL_GG, LOWEST_K_BB_PER_MPC, complete_spectra
from cobaya_ksz.training.recipe import Recipe
from cobaya_ksz.training.training_set import Samples, TrainingSet


def build_training_set(
    recipe: Recipe, work_dir: Path, *, scheduler: str | None = None, workers: int | None = None
) -> TrainingSet:
    """Compute the shells that `work_dir` lacks, on the given dask scheduler or on a local cluster."""
    if workers is not None and (workers < 1 or scheduler is not None):
        raise InputError(
            "--workers must be 1 or more, and cannot go with --scheduler, which has its own workers."
        )
    plan = make_plan(recipe, work_dir)
    if missing := missing_files(plan):
        raise InputError(
            f"{missing[0]} is missing, one of {len(missing)} such files. "
            "--dry-run lists them all: add them, or narrow the recipe's runs or z_range."
        )
    if plan.unfinished:
        _finish(plan, scheduler, workers)
    shells = tqdm(plan.shells, desc="applying HODs", unit="shell", disable=None)
    samples = Samples.concatenate([_samples(recipe, plan, task) for task in shells])
    return TrainingSet(
        source="lightcones",
        provenance=_provenance(plan),
        runs=recipe.runs,
        setting_names=(),
        ell_bb=ELL_BB,
        ell_gg=ELL_GG,
        R_z=R_Z,
        R_k_h_per_Mpc=R_K_H_PER_MPC,
        run_R=np.array([plan.checkpoints.load(task.name)["R"] for task in plan.responses]),
        samples=samples,
    )


def dry_run(recipe: Recipe, work_dir: Path) -> str:
    """The files, bytes and memory that the recipe still needs, and what is missing. Writes nothing."""
    plan = make_plan(recipe, work_dir)
    return describe_costs(plan, cluster.default_workers(peak_memory_bytes(plan)))


def _finish(plan: Plan, scheduler: str | None, workers: int | None) -> None:
    workers = min(workers or cluster.default_workers(peak_memory_bytes(plan)), len(plan.unfinished))
    threads = plan.options.threads or (1 if scheduler else max(1, CPU_COUNT // workers))
    with cluster.connect(scheduler) if scheduler else cluster.local_cluster(workers) as client:
        cluster.run_tasks(client, plan.unfinished, plan.options, plan.checkpoints, threads=threads)


def _samples(recipe: Recipe, plan: Plan, task: ShellTask) -> Samples:
    index = recipe.run_names.index(task.run)
    cosmology = compute_cosmology(recipe.runs[index].cosmology)
    cl_bb, cl_gg = complete_spectra(task, cosmology, *task.spectra(plan.checkpoints.load(task.name)))
    count = len(cl_bb)
    return Samples(
        z=np.full(count, task.z),
        cl_bb=cl_bb,
        cl_gg=cl_gg,
        weights=np.tile(np.eye(len(recipe.runs))[index], (count, 1)),
        world=np.full(count, index),
        settings=np.empty((count, 0)),
        hod=np.vstack([task.hods, np.full(task.hods.shape[1], np.nan)]),
        cosmology=np.full(count, index),
        sigma_v_km_s=np.full(count, task.linear_sigma_v_km_s),
    )


def _provenance(plan: Plan) -> dict[str, Any]:
    return plan.checkpoints.settings | {
        "wings": (
            f"C_bb is measured from k = {LOWEST_K_BB_PER_MPC}/Mpc, and C_gg from ell = 50, to ell = "
            f"{plan.options.lmax}. Outside, each follows the halo model of the same run and HOD, "
            "matched at the join. That model also gives the correction for the shell's two faces."
        ),
        "R": "Each run's own matter power spectrum over that of its gravity-only twin, smoothed.",
        "credit": (
            "FLAMINGO, by the Virgo Consortium, run on DiRAC at Durham: Schaye et al. 2023, "
            "Kugel et al. 2023, Helly et al. 2026."
        ),
    }
