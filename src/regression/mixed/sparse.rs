//! Several groupings, nested or crossed, or one with many effects. The symbols are those of
//! [`pattern`](super::pattern).
//!
//! With `P = Z' [X y]` and `B = Λ' (P₂ - Z₂' Z₁ G P₁)`,
//! `[X y]' V⁻¹ [X y] = [X y]' [X y] - P₁' G P₁ - B' A⁻¹ B`.

use super::layout::Groups;
use super::pattern::{Pattern, sum_of_logs};
use crate::error::Result;
use crate::math::linalg::{factor, forward};
use crate::parallel::Control;
use crate::regression::dense::{Square, add_scaled, dot};
use crate::regression::design::Design;

pub struct Sparse<'a> {
    pattern: &'a Pattern,
    groups: &'a [Groups<'a>],
    /// `P₁` and `P₂` for each column of `[X y]`.
    products: Vec<[Vec<f64>; 2]>,
    /// The cross-products of `[X y]`.
    pub gram: Square,
}

/// Each level's `G`, and `log |I + Λ' Z₁' Z₁ Λ|`.
fn gains(groups: &Groups, block: &Square) -> (Vec<f64>, f64) {
    let q = block.size;
    if q == 1 {
        let variance = block[0][0] * block[0][0];
        let mut gains: Vec<_> = groups.squares.iter().map(|square| 1.0 + variance * square).collect();
        let log_determinant = sum_of_logs(&gains);
        gains.iter_mut().for_each(|gain| *gain = variance / *gain);
        return (gains, log_determinant);
    }
    let (mut gains, mut pivots) =
        (Vec::with_capacity(groups.squares.len()), Vec::with_capacity(groups.effects()));
    let (mut half, mut inner, mut whitened) = (Square::zeros(q), vec![0.0; q * q], block.clone());
    for squares in groups.squares.chunks(q * q) {
        for (i, j) in (0..q).flat_map(|i| (0..q).map(move |j| (i, j))) {
            half[i][j] = (j..q).map(|k| squares[i * q + k] * block[k][j]).sum();
        }
        for (i, j) in (0..q).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            inner[i * q + j] = f64::from(i == j) + (i..q).map(|k| block[k][i] * half[k][j]).sum::<f64>();
        }
        if factor(&mut inner, q).is_none() {
            inner.fill(f64::NAN);
        }
        whitened.entries.copy_from_slice(&block.entries);
        for i in 0..q {
            pivots.push(inner[i * q + i]);
            forward(&inner, q, &mut whitened[i]);
        }
        for i in 0..q {
            gains.extend((0..q).map(|j| (0..q).map(|k| whitened[i][k] * whitened[j][k]).sum::<f64>()));
        }
    }
    (gains, -2.0 * sum_of_logs(&pivots))
}

/// `G x`.
fn apply(gains: &[f64], x: &[f64]) -> Vec<f64> {
    match gains.len() / x.len() {
        1 => (0..x.len()).map(|i| gains[i] * x[i]).collect(),
        q => (0..x.len()).map(|i| (0..q).map(|j| gains[i * q + j] * x[i - i % q + j]).sum()).collect(),
    }
}

impl<'a> Sparse<'a> {
    pub fn new(
        pattern: &'a Pattern,
        groups: &'a [Groups],
        design: &Design,
        y: &[f64],
        gram: Square,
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

    /// A column's `G P₁` and `B`.
    fn eliminate(
        &self,
        blocks: &[Square],
        gains: &[f64],
        [first, rest]: &[Vec<f64>; 2],
    ) -> (Vec<f64>, Vec<f64>) {
        let (gained, mut rest) = (apply(gains, first), rest.clone());
        self.pattern.down.subtract_products(&gained, &mut rest);
        self.pattern.shrink(blocks, |at| at, &mut rest);
        (gained, rest)
    }

    /// `log |V|` and `[X y]' V⁻¹ [X y]`.
    pub fn reduce(&self, blocks: &[Square], control: &Control) -> Result<(f64, Square)> {
        let (first, size) = (self.pattern.first, self.pattern.places.len());
        let (gains, log_determinant) = gains(&self.groups[first], &blocks[first]);
        let (mut reduced, mut right) = (self.gram.clone(), Vec::new());
        for (i, column) in self.products.iter().enumerate() {
            let (gained, rest) = self.eliminate(blocks, &gains, column);
            (0..=i).for_each(|j| reduced[i][j] -= dot(&gained, &self.products[j][0]));
            right.extend(rest);
            control.check()?;
        }
        let mut solved = right.clone();
        let log_determinant = log_determinant + self.pattern.solve(blocks, &gains, &mut solved, control)?;
        for (i, j) in (0..reduced.size).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            reduced[i][j] -= dot(&right[i * size..][..size], &solved[j * size..]);
            reduced[j][i] = reduced[i][j];
        }
        Ok((log_determinant, reduced))
    }

    /// Each grouping's effects given the data and the residual `[X y] weights`.
    pub fn effects(&self, blocks: &[Square], weights: &[f64], control: &Control) -> Result<Vec<Vec<f64>>> {
        let Pattern { first, places, up, .. } = self.pattern;
        let mut residual = [vec![0.0; self.groups[*first].effects()], vec![0.0; places.len()]];
        for (column, &weight) in self.products.iter().zip(weights) {
            (0..2).for_each(|part| add_scaled(&mut residual[part], weight, &column[part]));
        }
        let (gains, _) = gains(&self.groups[*first], &blocks[*first]);
        let (_, mut rest) = self.eliminate(blocks, &gains, &residual);
        self.pattern.solve(blocks, &gains, &mut rest, control)?;
        let (mut effects, mut rest) = (Vec::new(), rest.into_iter());
        for (g, groups) in self.groups.iter().enumerate() {
            let count = if g == *first { 0 } else { groups.effects() };
            effects.push(blocks[g].times_each(rest.by_ref().take(count).collect()));
        }
        up.subtract_products(&effects.concat(), &mut residual[0]);
        effects[*first] = apply(&gains, &residual[0]);
        Ok(effects)
    }
}
