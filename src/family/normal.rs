//! The normal law: density `exp(-z²/2) / (sigma √(2π))`, with `z = (x - mu) / sigma`.

use super::{Argument, Domain, Family, Measurement, Sample, Side};
use crate::expr::Expr;
use crate::function;
use crate::math::special::{HALF_LOG_TAU, log_ndtr, ndtr, ndtri, normal_hazard};

fn standard_logpdf(z: Expr) -> Expr {
    (z.square() * -0.5).plus(-HALF_LOG_TAU)
}

function!(HAZARD, 1.5, |z| normal_hazard(z));
function!(CDF, 1.0, |z| ndtr(z), |_| [standard_logpdf(z).exp()], [-z * standard_logpdf(z).exp()]);
function!(LOG_CDF, 1.5, |z| log_ndtr(z), |_| [hazard(z)], [-hazard(z) * (hazard(z) + z)]);
function!(QUANTILE, 1.5, |p| ndtri(p));

fn hazard(z: Expr) -> Expr {
    z.graph.call(&HAZARD, &[z])
}

pub fn normal_cdf(z: Expr) -> Expr {
    z.graph.call(&CDF, &[z])
}

pub fn normal_log_cdf(z: Expr) -> Expr {
    z.graph.call(&LOG_CDF, &[z])
}

pub fn normal_quantile(p: Expr) -> Expr {
    p.graph.call(&QUANTILE, &[p])
}

pub struct Normal;

impl Family for Normal {
    fn name(&self) -> &'static str {
        "Normal"
    }

    fn arguments(&self) -> &'static [Argument] {
        const { &[Argument::new("mu", Domain::Real), Argument::new("sigma", Domain::Positive)] }
    }

    fn measurement(&self) -> Option<Measurement> {
        Some(Measurement::Value)
    }

    fn locations(&self) -> &'static [usize] {
        &[0]
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        standard_logpdf(x.standardize(args[0], args[1])).plus(-args[1].ln())
    }

    fn loglik<'g>(&self, sample: &Sample<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let (mu, sigma) = (args[0], args[1]);
        // The centre is the mean only to rounding, so the cross term stays.
        let centre = sample.mean(sample.x);
        let offset = sample.x - centre;
        let cross = sample.sum(offset) / sigma * centre.standardize(mu, sigma);
        let scatter = (sample.sum(offset.square()).sqrt() / sigma).square();
        sample.size() * self.logpdf(centre, args) - cross - scatter * 0.5
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        normal_log_cdf(side.mirror(x.standardize(args[0], args[1])))
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        normal_cdf(side.mirror(x.standardize(args[0], args[1])))
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        normal_quantile(p) * side.mirror(args[1]) + args[0]
    }

    fn draw<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        args[0].plus_normal(args[1])
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let mean = sample.mean(sample.x);
        vec![mean, sample.mean((sample.x - given[0].unwrap_or(mean)).square()).sqrt()]
    }

    fn leave_one_out<'g>(
        &self,
        sample: &Sample<'g>,
        args: &[Expr<'g>],
        fitted: &[bool],
    ) -> Option<Vec<Expr<'g>>> {
        let (n, z) = (sample.size(), sample.x.standardize(args[0], args[1]));
        // A fitted mean moves away from the row, which takes that much more of the scatter with it.
        let (mu, share) = match fitted[0] {
            true => (args[0] - (sample.x - args[0]) / (n - 1.0), z.square() * (n / (n - 1.0))),
            false => (args[0], z.square()),
        };
        let shrinkage = sample.mean_without_row(share, n.number(1.0)).sqrt();
        Some(vec![mu, if fitted[1] { args[1] * shrinkage } else { args[1] }])
    }
}
