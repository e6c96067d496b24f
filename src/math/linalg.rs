//! Square matrices and their simplest arithmetic. `product.rs` and `cholesky.rs` have the rest.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use super::simd::*;
use crate::vectorized;

/// A square matrix, by rows: `matrix[i]` is a row, and `matrix[(i, j)]` an entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Matrix {
    pub size: usize,
    #[serde(with = "crate::real::many")]
    pub values: Vec<f64>,
}

/// Where entry `(i, j)` of a symmetric matrix lies in its lower triangle, taken by rows.
#[inline]
pub fn packed(i: usize, j: usize) -> usize {
    i.max(j) * (i.max(j) + 1) / 2 + i.min(j)
}

/// The product of `a` and as much of `b`.
#[inline(always)]
pub fn dot_with<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks(), b[..a.len()].as_chunks());
    let mut sum = 0.0;
    if !a.is_empty() {
        let (mut even, mut odd) = (splat(simd, 0.0), splat(simd, 0.0));
        for i in 0..a.len() {
            (even, odd) = (odd, load(simd, &a[i]).mul_add(load(simd, &b[i]), even));
        }
        sum = (even + odd).reduce_sum();
    }
    for i in 0..a_rest.len() {
        sum += a_rest[i] * b_rest[i];
    }
    sum
}

#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    #[inline(never)]
    fn long(a: &[f64], b: &[f64]) -> f64 {
        vectorized!(simd => dot_with(simd, a, b))
    }
    let a = &a[..a.len().min(b.len())];
    if a.len() < 2 * LANES { a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b) } else { long(a, b) }
}

impl Matrix {
    pub fn from_fn(size: usize, mut entry: impl FnMut(usize, usize) -> f64) -> Self {
        let mut values = Vec::with_capacity(size * size);
        (0..size).for_each(|i| values.extend((0..size).map(|j| entry(i, j))));
        Self { size, values }
    }

    pub fn zeros(size: usize) -> Self {
        Self { size, values: vec![0.0; size * size] }
    }

    pub fn from_packed(size: usize, lower: &[f64]) -> Self {
        Self::from_fn(size, |i, j| lower[packed(i, j)])
    }

    /// From those above the diagonal, row by row.
    pub fn of_correlations(correlations: &[f64]) -> Self {
        let size = (2 * correlations.len()).isqrt() + 1;
        let (mut matrix, pairs) =
            (Self::identity(size), (0..size).flat_map(|i| (i + 1..size).map(move |j| (i, j))));
        pairs.zip(correlations).for_each(|((i, j), &value)| matrix.set_both(i, j, value));
        matrix
    }

    pub fn identity(size: usize) -> Self {
        Self::from_fn(size, |i, j| f64::from(i == j))
    }

    /// Whether it has this size, as one read from a file may not.
    pub fn has_size(&self, size: usize) -> bool {
        self.size == size && self.values.len() == size * size
    }

    pub fn set_both(&mut self, i: usize, j: usize, value: f64) {
        (self[(i, j)], self[(j, i)]) = (value, value);
    }

    pub fn transposed(&self) -> Self {
        Self::from_fn(self.size, |i, j| self[(j, i)])
    }

    /// `self x`, in as many rows and columns as `x` has.
    pub fn apply(&self, x: &[f64]) -> Vec<f64> {
        (0..x.len()).map(|i| dot(&self[i], x)).collect()
    }

    /// `x' self x`
    pub fn quadratic(&self, x: &[f64]) -> f64 {
        x.iter().enumerate().map(|(i, own)| own * dot(&self[i], x)).sum()
    }

    /// The rows and columns in `kept`.
    pub fn restricted(&self, kept: &[usize]) -> Self {
        Self::from_fn(kept.len(), |i, j| self[(kept[i], kept[j])])
    }

    /// The inverse of [`Matrix::restricted`]: a matrix of `size`, with zeros outside `kept`.
    pub fn spread(&self, kept: &[usize], size: usize) -> Self {
        let mut whole = Self::zeros(size);
        whole.set_block(kept, self);
        whole
    }

    /// Writes `block` into the rows and columns in `places`.
    pub fn set_block(&mut self, places: &[usize], block: &Self) {
        for (a, &i) in places.iter().enumerate() {
            places.iter().enumerate().for_each(|(b, &j)| self[(i, j)] = block[(a, b)]);
        }
    }
}

impl Index<usize> for Matrix {
    type Output = [f64];

    #[inline(always)]
    fn index(&self, row: usize) -> &[f64] {
        &self.values[row * self.size..][..self.size]
    }
}

impl IndexMut<usize> for Matrix {
    #[inline(always)]
    fn index_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.values[row * self.size..][..self.size]
    }
}

impl Index<(usize, usize)> for Matrix {
    type Output = f64;

    #[inline]
    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        &self.values[i * self.size + j]
    }
}

impl IndexMut<(usize, usize)> for Matrix {
    #[inline]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut f64 {
        &mut self.values[i * self.size + j]
    }
}
