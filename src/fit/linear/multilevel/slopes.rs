//! The gradient in `Λ` of a model with several groupings, in the symbols of [`pattern`](super::pattern).
//!
//! For `log |V| + Σ t' [X y]' V⁻¹ [X y] t`, a grouping's gradient is `2 Γ Λ`, where `Γ` sums its levels'
//! blocks of `Z' V⁻¹ Z - Σ e e'` and `e = Z' V⁻¹ [X y] t`. It takes the whole of `A⁻¹`, so it serves only
//! where the smaller groupings have few effects.

use super::sparse::{Solved, Sparse, apply};
use crate::math::dense::add_scaled;
use crate::math::linalg::{Matrix, dot};

/// Adds `factor x y'` to `sum`.
fn add_outer(sum: &mut Matrix, factor: f64, x: &[f64], y: &[f64]) {
    (0..sum.size).for_each(|i| add_scaled(&mut sum[i], factor * x[i], y));
}

impl Sparse<'_> {
    /// Each grouping's gradient, for these vectors `t`. `solved` must hold `A⁻¹`.
    pub fn slopes(&self, blocks: &[Matrix], solved: &Solved, weights: &[Vec<f64>]) -> Vec<Matrix> {
        let (pattern, first) = (self.pattern, self.pattern.first);
        let (size, q, squares) = (pattern.places.len(), blocks[first].size, &self.groups[first].squares);
        let (schur, inverse) = (pattern.dense(&solved.schur), &solved.columns[self.gram.size * size..]);
        // (Λ A⁻¹)', and then Λ A⁻¹ Λ'.
        let half = Matrix { size, values: pattern.expand(blocks, inverse.to_vec()) };
        let whole = Matrix { size, values: pattern.expand(blocks, half.transposed().values) };

        let mut slopes: Vec<_> = blocks.iter().map(|block| Matrix::zeros(block.size)).collect();
        for (g, level) in pattern.levels() {
            for (i, row) in level.clone().enumerate() {
                level
                    .clone()
                    .enumerate()
                    .for_each(|(j, column)| slopes[g][i][j] += dot(&schur[row], &half[column]));
            }
        }
        let mut gamma = Matrix::zeros(q);
        let (mut kept, mut through, mut spread) = (Matrix::zeros(q), Matrix::zeros(q), vec![0.0; size]);
        for (level, (squares, gains)) in squares.chunks(q * q).zip(solved.gains.chunks(q * q)).enumerate() {
            for i in 0..q {
                let range = pattern.up.range(level * q + i);
                if !range.is_empty() {
                    whole.gather_rows(
                        &pattern.up.rows[range.clone()],
                        &pattern.up.values[range],
                        &mut spread,
                    );
                }
                for j in 0..q {
                    through[i][j] = pattern.up.dot(level * q + j, &spread);
                    kept[i][j] = f64::from(i == j)
                        - (0..q).map(|k| gains[i * q + k] * squares[k * q + j]).sum::<f64>();
                }
            }
            // With N = I - G Z₁' Z₁, the level's block of Z' V⁻¹ Z is (Z₁' Z₁ - N' through) N.
            for (i, k) in (0..q).flat_map(|i| (0..q).map(move |k| (i, k))) {
                let entry = squares[i * q + k] - (0..q).map(|j| kept[j][i] * through[j][k]).sum::<f64>();
                add_scaled(&mut gamma[i], entry, &kept[k]);
            }
        }
        for weights in weights {
            let ([mut own, mut rest], standard) = self.combine(solved, weights);
            let effects = pattern.expand(blocks, standard.clone());
            pattern.up.subtract_products(&effects, &mut own);
            let gained = apply(&solved.gains, &own);
            add_scaled(&mut own, -1.0, &apply(squares, &gained));
            own.chunks(q).for_each(|e| add_outer(&mut gamma, -1.0, e, e));
            add_scaled(&mut rest, -1.0, &schur.apply(&effects));
            pattern.levels().for_each(|(g, level)| {
                add_outer(&mut slopes[g], -1.0, &rest[level.clone()], &standard[level])
            });
        }
        slopes[first] = gamma.times(&blocks[first]);
        slopes.iter_mut().flat_map(|slope| &mut slope.values).for_each(|entry| *entry *= 2.0);
        slopes
    }
}
