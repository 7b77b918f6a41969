"""Figures of a model's errors."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from cobaya_ksz.arrays import Array
from cobaya_ksz.plots.style import COLOURS, K_LABEL, panels, save


def _draw_errors(axes: Axes, k_h_per_Mpc: Array, errors: Mapping[str, Array]) -> None:
    for (label, values), colour in zip(errors.items(), COLOURS, strict=False):
        low, median, high = 100 * np.quantile(values, [0.16, 0.5, 0.84], axis=0)
        axes.fill_between(k_h_per_Mpc, low, high, color=colour, alpha=0.25, lw=0)
        axes.plot(k_h_per_Mpc, median, color=colour, label=label)
    for level in (-1, 1):
        axes.axhline(level, color="grey", ls=":", lw=1)
    axes.set(xscale="log", xlabel=K_LABEL, ylabel=r"$R_\mathrm{model}/R_\mathrm{true}-1$ [%]")
    axes.legend(title="median and 68%", fontsize=8, title_fontsize=8, loc="upper left")


def plot_error_panels(k_h_per_Mpc: Array, groups: list[dict[str, Array]], path: Path, *, title: str) -> None:
    """One panel for each group of errors of shape (sample, k): the paper's Figs. 6 and 10."""
    figure, axes = panels(len(groups), columns=3)
    for panel, errors in zip(axes, groups, strict=True):
        _draw_errors(panel, k_h_per_Mpc, errors)
    save(figure, path, title)


def plot_errors(k_h_per_Mpc: Array, errors: dict[str, Array], path: Path, *, title: str) -> None:
    """The paper's Figs. 5 and 7."""
    plot_error_panels(k_h_per_Mpc, [errors], path, title=title)


def plot_coverage(ranks: dict[str, Array], path: Path, *, title: str) -> None:
    """How often central intervals hold the truth. Ranks have the shape (mock, 2): R at 1 and 5 h/Mpc."""
    figure, axes = panels(2)
    levels = np.linspace(0, 1, 51)
    for column, (panel, k) in enumerate(zip(axes, (1, 5), strict=True)):
        panel.plot(levels, levels, color="grey", ls=":")
        for (label, values), colour in zip(ranks.items(), COLOURS, strict=False):
            widths = np.sort(2 * np.abs(values[~np.isnan(values[:, column]), column] - 0.5))
            panel.plot(
                levels, np.searchsorted(widths, levels) / max(len(widths), 1), color=colour, label=label
            )
        panel.set(xlabel="stated probability", ylabel="share of mocks inside", title=f"R({k} $h$/Mpc)")
    axes[0].legend(fontsize=8)
    save(figure, path, title)
