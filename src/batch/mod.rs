//! Many fits at once: of a user's data sets, and of simulated ones.

mod design;
mod fitter;
mod goodness;
mod many;
mod toys;

pub use design::{Design, Limits, Toy};
pub use fitter::{Recipe, Results, STATUSES};
pub use goodness::{Goodness, goodness};
pub use many::Many;
pub use toys::{Toys, refit_bias};
