"""The classes of a classifier, learnt from one table."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from verosim import _core
from verosim._base._errors import DataError
from verosim._base._result import Report, Result
from verosim._base._run import Options
from verosim._data._labels import MISSING, Codes, as_items, coded, is_categorical
from verosim._data._levels import encode, plain
from verosim._data._observed import Censored, Histogram, Observed
from verosim._data._tables import Floats, Table, check_lengths, column, label
from verosim._fits._fitting import ModelFit, fit_observed
from verosim._models._model import Model, make

# The names that a message or a printed line lists.
SHOWN = 8
# Decimals in more levels than this are readings, and no grades.
MANY_LEVELS = 30
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def _listed(names: Iterable[str]) -> str:
    items = list(names)
    return ", ".join(items[:SHOWN]) + f" and {len(items) - SHOWN:,} more" * (len(items) > SHOWN)


@dataclass(repr=False)
class Training(Result):
    """What `Classifier.train` chose, among so many `candidates`, and checked in so many `folds`.

    `pooling` is how far each class's covariance is drawn toward the common one, and `shrinkage` how far its
    correlations are drawn toward 0; each is from 0 to 1. `left_out` has the reason for each column that is
    not read: "constant", "empty", "identifier", "date", or for a column of levels "no help".

    >>> table = {"serial": range(40), "x": vs.Normal(0, 1).sample(40, seed=1)}
    >>> vs.Classifier.train(table, seed=1).training.left_out
    {'serial': 'identifier'}
    """

    pooling: float
    shrinkage: float
    transformed: list[str]
    left_out: dict[str, str]
    candidates: int
    folds: int
    seed: int

    _fields = ("pooling", "shrinkage", "transformed", "left_out", "candidates", "folds", "seed")

    def _lines(self, numbers: int, levels: list[str], classes: int) -> list[str]:
        """What it chose, for classes of so many columns of numbers."""
        lines = []
        if numbers:
            pooled = "pooled" if self.pooling == 1 else f"{self.pooling:.0%} pooled"
            shrunk = (
                "full correlations"
                if self.shrinkage < 0.01
                else f"correlations shrunk by {self.shrinkage:.0%}"
            )
            traits = [pooled] * (classes > 1) + ["independent" if self.shrinkage == 1 else shrunk] * (
                numbers > 1
            )
            lines.append(", ".join([f"Normal in {numbers:,} column{'s' * (numbers > 1)}", *traits]))
        lines += [f"Transformed: {_listed(self.transformed)}"] * bool(self.transformed)
        lines += [f"By level: {_listed(levels)}"] * bool(levels)
        lines += [f"Left out: {_listed(f'{name} ({why})' for name, why in self.left_out.items())}"] * bool(
            self.left_out
        )
        return [
            *lines,
            f"Candidates: {self.candidates}. The rates are cross-validated in {self.folds} folds.",
        ]

    def _report(self) -> Report:
        rows = [[name, getattr(self, name)] for name in ("pooling", "shrinkage", "candidates", "folds")]
        rows += [
            ["transformed", _listed(self.transformed) or "-"],
            ["left out", _listed(self.left_out) or "-"],
        ]
        return Report("What training chose", (), rows)


class Learnt(NamedTuple):
    """Each list is by side."""

    names: list[Any]
    fits: list[ModelFit]
    held_out: list[_core.HeldOut]
    training: Training


def _sides(table: Table, name: Any, good: Any) -> tuple[Codes, list[Any]]:
    """Each row's side, and each side's label."""
    labels = coded(table.raw(name), label(name))
    keys, places = plain(as_items(labels.keys)), labels.by_row()
    if (gaps := np.flatnonzero(places == MISSING)).size:
        raise DataError(f"{label(name)} has no label at row {gaps[0]}; label such rows, or remove them")
    is_good = [np.ndim(good) == 0 and good is not None and key == good for key in keys]
    if not any(is_good):
        wanted = (
            "good= must say which label is the good one" if good is None else f"no row has good={good!r:.80}"
        )
        raise DataError(f"{wanted}; the labels in {label(name)} are {_listed(map(repr, keys)) or 'none'}")
    order = np.argsort(np.logical_not(is_good), kind="stable")
    return np.argsort(order).astype(np.uint32).take(places), [keys[place] for place in order]


def _is_decimal(level: Any) -> bool:
    return isinstance(level, float) or bool(re.fullmatch(r"\s*[-+]?\d*[.,]\d+([eE][-+]?\d+)?\s*", str(level)))


def _read(values: Any, what: str) -> tuple[Floats, list[Any] | None] | None:
    """A column's numbers, or its codes and its levels; None if it holds dates or times."""
    if isinstance(values, Censored | Histogram):
        raise DataError(f"{what} is censored or binned, and training needs plain values; fit a Model to it")
    if not is_categorical(values):
        try:
            return column(values, what), None
        except DataError:
            if getattr(values, "ndim", 1) != 1:
                raise
    codes, levels = encode(values, what)
    if codes.ndim != 1:
        raise DataError(f"{what} has shape {codes.shape}; it must be one-dimensional")
    some = levels[:: len(levels) // MANY_LEVELS + 1]
    if len(levels) > MANY_LEVELS and sum(map(_is_decimal, some)) > len(some) / 2:
        raise DataError(
            f"{what} holds measurements as text, or among text; convert it to numbers, with NaN for a gap"
        )
    return None if any(isinstance(level, _TIMES) for level in levels[:1]) else (codes, levels)


def _names(table: Table, skipped: Any, columns: Iterable[str] | None) -> list[str]:
    if columns is None:
        names = [name for name in table.names if skipped is None or name != skipped]
    else:
        names = [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))
    if skipped is not None and skipped in names:
        raise DataError(f"columns has the label {skipped!r} in it, which a new part will not have")
    if not names:
        raise DataError("the table has no column to learn from")
    for name in names:
        if not isinstance(name, str) or not name:
            raise DataError(f"a column is named {name!r}; a model's columns need names that are text")
    return names


def learn(
    data: Any, name: Any, good: Any, columns: Iterable[str] | None, guard: float, seed: int, options: Options
) -> Learnt:
    """`name` is that of the column of labels, if there is one."""
    table = Table(data)
    if name is None and good is not None:
        raise ValueError(f"good is {good!r:.80}, but there is no label; name the column that holds it")
    sides, names = (None, ["good"]) if name is None else _sides(table, name, good)
    read = {own: _read(table.raw(own), label(own)) for own in _names(table, name, columns)}
    given = [(own, *found) for own, found in read.items() if found]
    dates = {own: "date" for own, found in read.items() if not found}
    if dates and (columns is not None or not given):
        raise DataError(
            f"{label(next(iter(dates)))} holds dates or times; convert them to numbers, or leave it out"
        )
    sides = np.zeros(len(given[0][1]), np.uint32) if sides is None else sides
    check_lengths([*(label(own[0]) for own in given), label(name)], [*(own[1] for own in given), sides])
    called = ["the table"] if name is None else [f"class {own!r}" for own in names]
    classes, (pooling, shrinkage, transformed, left_out, candidates, folds) = _core.train(
        (given, columns is not None, sides, called), guard, seed, options
    )
    fits = [
        fit_observed(make(Model, definition), Observed(list(rows)), None, options=(options[0], None, False))
        for definition, rows, _ in classes
    ]
    training = Training(
        pooling, shrinkage, transformed, dict(sorted([*dates.items(), *left_out])), candidates, folds, seed
    )
    return Learnt(names, fits, [rows for *_, rows in classes], training)
