"""What a classifier's labelled rows show of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from verosim import _core
from verosim._base._errors import DataError, FitError, ModelError
from verosim._base._run import Options
from verosim._data._observed import Observed, first
from verosim._fits._fitting import ModelFit, fit_observed
from verosim._models._model import ModelSpec

Class: TypeAlias = ModelSpec | ModelFit

GOOD = 0
# Enough to extrapolate their tail.
TOYS = 200
# Goodness of fit reads at most so many values, though always so many rows. Where there are more, the
# counts of errors are the sharper test.
TESTED_VALUES, TESTED_ROWS = 10_000, 200
# A mixture's toys are each searched, so it reads fewer.
MIXTURE_VALUES = 1000
# Toys would take up to a minute with more parameters than this in a mixture, or else for each column.
MIXTURE_PARAMETERS, COLUMN_PARAMETERS = 50, 12


@dataclass
class Validation:
    """Each class's cross-validated rows and goodness of fit, found when first needed. None of it depends
    on the cut, so tuned copies share it. A class's side is its place: the good one, then each kind."""

    classes: tuple[Class, ...]
    # What else decides the scores: the kinds' amounts, and the guard.
    settings: tuple[list[float], float]
    held_out: dict[int, _core.HeldOut | None] = field(default_factory=dict)
    pvalues: dict[int, float | None] = field(default_factory=dict)

    @classmethod
    def of(cls, classes: tuple[Class, ...], amounts: list[float], guard: float) -> Validation:
        """That of `train`, if these are the classes that it made: no other would allow for its choice."""
        known: Validation | None = getattr(classes[GOOD], "_trained", None)
        if (
            known
            and known.settings == (amounts, guard)
            and list(map(id, known.classes)) == list(map(id, classes))
        ):
            return known
        return cls(classes, (amounts, guard))

    def adopt(self, held_out: list[_core.HeldOut]) -> None:
        """Takes the rows that training has cross-validated, and leaves itself where `of` will find it."""
        self.held_out.update(enumerate(held_out))
        vars(self.classes[GOOD])["_trained"] = self

    def _fit(self, side: int) -> ModelFit | None:
        own = self.classes[side]
        return own if isinstance(own, ModelFit) and own._observed is not None else None

    def rows(self, side: int, rule: _core.Rule, options: Options) -> _core.HeldOut | None:
        """`None` for a class that has no rows. For a bad class, `rule` must have its final guard."""
        if side not in self.held_out:
            fit = self._fit(side)
            source = None if fit is None else fit._source("a classifier")
            self.held_out[side] = None if source is None else rule.cross_validate(side, source, options)
        return self.held_out[side]

    def goodness(self, side: int, options: Options) -> float | None:
        """The p-value of the class's fit; `None` if it has no such test."""
        if side not in self.pvalues:
            fit = self._fit(side)
            self.pvalues[side] = None if fit is None else _goodness(fit, options)
        return self.pvalues[side]


def _thinned(observed: Observed, step: int) -> Observed:
    columns, counts, weights, drops = observed[:4]
    return Observed(
        [
            (c[0], c[1][::step].copy(), c[2][::step].copy()) if isinstance(c, tuple) else c[::step].copy()
            for c in columns
        ],
        None if counts is None else counts[::step].copy(),
        None if weights is None else weights[::step].copy(),
        drops,
    )


def _goodness(fit: ModelFit, options: Options) -> float | None:
    observed, (threads, _, _) = fit._source("a classifier").observed, options
    is_mixed, width = _core.Traits(fit._law).has_mixture, len(observed.columns)
    if fit.dof > (MIXTURE_PARAMETERS if is_mixed else COLUMN_PARAMETERS * width):
        return None
    is_binned = any(isinstance(c, tuple) and c[0] == "histogram" for c in observed.columns)
    step = len(first(observed.columns[0])) // max(
        (MIXTURE_VALUES if is_mixed else TESTED_VALUES) // width, TESTED_ROWS
    )
    try:
        if step > 1 and not is_binned:
            fit = fit_observed(fit._law, _thinned(observed, step), None, options=(threads, None, False))
        return fit.goodness(TOYS, seed=0, threads=threads, progress=False)._extrapolated
    except (DataError, FitError, ModelError):
        # Weighted rows have no toys, for one. The counts of errors still speak for them.
        return None
