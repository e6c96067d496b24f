"""Labels of any kind as codes: the groups of `fit_many`, and the levels of `regress`.

A label never passes through a float or through text, which would merge some and split others.
"""

from __future__ import annotations

import contextlib
import numbers
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from verosim import _core
from verosim._base._errors import DataError
from verosim._data._tables import is_binned, is_missing

Codes: TypeAlias = NDArray[np.uint32]

MISSING = np.uint32(2**32 - 1)


class Labels(NamedTuple):
    """The distinct labels in order. Row `r` has `keys[places[codes[r]]]`, unless that place is `MISSING`."""

    keys: NDArray[Any]
    places: Codes
    codes: Codes

    def by_row(self) -> Codes:
        """Each row's place."""
        is_in_order = np.array_equal(self.places, np.arange(len(self.places)))
        return self.codes if is_in_order else self.places.take(self.codes)


def _library(values: Any) -> str:
    """Which table library's column it is, if any."""
    pandas, polars, arrow = map(sys.modules.get, ("pandas", "polars", "pyarrow"))
    if pandas and isinstance(values, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        return "pandas"
    if polars and isinstance(values, polars.Series):
        return "polars"
    return "arrow" if arrow and isinstance(values, arrow.Array | arrow.ChunkedArray) else ""


def _type(values: Any) -> Any:
    """Its library's type of a column's items."""
    own = values.type if _library(values) == "arrow" else getattr(values, "dtype", None)
    return getattr(own, "pyarrow_dtype", own)


def _zone(values: Any) -> Any:
    return getattr(_type(values), "tz", None) or getattr(_type(values), "time_zone", None)


def _decoded(values: Any) -> Any:
    """NumPy would read the nulls of an Arrow dictionary as one of its values."""
    if not hasattr(_type(values), "index_type"):
        return values
    own = sys.modules["pyarrow"].array(values) if _library(values) == "pandas" else values
    return own.cast(own.type.value_type)


def _objects(items: Sequence[Any]) -> NDArray[np.object_]:
    return np.fromiter(items, object, len(items))


def _exact(values: Any) -> NDArray[Any]:
    if isinstance(values, list | tuple):
        # One text item would turn the numbers into text too, and one NaN the whole numbers into floats.
        return np.asarray(values, object)
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "mM":
            return values.filled(values.dtype.type("NaT"))
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))
    library = _library(values)
    if library in ("polars", "arrow") and (zone := _zone(values)):
        import pandas as pd

        return np.asarray(pd.DatetimeIndex(np.asarray(values), tz="UTC").tz_convert(zone), object)
    if library == "polars" and values.dtype.is_integer():
        is_plain = not values.null_count() and not str(values.dtype).endswith("128")
        return np.asarray(values) if is_plain else _objects(values.to_list())
    if library == "arrow" and values.null_count and sys.modules["pyarrow"].types.is_integer(values.type):
        return _objects(values.to_pylist())
    if library == "pandas" and not isinstance(values.dtype, np.dtype):
        is_whole = getattr(values.dtype, "categories", values).dtype.kind in "iu"
        if _zone(values) or (is_whole and values.isna().any()):
            return np.asarray(values.astype(object))
    return np.asarray(values)


def exact(values: Any, what: str) -> NDArray[Any]:
    """A column as an array that loses nothing. It holds objects where NumPy's own types would."""
    if is_binned(values):
        raise DataError(f"{what} is a histogram, and rows are needed here")
    array = _exact(_decoded(values))
    if array.ndim != 1:
        raise DataError(f"{what} has shape {array.shape}; it must be one-dimensional")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def is_categorical(values: Any) -> bool:
    """Whether its library holds a column as text or as categories."""
    own = _type(values)
    if hasattr(own, "index_type"):
        return True
    name = type(own).__name__
    return name in ("CategoricalDtype", "StringDtype", "Categorical", "Enum", "String") or (
        name == "DataType" and "string" in str(own)
    )


def _declared(values: Any, what: str) -> list[Any] | None:
    """The categories of a column whose type puts them in an order."""
    own = _type(values)
    if hasattr(own, "index_type"):
        if not own.ordered:
            return None
        array = sys.modules["pyarrow"].array(values) if _library(values) == "pandas" else values
        chunks = getattr(array, "chunks", [array])
        return [key for chunk in chunks for key in exact(chunk.dictionary, what)]
    is_declared = type(own).__name__ in ("CategoricalDtype", "Enum")
    return list(exact(own.categories, what)) if is_declared else None


def _stand_ins(values: Any) -> NDArray[Any] | None:
    """Numbers that tell a library's labels apart, which spares a Python object a row."""
    library = _library(values)
    if library == "pandas":
        is_plain = isinstance(values.dtype, np.dtype) and values.dtype.kind != "O"
        return None if is_plain else np.asarray(values.factorize()[0])
    if library and _zone(values):
        return np.asarray(values)
    if library == "polars" and is_categorical(values):
        polars = sys.modules["polars"]
        text = values.cast(polars.Categorical) if values.dtype == polars.String else values
        return np.asarray(text.to_physical().cast(polars.Int64).fill_null(-1))
    if library == "arrow" and str(values.type).endswith("string"):
        encoded = sys.modules["pyarrow"].chunked_array(getattr(values, "chunks", [values]), values.type)
        return np.asarray(encoded.dictionary_encode().combine_chunks().indices.fill_null(-1))
    return None


def _numbered(array: NDArray[Any]) -> tuple[Codes, NDArray[np.intp]]:
    """Each row's number among the items that differ in their bytes, and each number's first row."""
    codes, firsts = _core.distinct(np.ascontiguousarray(array).view(np.uint8), array.itemsize)
    return codes, firsts.astype(np.intp)


def _used_categories(values: Any) -> tuple[NDArray[Any], Codes]:
    """What `_distinct` answers for a pandas categorical, whose codes need no hashing."""
    # The code of a gap is -1, which is the last place here.
    own, is_used = values.codes.astype(np.intp), np.zeros(len(values.categories) + 1, bool)
    is_used[own] = True
    labels = _exact(values.categories[is_used[:-1]])
    if is_used[-1]:
        gap: Any = labels.dtype.type("NaT") if labels.dtype.kind in "mM" else None
        labels = np.append(labels, gap)
    return labels, (np.cumsum(is_used, dtype=np.uint32) - np.uint32(1)).take(own)


def _distinct(values: Any, what: str) -> tuple[NDArray[Any], Codes]:
    """Some labels, of which a few may be equal or missing, and each row's place among them."""
    values = _decoded(values)
    if type(_type(values)).__name__ == "CategoricalDtype":
        return _used_categories(getattr(values, "array", values))
    if (stand_ins := _stand_ins(values)) is not None:
        codes, firsts = _numbered(stand_ins)
        return exact(values.take(firsts) if hasattr(values, "take") else values[firsts], what), codes
    array = exact(values, what)
    if array.dtype.hasobject or not array.itemsize:
        items = array.tolist()
        places = {item: place for place, item in enumerate(dict.fromkeys(items))}
        return _objects(list(places)), np.fromiter(map(places.__getitem__, items), np.uint32, len(items))
    codes, firsts = _numbered(array)
    return array[firsts], codes


def _number_in(text: str) -> Any:
    """What a reader of CSV files might have made of `text`."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower())


def _sorted(labels: list[Any], what: str) -> list[Any]:
    """Distinct labels in order. Numbers go before text, unless some of the text spells one of them."""
    with contextlib.suppress(TypeError):
        return sorted(labels)
    texts = sorted(own for own in labels if isinstance(own, str))
    figures = {own: own for own in labels if isinstance(own, numbers.Real | np.bool_)}
    if len(texts) + len(figures) < len(labels):
        kinds = ", ".join(sorted({type(own).__name__ for own in labels}))
        raise DataError(f"{what} mixes kinds of label that have no order ({kinds}); convert them to one")
    for text in texts:
        if (twin := _number_in(text)) in figures:
            raise DataError(
                f"{what} mixes kinds of label: it has both the number {figures[twin]} and the text {text!r}; "
                "convert them to one kind, as .astype(str) does"
            )
    return [*sorted(figures), *texts]


def _in_order(labels: NDArray[Any], what: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """The distinct labels in order, and the place among them of each that was given."""
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    keys = _sorted(list(dict.fromkeys(labels)), what)
    places = {key: place for place, key in enumerate(keys)}
    return _objects(keys), np.fromiter(map(places.__getitem__, labels), np.intp, len(labels))


def coded(values: Any, what: str, as_declared: bool = False) -> Labels:
    """The labels that occur in a column: sorted or, if asked, in any order that its type declares."""
    try:
        labels, codes = _distinct(values, what)
    except TypeError as error:
        raise DataError(
            f"{what} cannot be split into levels ({error}); it must hold text or numbers"
        ) from None
    is_known = ~np.fromiter(map(is_missing, labels), bool) if labels.dtype == object else labels == labels
    if as_declared and (declared := _declared(values, what)) is not None:
        ranks = {key: rank for rank, key in enumerate(dict.fromkeys(declared))}
        known = labels[is_known]
        _, firsts, own = np.unique([ranks[key] for key in known], return_index=True, return_inverse=True)
        keys = known[firsts]
    else:
        keys, own = _in_order(labels[is_known], what)
    places = np.full(len(labels), MISSING)
    places[is_known] = own
    return Labels(keys, places, codes)


def as_items(keys: NDArray[Any]) -> list[Any]:
    """Labels as Python's objects, but for times too fine for those, which NumPy would make whole numbers."""
    items: list[Any] = keys.tolist()
    return list(keys) if keys.dtype.kind in "mM" and items and isinstance(items[0], int) else items


def crossed(parts: Sequence[Labels]) -> Labels:
    """The combinations that occur of labels that are not missing, as tuples in order."""
    if len(parts) == 1:
        return parts[0]
    codes = parts[0].by_row()
    for part in parts[1:]:
        codes, firsts = _numbered(codes.astype(np.uint64) * len(part.keys) + part.by_row())
    ranks = np.array([part.places[part.codes[firsts]] for part in parts])
    order = np.lexsort(ranks[::-1])
    places = np.empty(len(order), np.uint32)
    places[order] = np.arange(len(order))
    labels = (as_items(part.keys[own[order]]) for part, own in zip(parts, ranks, strict=True))
    return Labels(_objects(list(zip(*labels, strict=True))), places, codes)
