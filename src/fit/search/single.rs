//! The local search from the one start that the data suggest.

use super::{Outset, Search};
use crate::error::Result;
use crate::fit::local::maximize_from;
use crate::fit::start::{fallback, start_evenly};
use crate::fit::tolerances::MANY_ROWS;
use crate::fit::{Goal, Problem, Solution, representative};
use crate::model::Structure;
use crate::optimize::Effort;

/// Fewer rows than this for each parameter may well have no maximum, and so give no start for all of them.
const ROWS_A_PARAMETER: usize = 50;

/// The first search of most models, and the only one of many.
pub(super) struct SingleStart;

impl Search for SingleStart {
    fn suits(&self, _: &Structure) -> bool {
        true
    }

    fn improve(&self, problem: &Problem, outset: Outset, start: Solution) -> Result<Solution> {
        maximize_once(problem, start, outset.known)
    }
}

pub(super) fn maximize_once(problem: &Problem, mut solution: Solution, known: &[bool]) -> Result<Solution> {
    let model = problem.model;
    // Only all the rows tell how far a moving end may go.
    let may_thin = problem.data.len() > MANY_ROWS && model.moving_end_params(&solution.held).is_empty();
    problem.work.add_starts(usize::from(solution.held.contains(&false)));
    let mut is_exact = true;
    if known.contains(&false) {
        let is_weighted = !problem.data.layout.is_plain();
        // A few rows give a good start, but only all can show that one lies at a limit.
        let few = (may_thin && !model.is_irregular(&solution.held)).then(|| problem.thinned(2000)).flatten();
        for data in few.iter().map(|(data, _)| data).chain([problem.data]) {
            let table = representative(model, data, is_weighted);
            start_evenly(problem, &table, known, &mut solution.values)?;
            if (0..known.len())
                .all(|i| known[i] || model.parameters[i].transform.can_start(solution.values[i]))
            {
                break;
            }
        }
        is_exact = model.root.mixtures().is_empty()
            && (0..model.modelled).all(|c| problem.data.layout.is_exact(c))
            && model.constraints.is_empty()
            && problem.request.goal == Goal::Likelihood;
    }
    for i in (0..known.len())
        .filter(|&i| !known[i] && !model.parameters[i].transform.can_start(solution.values[i]))
        .collect::<Vec<_>>()
    {
        let (parameter, limit) = (&model.parameters[i], solution.values[i]);
        // Only for complete data does a start at a limit prove that the maximum is there.
        if is_exact
            && !limit.is_nan()
            && parameter.transform.is_relative()
            && model.root.leaves().iter().all(|leaf| leaf.truncation == [None, None])
        {
            solution.held[i] = true;
            solution.limits.push((i, limit));
        } else {
            solution.values[i] = fallback(problem, i);
        }
    }
    if !solution.limits.is_empty() && !problem.value(&solution.values)?.is_finite() {
        model.check_finite(problem.data)?;
        let mut inside = solution.clone();
        for (i, _) in std::mem::take(&mut inside.limits) {
            (inside.values[i], inside.held[i]) = (fallback(problem, i), false);
        }
        return maximize_from(problem, inside, Effort::Full);
    }
    // Where the steps read the rows, most of the way can be covered on a few of them.
    let is_costly = problem.data.len() > 30_000
        && problem.plan(&solution.held).cost(model, problem.data.len(), problem.control)?.reads_rows;
    if let Some((data, setting)) = is_costly
        .then(|| problem.thinned((problem.data.len() / 20).max(ROWS_A_PARAMETER * solution.values.len())))
        .flatten()
        .filter(|_| may_thin && problem.request.start.contains(&None))
    {
        let warm = maximize_from(
            &Problem { data: &data, setting, ..problem.clone() },
            solution.clone(),
            Effort::Once,
        )?;
        if warm.is_regular() && warm.limits == solution.limits {
            let found =
                maximize_from(problem, Solution { values: warm.values, ..solution.clone() }, Effort::Full)?;
            if found.is_regular() {
                return Ok(found);
            }
        }
    }
    maximize_from(problem, solution, Effort::Full)
}
