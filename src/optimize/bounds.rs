//! A coordinate's limits.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub lower: f64,
    pub upper: f64,
    /// The longest step allowed. It is finite for a logarithm, where even 10 is far.
    pub reach: f64,
}

impl Bounds {
    pub const NONE: Self = Self::new(f64::NEG_INFINITY, f64::INFINITY);

    pub const fn new(lower: f64, upper: f64) -> Self {
        Self { lower, upper, reach: f64::INFINITY }
    }

    pub fn contains(&self, x: f64) -> bool {
        self.lower <= x && x <= self.upper
    }

    pub fn clamp(&self, x: f64) -> f64 {
        x.max(self.lower).min(self.upper)
    }

    /// Whether `x` is on a bound that a move in `direction` would cross.
    #[inline]
    pub fn blocks(&self, x: f64, direction: f64) -> bool {
        x <= self.lower && direction <= 0.0 || x >= self.upper && direction >= 0.0
    }
}

/// Maps the whole line onto an interval, so that a search needs no bounds and cannot collapse on them.
/// It is the identity but within `margin` of a bound, where it turns back along a parabola: a minimum
/// on the bound becomes a smooth one.
#[derive(Clone, Copy)]
pub(super) struct Fold {
    pub bounds: Bounds,
    margin: f64,
}

impl Fold {
    pub fn new(bounds: Bounds, scale: f64) -> Self {
        Self { bounds, margin: scale.min((bounds.upper - bounds.lower) / 4.0) }
    }

    #[inline]
    pub fn inward(&self, t: f64) -> f64 {
        let (Bounds { lower, upper, .. }, margin) = (self.bounds, self.margin);
        if lower + margin <= t && t <= upper - margin {
            return t;
        }
        let (first, last) = (lower - margin, upper + margin);
        let t = match last - first {
            0.0 => return lower,
            _ if first <= t && t <= last => t,
            f64::INFINITY => 2.0 * t.clamp(first, last) - t,
            span => last - ((t - first).rem_euclid(2.0 * span) - span).abs(),
        };
        let bend = |distance: f64| distance * (distance / (4.0 * margin));
        self.bounds.clamp(if t < lower + margin {
            lower + bend(t - first)
        } else if t > upper - margin {
            upper - bend(last - t)
        } else {
            t
        })
    }

    /// The slope of `inward`, by a difference that is exact on a parabola.
    pub fn slope(&self, t: f64) -> f64 {
        let h = 1e-4 * self.margin;
        if self.inward(t) == t {
            1.0
        } else {
            (self.inward(t + h) - self.inward(t - h)) / (2.0 * h).max(f64::MIN_POSITIVE)
        }
    }

    pub fn outward(&self, x: f64) -> f64 {
        let (Bounds { lower, upper, .. }, margin) = (self.bounds, self.margin);
        let unbend = |distance: f64| 2.0 * distance.sqrt() * margin.sqrt() - margin;
        if x < lower + margin {
            lower + unbend(x - lower)
        } else if x > upper - margin {
            upper - unbend(upper - x)
        } else {
            x
        }
    }
}
