//! Several groupings, nested or crossed: a sparse Cholesky factor of `A = I + Λ' Z' Z Λ`.
//!
//! Then `|V| = |A|`, and `[X y]' V⁻¹ [X y] = [X y]' [X y] - B' A⁻¹ B` with `B = Λ' Z' [X y]`. The
//! effects are numbered grouping by grouping, and within one level by level.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::linalg::SupernodalThreshold;
use faer::sparse::linalg::cholesky::supernodal::SupernodalLltRef;
use faer::sparse::linalg::cholesky::{
    CholeskySymbolicParams, SymbolicCholesky, SymbolicCholeskyRaw, factorize_symbolic_cholesky,
};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMat};
use faer::{Conj, MatMut, Par, Side};

use super::layout::Groups;
use crate::error::{Error, Result};
use crate::parallel::Control;
use crate::refuse;
use crate::regression::dense::{Square, add_scaled, dot};
use crate::regression::design::Design;

const MAX_FACTOR_ENTRIES: usize = 1 << 27;

/// The upper blocks of `Z' Z`, and the plan of the factor.
pub struct Pattern {
    shape: SymbolicSparseColMat<u32>,
    values: Vec<f64>,
    /// Each effect's grouping, and its place among the effects of its level.
    places: Vec<[u32; 2]>,
    symbolic: SymbolicCholesky<u32>,
}

/// The rows of each level: those of level `l` are `rows[starts[l]..starts[l + 1]]`.
fn rows_by_level(groups: &Groups) -> (Vec<usize>, Vec<u32>) {
    let mut starts = vec![0; groups.levels + 2];
    groups.codes.iter().for_each(|&code| starts[code as usize + 2] += 1);
    (2..starts.len()).for_each(|l| starts[l] += starts[l - 1]);
    let mut rows = vec![0; groups.codes.len()];
    for (row, &code) in groups.codes.iter().enumerate() {
        rows[starts[code as usize + 1]] = row as u32;
        starts[code as usize + 1] += 1;
    }
    (starts, rows)
}

fn too_large() -> Error {
    Error::Model(format!(
        "the crossed groupings need a Cholesky factor of more than {MAX_FACTOR_ENTRIES} entries; merge or drop \
         levels of the smaller ones"
    ))
}

impl Pattern {
    /// faer's supernodal factor is the faster where there is much fill, but its last bits depend on the
    /// CPU. A `portable` one does without it.
    pub fn new(groups: &[Groups], portable: bool, control: &Control) -> Result<Self> {
        let (mut places, mut firsts) = (Vec::new(), Vec::new());
        let (mut ends, mut rows, mut values) = (vec![0], Vec::new(), Vec::new());
        for (g, own) in groups.iter().enumerate() {
            let (q, first) = (own.width(), places.len());
            let (starts, members) =
                if g > 0 { rows_by_level(own) } else { (vec![0; own.levels + 1], Vec::new()) };
            let (mut sums, mut seen, mut met) = (vec![0.0; first * q], vec![false; first], Vec::new());
            for level in 0..own.levels {
                for (other, &start) in groups.iter().zip(&firsts) {
                    for (i, column) in other.columns.iter().enumerate() {
                        for row in members[starts[level]..starts[level + 1]].iter().map(|&row| row as usize) {
                            let effect: usize = start + other.codes[row] as usize * other.width() + i;
                            if !std::mem::replace(&mut seen[effect], true) {
                                met.push(effect as u32);
                            }
                            (0..q).for_each(|k| sums[effect * q + k] += column[row] * own.columns[k][row]);
                        }
                    }
                }
                met.sort_unstable();
                for k in 0..q {
                    rows.extend(met.iter().copied().chain((0..q).map(|i| (first + level * q + i) as u32)));
                    values
                        .extend(met.iter().map(|&effect| std::mem::take(&mut sums[effect as usize * q + k])));
                    values.extend(&own.squares[(level * q + k) * q..][..q]);
                    ends.push(rows.len() as u32);
                    places.push([g as u32, k as u32]);
                }
                met.drain(..).for_each(|effect| seen[effect as usize] = false);
                if rows.len() > MAX_FACTOR_ENTRIES {
                    return Err(too_large());
                }
            }
            firsts.push(first);
            control.check()?;
        }
        let shape = SymbolicSparseColMat::new_checked(places.len(), places.len(), ends, None, rows);
        let threshold =
            if portable { SupernodalThreshold::FORCE_SIMPLICIAL } else { SupernodalThreshold::AUTO };
        let settings =
            CholeskySymbolicParams { supernodal_flop_ratio_threshold: threshold, ..Default::default() };
        let symbolic = factorize_symbolic_cholesky(shape.as_ref(), Side::Upper, Default::default(), settings);
        let symbolic =
            symbolic.ok().filter(|plan| plan.len_val() <= MAX_FACTOR_ENTRIES).ok_or_else(too_large)?;
        Ok(Self { shape, values, places, symbolic })
    }

    /// Multiplies by `Λ'` a vector whose entries belong to these effects, each level's together.
    fn shrink(&self, blocks: &[Square], effects: impl Iterator<Item = usize>, values: &mut [f64]) {
        for (at, effect) in effects.enumerate() {
            let [g, k] = self.places[effect].map(|index| index as usize);
            let block = &blocks[g];
            values[at] = (k..block.size).map(|i| block[i][k] * values[at + i - k]).sum();
        }
    }

    fn matrix(&self, blocks: &[Square]) -> Vec<f64> {
        let mut values = vec![0.0; self.values.len()];
        for (effect, place) in self.places.iter().enumerate() {
            let (block, k) = (&blocks[place[0] as usize], place[1] as usize);
            let (range, rows) = (self.shape.col_range(effect), self.shape.row_idx());
            let column = &mut values[range.clone()];
            for i in k..block.size {
                add_scaled(column, block[i][k], &self.values[self.shape.col_range(effect + i - k)]);
            }
            self.shrink(blocks, rows[range].iter().map(|&row| row as usize), column);
            column[column.len() - block.size + k] += 1.0;
        }
        values
    }

    /// Replaces the columns of `right` by `A⁻¹` times them, and returns `log |A|`, or NaN.
    fn solve(&self, blocks: &[Square], right: &mut [f64]) -> f64 {
        let (size, plan) = (self.places.len(), &self.symbolic);
        let right = MatMut::from_column_major_slice_mut(right, size, right.len() / size);
        let scratch = plan.factorize_numeric_llt_scratch::<f64>(Par::Seq, Default::default());
        let mut memory =
            MemBuffer::new(scratch.or(plan.solve_in_place_scratch::<f64>(right.ncols(), Par::Seq)));
        let (stack, values, mut entries) =
            (MemStack::new(&mut memory), self.matrix(blocks), vec![0.0; plan.len_val()]);
        let matrix = SparseColMatRef::new(self.shape.as_ref(), &values);
        let (exact, defaults) = (Default::default(), Default::default());
        let Ok(factor) =
            plan.factorize_numeric_llt(&mut entries, matrix, Side::Upper, exact, Par::Seq, stack, defaults)
        else {
            return f64::NAN;
        };
        factor.solve_in_place_with_conj(Conj::No, right, Par::Seq, stack);
        let diagonal: Vec<f64> = match plan.raw() {
            SymbolicCholeskyRaw::Simplicial(plan) => {
                plan.col_ptr()[..size].iter().map(|&at| entries[at as usize]).collect()
            }
            SymbolicCholeskyRaw::Supernodal(plan) => {
                let nodes = (0..plan.n_supernodes())
                    .map(|s| SupernodalLltRef::new(plan, &entries).supernode(s).val());
                nodes.flat_map(|node| (0..node.ncols()).map(move |j| node[(j, j)])).collect()
            }
        };
        let log_of =
            |entries: &[f64]| entries.chunks(8).map(|eight| pxfm::f_log(eight.iter().product())).sum::<f64>();
        2.0 * diagonal.chunks(512).map(log_of).sum::<f64>()
    }
}

pub struct Sparse<'a> {
    pattern: &'a Pattern,
    /// `Z' [X y]`, column by column.
    products: Vec<f64>,
    /// The cross-products of `[X y]`.
    pub gram: Square,
}

impl<'a> Sparse<'a> {
    pub fn new(
        pattern: &'a Pattern,
        groups: &[Groups],
        design: &Design,
        y: &[f64],
        gram: Square,
        control: &Control,
    ) -> Result<Self> {
        let by_effect = groups
            .iter()
            .map(|groups| groups.products(design, y, control))
            .collect::<Result<Vec<_>>>()?
            .concat();
        let products =
            (0..gram.size).flat_map(|j| by_effect.iter().skip(j).step_by(gram.size)).copied().collect();
        Ok(Self { pattern, products, gram })
    }

    pub fn nanos(&self) -> f64 {
        (self.pattern.symbolic.len_val() * (10 + self.gram.size)) as f64
    }

    /// `B`, column by column.
    fn right(&self, blocks: &[Square]) -> Vec<f64> {
        let (size, mut right) = (self.pattern.places.len(), self.products.clone());
        right.chunks_mut(size).for_each(|column| self.pattern.shrink(blocks, 0..size, column));
        right
    }

    /// `log |V|` and `[X y]' V⁻¹ [X y]`.
    pub fn reduce(&self, blocks: &[Square], control: &Control) -> Result<(f64, Square)> {
        control.check()?;
        let (size, right) = (self.pattern.places.len(), self.right(blocks));
        let mut solved = right.clone();
        let log_determinant = self.pattern.solve(blocks, &mut solved);
        let taken = |i: usize, j: usize| dot(&right[i * size..][..size], &solved[j * size..]);
        Ok((log_determinant, Square::from_fn(self.gram.size, |i, j| self.gram[i][j] - taken(i, j))))
    }

    /// `Λ⁻¹ b` at the effects' conditional mean, for each grouping, given the residual `[X y] weights`.
    pub fn standard_effects(&self, blocks: &[Square], weights: &[f64]) -> Result<Vec<Vec<f64>>> {
        let places = &self.pattern.places;
        let mut effects = vec![0.0; places.len()];
        self.right(blocks)
            .chunks(places.len())
            .zip(weights)
            .for_each(|(column, &w)| add_scaled(&mut effects, w, column));
        if self.pattern.solve(blocks, &mut effects).is_nan() {
            refuse!(Fit(NoConvergence), "the group effects could not be solved for");
        }
        let mut rest = effects.into_iter();
        Ok(places.chunk_by(|a, b| a[0] == b[0]).map(|own| rest.by_ref().take(own.len()).collect()).collect())
    }
}
