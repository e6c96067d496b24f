//! Profile likelihoods: intervals, curves and contours, for anything that can be refitted.

use std::f64::consts::TAU;

use super::Fitted;
use crate::error::Result;
use crate::fit::{Estimates, LocalMaximum};
use crate::model::{Parameter, Transform};
use crate::optimize::{Look, Ray};

pub struct Profiler<'a> {
    pub parameters: &'a [Parameter],
    pub estimates: &'a Estimates,
    pub fit: &'a mut dyn Fitted,
}

/// A parameter's coordinate, in which its profile is nearest to a parabola.
struct Axis<'a> {
    parameter: &'a Parameter,
    origin: f64,
    start: f64,
    sigma: f64,
    /// How far a search goes. Where that is short of a bound, it stands for the bound.
    ends: [f64; 2],
}

impl<'a> Axis<'a> {
    fn new(parameter: &'a Parameter, value: f64, error: f64) -> Self {
        let transform = parameter.transform;
        let is_at_limit = transform.is_relative() && !transform.can_start(value.abs());
        let origin = if is_at_limit { 0.5 } else { value };
        let reach = if is_at_limit { 600.0 } else { 100.0 };
        let start = transform.coordinate(origin, value);
        let start = if is_at_limit {
            start.clamp(-100.0, if transform == Transform::Logit { 36.0 } else { 100.0 })
        } else {
            start
        };
        let sigma = Some(error / transform.slope(value).abs()).filter(|sigma| sigma.is_normal());
        let (sigma, span) = sigma
            .map_or((if is_at_limit { 8.0 } else { 1e-3 * start.abs().max(1.0) }, 1e30), |sigma| {
                (sigma, 1e8)
            });
        let [a, b] = [parameter.lower, parameter.upper].map(|end| transform.coordinate(origin, end));
        let [low, high] = if transform.is_relative() {
            [-reach, reach]
        } else {
            [start - span * sigma, start + span * sigma]
        };
        let [low, high] = if is_at_limit {
            [low, high].map(|end| if end * start > 0.0 { start } else { end })
        } else {
            [low, high]
        };
        Self { parameter, origin, start, sigma, ends: [a.min(b).max(low), a.max(b).min(high)] }
    }

    fn value(&self, t: f64) -> f64 {
        self.parameter.at(self.origin, t)
    }

    fn coordinate(&self, value: f64) -> f64 {
        self.parameter.transform.coordinate(self.origin, value).max(self.ends[0]).min(self.ends[1])
    }

    fn stride(&self) -> f64 {
        if self.parameter.transform.is_relative() { 1.0 } else { f64::INFINITY }
    }

    /// Whether the value falls as the coordinate grows.
    fn is_reversed(&self) -> bool {
        let transform = self.parameter.transform;
        transform == Transform::Reciprocal || transform == Transform::Log && self.origin < 0.0
    }

    /// [`Axis::value`], with an end of the search taken as the bound beyond it.
    fn result(&self, t: f64) -> f64 {
        match self.ends.iter().position(|&end| end == t) {
            Some(k) if (k == 0) != self.is_reversed() => self.parameter.lower,
            Some(_) => self.parameter.upper,
            None => self.value(t),
        }
    }
}

impl<'a> Profiler<'a> {
    fn axis(&self, i: usize) -> Axis<'a> {
        Axis::new(&self.parameters[i], self.estimates.values[i], self.estimates.error(i))
    }

    /// Twice the drop to `loglik`. Under sandwich errors it is scaled to match those of the `params`.
    fn rise_to(&self, loglik: f64, params: impl ExactSizeIterator<Item = usize>) -> f64 {
        let count = params.len() as f64;
        let inflation = params.map(|i| self.estimates.inflation.get(i).unwrap_or(&1.0)).sum::<f64>() / count;
        2.0 * (self.estimates.loglik - loglik) / inflation
    }

    /// The other maxima with less than this rise.
    fn others_within(&self, rise: f64, params: &[usize]) -> Vec<&'a LocalMaximum> {
        let is_within = |other: &&LocalMaximum| self.rise_to(other.loglik, params.iter().copied()) < rise;
        self.estimates.others.iter().filter(is_within).collect()
    }

    /// Does `work` on refits that follow another maximum.
    fn around<T>(&mut self, other: &LocalMaximum, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.fit.follow(&other.values);
        let result = work(self);
        self.fit.follow(&self.estimates.values);
        result
    }

    fn rise(&mut self, held: &[(usize, f64)], look: Look) -> Result<f64> {
        let loglik = match look {
            Look::First => self.fit.loglik(held),
            Look::Second => self.fit.second_look(held),
        };
        Ok(self.rise_to(loglik?, held.iter().map(|&(i, _)| i)))
    }

    /// The outermost place with this rise toward one of the axis's ends, around the fit and every other maximum
    /// that has less.
    fn crossing(&mut self, i: usize, axis: &Axis, toward: usize, rise: f64) -> Result<f64> {
        let limit = axis.ends[toward];
        let ray = |start: f64| Ray { start, limit, sigma: axis.sigma, stride: axis.stride() };
        let held = |t: f64| [(i, axis.value(t))];
        let mut end = ray(axis.start).crossing(|t, look| self.rise(&held(t), look), rise)?;
        for other in self.others_within(rise, &[i]) {
            let (peak, least) =
                (axis.coordinate(other.values[i]), self.rise_to(other.loglik, [i].into_iter()));
            end = if toward == 0 { end.min(peak) } else { end.max(peak) };
            if end != limit {
                end = self.around(other, |this| {
                    let first = if end == peak { least } else { this.rise(&held(end), Look::First)? };
                    this.go_on(ray(end), first, rise, held)
                })?;
            }
        }
        Ok(end)
    }

    /// The crossing of a ray that starts at a rise of `first`; its start, if that is already outside.
    fn go_on<const N: usize>(
        &mut self,
        ray: Ray,
        first: f64,
        rise: f64,
        held: impl Fn(f64) -> [(usize, f64); N],
    ) -> Result<f64> {
        if !(first < rise * (1.0 - 1e-6)) {
            return Ok(ray.start);
        }
        ray.crossing(|t, look| Ok(self.rise(&held(t), look)? - first), rise - first)
    }

    /// The value of a parameter at which its signed root is `root`: below the estimate if that is positive.
    pub fn limit(&mut self, i: usize, root: f64) -> Result<f64> {
        if root == 0.0 {
            return Ok(self.estimates.values[i]);
        }
        let axis = self.axis(i);
        let toward = usize::from((root < 0.0) != axis.is_reversed());
        Ok(axis.result(self.crossing(i, &axis, toward, root * root)?))
    }

    /// Evenly spaced values that cover the parameter's three-sigma interval.
    pub fn grid(&mut self, i: usize, points: usize) -> Result<Vec<f64>> {
        let axis = self.axis(i);
        let [low, high] = [self.crossing(i, &axis, 0, 9.0)?, self.crossing(i, &axis, 1, 9.0)?];
        // Where the profile levels off, show the near part of it.
        let is_open = |t: f64| {
            !axis.result(t).is_finite()
                || axis.parameter.transform.is_relative() && axis.ends.contains(&t) && t.abs() >= 100.0
        };
        let span = [(low, high), (high, low)]
            .into_iter()
            .find(|(t, _)| !is_open(*t))
            .map_or(3.0 * axis.sigma, |(t, _)| (t - axis.start).abs());
        let near = |t: f64, other: f64| match axis.parameter.transform {
            _ if !is_open(t) => t,
            Transform::Reciprocal if t < other => other / 30.0,
            transform if transform.is_relative() && axis.start.abs() > 30.0 => {
                other + 4f64.copysign(t - other)
            }
            _ => axis.start + (2.0 * span).copysign(t - axis.start),
        };
        let [a, b] = [near(low, high), near(high, low)].map(|t| axis.value(t));
        Ok((0..points)
            .map(|k| a.min(b) + (a - b).abs() * k as f64 / (points - 1) as f64)
            .map(|x| x.min(a.max(b)))
            .collect())
    }

    /// The rise at each value: infinite where the data are impossible.
    pub fn curve(&mut self, i: usize, values: &[f64]) -> Result<Vec<f64>> {
        let mut rises = self.branch(i, values, self.estimates.values[i])?;
        for other in &self.estimates.others {
            let own = self.around(other, |this| this.branch(i, values, other.values[i]))?;
            rises.iter_mut().zip(own).for_each(|(rise, own)| *rise = rise.min(own));
        }
        Ok(rises)
    }

    /// The same along one maximum, which has the parameter at `peak`.
    fn branch(&mut self, i: usize, values: &[f64], peak: f64) -> Result<Vec<f64>> {
        // Outward from the peak, so that each refit can start from its neighbour.
        let (mut order, mut rises): (Vec<usize>, _) = ((0..values.len()).collect(), vec![0.0; values.len()]);
        let side = |k: usize| (values[k] > peak, values[k]);
        let outward = |(is_above, value): (bool, f64)| if is_above { value } else { -value };
        order.sort_by(|&a, &b| side(a).0.cmp(&side(b).0).then(outward(side(a)).total_cmp(&outward(side(b)))));
        for k in order {
            let held = [(i, values[k])];
            rises[k] = self.rise(&held, Look::First)?.min(self.rise(&held, Look::Second)?).min(f64::INFINITY);
        }
        Ok(rises)
    }

    /// A closed curve around the values of two parameters with less than this rise, cut off at their bounds. If
    /// other maxima have regions of their own, it goes round them all.
    pub fn contour(&mut self, [i, j]: [usize; 2], rise: f64, points: usize) -> Result<[Vec<f64>; 2]> {
        let axes = [self.axis(i), self.axis(j)];
        let mut outline = self.outline([i, j], [axes[0].start, axes[1].start], [0.0, rise], points)?;
        for other in self.others_within(rise, &[i, j]) {
            let peak = [axes[0].coordinate(other.values[i]), axes[1].coordinate(other.values[j])];
            let least = self.rise_to(other.loglik, [i, j].into_iter());
            outline.extend(self.around(other, |this| this.outline([i, j], peak, [least, rise], points))?);
            outline = convex_hull(outline);
        }
        outline.push(outline[0]);
        Ok([0, 1].map(|a| outline.iter().map(|point| axes[a].result(point[a])).collect()))
    }

    /// The coordinates at which rays from a `peak`, whose own rise is `least`, reach `rise`.
    fn outline(
        &mut self,
        [i, j]: [usize; 2],
        peak: [f64; 2],
        [least, rise]: [f64; 2],
        points: usize,
    ) -> Result<Vec<[f64; 2]>> {
        let (axes, estimates) = ([self.axis(i), self.axis(j)], self.estimates);
        let turn = (axes[0].parameter.transform == Transform::Reciprocal)
            != (axes[1].parameter.transform == Transform::Reciprocal);
        let rho = Some(estimates.uncertainty.at(i, j) / estimates.error(i) / estimates.error(j))
            .filter(|rho| rho.abs() < 1.0)
            .unwrap_or(0.0);
        let (rho, mut outline) = (if turn { -rho } else { rho }, Vec::new());
        for k in 0..points {
            let (sin, cos) = pxfm::f_sincos(TAU * k as f64 / points as f64);
            let direction =
                [cos * axes[0].sigma, (rho * cos + (1.0 - rho * rho).sqrt() * sin) * axes[1].sigma];
            let at = |radius: f64| {
                [0, 1].map(|a| (peak[a] + radius * direction[a]).clamp(axes[a].ends[0], axes[a].ends[1]))
            };
            let room = [0, 1]
                .map(|a| ((axes[a].ends[usize::from(direction[a] > 0.0)] - peak[a]) / direction[a]).abs());
            let ray = Ray {
                start: 0.0,
                limit: room[0].min(room[1]).min(1e30) * (1.0 + 1e-15),
                sigma: 1.0,
                stride: (axes[0].stride() / direction[0].abs()).min(axes[1].stride() / direction[1].abs()),
            };
            let held = |radius| [(i, axes[0].value(at(radius)[0])), (j, axes[1].value(at(radius)[1]))];
            outline.push(at(self.go_on(ray, least, rise, held)?));
        }
        Ok(outline)
    }
}

/// The corners of the least convex polygon around some points, anticlockwise (Andrew's monotone chain).
fn convex_hull(mut points: Vec<[f64; 2]>) -> Vec<[f64; 2]> {
    points.sort_by(|a, b| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
    let mut hull = Vec::new();
    for _side in 0..2 {
        let mut chain = Vec::<[f64; 2]>::new();
        for &c in &points {
            while let [.., a, b] = chain[..]
                && (b[0] - a[0]) * (c[1] - a[1]) <= (b[1] - a[1]) * (c[0] - a[0])
            {
                chain.pop();
            }
            chain.push(c);
        }
        hull.extend_from_slice(&chain[..chain.len() - 1]);
        points.reverse();
    }
    hull
}
