"""Likelihood-ratio tests, and comparisons of fits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from verosim import _core
from verosim._base._errors import DataError, FitError, ModelError
from verosim._base._result import Plottable, Report, Result, probability
from verosim._base._run import Options, Progress, Seed, resolve_seed, whole
from verosim._data._tables import Floats
from verosim._fits._batch import Fits
from verosim._fits._fit import MAX_REPEATS, Fit
from verosim._fits._study import censoring_limits
from verosim._inference._alignment import aligned
from verosim._models._expression import number

if TYPE_CHECKING:
    from concurrent.futures import Executor

# The lots of a batch that may have no law before the whole is refused.
PATIENCE = 8
LAW_NAMES = {
    "chi2": "chi-squared",
    "F": "the F law",
    "boundary": "the boundary law",
    "calibrated": "a law calibrated for a small sample",
    "sandwich": "scaled chi-squared",
}

F = TypeVar("F", Fit, Fits)


class Law(NamedTuple):
    """The law of a statistic under the null, as the core chose it."""

    distribution: _core.NullDistribution
    df: float
    method: str
    notes: list[str]
    is_nested: bool


class RatioTest(Plottable):
    """A likelihood-ratio test: `statistic` (twice the gain in log L), `df` and `pvalue`.

    `method` is the law used: "chi2", "F", "boundary" (half chi-squared with df - 1 and half with df),
    "calibrated" (chi-squared corrected for a small sample), "sandwich" (scaled as the
    sandwich errors are) or "toys". For toys, `toys` holds their statistics and `seed` their seed. For two
    `Fits`, `statistic` and `pvalue` are arrays, NaN where a fit failed.

    >>> x = [9.8, 10.4, 10.1, 9.5, 10.9]
    >>> vs.lr_test(vs.fit(vs.Normal(mu=10), x), vs.fit(vs.Normal(), x)).method
    'F'
    """

    _fields = ("statistic", "df", "pvalue", "method", "seed", "notes")

    def __init__(self, statistic: Any, pvalue: Any, law: Law, seed: int) -> None:
        self.statistic, self.pvalue, self.method, self._law = statistic, pvalue, law.method, law.distribution
        self.df = int(law.df) if law.df.is_integer() else law.df
        self.seed = seed if law.method == "toys" else None
        self.notes: list[str] = law.notes
        self.toys: Floats = law.distribution.toys()

    def critical(self, level: float = 0.95) -> float:
        """The statistic above which the test rejects at this confidence level.

        >>> fair, free = vs.fit(vs.Binomial(100, 0.5), [57]), vs.fit(vs.Binomial(100), [57])
        >>> round(vs.lr_test(fair, free).critical(), 3)
        3.841
        """
        return self._law.critical(level)

    def _law_name(self) -> str:
        return LAW_NAMES.get(self.method, f"{len(self.toys):,} toys")

    def _report(self) -> Report:
        law = self._law_name()
        if np.ndim(self.statistic):
            done = self.pvalue[~np.isnan(self.pvalue)]
            shares = [(done <= size).mean() if len(done) else math.nan for size in (0.05, 0.01)]
            header = ["tests", "failed", "df", "rejected at 5%", "at 1%"]
            row = [len(done), len(self.pvalue) - len(done), self.df, *shares]
            return Report(f"Likelihood-ratio tests, by {law}", header, [row], self.notes)
        row = [self.statistic, self.df, self.critical(), probability(self.pvalue, 4)]
        return Report(
            f"Likelihood-ratio test, by {law}",
            ["statistic", "df", "95% critical", "p-value"],
            [row],
            self.notes,
        )


def _align(fits: Sequence[F], what: str) -> tuple[Sequence[F], list[str]]:
    for fit in fits:
        if not isinstance(fit, Fit | Fits):
            raise TypeError(
                f"{what} takes fits, and was given {fit!r:.80}; a model with nothing free can be fitted too"
            )
        if isinstance(fit, Fits) != isinstance(fits[0], Fits):
            raise ModelError(f"{what} cannot set a batch against a single fit")
    if isinstance(fits[0], Fits) or all(type(fit) is type(fits[0]) for fit in fits):
        return fits[-1]._aligned(fits)
    return aligned(fits)


class _Tester(NamedTuple):
    """What the user has asked of a test."""

    seed: int
    options: Options
    df: float | None = None
    toys: int | None = None
    censor: Any = None
    needs_nesting: bool = False

    def law(self, null: Fit, alt: Fit) -> Law | None:
        with_rows = self.df is None or null._is_sandwich or alt._is_sandwich
        narrow, wide = null._party(alt, with_rows), alt._party(null, with_rows)
        limits = []
        if source := narrow.model:
            limits = censoring_limits(source.law, self.censor, source.observed.pandas_index)
        elif self.censor is not None and narrow.regression:
            raise ModelError("censor is for fits of a Model; a regression's response is never censored")
        with np.errstate(all="ignore"):
            if self.df is None and alt.dof < null.dof and _core.is_nested(wide, narrow, self.options):
                raise ModelError(
                    "the null contains the alternative; pass the smaller model first: lr_test(null, alt)"
                )
            choices = self.df, self.toys, self.seed, self.needs_nesting
            found = _core.null_distribution(narrow, wide, choices, limits, self.options)
        return found and Law(*found)

    def single(self, null: Fit, alt: Fit) -> RatioTest | None:
        if (law := self.law(null, alt)) is None:
            return None
        statistic = max(2 * (alt.loglik - null.loglik), 0.0 if law.is_nested else -math.inf)
        return RatioTest(statistic, float(law.distribution.pvalues(np.array([statistic]))[0]), law, self.seed)

    def batch(self, null: Fits, alt: Fits) -> RatioTest:
        statistic, pvalue = 2 * (alt.loglik - null.loglik), np.full(len(alt), np.nan)
        laws: list[tuple[int, Law]] = []
        refusals: list[Exception] = []
        for lot, pair in alt._alike(null):
            try:
                law = self.law(*pair)
                if law is None or (law.method == "toys" and alt.seed is None):
                    raise ModelError(
                        "each data set needs toys of its own; test them singly: "
                        "lr_test(null.fit(i), alt.fit(i))"
                    )
            except (FitError, ModelError) as error:
                if not laws and len(refusals) == PATIENCE:
                    raise
                refusals.append(error)
                continue
            statistic[lot] = statistic[lot].clip(min=0 if law.is_nested else -math.inf)
            pvalue[lot] = law.distribution.pvalues(statistic[lot])
            laws.append((int(lot.sum()), law))
        if not laws:
            raise (
                refusals[0]
                if refusals
                else FitError("no data set has both fits, so there is nothing to test")
            )
        notes = [note for _, law in laws for note in law.notes] + [
            f"Some have no test: {e}." for e in refusals
        ]
        chief = max((law for _, law in laws), key=lambda law: law.method != "chi2")
        if chief.method == "sandwich":
            notes = ["The errors are sandwich errors, so each data set's law has a scale of its own."]
        pooled = _core.NullDistribution.pooled([(count, law.distribution) for count, law in laws])
        law = chief._replace(distribution=pooled, notes=list(dict.fromkeys(notes)))
        return RatioTest(statistic, pvalue, law, self.seed)


def lr_test(
    null: F,
    alt: F,
    df: float | None = None,
    toys: int | None = None,
    seed: Seed = None,
    *,
    censor: Any = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> RatioTest:
    """The likelihood-ratio test of one fit against another of the same rows.

    It finds how the null lies in the alternative. The law is then F where that is exact; chi-squared or,
    with one tested parameter on a bound, the boundary law, calibrated if the sample is small; and else
    that of 1,000 toys. `df` forces chi-squared, and `toys` forces that many toys. `censor` is as for
    `Fit.bootstrap`. The fits may come from `fit`, `regress` and `mle` in any mix, if the function of an
    `mle` keeps every constant of -log L. If either has sandwich errors, chi-squared is scaled to match them.

    >>> coin = [57]
    >>> test = vs.lr_test(vs.fit(vs.Binomial(100, 0.5), coin), vs.fit(vs.Binomial(100), coin))
    >>> round(test.statistic, 3), test.df, round(test.pvalue, 3)
    (1.966, 1, 0.161)
    """
    (null, alt), notes = _align([null, alt], "lr_test")
    if df is not None and toys is not None:
        raise ValueError("df forces chi-squared and toys forces toys; give only one")
    if df is not None and not 0 < number(df, "df") < math.inf:
        raise ValueError(f"df is {df!r}; it must be positive")
    count = None if toys is None else whole("toys", toys, 1, MAX_REPEATS)
    tester = _Tester(resolve_seed(seed), (threads, executor, progress), df, count, censor)
    test = tester.batch(null, alt) if isinstance(alt, Fits) else tester.single(null, alt)
    assert test is not None
    test.notes = notes + test.notes
    return test


class Comparison(Result):
    """Fits side by side: arrays `dof`, `loglik`, `deviance` (-2 log L), `aic`, `aicc` and `bic`.

    `tests` holds the test of each fit against the one before it, or None where they are not nested;
    `statistic`, `df` and `pvalue` are the same as arrays, with NaN for None, and `methods` lists their laws.

    >>> x = [0.2, 1.1, 0.5, 2.9, 0.7, 1.6]
    >>> vs.compare(vs.fit(vs.Exponential(), x), vs.fit(vs.Gamma(), x)).dof
    array([1, 2])
    """

    _fields: tuple[str, ...] = (
        "names",
        "dof",
        "loglik",
        "deviance",
        "aic",
        "aicc",
        "bic",
        "statistic",
        "df",
        "pvalue",
        "methods",
        "notes",
    )

    def __init__(self, fits: Sequence[Fit], tests: list[RatioTest | None], notes: list[str]) -> None:
        self.names, self.tests, self.notes = [fit._name() for fit in fits], tests, notes
        if max(map(len, self.names)) > 60:
            # Long models that nest begin alike, but their parameters tell them apart.
            lists = (", ".join(fit.params) or "nothing free" for fit in fits)
            self.names = [text if len(text) <= 60 else f"...{text[-57:]}" for text in lists]
        self.dof, self.loglik, self.aic, self.bic = (
            np.array([getattr(fit, figure) for fit in fits]) for figure in ("dof", "loglik", "aic", "bic")
        )
        self.statistic, self.df, self.pvalue = (
            np.array([getattr(test, figure, math.nan) for test in tests])
            for figure in ("statistic", "df", "pvalue")
        )
        self.methods = [test and test.method for test in tests]
        self.deviance, spare = -2 * self.loglik, np.array([fit.n or math.nan for fit in fits]) - self.dof - 1
        with np.errstate(divide="ignore", invalid="ignore"):
            self.aicc = self.aic + np.where(spare <= 0, math.inf, 2 * self.dof * (self.dof + 1) / spare)

    def _report(self) -> Report:
        figures = (
            self.dof,
            self.deviance,
            self.aic,
            self.aicc,
            self.bic,
            self.statistic,
            self.df,
            self.pvalue,
            [method or "-" for method in self.methods],
        )
        rows = [list(row) for row in zip(self.names, *figures, strict=True)]
        header = ["", "parameters", "-2 log L", "AIC", "AICc", "BIC", "statistic", "df", "p-value", "law"]
        return Report("Comparison of fits", header, rows, self.notes)


def compare(
    *fits: Fit,
    seed: Seed = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Comparison:
    """A table of fits of the same rows, with the test of each against the one before where they nest.

    >>> x = vs.Gamma(3, rate=1).sample(300, seed=1)
    >>> table = vs.compare(vs.fit(vs.Exponential(), x), vs.fit(vs.Gamma(), x))
    >>> int(table.aic.argmin()), bool(table.pvalue[1] < 1e-6)
    (1, True)
    """
    if not fits or any(isinstance(fit, Fits) for fit in fits):
        raise TypeError("compare takes one or more single fits; for two batches use lr_test")
    comparable, notes = _align(fits, "compare")
    tester = _Tester(resolve_seed(seed), (threads, executor, progress), needs_nesting=True)
    tests: list[RatioTest | None] = [None]
    for row, pair in enumerate(pairwise(comparable), start=2):
        null, alt = sorted(pair, key=lambda fit: fit.dof)
        try:
            test = tester.single(null, alt) if alt.dof > null.dof else None
            remarks = test.notes if test else ["Not nested with the row before, so compare by AIC or BIC."]
        except (DataError, ModelError, FitError) as error:
            test, remarks = None, [f"No test: {error}"]
        tests.append(test)
        notes += [f"Row {row}: {remark}" for remark in remarks]
    return Comparison(comparable, tests, notes)
