"""Windows, censoring, histograms, counts and weights, alone and together."""

import numpy as np
import pytest
import statsmodels.api as sm
import verosim as vs
from conftest import assert_matches_minuit, values
from scipy import stats

a, b, x = vs.Param("a"), vs.Param("b"), vs.col("x")
norm, weibull = stats.norm, stats.weibull_min


def assert_same_fit(got, want):
    np.testing.assert_allclose(values(got), values(want), rtol=1e-7)
    np.testing.assert_allclose(got.cov, want.cov, rtol=1e-6, atol=1e-12)
    assert (got.loglik, got.n) == pytest.approx((want.loglik, want.n))


@pytest.mark.parametrize(("low", "high"), [(-1, 2), (40, np.inf), (-300, -299), (5, 5.0001)])
def test_a_window_anywhere(low, high):
    law, peer = vs.Normal(0, 1).truncate(low, high), stats.truncnorm(low, high)
    points = peer.ppf([0.01, 0.5, 0.9])
    for name in ("logpdf", "cdf", "sf"):
        np.testing.assert_allclose(getattr(law, name)(points), getattr(peer, name)(points), rtol=1e-7)
    np.testing.assert_allclose(law.ppf([0.01, 0.5, 0.9]), points, rtol=1e-10)
    assert stats.kstest(law.sample(2000, seed=1), peer.cdf).pvalue > 1e-4


def test_windows_include_their_ends_and_intersect():
    law = vs.Poisson(3).truncate(1, 9).truncate(None, 4.5)
    mass = stats.poisson.pmf(np.arange(6), 3) * [0, 1, 1, 1, 1, 0]
    np.testing.assert_allclose(law.pmf(np.arange(6)), mass / mass.sum())


def test_late_entry_censoring_and_a_covariate(rng):
    load, entry = rng.normal(size=900), rng.uniform(0, 2, 900)
    life = np.exp(1 + 0.4 * load) * rng.weibull(1.7, 900)
    load, entry, life = (column[life > entry] for column in (load, entry, life))
    t, alive = np.minimum(life, entry + 3), life > entry + 3

    def nll(shape, a, b):
        law = weibull(shape, scale=np.exp(a + b * load))
        return -np.sum(np.where(alive, law.logsf(t), law.logpdf(t)) - law.logsf(entry))

    model = vs.Model(t=vs.Weibull(scale=np.exp(a + b * x)).truncate(vs.col("entry")))
    assert_matches_minuit(vs.fit(model, {"t": vs.Censored.right(t, alive), "x": load, "entry": entry}), nll)


def test_every_kind_of_censoring_matches_scipy(rng):
    t, kind = 5 * rng.weibull(2, 200), np.arange(200) % 4
    low = np.choose(kind, [t, -np.inf, 0.7 * t, np.floor(t)])
    high = np.choose(kind, [t, 1.2 * t, np.inf, np.ceil(t)])
    shape, _, scale = weibull.fit(stats.CensoredData.interval_censored(low, high), floc=0)
    np.testing.assert_allclose(
        values(vs.fit(vs.Weibull(), vs.Censored(low, high))), [shape, scale], rtol=1e-4
    )


def test_censoring_inside_a_window(rng):
    y = stats.truncnorm.rvs(-1, 2, size=300, random_state=rng)

    def nll(mu, sigma):
        law = stats.truncnorm((-1 - mu) / sigma, (2 - mu) / sigma, mu, sigma)
        return -law.logpdf(y[y <= 1]).sum() - np.sum(y > 1) * law.logsf(1)

    assert_matches_minuit(vs.fit(vs.Normal().truncate(-1, 2), vs.Censored.right(y.clip(max=1), y > 1)), nll)


def test_a_censored_count_exceeds_its_limit():
    got = vs.Poisson(3).loglik(vs.Censored([2, 4, -np.inf, 1], [2, np.inf, 1, 3]))
    law = stats.poisson(3)
    assert got == pytest.approx(np.log([law.pmf(2), law.sf(4), law.cdf(1), law.pmf([2, 3]).sum()]).sum())


def test_a_histogram_is_conditioned_on_its_outer_edges(rng):
    counts, edges = np.histogram(rng.normal(0, 1, 3000), [-1, -0.5, 0, 0.2, 1, 2, 5, 6])
    fit = vs.fit(vs.Normal(), vs.Histogram(counts, edges))
    rows = vs.fit(vs.Normal().truncate(-1, 6), vs.Censored(edges[:-1], edges[1:]), counts=counts)
    assert_same_fit(fit, rows)
    assert_matches_minuit(
        fit, lambda *p: -counts @ np.log(np.diff(norm.cdf(edges, *p)) / np.diff(norm.cdf([-1, 6], *p)))
    )


def test_a_histogram_of_counts_bins_them_as_numpy_does(rng):
    k = rng.poisson(3, 2000)
    for edges in (np.arange(-0.5, 20), np.arange(0, 20)):
        fit = vs.fit(vs.Poisson(), vs.Histogram(*np.histogram(k, edges)))
        assert fit.params["rate"] == pytest.approx(k.mean(), rel=1e-6)


@pytest.mark.parametrize(
    "law",
    [vs.Normal(), vs.Gamma(), vs.Laplace(), vs.Uniform(), vs.Cauchy(), vs.Weibull().truncate(0.1, 90)],
    ids=repr,
)
@pytest.mark.parametrize("kind", ["hessian", "sandwich"])
def test_counts_are_repeated_rows(rng, law, kind):
    y, counts = np.append(rng.gamma(4, 1, 30), 80), np.append(rng.integers(1, 5, 30), 0)
    counts[0] += 1 - counts.sum() % 2
    fit, want = vs.fit(law, y, counts=counts, errors=kind), vs.fit(law, y.repeat(counts), errors=kind)
    assert_same_fit(fit, want)
    np.testing.assert_allclose(
        list(fit.confint(method="profile").values()), list(want.confint(method="profile").values()), rtol=1e-6
    )


@pytest.mark.parametrize("scale", [1, 1e-9, 1e9])
def test_weights_give_sandwich_errors(rng, scale):
    t, w = rng.normal(size=200), rng.exponential(size=200)
    y = 1 + t + rng.normal(size=200)
    fit = vs.fit(vs.Model(y=vs.Normal(a + b * x)), {"x": t, "y": y}, weights=scale * w)
    want = sm.WLS(y, sm.add_constant(t), w).fit(cov_type="HC0")
    np.testing.assert_allclose(values(fit)[:2], want.params, rtol=1e-7)
    np.testing.assert_allclose(fit.cov[:2, :2], want.cov_params(), rtol=1e-6)
    assert fit.n == 200


def test_intervals_of_a_weighted_fit_do_not_shrink_with_the_weights(rng):
    y, w = rng.normal(size=2000), 100 * rng.exponential(size=2000)
    fit = vs.fit(vs.Normal(), y, weights=w)
    assert np.ptp(fit.confint()["mu"]) == pytest.approx(2 * 1.96 * fit.errors["mu"], rel=0.02)


def test_negative_weights_subtract_a_background():
    fit = vs.fit(vs.Exponential(), [1, 2, 3, 4], weights=[2, 1, 1, -0.5])
    assert fit.params["rate"] == pytest.approx(3.5 / 5)


def assert_unit_pulls(pulls):
    # Four standard errors, and 0.05 for the bias of a finite sample.
    assert abs(np.mean(pulls)) < 4 / np.sqrt(len(pulls)) + 0.05
    assert abs(np.std(pulls) - 1) < 4 / np.sqrt(2 * len(pulls))


def test_pulls_of_weighted_fits(rng):
    y = rng.normal(0, 1.5, (2000, 500))
    fits = vs.fit_many(vs.Normal(), y, weights=norm.pdf(y) / norm.pdf(y, 0, 1.5))
    for name, truth in {"mu": 0, "sigma": 1}.items():
        assert_unit_pulls((fits.params[name] - truth) / fits.errors[name])


def test_pulls_of_censored_fits():
    for pulls in vs.toys(vs.Weibull(2, 100), 1000, 2000, censor=90, seed=1).pulls.values():
        assert_unit_pulls(pulls)


def test_pulls_of_extended_fits():
    parts = {"peak": vs.Normal(5, 0.4), "rest": vs.Exponential(rate=0.3)}
    truth = vs.Mixture(parts, weights={"peak": 800, "rest": 1200}, extended=True).truncate(0, 10)
    study = vs.toys(truth, None, 1000, seed=1)
    assert study.ok.all() and len(study.pulls) == 5
    for pulls in study.pulls.values():
        assert_unit_pulls(pulls)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: vs.Normal().truncate(2, 1), "low|window"),
        (lambda: vs.Exponential(rate=1).truncate(-2, -1).pdf(-1.5), "window|truncat"),
        (lambda: vs.Poisson(1).truncate(0.2, 0.8).sample(1), "window|truncat"),
        (lambda: vs.MultivariateNormal([0, 0]).truncate(0, 1), "truncat"),
        (lambda: vs.fit(vs.Normal().truncate(0, 1), [0.5, 2]), "2 at row 1"),
        (lambda: vs.Censored([2], [1]), "row 0"),
        (lambda: vs.Censored.right([1, 2], [0, 2]), "censored"),
        (lambda: vs.fit(vs.Exponential(), vs.Censored([1, -3], [1, -2])), "row 1"),
        (lambda: vs.Histogram([1, 2], [0, 1]), "edges"),
        (lambda: vs.Histogram([1, 2], [0, 2, 1]), "edges"),
        (lambda: vs.Histogram([1, -2], [0, 1, 2]), "-2"),
        (lambda: vs.fit(vs.Normal(), vs.Histogram([0, 0], [0, 1, 2])), "empty"),
        (lambda: vs.fit(vs.Normal(), [1, 2], counts=[1, -1]), "counts.*-1"),
        (lambda: vs.fit(vs.Normal(), [1, 2], counts=[1, 0.5]), r"counts.*0\.5"),
        (lambda: vs.fit(vs.Normal(), [1, 2], counts=[1]), "counts"),
        (lambda: vs.fit(vs.Normal(), [1, 2], weights=[1, np.inf]), "weights.*inf"),
        (lambda: vs.fit(vs.Normal(), [1, 2], weights=[0, 0]), "weights|empty"),
        (lambda: vs.fit(vs.Normal(), [1, 2], constraints={"nu": vs.Normal(0, 1)}), "nu"),
        (lambda: vs.fit(vs.Normal(), [1, 2], constraints={"mu": vs.Normal(0)}), "constraint"),
        (
            lambda: vs.fit(
                vs.Model(x=vs.Normal(), y=vs.Normal(x)), {"x": vs.Censored([1, 2], 3), "y": [1, 2]}
            ),
            "'x'",
        ),
        (
            lambda: vs.fit(vs.Model(y=vs.Normal(x)), {"y": vs.Histogram([1, 2], [0, 1, 2]), "x": [1, 2]}),
            "[hH]istogram",
        ),
        (
            lambda: vs.Classifier(vs.Normal(0, 1), vs.Normal(1, 1)).predict(vs.Histogram([1], [0, 1])),
            "[hH]istogram",
        ),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(call, words):
    with pytest.raises((vs.DataError, vs.ModelError), match=words):
        call()


@pytest.mark.parametrize("sigma", [1e3, 1e9, 1e15])
def test_a_window_far_narrower_than_its_law_is_uniform(sigma):
    for law in (vs.Normal(0.3, sigma), vs.Logistic(0.3, sigma), vs.StudentT(4, 0.3, sigma)):
        assert law.truncate(0, 2).pdf(0.5) == pytest.approx(0.5, rel=1e-5)
        assert law.truncate(0, 2).cdf(0.5) == pytest.approx(0.25, rel=1e-5)


def test_intervals_of_a_shape_that_its_window_barely_shows():
    # As sigma grows the law tends to an exponential, which these data do not reject.
    for seed in range(8):
        y = stats.truncnorm.rvs(-0.8, 0.9, size=100, random_state=seed)
        slope = vs.fit(vs.Density(lambda t: b * t, (-0.8, 0.9)), y)
        if vs.fit(vs.Density(lambda t: b * t + a * t * t, (-0.8, 0.9)), y).params["a"] > 0:
            with pytest.raises(vs.FitError):
                vs.fit(vs.Normal().truncate(-0.8, 0.9), y)
        else:
            fit = vs.fit(vs.Normal().truncate(-0.8, 0.9), y)
            is_open = 2 * (fit.loglik - slope.loglik) < stats.chi2.ppf(0.95, 1)
            assert (fit.confint(method="profile")["sigma"][1] == np.inf) == is_open


def test_two_filled_bins_cannot_give_a_width():
    with pytest.raises(vs.FitError):
        vs.fit(vs.Normal(), vs.Histogram([0, 9, 4, 0], range(5)))


def test_a_uniforms_end_beyond_the_censoring_limit_is_regular():
    y = np.linspace(0.005, 0.995, 100)
    fit = vs.fit(vs.Uniform(0), vs.Censored.right(y.clip(max=0.5), y > 0.5))
    assert (fit.params["high"], fit.errors["high"]) == pytest.approx((1, 0.1))


@pytest.mark.parametrize("binned", [False, True])
def test_a_truncated_normal_that_slides_to_an_exponential_has_no_maximum(binned):
    # With a coefficient of variation above 1, the likelihood rises for ever.
    y = vs.Exponential(rate=1).sample(300, seed=2) ** 1.2
    assert y.std() > y.mean()
    data = vs.Histogram([18, 9, 11, 5, 3, 4, 4, 2, 2, 2], np.arange(11)) if binned else y
    with pytest.raises(vs.FitError, match="no finite maximum"):
        vs.fit(vs.Normal().truncate(0, None), data)


@pytest.mark.parametrize("gap", [np.nan, None])
def test_an_open_end_left_missing_is_refused_and_never_dropped(gap):
    with pytest.raises(vs.DataError, match=r"high is missing at row 1.* write inf"):
        vs.Censored([1, 2], [3, gap])
    with pytest.raises(vs.DataError, match=r"low is missing at row 0.* write -inf"):
        vs.Censored([gap, 2], [3, 4])
    # Five hours over two failures, once the rows of unknown life or unknown fate are left out.
    for lives in (
        vs.Censored([1, 1, 3, gap, gap], [1, 1, np.inf, gap, np.inf]),
        vs.Censored.right([1, 1, 3, gap, 9], [0, 0, 1, 1, gap]),
    ):
        assert vs.fit(vs.Exponential(), lives, missing="drop").params["rate"] == pytest.approx(2 / 5)
