"""What a regression learnt from its rows, so that new rows become its design in the same way."""

from __future__ import annotations

from typing import Any, NamedTuple


class Dependence(NamedTuple):
    """Of a term in which a row's value depends on other rows, as a rank or a lag does."""

    on_order: bool
    # Of the columns that it was fitted to, which are the only ones that it can be computed for.
    digest: bytes


class Coding(NamedTuple):
    """What the fitted rows decided, and new rows must follow. It is plain data."""

    # The columns that each factor read.
    reads: dict[str, list[str]]
    # The levels of each categorical factor.
    levels: dict[str, list[Any]]
    # What transforms such as `center` and `bs` learnt, by the text of their call.
    state: dict[str, Any]
    # The figures that code such as `x.mean()` gave, by its text.
    summaries: dict[str, Any]
    # For each sum of terms, the booleans in it that may need a column for each of their two values.
    flags: dict[str, list[str]]
    dependences: dict[str, Dependence]
    # Files of format 1 were fitted with NumPy's arithmetic of booleans, times in UTC, and no `cr` that
    # yields a column to the intercept.
    is_format_1: bool = False
