//! Quantiles of the laws of counts, by a search on their tails.

use super::tails::is_upper;
use crate::expr::{Expr, Operand};
use crate::family::Side;
use crate::function;
use crate::math::simd::*;
use crate::math::special::{Point, Real, Shapes, ndtri};

/// A tail this close to a level counts as reaching it, so that rounding does not break an exact tie.
const TIE: f64 = 1e-13;

/// A law of counts in each lane.
pub trait Counts<S: Simd> {
    /// The greatest count.
    fn top(&self) -> V<S>;
    /// The mean, the standard deviation, and the third central moment over the second.
    fn moments(&self) -> [V<S>; 3];
    /// `P(K > k)` where `upper` holds, and elsewhere `P(K <= k)`.
    fn tail(&self, k: V<S>, upper: Mask<S>) -> V<S>;

    /// Gallops from the Cornish-Fisher approximation, and then bisects.
    #[inline(always)]
    fn quantile(&self, p: V<S>, upper: Mask<S>) -> V<S> {
        // The smaller tail is compared.
        let flipped = p.simd_gt(0.5);
        let (upper, level) = (upper ^ flipped, flipped.select(-p + 1.0, p));
        let ([mean, sd, skew], z) = (self.moments(), ndtri(level));
        // A level near 1 may be a rounded cdf. That is allowed for where the masses dwarf the rounding.
        let rounded = flipped & level.simd_gt((sd + skew.abs() + 1.0) * 1e-14);
        let slack = level * TIE + rounded.select(p.like(f64::EPSILON / 4.0), p.like(0.0));
        let guess = mean + sd * upper.select(-z, z) + skew * z.mul_add(z, -1.0) * (1.0 / 6.0);
        let (mut short, mut enough) = (p.like(-1.0), self.top());
        let mut k = (guess + 0.5).floor().min_precise((enough - 1.0).min(f64::MAX)).max(0.0);
        let mut step = (k * f64::EPSILON).ceil().max(1.0);
        let mut active = level.simd_gt(0.0) & enough.simd_gt(0.0) & sd.simd_ge(0.0);
        while active.any_true() {
            let tail = self.tail(k, upper);
            let reached = upper & tail.simd_le(level + slack) | !upper & tail.simd_ge(level - slack);
            (short, enough) = ((active & !reached).select(k, short), (active & reached).select(k, enough));
            let next = reached.select(k - step, k + step);
            let middle = short.mul_add(0.5, enough * 0.5).floor();
            let next = (next.simd_gt(short) & next.simd_lt(enough)).select(next, middle);
            active &= next.simd_gt(short) & next.simd_lt(enough);
            (k, step) = (active.select(next, k), step * 2.0);
        }
        enough
    }
}

struct NegativeBinomial<S: Simd> {
    mean: V<S>,
    r: V<S>,
}

impl<S: Simd> Counts<S> for NegativeBinomial<S> {
    #[inline(always)]
    fn top(&self) -> V<S> {
        self.r.like(f64::INFINITY)
    }

    #[inline(always)]
    fn moments(&self) -> [V<S>; 3] {
        let extra = self.mean * self.r;
        [self.mean, self.mean.sqrt() * (extra + 1.0).sqrt(), extra.mul_add(2.0, 1.0)]
    }

    #[inline(always)]
    fn tail(&self, k: V<S>, upper: Mask<S>) -> V<S> {
        Shapes::new(k + 1.0, self.r).tails(&Point::of_odds(self.mean, k + 1.0, self.r)).probability(!upper)
    }
}

struct Binomial<S: Simd> {
    n: V<S>,
    p: V<S>,
}

impl<S: Simd> Counts<S> for Binomial<S> {
    #[inline(always)]
    fn top(&self) -> V<S> {
        self.n
    }

    #[inline(always)]
    fn moments(&self) -> [V<S>; 3] {
        let mean = self.n * self.p;
        [mean, (mean * (-self.p + 1.0)).sqrt(), self.p.mul_add(-2.0, 1.0)]
    }

    #[inline(always)]
    fn tail(&self, k: V<S>, upper: Mask<S>) -> V<S> {
        let (a, b) = (k + 1.0, self.n - k);
        Shapes::new(a, b.inverse()).tails(&Point::of_share(self.p, a, b)).probability(!upper)
    }
}

function!(COUNT_QUANTILE, 100.0, |p, mean, r, upper| NegativeBinomial { mean, r }
    .quantile(p, upper.simd_ne(0.0)));
function!(BINOMIAL_QUANTILE, 100.0, |level, n, p, upper| Binomial { n, p }
    .quantile(level, upper.simd_ne(0.0)));

/// A quantile of the negative binomial law of size `1 / r`, which at `r = 0` is Poisson's.
pub fn count_quantile<'g>(p: Expr<'g>, mean: Expr<'g>, r: impl Operand<'g>, side: Side) -> Expr<'g> {
    p.graph.call(&COUNT_QUANTILE, &[p, mean, r.on(p.graph), is_upper(side, p)])
}

pub fn binomial_quantile<'g>(level: Expr<'g>, n: Expr<'g>, p: Expr<'g>, side: Side) -> Expr<'g> {
    p.graph.call(&BINOMIAL_QUANTILE, &[level, n, p, is_upper(side, p)])
}
