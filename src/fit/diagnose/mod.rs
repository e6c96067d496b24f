//! What a stopped optimiser has found: a maximum, a limit, a spike, or nothing.

mod ends;
mod spikes;
mod verdict;

pub use ends::is_touching;
pub use spikes::{find_spike, spurious_penalty};
pub use verdict::{Finding, Stop, reciprocal_reach, unfinished};
