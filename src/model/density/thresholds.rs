//! A shape's thresholds: kinks that move with its parameters, and beyond which it is 0.
//!
//! Beside one, the shape goes as a power of the distance, and its second derivatives may have no integral. So
//! the shape is integrated in a variable that moves with its thresholds, in which they are smooth.

use super::centres;
use super::solver::{Curve, inputs};
use crate::expr::{Differentiator, Expr};
use crate::model::probability::expression::{evaluate_on, step_values};

/// The most kinks that are examined.
const MAX_THRESHOLDS: usize = 4;
/// How far beside a kink the shape is looked at, relative to the kink's place.
const BESIDE: f64 = 1e-9;

struct Kink<'g> {
    place: Expr<'g>,
    /// True if the shape is 0 on just one side of it, and no earlier kink has the same place.
    is_threshold: Expr<'g>,
}

/// The thresholds of a shape at its arguments, of which the first two are the ends of its support.
pub(crate) struct Frame<'a, 'g> {
    curve: &'a Curve,
    args: &'a [Expr<'g>],
    kinks: Vec<Kink<'g>>,
}

impl<'a, 'g> Frame<'a, 'g> {
    /// `None` if the shape has no kink that could be a threshold.
    pub fn new(curve: &'a Curve, args: &'a [Expr<'g>]) -> Option<Self> {
        if !curve.may_vanish {
            return None;
        }
        let values = step_values(&curve.steps, inputs(args[0], args));
        let mut this = Self { curve, args, kinks: Vec::new() };
        for place in centres::kinks(&curve.written, &values).into_iter().take(MAX_THRESHOLDS) {
            let step = place.abs().max(1e-150) * BESIDE;
            let [before, after] = [place - step, place + step].map(|x| this.is_zero(x));
            let is_new = |other: &Kink<'g>| other.place.equals(place).negated();
            let is_edge = before.equals(after).negated().and(args[0].lt(place)).and(place.lt(args[1]));
            let is_threshold = this.kinks.iter().map(is_new).fold(is_edge, Expr::and).frozen();
            this.kinks.push(Kink { place, is_threshold });
        }
        (!this.kinks.is_empty()).then_some(this)
    }

    fn is_zero(&self, x: Expr<'g>) -> Expr<'g> {
        self.curve.at(x, self.args).equals(f64::NEG_INFINITY)
    }

    /// The share of its move that one threshold gives to `x`. It gives none to the others, nor to a finite end of
    /// the support that the shape reaches.
    fn share(&self, own: usize, x: Expr<'g>) -> Expr<'g> {
        let place = self.kinks[own].place;
        let ends = self.args[..2].iter().map(|&end| {
            let is_reached = self.is_zero(end * 0.5 + place * 0.5).negated();
            (end, end.within(f64::MIN, f64::MAX).and(is_reached))
        });
        let others = self.kinks.iter().enumerate().filter(|(k, _)| *k != own);
        let fixed = ends.chain(others.map(|(_, other)| (other.place, other.is_threshold)));
        fixed.fold(x.number(1.0), |share, (point, holds)| {
            let holds = holds.and(self.kinks[own].is_threshold);
            let (point, slope) =
                (holds.select(point, 0.0).frozen(), holds.select((place - point).recip(), 0.0).frozen());
            share * ((x - point) * slope + holds.negated().frozen())
        })
    }

    /// How far `x` moves with the thresholds. Its value is 0, but its derivatives are not.
    fn shift(&self, x: Expr<'g>, of: impl Fn(Expr<'g>) -> Expr<'g>) -> Expr<'g> {
        self.kinks.iter().enumerate().fold(x.number(0.0), |sum, (k, kink)| {
            sum + kink.is_threshold.select(kink.place - kink.place.frozen(), 0.0) * of(self.share(k, x))
        })
    }

    /// The log of the shape at `x`, a column, as a density of the variable that moves.
    pub fn log_shape(&self, x: Expr<'g>) -> Expr<'g> {
        let stretch = self.shift(x, |share| Differentiator::new(x.graph, &[x]).gradient(share)[0]);
        self.curve.at(x + self.shift(x, |share| share), self.args) + stretch.ln_1p()
    }

    /// The `log` of an integral whose `limits` have moved with the thresholds, as it is between limits that stay.
    /// The midpoint rule gives what they have passed over, to second order.
    pub fn between_fixed(&self, log: Expr<'g>, limits: [Expr<'g>; 2]) -> Expr<'g> {
        let is_moved = self.kinks.iter().map(|kink| kink.is_threshold).fold(log.number(0.0), Expr::or);
        let passed = |limit: Expr<'g>| {
            let is_inside = self.args[0].lt(limit).and(limit.lt(self.args[1]));
            let counts = is_inside
                .and(self.is_zero(limit).negated())
                .and(log.within(f64::MIN, f64::MAX))
                .and(is_moved);
            let (counts, x) = (counts.frozen(), counts.select(limit, 0.5).frozen());
            let shift = counts.select(self.shift(x, |share| share), 0.0);
            let height = evaluate_on(&self.curve.steps, inputs(x + shift * 0.5, self.args), counts) - log;
            shift * counts.select(height, 0.0).exp()
        };
        log + (passed(limits[0]) - passed(limits[1])).ln_1p()
    }
}
