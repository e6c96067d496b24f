//! Rows that are all observed in the same way.

use std::borrow::Cow;

use crate::expr::Rows;

/// A number for each row, or none at all where the table does without them.
pub type Values<'a> = Cow<'a, [f64]>;

#[derive(Clone, Default)]
pub struct Table<'a> {
    /// Each column's values; for a censored one, its only or its lower limits.
    pub columns: Vec<Values<'a>>,
    /// The upper limits of the columns that are known to an interval. It stops at the last of those.
    pub(super) uppers: Vec<Values<'a>>,
    /// The rows that each one stands for: its count times its event weight.
    pub weights: Values<'a>,
    /// The variance of each weight.
    pub variances: Values<'a>,
    /// The log-densities that a match must reproduce.
    pub targets: Values<'a>,
    /// A histogram's outer edges, if the last row conditions its bins on them by a negative weight.
    pub edges: Option<[f64; 2]>,
    /// The columns of other channels that hold a stand-in here.
    pub(super) foreign: Vec<usize>,
    pub len: usize,
    /// The user's number for each row; empty if they are the same.
    pub(super) origin: Cow<'a, [u32]>,
}

/// What a tape may read of a table.
#[derive(Clone, Copy)]
pub enum Field {
    Value(usize),
    Upper(usize),
    Weight,
    Variance,
    Target,
}

impl Field {
    /// Its place in the [`Table::rows`] of a table of `width` columns.
    pub fn slot(self, width: usize) -> usize {
        match self {
            Self::Value(column) => column,
            Self::Upper(column) => width + column,
            Self::Weight => 2 * width,
            Self::Variance => 2 * width + 1,
            Self::Target => 2 * width + 2,
        }
    }
}

impl<'a> Table<'a> {
    pub(super) fn empty(width: usize) -> Self {
        Self { columns: vec![Values::default(); width], ..Self::default() }
    }

    /// A table of these columns; the longest sets the rows.
    pub fn of(columns: Vec<Vec<f64>>) -> Self {
        let len = columns.iter().map(Vec::len).max().unwrap_or(0);
        Self { columns: columns.into_iter().map(Cow::Owned).collect(), len, ..Self::default() }
    }

    /// A column's upper limits, if it is known to an interval; else none.
    pub fn upper(&self, column: usize) -> &[f64] {
        self.uppers.get(column).map_or(&[], |limits| limits)
    }

    pub(super) fn upper_mut(&mut self, column: usize) -> &mut Values<'a> {
        self.uppers.resize(self.uppers.len().max(column + 1), Values::default());
        &mut self.uppers[column]
    }

    /// The rows that one stands for.
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.get(row).copied().unwrap_or(1.0)
    }

    /// Gives each row a weight of 1, to stand beside tables that have weights.
    pub fn weigh_evenly(&mut self) {
        self.weights = vec![1.0; self.len].into();
        self.variances = self.weights.clone();
    }

    /// Each [`Field`] in its slot.
    pub fn rows(&self) -> Rows<'_> {
        let (values, uppers) =
            (self.columns.iter().map(|column| &**column), (0..self.columns.len()).map(|c| self.upper(c)));
        // Without the targets, the slots of one column need no allocation.
        let targets = Some(&*self.targets).filter(|targets| !targets.is_empty());
        Rows::new(values.chain(uppers).chain([&*self.weights, &*self.variances]).chain(targets), self.len)
    }

    pub fn row_number(&self, row: usize) -> usize {
        self.origin.get(row).map_or(row, |&number| number as usize)
    }

    /// A table of some rows, which it numbers afresh.
    pub fn picked(&self, rows: impl ExactSizeIterator<Item = usize> + Clone) -> Table<'static> {
        let pick = |values: &Values| match values.is_empty() {
            true => Values::default(),
            false => rows.clone().map(|row| values[row]).collect(),
        };
        Table {
            columns: self.columns.iter().map(pick).collect(),
            uppers: self.uppers.iter().map(pick).collect(),
            weights: pick(&self.weights),
            variances: pick(&self.variances),
            targets: pick(&self.targets),
            len: rows.len(),
            ..Table::default()
        }
    }

    /// Every `step`th row.
    pub fn thinned(&self, step: usize) -> Table<'static> {
        self.picked((0..self.len).step_by(step))
    }

    /// The same rows in some of the columns.
    pub(super) fn narrowed(&self, columns: &[usize]) -> Table<'_> {
        let uppers = columns.iter().map(|&c| self.upper(c).into());
        Table {
            columns: columns.iter().map(|&c| Cow::Borrowed(&*self.columns[c])).collect(),
            uppers: if self.uppers.is_empty() { Vec::new() } else { uppers.collect() },
            weights: Cow::Borrowed(&self.weights),
            variances: Cow::Borrowed(&self.variances),
            targets: Cow::Borrowed(&self.targets),
            edges: self.edges,
            foreign: Vec::new(),
            len: self.len,
            origin: Cow::Borrowed(&self.origin),
        }
    }
}
