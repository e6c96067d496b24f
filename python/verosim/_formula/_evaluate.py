"""Runs a formula's code, so that booleans add as numbers and whatever the fitted rows decide is kept."""

from __future__ import annotations

import ast
import copy
import datetime
import functools
import inspect
import numbers
import operator
import re
from collections import Counter
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any

import numpy as np

from verosim._base._errors import DataError, ModelError
from verosim._formula import _code
from verosim._formula._coding import Coding

# Names that no formula can spell.
_RUN, _COLUMN = "the run", "column "

_FIGURES = (numbers.Number, np.generic, str, datetime.date, datetime.timedelta)
_LOGICAL = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.LShift, ast.RShift)
# What whole numbers too long for a float can go through and stay exact.
_EXACT = (ast.Add, ast.Sub, ast.FloorDiv, ast.Mod)
_COMPARISONS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"}
_ARITHMETIC_METHODS = ("add", "sub", "mul", "diff")
_LOGICAL_UFUNCS = re.compile("logical_|bitwise_|invert|maximum|minimum")


def _hook(name: str, *arguments: ast.expr, keywords: list[ast.keyword] | None = None) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name(_RUN, ast.Load()), name, ast.Load()), [*arguments], keywords or [])


class _Hooks(ast.NodeTransformer):
    """Sends operands, calls and summaries through the methods of a `Run`."""

    def __init__(self, columns: tuple[str, ...]) -> None:
        self._columns = columns

    def visit(self, node: ast.AST) -> Any:
        if not _code.may_summarise(node, self._columns):
            return super().visit(node)
        text = ast.Constant(_code.source(node))
        later = ast.Lambda(ast.arguments([], [], None, [], [], None, []), super().visit(node))
        return _hook("summary", text, later)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name = _code.name_in(node)
        return ast.Name(_COLUMN + name, node.ctx) if name in self._columns else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        text = ast.Constant(_code.source(node))
        # A column may share its name with a function, as in scale(scale).
        function = node.func if isinstance(node.func, ast.Name) else self.visit(node.func)
        keywords = list(map(self.visit, node.keywords))
        return _hook("call", text, function, *map(self.visit, node.args), keywords=keywords)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        left, right = self.visit(node.left), self.visit(node.right)
        if isinstance(node.op, _LOGICAL):
            return ast.BinOp(left, node.op, right)
        kind = "counted" if isinstance(node.op, _EXACT) else "real"
        return ast.BinOp(_hook(kind, left), node.op, _hook(kind, right))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) > 1 or type(node.ops[0]) not in _COMPARISONS:
            return node
        return _hook("compared", ast.Constant(_COMPARISONS[type(node.ops[0])]), node.left, *node.comparators)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        operand = self.visit(node.operand)
        is_sign = isinstance(node.op, ast.UAdd | ast.USub)
        return ast.UnaryOp(node.op, _hook("counted", operand) if is_sign else operand)


@functools.lru_cache(maxsize=1024)
def _compiled(code: str, columns: tuple[str, ...]) -> CodeType:
    hooked = _Hooks(columns).visit(copy.deepcopy(_code.tree(code)))
    return compile(ast.fix_missing_locations(ast.Expression(hooked)), "<formula>", "eval")


def _kind(value: Any) -> str:
    return str(getattr(getattr(value, "dtype", None), "kind", ""))


def _widened(value: Any) -> Any:
    """Floats in place of Python's own numbers, which NumPy's functions do not take."""
    is_long = _kind(value) == "O" and set(map(type, np.ravel(value))) <= {int, float}
    return value.astype(np.float64) if is_long else value


def _decided(value: Any) -> Any:
    """Booleans with their gaps false, as `np.where(log(x) > 0, log(x), 0)` means them."""
    return value.fillna(False).astype(bool) if _kind(value) == "b" and hasattr(value, "fillna") else value


def _key_in_format_1(text: str, state: Mapping[str, Any]) -> str:
    """There a name in backticks was made an identifier, with ten random letters added if that was taken."""

    def identifier(quoted: re.Match[str]) -> str:
        return "_" * quoted[1][:1].isdigit() + re.sub(r"\W", "_", quoted[1])

    key = re.sub("`([^`]*)`", identifier, text)
    alike = (own for own in state if "`" in text and re.sub(r"_[a-z]{10}\b", "", own) == key)
    return key if key in state else next(alike, key)


def _adds_up_to_one(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Whether a call makes a cubic spline whose columns do. formulaic does not say so."""
    if function not in (_code.functions()["cr"], _code.functions()["cc"]):
        return False
    given = inspect.signature(function).bind(*arguments, **options).arguments
    return given.get("constraints") is None and given.get("extrapolation") != "zero"


class Run:
    """One run of a term's code."""

    def __init__(self, code: str, coding: Coding, learns: bool) -> None:
        self._code, self._coding, self._learns = code, coding, learns
        self._turns = Counter[str]()

    def counted(self, value: Any) -> Any:
        """Booleans as 0 and 1. NumPy would add them as "or", and take their logs in half precision."""
        return value.astype(np.float64) if _kind(value) == "b" and not self._coding.is_format_1 else value

    def real(self, value: Any) -> Any:
        return _widened(self.counted(value))

    def compared(self, name: str, left: Any, right: Any) -> Any:
        """A comparison with NaN is a gap too, where NumPy would call it false."""
        import pandas as pd

        value = getattr(operator, name)(left, right)
        if isinstance(value, pd.Series) and not self._coding.is_format_1:
            for side in (left, right):
                if _kind(side) == "f" and (missing := np.isnan(side)).any() and np.ndim(side):
                    value = value.astype("boolean").mask(missing)
        return value

    def summary(self, text: str, compute: Callable[[], Any]) -> Any:
        if text in self._coding.summaries:
            return self._coding.summaries[text]
        value = compute()
        if self._learns and isinstance(value, _FIGURES):
            self._coding.summaries[text] = value
        return value

    def call(self, text: str, function: Any, /, *arguments: Any, **options: Any) -> Any:
        if getattr(function, "__is_stateful_transform__", False):
            return self._transform(text, function, tuple(map(self.real, arguments)), options)
        if isinstance(function, np.ufunc) and not _LOGICAL_UFUNCS.match(function.__name__):
            arguments = tuple(map(self.real, arguments))
        elif str(getattr(function, "__module__", "")).startswith("numpy"):
            arguments = tuple(_decided(_widened(argument)) for argument in arguments)
        elif inspect.ismethod(function) and function.__name__ in _ARITHMETIC_METHODS:
            function = getattr(self.counted(function.__self__), function.__name__)
        return function(*arguments, **options)

    def _transform(
        self, text: str, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        from formulaic.materializers.types import FactorValues

        state = self._coding.state.setdefault(self._key(text), {})
        data: Any = arguments[0] if arguments else None
        if _kind(data) == "f" and np.ndim(data) == 1 and not np.isfinite(values := np.asarray(data)).all():
            if np.isinf(values).any():
                row = np.isinf(values).argmax()
                raise DataError(f"the argument of {text} is {values[row]} at row {row}; it must be finite")
            if np.isnan(values).all():
                raise DataError(f"the argument of {text} is not a number at row 0; it must be finite")
            # It learns from the other rows, or one gap would spoil them all.
            function(values[~np.isnan(values)], *arguments[1:], _state=state, **options)
        value = function(*arguments, _state=state, **options)
        if _adds_up_to_one(function, arguments, options) and not self._coding.is_format_1:
            return FactorValues(value, spans_intercept=True, drop_field=1)
        return value

    def _key(self, text: str) -> str:
        """Where a call keeps its state. In a loop, each turn has its own."""
        if self._coding.is_format_1:
            return _key_in_format_1(text, self._coding.state)
        if not _code.bound_in(_code.tree(self._code)):
            return text
        self._turns[text] += 1
        return f"{text} #{self._turns[text]} in {self._code}"


def evaluate(
    code: str, columns: Mapping[str, Any], coding: Coding, learns: bool, run: type[Run] = Run
) -> Any:
    """The value of `code`. Transforms and summaries reuse what `coding` holds, or add to it."""
    names = {**_code.functions(), "Q": columns.__getitem__, _RUN: run(code, coding, learns)}
    names |= {_COLUMN + name: values for name, values in columns.items()}
    try:
        # A value that is not finite is reported with its row.
        with np.errstate(all="ignore"):
            return eval(_compiled(code, tuple(columns)), names)
    except DataError:
        raise
    except Exception as error:
        raise ModelError(f"the term {code} could not be computed: {type(error).__name__}: {error}") from error
