//! Data as the user gave them (`Observations`), and sorted into tables whose rows are all observed in the
//! same way (`Dataset`). Nothing here knows a model: a `Schema` says what one needs of its columns.

mod channels;
mod dataset;
mod fingerprint;
mod layout;
mod levels;
mod observations;
mod sort;
mod table;

pub use channels::Channel;
pub use dataset::Dataset;
pub use layout::{Censoring, Kinds, Layout};
pub use levels::Level;
pub use observations::{Column, Observations};
pub use table::{Field, Table};

use crate::error::Error;

/// What sorting must know of the columns.
pub trait Schema {
    /// The columns that have a distribution. They come first, and the rest are covariates.
    fn modelled(&self) -> usize;

    /// How messages speak of a column.
    fn label(&self, column: usize) -> String;

    fn is_discrete(&self, column: usize) -> bool;

    /// Whether the number of a column's rows is itself an observation, so that a histogram of it is not
    /// conditioned on its outer edges.
    fn is_extended(&self, column: usize) -> bool;

    /// The refusal of a missing value.
    fn missing(&self, column: usize, row: usize) -> Error {
        Error::Data(format!(
            "{} has a missing value at row {row}; remove it, or pass missing=\"drop\" to a fit",
            self.label(column)
        ))
    }
}
