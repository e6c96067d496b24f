//! A multivariate normal in closed form: its moments, and their covariance.

use super::own;
use crate::error::Result;
use crate::expr::{Graph, Machine, Tape, Tier};
use crate::family::Sample;
use crate::fit::Problem;
use crate::math::linalg::Matrix;
use crate::model::{Arg, Gaussian, Model, Scope, compiled};
use crate::refuse;

pub(super) fn gaussian_moments(
    problem: &Problem,
    gaussian: &Gaussian,
    factor: usize,
    values: &mut [f64],
    held: &[bool],
) -> Result<Vec<usize>> {
    let (model, layout) = (problem.model, &problem.data.layout);
    let is_plain = |i: usize| {
        (model.parameters[i].lower, model.parameters[i].upper) == (f64::NEG_INFINITY, f64::INFINITY)
    };
    let free = |args: &[Arg]| {
        args.iter().map(|arg| own(model, arg).filter(|&i| !held[i])).collect::<Option<Vec<usize>>>()
    };
    let means = free(&gaussian.mu).filter(|means| means.iter().all(|&i| is_plain(i)));
    let means = means.or_else(|| gaussian.mu.iter().all(Arg::is_constant).then(Vec::new));
    let (Some(means), Some(sigmas), Some(corrs)) = (means, free(&gaussian.sigma), free(&gaussian.corr))
    else {
        return Ok(vec![]);
    };
    let tape = compiled(&[model], ("moments", factor, layout), || {
        let graph = Graph::default();
        let scope = Scope::new(&graph, model);
        let sample = Sample::new(scope.columns[0], 0, scope.weights(layout, 0));
        let mean = |i: usize| {
            if means.is_empty() {
                scope.eval(&gaussian.mu[i])
            } else {
                sample.mean(scope.columns[gaussian.columns[i]])
            }
        };
        let residual = |i: usize| scope.columns[gaussian.columns[i]] - mean(i);
        let sigma = |i: usize| sample.mean(residual(i).square()).sqrt();
        let corrs =
            gaussian.pairs().map(|(i, j)| sample.mean(residual(i) * residual(j)) / sigma(i) / sigma(j));
        Tape::new(
            &graph,
            &(0..means.len()).map(mean).chain((0..sigmas.len()).map(sigma)).chain(corrs).collect::<Vec<_>>(),
            &[],
        )
    });
    let mut machine = Machine::new(&tape, &model.constants);
    machine.run(Tier::Data, &problem.data.tables(), problem.control)?;
    let params = [means, sigmas, corrs].concat();
    params.iter().zip(machine.outputs()).for_each(|(&i, value)| values[i] = value);
    let factor = correlations(model, gaussian, values).cholesky();
    let is_flat = |&c: &usize| problem.is_constant(c) && gaussian.mu[0].as_param().is_some();
    if gaussian.columns.iter().any(is_flat) || !factor.is_some_and(|l| (0..l.size).all(|i| l[(i, i)] > 1e-7))
    {
        model.check_finite(problem.data)?;
        let columns: Vec<_> = gaussian.columns.iter().map(|&c| format!("'{}'", model.columns[c])).collect();
        refuse!(
            Fit(Unbounded),
            "the likelihood is unbounded: among columns {}, one is constant or a combination of the others, or there are too few rows",
            columns.join(", ")
        );
    }
    Ok(params)
}

fn correlations(model: &Model, gaussian: &Gaussian, values: &[f64]) -> Matrix {
    let mut matrix = Matrix::identity(gaussian.columns.len());
    gaussian
        .pairs()
        .zip(&gaussian.corr)
        .for_each(|((i, j), corr)| matrix.set_both(i, j, model.value(corr, values)));
    matrix
}
