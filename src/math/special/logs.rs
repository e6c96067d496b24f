//! Combinations of `log` and `exp` whose plain formulas cancel or overflow.

use std::f64::consts::LN_2;

use super::Real;
use crate::math::elementary::{exp, expm1, log, log1p};
use crate::math::simd::*;

/// `log(p q)`, even where the product leaves the range of floats.
#[inline(always)]
fn log_product<R: Real>(p: R, q: R) -> R {
    let product = p * q;
    let (ordinary, value) = (product.value().is_normal(), product.ln());
    if ordinary.all_true() { value } else { R::pick(ordinary, value, p.ln() + q.ln()) }
}

/// `(t - log(1 + t)) / t²` for `t` from -0.3 to 0.42, given `1 / (2 + t)`.
#[inline(always)]
pub fn log_curvature<R: Real>(t: R, inverse: R) -> R {
    crate::compact!(R::S, {
        // (2 atanh(s) / s - 2) / s², in s².
        const TAIL: [f64; 10] =
            [2. / 3., 2. / 5., 2. / 7., 2. / 9., 2. / 11., 2. / 13., 2. / 15., 2. / 17., 2. / 19., 2. / 21.];
        let s = t * inverse;
        (-s * inverse * inverse).fma((s * s).series(&TAIL), inverse)
    })
}

/// `1 - log(1 + t) / t`, which is smooth through 0. `1 + t` is also given as a product, since `t`
/// has lost its digits near -1.
#[inline(always)]
pub fn shortfall<R: Real>(t: R, [p, q]: [R; 2]) -> R {
    crate::compact!(R::S, {
        let near = t.value().simd_gt(-0.3) & t.value().simd_lt(0.42);
        let inverse = R::pick(near, t + 2.0, t).inverse();
        let value = t * log_curvature(t, inverse);
        if near.all_true() { value } else { R::pick(near, value, -log_product(p, q) * inverse + 1.0) }
    })
}

/// `log(1 + r x) / r`, which is smooth through `r = 0`. `x` is given as a product, which may overflow.
#[inline(always)]
pub fn log1p_over<R: Real>([p, q]: [R; 2], r: R) -> R {
    crate::compact!(R::S, {
        let t = r * p * q;
        let huge = t.value().simd_eq(f64::INFINITY);
        let mut log = t.ln_1p();
        if huge.any_true() {
            let negative = p.value().simd_lt(0.0);
            log = R::pick(huge, r.ln() + R::pick(negative, -p, p).ln() + R::pick(negative, -q, q).ln(), log);
        }
        // The quotient has the right value unless `t` is tiny or 0 times infinity, but its derivatives cancel.
        let (plain, near) = (log / r, t.value().simd_lt(0.4));
        let small = R::pick(near, t, t.like(0.0));
        let series = (-small * log_curvature(small, (small + 2.0).inverse()) + 1.0) * p * q;
        R::pick(near, series, plain)
            .with_value(t.value().simd_gt(1e-20).select(plain.value(), (p * q).value()))
    })
}

/// `factor * log`, taking 0 times an infinite logarithm as 0.
#[inline(always)]
pub fn times_log<R: Real>(factor: R, log: R) -> R {
    let product = factor * log;
    product.with_value(factor.value().simd_eq(0.0).select(factor.value(), product.value()))
}

/// `log(1 - exp(x))` for `x <= 0` (Mächler 2012).
#[inline(always)]
pub fn log1mexp<R: Real>(x: R) -> R {
    crate::compact!(R::S, {
        let (share, rest) = (exp(x.value()), -expm1(x.value()));
        let slope = -share / rest;
        x.chain([x.value().simd_gt(-LN_2).select(log(rest), log1p(-share)), slope, slope / rest])
    })
}

/// `log(1 + exp(x))`.
#[inline(always)]
pub fn softplus<R: Real>(x: R) -> R {
    crate::compact!(R::S, {
        let (positive, small) = (x.value().simd_gt(0.0), exp(-x.value().abs()));
        let large = (small + 1.0).inverse();
        let value = log1p(small) + positive.select(x.value(), small.like(0.0));
        x.chain([value, positive.select(large, small * large), small * large * large])
    })
}
