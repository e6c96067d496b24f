"""What the core is asked of a fit, and told of one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from verosim._fits._source import Source

if TYPE_CHECKING:
    from verosim import _core


class Limits(NamedTuple):
    parameters: list[int]
    # The chances that the truth is below the lower end, and above the upper.
    tails: tuple[float, float]
    is_calibrated: bool


class FigureLimits(NamedTuple):
    # One, or two of which the least is meant.
    figures: list[_core.Figure]
    tails: tuple[float, float]
    is_calibrated: bool


class Curve(NamedTuple):
    parameter: int
    points: int
    values: list[float] | None


class Region(NamedTuple):
    pair: tuple[int, int]
    level: float
    points: int
    is_calibrated: bool


Question: TypeAlias = Limits | FigureLimits | Curve | Region
# Rows of numbers; and each interval's or region's method, with why it could not be calibrated.
Answer: TypeAlias = tuple[list[list[float]], list[tuple[str, str | None]]]


class Party(NamedTuple):
    """A fit as one side of a test. It has at most one of the last three fields."""

    dof: int
    loglik: float
    names: list[str]
    at_bound: list[str]
    group_sds: Sequence[str] = ()
    inflation: Sequence[float] = ()
    model: Source | None = None
    function: tuple[Any, _core.Estimates] | None = None
    regression: tuple[Any, ...] | None = None
