"""Many fits at once."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from verosim import _core
from verosim._base._errors import DataError, FitError, ModelError
from verosim._base._result import Plottable, Report, cell, precise
from verosim._data._observed import Observed
from verosim._data._tables import Floats
from verosim._models._comparable import check_comparable
from verosim._models._model import ModelSpec

if TYPE_CHECKING:
    from verosim._fits._fitting import ModelFit

STATUSES = _core.statuses()
# The data sets among which a typical one is sought.
CANDIDATES = 1001


class Sets(Protocol):
    """The data sets behind a batch of fits of `law`."""

    @property
    def law(self) -> ModelSpec: ...

    def observed(self, index: int) -> Observed: ...

    def fit(self, index: int, start: Mapping[str, float] | None, sandwich: bool) -> ModelFit:
        """That data set fitted alone, with its own outside measurements."""

    def sizes(self) -> Any:
        """The observations in each data set, or one number if they are all drawn alike."""

    def is_same(self, other: Any) -> bool:
        """Whether `other` holds the same rows."""


class Fits(Plottable):
    """Fits of many data sets. `params`, `errors` and `at_bound` map each name to an array, beside the
    arrays `loglik`, `status`, `ok` and `keys`.

    A fit that failed has NaN figures, and its `status` is the cause in place of "ok". Toys also have
    their `truth` and `seed`, and `pulls`.

    >>> fits = vs.fit_many(vs.Normal(), [[1.0, 2.0, 6.0], [5.0, 5.0, 5.0]])
    >>> fits.params["mu"], fits.status.tolist()
    (array([ 3., nan]), ['ok', 'unbounded'])
    """

    _fields = ("keys", "status", "params", "errors", "at_bound", "loglik", "truth", "seed")

    def __init__(
        self,
        names: Sequence[str],
        values: Floats,
        errors: Floats,
        loglik: Floats,
        status: NDArray[np.uint8],
        truth: Mapping[str, float] | None = None,
        seed: int | None = None,
        keys: Any = None,
        sets: Sets | None = None,
        sandwich: bool = False,
    ) -> None:
        self.params: dict[str, Floats] = dict(zip(names, values, strict=True))
        self.errors: dict[str, Floats] = dict(zip(names, errors, strict=True))
        self.loglik, self.truth, self.seed = loglik, dict(truth or {}), seed
        self._codes, self._keys, self._sets, self._is_sandwich = status, keys, sets, sandwich

    @classmethod
    def _of(cls, table: tuple[Floats, NDArray[np.uint8]], sets: Sets, **about: Any) -> Self:
        (figures, status), names = table, sets.law.free
        return cls(
            names,
            figures[1 : 1 + len(names)],
            figures[1 + len(names) :],
            figures[0],
            status,
            sets=sets,
            **about,
        )

    def __len__(self) -> int:
        return len(self._codes)

    @cached_property
    def keys(self) -> NDArray[Any]:
        """Each group's label, or else each data set's number.

        >>> vs.fit_many(vs.Poisson(), [1, 2, 7], by=["b", "b", "a"]).keys.tolist()
        ['a', 'b']
        """
        return np.arange(len(self)) if self._keys is None else self._keys

    @cached_property
    def status(self) -> NDArray[np.object_]:
        """For each fit: "ok", a `FitError`'s cause, "bad data" or "invalid model".

        >>> vs.fit_many(vs.Poisson(), [[1, 2], [1, -2]]).status.tolist()
        ['ok', 'bad data']
        """
        names: NDArray[np.object_] = np.array(STATUSES, dtype=object)[self._codes]
        return names

    @cached_property
    def ok(self) -> NDArray[np.bool_]:
        """True for each fit that has a result.

        >>> vs.fit_many(vs.Poisson(), [[1, 2], [1, -2]]).ok
        array([ True, False])
        """
        return np.equal(self._codes, 0)

    @cached_property
    def at_bound(self) -> dict[str, NDArray[np.bool_]]:
        """True where a parameter is on a bound.

        >>> vs.fit_many(vs.Poisson(), [[1, 2], [0, 0]]).at_bound["rate"]
        array([False,  True])
        """
        return {name: np.isnan(errors) & self.ok for name, errors in self.errors.items()}

    @cached_property
    def pulls(self) -> dict[str, Floats]:
        """(estimate - truth) / error, for each parameter whose true value is known.

        >>> round(float(vs.toys(vs.Normal(0, 1), 500, 2000, seed=1).pulls["mu"].std()), 1)
        1.0
        """
        if not self.truth:
            raise ModelError(
                "pulls need true values, which only toys of a model that contains the truth have"
            )
        with np.errstate(all="ignore"):
            return {
                name: (self.params[name] - value) / self.errors[name] for name, value in self.truth.items()
            }

    def coverage(self, level: float = 0.95) -> dict[str, float]:
        """How often each parameter's Wald interval holds the truth, among fits that give it an error.

        An end of a Uniform is judged by its exact interval.

        >>> round(vs.toys(vs.Normal(0, 1), 500, 4000, seed=1).coverage(0.9)["mu"], 1)
        0.9
        """
        reach, shares = _core.reach(level), {}
        example = (
            self._example([self], self.ok)
            if self._sets is not None and _core.Traits(self._sets.law).has_edges
            else None
        )
        for name, pulls in self.pulls.items():
            low, high = -reach, reach
            if example is not None and example[0]._edge_interval(name, level) is not None:
                value, error = example[0].params[name], example[0].errors[name]
                high, low = ((value - end) / error for end in example[0]._wald(name, level))
            known = pulls[~np.isnan(pulls)]
            shares[name] = float(np.mean((low <= known) & (known <= high))) if len(known) else math.nan
        return shares

    def fit(self, index: int) -> ModelFit:
        """Data set `index` fitted alone: a whole `Fit`, or the error behind its status.

        >>> vs.fit_many(vs.Poisson(), [[1, 2], [1, -2]]).fit(1)
        Traceback (most recent call last):
        verosim.DataError: the data has -2 at row 1, which is outside the support of Poisson()...
        """
        if self._sets is None:
            raise ModelError("these fits have no data to go back to")
        index = range(len(self))[index]
        start = {
            name: float(values[index]) for name, values in self.params.items() if self.errors[name][index] > 0
        }
        fit = self._sets.fit(index, start, self._is_sandwich)
        if self.seed is None and abs(fit.loglik - self.loglik[index]) > 1e-5 + 1e-9 * abs(fit.loglik):
            raise DataError(f"data set {index} has been changed in place since fit_many; run that again")
        # Only a search meets the other maxima.
        with contextlib.suppress(FitError, ModelError):
            searched = self._sets.fit(index, None, self._is_sandwich)
            if all(abs(searched.params[name] - fit.params[name]) < 1e-3 * fit.errors[name] for name in start):
                return searched if len(searched.maxima) > 1 else fit
        return fit

    @property
    def dof(self) -> int:
        """The free parameters of each fit.

        >>> vs.fit_many(vs.Normal(), [[1, 2], [1, 5]]).dof
        2
        """
        return len(self.params) if self._sets is None else _core.Traits(self._sets.law).dof

    def _example(self, batches: Sequence[Self], usable: NDArray[np.bool_]) -> list[ModelFit] | None:
        """Each batch's fit of one `usable` data set, in which the first batch's estimates are typical."""
        if not usable.any():
            return None
        inside = usable & ~np.logical_or.reduce([np.zeros_like(usable), *batches[0].at_bound.values()])
        chosen = np.flatnonzero(inside if 2 * inside.sum() > usable.sum() else usable & ~inside)[:CANDIDATES]
        ranks = np.array([values[chosen].argsort().argsort() for values in batches[0].params.values()])
        remoteness = np.square(ranks.reshape(-1, len(chosen)) - (len(chosen) - 1) / 2).sum(axis=0)
        return [batch.fit(int(chosen[remoteness.argmin()])) for batch in batches]

    def _alike(self, null: Self) -> Iterator[tuple[NDArray[np.bool_], list[ModelFit]]]:
        """The data sets that share the law of a test, each lot with the two fits of one of them."""
        assert self._sets is not None
        is_sandwich = null._is_sandwich or self._is_sandwich
        kinds = np.arange(len(self)) if is_sandwich else np.broadcast_to(self._sets.sizes(), len(self))
        tested = null.ok & self.ok
        for kind in np.unique(kinds[tested]):
            lot = tested & (kinds == kind)
            gaining = lot & (self.loglik >= null.loglik)
            if pair := self._example([null, self], gaining if gaining.any() else lot):
                yield lot, pair

    def _aligned(self, others: Sequence[Self]) -> tuple[Sequence[Self], list[str]]:
        for other in others:
            if self._sets is None or other._sets is None:
                raise ModelError("only batches from fit_many or toys can be tested")
            if len(other) != len(self) or not self._sets.is_same(other._sets):
                raise DataError(
                    "the batches are of different rows; for toys, give both the same truth, sizes and seed"
                )
            if other._sets.observed(0).weights is not None:
                raise ModelError(
                    "the likelihood ratio of weighted fits is not chi-squared; use their sandwich errors"
                )
            check_comparable(self._sets.law, other._sets.law)
        return others, []

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if not hasattr(type(self), key)}

    def _report(self) -> Report:
        header, rows = ["", "median", "sd", "median error", "on bound"], []
        coverage = self.coverage() if self.truth else {}
        for name, values in self.params.items():
            finite, errors = values[np.isfinite(values)], self.errors[name][~np.isnan(self.errors[name])]
            error = float(np.median(errors)) if len(errors) else math.nan
            middle = precise(float(np.median(values[self.ok])), error) if self.ok.any() else "-"
            rows.append(
                [
                    name,
                    middle,
                    cell(finite.std(), 4) if len(finite) else "-",
                    cell(error, 4),
                    self.at_bound[name].sum(),
                ]
            )
            if self.truth:
                pulls = self.pulls[name][np.isfinite(self.pulls[name])] if name in self.truth else np.empty(0)
                summary = (pulls.mean(), pulls.std(), coverage[name]) if len(pulls) else (math.nan,) * 3
                rows[-1] += [self.truth.get(name, math.nan), *(cell(figure, 3) for figure in summary)]
        header += ["truth", "pull mean", "pull sd", "95% coverage"] * bool(self.truth)
        counts = np.bincount(self._codes, minlength=len(STATUSES))
        failures = ", ".join(
            f"{count:,} {status}" for status, count in zip(STATUSES[1:], counts[1:], strict=True) if count
        )
        title = f"{len(self):,} fits" + ("" if self._sets is None else f" of {self._sets.law!r:.200}")
        return Report(title, header, rows, [f"Failed: {failures or 'none'}."])
