//! Derivatives along other directions than the coordinates, for objectives too wide to be differentiated again.

use crate::error::Result;
use crate::math::linalg::{Matrix, dot, packed};
use crate::optimize::Quadratic;

/// A direction that keeps less than this share of its coordinates' curvature has lost too many digits.
const WEAK: f64 = 1e-5;

/// Turns derivatives by the coordinates into those along the columns of `basis`. `along` may give the Hessian's
/// products with some directions more exactly than the Hessian does.
pub fn rebase(
    at: &mut Quadratic,
    basis: &Matrix,
    along: impl FnOnce(&[&[f64]]) -> Result<Vec<Vec<f64>>>,
) -> Result<()> {
    let (size, directions) = (basis.size, basis.transposed());
    let mut hessian = directions.around(&Matrix::from_packed(size, at.hessian()));
    let plain: Vec<f64> = (0..size).map(|i| at.hessian()[packed(i, i)].abs()).collect();
    let kept = |j: usize| {
        hessian[j][j].abs() / directions[j].iter().zip(&plain).map(|(b, h)| b * b * h).sum::<f64>()
    };
    let mut weak: Vec<(f64, usize)> =
        (0..size).map(|j| (kept(j), j)).filter(|&(kept, _)| kept < WEAK).collect();
    // Between two weak directions, the weaker one's product is the more exact.
    weak.sort_by(|a, b| b.0.total_cmp(&a.0));
    if !weak.is_empty() {
        let products = along(&weak.iter().map(|&(_, j)| &directions[j]).collect::<Vec<_>>())?;
        for (&(_, j), product) in weak.iter().zip(products) {
            (0..size).for_each(|i| hessian.set_both(i, j, dot(&directions[i], &product)));
        }
    }
    let gradient = directions.apply(at.gradient());
    at.all.truncate(1);
    at.all.extend(gradient.iter().chain((0..size).flat_map(|i| &hessian[i][..=i])));
    Ok(())
}
