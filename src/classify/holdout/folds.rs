//! Holds the rows out in folds, and refits the class without each.

use rand::seq::SliceRandom;

use super::impute::{Completed, complete};
use super::{Assessed, has_plenty, resubstitute, rule_rows};
use crate::classify::{Class, Rule};
use crate::data::{Column, Dataset, Observations};
use crate::error::{Error, Result};
use crate::fit::{Request, fit};
use crate::parallel::Control;
use crate::random::Seed;

const FOLDS: usize = 10;
/// Where the rows are plenty.
const FEW_FOLDS: usize = 3;
/// The folds do not depend on the caller's seed, so that a classifier has one set of scores.
const SEED: Seed = Seed(0);

/// Rows, or the bins of a histogram, dealt out among the folds. A counted row is dealt copy by copy.
struct Deal<'a> {
    given: Observations<'a>,
    counts: Vec<f64>,
    /// The fold that gets each row's first copy.
    first: Vec<usize>,
    folds: usize,
}

impl<'a> Deal<'a> {
    fn new(given: Observations<'a>, folds: usize) -> Self {
        let counts: Vec<f64> = match (given.columns[0], given.counts) {
            (Column::Histogram { counts, .. }, _) | (_, Some(counts)) => {
                counts.iter().map(|n| n.max(0.0)).collect()
            }
            _ => vec![1.0; given.len()],
        };
        let mut order: Vec<usize> = (0..counts.len()).collect();
        order.shuffle(&mut SEED.child("folds").rng());
        let (mut first, mut next) = (vec![0; counts.len()], 0);
        for row in order {
            first[row] = next;
            next = (next + (counts[row] % folds as f64) as usize) % folds;
        }
        Self { given, counts, first, folds }
    }

    /// The copies of each row that are in the fold, and those that are not.
    fn split(&self, fold: usize) -> (Vec<f64>, Vec<f64>) {
        let split = |(&count, &first): (&f64, &usize)| {
            let turn = (fold + self.folds - first) % self.folds;
            let held = ((count - turn as f64) / self.folds as f64).ceil().max(0.0);
            (held, count - held)
        };
        self.counts.iter().zip(&self.first).map(split).unzip()
    }

    fn with_counts<'b>(&self, counts: &'b [f64]) -> Observations<'b>
    where
        'a: 'b,
    {
        let columns = self.given.columns.iter().copied();
        match self.given.columns[0] {
            Column::Histogram { edges, .. } => Observations {
                columns: [Column::Histogram { counts, edges }].into_iter().collect(),
                ..Observations::default()
            },
            _ => Observations {
                columns: columns.collect(),
                counts: Some(counts),
                weights: self.given.weights,
                drop_missing: self.given.drop_missing,
            },
        }
    }
}

/// The class as these rows would have it; `None` if they have no fit.
fn refit(class: &Class, data: &Dataset, control: &Control) -> Result<Option<Class>> {
    let afresh = Request::new(&class.model, &[])?;
    for request in [afresh.near(&class.model, &class.values), afresh] {
        match fit(&class.model, data, &request, control) {
            Ok(found) => return Ok(Some(class.at(class.model.usable(&found.values)))),
            Err(Error::Stopped) => return Err(Error::Stopped),
            Err(_) => {}
        }
    }
    Ok(None)
}

/// The rows of one fold, and the sum of the squares of their weights.
fn assess_fold(
    rule: &Rule,
    side: usize,
    deal: &Deal,
    fold: usize,
    control: &Control,
) -> Result<(Assessed, f64)> {
    let (class, (held, others)) = (&rule.classes[side], deal.split(fold));
    let held = Dataset::new(&class.model, &deal.with_counts(&held))?;
    let Completed { columns, weights, squares } = complete(class, &held, SEED.nth(fold as u64), control)?;
    if weights.is_empty() {
        return Ok((Assessed::default(), 0.0));
    }
    let rows =
        rule_rows(rule, side, &columns.iter().map(|column| &column[..]).collect::<Vec<_>>(), weights.len());
    let refitted = refit(class, &Dataset::new(&class.model, &deal.with_counts(&others))?, control)?;
    let (mut without, has_fit) = (rule.clone(), refitted.is_some());
    without.classes[side] = refitted.unwrap_or_else(|| class.clone());
    let mut assessed = Assessed::plainly(&without, &rows, side == 0, control)?;
    if !has_fit {
        assessed.scores.fill(f64::NAN);
    }
    Ok((Assessed { weights, resubstituted: resubstitute(rule, side, &rows, control)?, ..assessed }, squares))
}

/// Every row under the fit to the other folds, and the number of folds.
pub(super) fn assess(
    rule: &Rule,
    side: usize,
    given: &Observations,
    control: &Control,
) -> Result<(Assessed, usize)> {
    let parameters = rule.classes[side].values.len() as f64;
    let folds = if has_plenty(&rule.classes[side]) { FEW_FOLDS } else { FOLDS };
    let (deal, nanos) =
        (Deal::new(given.clone(), folds), (2e4 + 20.0 * given.len() as f64) * parameters * folds as f64);
    let each = control.map(
        folds,
        nanos,
        || (),
        |(), fold, control| assess_fold(rule, side, &deal, fold, control),
    )?;
    let mut all = Assessed::joined(each.iter().map(|fold| &fold.0));
    let squares = each.iter().map(|fold| fold.1).sum::<f64>();
    // Kish's effective sample size.
    let total = all.weights.iter().sum::<f64>();
    all.size = total * (total / squares);
    if all.size == all.weights.len() as f64 && all.weights.iter().all(|&weight| weight == 1.0) {
        all.weights.clear();
    }
    Ok((all, folds))
}
