"""A classifier as the record that a file holds."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from verosim._classify._classifier import Classifier

_OPTIONS = (None, None, None)


def _written(name: Any) -> str:
    plain = name.item() if isinstance(name, np.number | np.bool_) else name
    if not isinstance(plain, str | int | float):
        raise ValueError(f"the label {name!r:.80} cannot be saved; labels must be text or numbers")
    return json.dumps(plain)


def _name(text: str) -> Any:
    if not isinstance(name := json.loads(text), str | int | float):
        raise ValueError(f"it has the label {text:.80}, which is neither text nor a number")
    return name


def record(sorter: Classifier, parts: Callable[[object], tuple[str, Any]]) -> dict[str, Any]:
    """`parts` gives the record of a class."""
    good, *others = (
        (parts(own), sorter._held_out(side, _OPTIONS), sorter._validation.goodness(side, _OPTIONS))
        for side, own in enumerate(sorter._validation.classes)
    )
    has_kinds = sorter._is_dict
    bad = others[0] if others and not has_kinds else (None, None, None)
    kinds = zip(sorter._names[1:], sorter._amounts, others, strict=True)
    return {
        "good": good[0],
        "bad": bad[0],
        "held_out": [good[1], bad[1]],
        "goodness": [good[2], bad[2]],
        "kinds": [(_written(name), amount, *own) for name, amount, own in kinds if has_kinds],
        **{name: getattr(sorter, name) for name in ("cut", "guard", "seed", "alpha")},
    }


def restore(saved: dict[str, Any], assembled: Callable[[str, Any], Any]) -> Classifier:
    """The inverse of `record`. `assembled` makes a class from its record."""
    kinds = {_name(name): rest for name, *rest in saved["kinds"]}
    if len(kinds) < len(saved["kinds"]) or (kinds and saved["bad"]):
        raise ValueError("it has two kinds of one name, or both kinds and a bad class")
    bad = {name: assembled(*own[1]) for name, own in kinds.items()} or (
        saved["bad"] and assembled(*saved["bad"])
    )
    shares = {name: own[0] for name, own in kinds.items()} or None
    sorter = Classifier(assembled(*saved["good"]), bad, saved["cut"], saved["guard"], shares=shares)
    sorter.seed, sorter.alpha = saved["seed"], saved["alpha"]
    good, whole = zip(saved["held_out"], saved["goodness"], strict=True)
    for side, (rows, pvalue) in enumerate([good, *([own[2:] for own in kinds.values()] or [whole])]):
        sorter._validation.held_out[side], sorter._validation.pvalues[side] = rows, pvalue
    return sorter
