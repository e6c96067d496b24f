"""What is known of a classifier's errors."""

from __future__ import annotations

import math

import numpy as np

from verosim import _core
from verosim._data import Floats
from verosim._estimate import Estimate
from verosim._expression import number
from verosim._result import Plottable, Report, Result, cell


class Rate(Estimate):
    """An error rate. Its `error` joins `mc_error`, from the draws, and `param_error`, from the fit.

    `events` errors were seen in `draws` rows; for a rare rate those rows were weighted.

    >>> rates = vs.simulate(vs.Classifier(vs.Normal(0, 1), vs.Normal(20, 1)), n=1000, seed=1)
    >>> rates.beta.value, round(rates.beta.interval()[1], 5)
    (0.0, 0.00368)
    """

    _fields = ("value", "error", "mc_error", "param_error", "events", "draws", "resolved")

    def __init__(self, rate: _core.Rate) -> None:
        value, self.mc_error, self.param_error, self.events, self.draws, falls_short, self._training = (
            rate.figures()
        )
        super().__init__(value, math.hypot(self.mc_error, self.param_error))
        self._rate, self.resolved = rate, self.events > 0 and not falls_short

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A two-sided interval: exact for a count, and on the logit scale where a fit's errors enter.

        >>> sorter = vs.Classifier(vs.Normal(0, 1), vs.Normal(4, 1))
        >>> np.round(sorter.evaluate([0.0, 0.5, 2.5], [4.0]).alpha.interval(), 3)
        array([0.008, 0.906])
        """
        return self._rate.interval(level)

    def _notes(self, name: str) -> list[str]:
        notes = []
        if self.events == 0:
            notes.append(
                f"No {name} error was seen, so it is not resolved and only its upper bound is known."
            )
        elif not self.resolved:
            notes.append(
                f"{name} could not be resolved to the precision asked; its error says how far it was."
            )
        if self.value * self._training < 1 <= self._training:
            notes.append(
                f"{name} is below 1 in the {self._training:,.0f} training rows, "
                "so it rests on the model's tails."
            )
        return notes

    def _report(self) -> Report:
        return super()._report() if self.events else Report(f"< {cell(self.interval()[1], 3)}")


class Rates(Result):
    """`alpha`, the share of good items rejected, and `beta`, the share of bad ones accepted.

    >>> rates = vs.simulate(vs.Classifier(vs.Normal(0, 1), vs.Normal(4, 1)), n=1e6, seed=1)
    >>> round(rates.alpha.value, 3)
    0.023
    """

    _fields = ("alpha", "beta", "seed")

    def __init__(self, alpha: _core.Rate, beta: _core.Rate, title: str, seed: int | None = None) -> None:
        self.alpha, self.beta, self.seed, self._title = Rate(alpha), Rate(beta), seed, title

    def purity(self, bad_to_good: float) -> float:
        """The share of good items among those accepted, if so many bad items come for each good one.

        >>> rates = vs.simulate(vs.Classifier(vs.Normal(0, 1), vs.Normal(4, 1)), n=1e6, seed=1)
        >>> round(rates.purity(0.1), 3)
        0.998
        """
        if not 0 <= number(bad_to_good, "bad_to_good") < math.inf:
            raise ValueError(f"bad_to_good is {bad_to_good!r}; it must be finite and not negative")
        good = 1 - self.alpha.value
        return good / (good + self.beta.value * bad_to_good) if good else 0.0

    def _report(self) -> Report:
        rates = {"alpha (good rejected)": self.alpha, "beta (bad accepted)": self.beta}
        has_fit = any(rate.param_error for rate in rates.values())
        rows = []
        for name, rate in rates.items():
            errors = (rate.error, rate.mc_error, rate.param_error) if has_fit else (rate.error,)
            rows.append(
                [
                    name,
                    cell(rate.value, 4),
                    *(cell(e, 2) for e in errors),
                    *(cell(end, 3) for end in rate.interval()),
                ]
            )
        header = ["", "rate", "error", *(["of draws", "of fit"] * has_fit), "95% from", "to"]
        return Report(self._title, header, rows, self.alpha._notes("alpha") + self.beta._notes("beta"))


class Roc(Plottable):
    """`alpha` and `beta` at each of `cuts`, and `auc`: how often a good item outscores a bad one.

    >>> round(vs.roc(vs.Classifier(vs.Normal(0, 1), vs.Normal(2, 1)), 1e6, seed=1).auc, 2)
    0.92
    """

    _fields = ("cuts", "alpha", "beta", "auc", "n", "seed")

    def __init__(self, curve: tuple[Floats, Floats, Floats, float], n: int, seed: int) -> None:
        (self.cuts, self.alpha, self.beta, self.auc), self.n, self.seed = curve, n, seed

    def _report(self) -> Report:
        marks = np.unique(
            np.searchsorted(self.alpha, [1e-4, 1e-3, 1e-2, 0.05, 0.2, 0.5]).clip(max=len(self.cuts) - 1)
        )
        rows = [[cell(values[at], 4) for values in (self.cuts, self.alpha, self.beta)] for at in marks]
        return Report(
            f"ROC curve from {self.n:,} draws a class",
            ["cut", "alpha", "beta"],
            rows,
            [f"AUC {self.auc:.6f}"],
        )


class Fraction(Estimate):
    """An estimate whose interval comes from simulated quantiles."""

    def __init__(self, value: float, error: float, quantiles: Floats) -> None:
        super().__init__(value, error)
        self._quantiles = quantiles

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        _core.reach(level)
        low, high = np.quantile(self._quantiles, [(1 - level) / 2, (1 + level) / 2])
        return float(low), float(high)


class Purity(Result):
    """The process's share of good items among those accepted: its `value`, and a one-sided `lower`
    bound at `level`. `bad_fraction` is the share of bad items made, corrected for misclassification.

    >>> made = vs.Mixture(good=vs.Normal(0, 1), bad=vs.Normal(4, 1), weights={"bad": 0.1}).sample(1e5, seed=1)
    >>> round(vs.purity(vs.Classifier(vs.Normal(0, 1), vs.Normal(4, 1)), made, seed=1).bad_fraction.value, 2)
    0.1
    """

    _fields = ("value", "lower", "level", "bad_fraction", "rejected", "n", "rates", "seed")

    def __init__(self, rejected: int, n: int, rates: Rates, level: float, seed: int) -> None:
        self.rejected, self.n, self.rates, self.level, self.seed = rejected, n, rates, level, seed
        three = [_core.Rate.counted(rejected, n), rates.alpha._rate, rates.beta._rate]
        self.value, self.lower, fraction, error, quantiles, self._contradicts_alpha = _core.purity(
            three, level, seed
        )
        self.bad_fraction = Fraction(fraction, error, quantiles)

    def _report(self) -> Report:
        digits = min(15, max(4, 3 - math.floor(math.log10(max(1 - self.value, 1e-12)))))
        rows = [
            ["rejected", cell(self.rejected / self.n, 4)],
            ["bad fraction", f"{cell(self.bad_fraction.value, 4)} ± {cell(self.bad_fraction.error, 2)}"],
            ["purity", cell(self.value, digits)],
            [f"{100 * self.level:g}% lower bound", cell(self.lower, digits)],
        ]
        notes = self.rates.beta._notes("beta")
        if self._contradicts_alpha:
            notes.append("Fewer rows were rejected than alpha alone explains; the bound counts each as bad.")
        return Report(f"Purity of what is accepted, from {self.n:,} rows of production", (), rows, notes)
