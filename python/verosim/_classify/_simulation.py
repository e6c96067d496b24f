"""A classifier's error rates by simulation, and the purity of what it accepts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, overload

from verosim import _core
from verosim._base._run import Progress, Seed, resolve_seed, whole
from verosim._classify._classifier import Classifier, trusts_data
from verosim._classify._rates import Purity, Rates, Roc
from verosim._classify._validation import GOOD, Class
from verosim._fits._fitting import known_law
from verosim._models._expression import number

if TYPE_CHECKING:
    from concurrent.futures import Executor

Truth = Sequence[Class] | str | None

MAX_DRAWS = 1e13
LEAST_RTOL = 1e-4


def _checked(classifier: object) -> Classifier:
    if not isinstance(classifier, Classifier):
        raise TypeError(f"expected a Classifier, and was given {classifier!r:.80}")
    return classifier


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
    A list of classifiers gives a list.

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
    pair, is_pessimistic = None, isinstance(truth, str) and truth == "pessimistic"
    if isinstance(truth, list | tuple) and len(truth) == 2:
        pair = (known_law(truth[0], "the good truth"), known_law(truth[1], "the bad truth"))
    elif truth is not None and not is_pessimistic:
        raise ValueError(f"truth is {truth!r:.80}; it must be a pair (good, bad), 'pessimistic' or None")
    sorters = [_checked(one) for one in (classifier if isinstance(classifier, Sequence) else [classifier])]
    key, options, counts = (
        resolve_seed(seed),
        (threads, executor, progress),
        trusts_data(trust) and truth is None,
    )
    labelled = [one._labelled(options, counts) for one in sorters]
    rules = [one._guarded(options) for one in sorters]
    drawn = _core.simulate(rules, (draws, precision), pair, is_pessimistic, key, options)
    size = f", from {draws:,} draws a class" if draws else f", to {100 * precision:g}%" if precision else ""
    title, found = f"{'Pessimistic' if is_pessimistic else 'Simulated'} error rates{size}", []
    for one, (good, bad), alpha, beta in zip(sorters, labelled, drawn[::2], drawn[1::2], strict=True):
        rates = alpha.beside(good, one.cut, True), beta.beside(bad, one.cut, False)
        found.append(Rates(rates, title, "data" if any(rate.count() for rate in rates) else "model", key))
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
    missing value say nothing of the bad fraction.

    >>> made = vs.Mixture(good=vs.Normal(0, 1), bad=vs.Normal(4, 1), weights={"bad": 0.1}).sample(1e5, seed=1)
    >>> round(vs.purity(vs.Classifier(vs.Normal(0, 1), vs.Normal(4, 1)), made, seed=1).lower, 3)
    0.997
    """
    _core.reach(level)
    sorter, key, options = _checked(classifier), resolve_seed(seed), (threads, executor, progress)
    counts, made = trusts_data(trust), sorter._sort(production, "production", missing, threads)
    if rates is None:
        rates = simulate(sorter, seed=key, trust=trust, threads=threads, executor=executor, progress=progress)
    elif not isinstance(rates, Rates):
        raise TypeError(
            f"rates is {rates!r:.80}; it must come from simulate or from the classifier's evaluate"
        )
    found = Purity(made.accepted, made.complete, made.rows, rates, level, key)
    if counts:
        good, shares = sorter._held_out(GOOD, options), (1 - found.value, level)
        found._allow_for(sorter._guarded(options).unexplained(made.observed, good, shares, key, options))
    return found
