//! What a fit reports: values, their covariance, and which of them are on a bound.

use serde::{Deserialize, Serialize};

use super::exact::exact_uncertainty;
use super::maximize::solve;
use super::parts::fit_apart;
use super::search::report;
use super::{Coordinates, Diagnostics, LocalMaximum, Output, Plan, Problem, Request, Solution, Uncertainty};
use crate::data::Dataset;
use crate::error::{Error, Result};
use crate::math::linalg::Matrix;
use crate::model::Model;
use crate::optimize::Quadratic;
use crate::parallel::Control;
use crate::real;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Estimates {
    #[serde(with = "real::many")]
    pub values: Vec<f64>,
    pub uncertainty: Uncertainty,
    pub at_bound: Vec<bool>,
    /// In words, the limits of arguments that the maximum rests on. The covariance is that along them.
    #[serde(default)]
    pub at_limit: Vec<String>,
    #[serde(with = "real::one")]
    pub loglik: f64,
    /// The observations.
    pub size: f64,
    /// Each sandwich variance over the Hessian's; empty if the errors are the Hessian's.
    #[serde(with = "real::many")]
    pub inflation: Vec<f64>,
    /// The other maxima that come close to this one or pass it, the highest first.
    #[serde(default)]
    pub others: Vec<LocalMaximum>,
    /// `None` if they come from a file that kept none.
    #[serde(default)]
    pub diagnostics: Option<Diagnostics>,
}

impl Estimates {
    /// NaN on a bound.
    pub fn error(&self, i: usize) -> f64 {
        if self.at_bound[i] { f64::NAN } else { self.uncertainty.error(i) }
    }

    /// Those of some parameters alone.
    pub fn restricted(&self, kept: &[usize]) -> Self {
        Self {
            values: kept.iter().map(|&i| self.values[i]).collect(),
            uncertainty: self.uncertainty.restricted(kept),
            at_bound: kept.iter().map(|&i| self.at_bound[i]).collect(),
            at_limit: self.at_limit.clone(),
            inflation: kept.iter().filter_map(|&i| self.inflation.get(i).copied()).collect(),
            others: Vec::new(),
            ..*self
        }
    }

    /// Whether it can belong to `count` parameters, as one read from a file may not.
    pub fn is_for(&self, count: usize) -> bool {
        self.values.len() == count
            && self.at_bound.len() == count
            && self.uncertainty.is_for(count)
            && self.others.iter().all(|other| other.values.len() == count)
            && [0, count].contains(&self.inflation.len())
    }
}

pub fn fit(model: &Model, data: &Dataset, request: &Request, control: &Control) -> Result<Estimates> {
    // A sandwich ties the parts together.
    let parts = if request.needs_scores { Vec::new() } else { model.independent_parts()? };
    if parts.is_empty() {
        fit_whole(model, data, request, control)
    } else {
        fit_apart(&parts, data, request, control)
    }
}

pub(super) fn fit_whole(
    model: &Model,
    data: &Dataset,
    request: &Request,
    control: &Control,
) -> Result<Estimates> {
    let fit = |data: &Dataset| {
        let problem = Problem::new(model, data, request, control);
        report(&problem, &solve(&problem)?)
    };
    match data.tied(model).as_ref().map(fit) {
        // Only the rows as they were given can be named.
        None | Some(Err(Error::Data(_) | Error::Model(_))) => fit(data),
        Some(found) => found,
    }
}

pub(super) fn estimates_at(problem: &Problem, solution: &Solution) -> Result<Estimates> {
    if let Some(failure) = &solution.failure {
        return Err(failure.clone());
    }
    let (model, count, values) = (problem.model, solution.values.len(), solution.final_values());
    let coordinates = Coordinates::new(model, &solution.held);
    let (inner, basis, _) = solution.curvature.as_ref().expect("a maximum has a curvature");
    let jacobian = coordinates.jacobian(&solution.values);
    let outer = basis.as_ref().map_or(jacobian.clone(), |basis| jacobian.times(basis));
    let plain = Matrix::from_fn(inner.size, |i, j| inner[(i, j)] * problem.gain);
    let robust = problem
        .request
        .needs_scores
        .then(|| solution.scores.clone().map_or_else(|| score_variance(problem, solution), Ok))
        .transpose()?
        .map(|scores| plain.around(&scores));
    let mut covariance = outer.around(robust.as_ref().unwrap_or(&plain));
    let inflation = robust.as_ref().map_or(Vec::new(), |_| {
        let (plain, mut inflation) = (outer.around(&plain), vec![1.0 / problem.gain; count]);
        for (k, &i) in coordinates.free.iter().enumerate() {
            let ratio = covariance[(k, k)] / plain[(k, k)];
            inflation[i] = if ratio.is_finite() { ratio } else { inflation[i] };
        }
        inflation
    });
    let size = if problem.gain == 1.0 {
        problem.data.size
    } else {
        problem.data.weights().sum::<f64>() * problem.gain
    };
    let root = (basis.is_some() && solution.exact.is_empty())
        .then(|| outer.times(&robust.as_ref().unwrap_or(&plain).root()));
    for i in (0..covariance.size).filter(|_| root.is_some()) {
        // Terms that overflow may do so with both signs.
        covariance[(i, i)] = covariance[(i, i)].min(f64::INFINITY);
    }
    let searched = (coordinates.free.to_vec(), Uncertainty::Dense { covariance, root });
    let exact =
        solution.exact.iter().map(|own| (own.params.clone(), exact_uncertainty(problem, own, &values, size)));
    let mut uncertainty = Uncertainty::of_groups(count, exact.chain([searched]).collect());
    let edges = model.edge_params();
    let at_bound: Vec<bool> = model
        .parameters
        .iter()
        .zip(&values)
        .enumerate()
        .map(|(i, (parameter, &value))| {
            parameter.is_on_bound(value, uncertainty.at(i, i).sqrt())
                || solution.contact.pinned.contains(&i)
                || edges.contains(&i) && uncertainty.at(i, i) == 0.0
        })
        .collect();
    (0..count).filter(|&i| at_bound[i]).for_each(|i| uncertainty.hold(i));
    Ok(Estimates {
        values,
        uncertainty,
        at_bound,
        at_limit: solution.contact.limits.clone(),
        loglik: solution.loglik,
        size: problem.data.size,
        inflation,
        others: Vec::new(),
        diagnostics: Some(problem.work.diagnostics(solution.method, solution.distance)),
    })
}

/// The variance of the gradient, along the solution's basis.
pub(super) fn score_variance(problem: &Problem, solution: &Solution) -> Result<Matrix> {
    let (_, basis, purpose) = solution.curvature.as_ref().expect("a maximum has a curvature");
    let plan = Plan { output: Output::Scores, purpose: *purpose, ..problem.plan(&solution.held) };
    let mut scores = problem.likelihood(plan);
    scores.origin.clone_from(&solution.values);
    let (x, _) = Coordinates::new(problem.model, &solution.held).outset(&solution.values);
    let mut found = Quadratic::new(x.len());
    scores.expand(&x, basis.as_ref(), &mut found)?;
    Ok(Matrix::from_packed(x.len(), found.hessian()))
}
