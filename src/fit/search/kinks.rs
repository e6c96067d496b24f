//! The search among the maxima that lie on neighbouring kinks.

use super::{Outset, Search};
use crate::error::Result;
use crate::fit::local::maximize_from;
use crate::fit::nonsmooth::{KINK_GAIN, walk_kinks};
use crate::fit::{Coordinates, Problem, Solution};
use crate::model::{Reason, Structure};
use crate::optimize::Effort;

/// Walks from a maximum to the best of its neighbours.
pub(super) struct Kinks;

impl Search for Kinks {
    fn suits(&self, structure: &Structure) -> bool {
        structure.has(Reason::Kink) || !structure.nonsmooth.is_empty()
    }

    fn improve(&self, problem: &Problem, outset: Outset, mut best: Solution) -> Result<Solution> {
        let seen = std::mem::take(&mut best.seen);
        Ok(Solution { seen, ..search_kinks(problem, outset.blank, best)? })
    }
}

/// The best maximum on the kinks around a regular `solution`.
fn search_kinks(problem: &Problem, blank: &Solution, solution: Solution) -> Result<Solution> {
    let model = problem.model;
    let is_kinked = model.has_kinks() || model.is_irregular(&solution.held);
    let applies = is_kinked && solution.is_regular() && model.edge_params().is_empty();
    let Some((inner, basis, _)) = solution.curvature.as_ref().filter(|_| applies) else {
        return Ok(solution);
    };
    let (coordinates, mut values) = (Coordinates::new(model, &solution.held), solution.values.clone());
    let (x, bounds) = coordinates.outset(&values);
    let mut objective = problem.likelihood(problem.plan(&solution.held));
    objective.origin.clone_from(&values);
    let covariance = basis.as_ref().map_or(inner.clone(), |basis| basis.around(inner));
    let count = 8 + 100_000 / problem.data.len().max(1);
    let end = walk_kinks(problem, &mut objective, (&bounds, covariance), (-solution.loglik, x), count)?;
    let Some((_, x)) = end.filter(|end| -end.0 > solution.loglik + KINK_GAIN) else { return Ok(solution) };
    coordinates.advance(&mut values, &x);
    let found = maximize_from(problem, Solution { values, smoothing: 1e-8, ..blank.clone() }, Effort::Full)?;
    Ok(if found.is_regular() && found.loglik > solution.loglik { found } else { solution })
}
