"""`fit_best`: several distributions fitted to one column, the best first."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from verosim._base._errors import DataError, FitError, ModelError
from verosim._base._result import Report
from verosim._base._run import Progress
from verosim._fits._fitting import ModelFit, fit
from verosim._inference._ratio import Comparison
from verosim._models import _families as named
from verosim._models._comparable import check_comparable
from verosim._models._model import ModelSpec, check_law

# Across whole numbers whose quartiles lie this far apart, a density is all but the probability of a value.
FINE_SPREAD = 10
REAL = ("Normal", "Logistic", "Laplace", "StudentT", "Cauchy", "Gumbel", "GEV", "SkewNormal", "Uniform")
POSITIVE = ("Gamma", "Weibull", "LogNormal", "LogLogistic", "InverseGaussian", "ChiSquared")


class Values(NamedTuple):
    """What decides which families suit a column."""

    least: float
    greatest: float
    has_zero: bool
    are_counts: bool
    # Whether they may be measurements, too.
    are_fine: bool


def _values(data: Any) -> Values:
    (column,) = named.Normal()._observe(data).columns
    if isinstance(column, np.ndarray):
        kind, low, high = "values", column, column
    else:
        kind, low, high = column
    x = high if kind != "censored" else np.concatenate([low, high])
    x = x[np.isfinite(x)]
    if not x.size:
        return Values(-math.inf, math.inf, False, False, True)
    has_zero = kind != "histogram" and bool((high == 0).any())
    are_counts = kind != "histogram" and x.min() >= 0 and bool((x == np.floor(x)).all())
    is_open = kind == "histogram" and high[0] == -math.inf
    are_fine = not are_counts or (not has_zero and np.ptp(np.quantile(x, [0.25, 0.75])) >= FINE_SPREAD)
    return Values(-math.inf if is_open else x.min(), x.max(), has_zero, are_counts, bool(are_fine))


def _suited(values: Values) -> list[ModelSpec]:
    counts = [named.Poisson(), named.NegativeBinomial(), *[named.Bernoulli()] * int(values.greatest <= 1)]
    from_zero = [named.Exponential(), named.GenPareto(0)] * int(values.least >= 0)
    is_positive = values.least >= 0 and not values.has_zero
    names = [*REAL, *POSITIVE * int(is_positive), *["Beta"] * int(is_positive and values.greatest <= 1)]
    continuous = [*(getattr(named, name)() for name in names), *from_zero]
    return [*counts * int(values.are_counts), *continuous * int(values.are_fine)]


class Ranking(Comparison):
    """A `Comparison` with the least AICc first. `best` is that fit and `fits` are all of them, in order.

    `failures` maps each distribution that has no fit to the reason.

    >>> vs.fit_best([0.4, 1.1, 0.2, 3.9], [vs.Normal(), vs.Exponential(), vs.Beta()]).names
    ['Exponential()', 'Normal()']
    """

    _fields = ("names", "dof", "loglik", "aic", "aicc", "bic", "failures", "notes")

    def __init__(self, fits: Sequence[ModelFit], failures: dict[str, str], notes: list[str]) -> None:
        unranked = Comparison(fits, [None] * len(fits), [])
        self.fits = [fits[k] for k in np.lexsort([unranked.aic, unranked.aicc])]
        super().__init__(self.fits, [None] * len(fits), notes)
        self.best, self.failures = self.fits[0], failures

    def _report(self) -> Report:
        with np.errstate(invalid="ignore"):
            figures = (self.dof, self.loglik, self.aicc, self.aicc - self.aicc[0], self.bic)
        rows = [list(row) for row in zip(self.names, *figures, strict=True)]
        failures = [f"No fit of {name}: {reason}" for name, reason in self.failures.items()]
        header = ["", "parameters", "log L", "AICc", "above the best", "BIC"]
        return Report("Fits, the best first", header, rows, [*self.notes, *failures])


def fit_best(
    data: Any,
    families: Iterable[ModelSpec] | None = None,
    *,
    counts: Any = None,
    missing: str = "raise",
    threads: int | None = None,
    progress: Progress = None,
) -> Ranking:
    """Fits each of `families`, or every family that suits the values, and ranks the fits by AICc.

    Whole numbers from 0 up are counts. If none is 0 and their quartiles lie 10 or more apart, they may be
    rounded measurements too, and families of both kinds are tried. The other arguments are as for `fit`.

    >>> vs.fit_best(vs.LogNormal(3, 1).sample(500, seed=1)).names[0]
    'LogNormal()'
    """
    if isinstance(families, ModelSpec | str) or not isinstance(families, Iterable | None):
        raise ModelError(f"families is {families!r:.80}; it must be a list, such as [Gamma(), Weibull()]")
    laws = _suited(_values(data)) if families is None else [check_law(own, "a family") for own in families]
    if not laws:
        raise ModelError("families is empty")
    fits: list[ModelFit] = []
    errors: dict[str, Exception] = {}
    for law in laws:
        try:
            fits.append(fit(law, data, counts=counts, missing=missing, threads=threads, progress=progress))
        except (DataError, FitError, ModelError) as error:
            errors[f"{law!r:.200}"] = error
    if not fits:
        raise next(iter(errors.values()))
    # The first fit of each kind, discrete or continuous.
    kinds = {own._law._is_discrete(0): own for own in reversed(fits)}
    is_mixed = len(kinds) > 1 and not any(own._law._columns[0] for own in fits) and _values(data).are_fine
    for own in fits:
        check_comparable((kinds[own._law._is_discrete(0)] if is_mixed else fits[0])._law, own._law)
    notes = ["The values are whole but widely spread, so densities stand for their probabilities."] * is_mixed
    return Ranking(fits, {name: str(error) for name, error in errors.items()}, notes)
