//! The local maxima that come close to a fit's own: noted during the search, then verified and told apart.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::expr::{Graph, Machine, Tape};
use crate::fit::{Estimates, Problem, Solution, representative};
use crate::model::{Scope, compiled};
use crate::random::Seed;
use crate::real;

/// How far below a fit another maximum still counts: the reach of a five-sigma interval.
pub const CLOSE: f64 = 12.5;
/// The most that a fit reports.
const MOST_MAXIMA: usize = 24;
/// Ends whose log-likelihoods differ by more than this are not one maximum.
const LEVEL: f64 = 1e-3;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LocalMaximum {
    #[serde(with = "real::many")]
    pub values: Vec<f64>,
    #[serde(with = "real::one")]
    pub loglik: f64,
}

impl LocalMaximum {
    /// Whether it lies within half an error of the estimates, where it is no news.
    pub fn is_beside(&self, estimates: &Estimates) -> bool {
        let is_near = |(i, (own, other)): (usize, (&f64, &f64))| {
            own == other || (own - other).abs() < 0.5 * estimates.error(i)
        };
        self.values.iter().zip(&estimates.values).enumerate().all(is_near)
    }
}

impl Solution {
    /// Remembers where another climb ended, if Newton's method has shown that to be a maximum.
    pub(crate) fn note(&mut self, end: &Self) {
        if end.is_regular() && end.curvature.is_some() {
            self.seen.push(LocalMaximum { values: end.values.clone(), loglik: end.loglik });
        }
    }

    /// Moves to a `better` end, and remembers this one.
    pub(crate) fn replace(&mut self, better: Self) {
        let mut former = std::mem::replace(self, better);
        self.seen.append(&mut former.seen);
        self.note(&former);
    }

    /// Moves to `end` if that is a higher maximum or the only one, and else remembers it.
    pub(crate) fn keep_higher(&mut self, end: Self) {
        let margin = if self.is_regular() { 1e-6 } else { -1e-6 };
        if end.is_regular() && !(end.loglik < self.loglik + margin) {
            self.replace(end);
        } else {
            self.note(&end);
        }
    }
}

impl Problem<'_> {
    /// The estimates of a whole fit, with the other maxima that its search met.
    pub fn report(&self, solution: &Solution) -> Result<Estimates> {
        let mut estimates = self.estimates(solution)?;
        let floor = solution.loglik * self.gain - CLOSE;
        let is_news = |end: &&LocalMaximum| end.loglik > floor && !end.is_beside(&estimates);
        let mut ends: Vec<&LocalMaximum> = solution.seen.iter().filter(is_news).collect();
        if ends.is_empty() {
            return Ok(estimates);
        }
        ends.sort_by(|a, b| b.loglik.total_cmp(&a.loglik));
        let own = LocalMaximum { values: solution.values.clone(), loglik: solution.loglik * self.gain };
        let (mut distinct, mut others) = (vec![own], Vec::new());
        for end in ends {
            if others.len() == MOST_MAXIMA || self.is_among(end, &distinct)? {
                continue;
            }
            let verified = self.confirmed(end, solution)?;
            if let Some(found) = &verified {
                let maximum = LocalMaximum { values: found.values.clone(), loglik: found.loglik * self.gain };
                if !self.is_among(&maximum, &distinct)? && !maximum.is_beside(&estimates) {
                    others.push(LocalMaximum { values: found.final_values(), loglik: found.loglik });
                    distinct.push(maximum);
                }
            }
            distinct.push(end.clone());
        }
        others.sort_by(|a, b| b.loglik.total_cmp(&a.loglik));
        estimates.others = others;
        Ok(estimates)
    }

    /// The maximum above the end of a short run, with the names and signs that the fit's `own` has.
    fn confirmed(&self, end: &LocalMaximum, own: &Solution) -> Result<Option<Solution>> {
        let mut values = self.ordered(&end.values, &self.request.held);
        for i in 0..values.len() {
            if values[i] * own.values[i] < 0.0 && self.model.is_nonlinear() {
                let mut mirrored = values.clone();
                mirrored[i] = -values[i];
                if (self.value(&mirrored)? + end.loglik).abs() < LEVEL {
                    values = mirrored;
                }
            }
        }
        let request = self.request.near(self.model, &values);
        match (Problem { request: &request, is_cautious: true, ..self.clone() }).maximize() {
            Err(Error::Stopped) => Err(Error::Stopped),
            found => Ok(found.ok().filter(Solution::is_regular)),
        }
    }

    /// Whether it is one of the `known`. Maxima that give each row the same probability are one, whatever
    /// their values: components may have swapped names, or a phase gone once round.
    fn is_among(&self, maximum: &LocalMaximum, known: &[LocalMaximum]) -> Result<bool> {
        for other in known.iter().filter(|other| (other.loglik - maximum.loglik).abs() < LEVEL) {
            if other.values == maximum.values || self.separation(&other.values, &maximum.values)? < 0.1 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The root of the summed squares of what the rows' terms differ by, between two points. It is also
    /// about the standard deviation, from sample to sample, of the difference in log-likelihood.
    pub(crate) fn separation(&self, first: &[f64], second: &[f64]) -> Result<f64> {
        let (model, is_weighted) = (self.model, !self.data.layout.is_plain());
        let tape = compiled(&[model], ("separation", is_weighted), || {
            let graph = Graph::default();
            let first = Scope::new(&graph, model);
            let second = Scope::new(&graph, model);
            let difference = first.row_term(&model.root) - second.row_term(&model.root);
            // A censored row's stand-in may be impossible at both points.
            let square = difference.equals(difference).select(difference.square(), 0.0);
            let weight = if is_weighted { graph.column(0, model.columns.len()) } else { graph.number(1.0) };
            Tape::new(&graph, &[], &[weight.select(square * weight, 0.0)])
        });
        let table = representative(model, self.data, is_weighted);
        let mut squares = vec![0.0; table.len];
        let mut machine = Machine::new(&tape, &[model.inputs(first), model.inputs(second)].concat());
        machine.fill(&table.rows(), Seed(0), &mut [&mut squares], self.control)?;
        Ok((self.gain * squares.iter().sum::<f64>()).sqrt())
    }
}
