"""Profiles, confidence regions and surfaces of a likelihood."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D

from verosim._data._tables import Floats
from verosim._fits._fit import Fit
from verosim._fits._profile import Contour, Profile, Surface
from verosim._models._families import ChiSquared
from verosim._plot import _canvas as canvas
from verosim._plot._canvas import BLUE, DATA, GUIDE, RED

LEVELS = (0.68, 0.95, 0.997)


def _levels(ax: Axes, top: float, sign: float) -> None:
    """Lines where log L of one parameter has dropped enough for each level; `sign` scales twice the drop."""
    for level in LEVELS:
        height = top + sign * ChiSquared(1).ppf(level)
        ax.axhline(height, color=GUIDE, linewidth=0.8, linestyle="--")
        place = ax.get_yaxis_transform()
        ax.annotate(f"{100 * level:g}%", (1, height), xycoords=place, color=GUIDE, ha="right", va="bottom")


def profile(result: Profile, ax: Axes | None) -> Axes:
    ax, order = canvas.single(ax), np.argsort(result.values)
    ax.plot(result.values[order], result.statistic[order], color=BLUE, linewidth=2)
    ax.plot(result.estimate, 0, "o", color=RED, clip_on=False, zorder=3)
    _levels(ax, 0, 1)
    ax.set_ylim(0, max(10, ax.get_ylim()[1]))
    canvas.name_axes(ax, result.name, "2 \N{MULTIPLICATION SIGN} drop in log L")
    return ax


def profiles(result: Fit, ax: Axes | None, name: str | None = None) -> Axes:
    names = canvas.chosen(name, list(result.params), "parameter")
    return canvas.panels(ax, names, lambda ax, own: profile(result.profile(own), ax))


def contour(result: Contour, ax: Axes | None) -> Axes:
    ax = canvas.single(ax)
    (region,) = ax.fill(result.x, result.y, facecolor=(BLUE, 0.15), edgecolor=BLUE, linewidth=2)
    (best,) = ax.plot(*result.estimate, "o", color=RED)
    ax.margins(0.18)
    canvas.legend(ax, [(best, "estimate"), (region, f"{100 * result.level:g}% confidence region")])
    canvas.name_axes(ax, *result.names)
    return ax


def _along(result: Surface, names: list[str]) -> tuple[list[Floats], Floats]:
    """Those axes in rising order, and the highest log L over the others."""
    kept = [list(result.grids).index(name) for name in names]
    loglik = np.moveaxis(result.loglik, kept, range(len(kept)))
    loglik = loglik.reshape(*loglik.shape[: len(kept)], -1).max(axis=-1)
    axes = [np.unique(result.grids[name], return_index=True) for name in names]
    return [values for values, _ in axes], loglik[np.ix_(*(order for _, order in axes))]


def surface(result: Surface, ax: Axes | None, names: str | tuple[str, ...] | None = None) -> Axes:
    if names is None:
        varied = [name for name, grid in result.grids.items() if grid.min() < grid.max()]
        names = tuple(varied[:2] or list(result.grids)[:1])
    asked = [names] if isinstance(names, str) else names
    shown = [canvas.chosen(name, list(result.grids), "parameter")[0] for name in asked]
    if not 0 < len(set(shown)) == len(shown) <= 2:
        raise ValueError(f"names is {names!r}; it must hold one or two different parameters")
    (axes, loglik), top = _along(result, shown), result.loglik.max()
    if not np.isfinite(top):
        raise ValueError(f"the highest log L on the grid is {top}, so there is no surface to plot")
    if len(shown) == 2 and min(loglik.shape) < 2:
        raise ValueError("a surface of two parameters needs two or more values of each")
    ax = canvas.single(ax)
    if len(shown) == 1:
        ax.plot(axes[0], loglik, color=BLUE, linewidth=2)
        ax.plot(result.best[shown[0]], top, "o", color=RED)
        ax.set_ylim(top - min(12, max(5, top - loglik.min())), top + 0.5)
        _levels(ax, top, -0.5)
        canvas.name_axes(ax, shown[0], "log L")
        return ax
    floor = top - 20
    heights = loglik.T.clip(floor - 1)
    blues = LinearSegmentedColormap.from_list("blues", ["white", "#b5d7ec", "#3f97cc"])
    shades = ax.contourf(*axes, heights, np.linspace(floor, top, 21), cmap=blues, extend="min")
    ax.figure.colorbar(shades, ax=ax, label="log L", ticks=np.arange(np.ceil(floor), top, 4))
    entries: canvas.Entries = [
        (ax.plot(*(result.best[name] for name in shown), "o", color=RED)[0], "highest")
    ]
    styles: list[Any] = ["-", "--", ":"]
    for level, style in zip(LEVELS, styles, strict=True):
        if heights.min() < (height := top - ChiSquared(2).ppf(level) / 2):
            ax.contour(*axes, heights, [height], colors=DATA, linewidths=1, linestyles=style)
            entries.append((Line2D([], [], color=DATA, linewidth=1, linestyle=style), f"{100 * level:g}%"))
    canvas.legend(ax, entries, "upper right")
    canvas.name_axes(ax, shown[0], shown[1])
    return ax
