"""`fit_many` and `regress` find the same groups in labels of any kind, from any library."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import verosim as vs
from numpy.testing import assert_allclose

GROUP = np.tile([2, 0, 1], 6)
Y = GROUP + np.random.default_rng(3).normal(size=18)
MEANS = [Y[group == GROUP].mean() for group in range(3)]

LONG, LONGER = [2**62 + k for k in range(3)], [10**25 + k for k in range(3)]
# The clocks go back, so the last two read alike.
ZONED = list(pd.date_range("2024-11-03 04:30", periods=3, freq="h", tz="UTC").tz_convert("America/New_York"))
CLOSE = list(pd.date_range("2024-01-01", periods=3, freq="ns", tz="Asia/Tokyo"))
DAYS = [datetime.date(2024, 1, day) for day in (1, 2, 3)]


def masked(dtype):
    def make(items):
        filled = [items[0] if item is None else item for item in items]
        return np.ma.array(np.array(filled, dtype), mask=[item is None for item in items])

    return make


def arrow_in_pandas(array):
    return pd.Series(array, dtype=pd.ArrowDtype(array.type))


KINDS = {
    "list of long numbers": (LONGER, list),
    "list with NaN": (LONG, lambda items: [np.nan if item is None else item for item in items]),
    "masked": (LONG, masked(np.int64)),
    "masked times": (DAYS, masked("datetime64[ns]")),
    "nullable": ([2**64 - 3 + k for k in range(3)], lambda items: pd.Series(items, dtype="UInt64")),
    "categories": (LONG, lambda items: pd.Series(items, dtype=pd.CategoricalDtype(LONG))),
    "pandas on arrow": (LONG, lambda items: arrow_in_pandas(pa.array(items))),
    "pandas on a dictionary": (LONG, lambda items: arrow_in_pandas(pa.array(items).dictionary_encode())),
    "polars": (LONG, pl.Series),
    "polars Int128": (LONGER, lambda items: pl.Series(items, dtype=pl.Int128)),
    "polars decimals": ([Decimal(n) for n in LONGER], pl.Series),
    "arrow": (LONG, pa.array),
    "arrow text": (list("abc"), pa.array),
    "arrow dictionary": (LONG, lambda items: pa.chunked_array([items[:1], items[1:]]).dictionary_encode()),
    "arrow dictionary of times": (ZONED, lambda items: pa.array(pd.Series(items)).dictionary_encode()),
    "numbers and text": ([3, 20, "none"], lambda items: pd.Series(items, dtype=object)),
    "dates": (DAYS, lambda items: [pd.NaT if item is None else item for item in items]),
    "numpy times": (DAYS, lambda items: np.array(items, "datetime64[ns]")),
    "list of numpy times": (DAYS, lambda items: list(np.array(items, "datetime64[D]"))),
    "durations": ([pd.Timedelta(k, "ns") for k in range(3)], pd.Series),
    "pandas zone": (ZONED, pd.Series),
    "polars zone": (ZONED, lambda items: pl.from_pandas(pd.Series(items))),
    "polars nanoseconds": (CLOSE, lambda items: pl.from_pandas(pd.Series(items))),
    "arrow zone": (CLOSE, lambda items: pa.array(pd.Series(items))),
}


@pytest.mark.parametrize(("labels", "make"), KINDS.values(), ids=KINDS)
def test_labels_stay_apart_and_gaps_stay_gaps(tmp_path, labels, make):
    items = [labels[group] for group in GROUP]
    fits = vs.fit_many(vs.Normal(), Y, by=make(items))
    assert_allclose(fits.params["mu"], MEANS)
    assert labels is DAYS or list(fits.keys) == labels

    holed = {"y": np.r_[Y, 99], "g": make([*items, None])}
    with pytest.raises(vs.DataError, match="missing value at row 18"):
        vs.fit_many(vs.Model(y=vs.Normal()), holed, by="g")
    with pytest.raises(vs.DataError, match="missing value at row 18"):
        vs.regress("y ~ (1 | g)", holed)
    assert len(vs.regress("y ~ (1 | g)", holed, missing="drop").random["g"].levels) == 3
    vs.save(vs.regress("y ~ C(g)", holed, missing="drop"), tmp_path / "fit.json")
    assert_allclose(vs.load(tmp_path / "fit.json").predict({"g": make(labels)}), MEANS)


@pytest.mark.parametrize(
    "twins", [(1, "1"), (7, "007"), (2.5, "2.5"), (True, "True"), (DAYS[0], "2024-01-01")]
)
def test_a_label_in_two_kinds_is_refused(twins):
    table = {"y": Y, "g": [*twins, "other"] * 6}
    for call in (
        lambda: vs.fit_many(vs.Model(y=vs.Normal()), table, by="g"),
        lambda: vs.regress("y ~ (1 | g)", table),
        lambda: vs.regress("y ~ C(g)", table),
    ):
        with pytest.raises(vs.DataError, match="mixes kinds of label"):
            call()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_time_is_one_level_in_any_zone_and_has_its_own_hour(convert):
    table = pd.DataFrame({"y": Y, "t": [ZONED[group] for group in GROUP], "half": np.arange(18) // 9})
    elsewhere = convert(table.assign(t=table.t.dt.tz_convert("Asia/Tokyo")))
    for formula in ("y ~ C(t)", "y ~ (1 | t:half)"):
        fit = vs.regress(formula, convert(table))
        assert_allclose(fit.predict(elsewhere), Y - fit.residuals)
        with pytest.raises(vs.DataError, match="not seen"):
            fit.predict(table.assign(t=table.t.dt.tz_localize(None)))
    slope, intercept = np.polyfit(np.minimum(GROUP, 1), Y, 1)
    assert_allclose(list(vs.regress("y ~ I(t.dt.hour)", convert(table)).params.values()), [intercept, slope])


def test_a_date_is_one_level_in_any_library():
    fit = vs.regress("y ~ C(day)", {"y": Y, "day": [DAYS[group] for group in GROUP]})
    for days in (pl.Series(DAYS), pa.array(DAYS), pd.to_datetime(DAYS)):
        assert_allclose(fit.predict({"day": days}), MEANS)


def test_code_keeps_long_numbers_whole():
    table = {"y": Y, "id": 2**62 + GROUP}
    for right in ("C(id % 4)", f"I(id == {LONG[1]}) + I(id > {LONG[1]})", "poly(id - id.min(), 2)"):
        assert_allclose(vs.regress(f"y ~ {right}", table).predict({"id": LONG}), MEANS)
    spread = {"y": Y, "id": 2**60 * (GROUP + 1)}
    assert_allclose(vs.regress("y ~ log(id) + I(id / 1e18)", spread).predict(spread), np.take(MEANS, GROUP))


def test_an_arrow_dictionary_is_a_factor_as_its_pandas_twin_is():
    for ordered in (False, True):
        order = [2, 0, 1] if ordered else [0, 1, 2]
        table = pd.DataFrame({"y": Y, "k": pd.Categorical(GROUP, order, ordered)})
        fit = vs.regress("y ~ k", pa.table(table))
        assert fit.params == vs.regress("y ~ k", table).params
        assert fit.params["Intercept"] == pytest.approx(MEANS[order[0]])
    line = vs.regress("y ~ k", {"y": Y, "k": GROUP})
    assert_allclose(line.predict(pa.table(table)), Y - line.residuals)


def test_crossed_keys_keep_their_times():
    table = {"y": Y, "t": np.array(DAYS, "datetime64[ns]")[GROUP], "k": np.zeros(18, int)}
    keys = vs.fit_many(vs.Model(y=vs.Normal()), table, by=["t", "k"]).keys
    assert [pd.Timestamp(time).date() for time, _ in keys] == DAYS and isinstance(keys[0][0], np.datetime64)
