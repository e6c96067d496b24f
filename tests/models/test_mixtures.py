"""Mixtures: their laws, their fits, and the search for the best regular maximum."""

import numpy as np
import pytest
import verosim as vs
from conftest import assert_matches_minuit, minuit
from scipy import special, stats
from sklearn.mixture import GaussianMixture

norm = stats.norm


def peak_on_slope(rng):
    y = np.concatenate([rng.normal(6, 0.3, 150), rng.exponential(4, 1500)])
    return y[(y > 1) & (y < 9)]


def window(law, method, y):
    return getattr(law, method)(y) / (law.cdf(9) - law.cdf(1))


def test_a_fixed_mixture_is_a_distribution():
    law = vs.Mixture(a=vs.Normal(0, 1), b=vs.Gamma(9, rate=1), weights={"a": 0.3})
    y = np.array([-30, -1, 0.5, 8, 200])
    for name in ("pdf", "cdf", "sf"):
        want = 0.3 * getattr(norm, name)(y) + 0.7 * getattr(stats.gamma(9), name)(y)
        np.testing.assert_allclose(getattr(law, name)(y), want, rtol=1e-10)
    levels = np.array([1e-100, 0.01, 0.3, 0.9])
    np.testing.assert_allclose([law.cdf(law.ppf(levels)), law.sf(law.isf(levels))], [levels] * 2, rtol=1e-9)
    assert law.logpdf(-100) == pytest.approx(np.log(0.3) + norm.logpdf(-100))
    assert stats.kstest(law.sample(20_000, seed=1), law.cdf).pvalue > 1e-4


def test_an_extended_peak_in_a_window(rng):
    y = peak_on_slope(rng)
    fit = vs.fit(vs.Mixture(peak=vs.Normal(), rest=vs.Exponential(), extended=True).truncate(1, 9), y)

    def nll(*point):
        p = dict(zip(fit.params, point, strict=True))
        peak, rest = norm(p["peak.mu"], p["peak.sigma"]), stats.expon(0, 1 / p["rest.rate"])
        density = p["peak.yield"] * window(peak, "pdf", y) + p["rest.yield"] * window(rest, "pdf", y)
        return p["peak.yield"] + p["rest.yield"] - np.log(density).sum() + special.gammaln(len(y) + 1)

    assert_matches_minuit(fit, nll)
    want = minuit(nll, fit.params).minos("peak.yield").merrors["peak.yield"]
    got = np.array(fit.confint(stats.chi2.cdf(1, 1))["peak.yield"]) - fit.params["peak.yield"]
    np.testing.assert_allclose(got, [want.lower, want.upper], rtol=2e-3)


def test_a_truncated_mixture_in_a_histogram(rng):
    counts, edges = np.histogram(peak_on_slope(rng), 40, (1, 9))
    model = vs.Mixture(peak=vs.Normal(), rest=vs.Exponential())
    fit = vs.fit(model.truncate(1, 9), vs.Histogram(counts, edges))

    def nll(*point):
        p = dict(zip(fit.params, point, strict=True))
        peak, rest = norm(p["peak.mu"], p["peak.sigma"]), stats.expon(0, 1 / p["rest.rate"])
        share = p["peak.weight"] if "peak.weight" in p else 1 - p["rest.weight"]
        return -counts @ np.log(
            np.diff(share * window(peak, "cdf", edges) + (1 - share) * window(rest, "cdf", edges))
        )

    # Weights add up to 1, so only one of them is varied.
    free = {name: value for name, value in fit.params.items() if name != "rest.weight"}
    peer = minuit(lambda *point: nll(*(fit.params | dict(zip(free, point, strict=True))).values()), free)
    assert fit.loglik == pytest.approx(-peer.fval, abs=1e-5)
    assert {name: fit.errors[name] for name in free} == pytest.approx(peer.errors.to_dict(), rel=0.01)
    assert vs.fit(model, vs.Histogram(counts, edges)).loglik == pytest.approx(fit.loglik)


@pytest.mark.parametrize("seed", range(12))
def test_the_search_matches_many_starts_of_em(seed):
    rng = np.random.default_rng(seed)
    parts, width = 2 + seed % 3, 1 + seed // 9
    centres, spreads = rng.normal(0, 5, (parts, width)), np.exp(rng.uniform(-1, 0.7, (parts, 1)))
    which = rng.choice(parts, 500, p=rng.dirichlet([4] * parts))
    y = centres[which] + spreads[which] * rng.normal(size=(500, width))
    peer = GaussianMixture(parts, n_init=4, tol=1e-5, random_state=0).fit(y)
    law = vs.Mixture({f"c{i}": vs.Normal() if width == 1 else vs.MultivariateNormal() for i in range(parts)})
    fit = vs.fit(vs.Model({tuple("ab"[:width]): law}), dict(zip("ab", y.T, strict=False)))
    assert fit.loglik >= 500 * peer.score(y) - 1e-6
    assert fit.dof == parts * (3 if width == 1 else 6) - 1


SHAPES = {
    "a narrow peak": ({"a": vs.Normal(7.3, 0.03), "b": vs.Exponential(rate=0.2)}, {"a": 0.02}),
    "one centre": ({"a": vs.Normal(0, 1), "b": vs.Normal(0, 5)}, {"a": 0.8}),
    "two lifetimes": ({"a": vs.Exponential(rate=1), "b": vs.Exponential(rate=0.02)}, {"a": 0.7}),
    "a bathtub": ({"a": vs.Weibull(0.7, 10), "b": vs.Weibull(6, 900)}, {"a": 0.15}),
    "counts": ({"a": vs.Poisson(1), "b": vs.Poisson(7), "c": vs.Poisson(30)}, {"a": 0.5, "b": 0.4}),
    "coins": ({"a": vs.Binomial(20, 0.1), "b": vs.Binomial(20, 0.6)}, {"a": 0.9}),
    "unlike": (
        {"a": vs.Gamma(40, rate=2), "b": vs.LogNormal(1, 0.5), "c": vs.Cauchy(50, 1)},
        {"a": 0.3, "b": 0.6},
    ),
    "shares": ({"a": vs.Beta(0.5, 9), "b": vs.Beta(30, 10)}, {"a": 0.6}),
    "far from zero": ({"a": vs.Normal(1e9, 1), "b": vs.Normal(1e9 + 5, 1)}, {"a": 0.3}),
    "tiny": ({"a": vs.Normal(0, 1e-12), "b": vs.Normal(5e-12, 1e-12)}, {"a": 0.3}),
    "two small peaks": (
        {"a": vs.Normal(3, 0.1), "b": vs.Normal(8, 0.2), "c": vs.Gamma(2, rate=0.3)},
        {"a": 0.04, "b": 0.04},
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_the_search_is_never_below_the_truth(name):
    parts, weights = SHAPES[name]
    truth = vs.Mixture(parts, weights=weights)
    model = vs.Mixture({key: type(law)(*[20] * (name == "coins")) for key, law in parts.items()})
    for seed in range(3):
        y = truth.sample(1500, seed=seed)
        assert vs.fit(model, y).loglik >= truth.loglik(y)


def test_a_cure_fraction_from_censored_lives(rng):
    life = np.where(rng.random(600) < 0.3, 10 * rng.weibull(2, 600), rng.exponential(500, 600))
    dead, share = life[life < 40], vs.Param("share", lower=0, upper=1)
    model = vs.Mixture(weak=vs.Weibull(), sound=vs.Exponential(), weights={"weak": share})
    fit = vs.fit(model, vs.Censored.right(life.clip(max=40), life >= 40))

    def nll(*point):
        p = dict(zip(fit.params, point, strict=True))
        weak, sound = (
            stats.weibull_min(p["weak.shape"], 0, p["weak.scale"]),
            stats.expon(0, 1 / p["sound.rate"]),
        )
        density = p["share"] * weak.pdf(dead) + (1 - p["share"]) * sound.pdf(dead)
        return -np.log(density).sum() - (600 - len(dead)) * np.log(
            p["share"] * weak.sf(40) + (1 - p["share"]) * sound.sf(40)
        )

    assert_matches_minuit(fit, nll)


def test_two_lines_with_a_gate(rng):
    t = rng.uniform(-2, 2, 400)
    y = np.where(rng.random(400) < special.expit(t), 3 * t, 1 - t) + rng.normal(0, 0.4, 400)
    a, b, c, gate, s, x = *map(vs.Param, ["a", "b", "c", "gate", "s"]), vs.col("x")
    law = vs.Mixture(u=vs.Normal(a * x, s), v=vs.Normal(b + c * x, s), weights={"u": special.expit(gate * x)})
    model, table = vs.Model(y=law), {"x": t, "y": y}
    assert vs.fit(model, table).loglik >= model.fix({"a": 3, "b": 1, "c": -1, "gate": 1, "s": 0.4}).loglik(
        table
    )


def test_an_absent_component_is_on_its_bound():
    y = np.concatenate([np.linspace(0, 4, 50), np.linspace(6, 10, 50)])
    for extended, name in [(False, "peak.weight"), (True, "peak.yield")]:
        fit = vs.fit(vs.Mixture(peak=vs.Normal(5, 0.1), flat=vs.Uniform(0, 10), extended=extended), y)
        assert fit.params[name] == 0 and name in fit.at_bound
        rise = stats.chi2.ppf(0.95, 1) / 2
        assert fit.confint()[name] == pytest.approx((0, rise if extended else -np.expm1(-rise / 100)))


def test_a_fitted_mixture_is_a_class(rng):
    y = peak_on_slope(rng)
    fit = vs.fit(vs.Mixture(peak=vs.Normal(), rest=vs.Exponential(), extended=True).truncate(1, 9), y)
    sorter = vs.Classifier(fit, vs.Uniform(0, 12))
    grid = np.linspace(0, 12, 120_001)
    rates = vs.simulate(sorter, n=10**5, seed=1)
    assert abs(rates.beta.value - sorter.predict(grid).mean()) < 4 * rates.beta.mc_error
    assert np.exp(sorter.log_ratio(grid)).mean() == pytest.approx(1, rel=1e-3)
    assert 0 < rates.alpha.param_error < 0.03


@pytest.mark.parametrize(
    "make",
    [
        lambda: vs.Mixture(),
        lambda: vs.Mixture(a=vs.Normal(), b=vs.Poisson()),
        lambda: vs.Mixture(a=vs.Normal(), b=vs.Normal(), weights={"a": 1.5}),
        lambda: vs.Mixture(a=vs.Normal(), b=vs.Normal(), weights={"a": 0.5, "b": 0.2}),
        lambda: vs.Mixture(a=vs.Normal(), b=vs.Normal(), weights={"a": -1}, extended=True),
        lambda: vs.Mixture(a=vs.Model(u=vs.Normal()), b=vs.Model(v=vs.Normal())),
        lambda: vs.Mixture(a=vs.Normal(), b=vs.Mixture(c=vs.Normal(), d=vs.Normal(), extended=True)),
    ],
)
def test_a_meaningless_mixture_is_refused(make):
    with pytest.raises(vs.ModelError):
        make()


def test_a_component_that_is_mostly_censored_is_found():
    truth = vs.Mixture(u=vs.Logistic(6.6, 1), v=vs.Gumbel(14.8, 1), weights={"u": 0.39})
    for seed in range(5):
        y = truth.sample(600, seed=seed)
        lives = vs.Censored.right(y.clip(max=15.2), y > 15.2)
        assert vs.fit(vs.Mixture(u=vs.Logistic(), v=vs.Gumbel()), lives).loglik >= truth.loglik(lives)


def test_a_background_whose_slope_ends_on_zero_is_still_a_model(rng):
    y = np.concatenate([10 * rng.random(500) ** 0.9, rng.normal(5, 0.3, 60)])
    fit = vs.fit(vs.Mixture(peak=vs.Normal(), rest=vs.Exponential()).truncate(0, 10), y)
    assert fit.at_bound == ["rest.rate"]
    assert fit.model.loglik(y) == pytest.approx(fit.loglik)
    assert fit.bootstrap(20, seed=1).ok.all()
