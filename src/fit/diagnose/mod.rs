//! What a stopped optimiser has found: a maximum, a limit, a spike, or nothing.

pub(crate) mod spikes;
pub(crate) mod verdict;
