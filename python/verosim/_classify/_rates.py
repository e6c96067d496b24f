"""What is known of a classifier's errors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from verosim import _core
from verosim._base._estimate import Estimate
from verosim._base._result import Plottable, Report, Result, cell
from verosim._data._tables import Floats
from verosim._models._expression import number

# A classifier of one class may have no beta.
Pair = tuple[_core.Rate, _core.Rate | None]


class Count(Estimate):
    """The share of errors among a class's cross-validated rows: `events` of `rows`. `unknown` more had no
    fit without them, and count as errors in the upper limit.

    >>> fits = [vs.fit(vs.Normal(), x) for x in ([0, 1, 2, 3, 7], [6, 7, 8, 9, 10])]
    >>> vs.simulate(vs.Classifier(*fits), seed=1).alpha.count
    1 of 5
    """

    _fields = ("value", "error", "events", "unknown", "rows")
    _range, _method = (0.0, 1.0), "exact"

    def __init__(self, rate: _core.Rate, figures: tuple[list[float], float, float, bool]) -> None:
        (self.events, self.unknown, self.rows), value, error, self._contradicts = figures
        super().__init__(value, error)
        self._rate = rate

    def _two_sided(self, level: float) -> tuple[float, float]:
        """The exact interval of Clopper and Pearson.

        >>> fits = [vs.fit(vs.Normal(), x) for x in ([0, 1, 2, 3, 7], [6, 7, 8, 9, 10])]
        >>> np.round(vs.simulate(vs.Classifier(*fits), seed=1).alpha.count.interval(), 3)
        array([0.005, 0.716])
        """
        low, high = self._rate.count_interval(level) or (0.0, 1.0)
        return low, high

    def _report(self) -> Report:
        return Report(f"{round(self.events, 1):,.12g} of {round(self.rows - self.unknown, 1):,.12g}")


class Rate(Estimate):
    """An error rate. Its `error` joins `mc_error`, from the draws, and `param_error`, from the labelled rows.

    `events` errors were seen in `draws` rows; for a rare rate those rows were weighted. `model` is the rate
    if the models are true, and `count` is what cross-validation found, or None. The `value` is the model's
    unless it is `contradicted` by the count; `source` is "model" or "count".

    >>> rates = vs.simulate(vs.Classifier(vs.Normal(0, 1), vs.Normal(20, 1)), n=1000, seed=1)
    >>> rates.beta.value, round(rates.beta.interval()[1], 5)
    (0.0, 0.00368)
    """

    _fields = ("value", "error", "mc_error", "param_error", "events", "draws", "resolved", "contradicted")
    _range, _method = (0.0, 1.0), "simulated"

    def __init__(self, rate: _core.Rate, source: str) -> None:
        value, self.mc_error, self.param_error, self.events, self.draws, falls_short, self._training = (
            rate.figures()
        )
        self._rate, self.resolved, self.source = rate, self.events > 0 and not falls_short, source
        self.count = Count(rate, figures) if (figures := rate.count()) else None
        self.contradicted = bool(self.count and self.count._contradicts)
        if self.count and self.contradicted:
            value, self.mc_error, self.param_error = self.count.value, 0.0, self.count.error
            self.resolved, self.source = self.count.events > 0, "count"
        super().__init__(value, math.hypot(self.mc_error, self.param_error))

    def to_dict(self) -> dict[str, Any]:
        """The figures, with those of any count as `count_events`, `count_rows` and so on.

        >>> rates = vs.simulate(vs.Classifier(vs.Normal(0, 1), vs.Normal(4, 1)), n=1000, seed=1)
        >>> rates.beta.to_dict()["draws"]
        1000
        """
        counted = self.count.to_dict() if self.count else {}
        return super().to_dict() | {f"count_{name}": value for name, value in counted.items()}

    @property
    def model(self) -> Rate:
        """The rate that `trust="model"` gives.

        >>> fits = [vs.fit(vs.Normal(), vs.Normal(mu, 1).sample(50, seed=mu)) for mu in (0, 9)]
        >>> beta = vs.simulate(vs.Classifier(*fits), seed=1).beta
        >>> beta.model.interval()[1] < 0.01 < beta.interval()[1]
        True
        """
        return Rate(self._rate.beside(None, 0.0, True), "model") if self.count else self

    def _two_sided(self, level: float) -> tuple[float, float]:
        """A two-sided interval, which holds both the model's and the count's.

        >>> sorter = vs.Classifier(vs.Normal(0, 1), vs.Normal(4, 1))
        >>> np.round(sorter.evaluate([0.0, 0.5, 2.5], [4.0]).alpha.interval(), 3)
        array([0.008, 0.906])
        """
        return self._rate.interval(level)

    def _notes(self, name: str) -> list[str]:
        notes = []
        if self.count and self.count.unknown:
            notes.append(
                f"{self.count.unknown:,.0f} rows could not be cross-validated, since there is no fit without "
                f"them; the upper limit of {name} counts them as errors."
            )
        if self.contradicted:
            return [f"The labelled rows contradict the model, so {name} is their count.", *notes]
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
                f"so {'its value' if self.count else 'it'} rests on the model's tails."
            )
        return notes

    def _report(self) -> Report:
        return super()._report() if self.value else Report(f"< {cell(self.interval()[1], 3)}")


class Rates(Result):
    """`alpha`, the share of good items rejected, and `beta`, the share of bad ones accepted. `trust` is
    "data" if they answer to labelled rows, and "model" if they hold only where the models are true.
    `kinds` has the beta of each kind of defect. With no bad class, `beta` is None.

    >>> rates = vs.simulate(vs.Classifier(vs.Normal(0, 1), vs.Normal(4, 1)), n=1e6, seed=1)
    >>> round(rates.alpha.value, 3), rates.trust
    (0.023, 'model')
    """

    _fields = ("alpha", "beta", "kinds", "trust", "seed")

    def __init__(
        self,
        rates: Pair,
        title: str,
        trust: str,
        seed: int | None = None,
        complete: Pair | None = None,
        kinds: dict[Any, _core.Rate] | None = None,
    ) -> None:
        # Only rows that were counted have the rates of those that are `complete`, with no missing value.
        source = "count" if complete else "model"
        self.alpha, self.beta = Rate(rates[0], source), None if rates[1] is None else Rate(rates[1], source)
        self.kinds = {name: Rate(rate, source) for name, rate in (kinds or {}).items()}
        self.trust, self.seed, self._title, self._complete = trust, seed, title, complete or rates

    def _beta(self) -> Rate:
        if self.beta is None:
            raise ValueError(
                "these rates have no beta, since the classifier has only a good class; find one with "
                "simulate(sorter, truth=(good, bad)) or sorter.evaluate(good_rows, bad_rows)"
            )
        return self.beta

    def _known(self) -> dict[str, Rate]:
        return {"alpha": self.alpha} | ({} if self.beta is None else {"beta": self.beta})

    def purity(self, bad_to_good: float) -> float:
        """The share of good items among those accepted, if so many bad items come for each good one.

        >>> rates = vs.simulate(vs.Classifier(vs.Normal(0, 1), vs.Normal(4, 1)), n=1e6, seed=1)
        >>> round(rates.purity(0.1), 3)
        0.998
        """
        if not 0 <= number(bad_to_good, "bad_to_good") < math.inf:
            raise ValueError(f"bad_to_good is {bad_to_good!r}; it must be finite and not negative")
        good = 1 - self.alpha.value
        return good / (good + self._beta().value * bad_to_good) if good else 0.0

    def _basis(self) -> list[str]:
        """Which rates no labelled row has checked."""
        unchecked = [
            name for name, rate in self._known().items() if rate.source == "model" and not rate.count
        ]
        if len(unchecked) == 2:
            return ["The rates are the models' alone: no labelled rows have checked them."]
        return [f"{name} is the model's alone: no labelled rows have checked it." for name in unchecked]

    def _report(self) -> Report:
        rates = dict(
            zip(("alpha (good rejected)", "beta (bad accepted)"), self._known().values(), strict=False)
        )
        rates |= {f"  of {name}": rate for name, rate in self.kinds.items() if len(self.kinds) > 1}
        has_count = any(rate.count for rate in rates.values())
        has_fit = not has_count and any(rate.param_error for rate in rates.values())
        rows = []
        for name, rate in rates.items():
            errors = (rate.error, rate.mc_error, rate.param_error) if has_fit else (rate.error,)
            row = [name, cell(rate.value, 4), *(cell(e, 2) for e in errors)]
            row += [cell(end, 3) for end in rate.interval()]
            rows.append(row + [cell(rate.model.value, 3), str(rate.count or "-")] * has_count)
        header = ["", "rate", "error", *["of draws", "of fit"] * has_fit, "95% from", "to"]
        notes = [note for name, rate in self._known().items() for note in rate._notes(name)] + self._basis()
        return Report(self._title, header + ["model", "cross-validated"] * has_count, rows, notes)


class Roc(Plottable):
    """`alpha` and `beta` at each of `cuts`, and `auc`: how often a good item outscores a bad one. `sources`
    says of each rate whether it is the "model"'s or the cross-validated "count".

    >>> round(vs.roc(vs.Classifier(vs.Normal(0, 1), vs.Normal(2, 1)), 1e6, seed=1).auc, 2)
    0.92
    """

    _fields = ("cuts", "alpha", "beta", "auc", "sources", "trust", "n", "seed")

    def __init__(
        self, curve: tuple[list[Floats], float, list[bool], float, float | None], n: int, seed: int
    ) -> None:
        (self.cuts, self.alpha, self.beta), self.auc, is_counted, self._model_auc, self._counted_auc = curve
        self.sources = {
            name: "count" if own else "model" for name, own in zip(("alpha", "beta"), is_counted, strict=True)
        }
        self.trust, self.n, self.seed = "model" if self._counted_auc is None else "data", n, seed

    def _report(self) -> Report:
        marks = np.unique(
            np.searchsorted(self.alpha, [1e-4, 1e-3, 1e-2, 0.05, 0.2, 0.5]).clip(max=len(self.cuts) - 1)
        )
        rows = [[cell(values[at], 4) for values in (self.cuts, self.alpha, self.beta)] for at in marks]
        if self._counted_auc is None:
            notes = [f"AUC {self.auc:.6f}, by the models alone"]
        else:
            notes = [
                f"AUC {self.auc:.6f}: model {self._model_auc:.6f}, cross-validated {self._counted_auc:.4f}"
            ]
        counted = [name for name, source in self.sources.items() if source == "count"]
        notes += [f"The labelled rows contradict the model, so {name} is their count." for name in counted]
        return Report(f"ROC curve from {self.n:,} draws a class", ["cut", "alpha", "beta"], rows, notes)


class Fraction(Estimate):
    """An estimate whose interval comes from simulated quantiles."""

    _range, _method = (0.0, 1.0), "simulated"

    def __init__(self, value: float, error: float, quantiles: Floats) -> None:
        super().__init__(value, error)
        self._quantiles = quantiles

    def _two_sided(self, level: float) -> tuple[float, float]:
        _core.reach(level)
        low, high = np.quantile(self._quantiles, [(1 - level) / 2, (1 + level) / 2])
        return float(low), float(high)


class Purity(Result):
    """The process's share of good items among those accepted: its `value`, and a one-sided `lower`
    bound at `level`. `bad_fraction` is the share of bad items made, corrected for misclassification.
    Of the `n` rows, `rejected` were rejected, among them the `missing` ones. `unexplained` is the share of
    the accepted rows that `lower` counts as bad because they crowd the good class's tails.

    >>> made = vs.Mixture(good=vs.Normal(0, 1), bad=vs.Normal(4, 1), weights={"bad": 0.1}).sample(1e5, seed=1)
    >>> round(vs.purity(vs.Classifier(vs.Normal(0, 1), vs.Normal(4, 1)), made, seed=1).bad_fraction.value, 2)
    0.1
    """

    _fields = (
        "value",
        "lower",
        "level",
        "bad_fraction",
        "unexplained",
        "rejected",
        "missing",
        "n",
        "rates",
        "seed",
    )

    def __init__(self, accepted: int, complete: int, n: int, rates: Rates, level: float, seed: int) -> None:
        self.rejected, self.missing, self.n = n - accepted, n - complete, n
        self.rates, self.level, self.seed, self.unexplained = rates, level, seed, 0.0
        (alpha, beta), simulated = rates._complete, rates._beta()._rate
        three = [_core.Rate.counted(complete - accepted, complete), alpha, beta or simulated]
        self.value, self.lower, fraction, error, quantiles, self._contradicts_alpha = _core.purity(
            three, level, seed
        )
        self.bad_fraction = Fraction(fraction, error, quantiles)

    def _allow_for(self, unexplained: float) -> None:
        self.unexplained, self.lower = unexplained, max(self.lower - unexplained, 0.0)

    def _add_unrated(self, rows: int, accepted: int, bad: float) -> None:
        """Adds `rows` that have no error rates. Of those `accepted`, about so many are `bad`."""
        before = self.n - self.rejected
        self.rejected, self.missing = self.rejected - accepted, self.missing - rows
        if accepted:
            reach = _core.reach(abs(2 * self.level - 1) or 1e-9)
            expected = rows * min(self.bad_fraction.value + reach * self.bad_fraction.error, 1.0)
            most = expected + reach * math.sqrt(expected)
            self.value = (before * self.value + max(accepted - bad, 0)) / (before + accepted)
            self.lower = min(
                (before * self.lower + max(accepted - most, 0)) / (before + accepted), self.value
            )

    def _report(self) -> Report:
        digits = min(15, max(4, 3 - math.floor(math.log10(max(1 - self.value, 1e-12)))))
        rows = [
            ["rejected", cell(self.rejected / self.n, 4)],
            ["bad fraction", f"{cell(self.bad_fraction.value, 4)} ± {cell(self.bad_fraction.error, 2)}"],
            ["purity", cell(self.value, digits)],
            [f"{100 * self.level:g}% lower bound", cell(self.lower, digits)],
        ]
        notes = self.rates._beta()._notes("beta") + self.rates._basis()
        if self.missing:
            notes.append(
                f"{self.missing:,} rows were rejected for a missing value, and say nothing of the rest."
            )
        if self.unexplained:
            notes.append(
                f"Up to {100 * self.unexplained:.2g}% of the accepted rows lie farther out than good ones. "
                "They may be a new kind of defect, so the bound counts them as bad."
            )
        if self._contradicts_alpha:
            notes.append("Fewer rows were rejected than alpha alone explains; the bound counts each as bad.")
        return Report(f"Purity of what is accepted, from {self.n:,} rows of production", (), rows, notes)
