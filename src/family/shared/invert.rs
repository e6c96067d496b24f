//! Quantiles of continuous laws that have none in closed form, by Newton's method on the log of a tail.

use crate::math::elementary::exp;
use crate::math::simd::*;
use crate::math::special::{Real, ndtri};

const MAX_STEPS: usize = 200;
/// The error that a step leaves in the log of the tail is about the square of the one before it.
const LAST_MISS: f64 = 1e-8;

/// A law, in a variable that has the whole line for its range.
pub trait Invertible<S: Simd> {
    /// The logs of the density and of a tail.
    fn logs(&self, t: V<S>, upper: Mask<S>) -> [V<S>; 2];

    /// A start for the quantile that lies `z` normal deviations out in that tail. Its logs must be finite.
    fn guess(&self, z: V<S>, upper: Mask<S>) -> V<S>;

    /// The longest step that is safe from `t`.
    fn reach(&self, t: V<S>) -> V<S>;

    #[inline(always)]
    fn quantile(&self, p: V<S>, upper: Mask<S>) -> V<S> {
        // The smaller tail holds the digits.
        let flipped = p.simd_gt(0.5);
        let (upper, level) = (upper ^ flipped, flipped.select(-p + 1.0, p));
        let (target, mut t, mut active) = (level.ln(), self.guess(-ndtri(level), upper), level.simd_gt(0.0));
        let (mut low, mut high) = (p.like(f64::NEG_INFINITY), p.like(f64::INFINITY));
        for _ in 0..MAX_STEPS {
            let [density, tail] = self.logs(t, upper);
            let (miss, reach) = (tail - target, self.reach(t));
            let outward = (miss * exp(tail - density)).max(-reach).min(reach);
            let (next, is_low) = (t + upper.select(outward, -outward), !(miss.simd_gt(0.0) ^ upper));
            (low, high) = (is_low.select(t, low), is_low.select(high, t));
            let goes_on = miss.abs().simd_gt(LAST_MISS) & !outward.abs().simd_le(t.abs() * f64::EPSILON);
            // Where the log of the tail is concave, a step never leaves the bracket.
            let is_astray = goes_on & !(next.simd_gt(low) & next.simd_lt(high));
            t = active.select(is_astray.select((low + high) * 0.5, next), t);
            active &= goes_on;
            if !active.any_true() {
                break;
            }
        }
        t
    }
}
