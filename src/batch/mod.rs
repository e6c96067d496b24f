//! Many fits at once: of a user's data sets, and of simulated ones.

mod censoring;
mod checks;
mod counted;
mod dependence;
mod design;
mod draw;
mod fitter;
mod goodness;
pub mod groups;
mod hints;
mod many;
mod network;
mod recipe;
mod scores;
mod sets;
mod stretches;
mod tally;
mod toys;
mod uniformity;
mod woven;

pub use design::{Design, Limits};
pub use goodness::{Goodness, Test, goodness};
pub use many::Many;
pub use recipe::{Recipe, Results, STATUSES};
pub use toys::{Toys, refit_bias};
