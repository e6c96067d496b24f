//! A fit seen through one figure, as if that were its only parameter.
//!
//! A refit holds all the parameters that the figure reads, and searches among those of their values that
//! give the figure. So it asks nothing new of the fit, and needs no derivatives of the figure.

use super::{Evaluator, Figure, STEP};
use crate::error::Result;
use crate::fit::{Estimates, LocalMaximum};
use crate::inference::basis::{Basis, root_of};
use crate::inference::{Fitted, Profiler, Sampling};
use crate::math::dense::add_scaled;
use crate::math::linalg::{Matrix, dot};
use crate::model::{Parameter, Transform};
use crate::optimize::{descend_whitened, rising_root};
use crate::simulate::Simulation;

/// The attempts in which a far value is approached.
const MAX_STAGES: usize = 24;
/// A parameter at its limit is set where log L has dropped as for this root, and moves from there.
const OFF_LIMIT: f64 = 1e-3;

/// The parameters that a figure reads, in coordinates where the estimates are independent, with errors of 1.
struct Whitened<'a> {
    figure: &'a Figure,
    evaluator: Evaluator<'a>,
    parameters: &'a [Parameter],
    /// The values at the origin, of all the fit's parameters.
    origin: Vec<f64>,
    /// For each parameter that is read, by rows: the change in its own coordinate for a unit of each of these.
    root: Matrix,
}

pub struct HeldFigure<'a> {
    fit: &'a mut dyn Fitted,
    space: Whitened<'a>,
    /// The figure and the point of each maximum found, the fit's own first.
    trail: Vec<(f64, Vec<f64>)>,
    /// The figure and the parameters at the fit's own maximum, and at each of its others.
    maxima: Vec<(f64, Vec<f64>)>,
}

impl Whitened<'_> {
    fn values(&self, point: &[f64]) -> Vec<f64> {
        let mut values = self.origin.clone();
        for (k, &i) in self.figure.params.iter().enumerate() {
            let (own, origin) = (&self.parameters[i], self.origin[i]);
            let x = own.transform.coordinate(origin, origin) + dot(&self.root[k], point);
            let x = if own.transform == Transform::Reciprocal { x.max(0.0) } else { x };
            values[i] = own.transform.value(origin, x).clamp(own.lower, own.upper);
        }
        values
    }

    /// The linked figure, so many times a `direction` from a `point`.
    fn along(&mut self, point: &[f64], direction: &[f64], by: f64) -> f64 {
        let mut moved = point.to_vec();
        add_scaled(&mut moved, by, direction);
        let values = self.values(&moved);
        self.evaluator.linked_at(&values)
    }

    fn slopes(&mut self, point: &[f64]) -> Vec<f64> {
        let axes = Matrix::identity(self.root.size);
        let slope =
            |k| (self.along(point, &axes[k], STEP) - self.along(point, &axes[k], -STEP)) / (2.0 * STEP);
        (0..axes.size).map(slope).collect()
    }
}

impl<'a> HeldFigure<'a> {
    pub fn new(profiler: &'a mut Profiler, figure: &'a Figure) -> Result<Self> {
        let (parameters, estimates, params) = (profiler.parameters, profiler.estimates, &figure.params);
        let (mut origin, mut root) = (estimates.values.clone(), root_of(estimates, params));
        for (k, &i) in params.iter().enumerate() {
            let transform = parameters[i].transform;
            if estimates.at_bound[i] && transform != Transform::Share {
                // It has no error, so its profile gives it a scale.
                let inward = if origin[i] == parameters[i].upper { 1.0 } else { -1.0 };
                let is_at_limit = transform.is_relative() && !transform.can_start(origin[i]);
                let near = profiler.limit(i, inward * if is_at_limit { OFF_LIMIT } else { 1.0 })?;
                origin[i] = if is_at_limit { near } else { origin[i] };
                let gap = transform.coordinate(origin[i], near) - transform.coordinate(origin[i], origin[i]);
                root[(k, k)] = Some(gap.abs()).filter(|gap| gap.is_normal()).unwrap_or(1.0);
            } else {
                (0..=k).for_each(|j| root[(k, j)] /= transform.slope(origin[i]));
            }
        }
        let mut evaluator = figure.evaluator(&origin);
        let trail = vec![(evaluator.linked()[0], vec![0.0; root.size])];
        let maxima = [&origin].into_iter().chain(estimates.others.iter().map(|other| &other.values));
        let maxima = maxima.map(|values| (evaluator.linked_at(values), values.clone())).collect();
        let space = Whitened { figure, evaluator, parameters, origin, root };
        Ok(Self { fit: &mut *profiler.fit, space, trail, maxima })
    }

    /// The linked figure as a parameter, and its estimate. `whole` are the fit's own.
    pub fn as_parameter(&mut self, whole: &Estimates) -> Result<(Parameter, Estimates)> {
        let (value, centre) = self.trail[0].clone();
        let slopes = self.space.slopes(&centre);
        let (variance, mut inflation) = (dot(&slopes, &slopes), Vec::new());
        if !whole.inflation.is_empty() {
            // The profile's curvature is the Hessian's, and the variance is the sandwich's.
            let [up, down] = [0.1, -0.1].map(|by| self.loglik(&[(0, value + by * variance.sqrt())]));
            inflation
                .push(Some(100.0 * (2.0 * whole.loglik - up? - down?)).filter(|by| *by > 0.0).unwrap_or(1.0));
        }
        let others = self.maxima[1..].iter().zip(&whole.others).filter(|((figure, _), _)| figure.is_finite());
        let others = others
            .map(|(&(figure, _), own)| LocalMaximum { values: vec![figure], loglik: own.loglik })
            .collect();
        let estimates = Estimates {
            values: vec![value],
            uncertainty: Matrix::from_fn(1, |_, _| variance).into(),
            at_bound: vec![false],
            inflation,
            others,
            ..whole.restricted(&[])
        };
        Ok((Parameter::plain(String::new(), f64::NEG_INFINITY, f64::INFINITY), estimates))
    }

    fn held(&self, point: &[f64]) -> Vec<(usize, f64)> {
        let values = self.space.values(point);
        self.space.figure.params.iter().map(|&i| (i, values[i])).collect()
    }

    /// The highest log L where the figure is `target`, and its point. The surface is taken as a graph over its
    /// tangent plane at `base`.
    fn maximize(&mut self, base: &[f64], target: f64) -> Result<Option<(f64, Vec<f64>)>> {
        let (slopes, mut axes) = (self.space.slopes(base), Basis::default());
        let (steepness, units) = (dot(&slopes, &slopes).sqrt(), Matrix::identity(slopes.len()));
        if !steepness.is_normal() {
            return Ok(None);
        }
        axes.extend(slopes, 0.0);
        (0..units.size).for_each(|k| drop(axes.extend(units[k].to_vec(), 1e-6)));
        let (normal, tangents) = axes.0.split_first().expect("the figure has a slope");
        let (mut height, mut best) = (0.0, None::<(f64, Vec<f64>)>);
        let drop_at = |offsets: &[f64]| {
            let mut point = base.to_vec();
            tangents.iter().zip(offsets).for_each(|(tangent, &by)| add_scaled(&mut point, by, tangent));
            let gap = (self.space.along(&point, normal, height) - target) / steepness;
            let excess = |by: f64| self.space.along(&point, normal, by) - target;
            let Some(found) = rising_root(excess, height, (1.05 * gap.abs()).clamp(1e-9, 1.0), 1e-12) else {
                return Ok(f64::NAN);
            };
            add_scaled(&mut point, found, normal);
            let held = self.held(&point);
            let loglik = self.fit.loglik(&held)?;
            if loglik > best.as_ref().map_or(f64::NEG_INFINITY, |best| best.0) {
                (height, best) = (found, Some((loglik, point)));
            }
            Ok(-loglik)
        };
        descend_whitened(drop_at, tangents.len())?;
        Ok(best)
    }

    /// The same from the nearest maximum on the way there, in stages if it is too far to reach at once.
    fn reach(&mut self, target: f64) -> Result<Option<(f64, Vec<f64>)>> {
        let centre = self.trail[0].0;
        let on_the_way = self.trail.iter().filter(|(own, _)| !((own - centre) * (own - target) > 0.0));
        let nearest = on_the_way.min_by(|a, b| (a.0 - target).abs().total_cmp(&(b.0 - target).abs()));
        let ((mut from, mut base), mut share) = (nearest.unwrap_or(&self.trail[0]).clone(), 1.0f64);
        for _ in 0..MAX_STAGES {
            let next = if share == 1.0 { target } else { from + share * (target - from) };
            match self.maximize(&base, next)? {
                Some((loglik, point)) => {
                    self.trail.push((next, point.clone()));
                    if next == target {
                        return Ok(Some((loglik, point)));
                    }
                    (from, base, share) = (next, point, (2.0 * share).min(1.0));
                }
                None if share < 0.01 => break,
                None => share *= 0.25,
            }
        }
        Ok(None)
    }
}

impl Fitted for HeldFigure<'_> {
    fn loglik(&mut self, held: &[(usize, f64)]) -> Result<f64> {
        Ok(self.reach(held[0].1)?.map_or(f64::NAN, |(loglik, _)| loglik))
    }

    fn second_look(&mut self, held: &[(usize, f64)]) -> Result<f64> {
        match self.trail.iter().rfind(|(own, _)| *own == held[0].1) {
            Some((_, point)) => self.fit.second_look(&self.held(point)),
            None => Ok(f64::NAN),
        }
    }

    fn follow(&mut self, maximum: &[f64]) {
        let found = self.maxima.iter().find(|(figure, _)| *figure == maximum[0]);
        if let Some((figure, values)) = found {
            self.fit.follow(values);
            (self.space.origin, self.trail) =
                (values.clone(), vec![(*figure, vec![0.0; self.space.root.size])]);
        }
    }

    fn held_values(&mut self, held: &[(usize, f64)]) -> Result<Option<Vec<f64>>> {
        match self.reach(held[0].1)? {
            Some((_, point)) => self.fit.held_values(&self.held(&point)),
            None => Ok(None),
        }
    }

    fn freedom(&self, _: usize) -> f64 {
        self.space.figure.params.iter().map(|&i| self.fit.freedom(i)).fold(1.0, f64::max)
    }

    fn sampling(&self, params: &[usize]) -> Sampling {
        self.fit.sampling(params)
    }

    fn simulation(&self, params: &[usize], truth: &[f64]) -> Result<Simulation<'_>> {
        self.fit.simulation(params, truth)
    }
}
