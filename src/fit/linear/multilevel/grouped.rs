//! One grouping: `V` is block diagonal, so eight groups at a time are reduced on their own.
//!
//! With `Z = Q R` and `C = Q' [X y]` in each group, and `W` the cross-products of what `Z` leaves of
//! `[X y]`, `[X y]' V⁻¹ [X y] = W + Σ C' (I + R Λ Λ' R')⁻¹ C`. Nothing is subtracted while searching,
//! so the criterion stays smooth however small the residual noise is.

use std::borrow::Cow;
use std::convert::Infallible;

use super::layout::Groups;
use crate::design::panel::{ROWS, Strip};
use crate::design::products::add_cross_products;
use crate::design::{Block, Design};
use crate::error::Result;
use crate::math::cholesky::{decompose, lanes};
use crate::math::dense::add_scaled;
use crate::math::elementary::log;
use crate::math::linalg::{Matrix, packed};
use crate::math::simd::*;
use crate::parallel::Control;
use crate::vectorized;

/// The most effects a group that the kernel is compiled for.
pub const MAX_WIDTH: usize = 8;

type Small<S, const Q: usize> = [[V<S>; Q]; Q];
type Triangle = [Lanes; MAX_WIDTH * (MAX_WIDTH + 1) / 2];

/// Calls a method whose second generic argument is the number of effects a group.
macro_rules! with_width {
    ($this:ident.$method:ident($($argument:expr),*)) => {
        vectorized!(simd => match $this.q {
            1 => $this.$method::<_, 1>(simd, $($argument),*),
            2 => $this.$method::<_, 2>(simd, $($argument),*),
            3 => $this.$method::<_, 3>(simd, $($argument),*),
            4 => $this.$method::<_, 4>(simd, $($argument),*),
            5 => $this.$method::<_, 5>(simd, $($argument),*),
            6 => $this.$method::<_, 6>(simd, $($argument),*),
            7 => $this.$method::<_, 7>(simd, $($argument),*),
            _ => $this.$method::<_, MAX_WIDTH>(simd, $($argument),*),
        })
    };
}

pub struct Grouped {
    q: usize,
    /// For each eight groups: `R` row by row, then `C` column by column.
    packed: Vec<Lanes>,
    within: Matrix,
}

/// Turns one group's `Z' Z` into `R` and its `Z' [X y]` into `C`. A direction in which the group has
/// no data gets rows of zeros.
fn triangulate(squares: &[f64], r: &mut [[f64; MAX_WIDTH]], c: &mut [f64]) {
    let (q, m) = (r.len(), c.len() / r.len());
    let mut l = [0.0; MAX_WIDTH * MAX_WIDTH];
    l[..q * q].copy_from_slice(&squares[..q * q]);
    let Ok(()) = decompose(&mut l, q, |i, pivot, _| Ok::<_, Infallible>(pivot > 1e-12 * squares[i * q + i]));
    for i in 0..q {
        let scale = l[i * q + i];
        r[i][i] = if scale > 0.0 { 1.0 / scale } else { 0.0 };
        (i + 1..q).for_each(|j| r[i][j] = l[j * q + i]);
        let (earlier, row) = c[..(i + 1) * m].split_at_mut(i * m);
        (0..i).for_each(|k| add_scaled(row, -r[k][i], &earlier[k * m..]));
        row.iter_mut().for_each(|entry| *entry *= scale);
    }
}

/// Sets `l` to the Cholesky factor of `I + R Λ Λ' R'`, and gives its determinant.
#[inline(always)]
fn factor<S: Simd, const Q: usize>(r: &[Lanes], block: &Small<S, Q>, l: &mut Triangle) -> V<S> {
    let simd = block[0][0].simd;
    let mut b = [[splat(simd, 0.0); Q]; Q];
    for i in 0..Q {
        for k in i..Q {
            for j in 0..Q {
                b[i][j] = load(simd, &r[i * Q + k]).mul_add(block[k][j], b[i][j]);
            }
        }
        for j in 0..=i {
            (inner(&b[i], &b[j]) + f64::from(i == j)).store_array(&mut l[packed(i, j)]);
        }
    }
    lanes::factor(simd, l, Q)
}

#[inline(always)]
fn forward<S: Simd, const Q: usize>(l: &Triangle, x: [V<S>; Q]) -> [V<S>; Q] {
    let (simd, mut solved) = (x[0].simd, [[0.0; LANES]; Q]);
    for k in 0..Q {
        x[k].store_array(&mut solved[k]);
    }
    lanes::forward(simd, l, &mut solved);
    load_column(simd, &solved)
}

#[inline(always)]
fn inner<S: Simd, const Q: usize>(a: &[V<S>; Q], b: &[V<S>; Q]) -> V<S> {
    let mut sum = a[0] * b[0];
    for k in 1..Q {
        sum = a[k].mul_add(b[k], sum);
    }
    sum
}

#[inline(always)]
fn broadcast<S: Simd, const Q: usize>(simd: S, block: &Matrix) -> Small<S, Q> {
    let mut small = [[splat(simd, 0.0); Q]; Q];
    for (to, &from) in small.as_flattened_mut().iter_mut().zip(&block.values) {
        *to = splat(simd, from);
    }
    small
}

#[inline(always)]
fn load_column<S: Simd, const Q: usize>(simd: S, lanes: &[Lanes; Q]) -> [V<S>; Q] {
    let mut column = [splat(simd, 0.0); Q];
    for k in 0..Q {
        column[k] = load(simd, &lanes[k]);
    }
    column
}

impl Grouped {
    /// `gram` holds the cross-products of `[X y]`.
    pub fn new(groups: &Groups, design: &Design, y: &[f64], gram: Matrix, control: &Control) -> Result<Self> {
        let (q, m) = (groups.width(), gram.size);
        let mut products = groups.products(design, y, control)?;
        let mut packed = vec![[0.0; LANES]; groups.levels.div_ceil(LANES) * q * (q + m)];
        for (level, (squares, c)) in groups.squares.chunks(q * q).zip(products.chunks_mut(q * m)).enumerate()
        {
            let r = &mut [[0.0; MAX_WIDTH]; MAX_WIDTH][..q];
            triangulate(squares, r, c);
            let (to_r, to_c) = packed[level / LANES * q * (q + m)..].split_at_mut(q * q);
            for i in 0..q {
                (0..q).for_each(|j| to_r[i * q + j][level % LANES] = r[i][j]);
                (0..m).for_each(|j| to_c[j * q + i][level % LANES] = c[i * m + j]);
            }
        }
        let mut grouped = Self { q, packed, within: Matrix::zeros(m) };
        let (_, between) = grouped.reduce(&Matrix::zeros(q));
        grouped.within = Matrix::from_fn(m, |i, j| gram[i][j] - between[i][j]);
        if grouped.within[m - 1][m - 1] < 1e-5 * gram[m - 1][m - 1] {
            grouped.within = grouped.within_from_rows(groups, design, y, control)?;
        }
        Ok(grouped)
    }

    /// `W` from the residuals themselves, for when it is too small to be found as a difference.
    fn within_from_rows(
        &self,
        groups: &Groups,
        design: &Design,
        y: &[f64],
        control: &Control,
    ) -> Result<Matrix> {
        let (q, m) = (self.q, self.within.size);
        let left_of = |j: usize, mut column: Vec<f64>| {
            let mut slopes = vec![0.0; groups.levels * q];
            for (level, slopes) in slopes.chunks_mut(q).enumerate() {
                let at = |k: usize| self.packed[level / LANES * q * (q + m) + k][level % LANES];
                for i in (0..q).rev().filter(|i| at(i * q + i) > 0.0) {
                    let known: f64 = (i + 1..q).map(|k| at(i * q + k) * slopes[k]).sum();
                    slopes[i] = (at((q + j) * q + i) - known) / at(i * q + i);
                }
            }
            groups.add_effects(-1.0, &slopes, &mut column);
            column
        };
        let (units, mut blocks) = (Matrix::identity(m - 1), Vec::new());
        for j in 0..m - 1 {
            let values = Some(Cow::Owned(left_of(j, design.times(&units[j], None, control)?)));
            blocks.push(Block { values, shift: 0.0, codes: None, columns: vec![j as u32] });
        }
        Design { blocks, ..design.view() }.plain_gram(Some(&left_of(m - 1, y.to_vec())), 0.0, control)
    }

    /// `log |V|` and `[X y]' V⁻¹ [X y]`.
    pub fn reduce(&self, block: &Matrix) -> (f64, Matrix) {
        let mut halves = Matrix::zeros(self.within.size);
        let log_determinant = with_width!(self.add_between(block, &mut halves));
        let mut reduced = self.within.clone();
        reduced.add_folded(&halves);
        (log_determinant, reduced)
    }

    #[inline(always)]
    fn add_between<S: Simd, const Q: usize>(&self, simd: S, block: &Matrix, out: &mut Matrix) -> f64 {
        let (m, block) = (out.size, broadcast::<S, Q>(simd, block));
        let (mut strips, columns, stride) = (Strip::zeros(m), (0..m).collect::<Vec<_>>(), Q * (Q + m));
        let (mut log_determinant, mut l) = (splat(simd, 0.0), [[0.0; LANES]; _]);
        for batch in self.packed.chunks(ROWS / LANES / Q * stride) {
            let mut logs = splat(simd, 0.0);
            for (v, eight) in batch.chunks_exact(stride).enumerate() {
                let (r, c) = eight.split_at(Q * Q);
                logs += log(factor(r, &block, &mut l));
                for j in 0..m {
                    let column = forward::<S, Q>(&l, load_column(simd, &c.as_chunks().0[j]));
                    for k in 0..Q {
                        strips[j].set(v * Q + k, column[k]);
                    }
                }
            }
            log_determinant += logs;
            add_cross_products(&strips, &columns, batch.len() / stride * Q, out);
        }
        log_determinant.reduce_sum()
    }

    /// The gradient in `Λ` of `log |V| + Σ t' [X y]' V⁻¹ [X y] t` over these vectors `t`.
    pub fn slope(&self, block: &Matrix, weights: &[Vec<f64>]) -> Matrix {
        let mut slope = with_width!(self.scores(block, weights, None)).times(block);
        slope.values.iter_mut().for_each(|entry| *entry *= 2.0);
        slope
    }

    /// The effects given the data and the residual `[X y] weights`, level by level and with padding.
    pub fn effects(&self, block: &Matrix, weights: Vec<f64>) -> Vec<f64> {
        let (mut scores, weights, q) = (Vec::new(), [weights], self.q);
        with_width!(self.scores(block, &weights, Some(&mut scores)));
        for e in scores.chunks_mut(q) {
            (0..q).for_each(|j| e[j] = (j..q).map(|i| block[i][j] * e[i]).sum());
        }
        block.times_each(scores)
    }

    /// The groups' sum of `Z' V⁻¹ Z - Σ e e'`, where `e = Z' V⁻¹ [X y] t`. `kept` gets each `e`.
    #[inline(always)]
    fn scores<S: Simd, const Q: usize>(
        &self,
        simd: S,
        block: &Matrix,
        weights: &[Vec<f64>],
        mut kept: Option<&mut Vec<f64>>,
    ) -> Matrix {
        let (block, zeros) = (broadcast::<S, Q>(simd, block), [splat(simd, 0.0); Q]);
        let (mut sums, mut l) = ([zeros; Q], [[0.0; LANES]; _]);
        for eight in self.packed.chunks_exact(Q * (Q + self.within.size)) {
            let (r, c) = eight.split_at(Q * Q);
            let mut whitened = [zeros; Q];
            factor(r, &block, &mut l);
            for j in 0..Q {
                for k in 0..=j {
                    whitened[j][k] = load(simd, &r[k * Q + j]);
                }
                whitened[j] = forward(&l, whitened[j]);
                for i in 0..=j {
                    sums[j][i] += inner(&whitened[j], &whitened[i]);
                }
            }
            for weights in weights {
                let (mut column, mut e) = (zeros, zeros);
                for j in 0..weights.len() {
                    for k in 0..Q {
                        column[k] = load(simd, &c[j * Q + k]).mul_add(weights[j], column[k]);
                    }
                }
                column = forward(&l, column);
                for j in 0..Q {
                    e[j] = inner(&whitened[j], &column);
                    for i in 0..=j {
                        sums[j][i] = (-e[j]).mul_add(e[i], sums[j][i]);
                    }
                }
                if let Some(kept) = &mut kept {
                    kept.extend((0..LANES * Q).map(|k| e[k % Q][k / Q]));
                }
            }
        }
        Matrix::from_fn(Q, |i, j| sums[i.max(j)][i.min(j)].reduce_sum())
    }
}
