"""A classifier's classes, its accepted region, the confusion between its kinds and its ROC curve."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from verosim._base._errors import DataError, ModelError
from verosim._base._run import choice
from verosim._classify._classifier import Classifier
from verosim._classify._rates import Roc
from verosim._classify._validation import Class
from verosim._data._levels import decode
from verosim._data._observed import read_columns
from verosim._data._tables import Floats
from verosim._fits._fitting import ModelFit
from verosim._models._model import ModelSpec
from verosim._plot import _canvas as canvas
from verosim._plot import _levels
from verosim._plot._canvas import BLUE, DATA, GREEN, GUIDE, RED, Entries

DRAWS = 100_000
GRID = 500
# Green is for what is accepted.
DEFECTS = (RED, *canvas.COLOURS[3:], GUIDE)

Rows = dict[str, Floats]
# Each class's label, colour and rows.
Classes = list[tuple[str, str, Rows]]


def _model(own: Class) -> ModelSpec:
    return own.model if isinstance(own, ModelFit) else own


def _class(sorter: Classifier, side: int, label: str, data: Any) -> tuple[str, str, Rows]:
    model, names = _model(sorter._validation.classes[min(side, len(sorter._amounts))]), sorter.columns
    name = label if data is not None else f"{label} (simulated)"
    if data is None:
        if set(names) != set(model._columns[: model._modelled]):
            raise DataError("the classes have covariates, which cannot be drawn; pass rows as good= and bad=")
        data = model.sample(DRAWS, seed=side)
    columns = read_columns(names, model._table(data), 1, _model(sorter.good))
    rows = {key: values for key, values in zip(names, columns, strict=True) if not isinstance(values, tuple)}
    if len(rows) < len(names):
        raise DataError(f"{label} has a censored or binned column; the plot needs plain values")
    kept = np.logical_and.reduce([np.isfinite(values) for values in rows.values()])
    if not kept.any():
        raise DataError(f"{label} has no complete row")
    colour = DEFECTS[(side - 1) % len(DEFECTS)] if side else BLUE
    return name, colour, {key: values[kept] for key, values in rows.items()}


def _classes(sorter: Classifier, good: Any, bad: Any) -> Classes:
    """The good class, then the rows of `bad`, or else each kind."""
    names = sorter._names[1:]
    if bad is None:
        kinds = dict.fromkeys(names)
    elif isinstance(bad, Mapping) and names and set(bad) == set(names) != set(sorter.columns):
        kinds = {name: bad[name] for name in names}
    else:
        kinds = {names[0] if len(names) == 1 else "bad": bad}
    given = [(sorter._names[0], good), *kinds.items()]
    return [_class(sorter, side, str(name), rows) for side, (name, rows) in enumerate(given)]


def _scores(sorter: Classifier, rows: Rows) -> Floats:
    """Log ratios, with -inf for the rows that pass the cut and are rejected all the same."""
    data = rows.get("", rows)
    ratios = sorter.log_ratio(data)
    return np.where((ratios > sorter.cut) & ~sorter.predict(data), -np.inf, ratios)


def classifier(
    result: Classifier,
    ax: Axes | None,
    kind: str = "ratio",
    good: Any = None,
    bad: Any = None,
    columns: str | Sequence[str] | None = None,
) -> Axes:
    choice("kind", kind, ("ratio", "columns", "region", "confusion"))
    known = result._rule.columns
    asked = known if columns is None else [columns] if isinstance(columns, str) else columns
    names = [canvas.chosen(name, known, "column")[0] for name in asked] or known
    classes = _classes(result, good, bad)
    if kind == "confusion":
        return _confusion(canvas.single(ax), result, classes)
    if kind == "columns":
        return canvas.panels(ax, names, lambda ax, name: _column(ax, result, classes, name))
    if kind == "ratio":
        return _ratios(canvas.single(ax), result, classes)
    names = [name for name in names if not _levels_of(result, name)]
    if len(set(names[:2])) < 2:
        raise ModelError(
            'a region needs two columns of numbers; kind="columns" shows what is accepted of one'
        )
    return _region(canvas.single(ax), result, classes, names[0], names[1])


def _confusion(ax: Axes, sorter: Classifier, classes: Classes) -> Axes:
    names = [str(name) for name in sorter._names] + ["bad"] * (not sorter._amounts)
    sides = [sorter._assigned(rows.get("", rows), "raise", None) for *_, rows in classes]
    shares = np.array([np.bincount(own, minlength=len(names)) / len(own) for own in sides])
    # A root keeps the small shares, which are the errors, in sight.
    ax.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        text = f"{float(f'{100 * share:.{3 if share > 0.1 else 2}g}'):g}%" if share else "0"
        ax.text(column, row, text, ha="center", va="center", color="white" if share > 0.45 else DATA)
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if sum(map(len, names)) > 50 else {}
    ax.set_xticks(range(len(names)), names, parse_math=False, **slant)
    ax.set_yticks(range(len(classes)), [name for name, *_ in classes], parse_math=False)
    ax.tick_params(length=0)
    canvas.name_axes(ax, "sorted as", "true class")
    return ax


def _histogram(ax: Axes, heights: Floats, edges: Floats, colour: str) -> Any:
    return ax.stairs(heights, edges, fill=True, facecolor=(colour, 0.3), edgecolor=colour, linewidth=1.2)


def _ratios(ax: Axes, sorter: Classifier, classes: Classes) -> Axes:
    scores = [_scores(sorter, rows) for *_, rows in classes]
    finite = [own[np.isfinite(own)] for own in scores] + [
        np.array([sorter.cut])[: int(np.isfinite(sorter.cut))]
    ]
    ends = [np.quantile(own, [0.001, 0.999]) for own in finite if len(own)] or [np.zeros(1)]
    low, high = np.min(ends), np.max(ends)
    # Ratios have long tails, so the scale is even within `unit` of 0 and logarithmic beyond.
    unit = 4.0
    low, high = np.arcsinh(low / unit), np.arcsinh(high / unit)
    margin = 0.05 * (high - low) or 0.1
    count = int(np.clip(2 * np.sqrt(min(map(len, scores))), 20, 90))
    steps = np.linspace(low - margin, high + margin, count)
    if np.isfinite(sorter.cut):
        # No bin straddles the cut.
        steps += (np.arcsinh(sorter.cut / unit) - steps[0]) % (steps[1] - steps[0])
    edges, entries = unit * np.sinh(np.append(2 * steps[0] - steps[1], steps)), Entries()
    for side, ((name, colour, _), own) in enumerate(zip(classes, scores, strict=True)):
        is_good = side == 0
        shares = np.histogram(own.clip(edges[0], edges[-1]), edges)[0] / len(own)
        wrong = np.mean((own > sorter.cut) != is_good)
        outcome = f"{name}: {float(f'{100 * wrong:.2g}'):g}% {'rejected' if is_good else 'accepted'}"
        entries.append((_histogram(ax, shares, edges, colour), outcome))
    if np.isfinite(sorter.cut):
        entries.append((ax.axvline(sorter.cut, color=DATA, linestyle="--"), f"cut at {sorter.cut:.4g}"))
    if max(-edges[0], edges[-1]) > 30:
        ax.set_xscale("asinh", linear_width=unit, subs=(1,))
        ticks = np.outer([-1, 1], [3, *10.0 ** np.arange(1, 300, 1 + int(np.log10(np.abs(edges).max()) / 6))])
        ticks = np.append(ticks[(edges[0] <= ticks) & (ticks <= edges[-1])], 0)
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        ax.minorticks_off()
    ax.set(xlim=edges[[0, -1]], yscale="log", ylim=(0.5 / max(map(len, scores)), 6))
    canvas.legend(ax, entries, "upper left")
    score = "log likelihood ratio" if sorter._amounts else "log-density"
    canvas.name_axes(ax, f"{score} (the end bins hold all beyond)", "share of the class")
    return ax


def _span(classes: Classes, name: str) -> Floats:
    """Values that reach over the bulk of both classes."""
    return np.ravel([canvas.bulk(rows[name][canvas.thinned(len(rows[name]))]) for *_, rows in classes])


def _is_discrete(sorter: Classifier, name: str) -> bool:
    model = _model(sorter.good)
    return name in model._columns[: model._modelled] and model._is_discrete(model._columns.index(name))


def _levels_of(sorter: Classifier, name: str) -> list[Any]:
    """Those that any class has in a column, or none if it holds numbers."""
    models = (model for model in map(_model, sorter._validation.classes) if name in model._columns)
    return list(
        dict.fromkeys(level for own in models for level in own._levels(own._columns.index(name)) or ())
    )


def _axis(sorter: Classifier, classes: Classes, name: str) -> tuple[Floats, Floats]:
    """A fine grid of a column, and the values at which the rule is asked about its points."""
    span = _span(classes, name)
    margin = 0.5 if _is_discrete(sorter, name) else 0.04 * np.ptp(span)
    grid = np.linspace(span.min() - margin, span.max() + margin, GRID)
    return grid, grid.round() if _is_discrete(sorter, name) else grid


def _column(ax: Axes, sorter: Classifier, classes: Classes, name: str) -> None:
    if levels := _levels_of(sorter, name):
        return _levels.shares(
            ax, name, levels, [(label, colour, rows[name]) for label, colour, rows in classes]
        )
    count = int(np.clip(2 * np.sqrt(min(len(rows[name]) for *_, rows in classes)), 15, 90))
    edges, entries = canvas.bin_edges(_span(classes, name), _is_discrete(sorter, name), count), Entries()
    for label, colour, rows in classes:
        heights = np.histogram(rows[name], edges)[0] / np.diff(edges) / len(rows[name])
        entries.append((_histogram(ax, heights, edges, colour), label))
    if len(sorter._rule.columns) == 1:
        grid, values = _axis(sorter, classes, name)
        style: dict[str, Any] = {"color": GREEN, "alpha": 0.15, "linewidth": 0, "zorder": 0}
        is_accepted = (_scores(sorter, {name: values}) > sorter.cut).tolist()
        band = ax.fill_between(grid, 0, 1, where=is_accepted, transform=ax.get_xaxis_transform(), **style)
        entries.append((band, "accepted"))
    canvas.legend(ax, entries)
    canvas.name_axes(ax, name or "value", "density")


def _region(ax: Axes, sorter: Classifier, classes: Classes, x: str, y: str) -> Axes:
    (across, xs), (up, ys) = (_axis(sorter, classes, name) for name in (x, y))
    held = {name: canvas.median(values) for name, values in classes[0][2].items()}
    table = {name: np.full(GRID * GRID, value) for name, value in held.items()}
    table[x], table[y] = np.tile(xs, GRID), ys.repeat(GRID)
    margin = np.tanh((_scores(sorter, table).clip(-1e300, 1e300) - sorter.cut) / 10).reshape(GRID, GRID)
    entries = Entries()
    for name, colour, rows in reversed(classes):
        shown = canvas.thinned(len(rows[x]), 1000)
        canvas.scatter(ax, rows[x][shown], rows[y][shown], colour)
        entries.insert(0, (Line2D([], [], linestyle="", marker="o", markersize=4, color=colour), name))
    ax.contourf(across, up, margin, [0, 2], cmap=ListedColormap([GREEN]), alpha=0.15)
    if margin.min() < 0 < margin.max():
        ax.contour(across, up, margin, [0], colors=DATA, linewidths=1.2, zorder=3)
    entries.append((Patch(facecolor=(GREEN, 0.15), edgecolor=DATA), "accepted"))
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]])
    canvas.legend(ax, entries)
    others = {
        name: decode(np.array([value]), levels).item() if (levels := _levels_of(sorter, name)) else value
        for name, value in held.items()
        if name not in (x, y)
    }
    canvas.name_axes(ax, x, y, canvas.held_title("Accepted where", others))
    return ax


def roc(result: Roc, ax: Axes | None, log: bool = False) -> Axes:
    ax = canvas.single(ax)
    (curve,) = ax.plot(result.alpha, result.beta if log else 1 - result.beta, color=BLUE, linewidth=2)
    canvas.legend(ax, [(curve, f"AUC {result.auc:.5g}")], "upper right" if log else "lower right")
    if log:
        ax.set(xscale="log", yscale="log", xlim=(0.5 / result.n, 1), ylim=(0.5 / result.n, 1))
    else:
        ax.plot([0, 1], [0, 1], color=GUIDE, linewidth=0.8, linestyle="--")
    ax.grid(alpha=0.25)
    canvas.name_axes(ax, "alpha (good rejected)", "beta (bad accepted)" if log else "1 - beta (bad rejected)")
    return ax
