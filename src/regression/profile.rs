//! The likelihood with some parameters held. A multilevel model's is never the restricted one.

use super::generalised::{Generalised, Peak};
use super::problem::{Prepared, Problem};
use crate::error::Result;
use crate::fit::Estimates;
use crate::fit::linear::least_squares;
use crate::fit::linear::multilevel::{Held, Likelihood, Optimum};
use crate::fit::linear::{Solution, Target};
use crate::inference::{Profiler, Refit};
use crate::math::dense::Constraint;
use crate::math::linalg::Matrix;
use crate::math::linalg::dot;
use crate::model::{Parameter, Transform};
use crate::parallel::Control;
use crate::refuse;

enum Top<'a> {
    Linear,
    Generalised(Generalised<'a>, Peak),
    Mixed(Likelihood<'a>, Box<Optimum>),
}

/// Gives log L less its maximum, which spares the differences a large constant.
struct Holder<'a> {
    prepared: &'a Prepared<'a>,
    top: Top<'a>,
    solution: &'a Solution,
    control: &'a Control<'a>,
}

impl Refit for Holder<'_> {
    fn loglik(&mut self, values: &[(usize, f64)]) -> Result<f64> {
        let (Prepared { problem, basis, .. }, mut held) = (self.prepared, Held::default());
        let origin = if let Top::Mixed(likelihood, _) = &self.top {
            &likelihood.near
        } else {
            &self.solution.coefficients
        };
        for &(index, value) in values {
            match problem.targets()[index] {
                _ if !value.is_finite() => return Ok(f64::NAN),
                Target::Coefficient(j) => held
                    .coefficients
                    .push(Constraint { weights: basis.weights_of(j), value: value - origin[j] }),
                target if value < 0.0 || (value == 0.0 && target == Target::Sigma) => return Ok(f64::NAN),
                _ if held.scale.is_some() => {
                    refuse!(Model, "a contour may have only one standard deviation among its two parameters")
                }
                target => held.scale = Some((target, value)),
            }
        }
        self.control.check()?;
        let rise = match &self.top {
            Top::Linear => {
                let step = basis.factor.step_to(&held.coefficients, &vec![0.0; origin.len()]);
                problem.design.rows as f64 * pxfm::f_log1p(dot(&step, &step) / self.solution.deviance)
            }
            Top::Generalised(model, peak) => {
                model.held_peak(peak, &held.coefficients, self.control)?.1 - peak.deviance
            }
            Top::Mixed(likelihood, optimum) => {
                likelihood.deviance_at(optimum, &held, self.control)? - optimum.deviance
            }
        };
        Ok(-0.5 * rise.max(0.0))
    }
}

/// About the error of a standard deviation, even of one that is zero.
fn rough_error(prepared: &Prepared, sigma: f64, target: Target, value: f64) -> f64 {
    let (Target::Sd { grouping, effect }, Some(layout)) = (target, &prepared.layout) else {
        return sigma / (2.0 * prepared.problem.design.rows as f64).sqrt();
    };
    let groups = &layout.groups[grouping];
    (value + sigma * groups.unit() * groups.transform.column_lengths()[effect])
        / (2.0 * groups.levels as f64).sqrt()
}

impl Problem<'_> {
    /// Shows `work` a profiler of the parameters in [`Problem::targets`].
    pub fn profile<T>(&self, control: &Control, work: impl FnOnce(&mut Profiler) -> Result<T>) -> Result<T> {
        let (prepared, y) = (&self.prepare(false, control)?, self.observed());
        let (top, solution) = match &prepared.layout {
            Some(layout) => {
                let likelihood = layout.likelihood(
                    &prepared.problem.design,
                    &prepared.basis,
                    &y,
                    &least_squares::first_guess(&prepared.basis),
                    false,
                    control,
                )?;
                let (optimum, solution) = (likelihood.optimum(control)?, likelihood.fit(None, control)?);
                (Top::Mixed(likelihood, Box::new(optimum)), solution)
            }
            None if self.is_linear() => (Top::Linear, prepared.fit_observed(control)?),
            None => {
                let model = Generalised { problem: self, basis: &prepared.basis, y: &y };
                let (peak, solution) = (model.peak(control)?, model.fit(false, control)?);
                (Top::Generalised(model, peak), solution)
            }
        };
        let (targets, values, p) = (self.targets(), solution.values(), self.design.width());
        let [covariance, _] = solution.root.covariance_and_correlation();
        let covariance = Matrix::from_fn(values.len(), |i, j| match i.max(j) < p {
            true => covariance[i][j],
            false if i == j => rough_error(prepared, solution.sigma, targets[i], values[i]).powi(2),
            false => 0.0,
        });
        let parameter = |i: usize| {
            let lower = if i < p { f64::NEG_INFINITY } else { 0.0 };
            let transform = if targets[i] == Target::Sigma { Transform::Log } else { Transform::Linear };
            Parameter { name: String::new(), transform, start: None, lower, upper: f64::INFINITY, uses: 1 }
        };
        let (at_bound, size) = (vec![false; values.len()], self.design.rows as f64);
        work(&mut Profiler {
            parameters: &(0..values.len()).map(parameter).collect::<Vec<_>>(),
            estimates: &Estimates {
                values,
                uncertainty: covariance.into(),
                at_bound,
                at_limit: Vec::new(),
                loglik: 0.0,
                size,
                inflation: Vec::new(),
                others: Vec::new(),
            },
            refit: &mut Holder { prepared, top, solution: &solution, control },
        })
    }
}
