//! The coordinates in which a fit moves the free parameters.

use smallvec::SmallVec;

use crate::expr::Expr;
use crate::math::linalg::Matrix;
use crate::model::{Model, Parameter, Scope, Transform, Weight};
use crate::optimize::Bounds;

/// A logarithm or a logit moves at most this far from its origin before the fit takes stock.
pub const FAR: f64 = 40.0;

impl Transform {
    /// Whether its coordinate is measured from an origin, and has limits that it cannot reach.
    pub fn is_relative(self) -> bool {
        matches!(self, Self::Log | Self::Logit)
    }

    #[inline]
    pub fn value(self, origin: f64, x: f64) -> f64 {
        match self {
            Self::Linear | Self::Share => x,
            Self::Reciprocal => 1.0 / x,
            _ if x == 0.0 => origin,
            Self::Log => origin * pxfm::f_exp(x),
            Self::Logit => origin / (origin + (1.0 - origin) * pxfm::f_exp(-x)),
        }
    }

    fn expression<'g>(self, origin: Expr<'g>, x: Expr<'g>) -> Expr<'g> {
        match self {
            Self::Linear | Self::Share => x,
            Self::Reciprocal => x.recip(),
            Self::Log => origin * x.exp(),
            Self::Logit => origin / (origin + (1.0 - origin) * (-x).exp()),
        }
    }

    #[inline]
    pub fn coordinate(self, origin: f64, value: f64) -> f64 {
        match self {
            Self::Linear | Self::Share => value,
            Self::Reciprocal => 1.0 / value,
            _ if value == origin => 0.0,
            _ if value == 0.0 => f64::NEG_INFINITY,
            _ if value == f64::INFINITY => value,
            Self::Log => pxfm::f_log(value / origin),
            Self::Logit => pxfm::f_log(value / origin * (1.0 - origin) / (1.0 - value)),
        }
    }

    /// The derivative of the value in the coordinate.
    #[inline]
    pub fn slope(self, value: f64) -> f64 {
        match self {
            Self::Linear | Self::Share => 1.0,
            Self::Reciprocal => -value * value,
            Self::Log => value,
            Self::Logit => value * (1.0 - value),
        }
    }

    /// The second derivative.
    pub fn curvature(self, value: f64) -> f64 {
        match self {
            Self::Linear | Self::Share => 0.0,
            Self::Reciprocal => 2.0 * value * value * value,
            Self::Log => value,
            Self::Logit => value * (1.0 - value) * (1.0 - 2.0 * value),
        }
    }

    /// Whether a fit can set out from `value`.
    pub fn can_start(self, value: f64) -> bool {
        match self {
            Self::Linear | Self::Share => value.is_finite(),
            Self::Reciprocal => value > 0.0,
            Self::Log => value.is_normal() && value > 0.0,
            Self::Logit => value > 0.0 && value < 1.0,
        }
    }
}

impl Parameter {
    /// The bounds of its coordinate.
    #[inline]
    pub fn bounds(&self, origin: f64) -> Bounds {
        let [a, b] = [self.lower, self.upper].map(|end| self.transform.coordinate(origin, end));
        match self.transform {
            Transform::Linear => Bounds::new(a, b),
            Transform::Reciprocal => Bounds::new(b, a),
            Transform::Share => Bounds::new(0.0, f64::INFINITY),
            Transform::Log | Transform::Logit => Bounds { lower: a.max(-FAR), upper: b.min(FAR), reach: 4.0 },
        }
    }

    /// Whether an estimate is on a bound. A weight that has all the others at 0 is, and has no error.
    #[inline]
    pub fn is_on_bound(&self, value: f64, error: f64) -> bool {
        value == self.lower || value == self.upper || self.transform == Transform::Share && !(error > 1e-12)
    }

    /// Its value at a coordinate: exactly the user's bound, where the coordinate is on that.
    #[inline]
    pub fn at(&self, origin: f64, x: f64) -> f64 {
        let value = self.transform.value(origin, x);
        let is_on = |end: &f64| {
            self.transform != Transform::Share
                && end.is_finite()
                && (value - end).abs() <= 2e-14 * end.abs()
                && self.transform.coordinate(origin, *end) == x
        };
        [self.lower, self.upper].into_iter().find(is_on).unwrap_or(value)
    }
}

pub struct Coordinates<'m> {
    model: &'m Model,
    /// The parameter of each coordinate.
    pub free: SmallVec<[usize; 8]>,
    /// For each set of weights with free shares: the coordinates of those, and the parameters of the held ones.
    shares: Vec<(&'m [Weight], Vec<usize>, Vec<usize>)>,
}

impl<'m> Coordinates<'m> {
    pub fn new(model: &'m Model, held: &[bool]) -> Self {
        let free: SmallVec<[usize; 8]> = (0..held.len()).filter(|&i| !held[i]).collect();
        let mut shares = Vec::new();
        for weights in model.root.simplexes() {
            let (fixed, moving): (Vec<usize>, Vec<usize>) =
                weights.iter().filter_map(Weight::share).partition(|&i| held[i]);
            if !moving.is_empty() {
                shares.push((
                    weights,
                    moving.iter().filter_map(|i| free.binary_search(i).ok()).collect(),
                    fixed,
                ));
            }
        }
        Self { model, free, shares }
    }

    pub fn len(&self) -> usize {
        self.free.len()
    }

    pub fn is_empty(&self) -> bool {
        self.free.is_empty()
    }

    pub fn parameter(&self, k: usize) -> &'m Parameter {
        &self.model.parameters[self.free[k]]
    }

    /// Sets each coordinate's start and bounds, for a fit whose origin is `values`.
    #[inline]
    pub fn begin(&self, values: &[f64], x: &mut [f64], bounds: &mut [Bounds]) {
        for (k, &i) in self.free.iter().enumerate() {
            bounds[k] = self.parameter(k).bounds(values[i]);
            x[k] = bounds[k].clamp(self.parameter(k).transform.coordinate(values[i], values[i]));
        }
        for (_, moving, _) in &self.shares {
            let total: f64 = moving.iter().map(|&k| x[k]).sum();
            moving
                .iter()
                .for_each(|&k| x[k] = if total > 0.0 { x[k] / total } else { 1.0 / moving.len() as f64 });
        }
    }

    /// The start and bounds that [`Coordinates::begin`] sets.
    pub fn outset(&self, values: &[f64]) -> (Vec<f64>, Vec<Bounds>) {
        let (mut x, mut bounds) = (vec![0.0; self.len()], vec![Bounds::NONE; self.len()]);
        self.begin(values, &mut x, &mut bounds);
        (x, bounds)
    }

    /// Moves `values` from the origin to the point `x`.
    #[inline]
    pub fn advance(&self, values: &mut [f64], x: &[f64]) {
        for (k, &i) in self.free.iter().enumerate() {
            values[i] = self.parameter(k).at(values[i], x[k]);
        }
        for (weights, moving, fixed) in &self.shares {
            let rest = self.model.remainder(weights, values) - fixed.iter().map(|&i| values[i]).sum::<f64>();
            let total: f64 = moving.iter().map(|&k| x[k]).sum();
            moving.iter().for_each(|&k| values[self.free[k]] = x[k] / total * rest.max(0.0));
        }
    }

    /// Whether some parameter depends on more than its own coordinate.
    pub fn is_coupled(&self) -> bool {
        !self.shares.is_empty()
    }

    /// The derivatives of the free parameters, by rows, in the coordinates.
    pub fn jacobian(&self, values: &[f64]) -> Matrix {
        let slope = |k: usize| {
            Some(self.parameter(k).transform.slope(values[self.free[k]]))
                .filter(|s| s.is_finite())
                .unwrap_or(0.0)
        };
        let mut jacobian = Matrix::from_fn(self.len(), |i, j| if i == j { slope(i) } else { 0.0 });
        for (weights, moving, _) in &self.shares {
            let rest: f64 = moving.iter().map(|&k| values[self.free[k]]).sum();
            let by_others = self.model.remainder_gradient(weights, values);
            for &i in moving {
                (0..self.len()).for_each(|j| {
                    jacobian[(i, j)] = values[self.free[i]] / rest * by_others[self.free[j]] * slope(j)
                });
                moving
                    .iter()
                    .for_each(|&j| jacobian[(i, j)] = rest * f64::from(i == j) - values[self.free[i]]);
            }
        }
        jacobian
    }

    /// Sets the scope's parameters, which hold the origin, to their values at `x`. Free shares
    /// matter only in their ratios; the result is a penalty that pins their sum to 1.
    pub fn bind<'g>(&self, scope: &mut Scope<'g>, x: &[Expr<'g>]) -> Expr<'g> {
        for (k, &i) in self.free.iter().enumerate() {
            scope.params[i] = self.parameter(k).transform.expression(scope.params[i], x[k]);
        }
        let mut penalty = scope.number(0.0);
        for (weights, moving, fixed) in &self.shares {
            let rest = fixed.iter().fold(scope.remainder(weights), |rest, &i| rest - scope.params[i]);
            let total = moving.iter().fold(scope.number(0.0), |total, &k| total + x[k]);
            // With one factor for all, the Hessian takes the square of their number to write, and not its cube.
            let factor = rest / total;
            moving.iter().for_each(|&k| scope.params[self.free[k]] = x[k] * factor);
            penalty = penalty + (total - 1.0).square();
        }
        penalty
    }
}
