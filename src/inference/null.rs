//! The law of a likelihood-ratio statistic under its null.

use serde::{Deserialize, Serialize};

use crate::math::special::{beta_isf, chi2_isf, chi2_sf, f_sf};
use crate::optimize::rising_root;

/// Statistics that differ by less than this are tied: they differ by the fits' rounding.
pub(super) const TIE: f64 = 1e-7;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum NullDistribution {
    /// A multiple of a chi-squared variable. With no degrees of freedom it is 0.
    ChiSquared { scale: f64, df: f64 },
    /// `rows` log(1 + F `df` / `residual_df`), as between two normal linear models.
    F { df: f64, residual_df: f64, rows: f64 },
    /// Laws with their weights, as where a tested parameter is on a bound.
    Mixture(Vec<(f64, NullDistribution)>),
    /// Simulated statistics, in order.
    Simulated(Vec<f64>),
}

impl NullDistribution {
    pub const fn chi_squared(df: f64) -> Self {
        Self::ChiSquared { scale: 1.0, df }
    }

    pub fn even_mixture(mut laws: Vec<Self>) -> Self {
        match laws.len() {
            1 => laws.remove(0),
            count => Self::Mixture(laws.into_iter().map(|law| (1.0 / count as f64, law)).collect()),
        }
    }

    /// The F law under which the likelihood ratio `statistic` has the p-value of another test's `f`.
    pub fn matching_f(statistic: f64, f: f64, df: f64, residual_df: f64) -> Self {
        let rows = Some(statistic / pxfm::f_log1p(f * df / residual_df)).filter(|rows| rows.is_normal());
        Self::F { df, residual_df, rows: rows.unwrap_or(residual_df + df) }
    }

    /// The probability of a statistic at least as large.
    pub fn pvalue(&self, statistic: f64) -> f64 {
        match *self {
            _ if statistic.is_nan() => statistic,
            Self::ChiSquared { scale, df } if df > 0.0 => chi2_sf(statistic.max(0.0) / scale, df),
            Self::ChiSquared { .. } => f64::from(statistic < TIE),
            Self::F { df, residual_df, rows } => {
                f_sf(pxfm::f_expm1(statistic.max(0.0) / rows) * residual_df / df, df, residual_df)
            }
            Self::Mixture(_) if statistic < TIE => 1.0,
            Self::Mixture(ref laws) => laws.iter().map(|(weight, law)| weight * law.pvalue(statistic)).sum(),
            Self::Simulated(ref toys) => {
                (toys.len() - toys.partition_point(|&toy| toy < statistic - TIE) + 1) as f64
                    / (toys.len() + 1) as f64
            }
        }
    }

    /// The statistic above which the test rejects at this confidence level.
    pub fn critical(&self, level: f64) -> f64 {
        let size = 1.0 - level;
        match *self {
            Self::ChiSquared { scale, df } => scale * chi2_isf(size, df),
            Self::F { df, residual_df, rows } => {
                -rows * pxfm::f_log1p(-beta_isf(size, df / 2.0, residual_df / 2.0))
            }
            Self::Mixture(_) if self.pvalue(TIE) <= size => 0.0,
            Self::Mixture(ref laws) => {
                let most = laws.iter().map(|(_, law)| law.critical(level)).fold(TIE, f64::max);
                let excess = |x: f64| pxfm::f_log(size / self.pvalue(x));
                rising_root(excess, most, 0.25 * most, 1e-12 * most).unwrap_or(most)
            }
            Self::Simulated(ref toys) => {
                let rank = (level * (toys.len() + 1) as f64 - 1e-9).ceil().max(1.0) as usize;
                toys.get(rank - 1).copied().unwrap_or(f64::INFINITY)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_invert_pvalues() {
        let boundary = NullDistribution::even_mixture([1.0, 0.0].map(NullDistribution::chi_squared).into());
        assert!((boundary.critical(0.95) - 2.705543454).abs() < 1e-8 && boundary.critical(0.4) == 0.0);
        for law in [boundary, NullDistribution::F { df: 2.0, residual_df: 3.0, rows: 6.0 }] {
            assert!((law.pvalue(law.critical(0.99)) - 0.01).abs() < 1e-10);
        }
    }
}
