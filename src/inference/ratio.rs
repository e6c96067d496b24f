//! The law of a likelihood-ratio statistic under its null.

use crate::math::special::{chi2_isf, chi2_sf};
use crate::optimize::crossing;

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
                let (rise, most) = (|x| Ok(-pxfm::f_log(self.pvalue(x))), chi2_isf(1.0 - level, df));
                crossing(rise, 0.0, 1.0, most, -pxfm::f_log1p(-level)).unwrap_or(most)
            }
            Self::Toys(toys) => {
                let rank = (level * (toys.len() + 1) as f64 - 1e-9).ceil().max(1.0) as usize;
                toys.get(rank - 1).copied().unwrap_or(f64::INFINITY)
            }
        }
    }
}
