//! Merges equal rows into counts. A life test that stops at one time, or a table of inspections, then
//! costs a few rows a step however many units it had.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::model::{Censoring, Dataset, Layout, Model, Table};

/// The rows by which a table's ties are judged. Smaller tables are left alone.
const PROBED: usize = 400;

/// A table with each set of equal rows in place of its first, in a layout with weights.
fn merged(group: &Table, layout: &Layout) -> Table<'static> {
    let used: Vec<usize> = (0..layout.weight_column()).filter(|&c| !group.columns[c].is_empty()).collect();
    let (mut columns, mut places) = (vec![Vec::new(); group.columns.len()], FxHashMap::default());
    let mut place = 0;
    for row in 0..group.len {
        let cells = || used.iter().map(|&c| group.columns[c][row]);
        if row == 0 || !used.iter().all(|&c| group.columns[c][row] == group.columns[c][row - 1]) {
            let (key, count) = (cells().map(f64::to_bits).collect::<SmallVec<[_; 4]>>(), places.len());
            place = *places.entry(key).or_insert(count);
            if place == count {
                used.iter().zip(cells()).for_each(|(&c, x)| columns[c].push(x));
                columns[layout.weight_column()..].iter_mut().for_each(|sums| sums.push(0.0));
            }
        }
        for c in [layout.weight_column(), layout.extra_column()] {
            columns[c][place] += group.columns[c].get(row).unwrap_or(&1.0);
        }
    }
    Table::of(columns)
}

impl Dataset<'_> {
    /// The same likelihood in fewer rows, if many censored values or counts are tied. It has lost the
    /// user's row numbers.
    pub fn tied(&self, model: &Model) -> Option<Dataset<'_>> {
        let (layout, tables) = (&self.layout, self.groups.iter().zip(&self.layout.groups));
        if layout.is_plain() || self.len() < PROBED {
            return None;
        }
        let is_tied = tables.map(|(group, kinds)| {
            let is_coarse = |c: usize| kinds[c] != Censoring::Exact || model.is_discrete(c);
            let distinct = || merged(&group.thinned(group.len / PROBED), layout).len;
            group.len >= PROBED && (0..kinds.len()).all(is_coarse) && distinct() < PROBED / 2
        });
        let is_tied: Vec<bool> = is_tied.collect();
        // A sum of weights of both signs would change the effective number of rows.
        let mut weights = self.groups.iter().flat_map(|group| group.columns[layout.weight_column()].iter());
        if !is_tied.contains(&true) || weights.any(|&weight| weight < 0.0) {
            return None;
        }
        let mut data = self.narrowed(&(0..layout.width).collect::<Vec<_>>(), model.modelled);
        for (group, is_tied) in data.groups.iter_mut().zip(is_tied) {
            if is_tied {
                *group = merged(group, layout);
            } else if !layout.weighted {
                group.columns[layout.weight_column()..].fill(vec![1.0; group.len].into());
            }
        }
        data.layout.weighted = true;
        Some(data)
    }
}
