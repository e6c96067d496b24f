//! A known transform that makes a skewed or heavy-tailed column nearly normal: Johnson's (1949)
//! `asinh((x - centre) / scale)`. It is straight near `centre` and a logarithm far from it, so a centre at
//! one end of the values mends a skew, and one in their middle mends both tails.
//!
//! Below `low` and above `high` it goes on along its tangent. Every value then has a density, and a wild
//! one stays wild, where a logarithm would draw it in.

use crate::error::{Result, show};
use crate::expr::Expr;
use crate::math::elementary::log;
use crate::math::simd::*;
use crate::real::Real;
use crate::{function, refuse, vectorized};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Asinh {
    centre: Real,
    scale: Real,
    low: Real,
    high: Real,
}

/// `asinh u` between the `ends`, and its tangents beyond them.
#[inline(always)]
fn continued<S: Simd>(u: V<S>, [low, high]: [V<S>; 2]) -> V<S> {
    let inner = u.max(low).min(high);
    let run = inner.mul_add(inner, 1.0).sqrt();
    log(inner.abs() + run).copysign(inner) + (u - inner) / run
}

function!(CONTINUED, 0.9, uniform = 0b110, |u, low, high| continued(u, [low, high]));

impl Asinh {
    pub fn new([centre, scale, low, high]: [f64; 4]) -> Result<Self> {
        if !(centre.is_finite() && scale.is_normal() && scale > 0.0 && low < high) {
            let [centre, scale, low, high] = [centre, scale, low, high].map(show);
            refuse!(
                Model,
                "an asinh transform has centre {centre}, scale {scale}, low {low} and high {high}; it needs a finite centre, a positive scale, and low below high"
            );
        }
        Ok(Self { centre: Real(centre), scale: Real(scale), low: Real(low), high: Real(high) })
    }

    /// What [`Asinh::new`] takes.
    pub fn numbers(self) -> [f64; 4] {
        [self.centre, self.scale, self.low, self.high].map(|x| x.0)
    }

    /// `low` and `high` in scales from the centre, near enough for their squares to be floats.
    fn ends(self) -> [f64; 2] {
        [self.low, self.high].map(|end| ((end.0 - self.centre.0) * self.scale.0.recip()).clamp(-1e150, 1e150))
    }

    fn scaled(self, x: Expr) -> Expr {
        (x - self.centre.0) * self.scale.0.recip()
    }

    /// Its numbers are part of the graph, so models that share a transform compute it once.
    pub fn apply(self, x: Expr) -> Expr {
        let [low, high] = self.ends().map(|end| x.number(end));
        x.graph.call(&CONTINUED, &[self.scaled(x), low, high])
    }

    /// The log of the Jacobian, which a density of the transformed value lacks.
    pub fn log_slope(self, x: Expr) -> Expr {
        let [low, high] = self.ends();
        let inner = self.scaled(x).max(low).min(high);
        ((inner.square() + 1.0).ln() * -0.5).plus(-pxfm::f_log(self.scale.0))
    }

    /// The value whose transform is `y`.
    pub fn invert(self, y: Expr) -> Expr {
        let [low, high] =
            self.ends().map(|end| pxfm::f_log(end.abs() + pxfm::f_hypot(end, 1.0)).copysign(end));
        let inner = y.max(low).min(high);
        let (up, down) = (inner.exp(), inner.exp().recip());
        (up - down + (y - inner) * (up + down)) * (0.5 * self.scale.0) + self.centre.0
    }

    /// [`Asinh::apply`] for a whole column.
    pub fn apply_all(self, values: &[f64]) -> Vec<f64> {
        let mut out = values.to_vec();
        out.resize(values.len().next_multiple_of(LANES), self.centre.0);
        let ([low, high], per_scale) = (self.ends(), self.scale.0.recip());
        vectorized!(simd => for lanes in out.as_chunks_mut().0 {
            let u = (load(simd, lanes) - self.centre.0) * per_scale;
            continued(u, [splat(simd, low), splat(simd, high)]).store_array(lanes);
        });
        out.truncate(values.len());
        out
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::expr::{Graph, Machine, Tape};

    const POINTS: [f64; 8] = [-1e4, -3.0, -1.0, 0.5, 2.0, 30.0, 51.0, 1e6];

    fn transform() -> Asinh {
        Asinh::new([1.0, 2.0, -2.0, 50.0]).unwrap()
    }

    fn at(points: &[f64], formula: impl Fn(Expr) -> Expr) -> Vec<f64> {
        let graph = Graph::default();
        Machine::new(&Arc::new(Tape::new(&graph, &[], &[formula(graph.column(0, 0))])), &[]).apply(points)
    }

    #[test]
    fn is_asinh_inside_and_straight_outside() {
        let found = transform().apply_all(&POINTS);
        assert_eq!(found, at(&POINTS, |x| transform().apply(x)));
        for k in 2..6 {
            assert!((found[k] - ((POINTS[k] - 1.0) / 2.0).asinh()).abs() < 1e-14);
        }
        let tangent = 24.5f64.asinh() + (1e6 - 50.0) / 2.0 / 24.5f64.hypot(1.0);
        assert!((found[7] / tangent - 1.0).abs() < 1e-14);
        assert!(transform().apply_all(&[f64::NAN])[0].is_nan());
    }

    #[test]
    fn has_its_inverse_and_its_slope() {
        let back = at(&POINTS, |x| transform().invert(transform().apply(x)));
        let slopes = at(&POINTS, |x| transform().log_slope(x).exp());
        for ((x, back), slope) in POINTS.into_iter().zip(back).zip(slopes) {
            let step = 1e-6 * x.abs();
            let ends = transform().apply_all(&[x - step, x + step]);
            assert!((back / x - 1.0).abs() < 1e-13);
            assert!(((ends[1] - ends[0]) / (2.0 * step) / slope - 1.0).abs() < 1e-7);
        }
    }
}
