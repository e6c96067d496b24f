//! Searches that need no Hessian, with bounds.

use super::bounds::Fold;
use super::{Bounds, bfgs, nelder_mead};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    NelderMead,
    Bfgs,
    /// BFGS to within a fraction of a sigma of a negative log-likelihood's minimum, unchecked.
    RoughBfgs,
}

pub trait Function {
    fn value(&mut self, x: &[f64]) -> Result<f64>;

    /// Writes the gradient at the point last evaluated, if it knows it.
    fn gradient(&mut self, _: &mut [f64]) -> bool {
        false
    }
}

impl<F: FnMut(&[f64]) -> Result<f64>> Function for F {
    fn value(&mut self, x: &[f64]) -> Result<f64> {
        self(x)
    }
}

#[derive(Clone, Debug)]
pub struct Found {
    pub x: Vec<f64>,
    pub value: f64,
    pub evaluations: usize,
    /// Why the point is not a verified minimum, if it is not.
    pub failure: Option<&'static str>,
}

/// The function on the whole space, with NaN as infinity. It remembers the best point.
pub(super) struct Unbounded<'a> {
    function: &'a mut dyn Function,
    folds: Vec<Fold>,
    point: Vec<f64>,
    best: Found,
    /// Each coordinate's typical size.
    pub scales: Vec<f64>,
}

impl Unbounded<'_> {
    pub fn value(&mut self, t: &[f64]) -> Result<f64> {
        for ((x, fold), &t) in self.point.iter_mut().zip(&self.folds).zip(t) {
            *x = fold.inward(t);
        }
        self.evaluate(false)
    }

    fn evaluate(&mut self, wins_ties: bool) -> Result<f64> {
        self.best.evaluations += 1;
        let value = self.function.value(&self.point)?;
        if value < self.best.value || wins_ties && value == self.best.value {
            self.best.value = value;
            self.best.x.copy_from_slice(&self.point);
        }
        Ok(if value.is_nan() { f64::INFINITY } else { value })
    }

    /// The function's own gradient at `t`, which must be the point last evaluated.
    pub fn known_gradient(&mut self, t: &[f64], gradient: &mut [f64]) -> bool {
        let is_known = self.function.gradient(gradient);
        gradient.iter_mut().zip(&self.folds).zip(t).for_each(|((g, fold), &t)| *g *= fold.slope(t));
        is_known
    }

    /// A start such as 1e-17 may be a zero in disguise, so a tiny scale grows until it matters.
    fn widen(&mut self, t: &mut [f64]) -> Result<()> {
        let mut here = None;
        for i in 0..t.len() {
            let (start, most) =
                (t[i], 0.5f64.min((self.folds[i].bounds.upper - self.folds[i].bounds.lower) / 4.0));
            while self.scales[i] < 1e-4 * most {
                here = Some(here.map_or_else(|| self.value(t), Ok)?);
                let here = here.unwrap_or(f64::NAN);
                t[i] = start + self.scales[i];
                let change = (self.value(t)? - here).abs();
                t[i] = start;
                if !(change <= 1e-5 * here.abs()) {
                    break;
                }
                self.scales[i] = (1e3 * self.scales[i]).max(1e-300);
            }
        }
        Ok(())
    }

    /// Why the search must give up, if it must.
    pub fn failure(&self) -> Option<&'static str> {
        let n = self.scales.len();
        if self.best.value < -1e300 || self.best.x.iter().any(|x| x.abs() > 1e150) {
            return Some("the function has no minimum: it keeps falling");
        }
        (self.best.evaluations > 10_000 + 1000 * n * n.min(20))
            .then_some("no minimum was reached in the evaluations allowed")
    }
}

/// Minimises from `start`, which must lie within `bounds`. `scales` are first steps, if they are known.
pub fn search(
    function: &mut dyn Function,
    method: Method,
    start: &[f64],
    bounds: &[Bounds],
    scales: Option<&[f64]>,
) -> Result<Found> {
    let guess = |(x, bounds): (&f64, &Bounds)| {
        (if *x == 0.0 { 0.5 } else { 0.5 * x.abs() }).min((bounds.upper - bounds.lower) / 4.0)
    };
    let scales: Vec<f64> = scales.map_or_else(|| start.iter().zip(bounds).map(guess).collect(), Vec::from);
    let folds: Vec<Fold> =
        bounds.iter().zip(&scales).map(|(&bounds, &scale)| Fold::new(bounds, 0.2 * scale)).collect();
    let mut t: Vec<f64> = folds.iter().zip(start).map(|(fold, &x)| fold.outward(x)).collect();
    let best = Found { x: start.into(), value: f64::INFINITY, evaluations: 0, failure: None };
    let mut f = Unbounded { function, folds, point: start.into(), best, scales };
    f.widen(&mut t)?;
    let failure = match method {
        Method::NelderMead => nelder_mead::minimize(&mut f, &mut t)?,
        Method::Bfgs | Method::RoughBfgs => bfgs::minimize(&mut f, &mut t, method == Method::RoughBfgs)?,
    };
    // A minimum on a bound is approached from inside; put it there exactly.
    for (i, bounds) in bounds.iter().enumerate() {
        let near = [bounds.lower, bounds.upper]
            .into_iter()
            .find(|end| (end - f.best.x[i]).abs() < 1e-6 * f.scales[i]);
        if let Some(end) = near.filter(|&end| end != f.best.x[i]) {
            f.point.copy_from_slice(&f.best.x);
            f.point[i] = end;
            f.evaluate(true)?;
        }
    }
    let nowhere =
        (f.best.value == f64::INFINITY).then_some("the function is infinite or NaN at every point tried");
    let endless = f.failure().filter(|_| f.best.value < -1e300);
    Ok(Found { failure: nowhere.or(endless).or(failure), ..f.best })
}
