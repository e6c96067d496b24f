"""The groups of a table, from labels of any kind."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verosim import _core
from verosim._data import is_missing, legible
from verosim._errors import DataError

Codes = NDArray[np.uint32]


class Groups(NamedTuple):
    """The distinct labels in order. Row `r` has the label `keys[places[codes[r]]]`."""

    keys: NDArray[Any]
    places: NDArray[np.intp]
    codes: Codes


def _numbered(array: NDArray[Any]) -> tuple[Codes, NDArray[np.intp]]:
    """Each row's number among the items that differ in their bytes, and each number's first row."""
    codes, firsts = _core.distinct(np.ascontiguousarray(array).view(np.uint8), array.itemsize)
    return codes, firsts.astype(np.intp)


def _encoded(values: Any) -> Any:
    """Numbers that stand for a table library's text or categories, which spares a Python object a row."""
    pandas, polars, arrow = map(sys.modules.get, ("pandas", "polars", "pyarrow"))
    if pandas and isinstance(values, pandas.Series | pandas.Categorical):
        return values.factorize()[0] if values.dtype.kind == "O" else None
    if polars and isinstance(values, polars.Series):
        text = values.cast(polars.Categorical) if values.dtype == polars.String else values
        is_coded = text.dtype in (polars.Categorical, polars.Enum)
        return text.to_physical().cast(polars.Int64).fill_null(-1) if is_coded else None
    if arrow and isinstance(values, arrow.ChunkedArray) and str(values.type).endswith("string"):
        return values.dictionary_encode().combine_chunks().indices.fill_null(-1)
    return None


def _distinct(values: Any, what: str, rows: int) -> tuple[NDArray[Any], Codes]:
    """Some labels, with None for any that is masked, and each row's place among them."""
    values = legible(values)
    encoded = _encoded(values)
    kind = object if isinstance(values, list | tuple) else None
    array = np.asarray(values if encoded is None else encoded, dtype=kind)
    if array.shape != (rows,):
        raise DataError(
            f"{what} has shape {array.shape} and the data has {rows} rows; they must be of equal length"
        )
    if np.ma.is_masked(values):
        array = np.where(values.mask, np.array(None), array.astype(object))
    if array.dtype.hasobject or not array.itemsize:
        items = array.tolist()
        numbers = {item: number for number, item in enumerate(dict.fromkeys(items))}
        return np.fromiter(numbers, object), np.fromiter(map(numbers.__getitem__, items), np.uint32, rows)
    codes, firsts = _numbered(array)
    if encoded is None:
        return array[firsts], codes
    return np.asarray(values.take(firsts) if hasattr(values, "take") else values[firsts]), codes


def _of_column(values: Any, what: str, rows: int) -> Groups:
    labels, codes = _distinct(values, what, rows)
    is_absent = np.fromiter(map(is_missing, labels), bool) if labels.dtype == object else labels != labels
    if is_absent.any():
        row = np.argmax(is_absent[codes])
        raise DataError(f"{what} has a missing value at row {row}; every row must have a group")
    try:
        return Groups(*np.unique(labels, return_inverse=True), codes)
    except TypeError:
        raise DataError(f"{what} mixes kinds of label, such as text and numbers") from None


def groups(columns: Sequence[tuple[Any, str]], rows: int) -> Groups:
    """The groups that columns of labels make together. Each comes with its name for messages."""
    each = [_of_column(values, what, rows) for values, what in columns]
    if len(each) == 1:
        return each[0]
    codes = each[0].codes
    for own in each[1:]:
        codes, firsts = _numbered(codes.astype(np.uint64) * len(own.places) + own.codes)
    ranks = np.column_stack([own.places[own.codes[firsts]] for own in each])
    kept, places = np.unique(ranks, axis=0, return_inverse=True)
    labels = (own.keys[at].tolist() for own, at in zip(each, kept.T, strict=True))
    return Groups(np.fromiter(zip(*labels, strict=True), object), places.ravel(), codes)
