//! A known transform that makes a skewed or heavy-tailed column nearly normal: Johnson's (1949)
//! `asinh((x - centre) / scale)`. It is straight near `centre` and a logarithm far from it, so a centre at
//! one end of the values mends a skew, and one in their middle mends both tails.
//!
//! Below `low` and above `high` it goes on along its tangent. Every value then has a density, and a wild
//! one stays wild, where a logarithm would draw it in.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Result, show};
use crate::expr::{Expr, Graph, Machine, Tape};
use crate::math::elementary::log;
use crate::math::simd::*;
use crate::model::{Formula, ModelSpec};
use crate::real::Real;
use crate::{function, refuse, vectorized};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

/// Its centre, scale, low and high. A model checks them as it is resolved.
impl From<[f64; 4]> for Asinh {
    fn from(numbers: [f64; 4]) -> Self {
        let [centre, scale, low, high] = numbers.map(Real);
        Self { centre, scale, low, high }
    }
}

impl Asinh {
    pub fn numbers(self) -> [f64; 4] {
        [self.centre, self.scale, self.low, self.high].map(|x| x.0)
    }

    pub fn check(self) -> Result<()> {
        let [centre, scale, low, high] = self.numbers();
        if !(centre.is_finite() && scale.is_normal() && scale > 0.0 && low < high) {
            let numbers = self.numbers().map(show).join(", ");
            refuse!(Model, "Asinh({numbers}) needs a finite centre, a positive scale, and low below high");
        }
        Ok(())
    }

    /// The distribution of one column whose transform is normal, as a `Density`.
    pub fn of_normal(self, mu: Formula, sigma: Formula) -> Result<ModelSpec> {
        let (number, [low, high]) = (Formula::number, self.ends());
        let of = |function: &str, a: &Formula, b: Formula| Formula::apply(function, [a.clone(), b]);
        let scaled =
            of("divide", &of("subtract", &Formula::x(), number(self.centre.0))?, number(self.scale.0))?;
        let inner = of("minimum", &of("maximum", &scaled, number(low))?, number(high))?;
        let run = of("hypot", &inner, number(1.0))?;
        let beyond = of("divide", &of("subtract", &scaled, inner.clone())?, run.clone())?;
        let z = of(
            "divide",
            &of("subtract", &of("add", &beyond, Formula::apply("arcsinh", [inner])?)?, mu)?,
            sigma,
        )?;
        let normal = of("multiply", &of("power", &z, number(2.0))?, number(-0.5))?;
        let logpdf = of("subtract", &normal, Formula::apply("log", [run])?)?;
        Ok(ModelSpec::Density { logpdf, support: [f64::NEG_INFINITY, f64::INFINITY].map(Real) })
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

    /// [`Asinh::invert`] for a whole column.
    pub fn invert_all(self, values: &[f64]) -> Vec<f64> {
        let graph = Graph::default();
        Machine::new(&Arc::new(Tape::new(&graph, &[], &[self.invert(graph.column(0, 0))])), &[]).apply(values)
    }

    /// The sum of [`Asinh::log_slope`] over a column.
    pub fn log_jacobian(self, values: &[f64]) -> f64 {
        let ([low, high], per_scale, (whole, rest)) = (self.ends(), self.scale.0.recip(), values.as_chunks());
        let mut last = [self.centre.0; LANES];
        last[..rest.len()].copy_from_slice(rest);
        let sums = vectorized!(simd => {
            let mut sums = splat(simd, 0.0);
            for lanes in whole.iter().chain([&last]) {
                let inner = ((load(simd, lanes) - self.centre.0) * per_scale).max(splat(simd, low)).min(splat(simd, high));
                sums += log(inner.mul_add(inner, 1.0));
            }
            sums.to_array()
        });
        -0.5 * sums.iter().sum::<f64>() - values.len() as f64 * pxfm::f_log(self.scale.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POINTS: [f64; 8] = [-1e4, -3.0, -1.0, 0.5, 2.0, 30.0, 51.0, 1e6];

    fn transform() -> Asinh {
        Asinh::from([1.0, 2.0, -2.0, 50.0])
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
        let back = transform().invert_all(&transform().apply_all(&POINTS));
        let slopes = at(&POINTS, |x| transform().log_slope(x).exp());
        let total = slopes[..5].iter().map(|slope| slope.ln()).sum::<f64>();
        assert!((transform().log_jacobian(&POINTS[..5]) - total).abs() < 1e-13);
        for ((x, back), slope) in POINTS.into_iter().zip(back).zip(slopes) {
            let step = 1e-6 * x.abs();
            let ends = transform().apply_all(&[x - step, x + step]);
            assert!((back / x - 1.0).abs() < 1e-13);
            assert!(((ends[1] - ends[0]) / (2.0 * step) / slope - 1.0).abs() < 1e-7);
        }
    }
}
