"""A regression's line and its residuals."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from verosim._base._errors import DataError
from verosim._base._run import choice
from verosim._data._tables import Floats, Table, label
from verosim._formula._code import check_plain
from verosim._formula._columns import Levels, as_floats, as_levels, is_boolean
from verosim._formula._design import Coder
from verosim._formula._terms import name_of
from verosim._plot import _canvas as canvas
from verosim._plot._canvas import BLUE, GUIDE, RED, Entries
from verosim._plot._quantiles import STANDARD, qq
from verosim._plot._sample import Sample
from verosim._regression._fit import RegressionFit

GRID = 200
MAX_GROUP_LINES = 60


def regression(
    result: RegressionFit, ax: Axes | None, kind: str | None = None, x: str | None = None, data: Any = None
) -> Axes:
    has_line = x is not None or data is not None or _own_predictor(result) is not None
    default = "line" if has_line else "residuals"
    if choice("kind", default if kind is None else kind, ("line", "residuals", "qq")) == "line":
        return canvas.panels(ax, [x], lambda ax, x: _line(ax, result, x, data))
    fitted, residuals, name = _residuals(result)
    ax = canvas.single(ax)
    if kind == "qq":
        ones = np.ones(len(residuals))
        scaled = residuals / (result.sigma or 1)
        sample = Sample(scaled, scaled, ones, ones, {})
        qq(ax, STANDARD, *sample.cumulative(), sample)
        canvas.name_axes(ax, "normal quantile", "residual / sigma" if result.sigma else name)
        return ax
    ax.axhline(0, color=GUIDE, linewidth=0.8)
    entries: Entries = [(canvas.scatter(ax, fitted, residuals), "rows")]
    if (parts := min(len(fitted) // 20, 15)) > 2:
        order = np.array_split(np.argsort(fitted), parts)
        means = np.array([(fitted[rows].mean(), residuals[rows].mean()) for rows in order])
        entries.append((ax.plot(*means.T, "o-", color=RED, markersize=4)[0], "local means"))
    canvas.legend(ax, entries)
    canvas.name_axes(ax, f"fitted {name_of(result._recipe.terms.response)}", name)
    return ax


def _residuals(fit: RegressionFit) -> tuple[Floats, Floats, str]:
    """Fitted means, and residuals that would have one spread, with their name."""
    problem = fit._source("a plot of residuals")
    trials = 1.0 if problem.trials is None else problem.trials
    with np.errstate(all="ignore"):
        fitted = problem.response / trials - fit.residuals
        if fit.family == "gaussian":
            return fitted, fit.residuals, "residual"
        residuals = fit.residuals / np.sqrt(
            fitted if fit.family == "poisson" else fitted * (1 - fitted) / trials
        )
    return fitted[np.isfinite(residuals)], residuals[np.isfinite(residuals)], "Pearson residual"


def _own_predictor(fit: RegressionFit) -> tuple[str, Floats] | None:
    """The one predictor, if it is a column of numbers that the fit holds as it was given."""
    factors, problem = set(fit._recipe.terms.factors(divisions=False)), fit._problem
    if problem is None or len(factors) != 1 or (factor := factors.pop()).is_code:
        return None
    names = problem.design.names
    own = (b.values for b in problem.design.blocks if b.codes is None and names[b.columns[0]] == factor.text)
    values = next(own, None)
    return None if values is None else (factor.text, values)


def _rows(fit: RegressionFit, data: Any) -> tuple[dict[str, Any], Floats, Floats | None]:
    """The predictors' columns, the response and any trials."""
    terms, coding = fit._recipe.terms, fit._recipe.coding
    if data is None:
        if (own := _own_predictor(fit)) is None:
            raise DataError("this line needs the table that was fitted; pass it as data=")
        problem = fit._source("a plot")
        return dict([own]), problem.response, problem.trials
    factors = terms.factors(divisions=False)
    if fit._problem is None:
        for factor in (*terms.response, *factors):
            check_plain(factor, coding)
    coder = Coder(Table(data), [*terms.response, *factors], coding, drop=True)
    if not coder.columns.rows:
        raise DataError("the data has no complete row")
    columns = {name: coder.columns.values[name] for factor in factors for name in coding.reads[factor.text]}
    return columns, *coder.response(terms, fit.family)[1:]


def _commonest(values: Any, name: str) -> Any:
    codes, labels = as_levels(values, label(name))
    return labels[np.bincount(codes).argmax()]


def _median(values: Any, name: str) -> Any:
    """Text that a term compares has none, and gets its commonest level. So do booleans."""
    if isinstance(values, Levels) or is_boolean(values):
        return _commonest(values, name)
    return canvas.median(as_floats(values, label(name)))


def _line(ax: Axes, fit: RegressionFit, x: str | None, data: Any) -> None:
    (columns, response, trials), recipe = _rows(fit, data), fit._recipe
    factors = {name for text in recipe.coding.levels for name in recipe.coding.reads.get(text, ())}
    x = canvas.chosen(x, [name for name in columns if name not in factors], "numeric predictor")[0]
    values = as_floats(columns[x], label(x))
    grid = np.linspace(values.min(), values.max(), GRID)
    held = {
        name: (_commonest if name in factors else _median)(own, name)
        for name, own in columns.items()
        if name != x
    }
    table: dict[str, Any] = {name: [value] * GRID for name, value in held.items()} | {x: grid}
    with np.errstate(invalid="ignore"):
        entries: Entries = [
            (canvas.scatter(ax, values, response if trials is None else response / trials), "data")
        ]
    divisions = {factor for group in recipe.terms.groups for factor in group.by}
    if len(divisions) == 1 and not ((by := divisions.pop()).is_code or by.text in columns):
        levels = next(iter(fit.random.values())).levels[:MAX_GROUP_LINES]
        lines = [fit.predict(table | {by.text: [level] * GRID}) for level in levels]
        drawn = ax.plot(grid, np.transpose(lines), color=RED, linewidth=0.7, alpha=0.4)
        entries.append((drawn[0], f"{len(levels)} levels of {by.text}"))
    mean = fit.predict(table, "confidence", groups=False)
    entries.append((ax.plot(grid, mean.value, color=BLUE, linewidth=2)[0], "fit"))
    band = ax.fill_between(grid, mean.lower, mean.upper, color=BLUE, alpha=0.25, linewidth=0, zorder=2)
    entries.append((band, "95% confidence"))
    if fit.family == "gaussian":
        new = fit.predict(table, "prediction", groups=False)
        limits = ax.plot(grid, new.lower, grid, new.upper, color=BLUE, linewidth=0.8, linestyle="--")
        entries.append((limits[0], "95% prediction"))
    canvas.legend(ax, entries)
    canvas.name_axes(ax, x, name_of(recipe.terms.response), canvas.held_title("The line is for", held))
