//! A minimiser along directions that the function chooses afresh at each point.
//!
//! A covariance factor has no fixed scale: a useful step is in proportion to the factor itself, and
//! turns with it. BFGS updates lead the way where they are the cheaper, and a Hessian from differences
//! always has the last word. The readings of one Hessian are independent, and share the threads.

use crate::error::Result;
use crate::math::dense::{Factor, add_scaled};
use crate::math::linalg::{Matrix, dot};
use crate::parallel::Control;
use crate::refuse;

const MAX_ROUNDS: usize = 200;
/// Updates after which the Hessian is measured again.
const MAX_UPDATES: usize = 50;

#[derive(Clone)]
pub struct Reading {
    /// NaN or infinite where the function cannot be computed.
    pub value: f64,
    /// About how far rounding may have moved the value.
    pub noise: f64,
    pub gradient: Option<Vec<f64>>,
}

impl Reading {
    /// The step of a difference that balances rounding against truncation.
    pub fn spacing(&self) -> f64 {
        (0.3 * pxfm::f_cbrt(self.noise)).clamp(1e-4, 0.05)
    }
}

pub trait Surface: Sync {
    /// It has a gradient if that is wanted, and cheaper than differences.
    fn read(&self, point: &[f64], with_gradient: bool, control: &Control) -> Result<Reading>;
    /// As rows, directions along which the function changes its shape over a distance of about one.
    fn frame(&self, point: &[f64]) -> Matrix;
    /// A rough time for one reading.
    fn nanos(&self) -> f64;
}

/// A surface around one point, in the coordinates of its frame there.
pub struct Site<'a, S> {
    surface: &'a S,
    point: Vec<f64>,
    frame: Matrix,
    pub here: Reading,
}

fn longest(step: &[f64]) -> f64 {
    step.iter().fold(0.0, |longest, part| part.abs().max(longest))
}

fn scaled(step: &[f64], scale: f64) -> Vec<f64> {
    step.iter().map(|part| part * scale).collect()
}

impl<'a, S: Surface> Site<'a, S> {
    pub fn new(surface: &'a S, point: Vec<f64>, control: &Control) -> Result<Self> {
        Ok(Self { surface, frame: surface.frame(&point), here: surface.read(&point, true, control)?, point })
    }

    fn moved(&self, step: &[f64]) -> Vec<f64> {
        let mut moved = self.point.clone();
        step.iter().enumerate().for_each(|(i, &part)| add_scaled(&mut moved, part, &self.frame[i]));
        moved
    }

    /// Readings at steps of the given length along one direction, or two at once.
    fn probe(&self, steps: &[(usize, usize, f64)], control: &Control) -> Result<Vec<Reading>> {
        let nanos = self.surface.nanos() * steps.len() as f64;
        let read = |(): &mut (), unit: usize, control: &Control| {
            let ((i, j, h), mut step) = (steps[unit], vec![0.0; self.point.len()]);
            (step[i], step[j]) = (h, h);
            self.surface.read(&self.moved(&step), self.here.gradient.is_some(), control)
        };
        control.map(steps.len(), nanos, || (), read)
    }

    /// The gradient by central differences, and the second derivatives along `pairs` of directions, of
    /// which the first are each direction by itself.
    fn differences(&self, pairs: &[(usize, usize)], h: f64, control: &Control) -> Result<[Vec<f64>; 2]> {
        let steps: Vec<_> = pairs.iter().flat_map(|&(i, j)| [(i, j, h), (i, j, -h)]).collect();
        let rises: Vec<_> =
            self.probe(&steps, control)?.iter().map(|there| there.value - self.here.value).collect();
        let slopes = rises.chunks(2).take(self.point.len()).map(|both| (both[0] - both[1]) / (2.0 * h));
        Ok([slopes.collect(), rises.chunks(2).map(|both| (both[0] + both[1]) / (h * h)).collect()])
    }

    fn gradient(&self, control: &Control) -> Result<Vec<f64>> {
        if let Some(gradient) = &self.here.gradient {
            return Ok(self.frame.apply(gradient));
        }
        let singles: Vec<_> = (0..self.point.len()).map(|i| (i, i)).collect();
        let [gradient, _] = self.differences(&singles, self.here.spacing(), control)?;
        Ok(gradient)
    }

    /// The gradient and the Hessian, from steps of `h`.
    pub fn derivatives(&self, h: f64, control: &Control) -> Result<(Vec<f64>, Matrix)> {
        let size = self.point.len();
        if self.here.gradient.is_some() {
            let gradient = self.gradient(control)?;
            let near = self.probe(&(0..size).map(|i| (i, i, h)).collect::<Vec<_>>(), control)?;
            let change = |i: usize, j: usize| {
                near[i].gradient.as_ref().map_or(f64::NAN, |g| dot(g, &self.frame[j])) - gradient[j]
            };
            let hessian = Matrix::from_fn(size, |i, j| (change(i, j) + change(j, i)) / (2.0 * h));
            return Ok((gradient, hessian));
        }
        let mixed = (0..size).flat_map(|i| (0..i).map(move |j| (i, j)));
        let pairs: Vec<_> = (0..size).map(|i| (i, i)).chain(mixed).collect();
        let ([gradient, bends], mut hessian) = (self.differences(&pairs, h, control)?, Matrix::zeros(size));
        for (&(i, j), &bend) in pairs.iter().zip(&bends) {
            hessian[i][j] = if i == j { bend } else { 0.5 * (bend - bends[i] - bends[j]) };
            hessian[j][i] = hessian[i][j];
        }
        Ok((gradient, hessian))
    }

    /// A multiple of `step` that leads lower, and the site there. A good long step is doubled.
    fn descend(&self, step: &[f64], control: &Control) -> Result<Option<(Vec<f64>, Self)>> {
        let at = |scale: f64| Self::new(self.surface, self.moved(&scaled(step, scale)), control);
        let (mut scale, mut there) = (1.0, at(1.0)?);
        while !(there.here.value < self.here.value) {
            scale *= 0.3;
            if !(scale * longest(step) > 0.01 * self.here.spacing()) {
                return Ok(None);
            }
            there = at(scale)?;
        }
        let is_still_steep = |there: &Self| match (&self.here.gradient, &there.here.gradient) {
            (Some(before), Some(after)) => {
                dot(step, &self.frame.apply(after)) < 0.4 * dot(step, &self.frame.apply(before))
            }
            _ => longest(step) > 0.1,
        };
        while (1.0..1e3).contains(&scale) && is_still_steep(&there) {
            let further = at(2.0 * scale)?;
            if !(further.here.value < there.here.value) {
                break;
            }
            (scale, there) = (2.0 * scale, further);
        }
        Ok(Some((scaled(step, scale), there)))
    }

    /// Takes BFGS steps from a positive `hessian` for as long as they promise a gain.
    fn follow_updates(&mut self, mut hessian: Matrix, control: &Control) -> Result<()> {
        let mut gradient = self.gradient(control)?;
        for _ in 0..MAX_UPDATES {
            let factor = Factor::of(&hessian);
            let step = factor.solve(&gradient);
            if !(factor.is_complete() && dot(&step, &gradient) > 1e-8 + self.here.noise) {
                break;
            }
            let Some((step, there)) =
                self.descend(&scaled(&step, -1.0 / longest(&step).max(1.0)), control)?
            else {
                break;
            };
            *self = there;
            let mut change = scaled(&gradient, -1.0);
            gradient = self.gradient(control)?;
            add_scaled(&mut change, 1.0, &gradient);
            // Powell's damping keeps the update positive where the surface is not.
            let expected = hessian.apply(&step);
            let (bend, met) = (dot(&step, &expected), dot(&step, &change));
            if met < 0.2 * bend {
                let share = 0.8 * bend / (bend - met);
                change = scaled(&change, share);
                add_scaled(&mut change, 1.0 - share, &expected);
            }
            for i in 0..step.len() {
                add_scaled(&mut hessian[i], change[i] / met.max(0.2 * bend), &change);
                add_scaled(&mut hessian[i], -expected[i] / bend, &expected);
            }
        }
        Ok(())
    }
}

/// A Hessian whose diagonal is raised until it is positive and gives a short step (Marquardt 1963).
fn damped(gradient: &[f64], hessian: &Matrix) -> Option<(Matrix, Vec<f64>)> {
    let scale = |i: usize| hessian[i][i].abs().max(gradient[i].abs()) + 1e-6;
    let ladder = std::iter::successors(Some(1e-4), |damping| Some(damping * 4.0)).take(40);
    [0.0].into_iter().chain(ladder).find_map(|damping| {
        let mut raised = hessian.clone();
        (0..raised.size).for_each(|i| raised[i][i] += damping * scale(i));
        let factor = Factor::of(&raised);
        let step = scaled(&factor.solve(gradient), -1.0);
        (factor.is_complete() && longest(&step) <= 1.0).then_some((raised, step))
    })
}

pub struct Minimum {
    pub value: f64,
    /// In the frame there.
    pub hessian: Matrix,
    /// The squared length of the last Newton step by that Hessian; 0 if no step led lower.
    pub decrement: f64,
}

/// Moves `point` to a local minimum of `surface`, or as low as it can. `curvatures` guess the second
/// derivatives along the frame.
pub fn minimize(
    surface: &impl Surface,
    point: &mut Vec<f64>,
    curvatures: &[f64],
    control: &Control,
) -> Result<Minimum> {
    let mut site = Site::new(surface, point.clone(), control)?;
    let has_gradient = site.here.gradient.is_some();
    let guess = || Matrix::from_fn(point.len(), |i, j| if i == j { curvatures[i] } else { 0.0 });
    // Without a gradient, a small Hessian costs little more than one.
    let updates_pay = has_gradient || point.len() > 3;
    let mut model = updates_pay.then(guess);
    for _ in 0..MAX_ROUNDS {
        if let Some(model) = model.take() {
            site.follow_updates(model, control)?;
        }
        point.clone_from(&site.point);
        let (value, noise, h) = (site.here.value, site.here.noise, site.here.spacing());
        let (gradient, hessian) = site.derivatives(h, control)?;
        if !(value.is_finite() && hessian.values.iter().all(|entry| entry.is_finite())) {
            break;
        }
        let factor = Factor::of(&hessian);
        let newton = factor.solve(&gradient);
        let promised = dot(&newton, &gradient);
        if factor.is_complete() && promised < 1e-6 + noise && longest(&newton) < 10.0 * h {
            *point = site.moved(&scaled(&newton, -1.0));
            return Ok(Minimum { value: value - 0.5 * promised, hessian, decrement: promised });
        }
        let (raised, downhill) = damped(&gradient, &hessian).unzip();
        // A zero variance is always a stationary point. Where it is a saddle, this is the way out.
        let bent = factor.growth.iter().position(|growth| growth.is_infinite()).map(|j| {
            let direction = &factor.inverse[j];
            scaled(direction, -0.5f64.copysign(dot(direction, &gradient)) / longest(direction))
        });
        let (mut best, mut gain) = (None, 0.0);
        for step in downhill.iter().chain(&bent) {
            if gain < 1e-2
                && let Some((_, there)) = site.descend(step, control)?
                && value - there.here.value > gain
            {
                (gain, best) = (value - there.here.value, Some(there));
            }
        }
        site = best.unwrap_or(site);
        if gain <= 1e-12 + noise {
            // Neither the slope nor the curvature leads lower: a minimum, if the slope is as flat as it seems.
            let is_steep =
                |i: usize| gradient[i].powi(2) > (1e-6 + 100.0 * noise) * hessian[i][i].abs().max(1.0);
            if (0..point.len()).any(is_steep) {
                break;
            }
            point.clone_from(&site.point);
            return Ok(Minimum { value: site.here.value, hessian, decrement: 0.0 });
        }
        model = raised.filter(|_| updates_pay);
    }
    refuse!(
        Fit(NoConvergence),
        "the search for the variances between groups did not converge; try fewer group terms"
    )
}
