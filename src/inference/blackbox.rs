//! Fits of a user's own -log L.

use super::Fitted;
use crate::error::{Result, show};
use crate::fit::{self, CLOSE, Estimates, LocalMaximum, Uncertainty, Work};
use crate::math::linalg::Matrix;
use crate::model::Parameter;
use crate::optimize::converge;
use crate::optimize::{Bounds, Differences, Effort, Method, Minimum, Verdict, search};
use crate::refuse;

pub struct Blackbox<'a> {
    nll: &'a mut dyn FnMut(&[f64]) -> Result<f64>,
    parameters: &'a [Parameter],
    /// Where searches begin.
    start: Vec<f64>,
    work: Work,
    /// That of the last search from a start.
    method: fit::Method,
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

/// The covariance at a regular minimum.
fn covariance(minimum: &Minimum) -> Option<Matrix> {
    let Verdict::Regular { inner, basis } = &minimum.verdict else { return None };
    Some(basis.as_ref().map_or(inner.clone(), |basis| basis.around(inner)))
}

/// The parameter whose variance the others inflate most, if that is enough to hide an inflection.
fn most_entangled(covariance: &Matrix) -> Option<usize> {
    const ENTANGLED: f64 = 100.0;
    let free: Vec<usize> = (0..covariance.size).filter(|&i| covariance[(i, i)] > 0.0).collect();
    let Some(hessian) = covariance.restricted(&free).inverse() else { return free.first().copied() };
    let inflations = free.iter().enumerate().map(|(k, &i)| (i, hessian[(k, k)] * covariance[(i, i)]));
    inflations.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|&(_, by)| by > ENTANGLED).map(|(i, _)| i)
}

impl<'a> Blackbox<'a> {
    pub fn new(
        nll: &'a mut dyn FnMut(&[f64]) -> Result<f64>,
        parameters: &'a [Parameter],
        start: Vec<f64>,
    ) -> Self {
        Self { nll, parameters, start, work: Work::default(), method: fit::Method::Bfgs }
    }

    fn value(&mut self, x: &[f64]) -> Result<f64> {
        self.work.add_evaluation();
        (self.nll)(x)
    }

    /// Starts on either side of a minimum that may be an inflection of a curved valley, as a skew of 0 is.
    /// Differences cannot tell, but a step of one sigma along the valley does not rise as a parabola's would.
    fn starts_along_valley(&mut self, at: &Minimum, covariance: &Matrix) -> Result<Vec<(usize, Vec<f64>)>> {
        let (Some(i), mut starts) = (most_entangled(covariance), Vec::new()) else { return Ok(Vec::new()) };
        for side in [1.0, -1.0] {
            for sigmas in (0..20).map(|halvings| 0.5f64.powi(halvings)) {
                let by = side * sigmas / covariance[(i, i)].sqrt();
                let moved = |(j, own): (usize, &Parameter)| {
                    (at.x[j] + by * covariance[(i, j)]).clamp(own.lower, own.upper)
                };
                let point: Vec<f64> = self.parameters.iter().enumerate().map(moved).collect();
                let rise = self.value(&point)? - at.value;
                if rise < 2.0 {
                    let is_parabolic = sigmas == 1.0 && (0.25..1.0).contains(&rise);
                    starts.extend((!is_parabolic).then_some((i, point)));
                    break;
                }
            }
        }
        Ok(starts)
    }

    /// Starts next to each bound that the function comes near without rising far. The way there is taken in
    /// steps, so that the function is not called where its arithmetic may fail.
    fn starts_at_bounds(&mut self, at: &Minimum, covariance: &Matrix) -> Result<Vec<(usize, Vec<f64>)>> {
        const STEPS: i32 = 6;
        let mut starts = Vec::new();
        for (i, parameter) in self.parameters.iter().enumerate() {
            let is_near = |bound: &f64| (at.x[i] - bound).abs() < (2.0 * CLOSE * covariance[(i, i)]).sqrt();
            'bounds: for bound in [parameter.lower, parameter.upper].into_iter().filter(is_near) {
                let mut point = at.x.clone();
                for _ in 0..STEPS {
                    point[i] = bound + 0.2 * (point[i] - bound);
                    let mut value = self.value(&point)?;
                    if value.is_finite() && value > at.value + CLOSE {
                        value = self.minimize_around(i, &mut point)?;
                    }
                    if !(value < at.value + 2.0 * CLOSE) {
                        continue 'bounds;
                    }
                }
                starts.push((i, point));
            }
        }
        Ok(starts)
    }

    /// Moves all of `point` but parameter `i` to their minimum, and gives the value there.
    fn minimize_around(&mut self, i: usize, point: &mut Vec<f64>) -> Result<f64> {
        self.start.clone_from(point);
        let Minimum { mut x, value, .. } = self.minimize(&[(i, point[i])], &[Method::RoughBfgs])?;
        x.insert(i, point[i]);
        *point = x;
        Ok(value)
    }

    /// The lowest among a minimum and those that doubts about it lead to, and then the rest.
    fn challenge(&mut self, first: Minimum, methods: &[Method]) -> Result<(Minimum, Vec<Minimum>)> {
        let Some(covariance) = covariance(&first) else { return Ok((first, Vec::new())) };
        let mut starts = self.starts_along_valley(&first, &covariance)?;
        let may_be_inflection = !starts.is_empty();
        starts.extend(self.starts_at_bounds(&first, &covariance)?);
        let (mut best, mut method, mut others) = (first, self.method, Vec::new());
        self.work.add_starts(starts.len());
        for (i, mut start) in starts {
            self.minimize_around(i, &mut start)?;
            self.start = start;
            let mut found = self.minimize(&[], methods)?;
            let is_regular = matches!(found.verdict, Verdict::Regular { .. });
            if found.value < best.value - 1e-6 && (is_regular || may_be_inflection) {
                std::mem::swap(&mut best, &mut found);
                method = self.method;
            }
            others.push(found);
        }
        self.method = method;
        let is_minimum = |other: &Minimum| matches!(other.verdict, Verdict::Regular { .. });
        others.retain(|other| is_minimum(other) && other.value < best.value + CLOSE && !may_be_inflection);
        Ok((best, others))
    }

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
            self.work.add_evaluation();
            (self.nll)(&point)
        };
        let (start, mut best) = (x.clone(), None);
        for &method in methods {
            self.method = fit::Method::led_by(Some(method));
            let found = if x.is_empty() { None } else { Some(search(&mut f, method, &x, &bounds, None)?) };
            if let Some(found) = found.filter(|found| found.value < f64::INFINITY) {
                let away = escapes(&start, &found.x, found.value);
                if !away.is_empty() {
                    return Ok(Minimum {
                        verdict: Verdict::Runaway(away),
                        x: found.x,
                        value: found.value,
                        distance: f64::INFINITY,
                    });
                }
                x = found.x;
            }
            let minimum = best.insert(converge(
                &mut Differences::new(&mut f, &bounds),
                &x,
                &bounds,
                1e3,
                Effort::Long,
            )?);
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
        let first = self.value(&self.start.clone())?;
        if !first.is_finite() {
            refuse!(Argument, "nll is {} at the start; it must be finite there", show(first));
        }
        let methods = method.map_or(vec![Method::RoughBfgs, Method::NelderMead], |method| vec![method]);
        self.work.add_starts(1);
        let first = self.minimize(&[], &methods)?;
        let (Minimum { x, value, verdict, distance }, others) = self.challenge(first, &methods)?;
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
        let mut estimates = Estimates {
            values: x,
            uncertainty: Uncertainty::Dense { covariance, root },
            at_bound,
            at_limit: Vec::new(),
            loglik: -value,
            size,
            inflation: Vec::new(),
            others: Vec::new(),
            diagnostics: Some(self.work.diagnostics(self.method, distance)),
        };
        for Minimum { x, value, .. } in others {
            let other = LocalMaximum { values: x, loglik: -value };
            let is_known = estimates.others.iter().any(|known| (known.loglik - other.loglik).abs() < 1e-4);
            if !is_known && !other.is_beside(&estimates) {
                estimates.others.push(other);
            }
        }
        estimates.others.sort_by(|a, b| b.loglik.total_cmp(&a.loglik));
        Ok(estimates)
    }
}

impl Fitted for Blackbox<'_> {
    fn loglik(&mut self, held: &[(usize, f64)]) -> Result<f64> {
        Ok(-self.minimize(held, &[Method::RoughBfgs, Method::NelderMead])?.value)
    }

    fn follow(&mut self, maximum: &[f64]) {
        self.start = maximum.into();
    }
}
