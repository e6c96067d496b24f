//! The binomial law: mass `C(n, x) p^x (1 - p)^(n - x)`.

use super::shared::counts::binomial_quantile;
use super::shared::draws;
use super::shared::logs::{deviance, product_less};
use super::shared::masses::{fixed_log_mass, log_peak};
use super::shared::tails::{Tail, beta_tail};
use super::{Argument, Domain, Family, Sample, Side};
use crate::expr::Expr;

/// The log of the mass of `k` at `p` over its mass at `k / n`.
fn log_kernel<'g>(k: Expr<'g>, n: Expr<'g>, p: Expr<'g>) -> Expr<'g> {
    let excess = product_less(n, p, k);
    -(deviance(k, n * p, excess) + deviance(n - k, n * (1.0 - p), -excess))
}

pub struct Binomial;

impl Family for Binomial {
    fn name(&self) -> &'static str {
        "Binomial"
    }

    fn arguments(&self) -> &'static [Argument] {
        const { &[Argument::new("n", Domain::Count), Argument::new("p", Domain::Probability)] }
    }

    fn is_discrete(&self) -> bool {
        true
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        [args[0].number(0.0), args[0]]
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let n = args[0];
        log_kernel(x, n, args[1]).plus(log_peak(x) + (log_peak(n - x) - log_peak(n)))
    }

    fn loglik<'g>(&self, sample: &Sample<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let (n, mean) = (args[0], sample.mean(sample.x));
        // Two Poisson counts, given their total.
        let pair = fixed_log_mass(sample.x, mean).plus(fixed_log_mass(n - sample.x, n - mean));
        sample.sum(pair) + sample.size() * (log_kernel(mean, n, args[1]) - log_peak(n))
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        beta_tail(args[1], x + 1.0, args[0] - x, Tail::Log(side.opposite()))
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        beta_tail(args[1], x + 1.0, args[0] - x, Tail::Plain(side.opposite()))
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        binomial_quantile(p, args[0], args[1], side)
    }

    fn draw<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        draws::binomial(args[0], args[1])
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let n = given[0].unwrap_or_else(|| sample.x.greatest());
        vec![n, (sample.mean(sample.x) / sample.mean(n)).min(1.0)]
    }

    fn leave_one_out<'g>(&self, sample: &Sample<'g>, args: &[Expr<'g>], _: &[bool]) -> Option<Vec<Expr<'g>>> {
        Some(vec![args[0], (sample.mean_of_others() / args[0]).min(1.0)])
    }
}
