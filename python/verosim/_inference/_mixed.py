"""Tests between fits of different kinds: of a model, of a function and of a regression."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from verosim._base._errors import DataError, ModelError
from verosim._base._run import Options
from verosim._data._tables import Floats
from verosim._fits._fit import Fit
from verosim._fits._fitting import ModelFit
from verosim._fits._functions import FunctionFit

SEPARATE = ("separate", "the models are not nested")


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


def nesting(null: Fit, alt: Fit, options: Options) -> tuple[str, str]:
    """What `Fit._nesting` answers."""
    if isinstance(alt, FunctionFit):
        return alt._nesting(null, options)  # type: ignore[arg-type]
    if isinstance(null, FunctionFit):
        if alt.dof <= null.dof or alt.loglik < null.loglik - 1e-6:
            return SEPARATE
        inner = ("irregular", f"the null's {null.at_bound[0]!r} is on a bound") if null.at_bound else None
        kind, reason = inner or ("regular", "")
    else:
        kind, reason = SEPARATE if null._spreads() else alt._as_model()._nesting(null._as_model(), options)
    # With every spread between groups at 0, a multilevel model is its fixed part.
    on_bound = [reason] * (kind == "boundary") + alt._spreads()
    if kind not in ("regular", "boundary") or not on_bound:
        return kind, reason
    several = ("irregular", f"{' and '.join(on_bound)} are on a bound under the null")
    return several if len(on_bound) > 1 else ("boundary", on_bound[0])


def null_statistics(null: Fit, alt: Fit, toys: int, seed: int, censor: Any, options: Options) -> Floats:
    """What `Fit._null_statistics` answers."""
    for each in (null, alt):
        if isinstance(each, FunctionFit):
            each._refuse_sampling("lr_test by toys")
        if each._spreads():
            raise ModelError("toys of a multilevel model need both fits to be from regress")
    return alt._as_model()._null_statistics(null._as_model(), toys, seed, censor, options)
