"""Figures that follow from a fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from verosim import _core
from verosim._base._errors import DataError, FitError, ModelError
from verosim._base._estimate import Estimate, Interval, tails
from verosim._fits._questions import FigureLimits
from verosim._models._expression import number
from verosim._models._model import ModelSpec

if TYPE_CHECKING:
    from verosim._fits._fit import Fit


class Derived(Estimate):
    """A figure whose interval is the one that it would have as a parameter of its fit."""

    def __init__(
        self, value: float, error: float, fit: Fit, figures: Sequence[Callable[[], _core.Figure]]
    ) -> None:
        super().__init__(value, error)
        self._fit, self._figures = fit, figures

    def interval(self, level: float = 0.95, side: str = "both", method: str = "auto") -> Interval:
        """A confidence interval or, with `side` "lower" or "upper", a bound. `method` is as for `confint`.

        >>> life = vs.fit(vs.Exponential(), [1.0, 2.0, 3.0, 6.0]).derive(1 / vs.Param("rate"))
        >>> np.round(life.interval(side="lower"), 2), np.round(life.interval(method="wald"), 2)
        (array([1.55,  inf]), array([0.06, 5.94]))
        """
        chances, is_calibrated = tails(level, side), self._fit._is_calibrated(method)
        if method == "wald":
            return super().interval(level, side)
        if lack := self._fit._lack():
            return self._without_profile(level, side, f"Not calibrated: {lack}.")
        question = FigureLimits([figure() for figure in self._figures], chances, is_calibrated)
        try:
            (ends,), (grounds,) = self._fit._ask(question, (None, None, None))
        except (FitError, ModelError) as error:
            if not math.isfinite(self.error):
                raise
            return self._without_profile(level, side, f"There is no profile: {error}.")
        return Interval.of(ends, *grounds)

    def _without_profile(self, level: float, side: str, note: str) -> Interval:
        return Interval.of(super().interval(level, side), "wald", note)


def _covariates(law: ModelSpec, given: Any) -> list[float]:
    names, given = law._columns[law._modelled :], {} if given is None else given
    if not isinstance(given, Mapping):
        raise TypeError(f"given is a {type(given).__name__}; it must be a dict from covariates to values")
    if missing := [name for name in names if name not in given]:
        raise DataError(f"the model depends on column {missing[0]!r}; pass its value in given=")

    def read(name: str) -> float:
        if law._levels(law._columns.index(name)) is None:
            return number(given[name], f"given {name!r}")
        return float(law._covariates({name: [given[name]]}, [name])[0][0])

    values = list(map(read, names))
    for name, value in zip(names, values, strict=True):
        if not math.isfinite(value):
            raise DataError(f"given {name!r} is {value}; it must be finite")
    return values


def limits(low: Any, high: Any) -> tuple[float, float]:
    """The limits of a specification, of which one may be open."""
    ends = (
        -math.inf if low is None else number(low, "low"),
        math.inf if high is None else number(high, "high"),
    )
    if not ends[0] <= ends[1] or not any(map(math.isfinite, ends)):
        raise ValueError(f"low is {low!r} and high is {high!r}; give one or both, with low the less")
    return ends


def summary(
    fit: Fit, law: ModelSpec, estimates: _core.Estimates, kinds: list[str], numbers: Any, given: Any
) -> Derived:
    """The least of some summaries of a model."""
    covariates = _covariates(law, given)
    figures = [partial(_core.summary_figure, law, estimates, kind, numbers, covariates) for kind in kinds]
    value, error, ends = min(figure().estimate(law, estimates) for figure in figures)
    derived = Derived(value, error, fit, figures)
    derived._range = ends[0], ends[1]
    return derived
