"""A regression written as a `Model`, so that it can be tested against one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from verosim._data._tables import Floats
from verosim._fits._fitting import ModelFit, fit
from verosim._formula._arrays import Design, Problem
from verosim._models._expression import Param, col
from verosim._models._families import Binomial, Normal, Poisson
from verosim._models._model import Model


def _only_column(design: Design) -> Floats:
    ((values, codes, columns),) = design.blocks
    present = np.ones(design.rows) if codes is None else np.equal(columns, 0)[codes].astype(float)
    return present if values is None else present * values


def model_fit(problem: Problem, coefficients: Mapping[str, float] | None) -> ModelFit:
    """The fit of the fixed terms, from these `coefficients`. With none, only the rows count."""
    terms = coefficients is not None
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
    return fit(Model({problem.response_name: law}), table, coefficients)
