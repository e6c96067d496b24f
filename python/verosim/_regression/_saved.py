"""A fit's recipe and figures as data that JSON can hold. Reading them neither parses nor runs a formula."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from verosim._regression._design import Coding, Recipe
from verosim._regression._formula import Factor, Formula, GroupTerm

_RECORDS = {kind.__name__: kind for kind in (Recipe, Coding, Formula, GroupTerm, Factor)}


def encode(value: Any) -> Any:
    """What JSON lacks becomes an object whose one key names its type."""
    if isinstance(value, np.ndarray):
        return {"array": encode(value.tolist())}
    if isinstance(value, np.generic):
        return encode(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, dict):
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        items = [encode(item) for item in value]
        return items if isinstance(value, list) else {type(value).__name__: items}
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"the fit cannot be saved: one of its transforms keeps a {type(value).__name__}")


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in _RECORDS:
        return _RECORDS[kind](*decode(content))
    makers: dict[str, Any] = {
        "array": lambda x: np.array(x, float),
        "float": float,
        "dict": dict,
        "tuple": tuple,
    }
    return makers[kind](decode(content))
