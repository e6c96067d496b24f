"""A figure with its error."""

from __future__ import annotations

from verosim import _core
from verosim._base._result import Report, Result, cell, precise


class Estimate(Result):
    """A `value` with its standard `error`.

    >>> fit = vs.fit(vs.Normal(), [1.0, 2.0, 3.0, 6.0])
    >>> fit.derive(vs.Param("sigma") / vs.Param("mu"))
    0.62361 ± 0.294
    """

    _fields: tuple[str, ...] = ("value", "error")

    def __init__(self, value: float, error: float) -> None:
        self.value, self.error = value, error

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A two-sided confidence interval.

        >>> np.round(vs.Estimate(10.0, 1.0).interval(), 2)
        array([ 8.04, 11.96])
        """
        reach = _core.reach(level) * self.error
        return self.value - reach, self.value + reach

    def __float__(self) -> float:
        return self.value

    def _report(self) -> Report:
        return Report(f"{precise(self.value, self.error)} ± {cell(self.error, 3)}")
