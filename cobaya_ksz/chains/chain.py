"""A Cobaya chain with kSZ data, cosmic shear or both, read back without a Boltzmann code."""

import os
import re
import warnings
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np
from getdist import MCSamples, chains, cobaya_interface
from getdist.yaml_tools import InputSyntaxError
from numpy.typing import ArrayLike

from cobaya_ksz.arrays import Array
from cobaya_ksz.chains.columns import OFF_TRAINING_SET, R_COLUMNS, R_GRID, KSZRecord, ShearFit
from cobaya_ksz.chains.convergence import (
    BURN_IN,
    FEWEST_EFFECTIVE_SAMPLES,
    LARGEST_R_MINUS_1,
    Convergence,
    effective_samples,
    r_minus_1,
)
from cobaya_ksz.chains.goodness import Goodness
from cobaya_ksz.chains.rows import read_chain_file
from cobaya_ksz.errors import InputError
from cobaya_ksz.inference.notes import training_set_notes
from cobaya_ksz.inference.R_tables import ONE_SIGMA
from cobaya_ksz.stored.posterior import run_notes

_FEWEST_ROWS, _SHORT_SHARE = 10, 0.1
_ROWS_AT_ONCE = 1024
_DRAWS_OF_R = 10_000  # for its quantiles, which they give to 0.03 sigma
# For parameters to which a run gave no `latex`.
_LABELS = {
    "S8": "S_8",
    "sigma8": r"\sigma_8",
    **dict.fromkeys(("omegam", "Omega_m"), r"\Omega_\mathrm{m}"),
    **dict.fromkeys(("omegab", "Omega_b"), r"\Omega_\mathrm{b}"),
    **dict.fromkeys(("ombh2", "omega_b"), r"\Omega_\mathrm{b} h^2"),
    **dict.fromkeys(("omch2", "omega_cdm"), r"\Omega_\mathrm{c} h^2"),
    **dict.fromkeys(("ns", "n_s"), r"n_\mathrm{s}"),
    **dict.fromkeys(("As", "A_s"), r"A_\mathrm{s}"),
    **dict.fromkeys(("w", "w0_fld"), "w_0"),
    **dict.fromkeys(("wa", "wa_fld"), "w_a"),
    **dict.fromkeys(("tau", "tau_reio"), r"\tau"),
    **dict.fromkeys(("HMCode_logT_AGN", "log10T_heat_hmcode"), r"\log_{10} T_\mathrm{AGN}"),
    "A_mod": r"A_\mathrm{mod}",
    "logA": r"\ln(10^{10} A_\mathrm{s})",
    "H0": "H_0",
    "h": "h",
    "mnu": r"\Sigma m_\nu",
}
Stored = TypeVar("Stored", ShearFit, KSZRecord)


@dataclass(frozen=True, eq=False)
class Chain:
    """A Cobaya chain, as `load_chain` returns it. `chain["S8"]` is a parameter's value in each row.

    :param root: The path that the chain's files start with.
    :param name: The last part of that path.
    :param samples: The rows after the burn-in, as getdist holds them.
    :param convergence: Gelman and Rubin's R - 1, and the number of effective samples.
    :param shear_fits: Each survey's best fit, by its `prefix`.
    :param goodness: Each data set's chi2 and p-value, by its name.
    :param model: The name of the stored posterior or of the model that gave R, if the chain has R.
    :param ksz_record: The redshift, the prior and the simulations of R, if their file lies beside the chain.
    :param short_files: The files that have under a tenth of the longest one's rows.
    :param title: What tables and figures call the chain, in place of its name.
    """

    root: str
    name: str
    samples: MCSamples
    convergence: Convergence
    shear_fits: dict[str, ShearFit]
    goodness: dict[str, Goodness]
    model: str | None
    ksz_record: KSZRecord | None
    short_files: list[Path]
    title: str | None = None

    @property
    def label(self) -> str:
        """The title or the name, with a mark if the chain has not converged."""
        return (self.title or self.name) + ("" if self.convergence.converged else " (UNCONVERGED)")

    @property
    def weights(self) -> Array:
        """The weight of each row."""
        return self.samples.weights

    @cached_property
    def names(self) -> list[str]:
        """The names of all the parameters that vary, sampled or derived."""
        return self.samples.getParamNames().list()

    @cached_property
    def _fixed(self) -> dict[str, float]:
        """The values of the columns that never change, which getdist drops from its rows."""
        return self.samples.ranges.fixedValueDict()

    @property
    def has_R(self) -> bool:
        """Whether the chain holds R(k, z). Those without kSZ do not, nor do those of cobaya_ksz 0.1."""
        return R_COLUMNS.keys() <= {*self.names, *self._fixed}

    @property
    def off_training_set(self) -> float | None:
        """The share of the posterior that lies outside the network's training set, or None if it is not recorded."""
        if OFF_TRAINING_SET in self.names:
            return float(np.average(self[OFF_TRAINING_SET], weights=self.weights))
        return self._fixed.get(OFF_TRAINING_SET)

    @property
    def range_notes(self) -> list[str]:
        """Warnings if the chain leans on the edge of its stored posterior's range, or lies far out in its tail."""
        margins, u_1 = (self[name] if name in self.names else () for name in ("ksz_range_margin", "ksz_u_1"))
        return run_notes(margins, u_1, self.weights)

    @property
    def notes(self) -> list[str]:
        """Every reason to doubt the chain's results, as sentences. `cobaya-ksz report` prints them as warnings."""
        notes = self.range_notes
        if {"ksz_a0", "ksz_spectrum_1"} & set(self.names):  # every network samples one of them
            notes += training_set_notes(str(self.model), self.off_training_set)
        notes = [f"{self.name}: {note}" for note in notes]
        if "ksz_R_k1" in self.names and not self.has_R:
            notes.append(f"{self.name} is from an earlier version, and holds R at 1 and 5 h/Mpc only.")
        notes += [
            f"{path} has under a tenth of the longest file's rows. Its process may have died or be stuck."
            for path in self.short_files
        ]
        notes += [
            f"{self.name} is a poor fit to {name}: chi2 = {fit}. "
            "Its errors assume that the model and the covariance are right."
            for name, fit in self.goodness.items()
            if fit.poor
        ]
        if not self.convergence.converged:
            notes.append(
                f"{self.name} is {self.convergence}. Do not quote it before R - 1 is below "
                f"{LARGEST_R_MINUS_1} with {FEWEST_EFFECTIVE_SAMPLES} effective samples. Continue it with "
                "`cobaya-run --resume` and a lower `Rminus1_stop`, or a higher `max_samples`."
            )
        return notes

    def __getitem__(self, name: str) -> Array:
        """One parameter's value in each row."""
        if name not in self.names:
            raise InputError(f"The chain {self.name} has no parameter {name}.")
        return self.samples[name]

    def interval(self, name: str) -> tuple[float, float, float]:
        """The mean of the parameter `name`, then the lower and the upper end of its central 68% interval."""
        low, high = np.quantile(self[name], ONE_SIGMA, weights=self.weights, method="inverted_cdf")
        return float(np.average(self[name], weights=self.weights)), float(low), float(high)

    def tension(self, name: str, mean: float, sigma: float) -> float:
        """How far the parameter `name` lies above an independent `mean` +- `sigma`, in their combined errors."""
        return float((self.interval(name)[0] - mean) / np.hypot(self.samples.std(name), sigma))

    @cached_property
    def R_table(self) -> Array:
        """R on `R_GRID`, of shape (row, z, k)."""
        if not self.has_R:
            raise InputError(
                f"The chain {self.name} holds no R(k, z). Run it with cobaya_ksz.KSZSuppression."
            )
        table = np.empty((len(self.weights), len(R_COLUMNS)))
        for index, name in enumerate(R_COLUMNS):
            table[:, index] = self._fixed[name] if name in self._fixed else self[name]
        return table.reshape(-1, len(R_GRID.z), len(R_GRID.k_h_per_Mpc))

    def R_samples(self, k_h_per_Mpc: ArrayLike, z: ArrayLike) -> Array:
        """R at these wavenumbers and redshifts, of shape (row, z, k). Each row has its own cosmology and weight."""
        return R_GRID.R_from_log(np.log(self.R_table), k_h_per_Mpc, z)

    def R(self, k_h_per_Mpc: ArrayLike, z: ArrayLike) -> tuple[Array, Array]:
        """The mean and the standard deviation of R at these wavenumbers and redshifts, each of shape (z, k)."""
        mean, square = np.zeros((2, np.size(z), np.size(k_h_per_Mpc)))
        shares = self.weights / self.weights.sum()
        for start in range(0, len(shares), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            excess = R_GRID.R_from_log(np.log(self.R_table[rows]), k_h_per_Mpc, z) - 1
            mean += np.tensordot(shares[rows], excess, 1)
            square += np.tensordot(shares[rows], excess**2, 1)
        return 1 + mean, np.sqrt(np.maximum(square - mean**2, 0))

    def R_quantiles(self, k_h_per_Mpc: ArrayLike, z: float, levels: ArrayLike) -> Array:
        """Quantiles of R at one redshift, of shape (level, k), for `levels` between 0 and 1."""
        R = R_GRID.R_from_log(self._ln_R_draws, k_h_per_Mpc, z)[:, 0]
        return np.quantile(np.sort(R.T), np.asarray(levels), axis=1)

    @cached_property
    def _ln_R_draws(self) -> Array:
        """ln R on `R_GRID` at equal steps in the summed weight. Sorting every row of a long chain would be slow."""
        summed = np.cumsum(self.weights)
        steps = (np.arange(_DRAWS_OF_R) + 0.5) / _DRAWS_OF_R
        return np.log(self.R_table[np.searchsorted(summed, summed[-1] * steps)])


def load_chain(prefix: str | Path, *, burn_in: float = BURN_IN) -> Chain:
    """Read a Cobaya chain that has R, cosmic shear or both.

    It warns if the chain leans on the edge of a stored posterior's range. `Chain.notes` has all the other doubts.

    :param prefix: The `output` of the run, or the path of one of its files.
    :param burn_in: The share of each file's first rows to drop.
    """
    if not 0 <= burn_in < 1:
        raise InputError(f"The burn-in is {burn_in}. Give the share of rows to drop, such as 0.3.")
    root = re.sub(r"\.(\d+\.txt|(updated|input)\.yaml)$", "", str(prefix))
    if not Path(root).parent.parts:
        root = os.path.join(os.curdir, root)  # getdist lists the folder, and needs a name for it
    info = _info(root)
    shears = {
        name: each["prefix"]
        for name, each in info["likelihood"].items()
        if "alignment_pivot_z" in (each or {})
    }
    if not (shears or "ksz_R_k1" in info["params"]):
        raise InputError(
            f"{root} is a chain of another model: it has neither cobaya_ksz.KSZSuppression nor "
            "cobaya_ksz.CosmicShear. Read it with getdist."
        )
    samples, short_files = _samples(root, burn_in)
    names = samples.getParamNames()
    for each in names.names:
        if each.label in ("", each.name, each.name.replace("_", r"\ ")):  # a name is no valid LaTeX
            each.label = _LABELS.get(each.name, r"\mathrm{" + each.name.replace("_", r"\_") + "}")
    omegam = samples["omegam"] if names.hasParam("omegam") else samples.ranges.fixedValue("omegam")
    if not names.hasParam("S8") and names.hasParam("sigma8") and omegam is not None:
        samples.addDerived(samples["sigma8"] * np.sqrt(omegam / 0.3), "S8", "S_8")
    fits = {name: fit for name in shears.values() if (fit := _stored(ShearFit, ShearFit.path(root, name)))}
    theories = [each for each in (info.get("theory") or {}).values() if "measurement" in (each or {})]
    # `post` keeps the kSZ data and their model.
    record = _stored(KSZRecord, KSZRecord.path(re.sub(r"\.post\.[^/]*$", "", root))) if theories else None
    surveys = {name: (prefix, fits.get(prefix)) for name, prefix in shears.items()}
    chain = Chain(
        root=root,
        name=Path(root).name,
        samples=samples,
        convergence=_convergence(samples),
        shear_fits=fits,
        goodness=_goodness(samples, list(info["likelihood"]), surveys, record),
        model=Path(str(theories[0].get("posterior") or theories[0].get("model"))).name if theories else None,
        ksz_record=record,
        short_files=short_files,
    )
    for note in chain.range_notes:
        warnings.warn(f"{chain.name}: {note}", stacklevel=2)
    return chain


def _stored(kind: type[Stored], path: Path) -> Stored | None:
    try:
        return kind.load(path) if path.is_file() else None
    except (BadZipFile, EOFError, TypeError, ValueError):
        raise InputError(f"{path}, beside the chain, is damaged. Delete it.") from None


def _goodness(
    samples: MCSamples,
    likelihoods: list[str],
    surveys: dict[str, tuple[str, ShearFit | None]],
    record: KSZRecord | None,
) -> dict[str, Goodness]:
    """`surveys` has the prefix and the best fit of each shear likelihood, by its name."""
    found, best = {}, samples.loglikes.argmin()

    def add(name: str, column: str, points: int | None = None, chi2: float | None = None) -> None:
        if samples.getParamNames().hasParam(column):
            rows = samples[column]
            found[name] = Goodness.judged(
                float(rows[best] if chi2 is None else chi2), points, rows, samples.weights
            )

    for name, (prefix, fit) in surveys.items():
        add(prefix, f"chi2__{name}", *((len(fit.points), fit.chi2) if fit else ()))
    add("kSZ and gas", "ksz_chi2", int(record.points) if record else None)
    add("galaxies", "ksz_galaxy_chi2", int(record.galaxy_points) if record else None)
    for name in likelihoods:
        if name not in surveys and not name.endswith("KSZLikelihood"):
            add(name, f"chi2__{name}")
    return found


def _info(root: str) -> dict[str, Any]:
    path = cobaya_interface.cobaya_params_file(root)
    if path is None:
        raise InputError(
            f"There is no Cobaya chain {root}, since {root}.updated.yaml is missing. Give the run's `output`."
        )
    try:
        info = dict(cobaya_interface.yaml_file_or_dict(path))
        complete = all(isinstance(info[key], dict) for key in ("likelihood", "params"))
    except (KeyError, InputSyntaxError, TypeError, ValueError):
        complete = False
    if not complete:
        raise InputError(f"{path} is not the file that Cobaya wrote beside the chain. Restore it.")
    if cobaya_interface.get_sampler_type(info) != "mcmc":
        raise InputError(
            f"{root} is no Markov chain, so its convergence cannot be judged. Read it with getdist."
        )
    return info


def _samples(root: str, burn_in: float) -> tuple[MCSamples, list[Path]]:
    """The rows of all the files, and those files that are much shorter than the longest."""
    samples, paths = (
        MCSamples(root, settings={"ignore_rows": 0}),
        sorted(map(Path, chains.chainFiles(root, separator="."))),
    )
    names = samples.paramNames
    # Another derived parameter may well have no value in some rows.
    quoted = ("S8", "sigma8", "omegam", "ksz_", "chi2")
    needed = [each.name for each in names.names if not each.isDerived or each.name.startswith(quoted)]
    tables = [read_chain_file(path, names.list(), needed) for path in paths]
    tables = [table[int(burn_in * len(table)) :] for table in tables]
    if (longest := max(map(len, tables), default=0)) < _FEWEST_ROWS:
        raise InputError(f"The chain {root} has almost no rows yet. Let it run for longer.")
    short = {
        path: len(table)
        for path, table in zip(paths, tables, strict=True)
        if len(table) < max(_FEWEST_ROWS, _SHORT_SHARE * longest)
    }
    for path, rows in short.items():
        if rows < _FEWEST_ROWS:
            raise InputError(
                f"{path} has almost no rows: {rows} after the burn-in, where another file has {longest}. Its process "
                "may have died or be stuck. Resume the run, or move that file away to read the others."
            )
    weights, minus_ln_posteriors = ([table[:, index] for table in tables] for index in (0, 1))
    with redirect_stdout(None):  # it would say that it removed no burn-in
        samples.readChains([table[:, 2:] for table in tables], weights, minus_ln_posteriors)
    if samples.properties.hasKey("temperature"):
        raise InputError(f"{root} was sampled at a `temperature`. Cool it first, with Cobaya's `post`.")
    return samples, list(short)


def _convergence(samples: MCSamples) -> Convergence:
    names, cuts = samples.getParamNames(), samples.chain_offsets[1:-1]
    weights = np.split(samples.weights, cuts)
    of = next(name for name in ("S8", "sigma8", "ksz_R_k1", names.name(0)) if names.hasParam(name))
    sampled = [index for index, each in enumerate(names.names) if not each.isDerived]
    return Convergence(
        r_minus_1(np.split(samples.samples[:, sampled], cuts), weights),
        effective_samples(np.split(samples[of], cuts), weights),
        of,
    )
