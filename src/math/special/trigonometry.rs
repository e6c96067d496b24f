//! The arctangent and the cotangent, for the Cauchy law.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI, SQRT_2};

use super::Real;
use crate::math::elementary::sin_cos_octant;
use crate::math::simd::*;

#[inline(always)]
pub fn atan<S: Simd>(x: V<S>) -> V<S> {
    // (atan(t) / t - 1) / t² for |t| <= tan(π/8), in t²: a fit by `mpmath.chebyfit`.
    const TAIL: [f64; 11] = [
        -0.3333333333333333,
        0.1999999999999552,
        -0.14285714284666542,
        0.11111111015256361,
        -0.09090904578123903,
        0.07692183190826087,
        -0.06664511447381948,
        0.0585814891280221,
        -0.0508544973794026,
        0.03923165829558719,
        -0.01917688711906226,
    ];
    let size = x.abs();
    let (low, high) = (size.simd_lt(SQRT_2 - 1.0), size.simd_gt(SQRT_2 + 1.0));
    let t = low.select(size, high.select(x.like(-1.0), size - 1.0))
        / low.select(x.like(1.0), high.select(size, size + 1.0));
    let base = low.select(x.like(0.0), high.select(x.like(FRAC_PI_2), x.like(FRAC_PI_4)));
    (base + polynomial(t * t, &TAIL).mul_add(t * t * t, t)).copysign(x)
}

/// `cot(π p)` for `p` from 0 to 1.
#[inline(always)]
pub fn cot_pi<S: Simd>(p: V<S>) -> V<S> {
    let from_middle = -p + 0.5;
    let middle = from_middle.abs().simd_lt(0.25);
    let (sin, cos) = sin_cos_octant(middle.select(from_middle.abs(), p.min(-p + 1.0)) * PI);
    (middle.select(sin, cos) / middle.select(cos, sin)).copysign(from_middle)
}
