//! Gamma variates, by the method of Marsaglia and Tsang (2000).
//!
//! A variate comes in two parts, `core * exp(boost)`. At a tiny shape that product underflows, while a
//! ratio of two such variates does not.

use super::{Generator, Rejection};
use crate::math::elementary::{exp, log_of_normal};
use crate::math::simd::*;
use crate::math::special::Real;

/// The gamma law of unit scale, with 1 added to a shape below 1.
#[derive(Clone, Copy)]
pub struct GammaCore<S: Simd> {
    d: V<S>,
    c: V<S>,
}

impl<S: Simd> Rejection<S, 1> for GammaCore<S> {
    #[inline(always)]
    fn new([shape]: [V<S>; 1]) -> Self {
        let d = shape.simd_lt(1.0).select(shape + 1.0, shape) - 1.0 / 3.0;
        let d = (shape.simd_gt(0.0) & shape.is_finite()).select(d, d.like(f64::NAN));
        Self { d, c: d.like(1.0 / 3.0) / d.sqrt() }
    }

    #[inline(always)]
    fn attempt(&self, generator: &mut Generator<S>) -> (V<S>, Mask<S>) {
        let root = self.c.mul_add(generator.normal(), 1.0);
        // z²/2 + d (1 - v + log v) with v = root³, in a form that survives a huge d.
        let t = root - 1.0;
        let bound = (log_of_normal(root) - t).mul_add(3.0, t * t * (-t + 1.5)) * self.d;
        let rejected = log_of_normal(generator.uniform()).simd_ge(bound) | root.simd_le(0.0);
        (self.d * root * (root * root), rejected)
    }
}

/// The log of the factor that takes a shape below 1 back from [`GammaCore`].
#[inline(always)]
pub fn gamma_boost<S: Simd>(generator: &mut Generator<S>, shape: V<S>) -> V<S> {
    let (small, zero) = (shape.simd_lt(1.0), shape.like(0.0));
    if small.any_true() { small.select(log_of_normal(generator.uniform()) / shape, zero) } else { zero }
}

/// `core * exp(boost)`.
#[inline(always)]
pub fn gamma_boosted<S: Simd>(generator: &mut Generator<S>, shape: V<S>, core: V<S>) -> V<S> {
    if shape.simd_lt(1.0).any_true() { core * exp(gamma_boost(generator, shape)) } else { core }
}

/// A gamma variate of unit scale.
#[inline(always)]
pub fn gamma<S: Simd>(generator: &mut Generator<S>, shape: V<S>) -> V<S> {
    let core = GammaCore::new([shape]).draw(generator);
    gamma_boosted(generator, shape, core)
}
