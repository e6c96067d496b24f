//! Logarithms and differences that keep their digits.

use super::smooth::smooth;
use crate::expr::{Expr, Operand};
use crate::family::Side;
use crate::function;
use crate::math::simd::*;
use crate::math::special::{self, Real, Shapes, log1mexp, shortfall};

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
smooth!(LOG_FAILURE, 1.8, |w;| log_failure(w));
smooth!(LOG_PEAK, 4.0, |a, r;| Shapes::new(a, r).log_peak);

/// `log(x / y)`, with relative accuracy near `x = y`.
pub fn log_ratio<'g>(x: Expr<'g>, y: Expr<'g>) -> Expr<'g> {
    x.graph.call(&LOG_RATIO, &[x, y, y.recip()])
}

/// `a b - c`, rounded once. It has no derivative.
pub fn product_less<'g>(a: Expr<'g>, b: impl Operand<'g>, c: Expr<'g>) -> Expr<'g> {
    a.graph.call(&PRODUCT_LESS, &[a, b.on(a.graph), c])
}

/// `ratio - 1 - log(ratio)`, given `t = ratio - 1` to full precision.
pub fn gap<'g>(ratio: Expr<'g>, t: Expr<'g>) -> Expr<'g> {
    t.graph.call(&GAP, &[ratio, t])
}

/// `k log(k / mean) + mean - k`, given `excess = mean - k` to full precision. `k` counts as constant.
pub fn deviance<'g>(k: Expr<'g>, mean: Expr<'g>, excess: Expr<'g>) -> Expr<'g> {
    k.graph.call(&DEVIANCE, &[mean, k, excess])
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
