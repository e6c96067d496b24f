"""What a regression keeps of its formula, its rows and its figures."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from verosim._data._tables import Floats
from verosim._formula._coding import Coding
from verosim._formula._terms import Formula


class Recipe(NamedTuple):
    """What was fitted, and how rows become its design. It is plain data."""

    text: str
    terms: Formula
    coding: Coding
    family: str
    reml: bool
    names: list[str]
    # Each grouping's name, the names of each of its terms' effects, and its levels.
    groupings: list[tuple[str, list[list[str]], list[Any]]]
    rows: int
    dropped: int


def covariance_root(figures: dict[str, Any]) -> Floats:
    """`F` row by row, where `F' F` is the covariance. Beside a wide factor it is formed only on demand."""
    if "root" not in figures:
        diagonal, rows = figures["arrow_root"]
        root = np.diag(diagonal)
        for number, entries in rows:
            root[number] = entries
        figures["root"] = root.ravel()
    return np.asarray(figures["root"])
