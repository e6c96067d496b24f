//! A data set, as one table for each way in which its rows are observed.

use smallvec::SmallVec;

use super::{Censoring, Layout, Table};
use crate::expr::Rows;

#[derive(Clone)]
pub struct Dataset<'a> {
    pub layout: Layout,
    pub groups: Vec<Table<'a>>,
    /// The observations that it stands for: rows, or their counts.
    pub size: f64,
}

impl Dataset<'_> {
    /// The same rows in some of the columns, of which the first are `modelled`.
    pub fn narrowed(&self, columns: &[usize], modelled: usize) -> Dataset<'_> {
        let kinds =
            self.layout.groups.iter().map(|kinds| columns[..modelled].iter().map(|&c| kinds[c]).collect());
        let layout = Layout { groups: kinds.collect(), width: columns.len(), weighted: self.layout.weighted };
        Dataset {
            layout,
            groups: self.groups.iter().map(|table| table.narrowed(columns)).collect(),
            size: self.size,
        }
    }

    /// The tables whose rows say something of a column.
    pub fn having(&self, column: usize) -> impl Iterator<Item = &Table<'_>> {
        let tables = self.groups.iter().zip(&self.layout.groups);
        tables
            .filter(move |(_, kinds)| kinds.get(column) != Some(&Censoring::Absent))
            .map(|(table, _)| table as &Table)
    }

    /// The outer edges on which a column's bins are conditioned, if they are.
    pub fn edges(&self, column: usize) -> Option<[f64; 2]> {
        self.having(column).find_map(|table| table.edges)
    }

    /// The weights of all the tables' rows, or none if it is not weighted.
    pub fn weights(&self) -> impl Iterator<Item = f64> {
        self.groups.iter().flat_map(|table| table.weights.iter().copied())
    }

    pub fn tables(&self) -> SmallVec<[Rows<'_>; 1]> {
        self.groups.iter().map(Table::rows).collect()
    }

    pub fn len(&self) -> usize {
        self.groups.iter().map(|table| table.len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }
}
