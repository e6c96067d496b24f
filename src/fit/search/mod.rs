//! Searches for the highest of a likelihood's local maxima.

pub(crate) mod bounds;
pub(crate) mod curve;
pub(crate) mod heavy_tails;
pub(crate) mod maxima;
pub(crate) mod mixture;
pub(crate) mod multistart;
pub(crate) mod short_run;
