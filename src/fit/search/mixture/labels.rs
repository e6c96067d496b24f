//! Label switching: which of a mixture's components could trade places, and the order that they are given.

use crate::error::Result;
use crate::fit::local::maximize_from;
use crate::fit::maximize::maximize;
use crate::fit::tolerances::TIE;
use crate::fit::{Problem, Solution};
use crate::model::{Mixture, Part, Weight};
use crate::optimize::Effort;

/// The pairs of components that would give another maximum if they traded places.
pub fn unlike_pairs(problem: &Problem, mixture: &Mixture, held: &[bool]) -> Vec<(usize, usize)> {
    let own = interchangeable(problem, mixture, held);
    let is_unstarted = |params: &[usize]| params.iter().all(|&i| problem.request.start[i].is_none());
    let key = |k: usize| own[k].as_ref().filter(|(_, params)| is_unstarted(params)).map(|(key, _)| key);
    let pairs = (0..own.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
    pairs.filter(|&(a, b)| key(a).is_none() || key(a) != key(b)).collect()
}

/// For each component that could trade places with another of the same key: that, and its parameters.
fn interchangeable(
    problem: &Problem,
    mixture: &Mixture,
    held: &[bool],
) -> Vec<Option<(Vec<u8>, Vec<usize>)>> {
    let model = problem.model;
    let own = |k: usize| -> Option<(Vec<u8>, Vec<usize>)> {
        let (key, mut params) = model.pattern(&mixture.parts[k])?;
        params.push(match &mixture.weights[k] {
            Weight::Share(i) => *i,
            Weight::Given(arg) => arg.as_param()?,
            Weight::Rest => return None,
        });
        let is_free = |&i: &usize| model.parameters[i].uses == 1 && !held[i];
        (params.iter().all(is_free)
            && model.constraints.is_empty()
            && !matches!(mixture.parts[k], Part::Mixture(_)))
        .then_some((key, params))
    };
    (0..mixture.parts.len()).map(own).collect()
}

/// Gives interchangeable components the places nearest their starts, or else the order of their first
/// parameters, so that names do not depend on which start won.
pub fn ordered(problem: &Problem, values: &[f64], held: &[bool]) -> Vec<f64> {
    let (model, mut values) = (problem.model, values.to_vec());
    for mixture in model.root.mixtures() {
        let components: Vec<_> = interchangeable(problem, mixture, held).into_iter().flatten().collect();
        let count = components.len();
        let pairs = (0..count).flat_map(|a| (a + 1..count).map(move |b| (a, b)));
        // With starts, one round of swaps may not be enough.
        for (a, b) in pairs.cycle().take(count.pow(3)) {
            let ((key, first), (other, second)) = (&components[a], &components[b]);
            let gain = |(&i, &j): (&usize, &usize)| {
                let miss = |own: usize, at: usize| {
                    problem.request.start[own].map_or(0.0, |start| (values[at] - start).powi(2))
                };
                (miss(i, i) - miss(i, j)) + (miss(j, j) - miss(j, i))
            };
            let by_starts = first.iter().zip(second).map(gain).find(|&gain| gain != 0.0);
            if key == other && by_starts.unwrap_or(values[first[0]] - values[second[0]]) > 0.0 {
                first.iter().zip(second).for_each(|(&i, &j)| values.swap(i, j));
            }
        }
    }
    values
}

/// A whole fit's maximum, with alike components under the names whose starts lie nearest.
pub fn renamed(problem: &Problem, solution: Solution) -> Result<Solution> {
    let values = ordered(problem, &solution.values, &solution.held);
    if values == solution.values {
        return Ok(solution);
    }
    let request = problem.request.near(problem.model, &values);
    let named = maximize(&Problem { request: &request, ..problem.clone() })?;
    Ok(if named.is_regular() { Solution { seen: solution.seen, ..named } } else { solution })
}

pub(super) fn in_order(problem: &Problem, solution: Solution) -> Solution {
    let values = ordered(problem, &solution.values, &solution.held);
    if values == solution.values {
        return solution;
    }
    let sorted =
        maximize_from(problem, Solution { values, curvature: None, ..solution.clone() }, Effort::Full);
    sorted
        .ok()
        .filter(|sorted| sorted.is_regular() && sorted.loglik > solution.loglik - TIE)
        .unwrap_or(solution)
}
