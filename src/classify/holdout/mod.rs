//! Cross-validation: the score that each labelled row gets from a rule that was fitted without it.
//!
//! The classes are fitted apart, so a row is held out of its own class alone.

mod assess;
mod folds;
mod impute;
mod leave_one_out;

use serde::{Deserialize, Serialize};

pub(super) use self::assess::Assessed;
use self::assess::Farthest;
use super::novelty::Outlying;
use super::rate::ErrorCount;
use super::{Class, Reading, Rule};
use crate::data::{Dataset, Observations};
use crate::error::Result;
use crate::expr::Rows;
use crate::parallel::Control;
use crate::random::Seed;
use crate::refuse;

/// Of more rows than this, evenly spaced ones are kept, so that a classifier still fits in a file.
const MAX_KEPT: usize = 2_000_000;
/// With this many rows for each parameter, a fit to two thirds of them is as good as one to all.
const PLENTY: f64 = 1000.0;

/// What the rows of one class showed.
#[derive(Clone, Serialize, Deserialize)]
pub struct HeldOut {
    /// NaN where there was no fit without the row. Empty if the other class needs a covariate that
    /// these rows lack.
    pub scores: Vec<f64>,
    /// Under the rule that was fitted to all the rows. Empty where they are so many that it is the same.
    pub resubstituted: Vec<f64>,
    /// Empty if the rows count alike.
    pub weights: Vec<f64>,
    /// The number of equal rows that would tell as much.
    pub size: f64,
    /// The folds, or `None` if each row was left out in turn.
    pub folds: Option<usize>,
    /// How far the guard must give way to let the rows through.
    pub slack: f64,
    /// Of the good class only.
    pub outlying: Option<Outlying>,
}

fn has_plenty(class: &Class) -> bool {
    class.rows >= PLENTY * class.values.len() as f64
}

/// The scores of a class's own rows under the rule itself, if leaving them out can make a difference.
fn resubstitute(rule: &Rule, side: usize, rows: &Rows, control: &Control) -> Result<Vec<f64>> {
    if has_plenty(&rule.classes[side]) {
        return Ok(Vec::new());
    }
    // The guard lets every good row through.
    let mut scores = vec![0.0; rows.len()];
    let reading = if side == 0 { Reading::Ratio } else { Reading::Score };
    rule.scorer(&rule.exact(), reading).fill(rows, Seed(0), &mut [&mut scores], control)?;
    Ok(scores)
}

/// The rule's columns, from a table of the columns of one of its classes.
fn rule_rows<'a>(rule: &Rule, side: usize, columns: &[&'a [f64]], len: usize) -> Rows<'a> {
    let mut ordered = vec![&[][..]; rule.columns().len()];
    for (place, column) in rule.places(rule.models()[side]).into_iter().flatten().zip(columns) {
        ordered[place] = column;
    }
    Rows::new(ordered, len)
}

/// Gives the guard's slack, and rejects the one row that a guard set by all the others would reject.
fn widen_guard(rows: &mut Assessed, is_on: bool) -> f64 {
    let Farthest { row, first, second, .. } = rows.farthest;
    let is_repeated = rows.weights.get(row).is_some_and(|&weight| weight >= 2.0);
    if is_on && first > second && !is_repeated && !rows.scores[row].is_nan() {
        rows.scores[row] = f64::NEG_INFINITY;
    }
    // Rounding must not put that row outside.
    if first > 0.0 { (first * (1.0 + 1e-9) + 1e-12).min(f64::MAX) } else { 0.0 }
}

/// Every `step`th value.
pub(super) fn thinned(values: &[f64], step: usize) -> Vec<f64> {
    values.iter().step_by(step).copied().collect()
}

/// Cross-validates one class on the rows that it was fitted to: `given` by the user, and sorted as `data`.
/// The guard's slack must be known before the bad class. Gives `None` for histograms of several columns,
/// which have no rows.
pub fn cross_validate(
    rule: &Rule,
    side: usize,
    given: &Observations,
    data: &Dataset,
    control: &Control,
) -> Result<Option<HeldOut>> {
    let (is_good, own) = (side == 0, &rule.classes[side]);
    if data.is_empty() || given.columns.len() > 1 && given.columns.iter().any(|c| c.limits().is_none()) {
        return Ok(None);
    }
    // The guard needs only the good class, which is then judged alone.
    let has_scores = rule.columns().len() == own.model.columns.len();
    let alone = (!has_scores).then(|| rule.alone());
    if !has_scores && !is_good {
        return Ok(None);
    }
    let rule = alone.as_ref().unwrap_or(rule);
    let is_counted = given.weights.is_none();
    let (rows, folds) = match is_counted.then(|| leave_one_out::assess(rule, side, data, control)) {
        Some(Ok(Some(rows))) => (rows, None),
        Some(Err(error)) => return Err(error),
        _ => folds::assess(rule, side, given, control).map(|(rows, folds)| (rows, Some(folds)))?,
    };
    let found = HeldOut::of(rows, is_good, rule.guard.is_on(), folds);
    let [scores, resubstituted, weights] = Default::default();
    Ok(Some(if has_scores {
        found
    } else {
        HeldOut { scores, resubstituted, weights, outlying: None, ..found }
    }))
}

impl HeldOut {
    pub(super) fn of(mut rows: Assessed, is_good: bool, has_guard: bool, folds: Option<usize>) -> Self {
        let slack = widen_guard(&mut rows, has_guard);
        let outlying = is_good.then(|| Outlying::of(&rows));
        let step = rows.scores.len().div_ceil(MAX_KEPT).max(1);
        let [scores, resubstituted, weights] = [rows.scores, rows.resubstituted, rows.weights]
            .map(|values| if step > 1 { thinned(&values, step) } else { values });
        Self { scores, resubstituted, weights, size: rows.size / step as f64, folds, slack, outlying }
    }

    /// Refuses what no cross-validation gives, as a damaged file may hold.
    pub fn check(&self) -> Result<()> {
        let is_sound = are_weights(&self.weights, self.scores.len(), self.size)
            && [0, self.scores.len()].contains(&self.resubstituted.len())
            && self.slack >= 0.0
            && self.outlying.as_ref().is_none_or(Outlying::is_sound);
        if !is_sound {
            refuse!(Argument, "its cross-validated scores do not match their weights, size or slack");
        }
        Ok(())
    }

    /// The rows of several kinds, as those of their mixture in these `shares`. `None` if one has no scores.
    pub fn mixed(kinds: &[&Self], shares: &[f64]) -> Option<Self> {
        if kinds.iter().any(|kind| kind.scores.is_empty()) {
            return None;
        }
        let each = || kinds.iter().zip(shares);
        let mut weights: Vec<f64> = each()
            .flat_map(|(kind, share)| kind.weighted().map(move |row| row.1 * share / kind.size))
            .collect();
        // Kish's effective sample size.
        let mut size = each().map(|(kind, share)| share * share / kind.size).sum::<f64>().recip();
        if weights.iter().all(|weight| (weight / weights[0] - 1.0).abs() < 1e-9) {
            (weights, size) = (Vec::new(), kinds.iter().map(|kind| kind.size).sum());
        }
        let seen = |kind: &&Self| {
            if kind.resubstituted.is_empty() { kind.scores.clone() } else { kind.resubstituted.clone() }
        };
        Some(Self {
            scores: kinds.iter().flat_map(|kind| kind.scores.clone()).collect(),
            resubstituted: kinds.iter().flat_map(seen).collect(),
            weights,
            size,
            folds: kinds.iter().filter_map(|kind| kind.folds).min(),
            slack: 0.0,
            outlying: None,
        })
    }

    /// Each score, with the number of the `size` rows that it stands for.
    pub(super) fn weighted(&self) -> impl Iterator<Item = (f64, f64)> {
        self.scores.iter().copied().zip(scaled(&self.weights, self.scores.len(), self.size))
    }

    /// The errors among `scores`, which are of these rows; `None` if there are none.
    fn count(&self, scores: &[f64], cut: f64, is_good: bool) -> Option<ErrorCount> {
        let (mut events, mut unknown) = (0.0, 0.0);
        if self.weights.is_empty() && !scores.is_empty() {
            let each = self.size / scores.len() as f64;
            let [above, within] = crate::vectorized!(_ => {
                [scores.iter().filter(|&&score| score > cut).count(), scores.iter().filter(|&&score| score <= cut).count()]
            });
            let (events, unknown) = (if is_good { within } else { above }, scores.len() - above - within);
            return Some(ErrorCount::new(each * events as f64, each * unknown as f64, self.size));
        }
        for (&score, weight) in scores.iter().zip(scaled(&self.weights, scores.len(), self.size)) {
            unknown += if score.is_nan() { weight } else { 0.0 };
            events += if (score > cut) != is_good && !score.is_nan() { weight } else { 0.0 };
        }
        (!scores.is_empty()).then(|| ErrorCount::new(events, unknown, self.size))
    }

    /// The held-out rows that a rule with this `cut` gets wrong; `None` if there are no scores.
    pub fn errors(&self, cut: f64, is_good: bool) -> Option<ErrorCount> {
        self.count(&self.scores, cut, is_good)
    }

    /// The same for the rule that has seen them all.
    pub fn apparent_errors(&self, cut: f64, is_good: bool) -> Option<ErrorCount> {
        self.count(&self.resubstituted, cut, is_good)
    }
}

/// Whether `weights` can be those of `len` rows that tell as much as `size` equal ones.
pub(super) fn are_weights(weights: &[f64], len: usize, size: f64) -> bool {
    let total = weights.iter().sum::<f64>();
    size > 0.0
        && size < 1e18
        && (weights.is_empty() || weights.len() == len && total > 0.0 && total.is_finite())
}

/// The weights of `len` rows, scaled to add up to `size`.
pub(super) fn scaled(weights: &[f64], len: usize, size: f64) -> impl Iterator<Item = f64> {
    let unit = size / if weights.is_empty() { len as f64 } else { weights.iter().sum() };
    (0..len).map(move |row| unit * weights.get(row).unwrap_or(&1.0))
}
