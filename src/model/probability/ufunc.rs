//! The functions that a user's expression may call, under NumPy's and SciPy's names.

use std::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, LOG10_E, PI, SQRT_2};

use crate::expr::Expr;
use crate::expr::functions::sloped;
use crate::family::{normal_cdf, normal_log_cdf};
use crate::function;
use crate::math::simd::each;
use crate::math::{powers, special};

function!(
    ARCTAN,
    0.8,
    |x| special::atan(x),
    |_| [(x.square() + 1.0).recip()],
    [x * -2.0 * (x.square() + 1.0).recip().square()]
);
function!(SOFTPLUS, 0.8, |x| special::softplus(x), |_| [expit(x)], [expit(x) * expit(-x)]);
function!(
    EXPIT,
    0.5,
    |x| crate::math::simd::splat(x.simd, 1.0) / (crate::math::elementary::exp(-x) + 1.0),
    |y| [y * expit(-x)],
    [y * expit(-x) * (expit(-x) - y)]
);
function!(
    TANH,
    15.0,
    |x| each([x], |[x]| pxfm::f_tanh(x)),
    |y| [1.0 - y.square()],
    [(y.square() - 1.0) * y * 2.0]
);
function!(ERF, 20.0, |x| each([x], |[x]| pxfm::f_erf(x)), |_| [bell(x)], [bell(x) * x * -2.0]);
function!(
    ERFCX,
    1.2,
    |x| special::erfcx(x),
    |y| [(x * y - 1.0 / PI.sqrt()) * 2.0],
    [((x * y - 1.0 / PI.sqrt()) * 2.0 * x + y) * 2.0]
);
function!(LOG2, 0.4, |x| powers::log2(x), |_| [x.recip() * LOG2_E], [x.recip().square() * -LOG2_E]);
function!(LOG10, 0.4, |x| powers::log10(x), |_| [x.recip() * LOG10_E], [x.recip().square() * -LOG10_E]);
function!(EXP2, 0.35, |x| powers::exp2(x), |y| [y * LN_2], [y * (LN_2 * LN_2)]);
function!(
    CBRT,
    1.0,
    |x| powers::cbrt(x),
    |y| [sloped(x, y.recip().square() * (1.0 / 3.0))],
    [sloped(x, y.recip().square() * x.recip() * (-2.0 / 9.0))]
);
function!(BINADE, 0.05, |x| powers::binade(x));
function!(DIGAMMA, 40.0, |x| each([x], |[x]| pxfm::f_digamma(x)));
function!(TRIGAMMA, 40.0, |x| each([x], |[x]| pxfm::f_trigamma(x)));
function!(
    LOG_GAMMA,
    40.0,
    |x| each([x], |[x]| pxfm::f_lgamma(x)),
    |_| [x.graph.call(&DIGAMMA, &[x])],
    [x.graph.call(&TRIGAMMA, &[x])]
);

fn bell(x: Expr) -> Expr {
    (-x.square()).exp() * (2.0 / PI.sqrt())
}

fn expit(x: Expr) -> Expr {
    x.graph.call(&EXPIT, &[x])
}

pub(crate) fn log_expit(x: Expr) -> Expr {
    -x.graph.call(&SOFTPLUS, &[-x])
}

pub(crate) fn erfc(x: Expr) -> Expr {
    normal_cdf(x * -SQRT_2) * 2.0
}

pub(crate) fn erfcx(x: Expr) -> Expr {
    x.graph.call(&ERFCX, &[x])
}

fn arctan(x: Expr) -> Expr {
    x.graph.call(&ARCTAN, &[x])
}

pub fn log_gamma(x: Expr) -> Expr {
    x.graph.call(&LOG_GAMMA, &[x])
}

fn arcsin(x: Expr) -> Expr {
    arctan(x / ((1.0 - x) * (x + 1.0)).sqrt())
}

fn arctan2<'g>(y: Expr<'g>, x: Expr<'g>) -> Expr<'g> {
    let (steep, up) = (x.abs().lt(y.abs()), y.lt(0.0).select(-1.0, 1.0));
    let angle = arctan(steep.select(x, y) / steep.select(y, x.equals(0.0).select(1.0, x)));
    steep.select(up * FRAC_PI_2 - angle, angle + x.lt(0.0) * up * PI)
}

fn hypot<'g>(a: Expr<'g>, b: Expr<'g>) -> Expr<'g> {
    let size = a.graph.call(&BINADE, &[a.abs().max(b.abs())]);
    ((a / size).square() + (b / size).square()).sqrt() * size
}

/// The quotient rounded down, also where it underflows to -0.
fn floor_divide<'g>(a: Expr<'g>, b: Expr<'g>) -> Expr<'g> {
    let whole = (a / b).floor();
    whole - ((a - whole * b) * b.sign()).lt(0.0)
}

/// To the nearest whole number, and at a half to the even one.
fn rint(x: Expr) -> Expr {
    let (below, rest) = (x.floor(), x - x.floor());
    below + rest.equals(0.5).select(below - (below * 0.5).floor() * 2.0, x.number(0.5).lt(rest))
}

fn arcsinh(x: Expr) -> Expr {
    let sign = x.lt(0.0).select(-1.0, 1.0);
    (x * sign + x * (x / (hypot(x, x.number(1.0)) + 1.0))).ln_1p() * sign
}

fn logaddexp<'g>(a: Expr<'g>, b: Expr<'g>) -> Expr<'g> {
    let (low, high) = (a.lt(b).select(a, b), a.lt(b).select(b, a));
    high + a.graph.call(&SOFTPLUS, &[high.within(f64::MIN, f64::MAX).select(low - high, 0.0)])
}

pub struct Ufunc {
    pub name: &'static str,
    pub arity: usize,
    pub apply: for<'g> fn(&[Expr<'g>]) -> Expr<'g>,
}

macro_rules! ufuncs {
    ($($name:literal: |$($arg:ident),+| $body:expr,)*) => {
        &[$(Ufunc {
            name: $name,
            arity: [$(stringify!($arg)),+].len(),
            apply: |args| {
                let &[$($arg),+] = args else { unreachable!("formulas check their arity") };
                $body
            },
        }),*]
    };
}

pub static UFUNCS: &[Ufunc] = ufuncs! {
    "add": |a, b| a + b,
    "subtract": |a, b| a - b,
    "multiply": |a, b| a * b,
    "divide": |a, b| a / b,
    "power": |a, b| a.pow(b),
    "negative": |x| -x,
    "positive": |x| x,
    "square": |x| x.square(),
    "reciprocal": |x| x.recip(),
    "sqrt": |x| x.sqrt(),
    "cbrt": |x| x.graph.call(&CBRT, &[x]),
    "hypot": |a, b| hypot(a, b),
    "absolute": |x| x.abs(),
    "fabs": |x| x.abs(),
    "sign": |x| x.sign(),
    "floor": |x| x.floor(),
    "ceil": |x| -(-x).floor(),
    "trunc": |x| x.abs().floor() * x.sign(),
    "rint": |x| rint(x),
    "floor_divide": |a, b| floor_divide(a, b),
    "remainder": |a, b| a - floor_divide(a, b) * b,
    "float_power": |a, b| a.pow(b),
    "copysign": |a, b| a.abs() * b.lt(0.0).select(-1.0, 1.0),
    "heaviside": |x, at_zero| x.equals(0.0).select(at_zero, x.number(0.0).lt(x)),
    "fmax": |a, b| a.lt(b).or(a.equals(a).negated()).select(b, a),
    "fmin": |a, b| b.lt(a).or(a.equals(a).negated()).select(b, a),
    "logical_xor": |a, b| a.equals(0.0).equals(b.equals(0.0)).negated(),
    "maximum": |a, b| a.max(b),
    "minimum": |a, b| a.min(b),
    "exp": |x| x.exp(),
    "exp2": |x| x.graph.call(&EXP2, &[x]),
    "exp10": |x| x.number(10.0).pow(x),
    "expm1": |x| x.exp_m1(),
    "log": |x| x.ln(),
    "log2": |x| x.graph.call(&LOG2, &[x]),
    "log10": |x| x.graph.call(&LOG10, &[x]),
    "log1p": |x| x.ln_1p(),
    "logaddexp": |a, b| logaddexp(a, b),
    "sin": |x| x.sin(),
    "cos": |x| x.cos(),
    "tan": |x| x.sin() / x.cos(),
    "arcsin": |x| arcsin(x),
    "arccos": |x| arctan(((1.0 - x) / (x + 1.0)).sqrt()) * 2.0,
    "arctan": |x| arctan(x),
    "arctan2": |y, x| arctan2(y, x),
    "deg2rad": |x| x * (PI / 180.0),
    "radians": |x| x * (PI / 180.0),
    "rad2deg": |x| x * (180.0 / PI),
    "degrees": |x| x * (180.0 / PI),
    "sinh": |x| (x.exp_m1() - (-x).exp_m1()) * 0.5,
    "cosh": |x| (x.exp() + (-x).exp()) * 0.5,
    "tanh": |x| x.graph.call(&TANH, &[x]),
    "arcsinh": |x| arcsinh(x),
    "arccosh": |x| (x - 1.0 + (x - 1.0).sqrt() * (x + 1.0).sqrt()).ln_1p(),
    "arctanh": |x| (x.ln_1p() - (-x).ln_1p()) * 0.5,
    "expit": |x| expit(x),
    "log_expit": |x| log_expit(x),
    "logit": |x| x.ln() - (-x).ln_1p(),
    "erf": |x| x.graph.call(&ERF, &[x]),
    "erfc": |x| erfc(x),
    "erfcx": |x| erfcx(x),
    "log_ndtr": |x| normal_log_cdf(x),
    "ndtr": |x| normal_cdf(x),
    "gammaln": |x| log_gamma(x),
    "less": |a, b| a.lt(b),
    "less_equal": |a, b| a.le(b),
    "greater": |a, b| b.lt(a),
    "greater_equal": |a, b| b.le(a),
    "equal": |a, b| a.equals(b),
    "not_equal": |a, b| a.equals(b).negated(),
    "logical_and": |a, b| a.select(b.select(1.0, 0.0), 0.0),
    "logical_or": |a, b| a.select(1.0, b.select(1.0, 0.0)),
    "logical_not": |x| x.equals(0.0),
    "where": |test, yes, no| test.select(yes, no),
};

pub fn find(name: &str) -> Option<usize> {
    UFUNCS.iter().position(|ufunc| ufunc.name == name)
}
