"""The columns that a formula reads, as numbers or as level codes, less any rows that are dropped."""

from __future__ import annotations

import contextlib
import datetime
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from verosim._base._errors import DataError
from verosim._data._labels import MISSING, Codes, Labels, coded, crossed, exact, is_categorical
from verosim._data._tables import Floats, Table, check_lengths, column, label


def plain(labels: Sequence[Any]) -> list[Any]:
    """Labels as the text, numbers and tuples that a fit names and saves."""
    if set(map(type, labels)) <= {str, int, float, bool}:
        return list(labels)
    return [_plain(own) for own in labels]


def _plain(own: Any) -> Any:
    if isinstance(own, tuple):
        return tuple(map(_plain, own))
    own = own.item() if isinstance(own, np.number | np.bool_ | np.str_) else own
    return own if isinstance(own, str | int | float) else str(own)


def _as_kind_of(level: Any, example: Any, assumes_utc: bool) -> Any:
    """`level` as the kind of thing that `example` is. One time, or one decimal, has many spellings."""
    import pandas as pd

    if isinstance(level, tuple) and isinstance(example, tuple):
        return tuple(_as_kind_of(*pair, assumes_utc) for pair in zip(level, example, strict=False))
    with contextlib.suppress(ValueError, ArithmeticError):
        if isinstance(example, datetime.date) and isinstance(level, str | datetime.date):
            time = pd.Timestamp(level)
            if time.tz is not None:
                return time.tz_convert("UTC")
            return time.tz_localize("UTC") if assumes_utc and getattr(example, "tzinfo", None) else time
        if isinstance(example, datetime.timedelta) and isinstance(level, str):
            return pd.Timedelta(level)
        if isinstance(example, Decimal) and isinstance(level, str):
            return Decimal(level)
    return level


class Levels(NamedTuple):
    """Each row's index into `labels`, or `MISSING`."""

    codes: Codes
    labels: list[Any]

    def used(self) -> Levels:
        """Without the labels that no row has."""
        present = coded(self.codes, "the codes")
        is_known = present.keys != MISSING
        codes = np.where(self.codes == MISSING, MISSING, present.by_row())
        return Levels(codes, [self.labels[code] for code in present.keys[is_known]])

    def by_row(self) -> NDArray[np.object_]:
        """Each row's label, or None."""
        labels = np.fromiter([*self.labels, None], object)
        found: NDArray[np.object_] = labels[np.minimum(self.codes, len(self.labels))]
        return found

    def _places(self, levels: Sequence[Any], assumes_utc: bool) -> list[Any]:
        places = {level: place for place, level in enumerate(plain(levels))}
        found = [places.get(own, MISSING) for own in plain(self.labels)]
        if MISSING not in found:
            return found
        example = self.labels[found.index(MISSING)]
        places = {_as_kind_of(level, example, assumes_utc): place for level, place in places.items()}
        respelt = (places.get(_as_kind_of(own, example, False), MISSING) for own in self.labels)
        return list(map(min, found, respelt))

    def under(self, levels: Sequence[Any], what: str, rule: str, assumes_utc: bool = False) -> Levels:
        """The same rows, coded by `levels`. With `assumes_utc`, a time among those needs no zone."""
        codes = np.array(self._places(levels, assumes_utc), np.uint32)[self.codes]
        if (unseen := codes == MISSING).any():
            row = int(unseen.argmax())
            raise DataError(
                f"{what} has the level {_plain(self.labels[self.codes[row]])!r} at row {row}, {rule}"
            )
        return Levels(codes, list(levels))


Column: TypeAlias = NDArray[Any] | Levels


def _levels(labels: Labels) -> Levels:
    import pandas as pd

    keys = labels.keys.astype(str) if labels.keys.dtype.kind == "S" else labels.keys
    return Levels(labels.by_row(), (pd.Index(keys) if keys.dtype.kind in "mM" else keys).tolist())


def cross(parts: Sequence[Levels]) -> Levels:
    """The combinations of levels that occur, labelled by tuples."""
    if len(parts) == 1:
        return parts[0]
    return _levels(
        crossed(
            [
                Labels(np.fromiter(labels, object), np.arange(len(labels), dtype=np.uint32), codes)
                for codes, labels in parts
            ]
        )
    )


def read(raw: Any, what: str) -> Column:
    """Text and categorical columns as levels. Any other is an array of its own type, or of objects."""
    import pandas as pd

    if type(raw) is pd.Series and isinstance(raw.dtype, np.dtype):
        raw = raw.values
    if type(raw) is np.ndarray and raw.ndim == 1 and raw.dtype.kind in "biuf" and raw.dtype.isnative:
        return raw
    if is_categorical(raw):
        return _levels(coded(raw, what, as_declared=True))
    array = exact(raw, what)
    is_text = array.dtype.kind in "UST" or kind_of(array) == "string"
    return _levels(coded(array, what)) if is_text else array


def kind_of(values: NDArray[Any]) -> str:
    """pandas's word for what an array holds, gaps aside: "boolean", "integer", "string" and so on."""
    import pandas as pd

    return str(pd.api.types.infer_dtype(values))


def is_boolean(values: Column) -> bool:
    return not isinstance(values, Levels) and values.dtype.kind in "bO" and kind_of(values) == "boolean"


def taken(values: Column, rows: NDArray[np.intp]) -> Column:
    return Levels(values.codes[rows], values.labels).used() if isinstance(values, Levels) else values[rows]


def as_floats(values: Column, what: str) -> Floats:
    if isinstance(values, Levels):
        shown = f" ({_plain(values.labels[0])!r})" if values.labels else ""
        raise DataError(f"{what} holds text or categories{shown}; it must hold real numbers")
    if values.dtype.kind == "O" and set(map(type, values)) <= {float, int, bool, type(None)}:
        return column(np.where(np.equal(values, np.array(None)), np.nan, values).tolist(), what)
    return column(values, what)


def as_levels(values: Column, what: str) -> Levels:
    return values if isinstance(values, Levels) else _levels(coded(values, what))


def gaps(values: Column) -> NDArray[np.bool_]:
    import pandas as pd

    found: NDArray[np.bool_] = values.codes == MISSING if isinstance(values, Levels) else pd.isna(values)
    return found


class Columns:
    """Some columns of a table: `whole`, and as `values` at the rows that are used.

    `kept` numbers those rows, unless all are used.
    """

    def __init__(self, table: Table, names: Iterable[str], drop: bool, remedy: str) -> None:
        self.remedy = remedy
        self.whole = {name: read(table.raw(name), label(name)) for name in dict.fromkeys(names)}
        self.values = self.whole
        sized = [v.codes if isinstance(v, Levels) else v for v in self.values.values()]
        check_lengths([label(name) for name in self.values], sized)
        self.rows = len(sized[0] if sized else table.raw(table.names[0]) if table.names else ())
        self.kept: NDArray[np.intp] | None = None
        self.dropped = 0
        if drop and (missing := np.logical_or.reduce([gaps(v) for v in self.values.values()])).any():
            self.leave_out(missing)

    def leave_out(self, missing: NDArray[np.bool_]) -> None:
        """Drops some more of the rows that are used."""
        self.kept = np.flatnonzero(~missing) if self.kept is None else self.kept[~missing]
        self.rows, self.dropped = len(self.kept), self.dropped + int(missing.sum())
        self.values = {name: taken(values, self.kept) for name, values in self.whole.items()}

    def complete(self, name: str) -> Column:
        """A column, which must have no missing value."""
        if (missing := gaps(self.values[name])).any():
            raise DataError(f"{label(name)} has a missing value at row {missing.argmax()}; {self.remedy}")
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
