//! Means at new rows, and their intervals.

use super::family::Family;
use crate::design::{Design, check_finite};
use crate::error::{Result, check_level};
use crate::math::linalg::Matrix;
use crate::math::special::t_isf;
use crate::parallel::Control;

/// What makes a prediction uncertain.
pub struct Band<'a> {
    pub level: f64,
    /// Of Student's t; infinite for the normal law.
    pub df: f64,
    /// The standard deviation of what is new in each row.
    pub noise: f64,
    /// Columns with independent uncertain coefficients, and `F` where `F' F` is their covariance.
    pub sources: Vec<(Design<'a>, Matrix)>,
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
    let sources = band.iter().flat_map(|band| &band.sources).map(|(design, _)| design);
    for design in parts.iter().map(|(design, _)| design).chain(sources) {
        design.named_values().try_for_each(|(name, values)| check_finite(name, values))?;
    }
    let mut centre = offset.map(<[f64]>::to_vec);
    for (design, coefficients) in parts {
        centre = Some(design.times(coefficients, centre.as_deref(), control)?);
    }
    let mut columns = vec![centre.unwrap_or_default()];
    if let Some(band) = band {
        let mut variances = vec![band.noise * band.noise; columns[0].len()];
        for (design, root) in &band.sources {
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
        let reach = reach(band.level, band.df)?;
        for side in [-reach, reach] {
            columns.push(columns[0].iter().zip(&variances).map(|(eta, v)| eta + side * v.sqrt()).collect());
        }
    }
    columns.iter_mut().for_each(|column| family.to_means(column));
    Ok(columns)
}
