"""Rows with missing readings, under `missing="ignore"`."""

import numpy as np
import pandas as pd
import pytest
import verosim as vs
from conftest import BAD, GOOD, assert_share, correlated, normal_of, table_of
from scipy import stats


def with_gaps(rng, rows, share):
    return np.where(rng.random(rows.shape) < share, np.nan, rows)


def marginal_logpdf(row, mean, cov):
    has = ~np.isnan(row)
    return stats.multivariate_normal.logpdf(row[has], mean[has], cov[np.ix_(has, has)])


@pytest.mark.parametrize("width", [1, 2, 5, 40])
def test_a_normals_gaps_are_integrated_out(rng, width):
    laws = [(rng.normal(size=width), correlated(rng, width)) for _ in range(3)]
    good, *kinds = (normal_of(width, mean=mean, cov=cov) for mean, cov in laws)
    rows = with_gaps(rng, rng.normal(size=(301, width)), 0.3)
    rows = rows[~np.isnan(rows).all(axis=1)]
    logs = np.array([[marginal_logpdf(row, *law) for row in rows] for law in laws])
    want, table = logs[0] - np.logaddexp(logs[1], logs[2]) + np.log(2), table_of(rows)
    for bad in vs.Mixture(a=kinds[0], b=kinds[1], weights={"a": 0.5}), dict(zip("ab", kinds, strict=True)):
        sorter = vs.Classifier(good, bad, guard=0)
        np.testing.assert_allclose(sorter.log_ratio(table, missing="ignore"), want, atol=1e-9)
        np.testing.assert_array_equal(sorter.predict(table, missing="ignore"), want > 0)
    names = np.where(want > 0, "good", np.where(logs[1] > logs[2], "a", "b"))
    np.testing.assert_array_equal(sorter.kind(table, missing="ignore"), names)


def test_independent_columns_may_have_any_number_of_patterns(rng):
    sorter = vs.Classifier(*(vs.Model({f"x{c}": vs.Gamma(k, rate=1) for c in range(30)}) for k in (3, 4)))
    rows = with_gaps(rng, rng.gamma(3, size=(2000, 30)), 0.2)
    want = np.nansum(stats.gamma.logpdf(rows, 3) - stats.gamma.logpdf(rows, 4), axis=1)
    nullable = pd.DataFrame(table_of(rows)).astype("Float64")
    np.testing.assert_allclose(sorter.log_ratio(nullable, missing="ignore"), want, atol=1e-10)
    np.testing.assert_allclose(sorter.probability(nullable, 0.5, missing="ignore"), 1 / (1 + np.exp(-want)))


@pytest.mark.parametrize("bad", [BAD, None])
def test_no_reading_or_a_wild_one_never_passes(bad):
    sorter = vs.Classifier(GOOD, bad, cut=-1e9)
    rows = {"diam": [65, None, None, 65, 74, np.inf], "weig": [None, 57.5, None, 57.5, None, None]}
    assert sorter.predict(rows, missing="ignore").tolist() == [True, True, False, True, False, False]
    assert sorter.evaluate(rows, rows, missing="ignore").beta.value == 0.5


def test_a_reading_that_another_depends_on_cannot_be_missing():
    good, bad = (vs.Model(a=vs.Normal(m, 1), b=vs.Normal(vs.col("a"), 1)) for m in (0, 2))
    found = vs.Classifier(good, bad).log_ratio({"a": [0, None], "b": [None, 0]}, missing="ignore")
    assert found.tolist() == [2, -np.inf]


def test_gaps_go_with_censored_columns():
    weig = vs.Censored.right([57.0, np.nan, np.nan], censored=[True, False, False])
    found = vs.Classifier(GOOD, BAD).log_ratio({"diam": [np.nan, 65, np.nan], "weig": weig}, missing="ignore")
    tails = stats.norm.logsf(57, 57.5, 0.25) - stats.norm.logsf(57, 55, 1.5)
    np.testing.assert_allclose(found, [tails, stats.norm.logpdf(0, 0, 0.7) + np.log(20), -np.inf])


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_one_class_keeps_its_rate_of_false_rejects(rng, unit):
    cov = correlated(rng, 15) * unit**2
    rows = with_gaps(rng, rng.multivariate_normal(np.zeros(15), cov, 4000), 0.4)
    sorter = vs.Classifier(normal_of(15, mean=np.zeros(15), cov=cov), alpha=0.05)
    assert_share(np.sum(~sorter.predict(table_of(rows), missing="ignore")), 4000, 0.05)
    # A typical value in each gap leaves independent columns less to vary.
    apart = vs.Classifier(vs.Model({f"x{c}": vs.Normal(0, cov[c, c] ** 0.5) for c in range(15)}), alpha=0.05)
    assert 0.01 < np.mean(~apart.predict(table_of(rows), missing="ignore")) < 0.05


def test_the_purity_bound_allows_for_rows_that_were_judged_on_less(rng):
    sorter = vs.Classifier(*(vs.Model(x0=vs.Normal(m, 1), x1=vs.Normal(m / 10, 1)) for m in (0, 5)))
    is_bad = rng.random(50_000) < 0.1
    table = table_of(with_gaps(rng, rng.normal(np.outer(is_bad, [5, 0.5])), 0.2))
    accepted, found = (
        sorter.predict(table, missing="ignore"),
        vs.purity(sorter, table, seed=1, missing="ignore"),
    )
    real = 1 - is_bad[accepted].mean()
    assert found.rejected == np.sum(~accepted) and found.missing == np.sum(
        np.isnan(table["x0"]) & np.isnan(table["x1"])
    )
    assert (
        found.value == pytest.approx(real, abs=4 * (0.01 / accepted.sum()) ** 0.5)
        and 0.95 < found.lower < real
    )
