"""A formula's factors as expressions of the table's own columns, so that a fitted model holds no code."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from verosim._base._errors import ModelError
from verosim._core import Formula
from verosim._formula import _code
from verosim._formula._columns import Levels, plain
from verosim._formula._design import Coder
from verosim._formula._evaluate import Run, evaluate
from verosim._formula._factors import Categories, Value
from verosim._formula._terms import Factor
from verosim._models._expression import Expression, col, operand


def lookup(key: str | Expression, levels: Sequence[Any], values: Iterable[Any]) -> Expression:
    """Each row's entry among `values`, by its level in the column `key` or by the value of an expression."""
    own = key if isinstance(key, str) else key._formula
    return Expression(Formula.lookup(own, list(levels), [operand(value) for value in values]))


class Places(Expression):
    """Each row's index among the `levels` of a key."""

    __slots__ = ("key", "levels")

    def __init__(self, key: str | Expression, levels: Sequence[Any]) -> None:
        super().__init__(lookup(key, levels, map(float, range(len(levels))))._formula)
        self.key, self.levels = key, levels

    def pick(self, values: Iterable[Any]) -> Expression:
        return lookup(self.key, self.levels, values)


class Labelled:
    """A column of text or categories, as code sees it."""

    def __init__(self, name: str, levels: list[Any]) -> None:
        self.name, self._levels = name, levels

    def isin(self, wanted: Sequence[Any]) -> Expression:
        return lookup(self.name, self._levels, (level in wanted for level in self._levels))

    def __eq__(self, level: object) -> Any:
        return self.isin([level])

    def __ne__(self, level: object) -> Any:
        return ~self.isin([level])

    __hash__ = object.__hash__


def _polynomials(function: Callable[[Any], Any], centre: float, reach: float, degree: int) -> Any:
    """The coefficients of each column of `function` in powers of (x - centre) / reach, the highest first."""
    nodes = np.polynomial.chebyshev.chebpts1(degree + 1)
    value = function(centre + reach * nodes)
    value = getattr(value, "__wrapped__", value)
    columns = np.transpose(list(value.values())) if isinstance(value, dict) else np.asarray(value)
    return np.linalg.solve(np.vander(nodes), columns.reshape(len(nodes), -1))


def _horner(coefficients: Iterable[Any], t: Expression) -> Any:
    total, *rest = coefficients
    for coefficient in rest:
        total = total * t + coefficient
    return total


def _spline(function: Callable[[Any], Any], x: Expression, state: dict[str, Any], degree: int) -> list[Any]:
    """The columns of a spline basis, read off the library's own on each stretch between knots."""
    low, high = state["lower_bound"], state["upper_bound"]
    if state.get("cyclic"):
        x = low + (x - low) % (high - low)
    knots = np.unique([low, *state["knots"], high])
    edges = np.r_[2 * low - high, knots, 2 * high - low]
    centres, reaches, pieces = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2, {}
    for k, (centre, reach) in enumerate(zip(centres, reaches, strict=True)):
        # A basis that refuses values beyond its bounds has no piece there.
        with contextlib.suppress(ValueError):
            if np.isfinite(piece := _polynomials(function, centre, reach, degree)).all():
                pieces[k] = piece
    key, known = sum((x >= knot for knot in knots[:-1].tolist()), x > high), list(pieces)
    t = (x - lookup(key, known, centres[known])) / lookup(key, known, reaches[known])
    by_column = np.transpose(list(pieces.values()), (2, 1, 0))
    return [_horner((lookup(key, known, row) for row in column), t) for column in by_column]


class _SymbolicRun(Run):
    """Writes each transform out from what it has learnt."""

    def _transform(
        self, text: str, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        x, state = arguments[0], self._coding.state.get(self._key(text), {})
        if "center" in state:
            centre, scale = state["center"], state["scale"]
            x = x if centre is None else x - centre
            return x if scale is None else x / scale
        given = inspect.signature(function).bind(*arguments, **options)
        given.apply_defaults()
        degree = given.arguments.get("degree", 3)

        def on(values: Any) -> Any:
            return function(values, *arguments[1:], _state=state, **options)

        if "knots" in state:
            return _spline(on, x, state, degree)
        if given.arguments["raw"]:
            return [x**power for power in range(1, degree + 1)]
        centre, reach = state["alpha"][0], 2 * np.sqrt(state["norms2"][1] / state["norms2"][0])
        return [_horner(column, (x - centre) / reach) for column in _polynomials(on, centre, reach, degree).T]


class SymbolicCoder(Coder):
    """Codes terms as `fitted` has, with expressions in place of arrays."""

    def __init__(self, fitted: Coder) -> None:
        self._fitted, self.coding, self.columns = fitted, fitted.coding, fitted.columns
        self._learns, self._values = False, {}

    def _symbol(self, name: str) -> Expression | Labelled:
        values = self.columns.values[name]
        return Labelled(name, plain(values.labels)) if isinstance(values, Levels) else col(name)

    def _written(self, factor: Factor, fitted: Value) -> Value:
        symbols = {name: self._symbol(name) for name in self.coding.reads[factor.text]}
        found: Any = (
            evaluate(factor.text, symbols, self.coding, False, _SymbolicRun)
            if factor.is_code
            else symbols[factor.text]
        )
        if isinstance(fitted, Categories):
            found = found.data if isinstance(found, _code.Categorical) else found
            key = next((name for name, symbol in symbols.items() if symbol is found), found)
            labels = fitted.levels.labels
            codes: Any = Places(key, labels)
            return fitted._replace(levels=Levels(codes, labels))
        columns: Any = [
            Expression(own) if isinstance(own, Formula) else own
            for own in map(operand, found if isinstance(found, list) else [found])
        ]
        return fitted._replace(columns=dict(zip(fitted.columns, columns, strict=True)))

    def _evaluate(self, factor: Factor) -> Value:
        fitted = self._fitted.value(factor)
        try:
            return self._written(factor, fitted)
        except (ValueError, AttributeError) as error:
            raise ModelError(
                f"the term {factor.text} cannot be written as an expression of each row's own values; "
                "compute it as a column"
            ) from error
