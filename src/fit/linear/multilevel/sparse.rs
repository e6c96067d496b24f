//! Several groupings, nested or crossed, or one with many effects. The symbols are those of
//! [`pattern`](super::pattern).
//!
//! With `P = Z' [X y]` and `B = Λ' (P₂ - Z₂' Z₁ G P₁)`,
//! `[X y]' V⁻¹ [X y] = [X y]' [X y] - P₁' G P₁ - B' A⁻¹ B`.

use super::layout::Groups;
use super::pattern::{Pattern, sum_of_logs};
use crate::design::Design;
use crate::error::Result;
use crate::math::dense::add_scaled;
use crate::math::linalg::{Matrix, dot};
use crate::parallel::Control;

pub struct Sparse<'a> {
    pub pattern: &'a Pattern,
    pub groups: &'a [Groups<'a>],
    /// `P₁` and `P₂` for each column of `[X y]`.
    products: Vec<[Vec<f64>; 2]>,
    /// The cross-products of `[X y]`.
    pub gram: Matrix,
}

/// What a reduction leaves behind.
pub struct Solved {
    pub gains: Vec<f64>,
    /// `P₂ - Z₂' Z₁ G P₁`, column by column.
    rests: Vec<f64>,
    /// `A⁻¹ B`, column by column. For a gradient `A⁻¹` follows, and `schur` is kept.
    pub columns: Vec<f64>,
    pub schur: Vec<f64>,
}

/// Each level's `G`, and `log |I + Λ' Z₁' Z₁ Λ|`.
#[inline(always)]
fn gains(groups: &Groups, block: &[f64], q: usize) -> (Vec<f64>, f64) {
    let (mut gains, mut pivots) = (vec![0.0; groups.squares.len()], vec![0.0; groups.effects()]);
    let mut room = vec![0.0; 2 * q * q];
    let ((half, inner), block) = (room.split_at_mut(q * q), &block[..q * q]);
    for level in 0..groups.levels {
        let (squares, gains) =
            (&groups.squares[level * q * q..][..q * q], &mut gains[level * q * q..][..q * q]);
        multiply(q, half, |i, k| squares[i * q + k], |k, j| block[k * q + j]);
        multiply(q, inner, |i, k| block[k * q + i], |k, j| half[k * q + j]);
        // Solves for `half = L⁻¹ Λ'` beside the factors `L D L'`, which take no square root.
        let pivots = &mut pivots[level * q..][..q];
        for i in 0..q {
            for j in 0..q {
                half[i * q + j] = block[j * q + i];
            }
        }
        for i in 0..q {
            pivots[i] = 1.0 / (inner[i * q + i] + 1.0);
            for below in i + 1..q {
                let ratio = inner[below * q + i] * pivots[i];
                for j in 0..q {
                    inner[below * q + j] -= ratio * inner[i * q + j];
                    half[below * q + j] -= ratio * half[i * q + j];
                }
            }
        }
        multiply(q, gains, |i, k| half[k * q + i] * pivots[k], |k, j| half[k * q + j]);
    }
    (gains, -sum_of_logs(&pivots))
}

/// The product of two matrices of `q` rows.
#[inline(always)]
fn multiply(
    q: usize,
    out: &mut [f64],
    left: impl Fn(usize, usize) -> f64,
    right: impl Fn(usize, usize) -> f64,
) {
    for i in 0..q {
        for j in 0..q {
            let mut sum = left(i, 0) * right(0, j);
            for k in 1..q {
                sum += left(i, k) * right(k, j);
            }
            out[i * q + j] = sum;
        }
    }
}

/// `G x`, or the like for any matrix that has a block a level.
pub fn apply(gains: &[f64], x: &[f64]) -> Vec<f64> {
    let mut out = vec![0.0; x.len()];
    unrolled!(q = gains.len() / x.len() => for level in 0..x.len() / q {
        for i in level * q..level * q + q {
            for j in 0..q {
                out[i] += gains[i * q + j] * x[level * q + j];
            }
        }
    });
    out
}

impl<'a> Sparse<'a> {
    pub fn new(
        pattern: &'a Pattern,
        groups: &'a [Groups],
        design: &Design,
        y: &[f64],
        gram: Matrix,
        control: &Control,
    ) -> Result<Self> {
        let nanos = (groups.len() * y.len() * design.blocks.len()) as f64 * 2.0;
        let all = control.map(
            groups.len(),
            nanos,
            || (),
            |(), g, control| groups[g].products(design, y, control),
        )?;
        let mut products = vec![[Vec::new(), Vec::new()]; gram.size];
        for (g, by_effect) in all.iter().enumerate() {
            for (j, column) in products.iter_mut().enumerate() {
                column[usize::from(g != pattern.first)].extend(by_effect[j..].iter().step_by(gram.size));
            }
        }
        Ok(Self { pattern, groups, products, gram })
    }

    pub fn nanos(&self) -> f64 {
        self.pattern.nanos * (1.0 + self.gram.size as f64 / 10.0)
    }

    /// Whether the gradient costs less than differences in so many parameters would.
    pub fn has_gradient(&self, parameters: usize) -> bool {
        self.pattern.places.len() <= 2000
            && self.pattern.gradient_nanos < (2 * parameters).saturating_sub(3) as f64 * self.nanos()
    }

    /// `log |V|` and `[X y]' V⁻¹ [X y]`.
    pub fn reduce(
        &self,
        blocks: &[Matrix],
        for_gradient: bool,
        control: &Control,
    ) -> Result<(f64, Matrix, Solved)> {
        let (pattern, first, size) = (self.pattern, self.pattern.first, self.pattern.places.len());
        let (gains, log_determinant) =
            unrolled!(q = blocks[first].size => gains(&self.groups[first], &blocks[first].values, q));
        let (mut reduced, mut rests, mut right) = (self.gram.clone(), Vec::new(), Vec::new());
        for (i, [own, rest]) in self.products.iter().enumerate() {
            let (gained, mut rest) = (apply(&gains, own), rest.clone());
            (0..=i).for_each(|j| reduced[i][j] -= dot(&gained, &self.products[j][0]));
            pattern.down.subtract_products(&gained, &mut rest);
            rests.extend(&rest);
            pattern.shrink(blocks, |at| at, &mut rest);
            right.extend(rest);
            control.check()?;
        }
        let (schur, mut columns, mut kept) =
            (pattern.schur(&gains, blocks[first].size, control)?, right.clone(), Vec::new());
        if for_gradient {
            columns.extend(Matrix::identity(size).values);
            kept.clone_from(&schur);
        }
        let log_determinant = log_determinant + pattern.solve(blocks, schur, &mut columns);
        for (i, j) in (0..reduced.size).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            reduced[i][j] -= dot(&right[i * size..][..size], &columns[j * size..]);
            reduced[j][i] = reduced[i][j];
        }
        Ok((log_determinant, reduced, Solved { gains, rests, columns, schur: kept }))
    }

    /// `P₁`, `P₂ - Z₂' Z₁ G P₁` and `A⁻¹ B` of the column `[X y] weights`.
    pub fn combine(&self, solved: &Solved, weights: &[f64]) -> ([Vec<f64>; 2], Vec<f64>) {
        let size = self.pattern.places.len();
        let (mut own, mut rest, mut standard) =
            (vec![0.0; self.products[0][0].len()], vec![0.0; size], vec![0.0; size]);
        for (j, &weight) in weights.iter().enumerate() {
            add_scaled(&mut own, weight, &self.products[j][0]);
            add_scaled(&mut rest, weight, &solved.rests[j * size..]);
            add_scaled(&mut standard, weight, &solved.columns[j * size..]);
        }
        ([own, rest], standard)
    }

    /// Each grouping's effects given the data and the residual `[X y] weights`.
    pub fn effects(&self, blocks: &[Matrix], solved: &Solved, weights: &[f64]) -> Vec<Vec<f64>> {
        let ([mut own, _], standard) = self.combine(solved, weights);
        let (others, mut effects) = (self.pattern.expand(blocks, standard), vec![Vec::new(); blocks.len()]);
        self.pattern.levels().for_each(|(g, level)| effects[g].extend(&others[level]));
        self.pattern.up.subtract_products(&others, &mut own);
        effects[self.pattern.first] = apply(&solved.gains, &own);
        effects
    }
}
