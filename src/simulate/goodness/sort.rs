//! Sorts each lane of a column of vectors, by Batcher's (1968) bitonic network.
//!
//! Every exchange puts the lesser value first, so rows beyond the end can count as the greatest. Three
//! layers are done at once on eight rows in registers, since stores are what takes the time.

use crate::math::simd::*;
use crate::vectorized;

#[derive(Clone, Copy)]
enum Task {
    Sort,
    /// Compares the ends inward, and then halves twice.
    Fold,
    /// Compares the halves, of the whole and then of each, for so many layers.
    Halve(u32),
}

#[derive(Default)]
pub(crate) struct Network {
    /// Each pass's task, and the sets of rows that it is done on.
    passes: Vec<(Task, Vec<[u32; 8]>)>,
    rows: usize,
}

/// Puts each pair of `values` in order.
#[inline(always)]
fn exchange<S: Simd, const N: usize>(values: &mut [V<S>; 8], pairs: [[usize; 2]; N]) {
    for &[i, j] in &pairs {
        (values[i], values[j]) = (values[i].min(values[j]), values[i].max(values[j]));
    }
}

impl Network {
    /// Plans for `rows`, which serves for fewer too.
    fn plan(&mut self, rows: usize) {
        // Eight rows `gap` apart; in a fold, the last four mirror the first within a block of eight gaps.
        let pass = |task: Task, gap: usize| {
            let firsts = (0..rows).filter(|first| first & (7 * gap) == 0);
            let row = |first: usize, k: usize| match task {
                Task::Fold if k >= 4 => (first + (7 - k) * gap) ^ (8 * gap - 1),
                _ => first + k * gap,
            };
            (task, firsts.map(|first| std::array::from_fn(|k| row(first, k) as u32)).collect())
        };
        (self.rows, self.passes) = (rows, vec![pass(Task::Sort, 1)]);
        for layers in 4..=rows.next_power_of_two().ilog2() {
            let mut left = layers - 3;
            self.passes.push(pass(Task::Fold, 1 << left));
            while left > 0 {
                let now = left.min(3);
                left -= now;
                self.passes.push(pass(Task::Halve(now), 1 << left));
            }
        }
    }

    /// No value may be NaN.
    pub fn sort(&mut self, values: &mut [Lanes]) {
        const FOURS: [[usize; 2]; 4] = [[0, 4], [1, 5], [2, 6], [3, 7]];
        const TWOS: [[usize; 2]; 4] = [[0, 2], [1, 3], [4, 6], [5, 7]];
        const ONES: [[usize; 2]; 4] = [[0, 1], [2, 3], [4, 5], [6, 7]];
        let len = values.len();
        if !(len..=len + len / 4).contains(&self.rows) {
            self.plan(if self.passes.is_empty() { len } else { len + len / 16 });
        }
        vectorized!(simd => for (task, sets) in &self.passes {
            for rows in sets {
                let mut own = [splat(simd, f64::INFINITY); 8];
                for k in 0..8 {
                    if let Some(row) = values.get(rows[k] as usize) {
                        own[k] = load(simd, row);
                    }
                }
                match *task {
                    Task::Sort => {
                        exchange(&mut own, TWOS);
                        exchange(&mut own, FOURS);
                        exchange(&mut own, ONES);
                        exchange(&mut own, [[2, 4], [3, 5], [1, 4], [3, 6], [1, 2], [3, 4], [5, 6]]);
                    }
                    Task::Fold => {
                        exchange(&mut own, [[0, 7], [1, 6], [2, 5], [3, 4]]);
                        exchange(&mut own, TWOS);
                        exchange(&mut own, ONES);
                    }
                    Task::Halve(layers) => {
                        if layers > 2 {
                            exchange(&mut own, FOURS);
                        }
                        if layers > 1 {
                            exchange(&mut own, TWOS);
                        }
                        exchange(&mut own, ONES);
                    }
                }
                for k in 0..8 {
                    if let Some(row) = values.get_mut(rows[k] as usize) {
                        own[k].store_array(row);
                    }
                }
            }
        });
    }
}
