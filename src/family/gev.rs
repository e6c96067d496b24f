//! The generalised extreme value law: lower tail `exp(-(1 + shape z)^(-1 / shape))`, with `z = (x - loc) / scale`.
//!
//! The generalised Pareto law's reduced value `y` here has Gumbel's law. The support ends at `z = -1 / shape`:
//! below for a positive shape, and above for a negative one.

use super::gen_pareto::{SHAPES, end, expanded, likely_top, log_kernel, quickly_reduced, reduced};
use super::shared::logs::{exponential_log_tail, exponential_quantile, exponential_tail};
use super::shared::robust_location_scale;
use super::{Argument, Domain, End, Family, Sample, Side};
use crate::expr::Expr;

/// The quartiles of `y`.
const QUARTILES: [f64; 3] = [-0.3266, 0.3665, 1.2459];

/// The shape that gives the quartiles their skew, drawn toward 0 as far as they are rough.
fn shape_of_quartiles<'g>(sample: &Sample<'g>) -> Expr<'g> {
    let [low, median, high] = sample.quartiles();
    let shape = (((high - median) / (median - low)).ln() - 0.238) / 0.786;
    let trust = (sample.size() / 100.0).sqrt().max(0.5);
    low.lt(median).and(median.lt(high)).select((shape * trust / (trust + 2.0)).max(-0.4).min(3.0), 0.0)
}

pub struct Gev;

impl Family for Gev {
    fn name(&self) -> &'static str {
        "GEV"
    }

    fn arguments(&self) -> &'static [Argument] {
        const {
            &[
                Argument::new("loc", Domain::Real),
                Argument::new("scale", Domain::Positive),
                Argument::new("shape", Domain::Real),
            ]
        }
    }

    fn locations(&self) -> &'static [usize] {
        &[0]
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        [Side::Lower, Side::Upper].map(|side| end(args, side))
    }

    fn ends(&self) -> [End; 2] {
        [End::Moving; 2]
    }

    fn searched_argument(&self) -> Option<usize> {
        Some(2)
    }

    fn search_grid(&self, _: [f64; 2]) -> Vec<f64> {
        SHAPES.into()
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let y = reduced(x, args).max(-1000.0);
        (log_kernel(y, args[2]) - (-y).exp()).plus(-args[1].ln())
    }

    fn quick_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let y = quickly_reduced(x, args);
        x.graph.terms([y * (-1.0 - args[2]), -(-y).exp(), -args[1].ln()])
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        exponential_log_tail(-reduced(x, args), side.opposite())
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        exponential_tail((-reduced(x, args)).exp(), side.opposite())
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let ([low, high], y) = (self.support(args), -exponential_quantile(p, side.opposite()).ln());
        (expanded(y, args[2]) * args[1] + args[0]).max(low).min(high)
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let (x, [median, spread]) = (sample.x, robust_location_scale(sample, None));
        // Only a free scale can be widened until any shape holds every row.
        let shape =
            given[2].unwrap_or_else(|| given[1].map_or(shape_of_quartiles(sample), |_| x.number(0.0)));
        let [first, middle, third] = QUARTILES.map(|y| expanded(x.number(y), sample.mean(shape)));
        let scale = given[1].unwrap_or(spread * 2.0 / (third - first));
        let loc = given[0].unwrap_or(median - sample.mean(scale) * middle);
        // The rows must lie between these two values of `z`. Beyond the first, the density falls too steeply.
        let lowest = expanded(-likely_top(sample).ln(), shape);
        let highest = shape.lt(0.0).select(expanded(likely_top(sample), shape), f64::INFINITY);
        if given[1].is_some() {
            let loc = loc.min((x - lowest * scale).least()).max((x - highest * scale).greatest());
            return vec![loc, scale, shape];
        }
        let covering = ((x - loc) / lowest).max((x - loc) / highest).greatest();
        vec![loc, scale.max(covering), shape]
    }
}
