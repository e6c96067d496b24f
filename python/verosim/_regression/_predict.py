"""A fit's predictions for new rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from verosim._base._errors import DataError, ModelError
from verosim._base._run import choice
from verosim._core import regression as core
from verosim._data._tables import Floats, Table, label
from verosim._formula._arrays import beside
from verosim._formula._code import check_plain
from verosim._formula._design import Coder
from verosim._formula._factors import UNSEEN
from verosim._formula._terms import name_of
from verosim._regression._parts import Prediction
from verosim._regression._recipe import covariance_root

if TYPE_CHECKING:
    from verosim._regression._fit import RegressionFit


def predict(
    fit: RegressionFit, data: Any, interval: str | None, level: float, groups: bool
) -> Floats | Prediction:
    if interval is not None:
        choice("interval", interval, ("confidence", "prediction"))
        if interval == "prediction" and fit.family != "gaussian":
            raise ModelError(f"a {fit.family} fit has no prediction interval; ask for 'confidence'")
        if fit.random and groups:
            raise ModelError("a multilevel fit's intervals are for a new group; pass groups=False")
    terms, varies = fit._recipe.terms, interval == "prediction"
    factors, coding = terms.factors(groups or varies, groups), fit._recipe.coding
    if fit._problem is None:
        for factor in factors:
            check_plain(factor, coding)
    coder = Coder(Table(data), factors, coding)
    try:
        design = coder.design(terms.fixed)
        figures = fit._figures
        parts, uncertain = [(design, np.array(figures["coefficients"]))], [design]
        varying = coder.group_terms(terms) if groups or varies else {}
        for (by, designs), effects in zip(varying.items(), fit.random.values(), strict=False):
            if groups:
                rule = f"{UNSEEN}; pass groups=False to predict for a new group"
                codes = (
                    coder.groups(by).under(effects.levels, label(name_of(by)), rule, coding.is_format_1).codes
                )
                parts.append((beside(designs).by_level(codes, len(effects.levels)), effects._effects))
            else:
                uncertain.append(beside(designs))
        band = None
        if interval:
            roots = [covariance_root(figures), *(effects._root for effects in fit.random.values())]
            df, satterthwaite = fit._residual_df, figures.get("satterthwaite")
            band = level, uncertain, varies, (figures["sigma"], roots), df, satterthwaite
        found = core.predict(fit.family, parts, coder.offset(terms), band, (None, None, None))
    except DataError as error:
        raise coder.columns.explain(error) from None
    return found[0] if interval is None else Prediction(found[0], found[1], found[2], interval, level)
