"""Which of a mixture's many maxima a fit reports."""

import numpy as np
import pytest
import verosim as vs
from scipy import stats

TWO_NORMALS = vs.Mixture(a=vs.Normal(), b=vs.Normal())
TWO_PEAKS = vs.Mixture(a=vs.Normal(), b=vs.Normal(), rest=vs.Exponential()).truncate(0, 10)


def test_no_start_does_as_well_as_the_truth():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        place, (a, b) = rng.uniform(2, 6), rng.uniform(0.08, 0.3, 2)
        truth = {"a.mu": place, "b.mu": place + rng.uniform(1, 2.5), "rest.rate": rng.uniform(0.1, 0.8)}
        truth |= {"a.sigma": rng.uniform(0.15, 0.6), "b.sigma": rng.uniform(0.15, 0.6)}
        x = TWO_PEAKS.fix({**truth, "a.weight": a, "b.weight": b}).sample(1000, seed=seed)
        assert vs.fit(TWO_PEAKS, x).loglik > vs.fit(TWO_PEAKS, x, start=truth).loglik - 1e-6, seed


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
