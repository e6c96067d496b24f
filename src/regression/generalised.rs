//! Logistic and Poisson regression: the deviance as a sum with one predictor, and the check for separation.

use std::ops::Range;

use super::family::Family;
use super::problem::Regression;
use crate::design::basis::{Basis, listed};
use crate::design::panel::Strip;
use crate::design::predictors::{Predicted, RowTerm};
use crate::error::{Cause, Error, Result};
use crate::fit::linear::Solution;
use crate::fit::{Diagnostics, Method};
use crate::math::dense::{Constraint, Factor, add_scaled};
use crate::math::linalg::{Matrix, dot, packed};
use crate::math::simd::*;
use crate::optimize::{Bounds, Newton, Quadratic};
use crate::parallel::Control;
use crate::{refuse, vectorized};

const MAX_STEPS: usize = 200;
const MAX_STAGES: usize = 60;
/// The squared length, in standard errors, of a step too short to change the information.
const NEGLIGIBLE: f64 = 1e-14;
/// A step of this squared length gains next to nothing. If it still moves the predictor, by this sum of squares,
/// the outcome may be separated.
const IDLE: f64 = 1e-7;
const MOVING: f64 = 1e-4;
/// Each such step takes a factor of e from the weight of the rows that it moves.
const MAX_IDLE_STEPS: usize = 22;

pub struct Generalised<'a> {
    pub problem: &'a Regression<'a>,
    pub basis: &'a Basis<'a>,
    pub y: &'a [f64],
}

/// A maximum, in the basis.
pub struct Peak {
    pub coefficients: Vec<f64>,
    pub deviance: f64,
    pub information: Factor,
    diagnostics: Diagnostics,
}

/// Where Newton's method has stopped.
struct End {
    coefficients: Vec<f64>,
    at: Quadratic,
    /// The last step, and its squared length in standard errors.
    step: Vec<f64>,
    decrement: f64,
    evaluations: u64,
    /// The steps that moved the predictor for next to no gain. Rounding may have spoilt the last of them.
    idle_steps: Vec<Vec<f64>>,
}

/// Half of each row's deviance.
struct Deviance<'a> {
    of: &'a Generalised<'a>,
    /// Whether to expand each row's about its own count. One step from zero then gives a start.
    is_guess: bool,
}

impl RowTerm for Deviance<'_> {
    fn block(&mut self, rows: Range<usize>, predictors: &[Strip], out: &mut [Strip]) {
        let Regression { family, trials, offset, .. } = self.of.problem;
        let [value, slope, weight] = out else { unreachable!("one predictor has three outputs") };
        vectorized!(simd => {
            // The outputs' strips hold the rows' data until each vector is replaced.
            value.read(Some(&self.of.y[rows.clone()]), 0.0, 0.0, rows.len());
            slope.read(offset.as_deref().map(|offset| &offset[rows.clone()]), 0.0, 0.0, rows.len());
            weight.read(trials.as_deref().map(|m| &m[rows.clone()]), 0.0, 1.0, rows.len());
            for v in 0..rows.len().div_ceil(LANES) {
                let (y, m) = (value.get(simd, v), weight.get(simd, v));
                let given = predictors[0].get(simd, v) + slope.get(simd, v);
                let eta = if self.is_guess { family.guess(y, m) } else { given };
                let local = family.local(eta, y, m, trials.is_none());
                value.set(v, local.half_deviance);
                slope.set(v, local.weight.mul_sub(given - eta, local.score));
                weight.set(v, local.weight);
            }
        })
    }
}

/// Directions in which to step, by rows, and those of them that are barred.
struct Subspace {
    directions: Matrix,
    barred: Vec<usize>,
}

impl Subspace {
    /// The steps that keep to each of `held`, in about one standard error each.
    fn new(information: &Factor, held: &[Constraint]) -> Self {
        let (mut directions, mut barred) = (information.inverse.clone(), Vec::new());
        for Constraint { weights, .. } in held {
            let changes = directions.apply(weights);
            let open: Vec<usize> = (0..changes.len()).filter(|k| !barred.contains(k)).collect();
            let Some(&pivot) = open.iter().max_by(|&&a, &&b| changes[a].abs().total_cmp(&changes[b].abs()))
            else {
                break;
            };
            let along = directions[pivot].to_vec();
            for &k in open.iter().filter(|&&k| k != pivot) {
                add_scaled(&mut directions[k], -changes[k] / changes[pivot], &along);
            }
            barred.push(pivot);
        }
        Self { directions, barred }
    }

    /// Turns derivatives in the coefficients into those along the directions.
    fn project(&self, at: &mut Quadratic) {
        let size = self.directions.size;
        let gradient = self.directions.apply(at.gradient());
        let hessian = self.directions.around(&Matrix::from_packed(size, at.hessian()));
        at.all.truncate(1);
        at.all.extend(gradient.iter().chain((0..size).flat_map(|i| &hessian[i][..=i])));
    }
}

/// The number of terms of ordinary size that would blur a sum as much as rounding blurs this one. Rounding the
/// predictor moves each row's score in proportion to its weight, which may be a count of 1e15.
fn equivalent_rows(at: &Quadratic, coefficients: &[f64]) -> f64 {
    let size: f64 = coefficients.iter().enumerate().map(|(j, b)| at.hessian()[packed(j, j)] * b * b).sum();
    (1e-3 * size * at.value().abs()).sqrt() + 1e-16 * size
}

impl Generalised<'_> {
    /// Half the deviance, and its derivatives.
    fn evaluate(
        &self,
        coefficients: &[f64],
        is_guess: bool,
        out: &mut Quadratic,
        control: &Control,
    ) -> Result<()> {
        let design = &self.basis.design;
        let predicted = Predicted { design, blocks: &[design.blocks.len()], scalars: 0, pairs: &[[0, 0]] };
        predicted.totals(coefficients, &[], || Deviance { of: self, is_guess }, control)?.write(out);
        control.check()
    }

    pub fn peak(&self, control: &Control) -> Result<Peak> {
        let found = self.maximize_from_guess(control);
        if !matches!(found, Err(Error::Fit(Cause::NoConvergence, _))) {
            return found;
        }
        // Huge counts can drown the sign of separation, which depends only on which counts are zero.
        let y: Vec<_> = self.y.iter().map(|y| y.min(1.0)).collect();
        let capped =
            |trials: &[f64]| (0..y.len()).map(|row| y[row] + (trials[row] - self.y[row]).min(1.0)).collect();
        let problem = Regression {
            response_name: self.problem.response_name.clone(),
            response: y.as_slice().into(),
            trials: self.problem.trials.as_deref().map(capped),
            offset: None,
            design: self.problem.design.view(),
            groupings: Vec::new(),
            ..*self.problem
        };
        Generalised { problem: &problem, basis: self.basis, y: &y }.maximize_from_guess(control).and(found)
    }

    fn maximize_from_guess(&self, control: &Control) -> Result<Peak> {
        let p = self.basis.design.width();
        let information = |at: &Quadratic| Factor::new(&Matrix::from_packed(p, at.hessian()), p, control);
        let (mut start, mut at) = (vec![0.0; p], Quadratic::new(p));
        self.evaluate(&start, true, &mut at, control)?;
        let factor = information(&at)?;
        if factor.is_complete() {
            add_scaled(&mut start, -1.0, &factor.solve(at.gradient()));
        }
        let mut end = self.minimize(&start, None, control)?;
        let (mut starts, mut evaluations) = (1, 1 + end.evaluations);
        // Among extreme covariates the guess may overflow, and is then drawn in.
        for _ in 0..MAX_STAGES {
            if end.at.value().is_nan() {
                start.iter_mut().for_each(|part| *part *= 0.5);
                end = self.minimize(&start, None, control)?;
                (starts, evaluations) = (starts + 1, evaluations + end.evaluations);
            }
        }
        if (NEGLIGIBLE..IDLE).contains(&end.decrement) {
            self.evaluate(&end.coefficients, false, &mut end.at, control)?;
            evaluations += 1;
        }
        let information = information(&end.at)?;
        let is_peak = end.decrement < IDLE && information.is_complete();
        if !is_peak || self.moves(&end.step) {
            let mut directions = end.idle_steps.iter().chain([&end.step]).rev();
            directions.try_for_each(|direction| self.check_separation(direction, control))?;
        }
        if !is_peak {
            refuse!(
                Fit(NoConvergence),
                "Newton's method found no maximum; look for extreme values or offsets"
            );
        }
        let diagnostics = Diagnostics {
            method: Method::Newton,
            starts,
            evaluations,
            distance: end.decrement.max(0.0).sqrt(),
        };
        Ok(Peak {
            coefficients: end.coefficients,
            deviance: 2.0 * end.at.value().max(0.0),
            information,
            diagnostics,
        })
    }

    fn moves(&self, step: &[f64]) -> bool {
        self.basis.gram.quadratic(step) > MOVING
    }

    /// Runs Newton's method from `start`, in all the coefficients or `within` a subspace.
    fn minimize(&self, start: &[f64], within: Option<&Subspace>, control: &Control) -> Result<End> {
        let (mut newton, mut found) = (Newton::new(start.len()), Quadratic::new(start.len()));
        let point = |x: &[f64]| {
            let mut point = within.map_or_else(|| x.to_vec(), |space| space.directions.combine_rows(x));
            add_scaled(&mut point, 1.0, start);
            point
        };
        within.iter().flat_map(|space| &space.barred).for_each(|&k| newton.bounds[k] = Bounds::new(0.0, 0.0));
        self.evaluate(start, false, &mut found, control)?;
        let (rows, mut idle_steps) =
            (self.y.len() as f64 + equivalent_rows(&found, start).max(0.0), Vec::new());
        newton.begin(rows, MAX_STEPS);
        let mut evaluations = 1;
        for _ in 0..MAX_STEPS {
            within.inspect(|space| space.project(&mut found));
            let outcome = newton.tell(&found.all);
            let is_idle = within.is_none() && newton.decrement < IDLE && self.moves(&newton.step);
            if is_idle {
                idle_steps.push(newton.step.clone());
            } else if (IDLE..f64::INFINITY).contains(&newton.decrement) {
                idle_steps.clear();
            }
            // One far row may hide the slope of all the others until its own weight has gone.
            match outcome {
                Some(_) if is_idle && idle_steps.len() < MAX_IDLE_STEPS => newton.begin(rows, MAX_STEPS),
                Some(_) => break,
                None => {}
            }
            self.evaluate(&point(&newton.trial), false, &mut found, control)?;
            evaluations += 1;
        }
        let (coefficients, decrement) = (point(&newton.x), newton.decrement);
        Ok(End { coefficients, at: newton.at, decrement, evaluations, step: newton.step, idle_steps })
    }

    /// The coefficients of least deviance under constraints on the step from `peak`, and that deviance. A point
    /// too far to reach at once is approached in stages.
    pub fn held_peak(&self, peak: &Peak, held: &[Constraint], control: &Control) -> Result<(Vec<f64>, f64)> {
        let zeros = vec![0.0; peak.coefficients.len()];
        let mut slope = peak.information.inverse.combine_rows(&peak.information.step_to(held, &zeros));
        let within = Subspace::new(&peak.information, held);
        let (mut reached, mut left, mut stride) = (peak.coefficients.clone(), 1.0, 1.0f64);
        for _ in 0..MAX_STAGES {
            let mut start = reached.clone();
            add_scaled(&mut start, stride, &slope);
            let End { coefficients, at, decrement, .. } = self.minimize(&start, Some(&within), control)?;
            if !(decrement < IDLE) {
                stride *= 0.25;
            } else if stride == left {
                return Ok((coefficients, 2.0 * at.value()));
            } else {
                (0..slope.len()).for_each(|j| slope[j] = (coefficients[j] - reached[j]) / stride);
                (reached, left) = (coefficients, left - stride);
                stride = (2.0 * stride).min(left);
            }
        }
        refuse!(
            Fit(NoConvergence),
            "the profile cannot be followed so far from the maximum; ask for nearer values"
        )
    }

    /// The rows that `direction` drives towards their own outcome, if it makes none worse (Albert and
    /// Anderson 1984); otherwise 0.
    fn separated_rows(&self, direction: &[f64], control: &Control) -> Result<usize> {
        let moves = self.basis.design.times(direction, None, control)?;
        let largest = moves.iter().fold(0.0, |largest, d| d.abs().max(largest));
        let is_full = |row: usize| {
            self.problem.family == Family::Binomial
                && self.y[row] == self.problem.trials.as_ref().map_or(1.0, |m| m[row])
        };
        let gains = |row: usize| if moves[row] < 0.0 { self.y[row] == 0.0 } else { is_full(row) };
        let moved = |by: f64| moves.iter().enumerate().filter(move |(_, d)| d.abs() > by).map(|(row, _)| row);
        let separates = largest > 0.01 && moved(1e-6 * largest).all(gains);
        Ok(if separates { moved(1e-6 * largest).count() } else { 0 })
    }

    fn check_separation(&self, direction: &[f64], control: &Control) -> Result<()> {
        let rows = self.separated_rows(direction, control)?;
        if rows == 0 {
            return Ok(());
        }
        let (design, name) = (&self.problem.design, &self.problem.response_name);
        // How far each original column alone moves the predictor, beyond what the intercept can undo.
        let first = usize::from(design.has_intercept());
        let spread = |j: usize| {
            let coordinates = self.basis.coordinates_of(j);
            dot(&coordinates[first..], &coordinates[first..]).sqrt()
        };
        let original = self.basis.original(direction);
        let mut parts: Vec<_> = (first..design.width()).map(|j| (original[j].abs() * spread(j), j)).collect();
        parts.sort_by(|a, b| b.0.total_cmp(&a.0));
        let whole = dot(direction, &self.basis.gram.apply(direction)).sqrt();
        let largest = parts.first().map_or(0.0, |part| part.0);
        parts.retain(|part| part.0 > (0.05 * largest).max(1e-6 * whole));
        let names = listed(parts.iter().map(|&(_, j)| &design.names[j]));
        let subject = match parts.len() {
            0 => "the intercept".into(),
            1 => names,
            _ => format!("a combination of {names}"),
        };
        refuse!(
            Fit(Separation),
            "{subject} separates the outcome '{name}': it predicts {rows} of {} rows perfectly, so the \
             likelihood has no finite maximum; drop the term, merge its levels or collect more rows",
            design.rows
        )
    }

    pub fn fit(&self, full: bool, control: &Control) -> Result<Solution> {
        let Regression { family, trials, offset, .. } = self.problem;
        let peak = self.peak(control)?;
        let mut residuals = Vec::new();
        if full {
            residuals = self.basis.design.times(&peak.coefficients, offset.as_deref(), control)?;
            family.to_means(&mut residuals);
            for (row, (residual, y)) in residuals.iter_mut().zip(self.y).enumerate() {
                *residual = trials.as_ref().map_or(*y, |trials| y / trials[row]) - *residual;
            }
        }
        Ok(Solution {
            coefficients: self.basis.original(&peak.coefficients),
            root: self.basis.covariance_root(&peak.information, 1.0),
            loglik: family.saturated_loglik(self.y, trials.as_deref()) - 0.5 * peak.deviance,
            deviance: peak.deviance,
            sigma: 1.0,
            residuals,
            diagnostics: peak.diagnostics,
            ..Solution::default()
        })
    }
}
