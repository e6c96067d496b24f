//! The chi-squared law: the gamma law of shape `df / 2` and rate ½.

use super::exponential::Pace;
use super::gamma::Gamma;
use super::{Argument, Domain, Family, Sample, Side};
use crate::expr::Expr;

const GAMMA: Gamma = Gamma(Pace::Rate);

fn as_gamma<'g>(args: &[Expr<'g>]) -> [Expr<'g>; 2] {
    [args[0] * 0.5, args[0].number(0.5)]
}

pub struct ChiSquared;

impl Family for ChiSquared {
    fn name(&self) -> &'static str {
        "ChiSquared"
    }

    fn arguments(&self) -> &'static [Argument] {
        const { &[Argument::new("df", Domain::Positive)] }
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        GAMMA.support(args)
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        GAMMA.logpdf(x, &as_gamma(args))
    }

    fn quick_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        GAMMA.quick_logpdf(x, &as_gamma(args))
    }

    fn loglik<'g>(&self, sample: &Sample<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        GAMMA.loglik(sample, &as_gamma(args))
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        GAMMA.log_tail(x, &as_gamma(args), side)
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        GAMMA.tail(x, &as_gamma(args), side)
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        GAMMA.quantile(p, &as_gamma(args), side)
    }

    fn draw<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        GAMMA.draw(&as_gamma(args))
    }

    fn start<'g>(&self, sample: &Sample<'g>, _: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        vec![GAMMA.start(sample, &[None, Some(sample.x.number(0.5))])[0] * 2.0]
    }
}
