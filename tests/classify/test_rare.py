"""Rates far below one in the number of draws, against exact values."""

import numpy as np
import pytest
import verosim as vs
from scipy import stats

norm = stats.norm


def unguarded(*args):
    return vs.Classifier(*args, guard=0)


def columns(law, count):
    return vs.Model({f"c{i}": law for i in range(count)})


def poisson_pair():
    """A row is accepted if its count is at most 19."""
    sorter = unguarded(vs.Poisson(4), vs.Poisson(20), 16 - 19.5 * np.log(5))
    return sorter, stats.poisson.sf(19, 4), stats.poisson.cdf(19, 20)


def spheres(count, radius):
    """Good rows have spread 1 and bad ones 10, and a row is accepted inside `radius`."""
    good, bad = columns(vs.Normal(0, 1), count), columns(vs.Normal(0, 10), count)
    sorter = unguarded(good, bad, count * np.log(10) - 0.495 * radius**2)
    return sorter, stats.chi2.sf(radius**2, count), stats.chi2.cdf(radius**2 / 100, count)


def plane(count, distance, gap):
    """The classes lie `gap` apart, and the cut lies `distance` from the good one."""
    good, bad = (columns(vs.Normal(mu, 1), count) for mu in (0, gap / np.sqrt(count)))
    return unguarded(good, bad, gap * (gap / 2 - distance)), norm.sf(distance), norm.sf(gap - distance)


def sliver(law, low, high):
    """A narrow component of the bad class, which takes the good rows from `low` to `high`."""
    bad = vs.Mixture(a=vs.Normal(40, 1), b=law, weights={"b": 0.1})
    return unguarded(vs.Normal(0, 1), bad), norm.sf(low) - norm.sf(high), None


def corners(count):
    """The guard alone: two tails of each column, and a box that bad rows must hit."""
    good, bad = (columns(vs.Normal(mu, 1), count) for mu in (0, 5))
    edge = norm.isf(1e-6)
    return vs.Classifier(good, bad, cut=-np.inf), 1 - (1 - 2e-6) ** count, norm.cdf(edge, 5) ** count


# Where 0.1 N(1, 1e-6) has the density of N(0, 1) at 1.
REACH = 1e-6 * np.sqrt(2 * np.log(1e5) + 1)

# Each is a classifier with its exact alpha and beta.
STUDIES = {"two-sided": spheres(1, 6), "twenty columns": plane(20, 5.5, 6), "discrete": poisson_pair()}
OTHERS = {
    "a narrow component of the other class": sliver(vs.Normal(1, 1e-6), 1 - REACH, 1 + REACH),
    "a narrow component with ends": sliver(vs.Uniform(-2, -2 + 1e-7), -2, -2 + 1e-7),
    "a narrow component in one column of three": (
        unguarded(
            vs.Model(x=vs.Normal(0, 1), y=vs.Normal(0, 1), z=vs.Gamma(2, rate=1)),
            vs.Model(
                x=sliver(vs.Uniform(1, 1 + 1e-7), 0, 1)[0].bad, y=vs.Normal(0, 1), z=vs.Gamma(2, rate=1)
            ),
        ),
        1e-7 * norm.pdf(1),
        None,
    ),
    "the guard of twenty columns": corners(20),
    "1e-12": plane(1, 7, 14),
    "a shell in twenty columns": spheres(20, 9),
    "a sliver": spheres(1, 1e-6),
    "a small disc": spheres(2, 1e-4),
    "sixty columns": plane(60, 5, 10),
    "the guard": (
        vs.Classifier(vs.Normal(0, 1), vs.Uniform(-5.5, 5.5), cut=-30, guard=1e-9),
        2e-9,
        1,
    ),
    "an overlap": (vs.Classifier(vs.Uniform(0, 1), vs.Uniform(1 - 1e-8, 3), guard=0), 0, 1e-8 / 2),
    "a heavy tail": (
        unguarded(vs.Uniform(1e8, 2e8), vs.Cauchy(0, 1)),
        0,
        stats.cauchy.sf(1e8) - stats.cauchy.sf(2e8),
    ),
    "gamma": (
        unguarded(vs.Gamma(20, rate=1), vs.Gamma(20, rate=0.1)),
        stats.gamma.sf(20 * np.log(10) / 0.9, 20),
        stats.gamma.cdf(2 * np.log(10) / 0.9, 20),
    ),
    "three counts": (
        unguarded(columns(vs.Poisson(2), 3), columns(vs.Poisson(18), 3)),
        stats.poisson.sf(21, 6),
        stats.poisson.cdf(21, 54),
    ),
    "fifteen flags": (
        unguarded(columns(vs.Bernoulli(0.02), 15), columns(vs.Bernoulli(0.98), 15)),
        stats.binom.sf(7, 15, 0.02),
        stats.binom.sf(7, 15, 0.02),
    ),
    "one rare flag": (vs.Classifier(vs.Bernoulli(1e-9), vs.Bernoulli(1 - 1e-7)), 1e-9, 1e-7),
    "a rare component": (
        vs.Classifier(
            vs.Normal(0, 1), vs.Mixture(u=vs.Normal(0, 1), v=vs.Normal(40, 1), weights={"u": 1e-8}), guard=0
        ),
        0,
        1e-8,
    ),
}


@pytest.mark.parametrize("name", STUDIES)
def test_intervals_of_rare_rates_cover(name):
    sorter, alpha, _ = STUDIES[name]
    found = [vs.simulate(sorter, rtol=0.1, seed=seed) for seed in range(200)]
    low, high = np.transpose([rates.alpha.interval() for rates in found])
    assert np.mean((low <= alpha) & (alpha <= high)) >= 0.92


@pytest.mark.parametrize("name", [*STUDIES, *OTHERS])
def test_a_rare_rate_reaches_its_precision(name):
    sorter, *exact = (STUDIES | OTHERS)[name]
    rates = vs.simulate(sorter, rtol=0.03, seed=1)
    for rate, want in zip((rates.alpha, rates.beta), exact, strict=True):
        if want:
            assert rate.resolved and abs(rate.value - want) <= 4 * rate.error <= 4 * 0.03 * rate.value, (
                rate,
                want,
            )
        elif want is not None:
            assert rate.value < 1e-12


def test_a_bounded_class_is_reached_from_outside_its_support():
    sorter, exact = vs.Classifier(vs.Uniform(0, 1), vs.Normal(5, 1)), norm.sf(4) - norm.sf(5)
    for seed in range(25):
        beta = vs.simulate(sorter, rtol=0.05, seed=seed).beta
        assert abs(beta.value - exact) < 4.5 * beta.error < 4.5 * 0.05 * beta.value


def test_an_upper_limit_with_no_error_seen_allows_for_the_fits(rng):
    grid, held = np.linspace(-20, 30, 50_001), []
    for _ in range(80):
        sorter = vs.Classifier(*(vs.fit(vs.Normal(), rng.normal(mu, 1, 8)) for mu in (0, 10)))
        beta = vs.simulate(sorter, n=3e5, trust="model", seed=1).beta
        if beta.events == 0:
            held.append(1e-3 * norm.pdf(grid[sorter.predict(grid)], 10).sum() <= beta.interval()[1])
    assert len(held) > 40 and sum(held) >= stats.binom.ppf(0.001, len(held), 0.95)


def test_by_default_draws_stop_once_the_fits_error_covers_theirs(rng):
    few, many = (
        vs.simulate(
            vs.Classifier(*(vs.fit(vs.Normal(), rng.normal(mu, 1, n)) for mu in (0, 5.5))), seed=1
        ).beta
        for n in (50, 20_000)
    )
    assert all(rate.mc_error < 0.25 * rate.param_error for rate in (few, many))
    assert few.draws < many.draws / 10


def test_a_rate_out_of_reach_gets_a_bound_and_says_so():
    rates = vs.simulate(vs.Classifier(vs.Uniform(0, 1), vs.Uniform(2, 3)), seed=1)
    assert rates.beta.value == 0 < rates.beta.interval()[1] < 1e-4
    assert not rates.beta.resolved and "bound" in str(rates)
    remote = vs.simulate(plane(1, 50, 100)[0], seed=1).beta
    assert remote.value == 0 < remote.interval()[1]


def test_a_rare_rate_carries_the_fits_error(rng):
    bad = vs.fit(vs.Normal(sigma=1), rng.normal(12, 1, 10_000))
    half = bad.params["mu"] / 2
    beta = vs.simulate(unguarded(vs.Normal(0, 1), bad), seed=1).beta
    assert beta.param_error == pytest.approx(norm.pdf(half) / 100, rel=0.1)


def test_a_list_gives_what_each_gives_alone():
    sorters = [sorter for sorter, *_ in STUDIES.values()]
    for size in ({"rtol": 0.1}, {"n": 1000}):
        alone = [vs.simulate(sorter, seed=1, **size).to_dict() for sorter in sorters]
        assert [rates.to_dict() for rates in vs.simulate(sorters, seed=1, **size)] == alone
    assert vs.simulate([], n=1) == []


def test_a_rare_rate_of_a_users_own_shape():
    good, bad = (vs.Density(lambda x, m=m: -(abs(x - m) ** 2.5), (None, None)) for m in (0, 7))
    rates = vs.simulate(unguarded(good, bad), rtol=0.02, seed=1)
    for rate in (rates.alpha, rates.beta):
        assert rate.resolved and abs(rate.value - stats.gennorm.sf(3.5, 2.5)) < 4 * rate.error
