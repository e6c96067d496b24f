"""A classifier's error rates by simulation, and the purity of what it accepts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from verosim import _core
from verosim._base._run import Options, Progress, Seed, resolve_seed, whole
from verosim._classify._classifier import Classifier, Sorted, trusts_data
from verosim._classify._rates import Pair, Purity, Rates, Roc
from verosim._classify._validation import GOOD, Class
from verosim._fits._fitting import known_law
from verosim._models._expression import number

if TYPE_CHECKING:
    from concurrent.futures import Executor

Truth = Sequence[Class | Mapping[Any, Class]] | str | None

MAX_DRAWS = 1e13
LEAST_RTOL = 1e-4


def _checked(classifier: object) -> Classifier:
    if not isinstance(classifier, Classifier):
        raise TypeError(f"expected a Classifier, and was given {classifier!r:.80}")
    return classifier


def _truth(good: Any, bad: Any, sorters: list[Classifier]) -> list[tuple[Any, _core.Estimates | None]]:
    """The good class, then the bad one or each of its kinds."""
    if not isinstance(bad, Mapping):
        return [known_law(good, "the good truth"), known_law(bad, "the bad truth")]
    names = next((one._names[1:] for one in sorters), list(bad))
    if set(names) != set(bad) or any(one._names[1:] != names for one in sorters):
        raise ValueError(f"the truth has the kinds {list(bad)}, and they must be the classifier's: {names}")
    return [
        known_law(good, "the good truth"),
        *(known_law(bad[name], f"the truth of {name!r}") for name in names),
    ]


def _answering(
    sorter: Classifier, drawn: tuple[_core.Rate, _core.Rate | None], counts: bool, options: Options
) -> tuple[Pair, dict[Any, _core.Rate]]:
    """Both rates and those of the kinds, each beside its cross-validated rows if those count."""
    (alpha, beta), (good, bad) = drawn, sorter._labelled(options, counts)
    kinds = {
        sorter._names[side]: rate.beside(
            sorter._held_out(side, options) if counts else None, sorter.cut, False
        )
        for side, rate in enumerate(beta.kinds() if beta else [], 1)
    }
    return (alpha.beside(good, sorter.cut, True), beta and beta.beside(bad, sorter.cut, False)), kinds


@overload
def simulate(
    classifier: Classifier,
    n: float | None = ...,
    rtol: float | None = ...,
    truth: Truth = ...,
    seed: Seed = ...,
    *,
    trust: str = ...,
    threads: int | None = ...,
    executor: Executor | None = ...,
    progress: Progress = ...,
) -> Rates: ...
@overload
def simulate(
    classifier: Sequence[Classifier],
    n: float | None = ...,
    rtol: float | None = ...,
    truth: Truth = ...,
    seed: Seed = ...,
    *,
    trust: str = ...,
    threads: int | None = ...,
    executor: Executor | None = ...,
    progress: Progress = ...,
) -> list[Rates]: ...
def simulate(
    classifier: Classifier | Sequence[Classifier],
    n: float | None = None,
    rtol: float | None = None,
    truth: Truth = None,
    seed: Seed = None,
    *,
    trust: str = "data",
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Rates | list[Rates]:
    """A classifier's error rates, from `n` draws a class or to a relative Monte Carlo error `rtol`.

    With neither, it draws until that error is small beside the whole error; it reaches rates of 1e-12 in
    a fraction of a second. The errors of fitted classes are carried into the rates, and each interval also
    holds that of the cross-validated count. `trust="model"` leaves the counts out.

    `truth` is a `(good, bad)` pair to draw from while the rule stays as it is, or "pessimistic": each
    fitted parameter one error to the side that raises the rate, which is a scenario and not a bound.
    A classifier of one class has a beta only against such a truth. A list of classifiers gives a list.

    >>> rates = vs.simulate(vs.Classifier(vs.Normal(0, 1), vs.Normal(12, 1), guard=0), rtol=0.003, seed=1)
    >>> f"{rates.beta.value:.0e}"
    '1e-09'
    """
    if n is not None and rtol is not None:
        raise ValueError("give n or rtol, not both")
    draws = None if n is None else whole("n", n, 1, MAX_DRAWS)
    precision = None if rtol is None else number(rtol, "rtol")
    if precision is not None and not LEAST_RTOL <= precision < 1:
        raise ValueError(f"rtol is {rtol!r}; it must be at least {LEAST_RTOL:g} and below 1")
    sorters = [_checked(one) for one in (classifier if isinstance(classifier, Sequence) else [classifier])]
    given, is_pessimistic = None, isinstance(truth, str) and truth == "pessimistic"
    if isinstance(truth, list | tuple) and len(truth) == 2:
        given = _truth(truth[0], truth[1], sorters)
    elif truth is not None and not is_pessimistic:
        raise ValueError(f"truth is {truth!r:.80}; it must be a pair (good, bad), 'pessimistic' or None")
    key, options, counts = (
        resolve_seed(seed),
        (threads, executor, progress),
        trusts_data(trust) and truth is None,
    )
    rules = [one._guarded(options) for one in sorters]
    drawn = _core.simulate(rules, (draws, precision), given, is_pessimistic, key, options)
    size = f", from {draws:,} draws a class" if draws else f", to {100 * precision:g}%" if precision else ""
    title, found = f"{'Pessimistic' if is_pessimistic else 'Simulated'} error rates{size}", []
    has_kinds = given is None or isinstance(truth and truth[1], Mapping)
    for one, own in zip(sorters, drawn, strict=True):
        rates, kinds = _answering(one, own, counts, options)
        if has_kinds and rates[1] and not kinds:
            kinds = {one._names[1]: rates[1]}
        trusted = "data" if any(rate and rate.count() for rate in rates) else "model"
        found.append(Rates(rates, title, trusted, key, kinds=kinds))
    return found if isinstance(classifier, Sequence) else found[0]


def roc(
    classifier: Classifier,
    n: float = 1_000_000,
    seed: Seed = None,
    *,
    trust: str = "data",
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Roc:
    """Both error rates at every cut, from one pass over `n` draws a class.

    A class whose cross-validated rows contradict its model gets their curve, unless `trust="model"`.

    >>> curve = vs.roc(vs.Classifier(vs.Normal(0, 1), vs.Normal(2, 1)), 1e6, seed=1)
    >>> round(float(np.interp(0.05, curve.alpha, curve.beta)), 2)
    0.36
    """
    draws, key, options = whole("n", n, 1, MAX_DRAWS), resolve_seed(seed), (threads, executor, progress)
    sorter = _checked(classifier)
    labelled = sorter._labelled(options, trusts_data(trust))
    return Roc(sorter._guarded(options).roc(labelled, draws, key, options), draws, key)


def purity(
    classifier: Classifier,
    production: Any,
    rates: Rates | None = None,
    level: float = 0.95,
    seed: Seed = None,
    *,
    trust: str = "data",
    missing: str = "raise",
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Purity:
    """The share of good items among those accepted from unlabelled `production`, with a lower bound.

    `rates` may be held-out or pessimistic ones; by default they are simulated. The bound allows for
    the errors of both rates and of the share rejected. Unless `trust="model"`, it also counts as bad the
    accepted rows that crowd the good class's outer tails, as a new kind of defect would. Rows with a
    missing value say nothing of the bad fraction. If `missing="ignore"` judges them, the bound takes every
    bad one among them as accepted.

    >>> made = vs.Mixture(good=vs.Normal(0, 1), bad=vs.Normal(4, 1), weights={"bad": 0.1}).sample(1e5, seed=1)
    >>> round(vs.purity(vs.Classifier(vs.Normal(0, 1), vs.Normal(4, 1)), made, seed=1).lower, 3)
    0.997
    """
    _core.reach(level)
    sorter, key, options = _checked(classifier), resolve_seed(seed), (threads, executor, progress)
    # Rates are those of whole rows, so only whole rows can tell the bad fraction.
    counts, for_gaps = trusts_data(trust), "reject" if missing == "ignore" else missing
    made = sorter._sort(production, "production", for_gaps, threads)
    if rates is None:
        sorter._rule.require_bad("purity with no rates= (from evaluate, or simulate with truth=)")
        rates = simulate(sorter, seed=key, trust=trust, threads=threads, executor=executor, progress=progress)
    elif not isinstance(rates, Rates):
        raise TypeError(
            f"rates is {rates!r:.80}; it must come from simulate or from the classifier's evaluate"
        )
    found = Purity(made.accepted, made.complete, made.rows, rates, level, key)
    if counts:
        good, shares = sorter._held_out(GOOD, options), (1 - found.value, level)
        found._allow_for(sorter._guarded(options).unexplained(made.observed, good, shares, key, options))
    if missing == "ignore":
        _count_gaps(found, sorter, production, made, threads)
    return found


def _count_gaps(
    found: Purity, sorter: Classifier, production: Any, whole: Sorted, threads: int | None
) -> None:
    """Adds the rows that were judged in spite of a gap to a purity of the `whole` ones."""
    judged = sorter._sort(production, "production", "ignore", threads)
    rows, accepted = judged.complete - whole.complete, judged.accepted - whole.accepted
    bad = rows * (fraction := found.bad_fraction.value)
    if sorter.shares and 0 < fraction < 1:
        is_added = sorter.predict(production, "ignore") & ~sorter.predict(production, "reject")
        bad = float(np.sum(1 - sorter.probability(production, fraction, "ignore")[is_added]))
    found._add_unrated(rows, accepted, bad)
