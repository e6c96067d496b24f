//! What a fit reports: values, their covariance, and which of them are on a bound.

use serde::{Deserialize, Serialize};

use super::{Coordinates, Likelihood, Output, Plan, Problem, Request, Solution};
use crate::error::Result;
use crate::math::linalg::Matrix;
use crate::model::{Dataset, Model};
use crate::optimize::Bounds;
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
    #[serde(with = "real::one")]
    pub loglik: f64,
    /// The observations.
    pub size: f64,
    /// Each sandwich variance over the Hessian's; empty if the errors are the Hessian's.
    #[serde(with = "real::many")]
    pub inflation: Vec<f64>,
}

impl Estimates {
    /// NaN on a bound.
    pub fn error(&self, i: usize) -> f64 {
        if self.at_bound[i] { f64::NAN } else { self.covariance[(i, i)].max(0.0).sqrt() }
    }

    /// Whether it can belong to `count` parameters, as one read from a file may not.
    pub fn is_for(&self, count: usize) -> bool {
        self.values.len() == count
            && self.at_bound.len() == count
            && self.covariance.has_size(count)
            && [0, count].contains(&self.inflation.len())
    }
}

pub fn fit(model: &Model, data: &Dataset, request: &Request, control: &Control) -> Result<Estimates> {
    let problem = Problem::new(model, data, request, control);
    problem.estimates(&problem.maximize()?)
}

impl Problem<'_> {
    pub fn estimates(&self, solution: &Solution) -> Result<Estimates> {
        if let Some(failure) = &solution.failure {
            return Err(failure.clone());
        }
        let (model, count, values) = (self.model, solution.values.len(), solution.final_values());
        let coordinates = Coordinates::new(model, &solution.held);
        let (inner, basis, _) = solution.curvature.as_ref().expect("a maximum has a curvature");
        let jacobian = coordinates.jacobian(&solution.values);
        let outer = basis.as_ref().map_or(jacobian.clone(), |basis| jacobian.times(basis));
        let mut covariance = outer.around(inner).spread(&coordinates.free, count);
        let (mut inflation, mut size) = (Vec::new(), self.data.size);
        if self.request.needs_scores {
            let total = |column: usize| {
                self.data
                    .groups
                    .iter()
                    .flat_map(|group| group.columns[column].iter())
                    .map(|w| w.abs())
                    .sum::<f64>()
            };
            let [weight, square] =
                [self.data.layout.weight_column(), self.data.layout.extra_column()].map(total);
            let (plain, typical) = (covariance, if square > 0.0 { square / weight } else { 1.0 });
            covariance = outer
                .around(&inner.around(&self.scores(solution, &coordinates)?))
                .spread(&coordinates.free, count);
            inflation = (0..count)
                .map(|i| {
                    Some(covariance[(i, i)] / plain[(i, i)]).filter(|r| r.is_finite()).unwrap_or(typical)
                })
                .collect();
            size = if square > 0.0 { weight / typical } else { size };
        }
        for exact in &solution.exact {
            let block = self.exact_covariance(exact, &values, size);
            for (a, &i) in exact.params.iter().enumerate() {
                exact.params.iter().enumerate().for_each(|(b, &j)| covariance[(i, j)] = block[(a, b)]);
            }
        }
        let edges = model.edge_params();
        let at_bound: Vec<bool> = model
            .parameters
            .iter()
            .zip(&values)
            .enumerate()
            .map(|(i, (parameter, &value))| {
                parameter.is_on_bound(value, covariance[(i, i)].sqrt())
                    || edges.contains(&i) && !solution.held[i]
            })
            .collect();
        for i in (0..count).filter(|&i| at_bound[i]) {
            (0..count).for_each(|j| covariance.set_both(i, j, 0.0));
        }
        Ok(Estimates {
            values,
            covariance,
            at_bound,
            loglik: solution.loglik,
            size: self.data.size,
            inflation,
        })
    }

    /// The variance of the gradient, along the solution's basis.
    fn scores(&self, solution: &Solution, coordinates: &Coordinates) -> Result<Matrix> {
        let (_, basis, purpose) = solution.curvature.as_ref().expect("a maximum has a curvature");
        let plan = Plan { output: Output::Scores, purpose: *purpose, ..self.plan(&solution.held) };
        let mut scores = Likelihood::new(self.model, plan, self.data, &self.setting, self.control);
        scores.origin.clone_from(&solution.values);
        let mut x = vec![0.0; coordinates.len()];
        coordinates.begin(&solution.values, &mut x, &mut vec![Bounds::NONE; coordinates.len()]);
        Ok(Matrix::from_packed(x.len(), &scores.run(&x, basis.as_ref())?.outputs().collect::<Vec<_>>()))
    }
}
