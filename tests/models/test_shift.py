"""`shift`: known offsets, and thresholds that are fitted."""

import pickle

import numpy as np
import pytest
import verosim as vs
from scipy import optimize, stats

THRESHOLD = vs.Param("threshold")
ARCH = vs.Density(lambda x: np.log(np.sin(x)), (0, np.pi))
LAWS = [
    *(vs.Weibull(1.7, 3), vs.Gamma(2, scale=3), vs.LogNormal(0, 1), vs.Beta(2, 3), vs.Normal(1, 2)),
    *(vs.Uniform(0, 2), vs.GEV(0, 1, 0.2), vs.Poisson(3), vs.Binomial(9, 0.3), ARCH),
    vs.Weibull(2, 1).truncate(0.5, 2),
    vs.Mixture(a=vs.Exponential(rate=1), b=vs.Laplace(3, 1), weights={"a": 0.4}),
]


@pytest.mark.parametrize("law", LAWS, ids=repr)
def test_a_shifted_law_is_that_of_the_sum(law, tmp_path):
    shifted, levels = law.shift(-3).shift(-4), [0.01, 0.3, 0.9]
    x = law.ppf(levels)
    assert shifted.ppf([0, *levels, 1]) == pytest.approx(law.ppf([0, *levels, 1]) - 7, rel=1e-12)
    for name in ("logpdf", "cdf", "logsf"):
        assert getattr(shifted, name)(x - 7) == pytest.approx(getattr(law, name)(x), rel=1e-10)
    # 4.5 errors of a share of 4,000.
    assert np.mean(shifted.sample(4000, seed=1) + 7 <= x[1]) == pytest.approx(law.cdf(x[1]), abs=0.036)
    vs.save(shifted, tmp_path / "law.json")
    assert vs.load(tmp_path / "law.json") == pickle.loads(pickle.dumps(shifted)) == shifted


@pytest.mark.parametrize("model", [vs.Weibull(), vs.Normal(), vs.Laplace(), vs.NegativeBinomial()], ids=repr)
def test_arguments_keep_their_names_and_estimates(model):
    x = vs.NegativeBinomial(30, 5).sample(201, seed=2)
    plain, shifted = vs.fit(model, x), vs.fit(model.shift(1000), x + 1000)
    assert shifted.params == pytest.approx(plain.params, rel=1e-6)
    assert eval(repr(model.shift(5)), vars(vs)) == model.shift(5)


def lognormal_peak(x):
    logs = np.log(x - x.min() + np.ptp(x) * np.logspace(-11, 3, 1500)[:, None])
    profile = -logs.sum(axis=1) - len(x) * (np.log(logs.std(axis=1)) + np.log(2 * np.pi * np.e) / 2)
    is_peak = (profile[1:-1] > profile[:-2]) & (profile[1:-1] > profile[2:])
    return profile[1:-1][is_peak].max(initial=-np.inf)


@pytest.mark.parametrize(("sigma", "rows"), [(0.02, 400), (0.2, 12), (1, 6), (2, 12), (3, 100)])
def test_a_threshold_is_the_highest_peak_of_its_profile(sigma, rows):
    samples = vs.LogNormal(1, sigma).shift(500).sample(12 * rows, seed=3).reshape(12, rows)
    batch = vs.fit_many(vs.LogNormal().shift(THRESHOLD), samples)
    assert np.nan_to_num(batch.loglik, nan=-np.inf) == pytest.approx(
        [*map(lognormal_peak, samples)], abs=2e-3
    )
    assert set(batch.status) <= {"ok", "unbounded"}


@pytest.mark.parametrize(
    ("model", "x", "way"),
    [
        (vs.Weibull(), vs.Weibull(0.7, 5).sample(100, seed=4), "takes an end of the support onto the data"),
        (vs.Exponential(), vs.Exponential(rate=1).sample(100, seed=4), "takes an end"),
        (vs.Gamma(), -vs.Gamma(3, rate=1).sample(100, seed=4), "goes to -inf"),
        (vs.LogNormal(), -vs.Gamma(3, rate=1).sample(100, seed=4), "goes to -inf"),
    ],
    ids=["steep", "exponential", "gamma", "lognormal"],
)
def test_a_threshold_with_no_interior_maximum_is_refused(model, x, way):
    with pytest.raises(vs.FitError, match=f"no interior maximum.*'threshold' {way}"):
        vs.fit(model.shift(THRESHOLD), x)


def test_censored_lives_with_a_threshold_match_scipys_likelihood():
    x = vs.Weibull(2.5, 100).shift(300).sample(300, seed=5)
    limit = np.linspace(200, 600, 300)
    fit = vs.fit(vs.Weibull().shift(THRESHOLD), vs.Censored.right(np.minimum(x, limit), x > limit))

    def nll(p):
        peer = stats.weibull_min(p[0], p[2], p[1])
        return -peer.logpdf(x[x <= limit]).sum() - peer.logsf(limit[x > limit]).sum()

    found = optimize.minimize(nll, [2.5, 100, 300], method="Nelder-Mead", options={"xatol": 1e-4})
    assert list(fit.params.values()) == pytest.approx(found.x, rel=1e-4)
    low, high = fit.confint(method="profile")["threshold"]
    assert low < 300 < high < x[x <= limit].min()


def test_toys_refit_a_threshold():
    fit = vs.fit(vs.Gamma().shift(THRESHOLD), vs.Gamma(6, rate=1).shift(20).sample(3000, seed=6))
    # 4.5 binomial errors.
    assert abs(vs.toys(fit, 3000, 200, seed=7).coverage(0.9)["threshold"] - 0.9) < 0.096


def test_a_density_on_the_whole_line_takes_a_free_shift():
    x = vs.Normal(4, 1).sample(50, seed=8)
    fit = vs.fit(vs.Density(lambda t: -t * t / 2).shift(vs.Param("centre")), x)
    assert fit.params["centre"] == pytest.approx(x.mean())


@pytest.mark.parametrize(
    ("law", "by", "message"),
    [
        (vs.Poisson(), 0.5, "shift is 0.5; it must be a whole number"),
        (vs.Poisson(), THRESHOLD, "shift cannot be fitted"),
        (vs.GenPareto(0), THRESHOLD, "loc cannot be fitted"),
        (vs.Weibull(), np.inf, "must be finite"),
        (vs.Weibull(), None, "shift's by"),
        (vs.Weibull().truncate(1, None), THRESHOLD, "shift first"),
        (ARCH, THRESHOLD, "only by a number"),
        (vs.MultivariateNormal(), 1, "one column"),
    ],
)
def test_a_shift_that_has_no_meaning_is_refused(law, by, message):
    with pytest.raises(vs.ModelError, match=message):
        law.shift(by)
