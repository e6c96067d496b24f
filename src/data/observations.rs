//! Columns as the user gave them.

use smallvec::SmallVec;

use super::Schema;
use crate::error::{Result, show};
use crate::refuse;

/// A column as the user gave it.
#[derive(Clone, Copy)]
pub enum Column<'a> {
    Values(&'a [f64]),
    /// Each value lies in `(low, high]`, or is exact where the two are equal.
    Censored {
        low: &'a [f64],
        high: &'a [f64],
    },
    Histogram {
        counts: &'a [f64],
        edges: &'a [f64],
    },
}

/// One column for each of the model's, and what goes with the rows.
#[derive(Clone, Default)]
pub struct Observations<'a> {
    pub columns: SmallVec<[Column<'a>; 2]>,
    pub counts: Option<&'a [f64]>,
    pub weights: Option<&'a [f64]>,
    pub drop_missing: bool,
}

impl<'a> Column<'a> {
    /// The lower and upper limits of its rows; `None` for a histogram.
    pub fn limits(self) -> Option<[&'a [f64]; 2]> {
        match self {
            Self::Values(values) => Some([values, values]),
            Self::Censored { low, high } => Some([low, high]),
            Self::Histogram { .. } => None,
        }
    }

    /// Refuses limits or bins that make no sense. Rows that are wholly missing are left for the data set to judge.
    pub fn check(self) -> Result<()> {
        match self {
            Self::Values(_) => {}
            Self::Censored { low, high } => {
                let is_bad = |(&low, &high): (&f64, &f64)| {
                    low > high || low == f64::INFINITY || high == f64::NEG_INFINITY
                };
                // Dropping such rows as missing would drop just the largest values, or the smallest.
                let is_half_known = |(&low, &high): (&f64, &f64)| {
                    low.is_nan() && high.is_finite() || low.is_finite() && high.is_nan()
                };
                if let Some(row) = low.iter().zip(high).position(is_half_known) {
                    let (side, open) = if low[row].is_nan() { ("low", "-inf") } else { ("high", "inf") };
                    refuse!(
                        Data,
                        "Censored's {side} is missing at row {row}, and its other limit is not; write {open} for an open end, or leave both limits missing if the value is"
                    );
                }
                if let Some(row) = low.iter().zip(high).position(is_bad) {
                    let (low, high) = (show(low[row]), show(high[row]));
                    refuse!(
                        Data,
                        "Censored has low = {low} and high = {high} at row {row}; they must enclose a finite value"
                    );
                }
            }
            Self::Histogram { counts, edges } => {
                if counts.is_empty() || edges.len() != counts.len() + 1 {
                    refuse!(
                        Data,
                        "Histogram has {} counts and {} edges; it needs bins, and one more edge than counts",
                        counts.len(),
                        edges.len()
                    );
                }
                if let Some(at) = edges.windows(2).position(|pair| !(pair[0] < pair[1])) {
                    refuse!(
                        Data,
                        "Histogram's edge {} is {} and the next is {}; edges must increase",
                        at,
                        show(edges[at]),
                        show(edges[at + 1])
                    );
                }
                check_counts("Histogram's counts", counts, false)?;
            }
        }
        Ok(())
    }
}

fn check_counts(what: &str, counts: &[f64], may_miss: bool) -> Result<()> {
    match counts
        .iter()
        .position(|&n| !(n >= 0.0 && n.floor() == n && n.is_finite() || may_miss && n.is_nan()))
    {
        Some(row) => refuse!(
            Data,
            "{what} has {} at row {row}; counts must be whole numbers, not negative",
            show(counts[row])
        ),
        None => Ok(()),
    }
}

impl<'a> Observations<'a> {
    pub fn plain(columns: impl IntoIterator<Item = &'a [f64]>) -> Self {
        Self { columns: columns.into_iter().map(Column::Values).collect(), ..Self::default() }
    }

    /// The rows, not counting the bins of histograms.
    pub fn len(&self) -> usize {
        self.columns.iter().find_map(|column| column.limits()).map_or(0, |[low, _]| low.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Refuses counts and weights that stand for no rows.
    pub(super) fn check_factors(&self) -> Result<()> {
        if let Some(counts) = self.counts {
            check_counts("counts", counts, self.drop_missing)?;
        }
        let is_bad = |w: &f64| w.is_infinite() || w.is_nan() && !self.drop_missing;
        if let Some((row, weight)) = self.weights.unwrap_or(&[]).iter().enumerate().find(|(_, w)| is_bad(w)) {
            refuse!(Data, "weights has {} at row {row}; weights must be finite", show(*weight));
        }
        Ok(())
    }

    /// Refuses columns, counts and weights whose rows cannot be paired.
    pub fn check_lengths(&self, schema: &impl Schema) -> Result<()> {
        let beside = [("counts", self.counts), ("weights", self.weights)];
        for (what, values) in beside.into_iter().filter_map(|(what, values)| Some((what, values?))) {
            if self.columns.iter().any(|column| column.limits().is_none()) {
                refuse!(Data, "{what}= cannot go with a Histogram, which has counts of its own");
            }
            if values.len() != self.len() {
                refuse!(
                    Data,
                    "{what} has {} rows and the data has {}; they must be of equal length",
                    values.len(),
                    self.len()
                );
            }
        }
        for (c, column) in self.columns.iter().enumerate() {
            if column.limits().is_some_and(|limits| limits.iter().any(|limit| limit.len() != self.len())) {
                refuse!(
                    Data,
                    "{} has {} rows and another has {}; they must be of equal length",
                    schema.label(c),
                    column.limits().map_or(0, |l| l[0].len()),
                    self.len()
                );
            }
        }
        Ok(())
    }
}
