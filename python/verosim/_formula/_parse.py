"""Reads a formula's text into terms. formulaic does the algebra; group terms and offsets are ours."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

from verosim._base._errors import ModelError
from verosim._formula._code import columns_in, source, tree
from verosim._formula._terms import Factor, Formula, GroupTerm, Term, name_of

MAX_LENGTH = 100_000
MAX_TERMS = 100_000
MAX_CATEGORICAL_FACTORS = 8

_GROUP, _CODE, _RESPONSE = "_verosim_group_", "_verosim_code_", "_verosim_response_"


def _count_terms(root: Any, columns: int) -> float:
    """At least as many terms as expanding the tree would make, counting repeats."""
    nodes, counts = [root], dict[int, float]()
    for node in nodes:
        nodes.extend(getattr(node, "args", ()))
    for node in reversed(nodes):
        symbol = node.operator.symbol if hasattr(node, "operator") else None
        parts = [counts[id(part)] for part in getattr(node, "args", ())]
        if symbol in ("**", "^"):
            power = str(getattr(node.args[1], "token", ""))
            count = max(parts[0], 2.0) ** min(float(power), 20.0) if power.isdecimal() else parts[0]
        elif symbol in ("*", ":"):
            count = parts[0] * parts[1] + (sum(parts) if symbol == "*" else 0)
        else:
            count = columns if symbol == "." else max(sum(parts), 1)
        counts[id(node)] = min(count, 2.0 * MAX_TERMS)
    return counts[id(root)]


def _masked(text: str) -> tuple[str, dict[str, str]]:
    """`text` with a stand-in for code whose names formulaic would garble, and the code behind each."""
    from formulaic.parser.algos.tokenize import tokenize

    masked, copied, stand_ins = "", 0, dict[str, str]()
    for token in tokenize(text):
        if token.kind and token.kind.value == "python" and ("`" in token.token or not token.token.isascii()):
            code, start = source(tree(token.token)), text.index(token.token, token.source_start)
            if "`" in code or not code.isascii():
                code = stand_ins.setdefault(code, f"{_CODE}{len(stand_ins)}()")
            masked, copied = masked + text[copied:start] + code, start + len(token.token)
    return masked + text[copied:], {stand_in: code for code, stand_in in stand_ins.items()}


def _terms(text: str, columns: Sequence[str] = ()) -> tuple[Term, ...]:
    """The terms of one side of a formula. A dot stands for `columns`."""
    from formulaic import Formula as Expanded
    from formulaic.parser import DefaultFormulaParser

    text, codes = _masked(text)
    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    context = {"__formulaic_variables_available__": list(columns)}
    if _count_terms(parser.get_ast(text, context=context), len(columns)) > MAX_TERMS:
        raise ModelError(f"it expands to more than {MAX_TERMS:,} terms")
    terms = []
    expanded: Any = Expanded(text, _parser=parser, _context=context)
    for term in expanded:
        if any(f.eval_method.value == "literal" and f.expr != "1" for f in term.factors):
            raise ModelError(f"the term {term} holds a number; write a multiple as I(2 * x)")
        kept = (f for f in term.factors if f.eval_method.value != "literal")
        terms.append(tuple(Factor(codes.get(f.expr, f.expr), f.eval_method.value == "python") for f in kept))
    return tuple(terms)


def _split(text: str) -> tuple[str, str, list[tuple[str, str, bool]]]:
    """The left side, the right side with a name in place of each group term, and those terms' parts."""
    from formulaic.parser.algos.tokenize import tokenize

    left, right, groups = None, "", list[tuple[str, str, bool]]()
    opened: list[list[int]] = []  # Where each open bracket starts, and where its bar starts and ends.
    copied = 0
    for token in tokenize(text):
        kind, start = token.kind and token.kind.value, token.source_start or 0
        if kind == "operator" and left is None and token.token.startswith("~"):
            left, copied = text[:start], start + 1
        elif kind == "operator" and left is None and token.token != "+":
            raise ModelError(f"the response holds {token.token!r}; write arithmetic inside I(...)")
        elif kind == "operator" and "|" in token.token:
            if not opened or token.token not in ("|", "||") or any(len(bracket) > 1 for bracket in opened):
                raise ModelError("a group term must stand in brackets with one bar, as (1 + x | g) does")
            opened[-1] += [start, text.rindex("|", start, (token.source_end or start) + 1) + 1]
        elif kind == "context" and token.token in "([":
            opened.append([start])
        elif kind == "context" and opened and len(bracket := opened.pop()) > 1:
            first, bar, after = bracket
            right += f"{text[copied:first]} {_GROUP}{len(groups)} "
            groups.append((text[first + 1 : bar], text[after:start], after == bar + 1))
            copied = start + 1
    if left is None or not left.strip():
        raise ModelError("it must have a response, as 'y ~ x' does")
    return left, right + text[copied:], groups


def _is_offset(factor: Factor) -> bool:
    return factor.is_code and factor.text.startswith("offset(")


def _with_response(text: str) -> str:
    """A one-sided formula, with a stand-in on its left."""
    left, tilde, right = text.partition("~")
    if tilde and left.strip() and left.count("(") == left.count(")") and left.count("{") == left.count("}"):
        raise ModelError("it must have no response, as 'age + sex' has none")
    return f"{_RESPONSE} ~ {text if left.strip() else right}"


def _read(text: str, columns: tuple[str, ...]) -> Formula:
    left, right, parts = _split(text)
    response = tuple(factor for term in _terms(f"0 + {left}") for factor in term)
    groups = {}
    for i, (effects, by, correlated) in enumerate(parts):
        terms, divisions = _terms(effects), _terms(f"0 + {by}") if by.strip() else ()
        if not terms or not divisions or not all(divisions):
            raise ModelError(
                f"the group term ({effects}|{by}) needs effects before its bar and a column after"
            )
        groups[f"{_GROUP}{i}"] = [GroupTerm(terms, division, correlated) for division in divisions]
    grouping = [factor for found in groups.values() for group in found for factor in group.by]
    taken = {name for factor in (*response, *grouping) for name in columns_in(factor, columns)}
    fixed, offsets, varying = list[Term](), list[Factor](), list[GroupTerm]()
    for term in _terms(right, [name for name in columns if name not in taken]):
        if not any(factor.text in groups or _is_offset(factor) for factor in term):
            fixed.append(term)
        elif len(term) > 1:
            raise ModelError("an offset or a group term must be added on its own, not multiplied")
        elif _is_offset(term[0]):
            offsets.append(term[0])
        else:
            varying += groups[term[0].text]
    if any(_is_offset(factor) for group in varying for term in group.effects for factor in term):
        raise ModelError("an offset must stand outside the group terms")
    if repeated := [factor.text for factor in response if (factor,) in fixed]:
        raise ModelError(f"{repeated[0]!r} stands on both sides")
    return Formula(response, tuple(fixed), tuple(offsets), tuple(varying))


@functools.lru_cache(maxsize=256)
def parse(text: str, columns: tuple[str, ...], has_response: bool = True) -> Formula:
    """The terms of `text`. A dot stands for those of `columns` that are neither response nor grouping."""
    if len(text) > MAX_LENGTH:
        raise ModelError(f"the formula has {len(text):,} characters; it may have {MAX_LENGTH:,}")
    try:
        return _read(text if has_response else _with_response(text), columns)
    except Exception as error:
        # formulaic's messages go on to repeat the formula, with terminal colours.
        reason = str(error).partition("\n")[0] or type(error).__name__
        shown = text if len(text) <= 200 else f"{text[:200]}..."
        raise ModelError(f"the formula {shown!r} cannot be used: {reason}") from None


# A product of factors, each with whether it loses a column to the terms before it.
Scope: TypeAlias = tuple[tuple[Factor, bool], ...]


@functools.lru_cache(maxsize=256)
def scopes(terms: tuple[Term, ...], spanning: frozenset[Factor]) -> list[Scope]:
    """How formulaic codes `terms` at full rank, if the columns of each of `spanning` add up to one.

    That depends on no data, so it is read off a table of two rows.
    """
    if not spanning:
        return [tuple((factor, False) for factor in term) for term in terms]
    import pandas as pd
    from formulaic import Formula as Expanded

    for term in terms:
        if len(spanning.intersection(term)) > MAX_CATEGORICAL_FACTORS:
            raise ModelError(f"the term {name_of(term)} crosses more than {MAX_CATEGORICAL_FACTORS} factors")
    names = {factor: f"f{i}" for i, factor in enumerate(dict.fromkeys(f for term in terms for f in term))}
    factors = {name: factor for factor, name in names.items()}
    table = pd.DataFrame(
        {name: pd.Categorical([0, 1]) if f in spanning else [0.0, 1.0] for f, name in names.items()}
    )
    skeleton: Any = Expanded([":".join(names[f] for f in term) or "1" for term in terms], _ordering="none")
    return [
        tuple((factors[part.factor.expr], part.reduced) for part in scoped.factors)
        for term in skeleton.get_model_matrix(table, output="numpy").model_spec.structure
        for scoped in term.scoped_terms
    ]
