"""The columns that a term's code makes, and whether a row's value depends on the other rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verosim._base._errors import DataError, ModelError
from verosim._data._tables import label
from verosim._formula._code import Categorical
from verosim._formula._coding import Coding
from verosim._formula._columns import Column, Levels, as_floats, gaps, kind_of, read, taken
from verosim._formula._evaluate import evaluate

# Floats hold every whole number up to this.
MAX_EXACT = 2**53
# How many rows are computed alone, to see whether they need the others.
LONE_ROWS = 5

_NUMERIC = ("floating", "integer", "mixed-integer-float", "decimal")


class Computed(NamedTuple):
    """A term's columns by name. They may have gaps."""

    columns: dict[str, Column]
    # If the columns add up to one, the name of the one that an intercept displaces.
    spare: str | None = None
    # The contrasts and the levels, if the term is a `C(...)`.
    categorical: tuple[Any, Any] | None = None

    def at(self, rows: NDArray[np.intp]) -> Computed:
        return self._replace(columns={name: taken(values, rows) for name, values in self.columns.items()})


def _items(values: Column) -> NDArray[Any]:
    return values.by_row() if isinstance(values, Levels) else values


def _series(values: Column, what: str, keeps_long_numbers: bool) -> Any:
    """A column as code sees it."""
    import pandas as pd

    items = _items(values)
    kind = kind_of(items)
    if kind not in _NUMERIC and not (kind == "boolean" and gaps(items).any()):
        return pd.Series(items).infer_objects()
    # Powers of integers would overflow unnoticed. Python's own do not, and keep a serial number whole.
    floats = as_floats(items, what)
    if kind == "integer" and keeps_long_numbers and np.any(np.abs(floats) >= MAX_EXACT):
        return pd.Series(np.where(np.isnan(floats), np.nan, items.astype(object)), dtype=object)
    return pd.Series(floats)


def _column(values: Any, name: str, rows: int) -> Column:
    found = read(getattr(values, "__wrapped__", values), f"the term {name}")
    if (size := len(found.codes if isinstance(found, Levels) else found)) != rows:
        raise ModelError(f"the term {name} has {size} values for {rows} rows")
    return found


def as_labels(values: Column) -> Column:
    """Whole numbers that code has made floats of as integers again, whose levels are named 2 and not 2.0."""
    if isinstance(values, Levels) or values.dtype.kind != "f":
        return values
    missing = np.isnan(values)
    if not np.all(missing | ((values == np.floor(values)) & (np.abs(values) < MAX_EXACT))):
        return values
    whole = np.nan_to_num(values).astype(np.int64)
    return np.where(missing, np.array(None), whole.astype(object)) if missing.any() else whole


def compute(code: str, columns: Mapping[str, Column], rows: int, coding: Coding, learns: bool) -> Computed:
    from formulaic.utils.cast import as_columns

    given = {name: _series(own, label(name), not coding.is_format_1) for name, own in columns.items()}
    value = evaluate(code, given, coding, learns)
    if isinstance(value, Categorical):
        # A column itself keeps its own type and order of levels.
        own = [columns[name] for name, series in given.items() if series is value.data]
        labels = own[0] if own else as_labels(_column(value.data, code, rows))
        return Computed({code: labels}, None, value[1:])
    about = getattr(value, "__formulaic_metadata__", None)
    if np.ndim(value) == 0 and not isinstance(value, dict):
        value = np.full(rows, value)
    parts = as_columns(value) if np.ndim(value) < 3 else value
    if not isinstance(parts, dict):
        return Computed({code: _column(value, code, rows)})
    named = {f"{code}[{key}]": part for key, part in parts.items() if not str(key).startswith("__")}
    spare = f"{code}[{about.drop_field}]" if about and about.spans_intercept else None
    return Computed({name: _column(part, name, rows) for name, part in named.items()}, spare)


def _are_alike(ours: Column, theirs: Column) -> bool:
    known = ~gaps(ours)
    if not np.array_equal(known, ~gaps(theirs)):
        return False
    a, b = _items(ours)[known], _items(theirs)[known]
    if a.dtype.kind == b.dtype.kind == "f":
        return bool(np.allclose(a, b, rtol=1e-9, atol=1e-12 * np.abs(a[np.isfinite(a)]).max(initial=0)))
    return bool(np.array_equal(a, b))


class Probe(NamedTuple):
    """Computes a term again on some of its rows, to see whether those keep their values."""

    code: str
    columns: Mapping[str, Column]
    rows: int
    coding: Coding
    value: Computed

    def _holds_at(self, rows: NDArray[np.intp]) -> bool:
        some = {name: taken(values, rows) for name, values in self.columns.items()}
        try:
            again = compute(self.code, some, len(rows), self.coding, learns=False).columns
        except (DataError, ModelError):
            return False
        before = self.value.at(rows).columns
        return again.keys() == before.keys() and all(_are_alike(before[k], again[k]) for k in before)

    def needs_order(self) -> bool:
        """As a lag or a running sum does."""
        return not self._holds_at(np.r_[0 : self.rows : 2, 1 : self.rows : 2][::-1])

    def needs_other_rows(self) -> bool:
        """As a rank or a group's mean does, too."""
        is_known = ~np.logical_or.reduce([gaps(values) for values in self.value.columns.values()])
        known = np.flatnonzero(is_known)
        lone = known[:: max(1, len(known) // LONE_ROWS), None]
        halves = [known[::2], known[1::2][::-1]]
        return not all(self._holds_at(rows) for rows in [*lone, *halves] if len(rows))


def digest(columns: Mapping[str, Column]) -> bytes:
    """Tells whether columns are those that were fitted."""
    import hashlib  # It loads OpenSSL, which would add a tenth to `import verosim`.

    import pandas as pd

    found = hashlib.sha256()
    for name, values in columns.items():
        found.update(pd.util.hash_pandas_object(_series(values, label(name), True)).to_numpy().tobytes())
    return found.digest()
