"""Columns that are not plain values, and a model's data in the form that the core reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from verosim import _core
from verosim._base._errors import DataError
from verosim._data._levels import encode
from verosim._data._tables import (
    Floats,
    Table,
    check_lengths,
    column,
    floats,
    index_of,
    is_binned,
    is_frame,
    is_table,
    label,
    shared_index,
)

Column: TypeAlias = Floats | tuple[str, Floats, Floats]
# The levels that occur in each categorical column, by its name.
Seen: TypeAlias = dict[str, list[Any]]


class Censored:
    """Values known only to lie in (low, high]. Equal limits are an exact value; an open side is ±inf.

    It stands wherever a column does. A row is missing if both limits are.

    >>> lives = vs.Censored([3.0, 5.0, 8.0], [3.0, 6.0, np.inf])
    >>> round(vs.fit(vs.Exponential(), lives).params["rate"], 4)
    0.1213
    """

    # The pandas index of the series that it was made from.
    _pandas_index: Any = None

    def __init__(self, low: Any, high: Any) -> None:
        self._pandas_index = _paired({"Censored's low": low, "its high": high})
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
    def _indexed(cls, low: Floats, high: Floats, index: Any) -> Censored:
        made = cls(low, high)
        made._pandas_index = index
        return made

    @classmethod
    def right(cls, x: Any, censored: Any) -> Censored:
        """Where `censored` is true, the value is known only to exceed `x`: a unit that survived.

        >>> vs.Censored.right([3.0, 8.0], censored=[False, True]).high
        array([ 3., inf])
        """
        values, ends, index = _one_sided(x, censored, np.inf)
        return cls._indexed(values, ends, index)

    @classmethod
    def left(cls, x: Any, censored: Any) -> Censored:
        """Where `censored` is true, the value is known only to be at most `x`: below a detection limit.

        >>> vs.Censored.left([0.1, 0.7], censored=[True, False]).low
        array([-inf,  0.7])
        """
        values, ends, index = _one_sided(x, censored, -np.inf)
        return cls._indexed(ends, values, index)

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, rows: Any) -> Censored:
        is_mask = getattr(getattr(rows, "dtype", None), "kind", None) == "b"
        shared_index({"Censored": self._pandas_index, "the mask": index_of(rows) if is_mask else None})
        low, high = self.low[rows], self.high[rows]
        has_index = self._pandas_index is not None and self.low.ndim == np.ndim(low) == 1
        index = self._pandas_index[np.arange(len(self))[rows]] if has_index else None
        return Censored._indexed(low, high, index)

    def __repr__(self) -> str:
        return (
            f"Censored({self.low.size:,} values, {np.count_nonzero(self.low < self.high):,} of them censored)"
        )


def _paired(parts: dict[str, Any]) -> Any:
    """The index of series, or of data frames, that are paired cell by cell."""
    shared_index({what: own.columns for what, own in parts.items() if is_frame(own)})
    return shared_index({what: index_of(own) for what, own in parts.items()})


def _one_sided(x: Any, censored: Any, end: float) -> tuple[Floats, Floats, Any]:
    """The values, their other limits and their index."""
    index = _paired({"Censored's x": x, "censored": censored})
    values, flags = floats(x, "Censored's x"), floats(censored, "censored")
    if flags.ndim and flags.shape != values.shape:
        raise DataError(f"censored has shape {flags.shape} and x has {values.shape}; they must be equal")
    odd = np.flatnonzero((flags != 0) & (flags != 1) & (flags == flags))
    if odd.size:
        raise DataError(
            f"censored has {flags.flat[odd[0]]:g} at row {odd[0]}; it must be true or false (1 or 0)"
        )
    if np.isnan(flags).any():
        values = np.where(np.isnan(flags), np.nan, values)
    return values, np.where(flags == 1, end, values), index


class Histogram:
    """Counts in bins, as `np.histogram` gives them. The model is conditioned on the outer edges.

    It stands wherever a column does.

    >>> binned = vs.Histogram([10, 40, 40, 10], edges=[-2, -1, 0, 1, 2])
    >>> round(vs.fit(vs.Normal(mu=0), binned).params["sigma"], 3)
    0.797
    """

    # Its bins are paired with no rows.
    _pandas_index = None

    def __init__(self, counts: Any, edges: Any) -> None:
        _check_order(index_of(counts))
        self.counts = column(counts.values() if is_binned(counts) else counts, "Histogram's counts").copy()
        self.edges = column(edges, "Histogram's edges").copy()
        _core.check_column(("histogram", self.counts, self.edges))

    def __repr__(self) -> str:
        return f"Histogram({self.counts.sum():,.0f} counts in {len(self.counts):,} bins)"


def _check_order(index: Any) -> None:
    """`value_counts` sorts the bins of `pandas.cut` by their counts."""
    bins = getattr(index, "categories", index)
    if hasattr(bins, "mid") and not index.is_monotonic_increasing:
        raise DataError("Histogram's counts are indexed by bins that are out of order; use .sort_index()")


def _edges(axis: Any, what: str) -> Floats:
    """Of a UHI axis. One of whole numbers has a bin from each to the next."""
    bins = [axis[i] for i in range(len(axis))]
    if not axis.traits.discrete:
        return column([low for low, _ in bins] + [high for _, high in bins[-1:]], what)
    if not bins or any(isinstance(own, str) for own in bins) or np.any(np.diff(np.array(bins, float)) != 1):
        raise DataError(f"{what} is a histogram of categories; its bins must be ranges of numbers")
    return float(bins[0]) + np.arange(len(bins) + 1.0)


def _from_uhi(binned: Any, what: str, is_discrete: bool) -> Histogram:
    """The bins of a boost-histogram, hist or uproot histogram, less those for underflow and overflow."""
    if len(binned.axes) != 1:
        raise DataError(f"{what} is a histogram of {len(binned.axes)} axes; project it onto one")
    if binned.kind != "COUNT":
        raise DataError(f"{what} is a profile histogram, of means; its bins must hold counts")
    counts, variances = binned.values(), binned.variances()
    if variances is None or not np.array_equal(counts, variances):
        raise DataError(
            f"{what} is a weighted or scaled histogram, and its bins must hold plain counts; "
            "fit the rows with weights="
        )
    edges = _edges(binned.axes[0], what)
    if is_discrete:
        # A regular axis may put at 3.0000000000000004 the edge of the bin that counts the threes.
        edges = np.where(np.isclose(edges, edges.round(), rtol=1e-14, atol=1e-12), edges.round(), edges)
        # Unlike NumPy's, its last bin does not hold its right edge.
        edges[-1] = edges[-1] if np.isinf(edges[-1]) else np.nextafter(edges[-1], -np.inf)
    return Histogram(counts, edges)


class Observed(NamedTuple):
    """A column for each of a model's, and what goes with the rows."""

    columns: list[Column]
    counts: Floats | None = None
    weights: Floats | None = None
    drop_missing: bool = False
    # The rows' pandas index, which any series that is paired with them must share.
    pandas_index: Any = None
    levels: Seen | None = None


def prepare(
    values: Any,
    what: str,
    ndim: int | None = 1,
    law: _core.ModelSpec | None = None,
    place: int = 0,
    seen: Seen | None = None,
) -> Column:
    """One column, of `ndim` dimensions unless that is None. It is at `place` among those of `law`.

    If it is categorical, its levels are noted in `seen`.
    """
    if not isinstance(values, (Censored, Histogram)) and is_binned(values):
        values = _from_uhi(
            values, what, law is not None and place < law._modelled and law._is_discrete(place)
        )
    if isinstance(values, Histogram):
        return ("histogram", values.counts, values.edges)
    prepared: Column
    if isinstance(values, Censored):
        prepared = ("censored", values.low, values.high)
    elif law is not None and law._has_levels and law._levels(place) is not None:
        prepared, levels = encode(values, what)
        if seen is not None:
            seen[law._columns[place]] = levels
    else:
        prepared = floats(values, what)
    if ndim is not None and first(prepared).ndim != ndim:
        raise DataError(
            f"{what} has shape {first(prepared).shape}; it must be {('one', 'two')[ndim - 1]}-dimensional"
        )
    return prepared


def first(prepared: Column) -> Floats:
    return prepared[1] if isinstance(prepared, tuple) else prepared


def read_columns(
    names: Sequence[str],
    data: Any,
    ndim: int | None = 1,
    law: _core.ModelSpec | None = None,
    seen: Seen | None = None,
) -> list[Column]:
    """The named columns of a table; or, if the first name is empty, `data` itself as the one column.

    They are those of `law`, if it is given.
    """

    if not names[0]:
        if type(data) is not np.ndarray and is_table(data):
            raise DataError(
                "the data is a table; give a distribution one of its columns, or name them in a Model"
            )
        return [prepare(data, label(None), ndim, law, 0, seen)]
    table = data if isinstance(data, Table) else Table(data)
    # The names may be more or fewer than the law's own, and only those with levels need their place there.
    places = {name: c for c, name in enumerate(law._columns)} if law is not None and law._has_levels else None
    columns = {
        label(name): prepare(
            table.raw(name),
            label(name),
            ndim,
            law,
            c if places is None else places.get(name, len(places)),
            seen,
        )
        for c, name in enumerate(names)
    }
    rows = {
        what: first(c) for what, c in columns.items() if not (isinstance(c, tuple) and c[0] == "histogram")
    }
    if len({values.shape for values in rows.values()}) > 1:
        check_lengths(list(rows), [values.ravel() for values in rows.values()])
        raise DataError(f"the columns have different shapes: {[values.shape for values in rows.values()]}")
    return list(columns.values())
