//! The log-normal law: `log x` is normal with mean `mu` and standard deviation `sigma`.

use std::f64::consts::{LN_2, LOG2_E};

use super::shared::half_line;
use super::shared::logs::{log_ratio, product_less};
use super::{Argument, Family, Measurement, Normal, Sample, Side};
use crate::expr::Expr;
use crate::function;
use crate::math::simd::*;

/// ln 2 less its nearest float.
const LN_2_LOW: f64 = 2.3190468138462996e-17;

// Adding 2^52 leaves a whole number in the low bits.
function!(POWER_OF_TWO, 0.05, |j| from_bits(bits_of(j + (4503599627370496.0 + 1023.0)) << 52u32));

/// `log x` and the normal law's arguments, measured from the power of two nearest the median: a small
/// `sigma` would magnify the rounding of a large logarithm.
fn recentred<'g>(x: Expr<'g>, args: &[Expr<'g>]) -> (Expr<'g>, [Expr<'g>; 2]) {
    let j = (args[0] * LOG2_E + 0.5).floor().max(-1000.0).min(1000.0);
    let mu = args[0] - args[0].frozen() - (product_less(j, LN_2, args[0]) + j * LN_2_LOW);
    (log_ratio(x, x.graph.call(&POWER_OF_TWO, &[j])), [mu, args[1]])
}

/// The mean of `x`, and the logs of the ratios to it.
fn log_sample<'g>(sample: &Sample<'g>) -> (Expr<'g>, Sample<'g>) {
    let mean = sample.mean(sample.x);
    (mean, sample.of(log_ratio(sample.x, mean)))
}

pub struct LogNormal;

impl Family for LogNormal {
    fn name(&self) -> &'static str {
        "LogNormal"
    }

    fn arguments(&self) -> &'static [Argument] {
        Normal.arguments()
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        half_line(args[0])
    }

    fn measurement(&self) -> Option<Measurement> {
        Some(Measurement::Logarithm)
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let (y, normal) = recentred(x, args);
        Normal.logpdf(y, &normal).plus(-x.select(x, 1.0).ln())
    }

    fn quick_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        Normal.logpdf(x.ln(), args).plus(-x.ln())
    }

    fn loglik<'g>(&self, sample: &Sample<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let (mean, logs) = log_sample(sample);
        Normal.loglik(&logs, &[args[0] - mean.ln(), args[1]]) - (logs.sum(logs.x) + logs.size() * mean.ln())
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let (y, normal) = recentred(x, args);
        Normal.log_tail(y, &normal, side)
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let (y, normal) = recentred(x, args);
        Normal.tail(y, &normal, side)
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        Normal.quantile(p, args, side).exp()
    }

    fn draw<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        Normal.draw(args).exp()
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let (mean, logs) = log_sample(sample);
        let start = Normal.start(&logs, &[given[0].map(|mu| mu - mean.ln()), None]);
        vec![start[0] + mean.ln(), start[1]]
    }

    fn leave_one_out<'g>(
        &self,
        sample: &Sample<'g>,
        args: &[Expr<'g>],
        fitted: &[bool],
    ) -> Option<Vec<Expr<'g>>> {
        Normal.leave_one_out(&sample.of(sample.x.ln()), args, fitted)
    }
}
