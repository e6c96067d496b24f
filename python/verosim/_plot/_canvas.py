"""What all pictures share: axes, colours, and labels that show users' text as it is."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from verosim._base._errors import ModelError
from verosim._base._result import cell
from verosim._data._tables import Floats

T = TypeVar("T")

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED, GREEN = "#0072b2", "#d55e00", "#009e73"
COLOURS = (BLUE, RED, GREEN, "#cc79a7", "#e69f00", "#56b4e9")
DATA, GUIDE = "#222222", "#888888"

MAX_MARKERS = 5000
MAX_PANELS = 12

# What a legend shows: an artist, or a tuple of them, and its label.
Entries = list[tuple[Any, str]]


def panels(ax: Axes | None, items: Sequence[T], paint: Callable[[Axes, T], object]) -> Axes:
    """Paints each item on a panel of a new figure, or the first on `ax`, and returns the first axes."""
    if ax is not None:
        paint(ax, items[0])
        return ax
    import matplotlib.pyplot as plt

    count = min(len(items), MAX_PANELS)
    across = 2 if count == 4 else min(count, 3)
    down = math.ceil(count / across)
    figure = plt.figure(figsize=(4.8 * across, 4.0 * down) if count > 1 else None, layout="constrained")
    grid = figure.add_gridspec(down, across)
    try:
        for i in range(count):
            paint(figure.add_subplot(grid[i]), items[i])
    except BaseException:
        plt.close(figure)
        raise
    if count < len(items):
        figure.suptitle(f"The first {count} of {len(items):,}")
    return figure.axes[0]


def single(ax: Axes | None) -> Axes:
    return panels(ax, [None], lambda *_: None)


def below(ax: Axes, name: str) -> Axes:
    """Gives the foot of a subplot to a panel of pulls, which takes over the label of x."""
    place = ax.get_subplotspec()
    assert place is not None
    grid = place.subgridspec(2, 1, height_ratios=(4, 1), hspace=0.05)
    ax.set_subplotspec(grid[0])
    foot: Axes = ax.figure.add_subplot(grid[1], sharex=ax)
    ax.tick_params(labelbottom=False)
    ax.set_xlabel("")
    ax.xaxis.get_offset_text().set_visible(False)
    foot.axhspan(-2, 2, color=GUIDE, alpha=0.15, linewidth=0)
    foot.axhline(0, color=GUIDE, linewidth=0.8)
    foot.update_datalim([(0, -3), (0, 3)], updatex=False)
    name_axes(foot, name, "pull")
    return foot


def name_axes(ax: Axes, x: str, y: str, title: str | None = None) -> None:
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    if title is not None:
        ax.set_title(title, parse_math=False, fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)


def legend(ax: Axes, entries: Entries, place: str = "best") -> None:
    # The labels are set afterwards, since matplotlib hides one that starts with an underscore.
    options: dict[str, Any] = {"loc": place, "fontsize": "small", "edgecolor": "none"}
    box = ax.legend([artist for artist, _ in entries], ["-"] * len(entries), **options)
    for text, (_, name) in zip(box.get_texts(), entries, strict=True):
        text.set(text=name, parse_math=False)


def chosen(name: str | None, names: Sequence[str], what: str) -> list[str]:
    """The one name asked for, or else all."""
    if not names or not (name is None or name in names):
        asked = f"there is no {what} {name!r} to plot" if name is not None else f"no {what} can be plotted"
        raise ModelError(f"{asked}; there are {', '.join(map(repr, names)) or 'none'}")
    return list(names) if name is None else [name]


def thinned(count: int, most: int = MAX_MARKERS) -> NDArray[np.intp]:
    """Places of all the rows, or of a fixed random choice of them."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def scatter(ax: Axes, x: Floats, y: Floats, color: str = DATA, marker: str = "o") -> Any:
    """Points that grow smaller and paler with their number."""
    rows = thinned(len(x))
    size, alpha = (4.5, 0.85) if len(rows) <= 200 else (3, 0.5) if len(rows) <= 1500 else (2, 0.35)
    return ax.plot(x[rows], y[rows], marker, color=color, markersize=size, alpha=alpha, markeredgewidth=0)[0]


def median(values: Floats) -> float:
    """One that occurs, since a count or a flag has no value in between."""
    return float(np.quantile(values, 0.5, method="lower"))


def held_title(opening: str, held: dict[str, Any]) -> str | None:
    """Says where the columns that a picture does not show were held."""
    shown = ", ".join(f"{name} = {cell(value, 4)}" for name, value in held.items())
    return f"{opening} {shown:.70}" if held else None


def bulk(values: Floats) -> tuple[float, float]:
    """A range for a histogram: the finite values, less any so far out that they would hide the rest."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return 0.0, 1.0
    low, high = map(float, np.quantile(finite, [0.05, 0.95]))
    reach = 2 * (high - low) or math.inf
    kept = finite[(low - reach <= finite) & (finite <= high + reach)]
    low, high = float(kept.min()), float(kept.max())
    return (low, high) if low < high else (low - (abs(low) or 1) / 2, high + (abs(low) or 1) / 2)


def bin_edges(values: Floats, is_discrete: bool = False, count: int | None = None) -> Floats:
    """Equal bins over the bulk of the values; for whole numbers, with edges between them."""
    low, high = bulk(values)
    if is_discrete:
        step = math.ceil((math.floor(high) - math.ceil(low) + 1) / (count or 60))
        return np.arange(math.ceil(low) - 0.5, math.floor(high) + step, step)
    return np.linspace(low, high, 1 + (count or int(np.clip(1.2 * math.sqrt(len(values)), 5, 60))))
