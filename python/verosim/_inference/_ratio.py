"""Likelihood-ratio tests, and comparisons of fits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from verosim import _core
from verosim._base._errors import DataError, FitError, ModelError
from verosim._base._result import Plottable, Report, Result, probability
from verosim._base._run import Options, Progress, Seed, resolve_seed, whole
from verosim._data._tables import Floats
from verosim._fits._batch import Fits
from verosim._fits._fit import MAX_REPEATS, Fit
from verosim._inference import _mixed, _sandwich
from verosim._models._expression import number

if TYPE_CHECKING:
    from concurrent.futures import Executor

DEFAULT_TOYS = 1000

F = TypeVar("F", Fit, Fits)


class RatioTest(Plottable):
    """A likelihood-ratio test: `statistic` (twice the gain in log L), `df` and `pvalue`.

    `method` is the law used: "chi2", "boundary" (half chi-squared with df - 1 and half with df),
    "sandwich" (either of those, scaled as the sandwich errors are) or "toys". For toys, `toys` holds
    their statistics and `seed` their seed. For two `Fits`, `statistic` and `pvalue` are arrays, NaN
    where a fit failed.

    >>> vs.lr_test(vs.fit(vs.Poisson(), [0, 9, 1, 14]), vs.fit(vs.NegativeBinomial(), [0, 9, 1, 14])).method
    'boundary'
    """

    _fields = ("statistic", "df", "pvalue", "method", "seed", "notes")

    def __init__(
        self,
        statistic: Any,
        df: float,
        method: str,
        toys: Floats,
        seed: int | None,
        notes: list[str],
        laws: _sandwich.Laws = (),
        pvalues: Floats | None = None,
    ) -> None:
        self.statistic, self.df, self.method, self.seed = statistic, df, method, seed
        self.notes: list[str] = notes
        self.toys: Floats = np.sort(toys[~np.isnan(toys)])
        if len(self.toys) < len(toys):
            self.notes = [*notes, f"{len(toys) - len(self.toys):,} toys had no fit, and are left out."]
        if 2 * len(self.toys) < len(toys):
            raise FitError(f"no p-value: {len(toys) - len(self.toys):,} of {len(toys):,} toys had no fit")
        self._law = (laws, self.toys)
        if pvalues is None:
            pvalues = _core.ratio_pvalues(self._law, np.array(statistic, ndmin=1))
        self.pvalue: Any = pvalues if np.ndim(statistic) else float(pvalues[0])

    def critical(self, level: float = 0.95) -> float:
        """The statistic above which the test rejects at this confidence level.

        >>> fair, free = vs.fit(vs.Binomial(100, 0.5), [57]), vs.fit(vs.Binomial(100), [57])
        >>> round(vs.lr_test(fair, free).critical(), 3)
        3.841
        """
        return _core.ratio_critical(self._law, level)

    def _law_name(self) -> str:
        names = {"chi2": "chi-squared", "boundary": "the boundary law", "sandwich": "scaled chi-squared"}
        return names.get(self.method, f"{len(self.toys):,} toys")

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
    return _mixed.aligned(fits)


def _nesting(null: F, alt: F, options: Options) -> tuple[str, str]:
    if isinstance(alt, Fits) or type(null) is type(alt):
        return alt._nesting(null, options)
    return _mixed.nesting(null, alt, options)


def _null_statistics(null: F, alt: F, toys: int, seed: int, censor: Any, options: Options) -> Floats:
    if isinstance(alt, Fits) or type(null) is type(alt):
        return alt._null_statistics(null, toys, seed, censor, options)
    return _mixed.null_statistics(null, alt, toys, seed, censor, options)


def _test(
    null: F,
    alt: F,
    nesting: tuple[str, str],
    df: float,
    toys: int | None,
    seed: Seed,
    options: Options,
    censor: Any = None,
) -> RatioTest:
    kind, reason = nesting
    statistic: Any = 2 * (alt.loglik - null.loglik)
    if kind in ("regular", "boundary", "irregular"):
        if df <= 0:
            raise ModelError(
                "the alternative has no more free parameters than the null, so there is nothing to test"
            )
        if isinstance(alt, Fit) and statistic < -1e-4:
            raise FitError(
                "the alternative fits worse than the null that it contains; refit it from the null's values"
            )
        statistic = np.maximum(statistic, 0.0) if np.ndim(statistic) else max(statistic, 0.0)
    has_law = toys is None and kind in ("regular", "boundary", "forced")
    on_bound = reason if kind == "boundary" else None
    remarks = [f"{on_bound} is on a bound under the null."] * bool(on_bound)
    if null._is_sandwich or alt._is_sandwich:
        if not has_law:
            _sandwich.refuse_toys(reason if toys is None else None)
        if isinstance(alt, Fits):
            pvalues, laws = _sandwich.batch(null, alt, statistic, df, on_bound, options)
            remarks.append("The errors are sandwich errors, so each data set's law has a scale of its own.")
            return RatioTest(statistic, df, "sandwich", np.empty(0), None, remarks, laws, pvalues)
        laws = _sandwich.laws(null, alt, df, on_bound, options)
        return RatioTest(statistic, df, "sandwich", np.empty(0), None, remarks + _sandwich.notes(laws), laws)
    if has_law:
        laws = [(1.0, df), (1.0, df - 1)] if on_bound else [(1.0, df)]
        return RatioTest(statistic, df, "boundary" if on_bound else "chi2", np.empty(0), None, remarks, laws)
    notes = [f"Chi-squared does not hold: {reason}."] * (kind in ("irregular", "separate"))
    count, key = DEFAULT_TOYS if toys is None else whole("toys", toys, 1, MAX_REPEATS), resolve_seed(seed)
    try:
        return RatioTest(
            statistic, df, "toys", _null_statistics(null, alt, count, key, censor, options), key, notes
        )
    except ModelError as error:
        if kind not in ("irregular", "separate"):
            raise
        raise ModelError(f"chi-squared does not hold ({reason}), but {error}") from None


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

    It finds how the null lies in the alternative, and uses chi-squared only where that holds; with one
    tested parameter on a bound, the boundary law; and else 1,000 toys. `df` forces chi-squared, and
    `toys` forces that many toys. `censor` is as for `Fit.bootstrap`. The fits may come from `fit`,
    `regress` and `mle` in any mix, if the function of an `mle` keeps every constant of -log L. If
    either has sandwich errors, chi-squared is scaled to match them.

    >>> coin = [57]
    >>> test = vs.lr_test(vs.fit(vs.Binomial(100, 0.5), coin), vs.fit(vs.Binomial(100), coin))
    >>> round(test.statistic, 3), test.df, round(test.pvalue, 3)
    (1.966, 1, 0.161)
    """
    (null, alt), notes = _align([null, alt], "lr_test")
    options = (threads, executor, progress)
    if df is None:
        df, nesting = alt.dof - null.dof, _nesting(null, alt, options)
        if nesting[0] == "separate" and df < 0 and _nesting(alt, null, options)[0] != "separate":
            raise ModelError(
                "the null contains the alternative; pass the smaller model first: lr_test(null, alt)"
            )
    elif toys is not None:
        raise ValueError("df forces chi-squared and toys forces toys; give only one")
    elif not 0 < number(df, "df") < math.inf:
        raise ValueError(f"df is {df!r}; it must be positive")
    else:
        nesting = ("forced", "")
    test = _test(null, alt, nesting, df, toys, seed, options, censor)
    test.notes = notes + test.notes
    return test


class Comparison(Result):
    """Fits side by side: arrays `dof`, `loglik`, `deviance` (-2 log L), `aic`, `aicc` and `bic`.

    `tests` holds the test of each fit against the one before it, or None where they are not nested;
    `statistic`, `df` and `pvalue` are the same as arrays, with NaN for None.

    >>> x = [0.2, 1.1, 0.5, 2.9, 0.7, 1.6]
    >>> vs.compare(vs.fit(vs.Exponential(), x), vs.fit(vs.Gamma(), x)).dof
    array([1, 2])
    """

    _fields = (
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
        )
        rows = [list(row) for row in zip(self.names, *figures, strict=True)]
        header = ["", "parameters", "-2 log L", "AIC", "AICc", "BIC", "statistic", "df", "p-value"]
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
    (aligned, notes), options = _align(fits, "compare"), (threads, executor, progress)
    tests: list[RatioTest | None] = [None]
    for row, pair in enumerate(pairwise(aligned), start=2):
        null, alt = sorted(pair, key=lambda fit: fit.dof)
        try:
            nesting = _nesting(null, alt, options) if alt.dof > null.dof else ("separate", "")
            test = (
                None
                if nesting[0] == "separate"
                else _test(null, alt, nesting, alt.dof - null.dof, None, seed, options)
            )
            remarks = test.notes if test else ["Not nested with the row before, so compare by AIC or BIC."]
        except (DataError, ModelError, FitError) as error:
            test, remarks = None, [f"No test: {error}"]
        tests.append(test)
        notes += [f"Row {row}: {remark}" for remark in remarks]
    return Comparison(aligned, tests, notes)
