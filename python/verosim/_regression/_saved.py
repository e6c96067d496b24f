"""A fit without its rows, as data that JSON can hold. Reading it back neither parses nor runs its formula."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from verosim._regression._design import Coding
from verosim._regression._fit import Recipe, RegressionFit
from verosim._regression._formula import Factor, Formula, GroupTerm

_RECORDS = {kind.__name__: kind for kind in (Recipe, Coding, Formula, GroupTerm, Factor)}


def _encode(value: Any) -> Any:
    """What JSON lacks becomes an object whose one key names its type."""
    if isinstance(value, np.ndarray):
        return {"array": _encode(value.tolist())}
    if isinstance(value, np.generic):
        return _encode(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, dict):
        return {"dict": [[_encode(key), _encode(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        items = [_encode(item) for item in value]
        return items if isinstance(value, list) else {type(value).__name__: items}
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"the fit cannot be saved: one of its transforms keeps a {type(value).__name__}")


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in _RECORDS:
        return _RECORDS[kind](*_decode(content))
    makers: dict[str, Any] = {
        "array": lambda x: np.array(x, float),
        "float": float,
        "dict": dict,
        "tuple": tuple,
    }
    return makers[kind](_decode(content))


def to_plain(fit: RegressionFit) -> Any:
    return _encode([fit._recipe, fit._figures])


def from_plain(plain: Any) -> RegressionFit:
    try:
        recipe, figures = _decode(plain)
        return RegressionFit(recipe, figures, None)
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"the saved regression is damaged: {type(error).__name__}: {error}") from None
