//! Where a profile reaches a level.

use crate::error::Result;

/// The point, from `start` toward `limit`, at which `rise` (twice the drop in log-likelihood, 0 at
/// `start`) reaches `level`; or `limit` if it never does. `sigma` is a guess at the scale, and NaN
/// counts as a rise past any level.
pub fn crossing(
    mut rise: impl FnMut(f64) -> Result<f64>,
    start: f64,
    sigma: f64,
    limit: f64,
    level: f64,
) -> Result<f64> {
    // The root of the rise is nearly linear, so secants converge in a few steps.
    let target = level.sqrt();
    let mut excess = |x: f64| {
        rise(x).map(|rise| if rise < 1e3 * level { rise.max(0.0).sqrt() - target } else { f64::INFINITY })
    };
    let (mut inner, mut distance) = ((start, -target), sigma * target);
    let mut rounds = 0;
    let mut outer = loop {
        let x =
            if distance < (limit - start).abs() { start + distance.copysign(limit - start) } else { limit };
        rounds += 1;
        if x.is_infinite() || inner.0 == limit || rounds > 40 {
            return Ok(limit);
        }
        let found = excess(x)?;
        if found >= 0.0 {
            break (x, found);
        }
        // A profile that has levelled off will not cross, and far out its arithmetic may fail.
        if rounds > 3 && found > -0.99 * target && (found - inner.1).abs() < 3e-3 * found.abs() {
            return Ok(limit);
        }
        inner = (x, found);
        distance *= (1.05 * target / (found + target)).clamp(1.05f64.powi(rounds * rounds).min(10.0), 10.0);
    };
    // The Illinois method: an end that stays put has its value halved.
    let mut last_was_inner = None;
    for _ in 0..200 {
        let secant = inner.0 - inner.1 * (outer.0 - inner.0) / (outer.1 - inner.1);
        let x = if outer.1.is_finite() { secant } else { inner.0.midpoint(outer.0) };
        if (outer.0 - inner.0).abs() <= 1e-11 * (x - start).abs() || x == inner.0 || x == outer.0 {
            return Ok(x);
        }
        let found = excess(x)?;
        if found.abs() < 1e-10 * target {
            return Ok(x);
        }
        let (moved, other) = if found < 0.0 { (&mut inner, &mut outer) } else { (&mut outer, &mut inner) };
        *moved = (x, found);
        if last_was_inner.replace(found < 0.0) == Some(found < 0.0) {
            other.1 *= 0.5;
        }
    }
    Ok(inner.0.midpoint(outer.0))
}
