"""Categorical columns, with a bar for each level."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from verosim import _core
from verosim._data._tables import Floats
from verosim._plot import _canvas as canvas
from verosim._plot._canvas import BLUE, DATA, Entries
from verosim._plot._marginal import Marginal
from verosim._plot._sample import Sample

# The most levels that an axis names, and the most characters that they may have before they are turned.
MAX_TICKS = 40
MAX_UPRIGHT = 50


def _totals(levels: list[Any], codes: Floats, weights: Floats | None = None) -> Floats:
    """The weight of each level's rows."""
    found, places = np.unique(codes, return_inverse=True)
    totals = dict(zip(found, np.bincount(places, weights), strict=True))
    return np.array([totals.get(code, 0.0) for code in _core.level_codes(levels)], float)


def _name_levels(ax: Axes, levels: list[Any]) -> None:
    places = range(0, len(levels), -(-len(levels) // MAX_TICKS))
    names = [f"{levels[place]!s:.24}" for place in places]
    ax.set_xticks(places, names, parse_math=False, rotation=90 * (sum(map(len, names)) > MAX_UPRIGHT))


def fitted(ax: Axes, law: Marginal, levels: list[Any], sample: Sample | None) -> Floats:
    """The rows that the model expects of each level, and any that there were. Returns the heights shown."""
    given, weights = ({}, np.ones(1)) if sample is None else (sample.given, sample.weights)
    places = np.arange(len(levels))
    heights = weights.sum() * law.averaged(law.pdf, _core.level_codes(levels), given, weights)
    entries: Entries = [(ax.bar(places, heights, color=(BLUE, 0.3), edgecolor=BLUE), "fit")]
    if sample is not None:
        counts, squares = (_totals(levels, sample.low, own) for own in (sample.weights, sample.squares))
        entries.insert(0, (ax.errorbar(places, counts, np.sqrt(squares), fmt="o", color=DATA), "data"))
        heights = np.append(heights, counts)
    _name_levels(ax, levels)
    canvas.legend(ax, entries)
    canvas.name_axes(ax, law.name or "level", "probability" if sample is None else "count")
    return np.asarray(heights)


def shares(ax: Axes, name: str, levels: list[Any], classes: Sequence[tuple[str, str, Floats]]) -> None:
    """Each class's share of each level. A class has a label, a colour and the codes of its rows."""
    width, entries = 0.8 / len(classes), Entries()
    for k, (label, colour, codes) in enumerate(classes):
        places, heights = (
            np.arange(len(levels)) + (k + 0.5) * width - 0.4,
            _totals(levels, codes) / len(codes),
        )
        entries.append((ax.bar(places, heights, width, color=(colour, 0.3), edgecolor=colour), label))
    _name_levels(ax, levels)
    canvas.legend(ax, entries)
    canvas.name_axes(ax, name or "level", "share of the class")
