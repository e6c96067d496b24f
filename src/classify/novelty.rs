//! Accepted rows that are too far out in the good class to be good: a kind of defect that training
//! never saw has no error rate, but it does crowd the tails.

use serde::{Deserialize, Serialize};

use super::holdout::{Assessed, are_weights, scaled, thinned};
use super::rate::ErrorCount;
use super::{HeldOut, Rule};
use crate::data::{Column, Observations};
use crate::error::Result;
use crate::expr::Rows;
use crate::parallel::Control;
use crate::random::Seed;

/// The deepest tail that is looked at, as a share of the good rows.
const OUTER: f64 = 0.1;
/// The chance of an alarm on a production that has nothing new is at most this.
const FALSE_ALARMS: f64 = 0.05;
/// A row must be this much farther out than a good one, whose distances came from another fit.
const MARGINS: [f64; 2] = [0.01, 0.1];

/// Good rows, and how far out each lies by two measures: the guard's excess sees one column that is far
/// out, and minus the log-density sees many that are a little out.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outlying {
    pub scores: Vec<f64>,
    pub excess: Vec<f64>,
    pub surprise: Vec<f64>,
    pub weights: Vec<f64>,
    pub size: f64,
}

/// A distance, and the good rows that lie beyond it.
struct Tail {
    measure: usize,
    distance: f64,
    good: ErrorCount,
    /// Its share of the false alarms.
    risk: f64,
}

/// An upper bound at `level` on the share of the accepted rows of `data` that crowd the tails of the `good`
/// rows, or of a good model that has nothing fitted. A share of them is already `known` to be bad.
pub fn unexplained(
    rule: &Rule,
    data: &Observations,
    good: Option<&HeldOut>,
    [known, level]: [f64; 2],
    seed: Seed,
    control: &Control,
) -> Result<f64> {
    let plain =
        data.columns.iter().map(|column| if let Column::Values(x) = column { Some(*x) } else { None });
    let Some(columns) = plain.collect::<Option<Vec<_>>>() else { return Ok(0.0) };
    let is_fixed = good.is_none() && rule.classes[0].fit.is_none();
    let drawn = if is_fixed { Outlying::drawn(rule, seed.child("tails"), control)? } else { None };
    let outlying = good.and_then(|rows| rows.outlying.as_ref()).or(drawn.as_ref());
    let rows = Rows::new(columns, data.len());
    outlying.map_or(Ok(0.0), |outlying| outlying.unexplained(rule, &rows, known, level, control))
}

impl Outlying {
    /// The most good rows that are kept, and the number drawn from a model that has none.
    pub(super) const ROWS: usize = 20_000;

    pub(super) fn of(rows: &Assessed) -> Self {
        let step = rows.scores.len().div_ceil(Self::ROWS).max(1);
        let [excess, surprise] =
            rows.distances.each_ref().map(|distances| thinned(distances, step / rows.step));
        let (scores, weights) = (thinned(&rows.scores, step), thinned(&rows.weights, step));
        Self { scores, excess, surprise, weights, size: rows.size / step as f64 }
    }

    /// Rows drawn from a good class that is taken as true; `None` if it cannot be drawn alone.
    fn drawn(rule: &Rule, seed: Seed, control: &Control) -> Result<Option<Self>> {
        let good = &rule.classes[0];
        if rule.columns().len() > good.model.modelled {
            return Ok(None);
        }
        let mut columns = vec![vec![0.0; Self::ROWS]; good.model.modelled];
        let (mut sampler, mut out) = (
            good.model.sampler(&good.values),
            columns.iter_mut().map(|column| &mut column[..]).collect::<Vec<_>>(),
        );
        good.model.sample(&mut sampler, &good.values, &[], seed, &mut out, control)?;
        let rows = Rows::new(columns.iter().map(|column| &column[..]), Self::ROWS);
        Ok(Some(Self::of(&Assessed::plainly(rule, &rows, true, control)?)))
    }

    pub(super) fn is_sound(&self) -> bool {
        let len = self.scores.len();
        self.excess.len() == len && self.surprise.len() == len && are_weights(&self.weights, len, self.size)
    }

    /// By one measure, the tails beyond the farthest accepted row, the second, the fourth and so on.
    fn tails(&self, measure: usize, cut: f64) -> Vec<Tail> {
        let distances = [&self.excess, &self.surprise][measure].iter().copied();
        let weighted = distances.zip(scaled(&self.weights, self.scores.len(), self.size));
        let is_kept = |&((distance, _), &score): &((f64, f64), &f64)| score > cut && !distance.is_nan();
        let mut rows: Vec<(f64, f64)> =
            weighted.zip(&self.scores).filter(is_kept).map(|(row, _)| row).collect();
        rows.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let total = rows.iter().map(|row| row.1).sum::<f64>();
        let (mut tails, mut beyond, mut next, mut risk) = (Vec::new(), 0.0, 0.0, FALSE_ALARMS / 4.0);
        for (distance, weight) in rows.into_iter().filter(|_| total > 0.0) {
            if beyond > OUTER * total {
                break;
            }
            if beyond >= next {
                let good = ErrorCount::new(beyond, 0.0, total);
                tails.push(Tail { measure, distance: distance + MARGINS[measure], good, risk });
                (next, risk) = (2.0 * beyond + 1.0, risk / 2.0);
            }
            beyond += weight;
        }
        tails
    }

    /// An upper bound at `level` on the share of the accepted `rows` that crowd the good class's tails;
    /// 0 unless there are clearly more than good rows, and a `known` share of bad ones, would put there.
    fn unexplained(
        &self,
        rule: &Rule,
        rows: &Rows,
        known: f64,
        level: f64,
        control: &Control,
    ) -> Result<f64> {
        let Assessed { scores, distances, .. } = Assessed::plainly(rule, rows, true, control)?;
        let passes_guard = |row: usize| !(rule.guard.is_on() && distances[0][row] > rule.guard.slack);
        let is_accepted: Vec<bool> =
            (0..rows.len()).map(|row| scores[row] > rule.cut && passes_guard(row)).collect();
        let accepted = is_accepted.iter().filter(|&&is_accepted| is_accepted).count();
        let (mut clearest, mut share) = (0.0, 0.0);
        for Tail { measure, distance, good, risk } in [0, 1].into_iter().flat_map(|k| self.tails(k, rule.cut))
        {
            let is_out = |(&own, &is_accepted): (&f64, &bool)| usize::from(is_accepted & (own > distance));
            let out = distances[measure].iter().zip(&is_accepted).map(is_out).sum::<usize>();
            let made = ErrorCount::new(out as f64, 0.0, accepted as f64);
            let surplus = made.bound(risk, -1.0) - good.bound(risk, 1.0) - known;
            if surplus > clearest {
                (clearest, share) = (surplus, made.bound(1.0 - level, 1.0) - good.bound(1.0 - level, -1.0));
            }
        }
        Ok(share)
    }
}
