//! Maxima where the likelihood is not smooth, or where an expression meets a limit.

mod barrier;
mod corners;
mod kinks;

pub use barrier::{Contact, barrier_term, converge_within_limits, shortfall_term};
pub use corners::{converge_among_kinks, escapes, fence_ends, sharpen};
pub use kinks::{KINK_GAIN, walk_kinks};
