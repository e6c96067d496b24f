//! The Laplace law: density `exp(-|z|) / (2 scale)`, with `z = (x - loc) / scale`.

use std::f64::consts::LN_2;

use super::shared::LOCATION_SCALE;
use super::{Argument, Family, Measurement, OrderStatistic, Ranked, Sample, Side, Smoothing};
use crate::expr::Expr;
use crate::function;
use crate::math::elementary::log1p;
use crate::math::simd::*;

function!(
    /// `|z|` less the log of what smoothing leaves of the density, `1 - width fade`. Its curvature counts
    /// only where `curved` is true.
    BLENDED,
    0.5,
    |z, fade, width, _curved| z.abs() - log1p(-fade * width),
    |_| [z.sign() * (1.0 - fade) * (1.0 - fade * width).recip()],
    [fade * (1.0 - fade * width).recip().square() * ((1.0 - width).square() / width * _curved)]
);
function!(
    /// `√(z² + width²)`, likewise. A floor under its curvature keeps rounding from driving a step.
    HYPERBOLA,
    0.3,
    |z, width, _curved| z.mul_add(z, width * width).sqrt(),
    |y| [z / y],
    [((width / y).square() + 1e-7) / y * _curved]
);

/// The share of the hyperbola in a smoothed corner. It has no tails in closed form, but it keeps some
/// curvature far from every row, and so finds the middle of a level stretch.
const REACH: f64 = 0.03;

fn log_normaliser(scale: Expr) -> Expr {
    -scale.ln() - LN_2
}

/// Zero in value and slope, with the corner's mean curvature in the location, `1 / scale²`, if that is wanted.
fn mean_curvature<'g>(args: &[Expr<'g>], smoothing: Smoothing<'g>) -> Expr<'g> {
    args[0].standardize(args[0].frozen(), args[1].frozen()).square() * (smoothing.expected * 0.5)
}

pub struct Laplace;

impl Family for Laplace {
    fn name(&self) -> &'static str {
        "Laplace"
    }

    fn arguments(&self) -> &'static [Argument] {
        LOCATION_SCALE
    }

    fn measurement(&self) -> Option<Measurement> {
        Some(Measurement::Value)
    }

    fn locations(&self) -> &'static [usize] {
        &[0]
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        ((x - args[0]).abs() * -args[1].recip()).plus(log_normaliser(args[1]))
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let z = side.mirror(x.standardize(args[0], args[1]));
        z.lt(0.0).select(z - LN_2, ((-z.max(0.0)).exp() * -0.5).ln_1p())
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let z = side.mirror(x.standardize(args[0], args[1]));
        let outer = (-z.abs()).exp() * 0.5;
        z.lt(0.0).select(outer, 1.0 - outer)
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        (p.min(1.0 - p) * 2.0).ln() * (0.5 - p).sign() * side.mirror(args[1]) + args[0]
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let loc = given[0].unwrap_or_else(|| sample.quartiles()[1]);
        vec![loc, sample.mean((sample.x - loc).abs())]
    }

    fn leave_one_out<'g>(
        &self,
        sample: &Sample<'g>,
        args: &[Expr<'g>],
        fitted: &[bool],
    ) -> Option<Vec<Expr<'g>>> {
        // A median that is one of the values stays a median. One between two moves to the farther of them.
        let (x, [below, above]) = (sample.x, sample.neighbours(args[0]));
        let moved = sample.sum(x.equals(args[0])).select(args[0], x.lt(args[0]).select(above, below));
        let loc = if fitted[0] { moved } else { args[0] };
        Some(vec![loc, if fitted[1] { sample.mean_without_row((x - loc).abs(), args[1]) } else { args[1] }])
    }

    fn corner(&self) -> Option<usize> {
        Some(0)
    }

    fn order_statistic(&self, argument: usize) -> Option<OrderStatistic> {
        (argument == 0).then_some(OrderStatistic::Median)
    }

    fn order_covariance(&self, args: &[f64], sample: Ranked) -> [f64; 2] {
        [args[1].powi(2) / sample.effective_rows, 0.0]
    }

    fn smoothed_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], smoothing: Smoothing<'g>) -> Expr<'g> {
        // The law of the sum of two Laplace values, the second `width` times as wide.
        let (loc, scale, width) = (args[0], args[1], smoothing.width);
        let z = x.standardize(loc, scale);
        let fade = (z.abs() * (1.0 - width.recip())).max(-300.0).exp().frozen();
        let curved = smoothing.expected.negated();
        let distance = x.graph.call(&BLENDED, &[z, fade, width, curved]) * (1.0 - REACH)
            + x.graph.call(&HYPERBOLA, &[z, width, curved]) * REACH;
        let normaliser = log_normaliser(scale) - (-width.square()).ln_1p();
        x.graph.terms([-distance, -mean_curvature(args, smoothing), normaliser])
    }

    fn smoothed_log_tail<'g>(
        &self,
        x: Expr<'g>,
        args: &[Expr<'g>],
        side: Side,
        smoothing: Smoothing<'g>,
    ) -> Expr<'g> {
        let (log, share) =
            (self.log_tail(x, args, side), smoothing.width.square() * smoothing.expected.negated());
        let narrow = self.log_tail(x.standardize(args[0], args[1]), &[x.number(0.0), smoothing.width], side);
        let smoothed = log + ((narrow - log).exp() * -share).ln_1p() - (-share).ln_1p();
        // The corner's spike of curvature is left out of the rows, so it must be left out of each tail
        // that holds the corner too. The two then cancel on average, under any truncation or censoring.
        let holds_corner = side.mirror(x - args[0]).lt(0.0).negated();
        let spike = holds_corner.select(-log, 0.0).exp() * holds_corner - 1.0;
        smoothed + mean_curvature(args, smoothing) * spike.frozen()
    }
}
