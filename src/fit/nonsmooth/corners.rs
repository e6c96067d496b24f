//! Maxima that are not smooth: on a corner or an edge of a family, or on a kink that the user wrote.

use super::kinks::walk_kinks;
use crate::error::Result;
use crate::fit::local::approach;
use crate::fit::tolerances::TIE;
use crate::fit::{Coordinates, Goal, Likelihood, Output, Plan, Problem};
use crate::math::linalg::{Matrix, packed};
use crate::optimize::{Bounds, Effort, Method, Minimum, Objective, Quadratic, Verdict, converge};

/// The coordinates that are off their bounds.
fn inside(x: &[f64], bounds: &[Bounds]) -> Vec<usize> {
    (0..x.len()).filter(|&k| bounds[k].lower < x[k] && x[k] < bounds[k].upper).collect()
}

/// An unbounded coordinate that has grown until its size no longer matters, as the power of a Crystal Ball's
/// tail may. Its formula has lost its digits by then, and a search would take the rounding for kinks.
pub fn escapes(
    objective: &mut Likelihood,
    end: &Minimum,
    bounds: &[Bounds],
) -> Result<Option<Vec<(usize, f64)>>> {
    let mut at = Quadratic::new(bounds.len());
    for (k, own) in
        bounds.iter().enumerate().filter(|&(k, own)| end.x[k].abs() > 1e5 && own.contains(1e100 * end.x[k]))
    {
        let mut loss = |factor: f64| {
            let mut x = end.x.clone();
            x[k] = own.clamp(factor * x[k]);
            objective.evaluate(&x, None, &mut at).map(|()| at.value() - end.value)
        };
        if loss(0.03)?.abs() < 1e-3 && !(loss(1e-15)? < 1e-2) {
            return Ok(Some(vec![(k, end.x[k].signum())]));
        }
    }
    Ok(None)
}

/// An end of a support stops mattering beyond a limit of truncation, or a histogram's outer edge. Narrows the
/// `bounds` to those, and gives each coordinate that it has fenced with the place of its fence.
pub fn fence_ends(
    problem: &Problem,
    coordinates: &Coordinates,
    bounds: &mut [Bounds],
) -> Result<Vec<(usize, f64)>> {
    let (model, mut fences) = (problem.model, Vec::new());
    for leaf in model.root.leaves().into_iter().filter(|leaf| leaf.family.has_jumps()) {
        for (side, edge) in problem.data.outer_edges(problem.model, leaf.column).into_iter().enumerate() {
            let is_own = |&i: &usize| model.parameters[i].uses == 1;
            let end = leaf.family.jumps()[side].and_then(|k| leaf.args[k].as_param());
            let found = end.filter(is_own).map(|i| coordinates.free.binary_search(&i));
            let Some(Ok(k)) = found else { continue };
            let limit = leaf.truncation[side].as_ref().map_or(edge, |limit| model.value(limit, &[]));
            let fence = if side == 0 { edge.max(limit) } else { edge.min(limit) };
            let is_inside = bounds[k].lower < fence && fence < bounds[k].upper;
            // A value on the fence would leave the barrier no room.
            if is_inside
                && !(problem.data.layout.has_exact(leaf.column)
                    && problem.extremes(leaf.column)?[side] == fence)
            {
                *(if side == 0 { &mut bounds[k].lower } else { &mut bounds[k].upper }) = fence;
                fences.push((k, fence));
            }
        }
    }
    Ok(fences)
}

/// Follows a minimum as its smoothing shrinks to `finest`, and takes the curvature that gives errors.
pub fn sharpen(
    problem: &Problem,
    objective: &mut Likelihood,
    minimum: &mut Minimum,
    bounds: &[Bounds],
    coordinates: &Coordinates,
    finest: f64,
) -> Result<()> {
    let (m, edges) = (coordinates.len(), problem.model.edge_params());
    let mut found = Quadratic::new(m);
    let mut curvatures = |objective: &mut Likelihood, x: &[f64]| -> Result<Vec<f64>> {
        objective.evaluate(x, None, &mut found)?;
        Ok((0..m).map(|k| found.hessian()[packed(k, k)].abs()).collect())
    };
    let first = curvatures(objective, &minimum.x)?;
    let (mut stills, mut pace, mut pinned) = (0, vec![0.0; m], bounds.to_vec());
    let mut ends: Vec<usize> = (0..m).filter(|&k| edges.contains(&coordinates.free[k])).collect();
    let (mut last, mut rests) = (first.clone(), vec![false; m]);
    let (mut shrink, mut fall) = (6.0, f64::INFINITY);
    while objective.smoothing[0] > finest && stills < 2 {
        let next = objective.smoothing[0] / f64::min(shrink, 6.0 * objective.smoothing[0] / finest);
        let onward = (objective.smoothing[0] - next) / fall;
        (fall, objective.smoothing[0]) = (objective.smoothing[0] - next, next);
        // Once it has found its corner, the minimum nears it in step with the smoothing.
        let ahead: Vec<f64> = (0..m).map(|k| pinned[k].clamp(minimum.x[k] + pace[k] * onward)).collect();
        let mut reached = converge(objective, &ahead, &pinned, problem.data.size, Effort::Brief)?;
        if matches!(reached.verdict, Verdict::Invalid) {
            reached = converge(objective, &minimum.x, &pinned, problem.data.size, Effort::Brief)?;
        }
        let before = pace;
        pace = reached.x.iter().zip(&minimum.x).map(|(now, before)| now - before).collect();
        // Away from every corner, the pace falls as the square of the smoothing.
        let is_smooth = |k: usize| pace[k].abs() < 0.25 * onward * before[k].abs();
        let is_still = |k: usize| pace[k].powi(2) * first[k] < if is_smooth(k) { 1e-12 } else { 1e-18 };
        stills = if (0..m).all(is_still) { stills + 1 } else { 0 };
        // The better that foretold the minimum, the further the next round may go, as floats allow.
        let miss = |k: usize| (reached.x[k] - ahead[k]).abs() + 100.0 * f64::EPSILON * ahead[k].abs();
        let size = |of: &dyn Fn(usize) -> f64| (0..m).map(|k| of(k).powi(2) * first[k]).sum::<f64>().sqrt();
        let margin = size(&|k| pace[k] * next / fall) / size(&miss);
        shrink = if margin > 1.0 { f64::min(6.0 * margin, 1e3) } else { 6.0 };
        minimum.x = reached.x;
        if !ends.is_empty() {
            // An end that rests on the data has a curvature that grows as the smoothing shrinks.
            let now = curvatures(objective, &minimum.x)?;
            ends.iter().for_each(|&k| rests[k] = now[k] > 3.0 * last[k] || now[k] > 1e4 * first[k]);
            last = now;
            // It stops where the spacing of floats would blur its distance from them.
            let is_blurred =
                |k: &mut usize| rests[*k] && pace[*k].abs() < 100.0 * f64::EPSILON * minimum.x[*k].abs();
            for k in ends.extract_if(.., is_blurred) {
                pinned[k] = Bounds::new(minimum.x[k], minimum.x[k]);
            }
        }
    }
    objective.smoothing[0] = objective.smoothing[0].min(1e-10);
    let Verdict::Regular { inner, basis } = &mut minimum.verdict else { return Ok(()) };
    let kept: Vec<usize> = inside(&minimum.x, bounds).into_iter().filter(|&k| !rests[k]).collect();
    basis.take_if(|_| kept.len() < m);
    objective.smoothing[1] = 1.0;
    objective.evaluate(&minimum.x, basis.as_ref(), &mut found)?;
    match Matrix::from_packed(m, found.hessian()).restricted(&kept).inverse() {
        Some(inverse) => *inner = inverse.spread(&kept, m),
        None => minimum.verdict = Verdict::Degenerate(kept),
    }
    Ok(())
}

/// [`converge`], for an objective with kinks. Newton's method circles a minimum on one without end, so
/// it gets a short turn first, and a long one only if no such minimum is near.
pub fn converge_among_kinks(
    problem: &Problem,
    objective: &mut Likelihood,
    start: &[f64],
    bounds: &[Bounds],
    effort: Effort,
) -> Result<Minimum> {
    let mut minimum = converge(
        objective,
        start,
        bounds,
        problem.data.size,
        if effort == Effort::Once { effort } else { Effort::Glance },
    )?;
    for is_last in [false, true] {
        if !matches!(minimum.verdict, Verdict::Regular { .. } | Verdict::Unfinished) {
            break;
        }
        if let Some(ways) = escapes(objective, &minimum, bounds)? {
            return Ok(Minimum { verdict: Verdict::Runaway(ways), ..minimum });
        }
        if let Some(found) = verified(problem, objective, &minimum, bounds, effort)? {
            return Ok(found);
        }
        if effort < Effort::Brief {
            break;
        }
        if !is_last {
            minimum = converge(objective, start, bounds, problem.data.size, effort)?;
        }
    }
    Ok(minimum)
}

/// The minimum at or near `reached`, if there is one. On a kink it has no zero slope, but a walk along the
/// kinks can verify it or, given `effort`, a simplex.
fn verified(
    problem: &Problem,
    objective: &mut Likelihood,
    reached: &Minimum,
    bounds: &[Bounds],
    effort: Effort,
) -> Result<Option<Minimum>> {
    let (mut minimum, mut at) = (reached.clone(), Quadratic::new(bounds.len()));
    objective.evaluate(&minimum.x, None, &mut at)?;
    let is_level = |inner: &Matrix, at: &Quadratic| inner.quadratic(at.gradient()) < 1e-9;
    let is_smooth = matches!(&minimum.verdict, Verdict::Regular { inner, basis }
        if is_level(&basis.as_ref().map_or(inner.clone(), |basis| basis.around(inner)), &at));
    let (m, mut end) = (bounds.len(), None);
    let inverse =
        |curvature: &Matrix, kept: &[usize]| Some(curvature.restricted(kept).inverse()?.spread(kept, m));
    if !is_smooth
        && let Some(covariance) = inverse(&Matrix::from_packed(m, at.hessian()), &inside(&minimum.x, bounds))
    {
        end = walk_kinks(problem, objective, (bounds, covariance), (at.value(), minimum.x.clone()), 1)?;
    }
    let has_walked = end.is_some();
    if let Some(end) = end {
        (minimum.value, minimum.x, minimum.verdict) = (end.0, end.1, Verdict::Unfinished);
        objective.evaluate(&minimum.x, None, &mut at)?;
    } else if !is_smooth && effort < Effort::Brief {
        return Ok(None);
    } else if !is_smooth {
        let found = approach(objective, Method::NelderMead, &minimum.x, bounds)?;
        let Some(found) = found.filter(|found| found.failure.is_none()) else { return Ok(None) };
        minimum = converge(objective, &found.x, bounds, problem.data.size, Effort::Glance)?;
        if !matches!(minimum.verdict, Verdict::Regular { .. }) {
            if minimum.value < found.value - TIE {
                return Ok(None);
            }
            (minimum.x, minimum.value) = (found.x, found.value);
        }
        objective.evaluate(&minimum.x, None, &mut at)?;
    }
    let is_converged = matches!(minimum.verdict, Verdict::Regular { .. });
    let mut curvature = Matrix::from_packed(m, at.hessian());
    if !(effort >= Effort::Brief && steady(problem, objective, &minimum.x, &mut curvature)?) && is_converged {
        return Ok(Some(minimum));
    }
    let kept = inside(&minimum.x, bounds);
    let Some(inner) = inverse(&curvature, &kept) else { return Ok(None) };
    // A simplex also comes to rest on a plateau, along a valley, and at the brink of a jump.
    let is_weak = |&k: &usize| inner[(k, k)] * curvature[(k, k)] > 1e7;
    if !is_converged && (!has_walked && is_level(&inner, &at) || kept.iter().any(is_weak)) {
        return Ok(None);
    }
    for (k, side) in kept.iter().flat_map(|&k| [(k, -1e-6), (k, 1e-6)]).filter(|_| effort >= Effort::Brief) {
        let mut beside = minimum.x.clone();
        beside[k] = bounds[k].clamp(beside[k] + side / curvature[(k, k)].sqrt());
        objective.evaluate(&beside, None, &mut at)?;
        if !(at.value() < minimum.value + 1e-2) {
            return Ok(None);
        }
    }
    // On a kink no slope tells the distance, but nothing nearby is higher by more than a tie.
    let distance = if is_converged { minimum.distance } else { (2.0 * TIE).sqrt() };
    Ok(Some(Minimum { verdict: Verdict::Regular { inner, basis: None }, distance, ..minimum }))
}

/// Near a cusp of a shape, such as that of `|x - m|^1.1`, the curvature is mostly the nearest row's.
/// Replaces such entries by the variance of the scores, which has the same mean; tells if any were.
fn steady(problem: &Problem, objective: &Likelihood, x: &[f64], curvature: &mut Matrix) -> Result<bool> {
    let (model, plan) = (problem.model, &objective.plan);
    let is_sharp = (0..model.modelled).all(|c| plan.layout.has_exact(c));
    let kinked = model.kink_params();
    let has_cusps = || {
        model
            .root
            .leaves()
            .iter()
            .filter_map(|leaf| leaf.family.density())
            .any(|own| !own.has_only_thresholds())
    };
    if kinked.is_empty() || !has_cusps() || !is_sharp || problem.request.goal != Goal::Likelihood {
        return Ok(false);
    }
    let mut scores = problem.likelihood(Plan { output: Output::Scores, ..plan.clone() });
    scores.origin.clone_from(&objective.origin);
    let mut found = Quadratic::new(x.len());
    scores.expand(x, None, &mut found)?;
    let variance: Vec<f64> = found.hessian().iter().map(|v| v * problem.gain * problem.gain).collect();
    let coordinates = Coordinates::new(model, &plan.held);
    let is_wild = |&k: &usize| {
        kinked.contains(&coordinates.free[k])
            && !(0.5..2.0).contains(&(curvature[(k, k)] / variance[packed(k, k)]))
    };
    let wild: Vec<usize> = (0..x.len()).filter(is_wild).collect();
    for (&i, j) in wild.iter().flat_map(|i| (0..x.len()).map(move |j| (i, j))) {
        curvature.set_both(i, j, variance[packed(i, j)]);
    }
    Ok(!wild.is_empty())
}
