//! The Poisson law: mass `rate^x exp(-rate) / x!`.

use super::shared::counts::count_quantile;
use super::shared::logs::deviance;
use super::shared::masses::{fixed_log_mass, log_peak};
use super::shared::tails::{Tail, count_tail};
use super::shared::{draws, half_line};
use super::{Argument, Domain, Family, Sample, Side};
use crate::expr::Expr;

pub struct Poisson;

impl Family for Poisson {
    fn name(&self) -> &'static str {
        "Poisson"
    }

    fn arguments(&self) -> &'static [Argument] {
        const { &[Argument::new("rate", Domain::NonNegative)] }
    }

    fn is_discrete(&self) -> bool {
        true
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        half_line(args[0])
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        (-deviance(x, args[0], args[0] - x)).plus(log_peak(x))
    }

    fn loglik<'g>(&self, sample: &Sample<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let mean = sample.mean(sample.x);
        sample.sum(fixed_log_mass(sample.x, mean)) - sample.size() * deviance(mean, args[0], args[0] - mean)
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        count_tail(x, args[0], 0.0, Tail::Log(side))
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        count_tail(x, args[0], 0.0, Tail::Plain(side))
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        count_quantile(p, args[0], 0.0, side)
    }

    fn draw<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        draws::poisson(args[0])
    }

    fn start<'g>(&self, sample: &Sample<'g>, _: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        vec![sample.mean(sample.x)]
    }

    fn leave_one_out<'g>(&self, sample: &Sample<'g>, _: &[Expr<'g>], _: &[bool]) -> Option<Vec<Expr<'g>>> {
        Some(vec![sample.mean_of_others()])
    }
}
