"""Intervals of parameters and of derived figures: their exact laws, their methods and their refusals."""

import pickle

import numpy as np
import pytest
import verosim as vs
from pytest import approx
from scipy import optimize, stats

a, b, x = vs.Param("a"), vs.Param("b"), vs.col("x")
LIVES = np.array([412.0, 608, 655, 790, 845, 930, 1010, 1180, 1260, 1540])
PARTS = np.array([49.2, 51.0, 50.3, 48.7, 50.9, 49.8, 50.1, 51.6])
LINE = {"x": np.arange(1.0, 8), "y": np.array([2.3, 2.9, 4.4, 4.6, 6.5, 6.4, 8.1])}


def noncentrality(t, df, tail):
    """That at which the noncentral t exceeds `t` with this probability."""
    return optimize.brentq(lambda delta: stats.nct.sf(t, df, delta) - tail, t - 30, t + 30)


@pytest.mark.parametrize("origin", [0, 1e6])
def test_a_normal_linear_model_gets_the_intervals_of_a_regression(origin):
    table = LINE | {"x": LINE["x"] + origin}
    fit, line = vs.fit(vs.Model(y=vs.Normal(a + b * x)), table), stats.linregress(table["x"], table["y"])
    found = fit.confint(0.9)
    assert found["b"] == approx(stats.t.interval(0.9, 5, line.slope, line.stderr), rel=1e-6)
    squares = 7 * fit.params["y.sigma"] ** 2
    assert found["y.sigma"] == approx(np.sqrt(squares / stats.chi2.isf([0.05, 0.95], 5)), rel=1e-6)
    band = vs.regress("y ~ x", table).predict({"x": [origin + 9]}, "confidence")
    assert fit.derive(a + b * (origin + 9)).interval() == approx((*band.lower, *band.upper), rel=1e-5)
    assert {ends.method for ends in found.values()} == {"exact"}


def test_a_ratio_of_coefficients_gets_fiellers_interval():
    line = vs.regress("y ~ x", LINE)
    (u, v), t = line.params.values(), stats.t.isf(0.025, 5)
    (uu, uv), (_, vv) = t * t * line.cov
    fieller = np.sort(np.roots([v * v - vv, 2 * (u * v - uv), u * u - uu]))
    assert line.derive(-vs.Param("Intercept") / vs.Param("x")).interval() == approx(fieller, rel=1e-5)
    assert vs.fit(vs.Model(y=vs.Normal(a + b * x)), LINE).derive(-a / b).interval() == approx(
        fieller, rel=1e-5
    )


def test_each_independent_column_has_its_own_law():
    fit = vs.fit(vs.Model(u=vs.Exponential(), v=vs.Weibull(), w=vs.Normal()), dict.fromkeys("uvw", LIVES))
    found = fit.confint()
    assert found["u.rate"] == approx(stats.gamma.interval(0.95, 10, scale=1 / LIVES.sum()))
    assert found["v.shape"] == approx(vs.fit(vs.Weibull(), LIVES).confint()["shape"], rel=1e-6)
    assert found["w.sigma"] == approx(vs.fit(vs.Normal(), LIVES).confint()["sigma"])


@pytest.mark.parametrize(("family", "link"), [(vs.Normal, np.positive), (vs.LogNormal, np.exp)])
def test_normal_tolerance_limits_and_shares_are_the_noncentral_ts(family, link):
    fit, root = vs.fit(family(), link(PARTS)), np.sqrt(8)
    mean, error = PARTS.mean(), stats.sem(PARTS)
    factors = stats.nct.ppf([0.025, 0.975], 7, stats.norm.ppf(0.9) * root)
    assert fit.quantile(0.9).interval() == approx(link(mean + factors * error), rel=1e-6)
    share = stats.norm.cdf(noncentrality((53 - mean) / error, 7, 0.05) / root)
    bound = fit.probability(high=link(53.0)).interval(side="lower")
    assert (*bound, bound.method) == (approx(share, rel=1e-6), 1, "exact")


def test_capability_is_that_of_the_nearer_limit():
    fit = vs.fit(vs.Normal(), PARTS)
    ppk, t = fit.capability(20, 55), (55 - PARTS.mean()) / stats.sem(PARTS)
    assert ppk.value == approx((55 - PARTS.mean()) / (3 * PARTS.std()))
    assert ppk.interval() == approx(
        [noncentrality(t, 7, p) / (3 * np.sqrt(8)) for p in (0.025, 0.975)], rel=1e-5
    )


def test_a_figure_has_the_profile_that_it_would_have_as_a_parameter():
    shape = vs.Param("shape")
    factor = (-np.log(0.99)) ** (1 / shape)
    lives = vs.Censored.right(LIVES.clip(max=1100), LIVES > 1100)
    fit, direct = vs.fit(vs.Weibull(), lives), vs.fit(vs.Weibull(shape, vs.Param("life") / factor), lives)
    for figure in (fit.quantile(0.01), fit.derive(vs.Param("scale") * factor)):
        assert (figure.value, figure.error) == approx(
            (direct.params["life"], direct.errors["life"]), rel=1e-5
        )
        assert figure.interval(method="profile") == approx(direct.confint(method="profile")["life"], rel=1e-5)
        assert figure.interval() == approx(direct.confint()["life"], rel=0.02)
        assert figure.interval(0.975, "upper") == approx((0, figure.interval()[1]))


def test_a_weibull_shape_gets_the_interval_of_its_pivot():
    # The estimate over the truth has one law for all Weibulls, which toys give directly.
    ratios = vs.toys(vs.Weibull(1, 1), 6, 200_000, seed=1).params["shape"]
    fit = vs.fit(vs.Weibull(), LIVES[:6])
    low, high = found = fit.confint(names="shape")["shape"]
    tails = np.mean(ratios > fit.params["shape"] / low), np.mean(ratios < fit.params["shape"] / high)
    # The calibration's own error in each tail is 0.15%.
    assert (found.method, tails) == ("calibrated", approx((0.025, 0.025), abs=0.005))


def test_a_calibration_depends_on_neither_threads_nor_units():
    found = vs.fit(vs.Gamma(), LIVES).confint(threads=1)
    assert found == vs.fit(vs.Gamma(), LIVES).confint(threads=3)
    assert vs.fit(vs.Gamma(), LIVES * 1e-9).confint()["shape"] == approx(found["shape"], rel=1e-6)


def test_a_figure_is_given_its_covariates():
    fit = vs.fit(vs.Model(y=vs.Weibull(scale=np.exp(a + b * x))), LINE)
    law = stats.weibull_min(fit.params["y.shape"], scale=np.exp(fit.params["a"] + 3 * fit.params["b"]))
    assert fit.quantile(0.1, {"x": 3}).value == approx(law.ppf(0.1))
    # A share's limit, taken as a quantile's level, leads back to the share's own value.
    _, most = fit.probability(high=3.5, given={"x": 3}).interval(method="profile")
    assert fit.quantile(most, {"x": 3}).interval(method="profile")[0] == approx(3.5, rel=1e-5)
    with pytest.raises(vs.DataError, match="'x'"):
        fit.quantile(0.1)


def test_counts_include_both_limits():
    fit = vs.fit(vs.Poisson(), [1, 4, 2, 5])
    assert fit.probability(2, 4.5).value == approx(stats.poisson.pmf([2, 3, 4], 3).sum())
    assert fit.quantile(0.9).interval() == tuple(stats.poisson.ppf(0.9, fit.confint()["rate"]))


def test_no_events_and_no_failures_get_exact_limits():
    assert vs.fit(vs.Binomial(59), [0]).confint()["p"] == approx((0, 1 - 0.05 ** (1 / 59)))
    fit = vs.fit(vs.Weibull(shape=2), vs.Censored.right([800] * 22, [True] * 22))
    # The success-run rule: 22 survivors show a reliability of 90% with 90% confidence.
    reliability = fit.probability(low=800).interval(0.9, "lower")
    assert (*reliability, reliability.method) == (approx(0.1 ** (1 / 22)), 1, "exact")
    life = fit.quantile(1 - reliability[0])
    assert (life.value, *life.interval(0.9, "lower")) == approx((np.inf, 800, np.inf))


def test_what_cannot_be_calibrated_says_so(tmp_path):
    inspected = vs.fit(vs.Weibull(), vs.Censored(LIVES - 100, LIVES + 100))
    found = inspected.confint()["shape"]
    assert found == inspected.confint(method="profile")["shape"]
    assert found.method == "profile" and "intervals" in found.note and found.note in str(inspected)
    vs.save(vs.fit(vs.Weibull(), LIVES), tmp_path / "fit.json")
    loaded = vs.load(tmp_path / "fit.json").quantile(0.001).interval()
    assert loaded.method == "wald" and "saved" in loaded.note and loaded[0] == 0


def test_a_figure_with_no_profile_says_so():
    fit = vs.fit(vs.Normal(), [-1.0, 0.0, 1.0])
    found = fit.derive(0 * vs.Param("mu") + 0 * vs.Param("sigma") - 2).interval()
    assert (found, found.method) == ((-2, -2), "wald") and "no slope" in found.note


def test_a_region_of_two_coefficients_is_the_f_ellipse():
    line = vs.regress("y ~ x", LINE)
    edge = vs.fit(vs.Model(y=vs.Normal(a + b * x)), LINE).contour("a", "b")
    away = np.column_stack([edge.x, edge.y]) - list(line.params.values())
    distances = np.einsum("ij,jk,ik->i", away, np.linalg.inv(line.cov), away)
    assert (edge.method, distances) == ("exact", approx(2 * stats.f.isf(0.05, 2, 5), rel=1e-6))


def test_figures_and_intervals_pickle():
    fit = vs.fit(vs.Weibull(), LIVES)
    for figure in (fit.quantile(0.1), fit.derive(2 * vs.Param("shape"))):
        found = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(figure)).interval()))
        assert (found, found.method) == (figure.interval(), "calibrated")


def test_a_bound_of_a_plain_estimate():
    assert vs.Estimate(10, 2).interval(0.9, "lower") == approx((stats.norm.ppf(0.1, 10, 2), np.inf))
    assert vs.Estimate(10, 2).interval(0.3, "upper") == approx((-np.inf, stats.norm.ppf(0.3, 10, 2)))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.quantile(1), "between 0 and 1"),
        (lambda fit: fit.probability(), "one or both"),
        (lambda fit: fit.capability(3, 2), "low the less"),
        (lambda fit: fit.quantile(0.5).interval(side="left"), "side"),
        (lambda fit: fit.confint(method="exact"), "method"),
        (lambda _: vs.fit(vs.Model(x=vs.Normal(), y=vs.Normal()), LINE).quantile(0.5), "one column"),
        (lambda _: vs.fit(vs.Poisson(), [1, 2]).capability(high=9), "counts"),
    ],
)
def test_bad_requests_are_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call(vs.fit(vs.Normal(), PARTS))
