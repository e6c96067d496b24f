//! Primitives and formulas that several families use.

pub mod counts;
pub mod draws;
pub mod logs;
pub mod masses;
pub mod smooth;
pub mod tails;

use super::{Argument, Domain, Sample};
use crate::expr::Expr;

pub const EULER: f64 = 0.577_215_664_901_532_9;

pub const LOCATION_SCALE: &[Argument] =
    &[Argument::new("loc", Domain::Real), Argument::new("scale", Domain::Positive)];

/// The support from 0 up.
pub fn half_line(any: Expr) -> [Expr; 2] {
    [any.number(0.0), any.number(f64::INFINITY)]
}

/// A centre, and about the median distance from it, for laws whose moments may not exist.
pub fn robust_location_scale<'g>(sample: &Sample<'g>, centre: Option<Expr<'g>>) -> [Expr<'g>; 2] {
    let by_roots = |centre: Expr<'g>| sample.mean((sample.x - centre).abs().sqrt()).square();
    if let Some(centre) = centre {
        return [centre, by_roots(centre) * 0.7];
    }
    let [low, median, high] = sample.quartiles();
    [median, low.lt(high).select((high - low) * 0.5, by_roots(median))]
}
