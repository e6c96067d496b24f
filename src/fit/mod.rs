//! Finds and verifies the maximum of a model's likelihood.

mod apart;
mod climb;
mod coordinates;
mod corners;
mod curves;
mod em;
mod estimates;
mod exact;
mod explore;
mod guesses;
mod kinks;
mod likelihood;
mod limits;
mod maximize;
mod memberships;
mod misfit;
mod neighbours;
mod partition;
mod rivals;
mod scout;
mod search;
mod shape;
mod start;
mod ties;

pub use coordinates::{Coordinates, FAR};
pub use estimates::{Estimates, fit};
pub use exact::edge_law;
pub use likelihood::{Goal, Likelihood, Output, Plan};
pub use maximize::{Problem, Request, Solution};
pub use partition::evenly_shared;
pub use start::{Starter, representative};
