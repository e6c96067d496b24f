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
