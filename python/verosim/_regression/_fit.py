"""The result of `regress`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self, overload

import numpy as np

from verosim._base._errors import DataError, ModelError
from verosim._base._estimate import Interval
from verosim._base._result import Report, cell, precise
from verosim._base._run import Options, Progress, choice
from verosim._core import regression as core
from verosim._data._tables import Floats
from verosim._fits._batch import STATUSES, Fits
from verosim._fits._derived import Derived
from verosim._fits._diagnostics import Search
from verosim._fits._fit import Fit
from verosim._fits._fitting import ModelFit
from verosim._fits._goodness import Goodness
from verosim._fits._questions import Answer, Party, Question
from verosim._formula._arrays import Problem
from verosim._regression._as_model import model_fit
from verosim._regression._parts import FTest, GroupEffects, Prediction, StudentEstimate
from verosim._regression._predict import predict
from verosim._regression._recipe import Recipe, covariance_root

_TITLES = {"gaussian": "Linear", "binomial": "Logistic", "poisson": "Poisson"}


def _refuse_censoring(censor: Any) -> None:
    if censor is not None:
        raise ModelError("censor is for fits of a Model; a regression's response is never censored")


class RegressionFit(Fit):
    """A fitted regression. `params`, `errors` and `pvalues` are the coefficients', by name.

    `deviance` is the residual sum of squares of a linear model, and -2 log L of a multilevel one.
    `sigma` is the residual standard deviation of either. `r_squared`, `adj_r_squared` and `f_test`
    belong to linear models. What a model lacks is None. `random` maps each grouping to its effects.

    >>> fit = vs.regress("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
    >>> round(fit.r_squared, 2), round(fit.sigma, 3), round(fit.pvalues["x"], 3)
    (0.6, 0.894, 0.124)
    """

    _fields = (
        *("formula", "family", "reml", *Fit._fields, "pvalues", "df", "sigma", "deviance"),
        *("r_squared", "adj_r_squared", "f_test", "random"),
    )

    def __init__(self, recipe: Recipe, figures: dict[str, Any], problem: Problem | None) -> None:
        self._residuals: Floats | None = figures.pop("residuals", None)
        self._recipe, self._figures, self._problem = recipe, figures, problem
        self.formula, self.family, self.reml, self.n = recipe.text, recipe.family, recipe.reml, recipe.rows
        self.params = dict(zip(recipe.names, figures["coefficients"], strict=True))
        self.errors = dict(zip(recipe.names, figures["errors"], strict=False))
        self.pvalues: dict[str, float] = dict(zip(recipe.names, figures["pvalues"], strict=True))
        self.loglik = figures["loglik"]
        self.deviance: float = figures["deviance"]
        self.sigma: float | None = figures["sigma"] if self.family == "gaussian" else None
        self.r_squared: float | None = None
        self.adj_r_squared: float | None = None
        self.f_test: FTest | None = None
        if figures["analysis"]:
            self.r_squared, self.adj_r_squared, f, slopes, left, pvalue = figures["analysis"]
            self.f_test = FTest(f, (int(slopes), int(left)), pvalue) if slopes else None
        self.random = {
            grouping[0]: GroupEffects(*grouping, found)
            for grouping, found in zip(recipe.groupings, figures["variations"], strict=True)
        }
        self._variances = {k: v for effects in self.random.values() for k, v in effects._parameters().items()}
        self.at_bound = [name for name, (_, on_bound) in self._variances.items() if on_bound]
        self.dof = len(self.params) + (self.family == "gaussian") + len(self._variances)

    @property
    def _residual_df(self) -> float:
        """Of a linear model."""
        return math.inf if self.r_squared is None else self._recipe.rows - len(self.params)

    @cached_property
    def df(self) -> dict[str, float]:
        """The degrees of freedom of each coefficient's Student's t: infinite for the normal law.

        >>> table = {"batch": list("aabbcc"), "y": [1.0, 2.0, 5.0, 4.0, 8.0, 10.0]}
        >>> round(vs.regress("y ~ (1 | batch)", table).df["Intercept"], 2)
        2.0
        """
        if satterthwaite := self._figures.get("satterthwaite"):
            return dict(zip(self.params, core.coefficient_dfs(satterthwaite), strict=True))
        return dict.fromkeys(self.params, self._residual_df)

    @property
    def residuals(self) -> Floats:
        """Each used row's response less its fitted mean; for a binomial response, as shares of the trials.

        >>> vs.regress("y ~ x", {"x": [1, 2, 3], "y": [1, 3, 2]}).residuals
        array([-0.5,  1. , -0.5])
        """
        if self._residuals is None:
            raise ModelError("a fit that was loaded has no rows, and so no residuals; use predict")
        return self._residuals

    @overload
    def predict(
        self, data: Any, interval: None = None, level: float = ..., *, groups: bool = ...
    ) -> Floats: ...
    @overload
    def predict(self, data: Any, interval: str, level: float = ..., *, groups: bool = ...) -> Prediction: ...
    def predict(
        self, data: Any, interval: str | None = None, level: float = 0.95, *, groups: bool = True
    ) -> Floats | Prediction:
        """The mean response of each row of `data`: a probability if the model is logistic.

        `interval="confidence"` bounds that mean, and `"prediction"` a new gaussian response; the result
        is then a `Prediction`. A multilevel model adds each row's predicted group effects. With
        `groups=False` it predicts for a new group, which is what its intervals are for.

        >>> fit = vs.regress("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
        >>> fit.predict({"x": [0, 10]})
        array([2.2, 8.2])
        """
        return predict(self, data, interval, level, groups)

    def confint(
        self,
        level: float = 0.95,
        method: str = "auto",
        *,
        names: Sequence[str] | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> dict[str, Interval]:
        """An interval for each coefficient, and for any standard deviation between groups that is zero.

        A linear model's are exact, and a multilevel model's use Student's t on `df`. `names` may also hold
        a multilevel model's other standard deviations, as its table names them.

        >>> fit = vs.regress("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
        >>> np.round(fit.confint()["x"], 2)
        array([-0.3,  1.5])
        """
        if names is None:
            names = [*self.params, *(name for name in self.at_bound if name.endswith(".sd"))]
        names = [names] if isinstance(names, str) else list(names)
        choice("method", method, ("auto", "profile", "wald"))
        is_student = method != "wald" if self.r_squared is not None else method == "auto"
        own = [name for name in names if is_student and self.df.get(name, math.inf) < math.inf]
        law = "t" if self.random else "exact"
        found = {name: self._student(name, level, self.df[name], law) for name in own}
        if rest := [name for name in names if name not in found]:
            found |= super().confint(level, method, names=rest, threads=threads, progress=progress)
        return {name: found[name] for name in names}

    def _derived(self, value: float, gradient: list[float], figure: Callable[[], Any]) -> Derived:
        error, df = math.hypot(*(gradient @ self._root())), self._residual_df
        if satterthwaite := self._figures.get("satterthwaite"):
            df = core.figure_df(satterthwaite, gradient)
        derived = Derived(value, error, self, [figure])
        return StudentEstimate(derived, df, bool(satterthwaite)) if df < math.inf else derived

    def _targets(self) -> list[tuple[str, float]]:
        """What can be profiled, in the core's order."""
        spreads = [(name, value) for name, (value, _) in self._variances.items() if name.endswith(".sd")]
        noise = "residual.sd" if "sigma" in self.params else "sigma"
        return [*self.params.items(), *spreads, *[(noise, self._figures["sigma"])] * bool(self.random)]

    def _index(self, name: str) -> int:
        names = [target for target, _ in self._targets()]
        if name in self._variances and name not in names:
            raise ModelError(
                f"{name!r} is a correlation, which has no profile; test it against a model with ||"
            )
        return names.index(name) if name in names else super()._index(name)

    def _estimate(self, name: str) -> float:
        return self._targets()[self._index(name)][1]

    def _wald(self, name: str, level: float) -> Interval:
        return self._student(name, level, self._residual_df, "wald")

    def _student(self, name: str, level: float, df: float, method: str) -> Interval:
        value = self._estimate(name)
        reach = core.reach(level, df) * self._figures["errors"][self._index(name)]
        return Interval.of((value - reach, value + reach), method)

    def _covariance(self) -> Floats:
        return core.covariance(covariance_root(self._figures))[0].reshape(len(self.params), len(self.params))

    def _search(self) -> Search | None:
        search: Search | None = self._figures["search"]
        return search

    def _root(self) -> Floats:
        return np.ascontiguousarray(np.reshape(covariance_root(self._figures), (len(self.params),) * 2).T)

    def _source(self, what: str) -> Problem:
        """The rows, which the user shares and so may have changed."""
        if self._problem is None:
            raise ModelError(f"{what} needs the rows, and a fit that was loaded has none; fit it again")
        effects = [own._effects for own in self.random.values()]
        if not core.is_unchanged(self._problem, self._figures["coefficients"], effects, self.residuals):
            raise DataError(
                f"{what} needs the rows, and they were changed in place after the fit; fit it again"
            )
        return self._problem

    def _ask(self, question: Question, options: Options) -> Answer:
        return core.profile(self._source("a profile"), question, options)

    def _lack(self) -> str | None:
        return "a fit is saved without its rows" if self._problem is None else None

    def _name(self) -> str:
        return self.formula

    def _by_ml(self) -> Self:
        if not self.reml:
            return self
        problem = self._source("refitting by ML")._replace(reml=False)
        return type(self)(self._recipe._replace(reml=False), core.fit(problem, (None, None, None)), problem)

    def _as_model(self, *, terms: bool = True) -> ModelFit:
        return model_fit(self._source("a test against the fit of a model"), self.params if terms else None)

    def _has_fixed_terms_of(self, other: Self) -> bool:
        if self.params.keys() != other.params.keys():
            return False
        if self._problem is None or other._problem is None:
            return set(self._recipe.terms.offsets) == set(other._recipe.terms.offsets)
        return core.is_nested(*(fit._source("a test")._replace(groupings=[]) for fit in (self, other)))

    def _aligned(self, others: Sequence[Self]) -> tuple[Sequence[Self], list[str]]:
        first = others[0]
        for fit in others[1:]:
            if fit.family != first.family:
                raise ModelError(f"the fits are of different families, {first.family} and {fit.family}")
            if fit.n != first.n:
                raise DataError(
                    f"the fits are of different rows: {first.n} and {fit.n}; fit both to the same rows"
                )
            if fit._figures["fingerprint"] != first._figures["fingerprint"]:
                raise DataError(
                    f"the fits are of different rows: both have {fit.n}, but their responses differ"
                )
        if len({fit.reml for fit in others}) > 1:
            reason = "a restricted likelihood (REML) cannot be compared with a full one"
        elif first.reml and not all(first._has_fixed_terms_of(fit) for fit in others[1:]):
            reason = "REML cannot compare different fixed effects"
        else:
            return others, []
        return [fit._by_ml() for fit in others], [f"Refitted by ML: {reason}."]

    def _party(self, other: Fit, with_rows: bool) -> Party:
        sds = [f"{name}.{effect}.sd" for name, effects in self.random.items() for effect in effects.sd]
        party = super()._party(other, with_rows)._replace(group_sds=sds)
        if with_rows and isinstance(other, ModelFit):
            return party._replace(model=self._as_model()._source("a test"))
        if with_rows and isinstance(other, RegressionFit):
            groups = [(name, term) for name, effects in self.random.items() for term in effects._terms]
            offsets = sorted(set(map(str, self._recipe.terms.offsets)))
            rows = None if self._problem is None else self._source("a test")
            terms = self.n, self.family == "gaussian", list(self.params.values()), offsets, groups, rows
            return party._replace(regression=terms)
        return party

    def _bootstrap(self, repeats: int, seed: int, censor: Any, options: Options) -> Fits:
        _refuse_censoring(censor)
        (((values, errors, loglik), failures),) = core.toys(
            [self._source("bootstrap")], repeats, seed, options
        )
        truth, status = dict(self._targets()), np.zeros(repeats, np.uint8)
        status[[toy for toy, _ in failures]] = [STATUSES.index(cause) for _, cause in failures]
        values, errors = values.reshape(repeats, len(truth)).T, errors.reshape(repeats, len(truth)).T
        return Fits(list(truth), values, errors, loglik, status, truth=truth, seed=seed)

    def _goodness(self, toys: int, seed: int, censor: Any, options: Options) -> Goodness:
        raise ModelError(
            "goodness is for fits of a Model; look at a regression's residuals, or test a richer formula"
        )

    def _notes(self) -> list[str]:
        notes, left = [], self._recipe.rows - len(self.params)
        if self.r_squared is not None:
            notes.append(f"sigma {cell(self.sigma)} on {left:,} df   deviance {cell(self.deviance, 8)}")
            # Without an intercept, the F test covers every coefficient.
            is_uncentred = (self.f_test.df[0] if self.f_test else 0) == len(self.params)
            name = "uncentred R² (about zero)" if is_uncentred else "R²"
            notes.append(f"{name} {cell(self.r_squared)}   adjusted {cell(self.adj_r_squared)}")
            if test := self.f_test:
                notes[-1] += (
                    f"   F {cell(test.statistic)} on {test.df[0]} and {left:,} df, p {cell(test.pvalue, 3)}"
                )
            if self.r_squared == 1 and not (test and test.statistic * test.df[0] < 1e29 * left):
                notes.append("The fit is exact to rounding, so its errors, tests and log L mean nothing.")
        elif self.random:
            notes.append("   ".join(f"{len(e.levels):,} levels of {name}" for name, e in self.random.items()))
        else:
            notes.append(f"deviance {cell(self.deviance, 8)} on {left:,} df")
        return notes + super()._notes()

    def _report(self) -> Report:
        method = f"Multilevel regression by {'REML' if self.reml else 'ML'}"
        title = f"{method if self.random else _TITLES[self.family] + ' regression'}: {self.formula}"
        dropped = f" ({self._recipe.dropped:,} dropped)" if self._recipe.dropped else ""
        rows: list[tuple[object, ...]] = [
            (name, precise(self.params[name], error), cell(error, 4), cell(z, 3), cell(self.pvalues[name], 3))
            for (name, error), z in zip(self.errors.items(), self._figures["statistics"], strict=True)
        ]
        for (name, value), error in list(zip(self._targets(), self._figures["errors"], strict=True))[
            len(rows) :
        ]:
            rows.append((name, value, cell(error, 4), "", ""))
        rows += [
            (name, value, "", "", "") for name, (value, _) in self._variances.items() if name.endswith("corr")
        ]
        has_own_df = bool(self._figures.get("satterthwaite"))
        header: tuple[str, ...] = (
            "",
            "value",
            "error",
            "t" if has_own_df or self.r_squared is not None else "z",
            "p",
        )
        if has_own_df:
            header = (*header[:3], "df", *header[3:])
            dfs = [f"{df:,.1f}" for df in self.df.values()] + [""] * (len(rows) - len(self.df))
            rows = [(*row[:3], df, *row[3:]) for row, df in zip(rows, dfs, strict=True)]
        return Report(f"{title}, {self.n:,} rows{dropped}", header, rows, self._notes())
