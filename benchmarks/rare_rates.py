"""Simulated rates of random pairs of models against quadrature: how often the 95% interval holds.

    python benchmarks/rare_rates.py [PAIRS [FIRST]]

The models have one column. The rule's verdict is found on a fine grid of every component's quantiles,
each change of verdict is bisected to the last bit, and SciPy's tails give the probability of the stretches
between. Every third pair is put beside a second column that both classes share, which changes no rate.
"""

import sys

import numpy as np
import verosim as vs
from scipy import stats

LEVELS = stats.norm.cdf(np.linspace(-9, 0, 700))
# Rates below this need only an interval that holds them.
LEAST = 1e-13


def component(rng, place, width):
    """A law of about that place and width, and SciPy's."""
    shape, low = rng.uniform(1.5, 12), place - width
    laws = [
        lambda: (vs.Normal(place, width), stats.norm(place, width)),
        lambda: (vs.Normal(place, width), stats.norm(place, width)),
        lambda: (vs.Uniform(low, place + width), stats.uniform(low, place + width - low)),
        lambda: (vs.Logistic(place, width / 2), stats.logistic(place, width / 2)),
        lambda: (vs.Laplace(place, width / 2), stats.laplace(place, width / 2)),
        lambda: (vs.Gumbel(place, width / 2), stats.gumbel_r(place, width / 2)),
        lambda: (vs.StudentT(shape + 2, place, width), stats.t(shape + 2, place, width)),
        lambda: (
            vs.Normal(place, width).truncate(low, place + 3 * width),
            stats.truncnorm(-1, 3, place, width),
        ),
        lambda: (vs.LogNormal(np.log(place), width / place), stats.lognorm(width / place, 0, place)),
        lambda: (vs.Weibull(place / width, place), stats.weibull_min(place / width, 0, place)),
        lambda: (
            vs.Gamma((place / width) ** 2, scale=width**2 / place),
            stats.gamma((place / width) ** 2, 0, width**2 / place),
        ),
    ]
    # SciPy loses the tails of the last three when they are very narrow.
    return laws[rng.integers(len(laws) if width > 0.05 else len(laws) - 3)]()


def random_class(rng, place):
    """A model, and its components' weights and SciPy laws. A third are mixtures, some with a sliver."""
    law, peer = component(rng, place, np.exp(rng.uniform(-1, 1)))
    if rng.random() < 2 / 3:
        return law, [(1.0, peer)]
    width = 10 ** rng.uniform(-7, -2) if rng.random() < 0.5 else np.exp(rng.uniform(-2, 1))
    (other, other_peer), share = component(rng, rng.uniform(40, 65), width), 10 ** rng.uniform(-7, -0.3)
    return vs.Mixture(a=law, b=other, weights={"b": share}), [(1 - share, peer), (share, other_peer)]


def exact_rates(sorter, classes):
    peers = [peer for parts in classes for _, peer in parts]
    with np.errstate(all="ignore"):
        marks = np.concatenate([[*peer.ppf(LEVELS), *peer.isf(LEVELS), *peer.support()] for peer in peers])
    marks = marks[np.isfinite(marks)]
    grid = np.unique([marks, np.nextafter(marks, np.inf), np.nextafter(marks, -np.inf)])
    verdicts = sorter.predict(grid)
    turns = np.flatnonzero(verdicts[1:] != verdicts[:-1])
    low, high = grid[turns], grid[turns + 1]
    for _ in range(60 * bool(len(turns))):
        middle = (low + high) / 2
        is_before = sorter.predict(middle) == verdicts[turns]
        low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
    edges, is_accepted = np.r_[-np.inf, high, np.inf], np.r_[verdicts[0], verdicts[turns + 1]]

    def masses(peer):
        with np.errstate(all="ignore"):
            return np.where(edges[:-1] > peer.median(), -np.diff(peer.sf(edges)), np.diff(peer.cdf(edges)))

    good, bad = (sum(weight * masses(peer) for weight, peer in parts) for parts in classes)
    return good[~is_accepted].sum(), bad[is_accepted].sum()


def trial(seed):
    """For alpha and beta of one random pair: the simulated rate and the exact one."""
    rng = np.random.default_rng(seed)
    (good, good_parts), (bad, bad_parts) = random_class(rng, 50), random_class(rng, 50 + rng.uniform(-14, 14))
    cut, guard = rng.choice([0, rng.normal(0, 5)]), rng.choice([0, 1e-6]) * (seed % 3 > 0)
    exact = exact_rates(vs.Classifier(good, bad, cut, guard), (good_parts, bad_parts))
    if seed % 3 == 0:
        good, bad = (vs.Model(x=law, y=vs.Logistic(0, 1)) for law in (good, bad))
    sorter = vs.Classifier(good, bad, cut, guard)
    rates = vs.simulate(sorter, seed=seed)
    return sorter, [(rates.alpha, exact[0]), (rates.beta, exact[1])]


def holds(rate, exact, level=0.95):
    low, high = rate.interval(level)
    return low <= exact * (1 + 1e-9) + 1e-17 and exact <= high * (1 + 1e-9)


if __name__ == "__main__":
    pairs, first = [*map(int, sys.argv[1:]), *(1000, 0)[len(sys.argv) - 1 :]]
    found = []
    for seed in range(first, first + pairs):
        sorter, rates = trial(seed)
        for name, (rate, exact) in zip(("alpha", "beta"), rates, strict=True):
            is_far = not holds(rate, exact, 0.99999) or (exact > LEAST and not rate.resolved)
            found.append((exact, holds(rate, exact), is_far))
            if is_far:
                print(f"pair {seed}: {name} is {exact:.4g}, and was given as {rate}\n{sorter}", flush=True)
    exact, held, far = np.transpose(found)
    print("| Exact rate | Rates | Held by the 95% interval | Far off, or unresolved |\n|---|---|---|---|")
    for low, high in (1e-3, 1), (1e-7, 1e-3), (LEAST, 1e-7), (-1, LEAST):
        own = (low < exact) & (exact <= high)
        print(
            f"| {max(low, 0):g} to {high:g} | {own.sum()} | {held[own].mean():.3f} | {far[own].sum():.0f} |"
        )
