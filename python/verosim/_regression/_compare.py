"""Whether two regressions can be compared, and how one lies in the other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from verosim._base._errors import DataError, ModelError
from verosim._core import regression as core
from verosim._data._labels import Codes
from verosim._formula._arrays import Design, Problem, beside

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


class _Varying(NamedTuple):
    """One group term: effects that vary between groups, with any covariance among them."""

    grouping: str
    effects: list[str]
    # Each row's group, the number of groups and the effects' columns, unless the fit was loaded.
    rows: tuple[Codes, int, Design] | None


def _varying(fit: RegressionFit, has_rows: bool) -> list[_Varying]:
    if not has_rows or fit._problem is None:
        return [_Varying(name, term, None) for name, effects in fit.random.items() for term in effects._terms]
    groupings = fit._problem.groupings
    return [_Varying(g.name, term.names, (g.codes, g.levels, term)) for g in groupings for term in g.terms]


def _refines(fine: Codes, coarse: Codes) -> bool:
    """Whether rows that share a code in `fine` share one in `coarse`."""
    translation = np.empty(int(fine.max()) + 1, np.uint32)
    translation[fine] = coarse
    return np.array_equal(translation[fine], coarse)


def _spans(outer: Design, inner: Design) -> bool:
    response = np.arange(float(inner.rows))
    return core.is_nested(
        *(Problem("gaussian", "", response, None, None, own, [], False) for own in (inner, outer))
    )


def _pieces(inner: _Varying, outer: list[_Varying]) -> list[_Varying]:
    """`inner`, or the same as a term for each level of a factor that `outer` has effects of.

    `(1 | g:f)` is an effect between the groups `g` for each level of `f`, all of one variance.
    """
    if inner.rows is None:
        return [inner]
    cells, count, design = inner.rows
    for term in outer:
        assert term.rows is not None
        groups, levels, effects = term.rows
        for factor in (block.codes for block in effects.blocks if block.codes is not None):
            if levels < count and _refines(cells, groups) and _refines(cells, factor):
                pairs = groups.astype(np.int64) * (int(factor.max()) + 1) + factor
                if len(np.unique(pairs)) == count:
                    return [
                        inner._replace(rows=(groups, levels, design.where(factor == level)))
                        for level in np.unique(factor)
                    ]
    return [inner]


def _holds(outer: _Varying, inner: _Varying) -> bool:
    """Whether some covariance of `outer` gives what any of `inner` does."""
    if outer.rows is None or inner.rows is None:
        return outer.grouping == inner.grouping and set(inner.effects) <= set(outer.effects)
    (ours, count, effects), (theirs, levels, wider) = inner.rows, outer.rows
    return count == levels and _refines(ours, theirs) and _spans(wider, effects)


def _on_bound(term: _Varying, held: list[_Varying]) -> list[str]:
    """A name for each direction of `term` in which the null, with its terms `held`, does not vary."""
    spanned: list[_Varying] = []
    # An intercept adds no direction to an effect for each level.
    for own in sorted(held, key=lambda own: own.grouping == term.grouping):
        if (
            own.rows is None
            or not spanned
            or not _spans(beside([s.rows[2] for s in spanned if s.rows]), own.rows[2])
        ):
            spanned.append(own)
    count = max(0, len(term.effects) - sum(len(own.effects) for own in spanned))
    named = [effect for effect in term.effects if not any(effect in own.effects for own in held)]
    if len(named) == count:
        return [f"{term.grouping}.{effect}.sd" for effect in named]
    return [f"a variance between the levels of {term.grouping}"] * count


def nesting(null: RegressionFit, alt: RegressionFit) -> tuple[str, str]:
    """What `Fit._nesting` answers. Terms are judged by their columns' span, whatever their names."""
    separate = ("separate", "the models are not nested")
    has_rows = null._problem is not None and alt._problem is not None
    if not _fixed_within(null, alt):
        return separate
    outer = _varying(alt, has_rows)
    held: list[list[_Varying]] = [[] for _ in outer]
    for term in _varying(null, has_rows):
        for piece in [term] if any(_holds(own, term) for own in outer) else _pieces(term, outer):
            home = next((k for k, own in enumerate(outer) if _holds(own, piece)), None)
            if home is None:
                return separate
            held[home].append(piece)
    tested = [name for term, own in zip(outer, held, strict=True) for name in _on_bound(term, own)]
    if len(tested) > 1:
        names = " and ".join(tested) if len(set(tested)) == len(tested) else f"{len(tested)} variances"
        return "irregular", f"{names} are on a bound under the null"
    if null.at_bound and len(alt._variances) > len(null._variances):
        return "irregular", f"{null.at_bound[0]} is on a bound in the null's own fit"
    return ("boundary", tested[0]) if tested else ("regular", "")
