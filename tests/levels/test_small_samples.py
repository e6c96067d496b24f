"""In small samples each end of an interval, and each test, errs as often as it says.

The samples are small enough that chi-squared would fail each of these.
"""

import numpy as np
import pytest
import verosim as vs
from conftest import assert_share
from scipy import special, stats

a, b, x = vs.Param("a"), vs.Param("b"), vs.col("x")


def assert_ends(intervals, truth, tail):
    low, high = np.transpose(intervals)
    assert_share(np.sum(low > truth), len(low), tail)
    assert_share(np.sum(high < truth), len(low), tail)


def test_each_end_of_a_gamma_shape(rng):
    samples = rng.gamma(0.7, size=(250, 5))
    assert_ends([vs.fit(vs.Gamma(), y).confint(0.8, names="shape")["shape"] for y in samples], 0.7, 0.1)


def test_each_end_of_a_life_under_censoring(rng):
    samples = (vs.Censored.right(y.clip(max=1.1), y > 1.1) for y in rng.weibull(2, (120, 9)))
    lives = [vs.fit(vs.Weibull(), y).quantile(0.01).interval(0.5) for y in samples]
    assert_ends(lives, stats.weibull_min.ppf(0.01, 2), 0.25)


def test_a_share_is_covered_on_average():
    low, high = np.transpose([vs.fit(vs.Binomial(25), [k]).confint()["p"] for k in range(26)])
    shares = np.linspace(0.005, 0.995, 199)[:, None]
    coverage = (stats.binom.pmf(range(26), 25, shares) * ((low <= shares) & (shares <= high))).sum(axis=1)
    assert 0.94 < coverage.mean() < 0.96 and coverage[40:-40].min() > 0.92


DOSES = {"x": np.linspace(-1, 1, 7)}
TESTS = {
    "a shape": (vs.Gamma(1, rate=2), vs.Exponential(), vs.Gamma(), 5, None),
    "a shape beside a line": (
        *(vs.Model(y=vs.Weibull(2, np.exp(x))), vs.Model(y=vs.Weibull(2, np.exp(a + b * x)))),
        *(vs.Model(y=vs.Weibull(None, np.exp(a + b * x))), 7, DOSES),
    ),
    "on a bound": (vs.Normal(0, 1), vs.Normal(0), vs.Normal(vs.Param("up", lower=0)), 4, None),
}


@pytest.mark.parametrize("name", TESTS)
def test_a_calibrated_test_has_its_size(name):
    truth, *models, n, given = TESTS[name]
    test = vs.lr_test(*(vs.toys(truth, n, 3000, model, given, seed=1) for model in models))
    assert test.method == "calibrated" or "calibrated" in test.notes[-1]
    for size in (0.05, 0.01):
        assert_share(np.sum(test.pvalue <= size), 3000, size)


def test_a_small_logistic_regression_is_calibrated_as_its_model_is(rng):
    table = dict(zip("xuvw", rng.normal(size=(4, 25)), strict=True))
    table["y"] = rng.random(25) < special.expit(0.5 * table["x"])
    wide = vs.regress("y ~ x + u + v + w", table, "binomial")
    test = vs.lr_test(vs.regress("y ~ x", table, "binomial"), wide)
    toys = vs.lr_test(vs.regress("y ~ x", table, "binomial"), wide, toys=5000, seed=1).toys
    # Of 5,000 toys, 0.3% is the error of a share of 5%, and the calibration's own is 0.2%.
    assert test.method == "calibrated"
    assert np.mean(toys > test.critical()) == pytest.approx(0.05, abs=0.011)


def test_data_sets_of_each_size_have_their_own_law(rng):
    sets = [rng.normal(size=n) for n in (3, 9, 3, 40)]
    test = vs.lr_test(vs.fit_many(vs.Normal(mu=0), sets), vs.fit_many(vs.Normal(), sets))
    assert test.pvalue == pytest.approx([stats.ttest_1samp(y, 0).pvalue for y in sets])
