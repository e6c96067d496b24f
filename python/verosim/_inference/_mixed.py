"""Tests between fits of different kinds: of a model, of a function and of a regression."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from verosim._base._errors import DataError, ModelError
from verosim._base._run import Options
from verosim._data._tables import Floats
from verosim._fits._fit import Fit
from verosim._fits._fitting import ModelFit, fit
from verosim._fits._functions import FunctionFit
from verosim._formula._arrays import Design
from verosim._models._expression import Param, col
from verosim._models._families import Binomial, Normal, Poisson
from verosim._models._model import Model
from verosim._regression._fit import RegressionFit

SEPARATE = ("separate", "the models are not nested")


def _only_column(design: Design) -> Floats:
    ((values, codes, columns),) = design.blocks
    present = np.ones(design.rows) if codes is None else np.equal(columns, 0)[codes].astype(float)
    return present if values is None else present * values


def as_model(source: Fit, *, terms: bool = True) -> ModelFit:
    """A regression without its groups, as the fit of a `Model`. Without `terms`, only its rows count."""
    if not isinstance(source, RegressionFit):
        assert isinstance(source, ModelFit)
        return source
    problem = source._source("a test against the fit of a model")
    table, design = {problem.response_name: problem.response}, problem.design
    predictor: Any = 0.0
    if terms and problem.offset is not None:
        table["(offset)"], predictor = problem.offset, col("(offset)")
    for j, name in enumerate(design.names if terms else []):
        table[name] = _only_column(design.only(j))
        predictor = predictor + Param(name) * col(name)
    if problem.family == "binomial":
        table["(trials)"] = np.ones(design.rows) if problem.trials is None else problem.trials
        law: Any = Binomial(col("(trials)"), 1 / (1 + np.exp(-predictor)))
    else:
        law = Normal(predictor) if problem.family == "gaussian" else Poisson(np.exp(predictor))
    return fit(Model({problem.response_name: law}), table, source.params if terms else None)


def aligned(fits: Sequence[Fit]) -> tuple[Sequence[Fit], list[str]]:
    """What `Fit._aligned` answers."""
    sizes = sorted({each.n for each in fits if each.n})
    if len(sizes) > 1:
        raise DataError(
            f"the fits are of different rows: {sizes[0]} and {sizes[-1]}; fit both to the same rows"
        )
    regressions = [each for each in fits if isinstance(each, RegressionFit)]
    models = [each for each in fits if isinstance(each, ModelFit)]
    notes = []
    if regressions:
        regressions[0]._aligned(regressions)
    if models:
        models[0]._aligned([*models, *(as_model(each, terms=False) for each in regressions[:1])])
    if any(each.reml for each in regressions):
        notes.append("Refitted by ML: a restricted likelihood (REML) cannot be compared with a full one.")
    if any(isinstance(each, FunctionFit) for each in fits):
        notes.append("A function is taken on trust: it must be of the same rows, and keep every constant.")
    return [each._by_ml() if isinstance(each, RegressionFit) else each for each in fits], notes


def _spreads(source: Fit) -> list[str]:
    groupings = source.random if isinstance(source, RegressionFit) else {}
    return [f"{name}.{effect}.sd" for name, effects in groupings.items() for effect in effects.sd]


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
        kind, reason = SEPARATE if _spreads(null) else as_model(alt)._nesting(as_model(null), options)
    # With every spread between groups at 0, a multilevel model is its fixed part.
    on_bound = [reason] * (kind == "boundary") + _spreads(alt)
    if kind not in ("regular", "boundary") or not on_bound:
        return kind, reason
    several = ("irregular", f"{' and '.join(on_bound)} are on a bound under the null")
    return several if len(on_bound) > 1 else ("boundary", on_bound[0])


def null_statistics(null: Fit, alt: Fit, toys: int, seed: int, censor: Any, options: Options) -> Floats:
    """What `Fit._null_statistics` answers."""
    for each in (null, alt):
        if isinstance(each, FunctionFit):
            each._refuse_sampling("lr_test by toys")
        if _spreads(each):
            raise ModelError("toys of a multilevel model need both fits to be from regress")
    return as_model(alt)._null_statistics(as_model(null), toys, seed, censor, options)
