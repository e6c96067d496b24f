"""The law of one column of a model that has nothing free."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from verosim import _core
from verosim._base._errors import ModelError
from verosim._data._observed import Censored
from verosim._data._tables import Floats
from verosim._models._model import Distribution, Model, ModelSpec, make
from verosim._plot._canvas import thinned

# A law or an expression, in the form of a saved file.
Written = Any
Given = dict[str, Floats]

MAX_EVALUATIONS = 4_000_000


def _columns_in(written: Written) -> set[str]:
    if isinstance(written, dict):
        return {written["column"]} if "column" in written else _columns_in(list(written.values()))
    return set().union(*map(_columns_in, written)) if isinstance(written, list) else set()


def _with_values(written: Written, values: dict[str, float]) -> Written:
    """With a number in place of each column."""
    if isinstance(written, dict):
        if "column" in written:
            return {"number": float(values[written["column"]])}
        return {key: _with_values(item, values) for key, item in written.items()}
    return [_with_values(item, values) for item in written] if isinstance(written, list) else written


def _narrowed(law: Written, columns: list[str], name: str) -> Written:
    """What a law of `columns` says of the one named."""
    ((kind, content),) = law.items()
    if kind == "joint":
        return next(_narrowed(part, names, name) for names, part in content if name in names)
    if kind == "multivariate_normal":
        args = [content[argument][columns.index(name)] for argument in ("mu", "sigma")]
        return {"family": {"name": "Normal", "args": args}}
    if kind != "mixture":
        return law
    components = [own | {"law": _narrowed(own["law"], columns, name)} for own in content["components"]]
    if _columns_in(components) & set(columns):
        raise ModelError(
            f"column {name!r} depends on another within a mixture's component, which no plot shows; "
            "compare the data with the model's sample"
        )
    return {"mixture": content | {"components": components}}


def _made(law: Written) -> Distribution:
    return make(Distribution, _core.Definition(json.dumps({"law": law, "constraints": [], "fixed": []})))


def _value(formula: Written) -> float:
    return _core.derive(_core.Formula(json.dumps(formula)), [], [], np.empty(0), None)[0]


def _components(law: Written) -> tuple[list[tuple[str, float, Written]], bool]:
    """A mixture's names, weights and laws, unless the weights vary by row, and whether they are yields."""
    ((kind, content),) = law.items()
    if kind == "truncated":
        parts, extended = _components(content["law"])
        return [(name, weight, {kind: content | {"law": own}}) for name, weight, own in parts], extended
    if kind != "mixture" or any(_columns_in(own["weight"]) for own in content["components"]):
        return [], False
    weights = {own["name"]: _value(own["weight"]) for own in content["components"] if own["weight"]}
    rest = 1 - sum(weights.values())
    parts = [(own["name"], weights.get(own["name"], rest), own["law"]) for own in content["components"]]
    return parts, content["extended"]


class Marginal:
    """A column's law. It may depend on the columns in `depends`, whose values are then `given`."""

    def __init__(self, written: Written, name: str) -> None:
        self._written, self.name, self.depends = written, name, sorted(_columns_in(written))
        self.law = _made(written)
        self.is_discrete = self.law._is_discrete(0)

    @classmethod
    def of(cls, model: ModelSpec, name: str) -> Marginal:
        return cls(_narrowed(model.to_dict()["law"], model._columns[: model._modelled], name), name)

    def components(self) -> tuple[list[tuple[str, float, Marginal]], float | None]:
        """A mixture's names, shares and laws, and the sum of its yields if it has them."""
        parts, extended = _components(self._written)
        total = sum(weight for _, weight, _ in parts) or 1.0
        shares = [(name, weight / total, Marginal(own, self.name)) for name, weight, own in parts]
        return shares, total if extended else None

    @property
    def predictor(self) -> str | None:
        """The one column that it depends on, not counting those that give a normal law's errors."""
        family = self._written.get("family", {})
        names = (family.get("name") == "Normal" and list(_columns_in(family["args"][0]))) or self.depends
        return names[0] if len(names) == 1 else None

    def at(self, values: dict[str, float]) -> Distribution:
        """The law where the columns that it depends on have these values."""
        return _made(_with_values(self._written, values))

    def within(self, edges: Floats) -> Marginal:
        """Conditioned on a histogram's range, which keeps its digits far out in a tail.

        A mixture stays as it is, since truncating it would change what its weights mean.
        """
        if _components(self._written)[0]:
            return self
        return Marginal(self.law.truncate(edges[0], edges[-1]).to_dict()["law"], self.name)

    def cdf(self, x: Floats, given: Given) -> Floats:
        """Row by row."""
        shares = (x > 0).astype(float)
        rows = np.isfinite(x)
        if self.depends:
            # The likelihood of a value that is known only to be at most x.
            shares[rows] = self._likelihood(
                Censored(-np.inf, x[rows]), {k: given[k][rows] for k in self.depends}
            )
        else:
            shares[rows] = self.law.cdf(x[rows])
        return shares

    def pdf(self, x: Floats, given: Given) -> Floats:
        """Row by row."""
        return self._likelihood(x, given) if self.depends else np.asarray(self.law.pdf(x))

    def _likelihood(self, x: Floats | Censored, given: Given) -> Floats:
        name = "_".join(["x", *self.depends])
        return np.asarray(Model({name: self.law}).pdf({name: x, **given}))

    def averaged(self, function: Any, x: Floats, given: Given, weights: Floats) -> Floats:
        """`cdf` or `pdf` at each of `x`, averaged over the rows."""
        if not self.depends:
            return np.asarray(function(x, {}))
        rows = thinned(len(weights), MAX_EVALUATIONS // len(x))
        table = {name: np.tile(given[name][rows], len(x)) for name in self.depends}
        return np.asarray(
            np.average(function(x.repeat(len(rows)), table).reshape(len(x), -1), 1, weights[rows])
        )

    def below(self, edges: Floats, given: Given, weights: Floats) -> Floats:
        """The share below each edge. A bin holds its left edge, and the last its right one too."""
        if self.is_discrete:
            edges = np.append(np.ceil(edges[:-1]) - 1, np.floor(edges[-1]))
        return self.averaged(self.cdf, edges, given, weights)
