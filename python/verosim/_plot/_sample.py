"""One column of a fit's data, and its empirical distribution."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from verosim import _core
from verosim._data._observed import Observed, first
from verosim._data._tables import Floats, floats
from verosim._models._model import ModelSpec
from verosim._plot._canvas import thinned

TURNBULL_ROWS = 20_000


class Sample(NamedTuple):
    """Values known to lie in (low, high], or exact where those are equal. A histogram's rows are its bins."""

    low: Floats
    high: Floats
    weights: Floats
    # Each row's part of the variance of a sum of weights.
    squares: Floats
    given: dict[str, Floats]
    edges: Floats | None = None

    @classmethod
    def of(cls, law: ModelSpec, observed: Observed, name: str) -> Sample:
        columns = dict(zip(law._columns, observed.columns, strict=True))
        own = columns[name]
        if isinstance(own, tuple) and own[0] == "histogram":
            _, counts, edges = own
            return cls(edges[:-1], edges[1:], counts, counts, {}, edges)
        low, high = own[1:] if isinstance(own, tuple) else (own, own)
        counts, weights = (np.ones(len(low)) if w is None else w for w in (observed.counts, observed.weights))
        rows = [c for c in columns.values() if not (isinstance(c, tuple) and c[0] == "histogram")]
        known = [*map(first, rows), *(c[2] for c in rows if isinstance(c, tuple)), counts, weights]
        kept = ~np.logical_or.reduce([np.isnan(values) for values in known]) & (counts * weights != 0)
        given = {other: c[kept] for other, c in columns.items() if not isinstance(c, tuple)}
        return cls(low[kept], high[kept], (counts * weights)[kept], (counts * weights**2)[kept], given)

    @property
    def is_censored(self) -> bool:
        return self.edges is None and bool(np.any(self.low < self.high))

    @property
    def size(self) -> float:
        """The number of rows of equal weight that would say as much."""
        return float(self.weights.sum() ** 2 / self.squares.sum())

    def cumulative(self) -> tuple[Floats, Floats]:
        """Values in order, and the estimated share of the population at or below each."""
        has_intervals = self.edges is None and bool(np.any((self.low < self.high) & (self.high < np.inf)))
        rows = thinned(len(self.low), TURNBULL_ROWS) if has_intervals else slice(None)
        low, high, weights = (floats(c[rows], "the data") for c in (self.low, self.high, self.weights))
        return _core.cumulative((low if self.edges is None else high, high, weights), has_intervals)
