"""What a regression keeps of its formula and rows."""

from __future__ import annotations

from typing import Any, NamedTuple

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
