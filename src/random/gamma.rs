//! Gamma variates, by the method of Marsaglia and Tsang (2000).

use super::Generator;
use crate::math::elementary::{exp, log_of_normal};
use crate::math::simd::*;
use crate::math::special::{Real, log1pmx};

/// A gamma variate of unit scale as `g exp(e)`, returned as `(g, e)`: at a tiny shape the product
/// underflows, while a ratio of two such variates does not.
#[inline(always)]
pub fn gamma_in_parts<S: Simd>(generator: &mut Generator<S>, shape: V<S>) -> (V<S>, V<S>) {
    let small = shape.simd_lt(1.0);
    let d = small.select(shape + 1.0, shape) - 1.0 / 3.0;
    let c = (d * 9.0).sqrt().inverse();
    let mut pending = shape.simd_gt(0.0) & shape.simd_lt(f64::INFINITY);
    let mut value = shape.like(f64::NAN);
    while pending.any_true() {
        let (mut z, spare) = generator.normal_pair();
        for _ in 0..2 {
            let t = c * z;
            // z²/2 + d (1 - v + log v) with v = (1 + t)³, in a form that survives a huge d.
            let bound = (z * z).mul_add(1.0 / 6.0, d * (log1pmx(t) * 3.0 - t * t * t));
            let accepted = pending & log_of_normal(generator.uniform()).simd_lt(bound);
            value = accepted.select(d * (t + 1.0) * ((t + 1.0) * (t + 1.0)), value);
            pending &= !accepted;
            if !pending.any_true() {
                break;
            }
            z = spare;
        }
    }
    let zero = shape.like(0.0);
    (
        value,
        if small.any_true() { small.select(log_of_normal(generator.uniform()) / shape, zero) } else { zero },
    )
}

/// A gamma variate of unit scale.
#[inline(always)]
pub fn gamma<S: Simd>(generator: &mut Generator<S>, shape: V<S>) -> V<S> {
    let (value, exponent) = gamma_in_parts(generator, shape);
    if exponent.simd_lt(0.0).any_true() { value * exp(exponent) } else { value }
}
