//! The sparse system that is left of several groupings once the largest has been eliminated.
//!
//! The largest grouping's effects, `Z₁`, have a block-diagonal `I + Λ' Z₁' Z₁ Λ`, so they can be
//! eliminated level by level, with the gain `G = Λ (I + Λ' Z₁' Z₁ Λ)⁻¹ Λ'`. That leaves the others with
//! `A = I + Λ' (Z₂' Z₂ - Z₂' Z₁ G Z₁' Z₂) Λ`, which gets a sparse Cholesky factor.

use std::mem::{replace, take};
use std::ops::Range;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::linalg::SupernodalThreshold;
use faer::sparse::linalg::cholesky::supernodal::SupernodalLltRef;
use faer::sparse::linalg::cholesky::{
    CholeskySymbolicParams, SymbolicCholesky, SymbolicCholeskyRaw, factorize_symbolic_cholesky,
};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMat};
use faer::{Conj, MatMut, Par, Side};

use super::layout::Groups;
use super::links::Links;
use crate::error::{Error, Result};
use crate::math::dense::add_scaled;
use crate::math::linalg::Matrix;
use crate::parallel::Control;

const MAX_FACTOR_ENTRIES: usize = 1 << 27;

/// An effect's grouping, its place among the effects of its level, and how many of those follow it.
#[derive(Clone, Copy)]
pub struct Place {
    grouping: u16,
    index: u8,
    following: u8,
}

pub struct Pattern {
    /// Which grouping is the largest.
    pub first: usize,
    /// Of the other groupings' effects.
    pub places: Vec<Place>,
    /// `Z₁' Z₂` and `Z₂' Z₁`.
    pub down: Links,
    pub up: Links,
    /// Where each entry of `down` is in `up`.
    mirrors: Vec<usize>,
    /// The blocks of `A` on and above the diagonal, and `Z₂' Z₂` there.
    shape: SymbolicSparseColMat<u32>,
    squares: Vec<f64>,
    plan: SymbolicCholesky<u32>,
    /// A rough time to form and factor `A`.
    pub nanos: f64,
    /// And one to invert it and form a gradient.
    pub gradient_nanos: f64,
}

fn too_large() -> Error {
    Error::Model(format!(
        "the crossed groupings need a Cholesky factor of more than {MAX_FACTOR_ENTRIES} entries; merge or drop \
         levels of the smaller ones"
    ))
}

/// The sum of the logarithms of numbers between 1e-38 and 1e38.
pub fn sum_of_logs(values: &[f64]) -> f64 {
    let part = |values: &[f64]| values.chunks(8).map(|few| pxfm::f_log(few.iter().product())).sum::<f64>();
    values.chunks(1024).map(part).sum()
}

impl Pattern {
    /// faer's supernodal factor is the faster where there is much fill, but its last bits depend on the
    /// CPU. A `portable` one does without it.
    pub fn new(groups: &[Groups], portable: bool, control: &Control) -> Result<Self> {
        let first = (0..groups.len()).max_by_key(|&g| groups[g].effects()).unwrap_or(0);
        let (mut up, mut among, mut places, mut own) = (Links::new(), Links::new(), Vec::new(), Vec::new());
        let mut others = Vec::new();
        for (g, other) in groups.iter().enumerate().filter(|(g, _)| *g != first) {
            among.extend(other, &others);
            others.push(other);
            let q = other.width();
            let place = |k: usize| Place { grouping: g as u16, index: k as u8, following: (q - 1 - k) as u8 };
            places.extend((0..other.effects()).map(|effect| place(effect % q)));
            own.extend(other.squares.chunks(q));
            control.check()?;
        }
        up.extend(&groups[first], &others);
        let (size, (down, mirrors)) = (places.len(), up.transposed(places.len()));
        let (mut starts, mut rows, mut squares, mut work) = (vec![0], Vec::new(), Vec::new(), 0);
        let (mut seen, mut sums) = (vec![false; size], vec![0.0; size]);
        for (column, place) in places.iter().enumerate() {
            let (start, level) = (rows.len(), column - usize::from(place.index));
            let through =
                down.rows[down.range(column)].iter().map(|&effect| &up.rows[up.range(effect as usize)]);
            for reached in through.chain([&among.rows[among.range(column)]]) {
                for &row in reached.iter().take_while(|&&row| (row as usize) < level) {
                    work += 1;
                    if !replace(&mut seen[row as usize], true) {
                        rows.push(row);
                    }
                }
            }
            rows[start..].sort_unstable();
            among.range(column).for_each(|at| sums[among.rows[at] as usize] = among.values[at]);
            for &row in &rows[start..] {
                seen[row as usize] = false;
                squares.push(take(&mut sums[row as usize]));
            }
            rows.extend((level as u32..).take(own[column].len()));
            squares.extend(own[column]);
            starts.push(rows.len() as u32);
            if rows.len() > MAX_FACTOR_ENTRIES {
                return Err(too_large());
            }
            if column % 64 == 63 {
                control.check()?;
            }
        }
        let shape = SymbolicSparseColMat::new_checked(size, size, starts, None, rows);
        let threshold =
            if portable { SupernodalThreshold::FORCE_SIMPLICIAL } else { SupernodalThreshold::AUTO };
        let settings =
            CholeskySymbolicParams { supernodal_flop_ratio_threshold: threshold, ..Default::default() };
        let plan = factorize_symbolic_cholesky(shape.as_ref(), Side::Upper, Default::default(), settings);
        let plan = plan.ok().filter(|plan| plan.len_val() <= MAX_FACTOR_ENTRIES).ok_or_else(too_large)?;
        let nanos = (work + 5 * down.rows.len() + 10 * (plan.len_val() + groups[first].effects())) as f64;
        let per_column =
            plan.len_val() / if matches!(plan.raw(), SymbolicCholeskyRaw::Simplicial(_)) { 1 } else { 10 };
        let gradient_nanos = size as f64 * (per_column + up.rows.len() / 16 + 10 * size) as f64;
        Ok(Self { first, places, down, up, mirrors, shape, squares, plan, nanos, gradient_nanos })
    }

    /// Multiplies by `Λ'` a vector whose entries belong to these effects, each level's together.
    pub fn shrink(&self, blocks: &[Matrix], effect_at: impl Fn(usize) -> usize, values: &mut [f64]) {
        for at in 0..values.len() {
            let place = self.places[effect_at(at)];
            let (block, k) = (&blocks[usize::from(place.grouping)], usize::from(place.index));
            values[at] *= block.values[k * block.size + k];
            for i in 1..=usize::from(place.following) {
                values[at] += block[k + i][k] * values[at + i];
            }
        }
    }

    /// Each level of the smaller groupings, as its grouping and its effects.
    pub fn levels(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let firsts = self.places.iter().enumerate().filter(|(_, place)| place.index == 0);
        firsts.map(|(at, place)| (usize::from(place.grouping), at..at + 1 + usize::from(place.following)))
    }

    /// Multiplies by `Λ` each of the vectors that `all` holds end to end.
    pub fn expand(&self, blocks: &[Matrix], mut all: Vec<f64>) -> Vec<f64> {
        for values in all.chunks_mut(self.places.len().max(1)) {
            for at in (0..values.len()).rev() {
                let (place, mut sum) = (self.places[at], 0.0);
                let (k, row) = (
                    usize::from(place.index),
                    &blocks[usize::from(place.grouping)][usize::from(place.index)],
                );
                for j in 0..=k {
                    sum += row[j] * values[at - k + j];
                }
                values[at] = sum;
            }
        }
        all
    }

    /// The symmetric matrix with these entries in the shape of `A`.
    pub fn dense(&self, values: &[f64]) -> Matrix {
        let mut dense = Matrix::zeros(self.places.len());
        for column in 0..dense.size {
            for at in self.shape.col_range(column) {
                let row = self.shape.row_idx()[at] as usize;
                (dense[row][column], dense[column][row]) = (values[at], values[at]);
            }
        }
        dense
    }

    /// Adds a column of `Z₂' Z₁ G Z₁' Z₂` to `sums`, down to `following` rows past the diagonal.
    #[inline(always)]
    fn add_paths(&self, column: usize, following: usize, gains: &[f64], q: usize, sums: &mut [f64]) {
        const AT_ONCE: usize = 4;
        let Self { down, up, mirrors, .. } = self;
        for level in down.range(column).step_by(q) {
            let effect = down.rows[level] as usize;
            let rows = &up.rows[up.starts[effect]..=mirrors[level] + following];
            // A level's effects reach the same rows, so several share one scatter.
            for first in (0..q).step_by(AT_ONCE) {
                let count = (q - first).min(AT_ONCE);
                let (mut weights, mut entries) = ([0.0; AT_ONCE], [&up.values[..rows.len()]; AT_ONCE]);
                for i in 0..count {
                    entries[i] = &up.values[up.starts[effect + first + i]..][..rows.len()];
                    for j in 0..q {
                        weights[i] += gains[(effect + first + i) * q + j] * down.values[level + j];
                    }
                }
                for at in 0..rows.len() {
                    let mut sum = weights[0] * entries[0][at];
                    for i in 1..count {
                        sum += weights[i] * entries[i][at];
                    }
                    sums[rows[at] as usize] += sum;
                }
            }
        }
    }

    /// The entries of `Z₂' Z₂ - Z₂' Z₁ G Z₁' Z₂`, given each level's `G` of `q` rows.
    pub fn schur(&self, gains: &[f64], q: usize, control: &Control) -> Result<Vec<f64>> {
        let (shape, mut values) = (&self.shape, self.squares.clone());
        let mut sums = vec![0.0; self.places.len()];
        for (column, place) in self.places.iter().enumerate() {
            unrolled!(q = q => self.add_paths(column, usize::from(place.following), gains, q, &mut sums));
            for at in shape.col_range(column) {
                values[at] -= take(&mut sums[shape.row_idx()[at] as usize]);
            }
            if column % 256 == 255 {
                control.check()?;
            }
        }
        Ok(values)
    }

    /// The entries of `A`, from those of [`Pattern::schur`].
    fn matrix(&self, blocks: &[Matrix], mut values: Vec<f64>) -> Vec<f64> {
        let shape = &self.shape;
        for (column, place) in self.places.iter().enumerate() {
            let (block, k) = (&blocks[usize::from(place.grouping)], usize::from(place.index));
            let rows = &shape.row_idx()[shape.col_range(column)];
            // The columns of a level have the same rows, and follow each other.
            let (own, later) = values[shape.col_range(column).start..].split_at_mut(rows.len());
            own.iter_mut().for_each(|entry| *entry *= block[k][k]);
            (k + 1..block.size)
                .for_each(|i| add_scaled(own, block[i][k], &later[(i - k - 1) * rows.len()..]));
            self.shrink(blocks, |at| rows[at] as usize, own);
            own[rows.len() - block.size + k] += 1.0;
        }
        values
    }

    /// Replaces the columns of `right` by `A⁻¹` times them, and returns `log |A|`, or NaN.
    pub fn solve(&self, blocks: &[Matrix], schur: Vec<f64>, right: &mut [f64]) -> f64 {
        let (size, plan) = (self.places.len(), &self.plan);
        if size == 0 {
            return 0.0;
        }
        let values = self.matrix(blocks, schur);
        let right = MatMut::from_column_major_slice_mut(right, size, right.len() / size);
        let scratch = plan.factorize_numeric_llt_scratch::<f64>(Par::Seq, Default::default());
        let mut memory =
            MemBuffer::new(scratch.or(plan.solve_in_place_scratch::<f64>(right.ncols(), Par::Seq)));
        let (stack, mut entries) = (MemStack::new(&mut memory), vec![0.0; plan.len_val()]);
        let matrix = SparseColMatRef::new(self.shape.as_ref(), &values);
        let (exact, defaults) = (Default::default(), Default::default());
        match plan.factorize_numeric_llt(&mut entries, matrix, Side::Upper, exact, Par::Seq, stack, defaults)
        {
            Ok(factor) => factor.solve_in_place_with_conj(Conj::No, right, Par::Seq, stack),
            Err(_) => return f64::NAN,
        }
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
        2.0 * sum_of_logs(&diagonal)
    }
}
