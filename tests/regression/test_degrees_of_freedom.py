"""Satterthwaite's degrees of freedom, against the analysis of variance and the formula written out."""

import pickle

import numpy as np
import pandas as pd
import pytest
import verosim as vs
from conftest import assert_share
from pytest import approx
from scipy import stats


def split_plot(rng, plots=6, sd=2.0):
    """`dose` differs between plots, and `time` within each."""
    plot, time = np.divmod(np.arange(4 * plots), 4)
    y = sd * rng.normal(size=plots)[plot] + rng.normal(size=len(plot))
    return pd.DataFrame({"y": y, "plot": plot, "dose": plot % 2, "time": time - 1.5})


def test_a_balanced_design_has_the_degrees_of_freedom_of_its_strata(rng):
    table = split_plot(rng)
    fit = vs.regress("y ~ dose + time + (1 | plot)", table)
    assert fit.df == approx({"Intercept": 4, "dose": 4, "time": 24 - 6 - 1}, rel=2e-3)
    means = table.groupby("plot").y.mean().to_numpy()
    assert fit.pvalues["dose"] == approx(stats.ttest_ind(means[1::2], means[::2]).pvalue, rel=2e-3)
    assert "df" in str(fit).splitlines()[1].split()


def test_a_variance_of_zero_does_not_lend_the_groups_the_degrees_of_freedom_of_their_rows(rng):
    table = split_plot(rng, sd=0)
    table["y"] -= 0.9 * table.groupby("plot").y.transform("mean")
    fit = vs.regress("y ~ dose + time + (1 | plot)", table)
    assert fit.at_bound == ["plot.Intercept.sd"]
    assert fit.df == approx({"Intercept": 4, "dose": 4, "time": 17}, rel=2e-3)


def test_slopes_that_vary_between_subjects_have_one_degree_of_freedom_for_each_but_one(rng):
    subject, day = np.divmod(np.arange(70), 10)
    effects = rng.normal(size=(2, 7))[:, subject]
    table = {"y": 5 * effects[0] + effects[1] * day + rng.normal(size=70), "day": day, "subject": subject}
    fit = vs.regress("y ~ day + (day | subject)", table)
    assert fit.df == approx({"Intercept": 6, "day": 6}, rel=5e-3)


def written_out(y, x, parts, variances, weights):
    """The degrees of freedom of `weights @ b`, by the observed information of the restricted likelihood."""
    inverse = np.linalg.inv(sum(v * part for v, part in zip(variances, parts, strict=True)))
    cov = np.linalg.inv(x.T @ inverse @ x)
    p = inverse - inverse @ x @ cov @ x.T @ inverse
    information = [[y @ p @ a @ p @ b @ p @ y - np.trace(p @ a @ p @ b) / 2 for a in parts] for b in parts]
    influence = inverse @ x @ cov @ weights
    slope = np.array([influence @ part @ influence for part in parts])
    return 2 * (weights @ cov @ weights) ** 2 / (slope @ np.linalg.solve(information, slope))


@pytest.mark.parametrize("groupings", ["g", "gh"])
def test_unbalanced_and_crossed_groups(rng, groupings):
    codes = {"g": rng.integers(7, size=60), "h": rng.integers(5, size=60)}
    x = rng.normal(size=7)[codes["g"]] + 0.2 * rng.normal(size=60)
    y = x + sum(1.5 * rng.normal(size=7)[codes[g]] for g in groupings) + rng.normal(size=60)
    fit = vs.regress("y ~ x + " + " + ".join(f"(1 | {g})" for g in groupings), {"y": y, "x": x, **codes})
    parts = [np.eye(60), *(codes[g][:, None] == codes[g] for g in groupings)]
    variances = [fit.sigma**2, *(fit.random[g].sd["Intercept"] ** 2 for g in groupings)]
    design = np.c_[np.ones(60), x]
    dfs = [written_out(y, design, parts, variances, np.array(w)) for w in ([1, 0], [0, 1], [1, 3])]
    assert list(fit.df.values()) == approx(dfs[:2], rel=5e-3)

    band = fit.predict({"x": [3.0]}, "confidence", groups=False)
    error = np.sqrt(np.array([1, 3]) @ fit.cov @ [1, 3])
    assert (band.upper - band.value)[0] == approx(stats.t.isf(0.025, dfs[2]) * error, rel=2e-3)


def test_a_new_response_has_the_degrees_of_freedom_of_its_mean_squares(rng):
    table = split_plot(rng, plots=4)
    means = table.groupby("plot").y.transform("mean")
    between, within = ((means - means.mean()) ** 2).sum() / 3, ((table.y - means) ** 2).sum() / 12
    shares = np.array([between * (1 / 4 + 1 / 16), within * 3 / 4])
    df = shares.sum() ** 2 / (shares**2 / [3, 12]).sum()
    band = vs.regress("y ~ (1 | plot)", table).predict(table[:1], "prediction", groups=False)
    assert (band.upper - band.value)[0] == approx(stats.t.isf(0.025, df) * shares.sum() ** 0.5, rel=2e-3)


def test_four_groups_give_a_test_of_the_right_size(rng):
    fits = (vs.regress("y ~ dose + (1 | plot)", dict(split_plot(rng, 4, sd=5))) for _ in range(500))
    assert_share(sum(fit.pvalues["dose"] < 0.1 for fit in fits), 500, 0.1)


def test_other_regressions_have_them_too(rng):
    table = split_plot(rng)
    assert vs.regress("y ~ time", table).df == {"Intercept": 22, "time": 22}
    assert vs.regress("dose ~ y", table, family="binomial").df == {"Intercept": np.inf, "y": np.inf}


def test_they_are_saved_and_pickled(rng, tmp_path):
    table = split_plot(rng)
    fit = vs.regress("y ~ dose + time + (1 | plot)", table)
    vs.save(fit, tmp_path / "fit.json")
    for copy in (vs.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert copy.df == fit.df
        bands = [own.predict(table, "prediction", groups=False).upper.tolist() for own in (fit, copy)]
        assert bands[0] == bands[1]
