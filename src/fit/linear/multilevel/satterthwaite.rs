//! Degrees of freedom for figures whose variance rests on estimated variances (Satterthwaite 1946).
//!
//! An estimated variance `v` is treated as a multiple of a chi-squared on `2 / Var(log v)` degrees of
//! freedom. `Var(log v)` comes by the delta method, from `v` at a few points around the estimate of `Λ`.

use serde::{Deserialize, Serialize};

use crate::math::dense::Factor;
use crate::math::linalg::{Matrix, dot};

/// All that is uncertain or random in a multilevel model, at one `Λ`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Covariances {
    /// Each is `F`, where `F' F` is a covariance: first the coefficients', then each grouping's effects'.
    pub roots: Vec<Matrix>,
    pub sigma: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Satterthwaite {
    /// At a centre, and then a small step away along each free entry of `Λ`.
    pub points: Vec<Covariances>,
    /// Turns a figure's changes over those steps into independent parts of its error.
    pub weights: Matrix,
    /// The degrees of freedom that `σ` would have if `Λ` were known.
    pub residual_df: f64,
}

impl Satterthwaite {
    /// The variance of the logarithm of a figure that has the given value at each point, and is in
    /// proportion to `σ^power`.
    pub(super) fn log_variance(&self, values: &[f64], power: f64) -> f64 {
        let changes: Vec<_> = values[1..].iter().map(|value| value / values[0] - 1.0).collect();
        self.variance(&changes) + 0.5 * power * power / self.residual_df
    }

    fn variance(&self, changes: &[f64]) -> f64 {
        let parts = self.weights.apply(changes);
        dot(&parts, &parts)
    }

    /// For a figure that has the given variance at each point.
    pub fn df(&self, variances: &[f64]) -> f64 {
        // A figure that is known exactly has no variance to compare.
        if variances[0] == 0.0 {
            return self.residual_df;
        }
        (2.0 / self.log_variance(variances, 2.0)).max(1.0)
    }

    pub fn coefficient_dfs(&self) -> Vec<f64> {
        let errors: Vec<_> = self.points.iter().map(|point| point.roots[0].column_lengths()).collect();
        let variances = |j: usize| errors.iter().map(|at| (at[j] / errors[0][j]).powi(2)).collect::<Vec<_>>();
        (0..errors[0].len()).map(|j| self.df(&variances(j))).collect()
    }

    /// For the F test of independent combinations of the coefficients, or the t test of one.
    ///
    /// It matches the mean of F to first order (Kenward and Roger 1997), and so does not depend on which
    /// combinations stand for the hypothesis. It is exact where they lie in one stratum of a balanced design.
    pub fn contrast_df(&self, contrasts: &[Vec<f64>]) -> f64 {
        let count = contrasts.len();
        let covariances: Vec<_> =
            self.points.iter().map(|point| point.roots[0].of_contrasts(contrasts)).collect();
        let whitening = Factor::of(&covariances[0]).inverse;
        let relative: Vec<_> =
            covariances.iter().map(|near| whitening.times(near).times(&whitening.transposed())).collect();
        let change = |entry: usize| -> Vec<f64> {
            relative[1..].iter().map(|near| near.values[entry] - relative[0].values[entry]).collect()
        };
        let total: f64 = (0..count * count).map(|entry| self.variance(&change(entry))).sum();
        (2.0 / (total / count as f64 + 2.0 / self.residual_df)).max(1.0)
    }
}

impl Matrix {
    /// The covariance of some combinations of figures whose own is `self' self`.
    pub fn of_contrasts(&self, contrasts: &[Vec<f64>]) -> Matrix {
        let images: Vec<_> = contrasts.iter().map(|weights| self.apply(weights)).collect();
        Matrix::from_fn(images.len(), |i, j| dot(&images[i], &images[j]))
    }
}
