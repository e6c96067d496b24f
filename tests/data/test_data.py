"""Data as users hold it gives the result of a clean array, and bad data a clear error."""

import array
import tracemalloc
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import verosim as vs

CLEAN = np.array([3.0, 1.0, 4.0, 1.0, 5.0, 9.0, 2.0, 6.0])
WHOLE = CLEAN.astype(int).tolist()
HOLED = [*WHOLE[:2], None, *WHOLE[2:]]
HOLE = np.array([value is None for value in HOLED])
FILLED = [value or 7 for value in HOLED]

COLUMNS = {
    "list": WHOLE,
    "tuple": tuple(WHOLE),
    "array module": array.array("i", WHOLE),
    "decimals": list(map(Decimal, WHOLE)),
    "fractions": list(map(Fraction, WHOLE)),
    **{code: CLEAN.astype(code) for code in ("i1", "u8", "f2", "f4", "g", ">f8", ">i4", "O")},
    "strided": np.repeat(CLEAN, 3)[::3],
    "reversed": CLEAN[::-1].copy()[::-1],
    "unaligned": np.frombuffer(b"\0" + CLEAN.tobytes(), offset=1),
    "read-only": np.frombuffer(CLEAN.tobytes()),
    "masked": np.ma.array(CLEAN, mask=False),
    **{f"pandas {t}": pd.Series(WHOLE, dtype=t) for t in ("Int64", "Float32", "category", "int8[pyarrow]")},
    "pandas reindexed": pd.Series(CLEAN, index=range(8, 0, -1)),
    "pandas sparse": pd.Series(pd.arrays.SparseArray(CLEAN, fill_value=1.0)),
    "pandas index": pd.Index(WHOLE),
    "polars": pl.Series(WHOLE),
    "polars decimal": pl.Series(WHOLE).cast(pl.Decimal(9, 2)),
    "polars Int128": pl.Series(WHOLE, dtype=pl.Int128),
    "arrow sliced": pa.array([0, *WHOLE])[1:],
    "arrow chunked": pa.chunked_array([WHOLE[:3], WHOLE[3:]]),
    "arrow dictionary": pa.array(WHOLE).dictionary_encode(),
}
MISSING = {
    "None": HOLED,
    "NaN": np.array(HOLED, dtype=float),
    "NA": [pd.NA if value is None else value for value in HOLED],
    "masked": np.ma.array(FILLED, mask=HOLE),
    "masked objects": np.ma.array(FILLED, mask=HOLE, dtype=object),
    **{f"pandas {t}": pd.Series(HOLED, dtype=t) for t in ("Int64", "Float64", "category", "int8[pyarrow]")},
    "polars": pl.Series(HOLED),
    "polars decimal": pl.Series(HOLED).cast(pl.Decimal(9, 2)),
    "arrow": pa.array(HOLED),
    "arrow dictionary": pa.chunked_array([pa.array(HOLED).dictionary_encode()]),
}
TABLES = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
    "records": lambda columns: pd.DataFrame(columns).to_records(),
}


def everything(column):
    sorter = vs.Classifier(vs.Normal(2, 2), vs.Normal(6, 2))
    return [
        vs.fit(vs.Gamma(), column).to_dict(),
        vs.fit(vs.Model(x=vs.Poisson()), {"x": column}).to_dict(),
        vs.fit(vs.Normal(), CLEAN, counts=column).to_dict(),
        vs.fit(vs.Weibull(), vs.Censored.right(column, CLEAN > 5)).to_dict(),
        vs.describe(column).to_dict(),
        vs.Normal(1, 2).loglik(column),
        vs.Normal(1, 2).logpdf(column).tolist(),
        vs.Normal(1, 2).cdf(column).tolist(),
        sorter.predict(column).tolist(),
    ]


@pytest.mark.parametrize("kind", COLUMNS)
def test_any_column_gives_the_result_of_a_clean_array(kind):
    assert everything(COLUMNS[kind]) == everything(CLEAN)


@pytest.mark.parametrize("kind", MISSING)
def test_a_missing_value_is_refused_dropped_or_rejected(kind):
    column, sorter = MISSING[kind], vs.Classifier(vs.Normal(2, 9), vs.Normal(60, 9))
    for call in (lambda x: vs.fit(vs.Normal(), x), vs.Normal(0, 1).loglik, vs.describe, sorter.predict):
        with pytest.raises(vs.DataError, match=r"missing.*row 2"):
            call(column)
    assert vs.fit(vs.Gamma(), column, missing="drop").to_dict() == vs.fit(vs.Gamma(), CLEAN).to_dict()
    assert vs.describe(column, missing="drop").to_dict() == vs.describe(CLEAN).to_dict()
    assert sorter.predict(column, missing="reject").tolist() == (~HOLE).tolist()


@pytest.mark.parametrize("kind", TABLES)
def test_any_table_gives_one_result_and_unused_columns_are_ignored(kind):
    columns = {"note": list("abcdefgh"), "y": CLEAN, "gaps": HOLED[:8], "x": list(range(8))}
    model = vs.Model(y=vs.Normal(vs.Param("slope") * vs.col("x")))
    fit = vs.fit(model, TABLES[kind](columns))
    assert fit.params["slope"] == pytest.approx(CLEAN @ np.arange(8) / 140)
    assert fit.to_dict() == vs.fit(model, columns).to_dict()
    for name, words in [("note", "'note'.*text"), ("gaps", "'gaps'.*missing"), ("z", "no column 'z'")]:
        with pytest.raises(vs.DataError, match=words):
            vs.fit(vs.Model({name: vs.Normal()}), TABLES[kind](columns))


@pytest.mark.parametrize("make", [list, np.array, pl.Series, pa.array, lambda x: pd.array(x, "boolean")])
def test_booleans_are_zeros_and_ones(make):
    assert vs.fit(vs.Bernoulli(), make([True, False, True, True])).params["p"] == pytest.approx(0.75)


def test_contiguous_data_is_not_copied():
    x = np.arange(1e6)
    tracemalloc.start()
    for table in ({"x": x}, pd.DataFrame({"x": x}, copy=False), pl.DataFrame({"x": x}), pa.table({"x": x})):
        vs.fit(vs.Model(x=vs.Normal()), table)
        tracemalloc.reset_peak()
        vs.fit(vs.Model(x=vs.Normal()), table)
        now, peak = tracemalloc.get_traced_memory()
        assert peak - now < x.nbytes / 10
    tracemalloc.stop()


def test_changing_the_data_after_a_fit_does_not_change_its_intervals_silently():
    x = CLEAN.copy()
    fit = vs.fit(vs.Normal(), x)
    x += 100
    with pytest.raises(vs.DataError, match="changed"):
        fit.confint()


def test_scalars_stay_scalars_and_arrays_keep_their_shape():
    law = vs.Normal(0, 1)
    assert isinstance(law.pdf(0), float)
    assert law.cdf([]).shape == (0,)
    np.testing.assert_array_equal(law.logpdf(CLEAN.reshape(2, 4).T), law.logpdf(CLEAN).reshape(2, 4).T)


@pytest.mark.parametrize(
    ("model", "data", "words"),
    [
        (vs.Normal(), [], "empty"),
        (vs.Normal(), [1, np.inf, 2], "inf.*row 1"),
        (vs.Normal(), [1, "2", 3], "text.*row 1"),
        (vs.Normal(), [1, 2j], "complex"),
        (vs.Normal(), [1, 10**400], "too large"),
        (vs.Normal(), [[1, 2], [3, 4]], "one-dimensional"),
        (vs.Normal(), [[1, 2], [3]], "unequal"),
        (vs.Normal(), np.array(["2020-01-01"], "M8[D]"), "dates"),
        (vs.Normal(), {"x": [1, 2]}, "table"),
        (vs.Gamma(), [1, -2, 3], "-2.*row 1.*support"),
        (vs.Poisson(), [1, 2.5], r"2\.5.*row 1"),
        (vs.Binomial(5), [1, 6], "6.*row 1"),
        (vs.Uniform(0, 1), [0.5, 1.5], r"1\.5.*row 1"),
        (vs.Model(a=vs.Normal()), [1, 2], "table"),
        (vs.Model(a=vs.Normal()), pl.LazyFrame({"a": [1, 2]}), "lazy"),
        (vs.Model(a=vs.Normal()), pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns"),
        (vs.Model(a=vs.Normal(), b=vs.Normal()), {"a": [1, 2], "b": [1, 2, 3]}, "'b' has 3.*'a' has 2"),
        (vs.Model(a=vs.Normal(vs.col("x"))), {"a": [1, 2], "x": [1, np.inf]}, "'x'.*inf"),
        (vs.Model(a=vs.Normal(vs.col("x"))), {"a": [1, 2], "x": [1, None]}, "'x'.*missing"),
    ],
)
def test_bad_data_is_named(model, data, words):
    with pytest.raises(vs.DataError, match=words):
        vs.fit(model, data)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: vs.Normal(0, -1), "sigma is -1"),
        (lambda: vs.Normal(np.nan), "mu is [nN]a[nN]"),
        (lambda: vs.Normal("0"), "mu"),
        (lambda: vs.Normal([0, 1]), "mu"),
        (lambda: vs.Uniform(2, 1), "low|high"),
        (lambda: vs.Gamma(1, rate=1, scale=1), "rate.*scale"),
        (lambda: vs.Model(), "column"),
        (lambda: vs.Model(x=vs.Normal), r"Normal\(\)"),
        (lambda: vs.Model(a=vs.Normal(vs.col("b")), b=vs.Normal()), "'b'"),
        (lambda: vs.Model(a=vs.Normal(vs.col("a"))), "'a'"),
        (lambda: vs.Param("a", lower=2, upper=1), "a"),
        (lambda: vs.Param("a", start=5, upper=1), "a"),
        (lambda: vs.Normal().logpdf(0), "mu"),
        (lambda: vs.Normal(0).sample(3), "sigma"),
        (lambda: vs.Normal().fix({"nu": 1}), "nu"),
        (lambda: vs.Normal().fix({"sigma": -1}), "sigma"),
        (lambda: vs.fit(vs.Normal(), CLEAN, start={"nu": 1}), "nu"),
        (lambda: vs.fit(vs.Normal(), CLEAN, start={"sigma": -1}), "sigma"),
        (lambda: vs.Classifier(vs.Normal(), vs.Normal(0, 1)), "mu"),
        (lambda: vs.Classifier(vs.Poisson(3), vs.Normal(0, 1)), "discrete"),
        (lambda: vs.Classifier(vs.Model(a=vs.Normal(0, 1)), vs.Model(b=vs.Normal(0, 1))), "column"),
    ],
)
def test_a_bad_model_is_named(make, words):
    with pytest.raises(vs.ModelError, match=words):
        make()


def test_a_sample_is_a_table_whatever_its_columns_are_called():
    model = vs.Model(x0=vs.Normal(0, 1), x1=vs.Normal(0, 1))
    assert list(vs.Mixture(a=model, b=model, weights={"a": 0.5}).sample(3, seed=1)) == ["x0", "x1"]
