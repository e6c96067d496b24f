//! Quantiles of the beta and gamma laws.

use super::{Point, Real, Shapes, ndtri};
use crate::math::elementary::{exp, log, log1p};
use crate::math::simd::*;

/// The search keeps `u` between this and its inverse. Beyond them the tails are exact powers of `u`.
const SMALLEST: f64 = 1e-280;

/// The quantile `u exp(stretch)`, which may be beyond the range of floats while its root is not.
pub struct Quantile<S: Simd> {
    u: V<S>,
    stretch: V<S>,
}

impl<S: Simd> Quantile<S> {
    #[inline(always)]
    pub fn odds(&self) -> V<S> {
        self.u * exp(self.stretch)
    }

    #[inline(always)]
    pub fn root_of_odds(&self) -> V<S> {
        self.u.sqrt() * exp(self.stretch * 0.5)
    }

    /// As a point `x` of the beta law with `1 / b = r`.
    #[inline(always)]
    pub fn share(&self, r: V<S>) -> V<S> {
        let odds = self.odds() * r;
        odds.simd_gt(1e20).select(r.like(1.0), odds / (odds + 1.0))
    }
}

impl<S: Simd> Shapes<V<S>> {
    /// Paulson's (1942) cube-root approximation, or else one of the two power laws that bound the tails.
    #[inline(always)]
    fn first_guess(&self, p: V<S>, upper: Mask<S>, [log_below, log_above]: [V<S>; 2]) -> V<S> {
        let &Self { a, r, log_peak } = self;
        let ar = a * r;
        let spread = ar + 1.0;
        let growth = ar.simd_gt(0.0).select(log1p(ar) / ar, a.like(1.0));
        let least = a / spread * exp((log_below + log(a) - log_peak) / a - growth);
        let power = log_peak + a * log1p(ar.inverse()) + log(r) - log_above;
        let most = r.simd_gt(0.0).select(spread / r * exp(r * power), a.like(f64::INFINITY));

        let z = ndtri(p);
        let z = upper.select(-z, z);
        let (var_a, var_b) = ((a * 9.0).inverse(), r * (1.0 / 9.0));
        let (mean_a, mean_b) = (-var_a + 1.0, -var_b + 1.0);
        let lead = mean_b * mean_b - var_b * z * z;
        let root = (mean_a * mean_b + z * (var_a * lead + var_b * mean_a * mean_a).sqrt()) / lead;
        let guess = (lead.simd_gt(0.0) & root.simd_gt(0.0)).select(a * root * root * root, a + 1.0);

        let low = guess.simd_lt(least) | (least * spread).simd_lt((a + 1.0) * 0.1);
        let high = guess.simd_gt(most) | spread.simd_lt(most * r * (r + 1.0) * 0.1) & r.simd_gt(0.0);
        low.select(least, high.select(most, guess))
    }

    /// The point with probability `p` below it, or above it where `upper`.
    #[inline(never)]
    pub fn quantile(&self, p: V<S>, upper: Mask<S>) -> Quantile<S> {
        p.simd.vectorize(
            #[inline(always)]
            || self.search(p, upper),
        )
    }

    /// The log of a tail is concave in `log u`. Each step solves the exponential curve that matches its
    /// first two derivatives, which suits both power and exponential tails, and corrects for the third.
    #[inline(always)]
    fn search(&self, p: V<S>, upper: Mask<S>) -> Quantile<S> {
        let (upper, p) = (upper ^ p.simd_gt(0.5), p.simd_gt(0.5).select(-p + 1.0, p));
        let (log_p, log_rest) = (log(p), log1p(-p));
        let targets = [upper.select(log_rest, log_p), upper.select(log_p, log_rest)];
        let mut active = p.simd_gt(0.0);
        let mut u = self.first_guess(p, upper, targets).max_precise(SMALLEST).min(1.0 / SMALLEST);
        let mut stretch = upper.select(-log_p, log_p);
        let (mut below, mut above) = (p.like(0.0), p.like(f64::INFINITY));
        for _ in 0..100 {
            // At either limit, one step along that side's power law is exact.
            let upper = u.simd_ge(1.0 / SMALLEST) | upper & u.simd_gt(SMALLEST);
            let (target, sign) =
                (upper.select(targets[1], targets[0]), upper.select(p.like(-1.0), p.like(1.0)));
            let point = Point::of_odds(u, self.a, self.r);
            let (log_tail, hazard) = self.tails(&point).log_and_hazard(upper);
            let miss = (target - log_tail) * sign;
            let newton = miss / hazard;
            let curving = -(point.excess + hazard * sign);
            let bend = (curving * newton).max_precise(-0.99).min(1e300);
            let step = newton * bend.abs().simd_gt(1e-20).select(log1p(bend) / bend, p.like(1.0));
            let third =
                (point.bx * point.y * self.a.mul_add(self.r, 1.0) + hazard * sign * curving) * step * step;
            let step = third.abs().simd_lt(1.0).select((third * (1.0 / 6.0)).mul_add(step, step), step);
            let rise = miss.simd_gt(0.0);
            let beyond = rise & u.simd_ge(1.0 / SMALLEST) | !rise & u.simd_le(SMALLEST);
            let close = (bend.abs() + miss.abs() + step.abs()).simd_lt(2e-3);
            stretch = active.select(beyond.select(newton, step), stretch);
            active &= !(close | beyond | step.abs().simd_lt(2.0 * f64::EPSILON) | miss.is_nan());
            if !active.any_true() {
                break;
            }
            (below, above) = (rise.select(u, below), rise.select(above, u));
            let next = (u * exp(step)).max_precise(SMALLEST).min(1.0 / SMALLEST);
            let middle = below.max(SMALLEST).sqrt() * above.min(1.0 / SMALLEST).sqrt();
            u = active.select((next.simd_gt(below) & next.simd_lt(above)).select(next, middle), u);
        }
        Quantile { u, stretch }
    }
}
