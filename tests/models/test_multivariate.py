"""The multivariate normal."""

import pickle

import numpy as np
import pytest
import verosim as vs
from conftest import correlated, errors, normal_of, table_of, values
from scipy import stats

COV = np.array([[4, 1.8, -0.5], [1.8, 1, 0], [-0.5, 0, 9]])


def test_density_and_draws():
    law = vs.MultivariateNormal([1, 2, 3], COV)
    rows = law.sample(20_000, seed=1)
    np.testing.assert_allclose(law.logpdf(rows), stats.multivariate_normal.logpdf(rows, [1, 2, 3], COV))
    white = np.linalg.solve(np.linalg.cholesky(COV), (rows - [1, 2, 3]).T)
    np.testing.assert_allclose(white @ white.T / 20_000, np.eye(3), atol=4 * np.sqrt(2 / 20_000))


@pytest.mark.parametrize(
    ("width", "shift", "noise"),
    [(2, 0, 1), (3, 1e9, 1), (3, 0, 1e-3), (12, 0, 1), (30, 0, 1), (70, 1e9, 1e-2)],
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
        statistic(np.array(fit.confint(method="profile")["a:c.corr"])), stats.chi2.ppf(0.95, 1), rtol=1e-6
    )
    test = vs.lr_test(vs.fit(model.fix({"a:c.corr": 0}), table), fit)
    assert (test.method, test.statistic) == ("calibrated", pytest.approx(statistic(0)))
    assert test.pvalue == pytest.approx(stats.pearsonr(table["a"], table["c"]).pvalue, rel=0.05)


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


@pytest.mark.parametrize("width", [13, 34, 200])
def test_the_density_and_draws_of_many_columns(rng, width):
    mean, cov = rng.normal(size=width), correlated(rng, width)
    law = vs.MultivariateNormal(mean, cov)
    rows = law.sample(2003, seed=1)
    np.testing.assert_allclose(law.logpdf(rows), stats.multivariate_normal.logpdf(rows, mean, cov), rtol=1e-9)
    white = np.linalg.solve(np.linalg.cholesky(cov), (rows - mean).T)
    # Six sigmas of a diagonal entry, which none of 20,000 should pass.
    np.testing.assert_allclose(white @ white.T / 2003, np.eye(width), atol=6 * np.sqrt(2 / 2003))


def test_a_wide_fit_is_printed_saved_and_derived_without_its_covariance(rng, tmp_path):
    rows = rng.multivariate_normal(np.zeros(120), correlated(rng, 120), 400)
    fit = vs.fit(normal_of(120), table_of(rows))
    assert len(fit.params) == 7380 and "x0.mu" in str(fit)
    vs.save(fit, tmp_path / "fit.json")
    assert (tmp_path / "fit.json").stat().st_size < 200 * len(fit.params)
    for other in vs.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert (other.params, other.errors) == (fit.params, fit.errors)
    gap = fit.derive(vs.Param("x3.mu") - vs.Param("x119.mu"))
    assert gap.error == pytest.approx((rows[:, 3] - rows[:, 119]).std() / 20)
    with pytest.raises(ValueError, match="7380 estimates is too large"):
        _ = fit.cov


@pytest.mark.parametrize("shrink", [None, 0.4])
def test_a_wide_normal_has_the_intervals_of_its_columns(rng, shrink):
    rows = rng.multivariate_normal(np.zeros(14), correlated(rng, 14), 25)
    model = vs.Model({tuple(table_of(rows)): vs.MultivariateNormal(shrink=shrink), "y": vs.Normal()})
    fit, x = vs.fit(model, table_of(rows) | {"y": rows[:, 0]}), rows[:, 0]
    found = fit.confint(0.9)
    for name in "x0", "y":
        np.testing.assert_allclose(
            found[f"{name}.mu"], stats.ttest_1samp(x, 0).confidence_interval(0.9), rtol=1e-5
        )
        want = np.sqrt(25 * x.var() / stats.chi2.ppf([0.95, 0.05], 24))
        np.testing.assert_allclose(found[f"{name}.sigma"], want, rtol=1e-5)
    # SciPy's leaves out Fisher's bias, which is r / 48 at most.
    plain = stats.pearsonr(x, rows[:, 1])
    np.testing.assert_allclose(
        found["x0:x1.corr"], plain.confidence_interval(0.9), atol=abs(plain.statistic) / 47
    )
    assert fit.derive(vs.Param("x0.mu") - vs.Param("x1.mu")).interval().method == "wald"


def test_the_covariance_of_moments_is_the_inverse_hessian(rng):
    table = table_of(rng.multivariate_normal([0, 0, 0], COV, 50))
    # A bound that never binds leaves the fit to Newton's method.
    searched = vs.fit(normal_of(3, mean=[vs.Param("m", lower=-9), None, None]), table)
    np.testing.assert_allclose(vs.fit(normal_of(3), table).cov, searched.cov, atol=1e-8)


def test_the_means_of_a_wide_known_covariance(rng):
    cov, t = correlated(rng, 70), rng.normal(size=90)
    rows = rng.multivariate_normal(np.zeros(70), cov, 90) + 2 * t[:, None]
    free = vs.fit(normal_of(70, cov=cov), table_of(rows))
    np.testing.assert_allclose(values(free), rows.mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(free.cov, cov / 90, atol=1e-12)
    # One slope for all the columns is generalised least squares.
    line = vs.fit(normal_of(70, mean=[vs.Param("b") * vs.col("t")] * 70, cov=cov), table_of(rows) | {"t": t})
    weights = np.linalg.solve(cov, np.ones(70))
    information = weights.sum() * (t @ t)
    assert line.params["b"] == pytest.approx(t @ rows @ weights / information, rel=1e-9)
    assert line.errors["b"] == pytest.approx(information**-0.5, rel=1e-9)


@pytest.mark.parametrize(("width", "count", "shrink"), [(3, 40, 0.3), (5, 30, "auto"), (40, 12, "auto")])
def test_shrinkage_is_schafer_and_strimmers(rng, width, count, shrink, tmp_path):
    rows = rng.multivariate_normal(np.zeros(width), correlated(rng, width) + 4, count)
    fit, r = vs.fit(normal_of(width, shrink=shrink), table_of(rows)), np.corrcoef(rows.T)
    (i, j), z = np.triu_indices(width, 1), stats.zscore(rows, ddof=1)
    variances = count**2 / (count - 1) ** 3 * (z[:, i] * z[:, j]).var(axis=0)
    share = variances.sum() / (r[i, j] ** 2).sum() if shrink == "auto" else shrink
    assert fit.shrinkage == pytest.approx([share]) and 0 < share < 1
    np.testing.assert_allclose(
        values(fit)[width:], np.r_[rows.std(axis=0), (1 - share) * r[i, j]], atol=1e-12
    )
    np.testing.assert_allclose(errors(fit)[2 * width :], (1 - share) * (1 - r[i, j] ** 2) / count**0.5)
    cov = ((1 - share) * r + share * np.eye(width)) * np.outer(rows.std(axis=0), rows.std(axis=0))
    assert fit.loglik == pytest.approx(stats.multivariate_normal.logpdf(rows, rows.mean(axis=0), cov).sum())
    vs.save(fit, tmp_path / "fit.json")
    loaded = vs.load(tmp_path / "fit.json")
    assert (loaded.shrinkage, loaded.errors, str(loaded)) == (fit.shrinkage, fit.errors, str(fit))


def test_counts_are_repeated_rows_to_a_shrunken_fit(rng):
    rows, counts = rng.normal(size=(15, 20)) + rng.normal(size=(15, 1)), rng.integers(0, 4, 15)
    counted = vs.fit(normal_of(20, shrink="auto"), table_of(rows), counts=counts)
    repeated = vs.fit(normal_of(20, shrink="auto"), table_of(rows.repeat(counts, axis=0)))
    np.testing.assert_allclose([values(counted), errors(counted)], [values(repeated), errors(repeated)])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda _: vs.MultivariateNormal(shrink=1.5), "between 0 and 1"),
        (lambda _: vs.MultivariateNormal(shrink="all"), "must be 'auto'"),
        (lambda _: vs.MultivariateNormal(cov=COV, shrink=0.5), "given cov"),
        (lambda _: normal_of(1001), "the limit is 1000"),
        (lambda t: vs.fit(normal_of(70), t), "too few rows; MultivariateNormal.shrink="),
        (lambda t: vs.fit(normal_of(70, shrink=0.5), t | {"x7": np.ones(30)}), "'x7' is constant"),
        (lambda t: vs.fit(normal_of(70, shrink=0.5), t | {"x7": np.r_[np.nan, 1:30]}), "'x7' has a missing"),
        (lambda t: vs.fit(normal_of(3, shrink=0.5).fix({"x0.mu": 0}), t), "only whole"),
        (lambda t: vs.fit(normal_of(13).fix({"x0:x1.corr": 0}), t), "only whole"),
        (lambda t: vs.fit(normal_of(70, shrink=0.5), t).goodness(), "at most 60 columns"),
        (lambda t: vs.compare(*(vs.fit(normal_of(3, shrink=s), t) for s in (0, 0.5))), "no maximum"),
    ],
)
def test_what_a_normal_cannot_do_is_refused(rng, call, words):
    with pytest.raises((ValueError, vs.FitError), match=words):
        call(table_of(rng.normal(size=(30, 70))))


def clusters_of(rng, sizes, width, apart):
    means = rng.normal(0, apart, (len(sizes), width))
    means = means[np.argsort(means[:, 0])]
    return [rng.multivariate_normal(m, correlated(rng, width), n) for m, n in zip(means, sizes, strict=True)]


def mixture_of(count, width, shrink=None, **options):
    return vs.Mixture(**{f"c{k}": normal_of(width, shrink=shrink) for k in range(count)}, **options)


@pytest.mark.parametrize("options", [{}, {"extended": True}, {"weights": {"c1": vs.Param("w")}}])
def test_overlapping_clusters_have_the_errors_of_newtons_method(rng, options):
    rows = np.vstack(clusters_of(rng, [150, 250, 200], 3, 2.5))
    table, counts = table_of(rows), rng.integers(1, 4, 600)
    fit = vs.fit(mixture_of(3, 3, **options), table, counts=counts)
    bounded = normal_of(3, mean=[vs.Param("c0.x0.mu", lower=-99), None, None])
    model = vs.Mixture(c0=bounded, c1=normal_of(3), c2=normal_of(3), **options)
    searched = vs.fit(model, table, counts=counts, start=fit.params)
    assert list(searched.params) == list(fit.params) and fit.loglik == pytest.approx(
        searched.loglik, abs=1e-8
    )
    np.testing.assert_allclose((values(fit) - values(searched)) / errors(fit), 0, atol=1e-5)
    np.testing.assert_allclose((fit.cov - searched.cov) / np.outer(errors(fit), errors(fit)), 0, atol=1e-5)


@pytest.mark.parametrize(("width", "sizes", "shrink"), [(70, [300, 500], None), (60, [25, 40], "auto")])
def test_wide_clusters_that_lie_apart_are_their_own_fits(rng, width, sizes, shrink):
    parts = clusters_of(rng, sizes, width, 3)
    table = table_of(rng.permutation(np.vstack(parts)))
    fit = vs.fit(mixture_of(2, width, shrink), table)
    assert fit.params == vs.fit(mixture_of(2, width, shrink), table, threads=1).params
    for k, rows in enumerate(sorted(parts, key=lambda rows: rows[:, 0].mean())):
        alone, share = vs.fit(normal_of(width, shrink=shrink), table_of(rows)), len(rows) / sum(sizes)
        for found, known in (fit.params, alone.params), (fit.errors, alone.errors):
            np.testing.assert_allclose(
                [found[f"c{k}.{name}"] for name in known], list(known.values()), atol=1e-9
            )
        assert fit.errors[f"c{k}.weight"] == pytest.approx((share * (1 - share) / sum(sizes)) ** 0.5)


def test_a_core_and_its_halo_are_found_where_k_means_is_blind(rng):
    rows = np.vstack([rng.normal(0, 1, (600, 5)), rng.normal(0, 4, (300, 5))])
    fit = vs.fit(mixture_of(2, 5), table_of(rows))
    assert sorted(fit.params[f"c{k}.x0.sigma"] for k in (0, 1)) == pytest.approx([1, 4], rel=0.15)


def test_clusters_with_fewer_rows_than_columns_collapse(rng):
    with pytest.raises(vs.FitError, match="do not span its 20 columns") as caught:
        vs.fit(mixture_of(3, 20), table_of(rng.normal(size=(45, 20))))
    assert caught.value.cause == "collapsed"
