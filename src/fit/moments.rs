//! The mean and the covariance of some columns, and the shrinkage of their correlations.

// `zip` is not always inlined, and a call in a kernel spills every vector register.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use crate::design::panel::{ROWS, Strip};
use crate::design::products::add_cross_products;
use crate::error::Result;
use crate::math::linalg::{Matrix, dot};
use crate::math::simd::*;
use crate::math::whitening::Whitening;
use crate::model::{Shrink, pairs};
use crate::parallel::Control;
use crate::vectorized;

/// A column that keeps less than this share of its sigma, given those before it, is a combination of them.
const LEAST_PIVOT: f64 = 1e-7;
/// A row with this share of the weight adds less than rounding does, even a hundred sigmas out.
const NEGLIGIBLE: f64 = 1e-22;
/// Each stretch of rows that a thread takes has matrices of its own. Together they hold at most about so many numbers.
const MAX_PARTIAL_SUMS: usize = 1 << 22;

#[derive(Clone)]
pub struct Moments {
    /// The rows, or the sum of their weights.
    pub rows: f64,
    pub mean: Vec<f64>,
    /// About the mean, and divided by `rows`.
    pub covariance: Matrix,
    /// The share that has been taken off each correlation.
    pub shrinkage: f64,
}

/// Sums of products about a centre. That should be near the mean, or digits are lost.
#[derive(Clone)]
pub(super) struct Scatter {
    centre: Vec<f64>,
    /// The lower triangle, of the centred columns and then a column of ones.
    sums: Matrix,
    /// The weight up to which a row may be left out.
    negligible: f64,
}

/// Stretches of `len` rows for threads, each of which will keep so many `numbers`. They depend on nothing else.
pub(super) fn stretches(len: usize, numbers: usize) -> impl Iterator<Item = Range<usize>> {
    let size = len.div_ceil((MAX_PARTIAL_SUMS / numbers).clamp(2, 64)).next_multiple_of(ROWS).max(4 * ROWS);
    (0..len).step_by(size).map(move |first| first..len.min(first + size))
}

/// The blocks of a stretch, each of which fits a [`Strip`].
pub(super) fn blocks(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(ROWS).map(move |first| first..rows.end.min(first + ROWS))
}

impl Scatter {
    pub fn about(centre: &[f64]) -> Self {
        Self { centre: centre.into(), sums: Matrix::zeros(centre.len() + 1), negligible: 0.0 }
    }

    /// What [`Scatter::add`] needs to work in.
    pub fn room(columns: usize) -> (Vec<Strip>, Vec<usize>) {
        (Strip::zeros(columns + 1), (0..=columns).collect())
    }

    /// Adds a block of `rows`. The `weights` are theirs alone, and are not negative.
    pub fn add(
        &mut self,
        columns: &[&[f64]],
        rows: Range<usize>,
        weights: Option<&[f64]>,
        (strips, places): &mut (Vec<Strip>, Vec<usize>),
    ) {
        let (centred, [roots, ..]) = strips.split_at_mut(columns.len()) else {
            unreachable!("there is a strip for ones")
        };
        let (mut kept, mut len) = ([0u8; ROWS + 1], 0);
        for (row, &weight) in weights.iter().flat_map(|weights| weights.iter().enumerate()) {
            (kept[len], len) = (row as u8, len + usize::from(weight > self.negligible));
        }
        // Where clusters lie apart, most rows are no part of each.
        let kept = (weights.is_some() && 2 * len < rows.len()).then_some(&kept[..len]);
        let len = if kept.is_some() { len } else { rows.len() };
        let vectors = len.div_ceil(LANES);
        vectorized!(simd => {
            for c in 0..=columns.len() {
                let (strip, values, centre) = match centred.get_mut(c) {
                    Some(strip) => (strip, Some(&columns[c][rows.clone()]), self.centre[c]),
                    None => (&mut *roots, weights, 0.0),
                };
                match kept.zip(values) {
                    Some((kept, values)) => {
                        strip.iter_mut().zip(kept).for_each(|(to, &row)| *to = values[usize::from(row)] - centre);
                        strip[len..vectors * LANES].fill(0.0);
                    }
                    None => strip.read(values, centre, 1.0, len),
                }
            }
            for v in 0..vectors * usize::from(weights.is_some()) {
                let root = roots.get(simd, v).sqrt();
                roots.set(v, root);
                for strip in centred.iter_mut() {
                    let scaled = strip.get(simd, v) * root;
                    strip.set(v, scaled);
                }
            }
        });
        add_cross_products(strips, places, vectors, &mut self.sums);
    }

    /// The same, but free to leave out rows whose weight could not change moments of so many `rows`.
    pub fn of_about(self, rows: f64) -> Self {
        Self { negligible: NEGLIGIBLE * rows, ..self }
    }

    pub fn join(mut self, other: &Self) -> Self {
        self.sums.values.iter_mut().zip(&other.sums.values).for_each(|(sum, other)| *sum += other);
        self
    }

    /// The moments about the rows' own mean, or about the centre if that `is_mean`.
    pub fn moments(&self, is_mean: bool) -> Moments {
        let (size, sums) = (self.centre.len(), &self.sums);
        let rows = sums[(size, size)];
        let offset: Vec<f64> =
            sums[size][..size].iter().map(|sum| if is_mean { 0.0 } else { sum / rows }).collect();
        Moments {
            rows,
            mean: self.centre.iter().zip(&offset).map(|(centre, offset)| centre + offset).collect(),
            covariance: Matrix::from_fn(size, |i, j| {
                sums[(i.max(j), i.min(j))] / rows - offset[i] * offset[j]
            }),
            shrinkage: 0.0,
        }
    }
}

impl Moments {
    /// Of at least one row, about its `mean` if that is known. No weight may be negative.
    pub fn of(
        columns: &[&[f64]],
        weights: Option<&[f64]>,
        mean: Option<&[f64]>,
        control: &Control,
    ) -> Result<Self> {
        let (size, len) = (columns.len(), columns[0].len());
        let centre = match (mean, weights) {
            (Some(mean), _) => mean.to_vec(),
            (None, Some(weights)) => {
                let total = weights.iter().sum::<f64>();
                columns.iter().map(|column| dot(column, weights) / total).collect()
            }
            // The first rows cannot lie so far from the mean that more digits are lost than in a sum of all.
            (None, None) => {
                let first = len.min(ROWS);
                columns.iter().map(|column| column[..first].iter().sum::<f64>() / first as f64).collect()
            }
        };
        let add = |room: &mut _, _, stretch: Range<usize>, control: &Control| {
            let mut scatter = Scatter::about(&centre);
            for rows in blocks(stretch) {
                scatter.add(columns, rows.clone(), weights.map(|weights| &weights[rows]), room);
                if size > 100 {
                    control.check()?;
                }
            }
            Ok(scatter)
        };
        let nanos = 0.02 * (len * (size + 8) * (size + 8)) as f64;
        let parts = control.map_parts(stretches(len, size * size), nanos, || Scatter::room(size), add)?;
        Ok(parts.iter().fold(Scatter::about(&centre), Scatter::join).moments(mean.is_some()))
    }

    pub fn sigmas(&self) -> Vec<f64> {
        (0..self.mean.len()).map(|i| self.covariance[(i, i)].sqrt()).collect()
    }

    /// In the order of [`pairs`].
    pub fn correlations(&self) -> Vec<f64> {
        let sigmas = self.sigmas();
        pairs(sigmas.len()).map(|(i, j)| self.covariance[(i, j)] / sigmas[i] / sigmas[j]).collect()
    }

    /// `None` if some column is constant or a combination of the others.
    pub fn whitening(&self) -> Option<Whitening> {
        let is_own = |(i, pivot): (usize, f64)| pivot > LEAST_PIVOT * self.covariance[(i, i)].sqrt();
        Whitening::new(&self.covariance).filter(|whitening| whitening.pivots().enumerate().all(is_own))
    }

    /// The shrinkage toward 0 that gives the correlations of these rows the least squared error: their summed
    /// variances over their summed squares (Schäfer and Strimmer 2005). The moments must not be shrunken yet.
    pub fn best_shrinkage(&self, columns: &[&[f64]], weights: Option<&[f64]>) -> f64 {
        // In standard units, the sum over pairs of `(x y)²` is `((Σ x²)² - Σ x⁴) / 2`.
        let (mut sums, mut fourths) = (vec![0.0; columns[0].len()], vec![0.0; columns[0].len()]);
        for (c, column) in columns.iter().enumerate() {
            let (mean, precision) = (self.mean[c], 1.0 / self.covariance[(c, c)]);
            vectorized!(_ => for ((sum, fourth), x) in sums.iter_mut().zip(&mut fourths).zip(*column) {
                let square = (x - mean) * (x - mean) * precision;
                (*sum, *fourth) = (*sum + square, *fourth + square * square);
            });
        }
        let of_row =
            |row: usize| weights.map_or(1.0, |weights| weights[row]) * (sums[row] * sums[row] - fourths[row]);
        let products = (0..sums.len()).map(of_row).sum::<f64>() / (2.0 * self.rows);
        let squares = self.correlations().iter().map(|r| r * r).sum::<f64>();
        if squares > 0.0 { ((products - squares) / (self.rows - 1.0) / squares).clamp(0.0, 1.0) } else { 1.0 }
    }

    /// With this share taken off each correlation.
    pub fn shrunken(mut self, shrinkage: f64) -> Self {
        for (i, j) in pairs(self.mean.len()) {
            self.covariance.set_both(i, j, (1.0 - shrinkage) * self.covariance[(i, j)]);
        }
        Self { shrinkage, ..self }
    }

    /// The same as a model asks, given the rows that they are of.
    pub(super) fn shrunken_as(
        self,
        shrink: Option<Shrink>,
        columns: &[&[f64]],
        weights: Option<&[f64]>,
    ) -> Self {
        match shrink {
            None => self,
            Some(Shrink::By(share)) => self.shrunken(share.0),
            Some(Shrink::Auto) => {
                let best = self.best_shrinkage(columns, weights);
                self.shrunken(best)
            }
        }
    }
}
