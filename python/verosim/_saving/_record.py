"""A fit's recipe and figures as the record that a file holds. Reading one parses and runs no formula."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from verosim._formula._coding import Coding
from verosim._formula._terms import Factor, Formula, GroupTerm, Term
from verosim._regression._recipe import Recipe, covariance_root

Record = dict[str, Any]

_SEARCH = ("method", "starts", "evaluations", "distance")
_ANALYSIS = ("r_squared", "adj_r_squared", "f", "df", "residual_df", "pvalue")
_COEFFICIENT = {"value": "coefficients", "error": "errors", "statistic": "statistics", "pvalue": "pvalues"}
_MAKERS: dict[str, Callable[[Any], Any]] = {
    "array": lambda items: np.array(items, float),
    "float": float,
    "int": int,
    "dict": dict,
    "tuple": tuple,
}


def _tagged(value: Any) -> Any:
    """What JSON lacks becomes an object whose one key names its type."""
    if isinstance(value, np.ndarray):
        return {"array": _tagged(value.tolist())}
    if isinstance(value, np.generic):
        return _tagged(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, int) and abs(value) > 2**53:
        return {"int": str(value)}
    if isinstance(value, dict):
        return {"dict": [[_tagged(key), _tagged(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        items = [_tagged(item) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"the fit cannot be saved: one of its transforms keeps a {type(value).__name__}")


def _untagged(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_untagged, value))
    if not isinstance(value, dict):
        return value
    try:
        ((kind, content),) = value.items()
        return _MAKERS[kind](_untagged(content))
    except (ValueError, TypeError, KeyError, OverflowError):
        raise ValueError(f"a level or a transform holds {value!r:.80}, which is no tagged value") from None


def _spelled(value: Any) -> Any:
    """With text for each float that is not finite, as the format has it. `_floats` and `float` read that."""
    if isinstance(value, dict):
        return {key: _spelled(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_spelled, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _floats(values: Iterable[float | str]) -> list[float]:
    return list(map(float, values))


def _levels(tagged: list[Any]) -> list[Any]:
    levels: list[Any] = _untagged(tagged)
    try:
        if len(set(levels)) == len(levels) > 0:
            return levels
    except TypeError:
        pass
    raise ValueError(f"the levels {levels!r:.80} must be distinct texts or numbers")


def _factors(term: Term) -> list[Record]:
    return [{"text": factor.text, "is_code": factor.is_code} for factor in term]


def _term(factors: list[Record]) -> Term:
    return tuple(Factor(factor["text"], factor["is_code"]) for factor in factors)


def _summaries(coding: Coding) -> Record:
    """Those that are numbers or text. A loaded fit refuses to run the code behind any other."""
    kinds = str | int | float | np.integer | np.floating | np.bool_
    return {
        code: _tagged(value)
        for code, value in coding.summaries.items()
        if isinstance(value, kinds) and not isinstance(value, np.timedelta64)
    }


def _satterthwaite(points: list[Any], weights: Any, residual_df: float) -> Record:
    own = [{"sigma": sigma, "covariance_roots": [root.tolist() for root in roots]} for sigma, roots in points]
    return {"points": own, "weights": weights.tolist(), "residual_df": residual_df}


def _read_satterthwaite(points: list[Record], weights: list[float], residual_df: float) -> tuple[Any, ...]:
    own = [(float(p["sigma"]), [np.array(_floats(root)) for root in p["covariance_roots"]]) for p in points]
    return own, np.array(_floats(weights)), residual_df


def record(recipe: Recipe, figures: Record) -> str:
    """As JSON, which the core checks and puts in a file."""
    terms, coding, analysis = recipe.terms, recipe.coding, figures["analysis"]
    groups = [
        {"effects": list(map(_factors, g.effects)), "by": _factors(g.by), "correlated": g.correlated}
        for g in terms.groups
    ]
    groupings = [
        {"name": name, "terms": own, "levels": list(map(_tagged, levels))}
        | {"sd": sd, "covariance_root": root.tolist(), "singular": singular, "effects": effects.tolist()}
        for (name, own, levels), (sd, root, singular, effects) in zip(
            recipe.groupings, figures["variations"], strict=True
        )
    ]
    saved = {
        "formula": recipe.text,
        "family": recipe.family,
        "reml": recipe.reml,
        "n": recipe.rows,
        "dropped": recipe.dropped,
        "terms": {
            "response": _factors(terms.response),
            "fixed": list(map(_factors, terms.fixed)),
            "offsets": _factors(terms.offsets),
            "groups": groups,
        },
        "reads": coding.reads,
        "levels": {name: list(map(_tagged, levels)) for name, levels in coding.levels.items()},
        "transforms": {name: _tagged(state) for name, state in coding.state.items()},
        "coding": None if coding.is_format_1 else {"flags": coding.flags, "summaries": _summaries(coding)},
        "coefficients": [
            {"name": name} | {key: figures[own][i] for key, own in _COEFFICIENT.items()}
            for i, name in enumerate(recipe.names)
        ],
        "covariance_root": covariance_root(figures).tolist(),
        **{key: figures[key] for key in ("loglik", "deviance", "sigma")},
        "analysis": analysis
        and {key: int(x) if key.endswith("df") else x for key, x in zip(_ANALYSIS, analysis, strict=True)},
        "groupings": groupings,
        "sd_errors": figures["errors"][len(recipe.names) :],
        "satterthwaite": figures["satterthwaite"] and _satterthwaite(*figures["satterthwaite"]),
        "diagnostics": figures["search"] and dict(zip(_SEARCH, figures["search"], strict=True)),
        "digest": f"{figures['fingerprint']:016x}",
    }
    return json.dumps(_spelled(saved))


def restore(text: str) -> tuple[Recipe, Record]:
    """The inverse of `record`. The core has checked the types and the sizes."""
    saved = json.loads(text)
    terms, groupings = saved["terms"], saved["groupings"]
    groups = (
        GroupTerm(tuple(map(_term, g["effects"])), _term(g["by"]), g["correlated"]) for g in terms["groups"]
    )
    formula = Formula(
        _term(terms["response"]), tuple(map(_term, terms["fixed"])), _term(terms["offsets"]), tuple(groups)
    )
    learnt = saved.get("coding") or {"flags": {}, "summaries": {}}
    coding = Coding(
        saved["reads"],
        {name: _levels(levels) for name, levels in saved["levels"].items()},
        {name: _untagged(state) for name, state in saved["transforms"].items()},
        {code: _untagged(value) for code, value in learnt["summaries"].items()},
        learnt["flags"],
        dependences={},
        is_format_1="coding" not in saved,
    )
    names = [coefficient["name"] for coefficient in saved["coefficients"]]
    described = [(g["name"], g["terms"], _levels(g["levels"])) for g in groupings]
    effects = [(g["name"], effect) for g in groupings for term in g["terms"] for effect in term]
    if any(len(set(own)) < len(own) for own in (names, effects, [g["name"] for g in groupings])):
        raise ValueError("two of its coefficients, groupings or effects have one name")
    for factor in (*formula.response, *formula.factors()):
        reads = coding.reads.get(factor.text)
        if reads is None or not (factor.is_code or reads == [factor.text]):
            raise ValueError(f"it does not say which columns the term {factor.text} reads")
    if not all(group.by for group in formula.groups):
        raise ValueError("a group term has no grouping")
    figures = {own: _floats(c[key] for c in saved["coefficients"]) for key, own in _COEFFICIENT.items()}
    figures["errors"] += _floats(saved["sd_errors"])
    recipe = Recipe(
        saved["formula"],
        formula,
        coding,
        saved["family"],
        saved["reml"],
        names,
        described,
        saved["n"],
        saved["dropped"],
    )
    return recipe, {
        **figures,
        **{key: float(saved[key]) for key in ("loglik", "deviance", "sigma")},
        "root": np.array(saved["covariance_root"], float),
        "analysis": saved["analysis"] and [float(saved["analysis"][key]) for key in _ANALYSIS],
        "satterthwaite": saved.get("satterthwaite") and _read_satterthwaite(**saved["satterthwaite"]),
        "search": saved.get("diagnostics") and tuple(saved["diagnostics"][key] for key in _SEARCH),
        "fingerprint": int(saved["digest"], 16),
        "variations": [
            (
                _floats(g["sd"]),
                np.array(g["covariance_root"], float),
                g["singular"],
                np.array(g["effects"], float),
            )
            for g in groupings
        ],
    }
