//! Logistic and Poisson regression by Newton's method, one pass over the rows a step.

use super::family::Family;
use super::problem::Problem;
use crate::design::basis::{Basis, listed};
use crate::design::panel::Strip;
use crate::error::{Cause, Error, Result};
use crate::fit::linear::Solution;
use crate::math::dense::{Constraint, Factor, add_scaled};
use crate::math::linalg::{Matrix, dot};
use crate::math::simd::*;
use crate::parallel::Control;
use crate::{refuse, vectorized};

const MAX_STEPS: usize = 200;
const MAX_HALVINGS: usize = 60;
const MAX_STAGES: usize = 60;
/// A step's squared length in standard errors. The errors are taken from before the last step.
const CONVERGED: f64 = 1e-14;

pub struct Generalised<'a> {
    pub problem: &'a Problem<'a>,
    pub basis: &'a Basis<'a>,
    pub y: &'a [f64],
}

/// A maximum, in the basis.
pub struct Peak {
    pub coefficients: Vec<f64>,
    pub deviance: f64,
    pub information: Factor,
}

impl Generalised<'_> {
    /// The information, with the score as its last row, and the deviance. With no coefficients, the
    /// weighted least-squares problem that gives a start.
    fn pass(&self, coefficients: Option<&[f64]>, control: &Control) -> Result<(Matrix, f64)> {
        let Problem { family, trials, offset, .. } = self.problem;
        self.basis.design.gram(control, |panel, rows| {
            panel.set_response(offset.as_deref().map(|offset| &offset[rows.clone()]), 0.0);
            coefficients.inspect(|coefficients| panel.add(coefficients));
            let half_deviance = vectorized!(simd => {
                let (mut counts, mut sum) = (Strip::ZERO, splat(simd, 0.0));
                counts.read(Some(&self.y[rows.clone()]), 0.0, 0.0, rows.len());
                panel.spare.read(trials.as_deref().map(|m| &m[rows.clone()]), 0.0, 1.0, rows.len());
                for v in 0..panel.vectors() {
                    let (given, y, m) = (panel.response().get(simd, v), counts.get(simd, v), panel.spare.get(simd, v));
                    let eta = if coefficients.is_some() { given } else { family.guess(y, m) };
                    let local = family.local(eta, y, m, trials.is_none());
                    let root = local.weight.max(1e-300).sqrt();
                    panel.response().set(v, root.mul_add(eta - given, local.score / root));
                    panel.spare.set(v, root);
                    sum += local.half_deviance;
                }
                sum.reduce_sum()
            });
            panel.weight_rows();
            2.0 * half_deviance
        })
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
        let problem = Problem {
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
        let (gram, _) = self.pass(None, control)?;
        let factor = Factor::new(&gram, p, control)?;
        let step = if factor.is_complete() { factor.solve(&gram[p]) } else { vec![0.0; p] };
        self.maximize_from(vec![0.0; p], step, &[], control)
    }

    /// Climbs from `coefficients + step`. Every further step keeps to `held`, whose values are zero.
    fn maximize_from(
        &self,
        mut coefficients: Vec<f64>,
        mut step: Vec<f64>,
        held: &[Constraint],
        control: &Control,
    ) -> Result<Peak> {
        let p = coefficients.len();
        // The last step as Newton's method gave it, and how many in a row have promised no gain.
        let (mut direction, mut idle) = (step.clone(), 0);
        let (mut deviance, mut noise, mut halvings) = (f64::MAX, 0.0, 0);
        for _ in 0..MAX_STEPS {
            let mut trial = coefficients.clone();
            add_scaled(&mut trial, 1.0, &step);
            let (gram, reached) = self.pass(Some(&trial), control)?;
            control.check()?;
            let mut information = Factor::new(&gram, p, control)?;
            if !held.is_empty() && !information.is_complete() {
                // Far from the peak a few rows may carry all the weight. Lend the others a little.
                let lent = 1e-10 * (0..p).map(|j| gram[j][j] / self.basis.gram[j][j]).fold(0.0, f64::max);
                information = Factor::new(
                    &Matrix::from_fn(p, |i, j| gram[i][j] + lent * self.basis.gram[i][j]),
                    p,
                    control,
                )?;
            }
            if !(reached <= deviance + noise && information.is_complete()) {
                if reached <= deviance + noise && held.is_empty() {
                    self.check_separation(&direction, control)?;
                }
                halvings += 1;
                if halvings > MAX_HALVINGS {
                    break;
                }
                step.iter_mut().for_each(|part| *part *= 0.5);
                continue;
            }
            let mut whitened = information.whiten(&gram[p]);
            let back = information.step_to(held, &information.inverse.combine_rows(&whitened));
            add_scaled(&mut whitened, 1.0, &back);
            (coefficients, deviance, halvings) = (trial, reached, 0);
            step = information.inverse.combine_rows(&whitened);
            direction.clone_from(&step);
            // Rounding the linear predictor moves each row's score in proportion to its weight.
            let size: f64 = (0..p).map(|j| gram[j][j] * coefficients[j] * coefficients[j]).sum();
            let floor = 1e-29 * size;
            noise = 1e-9 + 1e-12 * deviance + (floor * deviance).sqrt() + floor;
            idle = if dot(&whitened, &whitened) < CONVERGED + floor { idle + 1 } else { 0 };
            // Where the outcome is separated the gain dwindles, but the linear predictor moves on.
            let moves = || held.is_empty() && dot(&step, &self.basis.gram.apply(&step)) > 1e-4;
            if idle > 0 && moves() {
                if idle < 4 {
                    continue;
                }
                self.check_separation(&direction, control)?;
            }
            if idle > 0 {
                add_scaled(&mut coefficients, 1.0, &step);
                return Ok(Peak { coefficients, deviance, information });
            }
        }
        if held.is_empty() {
            self.check_separation(&direction, control)?;
        }
        refuse!(Fit(NoConvergence), "Newton's method found no maximum; look for extreme values or offsets")
    }

    /// The least deviance under constraints on the step from `peak`. A point too far to reach at once is
    /// approached in stages.
    pub fn deviance_at(&self, peak: &Peak, mut held: Vec<Constraint>, control: &Control) -> Result<f64> {
        let zeros = vec![0.0; peak.coefficients.len()];
        let mut slope = peak.information.inverse.combine_rows(&peak.information.step_to(&held, &zeros));
        held.iter_mut().for_each(|constraint| constraint.value = 0.0);
        let (mut reached, mut left, mut stride) = (peak.coefficients.clone(), 1.0, 1.0f64);
        for _ in 0..MAX_STAGES {
            let mut start = reached.clone();
            add_scaled(&mut start, stride, &slope);
            match self.maximize_from(start, zeros.clone(), &held, control) {
                Ok(found) if stride == left => return Ok(found.deviance),
                Ok(found) => {
                    (0..slope.len()).for_each(|j| slope[j] = (found.coefficients[j] - reached[j]) / stride);
                    (reached, left) = (found.coefficients, left - stride);
                    stride = (2.0 * stride).min(left);
                }
                Err(Error::Fit(..)) => stride *= 0.25,
                Err(other) => return Err(other),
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
        let Problem { family, trials, offset, .. } = self.problem;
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
            ..Solution::default()
        })
    }
}
