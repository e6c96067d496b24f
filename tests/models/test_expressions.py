"""Every function that an expression may call: its value and its first two derivatives."""

import math

import mpmath as mp
import numpy as np
import pytest
import verosim as vs
from conftest import assert_matches_minuit
from scipy import optimize, special, stats

a, b, x = vs.Param("a"), vs.Param("b"), vs.col("x")
REAL, POSITIVE, UNIT = [-3.3, -0.4, 0.0, 0.7, 2.6], [0.03, 0.7, 1.0, 9.5], [-0.9, 0.0, 0.3]
NONZERO = [-2.5, 0.6]
SMOOTH = {
    "square": (np.square, lambda t: t * t, REAL),
    "cube": (lambda t: t**3, lambda t: t**3, REAL),
    "inverse square": (lambda t: t**-2, lambda t: t**-2, NONZERO),
    "power": (lambda t: t**1.7, lambda t: t**1.7, POSITIVE),
    "exponent": (lambda t: 2.5**t, lambda t: 2.5**t, REAL),
    "own power": (lambda t: t**t, lambda t: t**t, POSITIVE),
    "reciprocal": (np.reciprocal, lambda t: 1 / t, NONZERO),
    "sqrt": (np.sqrt, mp.sqrt, POSITIVE),
    "cbrt": (np.cbrt, lambda t: mp.sign(t) * mp.cbrt(abs(t)), NONZERO),
    "abs": (abs, abs, NONZERO),
    "hypot": (lambda t: np.hypot(t, 2), lambda t: mp.hypot(t, 2), REAL),
    "remainder": (lambda t: t % 1.5, lambda t: t % 1.5, NONZERO),
    "maximum": (lambda t: np.maximum(t * t, 1), lambda t: max(t * t, 1), NONZERO),
    "clip": (lambda t: np.clip(t * t, 1, 9), lambda t: min(max(t * t, 1), 9), NONZERO),
    "where": (lambda t: np.where(t > 0, np.log(t), t * t), lambda t: mp.log(t) if t > 0 else t * t, NONZERO),
    "exp": (np.exp, mp.exp, REAL),
    "exp2": (np.exp2, lambda t: 2**t, REAL),
    "expm1": (np.expm1, mp.expm1, REAL),
    "log": (np.log, mp.log, POSITIVE),
    "log2": (np.log2, lambda t: mp.log(t, 2), POSITIVE),
    "log10": (np.log10, mp.log10, POSITIVE),
    "log1p": (np.log1p, mp.log1p, UNIT),
    "logaddexp": (lambda t: np.logaddexp(t, 0), lambda t: mp.log(1 + mp.exp(t)), REAL),
    "exp10": (special.exp10, lambda t: 10**t, REAL),
    "erfcx": (special.erfcx, lambda t: mp.exp(t * t) * mp.erfc(t), REAL),
    "log_ndtr": (special.log_ndtr, lambda t: mp.log(mp.ncdf(t)), REAL),
    "log_expit": (special.log_expit, lambda t: -mp.log(1 + mp.exp(-t)), REAL),
    "log of a sum": (lambda t: np.log(np.exp(t) + t * t), lambda t: mp.log(mp.exp(t) + t * t), NONZERO),
    "log of erfc": (lambda t: np.log(special.erfc(t)), lambda t: mp.log(mp.erfc(t)), REAL),
    "sin": (np.sin, mp.sin, REAL),
    "cos": (np.cos, mp.cos, REAL),
    "tan": (np.tan, mp.tan, REAL),
    "arcsin": (np.arcsin, mp.asin, UNIT),
    "arccos": (np.arccos, mp.acos, UNIT),
    "arctan": (np.arctan, mp.atan, REAL),
    "arctan2 of y": (lambda t: np.arctan2(t, -1), lambda t: mp.atan2(t, -1), NONZERO),
    "arctan2 of x": (lambda t: np.arctan2(-1, t), lambda t: mp.atan2(-1, t), REAL),
    "sinh": (np.sinh, mp.sinh, REAL),
    "cosh": (np.cosh, mp.cosh, REAL),
    "tanh": (np.tanh, mp.tanh, REAL),
    "arcsinh": (np.arcsinh, mp.asinh, REAL),
    "arccosh": (np.arccosh, mp.acosh, [1.2, 8.0]),
    "arctanh": (np.arctanh, mp.atanh, UNIT),
    "expit": (special.expit, mp.sigmoid, REAL),
    "logit": (special.logit, lambda t: mp.log(t / (1 - t)), [0.1, 0.5, 0.97]),
    "erf": (special.erf, mp.erf, REAL),
    "erfc": (special.erfc, mp.erfc, REAL),
    "ndtr": (special.ndtr, mp.ncdf, REAL),
    "gammaln": (special.gammaln, mp.loggamma, POSITIVE),
}


def evaluated(expression, **columns):
    """An expression's value in each row, read from the draws of a law with no width."""
    law = vs.Model(y=vs.Normal(expression, 1e-305))
    return law.sample(len(columns["x"]), seed=1, given=columns)["y"]


@pytest.mark.parametrize("name", SMOOTH)
def test_value_slope_and_curvature(name):
    function, exact, points = SMOOTH[name]
    for point in points:
        with mp.workdps(30):
            value, slope, curvature = (float(mp.diff(exact, mp.mpf(point), order)) for order in range(3))
        derived = vs.fit(vs.Normal(a, 1), [point]).derive(function(a))
        assert (derived.value, derived.error) == pytest.approx((value, abs(slope)), rel=1e-11, abs=1e-13)

        # Two measurements whose residuals balance at `point`, so that the error shows the curvature.
        miss = 0.1 / (1 + abs(curvature))
        model = vs.Model(u=vs.Normal(a, 1), v=vs.Normal(function(a), 1))
        fit = vs.fit(model, {"u": [point - miss * slope], "v": [value + miss]}, start={"a": point})
        assert fit.params["a"] == pytest.approx(point, abs=1e-7)
        assert fit.errors["a"] ** -2 == pytest.approx(1 + slope**2 - miss * curvature, rel=1e-7)


UNARY = (
    "negative positive square reciprocal sqrt cbrt absolute fabs sign floor ceil trunc rint exp exp2 "
    "expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan deg2rad rad2deg sinh cosh tanh arcsinh "
    "arccosh arctanh"
)
BINARY = (
    "add subtract multiply divide floor_divide power float_power hypot remainder maximum minimum fmax fmin "
    "logaddexp arctan2 heaviside copysign less less_equal greater greater_equal equal not_equal logical_and "
    "logical_or logical_xor"
)
WIDE = np.outer([1, -1], [0, 1e-200, 1e-9, 0.5, 1, 2, 3, 7.25, 40, 700, 1e6, 1e200]).ravel() + 0.0


@pytest.mark.parametrize("name", UNARY.split() + BINARY.split())
def test_a_ufunc_of_columns_is_numpys(name):
    function = getattr(np, name)
    first, second = (grid.ravel() for grid in np.meshgrid(WIDE, WIDE))
    with np.errstate(all="ignore"):
        want = function(*(first, second)[: function.nin]).astype(float)
    # The remainder of a huge quotient is all rounding error.
    keep = np.isfinite(want) & ((name != "remainder") | (abs(first) < 1e3 * abs(second)))
    got = evaluated(function(*(x, vs.col("z"))[: function.nin]), x=first[keep], z=second[keep])
    np.testing.assert_allclose(got, want[keep], rtol=1e-12, atol=1e-300)


def test_a_power_law_fits_through_a_covariate_of_zero(rng):
    dose = np.arange(20.0)
    y = 2 * dose**0.7 + rng.normal(size=20)
    fit = vs.fit(vs.Model(y=vs.Normal(a * x**b, 1)), {"x": dose, "y": y})
    assert_matches_minuit(fit, lambda a, b: -stats.norm.logpdf(y, a * dose**b).sum())


def test_the_branch_that_where_leaves_out_spoils_no_derivative(rng):
    t = np.linspace(-3, 6, 60)
    y = np.sqrt(2 * t.clip(0)) + rng.normal(0, 0.1, 60)
    fit = vs.fit(vs.Model(y=vs.Normal(np.where(x > 0, np.sqrt(a * x), b), 0.1)), {"x": t, "y": y})
    assert_matches_minuit(
        fit, lambda a, b: -stats.norm.logpdf(y, np.where(t > 0, np.sqrt(a * abs(t)), b), 0.1).sum()
    )


def test_one_name_is_one_parameter():
    model = vs.Model(u=vs.Normal(vs.Param("m"), 1), v=vs.Normal(vs.Param("m"), 2))
    assert vs.fit(model, {"u": [1.0], "v": [6.0]}).params == pytest.approx({"m": 2.0})
    with pytest.raises(vs.ModelError, match="m"):
        vs.Normal(vs.Param("m", lower=2) + vs.Param("m", upper=1))


def test_numpy_scalars_work_on_either_side():
    got = evaluated(np.float32(2) * x - np.int64(1) / x + np.array(3.0) ** x, x=[1.0, 2.0])
    np.testing.assert_allclose(got, [4, 12.5])


@pytest.mark.parametrize(
    "make",
    [lambda: math.exp(a), lambda: max(a, 0), lambda: a + "1", lambda: a * np.ones(3), lambda: np.sort(a)],
)
def test_what_cannot_be_an_expression_is_refused(make):
    with pytest.raises(vs.ModelError):
        make()


def test_an_argument_that_leaves_its_domain_in_one_row_is_named():
    law = vs.Model(y=vs.Normal(0, x))
    for call in (law.loglik, law.logpdf, lambda data: law.sample(2, given=data)):
        with pytest.raises(ValueError, match=r"sigma.*-1"):
            call({"y": [0.0, 0.0], "x": [1.0, -1.0]})


@pytest.mark.parametrize("power", [0.6, 1.4, None])
def test_a_power_of_a_zero_dose(power):
    def hill(dose, top, half, n=None):
        load = np.sqrt(dose / half) if n is None else (dose / half) ** n
        return top * load / (1 + load)

    dose, truth = np.repeat([0, 0.3, 1, 3, 10, 30, 100.0], 4), [5.0, 4.0, *([power] if power else [])]
    y = hill(dose, *truth) + np.random.default_rng(1).normal(0, 0.05, dose.size)
    free = [vs.Param(name, start=1.0, lower=0) for name in ("top", "half", "n")[: len(truth)]]
    fit = vs.fit(vs.Model(y=vs.Normal(hill(vs.col("dose"), *free))), {"dose": dose, "y": y})
    want = optimize.curve_fit(hill, dose, y, truth, xtol=1e-14, ftol=1e-14)[0]
    assert [fit.params[name] for name in ("top", "half", "n")[: len(truth)]] == pytest.approx(want, rel=1e-6)


def computed(function, *columns):
    """An expression's value in each row, as the draw of a normal with next to no width."""
    table = {f"c{k}": np.asarray(column, float) for k, column in enumerate(columns)}
    model = vs.Model(y=vs.Normal(function(*map(vs.col, table)), 1e-300))
    return model.sample(len(columns[0]), seed=1, given=table)["y"]


WHOLE = np.arange(1.0, 300)
DECADES = np.array([float(f"1e{k}") for k in range(1, 300)])
EXACT = {
    "log10": (np.log10, [DECADES], WHOLE),
    "log10 of a fraction": (np.log10, [[float(f"1e-{k}") for k in range(1, 300)]], -WHOLE),
    "log2": (np.log2, [2**-WHOLE], -WHOLE),
    "exp2": (np.exp2, [3 * WHOLE], 8**WHOLE),
    "exp10": (special.exp10, [WHOLE[:22]], DECADES[:22]),
    "cbrt": (np.cbrt, [-((37 * WHOLE) ** 3)], -37 * WHOLE),
    "a power of ten": (lambda t: 10**-t, [WHOLE[:22]], 1 / DECADES[:22]),
    "a power of two": (lambda t: 2**t, [WHOLE], np.ldexp(1.0, np.arange(1, 300))),
    "a power of a half": (lambda t: t**0.5, [WHOLE * WHOLE], WHOLE),
    "a fractional power": (lambda t: t**0.75, [(WHOLE * WHOLE) ** 2], WHOLE * WHOLE * WHOLE),
    "a column as the exponent": (np.power, [WHOLE, 0 * WHOLE + 3], WHOLE * WHOLE * WHOLE),
    "hypot": (np.hypot, [5 * WHOLE, 12 * WHOLE], 13 * WHOLE),
}


@pytest.mark.parametrize("name", EXACT)
def test_an_answer_that_is_a_float_is_exact(name):
    function, columns, exact = EXACT[name]
    np.testing.assert_array_equal(computed(function, *columns), exact)


FAR_OUT = {
    "erfc": (lambda t: np.log(special.erfc(t)), mp.erfc),
    "1 + erf": (lambda t: np.log(1 + special.erf(t)), lambda t: mp.erfc(-t)),
    "1 - tanh": (lambda t: np.log(1 - np.tanh(t)), lambda t: 2 / (1 + mp.exp(2 * t))),
    "erfcx": (lambda t: np.log(special.erfcx(t)), lambda t: mp.exp(t * t) * mp.erfc(t)),
    "sech": (lambda t: np.log(np.cosh(t) ** -2), lambda t: mp.sech(t) ** 2),
    "log1p": (lambda t: np.log1p(np.exp(t)), lambda t: 1 + mp.exp(t)),
    "a sum of products": (
        lambda t: np.log10(3 * np.exp(-t * t) * special.ndtr(t) + np.exp(-2 * t * t) / 7) * math.log(10),
        lambda t: 3 * mp.exp(-t * t) * mp.ncdf(t) + mp.exp(-2 * t * t) / 7,
    ),
    "a difference of tails": (
        lambda t: np.log(special.ndtr(t + 1) - special.ndtr(t)),
        lambda t: mp.ncdf(t + 1) - mp.ncdf(t) if t < 0 else mp.ncdf(-t) - mp.ncdf(-t - 1),
    ),
    "a term that is 0": (
        lambda t: np.log(np.maximum(t, 0) + np.exp(-t * t)),
        lambda t: max(t, 0) + mp.exp(-t * t),
    ),
    "branches": (
        lambda t: np.log(np.where(t > 0, np.exp(-t), abs(t) ** 250.5 * np.exp(t))),
        lambda t: mp.exp(-t) if t > 0 else (-t) ** 250.5 * mp.exp(t),
    ),
}


@pytest.mark.parametrize("name", FAR_OUT)
def test_the_log_of_what_underflows_keeps_its_digits(name):
    function, inside = FAR_OUT[name]
    points = [-3000, -50, -2, -0.5, 0.2, 1.5, 40, 2000]
    with mp.workdps(40):
        exact = [float(mp.log(inside(mp.mpf(t)))) for t in points]
    np.testing.assert_allclose(computed(function, points), exact, rtol=1e-13, atol=1e-14)


# Each curve, and its limit at a dose of 0.
AT_ZERO = {
    "hill": (lambda d, k, h: 1 / (1 + (k / d) ** h), 0),
    "negative power": (lambda d, k, h: 1 / (1 + (d / k) ** -h), 0),
    "log dose": (lambda d, k, h: 1 / (1 + 10 ** ((k - np.log10(d)) * h)), 0),
    "probit": (lambda d, k, h: special.ndtr(h * np.log(d / k)), 0),
    "weibull": (lambda d, k, h: np.exp(-np.exp(h * (np.log(k) - np.log(d)))), 0),
    "infinity over infinity": (lambda d, k, h: (k / d) ** h / (1 + (k / d) ** h), 1),
    "zero times a log": (lambda d, k, h: (h * d * np.log(d) + k * d) / 100, 0),
    "zero over zero": (lambda d, k, h: (1 - np.exp(-d / k)) / (d / k) + h * d / 100, 1),
}


@pytest.mark.parametrize("name", AT_ZERO)
def test_a_dose_of_zero_gives_the_limit_of_a_curve(name, rng):
    (curve, limit), dose = AT_ZERO[name], np.repeat([0, 0.2, 0.5, 1, 2, 5, 12, 40, 150], 4)

    def mean(k, h):
        return np.where(dose > 0, curve(np.where(dose > 0, dose, 1), k, h), limit)

    table = {"x": dose, "y": mean(1.5, 1.2) + rng.normal(0, 0.02, len(dose))}
    fit = vs.fit(vs.Model(y=vs.Normal(curve(x, a, b), 0.02)), table)

    def nll(*values):
        found = dict(zip(fit.params, values, strict=True))
        return -stats.norm.logpdf(table["y"], mean(found["a"], found["b"]), 0.02).sum()

    assert_matches_minuit(fit, nll)
    assert fit.model.logpdf(table).sum() == pytest.approx(fit.loglik)
    assert fit.bootstrap(8, seed=1).ok.all()


def test_a_dose_of_zero_may_stand_in_a_density(rng):
    dose, curve = np.repeat([0, 0.3, 1, 3, 10], 4), 1 / (1 + (a / x) ** b)
    table = {"x": dose, "y": dose / (1 + dose) + rng.normal(0, 0.05, len(dose))}
    shape = vs.Density(lambda y: -(((y - curve) / 0.05) ** 2) / 2, (None, None))
    own, family = (
        vs.fit(vs.Model(y=law), table, start={"a": 2, "b": 2}) for law in (shape, vs.Normal(curve, 0.05))
    )
    assert (own.params, own.errors) == (pytest.approx(family.params), pytest.approx(family.errors, rel=1e-5))
