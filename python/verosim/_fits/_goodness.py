"""Goodness of fit."""

from __future__ import annotations

from typing import Any

from verosim import _core
from verosim._base._result import Report, Result, cell
from verosim._base._run import Options
from verosim._fits._source import Source
from verosim._fits._study import censoring_limits, plan


class Goodness(Result):
    """Tests of a fit against toys that were refitted. `statistics` and `pvalues` have an entry for each
    column's shape and one for "dependence". Where the fit is not free to match them, they also have a
    column's "spread" (its mean squared normal score, which should be near 1) and an extended mixture's
    "total"; and one for any "constraints". `pvalue` is for all of them together.

    >>> x = vs.Normal(0, 1).sample(300, seed=1)
    >>> apart = vs.Model(a=vs.Normal(), b=vs.Normal())
    >>> linked = {"a": x, "b": x + vs.Normal(0, 1).sample(300, seed=2)}
    >>> vs.fit(apart, linked).goodness(999, seed=1).pvalues["dependence"]
    0.001
    """

    _fields = ("pvalue", "pvalues", "statistics", "toys", "failed", "seed")

    def __init__(
        self, figures: tuple[list[tuple[str, float, float]], float, int, float], asked: int, seed: int
    ) -> None:
        tests, self.pvalue, self.toys, self._extrapolated = figures
        self.statistics = {name: statistic for name, statistic, _ in tests}
        self.pvalues = {name: pvalue for name, _, pvalue in tests}
        self.failed, self.seed = asked - self.toys, seed

    def _report(self) -> Report:
        rows = [
            [name, cell(value, 4), cell(self.pvalues[name], 3)] for name, value in self.statistics.items()
        ]
        rows += [["all together", "", cell(self.pvalue, 3)]] * (len(rows) > 1)
        notes = [f"{self.failed:,} toys had no fit, and are left out."] * bool(self.failed)
        return Report(f"Goodness of fit, by {self.toys:,} toys", ["", "statistic", "p-value"], rows, notes)


def goodness(fit: Source, count: int, seed: int, censor: Any, options: Options) -> Goodness:
    limits = censoring_limits(fit.law, censor, fit.observed.pandas_index)
    return Goodness(_core.goodness(fit, plan(fit), limits, count, seed, options), count, seed)
