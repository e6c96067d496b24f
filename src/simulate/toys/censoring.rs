//! The limits at which a column's rows are censored.
//!
//! A survivor shows its limit. A failure shows only that its limit was later, so each toy draws that from
//! the Kaplan-Meier estimate of the limits (the conditional bootstrap of Davison and Hinkley 1997).

use serde::{Deserialize, Serialize};

use crate::data::{Censoring, Dataset};
use crate::error::Result;
use crate::model::Model;
use crate::random::Seed;
use crate::refuse;

/// The limits on one side. Those of the left side are negated, so that both read as the right one does.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Side {
    /// Nothing, one limit for all rows, or one for each. Where a row's is unseen, the least it can be.
    pub limits: Vec<f64>,
    /// For each row: the share of all limits that its own may be, or 0 if that was seen. Empty if all were.
    pub unseen: Vec<f64>,
    /// Each limit that was seen, in order, and the share of all limits that lie beyond it.
    survival: Vec<(f64, f64)>,
}

/// A value at or under its left limit is known only to be so, and likewise one above its right limit.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct CensoringScheme {
    pub left: Side,
    pub right: Side,
}

/// What a row of the data says of its limit on one side.
#[derive(Clone, Copy)]
struct Evidence {
    least: f64,
    is_seen: bool,
    count: f64,
}

impl Side {
    pub fn at(limits: Vec<f64>) -> Self {
        Self { limits, ..Self::default() }
    }

    fn estimate(rows: &[Evidence]) -> Self {
        let Some(first) = rows.iter().find(|row| row.is_seen) else { return Self::default() };
        if rows.iter().all(|row| {
            if row.is_seen { row.least == first.least } else { row.least <= first.least.next_up() }
        }) {
            return Self::at(vec![first.least]);
        }
        let mut sorted = rows.to_vec();
        sorted.sort_unstable_by(|a, b| a.least.total_cmp(&b.least));
        let (mut at_risk, mut beyond) = (rows.iter().map(|row| row.count).sum::<f64>(), 1.0);
        let mut survival = Vec::new();
        for tied in sorted.chunk_by(|a, b| a.least == b.least) {
            let [hidden, seen] = [false, true]
                .map(|kind| tied.iter().filter(|row| row.is_seen == kind).map(|row| row.count).sum::<f64>());
            // A failure at a limit comes before it.
            at_risk -= hidden;
            if seen > 0.0 {
                beyond *= 1.0 - seen / at_risk;
                survival.push((tied[0].least, beyond));
            }
            at_risk -= seen;
        }
        let share = |row: &Evidence| match survival.partition_point(|&(limit, _)| limit < row.least) {
            _ if row.is_seen => 0.0,
            0 => 1.0,
            passed => survival[passed - 1].1,
        };
        Self {
            limits: rows.iter().map(|row| row.least).collect(),
            unseen: rows.iter().map(share).collect(),
            survival,
        }
    }

    pub fn is_seen(&self, row: usize) -> bool {
        self.unseen.get(row).is_none_or(|&share| share == 0.0)
    }

    /// Uniform numbers for [`Side::limit`]: one for each row, if any limit is unseen.
    pub fn penalty(&self, seed: Seed) -> Vec<f64> {
        let mut penalty = vec![0.0; self.unseen.len()];
        if !penalty.is_empty() {
            seed.stream(0).uniforms(&mut penalty);
        }
        penalty
    }

    /// A row's limit in one toy.
    #[inline]
    pub fn limit(&self, row: usize, penalty: &[f64]) -> f64 {
        if self.is_seen(row) {
            return self.limits.get(row).or(self.limits.first()).copied().unwrap_or(f64::INFINITY);
        }
        let level = penalty[row] * self.unseen[row];
        let passed = self.survival.partition_point(|&(_, beyond)| beyond >= level);
        self.survival.get(passed).map_or(f64::INFINITY, |&(limit, _)| limit)
    }

    /// Rearranges what it holds for each row.
    pub fn regroup(&mut self, change: impl Fn(&[f64]) -> Vec<f64>) {
        for values in [&mut self.limits, &mut self.unseen].into_iter().filter(|values| values.len() > 1) {
            *values = change(values);
        }
    }
}

impl CensoringScheme {
    /// That of column `c`, for its rows in the order that the user gave them.
    pub fn of(model: &Model, data: &Dataset, c: usize) -> Result<Self> {
        if data.layout.groups.iter().all(|kinds| kinds[c] == Censoring::Exact) {
            return Ok(Self::default());
        }
        let mut rows = Vec::with_capacity(data.len());
        for (group, kinds) in data.groups.iter().zip(&data.layout.groups) {
            if let Censoring::Between | Censoring::Absent = kinds[c] {
                refuse!(
                    Model,
                    "{} is known only to intervals, and the rule that made them is unknown, so it cannot be simulated; a Histogram can",
                    model.label(c)
                );
            }
            rows.extend(
                (0..group.len)
                    .map(|row| (group.row_number(row), kinds[c], group.columns[c][row], group.weight(row))),
            );
        }
        rows.sort_unstable_by_key(|row| row.0);
        let side = |own: Censoring, sign: f64| {
            let evidence = |&(_, kind, x, count): &(usize, Censoring, f64, f64)| Evidence {
                // A value at a left limit would have been censored, so an exact one is above its own.
                least: if own == Censoring::Below && kind == Censoring::Exact {
                    (-x).next_up()
                } else {
                    sign * x + 0.0
                },
                is_seen: kind == own,
                count,
            };
            Side::estimate(&rows.iter().map(evidence).collect::<Vec<_>>())
        };
        Ok(Self { left: side(Censoring::Below, -1.0), right: side(Censoring::Above, 1.0) })
    }

    pub fn sides(&self) -> [&Side; 2] {
        [&self.left, &self.right]
    }

    #[inline]
    pub fn is_none(&self) -> bool {
        self.left.limits.is_empty() && self.right.limits.is_empty()
    }

    /// Turns the values in `low` into the limits that are known of them. `row_of` each is the design's.
    #[inline]
    pub fn apply(&self, [low, high]: &mut [Vec<f64>; 2], row_of: impl Fn(usize) -> usize, seed: Seed) {
        high.resize(low.len(), 0.0);
        let penalty = [self.left.penalty(seed), self.right.penalty(seed.nth(1))];
        let limits = |row: usize| (-self.left.limit(row, &penalty[0]), self.right.limit(row, &penalty[1]));
        let shared = self.sides().iter().all(|side| side.limits.len() <= 1).then(|| limits(0));
        for (at, (low, high)) in low.iter_mut().zip(high).enumerate() {
            let (under, over) = shared.unwrap_or_else(|| limits(row_of(at)));
            (*low, *high) = if *low > over {
                (over, f64::INFINITY)
            } else if *low <= under {
                (f64::NEG_INFINITY, under)
            } else {
                (*low, *low)
            };
        }
    }
}
