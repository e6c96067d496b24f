//! Means at new rows, and their intervals.

use super::family::Family;
use crate::design::{Design, check_finite};
use crate::error::{Result, check_level};
use crate::fit::linear::multilevel::{Covariances, Satterthwaite};
use crate::math::special::t_isf;
use crate::parallel::Control;

/// What makes a prediction uncertain.
pub struct Band<'a> {
    pub level: f64,
    /// The columns of the coefficients, and then those of each grouping whose effects are new.
    pub designs: Vec<Design<'a>>,
    /// Whether the band is for a new response, and so holds the residual noise.
    pub has_noise: bool,
    pub covariances: Covariances,
    /// Of Student's t, or infinite for the normal law. Under `satterthwaite` each row has its own.
    pub df: f64,
    pub satterthwaite: Option<Satterthwaite>,
}

impl Band<'_> {
    /// Each row's variance.
    fn variances(&self, covariances: &Covariances, control: &Control) -> Result<Vec<f64>> {
        let noise = if self.has_noise { covariances.sigma.powi(2) } else { 0.0 };
        let mut variances = vec![noise; self.designs[0].rows];
        for (design, root) in self.designs.iter().zip(&covariances.roots) {
            // Squaring `F x` loses half the digits that `x' F' F x` would.
            design.sweep(
                control,
                &mut variances,
                || (),
                |(), panel, _, variances| {
                    for k in 0..root.size {
                        panel.set_response(None, 0.0);
                        panel.add(&root[k]);
                        variances.iter_mut().zip(panel.response().iter()).for_each(|(sum, x)| *sum += x * x);
                    }
                },
            )?;
        }
        Ok(variances)
    }

    /// How far each row's interval reaches to either side.
    fn half_widths(&self, control: &Control) -> Result<Vec<f64>> {
        const CHUNK: usize = 1024;
        let shared = reach(self.level, self.df)?;
        let mut widths = self.variances(&self.covariances, control)?;
        let Some(satterthwaite) = &self.satterthwaite else {
            return Ok(widths.iter().map(|variance| shared * variance.sqrt()).collect());
        };
        let near: Vec<_> =
            satterthwaite.points.iter().map(|point| self.variances(point, control)).collect::<Result<_>>()?;
        let nanos = 1e3 * widths.len() as f64;
        control.map_parts(widths.chunks_mut(CHUNK), nanos, Vec::new, |variances, chunk, widths, _| {
            for (row, width) in (chunk * CHUNK..).zip(widths) {
                variances.clear();
                variances.extend(near.iter().map(|at| at[row]));
                *width = reach(self.level, satterthwaite.df(variances))? * width.sqrt();
            }
            Ok(())
        })?;
        Ok(widths)
    }
}

/// How many errors an interval reaches to each side, under Student's t.
pub fn reach(level: f64, df: f64) -> Result<f64> {
    check_level(level)?;
    Ok(t_isf(0.5 * (1.0 - level), df))
}

/// The mean of each row and, with a band, the lower and the upper ends of its interval.
///
/// The linear predictor is the offset and the sum of the `parts`, each a design with its coefficients.
pub fn predict(
    family: Family,
    parts: &[(Design, Vec<f64>)],
    offset: Option<&[f64]>,
    band: Option<&Band>,
    control: &Control,
) -> Result<Vec<Vec<f64>>> {
    offset.iter().try_for_each(|offset| check_finite("offset", offset))?;
    let sources = band.iter().flat_map(|band| &band.designs);
    for design in parts.iter().map(|(design, _)| design).chain(sources) {
        design.named_values().try_for_each(|(name, values)| check_finite(name, values))?;
    }
    let mut centre = offset.map(<[f64]>::to_vec);
    for (design, coefficients) in parts {
        centre = Some(design.times(coefficients, centre.as_deref(), control)?);
    }
    let mut columns = vec![centre.unwrap_or_default()];
    if let Some(band) = band {
        let widths = band.half_widths(control)?;
        for side in [-1.0, 1.0] {
            columns.push(columns[0].iter().zip(&widths).map(|(eta, width)| eta + side * width).collect());
        }
    }
    columns.iter_mut().for_each(|column| family.to_means(column));
    Ok(columns)
}
