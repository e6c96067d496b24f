"""Codes a formula's terms on a table, under formulaic's names and in its order."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from verosim._data import Floats, Table, label
from verosim._errors import DataError, ModelError
from verosim._regression import _code
from verosim._regression._arrays import NO_COLUMN, Block, Design
from verosim._regression._columns import Codes, Columns, Levels, as_floats, as_levels, cross, gaps, read
from verosim._regression._formula import Factor, Formula, Term, name_of, scopes

MAX_COLUMNS = 5000
UNSEEN = "which the fit has not seen"

_NUMERIC = ("floating", "integer", "mixed-integer-float", "decimal")


class Coding(NamedTuple):
    """What the fitted rows decided, and new rows must follow. It is plain data."""

    # The columns that each factor read.
    reads: dict[str, list[str]]
    # The levels of each categorical factor.
    levels: dict[str, list[Any]]
    # What transforms such as `center` and `bs` learnt.
    state: dict[str, Any]


class Recipe(NamedTuple):
    """What was fitted, and how rows become its design. It is plain data."""

    text: str
    terms: Formula
    coding: Coding
    family: str
    reml: bool
    names: list[str]
    # Each grouping's name, the names of each of its terms' effects, and its levels.
    groupings: list[tuple[str, list[list[str]], list[Any]]]
    rows: int
    dropped: int


class Numbers(NamedTuple):
    """A factor's columns by name."""

    columns: dict[str, Floats]
    # If the columns add up to one, the name of the one that an intercept displaces.
    spare: str | None = None


class Dummies(NamedTuple):
    """A factor's indicator columns: their names, and each level's place among them or -1."""

    names: list[str]
    codes: Codes
    places: list[int]


class Categories(NamedTuple):
    levels: Levels
    contrasts: Any


def _encode(name: str, value: Numbers | Categories, reduced: bool) -> Numbers | Dummies:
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
    return Numbers({part: weights[codes] for part, weights in zip(names, matrix.T, strict=True)})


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


class Coder:
    """Codes factors on one table. Without a `coding` to follow, it learns one."""

    def __init__(
        self, table: Table, factors: Iterable[Factor], coding: Coding | None, drop: bool = False
    ) -> None:
        self._learns = coding is None
        if coding is None:
            self.coding = Coding({f.text: _code.columns_in(f, table.names) for f in factors}, {}, {})
            reads: Iterable[list[str]] = self.coding.reads.values()
        else:
            self.coding = coding._replace(state=copy.deepcopy(coding.state))
            reads = [coding.reads[f.text] for f in factors]
        remedy = 'remove it, or pass missing="drop"' if self._learns else "remove that row"
        self.columns = Columns(table, itertools.chain.from_iterable(reads), drop, remedy)
        if self._learns and self.columns.rows == 0:
            raise DataError("the data has no usable rows")
        self._values: dict[Factor, Numbers | Categories] = {}

    def _compute(self, factor: Factor) -> Any:
        """The value of code, with `C(name)` holding that column as it was read."""
        import pandas as pd

        given, originals = {}, {}
        for name in self.coding.reads[factor.text]:
            read_as = self.columns.complete(name)
            if isinstance(read_as, Levels):
                values: Any = np.array(read_as.labels, object)[read_as.codes]
            else:
                # Powers of integers would overflow unnoticed.
                numeric = read_as.dtype.kind in "iuf" or pd.api.types.infer_dtype(read_as) in _NUMERIC
                values = as_floats(read_as, label(name)) if numeric else read_as
            given[name] = pd.Series(values).infer_objects()
            originals[id(given[name])] = read_as
        value = _code.evaluate(factor.text, given, self.coding.state)
        if isinstance(value, _code.Categorical):
            data = (
                originals[id(value.data)]
                if id(value.data) in originals
                else self._read(value.data, factor.text, True)
            )
            return value._replace(data=data)
        return value

    def _read(self, values: Any, name: str, as_labels: bool = False) -> Any:
        found = read(getattr(values, "__wrapped__", values), f"the term {name}")
        missing = gaps(found)
        if len(missing) != self.columns.rows:
            raise ModelError(f"the term {name} has {len(missing)} values for {self.columns.rows} rows")
        if missing.any():
            raise DataError(f"the term {name} is not a number at row {missing.argmax()}; it must be finite")
        if as_labels and isinstance(found, np.ndarray) and found.dtype.kind == "f":
            is_whole = np.all((found == np.floor(found)) & (np.abs(found) < 2**53))
            return found.astype(np.int64) if is_whole else found
        return found

    def _categories(self, name: str, values: Any, contrasts: Any = None, order: Any = None) -> Categories:
        levels = as_levels(values, label(name))
        if not self._learns:
            return Categories(levels.under(self.coding.levels.get(name, []), label(name), UNSEEN), contrasts)
        if order is not None:
            levels = levels.under(list(order), label(name), "which is not among its given levels")
        self.coding.levels[name] = levels.labels
        return Categories(levels, contrasts)

    def _evaluate(self, factor: Factor) -> Numbers | Categories:
        name = factor.text
        value = self._compute(factor) if factor.is_code else self.columns.values[name]
        if isinstance(value, _code.Categorical):
            return self._categories(name, *value)
        if factor.is_code:
            from formulaic.utils.cast import as_columns

            about = getattr(value, "__formulaic_metadata__", None)
            if np.ndim(value) == 0 and not isinstance(value, dict):
                value = np.full(self.columns.rows, value)
            if isinstance(parts := as_columns(value) if np.ndim(value) < 3 else value, dict):
                named = {
                    f"{name}[{key}]": part for key, part in parts.items() if not str(key).startswith("__")
                }
                spare = f"{name}[{about.drop_field}]" if about and about.spans_intercept else None
                return Numbers(
                    {k: as_floats(self._read(v, k), f"the term {k}") for k, v in named.items()}, spare
                )
            value = self._read(value, name)
        if isinstance(value, Levels) if self._learns else name in self.coding.levels:
            return self._categories(name, value if factor.is_code else self.columns.complete(name))
        return Numbers({name: as_floats(value, label(name))})

    def value(self, factor: Factor) -> Numbers | Categories:
        if factor not in self._values:
            self._values[factor] = self._evaluate(factor)
        return self._values[factor]

    def design(self, terms: tuple[Term, ...]) -> Design:
        values = {factor: self.value(factor) for term in terms for factor in term}
        spanning = frozenset(f for f, value in values.items() if isinstance(value, Categories) or value.spare)
        design = Design(self.columns.rows, [], [])
        for scope in scopes(terms, spanning):
            _add_product(design, [_encode(factor.text, values[factor], reduced) for factor, reduced in scope])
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

    def _groups_of(self, factor: Factor) -> Levels:
        if not factor.is_code:
            return as_levels(self.columns.complete(factor.text), label(factor.text))
        value = self._compute(factor)
        values = value.data if isinstance(value, _code.Categorical) else self._read(value, factor.text, True)
        return as_levels(values, f"the term {factor.text}")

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
        return cross([self._groups_of(factor) for factor in by])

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
