//! Vector powers, roots and logarithms to a base, which are exact wherever the answer is a float.

use std::f64::consts::{LN_2, LOG2_E, LOG10_E};

use super::elementary::{exp, log};
use super::simd::*;

/// The greatest whole exponent that is done by squaring.
const MAX_SQUARED: f64 = 64.0;
/// The low bits of a float that are clear in a short number, such as a whole one under 2^37.
const SPARE_BITS: u32 = 16;

/// Where `value` is within `slack` of a short number, relatively, without being it. Few values are.
#[inline(always)]
fn misses_short<S: Simd>(value: V<S>, slack: V<S>) -> Mask<S> {
    let short = from_bits(((bits_of(value) + (1 << (SPARE_BITS - 1))) >> SPARE_BITS) << SPARE_BITS);
    let miss = (value - short).abs();
    miss.simd_gt(0.0) & miss.simd_le(slack * value)
}

/// `base` to a whole `exponent` of at most [`MAX_SQUARED`] in size.
#[inline(always)]
fn by_squaring<S: Simd>(mut base: V<S>, exponent: V<S>) -> V<S> {
    let one = splat(base.simd, 1.0);
    let (mut product, mut left) = (one, exponent.abs());
    while left.simd_gt(0.0).any_true() {
        let half = (left * 0.5).floor();
        product = (half + half).simd_lt(left).select(product * base, product);
        (base, left) = (base * base, half);
    }
    exponent.simd_lt(0.0).select(one / product, product)
}

#[inline(always)]
pub fn power<S: Simd>(base: V<S>, exponent: V<S>) -> V<S> {
    let log_value = exponent * log(base);
    let mut value = exp(log_value);
    let is_whole = exponent.floor().simd_eq(exponent);
    let slack = (log_value.abs() + 1.0) * (4.0 * f64::EPSILON);
    let mut is_doubtful = is_whole | misses_short(value, slack);
    if is_whole.any_true() {
        let is_squared = is_whole & exponent.abs().simd_le(MAX_SQUARED) & log_value.abs().simd_lt(700.0);
        value =
            is_squared.select(by_squaring(base, is_squared.select(exponent, splat(base.simd, 0.0))), value);
        is_doubtful &= !is_squared;
    }
    let is_root = exponent.simd_eq(0.5);
    if is_root.any_true() {
        value = is_root.select(base.sqrt(), value);
    }
    let ordinary = base.simd_gt(0.0) & value.is_finite() & !is_doubtful;
    if ordinary.all_true() {
        return value;
    }
    // Only the lanes that need it pay for the scalar function.
    let scalar =
        |[base, exponent, skip]: [f64; 3]| if skip == 1.0 { 0.0 } else { pxfm::f_pow(base, exponent) };
    let skip = ordinary.select(splat(base.simd, 1.0), splat(base.simd, 0.0));
    ordinary.select(value, each([base, exponent, skip], scalar))
}

/// A logarithm's `value`, or the `scalar` function's where it is so nearly whole that its side matters.
#[inline(always)]
fn careful_near_whole<S: Simd>(x: V<S>, value: V<S>, scalar: fn(f64) -> f64) -> V<S> {
    let is_near = (value - (value + 0.5).floor()).abs().simd_lt(value.abs() * (8.0 * f64::EPSILON));
    if is_near.any_true() { is_near.select(each([x], |[x]| scalar(x)), value) } else { value }
}

#[inline(always)]
pub fn log2<S: Simd>(x: V<S>) -> V<S> {
    careful_near_whole(x, log(x) * LOG2_E, pxfm::f_log2)
}

#[inline(always)]
pub fn log10<S: Simd>(x: V<S>) -> V<S> {
    careful_near_whole(x, log(x) * LOG10_E, pxfm::f_log10)
}

#[inline(always)]
pub fn exp2<S: Simd>(x: V<S>) -> V<S> {
    /// A whole number added to this is left in the low bits, with the bias of a float's exponent.
    const BIASED: f64 = 4503599627370496.0 + 1023.0;
    let whole = (x + 0.5).floor();
    let value = exp((x - whole) * LN_2) * from_bits(bits_of(whole + BIASED) << 52);
    let ordinary = x.abs().simd_lt(1020.0);
    if ordinary.all_true() { value } else { ordinary.select(value, each([x], |[x]| pxfm::f_exp2(x))) }
}

#[inline(always)]
pub fn cbrt<S: Simd>(x: V<S>) -> V<S> {
    let size = x.abs();
    let root = exp(log(size) * (1.0 / 3.0));
    // One step of Newton's method, on a residual that no rounding blurs.
    let square = root * root;
    let residual = root.mul_add_precise(root, -square).mul_add(root, square.mul_add_precise(root, -size));
    let value = (root - residual / (square * 3.0)).copysign(x);
    let ordinary = size.simd_gt(1e-280) & size.simd_lt(1e300);
    if ordinary.all_true() { value } else { ordinary.select(value, each([x], |[x]| pxfm::f_cbrt(x))) }
}

/// The greatest power of two that is normal and no more than `|x|`, or the least one. Scaling by it is exact.
#[inline(always)]
pub fn binade<S: Simd>(x: V<S>) -> V<S> {
    from_bits(bits_of(x.abs().max(f64::MIN_POSITIVE).min(f64::MAX)) & f64::INFINITY.to_bits())
}
