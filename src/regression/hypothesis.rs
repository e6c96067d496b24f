//! The F test of a multilevel model's fixed effects.

use super::problem::Regression;
use crate::design::Design;
use crate::design::panel::Wide;
use crate::error::Result;
use crate::fit::linear::least_squares;
use crate::math::dense::{Factor, add_scaled};
use crate::math::linalg::dot;
use crate::parallel::Control;
use crate::random::Seed;
use crate::refuse;

pub struct FTest {
    pub statistic: f64,
    pub df: f64,
    pub residual_df: f64,
}

/// `X' y`.
fn products(design: &Design, y: &[f64], control: &Control) -> Result<Vec<f64>> {
    let zeros = vec![0.0; design.width()];
    let parts = design.sweep(
        control,
        &mut [],
        || vec![Wide::default(); zeros.len() + 2],
        |sums, panel, rows, _| {
            panel.set_response(Some(&y[rows]), 0.0);
            panel.add_exactly(&zeros);
            panel.add_exact_products(sums);
        },
    )?;
    Ok((0..zeros.len()).map(|j| parts.iter().map(|sums| sums[j].high + sums[j].low).sum()).collect())
}

/// Wald's F for the fixed part of `null` within that of `alt`, under the REML variances of `alt`.
///
/// The null's columns must lie in the span of the alternative's, and be fewer.
pub fn fixed_effects_test(null: &Regression, alt: &Regression, control: &Control) -> Result<FTest> {
    let restricted = Regression { reml: true, ..alt.clone() };
    let (inner, outer) = (null.basis(control)?, restricted.prepare(false, control)?);
    let fit = outer.fit_observed(control)?;
    let Some(satterthwaite) = &fit.satterthwaite else {
        refuse!(Model, "an F test of fixed effects needs a multilevel model")
    };
    // What the alternative's fitted mean has beyond the null's offset.
    let mut mean = alt.design.times(&fit.coefficients, alt.offset.as_deref(), control)?;
    null.offset.iter().for_each(|offset| add_scaled(&mut mean, -1.0, offset));
    let beyond_null = |y: &[f64]| -> Result<Vec<f64>> {
        let start = vec![0.0; null.design.width()];
        Ok(least_squares::fit(&null.design, &inner, y, start, true, control)?.residuals)
    };
    let mean = beyond_null(&mean)?;

    // Random predictors of the alternative, less their part in the null, span what the null denies.
    let (mut stream, mut draws) = (Seed(0).stream(0), vec![0.0; alt.design.width()]);
    let (mut contrasts, mut estimates) = (Vec::new(), Vec::new());
    for _ in null.design.width()..alt.design.width() {
        stream.normals(&mut draws);
        let weights = outer.basis.factor.inverse.combine_rows(&draws);
        let direction = beyond_null(&outer.basis.design.times(&weights, None, control)?)?;
        contrasts.push(products(&alt.design, &direction, control)?);
        estimates.push(dot(&direction, &mean));
    }
    let scores = Factor::of(&fit.root.of_contrasts(&contrasts)).whiten(&estimates);
    let df = contrasts.len() as f64;
    Ok(FTest {
        statistic: dot(&scores, &scores) / df,
        df,
        residual_df: satterthwaite.contrast_df(&contrasts),
    })
}
