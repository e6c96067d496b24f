"""Turns data as users hold it into contiguous float64 columns, with NaN for what is missing."""

from __future__ import annotations

import datetime
import numbers
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from verosim._base._errors import DataError

Floats: TypeAlias = NDArray[np.float64]
_FLOAT64 = np.dtype(np.float64)
# Asking a type for an attribute that it lacks is slow beside a small fit.
_has: Callable[[type, str], bool] = lru_cache(maxsize=256)(hasattr)
_TIMES = "holds dates or durations; convert them to numbers in a unit of your choice"


def label(name: str | None) -> str:
    """How messages speak of a column. A lone distribution's data has no name."""
    return "the data" if name is None else f"column {name!r}"


def is_missing(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    if value is None or value is np.ma.masked or (pandas and (value is pandas.NA or value is pandas.NaT)):
        return True
    return isinstance(value, numbers.Number | np.datetime64) and bool(value != value)


def is_binned(values: object) -> bool:
    """Whether it follows the UHI protocol, as the histograms of boost-histogram, hist and uproot do."""
    return _has(type(values), "variances") and hasattr(values, "axes")


def index_of(values: Any) -> Any:
    """The pandas index of a series or a table, or of what a `Censored` was made from; else None."""
    kind = type(values)
    if _has(kind, "_pandas_index"):
        return values._pandas_index
    return values.index if _has(kind, "iloc") else None


def is_frame(values: object) -> bool:
    """Whether it is a pandas table, whose columns have an index as its rows do."""
    return _has(type(values), "iloc") and _has(type(values), "columns")


def shared_index(indices: Mapping[str, Any]) -> Any:
    """The one index of things whose rows are paired by position. Those that have none agree with any.

    Pairing by label would be a guess too: a series made from a sorted table's values has fresh labels.
    """
    first, shared = "", None
    for what, index in indices.items():
        if shared is None:
            first, shared = what, index
        # Unequal lengths have a plainer message of their own.
        elif index is not None and len(index) == len(shared) and not index.equals(shared):
            raise DataError(
                f"{what} and {first} have different pandas indices, so it is unclear which rows belong "
                "together; pair them by label with .reindex(other.index), or by position with .to_numpy()"
            )
    return shared


def _number(value: Any, what: str, row: int) -> float:
    if is_missing(value):
        return np.nan
    # Decimal is a Number that is neither Real nor Complex.
    is_complex = isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real)
    if (
        isinstance(value, numbers.Number | np.bool_)
        and not is_complex
        and not isinstance(value, np.timedelta64)
    ):
        try:
            return float(value)  # type: ignore[arg-type]
        except OverflowError:
            raise DataError(f"{what} has a number at row {row} that is too large for float64") from None
    if isinstance(value, datetime.date | datetime.timedelta):
        raise DataError(f"{what} {_TIMES}")
    kind = "text" if isinstance(value, str | bytes) else type(value).__name__
    shown = value.item() if isinstance(value, np.str_) else value
    raise DataError(f"{what} holds {kind} ({shown!r} at row {row}); it must hold real numbers")


def _legible(values: Any) -> Any:
    """`values` in a form from which NumPy loses nothing."""
    if isinstance(values, list | tuple):
        has_masks = (
            len(values)
            and hasattr(values[0], "__len__")
            and any(hasattr(row, "fill_value") for row in values)
        )
        return np.ma.array(values) if has_masks else values
    # Asking the type spares pandas a search of its labels, which would take longer than a small fit.
    if not _has(type(values), "cast"):
        return values
    if hasattr(getattr(values, "type", None), "index_type"):
        # NumPy would read the nulls of an Arrow dictionary column as values.
        return values.cast(values.type.value_type)
    return values.cast(float) if str(getattr(values, "dtype", "")).endswith("Int128") else values


def floats(values: Any, what: str) -> Floats:
    """`values`, of any shape, as C-contiguous float64. `what` names them in messages."""
    if type(values) is np.ndarray and values.dtype is _FLOAT64 and values.flags.carray:
        return values
    if isinstance(values, Mapping | set | frozenset):
        raise DataError(f"{what} is a {type(values).__name__}; it must be an array or a list of numbers")
    if is_binned(values[0] if isinstance(values, list | tuple) and values else values):
        raise DataError(f"{what} holds a histogram, and rows are needed here; its counts are its .values()")
    values = _legible(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"{what} has rows of unequal lengths; it must be an array of numbers") from None
    if array.dtype.kind in "mM":
        raise DataError(f"{what} {_TIMES}")
    if array.dtype.kind not in "fiub":
        # Read a list afresh: one text item makes NumPy turn its numbers into text too.
        items = np.asarray(values, dtype=object) if isinstance(values, list | tuple) else array
        flat = [_number(value, what, row) for row, value in enumerate(items.flat)]
        array = np.array(flat, dtype=np.float64).reshape(array.shape)
    if not (array.dtype == _FLOAT64 and array.flags.c_contiguous and array.flags.aligned):
        array = np.array(array, np.float64, order="C")
    if _has(type(values), "fill_value") and np.ma.isMaskedArray(values):
        array = np.where(np.ma.getmaskarray(values), np.nan, array)
    return array


def column(values: Any, what: str) -> Floats:
    """`values` as one column."""
    array = floats(values, what)
    if array.ndim != 1:
        raise DataError(f"{what} has shape {array.shape}; it must be one-dimensional")
    return array


class Table:
    """Named columns from a dict, a structured array, or a pandas, Polars or Arrow table."""

    def __init__(self, data: Any) -> None:
        self._frame: Any = None
        self._data = data
        # The pandas index of the rows. That of a dict is known once a series has been read from it.
        self.index, self._indexed = index_of(data), ""
        self._is_dict = isinstance(data, Mapping)
        if self._is_dict:
            self.names: list[Any] = list(data)
        elif isinstance(data, np.ndarray) and data.dtype.names:
            self.names = list(data.dtype.names)
        elif type(data) is getattr(sys.modules.get("pandas"), "DataFrame", None) and data.columns.is_unique:
            # Indexing it directly saves more than a small fit takes.
            self.names = data.columns.tolist()
        elif type(data) is getattr(sys.modules.get("polars"), "DataFrame", None):
            self.names = data.columns
        elif hasattr(data, "column_names") and len(set(data.column_names)) == len(data.column_names):
            self.names = list(data.column_names)
        else:
            import narwhals as nw

            try:
                self._frame = nw.from_native(data, eager_only=True)
            except nw.exceptions.DuplicateError as error:
                raise DataError(f"the table has two columns of one name: {error}") from None
            except TypeError:
                raise DataError(
                    f"the data is a {type(data).__name__}; it must be a table: a dict of columns, or a "
                    "pandas, Polars or Arrow table (collect a lazy one first)"
                ) from None
            self.names = list(self._frame.columns)

    def raw(self, name: Any) -> Any:
        """A column as its owner holds it."""
        if name not in self.names:
            shown = ", ".join(map(repr, self.names[:20])) + (", ..." if len(self.names) > 20 else "")
            raise DataError(f"the data has no column {name!r}; its columns are {shown or 'none'}")
        if self._frame is not None:
            return self._frame.get_column(name).to_native()
        values = self._data[name]
        if self._is_dict and (index := index_of(values)) is not None:
            if self.index is None:
                self.index, self._indexed = index, label(name)
            shared_index({self._indexed: self.index, label(name): index})
        return values

    def floats(self, names: Sequence[str]) -> list[Floats]:
        columns = [column(self.raw(name), label(name)) for name in names]
        check_lengths([label(name) for name in names], columns)
        return columns


def is_table(data: Any) -> bool:
    return (
        isinstance(data, Mapping)
        or hasattr(data, "columns")
        or bool(getattr(getattr(data, "dtype", None), "names", None))
    )


def check_lengths(labels: Sequence[str], columns: Sequence[Any]) -> None:
    for what, values in zip(labels, columns, strict=True):
        if len(values) != len(columns[0]):
            raise DataError(
                f"{what} has {len(values)} rows and {labels[0]} has {len(columns[0])}; "
                "they must be of equal length"
            )
