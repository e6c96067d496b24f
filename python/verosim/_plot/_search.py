"""The steps of an optimiser."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from verosim._base._run import choice, whole
from verosim._data._tables import Floats, check_lengths, column
from verosim._fits._functions import Minimum, Trace
from verosim._plot import _canvas as canvas
from verosim._plot._canvas import BLUE, DATA, GUIDE, RED, Entries


def _records(result: Trace) -> NDArray[np.intp]:
    """The start, and each step that was better than all before it."""
    best = np.fmin.accumulate(np.where(np.isnan(result.fun), np.inf, result.fun))
    return np.flatnonzero(np.append(True, best[1:] < best[:-1]))


def minimum(
    result: Minimum, ax: Axes | None, kind: str = "path", variables: tuple[int, int] = (0, 1)
) -> Axes:
    if result.trace is None:
        raise ValueError("the search kept no steps to plot; pass trace=True to minimize")
    return trace(result.trace, ax, kind, variables)


def trace(result: Trace, ax: Axes | None, kind: str = "path", variables: tuple[int, int] = (0, 1)) -> Axes:
    width, records = result.x.shape[1], _records(result)
    if choice("kind", kind, ("path", "values")) == "values":
        x, y, names = (
            np.arange(float(len(result))),
            result.fun - result.fun[records[-1]],
            ("step", "value above the least"),
        )
    elif width == 1:
        x, y, names = result.x[:, 0], result.fun, ("x[0]", "value")
    else:
        i, j = (whole("a variable", k, 0, width - 1) for k in variables)
        x, y, names = result.x[:, i], result.x[:, j], (f"x[{i}]", f"x[{j}]")
    ax = canvas.single(ax)
    entries: Entries = [
        (canvas.scatter(ax, x, y, GUIDE), f"{len(result):,} points tried"),
        (ax.plot(x[records], y[records], ".-", color=BLUE)[0], "best so far"),
        (ax.plot(x[0], y[0], "s", color=DATA)[0], "start"),
    ]
    if kind == "path":
        entries.append((ax.plot(x[records[-1]], y[records[-1]], "*", color=RED, markersize=13)[0], "end"))
    elif np.any(y > 0):
        ax.set_yscale("log", nonpositive="mask")
    canvas.legend(ax, entries)
    canvas.name_axes(ax, *names)
    return ax


def animate(
    result: Trace, curve: Callable[[Floats, Floats], Any], x: Any, y: Any, frames: int | None
) -> FuncAnimation:
    x, y = column(x, "x"), column(y, "y")
    check_lengths(["x", "y"], [x, y])
    steps, records = np.arange(len(result)), _records(result)
    if frames is not None and whole("frames", frames, 2, 1e9) < len(steps):
        # Most of the movement comes early, so the frames thin out as the search goes on.
        steps = np.arange(frames) + ((len(steps) - frames) * np.linspace(0, 1, int(frames)) ** 4).astype(
            np.intp
        )
    grid = np.linspace(*canvas.bulk(x), 200)
    ax = canvas.single(None)
    points = canvas.scatter(ax, x, y)
    ax.autoscale_view()
    ax.autoscale(False)
    (tried,), (best,) = ax.plot([], [], color=RED, linewidth=1), ax.plot([], [], color=BLUE, linewidth=2)
    canvas.legend(ax, [(points, "data"), (tried, "tried"), (best, "best so far")], "upper left")
    canvas.name_axes(ax, "x", "y")

    def show(step: int) -> list[Artist]:
        record = records[np.searchsorted(records, step, "right") - 1]
        for line, at in ((tried, step), (best, record)):
            line.set_data(grid, np.broadcast_to(curve(grid, result.x[at]), grid.shape))
        ax.set_title(
            f"Step {step + 1} of {len(result)}: {result.fun[step]:.6g}, best {result.fun[record]:.6g}"
        )
        return [tried, best]

    assert isinstance(ax.figure, Figure)
    return FuncAnimation(ax.figure, show, steps.astype(int).tolist(), interval=150)
