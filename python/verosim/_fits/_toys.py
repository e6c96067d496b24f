"""`toys`: a study of a model whose truth is known."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from verosim import _core
from verosim._base._errors import DataError
from verosim._base._run import Progress, Seed, resolve_seed, whole
from verosim._data._observed import Observed, first
from verosim._data._tables import Floats, Table
from verosim._fits._batch import Fits
from verosim._fits._fit import MAX_REPEATS
from verosim._fits._fitting import ModelFit, fit_observed, known_law
from verosim._fits._study import Drawn, Plan, censoring_limits, design_like, run_study
from verosim._models._model import ModelSpec, check_law, make
from verosim._models._simultaneous import Simultaneous

if TYPE_CHECKING:
    from concurrent.futures import Executor


def _sizes(fit: ModelFit, observed: Observed) -> list[float | None]:
    """The observations in each part of a fit."""
    return fit._law._sizes(observed) if isinstance(fit._law, Simultaneous) else [fit.n]


def _covariates(laws: list[ModelSpec], names: list[str], given: Any) -> tuple[list[tuple[str, Floats]], Any]:
    """The named columns of `given`, and their pandas index. A `Simultaneous` has a table for each part."""
    if not isinstance(laws[0], Simultaneous):
        table = Table(given)
        readers = {name: law for law in reversed(laws) for name in law._columns}
        return [(name, readers[name]._covariates(table, [name])[0]) for name in names], table.index
    covariates: list[tuple[str, Floats]] = []
    for part, rows in laws[0]._by_part(given, "given", may_lack=True).items():
        if own := [
            name.partition(".")[2] for name in names if rows is not None and name.startswith(f"{part}.")
        ]:
            parts = [law.parts[part] for law in laws if isinstance(law, Simultaneous)]
            covariates += [(f"{part}.{name}", column) for name, column in _covariates(parts, own, rows)[0]]
    return covariates, None


def _rows_of(law: ModelSpec, observed: Observed) -> Any:
    """A fit's table, with levels in place of their codes; or such a table for each part."""
    if isinstance(law, Simultaneous):
        return law._each(_rows_of, law._split(observed))
    return law._sampled(dict(zip(law._columns, map(first, observed.columns), strict=True)))


def toys(
    truth: ModelSpec | ModelFit,
    n: int | Mapping[str, int | None] | None,
    repeats: int,
    model: ModelSpec | None = None,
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
    each toy, and go with any model. For a `Simultaneous`, `n` and `given` are dicts by part.

    >>> study = vs.toys(vs.Weibull(2, 100), n=80, repeats=2000, censor=120, seed=1)
    >>> round(float(study.pulls["shape"].std()), 1)
    1.0
    """
    law, estimates = known_law(truth, "the truth")
    law = law if given is None else law._expanded(given)
    start = truth._start if model is None and isinstance(truth, ModelFit) else ()
    if model is None:
        model = law if isinstance(truth, ModelFit) else make(type(law), _core.freed(law))
    if check_law(model, "the model")._is_pending and given is not None:
        model = model._expanded(given)
    elif model._is_pending and isinstance(truth, ModelFit):
        model = model._expanded(_rows_of(law, truth._source("toys").observed))
    names = [name for own in (law, model) for name in own._columns[own._modelled :]]
    names = [name for name in dict.fromkeys(names) if name not in law._columns[: law._modelled]]
    sizes = law._by_part(n, "n", may_lack=True).values() if isinstance(law, Simultaneous) else [n]
    rows = [None if size is None else whole("n", size, 1, 1e15) for size in sizes]
    count = whole("repeats", repeats, 1, MAX_REPEATS)
    if (
        isinstance(truth, ModelFit)
        and given is None
        and truth._observed is not None
        and all(size in (None, own) for size, own in zip(rows, _sizes(truth, truth._observed), strict=True))
    ):
        design = design_like([truth._source("toys")], censor)
    else:
        if isinstance(truth, ModelFit) and censor is None and truth._is_incomplete():
            raise DataError(
                "the fit's censoring or bins suit only its own n; pass that n, or use fit.model as the truth"
            )
        covariates, index = ([], None) if given is None else _covariates([law, model], names, given)
        design = _core.Design.of(law, estimates, rows, covariates, censoring_limits(law, censor, index))
    model = make(type(model), design.adapt(model))
    drawn = Drawn(model, design, resolve_seed(seed), fit_observed)
    return run_study(
        drawn, Plan(model, design.true_values(model), start), count, (threads, executor, progress)
    )
