"""Codes a formula's terms on a table, under formulaic's names and in its order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from verosim._base._errors import DataError, ModelError
from verosim._data._labels import Codes
from verosim._data._tables import Floats, label
from verosim._formula._arrays import NO_COLUMN, Block, Design
from verosim._formula._columns import Levels, cross
from verosim._formula._factors import Categories, Factors, Numbers, Value
from verosim._formula._parse import scopes
from verosim._formula._terms import Factor, Formula, Term, name_of

MAX_COLUMNS = 5000


class Dummies(NamedTuple):
    """A factor's indicator columns: their names, and each level's place among them or -1."""

    names: list[str]
    codes: Codes
    places: list[int]


def _by_row(weights: Floats, codes: Any) -> Any:
    """Each row's level's weight. Codes that are an expression look it up themselves."""
    return weights[codes] if isinstance(codes, np.ndarray) else codes.pick(weights)


def _encode(name: str, value: Value, reduced: bool, is_flag: bool) -> Numbers | Dummies:
    if isinstance(value, Numbers) and is_flag and not reduced:
        return Numbers({f"{name}[False]": 1 - value.columns[name], f"{name}[True]": value.columns[name]})
    if isinstance(value, Numbers):
        return Numbers({k: v for k, v in value.columns.items() if k != value.spare}) if reduced else value
    (codes, labels), contrasts = value
    if reduced and len(labels) < 2:
        raise DataError(f"{label(name)} has the one level {labels[0]!r}; a factor needs two or more")
    if len(labels) > MAX_COLUMNS:
        raise ModelError(
            f"{label(name)} has {len(labels):,} levels and a model may have {MAX_COLUMNS:,} coefficients; "
            f"if they are groups, write (1 | {name})"
        )
    from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

    try:
        contrasts = TreatmentContrasts if contrasts is None else contrasts
        contrasts = contrasts() if isinstance(contrasts, type) else contrasts
        contrasts = contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts)
        fields = contrasts.get_coding_column_names(labels, reduced_rank=reduced)
        layout = contrasts.get_factor_format(labels, reduced_rank=reduced)
        names = [layout.format(name=name, field=part) for part in fields]
        if isinstance(contrasts, TreatmentContrasts):
            places = {part: place for place, part in enumerate(fields)}
            return Dummies(names, codes, [places.get(level, -1) for level in labels])
        matrix = np.asarray(contrasts.get_coding_matrix(labels, reduced_rank=reduced), np.float64)
    except (ValueError, TypeError, IndexError) as error:
        raise ModelError(f"the contrasts of {name} do not fit its levels: {error}") from error
    return Numbers({part: _by_row(weights, codes) for part, weights in zip(names, matrix.T, strict=True)})


def _add_product(design: Design, parts: Sequence[Numbers | Dummies]) -> None:
    """Adds the products of one column of each part. The first part's column changes fastest."""
    if len(parts) == 1 and isinstance(parts[0], Numbers) and len(design.names) < MAX_COLUMNS:
        for name, values in parts[0].columns.items():
            design.blocks.append(Block(values, None, [len(design.names)]))
            design.names.append(name)
        return
    names = [part.names if isinstance(part, Dummies) else list(part.columns) for part in parts]
    if (width := len(design.names) + math.prod(map(len, names))) > MAX_COLUMNS:
        raise ModelError(f"the model has {width:,} coefficients or more; it may have {MAX_COLUMNS:,}")
    codes, columns, stride = None, [len(design.names)], 1
    products: list[tuple[Floats | None, int]] = [(None, 0)]
    for part, own in zip(parts, names, strict=True):
        if isinstance(part, Dummies):
            codes = part.codes if codes is None else codes + part.codes * np.uint32(len(columns))
            columns = [
                -1 if min(c, place) < 0 else c + place * stride for place in part.places for c in columns
            ]
        else:
            with np.errstate(all="ignore"):
                products = [
                    (values if product is None else product * values, start + i * stride)
                    for i, values in enumerate(part.columns.values())
                    for product, start in products
                ]
        stride *= len(own)
    for product, start in products:
        design.blocks.append(Block(product, codes, [NO_COLUMN if c < 0 else c + start for c in columns]))
    design.names.extend(":".join(reversed(own)) or "Intercept" for own in itertools.product(*reversed(names)))


def _sum_of(terms: tuple[Term, ...]) -> str:
    return " + ".join(map(name_of, terms))


def _indicators(flags: dict[Factor, Floats]) -> set[Factor]:
    """The runs of flags of which each row has just one: a factor that its user has coded already."""
    found, run = set[Factor](), list[Factor]()
    total: Floats | float = 0.0
    for factor, values in flags.items():
        run, total = [*run, factor], total + values
        if np.any(total > 1):
            run, total = [factor], values
        if len(run) > 1 and np.all(total == 1):
            found.update(run)
    return found


class Coder(Factors):
    """Makes the parts of a regression from its factors."""

    def _flags(self, terms: tuple[Term, ...], values: dict[Factor, Value]) -> set[Factor]:
        """The booleans that are coded as factors. Beside an intercept, one on its own is a number anyway."""
        if not self._learns:
            names = self.coding.flags.get(_sum_of(terms), ())
            return {factor for factor in values if factor.text in names}
        flags = {f: v.columns[f.text] for f, v in values.items() if isinstance(v, Numbers) and v.is_flag}
        if not flags:
            return set()
        has_intercept = () in terms
        found = {f for term in terms if len(term) > 1 or not has_intercept for f in term if f in flags}
        # A value that no row has gets no column.
        if found := {factor for factor in found if not flags[factor].all()}:
            found -= _indicators(flags)
            self.coding.flags[_sum_of(terms)] = sorted(factor.text for factor in found)
        return found

    def design(self, terms: tuple[Term, ...]) -> Design:
        values = {factor: self.value(factor) for term in terms for factor in term}
        flags = self._flags(terms, values)
        spanning = {f for f, value in values.items() if isinstance(value, Categories) or value.spare}
        design = Design(self.columns.rows, [], [])
        for scope in scopes(terms, frozenset(spanning | flags)):
            _add_product(design, [_encode(f.text, values[f], reduced, f in flags) for f, reduced in scope])
        if len(set(design.names)) < len(design.names):
            repeated = next(name for name in design.names if design.names.count(name) > 1)
            raise ModelError(f"two coefficients would be named {repeated!r}; rename a column or a level")
        return design

    def offset(self, formula: Formula) -> Floats | None:
        total = None
        for factor in formula.offsets:
            value = self.value(factor)
            if not isinstance(value, Numbers) or len(value.columns) != 1:
                raise ModelError(f"{factor.text} must be one column of numbers")
            (values,) = value.columns.values()
            total = values if total is None else total + values
        return total

    def group_terms(self, formula: Formula) -> dict[Term, list[Design]]:
        """The columns of each grouping's terms."""
        spellings: dict[frozenset[Factor], Term] = {}
        found: dict[Term, list[Design]] = {}
        for effects, by, correlated in formula.groups:
            design, terms = (
                self.design(effects),
                found.setdefault(spellings.setdefault(frozenset(by), by), []),
            )
            if repeated := [name for term in terms for name in term.names if name in design.names]:
                raise ModelError(
                    f"two terms give {name_of(by)!r} an effect on {repeated[0]!r}; leave a second intercept "
                    f"out as in (0 + x | {name_of(by)})"
                )
            terms += [design] if correlated else [design.only(j) for j in range(len(design.names))]
        return found

    def groups(self, by: Term) -> Levels:
        return cross([self.levels(factor) for factor in by])

    def response(self, formula: Formula, family: str) -> tuple[str, Floats, Floats | None]:
        """The response's name, its values and any numbers of trials."""
        name, columns = " + ".join(factor.text for factor in formula.response), list[Floats]()
        for value in map(self.value, formula.response):
            if isinstance(value, Numbers):
                columns += value.columns.values()
            elif family == "binomial" and len(value.levels.labels) == 2 and len(formula.response) == 1:
                columns.append(value.levels.codes.astype(np.float64))
            else:
                count, rule = len(value.levels.labels), "numbers, or two levels if the family is binomial"
                raise DataError(
                    f"{label(name)} holds text or categories ({count} levels); a response holds {rule}"
                )
        if len(columns) == 2 and family == "binomial":
            return name, columns[0], columns[0] + columns[1]
        if len(columns) != 1:
            raise ModelError(
                f"the response {name} has {len(columns)} columns; it must have one, or successes and "
                "failures if the family is binomial. Write a sum as I(a + b)"
            )
        return name, columns[0], None
