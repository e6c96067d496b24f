"""What a mixture's yields and weights mean: in histograms, under each row's limits, and below zero."""

import numpy as np
import pytest
import verosim as vs
from conftest import assert_matches_minuit, errors, minuit, values
from scipy import optimize, special, stats

norm, expon = stats.norm, stats.expon
SHAPES = {"peak": vs.Normal(4, 0.5), "rest": vs.Exponential(scale=vs.Param("scale"))}
signal = vs.Param("signal", lower=-1000)


@pytest.mark.parametrize("window", [(0, 10), (1, np.inf), (-np.inf, np.inf)])
@pytest.mark.parametrize("span", [(2, 7), (3.8, 14), (-1, 12)])
def test_yields_are_those_of_the_window_whatever_the_bins(rng, window, span):
    y = np.concatenate([rng.normal(4, 0.5, 400), rng.exponential(5, 3000)])
    counts, edges = np.histogram(y[(window[0] < y) & (y < window[1])], 26, span)

    def nll(peak, scale, rest):
        laws = (norm(4, 0.5), expon(0, scale))
        shares = [np.diff(law.cdf(edges.clip(*window))) / np.diff(law.cdf(window)) for law in laws]
        means = peak * shares[0] + rest * shares[1]
        return means.sum() - special.xlogy(counts, means).sum() + special.gammaln(counts.sum() + 1)

    fit = vs.fit(vs.Mixture(SHAPES, extended=True).truncate(*window), vs.Histogram(counts, edges))
    assert_matches_minuit(fit, nll)
    assert fit.model.loglik(vs.Histogram(counts, edges)) == pytest.approx(fit.loglik)
    study = fit.bootstrap(400, seed=1)
    np.testing.assert_allclose((np.median(values(study), axis=1) - values(fit)) / errors(fit), 0, atol=0.3)
    other = vs.Mixture(SHAPES, extended=True).truncate(*window)
    np.testing.assert_allclose(vs.toys(fit, None, 20, other, seed=1).loglik, study.loglik[:20])


def test_an_empty_histogram_limits_the_yield_of_the_whole_window():
    model = vs.Mixture(flat=vs.Uniform(0, 10), extended=True)
    fit = vs.fit(model, vs.Histogram([0, 0], [2, 3, 4]))
    assert fit.confint(method="profile")["flat.yield"] == pytest.approx(
        (0, stats.chi2.ppf(0.95, 1) / 2 / 0.2)
    )


def late_entries(rng, n=2500):
    life = np.where(rng.random(n) < 0.35, rng.weibull(2, n), rng.exponential(6, n))
    entry = rng.uniform(0, 1.5, n)
    return life[life > entry], entry[life > entry]


@pytest.mark.parametrize("stop", [np.inf, 5])
def test_weights_under_each_rows_limits_are_the_populations(rng, stop):
    life, entry = late_entries(rng)

    def nll(early, share, scale):
        weak, sound = stats.weibull_min(2, 0, early), expon(0, scale)
        density, lasting = (
            lambda t, f=f: share * getattr(weak, f)(t) + (1 - share) * getattr(sound, f)(t)
            for f in ("pdf", "sf")
        )
        return -np.log(np.where(life > stop, lasting(stop), density(life)) / lasting(entry)).sum()

    share = vs.Param("share")
    lives = vs.Mixture(
        weak=vs.Weibull(2), sound=vs.Exponential(scale=vs.Param("scale")), weights={"weak": share}
    )
    table = {"life": vs.Censored.right(life.clip(max=stop), life > stop), "entry": entry}
    fit = vs.fit(vs.Model(life=lives.truncate(vs.col("entry"), None)), table)
    assert_matches_minuit(fit, nll)
    assert abs(fit.bootstrap(200, seed=1).pulls["share"].mean()) < 0.3


def test_a_rows_limits_may_leave_out_a_whole_component(tmp_path):
    inner = vs.Mixture(u=vs.Uniform(0, 1), v=vs.Normal(2, 1).truncate(0, 3), weights={"u": 0.5})
    whole = vs.Mixture(inner=inner, w=vs.Exponential(rate=0.4), weights={"inner": 0.7})
    vs.save(vs.Model(y=whole.truncate(vs.col("low"), 6)), tmp_path / "model.json")
    model = vs.load(tmp_path / "model.json")
    for low in (0.5, 1.5, 4):
        given, mass = {"low": np.full(3000, low)}, whole.cdf(6) - whole.cdf(low)
        y = model.sample(3000, seed=1, given=given)["y"]
        assert stats.kstest((whole.cdf(y) - whole.cdf(low)) / mass, "uniform").pvalue > 1e-4
        np.testing.assert_allclose(model.pdf(given | {"y": y}), whole.pdf(y) / mass)


def test_counts_under_each_rows_limit():
    whole = vs.Mixture(few=vs.Poisson(1), many=vs.Poisson(6), weights={"few": 0.6})
    k, least = np.array([0, 1, 3, 7]), np.array([0, 1, 2, 2.5])
    found = vs.Model(k=whole.truncate(vs.col("least"), None)).pdf({"k": k, "least": least})
    np.testing.assert_allclose(found, whole.pmf(k) / whole.sf(np.ceil(least) - 1))


def test_yields_under_each_rows_limits_are_refused():
    model = vs.Model(y=vs.Mixture(SHAPES, extended=True).truncate(vs.col("low"), None))
    with pytest.raises(vs.ModelError, match="weights are the population's"):
        vs.fit(model, {"y": [3, 4, 5], "low": [0, 1, 2]})


def dip(amount=signal, rest=None):
    parts = {"peak": vs.Normal(4, 0.5), "rest": rest or vs.Uniform(0, 10)}
    return vs.Mixture(parts, weights={"peak": amount}, extended=True).truncate(0, 10)


def with_deficit(rng):
    y = rng.uniform(0, 10, 900)
    return y[rng.random(900) > 0.5 * np.exp(-2 * (y - 4) ** 2)]


@pytest.mark.parametrize("per", [1, 40])
def test_a_yield_may_go_negative(rng, per, tmp_path):
    y = with_deficit(rng)

    def nll(signal, rest):
        rate = per * signal * norm.pdf(y, 4, 0.5) + rest / 10
        return per * signal + rest - np.log(rate).sum() + special.gammaln(len(y) + 1)

    fit = vs.fit(dip(signal if per == 1 else per * signal), y)
    assert fit.params["signal"] < 0
    assert_matches_minuit(fit, nll)
    vs.save(fit.model, tmp_path / "model.json")
    assert vs.load(tmp_path / "model.json").truncate(0, 10).loglik(y) == pytest.approx(fit.loglik)
    pulls = fit.bootstrap(150, seed=1).pulls["signal"]
    assert abs(pulls.mean()) < 0.3 and pulls.std() == pytest.approx(1, abs=0.2)
    assert vs.lr_test(vs.fit(dip(0), y), fit).method == "chi2"


def test_a_dip_is_a_distribution():
    law = dip().fix({"signal": -100, "rest.yield": 1000})

    def cdf(y):
        return (100 * y - 100 * norm.cdf(y, 4, 0.5)) / 900

    grid = np.linspace(0.1, 9.9, 50)
    np.testing.assert_allclose(law.cdf(grid), cdf(grid))
    np.testing.assert_allclose(law.ppf(cdf(grid)), grid)
    assert stats.kstest(law.sample(20_000, seed=1), cdf).pvalue > 1e-4


def test_a_dip_may_be_as_deep_as_the_rest_is_high():
    def ratio(y):
        return expon.pdf(y, 0, 3) / expon.cdf(10, 0, 3) / norm.pdf(y, 4, 0.5)

    floor, model = -100 * optimize.minimize_scalar(ratio, (3, 5)).fun, dip(rest=vs.Exponential(scale=3))
    assert model.fix({"signal": 0.99999 * floor, "rest.yield": 100}).pdf(np.linspace(0, 10, 999)).min() > 0
    with pytest.raises(vs.ModelError, match="density positive"):
        model.fix({"signal": 1.00001 * floor, "rest.yield": 100}).pdf(1.0)


def test_a_fit_stops_where_the_density_reaches_zero():
    y = np.array([0.3, 0.9, 1.4, 2.2, 5.9, 6.5, 7.1, 7.7, 8.4, 9.6])
    fit, depth = vs.fit(dip(), y), 0.1 / norm.pdf(0, 0, 0.5)
    # Along that edge the shape is fixed, so the yields add up to the rows.
    assert values(fit) == pytest.approx(np.array([-depth, 1]) * len(y) / (1 - depth), rel=1e-5)
    truth = vs.Mixture(
        peak=vs.Normal(4, 0.5), rest=vs.Uniform(0, 10), weights={"peak": 0, "rest": 15}, extended=True
    )
    study = vs.toys(truth.truncate(0, 10), None, 200, dip(), seed=1)
    assert (
        study.ok.all() and (study.params["signal"] >= -depth * study.params["rest.yield"] * (1 + 1e-6)).all()
    )


def test_no_rows_take_a_yield_as_low_as_it_may_go():
    parts = {"peak": vs.Normal(4, 0.5), "rest": vs.Uniform(0, 10)}
    model = vs.Mixture(parts, weights={"peak": signal, "rest": 3}, extended=True).truncate(0, 10)
    assert vs.fit(model, []).params["signal"] == pytest.approx(-0.3 / norm.pdf(0, 0, 0.5), rel=1e-5)
    assert values(vs.fit(dip(), [])) == pytest.approx([0, 0], abs=1e-6)


def test_a_weight_may_go_negative_too(rng):
    y, share = with_deficit(rng), vs.Param("share", lower=-1)
    model = vs.Mixture(peak=vs.Normal(4, 0.5), rest=vs.Uniform(0, 10), weights={"peak": share}).truncate(
        0, 10
    )
    fit = vs.fit(model, y)
    assert fit.params["share"] < 0 and fit.model.loglik(y) == pytest.approx(fit.loglik)
    assert_matches_minuit(fit, lambda share: -np.log(share * norm.pdf(y, 4, 0.5) + (1 - share) / 10).sum())


@pytest.mark.parametrize("start", [None, {"peak.mu": 4.3, "peak.sigma": 0.6}])
def test_a_dip_of_unknown_place_is_found(rng, start):
    y = rng.exponential(6, 1500)
    y = y[(y < 10) & (rng.random(1500) > 0.7 * np.exp(-2 * (y - 4) ** 2))]
    parts = {"peak": vs.Normal(), "rest": vs.Exponential()}
    fit = vs.fit(vs.Mixture(parts, weights={"peak": signal}, extended=True).truncate(0, 10), y, start)
    assert fit.params["signal"] < 0 and fit.loglik > vs.fit(dip(rest=vs.Exponential()), y).loglik


def test_errors_along_that_edge_allow_for_a_dip_that_moves(rng):
    y = rng.uniform(0, 10, 300)
    y, depth = y[abs(y - 4) > 0.9], 0.1 / norm.pdf(0, 0, 0.5)
    parts = {"peak": vs.Normal(sigma=0.5), "rest": vs.Uniform(0, 10)}
    fit = vs.fit(
        vs.Mixture(parts, weights={"peak": signal}, extended=True).truncate(0, 10), y, {"peak.mu": 4.2}
    )
    edge = minuit(lambda mu: -np.log(0.1 - depth * norm.pdf(y, mu, 0.5)).sum(), {"mu": 4})
    assert fit.params["peak.mu"] == pytest.approx(edge.values[0], abs=1e-3)
    assert fit.errors["peak.mu"] == pytest.approx(edge.errors[0], rel=0.01)
