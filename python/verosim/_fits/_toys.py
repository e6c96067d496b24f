"""Studies by simulation: data sets that are drawn, fitted and dropped."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from verosim import _core
from verosim._base._errors import DataError
from verosim._base._run import Options, Progress, Seed, resolve_seed, whole
from verosim._data._observed import Observed
from verosim._data._tables import Floats, Table, column, floats, index_of, label, shared_index
from verosim._fits._batch import Fits
from verosim._fits._fit import MAX_REPEATS
from verosim._fits._fitting import ModelFit, Source, known_law
from verosim._models._model import Law, check_law, make

if TYPE_CHECKING:
    from concurrent.futures import Executor

MAX_FIGURES = 2_000_000_000


class Drawn(NamedTuple):
    """Toys, any of which can be drawn again."""

    law: Law
    design: _core.Design
    seed: int

    def observed(self, index: int) -> Observed:
        _, columns, counts = self.design.draw(self.law, self.seed, index)
        return Observed([c[1] if c[0] == "values" else c for c in columns], counts)

    def law_of(self, index: int) -> Law:
        return make(type(self.law), self.design.draw(self.law, self.seed, index)[0])

    def is_same(self, other: Any) -> bool:
        return isinstance(other, Drawn) and (other.seed, other.design) == (self.seed, self.design)


def _limits(law: Law, censor: Any, index: Any) -> list[Floats]:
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
    return _core.Design.like(fits, _limits(fits[0].law, censor, fits[0].observed.pandas_index))


class Plan(NamedTuple):
    """How each toy is fitted."""

    law: Law
    truth: list[float]
    start: Sequence[tuple[str, float]] = ()
    sandwich: bool = False


def plan(fit: Source) -> Plan:
    return Plan(fit.law, list(fit.estimates.figures(fit.law.free)[0].values()), fit.start)


def _study(drawn: Drawn, plan: Plan, repeats: int, options: Options) -> Fits:
    names = drawn.law.free
    whole("repeats", repeats, 1, MAX_FIGURES // (1 + 2 * len(names)))
    table = _core.toys(drawn.design, plan, repeats, drawn.seed, options)
    known = {name: value for name, value in zip(names, plan.truth, strict=True) if not math.isnan(value)}
    return Fits._of(table, drawn, truth=known, seed=drawn.seed, sandwich=plan.sandwich)


def bootstrap(fit: Source, repeats: int, seed: int, censor: Any, options: Options) -> Fits:
    own = plan(fit)._replace(sandwich=fit.estimates.is_sandwich)
    return _study(Drawn(fit.law, design_like([fit], censor), seed), own, repeats, options)


def null_statistics(
    null: Source, alt: Source, count: int, seed: int, censor: Any, options: Options
) -> Floats:
    # Where the alternative found its peaks in the data, or was told to look, says nothing of the toys.
    searching = Plan(alt.law, [] if _core.Traits(alt.law).has_mixture else plan(alt).truth)
    return _core.toy_ratios(design_like([null, alt], censor), plan(null), searching, count, seed, options)


def toys(
    truth: Law | ModelFit,
    n: int | None,
    repeats: int,
    model: Law | None = None,
    given: Any = None,
    censor: Any = None,
    seed: Seed = None,
    *,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Fits:
    """Fits `model` to `repeats` data sets of `n` rows drawn from `truth`.

    By default the model is a fit's own, or else the truth with its numbers left out. `given` is a table
    of covariates. `censor` holds right-censoring limits: a number, one for each row, or a dict of
    those by column. An extended mixture draws its own number of rows, so `n` may then be None. One
    seed gives the same data sets whatever model is fitted. A fit's constraints are measured afresh in
    each toy, and go with any model.

    >>> study = vs.toys(vs.Weibull(2, 100), n=80, repeats=2000, censor=120, seed=1)
    >>> round(float(study.pulls["shape"].std()), 1)
    1.0
    """
    law, estimates = known_law(truth, "the truth")
    start = truth._start if model is None and isinstance(truth, ModelFit) else ()
    if model is None:
        model = law if isinstance(truth, ModelFit) else make(type(law), _core.freed(law))
    names = [name for own in (law, check_law(model, "the model")) for name in own._columns[own._modelled :]]
    names = [name for name in dict.fromkeys(names) if name not in law._columns[: law._modelled]]
    rows, count = None if n is None else whole("n", n, 1, 1e15), whole("repeats", repeats, 1, MAX_REPEATS)
    if (
        isinstance(truth, ModelFit)
        and given is None
        and truth._observed is not None
        and rows in (None, truth.n)
    ):
        design = design_like([truth._source("toys")], censor)
    else:
        if isinstance(truth, ModelFit) and censor is None and truth._is_incomplete():
            raise DataError(
                "the fit's censoring or bins suit only its own n; pass that n, or use fit.model as the truth"
            )
        table = Table({} if given is None else given)
        covariates = [] if given is None else list(zip(names, table.floats(names), strict=True))
        design = _core.Design.of(law, estimates, rows, covariates, _limits(law, censor, table.index))
    model = make(type(model), design.adapt(model))
    drawn = Drawn(model, design, resolve_seed(seed))
    return _study(drawn, Plan(model, design.true_values(model), start), count, (threads, executor, progress))
