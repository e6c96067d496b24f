"""Constraints: outside measurements, in fits and in toys."""

import json
import pickle

import numpy as np
import pytest
import verosim as vs
from conftest import assert_matches_minuit, assert_share, errors, values
from scipy import special, stats

norm = stats.norm
a, b, s = map(vs.Param, "abs")
COUNT = vs.Poisson(s + b)


def test_a_constraint_is_another_measurement():
    fit = vs.fit(vs.Normal(sigma=2), [1, 2, 3, 6], constraints={"mu": vs.Normal(5, 1)})
    assert (fit.params["mu"], fit.errors["mu"]) == pytest.approx((4, 0.5**0.5))
    assert fit.confint()["mu"] == pytest.approx(norm.interval(0.95, 4, 0.5**0.5))


def test_a_constraint_identifies_a_background():
    model, outside = vs.Poisson(vs.Param("s", lower=0) + b), {"b": vs.Normal(8, 1.5)}
    fit = vs.fit(model, [20], constraints=outside)
    assert_matches_minuit(fit, lambda s, b: -stats.poisson.logpmf(20, s + b) - norm.logpdf(b, 8, 1.5))
    assert vs.lr_test(vs.fit(model.fix({"s": 0}), [20], constraints=outside), fit).method == "boundary"
    np.testing.assert_allclose(values(fit.bootstrap(4000, seed=1)).std(axis=1), errors(fit), rtol=0.05)


def log_poisson(k, mean):
    return special.xlogy(k, mean) - mean - special.gammaln(k + 1)


MEASUREMENTS = {
    "t": (vs.StudentT(4, 7, 2), lambda b: stats.t.logpdf(7, 4, b, 2)),
    "cauchy": (vs.Cauchy(7, 2), lambda b: stats.cauchy.logpdf(7, b, 2)),
    "logistic": (vs.Logistic(7, 2), lambda b: stats.logistic.logpdf(7, b, 2)),
    "logarithm": (vs.LogNormal(np.log(7), 0.4), lambda b: norm.logpdf(np.log(7), np.log(b), 0.4)),
    "count": (vs.Gamma(15, rate=2), lambda b: stats.poisson.logpmf(14, 2 * b)),
    "scale": (vs.Gamma(15, scale=0.5), lambda b: stats.poisson.logpmf(14, 2 * b)),
    "fraction": (vs.Gamma(3.6, rate=0.3), lambda b: log_poisson(2.6, 0.3 * b)),
    "many": (vs.Gamma(901, rate=100), lambda b: stats.poisson.logpmf(900, 100 * b)),
    "none": (vs.Gamma(1, rate=0.5), lambda b: -0.5 * b),
}


@pytest.mark.parametrize("kind", MEASUREMENTS)
def test_a_constraint_adds_the_likelihood_of_its_reading(kind):
    law, loglik = MEASUREMENTS[kind]
    fit = vs.fit(vs.Poisson(b), [9, 12], constraints={"b": law})
    assert_matches_minuit(fit, lambda b: -stats.poisson.logpmf([9, 12], b).sum() - loglik(b))


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_measurement_alone_sets_its_parameter_in_any_unit(unit):
    model = vs.Poisson(s + b / unit)
    for law, error in [(vs.LogNormal(np.log(6 * unit), 0.5), 3), (vs.Gamma(10, rate=1.5 / unit), 2)]:
        fit = vs.fit(model, [50], constraints={"b": law})
        assert (fit.params["b"] / unit, fit.errors["b"] / unit) == pytest.approx((6, error), rel=1e-5)


def test_a_laplace_measurement_may_hold_the_fit_on_its_corner():
    fit = vs.fit(vs.Normal(a, 1), [0.2, 0.4], constraints={"a": vs.Laplace(0, 0.5)})
    assert fit.params["a"] == pytest.approx(0, abs=1e-6)
    assert fit.loglik == pytest.approx(norm.logpdf([0.2, 0.4]).sum())
    assert fit.bootstrap(200, seed=1).ok.all()


def test_a_uniform_measurement_confines_its_parameter():
    for y, best in [([0.2, 0.4], 0.3), ([2.2, 2.4], 1), ([-7.0, -9.0], -1)]:
        fit = vs.fit(vs.Normal(a, 1), y, constraints={"a": vs.Uniform(-1, 1)})
        assert fit.params["a"] == pytest.approx(best, abs=1e-6)
        assert fit.loglik == pytest.approx(norm.logpdf(y, best).sum() - np.log(2))
        assert fit.bootstrap(200, seed=1).ok.all()


def test_toys_draw_each_kind_of_reading_about_the_truth():
    def readings(law):
        study = vs.fit(COUNT, [500], constraints={"b": law}).bootstrap(3000, seed=1)
        assert study.ok.all()
        return study.params["b"]

    assert stats.kstest(readings(vs.Logistic(9, 2)), stats.logistic(9, 2).cdf).pvalue > 1e-4
    assert stats.kstest(np.log(readings(vs.LogNormal(2, 0.6))), norm(2, 0.6).cdf).pvalue > 1e-4
    counts = 0.5 * readings(vs.Gamma(3.3, rate=0.5))
    np.testing.assert_allclose(counts, counts.round(), atol=1e-4)
    for k in range(5):
        assert_share(np.sum(counts.round() == k), 3000, stats.poisson.pmf(k, 2.3))


def test_toys_centre_on_the_fit_and_not_on_the_old_reading():
    fit = vs.fit(vs.Poisson(b), [40], constraints={"b": vs.Gamma(11, rate=1)})
    study = fit.bootstrap(4000, seed=1)
    # The estimate is the mean of two counts, each of mean 25.
    assert study.params["b"].mean() == pytest.approx(25, abs=4 * np.sqrt(12.5 / 4000))
    assert (study.fit(7).params["b"], study.fit(7).loglik) == pytest.approx(
        (study.params["b"][7], study.loglik[7])
    )


def test_a_tuple_of_names_is_measured_together(tmp_path):
    mean, cov = np.array([1.0, -2.0]), np.array([[0.09, -0.04], [-0.04, 0.04]])
    model = vs.Model(u=vs.Normal(a, 0.5), v=vs.Normal(b, 0.5))
    fit = vs.fit(model, {"u": [1.5], "v": [-1.2]}, constraints={("a", "b"): vs.MultivariateNormal(mean, cov)})
    outside = stats.multivariate_normal(mean, cov)
    assert_matches_minuit(fit, lambda *p: -norm.logpdf([1.5, -1.2], p, 0.5).sum() - outside.logpdf(p))
    study = fit.bootstrap(5000, seed=1)
    np.testing.assert_allclose(np.cov(values(study)), fit.cov, rtol=0.12)
    np.testing.assert_allclose(values(study.fit(3)), values(study)[:, 3], rtol=1e-6)
    vs.save(fit, tmp_path / "fit.json")
    for twin in (vs.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_array_equal(vs.toys(twin, 1, 50, seed=1).loglik, study.loglik[:50])


def test_toys_of_other_models_keep_the_constraints(rng):
    outside = {"sigma": vs.LogNormal(0, 0.2), "mu": vs.Normal(0, 0.2)}
    fit = vs.fit(vs.Normal(), rng.normal(size=25), constraints=outside)
    for n in (25, 100):
        study = vs.toys(fit, n, 500, vs.Normal(sigma=1), seed=1)
        np.testing.assert_allclose(study.errors["mu"], (n + 25) ** -0.5)
    null, alt = (vs.toys(fit, 25, 4000, law, seed=1) for law in (vs.Normal(fit.params["mu"]), vs.Normal()))
    assert_share(np.sum(vs.lr_test(null, alt).pvalue < 0.5), 4000, 0.5)


def test_the_order_of_constraints_does_not_matter_to_a_test(rng):
    y, outside = rng.normal(size=30), {"sigma": vs.LogNormal(0, 0.2), "b": vs.Normal(0, 5)}
    model = vs.Normal(a + b)
    null = vs.fit(model.fix({"a": 0}), y, constraints=outside)
    alt = vs.fit(model, y, constraints=dict(reversed(outside.items())))
    assert stats.kstest(vs.lr_test(null, alt, toys=1000, seed=1).toys, stats.chi2(1).cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    "law",
    [
        vs.Weibull(2, 10),
        vs.Gumbel(8, 1),
        vs.Beta(2, 5),
        vs.Poisson(4),
        vs.Gamma(0.5, rate=1),
        vs.Normal(8, 2).truncate(0, None),
        vs.Mixture(u=vs.Normal(8, 1), v=vs.Normal(9, 3), weights={"u": 0.5}),
    ],
    ids=repr,
)
def test_a_law_that_names_no_measurement_is_refused(law):
    with pytest.raises(vs.ModelError, match="Simultaneous"):
        vs.fit(COUNT, [20], constraints={"b": law})


def test_names_and_columns_must_match():
    pair = vs.MultivariateNormal([0, 0], np.eye(2))
    for key, law, word in [
        ("b", pair, "tuple"),
        (("s", "b"), vs.Normal(0, 1), "tuple"),
        (("b", "b"), pair, "twice"),
    ]:
        with pytest.raises(vs.ModelError, match=word):
            vs.fit(COUNT, [20], constraints={key: law})


def test_a_saved_fit_with_a_skewed_constraint_keeps_its_figures(tmp_path):
    fit, path = vs.fit(COUNT, [20], constraints={"b": vs.Normal(8, 2)}), tmp_path / "fit.json"
    vs.save(fit, path)
    file = json.loads(path.read_text())
    file["object"]["fit"]["model"]["constraints"][0][1]["family"]["name"] = "Weibull"
    path.write_text(json.dumps(file))
    loaded = vs.load(path)
    assert (loaded.params, loaded.errors, loaded.model) == (fit.params, fit.errors, fit.model)
    with pytest.raises(vs.ModelError, match="Simultaneous"):
        vs.toys(loaded, 1, 10)
