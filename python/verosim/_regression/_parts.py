"""The results that a regression fit hands out."""

from __future__ import annotations

import itertools
from typing import Any

from verosim._base._estimate import Interval
from verosim._base._result import Report, Result
from verosim._core import regression as core
from verosim._data._tables import Floats
from verosim._fits._derived import Derived

SHOWN_ROWS = 10


class FTest(Result):
    """A linear model against its intercept alone, or against zero if it has none.

    >>> test = vs.regress("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}).f_test
    >>> round(test.statistic, 2), test.df, round(test.pvalue, 3)
    (4.5, (1, 3), 0.124)
    """

    _fields = ("statistic", "df", "pvalue")

    def __init__(self, statistic: float, df: tuple[int, int], pvalue: float) -> None:
        self.statistic, self.df, self.pvalue = statistic, df, pvalue

    def _report(self) -> Report:
        return Report("F test", ("F", "df", "residual df", "p"), [(self.statistic, *self.df, self.pvalue)])


class StudentEstimate(Derived):
    """A figure whose error was itself estimated, on `df` degrees of freedom."""

    def __init__(self, figure: Derived, df: float, is_multilevel: bool) -> None:
        super().__init__(figure.value, figure.error, figure._fit, figure._figures)
        self.df, self._is_multilevel = df, is_multilevel

    def interval(self, level: float = 0.95, side: str = "both", method: str = "auto") -> Interval:
        # A multilevel profile is of the full likelihood, which takes the variances as known.
        if method == "auto" and self._is_multilevel:
            return Interval.of(super().interval(level, side, "wald"), "t")
        return super().interval(level, side, method)

    def _two_sided(self, level: float) -> tuple[float, float]:
        reach = core.reach(level, self.df) * self.error
        return self.value - reach, self.value + reach


class Prediction(Result):
    """Predicted means `value`, and the ends `lower` and `upper` of their intervals: one entry a row.

    >>> fit = vs.regress("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
    >>> fit.predict({"x": [3]}, interval="confidence").lower.round(2)
    array([2.73])
    """

    _fields = ("value", "lower", "upper", "interval", "level")

    def __init__(self, value: Floats, lower: Floats, upper: Floats, interval: str, level: float) -> None:
        self.value, self.lower, self.upper, self.interval, self.level = value, lower, upper, interval, level

    def _report(self) -> Report:
        rows = list(zip(range(SHOWN_ROWS), self.value, self.lower, self.upper, strict=False))
        notes = [f"and {len(self.value) - len(rows):,} more rows"] if len(self.value) > len(rows) else []
        title = f"Predictions with {100 * self.level:g}% {self.interval} intervals"
        return Report(title, ("row", "value", "lower", "upper"), rows, notes)


class GroupEffects(Result):
    """How the groups of one grouping differ.

    `sd` maps each effect's name to its standard deviation between groups; `cov` and `corr` are matrices
    in that order. `effects` maps it to each group's predicted departure from the fixed part, in the order
    of `levels`.

    >>> table = {"batch": list("aabbcc"), "y": [1.0, 2.0, 5.0, 4.0, 8.0, 10.0]}
    >>> batches = vs.regress("y ~ (1 | batch)", table).random["batch"]
    >>> round(batches.sd["Intercept"], 2), batches.levels, batches.effects["Intercept"].round(2)
    (3.71, ['a', 'b', 'c'], array([-3.38, -0.48,  3.86]))
    """

    _fields = ("sd", "cov", "corr", "levels", "effects")

    def __init__(
        self, name: str, terms: list[list[str]], levels: list[Any], figures: tuple[Any, ...]
    ) -> None:
        spreads, self._root, self._singular, self._effects = figures
        self._name, self._terms, self.levels = name, terms, levels
        self.sd: dict[str, float] = dict(zip(itertools.chain(*terms), spreads, strict=True))
        self.effects: dict[str, Floats] = {
            name: self._effects[k :: len(spreads)] for k, name in enumerate(self.sd)
        }
        self.cov, self.corr = (m.reshape(len(spreads), len(spreads)) for m in core.covariance(self._root))

    def _parameters(self) -> dict[str, tuple[float, bool]]:
        """Each standard deviation and correlation by its full name, with whether it is on a bound."""
        found = {f"{self._name}.{name}.sd": (sd, sd == 0) for name, sd in self.sd.items()}
        place = {name: k for k, name in enumerate(self.sd)}
        for term, singular in zip(self._terms, self._singular, strict=True):
            for a, b in itertools.combinations(term, 2):
                found[f"{self._name}.{a}:{b}.corr"] = (float(self.corr[place[a], place[b]]), singular)
        return found

    def _report(self) -> Report:
        rows = [(name, value) for name, (value, _) in self._parameters().items()]
        return Report(f"Variation between {len(self.levels):,} levels of {self._name}", (), rows)
