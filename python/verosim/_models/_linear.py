"""The linear predictor of a formula, as an expression."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from verosim._base._errors import DataError, ModelError
from verosim._core import Formula, ModelSpec
from verosim._data._observed import Censored
from verosim._data._tables import Table
from verosim._formula._arrays import NO_COLUMN
from verosim._formula._design import Coder
from verosim._formula._parse import parse
from verosim._formula._terms import Factor
from verosim._formula._terms import Formula as Terms
from verosim._models._expression import Expression, Param, check_name
from verosim._models._symbolic import Places, SymbolicCoder, lookup

MAX_COEFFICIENTS = 2000


def _terms(formula: str, columns: tuple[str, ...]) -> Terms:
    terms = parse(formula, columns, has_response=False)
    if terms.groups:
        raise ModelError(
            f"linear({formula!r:.200}) has a group term, and only `regress` fits random effects; "
            "write the grouping as a factor, or use Param(by=)"
        )
    return terms


def linear(formula: str, name: str) -> Expression:
    """The linear predictor of a one-sided formula in `regress`'s language.

    Its coefficients are named `name.Intercept`, `name.age`, `name.sex[T.m]` and so on. A fit takes the levels
    of factors, and whatever else the formula learns, from its data.

    >>> model = vs.Model(y=vs.Poisson(np.exp(vs.linear("shift", "rate"))))
    >>> list(vs.fit(model, {"y": [3, 5, 9, 7], "shift": ["day", "day", "night", "night"]}).params)
    ['rate.Intercept', 'rate.shift[T.night]']
    """
    _terms(check_name(formula, "linear's formula"), ("x",))
    return Expression(Formula.linear(formula, check_name(name, "linear's name")))


def _rows(table: Table, names: Iterable[Any]) -> dict[Any, Any]:
    return {name: own.low if isinstance(own := table.raw(name), Censored) else own for name in names}


def _stacked(tables: list[Table]) -> Table:
    """The rows of all, in the columns that they share."""
    import pandas as pd

    shared = [name for name in tables[0].names if all(name in table.names for table in tables)]
    each = [_rows(table, shared) for table in tables]
    return Table(
        {name: pd.concat([pd.Series(rows[name]) for rows in each], ignore_index=True) for name in shared}
    )


def written_out(name: str, formula: str, readers: list[tuple[ModelSpec, Table]], drops: bool) -> Formula:
    """A formula's sum of terms, coded by the rows of all the models that read it, less any that it `drops`.

    A dot stands for the columns that are not modelled.
    """
    table = readers[0][1] if len(readers) == 1 else _stacked([own for _, own in readers])
    modelled = {own for law, _ in readers for own in law._columns[: law._modelled]}
    others = tuple(own for own in table.names if isinstance(own, str) and own not in modelled)
    terms, beside = _terms(formula, others if "." in formula else ()), list[Factor]()
    if drops:
        table = Table(_rows(table, table.names))
        beside = [Factor(own, False) for law, _ in readers for own in law._columns if own in table.names]
    fitted = Coder(table, [*terms.factors(), *beside], None, drops)
    try:
        width = len(fitted.design(terms.fixed).names)
        if width > MAX_COEFFICIENTS:
            raise ModelError(
                f"linear({formula!r:.200}) has {width:,} coefficients; the limit is {MAX_COEFFICIENTS:,}"
            )
        coder = SymbolicCoder(fitted)
        design, offset = coder.design(terms.fixed), coder.offset(terms)
    except DataError as error:
        raise fitted.columns.explain(error) from None
    coefficients = [Param(f"{name}.{own}") for own in design.names]
    total: Any = None
    for values, codes, columns in design.blocks:
        entries = [0.0 if column == NO_COLUMN else coefficients[column] for column in columns]
        term: Any = entries[0] if codes is None else _picked(codes, entries)
        term = term if values is None else term * values
        total = term if total is None else total + term
    parts: list[Any] = [part for part in (total, offset) if part is not None]
    if not parts:
        raise ModelError(f"linear({formula!r:.200}) has no terms")
    whole: Expression = sum(parts[1:], parts[0])
    return whole._formula


def _picked(codes: Any, entries: list[Any]) -> Expression:
    return codes.pick(entries) if isinstance(codes, Places) else lookup(codes, range(len(entries)), entries)
