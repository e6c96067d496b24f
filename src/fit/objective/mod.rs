//! What a fit minimises: -log L as a tape, in the coordinates in which the parameters move.

mod coordinates;
mod likelihood;
mod ties;

pub use coordinates::{Coordinates, FAR};
pub use likelihood::{Goal, Likelihood, Output, Plan};
