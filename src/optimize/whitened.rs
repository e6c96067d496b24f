//! A search for a minimum whose Hessian is already about known, on few evaluations.

use super::bfgs::learn;
use crate::error::Result;
use crate::math::linalg::{Matrix, dot};

/// The step of the differences. It is long, because the function may itself be the end of a search.
const STEP: f64 = 1e-3;
/// The squared distance from the minimum, in standard errors, at which it is reached.
const REACHED: f64 = 1e-11;
const MAX_ROUNDS: usize = 40;

/// Minimises a negative log-likelihood by BFGS from 0, in coordinates whose errors are about 1. NaN is a
/// wall. Gives the least value met.
pub fn descend_whitened(mut f: impl FnMut(&[f64]) -> Result<f64>, size: usize) -> Result<f64> {
    let [mut x, mut gradient, mut change, mut step, mut point] = std::array::from_fn(|_| vec![0.0; size]);
    let (mut value, mut inverse) = (f(&x)?, Matrix::identity(size));
    for round in (0..MAX_ROUNDS).take_while(|_| size > 0) {
        if !value.is_finite() {
            break;
        }
        point.copy_from_slice(&x);
        for i in 0..size {
            let [up, down] = [STEP, -STEP].map(|by| {
                point[i] = x[i] + by;
                f(&point).map(|found| if found.is_finite() { found } else { value })
            });
            let (up, down) = (up?, down?);
            let (slope, bend) = ((up - down) / (2.0 * STEP), (up + down - 2.0 * value) / (STEP * STEP));
            (change[i], gradient[i], point[i]) = (slope - gradient[i], slope, x[i]);
            if round == 0 && bend > 0.01 {
                inverse[(i, i)] = 1.0 / bend;
            }
        }
        if round > 0 {
            learn(&mut inverse, &step, &change, &mut point);
        }
        step = inverse.apply(&gradient).into_iter().map(|by| -by).collect();
        let promised = -dot(&gradient, &step);
        if !(promised > REACHED) {
            break;
        }
        let before = value;
        for _ in 0..if promised < 1e-7 { 1 } else { 12 } {
            (0..size).for_each(|i| point[i] = x[i] + step[i]);
            let found = f(&point)?;
            if found < value {
                value = found;
                break;
            }
            step.iter_mut().for_each(|by| *by *= 0.3);
        }
        if value == before || promised < 1e-7 {
            break;
        }
        x.copy_from_slice(&point);
    }
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skewed_bowl_takes_few_evaluations() {
        let mut count = 0;
        let bowl = |x: &[f64]| {
            count += 1;
            Ok(pxfm::f_exp(x[0] - 1.0) - x[0] + (x[1] - 0.5 * x[0]).powi(2))
        };
        assert!(descend_whitened(bowl, 2).unwrap().abs() < 1e-7);
        assert!(count < 60, "{count}");
    }
}
