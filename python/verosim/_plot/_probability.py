"""Probability plots: the share that has failed, on paper that makes the fit a straight line."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from verosim._base._errors import DataError, ModelError
from verosim._data._tables import Floats
from verosim._fits._fitting import ModelFit
from verosim._models._model import Distribution
from verosim._plot import _canvas as canvas
from verosim._plot._canvas import BLUE, RED, Entries
from verosim._plot._marginal import Marginal
from verosim._plot._quantiles import STANDARD, cumulative, plotting_positions, scores
from verosim._plot._sample import Sample

# In percent, the most wanted first.
TICKS = (50, 10, 90, 1, 99, 0.1, 99.9, 0.01, 99.99, 0.001, 99.999, 5, 20, 2, 70, 30, 95, 0.5, 0.2, 80)
# The least gap between two ticks, as a share of the axis.
TICK_GAP = 0.06
BAND_POINTS = 15


def probability(ax: Axes, law: Marginal, sample: Sample, fit: ModelFit | None) -> None:
    """`fit` gives the band, by the intervals of its quantiles."""
    name = law.name or "value"
    if law.is_discrete:
        raise ModelError('a probability plot is for continuous values; use kind="qq" or "cdf"')
    if law.depends:
        sample, law, name = scores(law, sample), Marginal(STANDARD, ""), f"{name}, as a normal score"
    values, shares = plotting_positions(*cumulative(law, sample), sample)
    if not len(values):
        raise DataError('the data fix no quantile, so there is no probability plot; use kind="cdf"')
    # The paper reaches a little beyond the outermost points.
    ends = STANDARD.ppf(shares[[0, -1]].clip(1e-9, 1 - 1e-9))
    grid = STANDARD.cdf(np.linspace(min(ends[0], -1) - 0.4, max(ends[1], 0) + 0.4, BAND_POINTS))
    _rule_paper(ax, law.law, grid[[0, -1]])

    entries: Entries = [
        (canvas.scatter(ax, values, 100 * shares), "failed" if sample.is_censored else "data")
    ]
    entries.append((ax.plot(law.law.ppf(grid), 100 * grid, color=BLUE, linewidth=1.5, zorder=1)[0], "fit"))
    survivors = np.unique(sample.low[np.isposinf(sample.high) & np.isfinite(sample.low)])
    if sample.edges is None and len(survivors):
        shown = survivors[canvas.thinned(len(survivors), 200)]
        foot = ax.plot(shown, np.full(len(shown), 0.02), "|", color=RED, transform=ax.get_xaxis_transform())
        entries.append((foot[0], f"survived ({sample.weights[np.isposinf(sample.high)].sum():,.6g})"))
    if fit is not None and fit.params:
        ax.autoscale_view()
        left, right = ax.set_xlim(ax.get_xlim())
        # An open end runs off the paper.
        low, high = np.clip([fit.quantile(p).interval() for p in grid], *_beyond(ax, left, right)).T
        band = ax.fill_betweenx(100 * grid, low, high, color=BLUE, alpha=0.15, linewidth=0)
        entries.append((band, "95% interval of each quantile"))
    if ax.get_xscale() == "log":
        _tick_lives(ax)
    ax.grid(alpha=0.3)
    canvas.legend(ax, entries, "upper left")
    canvas.name_axes(ax, name, "percent at or below")


def _tick_lives(ax: Axes) -> None:
    """Plain numbers, since matplotlib's powers of ten run into each other over a decade or two."""
    left, right = ax.get_xlim()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if right < 1e3 * left else (1,)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())


def _beyond(ax: Axes, left: float, right: float) -> tuple[float, float]:
    """Places as far outside the axes again as they are wide."""
    if ax.get_xscale() == "log":
        return left * left / right, right * right / left
    return 2 * left - right, 2 * right - left


def _rule_paper(ax: Axes, law: Distribution, ends: Floats) -> None:
    """Scales the percentages as the law's quantiles, or for a positive law as their logarithms."""
    is_log = bool(law.ppf(0.0) == 0 and law.ppf(1.0) == np.inf)

    def height(percents: Floats) -> Floats:
        quantiles = law.ppf(np.nan_to_num(np.ravel(percents) / 100, nan=0.5).clip(1e-12, 1 - 1e-12))
        return np.reshape(np.log(quantiles.clip(1e-300)) if is_log else quantiles, np.shape(percents))

    def percent(heights: Floats) -> Floats:
        values = np.nan_to_num(np.ravel(heights))
        return np.reshape(
            100 * law.cdf(np.exp(values.clip(-700, 700)) if is_log else values), np.shape(heights)
        )

    ax.set_xscale("log" if is_log else "linear")
    ax.set_yscale("function", functions=(height, percent))
    (bottom, top), places = height(100 * ends), dict[float, float]()
    for tick, place in zip(TICKS, height(np.array(TICKS, float)), strict=True):
        if bottom <= place <= top and all(
            abs(place - y) > TICK_GAP * (top - bottom) for y in places.values()
        ):
            places[tick] = place
    ax.set_yticks(sorted(places), [f"{tick:g}" for tick in sorted(places)])
    ax.set_ylim(*(100 * ends))
