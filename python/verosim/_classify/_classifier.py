"""Classification by likelihood ratio."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verosim import _core
from verosim._base._errors import DataError, ModelError
from verosim._base._result import Plottable, Report
from verosim._base._run import Options, Progress, Seed, choice, resolve_seed
from verosim._classify._chart import Chart
from verosim._classify._rates import Rates
from verosim._classify._training import Training, learn
from verosim._classify._validation import GOOD, Class, Validation
from verosim._data._observed import Observed, first
from verosim._data._tables import Floats
from verosim._fits._fitting import ModelFit, known_law
from verosim._models._expression import number

if TYPE_CHECKING:
    from concurrent.futures import Executor

USUAL_ALPHA = 0.01
RUN_LENGTHS = 2, 1e12
LEAST_TARGET = 1e-13


def trusts_data(trust: str) -> bool:
    return choice("trust", trust, ("data", "model")) == "data"


def _target(value: float | None, name: str) -> float:
    if not LEAST_TARGET <= (rate := number(value, name)) < 1:
        raise ValueError(f"{name} is {value!r}; it must be at least {LEAST_TARGET:g} and below 1")
    return rate


def _bad_fraction(value: float | None) -> float:
    if value is None or not 0 < (fraction := number(value, "bad_fraction")) < 1:
        raise ValueError(
            f"bad_fraction is {value!r}; it must be the share of bad items made, between 0 and 1"
        )
    return fraction


def _kinds(bad: Class | Mapping[Any, Class] | None) -> dict[Any, Class]:
    if not isinstance(bad, Mapping):
        return {} if bad is None else {"bad": bad}
    if not bad:
        raise ModelError(
            "bad is an empty dict; give it a kind of defect, or leave it out to sort by one class"
        )
    return dict(bad)


def _amounts(kinds: dict[Any, Class], shares: Mapping[Any, float] | None) -> list[float]:
    """Numbers in proportion to the kinds' shares."""
    if shares is not None:
        if not isinstance(shares, Mapping) or shares.keys() != kinds.keys():
            raise ValueError(f"shares is {shares!r:.80}; it must be a dict of the kinds {list(kinds)}")
        return [number(shares[name], f"the share of {name!r}") for name in kinds]
    rows = [float(own.n or 0) if isinstance(own, ModelFit) else 0.0 for own in kinds.values()]
    if any(rows) and not all(rows):
        raise ValueError("only some of the kinds are fits, so rows cannot give their shares; pass shares=")
    return [own or 1.0 for own in rows]


def _for_gaps(rule: _core.Rule, missing: str) -> _core.Rule:
    return rule.ignoring_gaps() if missing == "ignore" else rule


def _unlimited(column: tuple[str, Floats, Floats]) -> tuple[str, Floats, Floats]:
    """A censored column, in which a missing value may lie anywhere."""
    kind, low, high = column
    if kind == "histogram":
        return column
    is_missing = np.isnan(low) | np.isnan(high)
    return kind, np.where(is_missing, -np.inf, low), np.where(is_missing, np.inf, high)


class Sorted(NamedTuple):
    """Rows that were put to a rule: how many it accepted, how many had every value, and how many in all."""

    observed: Observed
    accepted: int
    complete: int
    rows: int


class Classifier(Plottable):
    """Accepts a row where log p(row | good) - log p(row | bad) exceeds `cut`.

    `good` and `bad` are fits, or models with nothing free; `Classifier.train` makes them from a table. Fits
    are cross-validated on their own rows when that is first needed, and error rates then answer to those
    rows as well as to the models.

    `bad` may be a dict of kinds of defect. They mix in `shares`, by default those of their rows. With no
    `bad`, it rejects the least likely share `alpha` of the good rows (0.01 by default), and `cut` is a
    log-density.

    A high ratio is no proof of quality, so a row beyond the good class's `guard` tail is rejected whatever
    its ratio. `guard=0` turns that off.

    >>> sorter = vs.Classifier(vs.Normal(10, 1), vs.Normal(12, 0.3))
    >>> sorter.predict([10.0, 12.0, 17.0])
    array([ True, False, False])
    >>> vs.Classifier(vs.Normal(0, 1), alpha=0.05).predict([-2.0, 1.9])
    array([False,  True])
    """

    _fields = ("good", "bad", "shares", "cut", "guard", "alpha", "seed", "training")

    def __init__(
        self,
        good: Class,
        bad: Class | Mapping[Any, Class] | None = None,
        cut: float | None = None,
        guard: float = 1e-6,
        *,
        shares: Mapping[Any, float] | None = None,
        alpha: float | None = None,
    ) -> None:
        kinds = _kinds(bad)
        if "good" in kinds:
            raise ValueError("a kind of defect is named 'good', which is the name of the accepted rows")
        if alpha is not None and (kinds or cut is not None):
            raise ValueError("alpha sets the cut of one class; leave out bad and cut, or use tuned(alpha=)")
        classes, amounts = (good, *kinds.values()), _amounts(kinds, shares)
        self._set_up(
            dict(zip(["good", *kinds], classes, strict=True)), amounts, 0.0 if cut is None else cut, guard
        )
        self._is_dict: bool = isinstance(bad, Mapping)
        if not kinds and cut is None:
            self._reject_least_likely(alpha, (None, None, None))

    def _set_up(self, classes: dict[Any, Class], amounts: list[float], cut: float, guard: float) -> None:
        """`classes` are by name, the good one first."""
        self._names, self._amounts, self._is_dict = list(classes), amounts, len(amounts) > 1
        self._cut, self._guard = number(cut, "cut"), number(guard, "guard")
        self._validation = Validation.of(tuple(classes.values()), amounts, self._guard)
        self._rule = self._made()
        self._final: _core.Rule | None = None
        # The share that set the cut of one class, and the seed that tuned the cut, if one did.
        self.alpha: float | None = None
        self.seed: int | None = None
        self.training: Training | None = None

    @classmethod
    def train(
        cls,
        table: Any,
        label: str | None = None,
        good: Any = None,
        columns: Iterable[str] | None = None,
        alpha: float | None = None,
        seed: Seed = None,
        *,
        guard: float = 1e-6,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Classifier:
        """A classifier from one table, with no model written.

        Rows whose `label` is `good` are good, and each other label is a kind of defect. With no `label`,
        every row is good. It reads all the other `columns` unless told which, and they may hold text and
        gaps; constants, identifiers and dates are left out. `alpha` sets the cut, as it does for one class
        or in `tuned`.

        Cross-validation picks the transforms of the columns and how the covariances are pooled and shrunk,
        and `training` says what it chose. The error rates allow for that choice.

        >>> weights = np.r_[vs.Normal(50, 1).sample(60, seed=1), vs.Normal(44, 2).sample(20, seed=2)]
        >>> table = {"weight": weights, "verdict": ["ok"] * 60 + ["light"] * 20}
        >>> vs.Classifier.train(table, "verdict", good="ok", seed=1).kind({"weight": [50.3, 45.0]}).tolist()
        ['ok', 'light']
        """
        if alpha is not None:
            _target(alpha, "alpha")
        key, options, sorter = resolve_seed(seed), (threads, None, progress), cls.__new__(cls)
        names, fits, held_out, training = learn(
            table, label, good, columns, number(guard, "guard"), key, options
        )
        sorter._set_up(
            dict(zip(names, fits, strict=True)), [float(fit.n or 0) for fit in fits[1:]], 0.0, guard
        )
        sorter._validation.adopt(held_out)
        sorter.training = training
        if len(fits) == 1:
            sorter._reject_least_likely(alpha, options)
        elif alpha is not None:
            return sorter.tuned(alpha, seed=key, threads=threads, progress=progress)
        return sorter

    good = property(lambda self: self._validation.classes[GOOD], doc="The good class.")
    cut = property(lambda self: self._cut, doc="The log ratio that a row must exceed.")
    guard = property(lambda self: self._guard, doc="The good class's tail beyond which a row is rejected.")
    columns = property(lambda self: self._rule.columns, doc="The columns that it reads.")
    shares = property(
        lambda self: dict(zip(self._names[1:], self._rule.shares, strict=True)),
        doc="Each kind's share of the bad class.",
    )
    bad = property(
        lambda self: self._by_name() if self._is_dict else next(iter(self._by_name().values()), None),
        doc="The bad class, or a dict of its kinds, or None.",
    )

    def _by_name(self) -> dict[Any, Class]:
        return dict(zip(self._names[1:], self._validation.classes[1:], strict=True))

    def _made(self) -> _core.Rule:
        """The rule. Its guard does not yet allow for the good rows, as that of `_guarded` does."""
        kinds = [
            known_law(own, "bad" if name == "bad" else repr(name)) for name, own in self._by_name().items()
        ]
        mixed = list(zip(kinds, self._amounts, strict=True))
        return _core.Rule(known_law(self.good, "good"), mixed, self._cut, self._guard)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_rule", "_final")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._rule, self._final = self._made(), None

    def _move_cut(self, cut: float) -> None:
        self._cut, self._rule, self._final = cut, self._rule.at(cut), None

    def _reject_least_likely(self, alpha: float | None, options: Options) -> None:
        self.alpha = USUAL_ALPHA if alpha is None else _target(alpha, "alpha")
        self._move_cut(self._guarded(options).tail_cut(self.alpha, self._held_out(GOOD, options), options))

    def _guarded(self, options: Options) -> _core.Rule:
        """The whole rule."""
        if self._final is None:
            rows = self._held_out(GOOD, options) if self.guard else None
            self._final = self._rule if rows is None else self._rule.admitting(rows)
        return self._final

    def _held_out(self, side: int, options: Options) -> _core.HeldOut | None:
        return self._validation.rows(side, self._rule if side == GOOD else self._guarded(options), options)

    def _rows_of(self, is_good: bool, options: Options) -> _core.HeldOut | None:
        """The cross-validated rows of the good class or of the whole bad one."""
        found = [self._held_out(side, options) for side in self._sides(is_good)]
        known = [rows for rows in found if rows is not None]
        if not known or len(known) < len(found):
            return None
        return known[0] if len(known) == 1 else _core.HeldOut.mixed(known, self._rule.shares)

    def _sides(self, is_good: bool) -> Sequence[int]:
        return [GOOD] if is_good else range(1, len(self._names))

    def _labelled(self, options: Options, is_wanted: bool = True) -> list[_core.HeldOut | None]:
        return [self._rows_of(is_good, options) if is_wanted else None for is_good in (True, False)]

    def _read(self, data: Any, missing: str) -> tuple[Observed, tuple[int, ...]]:
        choice("missing", missing, ("raise", "reject", "ignore"))
        law = known_law(self.good, "good")[0]
        columns, _ = law._read(self._rule.columns, law._table(data), None)
        if missing == "ignore":
            columns = [_unlimited(own) if isinstance(own, tuple) else own for own in columns]
        return Observed(columns, drop_missing=missing != "raise"), first(columns[0]).shape

    def _readings(self, data: Any, reading: str, missing: str, threads: int | None) -> Floats:
        """Each row's "ratio", or its "score", which is -inf beyond the guard."""
        options = (threads, None, None)
        rule = self._guarded(options) if reading == "score" else self._rule
        return _for_gaps(rule, missing).read(*self._read(data, missing), reading, options)

    def log_ratio(self, data: Any, missing: str = "raise", *, threads: int | None = None) -> Floats:
        """Each row's log likelihood ratio; -inf for a row that neither class can make. With one class it is
        the log-density.

        >>> vs.Classifier(vs.Normal(0, 1), vs.Normal(2, 1)).log_ratio([0.0, 1.0, 3.0])
        array([ 2.,  0., -4.])
        """
        return self._readings(data, "ratio", missing, threads)[()]

    def probability(
        self, data: Any, bad_fraction: float, missing: str = "raise", *, threads: int | None = None
    ) -> Floats:
        """The chance that each row is good, by the models, where this share of all items is bad. It is 0
        beyond the guard.

        >>> vs.Classifier(vs.Normal(0, 1), vs.Normal(2, 1)).probability([1.0, 2.0], bad_fraction=0.1).round(3)
        array([0.9  , 0.549])
        """
        self._rule.require_bad("a probability")
        fraction, scores = _bad_fraction(bad_fraction), self._readings(data, "score", missing, threads)
        with np.errstate(over="ignore"):
            return np.asarray(1 / (1 + np.exp(math.log(fraction / (1 - fraction)) - scores)))[()]

    def kind(self, data: Any, missing: str = "raise", *, threads: int | None = None) -> NDArray[Any]:
        """Each row's name: "good" (or `train`'s label for that) if it is accepted, and else the likeliest
        kind of defect. A row that no kind can make gets the commonest.

        >>> sorter = vs.Classifier(vs.Normal(0, 1), {"thin": vs.Normal(-4, 1), "thick": vs.Normal(4, 1)})
        >>> sorter.kind([-3.0, 0.2, 2.5]).tolist()
        ['thin', 'good', 'thick']
        """
        names = self._names if self._amounts else [*self._names, "bad"]
        is_alike = len({type(name) for name in names}) == 1 and isinstance(names[0], str | int | float)
        labels = np.array(names) if is_alike else np.fromiter(names, object, len(names))
        return labels[self._assigned(data, missing, threads)]

    def _assigned(self, data: Any, missing: str, threads: int | None) -> NDArray[np.intp]:
        """Each row's side."""
        observed, accepted = self._judge(data, missing, threads)
        if len(self._amounts) < 2:
            return (~accepted).astype(np.intp)
        sides = _for_gaps(self._rule, missing).read(observed, accepted.shape, "kind", (threads, None, None))
        return np.where(accepted, GOOD, np.where(sides > 0, sides, 1 + np.argmax(self._amounts))).astype(
            np.intp
        )

    def predict(self, data: Any, missing: str = "raise", *, threads: int | None = None) -> NDArray[np.bool_]:
        """True for each row that is accepted. `missing="reject"` rejects a row with a missing or
        infinite value, as a production line needs. `missing="ignore"` judges a row by the readings that it
        has, and rejects one that has none.

        >>> vs.Classifier(vs.Normal(0, 1), vs.Normal(2, 1)).predict([0.0, None, 3.0], missing="reject")
        array([ True, False, False])
        """
        return self._judge(data, missing, threads)[1][()]

    def _judge(self, data: Any, missing: str, threads: int | None) -> tuple[Observed, NDArray[np.bool_]]:
        """The rows, and whether each is accepted."""
        observed, shape = self._read(data, missing)
        options = (threads, None, None)
        return observed, _for_gaps(self._guarded(options), missing).predict(observed, options).reshape(shape)

    def _sort(self, data: Any, what: str, missing: str, threads: int | None) -> Sorted:
        observed, accepted = self._judge(data, missing, threads)
        complete = accepted.size
        if missing == "ignore":
            judged = self._rule.ignoring_gaps().read(
                observed, accepted.shape, "judged", (threads, None, None)
            )
            complete = int(np.count_nonzero(judged > 0))
        elif observed.drop_missing:
            is_known = [c[1] <= c[2] if isinstance(c, tuple) else np.isfinite(c) for c in observed.columns]
            complete = int(np.count_nonzero(np.logical_and.reduce(is_known)))
        if not complete:
            raise DataError(f"{what} has no complete row" if accepted.size else f"{what} is empty")
        return Sorted(observed, int(np.count_nonzero(accepted)), complete, accepted.size)

    def evaluate(
        self, good_rows: Any, bad_rows: Any, missing: str = "raise", *, threads: int | None = None
    ) -> Rates:
        """The error rates on labelled rows that the fits have not seen.

        >>> vs.Classifier(vs.Normal(0, 1), vs.Normal(2, 1)).evaluate([0, 0.5, 0.2, 3], [2, 4]).alpha.value
        0.25
        """
        good = self._sort(good_rows, "good_rows", missing, threads)
        bad = self._sort(bad_rows, "bad_rows", missing, threads)

        def among(goods: int, bads: int) -> tuple[_core.Rate, _core.Rate]:
            return _core.Rate.counted(goods - good.accepted, goods), _core.Rate.counted(bad.accepted, bads)

        title = f"Error rates on {good.rows:,} good and {bad.rows:,} bad held-out rows"
        return Rates(among(good.rows, bad.rows), title, "data", complete=among(good.complete, bad.complete))

    def tuned(
        self,
        alpha: float | None = None,
        beta: float | None = None,
        level: float = 0.95,
        seed: Seed = None,
        *,
        cost: float | None = None,
        bad_fraction: float | None = None,
        trust: str = "data",
        threads: int | None = None,
        executor: Executor | None = None,
        progress: Progress = None,
    ) -> Classifier:
        """A copy whose cut keeps one rate's upper bound (one-sided, at `level`) at the target given.

        The cut is the stricter of the model's and the one that the cross-validated rows vouch for. A target
        below what the rows can show is left to the model, unless they contradict it. `trust="model"` asks
        the model alone.

        With `cost` and `bad_fraction` it is the cut of least expected loss, where a bad item shipped costs
        `cost` good ones scrapped: Bayes's, unless the rows clearly show that another loses less.

        >>> strict = vs.Classifier(vs.Normal(0, 1), vs.Normal(6, 1)).tuned(beta=1e-6, seed=1)
        >>> round(strict.cut, 1)
        10.5
        """
        if sum(target is not None for target in (alpha, beta, cost)) != 1:
            raise ValueError("give a target for one of alpha and beta, or a cost; the cut cannot set two")
        if cost is None and bad_fraction is not None:
            raise ValueError("bad_fraction goes with cost; a target for alpha or beta does not depend on it")
        key, options, counts = resolve_seed(seed), (threads, executor, progress), trusts_data(trust)
        tuned = copy.copy(self)
        tuned.alpha, tuned.seed = None, key if cost is None else None
        if cost is None:
            rate = _target(beta, "beta") if alpha is None else _target(alpha, "alpha")
            tuned._move_cut(self._cut_for((beta is None, rate, level), counts, key, options))
        else:
            stakes = number(cost, "cost"), _bad_fraction(bad_fraction)
            tuned._move_cut(self._rule.least_loss_cut(*stakes, self._labelled(options, counts)))
        return tuned

    def _cut_for(self, target: tuple[bool, float, float], counts: bool, seed: int, options: Options) -> float:
        is_good = target[0]
        rows = self._rows_of(is_good, options) if counts else None
        vouched, goodness = None if rows is None else rows.vouched(target), None
        if rows is not None and vouched is None:
            pvalues = [self._validation.goodness(side, options) for side in self._sides(is_good)]
            goodness = min((p for p in pvalues if p is not None), default=None)
        return self._guarded(options).tuned_cut(target, (rows, vouched, goodness), seed, options)

    def monitor(
        self,
        run_length: float,
        seed: Seed = None,
        *,
        trust: str = "data",
        threads: int | None = None,
        executor: Executor | None = None,
        progress: Progress = None,
    ) -> Chart:
        """A CUSUM chart that signals when the process turns from good to bad.

        Its threshold is simulated so that a good process runs `run_length` rows between false alarms, both
        by the models and by the cross-validated rows. `trust="model"` asks the models alone.

        >>> chart = vs.Classifier(vs.Normal(0, 1), vs.Normal(1, 1)).monitor(930, seed=1)
        >>> round(chart.threshold, 1), round(chart.delay.value)
        (5.0, 10)
        """
        low, high = RUN_LENGTHS
        if not low <= (rows := number(run_length, "run_length")) <= high:
            raise ValueError(f"run_length is {run_length!r}; it must be from {low} to {high:g} rows")
        key, options = resolve_seed(seed), (threads, executor, progress)
        labelled = self._labelled(options, trusts_data(trust))
        figures = self._guarded(options).monitor(rows, labelled, key, options)
        return Chart(self._readings, rows, figures, any(labelled), key)

    def _report(self) -> Report:
        def source(own: Class) -> str:
            return (
                f"{own.model!r:.300}, fitted to {own.n or 0:,} rows"
                if isinstance(own, ModelFit)
                else f"{own!r:.300}"
            )

        if self.training is None:
            notes = [f"good: {source(self.good)}"]
            for name, own in self._by_name().items():
                label = f"{name} ({self.shares[name]:.3g} of the bad):" if self._is_dict else "bad: "
                notes.append(f"{label} {source(own)}")
        else:
            law, sizes = (
                known_law(self.good, "good")[0],
                zip(self._names, self._validation.classes, strict=True),
            )
            levels = [name for c, name in enumerate(self.columns) if law._levels(c) is not None]
            notes = [
                "Trained on "
                + ", ".join(f"{getattr(own, 'n', 0):,} rows labelled {name}" for name, own in sizes)
            ]
            notes += self.training._lines(len(self.columns) - len(levels), levels, len(self._names))
        if self.alpha is not None:
            notes.append(f"The cut rejects the least likely {100 * self.alpha:g}% of good rows.")
        score = "log ratio" if self._amounts else "log-density"
        return Report(
            f"Classifier that accepts a {score} above {self.cut:.6g} (guard {self.guard:g})", notes=notes
        )
