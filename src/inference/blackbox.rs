//! Fits of a user's own -log L.

use super::Refit;
use crate::error::{Result, show};
use crate::fit::Estimates;
use crate::model::Parameter;
use crate::optimize::{Bounds, Differences, Method, Minimum, Verdict, search, settle};
use crate::refuse;

pub struct Blackbox<'a> {
    pub nll: &'a mut dyn FnMut(&[f64]) -> Result<f64>,
    pub parameters: &'a [Parameter],
    /// Where searches begin.
    pub start: Vec<f64>,
}

/// The variables, each with its direction, that a search has followed out of the range of arithmetic.
fn escapes(start: &[f64], end: &[f64], value: f64) -> Vec<(usize, f64)> {
    let has_escaped = |&k: &usize| {
        value == f64::NEG_INFINITY
            || end[k].abs() > 1e100_f64.max(start[k].abs())
            || end[k] != 0.0 && end[k].abs() < 1e-50 * start[k].abs()
    };
    (0..end.len()).filter(has_escaped).map(|k| (k, (end[k] - start[k]).signum())).collect()
}

impl Blackbox<'_> {
    /// Minimises over the parameters that are not held, by each of `methods` until one is verified.
    fn minimize(&mut self, held: &[(usize, f64)], methods: &[Method]) -> Result<Minimum> {
        let mut point = self.start.clone();
        held.iter().for_each(|&(i, value)| point[i] = value);
        let free: Vec<usize> = (0..point.len()).filter(|i| held.iter().all(|(own, _)| own != i)).collect();
        let bounds: Vec<_> =
            free.iter().map(|&i| Bounds::new(self.parameters[i].lower, self.parameters[i].upper)).collect();
        let mut x: Vec<f64> = free.iter().map(|&i| point[i]).collect();
        let mut f = |x: &[f64]| {
            free.iter().zip(x).for_each(|(&i, &x)| point[i] = x);
            (self.nll)(&point)
        };
        let (start, mut best) = (x.clone(), None);
        for &method in methods {
            let found = if x.is_empty() { None } else { Some(search(&mut f, method, &x, &bounds, None)?) };
            if let Some(found) = found.filter(|found| found.value < f64::INFINITY) {
                let away = escapes(&start, &found.x, found.value);
                if !away.is_empty() {
                    return Ok(Minimum { verdict: Verdict::Runaway(away), x: found.x, value: found.value });
                }
                x = found.x;
            }
            let minimum = best.insert(settle(&mut Differences::new(&mut f, &bounds), &x, &bounds, 1e3, 6)?);
            let away = escapes(&start, &minimum.x, minimum.value);
            match minimum.verdict {
                Verdict::Regular { .. } => break,
                Verdict::Degenerate(_) => {}
                _ if away.is_empty() => {}
                _ => minimum.verdict = Verdict::Runaway(away),
            }
        }
        Ok(best.expect("there is a method"))
    }

    /// `size` is the number of observations, or 0.
    pub fn fit(&mut self, method: Option<Method>, size: f64) -> Result<Estimates> {
        let first = (self.nll)(&self.start)?;
        if !first.is_finite() {
            refuse!(Argument, "nll is {} at the start; it must be finite there", show(first));
        }
        let methods = method.map_or(vec![Method::RoughBfgs, Method::NelderMead], |method| vec![method]);
        let Minimum { x, value, verdict } = self.minimize(&[], &methods)?;
        let names = |which: Vec<usize>| {
            which.into_iter().map(|i| format!("'{}'", self.parameters[i].name)).collect::<Vec<_>>().join(", ")
        };
        let (covariance, root) = match verdict {
            Verdict::Regular { inner, basis } => basis.map_or((inner.clone(), None), |basis| {
                (basis.around(&inner), Some(basis.times(&inner.root())))
            }),
            Verdict::Runaway(away) => {
                refuse!(
                    Fit(Unbounded),
                    "there is no finite maximum: the likelihood is unbounded, or keeps rising, along {}",
                    names(away.into_iter().map(|(i, _)| i).collect())
                )
            }
            Verdict::Degenerate(level) => refuse!(
                Fit(NotIdentified),
                "the data cannot tell apart {}: nll is level along them",
                names(level)
            ),
            _ => refuse!(
                Fit(NoConvergence),
                "no convergence: the search ended at {x:?}, where nll is {} but has no smooth minimum; the likelihood may be unbounded",
                show(value)
            ),
        };
        let at_bound = self.parameters.iter().zip(&x).map(|(p, &x)| x == p.lower || x == p.upper).collect();
        Ok(Estimates { values: x, covariance, at_bound, loglik: -value, size, inflation: Vec::new(), root })
    }
}

impl Refit for Blackbox<'_> {
    fn loglik(&mut self, held: &[(usize, f64)]) -> Result<f64> {
        Ok(-self.minimize(held, &[Method::RoughBfgs, Method::NelderMead])?.value)
    }
}
