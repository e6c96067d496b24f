//! What a fit reports: values, their covariance, and which of them are on a bound.

use serde::{Deserialize, Serialize};

use super::exact::exact_covariance;
use super::maximize::solve;
use super::parts::fit_apart;
use super::search::report;
use super::{Coordinates, LocalMaximum, Output, Plan, Problem, Request, Solution};
use crate::error::{Error, Result};
use crate::math::linalg::Matrix;
use crate::model::{Dataset, Model};
use crate::parallel::Control;
use crate::real;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Estimates {
    #[serde(with = "real::many")]
    pub values: Vec<f64>,
    /// Zero in the rows of parameters on a bound: the others' errors hold with those fixed.
    pub covariance: Matrix,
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
    /// A matrix whose product with its transpose is the covariance, kept where the estimates are so
    /// nearly collinear that the covariance itself has lost digits.
    #[serde(default)]
    pub root: Option<Matrix>,
    /// The other maxima that come close to this one or pass it, the highest first.
    #[serde(default)]
    pub others: Vec<LocalMaximum>,
}

impl Estimates {
    /// NaN on a bound.
    pub fn error(&self, i: usize) -> f64 {
        match (self.covariance[(i, i)], &self.root) {
            _ if self.at_bound[i] => f64::NAN,
            // An error may be a float where its square is not.
            (variance, Some(root)) if !variance.is_normal() => {
                root[i].iter().fold(0.0, |sum, &x| pxfm::f_hypot(sum, x))
            }
            (variance, _) => variance.max(0.0).sqrt(),
        }
    }

    /// Columns of independent one-sigma changes in the parameters.
    pub fn root(&self) -> Matrix {
        self.root.clone().unwrap_or_else(|| self.covariance.root())
    }

    /// Those of some parameters alone.
    pub fn restricted(&self, kept: &[usize]) -> Self {
        Self {
            values: kept.iter().map(|&i| self.values[i]).collect(),
            covariance: self.covariance.restricted(kept),
            at_bound: kept.iter().map(|&i| self.at_bound[i]).collect(),
            at_limit: self.at_limit.clone(),
            inflation: kept.iter().filter_map(|&i| self.inflation.get(i).copied()).collect(),
            root: None,
            others: Vec::new(),
            ..*self
        }
    }

    /// Whether it can belong to `count` parameters, as one read from a file may not.
    pub fn is_for(&self, count: usize) -> bool {
        self.values.len() == count
            && self.at_bound.len() == count
            && self.root.iter().chain([&self.covariance]).all(|matrix| matrix.has_size(count))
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
    let in_full = |inner: &Matrix| outer.around(inner).spread(&coordinates.free, count);
    let mut covariance = in_full(robust.as_ref().unwrap_or(&plain));
    let inflation = robust.as_ref().map_or(Vec::new(), |_| {
        let plain = in_full(&plain);
        (0..count)
            .map(|i| {
                Some(covariance[(i, i)] / plain[(i, i)])
                    .filter(|r| r.is_finite())
                    .unwrap_or(1.0 / problem.gain)
            })
            .collect()
    });
    let size = if problem.gain == 1.0 {
        problem.data.size
    } else {
        problem.data.weights().sum::<f64>() * problem.gain
    };
    let root = (basis.is_some() && solution.exact.is_empty())
        .then(|| outer.times(&robust.as_ref().unwrap_or(&plain).root()).spread(&coordinates.free, count));
    for i in (0..count).filter(|_| root.is_some()) {
        // Terms that overflow may do so with both signs.
        covariance[(i, i)] = covariance[(i, i)].min(f64::INFINITY);
    }
    for exact in &solution.exact {
        covariance.set_block(&exact.params, &exact_covariance(problem, exact, &values, size));
    }
    let edges = model.edge_params();
    let at_bound: Vec<bool> = model
        .parameters
        .iter()
        .zip(&values)
        .enumerate()
        .map(|(i, (parameter, &value))| {
            parameter.is_on_bound(value, covariance[(i, i)].sqrt())
                || solution.contact.pinned.contains(&i)
                || edges.contains(&i) && covariance[(i, i)] == 0.0
        })
        .collect();
    for i in (0..count).filter(|&i| at_bound[i]) {
        (0..count).for_each(|j| covariance.set_both(i, j, 0.0));
    }
    Ok(Estimates {
        values,
        covariance,
        at_bound,
        at_limit: solution.contact.limits.clone(),
        loglik: solution.loglik,
        size: problem.data.size,
        inflation,
        root,
        others: Vec::new(),
    })
}

/// The variance of the gradient, along the solution's basis.
pub(super) fn score_variance(problem: &Problem, solution: &Solution) -> Result<Matrix> {
    let (_, basis, purpose) = solution.curvature.as_ref().expect("a maximum has a curvature");
    let plan = Plan { output: Output::Scores, purpose: *purpose, ..problem.plan(&solution.held) };
    let mut scores = problem.likelihood(plan);
    scores.origin.clone_from(&solution.values);
    let (x, _) = Coordinates::new(problem.model, &solution.held).outset(&solution.values);
    Ok(Matrix::from_packed(x.len(), &scores.run(&x, basis.as_ref())?.outputs().collect::<Vec<_>>()))
}
