//! From one start to the maximum above it, or to the reason that there is none.

use super::diagnose::{Finding, Stop, is_touching, reciprocal_reach, unfinished};
use super::nonsmooth::{Contact, converge_among_kinks, converge_within_limits, escapes, fence_ends, sharpen};
use super::start::{clear_moving_ends, cover_rows};
use super::tolerances::MANY_ROWS;
use super::{Coordinates, Goal, Likelihood, Plan, Problem, Solution};
use crate::error::{Cause, Error, Result};
use crate::math::linalg::packed;
use crate::model::{Leaf, Purpose, Transform};
use crate::optimize::{
    Bounds, Effort, Found, Function, Method, Minimum, Objective, Quadratic, Verdict, converge, search,
};

/// The smoothing that is left of a corner after a short run, and after any other.
const ROUGH_CORNER: f64 = 5e-3;
const SHARP_CORNER: f64 = 1e-10;

/// Lets a search without Hessians use the tape, in coordinates of about one sigma from its start.
struct Plain<'a, 'b>(&'a mut Likelihood<'b>, Quadratic);

impl Function for Plain<'_, '_> {
    fn value(&mut self, x: &[f64]) -> Result<f64> {
        self.0.evaluate(x, None, &mut self.1).map(|()| self.1.value())
    }

    fn gradient(&mut self, out: &mut [f64]) -> bool {
        out.copy_from_slice(self.1.gradient());
        true
    }
}

/// Runs the optimiser from the solution's values, and moves them to where it ends.
fn descend(
    problem: &Problem,
    solution: &mut Solution,
    origin: &[f64],
    purpose: Purpose,
    effort: Effort,
) -> Result<Minimum> {
    let Solution { values, held, smoothing, contact, is_identified, .. } = solution;
    let coordinates = Coordinates::new(problem.model, held);
    let plan = Plan { purpose, rounded: problem.model.is_irregular(held), ..problem.plan(held) };
    let is_smoothed = plan.rounded;
    let is_cheap = problem.data.len() > MANY_ROWS
        && !plan.cost(problem.model, problem.data.len(), problem.control)?.reads_rows;
    let mut objective = problem.likelihood(plan);
    objective.is_stiff = *is_identified;
    // A corner need only be spread over some rows. A barrier needs its width to stay clear of floats.
    let has_barrier = || {
        let is_edged = |leaf: &&Leaf| leaf.family.has_jumps();
        problem
            .model
            .root
            .leaves()
            .into_iter()
            .filter(is_edged)
            .any(|leaf| problem.data.layout.has_exact(leaf.column))
    };
    let widest = if is_smoothed && !has_barrier() { 0.5 / (problem.data.len() as f64).sqrt() } else { 1.0 };
    let smoothing = smoothing.min(widest);
    (objective.origin, objective.smoothing) = (values.to_vec(), [smoothing, 0.0]);
    let (mut x, mut bounds) = coordinates.outset(values);
    for k in (0..x.len()).filter(|&k| coordinates.parameter(k).transform == Transform::Reciprocal) {
        bounds[k].upper = bounds[k].upper.min(reciprocal_reach(problem, origin[coordinates.free[k]]));
    }
    let fences = if is_smoothed { fence_ends(problem, &coordinates, &mut bounds)? } else { Vec::new() };
    fences.iter().for_each(|&(k, _)| x[k] = bounds[k].clamp(x[k]));
    if let Some(method) = problem.request.method.filter(|_| !x.is_empty()) {
        x = approach(&mut objective, method, &x, &bounds)?.map_or(x, |found| found.x);
    }
    let has_kinks = !x.is_empty() && problem.model.has_kinks();
    let mut minimum = match has_kinks {
        true => converge_among_kinks(problem, &mut objective, &x, &bounds, effort)?,
        false => converge(&mut objective, &x, &bounds, problem.data.size, effort)?,
    };
    *contact = Contact::default();
    if matches!(minimum.verdict, Verdict::Unfinished | Verdict::Invalid | Verdict::Degenerate(_))
        && effort >= Effort::Brief
        && !is_smoothed
        && !problem.model.margins(held).is_empty()
        && let Some(found) = converge_within_limits(problem, &mut objective, &minimum, &bounds)?
    {
        (minimum, *contact) = found;
    }
    if matches!(minimum.verdict, Verdict::Regular { .. } | Verdict::Unfinished)
        && problem.is_cautious
        && problem.model.has_density()
        && let Some(ways) = escapes(&mut objective, &minimum, &bounds)?
    {
        minimum.verdict = Verdict::Runaway(ways);
    }
    // Where a step costs nothing, one more gives a closed form's errors to the last digit.
    if is_cheap
        && !has_kinks
        && contact.limits.is_empty()
        && matches!(minimum.verdict, Verdict::Regular { .. })
    {
        minimum = converge(&mut objective, &minimum.x, &bounds, problem.data.size, effort)?;
    }
    if is_smoothed && matches!(minimum.verdict, Verdict::Regular { .. }) {
        let finest = if effort == Effort::Glance { ROUGH_CORNER } else { SHARP_CORNER };
        sharpen(problem, &mut objective, &mut minimum, &bounds, &coordinates, finest)?;
    }
    let is_on_fence = |&&(k, fence): &&(usize, f64)| minimum.x[k] == fence;
    if let (Some(&(k, _)), Verdict::Regular { .. }) = (fences.iter().find(is_on_fence), &minimum.verdict) {
        minimum.verdict = Verdict::Degenerate(vec![k]);
    }
    if !matches!(minimum.verdict, Verdict::Invalid) {
        coordinates.advance(values, &minimum.x);
    }
    if is_smoothed && minimum.value.is_finite() {
        minimum.value = problem.value(values)?;
        // Smoothing gives some probability even to a row that has none.
        if minimum.value == f64::INFINITY {
            (minimum.value, minimum.verdict) = (f64::NAN, Verdict::Invalid);
        }
    }
    Ok(minimum)
}

/// The user's choice of search. Newton's method then only verifies and polishes its answer.
pub(super) fn approach(
    objective: &mut Likelihood,
    method: Method,
    x: &[f64],
    bounds: &[Bounds],
) -> Result<Option<Found>> {
    let mut plain = Plain(objective, Quadratic::new(x.len()));
    if !plain.value(x)?.is_finite() {
        return Ok(None);
    }
    let scale = |k: usize| {
        Some(3.0 / plain.1.hessian()[packed(k, k)].abs().sqrt())
            .filter(|s| s.is_normal())
            .unwrap_or(1.0)
            .min(bounds[k].reach)
    };
    let scales: Vec<f64> = (0..x.len()).map(scale).collect();
    search(&mut plain, method, x, bounds, Some(&scales)).map(Some)
}

/// Whether a failure will be looked into by the search for an interior maximum, which traces a profile.
fn is_left_to_profile(problem: &Problem, solution: &Solution, effort: Effort) -> bool {
    effort == Effort::Full
        && problem.request.goal == Goal::Likelihood
        && problem.model.searched_params(&solution.held).any(|(leaf, _)| leaf.family.has_moving_end())
}

/// The local search from a start. At [`Effort::Glance`] it leaves corners a little smoothed, and does not
/// search for the cause of a failure.
pub(super) fn maximize_from(problem: &Problem, mut solution: Solution, effort: Effort) -> Result<Solution> {
    if effort >= Effort::Brief && problem.model.columns.len() > problem.model.modelled {
        cover_rows(problem, &mut solution)?;
    }
    let (mut purpose, mut origin) = (Purpose::Repeated, solution.values.clone());
    let has_moving_ends = !problem.model.moving_end_params(&solution.held).is_empty();
    // Newton's method creeps along a moving end for as long as it is let, so it gets a brief turn first.
    let (mut may_clear, mut is_on_trial) = (has_moving_ends, has_moving_ends && effort >= Effort::Brief);
    for _ in 0..30 + solution.values.len() {
        let minimum = descend(
            problem,
            &mut solution,
            &origin,
            purpose,
            if is_on_trial { Effort::Brief } else { effort },
        )?;
        if matches!(minimum.verdict, Verdict::Invalid)
            && std::mem::take(&mut may_clear)
            && clear_moving_ends(problem, &mut solution)?
        {
            origin.clone_from(&solution.values);
            continue;
        }
        (solution.loglik, solution.distance) = (-minimum.value, minimum.distance);
        if std::mem::take(&mut is_on_trial)
            && !matches!(minimum.verdict, Verdict::Regular { .. } | Verdict::Invalid)
        {
            if is_left_to_profile(problem, &solution, effort) || is_touching(problem, &solution.values)? {
                return Ok(Solution { failure: Some(unfinished(problem, &solution.values)), ..solution });
            }
            continue;
        }
        let stop = Stop::new(problem, &solution, &origin, minimum, effort);
        // The quick form of the likelihood may be what stopped the search.
        let is_cut_short = match stop.verdict {
            Verdict::Invalid => true,
            Verdict::Unfinished => stop.far.is_empty() && effort >= Effort::Brief,
            _ => false,
        };
        if is_cut_short && std::mem::replace(&mut purpose, Purpose::Careful) != Purpose::Careful {
            continue;
        }
        match (stop.diagnose(&solution)?, stop.verdict) {
            (Finding::Limits(rests), _) => {
                for rest in rests {
                    (solution.values[rest.parameter], solution.held[rest.parameter]) = (rest.value, true);
                    solution.limits.push((rest.parameter, rest.limit));
                }
                continue;
            }
            (Finding::Midway, _) => continue,
            (Finding::Failure(error), _) => solution.failure = Some(error),
            (Finding::Nothing, Verdict::Regular { inner, basis }) => {
                (solution.curvature, solution.scores) = (Some((inner, basis, purpose)), None)
            }
            (Finding::Nothing, _) => {}
        }
        return Ok(solution);
    }
    solution.failure = Some(Error::Fit(
        Cause::NoConvergence,
        "no convergence: the parameters keep moving toward their limits".into(),
    ));
    Ok(solution)
}
