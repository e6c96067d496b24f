//! The uniform law: density `1 / (high - low)` between the two.

use super::logistic::Logistic;
use super::{Argument, Domain, End, Family, Measurement, OrderStatistic, Ranked, Sample, Side, Smoothing};
use crate::expr::Expr;

pub struct Uniform;

impl Family for Uniform {
    fn name(&self) -> &'static str {
        "Uniform"
    }

    fn arguments(&self) -> &'static [Argument] {
        const { &[Argument::new("low", Domain::Real), Argument::new("high", Domain::Real)] }
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        [args[0], args[1]]
    }

    fn measurement(&self) -> Option<Measurement> {
        Some(Measurement::Value)
    }

    fn locations(&self) -> &'static [usize] {
        &[0, 1]
    }

    fn logpdf<'g>(&self, _: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        -(args[1] - args[0]).ln()
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let (below, above) = (x - args[0], args[1] - x);
        -(if side == Side::Lower { above / below } else { below / above }).ln_1p()
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        (if side == Side::Lower { x - args[0] } else { args[1] - x }) / (args[1] - args[0])
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        // From the nearer end, which keeps the digits there and the result inside.
        let [near, far] = if side == Side::Lower { [args[0], args[1]] } else { [args[1], args[0]] };
        p.le(0.5).select(p * (far - near) + near, (1.0 - p) * (near - far) + far)
    }

    fn draw<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        args[0].plus_uniform(args[1] - args[0])
    }

    fn start<'g>(&self, sample: &Sample<'g>, _: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let (least, greatest) = (sample.x.least(), sample.x.greatest());
        let margin = (greatest - least) * 0.1;
        vec![least - margin, greatest + margin]
    }

    fn leave_one_out<'g>(
        &self,
        sample: &Sample<'g>,
        args: &[Expr<'g>],
        fitted: &[bool],
    ) -> Option<Vec<Expr<'g>>> {
        // An end moves in to the next value if the row alone held it out.
        let end = |k: usize| {
            let is_end = sample.x.equals(args[k]);
            let is_alone = is_end.and(sample.sum(is_end).equals(1.0));
            if fitted[k] { is_alone.select(sample.neighbours(args[k])[1 - k], args[k]) } else { args[k] }
        };
        Some(vec![end(0), end(1)])
    }

    fn ends(&self) -> [End; 2] {
        [End::Jump(0), End::Jump(1)]
    }

    fn order_statistic(&self, argument: usize) -> Option<OrderStatistic> {
        Some([OrderStatistic::Least, OrderStatistic::Greatest][argument])
    }

    /// The gaps beyond the extremes are Dirichlet shares of the true width, which is estimated without bias.
    fn order_covariance(&self, args: &[f64], Ranked { rows, estimated, .. }: Ranked) -> [f64; 2] {
        let width = (args[1] - args[0]) / (rows + 1.0 - estimated as f64);
        [rows, 1.0].map(|share| width * width * share / (rows + 2.0))
    }

    /// A gap passes `t` fitted widths with probability `(1 + t)^-(rows + 1 - estimated)`.
    fn end_gap(&self, args: &[f64], Ranked { rows, estimated, .. }: Ranked, level: f64) -> f64 {
        (args[1] - args[0]) * pxfm::f_expm1(-pxfm::f_log1p(-level) / (rows + (1.0 - estimated as f64)))
    }

    /// Adds a barrier that keeps both ends off the data.
    fn smoothed_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], smoothing: Smoothing<'g>) -> Expr<'g> {
        let sides = [(Side::Lower, args[0]), (Side::Upper, args[1])];
        let moving = sides.into_iter().filter(|(_, end)| end.tier() == crate::expr::Tier::Step);
        let barriers = moving.map(|(side, _)| self.tail(x, args, side).ln() * smoothing.width);
        self.logpdf(x, args).plus(x.graph.terms(barriers))
    }

    /// The difference of two ramps that bend along hyperbolas, written so that nothing cancels.
    fn smoothed_log_tail<'g>(
        &self,
        x: Expr<'g>,
        args: &[Expr<'g>],
        side: Side,
        smoothing: Smoothing<'g>,
    ) -> Expr<'g> {
        let square = (smoothing.width * 0.1).square();
        // Twice the ramp at each tail's share, and at minus that.
        let [lower, upper] = [Side::Lower, Side::Upper].map(|side| {
            let u = self.tail(x, args, side);
            let far = (u.square() + square).sqrt() + u.lt(0.0).select(-u, u);
            [u.lt(0.0).select(square / far, far), u.lt(0.0).select(far, square / far)]
        });
        let (below, above) = (lower[0] + upper[1], upper[0] + lower[1]);
        // Past an end, the ramps alone fade so slowly that many rows could outweigh one that is left out.
        let past = |side| self.tail(x, args, side).min(0.0).square();
        let log_odds = (below / above).ln() + (past(Side::Upper) - past(Side::Lower)) * square.recip();
        Logistic.log_tail(log_odds, &[0.0, 1.0].map(|value| x.number(value)), side)
    }
}
