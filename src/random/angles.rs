//! Von Mises variates, by Best and Fisher's (1979) rejection from a wrapped Cauchy law.

use super::{Generator, Rejection};
use crate::math::elementary::log_of_normal;
use crate::math::simd::*;
use crate::math::special::{Real, atan, cot_pi};

/// The law about 0. It is written in the tangent of half the angle, which keeps its digits at any `kappa`.
#[derive(Clone, Copy)]
pub struct VonMises<S: Simd> {
    kappa: V<S>,
    /// Best and Fisher's `c` at an angle of 0, and the scale of the tangent's Cauchy law.
    least: V<S>,
    scale: V<S>,
}

impl<S: Simd> Rejection<S, 1> for VonMises<S> {
    #[inline(always)]
    fn new([kappa]: [V<S>; 1]) -> Self {
        let kappa = (kappa.simd_ge(0.0) & kappa.is_finite()).select(kappa, kappa.like(f64::NAN));
        let least = ((kappa * kappa).mul_add(4.0, 1.0).sqrt() + kappa * 2.0).inverse().mul_add(0.5, 0.5);
        Self { kappa, least, scale: (least * 0.5 / least.mul_add(0.5, kappa)).sqrt() }
    }

    #[inline(always)]
    fn attempt(&self, generator: &mut Generator<S>) -> (V<S>, Mask<S>) {
        let tangent = cot_pi(generator.uniform()) * self.scale;
        let c = (tangent * tangent / tangent.mul_add(tangent, 1.0) * 2.0).mul_add(self.kappa, self.least);
        (atan(tangent) * 2.0, (log_of_normal(c / generator.uniform()) + 1.0).simd_lt(c))
    }
}
