"""Categorical columns as the core reads them: a number for each level, and NaN for a gap.

A level's number depends on that level alone, and stands for it again if it is coded once more.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verosim import _core
from verosim._base._errors import DataError
from verosim._data._labels import MISSING, as_items, coded
from verosim._data._tables import Floats


def plain(labels: Iterable[Any]) -> list[Any]:
    """With Python's numbers and booleans in place of NumPy's."""
    return [own.item() if isinstance(own, np.integer | np.floating | np.bool_) else own for own in labels]


def encode(values: Any, what: str) -> tuple[Floats, list[Any]]:
    """The codes of values of any shape, and the levels that occur, in order."""
    if isinstance(values, Mapping | set | frozenset):
        raise DataError(f"{what} is a {type(values).__name__}; it must be an array or a list of levels")
    is_sequence = isinstance(values, Sequence) or not hasattr(values, "__len__")
    if is_sequence or (len(getattr(values, "shape", ())) > 1 and not isinstance(values, np.ndarray)):
        values = np.asarray(values, object)
    is_array = isinstance(values, np.ndarray)
    labels = coded(values.ravel() if is_array else values, what, as_declared=True)
    levels = plain(as_items(labels.keys))
    known = np.append(_core.level_codes(levels), np.nan)
    codes = known[np.where(labels.places == MISSING, len(levels), labels.places)].take(labels.codes)
    return codes.reshape(values.shape) if is_array else codes, levels


def present(codes: Floats, levels: list[Any]) -> list[Any]:
    """Those of `levels` that some of these codes stand for."""
    return list(itertools.compress(levels, np.isin(_core.level_codes(levels), codes)))


def check_known(codes: Floats, levels: list[Any], known: list[Any], what: str) -> None:
    """Refuses a row whose level, among those that were coded, is not a `known` one."""
    own = _core.level_codes(levels)
    if (unseen := ~np.isin(own, _core.level_codes(known))).any():
        row = int(np.isin(codes, own[unseen]).argmax())
        level = levels[int((own == codes.flat[row]).argmax())]
        raise DataError(f"{what} has the level {level!r} at row {row}, which the model has not seen")


def decode(codes: Floats, levels: list[Any]) -> NDArray[Any]:
    """The levels that these codes stand for, which must all be among `levels`."""
    known = _core.level_codes(levels)
    order = np.argsort(known)
    is_alike = len(set(map(type, levels))) == 1
    return np.array(levels, None if is_alike else object)[order].take(
        np.searchsorted(known[order], codes), mode="clip"
    )
