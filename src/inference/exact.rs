//! The exact laws of signed roots, in normal linear models and for an exponential rate.
//!
//! A signed root is the root of twice the drop in log L, with the sign of the estimate less the held value.

use super::null::NullDistribution;
use crate::math::special::{chi2_isf, normal_cdf, normal_quantile, t_isf};
use crate::optimize::rising_root;

/// A noncentrality beyond so many times the root of the degrees of freedom leaves only the scale's error.
const AS_SCALE: f64 = 1e3;

/// A sum of squares that is a scale's square times chi-squared, beside any normal coefficients.
#[derive(Clone, Copy)]
pub struct Pivot {
    pub rows: f64,
    pub residual_df: f64,
    /// The parameter that is the scale, if it is among the fit's.
    pub scale: Option<usize>,
    /// Whether that is a rate, which falls as the scale grows.
    pub is_rate: bool,
}

impl Pivot {
    pub fn normal(rows: f64, coefficients: usize, scale: Option<usize>) -> Self {
        Self { rows, residual_df: rows - coefficients as f64, scale, is_rate: false }
    }

    /// Each exponential row is as two squared normal ones.
    pub fn exponential(rows: f64) -> Self {
        Self { rows: 2.0 * rows, residual_df: 2.0 * rows, scale: Some(0), is_rate: true }
    }

    /// The law of the ratio that tests `df` linear constraints on the coefficients.
    pub fn f_law(&self, df: f64) -> NullDistribution {
        NullDistribution::F { df, residual_df: self.residual_df, rows: self.rows }
    }

    /// The noncentrality of a parameter itself, as [`Pivot::critical_root`] takes it.
    pub fn noncentrality(&self, parameter: usize) -> f64 {
        match self.scale == Some(parameter) {
            true if self.is_rate => f64::NEG_INFINITY,
            true => f64::INFINITY,
            false => 0.0,
        }
    }

    /// The signed root that is exceeded with probability `tail`, for a figure `a'b + k sigma`. `delta` is
    /// `k sigma` over the standard deviation of the estimate of `a'b`.
    pub fn critical_root(&self, delta: f64, tail: f64) -> f64 {
        let (n, df) = (self.rows, self.residual_df);
        if delta.abs() > AS_SCALE * df.sqrt() {
            let excess = chi2_isf(if delta > 0.0 { tail } else { 1.0 - tail }, df) / n - 1.0;
            return (n * (excess - pxfm::f_log1p(excess))).max(0.0).sqrt().copysign(excess * delta);
        }
        // The held value less the estimate of a'b, with the residuals scaled to a length of 1.
        let gap = noncentral_t_quantile(tail, df, delta) / df.sqrt();
        // The held fit has 1 / sigma at the root of a quadratic.
        let (a, b) = (1.0 + gap * gap, 0.5 * gap * delta);
        let radical = (b * b + a * n).sqrt();
        let precision = if b > 0.0 { (b + radical) / a } else { n / (radical - b) };
        let excess = precision * precision / n - 1.0;
        let rise = match delta == 0.0 {
            true => n * pxfm::f_log1p(gap * gap),
            false => n * (excess - pxfm::f_log1p(excess)) + (gap * precision - delta).powi(2),
        };
        rise.max(0.0).sqrt().copysign(delta / n.sqrt() - gap)
    }
}

/// P(Z + delta < t S), where `df` S² is chi-squared. The trapezoid rule in log S converges geometrically.
fn noncentral_t_cdf(t: f64, df: f64, delta: f64) -> f64 {
    let step = 0.4 / (2.0 * df + delta * delta + 16.0).sqrt();
    let (mut sum, mut total) = (normal_cdf(t - delta), 1.0);
    for side in [step, -step] {
        for u in (1..).map(|k| f64::from(k) * side) {
            let weight = pxfm::f_exp(df * (u - 0.5 * pxfm::f_expm1(2.0 * u)));
            (sum, total) = (sum + weight * normal_cdf(t * pxfm::f_exp(u) - delta), total + weight);
            if !(weight > 1e-18) {
                break;
            }
        }
    }
    sum / total
}

fn noncentral_t_quantile(p: f64, df: f64, delta: f64) -> f64 {
    if delta == 0.0 {
        return -t_isf(p, df);
    }
    let (z, sd) = (normal_quantile(p), (1.0 + delta * delta / (2.0 * df)).sqrt());
    let excess = |t: f64| normal_quantile(noncentral_t_cdf(t, df, delta)) - z;
    rising_root(excess, delta - sd * t_isf(p, df), 0.3 * sd, 1e-11 * sd).unwrap_or(f64::NAN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_noncentral_t_gives_tolerance_factors() {
        // One-sided factors for 95% confidence that hold 99%, from SciPy's `nct.ppf`.
        for (n, factor) in [(3.0f64, 10.553), (10.0, 3.981), (100.0, 2.684)] {
            let found = noncentral_t_quantile(0.95, n - 1.0, normal_quantile(0.99) * n.sqrt()) / n.sqrt();
            assert!((found - factor).abs() < 1e-3, "{found}");
        }
    }

    #[test]
    fn the_law_runs_from_a_coefficients_to_the_scales() {
        let pivot = Pivot::normal(9.0, 3, None);
        for tail in [0.025, 0.9] {
            for (near, limit) in [(1e-7, 0.0), (2000.0, f64::INFINITY), (-2000.0, f64::NEG_INFINITY)] {
                assert!((pivot.critical_root(near, tail) - pivot.critical_root(limit, tail)).abs() < 2e-3);
            }
        }
    }
}
