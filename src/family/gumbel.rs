//! The Gumbel law of maxima: lower tail `exp(-exp(-z))`, with `z = (x - loc) / scale`.

use super::shared::logs::{exponential_log_tail, exponential_quantile, exponential_tail};
use super::shared::{LOCATION_SCALE, extreme_value_start};
use super::{Argument, Family, Sample, Side};
use crate::expr::Expr;

/// `-z`, whose exponential has the unit exponential law.
fn reflected<'g>(x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
    args[0].standardize(x, args[1])
}

pub struct Gumbel;

impl Family for Gumbel {
    fn name(&self) -> &'static str {
        "Gumbel"
    }

    fn arguments(&self) -> &'static [Argument] {
        LOCATION_SCALE
    }

    fn locations(&self) -> &'static [usize] {
        &[0]
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let w = reflected(x, args).min(1000.0);
        (w - w.exp()).plus(-args[1].ln())
    }

    fn quick_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let w = reflected(x, args);
        x.graph.terms([w, -w.exp(), -args[1].ln()])
    }

    fn loglik<'g>(&self, sample: &Sample<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        // The one sum that a step must take depends on the scale alone, and its terms are at most 1.
        let least = sample.x.least();
        let (offset, shift, slope) = (sample.x - least, reflected(least, args), -args[1].recip());
        sample.size() * (sample.mean(offset) * slope + shift - args[1].ln())
            - sample.sum((offset * slope).exp()) * shift.exp()
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        exponential_log_tail(reflected(x, args), side.opposite())
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        exponential_tail(reflected(x, args).exp(), side.opposite())
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        exponential_quantile(p, side.opposite()).ln() * -args[1] + args[0]
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let (x, least) = (sample.x, sample.x.least());
        let [k, centre] =
            extreme_value_start(sample, least - x, [given[1].map(Expr::recip), given[0].map(|loc| loc - x)]);
        vec![least - centre, k.recip()]
    }
}
