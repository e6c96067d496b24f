"""Studies by simulation: data sets that are drawn, fitted and dropped."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from verosim import _core
from verosim._base._errors import DataError
from verosim._base._run import Options, whole
from verosim._data._observed import Observed
from verosim._data._tables import Floats, column, floats, index_of, label, shared_index
from verosim._fits._batch import Fits
from verosim._fits._source import Source
from verosim._models._model import ModelSpec, make

if TYPE_CHECKING:
    from verosim._fits._fitting import ModelFit

MAX_FIGURES = 2_000_000_000

# `fit_observed`, which callers hand in: a fit runs studies, so its module stands above this one.
Fitter: TypeAlias = "Callable[..., ModelFit]"


class Drawn(NamedTuple):
    """Toys, any of which can be drawn again."""

    law: ModelSpec
    design: _core.Design
    seed: int
    fitter: Fitter

    def _draw(self, index: int) -> tuple[ModelSpec, Observed]:
        definition, columns, counts = self.design.draw(self.law, self.seed, index)
        observed = Observed([c[1] if c[0] == "values" else c for c in columns], counts)
        return make(type(self.law), definition), observed

    def observed(self, index: int) -> Observed:
        return self._draw(index)[1]

    def fit(self, index: int, start: Mapping[str, float] | None, sandwich: bool) -> ModelFit:
        return self.fitter(*self._draw(index), start, sandwich=sandwich)

    def sizes(self) -> int:
        return 0

    def is_same(self, other: Any) -> bool:
        return isinstance(other, Drawn) and (other.seed, other.design) == (self.seed, self.design)


def censoring_limits(law: ModelSpec, censor: Any, index: Any) -> list[Floats]:
    """Each modelled column's right-censoring limits: none, one, or one for each row of that pandas index."""
    names = law._columns[: law._modelled]
    if censor is not None and not isinstance(censor, Mapping):
        if len(names) > 1:
            raise DataError("the model has several columns; give censor as a dict from columns to limits")
        censor = {names[0]: censor}
    for name in (censor or {}).keys() - set(names):
        raise DataError(f"censor names {label(name)}, which the model does not draw")
    indices = {f"censor for {label(name or None)}": index_of(own) for name, own in (censor or {}).items()}
    shared_index({"the rows": index} | indices)
    return [column(np.atleast_1d(floats((censor or {}).get(name, []), "censor")), "censor") for name in names]


def design_like(fits: list[Source], censor: Any) -> _core.Design:
    return _core.Design.like(fits, censoring_limits(fits[0].law, censor, fits[0].observed.pandas_index))


class Plan(NamedTuple):
    """How each toy is fitted."""

    law: ModelSpec
    truth: list[float]
    start: Sequence[tuple[str, float]] = ()
    sandwich: bool = False


def plan(fit: Source) -> Plan:
    return Plan(fit.law, list(fit.estimates.figures(fit.law.free)[0].values()), fit.start)


def run_study(drawn: Drawn, plan: Plan, repeats: int, options: Options) -> Fits:
    names = drawn.law.free
    whole("repeats", repeats, 1, MAX_FIGURES // (1 + 2 * len(names)))
    table = _core.toys(drawn.design, plan, repeats, drawn.seed, options)
    known = {name: value for name, value in zip(names, plan.truth, strict=True) if not math.isnan(value)}
    return Fits._of(table, drawn, truth=known, seed=drawn.seed, sandwich=plan.sandwich)


def bootstrap(fit: Source, fitter: Fitter, repeats: int, seed: int, censor: Any, options: Options) -> Fits:
    own = plan(fit)._replace(sandwich=fit.estimates.is_sandwich)
    return run_study(Drawn(fit.law, design_like([fit], censor), seed, fitter), own, repeats, options)
