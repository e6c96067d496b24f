"""Data in extreme units, or far from their origin, give the fit that plain data give."""

import numpy as np
import pytest
import verosim as vs
from conftest import errors, values
from scipy import special

mean, width = vs.Param("mean"), vs.Param("width", lower=0)
# Each model, and the power of the unit in each of its parameters.
MODELS = {
    "normal": (vs.Normal(), [1, 1]),
    "student": (vs.StudentT(df=4), [1, 1]),
    "cauchy": (vs.Cauchy(), [1, 1]),
    "laplace": (vs.Laplace(), [1, 1]),
    "logistic": (vs.Logistic(), [1, 1]),
    "gumbel": (vs.Gumbel(), [1, 1]),
    "exponential": (vs.Exponential(scale=width), [1]),
    "gamma": (vs.Gamma(), [0, -1]),
    "weibull": (vs.Weibull(), [0, 1]),
    "mixture": (vs.Mixture(a=vs.Normal(), b=vs.Normal()), [1, 1, 0, 1, 1, 0]),
    "density": (vs.Density(lambda x: -(((x - mean) / width) ** 2), (None, None)), [1, 1]),
}


@pytest.mark.parametrize("unit", [1e-150, 1e150])
@pytest.mark.parametrize("is_censored", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_estimates_follow_the_unit(name, is_censored, unit, rng):
    (model, powers), x = MODELS[name], np.r_[rng.normal(5, 1, 101), rng.normal(11, 1, 50)]

    def fit(unit):
        return vs.fit(model, vs.Censored.right(np.minimum(x, 12) * unit, x > 12) if is_censored else x * unit)

    plain, scaled, factors = fit(1), fit(unit), unit ** np.array(powers)
    np.testing.assert_allclose(values(scaled) / factors, values(plain), rtol=1e-5)
    np.testing.assert_allclose(errors(scaled) / factors, errors(plain), rtol=1e-4)


a, k, level, year = vs.Param("a"), vs.Param("k"), vs.Param("level"), vs.col("year")
AGES = np.arange(30.0)
# Each curve, and what it is meant to find.
CURVES = {
    "decay": (level + a * np.exp(-k * year), 5 + 80 * np.exp(-0.1 * AGES)),
    "fast decay": (level + a * np.exp(-k * year), 5 + 80 * np.exp(-0.27 * AGES)),
    "saturation": (level + a * np.exp(-year / k), 90 - 70 * np.exp(-AGES / 9)),
    "cooling": (level + (a - level) / np.exp(k * year), 5 + 80 * np.exp(-0.1 * AGES)),
    "interest": (level + a * (1 + k) ** year, 20 + 3 * 1.13**AGES),
    "doubling": (level + 2 ** (year / k) * a, 20 + 3 * 1.13**AGES),
    "logistic": (level / (1 + a * np.exp(-k * year)), 90 / (1 + 30 * np.exp(-0.25 * AGES))),
    "population": (level / (1 + (level - a) / a * np.exp(-k * year)), 90 / (1 + 30 * np.exp(-0.25 * AGES))),
    "odds": (level / (1 + (level / a - 1) * np.exp(-k * year)), 90 / (1 + 30 * np.exp(-0.25 * AGES))),
    "share": (level * np.exp(k * year) / (a + np.exp(k * year)), 90 / (1 + 30 * np.exp(-0.25 * AGES))),
    "gompertz": (level * np.exp(-a * np.exp(-k * year)), 90 * np.exp(-4 * np.exp(-0.15 * AGES))),
}


def calendar(name, first):
    return {"year": first + AGES, "y": CURVES[name][1] + np.random.default_rng(5).normal(0, 1.5, len(AGES))}


def fits_by_year(name):
    """The fits to calendar years, and to years counted from the first."""
    return [vs.fit(vs.Model(y=vs.Normal(CURVES[name][0])), calendar(name, first)) for first in (1990, 0)]


@pytest.mark.parametrize("name", CURVES)
def test_calendar_years_need_no_start(name):
    far, near = fits_by_year(name)
    assert far.loglik == pytest.approx(near.loglik, abs=1e-7)
    for own in ("k", "level"):
        assert (far.params[own], far.errors[own]) == pytest.approx(
            (near.params[own], near.errors[own]), rel=1e-4
        )
    assert far.confint(names="k", method="profile")["k"] == pytest.approx(
        near.confint(names="k", method="profile")["k"], rel=1e-5
    )


@pytest.mark.parametrize("name", ["decay", "fast decay", "saturation"])
def test_the_amplitude_of_the_year_zero_has_its_error_and_interval(name):
    far, near = fits_by_year(name)
    exponent = 1990 / k if name == "saturation" else 1990 * k
    log = near.derive(np.log(abs(a)) + exponent)
    assert np.log(abs(far.params["a"])) == pytest.approx(log.value, rel=1e-6)
    assert far.errors["a"] / abs(far.params["a"]) == pytest.approx(log.error, rel=1e-4)
    assert np.isfinite(far.corr).all()
    # With its logarithm as the parameter, the curve is an easy one.
    model = vs.Model(y=vs.Normal(level + np.sign(far.params["a"]) * np.exp(a - exponent * (year / 1990))))
    start = near.params | {"a": log.value}
    easy = vs.fit(model, calendar(name, 1990), start=start)
    assert sorted(np.log(np.abs(far.confint(method="profile")["a"]))) == pytest.approx(
        easy.confint(method="profile")["a"], rel=1e-5
    )


@pytest.mark.parametrize("kind", ["hessian", "sandwich"])
@pytest.mark.parametrize("name", ["decay", "saturation", "logistic", "population"])
@pytest.mark.parametrize("tested", ["k", "level"])
def test_a_test_in_calendar_years_is_that_from_a_near_origin(name, tested, kind):
    model, plain = vs.Model(y=vs.Normal(CURVES[name][0])), fits_by_year(name)[1]
    null = model.fix({tested: plain.params[tested] + 1.5 * plain.errors[tested]})
    far, near = (
        vs.lr_test(*(vs.fit(own, calendar(name, first), errors=kind) for own in (null, model)))
        for first in (1990, 0)
    )
    assert "toys" not in (far.method, near.method)
    assert far.statistic == pytest.approx(near.statistic, rel=1e-2)
    if far.method == near.method:
        assert far.pvalue == pytest.approx(near.pvalue, rel=1e-2)
    else:  # The quick refits of a calibration fail in so narrow a valley, and the result must say so.
        assert far.method == "chi2" and "Not calibrated" in str(far)


def test_a_growth_that_the_null_lacks_has_no_chi_squared(rng):
    table = {"year": 1990 + AGES, "y": 5 + 4 * np.exp(-0.1 * AGES) + rng.normal(0, 1, len(AGES))}
    models = (vs.Model(y=vs.Normal(mean, 1)) for mean in (level, CURVES["decay"][0]))
    with pytest.raises(vs.ModelError, match="vanish under the null"):
        vs.lr_test(*(vs.fit(model, table, errors="sandwich") for model in models))


def test_a_known_rate_in_calendar_years():
    table = calendar("fast decay", 1990)
    fit = vs.fit(vs.Model(y=vs.Normal(level + a * np.exp(-0.27 * year), 1.5)), table)
    (height, _), cov = np.polyfit(np.exp(-0.27 * AGES), table["y"], 1, w=np.full(30, 1 / 1.5), cov="unscaled")
    error, factor = cov[0, 0] ** 0.5, np.exp(0.27 * 1990)
    assert (fit.params["a"] / factor, fit.errors["a"] / factor) == pytest.approx((height, error))
    assert np.divide(fit.confint()["a"], factor) == pytest.approx(
        height + 1.959964 * np.array([-error, error])
    )


def test_a_population_of_the_year_zero_has_the_error_of_its_odds():
    population, odds = (fits_by_year(name)[0] for name in ("population", "logistic"))
    log = odds.derive(np.log(level) - np.log(1 + a))
    assert np.log(population.params["a"]) == pytest.approx(log.value, rel=1e-6)
    assert population.errors["a"] / population.params["a"] == pytest.approx(log.error, rel=1e-4)


@pytest.mark.parametrize("sigma", [None, 1])
def test_a_saturation_that_the_data_bend_away_from_is_refused(sigma):
    for seed in range(12):
        t = np.linspace(0, 1, 20) if seed % 2 else np.arange(100.0)
        share = t / t[-1]
        y = 50 + 2 * share + share**2 + np.random.default_rng(seed).normal(0, 0.05, len(t))
        # The curve is concave, so its best is the straight line that it nears as `level` grows without limit.
        assert np.polyfit(t, y, 2)[0] > 0
        with pytest.raises(vs.FitError):
            vs.fit(vs.Model(y=vs.Normal(level - np.exp(a - k * year), sigma)), {"year": t, "y": y})


def test_a_capacity_beyond_the_rows_needs_no_start(rng):
    x = np.repeat([0, 0.1, 0.3, 1, 3, 10, 30], 3)
    design = np.column_stack([x, -special.xlogy(x, x)])
    y = design @ [0.5 * np.log(60), 0.5] + rng.normal(0, 0.1, len(x))
    slope, rate = np.linalg.lstsq(design, y)[0]
    fit = vs.fit(vs.Model(y=vs.Normal(a * year * np.log(k / year), 0.1)), {"year": x, "y": y})
    assert fit.params == pytest.approx({"a": rate, "k": np.exp(slope / rate)})


def test_an_amplitude_beyond_floats_is_refused_with_the_remedy(rng):
    table = {"year": 1990 + AGES, "y": 5 + 80 * np.exp(-0.7 * AGES) + rng.normal(0, 1, len(AGES))}
    with pytest.raises(vs.FitError, match=r"'a' would be too large .* col\('year'\) - 1990"):
        vs.fit(vs.Model(y=vs.Normal(CURVES["decay"][0])), table)


def test_an_amplitude_that_is_a_difference_has_its_interval():
    table = calendar("fast decay", 1990)
    plain, difference = (
        vs.fit(vs.Model(y=vs.Normal(CURVES[name][0])), table) for name in ("decay", "cooling")
    )
    assert difference.confint()["a"] == pytest.approx(plain.confint()["a"], rel=1e-4)
