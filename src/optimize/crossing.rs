//! Where a profile reaches a level.

use crate::error::Result;

/// How hard to try for the highest likelihood at a point.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// Follow the maximum found nearby.
    First,
    /// The point has had its first look; see whether another maximum is higher.
    Second,
}

/// The way out from a maximum, along one coordinate.
pub struct Ray {
    pub start: f64,
    pub limit: f64,
    /// A guess at the distance of one sigma.
    pub sigma: f64,
    /// The longest step near 0. A logarithm needs one, or a step would leap to where arithmetic fails.
    pub stride: f64,
}

/// A place, and the root of the rise there less that of the level. The root is nearly linear, so
/// secants converge in a few steps.
type Point = (f64, f64);

/// The last rise on the way out, and the sizes of its last two changes.
struct Trend {
    rise: f64,
    changes: [f64; 2],
}

impl Trend {
    fn at(rise: f64) -> Self {
        Self { rise, changes: [f64::NAN; 2] }
    }

    fn add(&mut self, rise: f64) {
        (self.changes, self.rise) = ([self.changes[1], (rise - self.rise).abs()], rise);
    }

    /// Whether it has yet to leave the plateau that a maximum at a limit lies on.
    fn is_dormant(&self) -> bool {
        self.rise.abs() < 1e-5
    }

    /// Whether its changes die away, and their geometric series stays within `room`.
    fn converges_within(&self, room: f64) -> bool {
        let [before, last] = self.changes;
        let is_still = before.max(last) < 1e-7 && !before.is_nan();
        !self.is_dormant()
            && (is_still || last < 0.8 * before && last * before / (before - last) - last < room)
    }
}

impl Ray {
    /// The point at which the rise that `look` gives (twice the drop in log-likelihood, 0 at the start) reaches `level`, or
    /// the limit if it never does. NaN is a wall, unless the rise was settling below the level.
    pub fn crossing(&self, mut look: impl FnMut(f64, Look) -> Result<f64>, level: f64) -> Result<f64> {
        let target = level.sqrt();
        let excess =
            |rise: f64| if rise < 1e3 * level { rise.max(0.0).sqrt() - target } else { f64::INFINITY };
        let (mut inner, mut trend) = ((self.start, -target), Trend::at(0.0));
        // Once a second look has found a higher maximum, the first alone is no longer to be trusted.
        let mut is_doubted = false;
        let (mut step, mut rounds) = (self.sigma * target, 0);
        while inner.0 != self.limit && rounds < 100 {
            step = step.min(self.stride.max(inner.0.abs() / 6.0));
            let is_short = step < (self.limit - inner.0).abs();
            let mut x = if is_short { inner.0 + step.copysign(self.limit - inner.0) } else { self.limit };
            if x.is_infinite() {
                break;
            }
            let mut rise = |x: f64| -> Result<f64> {
                let first = look(x, Look::First)?;
                Ok(if is_doubted && !(first < level) { first.min(look(x, Look::Second)?) } else { first })
            };
            let (found, gap) = (rise(x)?, level - trend.rise);
            if found.is_nan() && trend.converges_within(0.7 * gap) {
                break;
            }
            if found < level {
                trend.add(found);
            } else {
                let first = |x: f64| rise(x).map(excess);
                let [inside, outside] = self.root(first, inner, (x, excess(found)), 1e-10 * target)?;
                (x, trend) = (outside, Trend::at(look(outside, Look::Second)?));
                if !(trend.rise < level * (1.0 - 1e-6)) {
                    return Ok(inside);
                }
                is_doubted = true;
            }
            // A profile that has levelled off will not cross, and far out its arithmetic may fail.
            if trend.changes[0] < 0.03 * gap && trend.converges_within(1e-3 * gap) {
                break;
            }
            (inner, rounds) = ((x, excess(trend.rise)), rounds + 1);
            let most = if trend.is_dormant() { 10.0 } else { 3.0 };
            let least = 1.05f64.powi(rounds * rounds).min(most);
            step = (x - self.start).abs() * ((1.05 * target / (inner.1 + target)).clamp(least, most) - 1.0);
        }
        Ok(self.limit)
    }

    /// The middle of two places. A wall that `is_near` may be at the very start, as for an end of a
    /// support, so then the middle is taken in the logarithm of the distance.
    fn between(&self, inner: f64, outer: f64, is_near: bool) -> f64 {
        let far = outer - self.start;
        let near = (inner - self.start).abs().max(f64::EPSILON * self.start.abs().max(1e-16 * far.abs()));
        match is_near && far.abs() > 4.0 * near {
            true => self.start + far * (near / far.abs()).sqrt(),
            false => inner.midpoint(outer),
        }
    }

    /// The root twice, or the two sides of a jump, by the Illinois method: an end that stays put has its
    /// value halved.
    fn root(
        &self,
        mut excess: impl FnMut(f64) -> Result<f64>,
        mut inner: Point,
        mut outer: Point,
        tolerance: f64,
    ) -> Result<[f64; 2]> {
        let mut last_was_inner = None;
        for round in 0..200 {
            let secant = inner.0 - inner.1 * (outer.0 - inner.0) / (outer.1 - inner.1);
            let x = if outer.1.is_finite() { secant } else { self.between(inner.0, outer.0, round > 1) };
            if (outer.0 - inner.0).abs() <= 1e-11 * (x - self.start).abs() || x == inner.0 || x == outer.0 {
                return Ok([x, outer.0]);
            }
            let found = excess(x)?;
            if found.abs() < tolerance {
                return Ok([x, x]);
            }
            let (moved, other) =
                if found < 0.0 { (&mut inner, &mut outer) } else { (&mut outer, &mut inner) };
            *moved = (x, found);
            if last_was_inner.replace(found < 0.0) == Some(found < 0.0) {
                other.1 *= 0.5;
            }
        }
        Ok([inner.0, outer.0])
    }
}
