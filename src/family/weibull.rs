//! The Weibull law: upper tail `exp(-(x / scale)^shape)`.

use super::shared::logs::{exponential_log_tail, exponential_quantile, exponential_tail, log_ratio};
use super::shared::{extreme_value_start, half_line};
use super::{Argument, Domain, Family, Sample, Side};
use crate::expr::Expr;

/// The greatest `x`, and the logs of the ratios to it.
fn logs<'g>(sample: &Sample<'g>) -> [Expr<'g>; 2] {
    let top = sample.x.greatest();
    [top, log_ratio(sample.x, top)]
}

pub struct Weibull;

impl Family for Weibull {
    fn name(&self) -> &'static str {
        "Weibull"
    }

    fn arguments(&self) -> &'static [Argument] {
        const { &[Argument::new("shape", Domain::Positive), Argument::new("scale", Domain::Positive)] }
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        half_line(args[0])
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let (shape, y) = (args[0], log_ratio(x, args[1]));
        // At 0 with a shape of 1, the power is 1.
        let power = x.equals(0.0).and(shape.equals(1.0)).select(0.0, y) * (shape - 1.0);
        (power - (y * shape).exp()).plus(log_ratio(shape, args[1]))
    }

    fn quick_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let (shape, y) = (args[0], log_ratio(x, args[1]));
        x.graph.terms([y * (shape - 1.0), -(y * shape).exp(), log_ratio(shape, args[1])])
    }

    fn loglik<'g>(&self, sample: &Sample<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        // The one sum that a step must take depends on the shape alone, and its terms are at most 1.
        let (shape, [top, y]) = (args[0], logs(sample));
        let shift = log_ratio(top, args[1]);
        let powers = (sample.mean(y) + shift) * (shape - 1.0);
        sample.size() * (powers + log_ratio(shape, args[1]))
            - sample.sum((y * shape).exp()) * (shift * shape).exp()
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        exponential_log_tail(log_ratio(x, args[1]) * args[0], side)
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        exponential_tail((log_ratio(x, args[1]) * args[0]).exp(), side)
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        (exponential_quantile(p, side).ln() * args[0].recip()).exp() * args[1]
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let [top, y] = logs(sample);
        let [shape, centre] =
            extreme_value_start(sample, y, [given[0], given[1].map(|scale| log_ratio(sample.x, scale))]);
        vec![shape, centre.exp() * top]
    }
}
