"""Goodness of fit: what it finds."""

import numpy as np
import pytest
import verosim as vs
from conftest import assert_share
from scipy import integrate, special, stats

a, b, x = vs.Param("a"), vs.Param("b"), vs.col("x")


def pair(law, other):
    return vs.Model(x=law, y=other)


@pytest.mark.parametrize(
    ("truth", "model", "culprit"),
    [
        (vs.StudentT(3, 0, 1), vs.Normal(), "shape"),
        (vs.NegativeBinomial(4, 3), vs.Poisson(), "shape"),
        (pair(vs.Normal(0, 1), vs.Gamma(3, rate=1)), pair(vs.Normal(), vs.Normal()), "y"),
        (pair(vs.Normal(0, 1), vs.Normal(0.3 * x, 1)), pair(vs.Normal(), vs.Normal()), "dependence"),
        (pair(vs.Normal(0, 1), vs.Normal(x * x, 1)), pair(vs.Normal(), vs.Normal()), "dependence"),
        (pair(vs.Normal(0, 1), vs.Normal(0, np.exp(x / 2))), vs.Model(y=vs.Normal(b * x)), "dependence"),
    ],
)
def test_goodness_finds_what_is_wrong(truth, model, culprit):
    found = vs.fit(model, truth.sample(400, seed=1)).goodness(199, seed=1)
    assert found.pvalues[culprit] <= 0.01 and found.pvalue <= 0.03


@pytest.mark.parametrize("chi2", [3, 16, 30, 50])
def test_the_spread_about_a_curve_is_its_chi_squared(rng, chi2):
    t, error = np.arange(20.0), rng.uniform(0.5, 2, 20)
    design, noise = np.column_stack([1 / error, t / error]), rng.normal(size=20)
    noise -= design @ np.linalg.lstsq(design, noise)[0]
    y = 1 + 2 * t + error * noise * np.sqrt(chi2 / (noise @ noise))
    fit = vs.fit(vs.Model(y=vs.Normal(a + b * x, vs.col("error"))), {"x": t, "y": y, "error": error})
    found, tail = fit.goodness(3999, seed=1), min(stats.chi2.sf(chi2, 18), stats.chi2.cdf(chi2, 18))
    assert found.statistics["spread"] == pytest.approx(chi2 / 20)
    assert_share(round(2000 * found.pvalues["spread"]) - 1, 3999, tail)
    assert (found.pvalue < 0.005) == (chi2 in (3, 50))


def test_counts_about_a_curve_may_vary_too_much_or_too_little(rng):
    t = np.linspace(0, 1, 60)
    mean, rates = np.exp(1.5 + t), vs.Poisson(np.exp(a + b * x))
    for law, y in [
        (rates, rng.poisson(mean * rng.gamma(4, 1 / 4, 60))),
        (rates, rng.binomial(np.ceil(mean * 1.4).astype(int), 1 / 1.4)),
        (vs.Binomial(30, special.expit(a + b * x)), rng.binomial(30, rng.beta(5 + 5 * t, 8))),
    ]:
        found = vs.fit(vs.Model(y=law), {"x": t, "y": y}).goodness(seed=1)
        assert found.pvalues["spread"] < 0.01 and found.pvalue < 0.01


@pytest.mark.parametrize("binned", [False, True])
def test_yields_that_are_given_must_add_up_to_the_rows(rng, binned):
    y = rng.uniform(0, 10, 400)
    data = vs.Histogram(*np.histogram(y, 6, (2, 8))) if binned else y
    for amount, is_wrong in [(400, False), (300, True)]:
        model = vs.Mixture(flat=vs.Uniform(0, 10), weights={"flat": amount}, extended=True)
        assert (vs.fit(model, data).goodness(seed=1).pvalue < 0.01) == is_wrong


def test_the_statistic_of_a_frequency_table_is_the_integral_that_defines_it():
    counts, k = np.array([30, 42, 15, 9, 4]), np.arange(5)
    ends, shares = np.r_[0, stats.poisson.cdf(k, 1.2), 1], np.r_[0, counts.cumsum() / 100, 1]
    right = integrate.quad(lambda u: (np.interp(u, ends, shares) - u) ** 2 / (u * (1 - u)), 0, 1, points=ends)
    found = vs.fit(vs.Poisson(1.2), k, counts=counts).goodness(9, seed=1)
    assert found.statistics["shape"] == pytest.approx(100 * right[0], rel=1e-5)


@pytest.mark.parametrize("total", [200, 10**9])
def test_frequency_tables_have_their_size_and_power(rng, total):
    k, dose = np.tile(np.arange(4), 3), np.repeat([0.0, 1, 2], 4)
    model = vs.Model(k=vs.Binomial(3, special.expit(a + b * x)))

    def pvalue(bend, seed):
        chances = stats.binom.pmf(k, 3, special.expit(dose - 1 + bend * (dose == 1)))
        counts = rng.multinomial(total, chances.reshape(3, 4)).ravel()
        return vs.fit(model, {"k": k, "x": dose}, counts=counts).goodness(99, seed).pvalue

    pvalues = np.array([pvalue(0, seed) for seed in range(200)])
    for size in (0.05, 0.5):
        assert_share(np.sum(pvalues <= size), 200, size)
    assert pvalue(15 / total**0.5, 1) <= 0.03


def test_few_failures_among_many_survivors_still_show_their_shape(rng):
    age = rng.integers(1, 13, 200_000).astype(float)
    late = 20 + rng.exponential(1, len(age))
    for life, is_wrong in [
        (300 * rng.weibull(2, len(age)), False),
        (np.where(rng.random(len(age)) < 0.001, rng.normal(3, 0.5, len(age)), late), True),
    ]:
        ages, survivors = np.unique(age[life > age], return_counts=True)
        hours = np.r_[ages, life[life <= age]]
        counts = np.r_[survivors, np.ones(len(hours) - 12)]
        fit = vs.fit(vs.Weibull(), vs.Censored.right(hours, np.arange(len(hours)) < 12), counts=counts)
        assert (fit.goodness(199, seed=1).pvalue < 0.01) == is_wrong


def test_an_outside_measurement_must_agree_with_the_rows(rng):
    y = rng.normal(size=200)
    for reading in (1.5, 5):
        found = vs.fit(vs.Normal(sigma=1), y, constraints={"mu": vs.Normal(reading, 1)}).goodness(
            1999, seed=1
        )
        tension = (reading - y.mean()) ** 2 / (1 + 1 / 200)
        assert_share(round(2000 * found.pvalues["constraints"]) - 1, 1999, stats.chi2.sf(tension, 1))
    assert found.pvalue < 0.003
    for law in (vs.Gamma(4, rate=1), vs.LogNormal(1, 0.2)):
        assert (
            vs.fit(vs.Poisson(b), [20] * 9, constraints={"b": law}).goodness(seed=1).pvalues["constraints"]
            < 0.002
        )
        assert (
            vs.fit(vs.Poisson(b), [3] * 9, constraints={"b": law}).goodness(seed=1).pvalues["constraints"]
            > 0.3
        )


def test_a_frequency_table_of_continuous_values_is_not_expanded():
    # Their squares add up to 1.5 sigmas more than they should.
    total, scores = 10**12, stats.norm.ppf((np.arange(500) + 0.5) / 500)
    scores *= np.sqrt((1 + 1.5 * np.sqrt(2 / total)) / np.mean(scores**2))
    found = vs.fit(vs.Normal(0, 1), scores, counts=np.full(500, total // 500)).goodness(999, seed=1)
    assert_share(round(found.pvalues["spread"] * 500) - 1, 999, stats.norm.sf(1.5))
    assert found.pvalues["shape"] == 0.001
