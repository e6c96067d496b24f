//! Newton's method on differences, along directions that the function chooses afresh at each point.
//!
//! A covariance factor has no fixed scale: a useful step is in proportion to the factor itself, and
//! turns with it. The evaluations of one step are independent, and share the threads.

use crate::error::Result;
use crate::parallel::Control;
use crate::refuse;
use crate::regression::dense::{Factor, Square, add_scaled, dot};

const MAX_STEPS: usize = 200;

/// A value of a function, and about how far rounding may have moved it.
#[derive(Clone, Copy)]
pub struct Reading {
    pub value: f64,
    pub noise: f64,
}

impl Reading {
    /// The step of a difference that balances rounding against truncation.
    pub fn spacing(self) -> f64 {
        (0.3 * pxfm::f_cbrt(self.noise)).clamp(1e-4, 0.05)
    }
}

pub trait Surface: Sync {
    /// NaN or infinite where the function cannot be computed.
    fn read(&self, point: &[f64], control: &Control) -> Result<Reading>;
    /// As rows, directions along which the function changes its shape over a distance of about one.
    fn frame(&self, point: &[f64]) -> Square;
    /// A rough time for one reading.
    fn nanos(&self) -> f64;
}

pub fn moved(point: &[f64], frame: &Square, scale: f64, step: &[f64]) -> Vec<f64> {
    let mut moved = point.to_vec();
    step.iter().enumerate().for_each(|(i, part)| add_scaled(&mut moved, scale * part, &frame[i]));
    moved
}

/// The gradient and the Hessian at zero of `f`, which is `centre` there, by central differences. The
/// mixed derivatives, which cost the most, are those of `known` if it is given.
pub fn differences(
    size: usize,
    centre: f64,
    h: f64,
    nanos: f64,
    known: Option<&Square>,
    f: impl Fn(&[f64], &Control) -> Result<f64> + Sync,
    control: &Control,
) -> Result<(Vec<f64>, Square)> {
    let mixed = (0..size).filter(|_| known.is_none()).flat_map(|i| (0..i).map(move |j| (i, j)));
    let pairs: Vec<_> = (0..size).map(|i| (i, i)).chain(mixed).collect();
    let units = 2 * pairs.len();
    let values = control.map(
        units,
        nanos * units as f64,
        || vec![0.0; size],
        |step, unit, control| {
            let ((i, j), h) = (pairs[unit / 2], if unit % 2 == 0 { h } else { -h });
            step.fill(0.0);
            (step[i], step[j]) = (h, h);
            Ok(f(step, control)? - centre)
        },
    )?;
    let at = |i: usize, j: usize| &values[2 * if i == j { i } else { size + i * (i - 1) / 2 + j }..][..2];
    let bend = |i: usize, j: usize| (at(i, j)[0] + at(i, j)[1]) / (h * h);
    let hessian = Square::from_fn(size, |i, j| match known {
        _ if i == j => bend(i, i),
        Some(known) => known[i][j],
        None => 0.5 * (bend(i.max(j), i.min(j)) - (bend(i, i) + bend(j, j))),
    });
    Ok(((0..size).map(|i| (at(i, i)[0] - at(i, i)[1]) / (2.0 * h)).collect(), hessian))
}

fn longest(step: &[f64]) -> f64 {
    step.iter().fold(0.0, |longest, part| part.abs().max(longest))
}

/// The step of a Hessian whose diagonal is raised until it is positive (Marquardt 1963).
fn damped_step(gradient: &[f64], hessian: &Square) -> Option<Vec<f64>> {
    let scale = |i: usize| hessian[i][i].abs().max(gradient[i].abs()) + 1e-6;
    std::iter::successors(Some(1e-4), |damping| Some(damping * 4.0)).take(40).find_map(|damping| {
        let mut raised = hessian.clone();
        (0..raised.size).for_each(|i| raised[i][i] += damping * scale(i));
        let factor = Factor::of(&raised);
        factor.is_complete().then(|| factor.solve(gradient)).filter(|step| longest(step) <= 1.0)
    })
}

/// Moves `point` to a local minimum of `surface`, and returns the value there.
pub fn minimize(surface: &impl Surface, point: &mut Vec<f64>, control: &Control) -> Result<f64> {
    let mut here = surface.read(point, control)?;
    let (mut known, mut last_promised) = (None::<Square>, f64::INFINITY);
    for _ in 0..MAX_STEPS {
        if !here.value.is_finite() {
            break;
        }
        let frame = surface.frame(point);
        let along = |scale: f64, step: &[f64], control: &Control| {
            surface.read(&moved(point, &frame, scale, step), control)
        };
        let h = here.spacing();
        let value = |step: &[f64], control: &Control| Ok(along(1.0, step, control)?.value);
        let (gradient, hessian) =
            differences(point.len(), here.value, h, surface.nanos(), known.as_ref(), value, control)?;
        if !hessian.entries.iter().all(|entry| entry.is_finite()) {
            break;
        }
        let factor = Factor::of(&hessian);
        let newton = factor.is_complete().then(|| factor.solve(&gradient));
        let is_fresh = known.take().is_none() || point.len() == 1;
        let enough = if is_fresh { 1e-6 } else { 1e-9 };
        let promised = newton.as_ref().map_or(f64::INFINITY, |step| dot(step, &gradient));
        if let Some(step) =
            newton.as_ref().filter(|step| promised < enough + here.noise && longest(step) < 10.0 * h)
        {
            *point = moved(point, &frame, -1.0, step);
            return Ok(here.value - 0.5 * promised);
        }
        if newton.as_ref().is_some_and(|step| longest(step) < 0.1) && promised < 0.01 * last_promised {
            known = Some(hessian.clone());
        }
        last_promised = promised;
        let downhill =
            newton.filter(|step| longest(step) <= 1.0).or_else(|| damped_step(&gradient, &hessian));
        // A zero variance is always a stationary point. Where it is a saddle, this is the way out.
        let bent = factor.growth.iter().position(|growth| growth.is_infinite()).map(|j| {
            let scale = 0.5f64.copysign(dot(&factor.inverse[j], &gradient)) / longest(&factor.inverse[j]);
            factor.inverse[j].iter().map(|part| part * scale).collect::<Vec<_>>()
        });
        let (mut best, mut best_point) = (here, None);
        for step in downhill.iter().chain(&bent) {
            if here.value - best.value > 1e-2 {
                break;
            }
            let (mut scale, mut reading) = (-1.0, along(-1.0, step, control)?);
            let grows = reading.value < here.value && longest(step) > 0.1;
            while !(reading.value < here.value) && -scale * longest(step) > 0.1 * h {
                scale *= 0.3;
                reading = along(scale, step, control)?;
            }
            while grows && scale > -1e3 {
                let further = along(2.0 * scale, step, control)?;
                if !(further.value < reading.value) {
                    break;
                }
                (scale, reading) = (2.0 * scale, further);
            }
            if reading.value < best.value {
                (best, best_point) = (reading, Some(moved(point, &frame, scale, step)));
            }
        }
        let stalled = here.value - best.value <= 1e-12 + here.noise;
        if let Some(best_point) = best_point {
            (*point, here) = (best_point, best);
        }
        if stalled && is_fresh {
            // Neither the slope nor the curvature leads lower: a minimum, if the slope is as flat as it seems.
            let steep = |i: usize| {
                gradient[i] * gradient[i] > (1e-6 + 100.0 * here.noise) * hessian[i][i].abs().max(1.0)
            };
            if (0..point.len()).any(steep) {
                break;
            }
            return Ok(here.value);
        }
    }
    refuse!(
        Fit(NoConvergence),
        "the search for the variances between groups did not converge; try fewer group terms"
    )
}
