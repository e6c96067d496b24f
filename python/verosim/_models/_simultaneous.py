"""Parts with rows of their own, fitted as one likelihood."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, TypeVar

import numpy as np

from verosim import _core
from verosim._base._errors import DataError, ModelError
from verosim._base._run import Seed, resolve_seed
from verosim._core import Definition
from verosim._data._observed import Column, Observed, Seen, first
from verosim._data._tables import Floats, Table
from verosim._models._expression import check_name
from verosim._models._model import Distribution, Model, ModelSpec, check_law, make

T = TypeVar("T")

# Odd, so that each part's seed is another.
SEED_STEP = 0x9E3779B97F4A7C15


@contextlib.contextmanager
def _blaming(part: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"in part {part!r}, {error}") from None


def _rows(observed: Observed) -> int:
    """Those that counts and weights go with, which is none if there is a histogram."""
    is_binned = any(isinstance(own, tuple) and own[0] == "histogram" for own in observed.columns)
    return 0 if is_binned else len(first(observed.columns[0]))


def _size(observed: Observed) -> float:
    if rows := _rows(observed):
        return rows if observed.counts is None else float(observed.counts.sum())
    return max((float(own[1].sum()) for own in observed.columns if isinstance(own, tuple)), default=0)


def _end_to_end(each: Mapping[str, Observed], what: str) -> Floats | None:
    """The counts or the weights of all the parts. Those that have none get ones."""
    if all(getattr(own, what) is None for own in each.values()):
        return None
    factors = []
    for name, own in each.items():
        values, rows = getattr(own, what), _rows(own)
        if values is not None and len(values) != rows:
            raise DataError(f"in part {name!r}, {what} has {len(values)} values, and there are {rows} rows")
        factors.append(np.ones(rows) if values is None else values)
    return np.concatenate(factors)


class Simultaneous(ModelSpec):
    """Named parts, each with its own rows, fitted as one likelihood. The data are a dict by the same names.

    Parts share a `Param` of one name, and a left-out argument is named by its path.

    >>> mass = vs.Param("mass")
    >>> runs = vs.Simultaneous(run1=vs.Normal(mass, 1), run2=vs.Normal(mass, 2))
    >>> round(vs.fit(runs, {"run1": [10.0, 12.0], "run2": [20.0]}).params["mass"], 6)
    12.0
    """

    __slots__ = ()

    def __new__(cls, parts: Mapping[str, ModelSpec] | None = None, /, **named: ModelSpec) -> Self:
        if not isinstance(parts, Mapping | None):
            raise ModelError(f"Simultaneous was given {parts!r:.80}; name each part: Simultaneous(a=...)")
        each = [*(parts or {}).items(), *named.items()]
        laws = [(check_name(name, "a part's name"), check_law(law, f"part {name!r}")) for name, law in each]
        return make(cls, Definition.simultaneous(laws))

    @property
    def parts(self) -> dict[str, Any]:
        """Each part as a model of its own.

        >>> vs.Simultaneous(on=vs.Poisson(7), off=vs.Poisson(3)).parts["off"]
        Poisson(rate=3)
        """
        laws = {name: (make(Distribution, own), own) for name, own, _ in self._channels()}
        return {
            name: law if _core.Traits(law).is_bare else make(Model, own) for name, (law, own) in laws.items()
        }

    def _by_part(self, values: Any, what: str, *, may_lack: bool = False) -> dict[str, Any]:
        """`values` for each part, with None for those that they may lack."""
        names = [name for name, *_ in self._channels()]
        if values is None and may_lack:
            return dict.fromkeys(names)
        error = DataError if what != "n" else ValueError
        if not isinstance(values, Mapping):
            raise error(
                f"{what} is a {type(values).__name__}; it must be a dict by the parts' names, {names}"
            )
        if set(values) - set(names) or not (may_lack or len(values) == len(names)):
            raise error(f"{what} has the names {list(values)}, and the parts are {names}; they must match")
        return {name: values.get(name) for name in names}

    def _beside(self, values: Any, what: str) -> dict[str, Any]:
        """Each part's counts or weights. The name of a column serves for all."""
        if isinstance(values, str):
            return {name: values for name, *_ in self._channels()}
        return self._by_part(values, what, may_lack=True)

    def _each(self, work: Callable[..., T], *arguments: Mapping[str, Any]) -> dict[str, T]:
        """What `work` gives for each part, and that part's entry in each of `arguments`."""
        found = {}
        for name, law in self.parts.items():
            with _blaming(name):
                found[name] = work(law, *(own[name] for own in arguments))
        return found

    def _joined(self, each: Mapping[str, Observed]) -> Observed:
        """The parts' data as the core reads them."""
        columns: dict[int, Column] = {}
        for name, _, places in self._channels():
            if len(each[name].columns) != len(places):
                raise ModelError(f"part {name!r} uses col(); put it in a Model and give it a table")
            columns |= zip(places, each[name].columns, strict=True)
        seen = {
            f"{name}.{column}" if column else name: levels
            for name, own in each.items()
            for column, levels in (own.levels or {}).items()
        }
        return Observed(
            [columns[place] for place in sorted(columns)],
            _end_to_end(each, "counts"),
            _end_to_end(each, "weights"),
            any(own.drop_missing for own in each.values()),
            levels=seen,
        )

    def _split(self, observed: Observed) -> dict[str, Observed]:
        """The inverse of `_joined`."""
        each, start = {}, 0
        for name, _, places in self._channels():
            own = Observed([observed.columns[place] for place in places], drop_missing=observed.drop_missing)
            rows = slice(start, start := start + _rows(own))
            counts, weights = (None if x is None else x[rows] for x in (observed.counts, observed.weights))
            each[name] = own._replace(counts=counts, weights=weights)
        return each

    def _sizes(self, observed: Observed) -> list[float | None]:
        """The observations in each part, with any that are missing."""
        return [_size(own) for own in self._split(observed).values()]

    def _readers(self, formula: tuple[str, str], data: Any) -> list[tuple[_core.ModelSpec, Table]]:
        tables = self._by_part(data, "the data", may_lack=True)
        return [(law, Table(tables[name])) for name, law in self.parts.items() if formula in law._formulas()]

    def _seen(self, data: Any) -> Seen:
        tables = self._by_part(data, "the data", may_lack=True)
        parts = {
            name: law for name, law in self.parts.items() if law._is_pending and tables[name] is not None
        }
        return {
            f"{name}.{column}": levels
            for name, law in parts.items()
            for column, levels in law._seen(tables[name]).items()
        }

    def _observe(self, data: Any, drops: bool = False) -> Observed:
        return self._joined(
            self._each(lambda law, own: law._observe(own, drops), self._by_part(data, "the data"))
        )

    def logpdf(self, x: Any, *, threads: int | None = None) -> Any:
        """That of each part's rows, in a dict by part.

        >>> vs.Simultaneous(a=vs.Exponential(rate=1)).logpdf({"a": [0.5]})
        {'a': array([-0.5])}
        """
        return self._each(lambda law, own: law.logpdf(own, threads=threads), self._by_part(x, "the data"))

    def pdf(self, x: Any, *, threads: int | None = None) -> Any:
        """That of each part's rows, in a dict by part.

        >>> vs.Simultaneous(a=vs.Uniform(0, 2)).pdf({"a": [0.5]})
        {'a': array([0.5])}
        """
        return self._each(lambda law, own: law.pdf(own, threads=threads), self._by_part(x, "the data"))

    pmf = pdf

    def sample(self, n: Any, seed: Seed = None, *, given: Any = None, threads: int | None = None) -> Any:
        """Random rows, in a dict by part. `n` and `given` are dicts by part too.

        >>> vs.Simultaneous(on=vs.Poisson(7), off=vs.Poisson(3)).sample({"on": 1, "off": 4})["off"].shape
        (4,)
        """
        sizes, key = self._by_part(n, "n"), resolve_seed(seed)
        seeds = {name: (key + k * SEED_STEP) % 2**64 for k, name in enumerate(sizes, 1)}
        return self._each(
            lambda law, size, own, table: law.sample(size, own, given=table, threads=threads),
            sizes,
            seeds,
            self._by_part(given, "given", may_lack=True),
        )
