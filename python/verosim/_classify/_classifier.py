"""Classification by likelihood ratio."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verosim import _core
from verosim._base._errors import DataError
from verosim._base._result import Plottable, Report
from verosim._base._run import Options, Progress, Seed, choice, resolve_seed
from verosim._classify._rates import Rates
from verosim._classify._validation import BAD, GOOD, Class, Validation
from verosim._data._observed import Observed, first, read_columns
from verosim._data._tables import Floats
from verosim._fits._fitting import ModelFit, known_law
from verosim._models._expression import number

if TYPE_CHECKING:
    from concurrent.futures import Executor

LEAST_TARGET = 1e-13


def trusts_data(trust: str) -> bool:
    return choice("trust", trust, ("data", "model")) == "data"


class Sorted(NamedTuple):
    """Rows that were put to a rule: how many it accepted, how many had every value, and how many in all."""

    observed: Observed
    accepted: int
    complete: int
    rows: int


class Classifier(Plottable):
    """Accepts a row where log p(row | good) - log p(row | bad) exceeds `cut`.

    `good` and `bad` are fits, or models with nothing free. Fits are cross-validated on their own rows
    when that is first needed, and error rates then answer to those rows as well as to the models.

    A high ratio is no proof of quality, so a row beyond the good class's `guard` tail is rejected whatever
    its ratio. `guard=0` turns that off.

    >>> sorter = vs.Classifier(vs.Normal(10, 1), vs.Normal(12, 0.3))
    >>> sorter.predict([10.0, 12.0, 17.0])
    array([ True, False, False])
    """

    _fields = ("good", "bad", "cut", "guard", "seed")

    def __init__(self, good: Class, bad: Class, cut: float = 0.0, guard: float = 1e-6) -> None:
        self._validation, self._settings = (
            Validation((good, bad)),
            (number(cut, "cut"), number(guard, "guard")),
        )
        # Its guard does not yet allow for the good rows, as that of `_guarded` does.
        self._rule = _core.Rule(known_law(good, "good"), known_law(bad, "bad"), *self._settings)
        self._final: _core.Rule | None = None
        # The seed that tuned the cut, if one did.
        self.seed: int | None = None

    good = property(lambda self: self._validation.classes[GOOD], doc="The good class.")
    bad = property(lambda self: self._validation.classes[BAD], doc="The bad class.")
    cut = property(lambda self: self._settings[0], doc="The log ratio that a row must exceed.")
    guard = property(
        lambda self: self._settings[1], doc="The good class's tail beyond which a row is rejected."
    )

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            Classifier,
            (self.good, self.bad, *self._settings),
            {"seed": self.seed, "_validation": self._validation},
        )

    def _guarded(self, options: Options) -> _core.Rule:
        """The whole rule."""
        if self._final is None:
            rows = self._held_out(GOOD, options) if self.guard else None
            self._final = self._rule if rows is None else self._rule.admitting(rows)
        return self._final

    def _held_out(self, side: int, options: Options) -> _core.HeldOut | None:
        return self._validation.rows(side, self._rule if side == GOOD else self._guarded(options), options)

    def _labelled(self, options: Options, is_wanted: bool = True) -> list[_core.HeldOut | None]:
        """The cross-validated rows of the good class and of the bad."""
        return [self._held_out(side, options) if is_wanted else None for side in (GOOD, BAD)]

    def _read(self, data: Any, rejects: bool) -> tuple[Observed, tuple[int, ...]]:
        columns = read_columns(self._rule.columns, known_law(self.good, "good")[0]._table(data), ndim=None)
        return Observed(columns, drop_missing=rejects), first(columns[0]).shape

    def log_ratio(self, data: Any, *, threads: int | None = None) -> Floats:
        """Each row's log likelihood ratio; -inf for a row that neither class can make.

        >>> vs.Classifier(vs.Normal(0, 1), vs.Normal(2, 1)).log_ratio([0.0, 1.0, 3.0])
        array([ 2.,  0., -4.])
        """
        return self._rule.log_ratio(*self._read(data, False), (threads, None, None))[()]

    def predict(self, data: Any, missing: str = "raise", *, threads: int | None = None) -> NDArray[np.bool_]:
        """True for each row that is accepted. `missing="reject"` rejects a row with a missing or
        infinite value, as a production line needs.

        >>> vs.Classifier(vs.Normal(0, 1), vs.Normal(2, 1)).predict([0.0, None, 3.0], missing="reject")
        array([ True, False, False])
        """
        return self._judge(data, missing, threads)[1][()]

    def _judge(self, data: Any, missing: str, threads: int | None) -> tuple[Observed, NDArray[np.bool_]]:
        """The rows, and whether each is accepted."""
        observed, shape = self._read(data, choice("missing", missing, ("raise", "reject")) == "reject")
        options = (threads, None, None)
        return observed, self._guarded(options).predict(observed, options).reshape(shape)

    def _sort(self, data: Any, what: str, missing: str, threads: int | None) -> Sorted:
        observed, accepted = self._judge(data, missing, threads)
        complete = accepted.size
        if observed.drop_missing:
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
        trust: str = "data",
        threads: int | None = None,
        executor: Executor | None = None,
        progress: Progress = None,
    ) -> Classifier:
        """A copy whose cut keeps one rate's upper bound (one-sided, at `level`) at the target given.

        The cut is the stricter of the model's and the one that the cross-validated rows vouch for. A target
        below what the rows can show is left to the model, unless they contradict it. `trust="model"` asks
        the model alone.

        >>> strict = vs.Classifier(vs.Normal(0, 1), vs.Normal(6, 1)).tuned(beta=1e-6, seed=1)
        >>> round(strict.cut, 1)
        10.5
        """
        if (alpha is None) == (beta is None):
            raise ValueError("give a target for one of alpha and beta; the cut cannot set both")
        name, target = ("beta", beta) if alpha is None else ("alpha", alpha)
        if not LEAST_TARGET <= (rate := number(target, name)) < 1:
            raise ValueError(f"{name} is {target!r}; it must be at least {LEAST_TARGET:g} and below 1")
        key, side, options = resolve_seed(seed), BAD if alpha is None else GOOD, (threads, executor, progress)
        goal, rows = (
            (side == GOOD, rate, level),
            self._held_out(side, options) if trusts_data(trust) else None,
        )
        goodness = None if rows is None or rows.vouches(*goal) else self._validation.goodness(side, options)
        cut = self._guarded(options).tuned_cut(goal, rows, goodness, key, options)
        tuned = Classifier(self.good, self.bad, cut, self.guard)
        tuned.seed, tuned._validation = key, self._validation
        return tuned

    def _report(self) -> Report:
        def source(own: Class) -> str:
            return (
                f"{own.model!r:.300}, fitted to {own.n or 0:,} rows"
                if isinstance(own, ModelFit)
                else f"{own!r:.300}"
            )

        notes = [f"good: {source(self.good)}", f"bad:  {source(self.bad)}"]
        return Report(
            f"Classifier that accepts a log ratio above {self.cut:.6g} (guard {self.guard:g})", notes=notes
        )
