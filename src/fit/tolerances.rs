//! The thresholds that several stages share. Those of one stage stand beside it.

/// Log-likelihoods that differ by less are level: neither end of a search is the higher.
pub const TIE: f64 = 1e-6;
/// Ends whose log-likelihoods differ by more are not one maximum, even after short runs.
pub const DISTINCT: f64 = 1e-3;
/// How far below a fit another maximum still counts: the reach of a five-sigma interval.
pub const CLOSE: f64 = 12.5;
/// The lead in log-likelihood over any other end that decides a choice among them.
pub const DECISIVE: f64 = 10.0;
/// From this many rows on, a pass over them is worth saving, and chance makes no further maxima.
pub const MANY_ROWS: usize = 20_000;
