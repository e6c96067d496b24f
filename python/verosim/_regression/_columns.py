"""The columns that a formula reads, as numbers or as level codes, less any rows that are dropped."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from verosim._data import Floats, Table, check_lengths, column, label
from verosim._errors import DataError

Codes: TypeAlias = NDArray[np.uint32]

MISSING = np.uint32(2**32 - 1)


class Levels(NamedTuple):
    """Each row's index into `labels`, or `MISSING`."""

    codes: Codes
    labels: list[Any]

    def used(self) -> Levels:
        """Without the labels that no row has."""
        present = factorize(self.codes)
        return Levels(present.codes, [self.labels[code] for code in present.labels])

    def under(self, labels: Sequence[Any], what: str, rule: str) -> Levels:
        """The same rows, coded by `labels`."""
        places = {name: place for place, name in enumerate(labels)}
        codes = np.array([places.get(name, MISSING) for name in self.labels], np.uint32)[self.codes]
        if (unseen := codes == MISSING).any():
            row = int(unseen.argmax())
            raise DataError(f"{what} has the level {self.labels[self.codes[row]]!r} at row {row}, {rule}")
        return Levels(codes, list(labels))


def _plain(labels: Any) -> list[Any]:
    """Labels as text and numbers."""
    found: list[Any] = labels.tolist()
    if labels.dtype.kind in "biuf" or set(map(type, found)) <= {str}:
        return found
    found = [name.item() if isinstance(name, np.number | np.bool_ | np.str_) else name for name in found]
    return [name if isinstance(name, str | int | float) else str(name) for name in found]


def factorize(values: Any) -> Levels:
    """The levels that occur: in a pandas categorical's own order, and otherwise sorted."""
    import pandas as pd

    codes, labels = pd.factorize(values, sort=True)
    if isinstance(labels.dtype, pd.CategoricalDtype):
        labels = np.asarray(labels)
    return Levels(codes.astype(np.uint32), _plain(pd.Index(labels) if labels.dtype.kind in "mM" else labels))


def cross(parts: Sequence[Levels]) -> Levels:
    """The combinations of levels that occur, labelled by tuples."""
    if len(parts) == 1:
        return parts[0]
    codes = parts[0].codes
    for part in parts[1:]:
        codes = factorize(codes.astype(np.int64) * len(part.labels) + part.codes).codes
    rows = np.empty(int(codes.max(initial=0)) + 1 if len(codes) else 0, np.intp)
    rows[codes] = np.arange(len(codes))
    labels = (np.array(part.labels, object)[part.codes[rows]].tolist() for part in parts)
    return Levels(codes, list(zip(*labels, strict=True)))


def read(raw: Any, what: str) -> NDArray[Any] | Levels:
    """Text and categorical columns as levels. Any other is an array of its own type, or of objects."""
    import pandas as pd

    if type(raw) is pd.Series and type(values := raw.values) is np.ndarray:
        raw = values
    if type(raw) is np.ndarray and raw.ndim == 1 and raw.dtype.kind in "biuf" and raw.dtype.isnative:
        return raw
    if hasattr(getattr(raw, "type", None), "index_type"):
        # NumPy would read the nulls of an Arrow dictionary as one of its values.
        raw = raw.to_pandas() if raw.type.ordered else raw.cast(raw.type.value_type)
    dtype = getattr(raw, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype | pd.StringDtype):
        return factorize(raw)
    if isinstance(raw, np.ma.MaskedArray):
        raw = np.where(np.ma.getmaskarray(raw), np.array(None), raw.data.astype(object))
    # One text item would make NumPy turn a list's numbers into text too.
    array = np.asarray(raw, object if isinstance(raw, list | tuple) else None)
    if array.ndim != 1:
        raise DataError(f"{what} has shape {array.shape}; it must be one-dimensional")
    if type(dtype).__name__ == "Enum":
        return factorize(pd.Categorical(array, categories=raw.dtype.categories.to_list()))
    if array.dtype.kind in "UST" or (array.dtype.kind == "O" and pd.api.types.infer_dtype(array) == "string"):
        return factorize(array.astype(str) if array.dtype.kind == "S" else array)
    if array.dtype.kind == "f" and str(getattr(raw, "type", dtype)).lower().startswith(("int", "uint")):
        # Missing values have made whole numbers into floats, whose levels would be named 1.0.
        return np.where(np.isnan(array), np.array(None), np.nan_to_num(array).astype(np.int64).astype(object))
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def as_floats(values: NDArray[Any] | Levels, what: str) -> Floats:
    if isinstance(values, Levels):
        shown = f" ({values.labels[0]!r})" if values.labels else ""
        raise DataError(f"{what} holds text or categories{shown}; it must hold real numbers")
    if values.dtype.kind == "O" and set(map(type, values)) <= {float, int, bool, type(None)}:
        return column(np.where(np.equal(values, np.array(None)), np.nan, values).tolist(), what)
    return column(values, what)


def as_levels(values: NDArray[Any] | Levels, what: str) -> Levels:
    try:
        return values if isinstance(values, Levels) else factorize(values)
    except TypeError as error:
        raise DataError(
            f"{what} cannot be split into levels ({error}); it must hold text or numbers"
        ) from None


def gaps(values: NDArray[Any] | Levels) -> NDArray[np.bool_]:
    import pandas as pd

    found: NDArray[np.bool_] = values.codes == MISSING if isinstance(values, Levels) else pd.isna(values)
    return found


class Columns:
    """Some columns of a table. `kept` numbers the rows that are used, unless all are."""

    def __init__(self, table: Table, names: Iterable[str], drop: bool, remedy: str) -> None:
        self._remedy = remedy
        self.values = {name: read(table.raw(name), label(name)) for name in dict.fromkeys(names)}
        sized = [v.codes if isinstance(v, Levels) else v for v in self.values.values()]
        check_lengths([label(name) for name in self.values], sized)
        self.rows = len(sized[0] if sized else table.raw(table.names[0]) if table.names else ())
        self.kept: NDArray[np.intp] | None = None
        self.dropped = 0
        if drop and (missing := np.logical_or.reduce([gaps(v) for v in self.values.values()])).any():
            self.kept = np.flatnonzero(~missing)
            self.rows, self.dropped = len(self.kept), len(missing) - len(self.kept)
            for name, v in self.values.items():
                self.values[name] = (
                    Levels(v.codes[self.kept], v.labels).used() if isinstance(v, Levels) else v[self.kept]
                )

    def complete(self, name: str) -> NDArray[Any] | Levels:
        """A column, which must have no missing value."""
        if (missing := gaps(self.values[name])).any():
            raise DataError(f"{label(name)} has a missing value at row {missing.argmax()}; {self._remedy}")
        return self.values[name]

    def explain(self, error: DataError) -> DataError:
        """`error` with the user's row numbers, unless a missing value lies behind it.

        The core finds a bad number at no cost, so plain columns are searched only once it has.
        """
        kept = self.kept
        if kept is not None:
            return DataError(re.sub(r"(?<= at row )\d+", lambda row: str(kept[int(row[0])]), str(error)))
        try:
            for name in self.values:
                self.complete(name)
        except DataError as missing:
            return missing
        return error
