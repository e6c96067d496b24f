//! Sorts rows and bins into tables, one for each pattern of censoring.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

use super::{Censoring, Column, Dataset, Kinds, Layout, Observations, Schema, Table};
use crate::error::Result;
use crate::refuse;

/// The most ways of censoring that the rows of one data set may show between them.
const MAX_PATTERNS: usize = 256;

impl<'a> Dataset<'a> {
    /// Borrows plain columns as they are, without reading them. Their lengths must have been checked.
    pub fn sorted(schema: &impl Schema, data: &Observations<'a>) -> Result<Self> {
        data.check_factors()?;
        let (width, len) = (data.columns.len(), data.len());
        let is_binned = data.columns.iter().any(|column| column.limits().is_none());
        let weighted = is_binned || data.counts.is_some() || data.weights.is_some();
        let mut this =
            Self { layout: Layout { groups: smallvec![], width, weighted }, groups: Vec::new(), size: 0.0 };
        let is_plain = |column: &Column| matches!(column, Column::Values(x) if !(data.drop_missing && x.iter().any(|x| x.is_nan())));
        if weighted || !data.columns.iter().all(is_plain) {
            this.sort_rows(schema, data)?;
        } else if len > 0 {
            let columns = data.columns.iter().filter_map(|column| Some(Cow::Borrowed(column.limits()?[0])));
            this.layout.groups.push(smallvec![Censoring::Exact; schema.modelled()]);
            this.groups.push(Table { columns: columns.collect(), len, ..Table::default() });
            this.size = len as f64;
        }
        for (c, column) in data.columns.iter().enumerate() {
            if let Column::Histogram { counts, edges } = column {
                this.add_histogram(schema, c, counts, edges);
            }
        }
        Ok(this)
    }

    /// The table for rows of these kinds, kept in a fixed order so that like data sets share a tape.
    pub(super) fn table(&mut self, kinds: &Kinds) -> usize {
        self.layout.groups.binary_search(kinds).unwrap_or_else(|at| {
            self.layout.groups.insert(at, kinds.clone());
            self.groups.insert(at, Table::empty(self.layout.width));
            at
        })
    }

    fn sort_rows(&mut self, schema: &impl Schema, data: &Observations) -> Result<()> {
        let len = data.len();
        if u32::try_from(len).is_err() {
            refuse!(
                Data,
                "the data has {len} rows; with censoring, counts or weights the limit is {}",
                u32::MAX
            );
        }
        let limits: SmallVec<[_; 4]> = data.columns.iter().map(|column| column.limits()).collect();
        let factors =
            |row: usize| [data.counts, data.weights].map(|values| values.map_or(1.0, |values| values[row]));
        // Each column splits the patterns found so far. Pattern 0 is that of the rows left out.
        let mut patterns: Vec<Kinds> = vec![smallvec![], smallvec![Censoring::Absent; schema.modelled()]];
        let mut pattern_of: Vec<u16> = match self.layout.weighted {
            true => {
                (0..len).map(factors).map(|[count, weight]| u16::from((count * weight).abs() > 0.0)).collect()
            }
            false => vec![1; len],
        };
        for (c, &[low, high]) in
            limits.iter().enumerate().filter_map(|(c, limits)| Some((c, limits.as_ref()?)))
        {
            // A covariate splits no pattern. As in plain data, a gap in it is named once a result is not finite.
            if c >= schema.modelled() && !data.drop_missing {
                continue;
            }
            let before = std::mem::replace(&mut patterns, vec![smallvec![]]);
            let mut next = vec![[u16::MAX; 5]; before.len()];
            next[0] = [0; 5];
            for (row, (pattern, (&low, &high))) in pattern_of.iter_mut().zip(low.iter().zip(high)).enumerate()
            {
                if low.is_nan() || high.is_nan() {
                    *pattern = if data.drop_missing { 0 } else { return Err(schema.missing(c, row)) };
                    continue;
                }
                let kind = Censoring::of(low, high);
                let found = &mut next[usize::from(*pattern)][kind as usize];
                if *found == u16::MAX {
                    let mut kinds = before[usize::from(*pattern)].clone();
                    kinds.iter_mut().skip(c).take(1).for_each(|own| *own = kind);
                    *found = patterns.len() as u16;
                    patterns.push(kinds);
                }
                *pattern = *found;
            }
            if patterns.len() > MAX_PATTERNS {
                refuse!(
                    Data,
                    "the rows are censored in too many different ways; the limit is {MAX_PATTERNS} patterns"
                );
            }
        }
        let mut origins: Vec<Vec<u32>> =
            (0..patterns.len()).map(|k| Vec::with_capacity(len.min(1024 * k))).collect();
        pattern_of.iter().zip(0..).for_each(|(&pattern, row)| origins[usize::from(pattern)].push(row));
        for (kinds, origin) in patterns.iter().zip(origins).skip(1).filter(|(_, origin)| !origin.is_empty()) {
            self.size += data
                .counts
                .map_or(origin.len() as f64, |counts| origin.iter().map(|&row| counts[row as usize]).sum());
            let table = self.table(kinds);
            self.groups[table].origin = origin.into();
        }
        // Column by column, so that each is read from memory once.
        for (c, &[low, high]) in
            limits.iter().enumerate().filter_map(|(c, limits)| Some((c, limits.as_ref()?)))
        {
            for (table, kinds) in self.groups.iter_mut().zip(&self.layout.groups) {
                let gather = |values: &[f64]| {
                    Cow::Owned(table.origin.iter().map(|&row| values[row as usize]).collect())
                };
                match kinds.get(c) {
                    Some(Censoring::Absent) => {}
                    Some(Censoring::Below) => table.columns[c] = gather(high),
                    Some(Censoring::Between) => {
                        let [low, high] = [low, high].map(gather);
                        table.columns[c] = low;
                        *table.upper_mut(c) = high;
                    }
                    _ => table.columns[c] = gather(low),
                }
            }
        }
        for table in &mut self.groups {
            if self.layout.weighted {
                let each = || table.origin.iter().map(|&row| factors(row as usize));
                table.weights = each().map(|[count, weight]| count * weight).collect();
                table.variances = each().map(|[count, weight]| count * weight * weight).collect();
            }
            table.len = table.origin.len();
        }
        Ok(())
    }

    fn add_histogram(&mut self, schema: &impl Schema, column: usize, counts: &[f64], edges: &[f64]) {
        let (bins, total) = (counts.len(), counts.iter().sum::<f64>());
        // As in NumPy, a bin holds its left edge, and the last its right edge too.
        let is_discrete = schema.is_discrete(column);
        let edge = |i: usize| if is_discrete && i < bins { edges[i].ceil() - 1.0 } else { edges[i] };
        for (bin, &count) in counts.iter().enumerate().filter(|(_, count)| **count != 0.0) {
            self.add_bin(schema, column, bin, [edge(bin), edge(bin + 1)], count);
        }
        // A row of negative weight conditions the rest on the outer edges, unless they hold everything.
        let outer = [edge(0), edge(bins)];
        if Censoring::of(outer[0], outer[1]) != Censoring::Absent
            && !schema.is_extended(column)
            && total != 0.0
        {
            self.add_bin(schema, column, bins, outer, -total).edges = Some(outer);
        }
        self.size = self.size.max(total);
    }

    /// Gives the table to which the bin was added.
    fn add_bin(
        &mut self,
        schema: &impl Schema,
        column: usize,
        bin: usize,
        [low, high]: [f64; 2],
        count: f64,
    ) -> &mut Table<'a> {
        let mut kinds: Kinds = smallvec![Censoring::Absent; schema.modelled()];
        kinds[column] = if low == high { Censoring::Between } else { Censoring::of(low, high) };
        let at = self.table(&kinds);
        let table = &mut self.groups[at];
        table.columns[column].to_mut().push(if kinds[column] == Censoring::Below { high } else { low });
        table.upper_mut(column).to_mut().push(high);
        table.weights.to_mut().push(count);
        table.variances.to_mut().push(count);
        table.origin.to_mut().push(bin as u32);
        table.len += 1;
        table
    }
}
