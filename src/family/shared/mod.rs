//! Primitives and formulas that several families use.

pub mod counts;
pub mod draws;
pub mod invert;
pub mod logs;
pub mod masses;
pub mod smooth;
pub mod tails;

use std::f64::consts::PI;

use super::{Argument, Domain, Sample};
use crate::expr::Expr;

pub const EULER: f64 = 0.577_215_664_901_532_9;

pub const LOCATION_SCALE: &[Argument] =
    &[Argument::new("loc", Domain::Real), Argument::new("scale", Domain::Positive)];

/// The support from 0 up.
pub fn half_line(any: Expr) -> [Expr; 2] {
    [any.number(0.0), any.number(f64::INFINITY)]
}

/// A squared relative spread, or 0 if it is no more than a rounded mean gives to constant data.
pub fn beyond_rounding(spread: Expr) -> Expr {
    spread.lt(1e-29).select(0.0, spread)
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

/// Starts `k` and `c` for a law in which `exp(k (y - c))` is unit exponential, as in Weibull's and
/// Gumbel's. The greatest `y` must be 0. `given` holds `k`, and each row's `y - c`, if they are known.
pub fn extreme_value_start<'g>(
    sample: &Sample<'g>,
    y: Expr<'g>,
    given: [Option<Expr<'g>>; 2],
) -> [Expr<'g>; 2] {
    const VARIANCE: f64 = PI * PI / 6.0;
    let k = match given {
        [Some(k), _] => sample.mean(k),
        [_, Some(offset)] => ((VARIANCE + EULER * EULER) / sample.mean(offset.square())).sqrt(),
        // The mean is within √n deviations of 0, so little cancels.
        _ => (VARIANCE / (sample.mean(y.square()) - sample.mean(y).square())).sqrt(),
    };
    if given.iter().any(Option::is_some) {
        return [k, sample.mean((y * k).exp()).ln() / k];
    }
    // Two steps usually reach nine digits, and the fit then has only to confirm them.
    let [refined, log_total] = halley_step(sample, y, halley_step(sample, y, k)[0]);
    let is_constant = k.equals(f64::INFINITY);
    [is_constant.select(k, refined), is_constant.select(0.0, log_total / refined)]
}

/// A step of Halley's method on the profile equation of `k`, from the cumulants of `k y` under the
/// weights `exp(k y)`. Gives the new `k`, and the log of the mean weight there.
fn halley_step<'g>(sample: &Sample<'g>, y: Expr<'g>, k: Expr<'g>) -> [Expr<'g>; 2] {
    let z = y * k;
    let (tilt, total) = (z.exp(), sample.mean(z.exp()));
    let [mean, second, third] =
        [tilt * z, tilt * z * z, tilt * z * z.square()].map(|of| sample.mean(of) / total);
    let (variance, skew) = (second - mean.square(), third - mean * (second * 3.0 - mean.square() * 2.0));
    let newton = ((1.0 + sample.mean(y) * k - mean) / (variance + 1.0)).max(-0.4).min(0.4);
    let step = newton / (1.0 + newton * (skew * 0.5 - 1.0) / (variance + 1.0)).max(0.6);
    [k * (step + 1.0), total.ln() + step * (mean + step * (variance * 0.5 + step * skew / 6.0))]
}
