//! Maxima where the likelihood is not smooth, or where an expression meets a limit.

pub(crate) mod barrier;
pub(crate) mod corners;
pub(crate) mod kinks;
