"""Whether two regressions can be compared, and how one lies in the other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from verosim._core import regression as core
from verosim._errors import DataError, ModelError

if TYPE_CHECKING:
    from verosim._regression._fit import RegressionFit


def _same_fixed_terms(a: RegressionFit, b: RegressionFit) -> bool:
    return a.params.keys() == b.params.keys() and _fixed_within(a, b)


def why_refit(fits: Sequence[RegressionFit]) -> str:
    """Why restricted likelihoods will not do, if they will not. It refuses fits of different rows."""
    first = fits[0]
    for fit in fits[1:]:
        if fit.family != first.family:
            raise ModelError(f"the fits are of different families, {first.family} and {fit.family}")
        if fit.n != first.n:
            raise DataError(
                f"the fits are of different rows: {first.n} and {fit.n}; fit both to the same rows"
            )
        if fit._figures["fingerprint"] != first._figures["fingerprint"]:
            raise DataError(f"the fits are of different rows: both have {fit.n}, but their responses differ")
    if not any(fit.reml for fit in fits):
        return ""
    if not all(fit.reml for fit in fits):
        return "a restricted likelihood (REML) cannot be compared with a full one"
    return (
        ""
        if all(_same_fixed_terms(first, fit) for fit in fits[1:])
        else "REML cannot compare different fixed effects"
    )


def _fixed_within(null: RegressionFit, alt: RegressionFit) -> bool:
    if null._problem is None or alt._problem is None:
        same_offsets = set(null._recipe.terms.offsets) == set(alt._recipe.terms.offsets)
        return same_offsets and null.params.keys() <= alt.params.keys()
    inner, outer = (fit._source("a test")._replace(groupings=[]) for fit in (null, alt))
    return core.is_nested(inner, outer)


def _counterpart(null: RegressionFit, g: int, alt: RegressionFit) -> str | None:
    """The grouping of `alt` that divides the rows as grouping `g` of `null` does."""
    if null._problem is None or alt._problem is None:
        return name if (name := list(null.random)[g]) in alt.random else None
    ours = null._problem.groupings[g]
    for theirs in alt._problem.groupings:
        if theirs.levels == ours.levels:
            translation = np.empty(ours.levels, np.uint32)
            translation[ours.codes] = theirs.codes
            if np.array_equal(translation[ours.codes], theirs.codes):
                return theirs.name
    return None


def nesting(null: RegressionFit, alt: RegressionFit) -> tuple[str, str]:
    """What `Fit._nesting` answers."""
    separate = ("separate", "the models are not nested")
    tested = {f"{name}.{effect}.sd": None for name, effects in alt.random.items() for effect in effects.sd}
    for g, effects in enumerate(null.random.values()):
        name = _counterpart(null, g, alt)
        wider = [] if name is None else alt.random[name]._terms
        if not all(any(set(term) <= set(other) for other in wider) for term in effects._terms):
            return separate
        for effect in effects.sd:
            tested.pop(f"{name}.{effect}.sd", None)
    if not _fixed_within(null, alt):
        return separate
    if len(tested) > 1:
        return "irregular", f"{' and '.join(tested)} are on a bound under the null"
    if null.at_bound and len(alt._variances) > len(null._variances):
        return "irregular", f"{null.at_bound[0]} is on a bound in the null's own fit"
    return ("boundary", next(iter(tested))) if tested else ("regular", "")
