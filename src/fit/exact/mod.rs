//! Estimates that need no search: order statistics, shares of levels, least squares, and the moments of a
//! multivariate normal.

mod categorical;
mod gaussian;
mod intervals;
mod least_squares;
mod order;

pub use gaussian::{Whole, check_regular, plain_weights};
pub use intervals::moment_intervals;
pub use least_squares::solve_linear;
pub use order::{edge_interval, edge_law};

use self::gaussian::gaussian_moments;
use self::order::{order_statistics, rest_ends};
use super::{Problem, Uncertainty};
use crate::error::Result;
use crate::family::Ranked;
use crate::math::linalg::Matrix;
use crate::model::{Arg, Model, Part};

/// Parameters estimated in closed form, by the factor of the model that they belong to.
#[derive(Clone)]
pub struct Exact {
    pub factor: usize,
    pub params: Vec<usize>,
    /// Theirs, if it depends on no other estimate.
    pub uncertainty: Option<Uncertainty>,
}

/// The parameter that `arg` is, if nothing else depends on it.
pub fn own(model: &Model, arg: &Arg) -> Option<usize> {
    arg.as_param().filter(|&i| model.parameters[i].uses == 1 && model.measured_params().all(|own| own != i))
}

/// Estimates what it can in closed form, and holds it.
pub fn solve_exactly(problem: &Problem, values: &mut [f64], held: &mut [bool]) -> Result<Vec<Exact>> {
    let (mut solved, layout) = (Vec::new(), &problem.data.layout);
    for (factor, part) in problem.model.root.factors().iter().enumerate() {
        let is_positive = || problem.data.weights().all(|weight| weight > 0.0);
        let mut uncertainty = None;
        let params = match part {
            Part::Leaf(leaf) if leaf.categorical().is_some() && !problem.request.needs_scores => {
                categorical::shares(problem, leaf, values, held)
            }
            Part::Leaf(leaf)
                if !leaf.family.is_smooth()
                    && layout.is_exact(leaf.column)
                    && leaf.truncation == [None, None]
                    && is_positive() =>
            {
                order_statistics(problem, leaf, values, held)?
            }
            Part::Gaussian(gaussian) if !problem.request.needs_scores => {
                let Some((params, own)) = gaussian_moments(problem, gaussian, values, held)? else {
                    continue;
                };
                uncertainty = Some(own);
                params
            }
            _ => continue,
        };
        params.iter().for_each(|&i| held[i] = true);
        solved.extend((!params.is_empty()).then_some(Exact { factor, params, uncertainty }));
    }
    for part in problem.model.root.factors() {
        if let Part::Leaf(leaf) = part {
            rest_ends(problem, leaf, values, held)?;
        }
    }
    Ok(solved)
}

/// The covariance of a closed form's estimates. `size` is the effective number of rows.
pub fn exact_uncertainty(problem: &Problem, exact: &Exact, values: &[f64], size: f64) -> Uncertainty {
    if let Some(known) = &exact.uncertainty {
        return known.clone();
    }
    let (model, count) = (problem.model, exact.params.len());
    match &model.root.factors()[exact.factor] {
        Part::Leaf(leaf) if leaf.categorical().is_some() => {
            categorical::shares_covariance(problem, leaf, &exact.params, values).into()
        }
        Part::Leaf(leaf) => {
            let sample = Ranked { rows: problem.data.size, effective_rows: size, estimated: count };
            let [variance, covariance] = leaf.family.order_covariance(&model.arguments(leaf, values), sample);
            Matrix::from_fn(count, |i, j| if i == j { variance } else { covariance }).into()
        }
        _ => unreachable!("only leaves and normals have closed forms"),
    }
}
