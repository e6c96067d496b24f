"""Goodness of fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from verosim import _core
from verosim._errors import DataError
from verosim._fitting import Source
from verosim._observed import Column, Observed
from verosim._result import Report, Result, cell
from verosim._run import Options
from verosim._toys import design_like, plan

MAX_ROWS = 100_000_000
DEPENDENCE = "dependence"


class Goodness(Result):
    """Tests of a fit against toys that were refitted. `statistics` and `pvalues` have an entry for each
    column's shape and one for "dependence", and `pvalue` is for all of them together.

    >>> x = vs.Normal(0, 1).sample(300, seed=1)
    >>> apart = vs.Model(a=vs.Normal(), b=vs.Normal())
    >>> linked = {"a": x, "b": x + vs.Normal(0, 1).sample(300, seed=2)}
    >>> vs.fit(apart, linked).goodness(999, seed=1).pvalues["dependence"]
    0.001
    """

    _fields = ("pvalue", "pvalues", "statistics", "toys", "failed", "seed")

    def __init__(
        self, names: list[str], figures: tuple[list[float], list[float], float, int], asked: int, seed: int
    ) -> None:
        statistics, pvalues, self.pvalue, self.toys = figures
        names = [*names, DEPENDENCE + "_" * (DEPENDENCE in names)]
        self.statistics, self.pvalues = (
            dict(zip(names, values, strict=False)) for values in (statistics, pvalues)
        )
        self.failed, self.seed = asked - self.toys, seed

    def _report(self) -> Report:
        rows = [
            [name, cell(value, 4), cell(self.pvalues[name], 3)] for name, value in self.statistics.items()
        ]
        rows += [["all together", "", cell(self.pvalue, 3)]] * (len(rows) > 1)
        notes = [f"{self.failed:,} toys had no fit, and are left out."] * bool(self.failed)
        return Report(f"Goodness of fit, by {self.toys:,} toys", ["", "statistic", "p-value"], rows, notes)


def _repeated(observed: Observed) -> Observed:
    """The data with each counted row written out."""
    if observed.counts is None:
        return observed
    times = np.nan_to_num(observed.counts).astype(np.intp)
    if times.sum() > MAX_ROWS:
        raise DataError(
            f"the counts add up to {times.sum():,}, and goodness takes {MAX_ROWS:,}; use a Histogram"
        )
    columns: list[Column] = [
        (c[0], c[1].repeat(times), c[2].repeat(times)) if isinstance(c, tuple) else c.repeat(times)
        for c in observed.columns
    ]
    return Observed(columns, drop_missing=observed.drop_missing)


def goodness(fit: Source, count: int, seed: int, censor: Any, options: Options) -> Goodness:
    design, law = design_like([fit], censor), fit.law
    figures = _core.goodness(design, (*plan(fit)[:2], False), _repeated(fit.observed), count, seed, options)
    return Goodness([name or "shape" for name in law._columns[: law._modelled]], figures, count, seed)
