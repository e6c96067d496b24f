"""The result of `regress`."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, overload

import numpy as np

from verosim._core import regression as core
from verosim._data import Floats, Table, label
from verosim._errors import DataError, ModelError
from verosim._regression._arrays import Problem, beside
from verosim._regression._design import UNSEEN, Coder, Coding
from verosim._regression._formula import Formula, name_of
from verosim._regression._parts import FTest, GroupEffects, Prediction
from verosim._result import Report, Result, cell
from verosim._run import choice

_TITLES = {"gaussian": "Linear", "binomial": "Logistic", "poisson": "Poisson"}


class Recipe(NamedTuple):
    """How rows become a design. It is plain data."""

    text: str
    terms: Formula
    coding: Coding
    # The levels of each grouping.
    labels: list[list[Any]]


class RegressionFit(Result):
    """A fitted regression. `params`, `errors` and `pvalues` are the coefficients', by name.

    `deviance` is the residual sum of squares of a linear model, and -2 log L of a multilevel one.
    `sigma` is the residual standard deviation of either. `r_squared`, `adj_r_squared` and `f_test`
    belong to linear models. What a model lacks is None. `random` maps each grouping to its effects.

    >>> fit = vs.regress("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
    >>> round(fit.r_squared, 2), round(fit.sigma, 3), round(fit.pvalues["x"], 3)
    (0.6, 0.894, 0.124)
    """

    _fields = (
        *(
            "formula",
            "family",
            "reml",
            "params",
            "errors",
            "pvalues",
            "loglik",
            "aic",
            "bic",
            "n",
            "at_bound",
        ),
        *("sigma", "deviance", "r_squared", "adj_r_squared", "f_test", "random"),
    )

    def __init__(self, recipe: Recipe, problem: Problem, dropped: int, threads: int | None) -> None:
        figures = core.fit(problem, (threads, None, None))
        self._recipe, self._problem, self._dropped = recipe, problem, dropped
        self._residuals: Floats = figures.pop("residuals")
        self._figures = figures
        self.formula, self.family, self.reml = recipe.text, problem.family, problem.reml
        names = problem.design.names
        self.params: dict[str, float] = dict(zip(names, figures["coefficients"], strict=True))
        self.errors: dict[str, float] = dict(zip(names, figures["errors"], strict=True))
        self.pvalues: dict[str, float] = dict(zip(names, figures["pvalues"], strict=True))
        self.n, self.loglik, self.deviance = problem.design.rows, figures["loglik"], figures["deviance"]
        self.sigma: float | None = figures["sigma"] if self.family == "gaussian" else None
        self.r_squared = self.adj_r_squared = self.f_test = None
        if figures["analysis"]:
            self.r_squared, self.adj_r_squared, f, slopes, left, pvalue = figures["analysis"]
            self.f_test = FTest(f, (int(slopes), int(left)), pvalue) if slopes else None
        self.random = {
            grouping.name: GroupEffects(grouping.name, [term.names for term in grouping.terms], labels, found)
            for grouping, labels, found in zip(
                problem.groupings, recipe.labels, figures["variations"], strict=True
            )
        }
        self._variances = {k: v for effects in self.random.values() for k, v in effects._parameters().items()}
        self.at_bound = [name for name, (_, on_bound) in self._variances.items() if on_bound]
        k = len(names) + (self.family == "gaussian") + len(self._variances)
        self.aic, self.bic = 2 * k - 2 * self.loglik, k * math.log(self.n) - 2 * self.loglik

    @property
    def _df(self) -> float:
        """Of the coefficients' Student's t."""
        return math.inf if self.r_squared is None else self.n - len(self.params)

    @property
    def residuals(self) -> Floats:
        """Each used row's response less its fitted mean; for a binomial response, as shares of the trials.

        >>> vs.regress("y ~ x", {"x": [1, 2, 3], "y": [1, 3, 2]}).residuals
        array([-0.5,  1. , -0.5])
        """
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
        if interval is not None:
            choice("interval", interval, ("confidence", "prediction"))
            if interval == "prediction" and self.family != "gaussian":
                raise ModelError(f"a {self.family} fit has no prediction interval; ask for 'confidence'")
            if self.random and groups:
                raise ModelError("a multilevel fit's intervals are for a new group; pass groups=False")
        terms, varies = self._recipe.terms, interval == "prediction"
        coder = Coder(Table(data), terms.factors(groups or varies, groups), self._recipe.coding)
        try:
            design = coder.design(terms.fixed)
            parts, sources = (
                [(design, np.array(self._figures["coefficients"]))],
                [(design, self._figures["root"])],
            )
            varying = coder.group_terms(terms) if groups or varies else {}
            for (by, designs), effects in zip(varying.items(), self.random.values(), strict=False):
                if groups:
                    rule = f"{UNSEEN}; pass groups=False to predict for a new group"
                    codes = coder.groups(by).under(effects.levels, label(name_of(by)), rule).codes
                    parts.append((beside(designs).by_level(codes, len(effects.levels)), effects._effects))
                else:
                    sources.append((beside(designs), effects._root))
            band = None if interval is None else (level, self._df, self._figures["sigma"] * varies, sources)
            found = core.predict(self.family, parts, coder.offset(terms), band, (None, None, None))
        except DataError as error:
            raise coder.columns.explain(error) from None
        return found[0] if interval is None else Prediction(found[0], found[1], found[2], interval, level)

    def _notes(self) -> list[str]:
        restricted = "restricted " * self.reml
        notes = [f"{restricted}log L {cell(self.loglik)}, AIC {cell(self.aic)}, BIC {cell(self.bic)}"]
        left = self.n - len(self.params)
        if self.r_squared is not None:
            notes.append(f"sigma {cell(self.sigma)} on {left:,} df, deviance {cell(self.deviance)}")
            notes.append(f"R² {cell(self.r_squared)}, adjusted {cell(self.adj_r_squared)}")
            if test := self.f_test:
                notes[-1] += (
                    f", F {cell(test.statistic)} on {test.df[0]} and {left:,} df, p {cell(test.pvalue, 3)}"
                )
            if 1 - self.r_squared < 1e-15 and self.sigma < 1e-14 * max(map(abs, self.params.values())):
                notes.append("The fit is exact to rounding, so its errors, tests and log L mean nothing.")
        elif not self.random:
            notes.append(f"deviance {cell(self.deviance)} on {left:,} df")
        else:
            notes.append(", ".join(f"{len(e.levels):,} levels of {name}" for name, e in self.random.items()))
        if self.at_bound:
            notes.append(f"On a bound: {', '.join(self.at_bound)}.")
        return notes

    def _report(self) -> Report:
        method = f"Multilevel regression by {'REML' if self.reml else 'ML'}"
        title = f"{method if self.random else _TITLES[self.family] + ' regression'}: {self.formula}"
        dropped = f" ({self._dropped:,} dropped)" if self._dropped else ""
        figures = zip(
            self.params.items(),
            self.errors.values(),
            self._figures["statistics"],
            self.pvalues.values(),
            strict=True,
        )
        rows: list[tuple[object, ...]] = [
            (*named, error, cell(z, 4), cell(p, 3)) for named, error, z, p in figures
        ]
        rows += [(name, value, "", "", "") for name, (value, _) in self._variances.items()]
        rows += [("sigma", self.sigma, "", "", "")] if self.random else []
        header = ("", "estimate", "error", "z" if self._df == math.inf else "t", "p")
        return Report(f"{title}, {self.n:,} rows{dropped}", header, rows, self._notes())
