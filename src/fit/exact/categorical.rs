//! A `Categorical` in closed form: its free levels share what the others leave, as their counts do.

use super::own;
use crate::family::Categorical;
use crate::fit::Problem;
use crate::math::linalg::Matrix;
use crate::model::{Leaf, Weight};

/// Each level's rows.
fn counts(problem: &Problem, family: &Categorical, column: usize) -> Vec<f64> {
    let mut counts = vec![0.0; family.codes().len()];
    for table in problem.data.having(column) {
        for (row, &code) in table.columns[column].iter().enumerate() {
            if let Some(level) = family.level(code) {
                counts[level] += table.weight(row);
            }
        }
    }
    counts
}

/// The parameter and the rows of each level whose probability `is_free`.
fn free_levels(problem: &Problem, leaf: &Leaf, is_free: impl Fn(usize) -> bool) -> Vec<(usize, f64)> {
    let Some((family, weights)) = leaf.categorical() else { return Vec::new() };
    let each = weights.iter().zip(counts(problem, family, leaf.column));
    each.filter_map(|(weight, count)| Some((weight.share().filter(|&i| is_free(i))?, count))).collect()
}

pub(super) fn shares(problem: &Problem, leaf: &Leaf, values: &mut [f64], held: &[bool]) -> Vec<usize> {
    let (model, Some((_, weights))) = (problem.model, leaf.categorical()) else { return Vec::new() };
    let is_apart = |(weight, arg): (&Weight, _)| match weight {
        Weight::Given(given) => given.is_constant(),
        _ => own(model, arg).is_some(),
    };
    if !weights.iter().zip(&leaf.args).all(is_apart) {
        return Vec::new();
    }
    let free = free_levels(problem, leaf, |i| !held[i]);
    let total: f64 = free.iter().map(|(_, count)| count).sum();
    if !(total > 0.0) || free.iter().any(|&(_, count)| count < 0.0) {
        return Vec::new();
    }
    let taken: f64 = weights.iter().filter_map(Weight::share).filter(|&i| held[i]).map(|i| values[i]).sum();
    let rest = (model.remainder(weights, values) - taken).max(0.0);
    free.iter().for_each(|&(i, count)| values[i] = count / total * rest);
    free.into_iter().map(|(i, _)| i).collect()
}

/// The multinomial covariance of the shares `params`.
pub(super) fn shares_covariance(problem: &Problem, leaf: &Leaf, params: &[usize], values: &[f64]) -> Matrix {
    let rows =
        free_levels(problem, leaf, |i| params.contains(&i)).into_iter().map(|(_, count)| count).sum::<f64>();
    let (rest, size) = (params.iter().map(|&i| values[i]).sum::<f64>(), rows * problem.gain);
    Matrix::from_fn(params.len(), |a, b| {
        values[params[a]] * (rest * f64::from(a == b) - values[params[b]]) / size
    })
}
