"""A formula once it is read: its factors and terms, as plain data."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias


class Factor(NamedTuple):
    """A column's name, or Python code that computes from columns."""

    text: str
    is_code: bool


# A product of factors. The intercept has none.
Term: TypeAlias = tuple[Factor, ...]


class GroupTerm(NamedTuple):
    """`(effects | by)`, or `(effects || by)` if the effects are not correlated."""

    effects: tuple[Term, ...]
    by: Term
    correlated: bool


class Formula(NamedTuple):
    response: tuple[Factor, ...]
    fixed: tuple[Term, ...]
    offsets: tuple[Factor, ...]
    groups: tuple[GroupTerm, ...]

    def factors(self, effects: bool = True, divisions: bool = True) -> list[Factor]:
        """Those of the right side, with or without what stands before and after the bars."""
        terms = [*self.fixed, self.offsets]
        for group in self.groups:
            terms += [*(group.effects if effects else ()), group.by if divisions else ()]
        return [factor for term in terms for factor in term]


def name_of(term: Term) -> str:
    return ":".join(factor.text for factor in term) or "Intercept"
