//! Poisson and binomial variates: by inversion at a small mean, and otherwise by Hörmann's (1993)
//! transformed rejection, whose test uses saddle-point masses and so holds at any size.

use super::{Generator, Rejection};
use crate::math::elementary::{exp, log_of_normal, log1p};
use crate::math::simd::*;
use crate::math::special::{Real, binomial_log_mass, poisson_log_mass};

/// The mean up to which adding masses one by one is faster than rejection.
const SMALL_MEAN: f64 = 25.0;

/// A law with mass `first` at 0, and masses in the ratio `a / k - b` from `k - 1` to `k`.
#[derive(Clone, Copy)]
struct Ladder<S: Simd> {
    lanes: Mask<S>,
    first: V<S>,
    a: V<S>,
    b: V<S>,
}

impl<S: Simd> Ladder<S> {
    /// NaN outside `lanes`. Rounding can leave the masses' sum short of 1, and a lane past it tries again.
    #[inline(always)]
    fn attempt(&self, generator: &mut Generator<S>) -> (V<S>, Mask<S>) {
        let zero = self.a.like(0.0);
        let (mut mass, mut count) = (self.lanes.select(self.first, zero), zero);
        let mut left = self.lanes.select(generator.uniform() - mass, zero);
        // Several steps between tests, whose outcome the CPU cannot predict.
        for block in 0..25 {
            if !left.simd_gt(0.0).any_true() {
                break;
            }
            for k in 1..=4 {
                count = left.simd_gt(0.0).select(count + 1.0, count);
                mass *= self.a.mul_add(1.0 / f64::from(4 * block + k), -self.b).max(0.0);
                left -= mass;
            }
        }
        (self.lanes.select(count, zero.like(f64::NAN)), left.simd_gt(0.0) & self.lanes)
    }
}

/// The hat of a transformed rejection, with Hörmann's names.
#[derive(Clone, Copy)]
struct Hat<S: Simd> {
    lanes: Mask<S>,
    a: V<S>,
    b: V<S>,
    alpha: V<S>,
    mean: V<S>,
}

impl<S: Simd> Hat<S> {
    /// A candidate, and the log of the mass that it must reach.
    #[inline(always)]
    fn propose(&self, generator: &mut Generator<S>, shift: f64) -> (V<S>, V<S>) {
        // The whole part of the mean is added last, so that its size does not round the offset.
        let whole = self.mean.floor();
        let (u, v) = (generator.uniform() - 0.5, generator.uniform());
        let inverse = (-u.abs() + 0.5).inverse();
        let offset = (self.a * 2.0).mul_add(inverse, self.b).mul_add(u, self.mean - whole + shift);
        (offset.floor() + whole, log_of_normal(v * self.alpha / (self.a * inverse).mul_add(inverse, self.b)))
    }
}

#[derive(Clone, Copy)]
pub struct Poisson<S: Simd>(Ladder<S>, Hat<S>);

impl<S: Simd> Rejection<S, 1> for Poisson<S> {
    #[inline(always)]
    fn new([rate]: [V<S>; 1]) -> Self {
        let (small, large) = (rate.simd_ge(0.0) & rate.simd_lt(SMALL_MEAN), rate.simd_ge(SMALL_MEAN));
        let b = rate.sqrt().mul_add(2.53, 0.931);
        let (a, alpha) = (b.mul_add(0.02483, -0.059), b.like(1.1328) / (b - 3.4) + 1.1239);
        Self(
            Ladder { lanes: small, first: exp(-rate.min(SMALL_MEAN)), a: rate, b: rate.like(0.0) },
            Hat { lanes: large & rate.is_finite(), a, b, alpha, mean: rate },
        )
    }

    #[inline(always)]
    fn attempt(&self, generator: &mut Generator<S>) -> (V<S>, Mask<S>) {
        let Self(ladder, hat) = self;
        let (value, again) = ladder.attempt(generator);
        if !hat.lanes.any_true() {
            return (value, again);
        }
        let (k, height) = hat.propose(generator, 0.43);
        let possible = hat.lanes & k.simd_ge(0.0);
        let accepted =
            possible & height.simd_le(poisson_log_mass(possible.select(k, k.like(SMALL_MEAN)), hat.mean));
        (hat.lanes.select(k, value), again | hat.lanes & !accepted)
    }
}

/// Counts the rarer outcome, whose probability is `p`.
#[derive(Clone, Copy)]
pub struct Binomial<S: Simd> {
    n: V<S>,
    p: V<S>,
    flipped: Mask<S>,
    ladder: Ladder<S>,
    hat: Hat<S>,
}

impl<S: Simd> Rejection<S, 2> for Binomial<S> {
    #[inline(always)]
    fn new([n, p]: [V<S>; 2]) -> Self {
        let flipped = p.simd_gt(0.5);
        let p = flipped.select(-p + 1.0, p);
        let valid = p.simd_ge(0.0) & n.simd_ge(0.0) & n.is_finite() & n.simd_eq(n.floor());
        let (mean, odds) = (n * p, p / (-p + 1.0));
        let large = valid & mean.simd_ge(SMALL_MEAN);
        let ladder =
            Ladder { lanes: valid & !large, first: exp(n * log1p(-p)), a: (n + 1.0) * odds, b: odds };
        let mut hat = Hat { lanes: large, a: n, b: n, alpha: n, mean };
        if large.any_true() {
            let sd = (mean * (-p + 1.0)).sqrt();
            hat.b = sd.mul_add(2.53, 1.15);
            hat.a = hat.b.mul_add(0.0248, p.mul_add(0.01, -0.0873));
            hat.alpha = (n.like(5.1) / hat.b + 2.83) * sd * exp(binomial_log_mass((mean + p).floor(), n, p));
        }
        Self { n, p, flipped, ladder, hat }
    }

    #[inline(always)]
    fn attempt(&self, generator: &mut Generator<S>) -> (V<S>, Mask<S>) {
        let &Self { n, p, flipped, ladder, hat } = self;
        let (mut value, mut again) = ladder.attempt(generator);
        if hat.lanes.any_true() {
            let (k, height) = hat.propose(generator, 0.5);
            let possible = k.simd_ge(0.0) & k.simd_le(n);
            let accepted = possible & height.simd_le(binomial_log_mass(possible.select(k, hat.mean), n, p));
            // Beyond this the whole law lies within a few floats of its mean, and the test never passes.
            let spread = hat.mean.simd_lt(1e30);
            value = hat.lanes.select(spread.select(k, hat.mean), value);
            again |= hat.lanes & spread & !accepted;
        }
        (flipped.select(n - value, value), again | value.simd_gt(n))
    }
}

#[inline(always)]
pub fn poisson<S: Simd>(generator: &mut Generator<S>, rate: V<S>) -> V<S> {
    Poisson::new([rate]).draw(generator)
}

#[inline(always)]
pub fn binomial<S: Simd>(generator: &mut Generator<S>, n: V<S>, p: V<S>) -> V<S> {
    Binomial::new([n, p]).draw(generator)
}
