//! The modified Bessel function `I₀`, for von Mises's law.

use super::{HALF_LOG_TAU, Real};
use crate::math::simd::*;

/// From here on the asymptotic series has every digit, and up to here the power series does.
const LARGE: f64 = 25.0;

/// `log I₀(x) - x`, for `x >= 0`.
#[inline(always)]
pub fn log_scaled_i0<R: Real>(x: R) -> R {
    crate::compact!(R::S, {
        let is_large = x.value().simd_ge(LARGE);
        let (mut power, mut asymptotic) = (x.like(1.0), x.like(1.0));
        if !is_large.all_true() {
            let square = x * x * 0.25;
            for k in (1..45).rev() {
                power = power * square * (1.0 / f64::from(k * k)) + 1.0;
            }
        }
        if is_large.any_true() {
            let inverse = x.inverse();
            for k in (1..24).rev() {
                asymptotic =
                    asymptotic * inverse * (f64::from((2 * k - 1) * (2 * k - 1)) / f64::from(8 * k)) + 1.0;
            }
        }
        R::pick(is_large, asymptotic.ln() - x.ln() * 0.5 - HALF_LOG_TAU, power.ln() - x)
    })
}
