"""Summaries and tests that need no model."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from verosim import _core
from verosim._base._errors import DataError
from verosim._base._result import Report, Result, cell, precise
from verosim._base._run import choice, whole
from verosim._data._labels import exact
from verosim._data._tables import Floats, Table, check_lengths, column, is_missing, is_table, label
from verosim._models._expression import number

FIGURES = (
    "n",
    "mean",
    "mean_error",
    "sd",
    "sd_error",
    "median",
    "trimmed",
    "mad",
    "min",
    "max",
    "skew",
    "kurtosis",
)


class Description(Result):
    """Summary figures: `n`, `mean`, `mean_error`, `sd`, `sd_error`, `median`, `trimmed`, `mad`, `min`,
    `max`, `skew` and `kurtosis`. For a table each is a dict by column, and `[name]` gives one column's.

    >>> summary = vs.describe({"a": [1, 2, 6], "b": [0, 5, 5]})
    >>> summary.mean["a"], summary["b"].median
    (3.0, 5.0)
    """

    _fields = FIGURES

    def __init__(self, columns: dict[Any, dict[str, float]], skipped: Sequence[Any] = ()) -> None:
        self._columns, self._skipped = columns, skipped

    def __getattr__(self, figure: str) -> Any:
        if figure not in FIGURES:
            raise AttributeError(figure)
        by_column = {name: figures[figure] for name, figures in self._columns.items()}
        return by_column.get(None, by_column)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *FIGURES]

    def __getitem__(self, name: Any) -> Description:
        return Description({None: self._columns[name]})

    def _report(self) -> Report:
        def show(figures: dict[str, float], name: str) -> str:
            is_location = name in ("mean", "median", "trimmed", "min", "max")
            return precise(figures[name], figures["mean_error"]) if is_location else cell(figures[name], 4)

        rows = [
            ["" if key is None else str(key), *(show(f, name) for name in FIGURES)]
            for key, f in self._columns.items()
        ]
        notes = ["A constant column has no skew or kurtosis."] * any(
            f["min"] == f["max"] for f in self._columns.values()
        )
        if self._skipped:
            notes.append(f"Left out, since they hold no numbers: {', '.join(map(str, self._skipped))}.")
        return Report(
            "Description", ["", *("±" if "error" in name else name for name in FIGURES)], rows, notes
        )


def _numeric_columns(table: Table) -> dict[Any, Floats]:
    """Those of text or times are left out. One that mixes numbers with text is an error."""
    columns = {}
    for name in table.names:
        values = table.raw(name)
        try:
            columns[name] = column(values, label(name))
        except DataError:
            items = exact(values, label(name))
            if items.dtype.kind not in "USTmM" and any(map(_is_number, items)):
                raise
    check_lengths([label(name) for name in columns], list(columns.values()))
    return columns


def _is_number(item: object) -> bool:
    return isinstance(item, numbers.Number) and not isinstance(item, np.timedelta64) and not is_missing(item)


def describe(data: Any, missing: str = "raise", *, threads: int | None = None) -> Description:
    """Summary figures of a column, or of each column of numbers in a table.

    The sd's error comes from the fourth moment. The trimmed mean drops 10% at each end, the MAD is
    scaled by 1.4826, and skew and kurtosis are m3 / sd³ and m4 / sd⁴ - 3, as in R's psych.

    >>> round(vs.describe([2, 4, 4, 4, 5, 5, 7, 9]).sd, 4)
    2.1381
    """
    drops = choice("missing", missing, ("raise", "drop")) == "drop"
    if is_table(data):
        table = Table(data)
        columns = _numeric_columns(table)
        skipped = [name for name in table.names if name not in columns]
    else:
        columns, skipped = {None: column(data, label(None))}, []
    if not columns:
        raise DataError(
            "the table has only text or dates; describe needs a column of real numbers"
            if skipped
            else "the table is empty: it has no columns"
        )
    found = _core.describe([(label(name), x) for name, x in columns.items()], drops, (threads, None, None))
    rows = [{**dict(zip(FIGURES, figures, strict=True)), "n": int(figures[0])} for figures in found]
    return Description(dict(zip(columns, rows, strict=True)), skipped)


class BinomialTest(Result):
    """The exact test of `k` successes in `n` trials against a probability `p`: `pvalue` and `estimate`.

    >>> round(vs.binomtest(57, 100).pvalue, 4)
    0.1933
    """

    _fields = ("k", "n", "p", "alternative", "estimate", "pvalue")

    def __init__(self, k: int, n: int, p: float, alternative: str) -> None:
        self.k, self.n, self.p, self.alternative = k, n, p, alternative
        self.estimate, self.pvalue = k / n, _core.binomtest(k, n, p, alternative)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The Clopper-Pearson interval of the probability; one-sided if the alternative is.

        >>> np.round(vs.binomtest(0, 30).interval(), 4)
        array([0.    , 0.1157])
        """
        return _core.clopper_pearson(self.k, self.n, level, self.alternative)

    def _report(self) -> Report:
        title = f"Exact binomial test of {self.k:,} in {self.n:,} against p = {self.p:g} ({self.alternative})"
        return Report(
            title, ["estimate", "95% from", "to", "p-value"], [[self.estimate, *self.interval(), self.pvalue]]
        )


def binomtest(k: int, n: int, p: float = 0.5, alternative: str = "two-sided") -> BinomialTest:
    """The exact test of a proportion. `alternative` may also be "less" or "greater".

    >>> round(vs.binomtest(36, 132, p=1 / 6, alternative="greater").pvalue, 5)
    0.00148
    """
    trials, chance = whole("n", n, 1, 1e18), number(p, "p")
    if not 0 <= chance <= 1:
        raise ValueError(f"p is {p!r}; it must lie between 0 and 1")
    side = choice("alternative", alternative, ("two-sided", "less", "greater"))
    return BinomialTest(whole("k", k, 0, trials), trials, chance, side)
