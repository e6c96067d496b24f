//! Ends a simplex search at a smooth minimum, by Newton's method on differences.
//!
//! A simplex gains its last digits as slowly as its first, and then needs a second search to check
//! them. A parabola gives both, if the function is the same one on stencils of different sizes.

use super::search::Unbounded;
use crate::error::Result;
use crate::math::cholesky::{backward, factor, forward};
use crate::math::linalg::dot;

/// The most variables, since a stencil grows as their square.
const MAX_SIZE: usize = 50;

/// Writes the gradient and the Hessian's lower triangle, in units of the `steps`.
pub(super) fn stencil(
    f: &mut Unbounded,
    (value, x): (f64, &[f64]),
    steps: &[f64],
    slope: &mut [f64],
    bend: &mut [f64],
) -> Result<()> {
    let (n, mut point) = (x.len(), x.to_vec());
    let mut rises = |i: usize, j: usize| -> Result<[f64; 2]> {
        let mut rises = [1.0, -1.0];
        for rise in &mut rises {
            (point[i], point[j]) = (x[i] + *rise * steps[i], x[j] + *rise * steps[j]);
            *rise = f.value(&point)? - value;
        }
        (point[i], point[j]) = (x[i], x[j]);
        Ok(rises)
    };
    for i in 0..n {
        let [above, below] = rises(i, i)?;
        (slope[i], bend[i * n + i]) = ((above - below) / 2.0, above + below);
        for j in 0..i {
            let [above, below] = rises(i, j)?;
            bend[i * n + j] = (above + below - bend[i * n + i] - bend[j * n + j]) / 2.0;
        }
    }
    Ok(())
}

/// Tells whether it reached a minimum from `x`, to within `floor` in value.
pub(super) fn finish(f: &mut Unbounded, mut value: f64, x: &[f64], floor: f64) -> Result<bool> {
    let (n, mut x) = (x.len(), x.to_vec());
    if n > MAX_SIZE {
        return Ok(false);
    }
    let mut steps: Vec<f64> = x.iter().zip(&f.scales).map(|(x, scale)| 1e-5 * x.abs().max(*scale)).collect();
    let (mut slope, mut l, mut pivots) = (vec![0.0; n], vec![0.0; n * n], vec![0.0; n]);
    for _ in 0..5 {
        steps.iter_mut().zip(&x).for_each(|(step, x)| *step = (x.abs() + *step) - x.abs());
        stencil(f, (value, &x), &steps, &mut slope, &mut l)?;
        let bends: Vec<f64> = (0..n).map(|i| l[i * n + i]).collect();
        if factor(&mut l, n).is_none() {
            return Ok(false);
        }
        forward(&l, n, &mut slope);
        let promised = dot(&slope, &slope) / 2.0;
        backward(&l, n, &mut slope);
        (0..n).for_each(|i| x[i] -= slope[i] * steps[i]);
        let (before, blur) = (std::mem::replace(&mut value, f.value(&x)?), 1e-14 * value.abs() + floor);
        if !((before - value - promised).abs() <= 0.5 * promised + 10.0 * blur) {
            return Ok(false);
        }
        let mut is_steady = true;
        for i in 0..n {
            let pivot = l[i * n + i] * steps[i];
            is_steady &= (std::mem::replace(&mut pivots[i], pivot) - pivot).abs() < 0.02 * pivot;
            // The next stencil is smaller, and so fine that a kink or a ripple would show.
            steps[i] *= (1e5 * blur / bends[i]).sqrt().min(0.5);
        }
        if promised <= blur && is_steady {
            return Ok(true);
        }
    }
    Ok(false)
}
