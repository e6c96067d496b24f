"""The distribution of one column of a model that has nothing free."""

from __future__ import annotations

from typing import Any

import numpy as np

from verosim._data._observed import Censored
from verosim._data._tables import Floats
from verosim._models._model import Distribution, Model, ModelSpec, make
from verosim._plot._canvas import thinned

Given = dict[str, Floats]

MAX_EVALUATIONS = 4_000_000


class Marginal:
    """A column's distribution. It may depend on the columns in `depends`, whose values are then `given`."""

    def __init__(self, law: Distribution, name: str) -> None:
        self.law, self.name, self.depends = law, name, sorted(law._columns[1:])
        self.is_discrete = law._is_discrete(0)

    @classmethod
    def of(cls, model: ModelSpec, name: str) -> Marginal:
        return cls(make(Distribution, model._marginal(name)), name)

    def components(self) -> tuple[list[tuple[str, float, Marginal]], float | None]:
        """A mixture's names, shares and components, and the sum of its yields if it has them."""
        parts, total = self.law._components()
        return [
            (name, share, Marginal(make(Distribution, own), self.name)) for name, share, own in parts
        ], total

    @property
    def predictor(self) -> str | None:
        """The one column that it depends on, not counting those that give a normal distribution's errors."""
        names = self.law._curve_covariates()
        is_numeric = len(names) == 1 and self.law._levels(self.law._columns.index(names[0])) is None
        return names[0] if is_numeric else None

    def at(self, values: dict[str, float]) -> Distribution:
        """The distribution where the columns that it depends on have these values."""
        return make(Distribution, self.law._given(list(values.items())))

    def within(self, edges: Floats) -> Marginal:
        """Conditioned on a histogram's range, which keeps its digits far out in a tail.

        A mixture stays as it is, since truncating it would change what its weights mean.
        """
        return self if self.components()[0] else Marginal(self.law.truncate(edges[0], edges[-1]), self.name)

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
