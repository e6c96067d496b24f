"""`describe` and `binomtest` against SciPy."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import verosim as vs
from scipy import stats


@pytest.mark.parametrize("n", [2, 3, 9, 10, 11, 1000, 70_001])
@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e9, 1), (0, 1e-100), (0, 1e100)])
def test_describe(rng, n, shift, scale):
    x = shift + scale * rng.gamma(2, size=n).round(2)
    y, got = (x - shift) / scale, vs.describe(x)
    sd = y.std(ddof=1)
    places = [got.mean, got.median, got.trimmed, got.min, got.max]
    want = [y.mean(), np.median(y), stats.trim_mean(y, 0.1), y.min(), y.max()]
    np.testing.assert_allclose((np.array(places) - shift) / scale, want, atol=1e-6)
    np.testing.assert_allclose(
        [got.n, got.sd / scale, got.mean_error / scale, got.mad / scale, got.skew, got.kurtosis + 3],
        [
            n,
            sd,
            stats.sem(y),
            1.4826 * stats.median_abs_deviation(y),
            *(stats.moment(y, k) / sd**k for k in (3, 4)),
        ],
        atol=1e-6,
    )


def test_the_error_of_the_sd_holds_for_skewed_data(rng):
    # An exponential's fourth central moment is 9, so the error is sqrt((9 - 1) / 4n).
    assert vs.describe(rng.exponential(size=10**6)).sd_error == pytest.approx(np.sqrt(2e-6), rel=0.03)


def test_describe_takes_each_column_on_its_own():
    got = vs.describe({"a": [1, None, 3], "b": [5, 5, 5]}, missing="drop")
    assert (got.n, got.mean, got["b"].sd) == ({"a": 2, "b": 3}, {"a": 2, "b": 5}, 0)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_binomtest(rng, alternative):
    cases = [(k, n, p) for n in (1, 2, 9, 10) for k in range(n + 1) for p in (0, 0.1, 1 / 3, 0.5, 1)]
    for n in (1000, 10**6, 10**9):
        cases += [
            (int(n * p + z * np.sqrt(n * p * (1 - p))), n, p) for p in (0.2, 0.5) for z in (-9, 0, 1, 20)
        ]
    for k, n, p in cases:
        got, want = vs.binomtest(k, n, p, alternative), stats.binomtest(k, n, p, alternative)
        assert got.pvalue == pytest.approx(want.pvalue, rel=1e-6, abs=0), (k, n, p)
        if p == 0.5:
            assert got.interval(0.9) == pytest.approx(want.proportion_ci(0.9), abs=1e-10), (k, n)


@pytest.mark.parametrize(
    "arguments", [(5, 4), (-1, 4), (1.5, 4), (0, 0), (1, 4, 1.1), (1, 4, np.nan), (1, 4, 0.5, "both")]
)
def test_binomtest_refuses(arguments):
    with pytest.raises(ValueError, match="must"):
        vs.binomtest(*arguments)


def test_describe_near_the_largest_float():
    got = vs.describe([1e308, 1.5e308, -1e308])
    assert (got.mean, got.sd) == pytest.approx((0.5e308, 1e308 * np.sqrt(1.75)))


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_describe_leaves_out_text_and_dates_and_says_so(table):
    others = {"lot": ["a", None, "b"], "day": [datetime.datetime(2024, 1, day) for day in (1, 2, 3)]}
    got = vs.describe(table({**others, "x": [1.0, 2.0, 6.0]}))
    assert got.mean == {"x": 3} and "lot, day" in str(got)
    with pytest.raises(vs.DataError, match="only text or dates"):
        vs.describe(table(others))


def test_describe_refuses_numbers_among_text():
    with pytest.raises(vs.DataError, match="'x' holds text"):
        vs.describe({"x": [1, "n/a", 3], "y": [1, 2, 3]})
