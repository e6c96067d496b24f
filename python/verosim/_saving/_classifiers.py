"""A classifier as the record that a file holds."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from verosim._classify._classifier import Classifier
from verosim._classify._training import Training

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
    training = sorter.training and sorter.training.to_dict() | {
        "good": json.loads(_written(sorter._names[0]))
    }
    has_kinds = sorter._is_dict or bool(training)
    bad = others[0] if others and not has_kinds else (None, None, None)
    kinds = zip(sorter._names[1:], sorter._amounts, others, strict=True)
    return {
        "good": good[0],
        "bad": bad[0],
        "held_out": [good[1], bad[1]],
        "goodness": [good[2], bad[2]],
        "kinds": [(_written(name), amount, *own) for name, amount, own in kinds if has_kinds],
        "training": training and json.dumps(training),
        **{name: getattr(sorter, name) for name in ("cut", "guard", "seed", "alpha")},
    }


def restore(saved: dict[str, Any], assembled: Callable[[str, Any], Any]) -> Classifier:
    """The inverse of `record`. `assembled` makes a class from its record."""
    chosen = saved["training"] and json.loads(saved["training"])
    good, bad = zip((saved["good"], saved["bad"]), saved["held_out"], saved["goodness"], strict=True)
    # Each class's amount, record, cross-validated rows and goodness of fit.
    sides = {_name(json.dumps(chosen.pop("good"))) if chosen else "good": (1.0, *good)}
    sides |= {"bad": (1.0, *bad)} if saved["bad"] else {_name(name): rest for name, *rest in saved["kinds"]}
    if len(sides) != 1 + bool(saved["bad"]) + len(saved["kinds"]):
        raise ValueError("it has two classes of one name, or both kinds and a bad class")
    amounts, records, held_out, pvalues = zip(*sides.values(), strict=True)
    classes = {name: assembled(*own) for name, own in zip(sides, records, strict=True)}
    sorter = Classifier.__new__(Classifier)
    sorter._set_up(classes, list(amounts[1:]), saved["cut"], saved["guard"])
    sorter._is_dict |= bool(saved["kinds"]) and not chosen
    sorter.seed, sorter.alpha, sorter.training = saved["seed"], saved["alpha"], chosen and Training(**chosen)
    sorter._validation.held_out.update(enumerate(held_out))
    sorter._validation.pvalues.update(enumerate(pvalues))
    return sorter
