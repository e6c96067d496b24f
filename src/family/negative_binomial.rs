//! The negative binomial law, with mean `mu` and variance `mu + mu² / size`.
//!
//! Formulas are in `r = 1 / size`, and give Poisson's law at `r = 0`.

use super::shared::counts::count_quantile;
use super::shared::masses::log_peak;
use super::shared::smooth::smooth;
use super::shared::tails::{Tail, count_tail};
use super::shared::{draws, half_line};
use super::{Argument, Domain, Family, Sample, Side};
use crate::expr::Expr;
use crate::math::simd::*;
use crate::math::special::{Point, Real, Shapes, log1p_over, stirling_error};

/// How far the log-mass of `k > 0` at `mu` is below that at `mu = k`.
#[inline(always)]
fn drop<R: Real>(mu: R, r: R, k: R) -> R {
    let a = R::constant(k.value().max(1.0));
    Shapes { a, r, log_peak: a.like(0.0) }.drop_at(&Point::of_odds(mu, a, r))
}

smooth!(STIRLING_ERROR, 0.6, |r;| stirling_error(r));
smooth!(WIDENING, 1.2, |r; k| stirling_error(r / (k * r + 1.0)) - (k * r).ln_1p() * 0.5);
smooth!(DROP, 2.0, |mu, r; k| drop(mu, r, k));
smooth!(DROP_AT_ZERO, 1.2, |mu, r;| log1p_over([mu, mu.like(1.0)], r));

pub struct NegativeBinomial;

impl Family for NegativeBinomial {
    fn name(&self) -> &'static str {
        "NegativeBinomial"
    }

    fn arguments(&self) -> &'static [Argument] {
        const { &[Argument::new("mu", Domain::NonNegative), Argument::new("size", Domain::PositiveOrInfinite)] }
    }

    fn is_discrete(&self) -> bool {
        true
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        half_line(args[0])
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let (graph, mu, r) = (x.graph, args[0], args[1].recip());
        let drop =
            x.select(graph.call(&DROP, &[x.select(mu, 1.0), r, x]), graph.call(&DROP_AT_ZERO, &[mu, r]));
        let widening = graph.call(&WIDENING, &[r, x]) - graph.call(&STIRLING_ERROR, &[r]);
        (widening - drop).plus(log_peak(x))
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        count_tail(x, args[0], args[1].recip(), Tail::Log(side))
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        count_tail(x, args[0], args[1].recip(), Tail::Plain(side))
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        count_quantile(p, args[0], args[1].recip(), side)
    }

    fn draw<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        let size = args[1].min(1e100);
        draws::poisson(draws::gamma(size) * size.recip() * args[0])
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let mean = sample.mean(sample.x);
        let mu = given[0].unwrap_or(mean);
        // The slope of the likelihood in `r` at 0 has the sign of this.
        let extra = sample.mean((sample.x - mu).square()) - mean;
        vec![mean, extra.le(0.0).select(f64::INFINITY, sample.mean(mu.square()) / extra)]
    }
}
