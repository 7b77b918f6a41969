"""The parameters that a sampler sees."""

from dataclasses import dataclass

import numpy as np

from cobaya_ksz.inference.data_model import DataModel, velocity_groups
from cobaya_ksz.inference.peak import Peak
from cobaya_ksz.inference.signal import BoxSignal, GaussianSignal
from cobaya_ksz.measurement.types import Measurement


@dataclass(frozen=True)
class Parameter:
    """The prior is scipy.stats' `distribution` with `loc` and `scale`. `ref` and `proposal` start a chain."""

    name: str
    latex: str
    distribution: str
    loc: float
    scale: float
    ref: float
    proposal: float


def along_best_measured(signal: GaussianSignal, data_model: DataModel) -> GaussianSignal:
    """Turn the unit normals so that the posterior is nearly diagonal, and independent proposals suit it.

    The axes come from the prior's centre, so the data's values do not change what a parameter means.
    """
    slopes = data_model.jacobian(np.zeros(data_model.size))[:, : signal.size]
    _, strength, axes = np.linalg.svd(slopes, full_matrices=False)
    # Unmeasured axes are degenerate, and rounding would choose them. QR completes the rest reproducibly.
    axes = axes[: max(1, np.count_nonzero(strength > 0.2))]
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
    return signal.rotated(np.linalg.qr(axes.T, mode="complete")[0])


def list_parameters(
    data_model: DataModel, peak: Peak, measurements: tuple[Measurement, ...]
) -> tuple[Parameter, ...]:
    signal, groups = data_model.signal, velocity_groups(measurements)
    if isinstance(signal, BoxSignal):
        priors = [
            (f"ksz_a{n}", rf"a_{n}^{{\hat b b}}", "uniform", signal.low[n], signal.width[n]) for n in range(4)
        ]
    else:
        priors = [
            (f"ksz_signal_{n}", rf"s_{{{n}}}^\mathrm{{kSZ}}", "norm", 0, 1) for n in range(1, signal.size + 1)
        ]
    for number, group in enumerate(groups, start=1):
        factor = measurements[group[0]].velocity_factor
        name, latex = ("", "f_v") if len(groups) == 1 else (f"_{number}", f"f_{{v,{number}}}")
        priors.append((f"ksz_velocity_factor{name}", latex, "norm", factor.mean, factor.sigma))
    priors += [
        (f"ksz_residual_{n}", rf"e_{n}^\mathrm{{kSZ}}", "norm", 0, 1) for n in range(1, signal.residuals)
    ]
    if signal.residuals:
        priors.append(("ksz_residual_size", r"e_\mathrm{size}^\mathrm{kSZ}", "norm", 0, 1))
    centres = np.pad(peak.x, (0, signal.residuals))
    widths = np.pad(np.diag(peak.precision) ** -0.5, (0, signal.residuals), constant_values=1)
    return tuple(
        Parameter(
            name, latex, kind, float(loc), float(scale), float(loc + scale * centre), float(scale * width)
        )
        for (name, latex, kind, loc, scale), centre, width in zip(priors, centres, widths, strict=True)
    )
