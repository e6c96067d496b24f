//! The quasi-Newton method of Broyden, Fletcher, Goldfarb and Shanno, with a weak Wolfe line search
//! (Nocedal and Wright 2006, chapter 6). An answer stands only if no coordinate step improves on it.

use super::saddle::{oblique, other_starts};
use super::search::Unbounded;
use crate::error::Result;
use crate::math::linalg::{Matrix, dot};

/// The gradient at `x`, just evaluated to `value`: the function's own, or by central differences.
/// `steps` follow each coordinate's curvature from call to call.
fn gradient(f: &mut Unbounded, x: &mut [f64], value: f64, steps: &mut [f64], out: &mut [f64]) -> Result<()> {
    if f.known_gradient(x, out) {
        return Ok(());
    }
    for i in 0..x.len() {
        let (middle, widest) = (x[i], 6e-6 * x[i].abs().max(f.scales[i]));
        let h = (middle.abs() + steps[i].min(widest).max(1e-13 * middle.abs())) - middle.abs();
        let mut at = |t: f64| {
            x[i] = t;
            f.value(x)
        };
        let (above, below) = (at(middle + h)?, at(middle - h)?);
        x[i] = middle;
        out[i] = match (above.is_finite(), below.is_finite()) {
            (true, true) if h > 0.0 => (above - below) / (2.0 * h),
            (true, false) => (above - value) / h,
            (false, true) => (value - below) / h,
            _ => 0.0,
        };
        let bend = (above - value + (below - value)).abs();
        steps[i] = h * if bend > 0.0 { (1e-10 * value.abs() / bend).sqrt().max(0.03) } else { 10.0 };
        steps[i] = steps[i].max(1e-8 * widest).min(10.0 * h);
    }
    Ok(())
}

/// Moves `x` to a better point along some coordinate or along all at once, if there is one.
fn escape(f: &mut Unbounded, x: &mut [f64], value: f64, floor: f64) -> Result<bool> {
    for (size, i) in [1e-2, -1e-2, 1e-5, -1e-5]
        .into_iter()
        .flat_map(|size| (0..x.len()).map(move |i| (size, i)))
        .collect::<Vec<_>>()
    {
        let middle = x[i];
        x[i] += size * f.scales[i].max(0.1 * middle.abs());
        if f.value(x)? < value - floor {
            return Ok(true);
        }
        x[i] = middle;
    }
    for size in [3e-2, -3e-2] {
        let moved = |(i, x): (usize, &f64)| x + size * oblique(i) * f.scales[i].max(0.1 * x.abs());
        let point: Vec<f64> = x.iter().enumerate().map(moved).collect();
        if f.value(&point)? < value - floor {
            x.copy_from_slice(&point);
            return Ok(true);
        }
    }
    Ok(false)
}

/// Sets the inverse Hessian for a first step of at most one scale. Gives the steepest slope, by scales.
fn forget(inverse: &mut Matrix, g: &[f64], scales: &[f64]) -> f64 {
    let slope = g.iter().zip(scales).map(|(g, scale)| (g * scale).abs()).fold(1e-300, f64::max);
    *inverse = Matrix::from_fn(g.len(), |i, j| if i == j { scales[i].powi(2) / slope } else { 0.0 });
    slope
}

/// Updates the inverse Hessian from a step and the `change` that it made in the gradient.
pub(super) fn learn(inverse: &mut Matrix, step: &[f64], change: &[f64], bent: &mut [f64]) {
    let (n, curvature) = (step.len(), dot(step, change));
    if curvature > 0.0 {
        (0..n).for_each(|i| bent[i] = dot(&inverse[i], change) / curvature);
        let own = (1.0 + dot(change, bent)) / curvature;
        for (i, j) in (0..n).flat_map(|i| (0..n).map(move |j| (i, j))) {
            inverse[(i, j)] += own * step[i] * step[j] - bent[i] * step[j] - step[i] * bent[j];
        }
    }
}

/// A length near the least of `along`, and the value there, by parabolas; a length of 0 if none gains.
fn line_minimum(mut along: impl FnMut(f64) -> Result<f64>, value: f64, slope: f64) -> Result<(f64, f64)> {
    let (mut best, mut length, mut has_overshot) = ((0.0, value), 1.0, false);
    for _ in 0..12 {
        let (found, (last, least)) = (along(length)?, best);
        // The parabola through the last three points, of which the first two may be the start and its slope.
        let first = if last == 0.0 { slope } else { (least - value) / last };
        let bend = ((found - least) / (length - last) - first) / length;
        let vertex = if bend > 0.0 { (last - first / bend) / 2.0 } else { f64::INFINITY };
        if found < least {
            best = (length, found);
            if has_overshot || vertex < 1.5 * length {
                break;
            }
            length = vertex.min(4.0 * length);
        } else if last > 0.0 {
            break;
        } else {
            (has_overshot, length) = (true, vertex.clamp(0.1 * length, 0.5 * length));
        }
    }
    Ok(best)
}

/// Makes for a negative log-likelihood's minimum on few evaluations: gradients are one-sided, and
/// wait for a good point on each line. Tells whether it came within about a hundredth of a sigma.
fn hurry(f: &mut Unbounded, x: &mut [f64]) -> Result<bool> {
    let (n, mut inverse) = (x.len(), Matrix::default());
    let [mut g, mut change, mut step, mut point] = std::array::from_fn(|_| vec![0.0; n]);
    let began = f.value(x)?;
    let mut value = began;
    for round in 0..30 + 10 * n {
        point.copy_from_slice(x);
        for i in 0..n {
            point[i] += 1e-7 * x[i].abs().max(f.scales[i]);
            let slope = (f.value(&point)? - value) / (point[i] - x[i]);
            (change[i], g[i], point[i]) = (slope - g[i], slope, x[i]);
        }
        if round == 0 {
            forget(&mut inverse, &g, &f.scales);
        } else {
            // The update shrinks an inverse quickly, but is slow to grow one.
            let growth = dot(&step, &change) / dot(&change, &inverse.apply(&change));
            if growth > 1.0 {
                inverse = Matrix::from_fn(n, |i, j| inverse[(i, j)] * growth.min(3.0));
            }
            learn(&mut inverse, &step, &change, &mut point);
        }
        (0..n).for_each(|i| step[i] = -dot(&inverse[i], &g));
        let slope = dot(&g, &step);
        if !(slope <= 0.0 && slope.is_finite()) || f.failure().is_some() {
            break;
        }
        if -slope < 2e-5 && (round > n || began - value > 0.1) {
            return Ok(true);
        }
        let along = |length: f64| {
            (0..n).for_each(|i| point[i] = x[i] + length * step[i]);
            f.value(&point)
        };
        let (length, found) = line_minimum(along, value, slope)?;
        if length == 0.0 {
            break;
        }
        step.iter_mut().for_each(|step| *step *= length);
        x.iter_mut().zip(&step).for_each(|(x, step)| *x += step);
        value = found;
    }
    Ok(false)
}

/// Gives the reason if it fails.
pub(super) fn minimize(f: &mut Unbounded, x: &mut [f64], is_rough: bool) -> Result<Option<&'static str>> {
    if is_rough {
        return if hurry(f, x)? { Ok(None) } else { descend(f, x, true) };
    }
    let mut failure = descend(f, x, false)?;
    // Slopes vanish at a saddle too. Each round leaves one behind.
    for _ in 0..x.len() {
        if failure.is_some() {
            break;
        }
        let (value, mut has_moved) = (f.value(x)?, false);
        for mut start in other_starts(f, x)? {
            let own = descend(f, &mut start, false)?;
            if f.value(&start)? < value - 1e-10 * value.abs() - 1e-14 {
                x.copy_from_slice(&start);
                (failure, has_moved) = (own, true);
                break;
            }
        }
        if !has_moved {
            break;
        }
    }
    Ok(failure)
}

/// Goes down to a point from which no short step gains.
fn descend(f: &mut Unbounded, x: &mut [f64], is_rough: bool) -> Result<Option<&'static str>> {
    let n = x.len();
    let [mut g, mut next, mut next_g, mut direction, mut bent] = std::array::from_fn(|_| vec![0.0; n]);
    let (mut steps, mut inverse) = (vec![f64::INFINITY; n], Matrix::identity(n));
    let mut floor = f64::NAN;
    // Each round forgets the curvature learnt so far.
    for _ in 0..100 {
        let mut value = f.value(x)?;
        if !value.is_finite() {
            return Ok(f.failure().or(Some("the function is infinite or NaN at the start")));
        }
        gradient(f, x, value, &mut steps, &mut g)?;
        let slope = forget(&mut inverse, &g, &f.scales);
        floor = if floor.is_nan() { 1e-15 * slope.min(1.0) } else { floor };
        let (began, mut idle) = (value, 0);
        while idle < 3 {
            if let Some(failure) = f.failure() {
                return Ok(Some(failure));
            }
            (0..n).for_each(|i| direction[i] = -dot(&inverse[i], &g));
            let (slope, mut length, mut bracket, mut accepted) =
                (dot(&g, &direction), 1.0, [0.0, f64::INFINITY], None);
            for _ in (0..50).take_while(|_| slope < 0.0) {
                (0..n).for_each(|i| bent[i] = x[i] + length * direction[i]);
                let found = if bent == x { break } else { f.value(&bent)? };
                if found <= value + 1e-4 * length * slope {
                    next.copy_from_slice(&bent);
                    gradient(f, &mut next, found, &mut steps, &mut next_g)?;
                    (accepted, bracket[0]) = (Some(found), length);
                    if !(dot(&next_g, &direction) < 0.9 * slope) || bracket[1] < 1.1 * length {
                        break;
                    }
                } else {
                    bracket[1] = length;
                }
                length = if bracket[1].is_finite() {
                    bracket[0] + 0.3 * (bracket[1] - bracket[0])
                } else {
                    4.0 * length
                };
            }
            let Some(found) = accepted else { break };
            if is_rough && began - value > 0.1 && -slope < 1e-6 {
                return Ok(None);
            }
            idle = if value - found <= 4e-16 * value.abs() + 1e-6 * floor { idle + 1 } else { 0 };
            // From here `direction` is the step, and `g` the change in the gradient.
            (0..n).for_each(|i| (direction[i], g[i]) = (next[i] - x[i], next_g[i] - g[i]));
            learn(&mut inverse, &direction, &g, &mut bent);
            x.copy_from_slice(&next);
            g.copy_from_slice(&next_g);
            value = found;
        }
        let floor = 1e-12 * value.abs() + 100.0 * floor;
        if began - value <= floor && !escape(f, x, value, floor)? {
            return Ok(None);
        }
    }
    Ok(Some("the search keeps stalling; the function may not be smooth, so try Nelder-Mead"))
}
