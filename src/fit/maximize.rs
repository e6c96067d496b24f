//! A whole maximisation, stage by stage: anchors, closed forms, the searches, and second attempts.

use super::anchored::{far_anchors, maximize_anchored};
use super::capacity::check_searchable;
use super::exact::{solve_exactly, solve_linear};
use super::local::maximize_from;
use super::search::{Outset, leave_inflection, renamed, search_maxima, solve_normal_mixtures};
use super::start::fallback;
use super::tolerances::TIE;
use super::{Goal, Problem, Request, Solution};
use crate::error::{Error, Result};
use crate::model::Structure;
use crate::optimize::Effort;
use crate::refuse;

/// [`maximize`], for a whole fit: if a mixture's starts lead nowhere, it is searched without them.
pub(super) fn solve(problem: &Problem) -> Result<Solution> {
    let solution = leave_inflection(problem, maximize(problem)?)?;
    let shapes = if solution.failure.is_some() { problem.model.component_params() } else { Vec::new() };
    let is_started = |&i: &usize| problem.request.start[i].is_some() && !problem.request.held[i];
    if !shapes.iter().any(is_started) {
        return Ok(solution);
    }
    let mut request = problem.request.clone();
    shapes.into_iter().filter(is_started).for_each(|i| request.start[i] = None);
    let unaided = Problem { request: &request, is_cautious: problem.model.is_nonlinear(), ..problem.clone() };
    match maximize(&unaided) {
        Ok(found) if found.is_regular() => renamed(problem, found),
        Err(Error::Stopped) => Err(Error::Stopped),
        _ => Ok(solution),
    }
}

/// Gives an error for bad data or a bad model, and a `failure` where there is no maximum.
pub(super) fn maximize(problem: &Problem) -> Result<Solution> {
    let anchored = maximize_anchored(problem, far_anchors(problem, false)?)?;
    let first = anchored.map_or_else(|| maximize_as_written(problem), Ok);
    if !matches!(first, Ok(Solution { failure: Some(_), .. }) | Err(Error::Fit(..))) {
        return first;
    }
    // A growth of known rate needs its anchor only if the amplitude is too large or small to be squared.
    let anchors = far_anchors(problem, true)?;
    if !anchors.iter().any(|(anchor, _)| anchor.has_known_rate) {
        return first;
    }
    maximize_anchored(problem, anchors)?.map_or(first, Ok)
}

/// [`maximize`] with no anchors.
pub(super) fn maximize_as_written(problem: &Problem) -> Result<Solution> {
    let mut solution = attempt(problem)?;
    // Another path may succeed, and Newton's own is the one that can tell why none does.
    if solution.failure.is_some()
        && (problem.request.method.is_some()
            || problem.is_cautious && problem.request.start.iter().any(Option::is_some))
    {
        let request = Request { method: None, ..problem.request.clone() };
        let is_cautious = problem.is_cautious && problem.request.method.is_some();
        let other = attempt(&Problem { request: &request, is_cautious, ..problem.clone() })?;
        if problem.request.method.is_some() || other.is_regular() && other.loglik > solution.loglik - TIE {
            solution = other;
        }
    }
    solution.loglik /= problem.gain;
    Ok(solution)
}

fn attempt(problem: &Problem) -> Result<Solution> {
    let (model, mut blank) = (problem.model, Solution::blank(problem.request));
    if problem.data.is_empty() {
        return without_rows(problem, blank);
    }
    if problem.request.goal == Goal::Likelihood {
        if let Some(solution) = solve_linear(problem, &blank)? {
            return Ok(solution);
        }
        blank.exact = solve_exactly(problem, &mut blank.values, &mut blank.held)?;
        solve_normal_mixtures(problem, &mut blank)?;
    }
    check_searchable(problem, &blank.held)?;
    let is_known = |i: usize| blank.held[i] || model.parameters[i].transform.can_start(blank.values[i]);
    let known: Vec<bool> = (0..blank.values.len()).map(is_known).collect();
    let structure = Structure::new(model, &known, &blank.held);
    search_maxima(problem, Outset { blank: &blank, known: &known, structure: &structure })
}

/// No events are an observation too, if the model says how many to expect: the yields go to their floors.
fn without_rows(problem: &Problem, mut solution: Solution) -> Result<Solution> {
    let (model, extended) = (problem.model, problem.model.all_extended());
    if extended.is_empty() {
        refuse!(Data, "the data is empty: there are no rows to fit");
    }
    for i in extended
        .iter()
        .flat_map(|mixture| mixture.given())
        .filter_map(|arg| arg.as_param())
        .filter(|&i| !solution.held[i])
        .collect::<Vec<_>>()
    {
        if model.measured_params().all(|own| own != i) && model.parameters[i].lower >= 0.0 {
            (solution.values[i], solution.held[i]) = (model.parameters[i].lower, true);
        }
    }
    for i in (0..solution.held.len())
        .filter(|&i| !solution.held[i] && solution.values[i].is_nan())
        .collect::<Vec<_>>()
    {
        solution.values[i] = fallback(problem, i);
    }
    problem.work.add_starts(usize::from(solution.held.contains(&false)));
    maximize_from(problem, solution, Effort::Full)
}
