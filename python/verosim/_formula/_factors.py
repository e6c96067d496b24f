"""The values of a formula's factors on one table: numbers, flags or categories."""

from __future__ import annotations

import copy
import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from verosim._base._errors import DataError, ModelError
from verosim._data._tables import Floats, Table, label
from verosim._formula import _code
from verosim._formula._coding import Coding, Dependence
from verosim._formula._columns import (
    Column,
    Columns,
    Levels,
    as_floats,
    as_levels,
    gaps,
    is_boolean,
    plain,
)
from verosim._formula._computed import Computed, Probe, as_labels, compute, digest
from verosim._formula._terms import Factor

UNSEEN = "which the fit has not seen"


class Numbers(NamedTuple):
    """A factor's columns by name."""

    columns: dict[str, Floats]
    # If the columns add up to one, the name of the one that an intercept displaces.
    spare: str | None = None
    # Whether it is one column of booleans.
    is_flag: bool = False


class Categories(NamedTuple):
    levels: Levels
    contrasts: Any


Value: TypeAlias = Numbers | Categories


class Factors:
    """Computes factors on one table. Without a `coding` to follow, it learns one."""

    def __init__(
        self, table: Table, factors: Iterable[Factor], coding: Coding | None, drop: bool = False
    ) -> None:
        self._factors, self._learns = list(factors), coding is None
        if coding is None:
            reads = {factor.text: _code.columns_in(factor, table.names) for factor in self._factors}
            self.coding = Coding(reads, {}, {}, {}, {}, {})
        else:
            self.coding = coding._replace(state=copy.deepcopy(coding.state))
        names = [name for factor in self._factors for name in self.coding.reads[factor.text]]
        remedy = 'remove it, or pass missing="drop"' if self._learns else "remove that row"
        self.columns = Columns(table, names, drop, remedy)
        self._computed: dict[Factor, Computed] = {}
        self._values: dict[Factor, Value] = {}
        if drop and self.columns.rows:
            try:
                self._drop_gaps_of_code()
            except DataError as error:
                raise self.columns.explain(error) from None
        if self._learns and self.columns.rows == 0:
            raise DataError("the data has no usable rows")

    def _gaps_of_code(self) -> NDArray[np.bool_]:
        missing = np.zeros(self.columns.rows, bool)
        for factor in self._factors:
            for values in self._code(factor).columns.values() if factor.is_code else ():
                missing |= gaps(values)
        return missing

    def _drop_gaps_of_code(self) -> None:
        """Drops the rows where code gives no number. Transforms then learn from the rest."""
        if not (missing := self._gaps_of_code()).any():
            return
        self.columns.leave_out(missing)
        left = {factor: value.at(np.flatnonzero(~missing)) for factor, value in self._computed.items()}
        first, self._computed = self.coding, {}
        if self._learns and self.columns.rows:
            self.coding = first._replace(state={}, summaries={})
            # What is learnt anew may open new gaps without end, as in log(x - x.mean()).
            if not self._gaps_of_code().any():
                return
        self.coding, self._computed = first, left

    def _code(self, factor: Factor) -> Computed:
        if factor not in self._computed:
            self._computed[factor] = self._compute(factor)
        return self._computed[factor]

    def _compute(self, factor: Factor) -> Computed:
        code, coding, table = factor.text, self.coding, self.columns
        used = {name: table.complete(name) for name in coding.reads[code]}
        whole = {name: table.whole[name] for name in used}
        if self._learns and code not in coding.dependences and _code.first_not_plain(factor, coding):
            self._learn_dependence(factor, used, whole)
        dependence = coding.dependences.get(code)
        if dependence and not self._learns and dependence.digest != digest(whole):
            raise ModelError(
                f"the term {code} computes a row from the other rows, so it has no value for new ones; "
                "compute that term as a column and fit again"
            )
        if dependence and dependence.on_order and table.kept is not None:
            # A lag must not reach across a row that was dropped.
            return compute(code, whole, table.rows + table.dropped, coding, self._learns).at(table.kept)
        return compute(code, used, table.rows, coding, self._learns)

    def _learn_dependence(self, factor: Factor, used: dict[str, Column], whole: dict[str, Column]) -> None:
        trial, rows = self.coding._replace(state={}, summaries={}), self.columns.rows
        probe = Probe(factor.text, used, rows, trial, compute(factor.text, used, rows, trial, learns=True))
        # Its summaries may be all that was not plain.
        if _code.first_not_plain(factor, trial) and (
            (on_order := probe.needs_order()) or probe.needs_other_rows()
        ):
            self.coding.dependences[factor.text] = Dependence(on_order, digest(whole))

    def _complete(self, factor: Factor) -> Computed:
        """The value of code, which must have no gaps."""
        value = self._code(factor)
        for name, values in value.columns.items():
            if (missing := gaps(values)).any():
                raise DataError(
                    f"the term {name} is not a number at row {missing.argmax()}; {self.columns.remedy}"
                )
        return value

    def _categories(self, name: str, values: Column, contrasts: Any = None, order: Any = None) -> Categories:
        levels = as_levels(values, label(name))
        if not self._learns:
            known = self.coding.levels.get(name, [])
            return Categories(levels.under(known, label(name), UNSEEN, self.coding.is_format_1), contrasts)
        if order is not None:
            levels = levels.under(list(order), label(name), "which is not among its given levels")
        self.coding.levels[name] = plain(levels.labels)
        return Categories(Levels(levels.codes, self.coding.levels[name]), contrasts)

    def _evaluate(self, factor: Factor) -> Value:
        name = factor.text
        if factor.is_code:
            columns, spare, categorical = self._complete(factor)
            if categorical:
                return self._categories(name, columns[name], *categorical)
            if name not in columns:
                return Numbers({k: as_floats(v, f"the term {k}") for k, v in columns.items()}, spare)
        values = columns[name] if factor.is_code else self.columns.values[name]
        if isinstance(values, Levels) if self._learns else name in self.coding.levels:
            return self._categories(name, values if factor.is_code else self.columns.complete(name))
        if isinstance(values, Levels) and all(isinstance(own, numbers.Real) for own in values.labels):
            values = values.by_row()
        return Numbers({name: as_floats(values, label(name))}, None, is_boolean(values))

    def value(self, factor: Factor) -> Value:
        if (value := self._values.get(factor)) is None:
            value = self._values[factor] = self._evaluate(factor)
        return value

    def levels(self, factor: Factor) -> Levels:
        """A factor that divides the rows into groups."""
        if not factor.is_code:
            return as_levels(self.columns.complete(factor.text), label(factor.text))
        columns, _, categorical = self._complete(factor)
        if factor.text not in columns:
            raise ModelError(f"the term {factor.text} has {len(columns)} columns; a grouping must have one")
        values = columns[factor.text]
        return as_levels(values if categorical else as_labels(values), f"the term {factor.text}")
