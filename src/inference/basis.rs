//! Orthonormal bases, for changes in the parameters.

use crate::fit::Estimates;
use crate::math::linalg::{Matrix, dot};

/// Orthonormal vectors.
#[derive(Default)]
pub struct Basis(pub Vec<Vec<f64>>);

impl Basis {
    /// Takes the basis out of `x`, and gives how much of each vector there was. Twice is enough to be exact.
    pub fn reduce(&self, x: &mut [f64]) -> Vec<f64> {
        let mut amounts = vec![0.0; self.0.len()];
        for k in (0..self.0.len()).cycle().take(2 * self.0.len()) {
            let amount = dot(&self.0[k], x);
            x.iter_mut().zip(&self.0[k]).for_each(|(x, unit)| *x -= amount * unit);
            amounts[k] += amount;
        }
        amounts
    }

    /// Adds what is new in `x`, if that is over `least` of it, and gives `x` in terms of the basis.
    pub fn extend(&mut self, mut x: Vec<f64>, least: f64) -> Vec<f64> {
        let (whole, mut amounts) = (dot(&x, &x).sqrt(), self.reduce(&mut x));
        let rest = dot(&x, &x).sqrt();
        if rest > least * whole {
            self.0.push(x.into_iter().map(|x| x / rest).collect());
            amounts.push(rest);
        }
        amounts
    }
}

/// For some parameters, by rows: a lower triangular factor of their covariance. Its columns are independent
/// changes of one sigma.
pub fn root_of(estimates: &Estimates, params: &[usize]) -> Matrix {
    // Nearly collinear estimates keep their digits only in the fit's own factor.
    let uncertainty = &estimates.uncertainty;
    let Some(whole) = uncertainty.has_root().then(|| uncertainty.root().ok()).flatten() else {
        return Matrix::from_fn(params.len(), |i, j| uncertainty.at(params[i], params[j])).root();
    };
    let (mut root, mut basis, mut columns) = (Matrix::zeros(params.len()), Basis::default(), Vec::new());
    for (k, &i) in params.iter().enumerate() {
        // An error may be a float where its square is not.
        let largest = whole[i].iter().fold(f64::MIN_POSITIVE, |largest, x| x.abs().max(largest));
        let amounts = basis.extend(whole[i].iter().map(|x| x / largest).collect(), 1e-14);
        columns.extend((amounts.len() > columns.len()).then_some(k));
        columns.iter().zip(amounts).for_each(|(&column, amount)| root[(k, column)] = amount * largest);
    }
    root
}

/// The error of a figure with this gradient, by the delta method; NaN if it moves with an estimate on a bound.
pub fn error_along(estimates: &Estimates, gradient: &[f64]) -> f64 {
    let params: Vec<usize> = (0..gradient.len()).filter(|&i| gradient[i] != 0.0).collect();
    if params.iter().any(|&i| estimates.at_bound[i]) {
        return f64::NAN;
    }
    let slopes =
        root_of(estimates, &params).combine_rows(&Vec::from_iter(params.iter().map(|&i| gradient[i])));
    slopes.into_iter().fold(0.0, pxfm::f_hypot)
}
