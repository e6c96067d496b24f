"""The multivariate normal."""

import numpy as np
import pytest
import verosim as vs
from scipy import stats

COV = np.array([[4, 1.8, -0.5], [1.8, 1, 0], [-0.5, 0, 9]])


def test_density_and_draws():
    law = vs.MultivariateNormal([1, 2, 3], COV)
    rows = law.sample(20_000, seed=1)
    np.testing.assert_allclose(law.logpdf(rows), stats.multivariate_normal.logpdf(rows, [1, 2, 3], COV))
    white = np.linalg.solve(np.linalg.cholesky(COV), (rows - [1, 2, 3]).T)
    np.testing.assert_allclose(white @ white.T / 20_000, np.eye(3), atol=4 * np.sqrt(2 / 20_000))


@pytest.mark.parametrize(
    ("width", "shift", "noise"), [(2, 0, 1), (3, 1e9, 1), (3, 0, 1e-3), (12, 0, 1), (30, 0, 1)]
)
def test_a_fit_is_the_closed_form(rng, width, shift, noise):
    rows = shift + rng.normal(size=(300, 1)) + noise * rng.normal(size=(300, width))
    names = tuple(f"c{i}" for i in range(width))
    fit = vs.fit(vs.Model({names: vs.MultivariateNormal()}), dict(zip(names, rows.T, strict=True)))
    centred = rows - shift
    mean, sd, corr = centred[:, 1].mean(), centred[:, 1].std(), np.corrcoef(centred.T)[0, 1]
    keys = ["c1.mu", "c1.sigma", "c0:c1.corr"]
    np.testing.assert_allclose(
        [fit.params[key] for key in keys] - np.array([shift, 0, 0]), [mean, sd, corr], atol=1e-6
    )
    np.testing.assert_allclose(
        [fit.errors[key] for key in keys], [sd, sd / 2**0.5, 1 - corr**2] / np.sqrt(300), rtol=1e-4
    )
    assert fit.loglik == pytest.approx(
        -300 * stats.multivariate_normal(cov=np.cov(centred.T, ddof=0)).entropy()
    )


def test_a_correlation_is_profiled_and_tested(rng):
    table = dict(zip("abc", rng.multivariate_normal([0, 0, 0], COV, 40).T, strict=True))
    model, r = vs.Model({("a", "b", "c"): vs.MultivariateNormal()}), np.corrcoef(table["a"], table["c"])[0, 1]
    fit = vs.fit(model, table)

    def statistic(rho):
        return 40 * np.log((1 - rho * r) ** 2 / ((1 - rho**2) * (1 - r**2)))

    np.testing.assert_allclose(
        statistic(np.array(fit.confint()["a:c.corr"])), stats.chi2.ppf(0.95, 1), rtol=1e-6
    )
    test = vs.lr_test(vs.fit(model.fix({"a:c.corr": 0}), table), fit)
    assert (test.method, test.statistic) == ("chi2", pytest.approx(statistic(0)))


def test_means_may_depend_on_a_covariate(rng):
    t = rng.normal(size=100)
    rows = np.outer(t, [2, -1]) + rng.multivariate_normal([0, 0], COV[:2, :2], 100)
    model = vs.Model({("u", "v"): vs.MultivariateNormal([vs.Param(name) * vs.col("t") for name in "ab"])})
    fit = vs.fit(model, {"t": t, "u": rows[:, 0], "v": rows[:, 1]})
    np.testing.assert_allclose([fit.params["a"], fit.params["b"]], t @ rows / (t @ t), rtol=1e-7)


def test_dependent_columns_have_no_maximum(rng):
    u, v = rng.normal(size=(2, 50))
    with pytest.raises(vs.FitError) as caught:
        vs.fit(vs.Model({("u", "v", "w"): vs.MultivariateNormal()}), {"u": u, "v": v, "w": u + v})
    assert caught.value.cause == "unbounded"


@pytest.mark.parametrize(
    "cov", [[[1, 2], [2, 1]], [[1, 0.5], [0.1, 1]], [[1, 0]], [[1, np.nan], [np.nan, 1]], np.eye(3)]
)
def test_a_bad_covariance_is_refused(cov):
    with pytest.raises(vs.ModelError, match="cov"):
        vs.MultivariateNormal([0, 0], cov)


@pytest.mark.parametrize("rows", [1, 7, 257, 4103, 70_001])
def test_the_loglik_of_chained_columns_at_every_remainder(rng, rows):
    a, b, c, d = columns = rng.normal(size=(4, rows))
    model = vs.Model(
        a=vs.Normal(1, 2),
        b=vs.Normal(0.8 * vs.col("a"), 0.5),
        c=vs.Normal(3 - 2 * vs.col("b"), 4),
        d=vs.StudentT(4, vs.col("c"), 3),
    )
    want = stats.norm.logpdf([a, b, c], [a * 0 + 1, 0.8 * a, 3 - 2 * b], [[2], [0.5], [4]]).sum(axis=0)
    table = dict(zip("abcd", columns, strict=True))
    assert model.loglik(table) == pytest.approx((want + stats.t.logpdf(d, 4, c, 3)).sum(), rel=1e-12)
    line = vs.Model(
        a=vs.Normal(1, 2), b=vs.Normal(0.8 * vs.col("a"), 0.5), c=vs.Normal(vs.col("b") * -2 + 3, 4)
    )
    assert line.loglik(table) == pytest.approx(want.sum(), rel=1e-12)
