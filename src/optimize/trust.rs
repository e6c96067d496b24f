//! The step that minimises a quadratic inside a ball (Moré and Sorensen 1983).

use crate::math::cholesky::{backward, factor, forward};
use crate::math::linalg::dot;

/// Minimises `g'p + p'Ap / 2` over `|p| <= radius`, roughly. `l` and `spare` are room to work in.
pub(super) fn solve(
    a: &[f64],
    g: &[f64],
    (radius, is_cautious): (f64, bool),
    p: &mut [f64],
    l: &mut [f64],
    spare: &mut [f64],
) {
    let n = g.len();
    let norm = |x: &[f64]| dot(x, x).sqrt();
    // Factors `A + shift I` and solves for the step.
    let attempt = |shift: f64, p: &mut [f64], l: &mut [f64]| {
        l.copy_from_slice(a);
        (0..n).for_each(|i| l[i * n + i] += shift);
        factor(l, n)?;
        p.iter_mut().zip(g).for_each(|(p, g)| *p = -g);
        forward(l, n, p);
        backward(l, n, p);
        Some(norm(p))
    };
    let size = a.chunks(n).map(|row| row.iter().map(|x| x.abs()).sum()).fold(1e-290, f64::max);
    let (mut low, mut high) = (1e-15 * size, 1.01 * size + norm(g) / radius);
    let mut shift = low;
    // Where the curvature is negative the model is poor, and its long steps leap into other valleys.
    if is_cautious && attempt(1e-12 * size, p, l).is_none() {
        let mut bracket = [1e-12 * size, 1.01 * size];
        while bracket[1] > 1.2 * bracket[0] {
            let middle = bracket[0].sqrt() * bracket[1].sqrt();
            bracket[usize::from(attempt(middle, p, l).is_some())] = middle;
        }
        if attempt(16.0 * bracket[1], p, l).is_some_and(|length| length < radius && -dot(p, g) > 1e-3) {
            return;
        }
    }
    for _ in 0..40 {
        let mut guess = f64::NAN;
        match attempt(shift, p, l) {
            Some(length) if (0.9 * radius..=1.1 * radius).contains(&length) => return,
            Some(length) => {
                *(if length < radius { &mut high } else { &mut low }) = shift;
                spare.copy_from_slice(p);
                forward(l, n, spare);
                guess = shift + (length / norm(spare)).powi(2) * (length - radius) / radius;
            }
            None => low = shift,
        }
        if high <= 1.02 * low {
            break;
        }
        shift = if low < guess && guess < high { guess } else { low.sqrt() * high.sqrt() };
    }
    let Some(length) = attempt(high, p, l) else { return p.fill(0.0) };
    if high < 1e-9 * size || length >= radius {
        return;
    }
    // The hard case, as at a saddle: go the rest of the way along the most negative curvature.
    spare.iter_mut().enumerate().for_each(|(i, z)| *z = super::saddle::oblique(i));
    for _ in 0..4 {
        forward(l, n, spare);
        backward(l, n, spare);
        let length = norm(spare);
        spare.iter_mut().for_each(|z| *z /= length);
    }
    let along = dot(p, spare);
    let further =
        ((along * along + (radius - length) * (radius + length)).sqrt() - along.abs()).copysign(along);
    p.iter_mut().zip(spare).for_each(|(p, z)| *p += further * *z);
}
