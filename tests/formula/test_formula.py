"""Formulas against formulaic's own matrices, every kind of table, and bad input."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import verosim as vs
from formulaic import model_matrix
from numpy.testing import assert_allclose

N = 120
rng = np.random.default_rng(5)
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=N),
        "x": rng.uniform(1, 3, N),
        "a b": rng.normal(size=N),
        "scale": rng.normal(size=N),
        "k": rng.integers(1, 5, N),
        "flag": rng.random(N) < 0.5,
        "g": rng.choice(["b", "a", "Z"], N),
        "h": pd.Categorical(rng.choice(["low", "high"], N), ["low", "high"]),
    }
)


@pytest.mark.parametrize(
    "right",
    [
        *("1", "g - 1", "g * h", "g:h", "0 + g:h", "x:g", "g / x", "x * g * h", "(x + k + h)**2", "flag * x"),
        *("`a b` + log(x)", "I(`a b` * x)", "Q('a b')", "{x ** 2} + np.sqrt(x)", "scale", "center(x):h"),
        *("poly(x, 3) * g", "g:poly(x, 2):h", "bs(x, df=5)", "bs(x, df=5, include_intercept=True)"),
        *("C(k)", "C(k):x", "C(x > 2)", "C(k // 2)", "C(g, contr.sum) * h", "0 + C(g, contr.helmert)"),
        *("C(g, contr.treatment('b'))", "C(g, Treatment('a')):x", "C(k, contr.poly)", "C(g, contr.SAS)"),
        *("C(g, levels=['b', 'Z', 'a'])", "C(g, {'u': [1, 0, -1], 'v': [1, -2, 1]})", "I(g == 'a')"),
        *("I((x > 2) | flag)", "g.str.upper()", "cr(x, df=4) - 1", ". - k"),
    ],
)
def test_names_and_columns_are_formulaics(right):
    x = model_matrix(f"y ~ {right}", DATA).rhs
    fit = vs.regress(f"y ~ {right}", DATA)
    assert list(fit.params) == list(x.columns)
    expected = np.linalg.lstsq(np.asarray(x, float), DATA.y, rcond=None)[0]
    assert_allclose(list(fit.params.values()), expected, rtol=1e-8)
    assert_allclose(fit.predict(DATA[3:5]), np.asarray(x, float)[3:5] @ expected, rtol=1e-8)


def test_integer_powers_do_not_overflow():
    fit = vs.regress("y ~ I(k ** 40) + exp10(x)", DATA)
    plain = vs.regress("y ~ p + e", DATA.assign(p=DATA.k.astype(float) ** 40, e=10**DATA.x))
    assert_allclose(list(fit.params.values()), list(plain.params.values()), rtol=1e-12)


PLAIN = {name: DATA[name].tolist() for name in ("y", "x", "k", "g", "flag")}
TABLES = {
    "lists": dict,
    "pandas": pd.DataFrame,
    "objects": lambda d: pd.DataFrame(d, dtype=object),
    "nullable": lambda d: pd.DataFrame(d).convert_dtypes(),
    "pandas on arrow": lambda d: pa.table(d).to_pandas(types_mapper=pd.ArrowDtype),
    "categorical": lambda d: (
        pd.DataFrame(d).convert_dtypes().astype({"g": pd.CategoricalDtype(list("AZab"))})
    ),
    "polars": pl.DataFrame,
    "polars categorical": lambda d: pl.DataFrame(d).cast({"g": pl.Categorical}),
    "polars enum": lambda d: pl.DataFrame(d).cast({"g": pl.Enum(list("AZab"))}),
    "arrow": pa.table,
    "arrow dictionary": lambda d: pa.table(d | {"g": pa.array(d["g"]).dictionary_encode()}),
    "masked": lambda d: {
        k: np.ma.array([v[0] if x is None else x for x in v], mask=[x is None for x in v])
        for k, v in d.items()
    },
}


@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize(
    "formula", ["y ~ x + g + C(k) + flag", "y ~ center(x) * k + I(flag * x) + (1 | g:k)"]
)
def test_every_kind_of_table_gives_the_same_fit(make, formula):
    assert vs.regress(formula, make(PLAIN)).params == vs.regress(formula, DATA).params
    holed = {
        name: [*column[: row + 1], None, *column[row + 2 :]]
        for row, (name, column) in enumerate(PLAIN.items())
    }
    dropped = vs.regress(formula, make(holed), missing="drop")
    # pandas alone makes floats of whole numbers with gaps, and formulaic names those levels 2.0.
    clean = DATA.astype({"k": float}) if make is pd.DataFrame else DATA
    assert dropped.params == vs.regress(formula, clean.drop(range(1, 6))).params
    assert dropped.n == N - 5
    for row, name in enumerate(PLAIN, 1):
        with pytest.raises(vs.DataError, match=f"'{name}' has a missing value at row {row};"):
            vs.regress(formula, make(PLAIN | {name: holed[name]}))


def test_strides_byte_orders_and_records():
    expected = vs.regress("y ~ x + C(k) + g", DATA).params
    odd = {"y": DATA.y.to_numpy(">f8"), "x": np.repeat(PLAIN["x"], 2)[::2], "k": DATA.k.to_numpy(">i2")}
    assert vs.regress("y ~ x + C(k) + g", odd | {"g": np.array(PLAIN["g"], "S")}).params == expected
    assert vs.regress("y ~ x + C(k) + g", DATA.to_records()).params == expected
    assert vs.regress("y ~ x + C(k) + g", DATA.set_index(DATA.index[::-1])).params == expected


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x", "must have a response"),
        ("~ x", "must have a response"),
        ("y ~ x +", "cannot be used"),
        ("y ~ x ~ k", "cannot be used"),
        ("y ~ (x", "cannot be used"),
        ("y ~ log(x", "cannot be used"),
        ("y ~ x | g", "must stand in brackets"),
        ("y ~ (x | g | h)", "one bar"),
        ("y ~ (0 | g)", "needs effects"),
        ("y ~ (1 | )", "needs effects"),
        ("y ~ x:(1 | g)", "on its own"),
        ("y ~ (1 | g) + (x | g)", "two terms give 'g' an effect on 'Intercept'"),
        ("y - x ~ k", "inside I"),
        ("y + x ~ k", "has 2 columns"),
        ("y ~ y + x", "both sides"),
        ("y ~ 2:x", "holds a number"),
        ("y ~ nothing(x)", "could not be computed: NameError"),
        ("y ~ I(x[:3])", "has 3 values for 120 rows"),
        ("y ~ offset(g)", "one column of numbers"),
        ("y ~ C(g, contr.treatment('q'))", "contrasts"),
        ("y ~ C(x):C(scale)", "coefficients or more"),
        ("y ~ (x + k + g + h)**30", "expands to more than"),
        ("y ~ " + "*".join(f"x{i}" for i in range(40)), "expands to more than"),
        pytest.param("y ~ " + "x + " * 50_000 + "x", "characters", id="long"),
        (None, "must be text"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(vs.ModelError, match=message):
        vs.regress(formula, DATA)


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        ("y ~ w", DATA, "no column 'w'"),
        ("y ~ log(w)", DATA, "no column 'w'"),
        ("g ~ x", DATA, "'g' holds text"),
        ("y ~ x", DATA[:0], "no usable rows"),
        ("y ~ x", DATA[:2], "2 usable rows.*needs 3"),
        ("y ~ x", {"y": [1, 2, 3], "x": [1, 2]}, "equal length"),
        ("y ~ x", {"y": [1, 2, 3], "x": [1, "2", 3]}, "holds text .'2' at row 1"),
        ("y ~ x", {"y": [1, 2, 3], "x": np.ones((3, 2))}, "one-dimensional"),
        ("y ~ x", {"y": [1, 2, 4], "x": [1, np.inf, 3]}, "'x' is inf at row 1"),
        ("y ~ x", {"y": [1, 2, 4], "x": [1e200, 0, 3]}, "rescale"),
        ("y ~ x", {"y": [1e-200, 0, 3e-200], "x": [1, 2, 3]}, "rescale"),
        ("y ~ x", {"y": [1, 2, 4], "x": pd.date_range("2020", periods=3)}, "dates"),
        ("y ~ log(x)", {"y": [1, 2, 4], "x": [1, 2, -1]}, r"log\(x\) is not a number at row 2"),
        ("y ~ g", DATA.assign(g="a"), "one level 'a'"),
        ("y ~ (1 | g)", DATA.assign(g="a"), "one level"),
        ("y ~ C(g, levels=['a', 'b'])", DATA, "level 'Z'"),
        ("y ~ x", [1, 2, 3], "must be a table"),
    ],
)
def test_bad_data(formula, data, message):
    with pytest.raises(vs.DataError, match=message):
        vs.regress(formula, data)


def test_row_numbers_are_the_users_after_dropping():
    with pytest.raises(vs.DataError, match="is -inf at row 4;"):
        vs.regress("y ~ log(x)", {"y": [None, 1, 2, 4, 3], "x": [1, 2, 3, 4, 0]}, missing="drop")


def test_bad_arguments():
    for name, value in [("family", "gamma"), ("missing", "omit"), ("reml", "no"), ("threads", 0)]:
        with pytest.raises(ValueError, match=f"{name} is"):
            vs.regress("y ~ x", DATA, **{name: value})
    with pytest.raises(vs.ModelError, match="needs the gaussian family"):
        vs.regress("flag ~ (1 | g)", DATA, "binomial")


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"x": [1, 2], "g": ["a", "q"]}, "'g' has the level 'q' at row 1, which the fit has not seen"),
        ({"x": [1, None], "g": ["a", "b"]}, "'x' has a missing value at row 1"),
        ({"x": [1, 2], "g": [None, "b"]}, "'g' has a missing value at row 0"),
        ({"x": ["1", "2"], "g": ["a", "b"]}, "'x' holds text"),
        ({"x": [1, 2]}, "no column 'g'"),
    ],
)
def test_bad_new_rows(new, message):
    with pytest.raises(vs.DataError, match=message):
        vs.regress("y ~ x + g", DATA).predict(new)
