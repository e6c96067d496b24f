//! From one start to the maximum above it, or to the reason that there is none.

use super::{Coordinates, FAR, Likelihood, Problem, Solution};
use crate::error::{Cause, Error, Result};
use crate::math::linalg::packed;
use crate::model::{Chart, Purpose};
use crate::optimize::{
    Bounds, Found, Function, Method, Minimum, Objective, Quadratic, Verdict, search, settle,
};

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

impl Problem<'_> {
    /// Runs the optimiser from the solution's values, and moves them to where it ends.
    fn descend(&self, solution: &mut Solution, purpose: Purpose, effort: usize) -> Result<Minimum> {
        let Solution { values, held, rounding, .. } = solution;
        let coordinates = Coordinates::new(self.model, held);
        let plan = super::Plan { purpose, rounded: self.model.is_irregular(held), ..self.plan(held) };
        let is_rounded = plan.rounded;
        let is_cheap = self.data.len() > 20_000 && !plan.tape(self.model).reads_rows(crate::expr::Tier::Step);
        let mut objective = self.likelihood(plan);
        (objective.origin, objective.rounding) = (values.to_vec(), [*rounding, 0.0]);
        let (mut x, mut bounds) = (vec![0.0; coordinates.len()], vec![Bounds::NONE; coordinates.len()]);
        coordinates.begin(values, &mut x, &mut bounds);
        let fences = if is_rounded { self.fence_ends(&coordinates, &mut bounds)? } else { Vec::new() };
        fences.iter().for_each(|&(k, _)| x[k] = bounds[k].clamp(x[k]));
        if let Some(method) = self.request.method.filter(|_| !x.is_empty()) {
            x = self.approach(&mut objective, method, &x, &bounds)?.map_or(x, |found| found.x);
        }
        let has_kinks = !x.is_empty() && self.model.has_kinks();
        let mut minimum = match has_kinks && effort > 1 {
            true => self.settle_among_kinks(&mut objective, &x, &bounds, effort)?,
            false => settle(&mut objective, &x, &bounds, self.data.size, effort)?,
        };
        // Where a step costs nothing, one more gives a closed form's errors to the last digit.
        if is_cheap && !has_kinks && matches!(minimum.verdict, Verdict::Regular { .. }) {
            minimum = settle(&mut objective, &minimum.x, &bounds, self.data.size, effort)?;
        }
        if is_rounded && matches!(minimum.verdict, Verdict::Regular { .. }) {
            let finest = if effort == 0 { 5e-3 } else { 1e-10 };
            self.sharpen(&mut objective, &mut minimum, &bounds, &coordinates, finest)?;
        }
        let is_on_fence = |&&(k, fence): &&(usize, f64)| minimum.x[k] == fence;
        if let (Some(&(k, _)), Verdict::Regular { .. }) = (fences.iter().find(is_on_fence), &minimum.verdict)
        {
            minimum.verdict = Verdict::Degenerate(vec![k]);
        }
        if !matches!(minimum.verdict, Verdict::Invalid) {
            coordinates.advance(values, &minimum.x);
        }
        if is_rounded && minimum.value.is_finite() {
            minimum.value = self.value(values)?;
        }
        Ok(minimum)
    }

    /// The user's choice of search. Newton's method then only verifies and polishes its answer.
    pub(super) fn approach(
        &self,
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

    /// `effort` is as for [`settle`]; 0 is a quick look, which leaves corners a little rounded and does
    /// not search for the cause of a failure.
    pub(super) fn climb(&self, mut solution: Solution, effort: usize) -> Result<Solution> {
        let (mut purpose, origin) = (Purpose::Repeated, solution.values.clone());
        for round in 0..30 + solution.values.len() {
            let minimum = self.descend(&mut solution, purpose, effort)?;
            let free = Coordinates::new(self.model, &solution.held).free;
            let chart = |k: usize| self.model.parameters[free[k]].chart;
            let far: Vec<usize> =
                (0..free.len()).filter(|&k| chart(k).is_relative() && minimum.x[k].abs() >= FAR).collect();
            let is_regular = far.is_empty() && matches!(minimum.verdict, Verdict::Regular { .. });
            solution.loglik = -minimum.value;
            if matches!(minimum.verdict, Verdict::Invalid) && round < 2 {
                if std::mem::replace(&mut purpose, Purpose::Careful) == Purpose::Careful {
                    return Ok(solution);
                }
                continue;
            }
            // The quick form of the likelihood may be what stopped the search.
            if matches!(minimum.verdict, Verdict::Unfinished)
                && far.is_empty()
                && std::mem::replace(&mut purpose, Purpose::Careful) != Purpose::Careful
                && effort > 1
            {
                continue;
            }
            if self.request.goal == super::Goal::Likelihood && (!is_regular || self.may_spike()) {
                solution.failure = self.find_spike(&solution.values, &solution.held, !is_regular)?;
            }
            // How far the search has carried a logarithm or a logit, in all its rounds.
            let drifts = |least: f64, values: &[f64]| -> Vec<(usize, f64)> {
                let drift = |k: usize| (free[k], chart(k).coordinate(origin[free[k]], values[free[k]]));
                let relative = (0..free.len()).filter(|&k| chart(k).is_relative()).map(drift);
                relative.filter(|(_, by)| by.abs() > least).map(|(i, by)| (i, by.signum())).collect()
            };
            // One that has slid until it stopped mattering belongs at its limit.
            if solution.failure.is_none() && effort > 0 && !is_regular {
                let slid = self.losing(&solution, drifts(8.0, &solution.values), &origin)?;
                if self.hold_at_limit(&mut solution, &slid)? {
                    continue;
                }
            }
            let mut escaped = drifts(2.0 * FAR, &solution.values);
            if let (Verdict::Degenerate(level), true) = (&minimum.verdict, effort > 2 && escaped.is_empty()) {
                let mut moves = drifts(1.5, &solution.values);
                moves.retain(|(i, _)| level.iter().any(|&k| free[k] == *i));
                escaped.extend(self.find_ridge(&solution, &moves, &origin)?);
            }
            let fail = |cause, text: String| Some(Error::Fit(cause, text));
            let names = |coordinates: &[usize]| self.model.names(coordinates.iter().map(|&k| free[k]));
            solution.failure = match minimum.verdict {
                _ if solution.failure.is_some() => solution.failure,
                Verdict::Regular { inner, basis } if is_regular => {
                    let covariance = basis.as_ref().map(|basis| basis.around(&inner));
                    let variances =
                        (0..free.len()).map(|k| (k, covariance.as_ref().unwrap_or(&inner)[(k, k)]));
                    let is_vague = |&(k, variance): &(usize, f64)| {
                        effort > 2
                            && chart(k).is_relative()
                            && variance > if basis.is_some() { 0.1 } else { 4.0 }
                    };
                    let vague: Vec<_> =
                        variances.filter(is_vague).map(|(k, variance)| (free[k], variance)).collect();
                    solution.curvature = Some((inner, basis, purpose));
                    let slide = self.find_slide(&solution, &vague)?;
                    // Far out on a plateau, rounding decides which way seems downhill.
                    let ways: Vec<_> = slide.iter().flat_map(|&(i, sign)| [(i, sign), (i, -sign)]).collect();
                    if self.hold_at_limit(&mut solution, &ways)? {
                        continue;
                    }
                    let drifted = drifts(2.0, &solution.values);
                    slide.map(|slide| {
                        self.runaway(&[drifted.into_iter().find(|own| own.0 == slide.0).unwrap_or(slide)])
                    })
                }
                Verdict::Runaway(runaway)
                    if runaway.iter().all(|&(k, _)| chart(k).is_relative()) && !runaway.is_empty() =>
                {
                    let moves: Vec<_> = runaway.iter().map(|&(k, sign)| (free[k], sign)).collect();
                    if self.hold_at_limit(&mut solution, &moves)? {
                        continue;
                    }
                    Some(self.runaway(&moves))
                }
                Verdict::Runaway(runaway) if !runaway.is_empty() => {
                    Some(self.runaway(&runaway.iter().map(|&(k, sign)| (free[k], sign)).collect::<Vec<_>>()))
                }
                _ if !far.is_empty() => {
                    let moves: Vec<_> = far.iter().map(|&k| (free[k], minimum.x[k].signum())).collect();
                    let has_room = moves.iter().all(|&(i, _)| {
                        self.model.parameters[i].chart == Chart::Log
                            && (1e-280..1e280).contains(&solution.values[i])
                    });
                    if effort > 0 && (self.hold_at_limit(&mut solution, &moves)? || has_room) {
                        continue;
                    }
                    Some(self.runaway(&moves))
                }
                _ if !escaped.is_empty() => Some(self.runaway(&escaped)),
                Verdict::Degenerate(level) if level.len() == 1 => fail(
                    Cause::NotIdentified,
                    format!(
                        "the data cannot determine {}: the likelihood has no slope or curvature in it; fix it or, if it is the place of a step, scan it with surface",
                        names(&level)
                    ),
                ),
                Verdict::Degenerate(level) => fail(
                    Cause::NotIdentified,
                    format!(
                        "the data cannot tell apart {}: the likelihood is the same along a combination of them; fix one",
                        names(&level)
                    ),
                ),
                _ => fail(
                    Cause::NoConvergence,
                    format!(
                        "no convergence: the search ended at {} without a smooth maximum; try other start values or, if an argument has reached the end of its range there (a rate of 0), bound the parameters",
                        self.model.describe(&solution.values)
                    ),
                ),
            };
            return Ok(solution);
        }
        solution.failure = Some(Error::Fit(
            Cause::NoConvergence,
            "no convergence: the parameters keep moving toward their limits".into(),
        ));
        Ok(solution)
    }
}
