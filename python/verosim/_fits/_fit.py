"""What every fit offers, whether of a model, a Python function or a regression."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

import numpy as np

from verosim import _core
from verosim._base._errors import ModelError
from verosim._base._estimate import Estimate, Interval, tails
from verosim._base._result import Plottable, Report, cell, precise
from verosim._base._run import Options, Progress, Seed, choice, resolve_seed, whole
from verosim._data._tables import Floats, column
from verosim._fits._derived import Derived
from verosim._fits._diagnostics import Diagnostics, Search, diagnose
from verosim._fits._profile import Contour, Profile
from verosim._fits._questions import Answer, Curve, Limits, Party, Question, Region
from verosim._models._expression import Expression, Param, operand

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from verosim._fits._batch import Fits
    from verosim._fits._fitting import ModelFit
    from verosim._fits._goodness import Goodness

MAX_POINTS = 100_000
MAX_REPEATS = 100_000_000
# A printed fit lists the maxima that a three-sigma interval would reach, but only so many.
PRINTED_DROP = 4.5
PRINTED_MAXIMA = 3
PRINTED_ROWS = 100


class LocalMaximum(NamedTuple):
    """One of a likelihood's maxima: its `params` by name, and its `loglik`.

    >>> vs.fit(vs.Normal(sigma=1), [1.0, 3.0]).maxima[0].params
    {'mu': 2.0}
    """

    params: dict[str, float]
    loglik: float


class Fit(Plottable):
    """A verified maximum of a likelihood.

    `params` and `errors` are dicts by name, and `cov` and `corr` are matrices in the same order. A
    parameter in `at_bound` has no symmetric error (NaN), but has a profile interval. `n` is the
    number of observations, and `dof` the free parameters that `aic` and `bic` count.

    >>> fit = vs.fit(vs.Normal(), [4.1, 5.2, 4.8, 5.9])
    >>> round(fit.params["mu"], 3), round(fit.errors["mu"], 3)
    (5.0, 0.326)
    """

    _fields: tuple[str, ...] = ("params", "errors", "cov", "loglik", "aic", "bic", "n", "dof", "at_bound")

    params: dict[str, float]
    errors: dict[str, float]
    at_bound: list[str]
    loglik: float
    n: int | None
    dof: int

    # Each kind of fit fills in those of these that it can.

    @property
    def _is_sandwich(self) -> bool:
        return False

    def _covariance(self) -> Floats:
        raise NotImplementedError

    def _root(self) -> Floats | None:
        """A factor F of the covariance, F F', where that holds digits that the covariance has lost."""
        return None

    def _derived(self, value: float, gradient: list[float], figure: Callable[[], _core.Figure]) -> Derived:
        raise NotImplementedError

    def _other_maxima(self) -> list[LocalMaximum]:
        return []

    def _search(self) -> Search | None:
        return None

    def _ask(self, question: Question, options: Options) -> Answer:
        raise NotImplementedError

    def _lack(self) -> str | None:
        """Why it cannot be refitted, if it cannot."""
        return None

    def _is_calibrated(self, method: str) -> bool:
        return choice("method", method, ("auto", "profile", "wald")) == "auto"

    def _name(self) -> str:
        """What was fitted, in a few words."""
        raise NotImplementedError

    def _aligned(self, others: Sequence[Self]) -> tuple[Sequence[Self], list[str]]:
        """Fits of its own kind, itself among them, in a form whose likelihoods can be compared, and
        notes on what that took. It refuses fits of different rows."""
        raise NotImplementedError

    def _party(self, other: Fit, with_rows: bool) -> Party:
        """Itself as one side of a test against `other`."""
        return Party(self.dof, self.loglik, list(self.params), self.at_bound)

    def _by_ml(self) -> Self:
        """Itself, or a refit if its likelihood is a restricted one."""
        return self

    def _as_model(self, *, terms: bool = True) -> ModelFit:
        """Itself without any groups, as the fit of a `Model`. Without `terms`, only its rows count."""
        raise NotImplementedError

    def _bootstrap(self, repeats: int, seed: int, censor: Any, options: Options) -> Fits:
        self._refuse_sampling("bootstrap")

    def _goodness(self, toys: int, seed: int, censor: Any, options: Options) -> Goodness:
        self._refuse_sampling("goodness")

    def _refuse_sampling(self, what: str) -> NoReturn:
        raise ModelError(
            f"{what} needs a model to draw from, and this fit has none; write one and use vs.fit"
        )

    def _wald(self, name: str, level: float) -> Interval:
        return Estimate(self.params[name], self.errors[name]).interval(level)

    def _estimate(self, name: str) -> float:
        return self.params[name]

    def _index(self, name: str) -> int:
        if name not in self.params:
            raise ModelError(
                f"the fit has no parameter {name!r}; it has {', '.join(map(repr, self.params)) or 'none'}"
            )
        return list(self.params).index(name)

    @property
    def cov(self) -> Floats:
        """The covariance of the estimates, in the order of `params`.

        >>> vs.fit(vs.Normal(sigma=2), [1.0, 2.0, 3.0, 4.0]).cov
        array([[1.]])
        """
        return self._covariance()

    @property
    def corr(self) -> Floats:
        """The correlations of the estimates.

        >>> vs.fit(vs.Gamma(), [1.0, 2.0, 3.0, 5.0]).corr.round(2)
        array([[1.  , 0.92],
               [0.92, 1.  ]])
        """
        errors = np.sqrt(np.diag(cov := self.cov))
        if np.isin(errors, (0, np.inf)).any() and (root := self._root()) is not None:
            # A variance has left the range of floats, but its root has not.
            with np.errstate(invalid="ignore"):
                rows = root / np.hypot.reduce(root, axis=1, keepdims=True)
            cov, errors = rows @ rows.T, np.ones(len(rows))
        with np.errstate(invalid="ignore"):
            corr: Floats = cov / errors / errors[:, None]
        return corr

    @property
    def maxima(self) -> list[LocalMaximum]:
        """The fit's own maximum, then those that its search met within 12.5 of its log L, highest first.

        One that is higher than the fit's own was passed over as likely chance. Its `params`, given as
        `start`, lead to it.

        >>> [round(peak.params["loc"]) for peak in vs.fit(vs.Cauchy(scale=1), [0, 0.1, 0.2, 9, 9.1]).maxima]
        [0, 9]
        """
        return [LocalMaximum(dict(self.params), self.loglik), *self._other_maxima()]

    @property
    def diagnostics(self) -> Diagnostics:
        """How the maximum was reached, and how well conditioned it is.

        >>> vs.fit(vs.Uniform(), [1.0, 2.0, 4.0]).diagnostics.method
        'closed form'
        """
        return diagnose(self)

    @property
    def aic(self) -> float:
        """Akaike's criterion: 2 dof - 2 log L.

        >>> round(vs.fit(vs.Poisson(), [2, 3, 4]).aic, 3)
        11.551
        """
        return 2 * self.dof - 2 * self.loglik

    @property
    def bic(self) -> float:
        """Schwarz's criterion: dof log n - 2 log L. It is NaN for an `mle` that was given no `n`.

        >>> round(vs.fit(vs.Poisson(), [2, 3, 4]).bic, 3)
        10.65
        """
        return self.dof * math.log(self.n) - 2 * self.loglik if self.n else math.nan

    def confint(
        self,
        level: float = 0.95,
        method: str = "auto",
        *,
        names: Sequence[str] | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> dict[str, Interval]:
        """A confidence interval for each parameter, or for those in `names`.

        It holds the values that a likelihood-ratio test accepts. By default the test's law is exact where
        one is known, and is calibrated by simulation where the sample is small. "profile" takes it to be
        chi-squared, and "wald" gives the value plus and minus a multiple of the error. Each interval is
        a pair that names its `method`.

        >>> lives = vs.fit(vs.Exponential(), [3.0, 43.0, 91.0, 230.0])
        >>> [np.round(lives.confint(method=method)["rate"], 4) for method in ("auto", "profile")]
        [array([0.003 , 0.0239]), array([0.0034, 0.0253])]
        """
        chances, is_calibrated = tails(level, "both"), self._is_calibrated(method)
        names = list(self.params) if names is None else [names] if isinstance(names, str) else list(names)
        indices = [self._index(name) for name in names]
        if method == "wald":
            return {name: self._wald(name, level) for name in names}
        found, grounds = self._ask(Limits(indices, chances, is_calibrated), (threads, None, progress))
        return {name: Interval.of(ends, *own) for name, ends, own in zip(names, found, grounds, strict=True)}

    def profile(
        self,
        name: str,
        values: Any = None,
        *,
        points: int = 41,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Profile:
        """The log-likelihood along one parameter, with the others refitted at each of its `values`.

        By default those are `points` values that span three sigmas to either side.

        >>> vs.fit(vs.Normal(sigma=1), [0.0]).profile("mu", [1, 2]).statistic
        array([1., 4.])
        """
        grid = None if values is None else column(values, "values")
        if grid is not None and np.isnan(grid).any():
            raise ValueError("values has a missing value")
        count = whole("points", points, 2, MAX_POINTS)
        question = Curve(self._index(name), count, None if grid is None else grid.tolist())
        (found, rises), _ = self._ask(question, (threads, None, progress))
        return Profile(name, np.array(found), np.array(rises), self._estimate(name), self.loglik)

    def contour(
        self,
        a: str,
        b: str,
        level: float = 0.95,
        method: str = "auto",
        *,
        points: int = 48,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Contour:
        """The edge of the joint confidence region of two parameters, with the others refitted.

        `method` is "auto" or "profile", as for `confint`.

        >>> edge = vs.fit(vs.Normal(), [4.1, 5.2, 4.8, 5.9]).contour("mu", "sigma", method="profile")
        >>> round(float(edge.y.max()), 2)
        2.17
        """
        _core.reach(level)
        if a == b:
            raise ModelError(f"contour needs two different parameters, and was given {a!r} twice")
        is_calibrated = choice("method", method, ("auto", "profile")) == "auto"
        pair, count = (self._index(a), self._index(b)), whole("points", points, 4, MAX_POINTS)
        (x, y), (grounds,) = self._ask(Region(pair, level, count, is_calibrated), (threads, None, progress))
        estimate = self._estimate(a), self._estimate(b)
        return Contour((a, b), np.array(x), np.array(y), level, estimate, *grounds)

    def derive(self, expression: Expression | str) -> Derived:
        """A function of the parameters, with its error by the delta method. Its `interval` is the one that
        `confint` would give if it were a parameter.

        >>> life = vs.fit(vs.Exponential(), [1.0, 2.0, 3.0, 6.0])
        >>> life.derive(1 / vs.Param("rate"))
        3 ± 1.5
        """
        formula = operand(Param(expression) if isinstance(expression, str) else expression, "the expression")
        value, gradient = _core.linearize(formula, list(self.params), list(self.params.values()))
        return self._derived(value, gradient, partial(_core.expression_figure, formula, list(self.params)))

    def bootstrap(
        self,
        repeats: int = 1000,
        seed: Seed = None,
        *,
        censor: Any = None,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: Progress = None,
    ) -> Fits:
        """Fits of data sets drawn from the fitted model, each like the data in size and covariates.

        Censored rows keep their limits, and the others draw theirs from those that they may have had.
        If each row's right-censoring limit is known, give it as `censor`.

        >>> fits = vs.fit(vs.Normal(), np.arange(50.0)).bootstrap(2000, seed=1)
        >>> round(float(fits.params["mu"].std()))
        2
        """
        count = whole("repeats", repeats, 1, MAX_REPEATS)
        return self._bootstrap(count, resolve_seed(seed), censor, (threads, executor, progress))

    def goodness(
        self,
        toys: int = 1000,
        seed: Seed = None,
        *,
        censor: Any = None,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: Progress = None,
    ) -> Goodness:
        """Tests each column's shape and spread, and dependence left out, against refitted toys.

        >>> skewed = vs.Exponential(rate=1).sample(200, seed=1)
        >>> vs.fit(vs.Normal(), skewed).goodness(toys=999, seed=1).pvalue
        0.001
        """
        count = whole("toys", toys, 1, MAX_REPEATS)
        return self._goodness(count, resolve_seed(seed), censor, (threads, executor, progress))

    def _notes(self) -> list[str]:
        criteria = {"log L": self.loglik, "AIC": self.aic, "BIC": self.bic}
        notes = ["   ".join(f"{name} {cell(value, 8)}" for name, value in criteria.items() if value == value)]
        if self.at_bound:
            notes.append(f"On a bound, so with no symmetric error (see confint): {', '.join(self.at_bound)}.")
        return notes + self._maxima_notes()

    def _maxima_notes(self) -> list[str]:
        close = [other for other in self._other_maxima() if other.loglik > self.loglik - PRINTED_DROP]
        if not close:
            return []
        count = "Another maximum comes" if len(close) == 1 else f"{len(close)} other maxima come"
        notes = [f"{count} close (see maxima). The errors leave that out; confint does not."]
        for params, loglik in close[:PRINTED_MAXIMA]:
            moved = [
                f"{name} {precise(value, self.errors[name])}"
                for name, value in params.items()
                if not (value == self.params[name] or abs(value - self.params[name]) < self.errors[name] / 2)
            ]
            remark = " (higher, but likely chance)" if loglik > self.loglik + 1e-3 else ""
            notes.append(
                f"  log L {cell(loglik, 8)}{remark} at {', '.join(moved[:6])}{', ...' * (len(moved) > 6)}"
            )
        return notes

    def _printed_intervals(self) -> list[Interval]:
        """Those of its first parameters. They must be quick to find."""
        return [self._wald(name, 0.95) for name in list(self.params)[:PRINTED_ROWS]]

    def _report(self) -> Report:
        intervals, rows = self._printed_intervals(), []
        for (name, value), ends in zip(self.params.items(), intervals, strict=False):
            error = self.errors[name]
            limits = (precise(end, error, 4) for end in ends)
            rows.append([name, precise(value, error), cell(error, 4), *limits, ends.method])
        notes = [f"and {len(self.params) - len(rows):,} more parameters"] * (len(self.params) > len(rows))
        notes += dict.fromkeys(ends.note for ends in intervals if ends.note)
        title = f"Fit of {self._name()}" + (
            f" to {self.n:,} observation{'s' * (self.n > 1)}" if self.n else ""
        )
        return Report(
            title,
            ["", "value", "error", "95% from", "to", "method"] if rows else [],
            rows,
            notes + self._notes(),
        )


class EstimatedFit(Fit):
    """A fit whose figures the core holds."""

    def __init__(self, names: Sequence[str], estimates: _core.Estimates) -> None:
        self.params, self.errors, self.at_bound, self.loglik, size = estimates.figures(names)
        self._estimates, self.n = estimates, int(size) or None

    @property
    def _is_sandwich(self) -> bool:
        return self._estimates.is_sandwich

    def _party(self, other: Fit, with_rows: bool) -> Party:
        return super()._party(other, with_rows)._replace(inflation=self._estimates.inflation)

    def _derived(self, value: float, gradient: list[float], figure: Callable[[], _core.Figure]) -> Derived:
        return Derived(value, self._estimates.error_along(gradient), self, [figure])

    def _covariance(self) -> Floats:
        return self._estimates.covariance()

    def _root(self) -> Floats | None:
        return self._estimates.root()

    def _search(self) -> Search | None:
        return self._estimates.search

    def _other_maxima(self) -> list[LocalMaximum]:
        return [
            LocalMaximum(dict(zip(self.params, values, strict=True)), loglik)
            for values, loglik in self._estimates.others()
        ]
