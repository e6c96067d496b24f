"""Turns data as users hold it into contiguous float64 columns, with NaN for what is missing."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from verosim._errors import DataError

Floats: TypeAlias = NDArray[np.float64]
_FLOAT64 = np.dtype(np.float64)


def label(name: str | None) -> str:
    """How messages speak of a column. A lone distribution's data has no name."""
    return "the data" if name is None else f"column {name!r}"


def is_missing(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    if value is None or value is np.ma.masked or (pandas is not None and value is pandas.NA):
        return True
    return isinstance(value, float | np.floating) and value != value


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
    kind = "text" if isinstance(value, str | bytes) else type(value).__name__
    shown = value.item() if isinstance(value, np.str_) else value
    raise DataError(f"{what} holds {kind} ({shown!r} at row {row}); it must hold real numbers")


def legible(values: Any) -> Any:
    """`values` in a form from which NumPy loses nothing."""
    if isinstance(values, list | tuple):
        has_masks = (
            len(values)
            and hasattr(values[0], "__len__")
            and any(hasattr(row, "fill_value") for row in values)
        )
        return np.ma.array(values) if has_masks else values
    # Asking the type spares pandas a search of its labels, which would take longer than a small fit.
    if not hasattr(type(values), "cast"):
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
    values = legible(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"{what} has rows of unequal lengths; it must be an array of numbers") from None
    if array.dtype.kind in "mM":
        raise DataError(f"{what} holds dates or durations; convert them to numbers in a unit of your choice")
    if array.dtype.kind not in "fiub":
        # Read a list afresh: one text item makes NumPy turn its numbers into text too.
        items = np.asarray(values, dtype=object) if isinstance(values, list | tuple) else array
        flat = [_number(value, what, row) for row, value in enumerate(items.flat)]
        array = np.array(flat, dtype=np.float64).reshape(array.shape)
    if not (array.dtype == _FLOAT64 and array.flags.c_contiguous and array.flags.aligned):
        array = np.array(array, np.float64, order="C")
    if hasattr(type(values), "fill_value") and np.ma.isMaskedArray(values):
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
        if isinstance(data, Mapping):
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
        return self._data[name] if self._frame is None else self._frame.get_column(name).to_native()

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
