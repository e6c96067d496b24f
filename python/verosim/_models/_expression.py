"""Expressions of parameters and columns, for the arguments of distributions."""

from __future__ import annotations

import numbers
from typing import Any, NoReturn, TypeAlias

import numpy as np

from verosim._base._errors import ModelError
from verosim._core import Formula

Argument: TypeAlias = "float | Expression | None"


def operand(value: object, what: str = "an operand") -> Formula | float:
    """A number or an expression, as the core takes it."""
    if type(value) is float:
        return value
    if isinstance(value, Expression):
        return value._formula
    return number(value, what, "a number or an expression (values that differ by row go in a column: vs.col)")


def number(value: Any, what: str, wanted: str = "a number") -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    is_complex = isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real)
    if isinstance(value, numbers.Number | np.bool_) and not is_complex:
        try:
            return float(value)  # type: ignore[arg-type]
        except OverflowError:
            raise ModelError(f"{what} is too large for float64") from None
    raise ModelError(f"{what} is {type(value).__name__} {value!r:.60}; it must be {wanted}")


def slot(value: object, what: str) -> Formula | float | None:
    return None if value is None else operand(value, what)


def check_name(name: object, what: str) -> str:
    if not isinstance(name, str):
        raise ModelError(f"{what} is {name!r}; it must be text")
    return name


def _apply(function: str, *operands: object) -> Expression:
    return Expression(Formula.apply(function, [operand(value) for value in operands]))


def _forward(function: str) -> Any:
    return lambda *operands: _apply(function, *operands)


def _reflected(function: str) -> Any:
    return lambda self, other: _apply(function, other, self)


class Expression:
    """A formula of parameters and columns. Make one from `Param` and `col`, with arithmetic,
    comparisons, NumPy's ufuncs and `np.where`.

    >>> np.exp(vs.Param("a") + 2 * vs.col("x"))
    exp(Param('a') + 2 * col('x'))
    """

    __slots__ = ("_formula",)

    def __init__(self, formula: Formula) -> None:
        self._formula = formula

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _forward("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _forward("divide"), _reflected("divide")
    __pow__, __rpow__ = _forward("power"), _reflected("power")
    __floordiv__, __rfloordiv__ = _forward("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _forward("remainder"), _reflected("remainder")
    __neg__, __pos__, __abs__ = _forward("negative"), _forward("positive"), _forward("absolute")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __eq__, __ne__ = _forward("equal"), _forward("not_equal")
    __and__, __or__, __invert__ = _forward("logical_and"), _forward("logical_or"), _forward("logical_not")
    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **options: object) -> Expression:
        if method != "__call__" or options:
            raise ModelError(f"an expression can use {ufunc.__name__} only as a plain call")
        return _apply(ufunc.__name__, *inputs)

    def __array_function__(self, function: Any, _: object, inputs: Any, options: Any) -> Expression:
        if function is np.clip and len(inputs) == 3 and not options:
            value, low, high = inputs
            value = value if low is None else _apply("maximum", value, low)
            return value if high is None else _apply("minimum", value, high)
        return _apply(function.__name__, *inputs, *options.values())

    def __bool__(self) -> NoReturn:
        raise ModelError("an expression has no truth value yet; write np.where(test, a, b) in place of an if")

    def __float__(self) -> NoReturn:
        raise ModelError("an expression is not a number yet; use NumPy's functions (np.exp), not math's")

    def __repr__(self) -> str:
        return str(self._formula)


class Param(Expression):
    """A free parameter. One name is one parameter, wherever it stands.

    `start` is where a fit begins; `lower` and `upper` are bounds that it may end on. With `by`, there is one
    parameter for each level of that column, named `name[level]`.

    >>> width = vs.Param("width", lower=0.1)
    >>> vs.Model(a=vs.Normal(0, width), b=vs.Normal(5, width)).free
    ['width']
    >>> lots = vs.Model(n=vs.Poisson(vs.Param("rate", by="lot")))
    >>> list(vs.fit(lots, {"n": [1, 3, 8], "lot": ["a", "a", "b"]}).params)
    ['rate[a]', 'rate[b]']
    """

    __slots__ = ("name",)

    def __init__(
        self,
        name: str,
        start: float | None = None,
        lower: float | None = None,
        upper: float | None = None,
        by: str | None = None,
    ) -> None:
        self.name = check_name(name, "a parameter's name")
        given = {"start": start, "lower": lower, "upper": upper}
        column = None if by is None else check_name(by, f"{name}'s by")
        start, lower, upper = [
            None if value is None else number(value, f"{name}'s {key}") for key, value in given.items()
        ]
        super().__init__(Formula.param(name, start, lower, upper, column))


def col(name: str) -> Expression:
    """The value of a column in each row: an earlier column of the model, or a covariate.

    >>> vs.Model(y=vs.Normal(mu=vs.Param("slope") * vs.col("x")))
    Model(y=Normal(mu=Param('slope') * col('x')))
    """
    return Expression(Formula.column(check_name(name, "a column's name")))
