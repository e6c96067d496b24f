"""The law of the likelihood ratio of fits with sandwich errors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from verosim import _core
from verosim._base._errors import FitError, ModelError
from verosim._base._run import Options
from verosim._data._tables import Floats
from verosim._fits._batch import Fits
from verosim._fits._fit import Fit
from verosim._fits._fitting import ModelFit
from verosim._fits._functions import FunctionFit

# The scale and the degrees of freedom of each chi-squared in an even mixture.
Laws = Sequence[tuple[float, float]]


def batch(
    null: Fits, alt: Fits, statistic: Floats, df: float, on_bound: str | None, options: Options
) -> tuple[Floats, Laws]:
    """Each data set's p-value under its own law, or NaN if it has none; and all those laws together."""
    pvalues, refusal = np.full(len(statistic), np.nan), None
    pooled: list[tuple[float, float]] = []
    for i in np.flatnonzero(null.ok & alt.ok):
        try:
            own = laws(null.fit(int(i)), alt.fit(int(i)), df, on_bound, options)
        except (FitError, ModelError) as error:
            refusal = error
            continue
        pvalues[i] = _core.ratio_pvalues((own, np.empty(0)), statistic[i : i + 1])[0]
        pooled += own
    if not pooled:
        raise refusal or FitError("no data set has both fits, so there is nothing to test")
    return pvalues, pooled


def laws(null: Fit, alt: Fit, df: float, on_bound: str | None, options: Options) -> Laws:
    if any(isinstance(fit, FunctionFit) or fit._spreads() for fit in (null, alt)):
        raise ModelError(
            "a test with sandwich errors needs the scores of independent rows, "
            "which a function or a multilevel model does not give"
        )
    null, alt = null._as_model(), alt._as_model()
    if null._observed is None or alt._observed is None:
        return _from_errors(null, alt, df)
    found = _core.sandwich_laws(null._source("a test"), alt._source("a test"), on_bound, options)
    tested = alt.dof - null.dof
    if tested <= 0:
        raise ModelError("a test of sandwich fits needs an alternative with more free parameters")
    return [(scale, own * df / tested) for scale, own in found]


def _from_errors(null: ModelFit, alt: ModelFit, df: float) -> Laws:
    """A saved fit knows how far the sandwich widens each parameter alone."""
    tested = [i for i, name in enumerate(alt.params) if name not in null.params]
    if len(tested) != 1 or df != 1 or alt.dof != null.dof + 1 or not alt._is_sandwich:
        raise ModelError(
            "this test of sandwich fits needs the data, and a fit is saved without them; fit the models again"
        )
    return [(alt._estimates.inflation[tested[0]], 1.0)]


def notes(laws: Laws) -> list[str]:
    scale, df = laws[0]
    return [f"The errors are sandwich errors, so the law is {scale:.4g} times chi-squared on {df:.4g} df."]


def refuse_toys(reason: str | None) -> NoReturn:
    why = "" if reason is None else f"chi-squared does not hold ({reason}), but "
    raise ModelError(
        f"{why}toys take the model's shape to be right, which sandwich errors do not; "
        'to test by toys, fit with errors="hessian"'
    )
