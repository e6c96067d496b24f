"""Distributions and models: how they are made and combined."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from verosim import _core
from verosim._base._errors import DataError, ModelError
from verosim._base._run import whole
from verosim._core import Definition
from verosim._data._levels import check_known, decode, encode, plain
from verosim._data._observed import Column, Observed, Seen, first, read_columns
from verosim._data._tables import (
    Floats,
    Table,
    floats,
    index_of,
    is_frame,
    is_missing,
    is_table,
    label,
    shared_index,
)
from verosim._models._expression import Argument, Expression, check_name, number, operand, slot
from verosim._models._linear import written_out

MAX_SAMPLE = 2_000_000_000

L = TypeVar("L", bound="ModelSpec")


def make(cls: type[L], definition: Definition) -> L:
    return _core.ModelSpec.__new__(cls, definition)


def _unpickle(cls: type[L], text: str) -> L:
    return make(cls, Definition(text))


def check_law(value: object, what: str) -> ModelSpec:
    if isinstance(value, ModelSpec):
        return value
    hint = f": write {value.__name__}()" if isinstance(value, type) and issubclass(value, ModelSpec) else ""
    raise ModelError(f"{what} is {value!r:.80}; it must be a verosim distribution or Model{hint}")


class ModelSpec(_core.ModelSpec):
    """What distributions and models share. They are immutable."""

    __slots__ = ()

    def fix(self, values: Mapping[str, float]) -> Self:
        """A copy with those parameters fixed: a null hypothesis.

        >>> vs.Normal().fix({"mu": 0})
        Normal(mu=0)
        """
        return make(type(self), self._fixed(named_numbers(values, "fix's argument")))

    def to_dict(self) -> dict[str, Any]:
        """The definition, as `save` writes it.

        >>> vs.Normal().to_dict()["law"]
        {'family': {'name': 'Normal', 'args': [None, None]}}
        """
        return dict(json.loads(self._json()))

    def _table(self, data: Any) -> Any:
        """The data, with the columns of a bare multivariate distribution's 2-D array named."""
        if self._modelled == 1 or isinstance(data, Table) or is_table(data) or not _core.Traits(self).is_bare:
            return data
        array, width = floats(data, "the data"), self._modelled
        if array.ndim not in (1, 2) or array.shape[-1] != width:
            raise DataError(f"the data has shape {array.shape}; it must have {width} columns")
        return dict(zip(self._columns, array.T, strict=False))

    def _written_out(self, data: Any, drops: bool = False) -> Self:
        """With each `linear` coded as these data have it. It `drops` the rows that have a gap."""
        if not (formulas := self._is_pending and self._formulas()):
            return self
        written = [
            (*own, written_out(*own, self._readers(own, data), drops)) for own in dict.fromkeys(formulas)
        ]
        return make(type(self), self._with_formulas(written))

    def _readers(self, formula: tuple[str, str], data: Any) -> list[tuple[_core.ModelSpec, Table]]:
        """The models in it that hold a formula, each with its table."""
        return [(self, data if isinstance(data, Table) else Table(data))]

    def _expanded(self, data: Any) -> Self:
        """With the parameters that await data listed, as far as this table has their columns."""
        if not self._is_pending:
            return self
        law = self._written_out(data)
        return make(type(self), law._learning(law._seen(data)))

    def _seen(self, data: Any) -> Seen:
        """The levels in those of its categorical columns that a table has."""
        table = Table(data)
        names = [
            name
            for c, name in enumerate(self._columns)
            if self._levels(c) is not None and name in table.names
        ]
        return {name: encode(table.raw(name), label(name))[1] for name in names}

    def _read(
        self, names: Sequence[str], data: Any, ndim: int | None, checks: bool = True
    ) -> tuple[list[Column], Seen]:
        """Some of its columns, and the levels in them. It `checks` that a covariate has none that is new."""
        seen: Seen = {}
        columns = read_columns(names, data, ndim, self, seen)
        for name, levels in seen.items() if checks else ():
            if (place := self._columns.index(name)) >= self._modelled and (known := self._levels(place)):
                check_known(first(columns[names.index(name)]), levels, known, label(name))
        return columns, seen

    def _observe(self, data: Any, drops: bool = False) -> Observed:
        names = self._columns
        if type(data) is np.ndarray and data.ndim == 1 and not names[0] and not self._has_levels:
            return Observed([floats(data, "the data")])
        source = self._table(data)
        if names[0] and not isinstance(source, Table):
            source = Table(source)
        columns, seen = self._read(names, source, 1, not drops)
        # A table, once read, knows the index of its series.
        return Observed(columns, None, None, False, source.index if names[0] else index_of(data), seen)

    def _points(self, data: Any) -> Observed:
        return Observed(self._read(self._columns, self._table(data), None)[0])

    def _knowing(self, observed: Observed) -> Self:
        """With the levels of these data, wherever it has none."""
        return make(type(self), self._learning(observed.levels)) if observed.levels else self

    def _adapted(self, observed: Observed, constraints: Mapping[Any, ModelSpec] | None) -> Self:
        """The law whose likelihood these data and constraints give."""
        own = self._knowing(observed)
        if constraints is None and type(observed.columns[0]) is np.ndarray and len(observed.columns) == 1:
            return own
        if not isinstance(constraints, Mapping | None):
            raise ModelError("constraints must be a dict from parameters' names to distributions")
        laws = [
            (
                [check_name(name, "a name") for name in (key if isinstance(key, tuple) else [key])],
                check_law(law, f"the constraint on {key!r}"),
            )
            for key, law in (constraints or {}).items()
        ]
        definition = _core.adapt(own, observed, laws)
        return own if definition is None else make(type(self), definition)

    def _covariates(self, given: Any, names: Sequence[str] | None = None) -> list[Floats]:
        """All of them, or the named ones, from a table."""
        names = self._columns[self._modelled :] if names is None else names
        if not names or given is None:
            return []
        table = given if isinstance(given, Table) else Table(given)
        coded = [
            name for name in names if self._has_levels and self._levels(self._columns.index(name)) is not None
        ]
        codes = dict(zip(coded, self._read(coded, table, 1)[0], strict=True)) if coded else {}
        return Table({name: codes[name] if name in codes else table.raw(name) for name in names}).floats(
            names
        )

    def _sample_arguments(self, n: Any, given: Any) -> tuple[int, list[Floats]]:
        return whole("n", n, 0, MAX_SAMPLE // self._modelled), self._covariates(given)

    def _sampled(self, table: dict[str, Floats]) -> Any:
        for c, name in enumerate(self._columns if self._has_levels else ()):
            if (levels := self._levels(c)) is not None:
                table[name] = decode(table[name], levels)
        if "" in table:
            return table[""]
        is_bare = _core.Traits(self).is_bare and len(table) == self._modelled
        return np.column_stack(list(table.values())) if is_bare else table

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self._json())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ModelSpec) and self.to_dict()["law"] == other.to_dict()["law"]

    def __hash__(self) -> int:
        return hash(repr(self).replace("-0", "0"))


def named_numbers(values: object, what: str) -> list[tuple[str, float]]:
    if not isinstance(values, Mapping):
        raise ModelError(f"{what} is {values!r:.80}; it must be a dict from parameters' names to numbers")
    return [
        (check_name(name, "a parameter's name"), number(value, repr(name))) for name, value in values.items()
    ]


class Distribution(ModelSpec):
    """The law of a column. An argument is a number (fixed), left out (free) or an expression.

    >>> isinstance(vs.Normal(mu=65), vs.Distribution)
    True
    """

    __slots__ = ()

    @classmethod
    def _of(cls, family: str, /, **args: Argument) -> Self:
        slots = [
            a if a is None or type(a) is float else operand(a, f"{cls.__name__}'s {k}")
            for k, a in args.items()
        ]
        return make(cls, Definition.family(family, slots))

    def truncate(self, low: Argument = None, high: Argument = None) -> Distribution:
        """The distribution inside a window, ends included; None leaves a side open.

        A mixture's weights are shares inside the window. A limit may be a column; the rows then have no
        one window, and the weights are the population's.

        >>> round(vs.Normal(0, 1).truncate(0, None).cdf(1.0), 6)
        0.682689
        """
        return make(Distribution, self._truncated(slot(low, "truncate's low"), slot(high, "truncate's high")))

    def shift(self, by: float | Expression) -> Distribution:
        """The distribution of X + `by`. Its arguments keep their names, and `by` may be fitted.

        A free threshold is estimated by the likelihood's interior maximum. If there is none, as for a
        Weibull shape below 1, the fit raises a `FitError` that says so.

        >>> vs.Weibull().shift(vs.Param("threshold")).free
        ['shape', 'scale', 'threshold']
        """
        return make(Distribution, self._shifted(operand(by, "shift's by")))


class Model(ModelSpec):
    """A joint model of a table's columns, each given those before it.

    >>> vs.Model(diam=vs.Normal(mu=65), weig=vs.Normal()).free
    ['diam.sigma', 'weig.mu', 'weig.sigma']
    >>> vs.Model({"net weight": vs.Gamma(), ("a", "b"): vs.MultivariateNormal()}).free[-1]
    'a:b.corr'
    """

    __slots__ = ()

    def __new__(cls, columns: Mapping[Any, Distribution] | None = None, /, **named: Distribution) -> Self:
        if not isinstance(columns, Mapping | None):
            raise ModelError(f"Model was given {columns!r:.80}; name its column, as in Model(x=Normal())")
        parts = []
        for key, law in [*(columns or {}).items(), *named.items()]:
            names = [
                check_name(name, "a column's name") for name in (key if isinstance(key, tuple) else [key])
            ]
            parts.append((names, check_law(law, f"the entry for {key!r}")))
        return make(cls, Definition.joint(parts))


class Mixture(Distribution):
    """A weighted sum of named components, which may be distributions or Models of the same columns.

    Weights are free unless `weights` gives them, as numbers or expressions; those left out share the
    rest. With `extended=True` each component has a Poisson `yield` in place of a `weight`, and
    `weights` gives yields.

    >>> vs.Mixture(peak=vs.Normal(sigma=1), flat=vs.Uniform(0, 10), extended=True).free
    ['peak.mu', 'peak.yield', 'flat.yield']
    """

    __slots__ = ()

    def __new__(
        cls,
        components: Mapping[str, ModelSpec] | None = None,
        /,
        *,
        weights: Mapping[str, float | Expression] | None = None,
        extended: bool = False,
        **named: ModelSpec,
    ) -> Self:
        if not isinstance(components, Mapping | None) or not isinstance(weights, Mapping | None):
            raise ModelError(
                "a Mixture's components and weights go by name: Mixture(a=..., b=..., weights={'a': 0.3})"
            )
        laws, weights = {**(components or {}), **named}, weights or {}
        for name in weights.keys() - laws.keys():
            raise ModelError(
                f"weights names {name!r}, which is not a component; the components are {list(laws)}"
            )
        parts = [
            (
                check_name(name, "a component's name"),
                check_law(law, repr(name)),
                slot(weights.get(name), "a weight"),
            )
            for name, law in laws.items()
        ]
        return make(cls, Definition.mixture(parts, bool(extended)))


class Density(Distribution):
    """Your own shape. `logpdf` maps a symbolic x to the log of the density, up to a constant.

    It is normalised and sampled numerically. An end of `support` may be None or infinite.

    >>> arch = vs.Density(lambda x: np.log(np.sin(x)), support=(0, np.pi))
    >>> round(arch.cdf(np.pi / 3), 10)
    0.25
    """

    __slots__ = ()

    def __new__(
        cls, logpdf: Callable[[Any], Any], support: tuple[float | None, float | None] = (None, None)
    ) -> Self:
        if not callable(logpdf):
            raise ModelError(f"Density's logpdf is {logpdf!r:.80}; it must be a function of x")
        if not isinstance(support, Sequence | np.ndarray) or len(support) != 2:
            raise ModelError(f"Density's support is {support!r:.80}; it must be a pair (low, high)")
        ends = zip(support, (-np.inf, np.inf), strict=True)
        low, high = (far if end is None else number(end, "an end of Density's support") for end, far in ends)
        shape = operand(logpdf(Expression(_core.Formula.x())), "the value of Density's logpdf")
        return make(cls, Definition.density(shape, low, high))


class Categorical(Distribution):
    """A probability for each level of a column of text, booleans or categories.

    `probs` is a dict by level, of numbers or expressions, or of None for those to fit. Without it, a fit
    takes the levels that its data have.

    >>> vs.fit(vs.Categorical(), ["ok", "dent", "ok", "ok"]).params
    {'p[dent]': 0.25, 'p[ok]': 0.75}
    >>> vs.Categorical({"ok": 0.5, "dent": 0.5}).pmf(["dent", "rust"])
    array([0.5, 0. ])
    """

    __slots__ = ()

    def __new__(cls, probs: Mapping[Any, Argument] | None = None) -> Self:
        # A pandas series, as `value_counts` gives, has items too.
        if probs is not None and not (hasattr(probs, "items") and len(probs)):
            raise ModelError(
                f"Categorical's probs is {probs!r:.80}; it must be a dict from levels to probabilities"
            )
        items = [] if probs is None else list(probs.items())
        if any(is_missing(level) for level, _ in items):
            raise ModelError("a level of Categorical's probs is a missing value; give such rows a name")
        slots = [slot(p, f"the probability of {level!r}") for level, p in items]
        return make(cls, Definition.categorical(plain(level for level, _ in items), slots))


class Asinh(NamedTuple):
    """Johnson's transform asinh((x - centre) / scale), under which a skewed column may be normal.

    Below `low` and above `high` it goes on along its tangent, so that a wild value stays wild.

    >>> skewed = vs.Model({("x",): vs.MultivariateNormal(transforms=[vs.Asinh(0, 0.01)])})
    >>> round(vs.fit(skewed, {"x": [1, 10, 100]}).params["x.sigma"], 2)
    1.88
    """

    centre: float
    scale: float
    low: float = -np.inf
    high: float = np.inf


def _transforms(given: Any) -> list[list[float] | None]:
    if not isinstance(given, Sequence) or not all(isinstance(own, Asinh | None) for own in given):
        raise ModelError(f"transforms is {given!r:.80}; it must list an Asinh or None for each column")
    return [own and [number(x, f"Asinh's {name}") for name, x in own._asdict().items()] for own in given]


class MultivariateNormal(Distribution):
    """A normal law of several columns, which a `Model` names with a tuple.

    `mean` holds a number, an expression or None for each column; `cov` is a matrix of numbers.
    `shrink` takes a share from 0 to 1 off each fitted correlation, so that there may be more columns than
    rows; "auto" takes the share that the rows show to be best. `transforms` has an `Asinh` or None for each
    column; the other arguments are then those of the transformed columns.

    >>> vs.Model({("a", "b"): vs.MultivariateNormal()}).free
    ['a.mu', 'b.mu', 'a.sigma', 'b.sigma', 'a:b.corr']
    """

    __slots__ = ()

    def __new__(
        cls,
        mean: Any = None,
        cov: Any = None,
        *,
        shrink: float | str | None = None,
        transforms: Sequence[Asinh | None] = (),
    ) -> Self:
        is_auto = isinstance(shrink, str)
        if is_auto and shrink != "auto":
            raise ModelError(
                f"MultivariateNormal's shrink is {shrink!r}; it must be 'auto', or lie between 0 and 1"
            )
        share = None if is_auto or shrink is None else number(shrink, "MultivariateNormal's shrink")
        if mean is not None and not hasattr(mean, "__len__"):
            raise ModelError(
                f"MultivariateNormal's mean is {mean!r:.80}; it must have an entry for each column"
            )
        if is_frame(cov):
            shared_index({"cov's rows": cov.index, "its columns": cov.columns, "mean": index_of(mean)})
        means = [slot(value, "MultivariateNormal's mean") for value in ([] if mean is None else mean)]
        try:
            matrix = None if cov is None else floats(cov, "MultivariateNormal's cov")
        except DataError as error:
            raise ModelError(str(error)) from None
        if matrix is not None and matrix.ndim != 2:
            raise ModelError(f"MultivariateNormal's cov has shape {matrix.shape}; it must be a square matrix")
        rows = None if matrix is None else matrix.tolist()
        return make(cls, Definition.multivariate_normal(means, rows, share, is_auto, _transforms(transforms)))
