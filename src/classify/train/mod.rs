//! A classifier from a labelled table, with no model written.
//!
//! Each class is a multivariate normal of the numeric columns, perhaps transformed, times the shares of each
//! factor's levels. `choice.rs` picks the transforms, the covariances and the factors. The rows are then
//! scored in folds, each by a rule whose whole training, that choice included, went without them.

mod choice;
mod gaps;
mod moments;
mod sample;
mod table;
mod transform;

use std::sync::Arc;

use self::choice::{Choice, choose};
pub use self::moments::Smoothing;
use self::sample::Sample;
pub use self::table::{Given, Labelled};
use self::table::{Rows, Table};
use super::holdout::{Assessed, thinned};
use super::{HeldOut, Rule};
use crate::error::Result;
use crate::math::moments::median;
use crate::model::Model;
use crate::parallel::Control;
use crate::random::Seed;

const FOLDS: usize = 10;
/// Where even the least class has so many rows for each column, a fifth of them is not missed.
const FEW_FOLDS: usize = 5;
const PLENTY: usize = 50;

pub struct TrainedClass {
    pub model: Arc<Model>,
    /// The rows to fit it to, in its columns.
    pub columns: Vec<Vec<f64>>,
    pub held_out: HeldOut,
}

pub struct Trained {
    /// The good one first.
    pub classes: Vec<TrainedClass>,
    pub smoothing: Smoothing,
    pub transformed: Vec<String>,
    /// Columns, each with the reason.
    pub left_out: Vec<(String, &'static str)>,
    pub candidates: usize,
    pub folds: usize,
}

/// Each class's rows under a rule: their ratios, and how far out they lie in the good class.
fn assess(
    sample: &Sample,
    choice: &Choice,
    rule: &Rule,
    classes: &[Rows],
    control: &Control,
) -> Result<Vec<Assessed>> {
    let assess = |rows: &Rows| {
        let columns = sample.columns(rows, choice);
        let rows = crate::expr::Rows::new(columns.iter().map(|column| &column[..]), rows.len);
        let has_gaps = columns.iter().flatten().any(|x| x.is_nan());
        Assessed::plainly(
            has_gaps.then(|| rule.ignoring_gaps()).as_ref().unwrap_or(rule),
            &rows,
            true,
            control,
        )
    };
    classes.iter().map(assess).collect()
}

/// The size of a usual score; 1 if there is none.
fn magnitude(classes: &[Assessed]) -> f64 {
    let sizes = classes.iter().flat_map(|class| &class.scores).map(|score| score.abs());
    let sizes: Vec<f64> = sizes.filter(|size| size.is_normal()).collect();
    if sizes.is_empty() { 1.0 } else { median(&sizes) }
}

/// The rows of one fold: under the choice that was `made` from all the rows, and under the other folds' own
/// choice, if that is another.
fn assess_fold(
    table: &Table,
    [fold, folds]: [usize; 2],
    made: &Choice,
    guard: f64,
    control: &Control,
) -> Result<(Vec<Assessed>, Option<Vec<Assessed>>)> {
    let split = |class: &Rows| {
        let [first, end] = [fold, fold + 1].map(|fold| class.len * fold / folds);
        (class.pick(std::slice::from_ref(&(first..end))), class.pick(&[0..first, end..class.len]))
    };
    let (held, others): (Vec<Rows>, Vec<Rows>) = table.classes.iter().map(split).unzip();
    let sample = Sample::new(table, &others, control)?;
    let under = |choice: &Choice| assess(&sample, choice, &sample.rule(choice, guard)?, &held, control);
    let fixed = under(made)?;
    // One class is chosen for its density as a whole, which flatters no tail.
    if held.len() == 1 {
        return Ok((fixed, None));
    }
    let (own, _) = choose(&sample, control)?;
    if own == *made {
        return Ok((fixed, None));
    }
    // Models differ in how bold their ratios are, and a cut must mean the same under both.
    let mut nested = under(&own)?;
    let scale = magnitude(&fixed) / magnitude(&nested);
    nested.iter_mut().flat_map(|class| &mut class.scores).for_each(|score| *score *= scale);
    Ok((fixed, Some(nested)))
}

/// Scores that have, at every cut, as many errors as the worse of two lists of them.
fn stricter(mut scores: Vec<f64>, mut others: Vec<f64>, is_good: bool) -> Vec<f64> {
    scores.sort_unstable_by(f64::total_cmp);
    others.sort_unstable_by(f64::total_cmp);
    scores.into_iter().zip(others).map(|(a, b)| if is_good { a.min(b) } else { a.max(b) }).collect()
}

/// Each class's cross-validated rows. Those under the choice that was `made` are flattered by its having won.
/// Those under each fold's own choice are not, but are of other models than the one in use. So the worse count.
fn cross_validate(
    whole: &Sample,
    table: &Table,
    (made, rule): (&Choice, &Rule),
    folds: usize,
    control: &Control,
) -> Result<Vec<HeldOut>> {
    let rows = table.classes.iter().map(|class| class.len).sum::<usize>();
    let nanos = folds as f64 * (1e6 + 100.0 * (rows * table.measurements.len()) as f64);
    let assess_one = |(): &mut (), fold, control: &Control| {
        assess_fold(table, [fold, folds], made, rule.guard.tail, control)
    };
    let each = control.map(folds, nanos, || (), assess_one)?;
    let (mut found, mut slack) = (Vec::new(), 0.0);
    for (side, seen) in assess(whole, made, rule, &table.classes, control)?.into_iter().enumerate() {
        let mut fixed = Assessed::joined(each.iter().map(|(fixed, _)| &fixed[side]));
        let nested = Assessed::joined(each.iter().map(|(fixed, own)| &own.as_ref().unwrap_or(fixed)[side]));
        let (is_good, is_on) = (side == 0, rule.guard.is_on());
        // The good rows set the guard's slack, and it then lets them through.
        let guarded =
            |rows: &Assessed, slack: f64| rows.guarded_scores(if is_on { slack } else { f64::INFINITY });
        fixed.resubstituted = if is_good { seen.scores } else { guarded(&seen, slack) };
        if !is_good {
            fixed.scores = guarded(&fixed, slack);
            fixed.farthest = Default::default();
        }
        let mut held_out = HeldOut::of(fixed, is_good, is_on, Some(folds));
        slack = slack.max(held_out.slack);
        let nested = thinned(&guarded(&nested, slack), nested.scores.len().div_ceil(held_out.scores.len()));
        held_out.scores = stricter(held_out.scores, nested, is_good);
        found.push(held_out);
    }
    Ok(found)
}

pub fn train(given: &Labelled, guard: f64, seed: Seed, control: &Control) -> Result<Trained> {
    let table = Table::new(given, seed, control)?;
    let sample = Sample::new(&table, &table.classes, control)?;
    let (choice, candidates) = choose(&sample, control)?;
    let (rule, width) = (sample.rule(&choice, guard)?, table.measurements.len() + table.factors.len());
    let folds = if table.classes.iter().all(|class| class.len >= PLENTY * width.max(FOLDS)) {
        FEW_FOLDS
    } else {
        FOLDS
    };
    let held_out = cross_validate(&sample, &table, (&choice, &rule), folds, control)?;
    let class = |(side, held_out): (usize, HeldOut)| TrainedClass {
        model: rule.classes[side].model.clone(),
        columns: sample.filled(side, &choice),
        held_out,
    };
    let transforms = sample.moments(choice.is_transformed).transforms.iter().zip(&table.measurements);
    let idle = table.factors.iter().enumerate().filter(|(f, _)| !choice.factors.contains(f));
    Ok(Trained {
        classes: held_out.into_iter().enumerate().map(class).collect(),
        smoothing: choice.smoothing,
        transformed: transforms.filter(|own| own.0.is_some()).map(|own| own.1.name.clone()).collect(),
        left_out: table
            .left_out
            .iter()
            .cloned()
            .chain(idle.map(|own| (own.1.name.clone(), "no help")))
            .collect(),
        candidates,
        folds,
    })
}
