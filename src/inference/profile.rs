//! Profile likelihoods: intervals, curves and contours, for anything that can be refitted.

use std::f64::consts::TAU;

use crate::error::Result;
use crate::fit::Estimates;
use crate::math::special::chi2_isf;
use crate::model::{Chart, Parameter};
use crate::optimize::{Look, Ray};

pub trait Refit {
    /// The highest log-likelihood with these parameters held; NaN where it has none.
    fn loglik(&mut self, held: &[(usize, f64)]) -> Result<f64>;

    /// The highest that other starts reach, where `loglik` may have followed a lesser maximum; NaN if
    /// there is none to look for.
    fn second_look(&mut self, _held: &[(usize, f64)]) -> Result<f64> {
        Ok(f64::NAN)
    }

    /// The degrees of freedom of a parameter's likelihood ratio.
    fn freedom(&self, _parameter: usize) -> f64 {
        1.0
    }
}

pub struct Profiler<'a> {
    pub parameters: &'a [Parameter],
    pub estimates: &'a Estimates,
    pub refit: &'a mut dyn Refit,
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
        let chart = parameter.chart;
        let is_at_limit = chart.is_relative() && !chart.can_start(value);
        let origin = if is_at_limit { 0.5 } else { value };
        let reach = if is_at_limit { 600.0 } else { 100.0 };
        let start = chart.coordinate(origin, value);
        let start = if is_at_limit {
            start.clamp(-100.0, if chart == Chart::Logit { 36.0 } else { 100.0 })
        } else {
            start
        };
        let sigma = Some(error / chart.slope(value).abs()).filter(|sigma| sigma.is_normal());
        let (sigma, span) = sigma
            .map_or((if is_at_limit { 8.0 } else { 1e-3 * start.abs().max(1.0) }, 1e30), |sigma| {
                (sigma, 1e8)
            });
        let [a, b] = [parameter.lower, parameter.upper].map(|end| chart.coordinate(origin, end));
        let [low, high] =
            if chart.is_relative() { [-reach, reach] } else { [start - span * sigma, start + span * sigma] };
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

    fn stride(&self) -> f64 {
        if self.parameter.chart.is_relative() { 1.0 } else { f64::INFINITY }
    }

    /// [`Axis::value`], with an end of the search taken as the bound beyond it.
    fn result(&self, t: f64) -> f64 {
        match self.ends.iter().position(|&end| end == t) {
            Some(k) if (k == 0) != (self.parameter.chart == Chart::Reciprocal) => self.parameter.lower,
            Some(_) => self.parameter.upper,
            None => self.value(t),
        }
    }
}

impl<'a> Profiler<'a> {
    fn axis(&self, i: usize) -> Axis<'a> {
        Axis::new(&self.parameters[i], self.estimates.values[i], self.estimates.error(i))
    }

    /// Twice the drop in log-likelihood. Under sandwich errors it is scaled to match them.
    fn rise(&mut self, held: &[(usize, f64)], look: Look) -> Result<f64> {
        let inflation =
            held.iter().map(|&(i, _)| self.estimates.inflation.get(i).unwrap_or(&1.0)).sum::<f64>()
                / held.len() as f64;
        let loglik = match look {
            Look::First => self.refit.loglik(held),
            Look::Second => self.refit.second_look(held),
        };
        Ok(2.0 * (self.estimates.loglik - loglik?) / inflation)
    }

    fn crossings(&mut self, i: usize, axis: &Axis, rise: f64) -> Result<[f64; 2]> {
        let [low, high] = axis.ends.map(|limit| {
            let ray = Ray { start: axis.start, limit, sigma: axis.sigma, stride: axis.stride() };
            ray.crossing(|t, look| self.rise(&[(i, axis.value(t))], look), rise)
        });
        Ok([low?, high?])
    }

    pub fn interval(&mut self, i: usize, level: f64) -> Result<[f64; 2]> {
        let axis = self.axis(i);
        let [a, b] =
            self.crossings(i, &axis, chi2_isf(1.0 - level, self.refit.freedom(i)))?.map(|t| axis.result(t));
        Ok([a.min(b), a.max(b)])
    }

    /// Evenly spaced values that cover the parameter's three-sigma interval.
    pub fn grid(&mut self, i: usize, points: usize) -> Result<Vec<f64>> {
        let axis = self.axis(i);
        let [low, high] = self.crossings(i, &axis, 9.0)?;
        // Where the profile levels off, show the near part of it.
        let is_open = |t: f64| {
            !axis.result(t).is_finite()
                || axis.parameter.chart.is_relative() && axis.ends.contains(&t) && t.abs() >= 100.0
        };
        let span = [(low, high), (high, low)]
            .into_iter()
            .find(|(t, _)| !is_open(*t))
            .map_or(3.0 * axis.sigma, |(t, _)| (t - axis.start).abs());
        let near = |t: f64, other: f64| match axis.parameter.chart {
            _ if !is_open(t) => t,
            Chart::Reciprocal if t < other => other / 30.0,
            chart if chart.is_relative() && axis.start.abs() > 30.0 => other + 4f64.copysign(t - other),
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
        // Outward from the estimate, so that each refit can start from its neighbour.
        let (mut order, mut rises): (Vec<usize>, _) = ((0..values.len()).collect(), vec![0.0; values.len()]);
        let side = |k: usize| (values[k] > self.estimates.values[i], values[k]);
        let outward = |(is_above, value): (bool, f64)| if is_above { value } else { -value };
        order.sort_by(|&a, &b| side(a).0.cmp(&side(b).0).then(outward(side(a)).total_cmp(&outward(side(b)))));
        for k in order {
            let held = [(i, values[k])];
            rises[k] = self.rise(&held, Look::First)?.min(self.rise(&held, Look::Second)?).min(f64::INFINITY);
        }
        Ok(rises)
    }

    /// A closed curve around the joint confidence region of two parameters, cut off at their bounds.
    pub fn contour(&mut self, [i, j]: [usize; 2], level: f64, points: usize) -> Result<[Vec<f64>; 2]> {
        let (axes, estimates) = ([self.axis(i), self.axis(j)], self.estimates);
        let turn =
            (axes[0].parameter.chart == Chart::Reciprocal) != (axes[1].parameter.chart == Chart::Reciprocal);
        let rho = Some(estimates.covariance[(i, j)] / estimates.error(i) / estimates.error(j))
            .filter(|rho| rho.abs() < 1.0)
            .unwrap_or(0.0);
        let (rho, rise) = (
            if turn { -rho } else { rho },
            chi2_isf(1.0 - level, self.refit.freedom(i) + self.refit.freedom(j)),
        );
        let mut curve = [Vec::new(), Vec::new()];
        for k in 0..points {
            let (sin, cos) = pxfm::f_sincos(TAU * k as f64 / points as f64);
            let direction =
                [cos * axes[0].sigma, (rho * cos + (1.0 - rho * rho).sqrt() * sin) * axes[1].sigma];
            let at = |radius: f64| {
                [0, 1]
                    .map(|a| (axes[a].start + radius * direction[a]).clamp(axes[a].ends[0], axes[a].ends[1]))
            };
            let room = [0, 1].map(|a| {
                ((axes[a].ends[usize::from(direction[a] > 0.0)] - axes[a].start) / direction[a]).abs()
            });
            let ray = Ray {
                start: 0.0,
                limit: room[0].min(room[1]).min(1e30) * (1.0 + 1e-15),
                sigma: 1.0,
                stride: (axes[0].stride() / direction[0].abs()).min(axes[1].stride() / direction[1].abs()),
            };
            let held = |radius| [(i, axes[0].value(at(radius)[0])), (j, axes[1].value(at(radius)[1]))];
            let found = at(ray.crossing(|radius, look| self.rise(&held(radius), look), rise)?);
            (0..2).for_each(|a| curve[a].push(axes[a].result(found[a])));
        }
        curve.iter_mut().for_each(|side| side.push(side[0]));
        Ok(curve)
    }
}
