//! Products of dense matrices. Large ones are faer's, whose last bits may depend on the CPU. Each runs on
//! one thread, so that the number of threads changes nothing.

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, MatMut, MatRef, Par};

use super::linalg::{Matrix, dot};

/// Up to this many columns our own loops do the work: they allocate little, and give the same bits on any CPU.
pub const LARGE: usize = 64;

/// `out += scale a b`
pub fn add_product(out: MatMut<f64>, scale: f64, a: MatRef<f64>, b: MatRef<f64>) {
    matmul(out, Accum::Add, a, b, scale, Par::Seq);
}

/// The same in the lower triangle of `out` alone, for a product that is known to be symmetric.
fn add_lower_product(out: MatMut<f64>, scale: f64, a: MatRef<f64>, b: MatRef<f64>) {
    use BlockStructure::{Rectangular, TriangularLower};
    triangular::matmul(out, TriangularLower, Accum::Add, a, Rectangular, b, Rectangular, scale, Par::Seq);
}

impl Matrix {
    pub fn view(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(&self.values, self.size, self.size)
    }

    pub fn view_mut(&mut self) -> MatMut<'_, f64> {
        MatMut::from_row_major_slice_mut(&mut self.values, self.size, self.size)
    }

    /// Copies the lower triangle to the upper.
    pub fn mirrored(mut self) -> Self {
        for i in 0..self.size {
            (0..i).for_each(|j| self[(j, i)] = self[(i, j)]);
        }
        self
    }

    /// Most Jacobians are, and a large product with one then costs next to nothing.
    fn is_diagonal(&self) -> bool {
        (0..self.size).all(|i| self[i].iter().enumerate().all(|(j, &entry)| entry == 0.0 || i == j))
    }

    pub fn times(&self, other: &Self) -> Self {
        if self.size <= LARGE {
            let columns = other.transposed();
            return Self::from_fn(self.size, |i, j| dot(&self[i], &columns[j]));
        }
        if self.is_diagonal() {
            return Self::from_fn(self.size, |i, j| self[(i, i)] * other[(i, j)]);
        }
        let mut product = Self::zeros(self.size);
        add_product(product.view_mut(), 1.0, self.view(), other.view());
        product
    }

    /// `self other'`, which must be symmetric.
    pub fn symmetric_product(&self, other: &Self) -> Self {
        if self.size <= LARGE {
            return Self::from_fn(self.size, |i, j| dot(&self[i.max(j)], &other[i.min(j)]));
        }
        let mut product = Self::zeros(self.size);
        add_lower_product(product.view_mut(), 1.0, self.view(), other.view().transpose());
        product.mirrored()
    }

    /// `self middle self'`, for a symmetric `middle`.
    pub fn around(&self, middle: &Self) -> Self {
        if self.size > LARGE && self.is_diagonal() {
            return Self::from_fn(self.size, |i, j| self[(i, i)] * middle[(i, j)] * self[(j, j)]).mirrored();
        }
        self.times(middle).symmetric_product(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::cholesky::tests::{SIZES, assert_close};

    fn irregular(size: usize, salt: usize) -> Matrix {
        Matrix::from_fn(size, |i, j| ((i * i + 7 * j + salt * i * j) % 23) as f64 / 23.0 - 0.4)
    }

    fn naive(a: &Matrix, b: &Matrix) -> Matrix {
        Matrix::from_fn(a.size, |i, j| (0..a.size).map(|k| a[(i, k)] * b[(k, j)]).sum())
    }

    #[test]
    fn products_match_their_definition() {
        for size in SIZES {
            let (a, b) = (irregular(size, 1), irregular(size, 2).mirrored());
            for a in [Matrix::from_fn(size, |i, j| if i == j { a[(i, j)] } else { 0.0 }), a] {
                assert_close(&a.times(&b), &naive(&a, &b));
                assert_close(&a.around(&b), &naive(&naive(&a, &b), &a.transposed()));
            }
        }
    }
}
