//! The law of a likelihood-ratio statistic under its null.

use crate::math::special::{chi2_isf, chi2_sf};
use crate::optimize::Ray;

/// Statistics that differ by less than this are tied: they differ by the fits' rounding.
const TIE: f64 = 1e-7;

pub enum Reference<'a> {
    ChiSquared(f64),
    /// Half chi-squared with this many degrees of freedom, and half with one fewer.
    Boundary(f64),
    /// Simulated statistics, in order.
    Toys(&'a [f64]),
}

impl Reference<'_> {
    /// The probability of a statistic at least as large.
    pub fn pvalue(&self, statistic: f64) -> f64 {
        match *self {
            _ if statistic.is_nan() => statistic,
            Self::Toys(toys) => {
                (toys.len() - toys.partition_point(|&toy| toy < statistic - TIE) + 1) as f64
                    / (toys.len() + 1) as f64
            }
            Self::Boundary(_) if statistic < TIE => 1.0,
            Self::Boundary(df) => {
                0.5 * (chi2_sf(statistic, df) + if df > 1.0 { chi2_sf(statistic, df - 1.0) } else { 0.0 })
            }
            Self::ChiSquared(df) => chi2_sf(statistic.max(0.0), df),
        }
    }

    /// The statistic above which the test rejects at this confidence level.
    pub fn critical(&self, level: f64) -> f64 {
        match *self {
            Self::ChiSquared(df) => chi2_isf(1.0 - level, df),
            Self::Boundary(1.0) => {
                if level <= 0.5 {
                    0.0
                } else {
                    chi2_isf(2.0 * (1.0 - level), 1.0)
                }
            }
            Self::Boundary(df) => {
                let limit = chi2_isf(1.0 - level, df);
                let ray = Ray { start: 0.0, limit, sigma: 1.0, stride: f64::INFINITY };
                let rise = |x, _| Ok(-pxfm::f_log(self.pvalue(x)));
                ray.crossing(rise, -pxfm::f_log1p(-level)).unwrap_or(limit)
            }
            Self::Toys(toys) => {
                let rank = (level * (toys.len() + 1) as f64 - 1e-9).ceil().max(1.0) as usize;
                toys.get(rank - 1).copied().unwrap_or(f64::INFINITY)
            }
        }
    }
}
