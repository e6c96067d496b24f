//! Gaps in the training rows, by EM under the pooled covariance (Little and Rubin 2002, section 11.2).
//!
//! To fill a gap with its column's mean would break the correlations, which may be all that tells the
//! classes apart.

use super::moments::{Moments, Smoothing};
use super::table::Rows;
use crate::error::Result;
use crate::math::linalg::{Matrix, dot};
use crate::parallel::Control;

const MAX_ROUNDS: usize = 12;
/// EM stops once no column's variance, given the other columns, changes by more than this share.
const TOLERANCE: f64 = 0.02;
const LEAST_SHRINKAGE: f64 = 1e-4;

/// Some columns, and the rows that lack just those.
type Pattern = (Vec<usize>, Vec<usize>);

fn patterns(rows: &Rows) -> Vec<Pattern> {
    let mut gaps: Vec<(usize, usize)> = Vec::new();
    for (c, column) in rows.numbers.iter().enumerate() {
        gaps.extend((0..rows.len).filter(|&row| column[row].is_nan()).map(|row| (row, c)));
    }
    gaps.sort_unstable();
    let by_row =
        gaps.chunk_by(|a, b| a.0 == b.0).map(|own| (own.iter().map(|gap| gap.1).collect(), own[0].0));
    let mut by_row: Vec<(Vec<usize>, usize)> = by_row.collect();
    by_row.sort_unstable();
    let alike = by_row.chunk_by(|a, b| a.0 == b.0);
    alike.map(|own| (own[0].0.clone(), own.iter().map(|row| row.1).collect())).collect()
}

/// Sets the gaps of a pattern to their means given the rest of each row, and adds their covariances to `unseen`.
fn expect((lacking, rows): &Pattern, precision: &Matrix, residuals: &mut [Vec<f64>], unseen: &mut Matrix) {
    let Some(covariance) = precision.restricted(lacking).inverse() else { return };
    for &row in rows {
        let mut known: Vec<f64> = residuals.iter().map(|column| column[row]).collect();
        lacking.iter().for_each(|&c| known[c] = 0.0);
        let pulls: Vec<f64> = lacking.iter().map(|&c| -dot(&precision[c], &known)).collect();
        lacking.iter().zip(covariance.apply(&pulls)).for_each(|(&c, mean)| residuals[c][row] = mean);
    }
    for (a, &i) in lacking.iter().enumerate() {
        lacking
            .iter()
            .zip(&covariance[a])
            .for_each(|(&j, entry)| unseen[(i, j)] += rows.len() as f64 * entry);
    }
}

/// Fills the gaps of `rows` in their `moments`, where they stand at their columns' means.
pub(super) fn fill(moments: &mut Moments, rows: &[Rows], control: &Control) -> Result<()> {
    let patterns: Vec<Vec<Pattern>> = rows.iter().map(patterns).collect();
    if patterns.iter().all(Vec::is_empty) {
        return Ok(());
    }
    // With few rows to a column, the other columns would seem to tell each gap exactly.
    let (width, count) = (moments.transforms.len(), rows.iter().map(|class| class.len).sum::<usize>());
    let shrinkage = (width as f64 / (width + count) as f64).powi(2).max(LEAST_SHRINKAGE);
    let mut before = vec![0.0; width];
    for _ in 0..MAX_ROUNDS {
        let Some(precision) = moments.covariance(0, Smoothing { pooling: 1.0, shrinkage }).inverse() else {
            break;
        };
        if (0..width).all(|c| (before[c] / precision[(c, c)] - 1.0).abs() < TOLERANCE) {
            break;
        }
        before = (0..width).map(|c| precision[(c, c)]).collect();
        for (class, patterns) in moments.classes.iter_mut().zip(&patterns).filter(|own| !own.1.is_empty()) {
            let mut unseen = Matrix::zeros(width);
            for pattern in patterns {
                control.check()?;
                expect(pattern, &precision, &mut class.residuals, &mut unseen);
            }
            class.recentre(control)?;
            // The scatter has one degree of freedom fewer than rows.
            let share = 1.0 - (class.len as f64).recip();
            crate::math::dense::add_scaled(&mut class.scatter.values, share, &unseen.values);
        }
        moments.pool();
    }
    Ok(())
}
