//! Poisson and binomial variates: by inversion at a small mean, and otherwise by Hörmann's (1993)
//! transformed rejection, whose test uses saddle-point masses and so holds at any size.

use super::Generator;
use crate::math::elementary::{exp, log, log1p};
use crate::math::simd::*;
use crate::math::special::{Real, binomial_log_mass, poisson_log_mass};

/// The mean up to which adding masses one by one is faster than rejection.
const SMALL_MEAN: f64 = 50.0;

/// Inverts a law with mass `first` at 0, and masses in the ratio `a / k - b` from `k - 1` to `k`.
#[inline(always)]
fn invert<S: Simd>(generator: &mut Generator<S>, first: V<S>, a: V<S>, b: V<S>, lanes: Mask<S>) -> V<S> {
    let zero = a.like(0.0);
    let (mut value, mut pending) = (a.like(f64::NAN), lanes);
    while pending.any_true() {
        let mut left = pending.select(generator.uniform() - first, zero);
        let (mut mass, mut count) = (pending.select(first, zero), zero);
        for k in 1..200 {
            let short = left.simd_gt(0.0);
            if !short.any_true() {
                break;
            }
            count = short.select(count + 1.0, count);
            mass *= a.mul_add(1.0 / f64::from(k), -b).max(0.0);
            left -= mass;
        }
        value = pending.select(count, value);
        // Rounding can leave the masses' sum short of the uniform number: draw that lane again.
        pending &= left.simd_gt(0.0);
    }
    value
}

/// The hat of a transformed rejection, with Hörmann's names.
struct Hat<S: Simd> {
    a: V<S>,
    b: V<S>,
    alpha: V<S>,
    v_r: V<S>,
    mean: V<S>,
    shift: f64,
}

/// The log of a law's mass, on the scale of its hat; NaN or -inf above its support.
trait Mass<S: Simd> {
    fn log_at(&self, k: V<S>) -> V<S>;
}

struct Poisson<S: Simd>(V<S>);

impl<S: Simd> Mass<S> for Poisson<S> {
    #[inline(always)]
    fn log_at(&self, k: V<S>) -> V<S> {
        poisson_log_mass(k, self.0)
    }
}

struct Binomial<S: Simd> {
    n: V<S>,
    p: V<S>,
}

impl<S: Simd> Mass<S> for Binomial<S> {
    #[inline(always)]
    fn log_at(&self, k: V<S>) -> V<S> {
        let Self { n, p } = *self;
        let value = binomial_log_mass(k, n, p) - binomial_log_mass(((n + 1.0) * p).floor(), n, p);
        k.simd_le(n).select(value, k.like(f64::NEG_INFINITY))
    }
}

impl<S: Simd> Hat<S> {
    #[inline(always)]
    fn draw(&self, generator: &mut Generator<S>, mass: impl Mass<S>, mut pending: Mask<S>) -> V<S> {
        // The whole part of the mean is added last, so that its size does not round the offset.
        let whole = self.mean.floor();
        let centre = self.mean - whole + self.shift;
        let mut value = whole;
        while pending.any_true() {
            let (u, v) = (generator.uniform() - 0.5, generator.uniform());
            let edge = -u.abs() + 0.5;
            let inverse = edge.inverse();
            let k = (self.a * 2.0).mul_add(inverse, self.b).mul_add(u, centre).floor() + whole;
            value = pending.select(k, value);
            pending &= !(edge.simd_ge(0.07) & v.simd_le(self.v_r));
            if pending.any_true() {
                let height = log(v * self.alpha / (self.a * inverse).mul_add(inverse, self.b));
                pending &= !(k.simd_ge(0.0) & height.simd_le(mass.log_at(k)));
            }
        }
        value
    }
}

#[inline(always)]
pub fn poisson<S: Simd>(generator: &mut Generator<S>, rate: V<S>) -> V<S> {
    let small = rate.simd_ge(0.0) & rate.simd_lt(SMALL_MEAN);
    let value = invert(generator, exp(-rate), rate, rate.like(0.0), small);
    let large = rate.simd_ge(SMALL_MEAN) & rate.simd_lt(f64::INFINITY);
    if !large.any_true() {
        return value;
    }
    let b = rate.sqrt().mul_add(2.53, 0.931);
    let hat = Hat {
        a: b.mul_add(0.02483, -0.059),
        b,
        alpha: b.like(1.1328) / (b - 3.4) + 1.1239,
        v_r: b.like(-3.6224) / (b - 2.0) + 0.9277,
        mean: rate,
        shift: 0.43,
    };
    large.select(hat.draw(generator, Poisson(rate), large), value)
}

#[inline(always)]
pub fn binomial<S: Simd>(generator: &mut Generator<S>, n: V<S>, p: V<S>) -> V<S> {
    let flipped = p.simd_gt(0.5);
    let p = flipped.select(-p + 1.0, p);
    let valid = p.simd_ge(0.0) & n.simd_ge(0.0) & n.simd_lt(f64::INFINITY) & n.simd_eq(n.floor());
    let (mean, odds) = (n * p, p / (-p + 1.0));
    let large = valid & mean.simd_ge(SMALL_MEAN);
    let mut value = invert(generator, exp(n * log1p(-p)), (n + 1.0) * odds, odds, valid & !large).min(n);
    value = valid.select(value, n.like(f64::NAN));
    if large.any_true() {
        let sd = (mean * (-p + 1.0)).sqrt();
        let b = sd.mul_add(2.53, 1.15);
        let hat = Hat {
            a: b.mul_add(0.0248, p.mul_add(0.01, -0.0873)),
            b,
            alpha: (b.like(5.1) / b + 2.83) * sd,
            v_r: b.like(-4.2) / b + 0.92,
            mean,
            shift: 0.5,
        };
        value = large.select(hat.draw(generator, Binomial { n, p }, large), value);
    }
    flipped.select(n - value, value)
}
