"""A control chart of a classifier's log ratio."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from verosim import _core
from verosim._base._errors import DataError
from verosim._base._estimate import Estimate
from verosim._base._result import Plottable, Report, cell
from verosim._data._tables import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Chart(Plottable):
    """Page's CUSUM: the sum of each row's log ratio, bad over good, which never falls below 0.

    It raises an alarm above `threshold`. A good process runs `run_length` rows or more between false alarms,
    and a bad one is caught after `delay` rows, both on average. `sources` says of the threshold and the delay
    whether each is the "model"'s or the cross-validated "count". If it is `guarded`, a row beyond the guard
    raises an alarm at once.

    >>> chart = vs.Classifier(vs.Normal(0, 1), vs.Normal(2, 1)).monitor(1000, seed=1)
    >>> chart.alarms([0.1, -0.4, 2.2, 1.9, 2.6, 0.3])
    array([4])
    """

    _fields = ("run_length", "threshold", "delay", "guarded", "sources", "trust", "seed")

    def __init__(
        self,
        readings: Callable[[Any, str, str, int | None], Floats],
        run_length: float,
        figures: tuple[float, list[float], bool, list[bool]],
        has_rows: bool,
        seed: int,
    ) -> None:
        self.threshold, (delay, error), self.guarded, is_counted = figures
        self._readings, self.run_length, self.delay, self.seed = (
            readings,
            run_length,
            Estimate(delay, error),
            seed,
        )
        names = zip(("threshold", "delay"), is_counted, strict=True)
        self.sources = {name: "count" if own else "model" for name, own in names}
        self.trust = "data" if has_rows else "model"

    def sums(self, data: Any, missing: str = "raise", *, threads: int | None = None) -> Floats:
        """The chart's sum after each row. It starts again from 0 after an alarm.

        >>> vs.Classifier(vs.Normal(0, 1), vs.Normal(2, 1)).monitor(1000, seed=1).sums([0.0, 2.0, 1.5, 0.0])
        array([0., 2., 3., 1.])
        """
        scores = self._readings(data, "score" if self.guarded else "ratio", missing, threads)
        if scores.ndim != 1:
            raise DataError(f"the data has shape {scores.shape}; a chart needs one run of rows, in order")
        return _core.cusum(scores, self.threshold)

    def alarms(self, data: Any, missing: str = "raise", *, threads: int | None = None) -> NDArray[np.intp]:
        """The positions of the rows that raise an alarm. One that has no ratio does so at once.

        >>> vs.Classifier(vs.Normal(0, 1), vs.Normal(2, 1)).monitor(1000, seed=1).alarms([2.5] * 5)
        array([1, 3])
        """
        return np.flatnonzero(self.sums(data, missing, threads=threads) > self.threshold)

    def plot(self, data: Any, ax: Axes | None = None, **options: Any) -> Axes:  # type: ignore[override]
        """Draws the sums of these rows, with the threshold and the alarms.

        >>> vs.Classifier(vs.Normal(0, 1), vs.Normal(2, 1)).monitor(1000, seed=1).plot([0.0, 2.0]).has_data()
        True
        """
        return super().plot(ax, data=data, **options)

    def _report(self) -> Report:
        is_caught = math.isfinite(self.delay.value)
        rows = [
            ["threshold", cell(self.threshold, 4)],
            ["delay", f"{cell(self.delay.value, 4)} ± {cell(self.delay.error, 2)}" if is_caught else "never"],
        ]
        notes = []
        if self.trust == "model":
            notes.append("The figures are the models' alone: no labelled rows have checked them.")
        if self.sources["threshold"] == "count":
            notes.append(
                "The cross-validated good rows need a higher threshold than the model, so it is theirs."
            )
        if self.sources["delay"] == "count":
            notes.append("The labelled bad rows contradict the model, so the delay is theirs.")
        if self.threshold == 0:
            notes.append(
                "Any row that favours the bad class is an alarm, and false ones are rarer than asked."
            )
        return Report(f"CUSUM chart with a false alarm every {self.run_length:,.6g} rows", (), rows, notes)
