"""Likelihood-ratio tests: their guards and their choice of law."""

import numpy as np
import pytest
import verosim as vs
from conftest import assert_share
from scipy import special, stats

RNG = np.random.default_rng(11)
Y, COUNTS = RNG.gamma(6, 1, 60), RNG.negative_binomial(8, 0.6, 60)
TABLE = {"x": RNG.normal(size=60), "z": RNG.normal(size=60), "y": Y, "k": COUNTS, "f": COUNTS > 5}
a, b, c, x, z = *map(vs.Param, "abc"), vs.col("x"), vs.col("z")
up, also_up = vs.Param("up", lower=0), vs.Param("also", lower=0)


def y(law):
    return vs.Model(y=law)


def k(law):
    return vs.Model(k=law)


def peak(*args):
    return vs.Mixture(peak=vs.Normal(*args), flat=vs.Gamma())


LAWS = {
    "a fixed mean": (y(vs.Normal(6)), y(vs.Normal()), "F", 1),
    "nothing free": (y(vs.Normal(6, 2)), y(vs.Normal()), "chi2", 2),
    "a far null": (y(vs.Normal(1e4, 0.1)), y(vs.Normal()), "chi2", 2),
    "exponential in gamma": (y(vs.Exponential()), y(vs.Gamma()), "chi2", 1),
    "exponential in weibull": (y(vs.Exponential()), y(vs.Weibull()), "chi2", 1),
    "chi-squared in gamma": (y(vs.ChiSquared()), y(vs.Gamma()), "chi2", 1),
    "cauchy in t": (y(vs.Cauchy()), y(vs.StudentT()), "chi2", 1),
    "slopes": (y(vs.Normal()), y(vs.Normal(a + b * x + c * z)), "F", 2),
    "a shared slope": (y(vs.Normal(a + b * (x + z))), y(vs.Normal(a + b * x + c * z)), "F", 1),
    "a spread": (y(vs.Normal()), y(vs.Normal(a, np.exp(b + c * x))), "chi2", 1),
    "logistic": (vs.Model(f=vs.Bernoulli()), vs.Model(f=vs.Bernoulli(special.expit(a + b * x))), "chi2", 1),
    "near a bound": (y(vs.Normal(6 + 0.01 * x)), y(vs.Normal(6 + up * x)), "F", 1),
    "a correlation": (
        vs.Model(x=vs.Normal(), y=vs.Normal()),
        vs.Model({("y", "x"): vs.MultivariateNormal()}),
        "chi2",
        1,
    ),
    "a density": (y(vs.Exponential()), y(vs.Density(lambda t: a * np.log(t) - b * t, (0, None))), "chi2", 1),
    "a window": (y(vs.Exponential().truncate(1, 30)), y(vs.Gamma().truncate(1, 30)), "chi2", 1),
    "normal in t": (y(vs.Normal()), y(vs.StudentT()), "boundary", 1),
    "poisson in negative binomial": (k(vs.Poisson()), k(vs.NegativeBinomial()), "boundary", 1),
    "one of two on a bound": (k(vs.Poisson(5)), k(vs.NegativeBinomial()), "boundary", 2),
    "a positive slope": (y(vs.Normal()), y(vs.Normal(a + up * x)), "boundary", 1),
    "a known peak": (y(vs.Gamma()), y(peak(5, 0.5)), "boundary", 1),
    "two on bounds": (y(vs.Normal()), y(vs.Normal(a + up * x + also_up * z)), "toys", 2),
    "a peak anywhere": (y(vs.Gamma()), y(peak(None, 0.5)), "toys", 2),
    "a vanishing rate": (
        y(vs.Normal()),
        y(vs.Normal(a + b * np.sin(vs.Param("pace", 2, 1, 3) * x))),
        "toys",
        2,
    ),
    "a moving support": (y(vs.Uniform(0, 20)), y(vs.Uniform(0)), "toys", 1),
    "rivals": (y(vs.LogNormal()), y(vs.Gamma()), "toys", 0),
    "larger but not nested": (y(vs.Exponential()), y(vs.LogNormal()), "toys", 1),
    "other covariates": (y(vs.Normal(a + b * x)), y(vs.Normal(a + b * z + c * z * z)), "toys", 1),
}


@pytest.mark.parametrize("name", LAWS)
def test_the_law_is_chosen_by_how_the_models_nest(name):
    *models, method, df = LAWS[name]
    null, alt = (vs.fit(model, TABLE) for model in models)
    test = vs.lr_test(null, alt, seed=1)
    assert (test.method.replace("calibrated", "chi2"), test.df) == (method, df), test
    assert test.statistic == pytest.approx(2 * (alt.loglik - null.loglik), abs=1e-7)
    if method == "toys":
        assert test.pvalue == (np.sum(test.toys >= test.statistic - 1e-7) + 1) / (len(test.toys) + 1)
        return

    def tail(t):
        if method == "F":
            left = 60 - alt.dof + 1
            return stats.f.sf(np.expm1(t / 60) * left / df, df, left)
        lower = stats.chi2.sf(t, df - 1) if df > 1 else float(t <= 1e-9)
        return stats.chi2.sf(t, df) if method == "chi2" else (lower + stats.chi2.sf(t, df)) / 2

    if "calibrated" in str(test):
        # 60 rows are few only for three parameters or two outcomes, and the correction is then small.
        assert alt.dof > 2 or name == "logistic"
        assert tail(test.critical()) == pytest.approx(0.05, abs=0.025)
        return
    assert test.pvalue == pytest.approx(tail(test.statistic))
    assert tail(test.critical(0.99)) == pytest.approx(0.01)


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-12), (0, 1e12)])
def test_the_law_does_not_depend_on_units(shift, scale):
    moved = shift + scale * Y
    fits = [vs.fit(law, moved) for law in (vs.Normal(shift + 6 * scale), vs.Normal(), vs.StudentT())]
    assert [test.method for test in vs.compare(*fits).tests[1:]] == ["F", "boundary"]


def test_an_explicit_df_forces_chi_squared():
    test = vs.lr_test(vs.fit(vs.Poisson(), COUNTS), vs.fit(vs.NegativeBinomial(), COUNTS), df=2)
    assert (test.method, test.pvalue) == ("chi2", pytest.approx(stats.chi2.sf(test.statistic, 2)))


def test_fits_of_different_rows_are_refused():
    table = {
        "y": [12, 19, 33, 38, 54, 57, 73, 78, 95, 97],
        "x": range(1, 11),
        "z": [3, 1, None, 4, 1, 5, None, 2, 6, 5],
    }
    models = y(vs.Normal(a + b * x)), y(vs.Normal(a + b * x + c * z))
    for call in (vs.lr_test, vs.compare):
        with pytest.raises(vs.DataError, match="10 and 8"):
            call(*(vs.fit(model, table, missing="drop") for model in models))
        for other in (Y + 1e-9, np.append(Y[1:], 3.0)):
            with pytest.raises(vs.DataError, match="different rows"):
                call(vs.fit(vs.Normal(6), Y), vs.fit(vs.Normal(), other))


def test_meaningless_pairs_are_refused():
    small, large = vs.fit(vs.Normal(6), COUNTS), vs.fit(vs.Normal(), COUNTS)
    weighted = [vs.fit(law, Y, weights=Y) for law in (vs.Normal(6), vs.Normal())]
    censored = vs.fit(vs.Normal(), vs.Censored.right(COUNTS, COUNTS > 8))
    for pair, words in [
        ((large, small), "smaller model first"),
        ((large, large), "nothing to test"),
        ((vs.fit(vs.Poisson(), COUNTS), large), "discrete"),
        (weighted, "weighted"),
        ((small, censored), "different rows"),
    ]:
        with pytest.raises(ValueError, match=words):
            vs.lr_test(*pair)


def test_two_mle_fits():
    def nll(mu, sigma):
        return -stats.norm.logpdf(Y, mu, sigma).sum()

    null = vs.mle(lambda sigma: nll(5, sigma), {"sigma": 1})
    free, bounded = (vs.mle(nll, {"mu": 6, "sigma": 1}, bounds) for bounds in (None, {"mu": (5, None)}))
    want = stats.chi2.sf(60 * np.log(np.mean((Y - 5) ** 2) / Y.var()), 1)
    assert (vs.lr_test(null, free).pvalue, vs.lr_test(null, bounded).pvalue) == pytest.approx(
        (want, want / 2)
    )


def test_compare():
    fits = [vs.fit(law, Y) for law in (vs.Exponential(), vs.Gamma(), vs.LogNormal())]
    table, dof = vs.compare(*fits), np.array([1, 2, 2])
    deviance = np.array(
        [-2 * law.logpdf(Y, *law.fit(Y, floc=0)).sum() for law in (stats.expon, stats.gamma, stats.lognorm)]
    )
    np.testing.assert_allclose(table.bic, deviance + dof * np.log(60))
    np.testing.assert_allclose(table.aicc, deviance + 2 * dof * 60 / (60 - dof - 1))
    np.testing.assert_allclose(table.pvalue, [np.nan, stats.chi2.sf(deviance[0] - deviance[1], 1), np.nan])


def test_toys_reproduce_the_exact_t_test():
    test = vs.lr_test(vs.fit(vs.Normal(4), Y[:5]), vs.fit(vs.Normal(), Y[:5]), toys=20_000, seed=1)
    assert_share(round(test.pvalue * 20_001) - 1, 20_000, stats.ttest_1samp(Y[:5], 4).pvalue)


def test_toys_count_ties_of_a_discrete_statistic():
    test = vs.lr_test(vs.fit(vs.Binomial(10, 0.5), [8]), vs.fit(vs.Binomial(10), [8]), toys=20_000, seed=1)
    assert_share(round(test.pvalue * 20_001) - 1, 20_000, stats.binomtest(8, 10).pvalue)


def test_a_power_study_matches_the_z_test():
    null, alt = (vs.toys(vs.Normal(0.4, 1), 30, 5000, vs.Normal(mu, 1), seed=1) for mu in (0, None))
    assert_share(np.sum(vs.lr_test(null, alt).pvalue < 0.05), 5000, stats.ncx2.sf(3.841459, 1, 30 * 0.16))
    with pytest.raises(vs.DataError, match="different rows"):
        vs.lr_test(null, vs.toys(vs.Normal(0.4, 1), 30, 5000, vs.Normal(None, 1), seed=2))


def test_the_law_does_not_depend_on_the_sample(rng):
    for _ in range(12):
        sample = rng.gamma(3, 0.8, 150)
        for data in (sample, vs.Histogram(*np.histogram(sample, 12))):
            assert (
                vs.lr_test(vs.fit(vs.Normal(), data), vs.fit(vs.StudentT(), data), seed=1).method
                == "boundary"
            )


def test_unlike_data_sets_do_not_share_one_law_of_toys(rng):
    rows = np.concatenate([rng.gamma(0.5, 1, (50, 60)), rng.gamma(30, 1, (50, 60))])
    null, alt = vs.fit_many(vs.Gamma(), rows), vs.fit_many(vs.LogNormal(), rows)
    with pytest.raises(vs.ModelError, match="each data set needs toys of its own"):
        vs.lr_test(null, alt, toys=99, seed=1)


GROUPED = TABLE | {"g": np.arange(60) % 6, "odd": np.arange(60) % 2, "miss": 20 - COUNTS}
MIXED = {
    "a model in a regression": (y(vs.Normal()), "y ~ x + C(g)", "gaussian", "y ~ 1"),
    "a line in a parabola": (y(vs.Normal(a + b * x)), "y ~ x + I(x**2)", "gaussian", "y ~ x"),
    "counts": (k(vs.Poisson(np.exp(a + z))), "k ~ x + offset(z)", "poisson", "k ~ offset(z)"),
    "flags": (vs.Model(f=vs.Bernoulli()), "f ~ x", "binomial", "f ~ 1"),
    "trials": (k(vs.Binomial(20)), "k + miss ~ x", "binomial", "k + miss ~ 1"),
    "groups": (y(vs.Normal(a + b * x)), "y ~ x + (1 | g)", "gaussian", "y ~ x"),
}


@pytest.mark.parametrize("name", MIXED)
def test_a_model_is_tested_against_a_regression_as_its_formula_is(name):
    model, wider, family, same = MIXED[name]
    alt = vs.regress(wider, GROUPED, family)
    got, want = vs.lr_test(vs.fit(model, GROUPED), alt), vs.lr_test(vs.regress(same, GROUPED, family), alt)
    assert (got.method, got.df) == (want.method, want.df)
    assert got.statistic == pytest.approx(want.statistic, abs=1e-7)
    # Each kind of fit draws toys of its own.
    assert got.pvalue == pytest.approx(want.pvalue, abs=0.005 if got.method == "calibrated" else 1e-7)


def test_a_regression_lies_in_a_wider_model():
    line, counts = vs.regress("y ~ x", TABLE), vs.regress("k ~ x", TABLE, "poisson")
    assert (
        vs.lr_test(line, vs.fit(y(vs.Normal(a + b * x, np.exp(c + vs.Param("d") * z))), TABLE)).method
        == "calibrated"
    )
    assert vs.lr_test(counts, vs.fit(k(vs.NegativeBinomial(np.exp(a + b * x))), TABLE)).method == "boundary"
    assert vs.lr_test(line, vs.fit(y(vs.Gamma(rate=np.exp(a + b * z))), TABLE), toys=20, seed=1).notes
    with pytest.raises(vs.DataError, match="different rows"):
        vs.lr_test(vs.fit(vs.Normal(), Y + 1), line)
    with pytest.raises(vs.ModelError, match="discrete"):
        vs.lr_test(vs.fit(vs.Normal(), COUNTS), counts)


def test_fits_of_all_three_kinds_are_compared():
    def nll(a, b, c, sigma):
        return -stats.norm.logpdf(Y, a + b * TABLE["x"] + c * TABLE["z"], sigma).sum()

    plane = vs.mle(nll, {"a": 5, "b": 0, "c": 0, "sigma": 2})
    table = vs.compare(vs.fit(vs.Normal(), Y), vs.regress("y ~ x", TABLE), plane)
    design = np.column_stack([np.ones(60), TABLE["x"], TABLE["z"]])
    squares = [np.linalg.lstsq(design[:, :width], Y)[1][0] for width in (1, 2, 3)]
    textbook = stats.chi2.sf(-60 * np.diff(np.log(squares)), 1)
    assert table.methods == [None, "F", "chi2"]
    assert table.pvalue[1:] == pytest.approx([stats.linregress(TABLE["x"], Y).pvalue, textbook[1]], rel=1e-5)
    level = vs.mle(lambda a, sigma: nll(a, 0, 0, sigma), {"a": 5, "sigma": 2})
    assert vs.lr_test(level, vs.regress("y ~ x", TABLE)).pvalue == pytest.approx(textbook[0], rel=1e-5)


def sandwich_test(null, alt, data, **options):
    return vs.lr_test(*(vs.fit(model, data, errors="sandwich") for model in (null, alt)), **options)


def test_one_parameter_with_sandwich_errors_is_tested_as_its_interval_is(rng, tmp_path):
    k = rng.negative_binomial(2, 0.3, 400)
    alt = vs.fit(vs.Poisson(), k, errors="sandwich")
    for null in (vs.fit(vs.Poisson(4.4), k), vs.fit(vs.Poisson(4.4), k, errors="sandwich")):
        test = vs.lr_test(null, alt)
        right = stats.chi2.sf(test.statistic * k.mean() / k.var(), 1)
        assert (test.method, test.pvalue) == ("sandwich", pytest.approx(right))
        assert vs.compare(null, alt).pvalue[1] == pytest.approx(right)
    vs.save(alt, tmp_path / "alt.json")
    for other in (alt, vs.load(tmp_path / "alt.json")):
        assert vs.lr_test(null, other, df=1).pvalue == pytest.approx(right)
    end = vs.fit(vs.Poisson(alt.confint()["rate"][1]), k)
    assert vs.lr_test(end, alt).statistic == pytest.approx(test.critical(), rel=1e-4)


@pytest.mark.parametrize("origin", [0, 2000])
def test_several_directions_with_sandwich_errors(rng, origin):
    t, u = rng.normal(size=(2, 500))
    table = {"x": t + origin, "z": u, "y": t + u + rng.normal(size=500) * (0.3 + t * t)}
    d = vs.Param("d")
    # The null ties two slopes and drops a term, so no parameter's name tells what is tested.
    null, alt = (vs.Model(y=vs.Normal(mean, 1)) for mean in (a + d * (x + z), a + b * x + c * z + d * z * z))
    design = np.column_stack([np.ones(500), t, u, u * u])
    plain = np.linalg.inv(design.T @ design)
    scores = design * (table["y"] - design @ plain @ design.T @ table["y"])[:, None]
    tested = np.array([[0, 1, -1, 0], [0, 0, 0, 1]])
    ratios = np.linalg.solve(tested @ plain @ tested.T, tested @ plain @ scores.T @ scores @ plain @ tested.T)
    first, second = np.trace(ratios), np.trace(ratios @ ratios)
    test = sandwich_test(null, alt, table)
    assert test.critical() == pytest.approx(
        stats.chi2.ppf(0.95, first**2 / second) * second / first, rel=1e-3
    )


def test_sandwich_errors_do_not_go_with_toys():
    with pytest.raises(vs.ModelError, match="sandwich"):
        sandwich_test(vs.Poisson(5), vs.Poisson(), COUNTS, toys=100)


def test_each_data_set_of_a_batch_has_its_own_sandwich(rng):
    rows = np.array([rng.negative_binomial(size, size / (size + 5), 200) for size in (1, 3, 50)])
    sets = [*rows, [-1, 2]]
    null, alt = (vs.fit_many(law, sets, errors="sandwich") for law in (vs.Poisson(5), vs.Poisson()))
    test, means = vs.lr_test(null, alt), rows.mean(1)
    statistics = 2 * 200 * (means * np.log(means / 5) - means + 5)
    expected = stats.chi2.sf(statistics * means / rows.var(1), 1)
    np.testing.assert_allclose(test.pvalue, [*expected, np.nan], rtol=1e-5)
    assert "scaled" in str(test)


def test_a_null_at_infinity_with_sandwich_errors(rng):
    k = rng.negative_binomial(20, 0.8, 400)
    plain, robust = (vs.fit(vs.NegativeBinomial(), k, errors=kind) for kind in ("hessian", "sandwich"))
    scale = (robust.errors["size"] / plain.errors["size"]) ** 2
    critical = vs.lr_test(vs.fit(vs.Poisson(), k), robust).critical()
    assert critical == pytest.approx(scale * stats.chi2.ppf(0.9, 1), rel=1e-3)
