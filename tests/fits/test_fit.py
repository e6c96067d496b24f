"""Estimates, errors, bounds and refusals of `fit`."""

import numpy as np
import pytest
import statsmodels.api as sm
import verosim as vs
from conftest import assert_matches_minuit, errors, values
from scipy import optimize, special, stats

a, b, c, x = vs.Param("a"), vs.Param("b"), vs.Param("c"), vs.col("x")


@pytest.mark.parametrize("n", [2, 3, 7, 255, 257, 4097, 100_003])
def test_a_normal_fit_is_the_closed_form(rng, n):
    y = rng.normal(3, 2, n)
    fit, loglik = vs.fit(vs.Normal(), y), stats.norm.logpdf(y, y.mean(), y.std()).sum()
    np.testing.assert_allclose(values(fit), [y.mean(), y.std()], rtol=1e-12)
    np.testing.assert_allclose(errors(fit), y.std() / np.sqrt([n, 2 * n]), rtol=1e-10)
    np.testing.assert_allclose(
        [fit.loglik, fit.aic, fit.bic], [loglik, 4 - 2 * loglik, 2 * np.log(n) - 2 * loglik]
    )
    assert (fit.n, fit.at_bound, fit.model) == (n, [], vs.Normal(*values(fit)))


@pytest.mark.parametrize("method", ["auto", "newton", "bfgs", "nelder-mead"])
@pytest.mark.parametrize(("kind", "peer_kind"), [("hessian", "nonrobust"), ("sandwich", "HC0")])
def test_linear_predictors_match_statsmodels(rng, method, kind, peer_kind):
    t = rng.normal(size=300)
    for law, peer, y in [
        (vs.Poisson(np.exp(a + b * x)), sm.Poisson, rng.negative_binomial(2, 1 / (1 + np.exp(t / 2)))),
        (vs.Bernoulli(special.expit(a + b * x)), sm.Logit, rng.random(300) < special.expit(t)),
        (vs.Bernoulli(special.ndtr(a + b * x)), sm.Probit, rng.random(300) < special.expit(t)),
    ]:
        fit = vs.fit(vs.Model(y=law), {"x": t, "y": y}, method=method, errors=kind)
        want = peer(y * 1.0, sm.add_constant(t)).fit(disp=0, cov_type=peer_kind)
        np.testing.assert_allclose(values(fit), want.params, atol=1e-6)
        np.testing.assert_allclose(fit.cov, want.cov_params(), atol=1e-5 * want.bse.min() ** 2)
        assert fit.loglik == pytest.approx(want.llf, rel=1e-11)


def test_sandwich_errors_of_a_normal_use_the_fourth_moment(rng):
    y = rng.exponential(size=500)
    want = [y.std(), np.std((y - y.mean()) ** 2) / (2 * y.std())] / np.sqrt(500)
    np.testing.assert_allclose(errors(vs.fit(vs.Normal(), y, errors="sandwich")), want, rtol=1e-9)


def test_a_chain_of_columns_matches_iminuit(rng):
    u = rng.gamma(3, 2, 200)
    v = rng.normal(1 + u / 2, 0.3 * u)
    model = vs.Model(x=vs.Gamma(), v=vs.Normal(a + b * x, c * x))
    assert_matches_minuit(
        vs.fit(model, {"x": u, "v": v}),
        lambda k, r, a, b, c: (
            -(stats.gamma.logpdf(u, k, scale=1 / r) + stats.norm.logpdf(v, a + b * u, c * u)).sum()
        ),
    )


CURVES = {
    "decay": (lambda a, b, c, x: a * np.exp(-b * x) + c, [50, 0.3, 4], (0, 20)),
    "slow decay": (lambda a, b, c, x: a * np.exp(-x / b) + c, [900, 2500, 40], (0, 1e4)),
    "saturation": (lambda a, b, c, x: a * x / (b + x) + c, [200, 0.06, 3], (0.01, 1)),
    "growth": (lambda a, b, c, x: a / (1 + np.exp(-(x - b) / c)), [100, 30, 5], (0, 60)),
    "dose": (lambda a, b, c, x: a / (1 + (x / b) ** c), [100, 12, 2], (0, 60)),
    "bump": (lambda a, b, c, x: a * np.exp(-(((x - b) / c) ** 2) / 2), [30, 450, 8], (400, 500)),
    "power": (lambda a, b, c, x: a * x**b + c, [0.02, 2.5, 10], (1, 50)),
}


@pytest.mark.parametrize("name", CURVES)
def test_everyday_curves_need_no_start(rng, name):
    curve, truth, span = CURVES[name]
    t = np.linspace(*span, 80)
    y = curve(*truth, t) + rng.normal(size=80)
    best, _ = optimize.curve_fit(lambda t, *p: curve(*p, t), t, y, truth)
    fit = vs.fit(vs.Model(y=vs.Normal(curve(a, b, c, x))), {"x": t, "y": y})
    assert fit.params["y.sigma"] == pytest.approx(np.sqrt(np.mean((y - curve(*best, t)) ** 2)), rel=1e-7)


@pytest.mark.parametrize(
    ("shift", "scale"), [(1e9, 1), (0, 1e-12), (0, 1e12), (-1e3, 1e-3), (0, 1e-100), (0, 1e100)]
)
@pytest.mark.parametrize(
    "law", [vs.Normal(), vs.Uniform(), vs.Logistic(), vs.Normal().truncate(vs.col("x"))], ids=repr
)
def test_shifting_and_scaling_change_only_what_they_should(rng, law, shift, scale):
    y = shift + scale * rng.normal(size=200)
    low = np.full(200, shift - 4 * scale)
    moved = vs.fit(vs.Model(y=law), {"y": y, "x": low})
    plain = vs.fit(vs.Model(y=law), {"y": (y - shift) / scale, "x": (low - shift) / scale})
    shifts = np.array([shift, shift if law == vs.Uniform() else 0])
    np.testing.assert_allclose((values(moved) - shifts) / scale, values(plain), atol=1e-6)
    np.testing.assert_allclose(errors(moved) / scale, errors(plain), rtol=1e-5)
    assert moved.loglik + 200 * np.log(scale) == pytest.approx(plain.loglik, abs=1e-6)
    ends = (np.array(list(moved.confint().values())) - shifts[:, None]) / scale
    np.testing.assert_allclose(ends, list(plain.confint().values()), atol=1e-5)


def test_a_line_through_timestamps(rng):
    t = 1.7e9 + np.arange(100.0)
    y = 0.5 * (t - t[0]) + rng.normal(size=100)
    fit, want = vs.fit(vs.Model(y=vs.Normal(a + b * x)), {"x": t, "y": y}), stats.linregress(t - t[0], y)
    assert fit.params["b"] == pytest.approx(want.slope, rel=1e-6)
    assert fit.errors["b"] == pytest.approx(want.stderr * np.sqrt(0.98), rel=1e-4)
    middle = fit.derive(a + b * t.mean())
    assert middle.error == pytest.approx(fit.params["y.sigma"] / 10, rel=0.01)


def test_a_model_with_nothing_free_gives_a_fit():
    fit = vs.fit(vs.Normal(0, 1), [0.5, 1.0])
    assert (fit.params, fit.cov.shape, fit.confint()) == ({}, (0, 0), {})
    assert fit.aic == pytest.approx(-2 * stats.norm.logpdf([0.5, 1.0]).sum())


@pytest.mark.parametrize("method", ["auto", "bfgs", "nelder-mead"])
def test_a_maximum_on_a_bound_is_a_result(method):
    y = [-1.4, -0.9, -0.6, -0.3, 0.1, 0.2, -1.1, 0.5, -0.8]
    fit = vs.fit(vs.Normal(vs.Param("mu", lower=0), 1), y, method=method)
    assert (fit.params, fit.at_bound) == ({"mu": 0}, ["mu"])
    assert np.isnan(fit.errors["mu"])
    for rise in (1, 3.841459):
        high = np.mean(y) + np.sqrt(np.mean(y) ** 2 + rise / 9)
        assert fit.confint(stats.chi2.cdf(rise, 1), method="profile")["mu"] == pytest.approx(
            (0, high), rel=1e-7
        )


RISE = stats.chi2.ppf(0.95, 1)


@pytest.mark.parametrize(
    ("law", "data", "name", "value", "interval"),
    [
        (vs.Poisson(), [0, 0, 0], "rate", 0, (0, RISE / 6)),
        (vs.Binomial(20), [0], "p", 0, (0, 1 - np.exp(-RISE / 40))),
        (vs.Bernoulli(), [1] * 5, "p", 1, (np.exp(-RISE / 10), 1)),
        (vs.Exponential(), vs.Censored.right([4, 6], True), "rate", 0, (0, RISE / 20)),
        (vs.Weibull(2), vs.Censored.right([3, 4], True), "scale", np.inf, (np.sqrt(50 / RISE), np.inf)),
    ],
)
def test_a_limit_is_a_bound(law, data, name, value, interval):
    fit = vs.fit(law, data)
    assert (fit.params[name], fit.at_bound, fit.loglik) == (value, [name], pytest.approx(0))
    assert fit.confint(method="profile")[name] == pytest.approx(interval, rel=1e-7)


def test_light_tails_give_the_limiting_family():
    y = np.arange(20.0, 30)
    for law, limit, name in [
        (vs.StudentT(), vs.Normal(), "df"),
        (vs.NegativeBinomial(), vs.Poisson(), "size"),
    ]:
        fit, want = vs.fit(law, y), vs.fit(limit, y)
        assert (fit.params[name], fit.at_bound) == (np.inf, [name])
        assert (fit.loglik, fit.model.loglik(y)) == pytest.approx((want.loglik, want.loglik))
        assert fit.errors["mu"] == pytest.approx(errors(want)[0])
        low, high = fit.confint(method="profile")[name]
        assert high == np.inf
        assert 2 * (fit.loglik - vs.fit(law.fix({name: low}), y).loglik) == pytest.approx(RISE, abs=1e-5)


def test_the_end_of_a_uniform_has_its_exact_interval():
    fit = vs.fit(vs.Uniform(0), [0.2, 0.9, 1.4, 2.0])
    assert fit.confint()["high"] == pytest.approx((2, 2 / 0.05**0.25))


T = np.arange(1.0, 11)
LINE = {"x": T, "y": np.sin(T) + T}


@pytest.mark.parametrize("method", ["auto", "bfgs", "nelder-mead"])
@pytest.mark.parametrize(
    ("cause", "model", "data"),
    [
        ("unbounded", vs.Normal(), [2.0]),
        *(("unbounded", law(), [0.3] * 5) for law in (vs.Normal, vs.Uniform, vs.Gamma, vs.Weibull, vs.Beta)),
        ("unbounded", vs.Cauchy(), [1, 1, 1, 1, 2, 5]),
        ("unbounded", vs.Model(y=vs.Normal(a + b * x)), {"x": T, "y": 0.3 * T + 0.1}),
        ("separation", vs.Model(y=vs.Bernoulli(special.expit(a + b * x))), {"x": T, "y": T > 5}),
        (
            "separation",
            vs.Model(y=vs.Bernoulli(special.expit(a + b * x))),
            {"x": T > 6, "y": [0, 1, 0, 0, 1, 0, 1, 1, 1, 1]},
        ),
        ("not identified", vs.Normal(a + b), T),
        ("not identified", vs.Model(y=vs.Normal(a * b * x)), LINE),
        ("not identified", vs.Model(y=vs.Normal(a + b * x + c * (1.8 * x + 32))), LINE),
        ("not identified", vs.Model(y=vs.Normal(a + b * (x > 99))), LINE),
        (
            "collapsed",
            vs.Mixture(a=vs.Normal(), b=vs.Normal()),
            [-1.6, -1.1, -0.7, -0.4, -0.1, 0.2, 0.5, 0.8, 1.2, 1.7, 6, 6, 6, 6],
        ),
    ],
)
def test_a_fit_with_no_maximum_says_why(cause, model, data, method):
    with pytest.raises(vs.FitError) as caught:
        vs.fit(model, data, method=method)
    assert caught.value.cause == cause, caught.value


def test_a_maximum_at_a_kink_is_found():
    model = vs.Model(y=vs.Normal(a + b * x + c * np.maximum(x - vs.Param("knot"), 0)))
    for seed in range(10):
        rng = np.random.default_rng(seed)
        t = np.sort(rng.uniform(0, 10, 60))
        table = {"x": t, "y": 1 + 0.5 * t + 1.5 * (t - 6).clip(0) + rng.normal(0, 0.5, 60)}
        fit = vs.fit(model, table)
        assert fit.loglik >= vs.fit(model.fix({"knot": 6}), table).loglik
        assert 0.05 < fit.errors["knot"] < 0.5


def test_a_heavy_tailed_location_is_the_best_of_its_peaks():
    y = [-10, -9, -5, 0, 3, 7, 7.05, 7.1]
    assert vs.fit(vs.Cauchy(scale=0.1), y).params["loc"] == pytest.approx(7.05, abs=0.01)


def test_a_maximum_where_an_argument_meets_its_limit_is_on_a_bound():
    fit = vs.fit(vs.Poisson(a + 3), [0])
    assert (fit.params["a"], fit.at_bound) == (pytest.approx(-3), ["a"])


def test_the_half_width_of_a_uniform_covers(rng):
    # The sample's range over the true one is Beta(n - 1, 2).
    y = rng.random(20)
    high = vs.fit(vs.Uniform(a - c, a + c), y).confint()["c"][1]
    assert 0.93 <= stats.beta.sf(np.ptp(y) / (2 * high), 19, 2) <= 0.99
