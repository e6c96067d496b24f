//! What regression does with matrices of up to thousands of rows.

use faer::{MatMut, MatRef};

use crate::error::Result;
use crate::math::cholesky::{decompose, explicit};
use crate::math::linalg::{Matrix, dot};
use crate::math::product::{LARGE, add_product};
use crate::parallel::Control;
use crate::vectorized;

#[inline(always)]
pub fn add_scaled(to: &mut [f64], factor: f64, from: &[f64]) {
    if factor != 0.0 {
        for i in 0..to.len().min(from.len()) {
            to[i] += factor * from[i];
        }
    }
}

impl Matrix {
    /// Adds a symmetric matrix of which `halves` holds each entry in either of its two places.
    pub fn add_folded(&mut self, halves: &Self) {
        for i in 0..self.size {
            for j in 0..i {
                self[i][j] += halves[i][j] + halves[j][i];
                self[j][i] = self[i][j];
            }
            self[i][i] += halves[i][i];
        }
    }

    /// Of a lower-triangular matrix: `self x` for each of the vectors that `all` holds end to end.
    pub fn times_each(&self, mut all: Vec<f64>) -> Vec<f64> {
        for x in all.chunks_mut(self.size) {
            (0..self.size).rev().for_each(|i| x[i] = (0..=i).map(|j| self[i][j] * x[j]).sum());
        }
        all
    }

    /// `self' x`: the sum of the rows, weighted by `x`.
    pub fn combine_rows(&self, x: &[f64]) -> Vec<f64> {
        let mut sum = vec![0.0; self.size];
        vectorized!(_ => for (k, &weight) in x.iter().enumerate() {
            add_scaled(&mut sum, weight, &self[k]);
        });
        sum
    }

    /// Sets `sum` to that of some `rows`, weighted.
    pub fn gather_rows(&self, rows: &[u32], weights: &[f64], sum: &mut [f64]) {
        sum.fill(0.0);
        vectorized!(_ => for k in 0..rows.len() {
            add_scaled(sum, weights[k], &self[rows[k] as usize]);
        });
    }

    pub fn column_lengths(&self) -> Vec<f64> {
        let length = |j: usize| {
            let column = || self.values[j..].iter().step_by(self.size);
            // The square of a length may lie beyond the range of floats.
            let unit = column().fold(1e-300, |largest, x| x.abs().max(largest));
            let scale = 1.0 / unit;
            unit * column().map(|x| (x * scale) * (x * scale)).sum::<f64>().sqrt()
        };
        (0..self.size).map(length).collect()
    }

    /// `self' self`, and that scaled to a unit diagonal, with NaN beside a zero column.
    pub fn covariance_and_correlation(&self) -> [Self; 2] {
        let lengths = self.column_lengths();
        let units = Self::from_fn(self.size, |j, i| self[i][j] / lengths[j]);
        let mut correlation = units.symmetric_product(&units);
        correlation.values.iter_mut().for_each(|cosine| *cosine = cosine.clamp(-1.0, 1.0));
        (0..self.size).for_each(|i| correlation[(i, i)] = 1.0);
        let scaled = |i: usize, j: usize| match lengths[i] * lengths[j] {
            0.0 => 0.0,
            both => both * correlation[i][j],
        };
        [Self::from_fn(self.size, scaled), correlation]
    }
}

/// The sum of some coefficients under `weights` is `value`.
pub struct Constraint {
    pub weights: Vec<f64>,
    pub value: f64,
}

/// The Cholesky factor `L` of the cross-products of some columns, and its inverse.
pub struct Factor {
    /// A column that was left out has a zero diagonal entry.
    pub lower: Matrix,
    /// Row `j` combines columns `0..=j` into a unit vector at right angles to the earlier ones. For a
    /// column that was left out it gives that vector without scaling it.
    pub inverse: Matrix,
    /// By how much the squares of the terms of each such combination exceed the square of their sum.
    /// It magnifies rounding errors, and is infinite for a column that was left out.
    pub growth: Vec<f64>,
}

/// Gives a panel of the inverse's rows, from `first` on, what they owe to the rows before it.
fn begin_units(l: &[f64], inverse: &mut Matrix, first: usize) {
    let (size, rows) = (inverse.size, LARGE.min(inverse.size - first));
    let (known, panel) = inverse.values[..(first + rows) * size].split_at_mut(first * size);
    let (known, l) =
        (MatRef::from_row_major_slice(known, first, size), MatRef::from_row_major_slice(l, size, size));
    // A stretch of columns at a time, which skips the zeros above the diagonal.
    for from in (0..first).step_by(4 * LARGE) {
        let (depth, width) = (first - from, (first - from).min(4 * LARGE));
        let out = MatMut::from_row_major_slice_mut(panel, rows, size).subcols_mut(from, width);
        add_product(
            out,
            -1.0,
            l.submatrix(first, from, rows, depth),
            known.submatrix(from, from, depth, width),
        );
    }
}

impl Factor {
    /// Factors the first `size` rows of `gram`, and leaves out each column that rounding would swamp.
    pub fn new(gram: &Matrix, size: usize, control: &Control) -> Result<Self> {
        const MAX_GROWTH: f64 = 1e13;
        let mut l: Vec<f64> = (0..size).flat_map(|i| &gram[i][..size]).copied().collect();
        let (mut inverse, mut growth) = (Matrix::zeros(size), vec![f64::INFINITY; size]);
        let diagonal: Vec<f64> = (0..size).map(|k| gram[k][k]).collect();
        decompose(&mut l, size, |j, pivot, l| {
            let first = j - j % LARGE;
            if j == first && j > 0 {
                control.check()?;
                begin_units(l, &mut inverse, first);
            }
            let (units, unit) = inverse.values[..j * size + j + 1].split_at_mut(j * size);
            unit[j] = 1.0;
            vectorized!(_ => for k in first..j {
                add_scaled(unit, -l[j * size + k], &units[k * size..][..=k]);
            });
            let terms: f64 = unit.iter().zip(&diagonal).map(|(entry, square)| entry * entry * square).sum();
            let is_admitted = pivot * MAX_GROWTH > terms;
            if is_admitted {
                growth[j] = terms / pivot;
                let length = pivot.sqrt();
                unit.iter_mut().for_each(|entry| *entry /= length);
            }
            Ok::<_, crate::error::Error>(is_admitted)
        })?;
        Ok(Self { lower: explicit(&l, size, size, 0.0), inverse, growth })
    }

    /// The factor of a matrix too small to be worth interrupting.
    pub fn of(gram: &Matrix) -> Self {
        Self::new(gram, gram.size, &Control::serial()).expect("nobody can stop it")
    }

    pub fn is_complete(&self) -> bool {
        self.growth.iter().all(|growth| growth.is_finite())
    }

    /// `L⁻¹ x`, for the first entries of `x`.
    pub fn whiten(&self, x: &[f64]) -> Vec<f64> {
        self.inverse.apply(&x[..self.lower.size])
    }

    /// `(L L')⁻¹ x`.
    pub fn solve(&self, x: &[f64]) -> Vec<f64> {
        self.inverse.combine_rows(&self.whiten(x))
    }

    /// The shortest whitened step `L' x` from `from` after which every constraint holds.
    pub fn step_to(&self, constraints: &[Constraint], from: &[f64]) -> Vec<f64> {
        let (mut step, mut units) = (vec![0.0; from.len()], Vec::<Vec<f64>>::new());
        for Constraint { weights, value } in constraints {
            let mut normal = self.whiten(weights);
            let gap = value - dot(weights, from) - dot(&normal, &step);
            for unit in &units {
                let along = dot(unit, &normal);
                add_scaled(&mut normal, -along, unit);
            }
            let length = dot(&normal, &normal).sqrt();
            normal.iter_mut().for_each(|part| *part /= length);
            add_scaled(&mut step, gap / length, &normal);
            units.push(normal);
        }
        step
    }

    pub fn log_determinant(&self) -> f64 {
        (0..self.lower.size).map(|j| 2.0 * pxfm::f_log(self.lower[j][j])).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::cholesky::tests::assert_close;

    #[test]
    fn a_factor_leaves_out_the_columns_that_earlier_ones_span() {
        for size in [9, 5 * LARGE + 9] {
            // Each seventh column is the sum of the two before it.
            let (is_spanned, free) =
                (|j: usize| j % 7 == 6, |j: usize, row: usize| 0.5f64.powi(j.abs_diff(row) as i32));
            let entry =
                |j, row| if is_spanned(j) { free(j - 1, row) + free(j - 2, row) } else { free(j, row) };
            let columns = Matrix::from_fn(size, entry);
            let gram = columns.symmetric_product(&columns);
            let Factor { lower, inverse, growth } = Factor::of(&gram);
            assert!((0..size).all(|j| growth[j].is_infinite() == is_spanned(j)));
            assert_close(&lower.symmetric_product(&lower), &gram);
            assert_close(
                &inverse.around(&gram),
                &Matrix::from_fn(size, |i, j| f64::from(i == j && !is_spanned(i))),
            );
        }
    }
}
