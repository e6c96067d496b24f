//! A fit's table of tests, and whether one model lies in another.

use super::family::Family;
use super::problem::Regression;
use crate::error::Result;
use crate::fit::linear::absorbed::{self, ArrowRoot};
use crate::fit::linear::{Solution, least_squares};
use crate::math::dense::add_scaled;
use crate::math::special::{f_sf, t_sf};
use crate::parallel::Control;
use crate::random::Seed;
use crate::vectorized;

/// A fit with what its table shows.
pub struct Summary {
    pub solution: Solution,
    /// Stands for the solution's `root`, in a linear model with a factor of many levels.
    pub arrow_root: Option<ArrowRoot>,
    pub errors: Vec<f64>,
    /// Each coefficient over its error, and the two-sided p-value of that.
    pub statistics: Vec<f64>,
    pub pvalues: Vec<f64>,
    /// Of a linear model: R², adjusted R², F, its two degrees of freedom and its p-value.
    pub analysis: Option<[f64; 6]>,
    /// Tells responses apart.
    pub fingerprint: u64,
}

/// Depends on the rows' order, since two unrelated columns of 0 and 1 often have the same counts.
fn fingerprint(values: &[f64]) -> u64 {
    let mix = |bits: u64| (bits ^ (bits >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    // Adding 0 makes the two zeros one.
    let mark = |row: usize| mix(mix(mix((values[row] + 0.0).to_bits()) ^ row as u64));
    vectorized!(_ => (0..values.len()).map(mark).fold(0, u64::wrapping_add))
}

impl Regression<'_> {
    pub(super) fn is_linear(&self) -> bool {
        self.family == Family::Gaussian && self.groupings.is_empty()
    }

    /// The fit, and for a linear model the sum of squares that it explains beyond any intercept.
    fn solve(&self, control: &Control) -> Result<(Solution, Option<ArrowRoot>, Option<f64>)> {
        if self.is_linear() {
            self.check()?;
            let y = self.observed();
            if let Some((solution, root)) = absorbed::fit(&self.design, &y, control)? {
                let centre =
                    if self.design.has_intercept() { y.iter().sum::<f64>() / y.len() as f64 } else { 0.0 };
                let explained =
                    y.iter().zip(&solution.residuals).map(|(y, r)| (y - centre - r).powi(2)).sum();
                return Ok((solution, Some(root), Some(explained)));
            }
        }
        let prepared = self.prepare(false, control)?;
        let explained = self.is_linear().then(|| least_squares::explained(&self.design, &prepared.basis));
        Ok((prepared.fit_observed(control)?, None, explained))
    }

    pub fn summary(&self, control: &Control) -> Result<Summary> {
        let (solution, arrow_root, explained) = self.solve(control)?;
        let left = (self.design.rows - self.design.width()) as f64;
        let dfs = match &solution.satterthwaite {
            Some(satterthwaite) => satterthwaite.coefficient_dfs(),
            None => vec![if self.is_linear() { left } else { f64::INFINITY }; self.design.width()],
        };
        let errors = arrow_root.as_ref().map_or_else(|| solution.errors(), ArrowRoot::errors);
        let statistics: Vec<_> =
            solution.coefficients.iter().zip(&errors).map(|(value, error)| value / error).collect();
        let pvalues = statistics.iter().zip(dfs).map(|(t, df)| 2.0 * t_sf(t.abs(), df)).collect();
        let analysis = explained.map(|explained| {
            let slopes = (self.design.width() - usize::from(self.design.has_intercept())) as f64;
            let (total, f) =
                (explained + solution.deviance, (explained / slopes) / (solution.deviance / left));
            let adjusted = (explained - solution.deviance * slopes / left) / total;
            [
                explained / total,
                adjusted,
                f,
                slopes,
                left,
                if slopes > 0.0 { f_sf(f, slopes, left) } else { f64::NAN },
            ]
        });
        let trials = self.trials.as_deref().filter(|trials| trials.iter().any(|&m| m != 1.0));
        let fingerprint = fingerprint(&self.response) ^ trials.map_or(0, fingerprint).rotate_left(1);
        Ok(Summary { solution, arrow_root, errors, statistics, pvalues, analysis, fingerprint })
    }
}

/// Whether every linear predictor of `inner` is one of `outer`, judged by one random predictor.
pub fn is_nested(inner: &Regression, outer: &Regression, control: &Control) -> Result<bool> {
    let basis = inner.prepare(false, control)?.basis;
    let mut weights = vec![0.0; inner.design.width()];
    Seed(0).stream(0).normals(&mut weights);
    let mut gap = vec![0.0; inner.design.rows];
    for (sign, offset) in [(1.0, &inner.offset), (-1.0, &outer.offset)] {
        offset.iter().for_each(|offset| add_scaled(&mut gap, sign, offset));
    }
    let predictor = basis.design.times(&basis.factor.inverse.combine_rows(&weights), None, control)?;
    let outer = outer.prepare(false, control)?;
    // Columns such as a float32's or a spline's are exact only to a few digits.
    Ok(outer.unexplained(&predictor, control)? < 1e-12 && outer.unexplained(&gap, control)? < 1e-12)
}
