"""Cumulative and Q-Q plots, which need no bins."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from verosim._base._errors import DataError, ModelError
from verosim._data._tables import Floats
from verosim._models._families import Normal
from verosim._models._model import Distribution
from verosim._plot import _canvas as canvas
from verosim._plot._canvas import BLUE, DATA, RED, Entries
from verosim._plot._marginal import Marginal
from verosim._plot._sample import Sample

STANDARD = Normal(0, 1)


def cumulative(law: Marginal, sample: Sample) -> tuple[Floats, Floats]:
    """The data's cumulative shares. A histogram's are placed within the model's share of its range."""
    values, shares = sample.cumulative()
    if sample.edges is None:
        return values, shares
    start, stop = law.below(sample.edges[[0, -1]], {}, sample.weights)
    is_inner = values < sample.edges[-1]
    values = np.where(is_inner, np.ceil(values) - 1, np.floor(values)) if law.is_discrete else values
    return values, start + shares * (stop - start)


def cdf(ax: Axes, law: Marginal, sample: Sample) -> None:
    if law.depends and sample.is_censored:
        raise ModelError('censored values that depend on other columns have no one cdf; use kind="qq"')
    values, shares = cumulative(law, sample)
    limits = np.concatenate([sample.low, sample.high])
    low, high = canvas.bulk(limits)
    x = np.linspace(low - 0.05 * (high - low), high, 600)
    is_open = np.isposinf(sample.high)
    if sample.edges is None and np.all((sample.low == sample.high) | is_open):
        steps = np.concatenate([[min([x[0], *values[:1]])], values, [max([high, *values[-1:]])]])
        heights = np.concatenate([[0], shares, shares[-1:] if len(shares) else [0]])
        name = "data (Kaplan-Meier)" if sample.is_censored else "data"
        entries: Entries = [(ax.step(steps, heights, where="post", color=DATA, linewidth=1.2)[0], name)]
        if sample.is_censored:
            left = np.unique(sample.low[is_open])
            left = left[canvas.thinned(len(left), 200)]
            ticks = ax.plot(
                left, heights[np.searchsorted(values, left, "right")], "|", color=RED, markersize=9
            )
            entries.append((ticks[0], f"censored ({sample.weights[is_open].sum():,.6g})"))
    else:
        name = "data (Turnbull)" if sample.is_censored else "data"
        entries = [(canvas.scatter(ax, values, shares), name)]
    curve = law.averaged(law.cdf, x, sample.given, sample.weights)
    entries.append((ax.plot(x, curve, color=BLUE, linewidth=2, zorder=1)[0], "fit"))
    ax.set_xlim(x[0], high + 0.03 * (high - low))
    canvas.legend(ax, entries, "upper left")
    canvas.name_axes(ax, law.name or "value", "share at or below")


def scores(law: Marginal, sample: Sample) -> Sample:
    """Each row's place in its own law, on the standard normal's scale. A count's is drawn within its step."""
    high = law.cdf(sample.high, sample.given)
    is_exact = sample.low == sample.high
    if law.is_discrete:
        low = law.cdf(sample.low - is_exact, sample.given)
        drawn = np.random.default_rng(0).uniform(low, np.maximum(low, high))
        low, high = np.where(is_exact, drawn, low), np.where(is_exact, drawn, high)
    else:
        low = law.cdf(sample.low, sample.given) if sample.is_censored else high
    # An exact value whose tail rounds to nothing stays in the picture, at about eight sigma.
    low, high = (
        STANDARD.ppf(np.where(is_exact, u.clip(1e-16, 1 - 1e-16), u.clip(0, 1))) for u in (low, high)
    )
    return sample._replace(low=low, high=high)


def model_qq(ax: Axes, law: Marginal, sample: Sample) -> None:
    name = law.name or "value"
    if law.depends:
        own = scores(law, sample)
        qq(ax, STANDARD, *own.cumulative(), own)
        canvas.name_axes(ax, "normal quantile", f"{name}, as a normal score")
    else:
        qq(ax, law.law, *cumulative(law, sample), sample)
        canvas.name_axes(ax, "quantile of the fit", name)


def plotting_positions(values: Floats, shares: Floats, sample: Sample) -> tuple[Floats, Floats]:
    """The points to draw, from cumulative `shares`. An exact value stands in the middle of its step."""
    if sample.edges is None and np.any(sample.low == sample.high):
        shares = shares - np.diff(shares, prepend=0) / 2
    inside = (shares > 1e-12) & (shares < 1 - 1e-12)
    values, shares = values[inside], shares[inside]
    if len(values) > canvas.MAX_MARKERS:
        # Even steps on the normal scale keep every point of the tails.
        ends = STANDARD.ppf([0.5 / len(values), 1 - 0.5 / len(values)])
        rows = np.unique((STANDARD.cdf(np.linspace(ends[0], ends[1], 1500)) * len(values)).astype(np.intp))
        values, shares = values[rows], shares[rows]
    return values, shares


def qq(ax: Axes, law: Distribution, values: Floats, shares: Floats, sample: Sample) -> None:
    """Values against the quantiles of `law` at their cumulative `shares`."""
    values, shares = plotting_positions(values, shares, sample)
    if not len(values):
        raise DataError('the data fix no quantile, so there is no Q-Q plot; use kind="cdf"')
    expected = law.ppf(shares)
    entries: Entries = [(canvas.scatter(ax, expected, values), "data")]
    ends = expected[[0, -1]]
    entries.append((ax.plot(ends, ends, color=BLUE, linewidth=1.5, zorder=1)[0], "fit"))
    if not sample.is_censored and sample.edges is None:
        # The logit of an ordered uniform value has a variance of about 1 / (n p (1 - p)).
        spread = np.exp(1.96 / np.sqrt((sample.size * shares * (1 - shares)).clip(0.5)))
        low, high = (law.ppf(shares / (shares + (1 - shares) * odds)) for odds in (spread, 1 / spread))
        ax.autoscale_view()
        ax.set_ylim(ax.get_ylim())
        band = ax.fill_between(expected, low, high, color=BLUE, alpha=0.15, linewidth=0)
        entries.append((band, "95% range of each point"))
    canvas.legend(ax, entries, "upper left")
