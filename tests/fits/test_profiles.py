"""Intervals, profiles, contours, surfaces and derived figures."""

import numpy as np
import pytest
import verosim as vs
from conftest import errors, values
from scipy import optimize, stats

Y = np.random.default_rng(5).normal(3, 2, 12)
a, b, x = vs.Param("a"), vs.Param("b"), vs.col("x")


def assert_ends_drop(fit, refit, level=0.95):
    """At each end of each interval, `refit(name, value)` is the quantile below the maximum."""
    for name, ends in fit.confint(level, method="profile").items():
        assert ends[0] < fit.params[name] < ends[1]
        for end in ends:
            assert 2 * (fit.loglik - refit(name, end)) == pytest.approx(stats.chi2.ppf(level, 1), abs=1e-5), (
                name
            )


@pytest.mark.parametrize("level", [1e-3, 0.68, 0.95, 1 - 1e-9])
def test_normal_intervals(level):
    fit, rise = vs.fit(vs.Normal(), Y), stats.chi2.ppf(level, 1)
    ratios = [
        optimize.brentq(lambda r: 12 * (r**-2 - 1 + 2 * np.log(r)) - rise, 1, far) for far in (0.01, 100)
    ]
    got = fit.confint(level, method="profile")
    np.testing.assert_allclose(
        got["mu"], Y.mean() + Y.std() * np.sqrt(np.expm1(rise / 12)) * np.array([-1, 1])
    )
    np.testing.assert_allclose(got["sigma"], Y.std() * np.array(ratios))
    np.testing.assert_allclose(
        fit.confint(level, "wald")["mu"], stats.norm.interval(level, Y.mean(), Y.std() / 12**0.5)
    )


@pytest.mark.parametrize("n", [8, 200])
@pytest.mark.parametrize(
    "truth",
    [
        vs.Gamma(0.3, rate=1e-6),
        vs.Gamma(5000, rate=2),
        vs.Weibull(0.5, 1e5),
        vs.Beta(0.4, 30),
        vs.Gumbel(1e6, 3),
        vs.Cauchy(0, 1e-5),
        vs.Laplace(1, 2),
        vs.LogNormal(0, 4),
    ],
    ids=repr,
)
def test_an_interval_ends_where_the_fixed_model_is_rejected(truth, n):
    y, law = truth.sample(n, seed=1), type(truth)()
    assert_ends_drop(vs.fit(law, y), lambda name, end: vs.fit(law.fix({name: end}), y).loglik)


def test_an_interval_with_no_upper_end(rng):
    t = np.linspace(0.1, 1, 12)
    table = {"x": t, "y": 20 * t / (4 + t) + rng.normal(0, 0.3, 12)}
    positive = vs.Param("b", lower=0)
    fit = vs.fit(vs.Model(y=vs.Normal(a * x / (positive + x), 0.3)), table)
    line = vs.fit(vs.Model(y=vs.Normal(a * x, 0.3)), table)
    assert 0 < 2 * (fit.loglik - line.loglik) < 3.8
    assert [ends[1] for ends in fit.confint().values()] == [np.inf, np.inf]


def test_a_profile_refits_the_other_parameters():
    fit = vs.fit(vs.Normal(), Y)
    for grid in (None, [9, -50, 3, 3]):
        curve = fit.profile("mu", grid)
        np.testing.assert_allclose(
            curve.statistic, 12 * np.log1p((curve.values - Y.mean()) ** 2 / Y.var()), atol=1e-8
        )


def test_a_profile_outside_the_domain_has_no_likelihood():
    assert vs.fit(vs.Normal(), Y).profile("sigma", [-1, 0]).loglik.tolist() == [-np.inf] * 2


def test_a_contour_is_a_closed_level_set(rng):
    t = rng.uniform(100, 101, 15)
    y = t + rng.normal(size=15)
    fit = vs.fit(vs.Model(y=vs.Normal(a + b * x)), {"x": t, "y": y})
    edge = fit.contour("b", "a", 0.9, method="profile")
    spread = np.mean((y - edge.y[:, None] - edge.x[:, None] * t) ** 2, axis=1)
    np.testing.assert_allclose(
        15 * np.log(spread / fit.params["y.sigma"] ** 2), stats.chi2.ppf(0.9, 2), atol=1e-5
    )
    assert (edge.x[0], edge.y[0]) == (edge.x[-1], edge.y[-1])
    assert np.ptp(edge.x) / 2 == pytest.approx(
        fit.errors["b"] * np.sqrt(15 * np.expm1(4.60517 / 15)), rel=0.01
    )


def test_a_contour_follows_a_bound():
    edge = vs.fit(vs.Normal(vs.Param("mu", lower=Y.mean() + 0.3)), Y).contour("mu", "sigma")
    assert edge.x.min() == pytest.approx(Y.mean() + 0.3)
    assert np.isfinite(edge.y).all() and edge.x.max() > Y.mean() + 1


def test_a_surface_has_an_axis_for_each_grid():
    mu, sigma = np.array([1.0, 2, 3]), np.array([0.5, 4])
    got = vs.surface(vs.Normal(), Y, {"sigma": sigma, "mu": mu})
    np.testing.assert_allclose(
        got.loglik, stats.norm.logpdf(Y, mu[:, None], sigma[:, None, None]).sum(axis=2)
    )
    coin = vs.surface(vs.Binomial(10), [7], {"p": [0, 0.7, 1]})
    np.testing.assert_allclose(coin.loglik, stats.binom.logpmf(7, 10, [0, 0.7, 1]))
    ends = vs.surface(vs.Uniform(0), [1, 2], {"high": [1.5, 2, 4]})
    np.testing.assert_allclose(ends.loglik, [-np.inf, -2 * np.log(2), -2 * np.log(4)])


def test_derive_is_the_delta_method():
    fit = vs.fit(vs.Gamma(), abs(Y))
    (shape, _), mean = values(fit), fit.derive(vs.Param("shape") / vs.Param("rate"))
    assert (mean.value, mean.error) == pytest.approx((abs(Y).mean(), abs(Y).mean() / np.sqrt(12 * shape)))
    np.testing.assert_allclose(fit.corr * np.outer(errors(fit), errors(fit)), fit.cov)


def test_a_parameter_on_a_bound_spoils_only_what_uses_it():
    fit = vs.fit(vs.Normal(vs.Param("mu", upper=0)), Y)
    assert fit.derive(2 * vs.Param("sigma")).error == pytest.approx(2 * fit.errors["sigma"])
    assert np.isnan(fit.derive(vs.Param("mu") + vs.Param("sigma")).error)


def test_bad_questions_are_refused():
    fit = vs.fit(vs.Normal(), Y)
    for call in (
        lambda: fit.confint(95),
        lambda: fit.confint(np.nan),
        lambda: fit.confint(method="exact"),
        lambda: fit.profile("nu"),
        lambda: fit.contour("mu", "mu"),
        lambda: fit.derive(vs.Param("nu")),
        lambda: fit.derive(x),
        lambda: fit.derive(np.log(-vs.Param("sigma"))),
        lambda: vs.surface(vs.Normal(), Y, {"nu": [1]}),
        lambda: vs.surface(vs.Normal(), Y, {"mu": [np.nan]}),
    ):
        with pytest.raises(ValueError):
            call()


def test_an_interval_leaves_a_limit_of_zero():
    law, y = vs.StudentT(0.9).truncate(0, None), [7, 40, 1, 40, 0.1, 3, 0.5, 0.5, 40]
    fit = vs.fit(law, y)
    assert 2 * (fit.loglik - vs.fit(law.fix({"sigma": 2}), y).loglik) < 1
    assert fit.confint()["sigma"][1] > 2
