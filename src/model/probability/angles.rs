//! Laws of angles, whose intervals are arcs.

use crate::expr::Expr;
use crate::family::Side;
use crate::model::{Leaf, Part, Scope};

/// An arc that is short of a whole turn by no more than this share is one.
const ROUNDING: f64 = 1e-14;

impl Part {
    /// For a whole mixture of angles, half a turn. Each component has a turn of its own, so the mixture's tails
    /// are those of the one about 0.
    pub(super) fn half_turn(&self) -> Option<f64> {
        let is_whole = matches!(self, Self::Mixture(mixture) if !mixture.is_selected());
        let period =
            |leaf: &&Leaf| leaf.family.period().filter(|_| is_whole && leaf.truncation == [None, None]);
        self.leaves().iter().find_map(period).map(|period| period / 2.0)
    }
}

impl<'g> Scope<'g> {
    /// The log of the probability of the arc that runs up from `low` to `high`.
    pub(super) fn log_arc(&self, leaf: &Leaf, [low, high]: [Expr<'g>; 2], period: f64) -> Expr<'g> {
        // A short cut that fails on the way not taken would spoil the derivatives.
        let scope = Self { trusting: false, ..self.clone() };
        let tail = |x, side| scope.family_tail(leaf, x, side, true);
        let passes_end = tail(high, Side::Lower).lt(tail(low, Side::Lower)).and(low.lt(high));
        let (first, second) = (tail(low, Side::Upper), tail(high, Side::Lower));
        let top = first.max(second).max(f64::MIN).frozen();
        let around = ((first - top).exp() + (second - top).exp()).ln() + top;
        let partial = passes_end.select(around, scope.log_on_line(leaf, [Some(low), Some(high)]));
        (high - low)
            .lt(period * (1.0 - ROUNDING))
            .select(low.lt(high).select(partial, f64::NEG_INFINITY), 0.0)
    }

    /// The logs of the lower and the upper tail of a mixture of angles, on the turn within `half` of 0.
    pub(super) fn log_tails_on_turn(&self, part: &Part, x: Expr<'g>, half: f64) -> [Expr<'g>; 2] {
        let x = x.within(-half, half).select(x, x - (x / (2.0 * half) + 0.5).floor() * (2.0 * half));
        let arcs = [[self.number(-half), x], [x, self.number(half)]];
        arcs.map(|arc| self.knowing(part.columns()[0], arc.map(Some)).log_probability(part))
    }
}
