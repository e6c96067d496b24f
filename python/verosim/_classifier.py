"""Classification by likelihood ratio."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from verosim import _core
from verosim._data import Floats
from verosim._errors import DataError
from verosim._expression import number
from verosim._fitting import ModelFit, known_law
from verosim._model import Law
from verosim._observed import Observed, first, read_columns
from verosim._rates import Rates
from verosim._result import Plottable, Report
from verosim._run import Progress, Seed, choice, resolve_seed

if TYPE_CHECKING:
    from concurrent.futures import Executor

Class: TypeAlias = Law | ModelFit

LEAST_TARGET = 1e-13


class Classifier(Plottable):
    """Accepts a row where log p(row | good) - log p(row | bad) exceeds `cut`.

    `good` and `bad` are fits, or models with nothing free. An infinite ratio is no proof of quality:
    a row is rejected whatever its ratio if it is outside the bad model's support and beyond the good
    model's `guard` tail, or beyond the 1e-14 tail of both.

    >>> sorter = vs.Classifier(vs.Normal(65, 0.7), vs.Uniform(55, 75))
    >>> sorter.predict([65.0, 70.0, 80.0])
    array([ True, False, False])
    """

    _fields = ("good", "bad", "cut", "guard", "seed")

    def __init__(self, good: Class, bad: Class, cut: float = 0.0, guard: float = 1e-6) -> None:
        self._classes, self._settings = (good, bad), (number(cut, "cut"), number(guard, "guard"))
        self._rule = _core.Rule(known_law(good, "good"), known_law(bad, "bad"), *self._settings)
        # The seed that tuned the cut, if one did.
        self.seed: int | None = None

    good = property(lambda self: self._classes[0], doc="The good class.")
    bad = property(lambda self: self._classes[1], doc="The bad class.")
    cut = property(lambda self: self._settings[0], doc="The log ratio that a row must exceed.")
    guard = property(
        lambda self: self._settings[1], doc="The good model's tail beyond which support decides."
    )

    def __reduce__(self) -> tuple[Any, ...]:
        return Classifier, (*self._classes, *self._settings), {"seed": self.seed}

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
        observed, shape = self._read(data, choice("missing", missing, ("raise", "reject")) == "reject")
        return self._rule.predict(observed, (threads, None, None)).reshape(shape)[()]

    def _count(self, data: Any, what: str, missing: str, threads: int | None) -> tuple[int, int]:
        """The rows accepted, and all the rows."""
        accepted = self.predict(data, missing, threads=threads)
        if not accepted.size:
            raise DataError(f"{what} is empty")
        return int(np.count_nonzero(accepted)), accepted.size

    def evaluate(
        self, good_rows: Any, bad_rows: Any, missing: str = "raise", *, threads: int | None = None
    ) -> Rates:
        """The error rates on labelled rows that the fits have not seen.

        >>> vs.Classifier(vs.Normal(0, 1), vs.Normal(2, 1)).evaluate([0, 0.5, 0.2, 3], [2, 4]).alpha.value
        0.25
        """
        kept, good = self._count(good_rows, "good_rows", missing, threads)
        passed, bad = self._count(bad_rows, "bad_rows", missing, threads)
        title = f"Error rates on {good:,} good and {bad:,} bad held-out rows"
        return Rates(_core.Rate.counted(good - kept, good), _core.Rate.counted(passed, bad), title)

    def tuned(
        self,
        alpha: float | None = None,
        beta: float | None = None,
        level: float = 0.95,
        seed: Seed = None,
        *,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: Progress = None,
    ) -> Classifier:
        """A copy whose cut keeps one rate's upper bound (one-sided, at `level`) at the target given.

        >>> strict = vs.Classifier(vs.Normal(0, 1), vs.Normal(6, 1)).tuned(beta=1e-6, seed=1)
        >>> round(strict.cut, 1)
        10.5
        """
        if (alpha is None) == (beta is None):
            raise ValueError("give a target for one of alpha and beta; the cut cannot set both")
        name, target = ("beta", beta) if alpha is None else ("alpha", alpha)
        if not LEAST_TARGET <= (rate := number(target, name)) < 1:
            raise ValueError(f"{name} is {target!r}; it must be at least {LEAST_TARGET:g} and below 1")
        key = resolve_seed(seed)
        cut = self._rule.tuned_cut(name == "alpha", rate, level, key, (threads, executor, progress))
        tuned = Classifier(self.good, self.bad, cut, self.guard)
        tuned.seed = key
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
