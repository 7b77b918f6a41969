"""The file that a pipeline names. CosmoSIS calls `setup` once, `execute` at each point, and `cleanup` at the end."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np

from cobaya_ksz.adapters.host_tables import continued_background, tables_key
from cobaya_ksz.adapters.parameters import DERIVED_STORED
from cobaya_ksz.cosmosis import SECTION, pipeline_checks
from cobaya_ksz.cosmosis.pipeline_checks import SUPPRESSED_SECTIONS
from cobaya_ksz.errors import CosmologyError, InputError
from cobaya_ksz.physics.cosmology import Cosmology
from cobaya_ksz.stored.posterior import run_notes
from cobaya_ksz.stored.posterior_file import load_posterior

_OPTIONS, _COSMOLOGY = "module_options", "cosmological_parameters"
_LEAST_K_H_PER_MPC = 4.0  # the halo model needs the linear spectrum up to 2/Mpc, for any h


class SuppressionModule:
    """What the module keeps between points. `options` is the datablock that CosmoSIS gives to `setup`."""

    def __init__(self, options: Any) -> None:
        if not options.has_value(_OPTIONS, "posterior"):
            raise InputError("Its section has no `posterior`. Add a line such as: posterior = desi_act")
        pipeline_checks.check_ini(options)
        self.stored = load_posterior(str(options[_OPTIONS, "posterior"]))
        self.names = [each.name for each in self.stored.parameters]
        self.visited: list[tuple[float, float]] = []  # the margin and u_1, in every cosmology so far
        gravity_only = str(_value(options, _OPTIONS, "gravity_only", "")).split()
        self._may_read = [*gravity_only, *pipeline_checks.harmless_readers(options)]
        self._checked = False
        self._latest_tables = b""

    def multiply(self, block: Any) -> None:
        """Multiply the block's non-linear spectra by R. Raises `CosmologyError` outside the stored range."""
        if not self._checked:
            pipeline_checks.check_block(block, self.names, self._may_read)
            self._checked = True
        pipeline_checks.refuse_hmcode_feedback(block)
        u = np.array([float(block[SECTION, name]) for name in self.names])
        self._follow(block_cosmology(block), u[0])
        R = self._here.suppression(u)
        for section in filter(block.has_section, SUPPRESSED_SECTIONS):
            z, k_h_per_Mpc, power = block.get_grid(section, "z", "k_h", "p_k")
            block.replace_grid(section, "z", z, "k_h", k_h_per_Mpc, "p_k", power * R.at(k_h_per_Mpc, z))
        for name, value in zip(DERIVED_STORED, (R.R_k1, R.R_k5, self._here.margin), strict=True):
            block[SECTION, name] = float(value)

    def _follow(self, cosmology: Cosmology, u_1: float) -> None:
        """Move the posterior to this cosmology, unless it is there already."""
        tables = tables_key(cosmology)
        if tables != self._latest_tables:
            self._here, self._latest_tables = self.stored.in_cosmology(cosmology), tables
            self.visited.append((self._here.margin, u_1))


def block_cosmology(block: Any) -> Cosmology:
    """The cosmology of a datablock. Its k is in h/Mpc, its P in (Mpc/h)^3 and its distances in Mpc."""
    h = block[_COSMOLOGY, "h0"]
    Omega_b, Omega_cdm = block[_COSMOLOGY, "omega_b"], block[_COSMOLOGY, "omega_c"]
    Omega_nu = _value(block, _COSMOLOGY, "omega_nu", 0.0)
    z, hubble = block["distances", "z"], block["distances", "h"]
    hubble, distance = continued_background(
        z,
        100 * h * hubble / hubble[0],
        block["distances", "d_a"] * (1 + z),
        Omega_m=Omega_b + Omega_cdm + Omega_nu,
        w=_value(block, _COSMOLOGY, "w", -1.0),
        w_a=_value(block, _COSMOLOGY, "wa", 0.0),
    )
    z, k_h_per_Mpc, power = block.get_grid("matter_power_lin", "z", "k_h", "p_k")
    if z[0] != 0 or k_h_per_Mpc[-1] < 0.999 * _LEAST_K_H_PER_MPC:
        raise InputError(
            f"matter_power_lin starts at z = {z[0]:.3g} and ends at k = {k_h_per_Mpc[-1]:.3g} h/Mpc. "
            f"Give the Boltzmann code zmin = 0, and a kmax of {_LEAST_K_H_PER_MPC:g} or more."
        )
    return Cosmology(
        Omega_b=Omega_b,
        Omega_cdm=Omega_cdm,
        Omega_nu=Omega_nu,
        hubble_km_s_Mpc=hubble,
        angular_diameter_distance_Mpc=distance,
        k_per_Mpc=h * k_h_per_Mpc,
        linear_power_Mpc3=power[0] / h**3,
    )


def setup(options: Any) -> SuppressionModule:
    """Load the posterior and check the pipeline. A fault stops the run."""
    if "cosmosis.runtime.pipeline" not in sys.modules or not _pipelines():
        module = SuppressionModule(options)
    else:
        from cosmosis.runtime.config import CosmosisConfigurationError

        try:
            module = SuppressionModule(options)
            _try_starting_point(module, _pipelines()[-1])
        except InputError as error:  # CosmoSIS prints its own error without a traceback
            raise CosmosisConfigurationError(f"[{SECTION}] {error}") from None
    for line in (module.stored.description, *module.stored.notes):
        _log(line)
    return module


def execute(block: Any, module: SuppressionModule) -> int:
    """Multiply the spectra of one point. The status is 0, or 1 for a rejected point."""
    try:
        module.multiply(block)
    except CosmologyError as error:
        _log(f"Point rejected: {error}")
        return 1
    return 0


def cleanup(module: SuppressionModule) -> int:
    """Warn if the run leant on the edge of the range, or pulled R far. Its first half counts as burn-in."""
    for note in run_notes(*np.reshape(module.visited[len(module.visited) // 2 :], (-1, 2)).T):
        _log(f"Warning: {note}")
    return 0


def _pipelines() -> list[Any]:
    """The pipelines that CosmoSIS is setting up. There is none if another program calls the module."""
    return sys.modules["cosmosis.runtime.pipeline"].LikelihoodPipeline.pipeline_being_set_up


def _try_starting_point(module: SuppressionModule, pipeline: Any) -> None:
    """Run the pipeline up to this module once, so that faults show now.

    Later, CosmoSIS would turn an error into a point of zero likelihood, and a nested sampler would never stop.
    """
    from cosmosis.datablock import DataBlock

    block, parameters = DataBlock(), getattr(pipeline, "parameters", ())
    if not parameters:
        return
    pipeline_checks.check_priors(parameters, module.names)
    for each in parameters:
        block[each.section, each.name] = each.start
    names = [each.name for each in pipeline.modules]
    for earlier in pipeline.modules[: names.index(type(pipeline).module_being_set_up[-1])]:
        block.log_access("MODULE-START", earlier.name, "")
        status = 1
        with suppress(Exception):  # a starting point that fails is for CosmoSIS to report
            status = earlier.execute(block)
        if status:
            return
    with suppress(CosmologyError):
        module.multiply(block)


def _value(block: Any, section: str, name: str, default: Any) -> Any:
    """The block's own getters would write the default into it, and refuse 1 in place of 1.0."""
    return block[section, name] if block.has_value(section, name) else default


def _log(line: str) -> None:
    print(
        f"[{SECTION}] {line}", file=sys.stderr, flush=True
    )  # CosmoSIS silences the stdout of most MPI ranks
