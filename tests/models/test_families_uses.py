"""Every family in a classifier, a simulation, a batch of fits and a test of fit."""

import numpy as np
import pytest
import verosim as vs
from test_families_fit import free
from test_families_oracle import each_family, make

# The argument that moves when a class goes bad, if it is not the first.
MOVED = {
    "Uniform": "high",
    "StudentT": "mu",
    "Binomial": "p",
    "BetaBinomial": "p",
    "Weibull": "scale",
    "LogLogistic": "scale",
    "GenPareto": "scale",
}


def classes(family):
    params = family.cases[0]
    name = MOVED.get(family.name, family.arguments[0])
    return make(family, params), make(family, params | {name: params[name] * 1.8})


def error_rates(sorter, good, bad):
    """The two rates by the midpoint rule on each class's quantiles, to about 1e-5."""
    levels = (np.arange(100_000) + 0.5) / 100_000
    return 1 - sorter.predict(good.ppf(levels)).mean(), sorter.predict(bad.ppf(levels)).mean()


@each_family
@pytest.mark.parametrize("effort", [{"n": 200_000}, {"rtol": 0.02}], ids=["n", "rtol"])
def test_simulated_rates_match_quadrature(family, effort):
    good, bad = classes(family)
    sorter = vs.Classifier(good, bad)
    x = good.ppf([0.1, 0.5, 0.9])
    assert sorter.log_ratio(x) == pytest.approx(good.logpdf(x) - bad.logpdf(x), rel=1e-10, abs=1e-12)
    if family.name == "Uniform" and "rtol" in effort:
        return
    rates = vs.simulate(sorter, seed=1, **effort)
    for rate, expected in zip((rates.alpha, rates.beta), error_rates(sorter, good, bad), strict=True):
        assert abs(rate.value - expected) < 4.5 * rate.mc_error + 2e-5


@each_family
def test_fitted_classes_carry_their_uncertainty(family):
    model = free(family, family.cases[0])
    good, bad = (vs.fit(model, law.sample(300, seed=k)) for k, law in enumerate(classes(family)))
    beta = vs.simulate(vs.Classifier(good, bad), n=100_000, seed=2).beta
    assert 0 < beta.param_error < 0.1 and beta.error >= beta.mc_error


@each_family
def test_batches_agree_with_single_fits(family):
    params = family.cases[0]
    model, x = free(family, params), make(family, params).sample(11 * 150, seed=3).reshape(11, 150)
    fits = vs.fit_many(model, x)
    for i, row in enumerate(x):
        fit = vs.fit(model, row)
        assert fits.loglik[i] == pytest.approx(fit.loglik, rel=1e-10)
        for name, error in fit.errors.items():
            assert fits.errors[name][i] == pytest.approx(error, rel=1e-4, nan_ok=True)


@each_family
def test_toys_cover_the_truth(family):
    params = family.cases[0]
    model = free(family, params)
    fit = vs.fit(model, make(family, params).sample(1000, seed=4))
    coverage = vs.toys(fit, 1000, 400, seed=5).coverage(0.9)
    # 4.5 binomial errors.
    assert all(abs(share - 0.9) < 0.068 for share in coverage.values())


@each_family
def test_goodness_accepts_the_true_family(family):
    params = family.cases[0]
    fit = vs.fit(free(family, params), make(family, params).sample(300, seed=6))
    assert vs.fit(fit.model, fit.model.sample(300, seed=7)).goodness(toys=199, seed=1).pvalue > 0.005
    assert fit.goodness(toys=199, seed=1).pvalue > 0.005
