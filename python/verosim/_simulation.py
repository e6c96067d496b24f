"""A classifier's error rates by simulation, and the purity of what it accepts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, overload

from verosim import _core
from verosim._classifier import Class, Classifier
from verosim._expression import number
from verosim._fitting import known_law
from verosim._rates import Purity, Rates, Roc
from verosim._run import Progress, Seed, resolve_seed, whole

if TYPE_CHECKING:
    from concurrent.futures import Executor

Truth = Sequence[Class] | str | None

MAX_DRAWS = 1e13
LEAST_RTOL = 1e-4
DEFAULT_RTOL = 0.01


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
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Rates | list[Rates]:
    """A classifier's error rates, from `n` draws a class or to a relative Monte Carlo error `rtol`.

    With neither, `rtol` is 0.01; it reaches rates of 1e-12 in a fraction of a second. The errors of
    fitted classes are carried into the rates. `truth` is a `(good, bad)` pair to draw from while the
    rule stays as it is, or "pessimistic": each fitted parameter one error to the side that raises the
    rate, which is a scenario and not a bound. A list of classifiers gives a list.

    >>> rates = vs.simulate(vs.Classifier(vs.Normal(0, 1), vs.Normal(12, 1)), rtol=0.003, seed=1)
    >>> f"{rates.beta.value:.0e}"
    '1e-09'
    """
    if n is not None and rtol is not None:
        raise ValueError("give n or rtol, not both")
    draws = None if n is None else whole("n", n, 1, MAX_DRAWS)
    precision = DEFAULT_RTOL if rtol is None else number(rtol, "rtol")
    if not LEAST_RTOL <= precision < 1:
        raise ValueError(f"rtol is {rtol!r}; it must be at least {LEAST_RTOL:g} and below 1")
    pair, is_pessimistic = None, isinstance(truth, str) and truth == "pessimistic"
    if isinstance(truth, list | tuple) and len(truth) == 2:
        pair = (known_law(truth[0], "the good truth"), known_law(truth[1], "the bad truth"))
    elif truth is not None and not is_pessimistic:
        raise ValueError(f"truth is {truth!r:.80}; it must be a pair (good, bad), 'pessimistic' or None")
    is_list, key = isinstance(classifier, Sequence), resolve_seed(seed)
    rules = [
        _checked(one)._rule for one in (classifier if isinstance(classifier, Sequence) else [classifier])
    ]
    rates = _core.simulate(
        rules, (draws, precision), pair, is_pessimistic, key, (threads, executor, progress)
    )
    size = f"to {100 * precision:g}%" if draws is None else f"from {draws:,} draws a class"
    title = f"{'Pessimistic' if is_pessimistic else 'Simulated'} error rates, {size}"
    found = [Rates(alpha, beta, title, key) for alpha, beta in zip(rates[::2], rates[1::2], strict=True)]
    return found if is_list else found[0]


def roc(
    classifier: Classifier,
    n: float = 1_000_000,
    seed: Seed = None,
    *,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Roc:
    """Both error rates at every cut, from one pass over `n` draws a class.

    >>> curve = vs.roc(vs.Classifier(vs.Normal(0, 1), vs.Normal(2, 1)), 1e6, seed=1)
    >>> round(float(np.interp(0.05, curve.alpha, curve.beta)), 2)
    0.36
    """
    draws, key = whole("n", n, 1, MAX_DRAWS), resolve_seed(seed)
    return Roc(_checked(classifier)._rule.roc(draws, key, (threads, executor, progress)), draws, key)


def purity(
    classifier: Classifier,
    production: Any,
    rates: Rates | None = None,
    level: float = 0.95,
    seed: Seed = None,
    *,
    missing: str = "raise",
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Purity:
    """The share of good items among those accepted from unlabelled `production`, with a lower bound.

    `rates` may be held-out or pessimistic ones; by default they are simulated. The bound allows for
    the errors of both rates and of the share rejected.

    >>> made = vs.Mixture(good=vs.Normal(0, 1), bad=vs.Normal(4, 1), weights={"bad": 0.1}).sample(1e5, seed=1)
    >>> round(vs.purity(vs.Classifier(vs.Normal(0, 1), vs.Normal(4, 1)), made, seed=1).lower, 3)
    0.997
    """
    _core.reach(level)
    (accepted, rows), key = (
        _checked(classifier)._count(production, "production", missing, threads),
        resolve_seed(seed),
    )
    if rates is None:
        rates = simulate(classifier, seed=key, threads=threads, executor=executor, progress=progress)
    elif not isinstance(rates, Rates):
        raise TypeError(
            f"rates is {rates!r:.80}; it must come from simulate or from the classifier's evaluate"
        )
    return Purity(rows - accepted, rows, rates, level, key)
