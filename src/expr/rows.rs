//! A table as a machine reads it.

use smallvec::SmallVec;

use crate::math::simd::{LANES, Lanes};

/// Values in a block. Twenty registers of this size fit the first-level cache.
pub const BLOCK: usize = 256;

#[derive(Clone, Default)]
pub struct Rows<'a> {
    pub(super) columns: SmallVec<[&'a [f64]; 4]>,
    /// Values in each column.
    pub(super) len: usize,
    /// Side by side: the rows of the data set in each lane.
    pub(super) lanes: Option<Lanes>,
}

impl<'a> Rows<'a> {
    /// One data set. Columns that the tape does not read may be empty.
    pub fn new(columns: impl IntoIterator<Item = &'a [f64]>, len: usize) -> Self {
        Self { columns: columns.into_iter().collect(), len, lanes: None }
    }

    /// Eight data sets, interleaved. Lane `l` has `counts[l]` rows; what follows them is ignored.
    pub fn side_by_side(columns: impl IntoIterator<Item = &'a [f64]>, counts: [usize; LANES]) -> Self {
        let len = LANES * counts.into_iter().max().unwrap_or(0);
        Self { lanes: Some(counts.map(|count| count as f64)), ..Self::new(columns, len) }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn columns(&self) -> &[&'a [f64]] {
        &self.columns
    }

    /// For each lane, the vectors in which it holds a row.
    #[inline]
    pub(super) fn depths(&self) -> Lanes {
        self.lanes
            .unwrap_or_else(|| std::array::from_fn(|lane| ((self.len + LANES - 1 - lane) / LANES) as f64))
    }
}
