"""`regress`: from a formula and a table to a fit."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from verosim._base._errors import DataError, ModelError
from verosim._base._run import choice
from verosim._core import regression as core
from verosim._data._tables import Table
from verosim._formula._arrays import Grouping, Problem
from verosim._formula._columns import plain
from verosim._formula._design import Coder
from verosim._formula._parse import parse
from verosim._formula._terms import name_of
from verosim._regression._fit import RegressionFit
from verosim._regression._recipe import Recipe


def regress(
    formula: str,
    data: Any,
    family: Literal["gaussian", "binomial", "poisson"] = "gaussian",
    reml: bool = True,
    missing: Literal["raise", "drop"] = "raise",
    *,
    threads: int | None = None,
) -> RegressionFit:
    """Fits a linear, logistic (`family="binomial"`), Poisson or linear multilevel model.

    `formula` is formulaic's, with `offset(...)` terms, `cbind(successes, failures)` as a binomial
    response, and group terms such as `(1 + x | g)`. Those make the model multilevel, and it is then
    fitted by REML unless `reml` is false. `missing="drop"` leaves out each row that has a missing value
    in a column that the formula uses, or for which its code gives NaN.

    A formula may hold Python code, which is run: never take one from a stranger.

    >>> table = {"dose": [1, 2, 3, 4, 5, 6], "gain": [2.9, 5.2, 6.8, 9.1, 11.2, 12.8]}
    >>> fit = vs.regress("gain ~ dose", table)
    >>> round(fit.params["dose"], 3), round(fit.errors["dose"], 3)
    (1.994, 0.051)
    """
    if not isinstance(formula, str):
        raise ModelError(f"formula is a {type(formula).__name__}; it must be text such as 'y ~ x'")
    choice("family", family, ("gaussian", "binomial", "poisson"))
    drop = choice("missing", missing, ("raise", "drop")) == "drop"
    if not isinstance(reml, bool | np.bool_):
        raise ValueError(f"reml is {reml!r}; it must be True or False")
    table = Table(data)
    terms = parse(
        formula, tuple(name for name in table.names if isinstance(name, str)) if "." in formula else ()
    )
    if terms.groups and family != "gaussian":
        raise ModelError(f"family is {family!r}; a formula with group terms needs the gaussian family")
    coder = Coder(table, [*terms.response, *terms.factors()], None, drop)
    try:
        groupings, described = [], []
        for by, designs in coder.group_terms(terms).items():
            levels = coder.groups(by)
            groupings.append(Grouping(name_of(by), levels.codes, len(levels.labels), designs))
            described.append((name_of(by), [term.names for term in designs], plain(levels.labels)))
        response, offset, design = (
            coder.response(terms, family),
            coder.offset(terms),
            coder.design(terms.fixed),
        )
        problem = Problem(family, *response, offset, design, groupings, bool(reml and groupings))
        figures = core.fit(problem, (threads, None, None))
    except DataError as error:
        raise coder.columns.explain(error) from None
    counts = (design.rows, coder.columns.dropped)
    recipe = Recipe(formula, terms, coder.coding, family, problem.reml, design.names, described, *counts)
    return RegressionFit(recipe, figures, problem)
