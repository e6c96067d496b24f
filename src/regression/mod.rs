//! Linear, generalised linear and multilevel regression.

// `zip` is not always inlined, and a call in a kernel spills every vector register.
#![allow(clippy::needless_range_loop)]

mod family;
mod generalised;
mod hypothesis;
mod predict;
mod problem;
mod profile;
mod summary;
mod toys;

pub use crate::design::{Block, Design};
pub use family::Family;
pub use hypothesis::{FTest, fixed_effects_test};
pub use predict::{Band, predict, reach};
pub use problem::Problem;
pub use summary::{Summary, is_nested};
pub use toys::{Refits, Toys};
