//! The parts of a simultaneous fit, each of which has columns and rows of its own.
//!
//! They make one data set. A part's tables have the other parts' columns absent, so these add nothing to its rows.

use smallvec::smallvec;

use super::{Censoring, Dataset, Kinds, Layout, Observations, Schema, Table};
use crate::error::{Error, Result};
use crate::refuse;

/// One part. Users know it by that word, which in the code is a branch of a model.
#[derive(Clone)]
pub struct Channel {
    pub name: String,
    /// Its modelled columns and then its covariates, by their places in the whole.
    pub columns: Vec<usize>,
    pub modelled: usize,
}

/// A schema, as one of its channels sees it.
struct Within<'a, S>(&'a S, &'a Channel);

impl<S: Schema> Schema for Within<'_, S> {
    fn modelled(&self) -> usize {
        self.1.modelled
    }

    fn label(&self, column: usize) -> String {
        self.0.label(self.1.columns[column])
    }

    fn is_discrete(&self, column: usize) -> bool {
        self.0.is_discrete(self.1.columns[column])
    }

    fn is_extended(&self, column: usize) -> bool {
        self.0.is_extended(self.1.columns[column])
    }
}

impl Channel {
    /// Says in which part a fault in the data lies.
    fn blame(&self, error: Error) -> Error {
        match error {
            Error::Data(text) if !text.contains(&format!("'{}", self.name)) => {
                Error::Data(format!("in part '{}', {text}", self.name))
            }
            other => other,
        }
    }
}

impl<'a> Observations<'a> {
    /// Those of each channel. Counts and weights run through the channels in turn, but for those with a histogram.
    pub fn split(&self, channels: &[Channel]) -> Vec<Self> {
        let mut factors = [self.counts, self.weights];
        let own = |channel: &Channel| {
            let columns = channel.columns.iter().map(|&c| self.columns[c]).collect();
            let mut own = Self { columns, drop_missing: self.drop_missing, ..Self::default() };
            if own.columns.iter().all(|column| column.limits().is_some()) {
                let len = own.len();
                let take = |rest: &mut &'a [f64]| rest.split_off(..len).unwrap_or_default();
                [own.counts, own.weights] = factors.each_mut().map(|rest| rest.as_mut().map(take));
            }
            own
        };
        channels.iter().map(own).collect()
    }

    /// [`Observations::check_lengths`] within each channel.
    pub fn check_channels(&self, schema: &impl Schema, channels: &[Channel]) -> Result<()> {
        let mut each = self.split(channels).into_iter().zip(channels);
        each.try_for_each(|(own, channel)| {
            own.check_lengths(&Within(schema, channel)).map_err(|e| channel.blame(e))
        })
    }

    /// Sorts each channel's rows.
    pub fn sorted_apart(&self, schema: &impl Schema, channels: &[Channel]) -> Result<Vec<Dataset<'a>>> {
        let sort = |(own, channel): (Self, &Channel)| {
            let schema = Within(schema, channel);
            let sorted = Dataset::sorted(&schema, &own).map_err(|error| channel.blame(error))?;
            if sorted.is_empty() && !(0..channel.modelled).any(|c| schema.is_extended(c)) {
                refuse!(Data, "part '{}' is empty: it has no rows", channel.name);
            }
            Ok(sorted)
        };
        self.split(channels).into_iter().zip(channels).map(sort).collect()
    }
}

impl<'a> Dataset<'a> {
    /// The data sets of all the `channels` as one.
    ///
    /// A model's arguments are checked in every table. So the columns that they read, which are `used`, get a
    /// value from their own channel in the tables of the others.
    pub fn joined(channels: &[Channel], parts: Vec<Self>, used: &[usize]) -> Self {
        let width = channels.iter().map(|channel| channel.columns.len()).sum();
        let modelled = channels.iter().map(|channel| channel.modelled).sum();
        let mut stand_ins = vec![1.0; width];
        for (channel, table) in
            channels.iter().zip(&parts).filter_map(|(own, part)| Some((own, part.groups.first()?)))
        {
            for (&c, values) in channel.columns.iter().zip(&table.columns) {
                stand_ins[c] = values.first().copied().unwrap_or(1.0);
            }
        }
        let weighted = parts.iter().any(|part| part.layout.weighted);
        let size = parts.iter().map(|part| part.size).sum();
        let mut whole =
            Self { layout: Layout { groups: smallvec![], width, weighted }, groups: Vec::new(), size };
        for (channel, part) in channels.iter().zip(parts) {
            for (table, own_kinds) in part.groups.into_iter().zip(part.layout.groups) {
                let mut kinds: Kinds = smallvec![Censoring::Absent; modelled];
                channel.columns.iter().zip(own_kinds).for_each(|(&c, kind)| kinds[c] = kind);
                let mut table = table.widened(&channel.columns, width);
                table.foreign = used.iter().copied().filter(|c| !channel.columns.contains(c)).collect();
                table.foreign.iter().for_each(|&c| table.columns[c] = vec![stand_ins[c]; table.len].into());
                if weighted && !part.layout.weighted {
                    table.weigh_evenly();
                }
                let at = whole.table(&kinds);
                whole.groups[at] = table;
            }
        }
        whole
    }
}

impl Dataset<'_> {
    /// The rows or counts in which a column is observed.
    pub fn size_of(&self, column: usize) -> f64 {
        let size = |table: &Table| {
            (0..table.len - usize::from(table.edges.is_some())).map(|row| table.weight(row)).sum::<f64>()
        };
        self.having(column).map(size).sum()
    }

    /// The numbers of a channel's tables.
    pub fn tables_of(&self, channel: &Channel) -> impl Iterator<Item = usize> {
        let modelled = &channel.columns[..channel.modelled];
        (0..self.groups.len())
            .filter(move |&at| modelled.iter().any(|&c| self.layout.groups[at][c] != Censoring::Absent))
    }

    /// One channel's data, in its own columns.
    pub fn of_channel(&self, channel: &Channel) -> Dataset<'_> {
        let Dataset { mut layout, groups, .. } = self.narrowed(&channel.columns, channel.modelled);
        let own = self.tables_of(channel).map(|at| (layout.groups[at].clone(), groups[at].clone()));
        let (kinds, groups) = own.unzip();
        layout.groups = kinds;
        Dataset { layout, groups, size: self.size_of(channel.columns[0]) }
    }
}

impl Table<'_> {
    /// The same, with its columns at these `places` among `width`.
    fn widened(mut self, places: &[usize], width: usize) -> Self {
        let (columns, uppers) = (std::mem::take(&mut self.columns), std::mem::take(&mut self.uppers));
        self.columns.resize(width, Default::default());
        places.iter().zip(columns).for_each(|(&c, values)| self.columns[c] = values);
        places.iter().zip(uppers).for_each(|(&c, limits)| *self.upper_mut(c) = limits);
        self
    }
}
