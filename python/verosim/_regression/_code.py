"""The Python code in a formula, such as `log(x)`: the columns that it reads, and its value."""

from __future__ import annotations

import ast
import functools
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from verosim._errors import ModelError

if TYPE_CHECKING:
    from verosim._regression._formula import Factor

_PLAIN_NODES = (
    *(ast.Expression, ast.Constant, ast.Name, ast.Load, ast.List, ast.Tuple, ast.Dict, ast.Call, ast.keyword),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)
_PLAIN_NUMPY = {"where", "clip", "round", "pi", "e", "inf"}
_CONTRASTS = {"treatment", "SAS", "sum", "helmert", "diff", "poly", "custom"}


class Categorical(NamedTuple):
    """What `C(...)` gives. formulaic's own would expand it into a column a level."""

    data: Any
    contrasts: Any = None
    levels: Any = None


@functools.cache
def _functions() -> dict[str, Any]:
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


@functools.lru_cache(maxsize=1024)
def _tree(code: str) -> tuple[list[ast.AST], dict[str, str]]:
    """The nodes of `code`, and the name in backticks that each made-up identifier stands for."""
    from formulaic.utils.code import sanitize_variable_names

    aliases: dict[str, str] = {}
    return list(ast.walk(ast.parse(sanitize_variable_names(code, {}, aliases), mode="eval"))), aliases


def columns_in(factor: Factor, columns: Collection[str]) -> list[str]:
    """The columns that `factor` reads. An unknown name counts, so that its absence is reported."""
    import builtins

    if not factor.is_code:
        return [factor.text]
    nodes, aliases = _tree(factor.text)
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    called = {call.func for call in calls}
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    found = [aliases.get(node.id, node.id) for node in names if node not in called and node.id not in bound]
    found = [
        name for name in found if name in columns or not (name in _functions() or hasattr(builtins, name))
    ]
    quoted = (call.args[0] for call in calls if getattr(call.func, "id", None) == "Q" and call.args)
    return found + [str(name.value) for name in quoted if isinstance(name, ast.Constant)]


def _is_plain(node: ast.AST, nodes: list[ast.AST], columns: Collection[str]) -> bool:
    if isinstance(node, ast.Attribute):
        owner = getattr(node.value, "id", None)
        if owner == "np":
            return node.attr in _PLAIN_NUMPY or isinstance(vars(np).get(node.attr), np.ufunc)
        return owner == "contr" and node.attr in _CONTRASTS
    if isinstance(node, ast.Name):
        is_called = any(isinstance(other, ast.Call) and other.func is node for other in nodes)
        return node.id in _functions() or (node.id in columns and not is_called)
    if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        # formulaic pastes a transform's source between quotes, and compiles the result.
        return isinstance(node.value, str) and not set(node.value) & set("\"'`\\")
    return isinstance(node, _PLAIN_NODES)


def check_plain(factor: Factor, columns: Collection[str]) -> None:
    """Refuses code beyond arithmetic on `columns`, NumPy's element-wise functions and transforms."""
    if not factor.is_code:
        return
    nodes, aliases = _tree(factor.text)
    known = {*columns, *(alias for alias, name in aliases.items() if name in columns)}
    for node in nodes:
        if not _is_plain(node, nodes, known):
            raise ModelError(
                f"the term {factor.text} holds {ast.unparse(node)!r}, which a fit loaded from a file will "
                "not run; compute that term as a column and fit again"
            )


def evaluate(code: str, columns: Mapping[str, Any], state: dict[str, Any]) -> Any:
    """The value of `code`. Transforms such as `center` keep what they learn in `state`, or reuse it."""
    from formulaic.utils.stateful_transforms import stateful_eval

    names = {**_functions(), "Q": columns.__getitem__, **columns}
    try:
        # A value that is not finite is reported with its row.
        with np.errstate(all="ignore"):
            return stateful_eval(code, names, {}, state, None)
    except Exception as error:
        raise ModelError(f"the term {code} could not be computed: {type(error).__name__}: {error}") from error
