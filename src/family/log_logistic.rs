//! The log-logistic law: lower tail `1 / (1 + (x / scale)^-shape)`.

use super::logistic::Logistic;
use super::shared::half_line;
use super::shared::logs::log_ratio;
use super::weibull::Weibull;
use super::{Argument, Family, Sample, Side};
use crate::expr::Expr;

/// The log of the odds of the lower tail, and the arguments of its logistic law.
fn log_odds<'g>(x: Expr<'g>, args: &[Expr<'g>]) -> (Expr<'g>, [Expr<'g>; 2]) {
    (log_ratio(x, args[1]) * args[0], [0.0, 1.0].map(|value| x.number(value)))
}

pub struct LogLogistic;

impl Family for LogLogistic {
    fn name(&self) -> &'static str {
        "LogLogistic"
    }

    fn arguments(&self) -> &'static [Argument] {
        Weibull.arguments()
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        half_line(args[0])
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        // At 0 with a shape of 1, the power is 1.
        let power =
            x.equals(0.0).and(args[0].equals(1.0)).select(0.0, log_ratio(x, args[1])) * (args[0] - 1.0);
        (power + self.log_tail(x, args, Side::Upper) * 2.0).plus(log_ratio(args[0], args[1]))
    }

    fn quick_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let (w, standard) = log_odds(x, args);
        x.graph.terms([Logistic.quick_logpdf(w, &standard), -x.ln(), args[0].ln()])
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let (w, standard) = log_odds(x, args);
        Logistic.log_tail(w, &standard, side)
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let (w, standard) = log_odds(x, args);
        Logistic.tail(w, &standard, side)
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        Logistic.quantile(p, &[p.number(0.0), args[0].recip()], side).exp() * args[1]
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let top = sample.x.greatest();
        let given = [given[1].map(|scale| log_ratio(scale, top)), None];
        let start = Logistic.start(&sample.of(log_ratio(sample.x, top)), &given);
        vec![start[1].recip(), start[0].exp() * top]
    }
}
