//! Merges equal rows into counts. A life test that stops at one time, or a table of inspections, then
//! costs a few rows a step however many units it had.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::data::{Censoring, Dataset, Table};
use crate::model::Model;

/// The rows by which a table's ties are judged. Smaller tables are left alone.
const PROBED: usize = 400;

/// A table with each set of equal rows in place of its first, and with weights.
fn merged(table: &Table) -> Table<'static> {
    let uppers = (0..table.columns.len()).map(|c| table.upper(c));
    let used: Vec<&[f64]> =
        table.columns.iter().map(|column| &**column).chain(uppers).filter(|x| !x.is_empty()).collect();
    let (mut firsts, mut weights, mut variances) = (Vec::new(), Vec::new(), Vec::new());
    let (mut places, mut place) = (FxHashMap::default(), 0);
    for row in 0..table.len {
        if row == 0 || !used.iter().all(|x| x[row] == x[row - 1]) {
            let key: SmallVec<[_; 4]> = used.iter().map(|x| x[row].to_bits()).collect();
            place = *places.entry(key).or_insert(firsts.len());
            if place == firsts.len() {
                firsts.push(row);
                weights.push(0.0);
                variances.push(0.0);
            }
        }
        weights[place] += table.weight(row);
        variances[place] += table.variances.get(row).unwrap_or(&1.0);
    }
    let mut merged = table.picked(firsts.into_iter());
    (merged.weights, merged.variances) = (weights.into(), variances.into());
    merged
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
            let distinct = || merged(&group.thinned(group.len / PROBED)).len;
            group.len >= PROBED && (0..kinds.len()).all(is_coarse) && distinct() < PROBED / 2
        });
        let is_tied: Vec<bool> = is_tied.collect();
        // A sum of weights of both signs would change the effective number of rows.
        if !is_tied.contains(&true) || self.weights().any(|weight| weight < 0.0) {
            return None;
        }
        let mut data = self.narrowed(&(0..layout.width).collect::<Vec<_>>(), model.modelled);
        for (group, is_tied) in data.groups.iter_mut().zip(is_tied) {
            if is_tied {
                *group = merged(group);
            } else if !layout.weighted {
                group.weigh_evenly();
            }
        }
        data.layout.weighted = true;
        Some(data)
    }
}
