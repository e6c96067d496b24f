//! A regression as inference sees it. A multilevel model's likelihood is never the restricted one.

use super::family::Family;
use super::generalised::{Generalised, Peak};
use super::problem::{Prepared, Regression};
use crate::error::Result;
use crate::fit::linear::least_squares;
use crate::fit::linear::multilevel::{Held, Likelihood, Optimum};
use crate::fit::linear::{Solution, Target};
use crate::fit::{Estimates, Uncertainty};
use crate::inference::{Fitted, Pivot, Profiler, Sampling};
use crate::math::dense::Constraint;
use crate::math::linalg::Matrix;
use crate::math::linalg::dot;
use crate::model::{Parameter, Transform};
use crate::parallel::Control;
use crate::refuse;
use crate::simulate::Simulation;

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

impl Holder<'_> {
    /// The rise in deviance with these targets held. It sets `coefficients`, unless the model is multilevel.
    fn rise(&self, values: &[(usize, f64)], coefficients: &mut Option<Vec<f64>>) -> Result<f64> {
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
                let moves = basis.original(&basis.factor.inverse.combine_rows(&step));
                *coefficients = Some(origin.iter().zip(moves).map(|(from, by)| from + by).collect());
                problem.design.rows as f64 * pxfm::f_log1p(dot(&step, &step) / self.solution.deviance)
            }
            Top::Generalised(model, peak) => {
                let (found, deviance) = model.held_peak(peak, &held.coefficients, self.control)?;
                *coefficients = Some(basis.original(&found));
                deviance - peak.deviance
            }
            Top::Mixed(likelihood, optimum) => {
                likelihood.deviance_at(optimum, &held, self.control)? - optimum.deviance
            }
        };
        Ok(rise.max(0.0))
    }
}

impl Fitted for Holder<'_> {
    fn loglik(&mut self, held: &[(usize, f64)]) -> Result<f64> {
        Ok(-0.5 * self.rise(held, &mut None)?)
    }

    fn held_values(&mut self, held: &[(usize, f64)]) -> Result<Option<Vec<f64>>> {
        let mut coefficients = None;
        self.rise(held, &mut coefficients).map(|_| coefficients)
    }

    fn sampling(&self, _: &[usize]) -> Sampling {
        self.prepared.problem.sampling()
    }

    fn simulation(&self, _: &[usize], truth: &[f64]) -> Result<Simulation<'_>> {
        let problem = self.prepared.problem;
        problem.simulation(problem.design.times(truth, problem.offset.as_deref(), self.control)?, truth)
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

impl Regression<'_> {
    pub(super) fn sampling(&self) -> Sampling {
        let (rows, parameters) = (self.design.rows, self.design.width());
        if self.family == Family::Gaussian {
            let pivot = self.is_linear().then(|| Pivot::normal(rows as f64, parameters, None));
            return Sampling { pivot, ..Sampling::LARGE };
        }
        let most = |row: usize| self.trials.as_ref().map_or(1.0, |trials| trials[row]);
        let with_events = self.response.iter().filter(|&&y| y > 0.0).count();
        let with_room =
            (0..rows).filter(|&row| self.family == Family::Poisson || self.response[row] < most(row));
        Sampling { rows: with_events.min(with_room.count()) as f64, parameters, ..Sampling::LARGE }
    }

    /// Whether a fit's figures still give its `residuals`. The rows are the user's, who may have changed them.
    pub fn gives(
        &self,
        coefficients: &[f64],
        effects: &[&[f64]],
        residuals: &[f64],
        control: &Control,
    ) -> Result<bool> {
        let mut means = self.design.times(coefficients, self.offset.as_deref(), control)?;
        for (grouping, effects) in self.groupings.iter().zip(effects) {
            let (width, mut first) = (grouping.width(), 0);
            for term in &grouping.terms {
                term.for_each_entry(|row, j, x| {
                    means[row] += x * effects[grouping.codes[row] as usize * width + first + j]
                });
                first += term.width();
            }
        }
        self.family.to_means(&mut means);
        let typical = (dot(residuals, residuals) / residuals.len() as f64).sqrt();
        Ok((0..self.design.rows).all(|row| {
            let y = self.response[row] / self.trials.as_ref().map_or(1.0, |trials| trials[row]);
            (y - means[row] - residuals[row]).abs() <= 1e-6 * typical + 1e-12 * y.abs()
        }))
    }

    /// Shows `work` a profiler of the parameters in [`Regression::targets`].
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
            Parameter { transform, ..Parameter::plain(String::new(), lower, f64::INFINITY) }
        };
        let (at_bound, size) = (vec![false; values.len()], self.design.rows as f64);
        work(&mut Profiler {
            parameters: &(0..values.len()).map(parameter).collect::<Vec<_>>(),
            estimates: &Estimates {
                values,
                uncertainty: Uncertainty::Dense {
                    covariance,
                    root: (p == targets.len()).then(|| solution.root.transposed()),
                },
                at_bound,
                at_limit: Vec::new(),
                loglik: 0.0,
                size,
                inflation: Vec::new(),
                others: Vec::new(),
                diagnostics: None,
            },
            fit: &mut Holder { prepared, top, solution: &solution, control },
        })
    }
}
