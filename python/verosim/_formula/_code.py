"""The Python code in a formula, such as `log(x)`: its tree, the columns that it reads, and what it may do."""

from __future__ import annotations

import ast
import builtins
import functools
import keyword
import re
import unicodedata
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from verosim._base._errors import ModelError
from verosim._formula._coding import Coding
from verosim._formula._terms import Factor

_PLAIN_NODES = (
    *(ast.Constant, ast.Load, ast.List, ast.Tuple, ast.Dict, ast.Call, ast.keyword),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)
_PLAIN_NUMPY = {"where", "clip", "round", "pi", "e", "inf"}
_CONTRASTS = {"treatment", "SAS", "sum", "helmert", "diff", "poly", "custom"}

# A string, a name in backticks, or a word.
_PIECES = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`|(\w+)""")
_STAND_IN = "_verosim_name_"


class Categorical(NamedTuple):
    """What `C(...)` gives. formulaic's own would expand it into a column a level."""

    data: Any
    contrasts: Any = None
    levels: Any = None


@functools.cache
def functions() -> dict[str, Any]:
    from formulaic.transforms import TRANSFORMS

    return {
        **{name: function for name, function in TRANSFORMS.items() if name != "hashed"},
        **{name: getattr(np, name) for name in ("sqrt", "abs", "sin", "cos", "tan", "log1p", "expm1")},
        "exp10": lambda x: 10.0**x,  # formulaic 1.2 raises x to the tenth power.
        "C": Categorical,
        "factor": Categorical,
        "offset": lambda x: x,
        "cbind": lambda *columns: np.column_stack(columns),
    }


def _is_respelt(word: str) -> bool:
    """Python reads the micro sign as a Greek mu, for one."""
    return unicodedata.normalize("NFKC", word) != word


@functools.lru_cache(maxsize=1024)
def tree(code: str) -> ast.expr:
    """The tree of `code`, which is shared and must not be changed. A name that needs backticks has them."""
    names: dict[str, str] = {}

    def stand_in(piece: re.Match[str]) -> str:
        _, quoted, word = piece.groups()
        if quoted is None and not (word and _is_respelt(word)):
            return piece[0]
        name = word or quoted
        needs_backticks = not word and (
            not name.isidentifier() or keyword.iskeyword(name) or _is_respelt(name)
        )
        identifier = f"{_STAND_IN}{len(names)}"
        names[identifier] = f"`{name}`" if needs_backticks else name
        return f" {identifier} "

    root = ast.parse(_PIECES.sub(stand_in, code).strip(), mode="eval").body
    for node in ast.walk(root):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    return root


def source(node: ast.AST) -> str:
    """The one spelling of some code."""
    return ast.unparse(node).replace("\n", " ")


def name_in(node: ast.Name) -> str:
    return node.id.strip("`")


def bound_in(root: ast.AST) -> set[str]:
    """The variables of lambdas and comprehensions."""
    nodes = list(ast.walk(root))
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return stored | {node.arg for node in nodes if isinstance(node, ast.arg)}


def _variables(root: ast.AST) -> list[str]:
    """The names that code reads, as against those that it calls or binds."""
    nodes, bound = list(ast.walk(root)), bound_in(root)
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    called = {call.func for call in calls}
    names = [node for node in nodes if isinstance(node, ast.Name) and node not in called]
    quoted = (call.args[0] for call in calls if getattr(call.func, "id", None) == "Q" and call.args)
    return [name_in(node) for node in names if node.id not in bound] + [
        str(name.value) for name in quoted if isinstance(name, ast.Constant)
    ]


def _is_predefined(name: str) -> bool:
    return name in functions() or hasattr(builtins, name)


def columns_in(factor: Factor, columns: Collection[str]) -> list[str]:
    """The columns that `factor` reads. An unknown name counts, so that its absence is reported."""
    if not factor.is_code:
        return [factor.text]
    return [name for name in _variables(tree(factor.text)) if name in columns or not _is_predefined(name)]


def may_summarise(node: ast.AST, columns: Collection[str]) -> bool:
    """Whether `node` might give one figure of whole columns, as `x.mean()` does.

    The number of rows is no such figure, since it serves to make new columns.
    """
    if isinstance(node, ast.Call):
        counts_rows = getattr(node.func, "id", None) == "len"
    elif isinstance(node, ast.Subscript):
        counts_rows = getattr(node.value, "attr", None) == "shape"
    else:
        return False
    if counts_rows or any(isinstance(part, ast.NamedExpr) for part in ast.walk(node)):
        return False
    read = [name for name in _variables(node) if name in columns or not _is_predefined(name)]
    return bool(read) and all(name in columns for name in read)


def _not_plain(node: ast.AST, columns: Collection[str], coding: Coding) -> Iterator[ast.AST]:
    """The parts of code that go beyond arithmetic, element-wise functions, transforms and known summaries."""
    if coding.summaries and may_summarise(node, columns) and source(node) in coding.summaries:
        return
    if isinstance(node, ast.Attribute):
        owner = getattr(node.value, "id", None)
        is_numpy = node.attr in _PLAIN_NUMPY or isinstance(vars(np).get(node.attr), np.ufunc)
        is_plain = is_numpy if owner == "np" else owner == "contr" and node.attr in _CONTRASTS
    elif isinstance(node, ast.Name):
        is_plain = node.id in functions() or name_in(node) in columns
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        is_plain = node.func.id in functions() and (node.func.id != "lag" or coding.is_format_1)
    elif isinstance(node, ast.BinOp):
        is_plain = not isinstance(node.op, ast.MatMult) or coding.is_format_1
    else:
        is_plain = isinstance(node, _PLAIN_NODES)
    if not is_plain:
        yield node.func if isinstance(node, ast.Call) else node
    for part in ast.iter_child_nodes(node):
        yield from _not_plain(part, columns, coding)


def first_not_plain(factor: Factor, coding: Coding) -> ast.AST | None:
    """None for code that is safe to run, and computes each row from that row alone."""
    return next(_not_plain(tree(factor.text), coding.reads[factor.text], coding), None)


def check_plain(factor: Factor, coding: Coding) -> None:
    if factor.is_code and (node := first_not_plain(factor, coding)):
        raise ModelError(
            f"the term {factor.text} holds {source(node)!r}, which a fit loaded from a file will "
            "not run; compute that term as a column and fit again"
        )
