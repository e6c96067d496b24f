"""Curves and surfaces of a likelihood."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from verosim import _core
from verosim._base._errors import ModelError
from verosim._base._result import Plottable, Report, cell
from verosim._base._run import Progress
from verosim._data._tables import Floats, column
from verosim._models._model import ModelSpec, check_law

MAX_GRID = 100_000_000


class Profile(Plottable):
    """`loglik` at each of a parameter's `values`, and `statistic`, twice its drop from the maximum.

    >>> vs.fit(vs.Normal(), [4.1, 5.2, 4.8, 5.9]).profile("mu").values.shape
    (41,)
    """

    _fields = ("name", "values", "loglik", "statistic", "estimate")

    def __init__(self, name: str, values: Floats, statistic: Floats, estimate: float, best: float) -> None:
        self.name, self.values, self.statistic, self.estimate = name, values, statistic, estimate
        self.loglik: Floats = best - statistic / 2

    def _report(self) -> Report:
        rows = list(zip(self.values, self.loglik, self.statistic, strict=True))
        return Report(
            f"Profile of {self.name}", [self.name, "log L", "2 x drop"], rows[:: len(rows) // 11 + 1]
        )


class Contour(Plottable):
    """A closed curve `x`, `y` around the region that holds two parameters at `level`.

    `method` and `note` are as an `Interval`'s.

    >>> vs.fit(vs.Normal(), [4.1, 5.2, 4.8, 5.9]).contour("mu", "sigma").names
    ('mu', 'sigma')
    """

    _fields = ("names", "x", "y", "level", "estimate", "method", "note")

    def __init__(
        self,
        names: tuple[str, str],
        x: Floats,
        y: Floats,
        level: float,
        estimate: tuple[float, float],
        method: str,
        note: str | None,
    ) -> None:
        self.names, self.x, self.y, self.level, self.estimate = names, x, y, level, estimate
        self.method, self.note = method, note

    def _report(self) -> Report:
        sides = zip(self.names, self.estimate, (self.x, self.y), strict=True)
        rows = [[name, value, side.min(), side.max()] for name, value, side in sides]
        title = f"{100 * self.level:g}% confidence region ({self.method})"
        return Report(title, ["", "estimate", "from", "to"], rows, [self.note] if self.note else [])


class Surface(Plottable):
    """`loglik` over a grid, with an axis for each entry of `grids`, and the `best` point on it.

    >>> vs.surface(vs.Binomial(10), [7], {"p": [0.5, 0.7, 0.9]}).best
    {'p': 0.7}
    """

    _fields = ("grids", "loglik", "best")

    def __init__(self, grids: dict[str, Floats], loglik: Floats) -> None:
        self.grids, self.loglik = grids, loglik
        top = np.unravel_index(loglik.argmax(), loglik.shape)
        self.best = {name: float(grid[at]) for (name, grid), at in zip(grids.items(), top, strict=True)}

    def _report(self) -> Report:
        rows = [
            [name, len(grid), grid.min(), grid.max(), self.best[name]] for name, grid in self.grids.items()
        ]
        notes = [f"Highest log L {cell(self.loglik.max(), 8)}"]
        return Report("Likelihood surface", ["", "points", "from", "to", "best"], rows, notes)


def surface(
    model: ModelSpec,
    data: Any,
    grids: Mapping[str, Any],
    *,
    threads: int | None = None,
    progress: Progress = None,
) -> Surface:
    """The log-likelihood over a grid of parameters. Any other free ones are refitted at each point.

    >>> grids = {"mu": [4, 5, 6], "sigma": [0.5, 1.0]}
    >>> vs.surface(vs.Normal(), [4.1, 5.2, 4.8, 5.9], grids).loglik.shape
    (3, 2)
    """
    if not isinstance(grids, Mapping) or not 0 < len(grids) <= 32:
        raise ModelError("the grid must be a dict from one to 32 parameters' names to their values")
    axes = {name: column(values, f"the grid of {name!r}").copy() for name, values in grids.items()}
    points = math.prod(map(len, axes.values()))
    if not 0 < points <= MAX_GRID:
        raise ValueError(f"the grid has {points:,} points; it must have from 1 to {MAX_GRID:,}")
    model = check_law(model, "the model")._written_out(data)
    observed = model._observe(data)
    law = model._adapted(observed, None)
    return Surface(axes, _core.surface(law, observed, list(axes.items()), (threads, None, progress)))
