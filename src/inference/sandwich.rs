//! The law of a likelihood ratio where the model's shape may be wrong.
//!
//! It is a sum of squared normals, weighted by the ratios of the sandwich's variances to the Hessian's
//! along the tested directions (Kent 1982). A scaled chi-squared with that sum's mean and variance stands
//! for it (Rao and Scott 1984), and is exact for one direction.

use super::FittedModel;
use super::basis::Basis;
use super::nesting::covariates;
use crate::error::Result;
use crate::fit::embedding::{embed, targets};
use crate::fit::{Estimates, Problem, Request, moved_by};
use crate::math::linalg::{Matrix, dot};
use crate::model::Transform;
use crate::parallel::Control;
use crate::refuse;

/// How far the null is moved to see where it goes in the alternative, in errors of a fit of one row.
const NUDGE: f64 = 0.003;
/// A `size` or `df` beyond this has all but reached infinity, and its changes mean nothing.
const AS_INFINITE: f64 = 1e4;
/// A vector of which less than this share is left adds no direction to a basis.
const DEPENDENT: f64 = 1e-7;
/// The scale and the degrees of freedom of a law that is always 0.
const ZERO: [f64; 2] = [1.0, 0.0];

/// A fit again, with the Hessian's errors or the sandwich's.
fn refit(
    FittedModel { model, estimates: fit, data, .. }: FittedModel,
    sandwich: bool,
    control: &Control,
) -> Result<Estimates> {
    if sandwich != fit.inflation.is_empty() {
        return Ok(fit.clone());
    }
    let request = Request { needs_scores: sandwich, ..Request::new(model, &[])?.near(model, &fit.values) };
    let problem = Problem::new(model, data, &request, control);
    problem.estimates(&problem.solve()?)
}

/// The nonzero columns of a matrix.
fn columns(matrix: &Matrix) -> Vec<Vec<f64>> {
    let all = matrix.transposed();
    (0..all.size).map(|j| all[j].to_vec()).filter(|column| column.iter().any(|&x| x != 0.0)).collect()
}

/// The changes in the alternative's parameters that keep it within the null.
fn tangents(null: FittedModel, alt: FittedModel, control: &Control) -> Result<Vec<Vec<f64>>> {
    let given = [covariates(alt), covariates(null)].concat();
    let place = |values: &[f64], guess: &[f64]| {
        let rows = targets((null.model, values), alt.model, &given, control)?;
        match embed((null.model, values), (alt.model, guess), &rows, control)? {
            Some((solution, _)) => Ok(solution.values),
            None => refuse!(Model, "a test of sandwich fits needs a null that lies within the alternative"),
        }
    };
    let origin = null.model.usable(&null.estimates.values);
    let centre = place(&origin, &alt.estimates.values)?;
    let is_inside = |values: &Vec<f64>| {
        null.model.parameters.iter().zip(values).all(|(own, value)| (own.lower..=own.upper).contains(value))
    };
    let far = |FittedModel { model, data, .. }: FittedModel| {
        Problem::new(model, data, &Request::new(model, &[])?, control).far_amplitudes()
    };
    let (null_far, alt_far) = (far(null)?, far(alt)?);
    let tangent = |change: Vec<f64>| {
        let steps = std::iter::successors(Some(NUDGE * null.estimates.size.sqrt()), |step| Some(-0.5 * step));
        let mut nudged = steps.take(60).map(|step| moved_by(&origin, |i| step * change[i], &null_far));
        let moved = place(&nudged.find(is_inside).unwrap_or(origin.clone()), &centre)?;
        let is_infinite =
            |i: usize| alt.model.parameters[i].transform == Transform::Reciprocal && centre[i] > AS_INFINITE;
        // A far amplitude may be many powers of ten from its estimate, where the errors are taken.
        let difference = |i: usize| match alt_far.contains(&i) {
            _ if is_infinite(i) => 0.0,
            true => alt.estimates.values[i] * pxfm::f_log(moved[i] / centre[i]),
            false => moved[i] - centre[i],
        };
        Ok((0..centre.len()).map(difference).collect())
    };
    columns(&refit(null, false, control)?.uncertainty.root()?).into_iter().map(tangent).collect()
}

/// Takes changes in the parameters to coordinates in which the Hessian's errors are independent, and 1.
struct Whitener {
    /// One over each error; 0 on a bound.
    units: Vec<f64>,
    /// The QR factors of the covariance's root in those units, R by columns.
    q: Basis,
    r: Vec<Vec<f64>>,
}

impl Whitener {
    fn new(fit: &Estimates) -> Result<Self> {
        let unit = |i: usize| if fit.error(i) > 0.0 { 1.0 / fit.error(i) } else { 0.0 };
        let mut this =
            Self { units: (0..fit.values.len()).map(unit).collect(), q: Basis::default(), r: vec![] };
        for column in columns(&fit.uncertainty.root()?) {
            let amounts = this.q.extend(this.in_units(&column), 1e-14);
            this.r.extend((amounts.len() > this.r.len()).then_some(amounts));
        }
        Ok(this)
    }

    fn in_units(&self, change: &[f64]) -> Vec<f64> {
        change.iter().zip(&self.units).map(|(&x, &unit)| if unit > 0.0 { x * unit } else { 0.0 }).collect()
    }

    fn apply(&self, change: &[f64]) -> Vec<f64> {
        let mut x = self.q.reduce(&mut self.in_units(change));
        for (j, column) in self.r.iter().enumerate().rev() {
            x[j] /= column[j];
            (0..j).for_each(|i| x[i] -= column[i] * x[j]);
        }
        x
    }
}

/// The law of the squared length, apart from the `untested` directions, of a normal sum of `spread`.
fn law_beside(untested: &Basis, spread: &[Vec<f64>], size: usize) -> [f64; 2] {
    if untested.0.len() >= size {
        return ZERO;
    }
    let mut tested = spread.to_vec();
    tested.iter_mut().for_each(|column| drop(untested.reduce(column)));
    let sum: f64 = tested.iter().map(|column| dot(column, column)).sum();
    let squares: f64 = tested.iter().flat_map(|a| tested.iter().map(|b| dot(a, b).powi(2))).sum();
    if squares > 0.0 { [squares / sum, sum * sum / squares] } else { ZERO }
}

/// The laws of which the statistic's is an even mixture: one, or two if parameter `on_bound` is on a bound
/// under the null.
pub fn sandwich_laws(
    null: FittedModel,
    alt: FittedModel,
    on_bound: Option<usize>,
    control: &Control,
) -> Result<Vec<[f64; 2]>> {
    let (plain, robust) = (refit(alt, false, control)?, refit(alt, true, control)?);
    let whitener = Whitener::new(&plain)?;
    let spread: Vec<_> =
        columns(&robust.uncertainty.root()?).iter().map(|change| whitener.apply(change)).collect();
    let mut untested = Basis::default();
    for tangent in tangents(null, alt, control)? {
        untested.extend(whitener.apply(&tangent), DEPENDENT);
    }
    let (size, df) =
        (whitener.r.len(), alt.model.degrees_of_freedom().saturating_sub(null.model.degrees_of_freedom()));
    let mut whole = law_beside(&untested, &spread, size);
    if whole == ZERO && untested.0.len() < size {
        refuse!(Model, "the sandwich error of what is tested is 0, so the ratio has no scale; use more rows");
    }
    // An estimate on a bound has no error. It is taken to be like the others.
    let unseen = df.saturating_sub(size.saturating_sub(untested.0.len()));
    let seen = whole;
    whole[1] += unseen as f64;
    let Some(i) = on_bound else { return Ok(vec![whole]) };
    if plain.at_bound[i] {
        return Ok(vec![whole, seen]);
    }
    // Half the time the estimate would cross the bound, and the fit then gains nothing by this direction.
    untested.extend(whitener.apply(&plain.uncertainty.covariance()?[i]), DEPENDENT);
    Ok(vec![whole, law_beside(&untested, &spread, size)])
}
