//! The structure of a data set, which decides its tapes.

use smallvec::SmallVec;

/// What is known of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Censoring {
    Exact,
    Above,
    Below,
    Between,
    Absent,
}

/// How each modelled column is observed.
pub type Kinds = SmallVec<[Censoring; 8]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// One entry for each table.
    pub groups: SmallVec<[Kinds; 1]>,
    /// The columns, covariates included.
    pub width: usize,
    pub weighted: bool,
}

impl Censoring {
    pub(super) fn of(low: f64, high: f64) -> Self {
        // A table, since censoring follows no pattern that a branch could learn.
        const KINDS: [Censoring; 5] =
            [Censoring::Between, Censoring::Above, Censoring::Below, Censoring::Absent, Censoring::Exact];
        let open = 2 * usize::from(low == f64::NEG_INFINITY) + usize::from(high == f64::INFINITY);
        KINDS[open.max(4 * usize::from(low == high))]
    }
}

impl Layout {
    /// Whether it is one table of exact values, with no weights.
    pub fn is_plain(&self) -> bool {
        !self.weighted
            && matches!(&self.groups[..], [kinds] if kinds.iter().all(|&kind| kind == Censoring::Exact))
    }

    /// Whether some row gives the exact value of a column.
    pub fn has_exact(&self, column: usize) -> bool {
        self.groups.iter().any(|kinds| kinds[column] == Censoring::Exact)
    }

    /// Whether every value is censored, binned or absent, so that the likelihood is bounded.
    pub fn has_no_exact(&self) -> bool {
        !self.groups.iter().any(|kinds| kinds.contains(&Censoring::Exact))
    }

    /// Whether every row gives the exact value of a column.
    pub fn is_exact(&self, column: usize) -> bool {
        self.groups.iter().all(|kinds| kinds[column] == Censoring::Exact)
    }
}
