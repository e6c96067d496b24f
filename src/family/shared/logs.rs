//! Logarithms and differences that keep their digits.

use super::smooth::smooth;
use crate::expr::{Expr, Function, Operand};
use crate::family::{Sample, Side};
use crate::math::simd::*;
use crate::math::special::{self, Real, Shapes, log1mexp, shortfall};
use crate::{function, vectorized};

/// `log(x / y)`, given `1 / y`. What rounding takes from the quotient matters near 1, and is put back.
#[inline(always)]
fn log_quotient<S: Simd>(x: V<S>, y: V<S>, inverse: V<S>) -> V<S> {
    let quotient = x * inverse;
    let lost = (-quotient).mul_add_precise(y, x) * inverse;
    let value = quotient.ln() + quotient.simd_lt(2.0).select(lost, x.like(0.0));
    let ordinary = quotient.is_normal();
    if ordinary.all_true() { value } else { ordinary.select(value, x.ln() - y.ln()) }
}

/// `log(1 - exp(-exp(w)))`.
#[inline(always)]
fn log_failure<R: Real>(w: R) -> R {
    let bounded = R::pick(w.value().simd_gt(7.0), w.like(7.0), w);
    R::pick(w.value().simd_lt(-37.0), w, log1mexp(-bounded.exponential()))
}

/// 1 in place of `mean` where `k` is 0, so that `k / mean` is 0 at a mean of 0 too.
fn unless_none<'g>(k: Expr<'g>, mean: Expr<'g>) -> Expr<'g> {
    k.select(mean, 1.0)
}

function!(
    LOG_RATIO,
    0.45,
    |x, y, inverse| log_quotient(x, y, inverse),
    |_| [x.recip(), -inverse],
    [-x.recip().square(), 0.0, inverse.square()]
);
function!(PRODUCT_LESS, 0.05, |a, b, c| a.mul_add_precise(b, -c));
function!(
    GAP,
    0.8,
    |ratio, t| t * shortfall(t, [ratio, t.like(1.0)]),
    |_| [t * ratio.recip()],
    [ratio.recip().square()]
);
function!(
    DEVIANCE,
    1.0,
    |mean, k, excess| special::deviance(k, mean, excess),
    |_| [k.select(excess * unless_none(k, mean).recip(), 1.0)],
    [k * unless_none(k, mean).recip().square()]
);
/// A gap as `term - log(factor)`: by its series near 0, and elsewhere by a logarithm that a sum can
/// take of a product.
#[inline(always)]
fn split_gap<S: Simd>(ratio: V<S>, t: V<S>) -> [V<S>; 2] {
    const SERIES: [f64; 10] =
        [1. / 2., -1. / 3., 1. / 4., -1. / 5., 1. / 6., -1. / 7., 1. / 8., -1. / 9., 1. / 10., -1. / 11.];
    let near = t.abs().simd_lt(0.04);
    [near.select(polynomial(t, &SERIES) * t * t, t), near.select(t.like(1.0), ratio)]
}

static SPLIT_GAP: Function = Function {
    outputs: 2,
    ..Function::new(
        0.2,
        |call| vectorized!(simd => call.map_many(simd, #[inline(always)] |[ratio, t]| split_gap(ratio, t))),
    )
};

/// The kernel of [`log1p_over_in_shape`].
#[inline(always)]
fn in_shape<S: Simd>(s: V<S>, r: V<S>, w: V<S>, value: V<S>) -> [V<S>; 2] {
    // The second over s³, in -r s.
    const BEND: [f64; 10] = [
        2. / 3.,
        6. / 4.,
        12. / 5.,
        20. / 6.,
        30. / 7.,
        42. / 8.,
        56. / 9.,
        72. / 10.,
        90. / 11.,
        110. / 12.,
    ];
    let (t, square, inverse) = (r * s, s * w * (s * w), r.inverse());
    let (bend, slope) = (polynomial(-t, &BEND) * s * s * s, (s * w - value) * inverse);
    let near = t.abs().simd_lt(0.03);
    [
        near.select(r.mul_add(bend, square) * -0.5, slope),
        near.select(bend, -slope.mul_add(2.0, square) * inverse),
    ]
}

static IN_SHAPE: Function = Function {
    outputs: 2,
    ..Function::new(
        0.6,
        |call| vectorized!(simd => call.map_many(simd, #[inline(always)] |[s, r, w, value]| in_shape(s, r, w, value))),
    )
};

smooth!(LOG_FAILURE, 1.8, |w;| log_failure(w));
smooth!(LOG_PEAK, 4.0, |a, r;| Shapes::new(a, r).log_peak);

/// `log(x / y)`, with relative accuracy near `x = y`.
pub fn log_ratio<'g>(x: Expr<'g>, y: Expr<'g>) -> Expr<'g> {
    match y.exponent().filter(|_| y.varies()) {
        // Such a `y` is no more exact than its exponent.
        Some(exponent) => x.ln() - exponent,
        None => x.graph.call(&LOG_RATIO, &[x, y, y.recip()]),
    }
}

/// `a b - c`, rounded once. It has no derivative.
pub fn product_less<'g>(a: Expr<'g>, b: impl Operand<'g>, c: Expr<'g>) -> Expr<'g> {
    a.graph.call(&PRODUCT_LESS, &[a, b.on(a.graph), c])
}

/// `ratio - 1 - log(ratio)`, given `t = ratio - 1` to full precision.
pub fn gap<'g>(ratio: Expr<'g>, t: Expr<'g>) -> Expr<'g> {
    t.graph.call(&GAP, &[ratio, t])
}

/// The mean of [`gap`] over a sample. It has no derivative.
pub fn mean_gap<'g>(sample: &Sample<'g>, ratio: Expr<'g>, t: Expr<'g>) -> Expr<'g> {
    let parts = t.graph.call(&SPLIT_GAP, &[ratio, t]);
    sample.mean(parts) - sample.mean(parts.output(1).ln())
}

/// `k log(k / mean) + mean - k`, given `excess = mean - k` to full precision. `k` counts as constant.
pub fn deviance<'g>(k: Expr<'g>, mean: Expr<'g>, excess: Expr<'g>) -> Expr<'g> {
    k.graph.call(&DEVIANCE, &[mean, k, excess])
}

/// The first two derivatives in `r` of `value = log(1 + r s) / r`, given `w = 1 / (1 + r s)`.
pub fn log1p_over_in_shape<'g>(s: Expr<'g>, r: Expr<'g>, w: Expr<'g>, value: Expr<'g>) -> [Expr<'g>; 2] {
    let slope = s.graph.call(&IN_SHAPE, &[s, r, w, value]);
    [slope, slope.output(1)]
}

/// The `log_peak` of [`Shapes`].
pub fn log_peak<'g>(a: Expr<'g>, r: impl Operand<'g>) -> Expr<'g> {
    a.graph.call(&LOG_PEAK, &[a, r.on(a.graph)])
}

/// A tail of the unit exponential law.
pub fn exponential_tail(x: Expr, side: Side) -> Expr {
    if side == Side::Upper { (-x).exp() } else { -(-x).exp_m1() }
}

/// The log of a tail of the unit exponential law at `exp(w)`.
pub fn exponential_log_tail(w: Expr, side: Side) -> Expr {
    if side == Side::Upper { -w.exp() } else { w.graph.call(&LOG_FAILURE, &[w]) }
}

/// A quantile of the unit exponential law.
pub fn exponential_quantile(p: Expr, side: Side) -> Expr {
    -(if side == Side::Upper { p.ln() } else { (-p).ln_1p() })
}
