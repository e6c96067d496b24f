"""Where the models are true, their own intervals cover the frozen rule's rates, and the purity."""

import numpy as np
import pytest
import verosim as vs
from conftest import BAD, GOOD
from scipy import stats

TEN = [f"c{i}" for i in range(10)]


def ten(*args):
    return vs.Model({name: vs.Normal(*args) for name in TEN})


def pair(*args):
    return vs.Model({("a", "b"): vs.MultivariateNormal(*args)})


# The true good and bad classes, then the models that are fitted to them.
PROBLEMS = {
    "tennis": (
        GOOD,
        BAD,
        vs.Model(diam=vs.Normal(mu=65), weig=vs.Normal(mu=57.5)),
        vs.Model(diam=vs.Uniform(55, 75), weig=vs.Normal()),
    ),
    "uniform": (
        GOOD,
        BAD,
        vs.Model(diam=vs.Normal(), weig=vs.Normal()),
        vs.Model(diam=vs.Uniform(), weig=vs.Normal()),
    ),
    "ten columns": (ten(0, 1), ten(1.2, 1.3), ten(), ten()),
    "correlated": (pair([0, 0], [[1, 0.8], [0.8, 1]]), pair([2, -1], [[2, -0.5], [-0.5, 1]]), pair(), pair()),
}


def study(name, rows, repeats):
    """The shares of alpha's intervals, beta's intervals and purity's bounds that hold."""
    good, bad, good_model, bad_model = PROBLEMS[name]
    rng, hits = np.random.default_rng(rows), []
    made = vs.Mixture(good=good, bad=bad, weights={"bad": 0.04})
    for _ in range(repeats):
        sorter = vs.Classifier(
            vs.fit(good_model, good.sample(rows, seed=rng)), vs.fit(bad_model, bad.sample(rows, seed=rng))
        )
        rates = vs.simulate(sorter, n=30_000, trust="model", seed=rng)
        true = vs.simulate(sorter, n=300_000, truth=(good, bad), seed=rng)
        bound = vs.purity(sorter, made.sample(5000, seed=rng), rates, trust="model", seed=rng).lower
        (a, b), (c, d) = rates.alpha.interval(), rates.beta.interval()
        hits.append([a <= true.alpha.value <= b, c <= true.beta.value <= d, bound <= true.purity(4 / 96)])
    return np.mean(hits, axis=0)


@pytest.mark.parametrize("rows", [60, 1000])
def test_the_tennis_intervals_cover(rows):
    # Over 1,000 studies, 93% is three standard errors below 95%.
    assert min(shares := study("tennis", rows, 1000)) >= 0.93, shares


@pytest.mark.parametrize("name", ["uniform", "ten columns", "correlated"])
def test_other_models_cover(name):
    assert min(shares := study(name, 60, 200)) * 200 >= stats.binom.ppf(0.002, 200, 0.95), shares


def test_a_tuned_cut_from_fits_keeps_its_promise(rng):
    kept = 0
    for _ in range(100):
        fits = [vs.fit(vs.Normal(sigma=1), rng.normal(mu, 1, 60)) for mu in (0, 4)]
        good, bad = (fit.params["mu"] for fit in fits)
        edge = (good + bad) / 2 - vs.Classifier(*fits).tuned(beta=0.01, seed=rng).cut / (bad - good)
        kept += stats.norm.cdf(edge, 4) <= 0.01
    assert kept >= stats.binom.ppf(0.002, 100, 0.95)
