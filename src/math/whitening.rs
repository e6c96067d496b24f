//! Takes correlated rows to independent ones and back, by the Cholesky factor of their covariance.

// `zip` is not always inlined, and a call in a kernel spills every vector register.
#![allow(clippy::needless_range_loop)]

use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::cholesky::{backward, factor, forward};
use super::linalg::{Matrix, dot};
use super::simd::*;
use crate::vectorized;

/// The rows of a triangle that are multiplied at once, and the vectors of a [`Batch`]. Their running sums fill
/// half of AVX-512's registers.
const PANEL: usize = 4;
const VECTORS: usize = 4;
/// The numbers that [`Patterns`] may hold.
const MAX_REMEMBERED: usize = 1 << 20;

/// One column of a few rows. Those of a thousand columns fit the second-level cache.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Batch(pub [Lanes; VECTORS]);

impl Batch {
    pub const ROWS: usize = VECTORS * LANES;
    pub const ZERO: Self = Self([[0.0; LANES]; VECTORS]);

    /// Zeros for so many columns, and as many more as a [`Whitening`] needs.
    pub fn padded(columns: usize) -> Vec<Self> {
        vec![Self::ZERO; columns.next_multiple_of(PANEL)]
    }

    #[inline(always)]
    pub fn values(&self) -> &[f64] {
        self.0.as_flattened()
    }

    #[inline(always)]
    pub fn values_mut(&mut self) -> &mut [f64] {
        self.0.as_flattened_mut()
    }
}

/// A lower triangular matrix: panel after panel, and each of those column by column.
struct Triangle(Vec<[f64; PANEL]>);

impl Triangle {
    fn new(lower: &Matrix) -> Self {
        let entry = |i: usize, j: usize| if j <= i && i < lower.size { lower[(i, j)] } else { 0.0 };
        let panel =
            |first: usize| (0..first + PANEL).map(move |j| std::array::from_fn(|r| entry(first + r, j)));
        Self((0..lower.size).step_by(PANEL).flat_map(panel).collect())
    }

    /// Shows `visit` each entry of the product with `x`: its column, its vector and its value.
    #[inline(always)]
    fn multiply<S: Simd>(&self, simd: S, x: &[Batch], mut visit: impl FnMut(usize, usize, V<S>)) {
        let mut rest = &self.0[..];
        for first in (0..x.len()).step_by(PANEL) {
            let panel = rest.split_off(..first + PANEL).expect("the batches are padded to the triangle");
            // Narrower instruction sets have registers for the sums of one vector only.
            if const { S::f64s::LEN == LANES } {
                Self::multiply_panel::<S, VECTORS>(simd, panel, x, 0, &mut visit);
            } else {
                for vector in 0..VECTORS {
                    Self::multiply_panel::<S, 1>(simd, panel, x, vector, &mut visit);
                }
            }
        }
    }

    /// One panel's part, for `W` vectors from `from` on.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn multiply_panel<S: Simd, const W: usize>(
        simd: S,
        panel: &[[f64; PANEL]],
        x: &[Batch],
        from: usize,
        visit: &mut impl FnMut(usize, usize, V<S>),
    ) {
        let (first, x, mut sums) = (panel.len() - PANEL, &x[..panel.len()], [[splat(simd, 0.0); W]; PANEL]);
        for j in 0..first {
            for r in 0..PANEL {
                for v in 0..W {
                    sums[r][v] = load(simd, &x[j].0[from + v]).mul_add(panel[j][r], sums[r][v]);
                }
            }
        }
        for r in 0..PANEL {
            for v in 0..W {
                for j in 0..r + 1 {
                    sums[r][v] =
                        load(simd, &x[first + j].0[from + v]).mul_add(panel[first + j][r], sums[r][v]);
                }
                visit(first + r, from + v, sums[r][v]);
            }
        }
    }

    fn times(&self, x: &[Batch], out: &mut [Batch]) {
        vectorized!(simd => self.multiply(simd, x, #[inline(always)] |i, v, sum| sum.store_array(&mut out[i].0[v])));
    }
}

/// A covariance `L L'`, ready for batches of centred rows. Those must be [`Batch::padded`].
#[derive(Serialize, Deserialize)]
pub struct Whitening {
    pub lower: Matrix,
    #[serde(skip)]
    colouring: OnceLock<Triangle>,
    #[serde(skip)]
    whitening: OnceLock<Triangle>,
    #[serde(skip)]
    precision: OnceLock<Matrix>,
}

/// For each set of missing columns that was met: the factor of their precision, and its log-determinant.
#[derive(Default)]
pub struct Patterns {
    known: FxHashMap<Vec<usize>, (Vec<f64>, f64)>,
    remembered: usize,
}

impl Whitening {
    /// `None` unless the matrix is positive definite.
    pub fn new(covariance: &Matrix) -> Option<Self> {
        let lower = covariance.cholesky()?;
        Some(Self {
            lower,
            colouring: OnceLock::new(),
            whitening: OnceLock::new(),
            precision: OnceLock::new(),
        })
    }

    /// Each column's standard deviation, given those before it.
    pub fn pivots(&self) -> impl Iterator<Item = f64> {
        (0..self.lower.size).map(|i| self.lower[(i, i)])
    }

    /// Of the covariance.
    pub fn log_determinant(&self) -> f64 {
        2.0 * self.pivots().map(pxfm::f_log).sum::<f64>()
    }

    /// The inverse of the covariance.
    pub fn precision(&self) -> &Matrix {
        self.precision.get_or_init(|| {
            let upper = self.lower.triangular_inverse().transposed();
            upper.symmetric_product(&upper)
        })
    }

    fn inverse(&self) -> &Triangle {
        self.whitening.get_or_init(|| Triangle::new(&self.lower.triangular_inverse()))
    }

    /// `L z`: gives independent rows the covariance.
    pub fn colour(&self, z: &[Batch], out: &mut [Batch]) {
        self.colouring.get_or_init(|| Triangle::new(&self.lower)).times(z, out);
    }

    /// `L⁻¹ x`
    pub fn whiten(&self, x: &[Batch], out: &mut [Batch]) {
        self.inverse().times(x, out);
    }

    /// The square of each row's Mahalanobis distance from 0.
    pub fn squared_lengths(&self, x: &[Batch]) -> Batch {
        let (inverse, mut total) = (self.inverse(), Batch::ZERO);
        vectorized!(simd => inverse.multiply(simd, x, #[inline(always)] |_, v, z| {
            z.mul_add(z, load(simd, &total.0[v])).store_array(&mut total.0[v]);
        }));
        total
    }

    /// Fills `out` with the squared distances from `mean` of as many rows of `columns`, from row `first` on.
    /// `room` is for the padded batches.
    pub fn squared_distances(
        &self,
        columns: &[&[f64]],
        mean: &[f64],
        first: usize,
        room: &mut [Batch],
        out: &mut [f64],
    ) {
        for (k, out) in out.chunks_mut(Batch::ROWS).enumerate() {
            vectorized!(simd => for c in 0..columns.len() {
                let values = &columns[c][first + k * Batch::ROWS..][..out.len()];
                let (whole, rest) = values.as_chunks();
                for v in 0..whole.len().min(VECTORS) {
                    (load(simd, &whole[v]) - mean[c]).store_array(&mut room[c].0[v]);
                }
                for (i, value) in rest.iter().enumerate() {
                    room[c].0[whole.len()][i] = value - mean[c];
                }
            });
            out.copy_from_slice(&self.squared_lengths(room).values()[..out.len()]);
        }
    }

    /// Gives each NaN of a centred `row` its mean given the other values, so that the row's distance is that of
    /// those alone. Returns what leaving the NaNs out adds to the log-determinant, and how many they are.
    pub fn complete(&self, row: &mut [f64], patterns: &mut Patterns) -> (f64, usize) {
        let missing: Vec<usize> = (0..row.len()).filter(|&c| row[c].is_nan()).collect();
        let (count, precision) = (missing.len(), self.precision());
        if !patterns.known.contains_key(&missing) {
            if patterns.remembered > MAX_REMEMBERED {
                *patterns = Patterns::default();
            }
            let mut l = precision.restricted(&missing).values;
            let log_determinant = factor(&mut l, count)
                .map_or(f64::NAN, |_| -2.0 * (0..count).map(|k| pxfm::f_log(l[k * count + k])).sum::<f64>());
            patterns.remembered += l.len() + count + 16;
            patterns.known.insert(missing.clone(), (l, log_determinant));
        }
        let (l, log_determinant) = &patterns.known[&missing];
        missing.iter().for_each(|&c| row[c] = 0.0);
        let mut means: Vec<f64> = missing.iter().map(|&c| -dot(&precision[c], row)).collect();
        forward(l, count, &mut means);
        backward(l, count, &mut means);
        missing.iter().zip(means).for_each(|(&c, mean)| row[c] = mean);
        (*log_determinant, count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covariance(size: usize) -> Matrix {
        Matrix::from_fn(size, |i, j| {
            (-0.8f64).powi(i.abs_diff(j) as i32) * ((1 + i % 3) * (1 + j % 3)) as f64
        })
    }

    fn value(column: usize, row: usize) -> f64 {
        ((7 * column * column + 3 * row + column * row) % 19) as f64 / 5.0 - 2.0
    }

    #[test]
    fn distances_match_the_inverse_at_every_remainder() {
        for (size, rows) in [(1, 1), (3, 33), (4, 32), (13, 47), (70, 9)] {
            let (matrix, mean) = (covariance(size), Vec::from_iter((0..size).map(|c| 0.1 * c as f64)));
            let columns: Vec<Vec<f64>> =
                (0..size).map(|c| (0..rows + 2).map(|row| value(c, row)).collect()).collect();
            let (views, mut found) = (Vec::from_iter(columns.iter().map(Vec::as_slice)), vec![0.0; rows]);
            Whitening::new(&matrix).unwrap().squared_distances(
                &views,
                &mean,
                2,
                &mut Batch::padded(size),
                &mut found,
            );
            for (row, found) in found.into_iter().enumerate() {
                let x: Vec<f64> = (0..size).map(|c| value(c, row + 2) - mean[c]).collect();
                assert!((found / matrix.inverse().unwrap().quadratic(&x) - 1.0).abs() < 1e-11);
            }
        }
    }

    #[test]
    fn whitening_undoes_colouring() {
        let (size, whitening) = (14, Whitening::new(&covariance(14)).unwrap());
        let [mut z, mut x, mut back] = [0; 3].map(|_| Batch::padded(size));
        (0..size * Batch::ROWS).for_each(|k| z[k % size].values_mut()[k / size] = value(k % size, k / size));
        whitening.colour(&z, &mut x);
        whitening.whiten(&x, &mut back);
        assert!(
            z.iter().zip(&back).all(|(a, b)| a
                .values()
                .iter()
                .zip(b.values())
                .all(|(a, b)| (a - b).abs() < 1e-12))
        );
    }

    #[test]
    fn a_completed_row_has_the_marginal_distance_and_volume() {
        let (matrix, mut patterns) = (covariance(7), Patterns::default());
        let whitening = Whitening::new(&matrix).unwrap();
        for gaps in (0..127).chain(0..127) {
            let present: Vec<usize> = (0..7).filter(|c| gaps >> c & 1 == 0).collect();
            let mut row: Vec<f64> =
                (0..7).map(|c| if present.contains(&c) { value(c, gaps) } else { f64::NAN }).collect();
            let (added, count) = whitening.complete(&mut row, &mut patterns);
            let (marginal, x) =
                (Whitening::new(&matrix.restricted(&present)).unwrap(), present.iter().map(|&c| row[c]));
            assert_eq!(count, 7 - present.len());
            assert!((whitening.log_determinant() + added - marginal.log_determinant()).abs() < 1e-11);
            assert!(
                (whitening.precision().quadratic(&row)
                    - marginal.precision().quadratic(&x.collect::<Vec<_>>()))
                .abs()
                    < 1e-10
            );
        }
    }
}
