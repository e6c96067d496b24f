//! The tails of a law whose corner a fit has rounded.
//!
//! The rounded law is the family less `width²` times its copy `width` times as wide, renormalised. Its
//! tails must match its density: else rounding would cost likelihood only while the corner is inside a
//! window, and would push it out.

use super::{Leaf, Scope};
use crate::expr::Expr;
use crate::family::{Irregular, Rounding, Side};

impl<'g> Scope<'g> {
    /// The log of a tail of the leaf's family at a point inside its support, rounded as its density is.
    pub(super) fn rounded_log_tail(
        &self,
        leaf: &Leaf,
        x: Expr<'g>,
        args: &[Expr<'g>],
        side: Side,
    ) -> Expr<'g> {
        let log = leaf.family.log_tail(x, args, side);
        // With no exact values there is no corner in the likelihood.
        let is_sharp =
            leaf.family.irregularity() == Some(Irregular::Corner) && !self.never_exact.contains(&leaf.column);
        let (Some(Rounding { width, expected }), true) = (self.rounding, is_sharp) else { return log };
        let (loc, scale, share) = (args[0], args[1], width.square() * expected.negated());
        let narrow = leaf.family.log_tail(x, &[loc, scale * width], side);
        let rounded = log + ((narrow - log).exp() * -share).ln_1p() - (-share).ln_1p();
        // The corner's spike of curvature is left out of the rows, so it must be left out of each stretch
        // that holds the corner too. The two then cancel on average, under any window or censoring.
        let holds_corner = side.mirror(x - loc).lt(0.0).negated();
        let spike = (holds_corner.select(-log, 0.0).exp() * holds_corner - 1.0).frozen();
        rounded + loc.standardize(loc.frozen(), scale.frozen()).square() * (expected * 0.5) * spike
    }
}
