"""One column of a fit's data, and its empirical distribution."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from verosim._data import Floats
from verosim._model import Law
from verosim._observed import Observed, first
from verosim._plot._canvas import thinned

TURNBULL_ROWS = 20_000
TURNBULL_STEPS = 1000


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
    def of(cls, law: Law, observed: Observed, name: str) -> Sample:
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
        is_open = np.isposinf(self.high)
        if self.edges is None and np.any((self.low < self.high) & ~is_open):
            return self._turnbull()
        # Kaplan and Meier's estimate, which for exact values is the running share.
        is_open &= self.edges is None
        values, places = np.unique(np.where(is_open, self.low, self.high), return_inverse=True)
        events = np.bincount(places, self.weights * ~is_open)
        at_risk = np.bincount(places, self.weights)[::-1].cumsum()[::-1]
        seen = (events != 0) & (at_risk != 0) & np.isfinite(values)
        return values[seen], 1 - np.cumprod(1 - events[seen] / at_risk[seen])

    def _turnbull(self) -> tuple[Floats, Floats]:
        """Turnbull's estimate: each row shares its weight among the innermost intervals within its own."""
        rows = thinned(len(self.low), TURNBULL_ROWS)
        low, high, weights = self.low[rows], self.high[rows], self.weights[rows]
        low = np.where(low == high, np.nextafter(low, -np.inf), low)
        tops = np.unique(high)
        tops = tops[np.unique(np.searchsorted(tops, low, "right"))]
        starts, stops = np.searchsorted(tops, low, "right"), np.searchsorted(tops, high, "right")
        shares = np.linspace(0, 1, len(tops) + 1)
        for _ in range(TURNBULL_STEPS):
            claims = weights / np.maximum(shares[stops] - shares[starts], 1e-300)
            steps = np.bincount(starts, claims, len(shares)) - np.bincount(stops, claims, len(shares))
            shares[1:] = np.cumsum(np.diff(shares) * steps.cumsum()[:-1]) / weights.sum()
        return tops[np.isfinite(tops)], shares[1:][np.isfinite(tops)]
