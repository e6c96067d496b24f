//! The inverse Gaussian law, of mean `mu` and variance `mu³ / shape`.
//!
//! With `h = √(shape / x)` and `a = h (x - mu) / mu`, the density is `φ(a) h / x`. In Mills' ratio `M`, the
//! lower tail is `φ(a) (M(-a) + M(a + 2h))` and the upper is `φ(a) (M(a) - M(a + 2h))`.

use super::shared::invert::Invertible;
use super::shared::smooth::smooth;
use super::shared::tails::is_upper;
use super::shared::{beyond_rounding, half_line};
use super::{Argument, Domain, Family, Sample, Side};
use crate::expr::Expr;
use crate::function;
use crate::math::elementary::{exp, expm1};
use crate::math::simd::*;
use crate::math::special::{HALF_LOG_TAU, Real, log1mexp, mills_ratio};

/// Two ratios that lie closer than this, relative to their middle or to 1, are subtracted by a series.
const CLOSE: f64 = 1e-3;
/// From this `a` on, they are subtracted by their asymptotic series.
const FAR: f64 = 100.0;

/// The log of `M(a) - M(a + 2h)`, given both, where they cancel.
#[inline(always)]
fn log_difference<R: Real>(a: R, h: R, is_close: Mask<R::S>) -> R {
    let (middle, p, q) = (a + h, a.inverse(), (a + h * 2.0).inverse());
    let ratio = mills_ratio(middle);
    let first = middle * ratio - 1.0;
    let third = first * 2.0 + middle * (ratio + middle * first);
    let near = (-(first + third * h * h * (1.0 / 6.0))).ln();
    let (sum, product) = (p * p + q * q, p * q);
    let far =
        (-(sum + product) + (sum * (sum + product) - product * product) * 3.0).ln_1p() + p.ln() + q.ln();
    (h * 2.0).ln() + R::pick(is_close & a.value().simd_lt(FAR), near, far)
}

#[inline(always)]
fn log_tail<R: Real>(a: R, h: R, upper: Mask<R::S>) -> R {
    crate::compact!(R::S, {
        let is_close = h.value().simd_lt((a + h).value().max(1.0) * CLOSE);
        let (is_above, cancels) = (a.value().simd_ge(0.0), is_close | a.value().simd_ge(FAR));
        let (own, mirrored) = (mills_ratio(R::pick(is_above, a, -a)), mills_ratio(a + h * 2.0));
        let mut log = (own + R::pick(is_above, -mirrored, mirrored)).ln();
        if cancels.any_true() {
            log = R::pick(cancels, log_difference(a, h, is_close), log);
        }
        let smaller = a * a * -0.5 - HALF_LOG_TAU + log;
        R::pick((is_above | cancels) ^ upper, log1mexp(smaller), smaller)
    })
}

/// The law of `log(x / mu)`, given `√(shape / mu)`.
struct Logarithm<S: Simd>(V<S>);

impl<S: Simd> Invertible<S> for Logarithm<S> {
    #[inline(always)]
    fn logs(&self, t: V<S>, upper: Mask<S>) -> [V<S>; 2] {
        let h = self.0 * exp(t * -0.5);
        let a = h * expm1(t);
        [a * a * -0.5 - HALF_LOG_TAU + h.ln(), log_tail(a, h, upper)]
    }

    /// Where `a` is `z`.
    #[inline(always)]
    fn guess(&self, z: V<S>, upper: Mask<S>) -> V<S> {
        let half = z / self.0 * 0.5;
        let size = (half + half * half / (half.mul_add(half, 1.0).sqrt() + 1.0)).ln_1p() * 2.0;
        upper.select(size, -size)
    }

    #[inline(always)]
    fn reach(&self, t: V<S>) -> V<S> {
        t.like(4.0)
    }
}

smooth!(LOG_TAIL, 4.0, |a, h; upper| log_tail(a, h, upper.value().simd_ne(0.0)));
function!(LOG_QUANTILE, 25.0, |p, root, upper| Logarithm(root).quantile(p, upper.simd_ne(0.0)));

/// `a` and `h`.
fn standardised<'g>(x: Expr<'g>, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
    let h = args[1].sqrt() / x.sqrt();
    [x.standardize(args[0], args[0]) * h, h]
}

/// The mean of `(x - mu)² / (x mu)`.
fn scatter<'g>(sample: &Sample<'g>, mu: Expr<'g>) -> Expr<'g> {
    sample.mean(sample.x.standardize(mu, mu).square() * mu / sample.x)
}

pub struct InverseGaussian;

impl Family for InverseGaussian {
    fn name(&self) -> &'static str {
        "InverseGaussian"
    }

    fn arguments(&self) -> &'static [Argument] {
        const { &[Argument::new("mu", Domain::Positive), Argument::new("shape", Domain::Positive)] }
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        half_line(args[0])
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let t = x.standardize(args[0], args[0]);
        let terms =
            [t / x * t * (args[1] * -0.5), x.select(x, 1.0).ln() * -1.5, args[1].ln() * 0.5 - HALF_LOG_TAU];
        x.graph.terms(terms)
    }

    fn loglik<'g>(&self, sample: &Sample<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        // The centre is the mean only to rounding, so the cross term stays.
        let (x, mu, centre) = (sample.x, args[0], sample.mean(sample.x));
        let t = centre.standardize(mu, mu);
        let cross = sample.mean(x.standardize(centre, centre)) * t * (t + 2.0);
        let squares = (scatter(sample, centre) + t.square() + cross) * (args[1] / centre);
        sample.size() * ((args[1].ln() - squares) * 0.5 - HALF_LOG_TAU) - sample.sum(x.ln()) * 1.5
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let [a, h] = standardised(x, args);
        x.graph.call(&LOG_TAIL, &[a, h, is_upper(side, x)])
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        p.graph.call(&LOG_QUANTILE, &[p, (args[1] / args[0]).sqrt(), is_upper(side, p)]).exp() * args[0]
    }

    /// `a²` is chi-squared, and one of its two roots is chosen (Michael, Schucany and Haas 1976).
    fn draw<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        let graph = args[0].graph;
        let w = graph.normal().square() * (args[0] / args[1] * 0.5);
        let ratio = (w * (w + 2.0)).sqrt() + w + 1.0;
        (graph.uniform() * (ratio + 1.0)).lt(1.0).select(ratio, ratio.recip()) * args[0]
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let mean = sample.mean(sample.x);
        let mu = given[0].unwrap_or(mean);
        vec![mean, sample.mean(mu) / beyond_rounding(scatter(sample, mu))]
    }
}
