//! Many fits at once: of a user's data sets, and of simulated ones.

mod fitter;
mod goodness;
pub mod groups;
mod interleaved;
mod many;
mod sets;
mod spec;
mod status;
mod tally;
mod toys;

pub use goodness::{Goodness, Test, goodness};
pub use interleaved::MAX_ROWS as MAX_LANE_ROWS;
pub use many::Many;
pub use spec::{FitSpec, Results};
pub use status::Status;
pub use toys::likelihood::{Moved, Simulation, ToyLikelihood, ToySource};
pub use toys::spec::{Limits, ToySpec};
pub use toys::{Toys, refit_bias};
