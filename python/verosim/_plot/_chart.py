"""A control chart's sums and alarms."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from verosim._classify._chart import Chart
from verosim._plot import _canvas as canvas
from verosim._plot._canvas import BLUE, DATA, RED, Entries


def chart(result: Chart, ax: Axes | None, data: Any, missing: str = "raise") -> Axes:
    ax, sums = canvas.single(ax), result.sums(data, missing)
    # A wild row would else flatten all the others.
    top = 2 * result.threshold or 1.0
    shown, alarms = sums.clip(max=top), np.flatnonzero(sums > result.threshold)
    (path,) = ax.plot(shown, color=BLUE, linewidth=1)
    limit = ax.axhline(result.threshold, color=DATA, linestyle="--", linewidth=1)
    (marks,) = ax.plot(alarms, shown[alarms], linestyle="", marker="o", markersize=5, color=RED)
    entries: Entries = [
        (path, "cumulative sum"),
        (limit, f"threshold {result.threshold:.3g}"),
        (marks, f"{len(alarms):,} alarm{'s' * (len(alarms) != 1)}"),
    ]
    ax.set_ylim(0, 1.35 * max(shown.max(initial=0), top / 2))
    canvas.legend(ax, entries, "upper left")
    canvas.name_axes(ax, "row", "log ratio, bad over good")
    return ax
