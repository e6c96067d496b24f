//! The laws of test statistics, one value at a time.

use super::{Point, Shapes, binomial_log_mass, ndtr, ndtri};
use crate::math::simd::*;
use crate::vectorized;

pub fn normal_cdf(z: f64) -> f64 {
    vectorized!(simd => ndtr(splat(simd, z))[0])
}

pub fn normal_quantile(p: f64) -> f64 {
    vectorized!(simd => ndtri(splat(simd, p))[0])
}

/// The probability above `u`, in the terms of [`Shapes`].
fn above_odds(u: f64, a: f64, r: f64) -> f64 {
    vectorized!(simd => {
        let (a, r) = (splat(simd, a), splat(simd, r));
        let point = Point::of_odds(splat(simd, if u < 0.0 { 0.0 } else { u }), a, r);
        Shapes::new(a, r).tails(&point).probability(Mask::splat(simd, true))[0]
    })
}

fn beta_tail(x: f64, a: f64, b: f64, upper: bool) -> f64 {
    vectorized!(simd => {
        let point = Point::of_share(splat(simd, x), splat(simd, a), splat(simd, b));
        Shapes::new(splat(simd, a), splat(simd, 1.0 / b)).tails(&point).probability(Mask::splat(simd, upper))[0]
    })
}

/// A quantile as `u`, as `√u` and as `x`, in the terms of [`Shapes`].
fn quantile(p: f64, a: f64, r: f64, upper: bool) -> [f64; 3] {
    vectorized!(simd => {
        let shapes = Shapes::new(splat(simd, a), splat(simd, r));
        let quantile = shapes.quantile(splat(simd, p), Mask::splat(simd, upper));
        [quantile.odds()[0], quantile.root_of_odds()[0], quantile.share(shapes.r)[0]]
    })
}

/// `P(X > x)`. With no degrees of freedom, `X` is 0.
pub fn chi2_sf(x: f64, df: f64) -> f64 {
    if df == 0.0 { f64::from(x < 0.0) } else { above_odds(x / 2.0, df / 2.0, 0.0) }
}

pub fn chi2_isf(p: f64, df: f64) -> f64 {
    if df == 0.0 { 0.0 } else { 2.0 * quantile(p, df / 2.0, 0.0, true)[0] }
}

pub fn t_sf(t: f64, df: f64) -> f64 {
    let tail = above_odds(t * t / 2.0, 0.5, 2.0 / df) / 2.0;
    if t < 0.0 { 1.0 - tail } else { tail }
}

pub fn t_isf(p: f64, df: f64) -> f64 {
    let root = quantile(2.0 * p.min(1.0 - p), 0.5, 2.0 / df, true)[1];
    (root * std::f64::consts::SQRT_2).copysign(0.5 - p)
}

pub fn f_sf(f: f64, df1: f64, df2: f64) -> f64 {
    above_odds(f * df1 / 2.0, df1 / 2.0, 2.0 / df2)
}

pub fn beta_ppf(p: f64, a: f64, b: f64) -> f64 {
    quantile(p, a, 1.0 / b, false)[2]
}

pub fn beta_isf(p: f64, a: f64, b: f64) -> f64 {
    quantile(p, a, 1.0 / b, true)[2]
}

pub fn binomial_logpmf(k: f64, n: f64, p: f64) -> f64 {
    if k < 0.0 || k > n {
        return f64::NEG_INFINITY;
    }
    vectorized!(simd => binomial_log_mass(splat(simd, k), splat(simd, n), splat(simd, p))[0])
}

fn binomial_tail(k: f64, n: f64, p: f64, upper: bool) -> f64 {
    let k = k.floor();
    if k < 0.0 || k >= n { f64::from((k < 0.0) == upper) } else { beta_tail(p, k + 1.0, n - k, !upper) }
}

/// `P(K <= k)`.
pub fn binomial_cdf(k: f64, n: f64, p: f64) -> f64 {
    binomial_tail(k, n, p, false)
}

/// `P(K > k)`.
pub fn binomial_sf(k: f64, n: f64, p: f64) -> f64 {
    binomial_tail(k, n, p, true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn laws_match_mpmath() {
        let cases = [
            (normal_cdf(-30.0), 4.906713927148187e-198),
            (normal_cdf(0.7), 0.758036347776927),
            (normal_quantile(0.975), 1.9599639845400538),
            (normal_quantile(1e-283), -35.975798120111655),
            (chi2_sf(3.84, 1.0), 0.050043521248705106),
            (chi2_sf(900.0, 7.0), 4.801227624336679e-190),
            (chi2_sf(0.5, 0.002), 0.0010443443802718604),
            (chi2_sf(20100.0, 2e4), 0.30765755929743444),
            (chi2_isf(0.05, 3.0), 7.81472790325118),
            (t_sf(2.5, 4.0), 0.03338327240599407),
            (t_sf(-40.0, 0.1), 0.7113807783561901),
            (t_sf(3.0, f64::INFINITY), 0.0013498980316300946),
            (t_isf(0.025, 8.0), 2.3060041352041667),
            (t_isf(1e-283, 1.0), 3.183098861837907e+282),
            (f_sf(4.0, 3.0, 17.0), 0.0252302264351254),
            (beta_ppf(0.025, 57.0, 44.0), 0.4671337383248463),
            (beta_isf(0.025, 4.0, 2e16), 4.383636534871163e-16),
            (binomial_logpmf(3.0, 2e16, 6e-16), -6.337039519864056),
            (binomial_cdf(3.0, 2e16, 6e-16), 0.002291791207791418),
            (binomial_sf(56.0, 100.0, 0.5), 0.09667395224782123),
        ];
        for (i, (got, exact)) in cases.into_iter().enumerate() {
            assert!((got / exact - 1.0).abs() < 1e-12, "case {i}: {got:e}, not {exact:e}");
        }
    }
}
