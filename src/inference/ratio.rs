//! The law of a likelihood-ratio statistic under its null.

use crate::math::special::{chi2_isf, chi2_sf};
use crate::optimize::Ray;

/// Statistics that differ by less than this are tied: they differ by the fits' rounding.
const TIE: f64 = 1e-7;

/// A multiple of a chi-squared variable. With no degrees of freedom it is 0.
#[derive(Clone, Copy, PartialEq)]
pub struct Scaled {
    pub scale: f64,
    pub df: f64,
}

pub enum NullDistribution<'a> {
    /// An even mixture of these: one law, or two where a tested parameter is on a bound.
    ChiSquared(Vec<Scaled>),
    /// Simulated statistics, in order.
    Toys(&'a [f64]),
}

impl Scaled {
    pub const NONE: Self = Self { scale: 1.0, df: 0.0 };

    fn pvalue(&self, statistic: f64) -> f64 {
        match self.df > 0.0 {
            true => chi2_sf(statistic.max(0.0) / self.scale, self.df),
            false => f64::from(statistic < TIE),
        }
    }

    fn critical(&self, size: f64) -> f64 {
        if self.df > 0.0 && size < 1.0 { self.scale * chi2_isf(size, self.df) } else { 0.0 }
    }
}

impl NullDistribution<'_> {
    /// The probability of a statistic at least as large.
    pub fn pvalue(&self, statistic: f64) -> f64 {
        match self {
            _ if statistic.is_nan() => statistic,
            Self::Toys(toys) => {
                (toys.len() - toys.partition_point(|&toy| toy < statistic - TIE) + 1) as f64
                    / (toys.len() + 1) as f64
            }
            Self::ChiSquared(laws) if laws.len() > 1 && statistic < TIE => 1.0,
            Self::ChiSquared(laws) => {
                laws.iter().map(|law| law.pvalue(statistic)).sum::<f64>() / laws.len() as f64
            }
        }
    }

    /// The statistic above which the test rejects at this confidence level.
    pub fn critical(&self, level: f64) -> f64 {
        match self {
            Self::ChiSquared(laws) => match laws[..] {
                [law] => law.critical(1.0 - level),
                [law, Scaled { df: 0.0, .. }] => law.critical(2.0 * (1.0 - level)),
                _ => {
                    let limit = laws.iter().map(|law| law.critical(1.0 - level)).fold(0.0, f64::max);
                    let ray = Ray { start: 0.0, limit, sigma: laws[0].scale, stride: f64::INFINITY };
                    let rise = |x, _| Ok(-pxfm::f_log(self.pvalue(x)));
                    ray.crossing(rise, -pxfm::f_log1p(-level)).unwrap_or(limit)
                }
            },
            Self::Toys(toys) => {
                let rank = (level * (toys.len() + 1) as f64 - 1e-9).ceil().max(1.0) as usize;
                toys.get(rank - 1).copied().unwrap_or(f64::INFINITY)
            }
        }
    }
}
