"""Fits of each row of an array, or each group of a table."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verosim import _core
from verosim._base._errors import DataError
from verosim._base._run import Progress
from verosim._data._labels import MISSING, Labels, coded, crossed, exact
from verosim._data._observed import Censored, Column, Observed, Seen, first, prepare
from verosim._data._tables import Floats, Table, floats, index_of, is_frame, is_table, label, shared_index
from verosim._fits._batch import Fits
from verosim._fits._fitting import ModelFit, drops_missing, fit_observed, observe, wants_sandwich
from verosim._models._model import ModelSpec, check_law, named_numbers
from verosim._models._simultaneous import Simultaneous

if TYPE_CHECKING:
    from concurrent.futures import Executor

Offsets = NDArray[np.uintp]


def _changed(observed: Observed, change: Callable[[Floats], Floats]) -> Observed:
    """The data with `change` applied to every array."""
    columns: list[Column] = [
        (c[0], change(c[1]), change(c[2])) if isinstance(c, tuple) else change(c) for c in observed.columns
    ]
    counts, weights = (
        None if values is None else change(values) for values in (observed.counts, observed.weights)
    )
    return Observed(columns, counts, weights, observed.drop_missing, levels=observed.levels)


class Slices(NamedTuple):
    """Data sets that lie end to end."""

    law: ModelSpec
    all: Observed
    offsets: Offsets

    def observed(self, index: int) -> Observed:
        return _changed(self.all, lambda values: values[self.offsets[index] : self.offsets[index + 1]])

    def fit(self, index: int, start: Mapping[str, float] | None, sandwich: bool) -> ModelFit:
        return fit_observed(self.law, self.observed(index), start, sandwich=sandwich)

    def sizes(self) -> Any:
        rows = np.ones(self.offsets[-1]) if self.all.counts is None else np.nan_to_num(self.all.counts)
        for values in self.all.columns if self.all.drop_missing else ():
            rows[np.isnan(first(values))] = 0
        return np.diff(np.append(0, rows.cumsum())[self.offsets])

    def is_same(self, other: Any) -> bool:
        def arrays(sets: Slices) -> list[Any]:
            modelled = sorted(
                zip(sets.law._columns, sets.all.columns[: sets.law._modelled], strict=False),
                key=lambda c: c[0],
            )
            limits = [part for _, c in modelled for part in (c[1:] if isinstance(c, tuple) else [c])]
            dropped = (
                np.logical_or.reduce([np.isnan(first(c)) for c in sets.all.columns])
                if sets.all.drop_missing
                else []
            )
            return [
                sets.offsets,
                np.flatnonzero(dropped),
                [] if sets.all.counts is None else sets.all.counts,
                *limits,
            ]

        if not isinstance(other, Slices) or len(ours := arrays(self)) != len(theirs := arrays(other)):
            return False
        return all(a is b or np.array_equal(a, b, equal_nan=True) for a, b in zip(ours, theirs, strict=True))


class PartSlices(NamedTuple):
    """The data sets of a simultaneous model. Its `offsets` are those of each part in turn."""

    law: Simultaneous
    all: Observed
    offsets: Offsets
    parts: dict[str, Slices]

    def observed(self, index: int) -> Observed:
        return self.law._joined({name: sets.observed(index) for name, sets in self.parts.items()})

    def fit(self, index: int, start: Mapping[str, float] | None, sandwich: bool) -> ModelFit:
        return fit_observed(self.law, self.observed(index), start, sandwich=sandwich)

    def sizes(self) -> Any:
        return sum(sets.sizes() for sets in self.parts.values())

    def is_same(self, other: Any) -> bool:
        is_alike = isinstance(other, PartSlices) and self.parts.keys() == other.parts.keys()
        return is_alike and all(sets.is_same(other.parts[name]) for name, sets in self.parts.items())


def _is_ragged(values: Any) -> bool:
    is_list = isinstance(values, list | tuple) and all(
        hasattr(row, "__len__") and not isinstance(row, str) for row in values
    )
    return is_list and (len(set(map(len, values))) > 1 or any(isinstance(row, Censored) for row in values))


def _end_to_end(rows: Any, what: str, has_levels: bool) -> Any:
    if has_levels:
        return np.concatenate([exact(row, what).astype(object) for row in rows])
    columns = [prepare(row, f"{what}, in data set {index},") for index, row in enumerate(rows)]
    low, high = (np.concatenate([c[side] if isinstance(c, tuple) else c for c in columns]) for side in (1, 2))
    return Censored(low, high) if any(isinstance(c, tuple) for c in columns) else low


def _check_indices(arrays: dict[str, Any]) -> None:
    """Each is a table with a row for each data set, a list of data sets, or one row that serves for all."""
    shared_index({what: own.index for what, own in arrays.items() if is_frame(own)})
    within = {
        what: own.columns if is_frame(own) else index_of(own)
        for what, own in arrays.items()
        if np.ndim(getattr(own, "low", 0)) < 2
    }
    shared_index(within)
    lists = {
        what: own
        for what, own in arrays.items()
        if isinstance(own, list | tuple) and own and index_of(own[0]) is not None
    }
    for place, sets in enumerate(zip(*lists.values(), strict=False)):
        names = (f"{what}, in data set {place}," for what in lists)
        shared_index(within | dict(zip(names, map(index_of, sets), strict=True)))


def _stacked(data: Any) -> dict[Any, Any]:
    """One table of the rows of all the data sets, from a 2-D array or a list of arrays for each column."""
    table = Table(data)
    given = {name: own.low if isinstance(own := table.raw(name), Censored) else own for name in table.names}
    if any(map(_is_ragged, given.values())):
        return {
            name: np.concatenate([getattr(row, "low", row) for row in rows]) for name, rows in given.items()
        }
    try:
        return dict(zip(given, map(np.ravel, np.broadcast_arrays(*given.values())), strict=True))
    except ValueError:
        raise DataError(
            "the columns' shapes differ; each needs a row for each data set, or one for all"
        ) from None


def _by_row(law: ModelSpec, data: Any, counts: Any, weights: Any, missing: str) -> tuple[Observed, Offsets]:
    names, table = law._columns, Table(data) if law._columns[0] else None
    if table is None and is_table(data) and not hasattr(data, "columns"):
        raise DataError("the data is a table; name its columns in a Model, and its groups with by=")
    raw = {label(name or None): data if table is None else table.raw(name) for name in names}
    beside = {
        what: table.raw(x) if table and isinstance(x, str) else x
        for what, x in (("counts", counts), ("weights", weights))
    }
    _check_indices(raw | beside)
    if _is_ragged(lead := next(iter(raw.values()))):
        sizes = list(map(len, lead))
        for what, rows in (raw | beside).items():
            if rows is not None and [np.size(getattr(row, "low", row)) for row in rows] != sizes:
                raise DataError(
                    f"{what} has data sets of other lengths than {next(iter(raw))}; they must be equal"
                )
        flat = [
            None if rows is None else _end_to_end(rows, what, law._levels(c) is not None)
            for c, (what, rows) in enumerate((raw | beside).items())
        ]
        joined = flat[0] if table is None else dict(zip(names, flat, strict=False))
        return observe(law, joined, flat[-2], flat[-1], missing), np.cumsum([0, *sizes]).astype(np.uintp)
    seen: Seen = {}
    columns = [prepare(values, what, None, law, c, seen) for c, (what, values) in enumerate(raw.items())]
    if any(isinstance(c, tuple) and c[0] == "histogram" for c in columns):
        raise DataError("fit_many takes rows, not a Histogram; pass the bins as Censored, with counts=")
    shape = first(columns[0]).shape
    if len(shape) != 2:
        raise DataError(
            f"{next(iter(raw))} has shape {shape}; it must have a row for each data set, "
            "unless by= names groups"
        )

    def flatten(values: Floats) -> Floats:
        if values.shape not in (shape, shape[1:]):
            raise DataError(
                f"an array has shape {values.shape} and the data {shape}; "
                "it must match them, or one row of them"
            )
        return values.ravel() if values.shape == shape else np.tile(values, shape[0])

    counts, weights = (None if values is None else floats(values, what) for what, values in beside.items())
    return _changed(Observed(columns, counts, weights, drops_missing(missing), levels=seen), flatten), (
        np.arange(shape[0] + 1) * shape[1]
    ).astype(np.uintp)


def _groups(values: Any, what: str, rows: int) -> Labels:
    labels = coded(values, what)
    if len(labels.codes) != rows:
        raise DataError(
            f"{what} has {len(labels.codes)} rows and the data has {rows}; they must be of equal length"
        )
    if (is_absent := labels.places == MISSING).any():
        row = np.argmax(is_absent[labels.codes])
        raise DataError(f"{what} has a missing value at row {row}; every row must have a group")
    return labels


def _by_group(data: Any, by: Any, observed: Observed) -> tuple[Observed, Offsets, NDArray[Any]]:
    rows = len(first(observed.columns[0]))
    are_names = is_table(data) and (
        isinstance(by, str) or (isinstance(by, list | tuple) and 0 < len(by) != rows)
    )
    names = ([by] if isinstance(by, str) else by) if are_names else []
    columns = {label(name): Table(data).raw(name) for name in names} or {"by": by}
    shared_index({"the data": observed.pandas_index} | {what: index_of(own) for what, own in columns.items()})
    keys, places, codes = crossed([_groups(own, what, rows) for what, own in columns.items()])
    for values in (observed.counts, observed.weights):
        if values is not None and len(values) != rows:
            raise DataError(
                f"counts or weights has {len(values)} rows and the data has {rows}; "
                "they must be of equal length"
            )
    arrays = [part for c in observed.columns for part in (c[1:] if isinstance(c, tuple) else [c])]
    arrays += [values for values in (observed.counts, observed.weights) if values is not None]
    offsets, gathered = _core.regroup(codes, places.tolist(), arrays)
    return _changed(observed, lambda _: gathered.pop(0)), offsets, keys


def _slices(
    law: ModelSpec, data: Any, counts: Any, weights: Any, by: Any, missing: str
) -> tuple[Slices, Any]:
    """The data sets, and their keys if they are groups."""
    keys = None
    if by is None:
        observed, offsets = _by_row(law, data, counts, weights, missing)
    else:
        own = data
        if not law._columns[0] and is_table(data):
            others = [
                name
                for name in Table(data).names
                if name not in ([by] if isinstance(by, str) else list(by)[:100])
            ]
            own = Table(data).raw(others[0]) if len(others) == 1 else data
        observed, offsets, keys = _by_group(data, by, observe(law, own, counts, weights, missing))
    if len(offsets) < 2:
        raise DataError("the data is empty: there are no data sets to fit")
    return Slices(law._knowing(observed), observed, offsets), keys


def _slices_by_part(
    law: Any, data: Any, counts: Any, weights: Any, by: Any, missing: str
) -> tuple[PartSlices, Any]:
    """The same for a `Simultaneous`, whose parts must all have the same data sets."""
    each = (law._beside(counts, "counts"), law._beside(weights, "weights"), law._beside(by, "by"))
    found = law._each(partial(_slices, missing=missing), law._by_part(data, "the data"), *each)
    parts = {name: sets for name, (sets, _) in found.items()}
    lead, (first_sets, keys) = next(iter(found.items()))
    for name, (sets, own) in found.items():
        if len(sets.offsets) != len(first_sets.offsets) or not np.array_equal(own, keys):
            raise DataError(f"parts {lead!r} and {name!r} have different data sets; each needs rows of both")
    observed = law._joined({name: sets.all for name, sets in parts.items()})
    if observed.counts is not None or observed.weights is not None:
        # The core reads them data set by data set.
        numbers = [
            np.arange(len(sets.offsets) - 1).repeat(np.diff(sets.offsets).astype(np.intp))
            for sets in parts.values()
        ]
        order = np.argsort(np.concatenate(numbers), kind="stable")
        counts, weights = (None if x is None else x[order] for x in (observed.counts, observed.weights))
        observed = observed._replace(counts=counts, weights=weights)
    offsets = np.concatenate([sets.offsets for sets in parts.values()])
    return PartSlices(law._knowing(observed), observed, offsets, parts), keys


def fit_many(
    model: ModelSpec,
    data: Any,
    by: Any = None,
    *,
    start: Mapping[str, float] | None = None,
    counts: Any = None,
    weights: Any = None,
    errors: str = "hessian",
    missing: str = "raise",
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Fits:
    """Fits each row of a 2-D array, each item of a list of arrays, or each group of a table.

    `by` is the name of the column that holds the groups, several names, or the labels themselves.
    Without it, a `Model` takes a dict of 2-D arrays, where a 1-D one serves for every data set. The
    other options are those of `fit`. A data set that fails has a status, and spoils no other.

    >>> table = {"life": [3.0, 5.0, 20.0, 60.0], "lot": ["a", "a", "b", "b"]}
    >>> vs.fit_many(vs.Model(life=vs.Exponential()), table, by="lot").params["life.rate"]
    array([0.25 , 0.025])
    """
    law = check_law(model, "the model")
    if law._is_pending and law._formulas():
        rows = data
        if by is None:
            is_split = isinstance(law, Simultaneous) and isinstance(data, Mapping)
            rows = (
                {part: _stacked(own) if is_table(own) else own for part, own in data.items()}
                if is_split
                else _stacked(data)
            )
        law = law._written_out(rows, drops_missing(missing))
    read = _slices_by_part if isinstance(law, Simultaneous) else _slices
    sets, keys = read(law, data, counts, weights, by, missing)
    starts = [] if start is None else named_numbers(start, "start")
    sandwich, options = wants_sandwich(errors, weights), (threads, executor, progress)
    table = _core.fit_many(sets.law, sets.all, sets.offsets, starts, sandwich, options)
    return Fits._of(table, sets, keys=keys, sandwich=sandwich)
