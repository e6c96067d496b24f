"""Regressions in tests, comparisons and toys, and without their rows."""

import json
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
import verosim as vs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

N = 240
rng = np.random.default_rng(7)
DATA = pd.DataFrame(
    {"x": rng.normal(size=N), "z": rng.normal(size=N), "g": np.arange(N) // 8, "h": np.arange(N) % 8}
)
DATA["y"] = DATA.x + rng.normal(size=30)[DATA.g] + rng.normal(size=N)
DATA["k"] = rng.poisson(np.exp(1 + 0.3 * DATA.x))
DATA["b"] = rng.binomial(1, 1 / (1 + np.exp(-DATA.x)))
DATA["s"] = rng.binomial(20, 1 / (1 + np.exp(-DATA.x)))


def fits(*rights, **options):
    return [vs.regress(f"y ~ {right}", DATA, **options) for right in rights]


def test_fits_of_different_rows_are_refused():
    z = [3, 1, None, 4, 1, 5, None, 2, 6, 5]
    data = pd.DataFrame({"y": [12, 19, 33, 38, 54, 57, 73, 78, 95, 97], "x": range(1, 11), "z": z})
    null, alt = (vs.regress(formula, data, missing="drop") for formula in ("y ~ x", "y ~ x + z"))
    for call in (vs.lr_test, vs.compare):
        with pytest.raises(vs.DataError, match="10 and 8"):
            call(null, alt)
    with pytest.raises(vs.DataError, match="responses differ"):
        vs.lr_test(vs.regress("y ~ x", data[:8]), alt)
    with pytest.raises(vs.ModelError, match="different families"):
        vs.lr_test(null, vs.regress("y ~ x", data, "poisson"))
    test = vs.lr_test(vs.regress("y ~ x", data.dropna()), alt, df=1)
    assert_allclose([test.statistic, test.df, test.pvalue], [0.00317776817011, 1, 0.955045703984], rtol=1e-9)


@pytest.mark.parametrize(
    ("null", "alt", "method", "df", "refitted"),
    [
        ("x", "x + z", "F", 1, False),
        ("x", "poly(x, 3)", "F", 2, False),
        ("h", "C(h)", "F", 6, False),
        ("offset(x)", "x", "F", 1, False),
        ("x", "z + h", "toys", 1, False),
        ("offset(x)", "z", "toys", 1, False),
        ("1 + (1 | g)", "x + (1 | g)", "F", 1, True),
        ("x", "x + (1 | g)", "boundary", 1, True),
        ("x + (1 | g)", "x + (x | g)", "boundary", 2, False),
        ("x + (1 | g)", "x + (1 | I(-g)) + (1 | h)", "boundary", 1, False),
        ("x", "x + (1 | g) + (1 | h)", "toys", 2, True),
        ("x + (1 | h)", "x + (x | g)", "toys", 2, False),
    ],
)
def test_the_law_of_a_test(null, alt, method, df, refitted):
    test = vs.lr_test(*fits(null, alt), seed=1)
    assert (test.method, test.df, "Refitted by ML" in repr(test)) == (method, df, refitted)
    smaller, larger = fits(null, alt, reml=not refitted)
    assert_allclose(test.statistic, 2 * (larger.loglik - smaller.loglik), atol=1e-7)


def test_a_variance_beside_one_on_its_bound_takes_toys():
    data = DATA.assign(y=DATA.y - DATA.groupby("h").y.transform("mean"))
    null, alt = (vs.regress(formula, data) for formula in ("y ~ (1 | h)", "y ~ (1 | h) + (1 | g)"))
    assert vs.lr_test(null, alt, seed=1).method == "toys"


def test_linear_toys_follow_the_exact_law():
    toys = vs.lr_test(*fits("x + offset(z)", "x + z + h"), toys=4000, seed=1).toys
    assert stats.kstest(np.expm1(toys / N) * (N - 4) / 2, stats.f(2, N - 4).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("response", "family"), [("b", "binomial"), ("cbind(s, 20 - s)", "binomial"), ("k", "poisson")]
)
def test_toys_of_counts_follow_chi_squared(response, family):
    null, alt = (vs.regress(f"{response} ~ {right}", DATA, family) for right in ("x", "x + z"))
    assert stats.kstest(vs.lr_test(null, alt, toys=2000, seed=1).toys, stats.chi2(1).cdf).pvalue > 1e-3


def test_toys_of_a_zero_variance_follow_the_exact_law():
    # In balanced groups the estimate is zero just where the analysis of variance has F < 30 / 29.
    toys = vs.lr_test(*fits("1", "(1 | g)"), toys=4000, seed=1).toys
    assert stats.binomtest(int((toys < 1e-9).sum()), 4000, stats.f(29, 210).cdf(30 / 29)).pvalue > 1e-3


def test_toys_have_the_same_bits_wherever_they_run():
    null, alt = fits("x + (1 | g)", "x + (1 | g) + (1 | h)")
    alone = vs.lr_test(null, alt, toys=100, seed=3, threads=1).toys
    assert_array_equal(vs.lr_test(null, alt, toys=100, seed=3, threads=3).toys, alone)
    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(vs.lr_test(null, alt, toys=100, seed=3, executor=pool).toys, alone)


def test_a_linear_bootstrap_has_students_pulls():
    fit = vs.regress("y ~ x + offset(z)", DATA[:8])
    assert stats.kstest(fit.bootstrap(4000, seed=1).pulls["x"], stats.t(6).cdf).pvalue > 1e-3


def test_a_multilevel_bootstrap_draws_new_groups():
    (fit,) = fits("x + (1 | g)")
    again = fit.bootstrap(2000, seed=1)
    # Five errors of a standard deviation from 2,000 draws.
    assert_allclose(again.params["Intercept"].std(), fit.errors["Intercept"], rtol=5 / np.sqrt(4000))
    variances = again.params["g.Intercept.sd"] ** 2
    assert abs(variances.mean() - fit.random["g"].sd["Intercept"] ** 2) < 5 * stats.sem(variances)
    none = fits("x + (1 | h)")[0].bootstrap(200, seed=1)
    assert_array_equal(none.at_bound["h.Intercept.sd"], none.params["h.Intercept.sd"] == 0)


def test_a_bootstrap_counts_separated_toys():
    again = vs.regress("b ~ x", DATA[:12], "binomial").bootstrap(500, seed=1)
    assert set(again.status) == {"ok", "separation"}
    assert_array_equal(np.isnan(again.params["x"]), again.status == "separation")


def test_a_linear_contour_is_the_ellipse_of_the_ratio():
    (fit,) = fits("x + z")
    edge = fit.contour("Intercept", "x", method="profile")
    steps = np.c_[edge.x - fit.params["Intercept"], edge.y - fit.params["x"]]
    distances = (steps @ np.linalg.inv(fit.cov[:2, :2]) * steps).sum(1)
    assert_allclose(N * np.log1p(distances / (N - 3)), stats.chi2.isf(0.05, 2), rtol=1e-8)


@pytest.mark.parametrize(("formula", "family"), [("k ~ {}", "poisson"), ("y ~ {} + (1 | g)", "gaussian")])
def test_profiles_and_contours_are_refits_with_offsets(formula, family):
    def rise(right):
        return 2 * (fit.loglik - vs.regress(formula.format(right), DATA, family, reml=False).loglik)

    fit = vs.regress(formula.format("x + z"), DATA, family, reml=False)
    curve, edge = fit.profile("x", points=5), fit.contour("x", "z", points=4)
    assert_allclose([rise(f"z + offset({v} * x)") for v in curve.values], curve.statistic, atol=1e-7)
    found = [rise(f"offset({a} * x + {b} * z)") for a, b in zip(edge.x, edge.y, strict=True)]
    assert_allclose(found, stats.chi2.isf(0.05, 2), rtol=1e-7)
    assert_allclose(fit.derive(2 * vs.Param("x")).error, 2 * fit.errors["x"])


def test_rows_changed_in_place_are_noticed():
    data = {"y": DATA.k.to_numpy(float), "x": DATA.x.to_numpy().copy()}
    fit = vs.regress("y ~ x", data, "poisson")
    data["x"] *= 2
    with pytest.raises(vs.DataError, match="changed in place"):
        fit.confint()


def reloaded(fit):
    with TemporaryDirectory() as folder:
        vs.save(fit, f"{folder}/fit.json")
        return vs.load(f"{folder}/fit.json")


def test_a_fit_without_its_rows_still_predicts_and_tests():
    right = (
        "poly(x, 2) + scale(z) + bs(np.sin(z), df=4) + C(h > 3, contr.sum) + offset(z / 2) + (1 | g:I(h % 2))"
    )
    (fit,) = fits(right)
    copy = reloaded(fit)
    assert repr(copy) == repr(fit)
    assert_array_equal(copy.predict(DATA[5:50]), fit.predict(DATA[5:50]))
    assert vs.lr_test(*map(reloaded, fits("x", "x + z"))).pvalue == vs.lr_test(*fits("x", "x + z")).pvalue
    for needs_rows in (lambda: copy.confint(method="profile"), lambda: copy.residuals):
        with pytest.raises(vs.ModelError, match="loaded"):
            needs_rows()


@pytest.mark.parametrize(
    "code", ["I(x + len(x))", "x.abs()", "np.sort(x)", "I([v for v in x])", "center(x + z(1))"]
)
def test_a_loaded_fit_runs_only_plain_code(code, tmp_path):
    vs.save(fits("I(x)")[0], path := tmp_path / "fit.json")
    plain = json.dumps(json.loads(path.read_bytes()))
    path.write_text(plain.replace('"I(x)"', json.dumps(code)).replace('["x"]', '["x", "z"]'))
    with pytest.raises(vs.ModelError, match="will not run"):
        vs.load(path).predict(DATA)


def test_a_derived_mean_keeps_its_digits_on_timestamps():
    t = 1.7e9 + np.arange(100)
    fit = vs.regress("y ~ t", {"t": t, "y": vs.Normal(0, 1).sample(100, seed=1)})
    middle = fit.derive(vs.Param("Intercept") + vs.Param("t") * t.mean())
    assert middle.error == pytest.approx(fit.sigma / 10, rel=1e-6)


def test_a_figure_derived_from_a_linear_model_has_the_exact_interval():
    x, y = np.arange(6.0), np.array([1.2, 1.9, 3.4, 3.6, 5.5, 5.8])
    line = stats.linregress(x - 8, y)
    figure = vs.regress("y ~ x", {"x": x, "y": y}).derive(vs.Param("Intercept") + 8 * vs.Param("x"))
    assert figure.interval(0.9) == pytest.approx(
        stats.t.interval(0.9, 4, line.intercept, line.intercept_stderr)
    )


@pytest.mark.parametrize(
    ("null", "alt", "method"),
    [
        ("(1 | g)", "(0 + two | g)", "boundary"),
        ("(1 | g)", "(0 + flag | g)", "boundary"),
        ("(1 | g)", "(0 + three | g)", "toys"),
        ("(1 | g)", "(0 + three || g)", None),
        ("(1 | g)", "(1 | twin) + (0 + x | twin)", "boundary"),
        ("(1 | g)", "(0 + x | g) + (1 | twin)", "boundary"),
        ("(0 + I(x + 1) | g)", "(x | g)", "boundary"),
        ("(0 + I(x + 1) | g)", "(x || g)", None),
        ("(center(x) || g)", "(x | g)", "chi2"),
        ("(x | g)", "(poly(x, 2) | g)", "boundary"),
        ("(1 | g:three)", "(0 + three || g)", "chi2"),
        ("(1 | g / three)", "(0 + three | g)", "chi2"),
        ("(1 | g / three)", "(three + x | g)", "boundary"),
        ("(1 | g:three)", "(two | g)", None),
        ("(1 | g)", "(x | g:two)", None),
    ],
)
def test_group_terms_nest_by_what_they_span(null, alt, method):
    rng, row = np.random.default_rng(8), np.arange(360)
    g, two, three, x = row // 18, row % 2, row % 3, rng.normal(size=360)
    effects = rng.normal(size=(20, 8))[g]
    y = (
        effects[:, 0]
        + effects[:, 1] * x
        + effects[:, 2] * x**2
        + effects[row, 3 + two]
        + effects[row, 5 + three]
    )
    table = {"y": y + rng.normal(size=360), "x": x, "g": g, "twin": -g, "flag": two == 1}
    table |= {"two": two.astype(str), "three": three.astype(str)}
    small, large = (vs.regress(f"y ~ x + {terms}", table) for terms in (null, alt))
    test = vs.compare(small, large, seed=1).tests[1]
    assert large.dof > small.dof and (test and test.method) == method
