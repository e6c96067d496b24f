//! The beta-binomial law: a binomial whose probability is beta, with `a = p size` and `b = (1 - p) size`.
//!
//! Formulas are in `r = 1 / size`, and give the binomial law at `r = 0`. A tail is a sum of masses.

use super::beta::Beta;
use super::negative_binomial::NegativeBinomial;
use super::shared::counts::Counts;
use super::shared::draws;
use super::shared::smooth::smooth;
use super::shared::tails::is_upper;
use super::{Argument, Domain, Family, Sample, Side};
use crate::expr::Expr;
use crate::function;
use crate::math::simd::*;
use crate::math::special::{Real, log1mexp};

/// A sum of masses may stop at so many times one of them: it is then the greater tail, and is not used.
const PLENTY: f64 = 1e30;
/// A probability that may stand for 0 in a division.
const TINY: f64 = 1e-100;

/// The masses above `k`, over that of `k`, or some sum beyond `most`. `q` is `1 - p`.
#[inline(always)]
fn masses_above<R: Real>([p, q, r]: [R; 3], k: V<R::S>, n: V<R::S>, most: f64) -> R {
    let (mut term, mut sum, mut j) = (p.like(1.0), p.like(0.0), k);
    let (mut active, has_one_peak) = (j.simd_ge(0.0) & j.simd_lt(n), q.value().simd_ge(r.value()));
    while active.any_true() {
        let (left, next) = (n - j, j + 1.0);
        let ratio = r.fma(R::constant(j), p) * R::constant(left)
            / (r.fma(R::constant(left - 1.0), q) * R::constant(next));
        term = R::pick(active, term * ratio, term);
        sum = R::pick(active, sum + term, sum);
        // Past the peak, the rest cannot add up to more than so many times this term.
        let is_spent =
            has_one_peak & ratio.value().simd_lt(1.0) & !(term * R::constant(left)).matters_to(sum);
        active &= next.simd_lt(n) & sum.value().simd_lt(most) & !is_spent;
        j = next;
    }
    sum
}

struct Trials<S: Simd> {
    n: V<S>,
    p: V<S>,
    r: V<S>,
}

impl<S: Simd> Counts<S> for Trials<S> {
    #[inline(always)]
    fn top(&self) -> V<S> {
        self.n.min(Domain::BoundedCount.range()[1])
    }

    #[inline(always)]
    fn moments(&self) -> [V<S>; 3] {
        let Self { n, p, r } = *self;
        let [widening, skew] = [r, r * 2.0].map(|r| n.mul_add(r, 1.0) / (r + 1.0));
        [n * p, (n * p * (-p + 1.0) * widening).sqrt(), p.mul_add(-2.0, 1.0) * skew]
    }

    #[inline(always)]
    fn tail(&self, k: V<S>, upper: Mask<S>) -> V<S> {
        let (n, p, q, r) = (self.top(), self.p, -self.p + 1.0, self.r);
        let (above, below) = (
            masses_above([p, q, r], k, n, f64::INFINITY),
            masses_above([q, p, r], n - k, n, f64::INFINITY) + 1.0,
        );
        let odds = above / below;
        (upper.select(odds.inverse(), odds) + 1.0).inverse()
    }
}

smooth!(MASSES_ABOVE, 20.0, |p, q, r; k, n| {
    masses_above([p, q, r], k.value(), n.value().min(Domain::BoundedCount.range()[1]), PLENTY)
});
smooth!(LOG1MEXP, 1.4, |x;| log1mexp(x));
function!(QUANTILE, 300.0, |level, n, p, r, upper| Trials { n, p, r }.quantile(level, upper.simd_ne(0.0)));

pub struct BetaBinomial;

impl Family for BetaBinomial {
    fn name(&self) -> &'static str {
        "BetaBinomial"
    }

    fn arguments(&self) -> &'static [Argument] {
        const {
            &[
                Argument::new("n", Domain::BoundedCount),
                Argument::new("p", Domain::Probability),
                Argument::new("size", Domain::PositiveOrInfinite),
            ]
        }
    }

    fn is_discrete(&self) -> bool {
        true
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        [args[0].number(0.0), args[0]]
    }

    /// Two negative binomial counts, given their total.
    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let (n, p, r) = (args[0], args[1], args[2].recip());
        let part = |k: Expr<'g>, share: Expr<'g>| {
            NegativeBinomial.logpdf(k, &[n * share, (r / share.max(TINY)).recip()])
        };
        x.graph.terms([part(x, p), part(n - x, 1.0 - p), -NegativeBinomial.logpdf(n, &[n, args[2]])])
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let (graph, n, p, q, r) = (x.graph, args[0], args[1], 1.0 - args[1], args[2].recip());
        let above = graph.call(&MASSES_ABOVE, &[p, q, r, x, n]);
        let below = graph.call(&MASSES_ABOVE, &[q, p, r, n - x, n]) + 1.0;
        let is_upper = above.lt(below);
        let smaller = self.logpdf(x, args) + is_upper.select(above, below).ln();
        let greater = graph.call(&LOG1MEXP, &[smaller]);
        if side == Side::Upper {
            is_upper.select(smaller, greater)
        } else {
            is_upper.select(greater, smaller)
        }
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        p.graph.call(&QUANTILE, &[p, args[0], args[1], args[2].recip(), is_upper(side, p)])
    }

    fn draw<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        let shapes = [args[1], 1.0 - args[1]].map(|share| (share * args[2].min(1e100)).max(1e-300));
        draws::binomial(args[0], Beta.draw(&shapes))
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let n = given[0].unwrap_or_else(|| sample.x.greatest());
        let share = (sample.mean(sample.x) / sample.mean(n)).min(1.0);
        let p = given[1].unwrap_or(share);
        // The correlation between trials. The slope of the likelihood in `r` at 0 has its sign.
        let excess = sample.x - n * p;
        let score = excess * (excess - 1.0 + p * 2.0) / (p * (1.0 - p)) - n;
        let correlation = (sample.mean(score) / sample.mean(n * (n - 1.0))).min(0.9);
        vec![n, share, correlation.le(0.0).select(f64::INFINITY, correlation.recip() - 1.0)]
    }
}
