//! Ways on from a point that is level but may be no minimum: a saddle, or an inflection in a valley.

use super::parabola::stencil;
use super::search::Unbounded;
use crate::error::Result;
use crate::math::cholesky::{backward, factor, forward};
use crate::math::linalg::dot;

/// The most variables, since a stencil grows as their square.
const MAX_SIZE: usize = 200;
/// The stencil's steps, as shares of the coordinates' sizes.
const STEP: f64 = 1e-4;
/// The least eigenvalue of a Hessian with a unit diagonal that such a stencil can vouch for.
const FIRM: f64 = 1e-5;

/// Starts on either side of `x` along its weakest direction; none if it clearly curves upward there.
pub(super) fn other_starts(f: &mut Unbounded, x: &[f64]) -> Result<Vec<Vec<f64>>> {
    let n = x.len();
    if !(2..=MAX_SIZE).contains(&n) {
        return Ok(Vec::new());
    }
    let sizes: Vec<f64> = x.iter().zip(&f.scales).map(|(x, scale)| scale.max(0.1 * x.abs())).collect();
    let steps: Vec<f64> = sizes.iter().map(|size| STEP * size).collect();
    let (value, mut bend) = (f.value(x)?, vec![0.0; n * n]);
    stencil(f, (value, x), &steps, &mut vec![0.0; n], &mut bend)?;
    let Some(direction) = weakest(&bend, n) else { return Ok(Vec::new()) };
    let longest = direction.iter().fold(0.0, |longest: f64, part| longest.max(part.abs()));
    let moved = |by: f64| (0..n).map(|i| x[i] + by * sizes[i] * direction[i] / longest).collect();
    Ok(vec![moved(0.5), moved(-0.5)])
}

/// The direction of least curvature, by inverse iteration, unless that curvature is firmly positive.
fn weakest(bend: &[f64], n: usize) -> Option<Vec<f64>> {
    let greatest = bend.iter().fold(f64::MIN_POSITIVE, |greatest, entry| greatest.max(entry.abs()));
    let units: Vec<f64> = (0..n).map(|i| bend[i * n + i].abs().max(1e-30 * greatest).sqrt()).collect();
    let factored = |shift: f64| {
        let entry =
            |at: usize| bend[at] / units[at / n] / units[at % n] + shift * f64::from(at / n == at % n);
        let mut l: Vec<f64> = (0..n * n).map(entry).collect();
        factor(&mut l, n).map(|_| l)
    };
    if factored(-FIRM).is_some() || !greatest.is_finite() {
        return None;
    }
    let l = (0..130).find_map(|doublings| factored(FIRM * 2f64.powi(doublings)))?;
    let mut direction: Vec<f64> = (0..n).map(oblique).collect();
    for _ in 0..8 {
        forward(&l, n, &mut direction);
        backward(&l, n, &mut direction);
        let length = dot(&direction, &direction).sqrt();
        direction.iter_mut().for_each(|part| *part /= length);
    }
    Some(direction.iter().zip(units).map(|(part, unit)| part / unit).collect())
}

/// The parts of a direction that no symmetry is likely to hide.
pub(super) fn oblique(i: usize) -> f64 {
    ((i + 1) as f64 * 0.754_877_666).fract() - 0.3
}
