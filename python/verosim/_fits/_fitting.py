"""Fits of models."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from verosim import _core
from verosim._base._errors import DataError, FitError, ModelError
from verosim._base._estimate import Interval
from verosim._base._run import Options, Progress, choice
from verosim._data._levels import present
from verosim._data._observed import Observed, Seen, first
from verosim._data._tables import Floats, Table, column, index_of, is_table, label, shared_index
from verosim._fits._batch import Fits
from verosim._fits._derived import Derived, limits, summary
from verosim._fits._fit import EstimatedFit, Fit
from verosim._fits._goodness import Goodness, goodness
from verosim._fits._questions import Answer, Limits, Party, Question
from verosim._fits._source import Source
from verosim._fits._study import bootstrap
from verosim._models._comparable import check_comparable
from verosim._models._expression import number
from verosim._models._model import Distribution, ModelSpec, check_law, make, named_numbers
from verosim._models._simultaneous import Simultaneous

METHODS = ("auto", "newton", "bfgs", "nelder-mead")
# A printed fit has the intervals of `confint` up to so many parameters, and so many rows times their cube.
PROFILED_PARAMETERS, PROFILED_WORK = 8, 1_000_000


class ModelFit(EstimatedFit):
    """The fit of a model. It refers to the data, and a saved one goes without."""

    # What a loaded fit remembers of its data: whether they were "weighted" or "incomplete".
    _lost: frozenset[str] = frozenset()
    # The `start` that it was given, from which its toys begin too.
    _start: Sequence[tuple[str, float]] = ()
    # The intervals that it prints, if it was saved with them.
    _saved_intervals: list[Interval] | None = None

    def __init__(
        self, law: ModelSpec, estimates: _core.Estimates, digests: list[int], observed: Observed | None
    ) -> None:
        super().__init__(law.free, estimates)
        self._law, self._digests, self._observed = law, digests, observed

    @cached_property
    def dof(self) -> int:  # type: ignore[override]
        return _core.Traits(self._law).dof

    @property
    def model(self) -> Any:
        """The model with every parameter fixed at its estimate.

        >>> vs.fit(vs.Normal(), [1.0, 3.0]).model
        Normal(mu=2, sigma=1)
        """
        return make(type(self._law), _core.fitted_law(self._law, self._estimates))

    def _source(self, what: str) -> Source:
        if self._observed is None:
            raise DataError(f"{what} needs the data, and a fit is saved without them; fit the model again")
        return Source(self._law, self._estimates, self._observed, self._digests, self._start)

    def _is_incomplete(self) -> bool:
        return (
            "incomplete" in self._lost
            if self._observed is None
            else any(isinstance(c, tuple) for c in self._observed.columns)
        )

    def _is_weighted(self) -> bool:
        return "weighted" in self._lost if self._observed is None else self._observed.weights is not None

    def _name(self) -> str:
        return f"{self._law!r:.200}"

    @property
    def at_limit(self) -> list[str]:
        """The limits of arguments that the maximum rests on, in words. The errors are those along them.

        >>> line = vs.Model(y=vs.Poisson(vs.Param("a") + vs.Param("b") * vs.col("x")))
        >>> vs.fit(line, {"x": [1, 2, 3], "y": [0, 1, 8]}).at_limit
        ["in column 'y', Poisson's rate is 0 where x = 1"]
        """
        return self._estimates.at_limit

    @property
    def shrinkage(self) -> list[float]:
        """The share that was taken off the correlations, for each `MultivariateNormal` that was shrunken.

        >>> pair = vs.Model({("a", "b"): vs.MultivariateNormal(shrink=0.25)})
        >>> vs.fit(pair, {"a": [1, 2, 4], "b": [2, 1, 5]}).shrinkage
        [0.25]
        """
        return self._estimates.shrinkages

    def _notes(self) -> list[str]:
        limits = [f"At a limit, along which the errors hold (see confint): {own}." for own in self.at_limit]
        limits += [
            f"Each correlation is shrunken by {own:.1%}, so log L is no maximum." for own in self.shrinkage
        ]
        return super()._notes() + limits + ["The errors are sandwich errors."] * self._estimates.is_sandwich

    def _ask(self, question: Question, options: Options) -> Answer:
        if not isinstance(question, Limits):
            return _core.profile(self._source("a profile"), question, options)
        # A wide or shrunken normal cannot be profiled, and has intervals of its own.
        known = self._estimates.moment_intervals(self._law, question.parameters, question.tails)
        rest = [i for i, own in zip(question.parameters, known, strict=True) if own is None]
        asked = question._replace(parameters=rest)
        profiled = zip(
            *(_core.profile(self._source("a profile"), asked, options) if rest else ([], [])), strict=True
        )
        found = [next(profiled) if own is None else (own[0], (own[1], None)) for own in known]
        return [ends for ends, _ in found], [grounds for _, grounds in found]

    def _lack(self) -> str | None:
        if any(self._estimates.moment_intervals(self._law, list(range(len(self.params))), (0.5, 0.5))):
            return "a wide or shrunken MultivariateNormal has no profile"
        return "a fit is saved without its data" if self._observed is None else None

    @cached_property
    def _profiled_intervals(self) -> list[Interval] | None:
        """Those of `confint`, if they are quick to find."""
        count = len(self.params)
        is_small = count <= PROFILED_PARAMETERS and (self.n or 0) * count**3 <= PROFILED_WORK
        if self._observed is not None and is_small and _core.Traits(self._law).is_plain:
            with contextlib.suppress(DataError, FitError, ModelError):
                return list(self.confint(progress=False).values())
        return self._saved_intervals

    def _printed_intervals(self) -> list[Interval]:
        return self._profiled_intervals or super()._printed_intervals()

    def quantile(self, p: float, given: Mapping[str, float] | None = None) -> Derived:
        """The value that a share `p` of the rows falls below: a B10 life, or a return level.

        The fit must be of one column, and `given` maps its covariates to numbers. A one-sided bound on a
        quantile is a tolerance limit.

        >>> b1 = vs.fit(vs.Normal(), [49.2, 51.0, 50.3, 48.7, 50.9, 49.8, 50.1, 51.6]).quantile(0.01)
        >>> round(b1.value, 2), round(b1.interval(side="lower")[0], 2)
        (48.1, 46.0)
        """
        if not 0 < (share := number(p, "p")) < 1:
            raise ValueError(f"p is {p!r}; it must lie between 0 and 1")
        return summary(self, self._law, self._estimates, ["quantile"], (share, 0.0), given)

    def probability(
        self, low: float | None = None, high: float | None = None, given: Mapping[str, float] | None = None
    ) -> Derived:
        """The share of the rows from `low` to `high`, both included: a reliability, or a yield.

        >>> survivors = vs.Censored.right([800] * 12, censored=[True] * 12)
        >>> round(vs.fit(vs.Exponential(), survivors).probability(low=100).interval(side="lower")[0], 3)
        0.969
        """
        return summary(self, self._law, self._estimates, ["probability"], limits(low, high), given)

    def capability(
        self, low: float | None = None, high: float | None = None, given: Mapping[str, float] | None = None
    ) -> Derived:
        """Ppk for these limits: the distance from the median to the nearer one, over that to the 0.135% tail
        on its side (ISO 22514).

        >>> round(vs.fit(vs.Normal(), [9.9, 10.1, 9.9, 10.1]).capability(9.4, 10.4).value, 3)
        1.333
        """
        ends = limits(low, high)
        sides = [side for side, end in zip(("low", "high"), ends, strict=True) if math.isfinite(end)]
        return summary(self, self._law, self._estimates, sides, ends, given)

    def _edge_interval(self, name: str, level: float) -> list[float] | None:
        return _core.edge_interval(self._law, self._estimates, self._index(name), level)

    def _wald(self, name: str, level: float) -> Interval:
        exact = self._edge_interval(name, level)
        return super()._wald(name, level) if exact is None else Interval.of(exact, "exact")

    def _aligned(self, others: Sequence[Self]) -> tuple[Sequence[Self], list[str]]:
        for other in others:
            if other.shrinkage:
                raise ModelError(
                    "a shrunken fit is no maximum, so its likelihood cannot be compared; use held-out rows"
                )
            if other._is_weighted():
                raise ModelError(
                    "the likelihood ratio of weighted fits is not chi-squared; use their sandwich errors"
                )
            if other.n != self.n:
                raise DataError(
                    f"the fits are of different rows: {other.n} and {self.n}; fit both to the same rows"
                )
            check_comparable(self._law, other._law)
            ours, theirs = (dict(zip(fit._law._columns, fit._digests, strict=True)) for fit in (self, other))
            changed = [name for name in ours.keys() & theirs.keys() if ours[name] != theirs[name]]
            if changed or (self._law._modelled == 1 and self._digests[0] != other._digests[0]):
                where = label(changed[0] if changed and changed[0] else None)
                raise DataError(f"the fits are of different rows: both have {self.n}, but {where} differs")
        return others, []

    def _party(self, other: Fit, with_rows: bool) -> Party:
        has_source = with_rows and self._observed is not None
        return super()._party(other, with_rows)._replace(model=self._source("a test") if has_source else None)

    def _as_model(self, *, terms: bool = True) -> ModelFit:
        return self

    def _bootstrap(self, repeats: int, seed: int, censor: Any, options: Options) -> Fits:
        return bootstrap(self._source("bootstrap"), fit_observed, repeats, seed, censor, options)

    def _goodness(self, toys: int, seed: int, censor: Any, options: Options) -> Goodness:
        return goodness(self._source("goodness"), toys, seed, censor, options)


def known_law(source: object, what: str) -> tuple[ModelSpec, _core.Estimates | None]:
    """The law of a fit, with its estimates; or a model itself."""
    if isinstance(source, ModelFit):
        return source._law, source._estimates
    if isinstance(source, Fit):
        source._refuse_sampling(what)
    return check_law(source, what), None


def drops_missing(missing: str) -> bool:
    return missing != "raise" and choice("missing", missing, ("raise", "drop")) == "drop"


def wants_sandwich(errors: str, weights: Any) -> bool:
    is_asked = errors != "hessian" and choice("errors", errors, ("hessian", "sandwich")) == "sandwich"
    return is_asked or weights is not None


def fit_observed(
    law: ModelSpec,
    observed: Observed,
    start: Mapping[str, float] | None,
    method: str = "auto",
    sandwich: bool = False,
    options: Options = (None, None, None),
) -> ModelFit:
    starts = [] if start is None else named_numbers(start, "start")
    estimates, digests = _core.fit(
        law, observed, starts, method, sandwich or observed.weights is not None, options
    )
    fit = ModelFit(law, estimates, digests, observed)
    fit._start = starts
    return fit


def _levels_of_whole_rows(law: ModelSpec, observed: Observed) -> Seen:
    """Without the levels of a covariate whose rows all have a gap, and so get no parameter."""
    seen, columns = observed.levels or {}, dict(zip(law._columns, map(first, observed.columns), strict=True))
    kept = ~np.logical_or.reduce([np.isnan(column) for column in columns.values()])
    covariates = [name for name in law._columns[law._modelled :] if name in seen]
    return seen | {name: present(columns[name][kept], seen[name]) for name in covariates}


def observe(law: ModelSpec, data: Any, counts: Any, weights: Any, missing: str) -> Observed:
    """A fit's data. `counts` and `weights` may name columns of the table."""
    if isinstance(law, Simultaneous):
        each = (
            law._by_part(data, "the data"),
            law._beside(counts, "counts"),
            law._beside(weights, "weights"),
        )
        return law._joined(law._each(partial(observe, missing=missing), *each))
    drops = drops_missing(missing)
    observed = law._observe(data, drops)
    if counts is None and weights is None and not drops:
        return observed

    def beside(values: Any, what: str) -> Floats | None:
        is_name = isinstance(values, str) and is_table(data)
        own = Table(data).raw(values) if is_name else values
        indices[what] = index_of(own)
        return None if own is None else column(own, what)

    indices = {"the data": observed.pandas_index}
    counts, weights = beside(counts, "counts"), beside(weights, "weights")
    levels = _levels_of_whole_rows(law, observed) if drops and law._is_pending else observed.levels
    return Observed(observed.columns, counts, weights, drops, shared_index(indices), levels)


def fit(
    model: ModelSpec,
    data: Any,
    start: Mapping[str, float] | None = None,
    method: str = "auto",
    counts: Any = None,
    weights: Any = None,
    constraints: Mapping[Any, Distribution] | None = None,
    errors: str = "hessian",
    missing: str = "raise",
    *,
    threads: int | None = None,
    progress: Progress = None,
) -> ModelFit:
    """The maximum-likelihood fit of a model: a verified maximum, or a `FitError` that says why not.

    `start` is rarely needed. `method` may be "newton" (the default), "bfgs" or "nelder-mead".
    `counts` are frequencies. `weights` are event weights, and imply `errors="sandwich"`.
    `constraints` maps a parameter to an outside measurement of it: `Normal(m, s)` or another symmetric
    family, `LogNormal(log m, s)`, or `Gamma(k + 1, rate=t)` for k events in exposure t. A tuple of
    names takes a `MultivariateNormal`.
    `missing="drop"` leaves out rows with a missing value.

    >>> print(vs.fit(vs.Weibull(), [1.9, 2.4, 3.1, 3.6, 4.2, 5.7, 7.1]))
    Fit of Weibull() to 7 observations
             value   error  95% from     to      method
    shape  2.53148  0.7358     1.013  3.746  calibrated
    scale   4.5266  0.7162     2.972  6.837  calibrated
    log L -13.372259   AIC 30.744518   BIC 30.636338
    """
    model = check_law(model, "the model")._written_out(data, drops_missing(missing))
    observed = observe(model, data, counts, weights, missing)
    search = method if method == "auto" else choice("method", method, METHODS)
    law = model._adapted(observed, constraints)
    return fit_observed(
        law, observed, start, search, wants_sandwich(errors, weights), (threads, None, progress)
    )
