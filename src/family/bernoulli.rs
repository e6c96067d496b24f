//! The Bernoulli law: 1 with probability `p`, and else 0.

use super::{Argument, Domain, Family, Sample, Side};
use crate::expr::Expr;

pub struct Bernoulli;

impl Family for Bernoulli {
    fn name(&self) -> &'static str {
        "Bernoulli"
    }

    fn arguments(&self) -> &'static [Argument] {
        const { &[Argument::new("p", Domain::Probability)] }
    }

    fn is_discrete(&self) -> bool {
        true
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        [0.0, 1.0].map(|end| args[0].number(end))
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let p = args[0];
        if p.varies() {
            // Each logarithm sees only its own rows, since `p` may round to 0 or 1 on the others.
            x.select(p, 1.0).ln().plus(x.select(0.0, -p).ln_1p())
        } else {
            x.select(p.ln(), (-p).ln_1p())
        }
    }

    fn loglik<'g>(&self, sample: &Sample<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let (p, ones) = (args[0], sample.sum(sample.x));
        let zeros = sample.sum(1.0 - sample.x);
        ones * ones.select(p, 1.0).ln() + zeros * zeros.select(-p, 0.0).ln_1p()
    }

    fn log_tail<'g>(&self, _: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        if side == Side::Upper { args[0].ln() } else { (-args[0]).ln_1p() }
    }

    fn tail<'g>(&self, _: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        if side == Side::Upper { args[0] } else { 1.0 - args[0] }
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        if side == Side::Upper { p.lt(args[0]) } else { (1.0 - args[0]).lt(p) }
    }

    fn start<'g>(&self, sample: &Sample<'g>, _: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        vec![sample.mean(sample.x)]
    }

    fn leave_one_out<'g>(&self, sample: &Sample<'g>, _: &[Expr<'g>], _: &[bool]) -> Option<Vec<Expr<'g>>> {
        Some(vec![sample.mean_of_others()])
    }
}
