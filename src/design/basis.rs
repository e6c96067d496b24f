//! A well-conditioned design with the same span as the user's, or the columns that are collinear.
//!
//! Cross-products are fast but square the condition number. So a column that lies close to the span
//! of the earlier ones is replaced by its distance from that span, computed from the original data in
//! twice the precision, until none is left. This is Cholesky QR repeated,
//! on the few columns that need it. Most designs need no more than a shift, and are not copied.

use std::borrow::Cow;

use super::{Block, Design, NO_COLUMN, check_finite};
use crate::error::{Result, show};
use crate::math::dense::{Factor, add_scaled};
use crate::math::linalg::{Matrix, dot};
use crate::parallel::Control;
use crate::refuse;

/// Leaves about eleven digits in the coefficients' errors.
const MAX_GROWTH: f64 = 1e5;
/// A combination of columns this much smaller than its terms is no more than their rounding.
const COLLINEAR: f64 = 1e-14;
const MAX_ROUNDS: usize = 60;

pub struct Basis<'a> {
    pub design: Design<'a>,
    /// Row `j` gives column `j` of `design` as a combination of the original columns.
    pub transform: Matrix,
    /// The cross-products of `design` and, last, the response less `response_shift`.
    pub gram: Matrix,
    pub response_shift: f64,
    pub factor: Factor,
}

/// A central value of a column that lies far from zero, or else zero.
fn shift_for(values: &[f64]) -> f64 {
    let sample = || values.iter().step_by(values.len().div_ceil(32).max(1));
    let (low, high) = sample().fold((f64::INFINITY, f64::NEG_INFINITY), |(a, b), &x| (x.min(a), x.max(b)));
    // Within a factor of three of the shift, a difference from it is exact or nearly so.
    let far = high - low < 2.0 * low.abs().min(high.abs()) && low * high > 0.0;
    if far { low + 0.5 * (high - low) } else { 0.0 }
}

/// Refuses a column that cannot be squared and summed.
fn check_range(name: &str, values: &[f64]) -> Result<()> {
    check_finite(name, values)?;
    let largest = values.iter().fold(0.0, |largest, x| x.abs().max(largest));
    if largest != 0.0 && !(1e-130..1e130).contains(&largest) {
        refuse!(
            Data,
            "column '{name}' reaches {}; rescale it to lie between 1e-130 and 1e130",
            show(largest)
        );
    }
    Ok(())
}

/// Names as a sentence lists them.
pub fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let mut names: Vec<_> = names.map(|name| format!("'{name}'")).collect();
    if names.len() > 7 {
        let others = format!("{} more", names.len() - 6);
        names.splice(6.., [others]);
    }
    match names.pop() {
        Some(last) if !names.is_empty() => format!("{} and {last}", names.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// Refuses column `j` if what `combination` leaves of it, of length `left`, is only rounding.
fn check_independent(
    names: &[String],
    j: usize,
    combination: &[f64],
    norms: &[f64],
    left: f64,
) -> Result<()> {
    let term = |k: usize| combination[k].abs() * norms[k];
    if left > COLLINEAR * (0..=j).map(term).sum::<f64>() {
        return Ok(());
    }
    let name = &names[j];
    if norms[j] == 0.0 {
        refuse!(
            Fit(NotIdentified),
            "'{name}' is zero in every row, so the data say nothing of its coefficient"
        );
    }
    let others = listed((0..j).filter(|&k| term(k) > 1e-11 * term(j)).map(|k| &names[k]));
    refuse!(
        Fit(NotIdentified),
        "'{name}' is collinear with {others}, so the data cannot tell their coefficients apart; drop one of them"
    )
}

impl<'a> Basis<'a> {
    /// `response` is a column's name and values, if its cross-products are wanted too.
    pub fn new(original: &'a Design, response: Option<(&str, &[f64])>, control: &Control) -> Result<Self> {
        let (p, y) = (original.width(), response.map(|(_, y)| y));
        let (mut design, mut transform, mut response_shift) = (original.view(), Matrix::identity(p), 0.0);
        if original.has_intercept() {
            response_shift = y.map_or(0.0, shift_for);
            for block in design.blocks.iter_mut().filter(|block| block.codes.is_none()) {
                if let Some(values) = &block.values {
                    block.shift = shift_for(values);
                    transform[block.columns[0] as usize][0] = -block.shift;
                }
            }
        }
        let mut norms = Vec::new();
        for round in 0..MAX_ROUNDS {
            let gram = design.plain_gram(y, response_shift, control)?;
            if round == 0 {
                // A bad value shows in its column's sum of squares, so sound data is read only once.
                if (0..p + usize::from(y.is_some())).any(|j| !(1e-260..1e260).contains(&gram[j][j])) {
                    response
                        .into_iter()
                        .chain(original.named_values())
                        .try_for_each(|(n, x)| check_range(n, x))?;
                }
                let shift = |j: usize| if j > 0 { transform[j][0].abs() * gram[0][0].sqrt() } else { 0.0 };
                norms = (0..p).map(|j| gram[j][j].sqrt() + shift(j)).collect();
            }
            for j in 0..p {
                check_independent(&original.names, j, &transform[j], &norms, gram[j][j].sqrt())?;
            }
            let factor = Factor::new(&gram, p, control)?;
            // A few at first: if they turn out to be collinear, the rest need never be stored.
            let poor = (0..p).filter(|&j| factor.growth[j] > MAX_GROWTH).take(8 << round.min(10));
            let better: Vec<_> = poor
                .map(|j| {
                    let unit = &factor.inverse[j];
                    (j, transform.combine_rows(&unit[..=j].iter().map(|u| u / unit[j]).collect::<Vec<_>>()))
                })
                .collect();
            if better.is_empty() {
                return Ok(Self { design, transform, gram, response_shift, factor });
            }
            for (j, combination) in better {
                let values = original.times(&combination, None, control)?;
                check_independent(&original.names, j, &combination, &norms, dot(&values, &values).sqrt())?;
                transform[j].copy_from_slice(&combination);
                replace_column(&mut design, j as u32, values);
            }
        }
        refuse!(Fit(NotIdentified), "the columns are too close to collinear to be told apart in float64")
    }

    /// The original columns' coefficients from those of `design`.
    pub fn original(&self, coefficients: &[f64]) -> Vec<f64> {
        self.transform.combine_rows(coefficients)
    }

    /// The weights on `design`'s coefficients whose sum is the original coefficient `j`.
    pub fn weights_of(&self, j: usize) -> Vec<f64> {
        (0..self.transform.size).map(|k| self.transform[k][j]).collect()
    }

    /// Original column `j` in the orthonormal columns that `factor` defines.
    pub fn coordinates_of(&self, j: usize) -> Vec<f64> {
        let mut combination = vec![0.0; j + 1];
        combination[j] = 1.0;
        for k in (1..=j).rev() {
            let (earlier, this) = combination.split_at_mut(k);
            add_scaled(earlier, -this[0], &self.transform[k]);
        }
        self.factor.lower.combine_rows(&combination)
    }

    /// `F` such that `F' F` is the original coefficients' covariance, from the factor of their
    /// information in this basis and a scale.
    pub fn covariance_root(&self, factor: &Factor, scale: f64) -> Matrix {
        let mut root = Matrix::zeros(self.transform.size);
        for k in 0..root.size {
            // `transform` is mostly zeros.
            for (j, &weight) in self.transform[k][..=k].iter().enumerate().filter(|(_, w)| **w != 0.0) {
                (k..root.size).for_each(|i| root[i][j] += scale * factor.inverse[i][k] * weight);
            }
        }
        root
    }
}

fn replace_column(design: &mut Design, column: u32, values: Vec<f64>) {
    for block in &mut design.blocks {
        block.columns.iter_mut().filter(|c| **c == column).for_each(|c| *c = NO_COLUMN);
    }
    design.blocks.retain(|block| block.columns.iter().any(|&c| c != NO_COLUMN));
    design.blocks.push(Block {
        values: Some(Cow::Owned(values)),
        shift: 0.0,
        codes: None,
        columns: vec![column],
    });
}
