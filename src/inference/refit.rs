//! Refits of a model with some parameters held.

use super::Refit;
use crate::error::{Error, Result};
use crate::fit::{Estimates, Problem, Request, edge_law};
use crate::model::{Dataset, Model};
use crate::parallel::Control;

pub struct ModelRefit<'a> {
    model: &'a Model,
    data: &'a Dataset<'a>,
    control: &'a Control<'a>,
    /// The fit's own values, and the last refit's: the two places to start from.
    starts: [Vec<f64>; 2],
    /// Ends of the support that do not rest on the data, as under censoring.
    is_smooth: Vec<usize>,
}

impl<'a> ModelRefit<'a> {
    /// A NaN among `values` leaves that start to the data.
    pub fn new(model: &'a Model, data: &'a Dataset<'a>, values: &[f64], control: &'a Control<'a>) -> Self {
        Self { model, data, control, starts: [values.into(), values.into()], is_smooth: Vec::new() }
    }

    pub fn of(model: &'a Model, data: &'a Dataset<'a>, fit: &Estimates, control: &'a Control<'a>) -> Self {
        let is_exact =
            |i: usize| edge_law(model, i).is_some_and(|(leaf, _)| data.layout.is_exact(leaf.column));
        let is_smooth = (0..fit.values.len()).filter(|&i| !fit.at_bound[i] && !is_exact(i)).collect();
        Self { is_smooth, ..Self::new(model, data, &fit.values, control) }
    }
}

impl Refit for ModelRefit<'_> {
    fn loglik(&mut self, held: &[(usize, f64)]) -> Result<f64> {
        let (mut request, mut best) = (Request::new(self.model, &[])?, f64::NAN);
        held.iter().for_each(|&(i, _)| request.held[i] = true);
        // From the nearer of the two first. The data's own start is the last resort.
        let distance =
            |start: &Vec<f64>| held.iter().map(|&(i, value)| (start[i] - value).abs()).sum::<f64>();
        let nearer = usize::from(distance(&self.starts[1]) < distance(&self.starts[0]));
        let unaided = request.start.iter().map(|start| start.unwrap_or(f64::NAN)).collect();
        for mut start in [self.starts[nearer].clone(), self.starts[1 - nearer].clone(), unaided] {
            held.iter().for_each(|&(i, value)| start[i] = value);
            match Problem::new(self.model, self.data, &request.near(self.model, &start), self.control)
                .maximize()
            {
                Ok(solution) if solution.failure.is_none() => {
                    self.starts[1] = solution.values;
                    return Ok(solution.loglik.max(best));
                }
                // Parameters that have stopped mattering still leave a likelihood.
                Ok(solution) if solution.cause() != Some(crate::error::Cause::Collapsed) => {
                    best = best.max(solution.loglik)
                }
                Err(error @ (Error::Stopped | Error::Limit(_))) => return Err(error),
                _ => {}
            }
        }
        Ok(best)
    }

    /// The gap to an end of the support is exponential, and so twice the drop is chi-squared with 2 for
    /// each end that the parameter moves.
    fn freedom(&self, parameter: usize) -> f64 {
        let ends = self.model.edge_params().into_iter().filter(|&i| i == parameter).count();
        if ends > 0 && !self.is_smooth.contains(&parameter) { 2.0 * ends as f64 } else { 1.0 }
    }
}

/// The interval from the exact law of an end of a uniform column, if parameter `i` is one.
pub fn exact_interval(model: &Model, estimates: &Estimates, i: usize, level: f64) -> Option<[f64; 2]> {
    let (leaf, offset) = edge_law(model, i).filter(|_| !estimates.at_bound[i])?;
    let [low, high] = [0, 1].map(|k| model.value(&leaf.args[k], &estimates.values));
    let gap = (high - low) * pxfm::f_expm1(-pxfm::f_log1p(-level) / (estimates.size + offset));
    // Only an end that is an extreme of exact data has this law, and then its error is about one gap.
    if estimates.error(i) * estimates.size > (high - low) * (1.0 + 2.0 / estimates.size) {
        return None;
    }
    let parameter = &model.parameters[i];
    Some(if leaf.args[0].as_param() == Some(i) {
        [(low - gap).max(parameter.lower), low]
    } else {
        [high, (high + gap).min(parameter.upper)]
    })
}
