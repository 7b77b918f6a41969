"""A Cobaya chain with kSZ data, cosmic shear or both, read back without a Boltzmann code."""

import os
import re
import warnings
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from getdist import MCSamples, chains, cobaya_interface
from getdist.yaml_tools import InputSyntaxError
from numpy.typing import ArrayLike

from cobaya_ksz.arrays import Array
from cobaya_ksz.chains.columns import R_COLUMNS, R_GRID, ShearFit
from cobaya_ksz.chains.convergence import BURN_IN, Convergence, effective_samples, r_minus_1
from cobaya_ksz.errors import InputError
from cobaya_ksz.io.input_files import note_input

ONE_SIGMA = (0.158655, 0.841345)
_FEWEST_ROWS = 10


@dataclass(frozen=True, eq=False)
class Chain:
    """`samples` are getdist's, without the burn-in. `shear_fits` has each survey's best fit under its `prefix`."""

    root: str
    name: str
    samples: MCSamples
    convergence: Convergence
    shear_fits: dict[str, ShearFit]

    @property
    def label(self) -> str:
        """The name, with a mark if the chain has not converged."""
        return self.name if self.convergence.converged else f"{self.name} (UNCONVERGED)"

    @property
    def weights(self) -> Array:
        """One for each row."""
        return self.samples.weights

    @cached_property
    def names(self) -> list[str]:
        """Those of all the parameters that vary, sampled or derived."""
        return self.samples.getParamNames().list()

    @cached_property
    def _fixed(self) -> dict[str, float]:
        """getdist drops the columns that never change."""
        return self.samples.ranges.fixedValueDict()

    @property
    def has_R(self) -> bool:
        """Whether the chain holds R(k, z). Those without kSZ do not, nor do those of cobaya_ksz 0.1."""
        return R_COLUMNS.keys() <= {*self.names, *self._fixed}

    def __getitem__(self, name: str) -> Array:
        """One parameter's value in each row."""
        if name not in self.names:
            raise InputError(f"The chain {self.name} has no parameter {name}.")
        return self.samples[name]

    def interval(self, name: str) -> tuple[float, float, float]:
        """A parameter's mean, and the ends of its central 68% interval."""
        low, high = np.quantile(self[name], ONE_SIGMA, weights=self.weights, method="inverted_cdf")
        return float(np.average(self[name], weights=self.weights)), float(low), float(high)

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
        """R of shape (row, z, k), each row in its own cosmology. The rows have `weights`."""
        return R_GRID.resample(self.R_table, k_h_per_Mpc, z)

    def R(self, k_h_per_Mpc: ArrayLike, z: ArrayLike) -> tuple[Array, Array]:
        """The mean and the standard deviation, each of shape (z, k)."""
        rows = self.R_table.reshape(len(self.weights), -1)
        variances, axes = np.linalg.eigh(np.cov(rows.T, aweights=self.weights, ddof=0))
        modes = 1 + (axes * np.sqrt(np.maximum(variances, 0))).T.reshape(-1, *self.R_table.shape[1:])
        mean = R_GRID.resample(np.average(self.R_table, axis=0, weights=self.weights), k_h_per_Mpc, z)
        return mean, np.linalg.norm(R_GRID.resample(modes, k_h_per_Mpc, z) - 1, axis=0)

    def R_quantiles(self, k_h_per_Mpc: ArrayLike, z: float, levels: ArrayLike) -> Array:
        """Shape (level, k)."""
        R = self.R_samples(k_h_per_Mpc, z)[:, 0]
        return np.quantile(R, np.asarray(levels), axis=0, weights=self.weights, method="inverted_cdf")


def load_chain(prefix: str | Path, *, burn_in: float = BURN_IN) -> Chain:
    """Read the chain whose Cobaya `output` was `prefix`, less the first share `burn_in` of each file's rows."""
    if not 0 <= burn_in < 1:
        raise InputError(f"The burn-in is {burn_in}. Give the share of rows to drop, such as 0.3.")
    root = re.sub(r"\.(\d+\.txt|(updated|input)\.yaml)$", "", str(prefix))
    if not Path(root).parent.parts:
        root = os.path.join(os.curdir, root)  # getdist lists the folder, and needs a name for it
    info = _info(root)
    shears = [each["prefix"] for each in info["likelihood"].values() if "alignment_pivot_z" in (each or {})]
    if not (shears or "ksz_R_k1" in info["params"]):
        raise InputError(
            f"{root} is a chain of another model: it has neither cobaya_ksz.KSZSuppression nor "
            "cobaya_ksz.CosmicShear. Read it with getdist."
        )
    samples = _samples(root, burn_in)
    names = samples.getParamNames()
    for each in names.names:
        if each.label in ("", each.name):  # a name is no valid LaTeX
            each.label = r"\mathrm{" + each.name.replace("_", r"\_") + "}"
    omegam = samples["omegam"] if names.hasParam("omegam") else samples.ranges.fixedValue("omegam")
    if not names.hasParam("S8") and names.hasParam("sigma8") and omegam is not None:
        samples.addDerived(samples["sigma8"] * np.sqrt(omegam / 0.3), "S8", "S_8")
    paths = {name: ShearFit.path(root, name) for name in shears}
    try:
        fits = {name: ShearFit.load(path) for name, path in paths.items() if path.is_file()}
    except (BadZipFile, EOFError, TypeError, ValueError):
        raise InputError(f"A best fit beside the chain, {root}.*_fit.npz, is damaged. Delete it.") from None
    return Chain(root, Path(root).name, samples, _convergence(samples), fits)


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


def _samples(root: str, burn_in: float) -> MCSamples:
    tables = []
    for path in sorted(chains.chainFiles(root, separator=".")):
        note_input(Path(path))
        try:
            with warnings.catch_warnings(action="ignore"):  # of an empty file
                table = np.loadtxt(path, ndmin=2)
        except ValueError as error:
            raise InputError(f"{path} is damaged ({error}). Delete a last row that was cut short.") from None
        tables.append(table[int(burn_in * len(table)) :])
    if min(map(len, tables), default=0) < _FEWEST_ROWS:
        raise InputError(f"The chain {root} has almost no rows yet. Let it run for longer.")
    samples = MCSamples(root, settings={"ignore_rows": 0})
    if any(table.shape[1] != 2 + samples.paramNames.numParams() for table in tables):
        raise InputError(
            f"The rows of {root} and its updated.yaml do not belong together. Restore the run's files."
        )
    weights, minus_ln_posteriors = ([table[:, index] for table in tables] for index in (0, 1))
    with redirect_stdout(None):  # it would say that it removed no burn-in
        samples.readChains([table[:, 2:] for table in tables], weights, minus_ln_posteriors)
    if samples.properties.hasKey("temperature"):
        raise InputError(f"{root} was sampled at a `temperature`. Cool it first, with Cobaya's `post`.")
    return samples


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
