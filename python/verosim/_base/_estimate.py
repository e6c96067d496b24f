"""A figure with its error."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Self

from verosim import _core
from verosim._base._result import Report, Result, cell, precise
from verosim._base._run import choice


class Interval(tuple[float, float]):
    """A pair of ends, which knows the `method` that gave them.

    That is "exact", "calibrated", "t", "profile" (chi-squared), "sandwich" or "wald", and "simulated" for
    a classifier's rates. If a small sample called for a calibration that could not be made, `note` says why.

    >>> ends = vs.fit(vs.Normal(), [4.1, 5.2, 4.8, 5.9]).confint()["mu"]
    >>> np.round(ends, 2), ends.method
    (array([3.8, 6.2]), 'exact')
    """

    __module__ = "verosim"

    method: str
    note: str | None

    @classmethod
    def of(cls, ends: Iterable[float], method: str, note: str | None = None) -> Self:
        """An interval with these ends.

        >>> vs.Interval.of([1.0, 2.0], "wald")
        (1.0, 2.0)
        """
        interval = tuple.__new__(cls, ends)
        interval.method, interval.note = method, note
        return interval


def tails(level: float, side: str) -> tuple[float, float]:
    """The chances that the truth is below an interval, and above it."""
    _core.reach(level)
    share = {"both": 0.5, "lower": 1.0, "upper": 0.0}[choice("side", side, ("both", "lower", "upper"))]
    return share * (1 - level), (1 - share) * (1 - level)


class Estimate(Result):
    """A `value` with its standard `error`.

    >>> fit = vs.fit(vs.Normal(), [1.0, 2.0, 3.0, 6.0])
    >>> fit.derive(vs.Param("sigma") / vs.Param("mu"))
    0.62361 ± 0.294
    """

    _fields: tuple[str, ...] = ("value", "error")
    # The values that the figure can have, and the name of the method of `_two_sided`.
    _range, _method = (-math.inf, math.inf), "wald"

    def __init__(self, value: float, error: float) -> None:
        self.value, self.error = value, error

    def interval(self, level: float = 0.95, side: str = "both") -> Interval:
        """A confidence interval. With `side="lower"` it is `(bound, inf)`, and with `"upper"` it is
        `(-inf, bound)`, clipped to the figure's range.

        >>> np.round(vs.Estimate(10.0, 1.0).interval(), 2)
        array([ 8.04, 11.96])
        """
        below, above = tails(level, side)
        # A bound is an end of the interval that has its tail on both sides.
        inner = level if side == "both" else 2 * level - 1
        ends = self._two_sided(max(abs(inner), 1e-12))[:: 1 if inner >= 0 else -1]
        least, most = self._range
        low, high = (least if end < least else most if end > most else end for end in ends)
        return Interval.of((low if below else least, high if above else most), self._method)

    def _two_sided(self, level: float) -> tuple[float, ...]:
        reach = _core.reach(level) * self.error
        return self.value - reach, self.value + reach

    def __float__(self) -> float:
        return self.value

    def _report(self) -> Report:
        return Report(f"{precise(self.value, self.error)} ± {cell(self.error, 3)}")
