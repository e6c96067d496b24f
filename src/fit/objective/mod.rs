//! What a fit minimises: -log L as a tape, in the coordinates in which the parameters move.

mod coordinates;
mod designs;
mod likelihood;
mod rebase;
mod row_tapes;
mod ties;
mod wide;

pub use coordinates::{Coordinates, FAR};
pub use designs::{Designed, design_of};
pub use likelihood::{Goal, Likelihood, MAX_ENTANGLED, Output, Plan, wide_predictors};
