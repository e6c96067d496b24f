//! Rows in which a modelled column may be NaN. Each row is masked on its own, so any number of patterns will do.

use crate::expr::Expr;
use crate::family::Side;
use crate::model::{Leaf, Scope};

/// The quantiles over which a typical log-density is averaged.
const TYPICAL_POINTS: usize = 16;

/// What a missing value adds to a row's log-probability. Neither way gives derivatives.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Gaps {
    /// Nothing: the row gets the marginal probability of its other values.
    Integrated,
    /// What a value usually adds, so that the row can be compared with whole ones.
    Typical,
}

impl<'g> Scope<'g> {
    /// `value`, but `otherwise` where a scope that has gaps lacks this column.
    pub fn unless_missing(&self, column: usize, value: Expr<'g>, otherwise: Expr<'g>) -> Expr<'g> {
        let x = self.columns[column];
        if self.gaps.is_some() { x.equals(x).select(value, otherwise) } else { value }
    }

    pub(super) fn masked_log_probability(&self, leaf: &Leaf, gaps: Gaps) -> Expr<'g> {
        let at_quantile = |k: usize| {
            let (mut scope, level) = (self.clone(), self.number((k as f64 + 0.5) / TYPICAL_POINTS as f64));
            scope.columns[leaf.column] = self.leaf_quantile(leaf, level, Side::Lower, false);
            scope.leaf_log_probability(leaf) / TYPICAL_POINTS as f64
        };
        let otherwise = match gaps {
            Gaps::Integrated => self.number(0.0),
            Gaps::Typical => self.graph.terms((0..TYPICAL_POINTS).map(at_quantile)).gathered(),
        };
        self.unless_missing(leaf.column, self.leaf_log_probability(leaf).gathered(), otherwise)
    }
}
