//! Refits of a model with some parameters held.

use std::collections::VecDeque;

use super::Fitted;
use crate::data::Dataset;
use crate::error::{Cause, Error, Result};
use crate::fit::{Estimates, Problem, Request, edge_law};
use crate::model::{Model, Parameter, Structure, Transform};
use crate::parallel::Control;

/// The refits that are remembered as starts.
const TRAIL: usize = 24;

pub struct ModelRefit<'a> {
    model: &'a Model,
    data: &'a Dataset<'a>,
    control: &'a Control<'a>,
    /// The fit's own values.
    fitted: Vec<f64>,
    /// Those of the maximum that the refits follow.
    centre: Vec<f64>,
    /// The values of the last refits, the latest first.
    trail: VecDeque<Vec<f64>>,
    /// Ends of the support that do not rest on the data, as under censoring.
    is_smooth: Vec<usize>,
}

impl<'a> ModelRefit<'a> {
    /// A NaN among `values` leaves that start to the data.
    pub fn new(model: &'a Model, data: &'a Dataset<'a>, values: &[f64], control: &'a Control<'a>) -> Self {
        Self {
            model,
            data,
            control,
            fitted: values.into(),
            centre: values.into(),
            trail: VecDeque::new(),
            is_smooth: Vec::new(),
        }
    }

    pub fn of(model: &'a Model, data: &'a Dataset<'a>, fit: &Estimates, control: &'a Control<'a>) -> Self {
        let is_exact =
            |i: usize| edge_law(model, i).is_some_and(|(leaf, _)| data.layout.is_exact(leaf.column));
        let is_smooth = (0..fit.values.len()).filter(|&i| !fit.at_bound[i] && !is_exact(i)).collect();
        Self { is_smooth, ..Self::new(model, data, &fit.values, control) }
    }

    pub(super) fn loglik_of_fit(&self) -> Result<f64> {
        let mut fresh = Self::new(self.model, self.data, &self.fitted, self.control);
        fresh.loglik(&[])
    }

    /// The nearest refit on the way from the fit to `held`. One from further out may lie in another valley.
    fn neighbour(&self, held: &[(usize, f64)]) -> Vec<f64> {
        let is_on_the_way = |start: &&Vec<f64>| {
            held.iter().all(|&(i, value)| !((start[i] - self.centre[i]) * (start[i] - value) > 0.0))
        };
        let distance =
            |start: &Vec<f64>| held.iter().map(|&(i, value)| (start[i] - value).abs()).sum::<f64>();
        let nearest =
            self.trail.iter().filter(is_on_the_way).min_by(|a, b| distance(a).total_cmp(&distance(b)));
        nearest.unwrap_or(&self.centre).clone()
    }

    /// Whether the likelihood may have several maxima, or plateaus beside its maximum.
    fn may_be_multimodal(&self) -> bool {
        // Many rows of every kind keep any plateau far from an interval's ends.
        let is_scarce = self.data.groups.iter().any(|group| group.len < 1000);
        let unknown = vec![false; self.centre.len()];
        is_scarce && !self.data.layout.is_plain()
            || Structure::new(self.model, &unknown, &unknown).has_rugged_profiles()
    }

    /// The starts that the model gives, with the rest left to the data.
    fn unaided(&self) -> Vec<f64> {
        self.model.parameters.iter().map(|parameter| parameter.start.unwrap_or(f64::NAN)).collect()
    }

    /// The highest log-likelihood from these starts: all of them, or up to the first that finds a maximum.
    fn maximize_from(
        &mut self,
        held: &[(usize, f64)],
        starts: Vec<Vec<f64>>,
        tries_all: bool,
    ) -> Result<f64> {
        let (mut request, mut best, mut is_beyond_floats) = (Request::new(self.model, &[])?, f64::NAN, false);
        let is_mixture = !self.model.root.mixtures().is_empty();
        held.iter().for_each(|&(i, _)| request.held[i] = true);
        for mut start in starts {
            held.iter().for_each(|&(i, value)| start[i] = value);
            match Problem::new(self.model, self.data, &request.near(self.model, &start), self.control)
                .maximize()
            {
                Ok(solution) if solution.failure.is_none() => {
                    // The trail has followed a lesser maximum, and would lead back to it.
                    if tries_all && solution.loglik > best + 1e-6 {
                        self.trail.clear();
                    }
                    if !(solution.loglik < best - 1e-6) {
                        self.trail.truncate(TRAIL - 1);
                        self.trail.push_front(solution.final_values());
                    }
                    best = best.max(solution.loglik);
                    if !tries_all {
                        return Ok(best);
                    }
                }
                // Parameters that have stopped mattering still leave a likelihood.
                Ok(solution) if solution.cause() != Some(Cause::Collapsed) => {
                    let is_extreme = |x: &f64| x.is_normal() && !(1e-140..1e140).contains(&x.abs());
                    is_beyond_floats |= solution.values.iter().any(is_extreme);
                    best = best.max(solution.loglik);
                    // A mixture's fresh search is costly, and would leave the fit's own maximum.
                    if solution.cause() == Some(Cause::Unbounded)
                        && best.is_finite()
                        && is_mixture
                        && !tries_all
                    {
                        break;
                    }
                }
                Err(error @ (Error::Stopped | Error::Limit(_))) => return Err(error),
                _ => {}
            }
        }
        Ok(if is_beyond_floats && !tries_all { f64::NAN } else { best })
    }
}

impl Fitted for ModelRefit<'_> {
    fn loglik(&mut self, held: &[(usize, f64)]) -> Result<f64> {
        let mut starts = vec![self.neighbour(held), self.centre.clone(), self.unaided()];
        starts.dedup();
        self.maximize_from(held, starts, false)
    }

    fn second_look(&mut self, held: &[(usize, f64)]) -> Result<f64> {
        let model = self.model;
        if held.len() == self.centre.len() || !self.may_be_multimodal() {
            return Ok(f64::NAN);
        }
        let mut starts = vec![self.neighbour(held), self.centre.clone()];
        // A fresh search would only swap a mixture's components, or a curve's terms.
        starts.extend((model.root.mixtures().is_empty() && !model.is_nonlinear()).then(|| self.unaided()));
        self.maximize_from(held, starts, true)
    }

    fn follow(&mut self, maximum: &[f64]) {
        if self.centre != maximum {
            (self.centre, self.trail) = (maximum.into(), VecDeque::new());
        }
    }

    fn held_values(&mut self, held: &[(usize, f64)]) -> Result<Option<Vec<f64>>> {
        let is_found = self.loglik(held)?.is_finite();
        let is_there = |values: &&Vec<f64>| is_found && held.iter().all(|&(i, value)| values[i] == value);
        Ok(self.trail.front().filter(is_there).cloned())
    }

    /// The gap to an end of the support is exponential, and so twice the drop is chi-squared with 2 for
    /// each end that the parameter moves.
    fn freedom(&self, parameter: usize) -> f64 {
        let ends = self.model.edge_params().into_iter().filter(|&i| i == parameter).count();
        if ends > 0 && !self.is_smooth.contains(&parameter) { 2.0 * ends as f64 } else { 1.0 }
    }
}

/// The parameters as their profiles should move them. An amplitude at a far origin is known only to some powers
/// of ten, and so moves in its logarithm, if the data leave no doubt of its sign.
pub fn profiled_parameters(
    model: &Model,
    data: &Dataset,
    fit: &Estimates,
    control: &Control,
) -> Result<Vec<Parameter>> {
    /// The drop in log-likelihood at five sigmas.
    const BEYOND_DOUBT: f64 = 12.5;
    let (mut parameters, request) = (model.parameters.clone(), Request::new(model, &[])?);
    for i in Problem::new(model, data, &request, control).far_amplitudes()? {
        let without = ModelRefit::of(model, data, fit, control).loglik(&[(i, 0.0)])?;
        if !(without > fit.loglik - BEYOND_DOUBT) {
            let Parameter { transform, lower, upper, .. } = &mut parameters[i];
            *transform = Transform::Log;
            (*lower, *upper) =
                if fit.values[i] > 0.0 { (lower.max(0.0), *upper) } else { (*lower, upper.min(0.0)) };
        }
    }
    Ok(parameters)
}
