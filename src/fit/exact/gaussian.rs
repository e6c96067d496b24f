//! A multivariate normal in closed form: its estimates are the moments of its columns.

use super::own;
use crate::error::Result;
use crate::fit::{Moments, OfMoments, Problem, Uncertainty};
use crate::math::linalg::Matrix;
use crate::model::{Arg, Gaussian, Model};
use crate::refuse;

/// The parameters of a normal whose means are all free or all numbers, and likewise its covariance.
pub struct Whole<'a> {
    pub gaussian: &'a Gaussian,
    /// Empty if they are numbers.
    pub means: Vec<usize>,
    /// The sigmas and then the correlations, likewise.
    pub spreads: Vec<usize>,
}

impl<'a> Whole<'a> {
    pub fn of(model: &Model, gaussian: &'a Gaussian, held: &[bool]) -> Option<Self> {
        let free = |args: &mut dyn Iterator<Item = &'a Arg>| {
            let args: Vec<&Arg> = args.collect();
            let params = args.iter().map(|arg| own(model, arg).filter(|&i| !held[i]));
            params
                .collect::<Option<Vec<usize>>>()
                .or_else(|| args.iter().all(|arg| arg.is_constant()).then(Vec::new))
        };
        let (means, spreads) =
            (free(&mut gaussian.mu.iter())?, free(&mut gaussian.sigma.iter().chain(&gaussian.corr))?);
        let is_unbounded =
            |&i: &usize| model.parameters[i].lower.is_infinite() && model.parameters[i].upper.is_infinite();
        means.iter().all(is_unbounded).then_some(Self { gaussian, means, spreads })
    }

    pub fn params(&self) -> Vec<usize> {
        [&self.means[..], &self.spreads].concat()
    }

    /// The values of its columns, before any transform.
    pub fn columns<'p>(&self, problem: &'p Problem) -> Vec<&'p [f64]> {
        self.gaussian.columns.iter().map(|&c| &*problem.data.groups[0].columns[c]).collect()
    }

    pub fn write(&self, moments: &Moments, values: &mut [f64]) {
        self.means.iter().zip(&moments.mean).for_each(|(&i, &mean)| values[i] = mean);
        let spreads = moments.sigmas().into_iter().chain(moments.correlations());
        self.spreads.iter().zip(spreads).for_each(|(&i, value)| values[i] = value);
    }

    /// That of moments from so many `rows`.
    pub fn uncertainty(&self, model: &Model, values: &[f64], rows: f64, shrinkage: f64) -> Uncertainty {
        if self.spreads.is_empty() {
            let covariance = self.gaussian.covariance(model, values);
            return Matrix::from_fn(self.means.len(), |i, j| covariance[(i, j)] / rows).into();
        }
        let values = self.params().into_iter().map(|i| values[i]).collect();
        Uncertainty::Moments(OfMoments { columns: self.gaussian.columns.len(), values, rows, shrinkage })
    }
}

/// The weights of a problem's one table, unless it has several tables or a negative weight.
pub fn plain_weights<'p>(problem: &'p Problem) -> Option<Option<&'p [f64]>> {
    let ([table], layout) = (&problem.data.groups[..], &problem.data.layout) else { return None };
    let weights = layout.weighted.then(|| &*table.weights);
    weights.is_none_or(|weights| weights.iter().all(|&weight| weight >= 0.0)).then_some(weights)
}

/// Refuses columns that have no regular covariance. `moments` are theirs.
pub fn check_regular(problem: &Problem, whole: &Whole, moments: &Moments) -> Result<()> {
    let (model, columns) = (problem.model, &whole.gaussian.columns);
    let flat = columns.iter().find(|&&c| !whole.means.is_empty() && problem.is_constant(c));
    if flat.is_none() && moments.whitening().is_some() {
        return Ok(());
    }
    model.check_finite(problem.data)?;
    if let Some(&c) = flat {
        refuse!(
            Fit(Unbounded),
            "the likelihood is unbounded: {} is constant, so its sigma goes to 0",
            model.label(c)
        );
    }
    let mut names: Vec<String> =
        columns.iter().take(13).map(|&c| format!("'{}'", model.columns[c])).collect();
    names.iter_mut().skip(12).for_each(|name| *name = "...".into());
    refuse!(
        Fit(Unbounded),
        "the likelihood is unbounded: among columns {}, one is constant or a combination of the others, or there are too few rows; MultivariateNormal(shrink=) takes a share off the correlations",
        names.join(", ")
    )
}

/// Sets its `values`, and gives their parameters and uncertainty; `None` if it has no closed form.
pub(super) fn gaussian_moments(
    problem: &Problem,
    gaussian: &Gaussian,
    values: &mut [f64],
    held: &[bool],
) -> Result<Option<(Vec<usize>, Uncertainty)>> {
    let model = problem.model;
    let whole = Whole::of(model, gaussian, held).filter(|whole| whole.means.len() + whole.spreads.len() > 0);
    let Some((whole, weights)) = whole.zip(plain_weights(problem)) else { return Ok(None) };
    let (columns, known) =
        (whole.columns(problem), whole.means.is_empty().then(|| gaussian.mean(model, values)));
    let transformed: Vec<_> =
        columns.iter().enumerate().map(|(i, x)| gaussian.transform(i).map(|own| own.apply_all(x))).collect();
    let columns: Vec<&[f64]> =
        transformed.iter().zip(columns).map(|(y, x)| y.as_deref().unwrap_or(x)).collect();
    let mut moments = Moments::of(&columns, weights, known.as_deref(), problem.control)?;
    if whole.spreads.is_empty() {
        if !moments.mean.iter().all(|mean| mean.is_finite()) {
            model.check_finite(problem.data)?;
        }
    } else {
        moments = moments.shrunken_as(gaussian.shrink, &columns, weights);
        check_regular(problem, &whole, &moments)?;
    }
    whole.write(&moments, values);
    Ok(Some((
        whole.params(),
        whole.uncertainty(model, values, moments.rows * problem.gain, moments.shrinkage),
    )))
}
