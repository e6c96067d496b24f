"""Columns that are not plain values, and a model's data in the form that the core reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from verosim import _core
from verosim._data import Floats, Table, check_lengths, column, floats, is_table, label
from verosim._errors import DataError

Column: TypeAlias = Floats | tuple[str, Floats, Floats]


class Censored:
    """Values known only to lie in (low, high]. Equal limits are an exact value; an open side is ±inf.

    It stands wherever a column does.

    >>> lives = vs.Censored([3.0, 5.0, 8.0], [3.0, 6.0, np.inf])
    >>> round(vs.fit(vs.Exponential(), lives).params["rate"], 4)
    0.1213
    """

    def __init__(self, low: Any, high: Any) -> None:
        low, high = floats(low, "Censored's low"), floats(high, "Censored's high")
        if low.shape != high.shape and low.ndim and high.ndim:
            raise DataError(
                f"Censored's low has shape {low.shape} and its high {high.shape}; they must be equal"
            )
        self.low, self.high = (
            np.array(limit, ndmin=1, order="C") for limit in np.broadcast_arrays(low, high)
        )
        _core.check_column(("censored", self.low, self.high))

    @classmethod
    def right(cls, x: Any, censored: Any) -> Censored:
        """Where `censored` is true, the value is known only to exceed `x`: a unit that survived.

        >>> vs.Censored.right([3.0, 8.0], censored=[False, True]).high
        array([ 3., inf])
        """
        return cls(*_one_sided(x, censored, np.inf))

    @classmethod
    def left(cls, x: Any, censored: Any) -> Censored:
        """Where `censored` is true, the value is known only to be at most `x`: below a detection limit.

        >>> vs.Censored.left([0.1, 0.7], censored=[True, False]).low
        array([-inf,  0.7])
        """
        return cls(*reversed(_one_sided(x, censored, -np.inf)))

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, rows: Any) -> Censored:
        return Censored(self.low[rows], self.high[rows])

    def __repr__(self) -> str:
        return (
            f"Censored({self.low.size:,} values, {np.count_nonzero(self.low < self.high):,} of them censored)"
        )


def _one_sided(x: Any, censored: Any, end: float) -> tuple[Floats, Floats]:
    values, flags = floats(x, "Censored's x"), floats(censored, "censored")
    if flags.ndim and flags.shape != values.shape:
        raise DataError(f"censored has shape {flags.shape} and x has {values.shape}; they must be equal")
    odd = np.flatnonzero((flags != 0) & (flags != 1) & (flags == flags))
    if odd.size:
        raise DataError(
            f"censored has {flags.flat[odd[0]]:g} at row {odd[0]}; it must be true or false (1 or 0)"
        )
    return values, np.where(flags == 0, values, np.where(flags == 1, end, np.nan))


class Histogram:
    """Counts in bins, as `np.histogram` gives them. The model is conditioned on the outer edges.

    It stands wherever a column does.

    >>> binned = vs.Histogram([10, 40, 40, 10], edges=[-2, -1, 0, 1, 2])
    >>> round(vs.fit(vs.Normal(mu=0), binned).params["sigma"], 3)
    0.797
    """

    def __init__(self, counts: Any, edges: Any) -> None:
        self.counts = column(counts, "Histogram's counts").copy()
        self.edges = column(edges, "Histogram's edges").copy()
        _core.check_column(("histogram", self.counts, self.edges))

    def __repr__(self) -> str:
        return f"Histogram({self.counts.sum():,.0f} counts in {len(self.counts):,} bins)"


class Observed(NamedTuple):
    """A column for each of a model's, and what goes with the rows."""

    columns: list[Column]
    counts: Floats | None = None
    weights: Floats | None = None
    drop_missing: bool = False


def prepare(values: Any, what: str, ndim: int | None = 1) -> Column:
    """One column, of `ndim` dimensions unless that is None."""
    if isinstance(values, Histogram):
        return ("histogram", values.counts, values.edges)
    prepared: Column = (
        ("censored", values.low, values.high) if isinstance(values, Censored) else floats(values, what)
    )
    if ndim is not None and first(prepared).ndim != ndim:
        raise DataError(
            f"{what} has shape {first(prepared).shape}; it must be {('one', 'two')[ndim - 1]}-dimensional"
        )
    return prepared


def first(prepared: Column) -> Floats:
    return prepared[1] if isinstance(prepared, tuple) else prepared


def read_columns(names: Sequence[str], data: Any, ndim: int | None = 1) -> list[Column]:
    """The named columns of a table; or, if the first name is empty, `data` itself as the one column."""
    if not names[0]:
        if type(data) is not np.ndarray and is_table(data):
            raise DataError(
                "the data is a table; give a distribution one of its columns, or name them in a Model"
            )
        return [prepare(data, label(None), ndim)]
    table = data if isinstance(data, Table) else Table(data)
    columns = {label(name): prepare(table.raw(name), label(name), ndim) for name in names}
    rows = {
        what: first(c) for what, c in columns.items() if not (isinstance(c, tuple) and c[0] == "histogram")
    }
    if len({values.shape for values in rows.values()}) > 1:
        check_lengths(list(rows), [values.ravel() for values in rows.values()])
        raise DataError(f"the columns have different shapes: {[values.shape for values in rows.values()]}")
    return list(columns.values())
