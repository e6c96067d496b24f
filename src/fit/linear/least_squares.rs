//! Least squares, refined against the original data in twice the precision (Björck 1987).

use std::f64::consts::TAU;

use super::Solution;
use crate::design::Design;
use crate::design::basis::Basis;
use crate::design::panel::Wide;
use crate::error::Result;
use crate::fit::{Diagnostics, Method};
use crate::math::dense::add_scaled;
use crate::math::linalg::dot;
use crate::parallel::Control;

const MAX_REFINEMENTS: usize = 4;

/// The coefficients that the basis's own cross-products give for its response.
pub fn first_guess(basis: &Basis) -> Vec<f64> {
    let mut coefficients = basis.original(&basis.factor.solve(&basis.gram[basis.design.width()]));
    if let Some(intercept) = coefficients.first_mut() {
        *intercept += basis.response_shift;
    }
    coefficients
}

/// The sum of squares that the columns other than an intercept explain, in the basis's response.
pub fn explained(design: &Design, basis: &Basis) -> f64 {
    let effects = basis.factor.whiten(&basis.gram[design.width()]);
    let effects = &effects[usize::from(design.has_intercept())..];
    dot(effects, effects)
}

/// Corrects `coefficients` once, and returns the residual sum of squares and how much of it the
/// correction removed. `residuals`, unless it is empty, gets those before the correction.
fn refine(
    design: &Design,
    basis: &Basis,
    y: &[f64],
    coefficients: &mut [f64],
    residuals: &mut [f64],
    control: &Control,
) -> Result<(f64, f64)> {
    let p = design.width();
    let negated: Vec<_> = coefficients.iter().map(|c| -c).collect();
    let parts = design.sweep(
        control,
        residuals,
        || vec![Wide::default(); p + 2],
        |sums, panel, rows, out| {
            panel.set_response(Some(&y[rows]), 0.0);
            panel.add_exactly(&negated);
            panel.add_exact_products(sums);
            out.copy_from_slice(&panel.response()[..out.len()]);
        },
    )?;
    let mut sums = vec![Wide::default(); p + 1];
    for part in parts {
        sums.iter_mut().zip(part).for_each(|(sum, part)| sum.add(part));
    }
    let in_basis = |j: usize| {
        let mut total = Wide::default();
        let terms = sums.iter().zip(&basis.transform[j]).filter(|(_, weight)| **weight != 0.0);
        terms.for_each(|(sum, &weight)| total.add(sum.times(weight)));
        total.high + total.low
    };
    let score: Vec<_> = (0..p).map(in_basis).collect();
    let step = basis.factor.solve(&score);
    add_scaled(coefficients, 1.0, &basis.original(&step));
    let removed = dot(&step, &score);
    Ok(((sums[p].high + sums[p].low - removed).max(0.0), removed))
}

/// Fits `y` from the coefficients `start`. `full` asks for residuals, and for every digit.
pub fn fit(
    design: &Design,
    basis: &Basis,
    y: &[f64],
    start: Vec<f64>,
    full: bool,
    control: &Control,
) -> Result<Solution> {
    let (mut coefficients, mut squares) = (start, 0.0);
    let mut residuals = vec![0.0; if full { design.rows } else { 0 }];
    let (mut evaluations, mut last_gain) = (0, 0.0);
    for _ in 0..MAX_REFINEMENTS {
        let before = coefficients.clone();
        let (left, removed) = refine(design, basis, y, &mut coefficients, &mut residuals, control)?;
        (squares, last_gain, evaluations) = (left, removed, evaluations + 1);
        if removed <= squares * if full { 1e-22 } else { 10.0 } || coefficients == before {
            break;
        }
    }
    let n = design.rows as f64;
    let sigma = (squares / (n - design.width() as f64)).sqrt();
    let distance = if sigma > 0.0 { last_gain.max(0.0).sqrt() / sigma } else { 0.0 };
    Ok(Solution {
        coefficients,
        root: basis.covariance_root(&basis.factor, sigma),
        loglik: -0.5 * n * (pxfm::f_log(TAU * squares / n) + 1.0),
        deviance: squares,
        sigma,
        residuals,
        diagnostics: Diagnostics { method: Method::ClosedForm, starts: 0, evaluations, distance },
        ..Solution::default()
    })
}
