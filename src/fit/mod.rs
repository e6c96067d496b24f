//! Finds and verifies the maximum of a model's likelihood.

mod anchored;
mod diagnose;
pub(crate) mod embedding;
mod estimates;
mod exact;
pub mod linear;
mod local;
mod maximize;
mod nonsmooth;
mod objective;
mod parts;
mod search;
mod start;

pub use anchored::moved_by;
pub use estimates::{Estimates, fit};
pub use exact::edge_law;
pub use maximize::{Problem, Request, Solution};
pub use objective::coordinates::{Coordinates, FAR};
pub use objective::likelihood::{Goal, Likelihood, Output, Plan};
pub use search::maxima::{CLOSE, LocalMaximum};
pub use search::mixture::partition::evenly_shared;
pub use start::{Starter, representative};
