"""Batches of fits, and likelihood-ratio tests."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from verosim import _core
from verosim._base._errors import DataError
from verosim._base._run import choice
from verosim._fits._batch import Fits
from verosim._inference._ratio import RatioTest
from verosim._models._families import Normal
from verosim._plot import _canvas as canvas
from verosim._plot._canvas import BLUE, DATA, GUIDE, RED, Entries


def fits(result: Fits, ax: Axes | None, kind: str | None = None, name: str | None = None) -> Axes:
    are_pulls = (
        bool(result.truth) if kind is None else choice("kind", kind, ("pulls", "estimates")) == "pulls"
    )
    figures = result.pulls if are_pulls else result.params
    if not result.ok.any():
        raise DataError("every fit failed, so there is nothing to plot")

    def paint(ax: Axes, own: str) -> None:
        values = figures[own][np.isfinite(figures[own])]
        edges = canvas.bin_edges(np.append(values, [-3.5, 3.5] * are_pulls))
        counts = np.histogram(values, edges)[0]
        bars = ax.stairs(counts, edges, fill=True, facecolor=(BLUE, 0.3), edgecolor=BLUE, linewidth=1.2)
        summary = f"mean {values.mean():.3g}, sd {values.std():.3g}" if len(values) else "none"
        hidden = len(result) - counts.sum()
        entries: Entries = [(bars, summary + f"\n{hidden:,} of {len(result):,} not shown" * bool(hidden))]
        if are_pulls:
            x = np.linspace(edges[0], edges[-1], 300)
            expected = len(values) * (edges[1] - edges[0]) * Normal(0, 1).pdf(x)
            entries.append((ax.plot(x, expected, color=DATA, linewidth=1.5)[0], "standard normal"))
        elif own in result.truth:
            entries.append((ax.axvline(result.truth[own], color=DATA, linestyle="--"), "truth"))
        ax.set_ylim(0, 1.25 * ax.get_ylim()[1])
        canvas.legend(ax, entries, "upper left")
        canvas.name_axes(ax, f"pull of {own}" if are_pulls else own, "fits")

    return canvas.panels(ax, canvas.chosen(name, list(figures), "parameter"), paint)


def ratio_test(result: RatioTest, ax: Axes | None) -> Axes:
    """The chance under the null of a higher statistic, which at the observed one is the p-value."""
    ax, seen = canvas.single(ax), np.ravel(result.statistic)
    seen = np.sort(seen[np.isfinite(seen)])
    reach = [0.0, *result.toys[[0, -1]]] if len(result.toys) else [0.0, result.critical(0.999)]
    x = np.linspace(min([*reach, *seen[:1]]), 1.05 * max([*reach, *seen[-1:]]) + 0.1, 600)
    chance, plain = result._law.pvalues(x), f"chi-squared, {result.df:g} df"
    name = plain if result.method == "chi2" else result._law_name()
    entries: Entries = [(ax.plot(x, chance, color=BLUE, linewidth=2)[0], f"under the null: {name}")]
    if result.method in ("toys", "calibrated", "F") and result.df > 0:
        usual = _core.NullDistribution.chi_squared(result.df).pvalues(x)
        entries.append((ax.plot(x, usual, color=GUIDE, linestyle=":")[0], plain))
    if np.ndim(result.statistic):
        shares = 1 - np.searchsorted(seen, x) / max(len(seen), 1)
        entries.append((ax.plot(x, shares, color=RED, linewidth=2)[0], f"the {len(seen):,} tests"))
        floor = 0.5 / max(len(seen), 100)
    else:
        line = ax.axvline(result.statistic, color=RED, linewidth=2)
        entries.append((line, f"observed: {result.statistic:.4g}, p = {result.pvalue:.3g}"))
        floor = max(chance[-1] / 3, 1e-30)
    entries.append((ax.axhline(0.05, color=GUIDE, linewidth=0.8, linestyle="--"), "5%"))
    ax.set(yscale="log", ylim=(min(floor, 0.01), 1.3), xlim=x[[0, -1]])
    canvas.legend(ax, entries, "lower left")
    canvas.name_axes(ax, "statistic: twice the gain in log L", "chance of one as high")
    return ax
