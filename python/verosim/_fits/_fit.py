"""What every fit offers, whether of a model, a Python function or a regression."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

import numpy as np

from verosim import _core
from verosim._base._errors import ModelError
from verosim._base._estimate import Estimate
from verosim._base._result import Plottable, Report, cell, precise, probability
from verosim._base._run import Options, Progress, Seed, choice, resolve_seed, whole
from verosim._data._tables import Floats, column
from verosim._fits._profile import Contour, Profile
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

# What a profile is asked: "intervals", "curve" or "contour"; parameters, level, points and values.
Question = tuple[str, list[int], float, int, list[float] | None]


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

    def _other_maxima(self) -> list[LocalMaximum]:
        return []

    def _ask(self, question: Question, options: Options) -> Sequence[Sequence[float]]:
        raise NotImplementedError

    def _name(self) -> str:
        """What was fitted, in a few words."""
        raise NotImplementedError

    def _aligned(self, others: Sequence[Self]) -> tuple[Sequence[Self], list[str]]:
        """Fits of its own kind, itself among them, in a form whose likelihoods can be compared, and
        notes on what that took. It refuses fits of different rows."""
        raise NotImplementedError

    def _nesting(self, null: Self, options: Options) -> tuple[str, str]:
        """How `null` lies in it: "regular", "boundary" with the parameter, "irregular" with the reason,
        or "separate"."""
        raise NotImplementedError

    def _by_ml(self) -> Self:
        """Itself, or a refit if its likelihood is a restricted one."""
        return self

    def _spreads(self) -> list[str]:
        """The names of its standard deviations between groups."""
        return []

    def _as_model(self, *, terms: bool = True) -> ModelFit:
        """Itself without any groups, as the fit of a `Model`. Without `terms`, only its rows count."""
        raise NotImplementedError

    def _null_statistics(self, null: Self, toys: int, seed: int, censor: Any, options: Options) -> Floats:
        """Twice the gain in log-likelihood on data simulated from `null`; NaN where a fit fails."""
        self._refuse_sampling("lr_test by toys")

    def _bootstrap(self, repeats: int, seed: int, censor: Any, options: Options) -> Fits:
        self._refuse_sampling("bootstrap")

    def _goodness(self, toys: int, seed: int, censor: Any, options: Options) -> Goodness:
        self._refuse_sampling("goodness")

    def _refuse_sampling(self, what: str) -> NoReturn:
        raise ModelError(
            f"{what} needs a model to draw from, and this fit has none; write one and use vs.fit"
        )

    def _wald(self, name: str, level: float) -> tuple[float, float]:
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
        method: str = "profile",
        *,
        names: Sequence[str] | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> dict[str, tuple[float, float]]:
        """A confidence interval for each parameter, or for those in `names`.

        "profile" intervals hold the values that a likelihood-ratio test accepts; "wald" ones are the
        value plus and minus a multiple of the error.

        >>> np.round(vs.fit(vs.Binomial(100), [57]).confint()["p"], 3)
        array([0.472, 0.664])
        """
        _core.reach(level)
        names = list(self.params) if names is None else [names] if isinstance(names, str) else list(names)
        indices = [self._index(name) for name in names]
        if choice("method", method, ("profile", "wald")) == "wald":
            return {name: self._wald(name, level) for name in names}
        found = self._ask(("intervals", indices, level, 0, None), (threads, None, progress))
        return {name: (low, high) for name, (low, high) in zip(names, found, strict=True)}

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
        question = ("curve", [self._index(name)], 0.0, count, None if grid is None else grid.tolist())
        found, rises = self._ask(question, (threads, None, progress))
        return Profile(name, np.array(found), np.array(rises), self._estimate(name), self.loglik)

    def contour(
        self,
        a: str,
        b: str,
        level: float = 0.95,
        *,
        points: int = 48,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Contour:
        """The edge of the joint confidence region of two parameters, with the others refitted.

        >>> edge = vs.fit(vs.Normal(), [4.1, 5.2, 4.8, 5.9]).contour("mu", "sigma")
        >>> round(float(edge.y.max()), 2)
        2.17
        """
        _core.reach(level)
        if a == b:
            raise ModelError(f"contour needs two different parameters, and was given {a!r} twice")
        question = (
            "contour",
            [self._index(a), self._index(b)],
            level,
            whole("points", points, 4, MAX_POINTS),
            None,
        )
        x, y = self._ask(question, (threads, None, progress))
        return Contour((a, b), np.array(x), np.array(y), level, (self._estimate(a), self._estimate(b)))

    def derive(self, expression: Expression | str) -> Estimate:
        """A function of the parameters, with its error by the delta method.

        >>> life = vs.fit(vs.Exponential(), [1.0, 2.0, 3.0, 6.0])
        >>> life.derive(1 / vs.Param("rate"))
        3 ± 1.5
        """
        formula = operand(Param(expression) if isinstance(expression, str) else expression, "the expression")
        return Estimate(
            *_core.derive(formula, list(self.params), list(self.params.values()), self.cov, self._root())
        )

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

    def _report(self) -> Report:
        rows = []
        for name, value in self.params.items():
            error = self.errors[name]
            z = value / error if error > 0 else math.nan
            rows.append(
                [
                    name,
                    precise(value, error),
                    cell(error, 4),
                    cell(z, 3 if abs(z) < 100 else 4),
                    probability(_core.two_sided(z)),
                ]
            )
        title = f"Fit of {self._name()}" + (
            f" to {self.n:,} observation{'s' * (self.n > 1)}" if self.n else ""
        )
        return Report(title, ["", "value", "error", "z", "p"] if rows else [], rows, self._notes())


class EstimatedFit(Fit):
    """A fit whose figures the core holds."""

    def __init__(self, names: Sequence[str], estimates: _core.Estimates) -> None:
        self.params, self.errors, self.at_bound, self.loglik, size = estimates.figures(names)
        self._estimates, self.n = estimates, int(size) or None

    @property
    def _is_sandwich(self) -> bool:
        return self._estimates.is_sandwich

    def _covariance(self) -> Floats:
        return self._estimates.covariance()

    def _root(self) -> Floats | None:
        return self._estimates.root()

    def _other_maxima(self) -> list[LocalMaximum]:
        return [
            LocalMaximum(dict(zip(self.params, values, strict=True)), loglik)
            for values, loglik in self._estimates.others()
        ]
