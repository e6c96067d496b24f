//! What a fit minimises: -log L as a tape, in the coordinates in which the parameters move.

pub(crate) mod coordinates;
pub(crate) mod likelihood;
pub(crate) mod ties;
