//! Eight data sets interleaved, so that a machine runs one in each lane.

use std::ops::{Deref, DerefMut};

use smallvec::{SmallVec, smallvec};

use super::sets::Sets;
use crate::data::{Censoring, Dataset, Layout, Table};
use crate::expr::Rows;
use crate::math::simd::*;
use crate::optimize::{LaneSet, lanes_of};
use crate::vectorized;

/// Beyond this many rows, a data set fills the lanes well enough on its own.
pub const MAX_ROWS: usize = 2048;

/// Values that begin on a cache line.
#[derive(Default)]
pub(super) struct Aligned {
    room: Vec<f64>,
    first: usize,
    len: usize,
}

impl Aligned {
    /// Leaves the values unspecified.
    #[inline]
    pub fn resize(&mut self, len: usize) {
        if self.room.len() < len + LANES {
            self.room.resize(len + LANES, 0.0);
            self.first = self.room.as_ptr().align_offset(64).min(LANES);
        }
        self.len = len;
    }
}

impl Deref for Aligned {
    type Target = [f64];

    #[inline]
    fn deref(&self) -> &[f64] {
        &self.room[self.first..self.first + self.len]
    }
}

impl DerefMut for Aligned {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.room[self.first..self.first + self.len]
    }
}

/// Writes `lanes` side by side, for as many rows as `out` has.
fn interleave(lanes: &[&[f64]; LANES], out: &mut [Lanes]) {
    // Rows past a lane's end are ignored, but an ordinary value there keeps kernels on their fast paths.
    let filler = lanes.iter().find_map(|lane| lane.first()).copied().unwrap_or(0.0);
    vectorized!(simd => for (at, out) in out.chunks_mut(LANES).enumerate() {
        let mut square = [splat(simd, filler); LANES];
        for l in 0..LANES {
            let rest = lanes[l].get(at * LANES..).unwrap_or(&[]);
            if let Some(whole) = rest.first_chunk() {
                square[l] = load(simd, whole);
            } else if let Some(last) = lanes[l].last_chunk().filter(|_| !rest.is_empty()) {
                let is_wanted = Mask::from_bitmask(simd, 0xff00 >> rest.len());
                square[l] = load(simd, last).compress_merge(is_wanted, filler);
            } else {
                let mut few = [filler; LANES];
                few.iter_mut().zip(rest).for_each(|(to, from)| *to = *from);
                square[l] = load(simd, &few);
            }
        }
        // Three perfect shuffles transpose a square of eight.
        for _ in 0..3 {
            let before = square;
            for k in 0..LANES / 2 {
                (square[2 * k], square[2 * k + 1]) = before[k].interleave(before[k + LANES / 2]);
            }
        }
        for (k, row) in square.iter().enumerate() {
            if let Some(out) = out.get_mut(k) {
                row.store_array(out);
            }
        }
    });
}

/// A table of each of eight data sets.
#[derive(Default)]
pub(super) struct Interleaved {
    pub columns: Vec<Aligned>,
    counts: [usize; LANES],
}

impl Interleaved {
    /// `values` gives a column of a lane, which is empty if the table does without it.
    #[inline]
    fn interleave<'a>(
        &mut self,
        counts: [usize; LANES],
        width: usize,
        values: impl Fn(usize, usize) -> &'a [f64],
    ) {
        self.counts = counts;
        let len = self.len();
        self.columns.resize_with(width, Aligned::default);
        for (c, interleaved) in self.columns.iter_mut().enumerate() {
            let lanes = std::array::from_fn(|lane| values(c, lane));
            interleaved.resize(if lanes.iter().all(|lane| lane.is_empty()) { 0 } else { len });
            interleave(&lanes, interleaved.as_chunks_mut().0);
        }
    }

    pub fn interleave_tables(&mut self, tables: [Option<&Table>; LANES]) {
        let rows = tables.map(|table| table.map(Table::rows).unwrap_or_default());
        let width = rows.iter().map(|rows| rows.columns().len()).max().unwrap_or(0);
        self.interleave(rows.each_ref().map(Rows::len), width, |c, lane| {
            rows[lane].columns().get(c).copied().unwrap_or_default()
        });
    }

    /// The values in a column, padding included.
    pub fn len(&self) -> usize {
        LANES * self.counts.into_iter().max().unwrap_or(0)
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows::side_by_side(self.columns.iter().map(|column| &column[..]), self.counts)
    }

    /// One lane's rows among `values` that are laid out like a column.
    pub fn lane<'a>(&self, values: &'a [f64], lane: usize) -> impl Iterator<Item = f64> + use<'a> {
        values.as_chunks::<LANES>().0[..self.counts[lane]].iter().map(move |row| row[lane])
    }

    /// Sets the padding of such `values`.
    pub fn pad(&self, values: &mut [f64], with: f64) {
        for (lane, &count) in self.counts.iter().enumerate() {
            values.as_chunks_mut::<LANES>().0[count..].iter_mut().for_each(|row| row[lane] = with);
        }
    }
}

/// The small ones among some [`Sets`], as a table for each way in which their rows are observed.
pub(super) struct Bundle {
    pub layout: Layout,
    pub tables: Vec<Interleaved>,
    /// The observations that each lane stands for.
    pub sizes: Lanes,
    /// The set in each lane. A lane with no small set of its own repeats another.
    pub sources: [usize; LANES],
    /// Whether it holds the columns as they were given.
    pub is_plain: bool,
    /// The lanes that have their own set, if it holds any sets.
    held: Option<LaneSet>,
}

impl Bundle {
    pub fn new(width: usize) -> Self {
        let layout = Layout { groups: smallvec![], width, weighted: false };
        Self { layout, tables: vec![], sizes: [0.0; LANES], sources: [0; LANES], is_plain: false, held: None }
    }

    /// Makes way for other sets.
    pub fn release(&mut self) {
        self.held = None;
    }

    /// Interleaves `sets`, unless it has since its release, and gives the lanes that have their own.
    pub fn hold(&mut self, sets: &Sets) -> LaneSet {
        if let Some(held) = self.held {
            return held;
        }
        self.is_plain = sets.is_plain();
        let rows = |lane: usize| match self.is_plain {
            true => sets.values(0, lane).len(),
            false => sets.sorted(lane).map_or(0, Dataset::len),
        };
        let small =
            (0..sets.len).fold(0, |all, l| all | LaneSet::from((1..=MAX_ROWS).contains(&rows(l))) << l);
        if let Some(some) = lanes_of(small).next() {
            self.sources = std::array::from_fn(|lane| if small >> lane & 1 == 1 { lane } else { some });
            if self.is_plain { self.interleave_plain(sets) } else { self.interleave_sorted(sets) }
        }
        *self.held.insert(small)
    }

    fn interleave_plain(&mut self, sets: &Sets) {
        if !self.layout.is_plain() {
            self.layout.groups = smallvec![smallvec![Censoring::Exact; sets.model.modelled]];
        }
        let counts = std::array::from_fn(|lane| sets.values(0, self.sources[lane]).len());
        self.sizes = std::array::from_fn(|lane| counts[lane] as f64);
        self.tables.resize_with(1, Interleaved::default);
        self.tables[0].interleave(counts, self.layout.width, |c, lane| sets.values(c, self.sources[lane]));
    }

    /// The data set in each lane.
    pub fn sorted<'s, 'a>(&self, sets: &'s Sets<'a>) -> [&'s Dataset<'a>; LANES] {
        self.sources.map(|lane| sets.sorted(lane).expect("a small set is sound"))
    }

    fn interleave_sorted(&mut self, sets: &Sets) {
        let data = self.sorted(sets);
        self.layout.clone_from(&data[0].layout);
        for kinds in data[1..].iter().flat_map(|other| &other.layout.groups) {
            if let Err(at) = self.layout.groups.binary_search(kinds) {
                self.layout.groups.insert(at, kinds.clone());
            }
        }
        self.sizes = data.map(|data| data.size);
        self.tables.resize_with(self.layout.groups.len(), Interleaved::default);
        for (table, kinds) in self.tables.iter_mut().zip(&self.layout.groups) {
            table.interleave_tables(
                data.map(|data| data.layout.groups.binary_search(kinds).ok().map(|at| &data.groups[at])),
            );
        }
    }

    /// The greatest size among the first `columns` of a lane's first row.
    #[inline]
    pub fn magnitude(&self, columns: usize, lane: usize) -> f64 {
        let table = self.tables.iter().find(|table| table.counts[lane] > 0);
        let firsts =
            table.iter().flat_map(|table| &table.columns[..columns]).filter_map(|column| column.get(lane));
        firsts.fold(0.0, |most, x| x.abs().max(most))
    }

    /// The rows in a lane.
    #[inline]
    pub fn len(&self, lane: usize) -> usize {
        self.tables.iter().map(|table| table.counts[lane]).sum()
    }

    /// Every `step`th value of a lane's column `c`, in each table that has that column.
    pub fn every(&self, lane: usize, c: usize, step: usize) -> Vec<f64> {
        let mut values = Vec::with_capacity(self.len(lane) / step + self.tables.len());
        for table in self.tables.iter().filter(|table| !table.columns[c].is_empty()) {
            values.extend(table.lane(&table.columns[c], lane).step_by(step));
        }
        values
    }

    pub fn rows(&self) -> SmallVec<[Rows<'_>; 2]> {
        self.tables.iter().map(Interleaved::rows).collect()
    }
}
