//! Linear, generalised linear and multilevel regression.

// `zip` is not always inlined, and a call in a kernel spills every vector register.
#![allow(clippy::needless_range_loop)]

mod family;
mod fitted;
mod generalised;
mod hypothesis;
mod lanes;
mod nesting;
mod pair;
mod predict;
mod problem;
mod summary;
mod toys;

pub use crate::design::{Block, Design};
pub use family::Family;
pub use pair::{Regressions, Terms};
pub use predict::{Band, predict, reach};
pub use problem::Regression;
pub use summary::{Summary, is_nested};
pub use toys::{Refits, Toys};
