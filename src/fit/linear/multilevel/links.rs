//! The cross-products of different groupings' effects. Effects are numbered grouping by grouping, and
//! within one level by level.

use std::mem::{replace, take};
use std::ops::Range;

use super::layout::Groups;

/// A sparse matrix by columns. The effects of a level are present together, and rows ascend.
pub struct Links {
    pub starts: Vec<usize>,
    pub rows: Vec<u32>,
    pub values: Vec<f64>,
}

/// The rows of each level: those of level `l` are `rows[starts[l]..starts[l + 1]]`.
fn rows_by_level(groups: &Groups) -> (Vec<usize>, Vec<usize>) {
    let mut starts = vec![0; groups.levels + 2];
    groups.codes.iter().for_each(|&code| starts[code as usize + 2] += 1);
    (2..starts.len()).for_each(|l| starts[l] += starts[l - 1]);
    let mut rows = vec![0; groups.codes.len()];
    for (row, &code) in groups.codes.iter().enumerate() {
        rows[starts[code as usize + 1]] = row;
        starts[code as usize + 1] += 1;
    }
    (starts, rows)
}

impl Links {
    pub fn new() -> Self {
        Self { starts: vec![0], rows: Vec::new(), values: Vec::new() }
    }

    #[inline(always)]
    pub fn range(&self, column: usize) -> Range<usize> {
        self.starts[column]..self.starts[column + 1]
    }

    /// Appends a column for each of `own`'s effects, whose rows are the effects of `others`.
    pub fn extend(&mut self, own: &Groups, others: &[&Groups]) {
        let (q, size) = (own.width(), others.iter().map(|other| other.effects()).sum());
        if others.is_empty() {
            return self.starts.resize(self.starts.len() + own.effects(), self.rows.len());
        }
        let (starts, members) = rows_by_level(own);
        let (mut sums, mut seen, mut met) = (vec![0.0; size * q], vec![false; size], Vec::new());
        for level in 0..own.levels {
            let mut first = 0;
            for other in others {
                for (i, column) in other.columns.iter().enumerate() {
                    for &row in &members[starts[level]..starts[level + 1]] {
                        let effect = first + other.codes[row] as usize * other.width() + i;
                        if !replace(&mut seen[effect], true) {
                            met.push(effect as u32);
                        }
                        for k in 0..q {
                            sums[effect * q + k] += column[row] * own.columns[k][row];
                        }
                    }
                }
                first += other.effects();
            }
            met.sort_unstable();
            for k in 0..q {
                self.rows.extend(&met);
                self.values.extend(met.iter().map(|&effect| take(&mut sums[effect as usize * q + k])));
                self.starts.push(self.rows.len());
            }
            met.drain(..).for_each(|effect| seen[effect as usize] = false);
        }
    }

    /// The matrix with `size` rows, transposed, and where each of its entries came from.
    pub fn transposed(&self, size: usize) -> (Self, Vec<usize>) {
        let mut starts = vec![0; size + 2];
        self.rows.iter().for_each(|&row| starts[row as usize + 2] += 1);
        (2..starts.len()).for_each(|i| starts[i] += starts[i - 1]);
        let (mut rows, mut sources) = (vec![0; self.rows.len()], vec![0; self.rows.len()]);
        for column in 0..self.starts.len() - 1 {
            for entry in self.range(column) {
                let at = &mut starts[self.rows[entry] as usize + 1];
                (rows[*at], sources[*at]) = (column as u32, entry);
                *at += 1;
            }
        }
        starts.pop();
        (Self { starts, rows, values: sources.iter().map(|&at| self.values[at]).collect() }, sources)
    }

    #[inline(always)]
    pub fn dot(&self, column: usize, x: &[f64]) -> f64 {
        let mut sum = 0.0;
        for at in self.range(column) {
            sum += self.values[at] * x[self.rows[at] as usize];
        }
        sum
    }

    /// Takes the product of each column with `x` from its entry of `out`.
    pub fn subtract_products(&self, x: &[f64], out: &mut [f64]) {
        (0..out.len()).for_each(|column| out[column] -= self.dot(column, x));
    }
}
