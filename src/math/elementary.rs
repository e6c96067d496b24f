//! Vector `exp` and `log` and their relatives, within two units in the last place.
//!
//! The polynomials are Chebyshev fits made with `mpmath.chebyfit` at 50 digits.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

use super::simd::*;

/// ln 2 less its nearest float.
const LN_2_LOW: f64 = 2.3190468138462996e-17;
/// Adding this rounds to a whole number, and leaves that number in the low bits.
const ROUND: f64 = 6755399441055744.0;

/// Splits `x` into `k ln 2 + r`, and returns `k + ROUND` and `exp(r) - 1`.
#[inline(always)]
fn reduce<S: Simd>(x: V<S>) -> (V<S>, V<S>) {
    // (exp(r) - 1 - r) / r² for |r| <= ln 2 / 2.
    const TAIL: [f64; 10] = [
        0.5000000000000001,
        0.16666666666666669,
        0.04166666666662413,
        0.008333333333330062,
        0.0013888888917213717,
        0.00019841269863053618,
        2.4801521295954376e-05,
        2.7557268459997064e-06,
        2.7620088445409746e-07,
        2.510038549551032e-08,
    ];
    let shifted = x.mul_add(LOG2_E, ROUND);
    let k = shifted - ROUND;
    let r = k.mul_add(-LN_2_LOW, k.mul_add_precise(-LN_2, x));
    (shifted, polynomial(r, &TAIL).mul_add(r * r, r))
}

/// `2^k` from `k + ROUND`, for a normal result.
#[inline(always)]
fn power_of_two<S: Simd>(shifted: V<S>) -> V<S> {
    from_bits((bits_of(shifted) << 52) + 1f64.to_bits())
}

#[inline(always)]
pub fn exp<S: Simd>(x: V<S>) -> V<S> {
    crate::compact!(S, {
        let (shifted, tail) = reduce(x);
        if x.abs().simd_lt(708.0).all_true() {
            let scale = power_of_two(shifted);
            return tail.mul_add(scale, scale);
        }
        // Two factors reach the subnormals and infinity. Ordinary lanes get the same bits as above.
        let half = (shifted - ROUND).mul_add(0.5, ROUND);
        let vanishes = x.simd_lt(-745.2);
        let first = vanishes.select(splat(x.simd, 0.0), power_of_two(half));
        let value = tail.mul_add(first, first) * power_of_two(shifted - (half - ROUND));
        x.simd_gt(709.8).select(splat(x.simd, f64::INFINITY), vanishes.select(splat(x.simd, 0.0), value))
    })
}

/// Replaces each `x` by `exp(x - shift)`. The length must be a multiple of eight.
pub fn exp_shifted(values: &mut [f64], shift: f64) {
    crate::vectorized!(simd => {
        for lanes in values.as_chunks_mut().0 {
            exp(load(simd, lanes) - shift).store_array(lanes);
        }
    });
}

#[inline(always)]
pub fn expm1<S: Simd>(x: V<S>) -> V<S> {
    crate::compact!(S, {
        let (shifted, tail) = reduce(x.simd_lt(-40.0).select(splat(x.simd, -40.0), x));
        let scale = power_of_two(shifted);
        let value = tail.mul_add(scale, scale - 1.0);
        let large = x.simd_gt(700.0);
        if large.any_true() { large.select(exp(x), value) } else { value }
    })
}

/// Splits a positive normal `x` into `2^k (1 + f)` with `1 + f` between √½ and √2.
#[inline(always)]
pub fn split<S: Simd>(x: V<S>) -> (V<S>, V<S>) {
    const TWO_52: f64 = 4503599627370496.0;
    let moved = bits_of(x) + (1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let k = from_bits((moved >> 52) | TWO_52.to_bits()) - (TWO_52 + 1023.0);
    (k, from_bits((moved & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits()) - 1.0)
}

/// `(2 atanh(s) / s - 2) / s²`, in `s²`.
const ATANH_TAIL: [f64; 7] = [
    0.666666666666667,
    0.3999999999989889,
    0.28571428626253836,
    0.22222211089379496,
    0.1818289243253687,
    0.15331611722055008,
    0.14617807153417325,
];

/// Returns `s = f / (2 + f)` and `t` such that `log(1 + f) = f - s t`, for `1 + f` between √½ and √2.
#[inline(always)]
pub fn log_series<S: Simd>(f: V<S>) -> (V<S>, V<S>) {
    let s = f / (f + 2.0);
    let square = s * s;
    (s, (-square).mul_add(polynomial(square, &ATANH_TAIL), f))
}

/// `-2 log x` for the `k` and `f` of [`split`], given `s = f / (2 + f)`.
#[inline(always)]
pub fn minus_two_log<S: Simd>(k: V<S>, s: V<S>) -> V<S> {
    const SERIES: [f64; 8] = {
        let (mut series, mut i) = ([-4.0; 8], 1);
        while i < 8 {
            series[i] = -2.0 * ATANH_TAIL[i - 1];
            i += 1;
        }
        series
    };
    s.mul_add(polynomial(s * s, &SERIES), k * (-2.0 * LN_2))
}

#[inline(always)]
fn log_of_parts<S: Simd>(k: V<S>, f: V<S>) -> V<S> {
    let (s, t) = log_series(f);
    k.mul_add(LN_2, (-s).mul_add(t, f))
}

/// The logarithm of a number known to be positive, finite and not subnormal.
#[inline(always)]
pub fn log_of_normal<S: Simd>(x: V<S>) -> V<S> {
    let (k, f) = split(x);
    log_of_parts(k, f)
}

#[inline(always)]
fn is_positive_normal<S: Simd>(x: V<S>) -> Mask<S> {
    (bits_of(x) - f64::MIN_POSITIVE.to_bits()).simd_lt(f64::INFINITY.to_bits() - f64::MIN_POSITIVE.to_bits())
}

/// `value` where `x` is positive and finite, and else the limit of `log x`, or NaN.
#[inline(always)]
fn with_limits<S: Simd>(x: V<S>, value: V<S>) -> V<S> {
    let beyond = x.simd_eq(0.0).select(splat(x.simd, f64::NEG_INFINITY), splat(x.simd, f64::NAN));
    x.simd_gt(0.0).select(x.simd_eq(f64::INFINITY).select(x, value), beyond)
}

#[inline(always)]
pub fn log<S: Simd>(x: V<S>) -> V<S> {
    crate::compact!(S, {
        if is_positive_normal(x).all_true() {
            return log_of_normal(x);
        }
        let tiny = x.simd_lt(f64::MIN_POSITIVE);
        let (k, f) = split(tiny.select(x * 18446744073709551616.0, x));
        with_limits(x, log_of_parts(tiny.select(k - 64.0, k), f))
    })
}

#[inline(always)]
pub fn log1p<S: Simd>(x: V<S>) -> V<S> {
    crate::compact!(S, {
        let sum = x + 1.0;
        let (k, f) = split(sum);
        // What rounding took from `sum`, in the units of `f`. Past 2^60 it no longer matters.
        let lost = (x - (sum - 1.0)) * power_of_two(splat(x.simd, ROUND) - k.min(60.0));
        let value = log_of_parts(k, f + lost);
        if is_positive_normal(sum).all_true() { value } else { with_limits(sum, value) }
    })
}

/// The sine and cosine of an angle within ±π/4.
#[inline(always)]
pub fn sin_cos_octant<S: Simd>(x: V<S>) -> (V<S>, V<S>) {
    const SIN: [f64; 6] = [
        -0.16666666666666666,
        0.008333333333330936,
        -0.00019841269836740532,
        2.7557316093198404e-06,
        -2.5051129896450185e-08,
        1.5917988979397435e-10,
    ];
    const COS: [f64; 7] = [
        -0.5,
        0.04166666666666664,
        -0.0013888888888880734,
        2.480158729366189e-05,
        -2.7557315555381283e-07,
        2.0875885001628906e-09,
        -1.136789634714201e-11,
    ];
    let square = x * x;
    (polynomial(square, &SIN).mul_add(square * x, x), polynomial(square, &COS).mul_add(square, 1.0))
}

/// The sine and cosine of any angle.
#[inline(always)]
pub fn sin_cos<S: Simd>(x: V<S>) -> (V<S>, V<S>) {
    crate::compact!(S, {
        // What π/2 exceeds its nearest float by, and the same again.
        const LOWER: [f64; 2] = [6.123233995736766e-17, -1.4973849048591698e-33];
        let shifted = x.mul_add(FRAC_2_PI, ROUND);
        let k = shifted - ROUND;
        let (s, c) =
            sin_cos_octant(k.mul_add(-LOWER[1], k.mul_add(-LOWER[0], k.mul_add_precise(-FRAC_PI_2, x))));
        let quarter = bits_of(shifted);
        let even = (quarter & 1).simd_eq(0);
        let sin = from_bits(bits_of(even.select(s, c)) ^ ((quarter & 2) << 62));
        let cos = from_bits(bits_of(even.select(c, s)) ^ (((quarter + 1) & 2) << 62));
        let huge = x.abs().simd_gt(1e9);
        if huge.any_true() {
            let exact = (each([x], |[x]| pxfm::f_sin(x)), each([x], |[x]| pxfm::f_cos(x)));
            return (huge.select(exact.0, sin), huge.select(exact.1, cos));
        }
        (sin, cos)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vectorized;

    /// Points of every magnitude and both signs, and the special values.
    fn points() -> Vec<f64> {
        let spread = (-74_400..70_970).map(|i| (f64::from(i) / 100.0 + 0.003).exp());
        let dense = (1..100_000).map(|i| f64::from(i) * 7.46e-3);
        let near_one = (1..20_000).map(|i| f64::from(i) * 1e-4);
        let special = [0.0, f64::INFINITY, f64::NAN, f64::MAX, 5e-324, 1.0, 709.78, 745.13];
        // Tests are not optimised, so a point costs tens of microseconds.
        let all = spread.chain(dense).chain(near_one).step_by(7);
        all.chain(special).flat_map(|x| [x, -x]).collect()
    }

    macro_rules! within_two_ulps {
        ($name:ident, $f:ident, $exact:path) => {
            #[test]
            fn $name() {
                for x in points() {
                    let alone = vectorized!(simd => $f(splat(simd, x))[0]);
                    let mut beside = [f64::NAN; LANES];
                    beside[0] = x;
                    let beside = vectorized!(simd => $f(load(simd, &beside))[0]);
                    let exact = $exact(x);
                    if exact.is_nan() {
                        assert!(alone.is_nan(), "at {x:e}");
                    } else if alone != exact {
                        assert!(alone.to_bits().abs_diff(exact.to_bits()) <= 2, "at {x:e}: {alone:e}, {exact:e}");
                    }
                    assert!(alone == beside || exact.is_nan(), "a neighbouring lane changed {x:e}");
                }
            }
        };
    }

    #[inline(always)]
    fn sin<S: Simd>(x: V<S>) -> V<S> {
        sin_cos(x).0
    }

    #[inline(always)]
    fn cos<S: Simd>(x: V<S>) -> V<S> {
        sin_cos(x).1
    }

    within_two_ulps!(sin_is_accurate, sin, pxfm::f_sin);
    within_two_ulps!(cos_is_accurate, cos, pxfm::f_cos);
    within_two_ulps!(exp_is_accurate, exp, pxfm::f_exp);
    within_two_ulps!(expm1_is_accurate, expm1, pxfm::f_expm1);
    within_two_ulps!(log_is_accurate, log, pxfm::f_log);
    within_two_ulps!(log1p_is_accurate, log1p, pxfm::f_log1p);
}
