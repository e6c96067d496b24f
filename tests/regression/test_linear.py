"""Linear models against statsmodels, exact arithmetic and published figures."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import verosim as vs
from formulaic import model_matrix
from numpy.testing import assert_allclose


def values(mapping):
    return np.array(list(mapping.values()))


def table(n, seed=1):
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=n), rng.normal(50, 3, n), rng.permutation(np.arange(n) % 3)
    y = 1 + x - 0.2 * z + g + rng.normal(size=n)
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": np.array(list("abc"))[g]})


def exactly(y, columns):
    """Coefficients and errors of the floats as they are, to 100 digits."""
    with mpmath.workdps(100):
        x, y = mpmath.matrix(np.column_stack(columns).tolist()), mpmath.matrix(list(y))
        inverse = (x.T * x) ** -1
        beta = inverse * (x.T * y)
        variance = mpmath.norm(y - x * beta) ** 2 / (x.rows - x.cols)
        return [float(b) for b in beta], [float(mpmath.sqrt(variance * inverse[j, j])) for j in range(x.cols)]


@pytest.mark.parametrize("n", [9, 255, 256, 257, 20_001])
@pytest.mark.parametrize("formula", ["y ~ x + z + g", "y ~ 0 + x + z", "y ~ x * g"])
def test_the_summary_is_statsmodels(formula, n):
    data = table(n)
    fit, peer = vs.regress(formula, data), sm.OLS(*map(np.asarray, model_matrix(formula, data))).fit()
    assert_allclose(values(fit.params), peer.params, rtol=1e-9)
    assert_allclose(values(fit.errors), peer.bse, rtol=1e-10)
    assert_allclose(values(fit.pvalues), peer.pvalues, rtol=1e-7, atol=1e-300)
    assert_allclose(fit.cov, peer.cov_params(), rtol=1e-8, atol=1e-15)
    assert_allclose(fit.residuals, peer.resid, atol=1e-10)
    ours = [fit.sigma**2, fit.deviance, fit.r_squared, fit.adj_r_squared, fit.f_test.statistic, fit.loglik]
    assert_allclose(
        ours, [peer.scale, peer.ssr, peer.rsquared, peer.rsquared_adj, peer.fvalue, peer.llf], 1e-10
    )
    assert fit.f_test.df == (peer.df_model, peer.df_resid)
    assert_allclose(fit.f_test.pvalue, peer.f_pvalue, rtol=1e-7, atol=1e-300)
    # statsmodels does not count sigma.
    assert_allclose([fit.aic, fit.bic], [peer.aic + 2, peer.bic + np.log(n)], rtol=1e-12)
    for method in ("profile", "wald"):
        assert_allclose(values(fit.confint(0.9, method=method)), peer.conf_int(0.1), rtol=1e-8)


def test_predictions_and_their_intervals():
    data, new = table(40), table(7, seed=2).drop(columns="y").query("g != 'a'")
    y, x = model_matrix("y ~ g + center(z) + bs(x, df=4, extrapolation='extend')", data)
    fit = vs.regress("y ~ g + center(z) + bs(x, df=4, extrapolation='extend')", data)
    peer = sm.OLS(np.asarray(y), np.asarray(x)).fit().get_prediction(x.model_spec.get_model_matrix(new))
    assert_allclose(fit.predict(new), peer.predicted_mean, rtol=1e-10)
    for interval in ("confidence", "prediction"):
        found = fit.predict(new, interval, 0.8)
        assert_allclose(
            np.c_[found.lower, found.upper], peer.conf_int(interval == "prediction", 0.2), rtol=1e-9
        )
    assert fit.predict(new[:0]).shape == (0,)


def test_an_offset_moves_the_response():
    data = table(30)
    fit, moved = vs.regress("y ~ x + offset(2 * z)", data), vs.regress("I(y - 2 * z) ~ x", data)
    assert fit.params == moved.params
    assert_allclose(fit.predict(data), moved.predict(data) + 2 * data.z)


def test_longley_has_its_certified_digits():
    fit = vs.regress("TOTEMP ~ .", sm.datasets.longley.load_pandas().data)
    assert_allclose(
        [fit.params["Intercept"], fit.params["YEAR"]], [-3482258.63459582, 1829.15146461355], 1e-13
    )
    assert_allclose(
        [fit.errors["Intercept"], fit.errors["YEAR"]], [890420.383607373, 455.478499142212], 1e-11
    )


@pytest.mark.parametrize(("low", "high", "degree"), [(-9, -3, 10), (0, 20, 12), (1.7e9, 1.7e9 + 1e5, 2)])
@pytest.mark.parametrize("noise", [1e-9, 1.0, 1e9])
def test_high_powers_keep_their_digits(low, high, degree, noise):
    rng = np.random.default_rng(3)
    x = rng.uniform(low, high, 40)
    y, powers = (
        np.sin((x - low) / (high - low)) + noise * rng.normal(size=40),
        [x**k for k in range(degree + 1)],
    )
    fit = vs.regress("y ~ .", {"y": y} | {f"x{k}": powers[k] for k in range(1, degree + 1)})
    coefficients, errors = exactly(y, powers)
    assert_allclose(values(fit.params), coefficients, rtol=1e-10)
    assert_allclose(values(fit.errors), errors, rtol=1e-8)


@pytest.mark.parametrize("formula", ["y ~ g * t", "y ~ 0 + g + t", "y ~ 0 + g + g:t"])
def test_timestamps_beside_a_factor(formula):
    data = table(30).assign(t=lambda d: 1.7e9 + 60 * d.x)
    fit = vs.regress(formula, data)
    coefficients, errors = exactly(data.y, list(np.asarray(model_matrix(formula, data).rhs, float).T))
    assert_allclose(values(fit.params), coefficients, rtol=1e-11)
    assert_allclose(values(fit.errors), errors, rtol=1e-9)


@pytest.mark.parametrize(("shift", "scale"), [(2.0**30, 1.0), (0.0, 2.0**-400), (0.0, 2.0**400)])
def test_shifts_and_scales_change_only_what_they_should(shift, scale):
    data = table(50).assign(x=lambda d: np.round(d.x * 64) / 64, y=lambda d: np.round(d.y * 64) / 64)
    fit = vs.regress("y ~ x", data)
    moved = vs.regress("y ~ x", {"x": data.x / scale + shift, "y": data.y * scale + shift})
    assert_allclose(moved.params["x"] / scale / scale, fit.params["x"], rtol=1e-13)
    assert_allclose(moved.errors["x"] / scale / scale, fit.errors["x"], rtol=1e-12)
    assert_allclose(moved.r_squared, fit.r_squared, rtol=1e-12)


def test_collinear_columns_are_refused_by_name():
    celsius = np.array([10.0, 15, 20, 25, 30, 35])
    data = {"y": [3.1, 4.0, 5.2, 5.9, 7.1, 7.8], "celsius": celsius, "fahrenheit": 1.8 * celsius + 32}
    with pytest.raises(
        vs.FitError, match="'fahrenheit' is collinear with 'Intercept' and 'celsius'"
    ) as caught:
        vs.regress("y ~ celsius + fahrenheit", data)
    assert caught.value.cause == "not identified"
    fit = vs.regress("y ~ celsius", data)
    assert_allclose(values(fit.params), [1.20952380952, 0.191428571429], rtol=1e-11)
    assert_allclose(values(fit.errors), [0.158793638100, 0.00659828879074], rtol=1e-11)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + z + I(x / 3 - z / 7)", "collinear with 'x' and 'z',"),
        ("y ~ x + I(0 * x + 0.1)", "collinear with 'Intercept',"),
        ("y ~ x + I(0 * x)", "zero in every row"),
        ("y ~ g + I(g == 'a')", r"'Intercept', 'g\[T.b\]' and 'g\[T.c\]'"),
        ("y ~ I(x + 1e9) + I(3 * x + 1e9)", "collinear"),
        ("I(0 * y + 2) ~ x", "is 2 in every row"),
    ],
)
@pytest.mark.parametrize("n", [12, 30_000])
def test_what_has_no_maximum(formula, message, n):
    with pytest.raises(vs.FitError, match=message):
        vs.regress(formula, table(n))


def test_an_exact_fit_says_so():
    x = np.arange(21.0)
    fit = vs.regress("y ~ x + I(x**2) + I(x**5)", {"x": x, "y": 1 + x + x**2 + x**5})
    assert list(fit.params.values()) == [1, 1, 1, 1]
    assert "exact to rounding" in repr(fit)
    assert "exact to rounding" not in repr(vs.regress("y ~ x", table(10)))


def test_threads_change_no_bit():
    data = table(70_000).assign(b=lambda d: d.y > -8, k=lambda d: d.index % 700, m=lambda d: d.index % 31)
    for formula, family in [
        ("y ~ x + g", "gaussian"),
        ("b ~ x + g", "binomial"),
        ("y ~ (1|k) + (1|m)", "gaussian"),
    ]:
        one, three = (vs.regress(formula, data, family, threads=threads) for threads in (1, 3))
        assert (one.params, one.errors, one.loglik) == (three.params, three.errors, three.loglik)


def test_a_fit_prints_and_pickles():
    data = table(20).rename(columns={"x": "<b>"})
    fit = vs.regress("y ~ `<b>` + poly(z, 2) + C(g, contr.sum)", data)
    copy = pickle.loads(pickle.dumps(fit))
    assert repr(copy) == repr(fit)
    assert copy.to_dict()["f_test"]["df"] == [5, 14]
    assert_allclose(copy.predict(data), data.y - fit.residuals)
    assert "&lt;b&gt;" in fit._repr_html_()


@pytest.mark.parametrize(
    "right", ["g", "0 + g", "x + g + h", "g + stamp", "x:g + h", "0 + g + x + offset(x * x)"]
)
def test_a_factor_of_many_levels_gives_the_fit_of_its_dummies(rng, right):
    level, x = rng.permutation(np.arange(900) % 150), rng.normal(size=900)
    table = pd.DataFrame({"g": [f"g{k:03}" for k in level], "x": x, "h": rng.choice(list("abc"), 900)})
    table["stamp"], table["y"] = (
        1e6 + rng.normal(size=900),
        rng.normal(size=150)[level] + x + rng.normal(size=900),
    )
    fit = vs.regress(f"y ~ {right}", table)
    # The peer cannot take a column far from 0, so it gets one that only moves the intercept.
    moved = table.assign(stamp=table.stamp - 1e6, y=table.y - x * x * ("offset" in right))
    peer = smf.ols("y ~ " + right.removesuffix(" + offset(x * x)"), moved).fit()
    names = [name for name in fit.params if name != "Intercept" or "stamp" not in right]
    for own, theirs in ((fit.params, peer.params), (fit.errors, peer.bse)):
        assert_allclose([own[name] for name in names], theirs[names], rtol=1e-8, atol=1e-11)
    assert_allclose([fit.loglik, fit.sigma], [peer.llf, peer.scale**0.5], rtol=1e-11)
    assert_allclose(fit.residuals, peer.resid, atol=1e-9)
    if "0 +" not in right:
        assert_allclose([fit.r_squared, fit.f_test.statistic], [peer.rsquared, peer.fvalue])
    band = fit.predict(table[:5], "confidence")
    widths = np.diff(peer.get_prediction(moved[:5]).conf_int()).ravel()
    assert_allclose(band.upper - band.lower, widths, rtol=1e-8)


def test_a_column_that_a_wide_factor_spans_is_named(rng):
    level = np.arange(900) % 150
    table = {"y": rng.normal(size=900), "g": level.astype(str), "x": rng.normal(size=150)[level]}
    with pytest.raises(vs.FitError, match="'x'") as refusal:
        vs.regress("y ~ g + x", table)
    assert refusal.value.cause == "not identified"
