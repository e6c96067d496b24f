//! Least squares with a factor of many levels, in time and memory that are linear in the levels.
//!
//! A factor's columns are at right angles to each other, so they are taken out of the other columns and the
//! response level by level, and only the rest is factorised (Frisch and Waugh 1933).

use std::borrow::Cow;

use super::{Solution, least_squares};
use crate::design::basis::Basis;
use crate::design::{Block, Design, NO_COLUMN};
use crate::error::{Error, Result};
use crate::math::dense::add_scaled;
use crate::parallel::Control;

/// With fewer levels, factorising all the columns costs no more than reading the rows.
const MIN_LEVELS: usize = 100;
/// A column of which the others leave a smaller share is left to the check for collinear columns.
const LEAST_SHARE: f64 = 1e-10;

/// `F`, where `F' F` is the coefficients' covariance: a diagonal matrix but for a few full rows.
pub struct ArrowRoot {
    pub diagonal: Vec<f64>,
    /// Each full row's number, and its entries.
    pub rows: Vec<(usize, Vec<f64>)>,
}

impl ArrowRoot {
    pub fn errors(&self) -> Vec<f64> {
        let error =
            |j: usize| self.rows.iter().fold(self.diagonal[j], |sum, (_, row)| pxfm::f_hypot(sum, row[j]));
        (0..self.diagonal.len()).map(error).collect()
    }
}

/// Each row's column, and its entry there, for the rows in which a block has one.
fn entries<'a>(block: &'a Block, rows: usize) -> impl Iterator<Item = (usize, usize, f64)> + 'a {
    (0..rows).filter_map(|row| {
        let column = block.columns[block.codes.as_ref().map_or(0, |codes| codes[row] as usize)];
        let value = block.values.as_ref().map_or(1.0, |values| values[row]);
        (column != NO_COLUMN).then_some((row, column as usize, value))
    })
}

struct Absorbing<'a> {
    factor: &'a Block<'a>,
    /// The sum of squares of each of the design's columns.
    squares: Vec<f64>,
}

impl Absorbing<'_> {
    /// Takes the factor's columns out of `values`, and returns their coefficients among zeros for the others.
    fn take_out(&self, values: &mut [f64]) -> Vec<f64> {
        let mut coefficients = vec![0.0; self.squares.len()];
        // The second pass removes the rounding of the first, which matters for values far from zero.
        for _ in 0..2 {
            let mut means = vec![0.0; self.squares.len()];
            entries(self.factor, values.len()).for_each(|(row, j, x)| means[j] += x * values[row]);
            means.iter_mut().zip(&self.squares).for_each(|(sum, squares)| *sum /= squares);
            entries(self.factor, values.len()).for_each(|(row, j, x)| values[row] -= x * means[j]);
            add_scaled(&mut coefficients, 1.0, &means);
        }
        coefficients
    }
}

/// The full fit of `y`, whose `root` is left empty. `None` if no factor is wide enough to pay, or if the
/// columns need the checks of the general method.
pub fn fit(design: &Design, y: &[f64], control: &Control) -> Result<Option<(Solution, ArrowRoot)>> {
    let (n, p) = (design.rows, design.width());
    let Some(factor) = design.blocks.iter().max_by_key(|block| block.columns.len()) else { return Ok(None) };
    let mut is_absorbed = vec![false; p];
    factor.columns.iter().filter(|&&j| j != NO_COLUMN).for_each(|&j| is_absorbed[j as usize] = true);
    let others: Vec<_> = (0..p).filter(|&j| !is_absorbed[j]).collect();
    // The other columns are copied, which must not take more room than the matrices that it saves.
    if p - others.len() < MIN_LEVELS.max(4 * others.len()) || n * others.len() > 4 * p * p {
        return Ok(None);
    }

    let (mut squares, mut columns) = (vec![0.0; p], vec![vec![0.0; n]; others.len()]);
    for (row, j, x) in design.blocks.iter().flat_map(|block| entries(block, n)) {
        squares[j] += x * x;
        if !is_absorbed[j] {
            columns[others.partition_point(|&other| other < j)][row] = x;
        }
    }
    if !squares.iter().all(|squares| (1e-260..1e260).contains(squares)) {
        return Ok(None);
    }
    let (absorbing, mut y) = (Absorbing { factor, squares }, y.to_vec());
    let mut coefficients = absorbing.take_out(&mut y);
    let shares: Vec<_> = columns.iter_mut().map(|column| absorbing.take_out(column)).collect();
    let block = |(values, k): (Vec<f64>, u32)| Block {
        values: Some(values.into()),
        shift: 0.0,
        codes: None,
        columns: vec![k],
    };
    let within = Design {
        rows: n,
        names: Cow::Owned(others.iter().map(|&j| design.names[j].clone()).collect()),
        blocks: columns.into_iter().zip(0..).map(block).collect(),
    };
    let basis = match Basis::new(&within, Some(("", &y)), control) {
        Err(Error::Stopped) => return Err(Error::Stopped),
        Err(_) => return Ok(None),
        Ok(basis) => basis,
    };
    let unit = basis.covariance_root(&basis.factor, 1.0);
    let mut lengths = unit.column_lengths().into_iter().zip(&others);
    if lengths.any(|(length, &j)| !(length * absorbing.squares[j].sqrt() * LEAST_SHARE < 1.0)) {
        return Ok(None);
    }
    let fit = least_squares::fit(&within, &basis, &y, least_squares::first_guess(&basis), true, control)?;

    // A change in the other coefficients moves each level's the opposite way, by its share of their columns.
    let extended = |own: &[f64], scale: f64| {
        let mut all = vec![0.0; p];
        shares.iter().zip(own).for_each(|(share, change)| add_scaled(&mut all, -scale * change, share));
        others.iter().zip(own).for_each(|(&j, change)| all[j] = scale * change);
        all
    };
    add_scaled(&mut coefficients, 1.0, &extended(&fit.coefficients, 1.0));
    let sigma = (fit.deviance / (n - p) as f64).sqrt();
    let root = ArrowRoot {
        diagonal: (0..p)
            .map(|j| if is_absorbed[j] { sigma / absorbing.squares[j].sqrt() } else { 0.0 })
            .collect(),
        rows: others.iter().enumerate().map(|(k, &j)| (j, extended(&unit[k], sigma))).collect(),
    };
    Ok(Some((Solution { coefficients, sigma, root: Default::default(), ..fit }, root)))
}
