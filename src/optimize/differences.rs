//! Derivatives of a black-box negative log-likelihood, by differences scaled to its own curvature.

use super::{Bounds, Objective, Quadratic};
use crate::error::Result;
use crate::math::linalg::{Matrix, packed};

pub struct Differences<'a> {
    f: &'a mut dyn FnMut(&[f64]) -> Result<f64>,
    bounds: &'a [Bounds],
    /// The last step along each direction, which is the next one's first guess.
    steps: Vec<f64>,
}

impl<'a> Differences<'a> {
    pub fn new(f: &'a mut dyn FnMut(&[f64]) -> Result<f64>, bounds: &'a [Bounds]) -> Self {
        Self { f, bounds, steps: vec![0.0; bounds.len()] }
    }

    fn at(&mut self, x: &[f64], moves: &[(&[f64], f64)]) -> Result<f64> {
        let point: Vec<f64> = (0..x.len())
            .map(|i| moves.iter().fold(x[i], |x, (direction, by)| x + direction[i] * by))
            .collect();
        if point.iter().zip(self.bounds).all(|(&x, bounds)| bounds.contains(x)) {
            (self.f)(&point)
        } else {
            Ok(f64::NAN)
        }
    }

    /// Sets step `j`, along `direction`, to about a thirtieth of a sigma. Gives how many such steps the
    /// middle of the stencil must lie from `x` to stay within the bounds, and the values two steps from it.
    fn fit_step(&mut self, x: &[f64], value: f64, direction: &[f64], j: usize) -> Result<(f64, [f64; 2])> {
        let mut h =
            if (1e-200..1e12).contains(&self.steps[j]) { self.steps[j] } else { 1e-4 * x[j].abs().max(1e-3) };
        let room = |sign: f64| {
            let each = (0..x.len()).filter(|&i| direction[i] != 0.0);
            each.map(|i| {
                ((if sign * direction[i] > 0.0 { self.bounds[i].upper } else { self.bounds[i].lower } - x[i])
                    / direction[i])
                    .abs()
            })
            .fold(f64::INFINITY, f64::min)
        };
        let (back, ahead) = (room(-1.0), room(1.0));
        let target = 1e-3f64.max(1e-10 * value.abs());
        let (mut ceiling, mut offset, mut ends) = ((back + ahead) / 5.0, 0.0, [0.0; 2]);
        for round in 0..40 {
            h = h.min(ceiling);
            // Near a bound a shorter step is better than a one-sided stencil, up to a point.
            if back.min(ahead) > 0.05 * h {
                h = h.min(back.min(ahead) / 2.01);
            }
            // A step that the coordinate can hold exactly adds no rounding of its own.
            let exact = (x[j].abs() + h) - x[j].abs();
            let step = if exact > 0.0 && exact < 1.0001 * h { exact } else { h };
            offset = if back < 2.0 * h {
                2.001
            } else if ahead < 2.0 * h {
                -2.001
            } else {
                0.0
            };
            let middle = if offset == 0.0 { value } else { self.at(x, &[(direction, offset * step)])? };
            for (end, by) in ends.iter_mut().zip([2.0, -2.0]) {
                *end = self.at(x, &[(direction, (offset + by) * step)])?;
            }
            self.steps[j] = step;
            let sides = ends[0] + ends[1];
            let factor = (4.0 * target / (sides - 2.0 * middle).abs()).sqrt();
            if !sides.is_finite() || !middle.is_finite() {
                ceiling = h / 8.0;
            } else if (0.5..=2.0).contains(&factor)
                || factor > 1.0
                    && h >= ceiling.min(back.min(ahead).max(0.05 * h) / 2.02).max(if offset == 0.0 {
                        0.0
                    } else {
                        ceiling
                    })
                || round == 39
            {
                break;
            } else {
                ceiling = if factor < 1.0 { h * 0.7 } else { ceiling };
                h *= factor.clamp(1e-3, 30.0);
            }
        }
        Ok((offset, ends))
    }
}

impl Objective for Differences<'_> {
    fn evaluate(&mut self, x: &[f64], basis: Option<&Matrix>, out: &mut Quadratic) -> Result<()> {
        let (n, value) = (x.len(), self.at(x, &[])?);
        out.all.fill(value);
        if !value.is_finite() {
            return Ok(());
        }
        let directions = basis.map_or_else(|| Matrix::identity(n), Matrix::transposed);
        let (mut offsets, mut ends) = (vec![0.0; n], vec![[0.0; 2]; n]);
        for j in 0..n {
            (offsets[j], ends[j]) = self.fit_step(x, value, &directions[j], j)?;
            offsets[j] *= self.steps[j];
        }
        let middle: Vec<f64> =
            (0..n).map(|i| (0..n).fold(x[i], |x, j| x + directions[(j, i)] * offsets[j])).collect();
        let centre = if middle == x { value } else { self.at(&middle, &[])? };
        let (gradient, hessian) = out.all[1..].split_at_mut(n);
        // Richardson's extrapolation from one step and two.
        let extrapolate = |near: f64, far: f64, ratio: f64| (4.0 * near - far / ratio) / 3.0;
        // Each direction's second differences, over one step and two.
        let mut bends = vec![[0.0; 2]; n];
        for i in 0..n {
            let (a, h) = (&directions[i], self.steps[i]);
            let mut at = |by: f64| self.at(&middle, &[(a, by * h)]);
            let near = [at(1.0)?, at(-1.0)?];
            let far = if middle == x { ends[i] } else { [at(2.0)?, at(-2.0)?] };
            gradient[i] = extrapolate(near[0] - near[1], far[0] - far[1], 2.0) / (2.0 * h);
            bends[i] = [near, far].map(|[above, below]| (above - centre) + (below - centre));
            hessian[packed(i, i)] = extrapolate(bends[i][0], bends[i][1], 4.0) / h / h;
            for j in 0..i {
                let (b, k) = (&directions[j], self.steps[j]);
                let mut twist = |which: usize, by: f64| -> Result<f64> {
                    let mut corner = |by: f64| self.at(&middle, &[(a, by * h), (b, by * k)]);
                    Ok((corner(by)? - centre) + (corner(-by)? - centre) - bends[i][which] - bends[j][which])
                };
                hessian[packed(i, j)] = extrapolate(twist(0, 1.0)?, twist(1, 2.0)?, 4.0) / (2.0 * h) / k;
            }
        }
        for i in 0..n {
            gradient[i] -= (0..n).map(|j| hessian[packed(i, j)] * offsets[j]).sum::<f64>();
            // Along a bound the slope can be had at `x` itself, and Newton's last steps need it exact.
            if offsets[i] == 0.0 && middle != x {
                let (a, h) = (&directions[i], self.steps[i]);
                let near = self.at(x, &[(a, h)])? - self.at(x, &[(a, -h)])?;
                gradient[i] = extrapolate(near, ends[i][0] - ends[i][1], 2.0) / (2.0 * h);
            }
        }
        Ok(())
    }

    fn resolution(&self) -> f64 {
        1e-20
    }
}
