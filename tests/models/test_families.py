"""The conformance suite: every family's densities, tails, quantiles and sampler."""

import multiprocessing
import os
import pickle

import mpmath as mp
import numpy as np
import pytest
import verosim as vs
from scipy import integrate, stats
from test_families_oracle import each_case, each_family, make

RTOL = 1e-10
LEVELS = np.array([1e-283, 4e-18, 6e-6, 0.004, 0.07, 0.41, 0.4999999])
FUNCTIONS = ["logpdf", "pdf", "logcdf", "cdf", "logsf", "sf"]


def is_inside(dist, family, x):
    if family.is_angle:  # Where the turn ends, rounding decides which tail is 1.
        return np.cos(x - dist.ppf(0.5)) > -1 + 1e-12
    low, high = dist.ppf(0.0), dist.ppf(1.0)
    return np.isfinite(x) & ((low <= x) & (x <= high) if family.discrete else (low < x) & (x < high))


@each_case
def test_densities_and_tails_match_mpmath(family, params):
    dist = make(family, params)
    x = np.concatenate([dist.ppf(LEVELS), dist.isf(LEVELS[:-1])])
    with np.errstate(all="ignore"):
        beyond = x[[0, 7]] + 3 * (x[[0, 7]] - x[6])
    x = np.unique(np.append(x, np.floor(beyond) if family.discrete else beyond))
    for point in x[is_inside(dist, family, x) & ((x == 0) | (abs(x) > 1e-300))]:
        exact = [float(f(log)) for log in family.logs(point, params) for f in (mp.mpf, mp.exp)]
        got = [getattr(dist, name)(point) for name in FUNCTIONS]
        assert got == pytest.approx(exact, rel=RTOL, abs=1e-305), point


@each_case
def test_quantiles_bracket_their_levels(family, params):
    dist = make(family, params)
    levels = np.concatenate([LEVELS, [0.59, 0.9999939, 1 - 1e-13]])
    for quantile, tail, other, sign in (
        (dist.ppf, dist.logcdf, dist.logsf, 1),
        (dist.isf, dist.logsf, dist.logcdf, -1),
    ):
        x = np.clip(quantile(levels), -1e308, 1e308)
        is_exempt = ~is_inside(dist, family, x) if family.is_angle else abs(x) == 1e308
        gap = abs(x) * RTOL + 1e-305
        before, after = (x - 1, x) if family.discrete else (x - gap, x + gap)
        for point, is_past in ((before, False), (after, True)):
            rise = np.where(levels < 0.5, tail(point) - np.log(levels), np.log1p(-levels) - other(point))
            assert np.all(((sign * rise >= 0) == is_past) | (abs(rise) < 1e-13) | is_exempt), (
                x,
                rise,
            )


@each_family
def test_ends_of_the_support_match_scipy(family):
    params = family.cases[0]
    dist, peer = make(family, params), family.scipy(*params.values())
    low, high = peer.support()
    assert [dist.ppf(0.0), dist.ppf(1.0), dist.isf(1.0), dist.isf(0.0)] == [low, high, low, high]
    x = np.array([low - 1, low, low + 0.5, high, high + 1])
    x = x[np.isfinite(x)]
    assert dist.pdf(x) == pytest.approx(peer.pmf(x) if family.discrete else peer.pdf(x), rel=1e-12)
    assert dist.cdf(x) == pytest.approx(peer.cdf(x), rel=1e-12)
    assert dist.sf(x) == pytest.approx(peer.sf(x), rel=1e-12)
    assert [*dist.cdf([-np.inf, np.inf]), *dist.pdf([-np.inf, np.inf])] == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("dist", "x", "density"),
    [
        (vs.Gamma(1, rate=3), 0, 3),
        (vs.Gamma(0.5, rate=3), 0, np.inf),
        (vs.Gamma(50, rate=3), 0, 0),
        (vs.Weibull(1, 4), 0, 0.25),
        (vs.Weibull(0.5, 4), 0, np.inf),
        (vs.LogLogistic(1, 4), 0, 0.25),
        (vs.LogLogistic(0.5, 4), 0, np.inf),
        (vs.Beta(1, 300), 0, 300),
        (vs.Beta(300, 1), 1, 300),
        (vs.Beta(30, 30), 1, 0),
        (vs.Beta(2, 0.5), 1, np.inf),
        (vs.Poisson(0), 0, 1),
        (vs.Poisson(0), 1, 0),
        (vs.NegativeBinomial(0, 2), 0, 1),
        (vs.NegativeBinomial(0, 2), 3, 0),
        (vs.Binomial(0, 0.3), 0, 1),
        (vs.Binomial(7, 0), 0, 1),
        (vs.Binomial(7, 1), 7, 1),
        (vs.Binomial(7, 1), 6, 0),
        (vs.BetaBinomial(7, 0, 2), 0, 1),
        (vs.BetaBinomial(7, 1, 2), 6, 0),
        (vs.Bernoulli(1), 0, 0),
    ],
    ids=repr,
)
def test_densities_at_limits(dist, x, density):
    assert dist.pdf(x) == pytest.approx(density, rel=1e-13, abs=0)


@pytest.mark.parametrize(
    ("dist", "only"),
    [
        (vs.Poisson(0), 0),
        (vs.NegativeBinomial(0, 2), 0),
        (vs.Binomial(7, 0), 0),
        (vs.Binomial(7, 1), 7),
        (vs.Binomial(0, 0.5), 0),
        (vs.BetaBinomial(7, 0, 2), 0),
        (vs.BetaBinomial(7, 1, 2), 7),
    ],
    ids=repr,
)
def test_certain_counts(dist, only):
    assert set(dist.sample(20, seed=1)) == set(dist.ppf([1e-9, 0.5, 0.99])) == {only}
    assert list(dist.cdf([only - 1, only])) == [0, 1]


def test_count_quantiles_keep_exact_ties():
    assert list(vs.Binomial(4, 0.5).ppf(np.array([1, 5, 11, 15]) / 16)) == [0, 1, 2, 3]
    k = np.arange(25.0)
    assert np.array_equal(vs.Poisson(4).ppf(vs.Poisson(4).cdf(k)), k)


@each_case
def test_any_float_gets_a_sound_answer(family, params):
    dist = make(family, params)
    sizes = np.concatenate([[5e-324], 10.0 ** np.arange(-320, 303, 3)])
    x = np.concatenate([-sizes[::-1], [0], sizes])
    lower, upper = dist.cdf(x), dist.sf(x)
    assert not any(np.isnan(getattr(dist, name)(x)).any() for name in FUNCTIONS)
    assert family.is_angle or np.all(np.diff(lower) > -1e-13)
    assert np.allclose(lower + upper, 1, rtol=0, atol=1e-13)
    levels = sizes[sizes < 1]
    assert np.all(dist.ppf(levels[1:]) >= dist.ppf(levels[:-1]))
    assert np.all(dist.isf(levels[1:]) <= dist.isf(levels[:-1]))


@each_family
def test_the_density_adds_up_to_the_tails(family):
    dist = make(family, family.cases[0])
    low, middle, high = dist.ppf([0.01, 0.5, 0.99])
    if family.discrete:
        mass = dist.pmf(np.arange(low + 1, high + 1)).sum()
    else:
        mass = integrate.quad(dist.pdf, low, high, points=[middle], epsabs=1e-12, epsrel=1e-12)[0]
    assert mass == pytest.approx(dist.cdf(high) - dist.cdf(low), rel=1e-10)


def assert_follows(dist, draws):
    """Pearson's test on cells that reach the 1e-4 tails. Its false alarms are 1e-6 a call."""
    levels = np.concatenate([[1e-4, 1e-3, 1e-2], np.linspace(0.025, 0.5, 20)])
    edges = np.unique(np.concatenate([dist.ppf(levels), dist.isf(levels[:-1])]))
    edges = edges[np.isfinite(edges) & (dist.sf(edges) > 5e-5) & (dist.cdf(edges) > 5e-5)]
    # Draws that round to an end of the support share a cell with their neighbours.
    edges = edges[(dist.sf(np.nextafter(edges, np.inf)) > 0.999 * dist.sf(edges))]
    expected = np.diff([0, *dist.cdf(edges), 1]) * len(draws)
    counts = np.bincount(np.searchsorted(edges, draws), minlength=len(expected))
    assert not np.isnan(draws).any()
    assert stats.chi2.sf(((counts - expected) ** 2 / expected).sum(), max(len(edges), 1)) > 1e-6


@each_case
def test_samples_follow_the_tails(family, params):
    dist = make(family, params)
    assert_follows(dist, dist.sample(300_000, seed=5))


@each_family
def test_arguments_may_differ_by_row(family):
    cases = family.cases
    model = vs.Model(x=make(family, {name: vs.col(name) for name in family.arguments}))
    cases = [case for case in cases if np.isfinite(list(case.values())).all()]
    given = {name: np.tile([case[name] for case in cases], 100_000) for name in family.arguments}
    x = model.sample(100_000 * len(cases), seed=2, given=given)["x"]
    rows = {name: column[:200] for name, column in (given | {"x": np.clip(x, -1e308, 1e308)}).items()}
    for i, case in enumerate(cases):
        dist = make(family, case)
        assert_follows(dist, x[i :: len(cases)])
        assert model.logpdf(rows)[i :: len(cases)] == pytest.approx(
            dist.logpdf(rows["x"][i :: len(cases)]), rel=1e-12
        )


@each_case
def test_a_value_does_not_depend_on_its_neighbours(family, params):
    dist = make(family, params)
    levels = np.random.default_rng(0).permutation(np.concatenate([LEVELS, 1 - LEVELS[2:], [0.2] * 5]))
    for name, points in [("ppf", levels), *((name, dist.ppf(levels)) for name in FUNCTIONS)]:
        alone = [getattr(dist, name)(point) for point in points]
        for length in range(len(points) + 1):
            assert list(getattr(dist, name)(points[:length])) == alone[:length]


@each_case
def test_loglik_is_the_sum_of_logpdf(family, params):
    dist = make(family, params)
    x = dist.sample(300, seed=3)
    x = x[is_inside(dist, family, x)]
    assert dist.loglik(x) == pytest.approx(dist.logpdf(x).sum(), rel=RTOL, abs=1e-11)


@each_family
def test_pickles_keep_the_law_and_its_draws(family):
    dist = make(family, family.cases[0])
    copy = pickle.loads(pickle.dumps(dist))
    assert copy == dist and type(copy) is type(dist)
    assert np.array_equal(copy.sample(70_000, seed=1, threads=1), dist.sample(70_000, seed=1, threads=2))


@each_family
def test_a_bad_argument_is_named(family):
    for name in family.arguments:
        with pytest.raises(vs.ModelError, match=name):
            make(family, family.cases[0] | {name: -np.inf})


def test_rate_and_scale_exclude_each_other():
    with pytest.raises(vs.ModelError, match="both rate and scale"):
        vs.Gamma(2, rate=1, scale=1)
    assert vs.Gamma(scale=vs.Param("s")).free == ["shape", "s"]


def draw_unseeded(pipe):
    pipe.send(vs.Gamma(2.5, rate=1).sample(1)[0])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_unseeded_draws_differ_between_calls_and_forks():
    ours, theirs = multiprocessing.Pipe()
    draw_unseeded(theirs)
    for _ in range(2):
        child = multiprocessing.get_context("fork").Process(target=draw_unseeded, args=(theirs,))
        child.start()
        child.join()
    draw_unseeded(theirs)
    assert len({ours.recv() for _ in range(4) if ours.poll(5)}) == 4
