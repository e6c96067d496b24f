"""Which of a mixture's many maxima a fit reports."""

import numpy as np
import pytest
import verosim as vs
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.mixture import GaussianMixture

TWO_NORMALS = vs.Mixture(a=vs.Normal(), b=vs.Normal())
TWO_PEAKS = vs.Mixture(a=vs.Normal(), b=vs.Normal(), rest=vs.Exponential()).truncate(0, 10)


def two_peaks(seed):
    rng = np.random.default_rng(seed)
    place, (a, b) = rng.uniform(2, 6), rng.uniform(0.08, 0.3, 2)
    shapes = {"a.mu": place, "b.mu": place + rng.uniform(1.5, 2.5), "rest.rate": rng.uniform(0.1, 0.8)}
    shapes |= {"a.sigma": rng.uniform(0.15, 0.5), "b.sigma": rng.uniform(0.15, 0.5)}
    truth = {**shapes, "a.weight": a, "b.weight": b, "rest.weight": 1 - a - b}
    x = TWO_PEAKS.fix({**shapes, "a.weight": a, "b.weight": b}).sample(1000, seed=seed)
    return x, shapes, vs.fit(TWO_PEAKS, x, start=truth)


def test_fewer_starts_do_as_well_as_the_truth():
    for seed in range(100):
        x, shapes, best = two_peaks(seed)
        for start in (None, shapes):
            assert vs.fit(TWO_PEAKS, x, start=start).loglik > best.loglik - 1e-6, seed


def test_components_keep_the_names_that_their_starts_give():
    for seed in range(30):
        x, shapes, best = two_peaks(seed)
        for start in ({"a.mu": shapes["b.mu"], "b.mu": shapes["a.mu"]}, {"b.mu": shapes["a.mu"]}):
            found = vs.fit(TWO_PEAKS, x, start=start).params
            assert found["b.mu"] == pytest.approx(best.params["a.mu"], rel=1e-6), seed


def test_a_start_that_leads_nowhere_gives_way_to_the_search():
    x, shapes, best = two_peaks(0)
    start = shapes | {"b.mu": x.max(), "b.sigma": 1e-4}
    assert vs.fit(TWO_PEAKS, x, start=start).params == pytest.approx(best.params, rel=1e-6)


def test_a_start_chooses_among_maxima():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(0, 10, 1000), rng.normal(2, 0.2, 300), rng.normal(7, 0.2, 100)])
    model = vs.Mixture(peak=vs.Normal(), rest=vs.Uniform(0, 10))
    assert vs.fit(model, x).params["peak.mu"] == pytest.approx(2, abs=0.1)
    lesser = vs.fit(model, x, start={"peak.mu": 7.2, "peak.sigma": 0.4})
    assert lesser.params["peak.mu"] == pytest.approx(7, abs=0.1)


@pytest.mark.parametrize("weights", [{}, {"a.weight": 0.3, "b.weight": 0.3, "rest.weight": 0.4}])
def test_a_batch_ends_where_single_fits_do(weights):
    shapes = {"a.mu": 3, "a.sigma": 0.3, "b.mu": 5, "b.sigma": 0.5, "rest.rate": 0.4}
    law = TWO_PEAKS.fix({**shapes, "a.weight": 0.06, "b.weight": 0.1})
    samples, start = law.sample(40_000, seed=1).reshape(40, -1), shapes | weights
    singles = [vs.fit(TWO_PEAKS, x, start=start).loglik for x in samples]
    np.testing.assert_allclose(vs.fit_many(TWO_PEAKS, samples, start=start).loglik, singles, atol=1e-6)


def test_unlike_components_find_their_own_clusters():
    model = vs.Mixture(a=vs.LogNormal(), b=vs.Weibull(), c=vs.Normal())
    for seed in range(20):
        rng = np.random.default_rng(seed)
        places = rng.permutation([20, 60, 180])
        clusters = [rng.lognormal(0, 0.2, 600), rng.weibull(9, 600), rng.normal(1, 0.12, 600)]
        x = np.concatenate([place * cluster for place, cluster in zip(places, clusters, strict=True)])
        start = {"a.mu": np.log(places[0]), "a.sigma": 0.2, "b.shape": 9, "b.scale": places[1]}
        start |= {"c.mu": places[2], "c.sigma": 0.12 * places[2]}
        assert vs.fit(model, x).loglik > vs.fit(model, x, start=start).loglik - 1e-6, seed


def test_rows_that_lie_close_by_chance_are_rarely_a_component():
    # In half of these samples the highest maximum has a narrow component on a few rows.
    samples = [np.random.default_rng(seed).normal(np.repeat([0, 2], [60, 40])) for seed in range(60)]
    fits = [vs.fit(TWO_NORMALS, x).params for x in samples]
    spurious = sum(min(p["a.sigma"], p["b.sigma"]) < 0.1 for p in fits)
    assert spurious <= stats.binom.isf(1e-3, len(samples), 0.05)


def test_a_narrow_cluster_beyond_chance_is_a_component():
    rng = np.random.default_rng(1)
    fit = vs.fit(TWO_NORMALS, np.concatenate([rng.normal(0, 1, 200), rng.normal(0.7, 0.004, 15)]))
    assert fit.params["b.mu"] == pytest.approx(0.7, abs=4 * 0.004 / 15**0.5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rest", [vs.Normal(4, 2), vs.Exponential(rate=0.25)], ids=str)
def test_a_peak_inside_one_bin_is_never_passed_over(rest, seed):
    x = np.concatenate([rest.sample(3000, seed=seed), vs.Normal(5.1, 0.01).sample(200, seed=seed)])
    model = vs.Mixture(peak=vs.Normal(), rest=type(rest)()).truncate(0, 10)
    try:
        fit = vs.fit(model, vs.Histogram(*np.histogram(x, 40, (0, 10))))
    except vs.FitError as error:
        assert error.cause == "collapsed"
        assert "finer bins" in str(error)
    else:
        # Chance may lift both neighbours of the bin, which gives the peak a width.
        assert any(5 < value < 5.25 for name, value in fit.params.items() if name.endswith(".mu"))
    finer = vs.fit(model, vs.Histogram(*np.histogram(x, 1000, (0, 10))))
    assert (
        min(abs(value - 5.1) for name, value in finer.params.items() if name.endswith(".mu"))
        < 4 * 0.01 / 200**0.5
    )


@pytest.mark.parametrize("components", [2, 3])
@pytest.mark.parametrize("repeats", [1, 3])
def test_the_irises_match_many_starts_of_em(components, repeats):
    x, names = load_iris().data, ("a", "b", "c", "d")
    parts = {f"c{k}": vs.Model({names: vs.MultivariateNormal()}) for k in range(components)}
    counts = None if repeats == 1 else np.full(len(x), repeats)
    fit = vs.fit(vs.Mixture(**parts), dict(zip(names, x.T, strict=True)), counts=counts)
    peer = GaussianMixture(components, tol=1e-12, reg_covar=0, max_iter=1000, n_init=3, random_state=0).fit(x)
    assert fit.loglik == pytest.approx(repeats * len(x) * peer.score(x), abs=1e-6)
    means = sorted(fit.params[f"{name}.a.mu"] for name in parts)
    np.testing.assert_allclose(means, np.sort(peer.means_[:, 0]), rtol=1e-5)


def test_a_histogram_may_have_bins_of_underflow_and_overflow(rng):
    edges = np.r_[-np.inf, np.linspace(-1, 7, 13), np.inf]
    counts = np.histogram(np.r_[rng.normal(0, 1, 700), rng.normal(5, 1.2, 400)], edges)[0]
    fit = vs.fit(vs.Mixture(a=vs.Normal(), b=vs.Normal()), vs.Histogram(counts, edges))
    a_mu, a_sigma, weight, b_mu, b_sigma, _ = fit.params.values()
    below = weight * stats.norm.cdf(edges, a_mu, a_sigma) + (1 - weight) * stats.norm.cdf(
        edges, b_mu, b_sigma
    )
    assert fit.loglik == pytest.approx(counts @ np.log(np.diff(below)))
    assert abs(a_mu) < 4 * fit.errors["a.mu"] and abs(b_mu - 5) < 4 * fit.errors["b.mu"]


def test_limits_far_beyond_the_values_do_not_mislead_the_search(rng):
    x, kind = rng.permutation(np.r_[rng.normal(0, 1, 200), rng.normal(5, 1, 150)]), np.arange(350) % 3
    model = vs.Mixture(a=vs.Normal(), b=vs.Normal())

    def fit(far):
        low = np.choose(kind, [x, np.floor(x), np.where(x > 2, 2, -far)])
        high = np.choose(kind, [x, np.floor(x) + 1, np.where(x > 2, far, 2)])
        return vs.fit(model, vs.Censored(low, high))

    assert fit(1e6).params == pytest.approx(fit(np.inf).params, rel=1e-5)
