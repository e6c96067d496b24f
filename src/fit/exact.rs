//! Estimates that need no search: order statistics, and the moments of a multivariate normal.

use super::Problem;
use crate::error::{Result, show};
use crate::expr::{Graph, Machine, Tape, Tier};
use crate::family::{Irregular, Sample};
use crate::math::linalg::Matrix;
use crate::math::moments;
use crate::model::{Arg, Censoring, Gaussian, Leaf, Model, Part, Scope, compiled};
use crate::refuse;

/// Parameters estimated in closed form, by the factor of the model that they belong to.
#[derive(Clone)]
pub(super) struct Exact {
    pub factor: usize,
    pub params: Vec<usize>,
}

/// The parameter that `arg` is, if nothing else depends on it.
fn own(model: &Model, arg: &Arg) -> Option<usize> {
    arg.as_param().filter(|&i| model.parameters[i].uses == 1 && model.measured_params().all(|own| own != i))
}

/// If parameter `i` is an end of a plain uniform column: that column's leaf, and the exponent `m`
/// in the exact law of the end's error, P(error > t × width) = (1 + t)^-m, less the rows.
pub fn edge_law(model: &Model, i: usize) -> Option<(&Leaf, f64)> {
    model.root.factors().iter().find_map(|part| {
        let Part::Leaf(leaf) = part else { return None };
        let is_plain = leaf.truncation == [None, None]
            && leaf.args.iter().all(|arg| arg.is_constant() || own(model, arg).is_some());
        let is_end = leaf.irregular_params(Irregular::Edges).any(|own| own == i);
        (is_plain && is_end).then(|| (leaf, 1.0 - leaf.irregular_params(Irregular::Edges).count() as f64))
    })
}

/// The middle of the points that halve the weight.
fn weighted_median(x: Vec<f64>, weights: Vec<f64>) -> f64 {
    let half = weights.iter().sum::<f64>() / 2.0;
    let mut rows: Vec<_> = x.into_iter().zip(weights).collect();
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    rows.iter_mut().fold(0.0, |below, row| {
        row.1 += below;
        row.1
    });
    let first = |passes: fn(&f64, &f64) -> bool| {
        rows.iter().find(|row| passes(&row.1, &half)).map_or(f64::NAN, |row| row.0)
    };
    first(f64::ge).midpoint(first(f64::gt))
}

impl Problem<'_> {
    fn column(&self, column: usize) -> impl Iterator<Item = f64> {
        self.data.groups.iter().flat_map(move |group| group.columns[column].iter().copied())
    }

    fn median(&self, column: usize) -> f64 {
        match (&self.data.groups[..], &self.data.layout) {
            (_, layout) if layout.weighted => {
                weighted_median(self.column(column).collect(), self.column(layout.weight_column()).collect())
            }
            ([only], _) => moments::median(&only.columns[column]),
            _ => moments::median(&self.column(column).collect::<Vec<_>>()),
        }
    }

    pub(super) fn extremes(&self, column: usize) -> Result<[f64; 2]> {
        self.extremes_of(column, |_| true)
    }

    fn extremes_of(&self, column: usize, counts: fn(Censoring) -> bool) -> Result<[f64; 2]> {
        let join = |[a, b]: [f64; 2], [c, d]: [f64; 2]| [a.min(c), b.max(d)];
        let tables = self.data.groups.iter().zip(&self.data.layout.groups);
        let mut tables = tables.filter(|(_, kinds)| counts(kinds[column]));
        tables.try_fold([f64::INFINITY, f64::NEG_INFINITY], |ends, (group, _)| {
            Ok(join(ends, self.control.summarise(&group.columns[column], moments::extremes, join)?))
        })
    }

    /// Estimates what it can in closed form, and holds it.
    pub(super) fn solve_exactly(&self, values: &mut [f64], held: &mut [bool]) -> Result<Vec<Exact>> {
        let (mut solved, layout) = (Vec::new(), &self.data.layout);
        for (factor, part) in self.model.root.factors().iter().enumerate() {
            let is_positive = || self.column(layout.weight_column()).all(|weight| weight > 0.0);
            let params = match part {
                Part::Leaf(leaf)
                    if leaf.family.irregularity().is_some()
                        && layout.is_exact(leaf.column)
                        && leaf.truncation == [None, None]
                        && is_positive() =>
                {
                    self.order_statistics(leaf, values, held)?
                }
                Part::Gaussian(gaussian) if layout.groups.len() == 1 && !self.request.needs_scores => {
                    self.moments(gaussian, factor, values, held)?
                }
                _ => continue,
            };
            params.iter().for_each(|&i| held[i] = true);
            solved.extend((!params.is_empty()).then_some(Exact { factor, params }));
        }
        for part in self.model.root.factors() {
            if let Part::Leaf(leaf) = part {
                self.rest_ends(leaf, values, held)?;
            }
        }
        Ok(solved)
    }

    /// Holds an end of a support on the outermost exact value, if no row is censored toward it. Under any
    /// window, the likelihood then never falls as that end moves in.
    fn rest_ends(&self, leaf: &Leaf, values: &mut [f64], held: &mut [bool]) -> Result<()> {
        let (model, layout, column) = (self.model, &self.data.layout, leaf.column);
        if leaf.family.irregularity() != Some(Irregular::Edges)
            || !layout.has_exact(column)
            || self.is_constant(column)
            || self.column(layout.weight_column()).any(|weight| weight < 0.0)
        {
            return Ok(());
        }
        for (k, away) in [Censoring::Above, Censoring::Below].into_iter().enumerate() {
            let is_open = layout
                .groups
                .iter()
                .all(|kinds| [Censoring::Exact, Censoring::Absent, away].contains(&kinds[column]));
            let Some(i) = own(model, &leaf.args[k]).filter(|&i| !held[i] && is_open) else { continue };
            let ends = self.extremes_of(column, |kind| kind == Censoring::Exact)?;
            // The barrier of a search for the other end needs some room at this one too.
            let [low, high] = self.extremes(column)?;
            let hair = f64::EPSILON * ends[k].abs().max(high - low);
            let end = if k == 0 { ends[0] - hair } else { ends[1] + hair };
            (values[i], held[i]) = (end.clamp(model.parameters[i].lower, model.parameters[i].upper), true);
        }
        Ok(())
    }

    fn order_statistics(&self, leaf: &Leaf, values: &mut [f64], held: &[bool]) -> Result<Vec<usize>> {
        let (model, mut params, mut ends) = (self.model, Vec::new(), None);
        let is_corner = leaf.family.irregularity() == Some(Irregular::Corner);
        for (k, arg) in leaf.args.iter().enumerate().take(if is_corner { 1 } else { 2 }) {
            let is_alone = if is_corner {
                leaf.args[1].columns().count() == 0
            } else {
                arg.as_param().is_some_and(|i| edge_law(model, i).is_some())
            };
            let Some(i) = own(model, arg).filter(|&i| !held[i] && is_alone) else { continue };
            let estimate = if is_corner {
                self.median(leaf.column)
            } else {
                ends.insert(ends.map_or_else(|| self.extremes(leaf.column), Ok)?)[k]
            };
            values[i] = estimate.clamp(model.parameters[i].lower, model.parameters[i].upper);
            params.push(i);
        }
        if !is_corner
            && !params.is_empty()
            && self.is_constant(leaf.column)
            && model.value(&leaf.args[0], values) == model.value(&leaf.args[1], values)
        {
            model.check_finite(self.data)?;
            let (label, value) = (model.label(leaf.column), show(values[params[0]]));
            refuse!(
                Fit(Unbounded),
                "the likelihood is unbounded: {label} is constant at {value}, so the width goes to 0"
            );
        }
        Ok(params)
    }

    fn moments(
        &self,
        gaussian: &Gaussian,
        factor: usize,
        values: &mut [f64],
        held: &[bool],
    ) -> Result<Vec<usize>> {
        let (model, layout) = (self.model, &self.data.layout);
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
            let sample = Sample::new(scope.columns[0], 0, layout.weights(&scope, 0));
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
                &(0..means.len())
                    .map(mean)
                    .chain((0..sigmas.len()).map(sigma))
                    .chain(corrs)
                    .collect::<Vec<_>>(),
                &[],
            )
        });
        let mut machine = Machine::new(&tape, &model.constants);
        machine.run(Tier::Data, &self.data.tables(), self.control)?;
        let params = [means, sigmas, corrs].concat();
        params.iter().zip(machine.outputs()).for_each(|(&i, value)| values[i] = value);
        let factor = correlations(model, gaussian, values).cholesky();
        let is_flat = |&c: &usize| self.is_constant(c) && gaussian.mu[0].as_param().is_some();
        if gaussian.columns.iter().any(is_flat)
            || !factor.is_some_and(|l| (0..l.size).all(|i| l[(i, i)] > 1e-7))
        {
            model.check_finite(self.data)?;
            let columns: Vec<_> =
                gaussian.columns.iter().map(|&c| format!("'{}'", model.columns[c])).collect();
            refuse!(
                Fit(Unbounded),
                "the likelihood is unbounded: among columns {}, one is constant or a combination of the others, or there are too few rows",
                columns.join(", ")
            );
        }
        Ok(params)
    }

    /// The covariance of a closed form's estimates. `size` is the effective number of rows.
    pub(super) fn exact_covariance(&self, exact: &Exact, values: &[f64], size: f64) -> Matrix {
        let (model, count) = (self.model, exact.params.len());
        match &model.root.factors()[exact.factor] {
            Part::Leaf(leaf) if leaf.family.irregularity() == Some(Irregular::Corner) => {
                Matrix::from_fn(1, |_, _| model.value(&leaf.args[1], values).powi(2) / size)
            }
            // The gaps beyond the extremes are Dirichlet shares of the true width, which is estimated without bias.
            Part::Leaf(leaf) => {
                let n = self.data.size;
                let width = (model.value(&leaf.args[1], values) - model.value(&leaf.args[0], values))
                    / (n + 1.0 - count as f64);
                Matrix::from_fn(count, |i, j| width * width * if i == j { n } else { 1.0 } / (n + 2.0))
            }
            Part::Gaussian(gaussian) => gaussian_covariance(model, gaussian, values, count, size),
            _ => unreachable!("only leaves and normals have closed forms"),
        }
    }
}

fn correlations(model: &Model, gaussian: &Gaussian, values: &[f64]) -> Matrix {
    let mut matrix = Matrix::identity(gaussian.columns.len());
    gaussian
        .pairs()
        .zip(&gaussian.corr)
        .for_each(|((i, j), corr)| matrix.set_both(i, j, model.value(corr, values)));
    matrix
}

/// Each sigma and correlation is, to first order, a sum of products of standardised columns, and
/// Isserlis's theorem gives the covariances of those.
fn gaussian_covariance(
    model: &Model,
    gaussian: &Gaussian,
    values: &[f64],
    count: usize,
    size: f64,
) -> Matrix {
    let r = correlations(model, gaussian, values);
    let sigma: Vec<f64> = gaussian.sigma.iter().map(|arg| model.value(arg, values)).collect();
    let sigmas = (0..sigma.len()).map(|i| vec![(sigma[i] / 2.0, i, i)]);
    let corrs =
        gaussian.pairs().map(|(i, j)| vec![(1.0, i, j), (-r[(i, j)] / 2.0, i, i), (-r[(i, j)] / 2.0, j, j)]);
    let forms: Vec<_> = sigmas.chain(corrs).collect();
    let means = count - forms.len();
    Matrix::from_fn(count, |a, b| match (a.checked_sub(means), b.checked_sub(means)) {
        (None, None) => sigma[a] * sigma[b] * r[(a, b)] / size,
        (Some(a), Some(b)) => {
            let pairs = forms[a.max(b)].iter().flat_map(|p| forms[a.min(b)].iter().map(move |q| (p, q)));
            pairs
                .map(|(&(s, i, j), &(t, k, l))| s * t * (r[(i, k)] * r[(j, l)] + r[(i, l)] * r[(j, k)]))
                .sum::<f64>()
                / size
        }
        _ => 0.0,
    })
}
