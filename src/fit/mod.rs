//! Finds and verifies the maximum of a model's likelihood.
//!
//! A [`Problem`] holds the inputs, and each stage is a function of it. `maximize` runs them in order:
//! `anchored`, `exact`, then `search`, which draws on `start` and sends each start up through `local`.
//! That minimises the `objective`, with `nonsmooth` where Newton's method cannot, and asks `diagnose` what
//! it has found. `estimates` turns the [`Solution`] into what a fit reports.

mod anchored;
mod capacity;
mod diagnose;
mod diagnostics;
pub(crate) mod embedding;
mod estimates;
mod exact;
pub mod linear;
mod local;
mod maximize;
mod moments;
mod nonsmooth;
mod objective;
mod parts;
mod problem;
mod request;
mod search;
mod solution;
mod start;
mod tolerances;
mod uncertainty;

pub use anchored::moved_by;
pub use diagnostics::{Diagnostics, Method, Work};
pub use estimates::{Estimates, fit};
pub use exact::{Whole, edge_interval, edge_law, moment_intervals};
pub use moments::Moments;
pub use objective::{Coordinates, FAR, Goal, Likelihood, Output, Plan};
pub use problem::Problem;
pub use request::Request;
pub use search::LocalMaximum;
pub use solution::Solution;
pub use start::{Starter, evenly_shared, representative};
pub use tolerances::CLOSE;
pub use uncertainty::{Blocks, OfMoments, Uncertainty};
