//! What regression does with matrices of up to thousands of rows, in an order that no CPU changes.

use crate::error::Result;
use crate::math::linalg::{Matrix, dot, dot_with};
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
        let cosine =
            |i: usize, j: usize| if i == j { 1.0 } else { dot(&units[i], &units[j]).clamp(-1.0, 1.0) };
        let correlation = Self::from_fn(self.size, cosine);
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

impl Factor {
    /// Factors the first `size` rows of `gram`, and leaves out each column that rounding would swamp.
    pub fn new(gram: &Matrix, size: usize, control: &Control) -> Result<Self> {
        const MAX_GROWTH: f64 = 1e13;
        let (mut lower, mut inverse) = (Matrix::zeros(size), Matrix::zeros(size));
        let mut growth = vec![f64::INFINITY; size];
        for j in 0..size {
            let (earlier, row) = lower.values[..(j + 1) * size].split_at_mut(j * size);
            let (units, unit) = inverse.values[..(j + 1) * size].split_at_mut(j * size);
            unit[j] = 1.0;
            let pivot = vectorized!(simd => {
                for k in 0..j {
                    let earlier = &earlier[k * size..][..=k];
                    if earlier[k] > 0.0 {
                        row[k] = (gram[j][k] - dot_with(simd, &row[..k], earlier)) / earlier[k];
                        add_scaled(unit, -row[k], &units[k * size..][..=k]);
                    }
                }
                gram[j][j] - dot_with(simd, &row[..j], row)
            });
            let terms: f64 = (0..=j).map(|k| unit[k] * unit[k] * gram[k][k]).sum();
            if pivot * MAX_GROWTH > terms {
                (row[j], growth[j]) = (pivot.sqrt(), terms / pivot);
                unit[..=j].iter_mut().for_each(|entry| *entry /= row[j]);
            }
            if j >= 128 {
                control.check()?;
            }
        }
        Ok(Self { lower, inverse, growth })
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
