"""A fitted model over its data."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from verosim._base._errors import DataError, ModelError
from verosim._base._run import choice, whole
from verosim._data._observed import Observed
from verosim._data._tables import Floats, label
from verosim._data._tables import column as as_column
from verosim._fits._fitting import ModelFit
from verosim._models._model import ModelSpec
from verosim._models._simultaneous import Simultaneous
from verosim._plot import _canvas as canvas
from verosim._plot import _levels
from verosim._plot._canvas import BLUE, COLOURS, DATA, GUIDE, RED, Entries
from verosim._plot._marginal import Marginal
from verosim._plot._probability import probability
from verosim._plot._quantiles import cdf, model_qq, scores
from verosim._plot._sample import Sample

# The factor by which a logarithmic axis reaches beyond what it shows.
LOG_MARGIN = 3.0
# How far below its peak such an axis follows a model that has no data.
LOG_DEPTH = 1e-6
NEEDS_DATA = "this plot needs the data, and a fit is saved without them; pass data="


def fit(
    result: ModelFit,
    ax: Axes | None,
    kind: str | None = None,
    column: str | None = None,
    x: str | None = None,
    data: Any = None,
    bins: Any = None,
    pulls: bool = True,
    log: bool = False,
) -> Axes:
    if kind is not None:
        choice("kind", kind, ("histogram", "cdf", "curve", "qq", "probability"))
    whole_model = result.model
    rows = result._observed if data is None else whole_model._observe(data)

    def paint(ax: Axes, path: str) -> None:
        model, observed, name = _part(whole_model, rows, path)
        law = Marginal(Marginal.of(model, name).law, path)
        if (levels := law.law._levels(0)) is not None:
            if kind not in (None, "histogram") or x is not None or bins is not None:
                raise ModelError(f"{label(name or None)} has levels, so only their counts can be plotted")
            if observed is None and law.depends:
                raise DataError(NEEDS_DATA)
            least = _least(_levels.fitted(ax, law, levels, observed and Sample.of(model, observed, name)))
        elif observed is None:
            if law.depends or kind is not None:
                raise DataError(NEEDS_DATA)
            least = _alone(ax, law)
        else:
            sample = Sample.of(model, observed, name)
            if not sample.weights.sum() > 0:
                raise DataError(f"{label(name or None)} has no rows to plot")
            law = law if sample.edges is None else law.within(sample.edges)
            own, has_pulls = kind or _default(law, sample, x), pulls and ax.get_subplotspec() is not None
            if own == "histogram":
                least = _histogram(ax, law, sample, bins, has_pulls, data is None)
            elif own == "curve":
                _curve(ax, law, sample, x or law.predictor, has_pulls)
                least = _least(sample.low, sample.high)
            elif own == "cdf":
                cdf(ax, law, sample)
                least = 1 / sample.size
            elif own == "probability":
                if log:
                    raise ValueError("a probability plot has scales of its own; leave out log=True")
                has_band = result._observed is not None and len(whole_model._columns) == 1
                probability(ax, law, sample, result if has_band else None)
                return
            else:
                model_qq(ax, law, sample)
                least = _least(sample.low, sample.high)
        if log:
            _make_logarithmic(ax, least)

    return canvas.panels(
        ax, canvas.chosen(column, whole_model._columns[: whole_model._modelled], "column"), paint
    )


def _part(model: ModelSpec, observed: Observed | None, path: str) -> tuple[ModelSpec, Observed | None, str]:
    """The model and the rows that a column belongs to, and its name there."""
    if not isinstance(model, Simultaneous):
        return model, observed, path
    part, _, name = path.partition(".")
    return model.parts[part], observed and model._split(observed)[part], name


def _default(law: Marginal, sample: Sample, x: str | None) -> str:
    if x or law.predictor:
        return "curve"
    return ("qq" if law.depends else "cdf") if sample.is_censored else "histogram"


def _least(*heights: Any) -> float:
    """The least that a logarithmic axis can show; inf if it can show none."""
    return float(min(np.min(own, where=own > 0, initial=np.inf) for own in heights))


def _make_logarithmic(ax: Axes, least: float) -> None:
    """Ends the axis just below `least`, since a model's tails go down without end."""
    if least == np.inf:
        raise DataError("log=True needs a positive value to show, and there is none")
    top = max(ax.get_ylim()[1], least)
    ax.set_ylim(least / LOG_MARGIN, top * LOG_MARGIN)
    ax.set_yscale("log")


def _alone(ax: Axes, law: Marginal) -> float:
    """Returns the least height worth showing."""
    edges = canvas.bin_edges(law.law.ppf(np.linspace(0.001, 0.999, 3000)), law.is_discrete)
    canvas.legend(ax, _expectation(ax, law, edges, 1 / np.diff(edges), {}, np.ones(1)))
    canvas.name_axes(ax, law.name or "value", "probability" if law.is_discrete else "density")
    ax.set_ylim(bottom=0)
    heights = np.diff(law.below(edges, {}, np.ones(1))) / np.diff(edges)
    return max(_least(heights), LOG_DEPTH * float(heights.max()))


def _expectation(
    ax: Axes, law: Marginal, edges: Floats, scale: Floats, given: dict[str, Floats], weights: Floats
) -> Entries:
    """The model and its components, at the height of each bin's probability times `scale`."""
    parts, entries = law.components()[0], Entries()
    for i, (name, share, own) in enumerate(
        [("fit", 1.0, law), *parts[: 2 * len(COLOURS)] * (len(parts) > 1)]
    ):
        style: dict[str, Any] = {"color": COLOURS[i % len(COLOURS)], "linewidth": 1.4 if i else 2}
        style |= {"linestyle": "--" if i else "-", "zorder": 2 if i else 2.1}
        if law.is_discrete:
            heights = share * scale * np.diff(own.below(edges, given, weights))
            entries.append((ax.stairs(heights, edges, baseline=None, **style), name))
        else:
            x = np.linspace(edges[0], edges[-1], 801)[1:-1]
            heights = share * scale[0] * (edges[1] - edges[0]) * own.averaged(own.pdf, x, given, weights)
            entries.append((ax.plot(x, heights, **style)[0], name))
    return entries


def _binned(law: Marginal, sample: Sample, bins: Any) -> tuple[Floats, Floats, Floats]:
    """Edges, and each bin's sum of weights and its variance."""
    if sample.is_censored:
        raise DataError('censored values have no histogram; use kind="cdf" or kind="qq"')
    if sample.edges is not None:
        if bins is not None:
            raise ValueError("the data is a Histogram, which has its own bins; leave bins out")
        finite = np.isfinite(sample.low) & np.isfinite(sample.high)
        edges, counts = sample.edges[np.isfinite(sample.edges)], sample.weights[finite]
        if not len(counts):
            raise DataError('the Histogram has no bin of finite width; use kind="cdf"')
        return edges, counts, counts
    if np.ndim(bins):
        edges = as_column(bins, "bins")
        if len(edges) < 2 or not (np.isfinite(edges).all() and (np.diff(edges) > 0).all()):
            raise ValueError("bins must be a number of bins, or two or more finite edges in rising order")
    else:
        count = None if bins is None else whole("bins", bins, 1, 10_000)
        edges = canvas.bin_edges(sample.low, law.is_discrete, count)
    counts, squares = (
        np.histogram(sample.low, edges, weights=w)[0] for w in (sample.weights, sample.squares)
    )
    return edges, counts, squares


def _histogram(ax: Axes, law: Marginal, sample: Sample, bins: Any, pulls: bool, is_own: bool) -> float:
    """Returns the least height of a bin that is not empty."""
    edges, counts, squares = _binned(law, sample, bins)
    rows, weights = sample.weights.sum(), (sample.given, sample.weights)
    yields = is_own and law.components()[1]
    total = yields or rows
    if sample.edges is not None and not yields:
        total /= np.diff(law.below(sample.edges[[0, -1]], *weights))[0]
    widths, middles = np.diff(edges), edges[:-1] + np.diff(edges) / 2
    is_even = np.allclose(widths, widths[0], rtol=1e-3, atol=0)
    scale = np.ones(len(widths)) if is_even else 1 / widths

    style: dict[str, Any] = {"fmt": "o", "color": DATA, "markersize": 3.5, "elinewidth": 0.9, "zorder": 3}
    points = ax.errorbar(
        middles, counts * scale, np.sqrt(squares) * scale, None if is_even else widths / 2, **style
    )
    ax.autoscale_view()
    top, outside = ax.get_ylim()[1], rows - counts.sum()
    entries = _expectation(ax, law, edges, total * scale, *weights)
    canvas.legend(
        ax, [(points, f"data ({outside:,.4g} outside)" if outside > 1e-9 * rows else "data"), *entries]
    )
    # A density may rise without limit at the end of its support.
    ax.set_ylim(min(0, (counts * scale).min()), min(ax.get_ylim()[1], 1.5 * top))
    unit = (
        " per unit" if not is_even else "" if law.is_discrete and widths[0] == 1 else f" per {widths[0]:.3g}"
    )
    is_weighted = not np.array_equal(sample.weights, sample.squares)
    canvas.name_axes(ax, law.name or "value", ("weight" if is_weighted else "count") + unit)
    if law.is_discrete:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if pulls:
        expected = total * np.diff(law.below(edges, *weights))
        departures = _pulls(counts, squares, expected, rows / sample.size)
        canvas.below(ax, law.name or "value").stairs(departures, edges, fill=True, color=BLUE, alpha=0.7)
    return _least(counts * scale)


def _pulls(counts: Floats, squares: Floats, expected: Floats, typical: float) -> Floats:
    """The signed root of Poisson's deviance, which stays near normal in bins of few counts.

    Sums of weights are counted in units of their bin's weights, with one `typical` weight added to steady it.
    """
    unit = (squares + typical**2) / (np.abs(counts) + typical)
    with np.errstate(all="ignore"):
        logs = np.where(counts > 0, counts * np.log(counts / expected), 0)
        pulls: Floats = np.sign(counts - expected) * np.sqrt(np.abs(2 * (logs - counts + expected)) / unit)
    pulls[~np.isfinite(pulls)] = np.nan
    return pulls


def _curve(ax: Axes, law: Marginal, sample: Sample, predictor: str | None, pulls: bool) -> None:
    if predictor is None or predictor not in law.depends:
        raise ModelError(
            f"a curve needs as x= one of the columns that {label(law.name or None)} depends on: "
            f"{', '.join(map(repr, law.depends)) or 'there are none'}"
        )
    x = sample.given[predictor]
    held = {name: canvas.median(sample.given[name]) for name in law.depends if name != predictor}
    grid = np.unique(x[np.isfinite(x)])
    # Whole numbers may be trials, which have no law in between.
    if np.any(grid % 1):
        grid = np.linspace(grid[0], grid[-1], 150)
    grid = grid[np.unique(np.linspace(0, len(grid) - 1, 150).round().astype(np.intp))]
    laws = [law.at(held | {predictor: value}) for value in grid]
    low, middle, high = np.transpose([own.ppf([0.025, 0.5, 0.975]) for own in laws])
    if law.is_discrete:
        # The mean of evenly spaced quantiles: a count's median would be a staircase.
        middle = np.array([own.ppf((np.arange(1000) + 0.5) / 1000).mean() for own in laws])
    is_exact, is_above, is_below = (
        sample.low == sample.high,
        np.isposinf(sample.high),
        np.isneginf(sample.low),
    )
    is_between = ~(is_exact | is_above | is_below)
    entries: Entries = [
        (canvas.scatter(ax, x[rows], y[rows], colour, marker), name)
        for rows, y, colour, marker, name in [
            (is_exact, sample.low, DATA, "o", "data"),
            (is_above, sample.low, RED, "^", "known to be higher"),
            (is_below, sample.high, RED, "v", "known to be lower"),
        ]
        if rows.any()
    ]
    if is_between.any():
        rows = np.flatnonzero(is_between)[canvas.thinned(int(is_between.sum()))]
        entries.append(
            (ax.vlines(x[rows], sample.low[rows], sample.high[rows], GUIDE), "known to be between")
        )
    entries.append(
        (ax.plot(grid, middle, color=BLUE, linewidth=2)[0], "mean" if law.is_discrete else "median")
    )
    if not (law.is_discrete and high.max() <= 1):
        entries.append(
            (ax.fill_between(grid, low, high, color=BLUE, alpha=0.15, linewidth=0), "95% of values")
        )
    canvas.legend(ax, entries)
    canvas.name_axes(ax, predictor, law.name or "value", canvas.held_title("The curve is for", held))
    if pulls and not sample.is_censored:
        canvas.scatter(canvas.below(ax, predictor), x, scores(law, sample).low)
