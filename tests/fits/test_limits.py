"""Maxima where an expression meets its argument's limit: a rate of 0, a probability of 0 or 1."""

import pickle

import numpy as np
import pytest
import verosim as vs
from conftest import errors, values
from scipy import optimize, stats

a, b, c, x = vs.Param("a"), vs.Param("b"), vs.Param("c"), vs.col("x")
LINE = vs.Model(y=vs.Poisson(a + b * x))
STEPS, COUNTS = np.arange(7.0), np.array([0, 0, 1, 4, 7, 8, 13])
# Through a rate of 0 in the first row, the slope is a ratio of sums.
SLOPE, ERROR = COUNTS.sum() / STEPS.sum(), np.sqrt(COUNTS.sum()) / STEPS.sum()


@pytest.mark.parametrize("first", [2, -3, 2010])
@pytest.mark.parametrize("options", [{}, {"method": "bfgs"}, {"start": {"a": -1e4, "b": 1}}])
def test_a_rate_that_reaches_zero_has_the_errors_along_that_limit(first, options):
    fit = vs.fit(LINE, {"x": first + STEPS, "y": COUNTS}, **options)
    np.testing.assert_allclose(values(fit), [-first * SLOPE, SLOPE], rtol=1e-7)
    np.testing.assert_allclose(errors(fit), [abs(first) * ERROR, ERROR], rtol=1e-5)
    assert fit.loglik == pytest.approx(stats.poisson.logpmf(COUNTS, SLOPE * STEPS).sum(), abs=1e-7)
    assert fit.at_limit == [f"in column 'y', Poisson's rate is 0 where x = {first}"]
    assert fit.at_limit[0] in str(fit) and not fit.at_bound


def test_a_parameter_that_the_limit_pins_is_on_a_bound():
    fit = vs.fit(LINE, {"x": STEPS, "y": COUNTS})
    assert (fit.params["a"], fit.at_bound) == (0, ["a"])
    assert fit.errors["b"] == pytest.approx(ERROR, rel=1e-5)
    assert vs.fit(LINE, {"x": STEPS, "y": 0 * COUNTS}).loglik == pytest.approx(0, abs=1e-7)


def test_a_profile_keeps_to_the_limit_and_leaves_it():
    fit = vs.fit(LINE, {"x": 2 + STEPS, "y": COUNTS})
    for slope in fit.confint(method="profile")["b"]:
        best = optimize.minimize_scalar(
            lambda first, slope=slope: -stats.poisson.logpmf(COUNTS, first + slope * STEPS).sum(),
            bounds=(0, 5),
            options={"xatol": 1e-9},
        )
        assert 2 * (fit.loglik + best.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-5)


def test_such_a_fit_is_kept_whole_and_can_be_simulated(tmp_path):
    fit = vs.fit(LINE, {"x": 2 + STEPS, "y": COUNTS})
    vs.save(fit, tmp_path / "fit.json")
    assert str(vs.load(tmp_path / "fit.json")) == str(pickle.loads(pickle.dumps(fit))) == str(fit)
    assert fit.bootstrap(40, seed=1).ok.all()


CASES = {
    "relative risk": (lambda a, b, c, x: np.exp(a + b * x + c * x * x), lambda x: np.exp(0.9 * x - 2)),
    "risk difference": (lambda a, b, c, x: a + b * x + c * x * x, lambda x: 0.6 * x - 0.4),
    "saturation": (lambda a, b, c, x: a + b * np.exp(-c * x), lambda x: 1.2 - np.exp(-0.8 * x)),
}


@pytest.mark.parametrize("name", CASES)
def test_a_probability_at_its_limits_is_a_constrained_maximum(name, rng):
    (curve, truth), dose = CASES[name], np.linspace(0.2, 3, 9)
    y = rng.binomial(60, np.clip(truth(dose), 0, 1))
    fit = vs.fit(vs.Model(y=vs.Binomial(60, curve(a, b, c, x))), {"x": dose, "y": y})

    def risk(p):
        return curve(*p, dose)

    def slopes(function):
        return np.transpose(
            [(function(found + step) - function(found - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
        )

    # Karush, Kuhn and Tucker: at a maximum, the gradient is a positive sum of the outward normals.
    found = values(fit)
    p, normals = risk(found), slopes(risk)
    gradient = (y / np.maximum(p, 1e-300) - (60 - y) / np.maximum(1 - p, 1e-300)) @ normals
    outward = np.r_[normals[p > 1 - 1e-8], -normals[p < 1e-8]]
    assert optimize.nnls(outward.T, gradient)[1] < 1e-5 * np.linalg.norm(gradient)
    assert fit.loglik == pytest.approx(stats.binom.logpmf(y, 60, p).sum(), abs=1e-7)
    assert any("Binomial's p is 1" in limit for limit in fit.at_limit)


def test_weights_that_leave_nothing_for_the_last_component(rng):
    near, data = {"p": vs.Normal(-1, 1), "q": vs.Normal(1, 1)}, rng.normal(0, 1.4, 200)
    fit = vs.fit(vs.Mixture(**near, far=vs.Normal(30, 1), weights={"p": a, "q": b}), data)
    without = vs.fit(vs.Mixture(**near), data)
    np.testing.assert_allclose([values(fit), errors(fit)], [values(without), errors(without)], rtol=1e-5)


@pytest.mark.parametrize(
    "risk", [1 / (1 + np.exp(-a - b * x)), 1 - np.exp(-np.exp(a + b * x)), np.exp(a + b * x)]
)
def test_a_limit_that_is_reached_only_at_infinity_is_separation(risk):
    with pytest.raises(vs.FitError, match="separation"):
        vs.fit(vs.Model(y=vs.Bernoulli(risk)), {"x": [0, 0, 0, 1, 1, 1], "y": [0, 0, 0, 1, 0, 1]})


def test_a_level_stretch_between_two_limits_is_not_identified():
    with pytest.raises(vs.FitError, match="cannot determine 'b'"):
        vs.fit(LINE, {"x": [-1, 0, 1], "y": [0, 3, 0]})


def test_a_polynomial_density_that_reaches_zero_at_an_end(rng):
    data = 2 * rng.beta(3, 1, 300) - 1
    fit = vs.fit(vs.Density(lambda x: np.log(1 + a * x), (-1, 1)), data)
    assert fit.loglik == pytest.approx(np.log((1 + data) / 2).sum(), abs=1e-6)
    assert fit.at_limit == ["the Density is 0 at -1"]


def test_a_polynomial_density_that_touches_zero_inside(rng):
    data = 0.2 + rng.choice([-1.2, 0.8], 200, p=[0.77, 0.23]) * rng.random(200) ** 0.25
    fit = vs.fit(vs.Density(lambda x: np.log(a + b * x + x**2), (-1, 1)), data)

    def nll(root):
        return -np.log((data - root) ** 2 / (2 / 3 + 2 * root**2)).sum()

    gap = data[data < 0.2].max(), data[data > 0.2].min()
    best = optimize.minimize_scalar(nll, bounds=gap, options={"xatol": 1e-10})
    curvature = (nll(best.x - 1e-4) + nll(best.x + 1e-4) - 2 * best.fun) / 1e-8
    assert fit.at_limit == ["the Density touches 0 inside its support"]
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-5)
    assert (fit.params["b"], fit.errors["b"]) == pytest.approx((-2 * best.x, 2 / curvature**0.5), rel=1e-3)


@pytest.mark.parametrize("lower", [None, 0])
def test_a_dispersion_of_zero_is_a_poisson_law(lower, rng):
    counts = rng.binomial(10, 0.4, 100)
    fit = vs.fit(vs.NegativeBinomial(size=1 / vs.Param("alpha", lower=lower)), counts)
    assert (fit.params["alpha"], fit.at_bound) == (0, ["alpha"])
    assert fit.errors["mu"] == pytest.approx(np.sqrt(counts.mean() / 100), rel=1e-5)


def test_huge_counts_reach_the_limit_too():
    fit = vs.fit(LINE, {"x": 2 + STEPS, "y": 1e9 * COUNTS})
    assert (fit.params["b"], fit.errors["b"]) == pytest.approx((1e9 * SLOPE, np.sqrt(1e9) * ERROR), rel=1e-4)


def test_a_hazard_reaches_zero_where_nothing_failed():
    load, life = np.repeat([1.0, 2, 3], 3), np.array([9, 9, 9, 6, 9, 9, 0.2, 0.5, 1])
    table = {"x": load, "y": vs.Censored.right(life, life == 9)}
    fit = vs.fit(vs.Model(y=vs.Exponential(rate=a + b * x)), table)
    slope = 4 / (life @ (load - 1))
    np.testing.assert_allclose(
        [values(fit), errors(fit)], [[-slope, slope], [slope / 2, slope / 2]], rtol=1e-5
    )
