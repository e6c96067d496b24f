//! Sums of products of a panel's columns: `X'X`, `X'WX` and `X'v`.
//!
//! The product of two columns is added to either of its two places in a square matrix.

use super::panel::{Coded, Panel, ROWS, Span, Strip};
use crate::math::linalg::Matrix;
use crate::math::simd::*;
use crate::vectorized;

/// The most strips that stay in the first-level cache while the others stream past them.
pub const TILE: usize = 4;

/// Strips, and the row or the column of the matrix that each belongs to.
type Placed<'a> = (&'a [Strip], &'a [usize]);

/// The product of each of `left` with each of `right`.
///
/// Twelve sums fill the registers of AVX2, which therefore takes the eight lanes in two halves. Each lane
/// still adds the same terms in the same order on every CPU.
#[inline(always)]
fn tile<S: Simd, const L: usize, const R: usize>(
    simd: S,
    left: &[Strip; L],
    right: [&Strip; R],
    vectors: usize,
) -> [[Lanes; R]; L] {
    let (mut lanes, width) = ([[[0.0; LANES]; R]; L], S::f64s::LEN.min(LANES));
    for part in 0..LANES / width {
        let mut sums = [[S::f64s::splat(simd, 0.0); R]; L];
        for v in 0..vectors.min(ROWS / LANES) {
            let at = v * LANES + part * width;
            for i in 0..L {
                let own = S::f64s::from_slice(simd, &left[i][at..at + width]);
                for j in 0..R {
                    sums[i][j] =
                        own.mul_add(S::f64s::from_slice(simd, &right[j][at..at + width]), sums[i][j]);
                }
            }
        }
        for i in 0..L {
            for j in 0..R {
                sums[i][j].store_slice(&mut lanes[i][j][part * width..][..width]);
            }
        }
    }
    lanes
}

#[inline(always)]
fn add_tiles<S: Simd, const L: usize, const R: usize>(
    simd: S,
    (left, rows): Placed,
    (right, columns): Placed,
    (vectors, reach): (usize, usize),
    out: &mut Matrix,
) {
    let left: &[Strip; L] = left.try_into().expect("the caller has counted them");
    for first in (0..right.len()).step_by(R) {
        let mut strips = [&right[first]; R];
        for j in 1..R.min(right.len() - first) {
            strips[j] = &right[first + j];
        }
        let sums = tile(simd, left, strips, vectors);
        for i in 0..L {
            let out = &mut out[rows[i]];
            for j in 0..R {
                if first + j < right.len().min(reach + i) {
                    out[columns[first + j]] += load(simd, &sums[i][j]).reduce_sum();
                }
            }
        }
    }
}

/// Adds the products of at most [`TILE`] strips with any others. Strip `i` of the few meets only the first
/// `reach + i` of those.
fn add_rectangle(few: Placed, others: Placed, vectors: usize, reach: usize, out: &mut Matrix) {
    let extent = (vectors, reach);
    vectorized!(simd => match few.0.len() {
        1 => add_tiles::<_, 1, 6>(simd, few, others, extent, out),
        2 => add_tiles::<_, 2, 4>(simd, few, others, extent, out),
        3 => add_tiles::<_, 3, 3>(simd, few, others, extent, out),
        _ => add_tiles::<_, TILE, 3>(simd, few, others, extent, out),
    })
}

/// Adds the product of strips `i` and `j`, for each `j <= i`, to `out[columns[i]][columns[j]]`.
pub fn add_cross_products(strips: &[Strip], columns: &[usize], vectors: usize, out: &mut Matrix) {
    for first in (0..columns.len()).step_by(TILE) {
        let end = columns.len().min(first + TILE);
        let few = (&strips[first..end], &columns[first..end]);
        add_rectangle(few, (&strips[..end], columns), vectors, first + 1, out);
    }
}

impl Panel {
    fn placed(&self, span: &Span) -> Placed<'_> {
        (&self.strips[span.strips.clone()], &self.columns[span.strips.clone()])
    }

    /// Adds the products of a block with levels, whose entries are `values`, with the columns in `others`.
    fn add_coded(&self, coded: &Coded, values: &Strip, others: &Span, out: &mut Matrix) {
        let ((strips, columns), blocks) = (self.placed(others), &self.coded[others.coded.clone()]);
        for i in 0..self.len.min(ROWS) {
            let out = &mut out[coded.columns[i] as usize];
            for j in 0..strips.len() {
                out[columns[j]] += values[i] * strips[j][i];
            }
            for other in blocks {
                out[other.columns[i] as usize] += values[i] * other.values[i];
            }
        }
    }

    /// Adds `X'X`, where the response counts as a column.
    pub fn add_products(&self, out: &mut Matrix) {
        add_cross_products(&self.strips, &self.columns, self.vectors(), out);
        for (k, coded) in self.coded.iter().enumerate() {
            self.add_coded(
                coded,
                &coded.values,
                &Span { strips: 0..self.strips.len(), coded: 0..k + 1 },
                out,
            );
        }
    }

    /// Adds `A'WB` for two spans that are the same or share no column. The `weights` may have any sign.
    pub fn add_weighted(&self, [a, b]: [&Span; 2], weights: &Strip, room: &mut [Strip], out: &mut Matrix) {
        let (vectors, (strips, rows), (others, columns)) = (self.vectors(), self.placed(a), self.placed(b));
        for first in (0..strips.len()).step_by(TILE) {
            let end = strips.len().min(first + TILE);
            for (weighted, strip) in room.iter_mut().zip(&strips[first..end]) {
                weighted.multiply(strip, weights, vectors);
            }
            let (met, reach) = if a == b { (end, first + 1) } else { (others.len(), others.len()) };
            let few = (&room[..end - first], &rows[first..end]);
            add_rectangle(few, (&others[..met], columns), vectors, reach, out);
        }
        let mut add = |k: usize, others: Span| {
            room[0].multiply(&self.coded[k].values, weights, vectors);
            self.add_coded(&self.coded[k], &room[0], &others, out);
        };
        if a == b {
            a.coded.clone().for_each(|k| add(k, Span { coded: a.coded.start..k + 1, ..a.clone() }));
        } else {
            a.coded.clone().for_each(|k| add(k, b.clone()));
            b.coded.clone().for_each(|k| add(k, Span { coded: 0..0, ..a.clone() }));
        }
    }

    /// Adds `X'v`, over the columns in `span`, to a row of `out`.
    pub fn add_transposed(&self, span: &Span, v: &Strip, row: usize, out: &mut Matrix) {
        let few = (std::slice::from_ref(v), &[row][..]);
        add_rectangle(few, self.placed(span), self.vectors(), span.strips.len(), out);
        let out = &mut out[row];
        for coded in &self.coded[span.coded.clone()] {
            for i in 0..self.len.min(ROWS) {
                out[coded.columns[i] as usize] += v[i] * coded.values[i];
            }
        }
    }
}
