//! The values that a family's argument may take.

use crate::expr::Expr;

#[derive(Clone, Copy, Debug)]
pub struct Argument {
    pub name: &'static str,
    pub domain: Domain,
}

impl Argument {
    pub const fn new(name: &'static str, domain: Domain) -> Self {
        Self { name, domain }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Domain {
    Real,
    Positive,
    /// A mean count, which may be 0.
    NonNegative,
    /// `df` or `size`. A fit moves its reciprocal, and may reach 0: formulas must depend on it only
    /// through `recip()`, with finite derivatives there.
    PositiveOrInfinite,
    Probability,
    /// A number of trials, which is never fitted.
    Count,
    /// The same, where a tail is a sum over the counts.
    BoundedCount,
    /// Any finite number, which is never fitted either: a threshold.
    Given,
    /// A whole one, of either sign: the shift of a count.
    Whole,
}

impl Domain {
    pub fn is_fitted(self) -> bool {
        !matches!(self, Self::Count | Self::BoundedCount | Self::Given | Self::Whole)
    }

    fn is_whole(self) -> bool {
        matches!(self, Self::Count | Self::BoundedCount | Self::Whole)
    }

    /// The least and the greatest float allowed.
    pub fn range(self) -> [f64; 2] {
        match self {
            Self::Real | Self::Given | Self::Whole => [f64::MIN, f64::MAX],
            Self::Positive => [f64::MIN_POSITIVE, f64::MAX],
            Self::NonNegative | Self::Count => [0.0, f64::MAX],
            Self::PositiveOrInfinite => [f64::MIN_POSITIVE, f64::INFINITY],
            Self::Probability => [0.0, 1.0],
            Self::BoundedCount => [0.0, 1e6],
        }
    }

    pub fn admits(self, value: f64) -> bool {
        let [low, high] = self.range();
        (low..=high).contains(&value) && (!self.is_whole() || value.fract() == 0.0)
    }

    /// [`Domain::admits`] as an expression.
    pub fn holds(self, value: Expr) -> Expr {
        let [low, high] = self.range();
        let within = value.within(low, high);
        if self.is_whole() { within.and(value.floor().equals(value)) } else { within }
    }

    /// Completes "it must be".
    pub fn rule(self) -> &'static str {
        match self {
            Self::Real | Self::Given => "finite",
            Self::Positive => "positive and finite",
            Self::NonNegative => "finite and not negative",
            Self::PositiveOrInfinite => "positive",
            Self::Probability => "between 0 and 1",
            Self::Whole => "a whole number",
            Self::Count => "a whole number, not negative",
            Self::BoundedCount => "a whole number from 0 to 1,000,000",
        }
    }
}
