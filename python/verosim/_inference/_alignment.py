"""Whether fits of different kinds can be compared: of a model, of a function and of a regression."""

from __future__ import annotations

from collections.abc import Sequence

from verosim._base._errors import DataError
from verosim._fits._fit import Fit
from verosim._fits._fitting import ModelFit
from verosim._fits._functions import FunctionFit


def aligned(fits: Sequence[Fit]) -> tuple[Sequence[Fit], list[str]]:
    """What `Fit._aligned` answers."""
    sizes = sorted({each.n for each in fits if each.n})
    if len(sizes) > 1:
        raise DataError(
            f"the fits are of different rows: {sizes[0]} and {sizes[-1]}; fit both to the same rows"
        )
    models = [each for each in fits if isinstance(each, ModelFit)]
    regressions = [each for each in fits if not isinstance(each, ModelFit | FunctionFit)]
    notes = []
    if regressions:
        regressions[0]._aligned(regressions)
    if models:
        models[0]._aligned([*models, *(each._as_model(terms=False) for each in regressions[:1])])
    by_ml = [each._by_ml() for each in fits]
    if any(refit is not each for refit, each in zip(by_ml, fits, strict=True)):
        notes.append("Refitted by ML: a restricted likelihood (REML) cannot be compared with a full one.")
    if any(isinstance(each, FunctionFit) for each in fits):
        notes.append("A function is taken on trust: it must be of the same rows, and keep every constant.")
    return by_ml, notes
