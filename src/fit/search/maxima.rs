//! The local maxima that come close to a fit's own: noted during the search, then verified and told apart.

use serde::{Deserialize, Serialize};

use super::mixture::ordered;
use crate::error::{Error, Result};
use crate::expr::{Graph, Machine, Tape};
use crate::fit::estimates::estimates_at;
use crate::fit::maximize::maximize;
use crate::fit::tolerances::{CLOSE, DISTINCT};
use crate::fit::{Estimates, Problem, Solution, representative};
use crate::model::{Scope, compiled};
use crate::random::Seed;
use crate::real;

/// The most that a fit reports.
const MOST_MAXIMA: usize = 24;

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

/// The estimates of a whole fit, with the other maxima that its search met.
pub fn report(problem: &Problem, solution: &Solution) -> Result<Estimates> {
    let mut estimates = estimates_at(problem, solution)?;
    let floor = solution.loglik * problem.gain - CLOSE;
    let is_news = |end: &&LocalMaximum| end.loglik > floor && !end.is_beside(&estimates);
    let mut ends: Vec<&LocalMaximum> = solution.seen.iter().filter(is_news).collect();
    if ends.is_empty() {
        return Ok(estimates);
    }
    ends.sort_by(|a, b| b.loglik.total_cmp(&a.loglik));
    let own = LocalMaximum { values: solution.values.clone(), loglik: solution.loglik * problem.gain };
    let (mut distinct, mut others) = (vec![own], Vec::new());
    for end in ends {
        if others.len() == MOST_MAXIMA || is_among(problem, end, &distinct)? {
            continue;
        }
        let verified = confirmed(problem, end, solution)?;
        if let Some(found) = &verified {
            let maximum = LocalMaximum { values: found.values.clone(), loglik: found.loglik * problem.gain };
            if !is_among(problem, &maximum, &distinct)? && !maximum.is_beside(&estimates) {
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
fn confirmed(problem: &Problem, end: &LocalMaximum, own: &Solution) -> Result<Option<Solution>> {
    let mut values = ordered(problem, &end.values, &problem.request.held);
    for i in 0..values.len() {
        if values[i] * own.values[i] < 0.0 && problem.model.is_nonlinear() {
            let mut mirrored = values.clone();
            mirrored[i] = -values[i];
            if (problem.value(&mirrored)? + end.loglik).abs() < DISTINCT {
                values = mirrored;
            }
        }
    }
    let request = problem.request.near(problem.model, &values);
    match maximize(&Problem { request: &request, is_cautious: true, ..problem.clone() }) {
        Err(Error::Stopped) => Err(Error::Stopped),
        found => Ok(found.ok().filter(Solution::is_regular)),
    }
}

/// Whether it is one of the `known`. Maxima that give each row the same probability are one, whatever
/// their values: components may have swapped names, or a phase gone once round.
fn is_among(problem: &Problem, maximum: &LocalMaximum, known: &[LocalMaximum]) -> Result<bool> {
    for other in known.iter().filter(|other| (other.loglik - maximum.loglik).abs() < DISTINCT) {
        if other.values == maximum.values || separation(problem, &other.values, &maximum.values)? < 0.1 {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The root of the summed squares of what the rows' terms differ by, between two points. It is also
/// about the standard deviation, from sample to sample, of the difference in log-likelihood.
pub(super) fn separation(problem: &Problem, first: &[f64], second: &[f64]) -> Result<f64> {
    let (model, is_weighted) = (problem.model, !problem.data.layout.is_plain());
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
    let table = representative(model, problem.data, is_weighted);
    let mut squares = vec![0.0; table.len];
    let mut machine = Machine::new(&tape, &[model.inputs(first), model.inputs(second)].concat());
    machine.fill(&table.rows(), Seed(0), &mut [&mut squares], problem.control)?;
    Ok((problem.gain * squares.iter().sum::<f64>()).sqrt())
}
