"""The code in a formula: booleans, names in backticks, what it learns, and the gaps that it makes."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import verosim as vs
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

N = 60
rng = np.random.default_rng(13)
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=N),
        "x": rng.uniform(1, 5, N),
        "w": rng.normal(2, 1.5, N),
        "a": rng.random(N) < 0.5,
        "b": rng.random(N) < 0.4,
        "g": rng.choice(["p", "q", "r"], N),
        "t": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(400, size=N), "D"),
    }
)
X, W, A, B = (DATA[name].to_numpy(float) for name in "xwab")
ONES, NEW = np.ones(N), [7, 3, 20]


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(fit, change=lambda record: None):
        vs.save(fit, path := tmp_path / "fit.json")
        file = json.loads(path.read_text(encoding="utf-8"))
        change(file["object"]["regression"])
        path.write_text(json.dumps(file), encoding="utf-8")
        return vs.load(path)

    return through_a_file


def least_squares(*columns, y=DATA.y):
    """The coefficients and the fitted values."""
    design = np.column_stack(columns).astype(float)
    coefficients = np.linalg.lstsq(design, y, rcond=None)[0]
    return coefficients, design @ coefficients


@pytest.mark.parametrize(
    ("right", "columns"),
    [
        ("I(a + b)", [ONES, A + B]),
        ("I(a - b)", [ONES, A - B]),
        ("I(-a)", [ONES, -A]),
        ("np.add(a, b)", [ONES, A + B]),
        ("I((x > 2) + (x > 4))", [ONES, np.digitize(X, [2, 4])]),
        ("np.where(log(w) > 0, log(w), 0)", [ONES, np.log(np.maximum(W, 1))]),
        ("I((w > 0) & (log(w) > 1))", [ONES, np.e < W]),
        ("x:I(x > 0)", [ONES, X]),
        ("exp(a)", [ONES, np.exp(A)]),
        ("center(a)", [ONES, A - A.mean()]),
        ("I(~a & b)", [ONES, (1 - A) * B]),
        ("np.where(a | b, x, 0)", [ONES, np.maximum(A, B) * X]),
        ("0 + a", [1 - A, A]),
        ("0 + I(x > 3) + b", [X <= 3, X > 3, B]),
        ("a / x", [ONES, A, (1 - A) * X, A * X]),
        ("x:a", [ONES, (1 - A) * X, A * X]),
        ("a * b", [ONES, A, B, A * B]),
        ("x + offset(0 * a)", [ONES, X]),
        # Indicators that the user made of one factor already span the constant.
        ("0 + I(g == 'p') + I(g == 'q') + I(g == 'r')", [DATA.g == level for level in "pqr"]),
        ("I(center(x) + center(x)**2)", [ONES, X - X.mean() + (X - X.mean()) ** 2]),
        ("I(scale(x) * scale(x))", [ONES, (X - X.mean()) ** 2 / X.var(ddof=1)]),
        ("I(x - x.mean())", [ONES, X - X.mean()]),
        ("I((x - np.mean(x)) / x.std())", [ONES, (X - X.mean()) / X.std(ddof=1)]),
        ("I(x / max(x))", [ONES, X / X.max()]),
        ("I(x > x.median())", [ONES, np.median(X) < X]),
        ("np.minimum(x, x.quantile(0.6))", [ONES, np.minimum(X, np.quantile(X, 0.6))]),
        ("I(x - x[a].mean())", [ONES, X - X[A == 1].mean()]),
    ],
)
def test_a_term_is_its_columns_in_the_fit_and_for_new_rows(reloaded, right, columns):
    coefficients, fitted = least_squares(*columns)
    for table in (DATA, DATA.convert_dtypes(), DATA.to_dict("list"), pl.from_pandas(DATA)):
        fit = vs.regress(f"y ~ {right}", table)
        assert_allclose(list(fit.params.values()), coefficients, rtol=1e-9)
    for own in (fit, reloaded(fit)):
        assert_allclose(own.predict(DATA.iloc[NEW]), fitted[NEW], rtol=1e-9)
        assert_allclose(own.predict(DATA[:1]), fitted[:1], rtol=1e-9)


def test_a_boolean_is_named_as_a_number_unless_it_needs_both_columns():
    assert list(vs.regress("y ~ a / x", DATA).params) == ["Intercept", "a", "a[False]:x", "a[True]:x"]
    fit = vs.regress("y ~ 0 + a", DATA)
    assert_allclose(fit.predict({"a": [0, 1]}), DATA.groupby("a").y.mean())


@pytest.mark.parametrize(
    ("right", "column"),
    [
        ("I((t - t.min()).dt.days)", (DATA.t - DATA.t.min()).dt.days),
        ("I(sum([center(c) for c in (x, w)]))", X - X.mean() + W - W.mean()),
        ("x.map(lambda v: max(v, 2))", np.maximum(X, 2)),
        ("I(x * np.ones(len(x)))", X),
        ("a.add(b)", A + B),
        ("g.map({'p': 1, 'q': 4, 'r': 5})", DATA.g.map({"p": 1, "q": 4, "r": 5})),
    ],
)
def test_freer_code_predicts_too_but_not_from_a_file(reloaded, right, column):
    fit, (coefficients, fitted) = vs.regress(f"y ~ {right}", DATA), least_squares(ONES, column)
    assert_allclose(list(fit.params.values()), coefficients, rtol=1e-9)
    assert_allclose(fit.predict(DATA.iloc[NEW]), fitted[NEW], rtol=1e-9)
    with pytest.raises(vs.ModelError, match="will not run"):
        reloaded(fit).predict(DATA)


@pytest.mark.parametrize(
    "right",
    [
        *("x.rank()", "np.cumsum(x)", "I(lag(x).fillna(0))", "I(x / len(x))", "np.arange(len(x))"),
        *("I(x - x.groupby(g).transform('mean'))", "{g.astype('category').cat.codes}"),
        "np.digitize(x, np.quantile(x, [0.3, 0.6]))",
    ],
)
def test_a_term_that_needs_the_other_rows_has_no_value_for_new_ones(right):
    fit = vs.regress(f"y ~ {right}", DATA)
    assert_allclose(fit.predict(DATA), DATA.y - fit.residuals)
    with pytest.raises(vs.ModelError, match="from the other rows"):
        fit.predict(DATA.iloc[NEW])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *(
            ("a b", "a.b"),
            ("a b", "a_b"),
            ("a b", "a b c"),
            ("class", "None"),
            ("1", "2nd"),
            ("log", "center"),
        ),
        *(("it's", 'a "b"'), ("mass (kg", "a|b ~ c"), ("\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}")),
    ],
)
def test_any_name_works_in_backticks(reloaded, first, second):
    table = {"y": DATA.y, first: DATA.x, second: DATA.w}
    x, w = f"`{first}`", f"`{second}`"
    fit = vs.regress(f"y ~ center({x}) + center({w}) + log({x}) + I({w} * center({w}) / {x})", table)
    coefficients, fitted = least_squares(ONES, X - X.mean(), W - W.mean(), np.log(X), W * (W - W.mean()) / X)
    assert_allclose(list(fit.params.values()), coefficients, rtol=1e-9)
    assert_allclose(reloaded(fit).predict({first: X[NEW], second: W[NEW]}), fitted[NEW], rtol=1e-9)


def test_a_natural_spline_yields_one_column_to_the_constant(reloaded):
    knots = np.quantile(X, np.linspace(0, 1, 4))
    basis = CubicSpline(knots, np.eye(4), bc_type="natural")(X)
    for right, others in [("", []), ("+ g - 1", [DATA.g == "q", DATA.g == "r"])]:
        fit = vs.regress(f"y ~ cr(x, df=4) {right}", DATA)
        assert_allclose(reloaded(fit).predict(DATA.iloc[NEW]), least_squares(basis, *others)[1][NEW])
    for spline, width in [("cc(x, df=4)", 4), ("cr(x, df=4, constraints='center')", 5), ("cr(x, 3) * a", 6)]:
        assert len(vs.regress(f"y ~ {spline}", DATA).params) == width


@pytest.mark.parametrize(
    "formula",
    [
        *("y ~ log(w)", "y ~ center(x) + sqrt(w)", "y ~ scale(log(w))", "y ~ bs(log(w), df=4)", "log(w) ~ g"),
        *(
            "y ~ cr(log(w), df=3)",
            "y ~ poly(log(w), 2)",
            "y ~ x + offset(log(w))",
            "y ~ C(np.floor(sqrt(w)))",
        ),
        *("y ~ I(x - x.mean()) + log(w)", "y ~ x + (0 + log(w) | g)", "y ~ x.rank() + log(w)"),
        *("y ~ I(log(w) > 1)", "y ~ C(log(w) > 1)", "y ~ I(x * (log(w) > 1))"),
    ],
)
def test_a_gap_that_code_makes_is_dropped_like_any_other(formula):
    holed = DATA.assign(y=DATA.y.mask(DATA.index == 1), g=DATA.g.mask(DATA.index == 1))
    fit, rows = vs.regress(formula, holed, missing="drop"), holed[holed.w > 0].dropna()
    assert fit.n == len(rows) < N - 1 and f"({N - len(rows)} dropped)" in str(fit)
    assert fit.params == pytest.approx(vs.regress(formula, rows).params, rel=1e-9)
    with pytest.raises(vs.DataError, match=f'not a number at row {np.argmax(W < 0)}; .*missing="drop"'):
        vs.regress(formula, DATA)


def test_a_gap_does_not_move_what_made_it():
    fit, kept = vs.regress("y ~ log(x - x.mean())", DATA, missing="drop"), X.mean() < X
    coefficients, fitted = least_squares(ONES[kept], np.log(X[kept] - X.mean()), y=DATA.y[kept])
    assert_allclose(list(fit.params.values()), coefficients)
    assert_allclose(fit.predict(DATA[kept]), fitted)


def test_a_lag_does_not_reach_across_a_dropped_row():
    holed = DATA.assign(y=DATA.y.mask(DATA.index == 9), x=DATA.x.mask(DATA.index == 30))
    rows = holed.assign(before=holed.x.shift()).dropna()
    fit = vs.regress("y ~ x + lag(x)", holed, missing="drop")
    assert_allclose(list(fit.params.values()), least_squares(rows.x**0, rows.x, rows.before, y=rows.y)[0])


def test_an_infinity_is_no_gap():
    for right in ("log(x)", "center(log(x))", "poly(log(x), 2)"):
        with pytest.raises(vs.DataError, match="-inf at row 4"):
            vs.regress(f"y ~ {right}", DATA.assign(x=DATA.x.mask(DATA.index == 4, 0)), missing="drop")


def test_a_file_of_format_1_keeps_the_rules_that_it_was_fitted_by(reloaded):
    def as_format_1(record):
        del record["coding"]
        record |= json.loads(json.dumps(record).replace("a | b", "a + b"))
        record["transforms"]["center(x_1)"] = record["transforms"].pop("center(`x 1`)")

    table = DATA.rename(columns={"x": "x 1"})
    fit = vs.regress("y ~ I(a | b) + center(`x 1`)", table)
    old = reloaded(fit, as_format_1)
    assert "I(a + b)" in old.params
    for own in (old, reloaded(old)):
        assert_allclose(own.predict(table[:20]), fit.predict(table)[:20])


@pytest.mark.parametrize("right", ["x", "1", "0 + x", "0 + g"])
def test_an_r_squared_about_zero_says_so(reloaded, right):
    fit = vs.regress(f"y ~ {right}", DATA)
    is_about_zero = fit.r_squared == pytest.approx(1 - fit.deviance / np.sum(DATA.y**2))
    assert ("uncentred" in str(reloaded(fit))) == is_about_zero == right.startswith("0")
