//! The search for the places of a curve's peaks and the frequencies of its waves.
//!
//! A start must lie within a peak's width of it, or within a cycle over the whole range, so chance does not
//! find one. Each feature in turn is taken out, the rest is fitted, and it is put back where the
//! residuals show one.

use super::is_soon_beaten;
use super::placing::Placer;
use super::residuals::Sign;
use crate::data::Table;
use crate::error::Result;
use crate::fit::local::maximize_from;
use crate::fit::search::single::maximize_once;
use crate::fit::search::{Outset, search_starts};
use crate::fit::start::within;
use crate::fit::tolerances::{CLOSE, DECISIVE, DISTINCT, TIE};
use crate::fit::{Goal, Problem, Solution, representative};
use crate::model::{Feature, Reason};
use crate::optimize::Effort;

/// The most features that are placed, and the most times that all are moved again.
const MOST_FEATURES: usize = 32;
const ROUNDS: usize = 3;
/// Up to this many rows, a short run that ends badly is worth a longer one even if it is not the best.
const FEW: usize = 2000;

/// An end that is no maximum, such as a peak shrunk onto one row, counts only if it leads by much.
fn penalised_loglik(end: &Solution) -> f64 {
    (end.loglik - if end.is_regular() { 0.0 } else { DECISIVE }).max(f64::NEG_INFINITY)
}

impl Solution {
    fn keep_worthier(&mut self, mut end: Self) {
        if penalised_loglik(&end) > penalised_loglik(self) + TIE {
            self.replace(end);
        } else {
            self.seen.append(&mut end.seen);
            self.note(&end);
        }
    }
}

pub(super) struct Scanner<'a> {
    pub problem: &'a Problem<'a>,
    blank: &'a Solution,
    pub table: &'a Table<'a>,
    pub placers: Vec<Placer<'a>>,
    /// For each column that a feature lies along, the rows in its order.
    pub orders: Vec<Vec<usize>>,
}

/// The rows in the order of `x`.
pub(super) fn rising(x: &[f64]) -> Vec<usize> {
    let mut rows: Vec<(f64, usize)> = x.iter().copied().zip(0..).collect();
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    rows.into_iter().map(|(_, row)| row).collect()
}

/// The best end, if the model has features with no start.
pub fn scan_features(problem: &Problem, outset: Outset) -> Result<Option<Solution>> {
    let (model, Outset { blank, known, structure }) = (problem.model, outset);
    let is_open = structure.has(Reason::UnstartedCurve) && problem.request.goal == Goal::Likelihood;
    let features = if is_open { model.features() } else { Vec::new() };
    if features.is_empty() {
        return Ok(None);
    }
    let table = representative(model, problem.data, !problem.data.layout.is_plain());
    let (placers, orders) = (Vec::new(), vec![Vec::new(); model.columns.len()]);
    let mut scanner = Scanner { problem, blank, table: &table, placers, orders };
    let mut start = blank.values.clone();
    features.iter().take(MOST_FEATURES).for_each(|feature| scanner.add(feature, known, &mut start));
    if scanner.placers.is_empty() {
        return Ok(None);
    }
    scanner.run(start, outset).map(Some)
}

impl<'a> Scanner<'a> {
    /// Takes on a feature, if it has anything to place, and spreads it over all the rows at the `start`.
    fn add(&mut self, feature: &'a Feature, known: &[bool], start: &mut Vec<f64>) {
        let (model, ends) = (self.problem.model, self.sort_by(feature.column));
        let row: Vec<f64> =
            (0..model.columns.len()).map(|c| self.table.columns[c][self.table.len / 2]).collect();
        let Some(mut placer) = Placer::new(model, feature, known, &self.blank.values, (&row, ends)) else {
            return;
        };
        match placer.placed(start, &Sign::covering(ends)) {
            Some(placed) => *start = placed,
            // Its bounds keep it from the middle.
            None => placer.params().for_each(|i| start[i] = within(model, i, 1.0)),
        }
        self.placers.push(placer);
    }

    fn run(&mut self, start: Vec<f64>, outset: Outset) -> Result<Solution> {
        let (problem, Outset { blank, known, structure }) = (self.problem, outset);
        let mut best = self.build(start, known)?;
        if self.placers.len() > 1 {
            best = self.improve(best)?;
        }
        best = self.finish(best)?;
        // What lies under the features may have many maxima of its own.
        let has_mixture = structure.has(Reason::Mixture);
        if best.is_regular() && !has_mixture && !is_soon_beaten(problem, blank, known, &best)? {
            return Ok(best);
        }
        let mut found = Solution { seen: Vec::new(), ..search_starts(problem, outset)? };
        if penalised_loglik(&found) > penalised_loglik(&best) + TIE {
            best.replace(found.clone());
            best = self.improve(best)?;
            best = self.finish(best)?;
        }
        // The scan's form of a maximum has the plainest signs and phases, so it wins a tie.
        if best.loglik.is_nan() || found.loglik > best.loglik + TIE {
            found.seen.clone_from(&best.seen);
            found.note(&best);
            return Ok(found);
        }
        Ok(best)
    }

    /// Orders the rows by a column, and gives its extremes.
    fn sort_by(&mut self, column: usize) -> [f64; 2] {
        let (x, order) = (&self.table.columns[column], &mut self.orders[column]);
        if order.is_empty() {
            *order = rising(x);
        }
        [x[order[0]], x[order[order.len() - 1]]]
    }

    fn start(&self, values: Vec<f64>, held: &[usize]) -> Solution {
        let mut start = Solution { values, ..self.blank.clone() };
        held.iter().for_each(|&i| start.held[i] = true);
        start
    }

    /// The heights of feature `k` that are free to be 0.
    fn heights(&self, k: usize) -> Vec<usize> {
        let can_vanish = |&i: &usize| {
            let parameter = &self.problem.model.parameters[i];
            !self.blank.held[i] && parameter.transform.can_start(0.0)
        };
        self.placers[k].feature.heights.iter().copied().filter(can_vanish).collect()
    }

    /// The least that a height can be.
    fn nothing(&self, i: usize) -> f64 {
        let parameter = &self.problem.model.parameters[i];
        0f64.clamp(parameter.lower, parameter.upper)
    }

    /// The parameters that wait while only the first `count` features are present.
    fn absent(&self, count: usize) -> Vec<usize> {
        let params = |k: usize| self.placers[k].pins().chain(self.heights(k));
        let present: Vec<usize> = (0..count).flat_map(params).collect();
        // Features that share a height come and go together.
        let (joined, later): (Vec<_>, Vec<_>) =
            (count..self.placers.len()).partition(|&k| self.heights(k).iter().any(|i| present.contains(i)));
        let present: Vec<usize> = joined.into_iter().flat_map(params).chain(present).collect();
        later.into_iter().flat_map(params).filter(|i| !present.contains(i)).collect()
    }

    /// Fits what lies under the features, and then adds them one by one.
    fn build(&mut self, mut values: Vec<f64>, known: &[bool]) -> Result<Solution> {
        let (problem, count) = (self.problem, self.placers.len());
        let shapes: Vec<usize> = self.placers.iter().flat_map(Placer::pins).collect();
        let with_heights = self.start(values.clone(), &shapes);
        (0..count).flat_map(|k| self.heights(k)).for_each(|i| values[i] = self.nothing(i));
        let mut current = self.blank.clone();
        // A rate with nothing under its peaks cannot do without them.
        for start in [self.start(values, &self.absent(0)), with_heights] {
            let known: Vec<bool> =
                known.iter().zip(&start.held).map(|(&known, &held)| known || held).collect();
            current = maximize_once(problem, start, &known)?;
            if current.loglik.is_finite() {
                break;
            }
        }
        for k in 0..count {
            if current.loglik.is_finite() {
                let absent = self.absent(k + 1);
                let mut next = self.relocate(k, &current.values, &absent)?;
                // What was a maximum with a feature left out is none with it.
                if k > 0 && absent == self.absent(k) {
                    next.keep_worthier(current);
                } else if next.loglik.is_nan() {
                    next = maximize_from(problem, self.start(current.values, &absent), Effort::Brief)?;
                }
                current = next;
            }
        }
        Ok(current)
    }

    /// Moves each feature in turn, until none gains by it.
    fn improve(&mut self, mut best: Solution) -> Result<Solution> {
        let (count, mut idle) = (self.placers.len(), 0);
        for k in (0..count).cycle().take(ROUNDS * count) {
            if idle == count || best.loglik.is_nan() {
                break;
            }
            let before = penalised_loglik(&best);
            let moved = self.relocate(k, &best.values, &[])?;
            best.keep_worthier(moved);
            idle = if penalised_loglik(&best) > before + DISTINCT { 1 } else { idle + 1 };
        }
        Ok(best)
    }

    /// Verifies the best end, with its peaks facing the better way and its phases in their plainest form.
    fn finish(&mut self, mut best: Solution) -> Result<Solution> {
        if best.loglik.is_nan() {
            return Ok(best);
        }
        for k in 0..self.placers.len() {
            for values in self.placers[k].mirrored(&best.values) {
                if self.problem.value(&values)? > DISTINCT - best.loglik {
                    best.keep_worthier(maximize_from(self.problem, self.start(values, &[]), Effort::Glance)?);
                }
            }
        }
        let seen = std::mem::take(&mut best.seen);
        best = maximize_from(self.problem, self.start(best.values, &[]), Effort::Full)?;
        for k in 0..self.placers.len() {
            for values in self.placers[k].rewound(&best.values) {
                let turned = maximize_from(self.problem, self.start(values, &[]), Effort::Full)?;
                if penalised_loglik(&turned) > penalised_loglik(&best) - TIE {
                    best = turned;
                }
            }
        }
        Ok(Solution { seen, ..best })
    }

    /// The best end with feature `k` put anywhere, from these values of the rest. The `absent` stay held.
    fn relocate(&mut self, k: usize, values: &[f64], absent: &[usize]) -> Result<Solution> {
        let problem = self.problem;
        let pinned: Vec<usize> = self.placers[k].pins().chain(absent.iter().copied()).collect();
        let base = self.without(k, values, &pinned)?;
        let mut best = self.blank.clone();
        for values in self.sightings(k, &base.values)? {
            problem.work.add_starts(1);
            let placed = maximize_from(problem, self.start(values, &pinned), Effort::Glance)?;
            // Freeing its shape does not triple what a feature gains.
            if placed.loglik.is_nan()
                || 3.0 * (placed.loglik - base.loglik + CLOSE) < best.loglik - base.loglik
            {
                continue;
            }
            let mut end = maximize_from(problem, self.start(placed.values, absent), Effort::Glance)?;
            let slack = if problem.data.len() <= FEW { CLOSE } else { 0.0 };
            if !end.is_regular() && end.loglik > penalised_loglik(&best) - slack {
                end = maximize_from(problem, self.start(end.values, absent), Effort::Brief)?;
            }
            best.keep_worthier(end);
        }
        Ok(best)
    }

    /// The fit with feature `k` taken out or, if the model cannot do without it, spread over all the rows.
    fn without(&mut self, k: usize, values: &[f64], pinned: &[usize]) -> Result<Solution> {
        let placer = &mut self.placers[k];
        let broad = placer.placed(values, &Sign::covering(placer.ends)).unwrap_or_else(|| values.to_vec());
        let (heights, mut flat) = (self.heights(k), broad.clone());
        heights.iter().for_each(|&i| flat[i] = self.nothing(i));
        let base =
            maximize_from(self.problem, self.start(flat, &[pinned, &heights].concat()), Effort::Glance)?;
        if base.loglik.is_finite() {
            Ok(base)
        } else {
            maximize_from(self.problem, self.start(broad, pinned), Effort::Glance)
        }
    }
}
