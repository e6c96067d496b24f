//! The Cholesky factorisation `A = L L'`, written three times: for one matrix of numbers, for eight matrices
//! side by side ([`lanes`]), and for a matrix of expressions ([`symbolic`]).
//!
//! A factor of numbers overwrites the lower triangle of its matrix, and holds the reciprocals of its diagonal.

use std::convert::Infallible;
use std::ops::{Div, Mul, Sub};

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, Par};

use super::linalg::{Matrix, dot};
use super::product::{LARGE, add_product};

/// The share of its variance that a variable must keep, given the earlier ones, to count as independent of them.
const INDEPENDENT: f64 = 1e-14;

/// Factors `a`, leaving out each column that is not admitted: it gets zeros, on the diagonal too.
///
/// `admits` sees a column's number, its pivot and the matrix so far. The factor is then complete in that
/// column's row, and in all the columns before the last multiple of [`LARGE`].
#[inline(always)]
pub fn decompose<E>(
    a: &mut [f64],
    n: usize,
    mut admits: impl FnMut(usize, f64, &[f64]) -> Result<bool, E>,
) -> Result<(), E> {
    let mut first = 0;
    // One panel of columns after another. A small matrix is a single panel, and never meets faer.
    loop {
        let end = n.min(first + LARGE);
        for j in first..end {
            let own = &a[j * n..][first..=j];
            let pivot = own[j - first] - dot(&own[..j - first], &own[..j - first]);
            let is_admitted = admits(j, pivot, a)?;
            let (own, below) = a[j * n..end * n].split_at_mut(n);
            own[j] = if is_admitted { 1.0 / pivot.sqrt() } else { 0.0 };
            // By columns, since the entries of one do not wait for each other.
            for i in 0..end - j - 1 {
                let row = &mut below[i * n..=i * n + j];
                row[j] =
                    if is_admitted { (row[j] - dot(&row[first..j], &own[first..j])) * own[j] } else { 0.0 };
            }
        }
        if end == n {
            return Ok(());
        }
        next_panel(a, n, first);
        first = end;
    }
}

/// Finishes the panel that begins at column `first`, and takes all that is known out of the next one.
fn next_panel(a: &mut [f64], n: usize, first: usize) {
    let end = first + LARGE;
    let is_left_out: Vec<bool> = (first..end).map(|j| a[j * n + j] == 0.0).collect();
    let block = explicit(&a[first * n + first..], n, LARGE, 1.0);
    let below = MatMut::from_row_major_slice_mut(&mut a[end * n..n * n], n - end, n);
    let (mut known, rest) = below.split_at_col_mut(end);
    let mut panel = known.rb_mut().subcols_mut(first, LARGE);
    solve_lower_triangular_in_place(block.view(), panel.rb_mut().transpose_mut(), Par::Seq);
    (0..LARGE).filter(|&j| is_left_out[j]).for_each(|j| panel.rb_mut().col_mut(j).fill(0.0));
    let width = LARGE.min(n - end);
    add_product(rest.subcols_mut(0, width), -1.0, known.rb(), known.rb().subrows(0, width).transpose());
}

/// The first `size` rows of a factor with rows of `stride`, as a triangular matrix. A column that was left
/// out gets `absent` on the diagonal.
pub(super) fn explicit(l: &[f64], stride: usize, size: usize, absent: f64) -> Matrix {
    let mut lower = Matrix::zeros(size);
    for i in 0..size {
        let (row, reciprocal) = (&l[i * stride..][..i], l[i * stride + i]);
        lower[i][..i].copy_from_slice(row);
        lower[i][i] = if reciprocal == 0.0 { absent } else { 1.0 / reciprocal };
    }
    lower
}

/// Factors `a`. Gives the least pivot, or `None` if `a` is not positive definite.
#[inline(always)]
pub fn factor(a: &mut [f64], n: usize) -> Option<f64> {
    let mut least = f64::INFINITY;
    let admits = |_, pivot: f64, _: &[f64]| {
        least = least.min(pivot);
        if pivot > 0.0 && pivot < f64::INFINITY { Ok(true) } else { Err(()) }
    };
    decompose(a, n, admits).ok().map(|()| least)
}

/// Solves `L y = x` in place.
#[inline(always)]
pub fn forward(l: &[f64], n: usize, x: &mut [f64]) {
    for i in 0..n {
        x[i] = (x[i] - dot(&l[i * n..i * n + i], &x[..i])) * l[i * n + i];
    }
}

/// Solves `L' y = x` in place.
#[inline(always)]
pub fn backward(l: &[f64], n: usize, x: &mut [f64]) {
    for i in (0..n).rev() {
        let (row, (earlier, own)) = (&l[i * n..=i * n + i], x[..=i].split_at_mut(i));
        own[0] *= row[i];
        for k in 0..i {
            earlier[k] -= row[k] * own[0];
        }
    }
}

/// Tells `set` each entry `(i, j)`, `j <= i`, of the inverse of `L L'`. `room` holds `n` numbers.
#[inline(always)]
pub fn invert(l: &[f64], n: usize, room: &mut [f64], mut set: impl FnMut(usize, usize, f64)) {
    if n > LARGE {
        let inverse = invert_large(l, n);
        return (0..n).for_each(|i| (0..=i).for_each(|j| set(i, j, inverse[(i, j)])));
    }
    for j in 0..n {
        (0..n).for_each(|i| room[i] = f64::from(i == j));
        forward(l, n, room);
        backward(l, n, room);
        (j..n).for_each(|i| set(i, j, room[i]));
    }
}

fn invert_large(l: &[f64], n: usize) -> Matrix {
    use BlockStructure::{TriangularLower as Lower, TriangularUpper as Upper};
    let (whitener, mut inverse) = (explicit(l, n, n, 0.0).triangular_inverse(), Matrix::zeros(n));
    let (to, w) = (inverse.view_mut(), whitener.view());
    triangular::matmul(to, Lower, Accum::Replace, w.transpose(), Upper, w, Lower, 1.0, Par::Seq);
    inverse
}

impl Matrix {
    /// The lower triangular factor, if the matrix is positive definite.
    pub fn cholesky(&self) -> Option<Self> {
        let mut l = self.values.clone();
        factor(&mut l, self.size)?;
        Some(explicit(&l, self.size, self.size, 0.0))
    }

    /// A lower triangular factor of a covariance, with a column of zeros for each dependent variable.
    pub fn root(&self) -> Self {
        let mut l = self.values.clone();
        let admits = |j, pivot: f64, _: &[f64]| Ok::<_, Infallible>(pivot > INDEPENDENT * self[(j, j)]);
        let Ok(()) = decompose(&mut l, self.size, admits);
        explicit(&l, self.size, self.size, 0.0)
    }

    /// The inverse of a symmetric matrix, if it is positive definite.
    pub fn inverse(&self) -> Option<Self> {
        let (n, mut l, mut inverse) = (self.size, self.values.clone(), Self::zeros(self.size));
        factor(&mut l, n)?;
        invert(&l, n, &mut vec![0.0; n], |i, j, entry| inverse.set_both(i, j, entry));
        Some(inverse)
    }

    /// The inverse of a lower triangular matrix.
    pub fn triangular_inverse(&self) -> Self {
        let mut inverse = Self::zeros(self.size);
        if self.size > LARGE {
            invert_lower_triangular(inverse.view_mut(), self.view(), Par::Seq);
            return inverse;
        }
        for i in 0..self.size {
            let (earlier, row) = inverse.values.split_at_mut(i * self.size);
            row[i] = 1.0;
            for k in 0..i {
                (0..=k).for_each(|j| row[j] -= self[(i, k)] * earlier[k * self.size + j]);
            }
            row[..=i].iter_mut().for_each(|entry| *entry /= self[(i, i)]);
        }
        inverse
    }
}

/// Eight small matrices, one in each lane. Their lower triangles are [`packed`](super::linalg::packed).
pub mod lanes {
    use crate::math::linalg::packed;
    use crate::math::simd::*;

    /// Factors `a`, and gives its determinant. A lane that is not positive definite gets a diagonal entry
    /// that is not finite.
    #[inline(always)]
    pub fn factor<S: Simd>(simd: S, a: &mut [Lanes], n: usize) -> V<S> {
        let mut determinant = splat(simd, 1.0);
        for i in 0..n {
            for j in 0..=i {
                let mut rest = load(simd, &a[packed(i, j)]);
                for k in 0..j {
                    rest = (-load(simd, &a[packed(i, k)])).mul_add(load(simd, &a[packed(j, k)]), rest);
                }
                if i == j {
                    determinant *= rest;
                    (splat(simd, 1.0) / rest.sqrt()).store_array(&mut a[packed(i, i)]);
                } else {
                    (rest * load(simd, &a[packed(j, j)])).store_array(&mut a[packed(i, j)]);
                }
            }
        }
        determinant
    }

    /// Solves `L y = x` in place.
    #[inline(always)]
    pub fn forward<S: Simd>(simd: S, l: &[Lanes], x: &mut [Lanes]) {
        for i in 0..x.len() {
            let mut rest = load(simd, &x[i]);
            for k in 0..i {
                rest = (-load(simd, &l[packed(i, k)])).mul_add(load(simd, &x[k]), rest);
            }
            (rest * load(simd, &l[packed(i, i)])).store_array(&mut x[i]);
        }
    }

    /// Solves `L' y = x` in place.
    #[inline(always)]
    pub fn backward<S: Simd>(simd: S, l: &[Lanes], x: &mut [Lanes]) {
        for i in (0..x.len()).rev() {
            let mut rest = load(simd, &x[i]);
            for k in i + 1..x.len() {
                rest = (-load(simd, &l[packed(k, i)])).mul_add(load(simd, &x[k]), rest);
            }
            (rest * load(simd, &l[packed(i, i)])).store_array(&mut x[i]);
        }
    }
}

/// Turns the `rows` of a lower triangle into those of its factor, with no test of the pivots. Its entries may be
/// expressions, whose derivatives then follow from the arithmetic.
pub fn symbolic<T>(rows: &mut [Vec<T>], sqrt: impl Fn(T) -> T)
where
    T: Copy + Sub<Output = T> + Mul<Output = T> + Div<Output = T>,
{
    for i in 0..rows.len() {
        for j in 0..=i {
            let rest = (0..j).fold(rows[i][j], |rest, k| rest - rows[i][k] * rows[j][k]);
            rows[i][j] = if i == j { sqrt(rest) } else { rest / rows[j][j] };
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::math::linalg::packed;
    use crate::math::simd::*;

    /// Sizes on both sides of each panel's edge.
    pub const SIZES: [usize; 7] = [0, 1, 5, LARGE, LARGE + 1, 2 * LARGE, 2 * LARGE + 9];

    /// The correlations `rho^|i - j|`, whose factor and inverse are known.
    fn autoregressive(size: usize, rho: f64) -> Matrix {
        Matrix::from_fn(size, |i, j| rho.powi(i.abs_diff(j) as i32))
    }

    fn known_factor(size: usize, rho: f64) -> Matrix {
        let scale = |j| if j == 0 { 1.0 } else { (1.0 - rho * rho).sqrt() };
        Matrix::from_fn(size, |i, j| if j <= i { rho.powi((i - j) as i32) * scale(j) } else { 0.0 })
    }

    pub fn assert_close(a: &Matrix, b: &Matrix) {
        let worst = a.values.iter().zip(&b.values).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp);
        assert!(
            a.size == b.size && worst.unwrap_or(0.0) < 1e-9,
            "at size {} they differ by {worst:?}",
            a.size
        );
    }

    #[test]
    fn factors_and_inverses_match_closed_forms() {
        for size in SIZES {
            let (a, l) = (autoregressive(size, 0.95), known_factor(size, 0.95));
            assert_close(&a.cholesky().unwrap(), &l);
            assert_close(&l.triangular_inverse().times(&l), &Matrix::identity(size));
            assert_close(&a.inverse().unwrap().times(&a), &Matrix::identity(size));
            let (mut factored, x) = (a.values.clone(), Vec::from_iter((0..size).map(|i| (i % 7) as f64)));
            let mut solved = a.apply(&x);
            factor(&mut factored, size).unwrap();
            forward(&factored, size, &mut solved);
            backward(&factored, size, &mut solved);
            assert!(solved.iter().zip(&x).all(|(a, b)| (a - b).abs() < 1e-9));
        }
    }

    #[test]
    fn a_matrix_that_is_not_positive_definite_is_refused() {
        for (size, bad) in SIZES[1..].iter().flat_map(|&size| [-1.0, f64::NAN].map(|bad| (size, bad))) {
            let mut a = autoregressive(size, 0.5);
            a[(size - 1, size - 1)] = bad;
            assert!(a.cholesky().is_none() && a.inverse().is_none());
        }
    }

    #[test]
    fn a_root_leaves_out_variables_that_are_constant_or_repeated() {
        for size in SIZES {
            let (base, is_new) = (autoregressive(size, 0.5), |i: usize| i % 5 < 3);
            let source = |i: usize| if i % 5 == 3 { i - 1 } else { i };
            let entry = |i, j| if i % 5 == 4 || j % 5 == 4 { 0.0 } else { base[(source(i), source(j))] };
            let (a, root) = (Matrix::from_fn(size, entry), Matrix::from_fn(size, entry).root());
            assert_close(&root.times(&root.transposed()), &a);
            assert!((0..size).all(|i| (root[(i, i)] > 0.0) == is_new(i)));
        }
    }

    #[test]
    fn each_lane_has_its_own_factor() {
        let (n, rho) = (6, |lane: usize| if lane == 7 { 2.0 } else { 0.1 * lane as f64 });
        let entries = (0..n).flat_map(|i| (0..=i).map(move |j| (i, j)));
        let mut l: Vec<Lanes> =
            entries.map(|at| std::array::from_fn(|k| autoregressive(n, rho(k))[at])).collect();
        // The first column of each matrix, so that the solution is the first unit vector.
        let mut x: Vec<Lanes> = (0..n).map(|i| l[packed(i, 0)]).collect();
        let determinant = crate::vectorized!(simd => {
            let determinant = lanes::factor(simd, &mut l, n).to_array();
            lanes::forward(simd, &l, &mut x);
            lanes::backward(simd, &l, &mut x);
            determinant
        });
        for lane in 0..7 {
            assert!((determinant[lane] - (1.0 - rho(lane).powi(2)).powi(5)).abs() < 1e-12);
            assert!((0..n).all(|i| (x[i][lane] - f64::from(i == 0)).abs() < 1e-12));
        }
        assert!(!l[packed(1, 1)][7].is_finite());
    }

    #[test]
    fn the_symbolic_factor_is_the_numeric_one() {
        let a = autoregressive(5, -0.7);
        let mut rows: Vec<Vec<f64>> = (0..5).map(|i| a[i][..=i].to_vec()).collect();
        symbolic(&mut rows, f64::sqrt);
        assert_close(&Matrix::from_fn(5, |i, j| *rows[i].get(j).unwrap_or(&0.0)), &known_factor(5, -0.7));
    }
}
