//! The exponential law: density `rate exp(-rate x)`.

use super::shared::half_line;
use super::shared::logs::{exponential_quantile, exponential_tail};
use super::shared::smooth::smooth;
use super::{Argument, Domain, Family, Sample, Side};
use crate::expr::Expr;
use crate::math::special::log1mexp;

smooth!(LOG1MEXP, 1.4, |x;| log1mexp(x));

/// Whether an argument is a rate or its reciprocal, a scale.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    Rate,
    Scale,
}

impl Pace {
    /// The rate that the argument stands for, and also the argument that stands for a rate.
    pub fn rate(self, argument: Expr) -> Expr {
        if self == Self::Rate { argument } else { argument.recip() }
    }

    pub fn scale(self, argument: Expr) -> Expr {
        if self == Self::Scale { argument } else { argument.recip() }
    }
}

pub struct Exponential(pub Pace);

impl Family for Exponential {
    fn name(&self) -> &'static str {
        if self.0 == Pace::Rate { "Exponential" } else { "Exponential/scale" }
    }

    fn arguments(&self) -> &'static [Argument] {
        match self.0 {
            Pace::Rate => const { &[Argument::new("rate", Domain::Positive)] },
            Pace::Scale => const { &[Argument::new("scale", Domain::Positive)] },
        }
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        half_line(args[0])
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let rate = self.0.rate(args[0]);
        (x * -rate).plus(rate.ln())
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let log_survival = x * -self.0.rate(args[0]);
        if side == Side::Upper { log_survival } else { x.graph.call(&LOG1MEXP, &[log_survival]) }
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        exponential_tail(x * self.0.rate(args[0]), side)
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        exponential_quantile(p, side) * self.0.scale(args[0])
    }

    fn start<'g>(&self, sample: &Sample<'g>, _: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        vec![self.0.scale(sample.mean(sample.x))]
    }

    fn leave_one_out<'g>(&self, sample: &Sample<'g>, args: &[Expr<'g>], _: &[bool]) -> Option<Vec<Expr<'g>>> {
        Some(vec![self.0.scale(sample.mean_without_row(sample.x, self.0.scale(args[0])))])
    }
}
