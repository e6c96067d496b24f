//! Tests, intervals and profiles of a fitted regression.

use super::dense::{add_scaled, dot};
use super::family::Family;
use super::generalised::{Generalised, Peak};
use super::linear;
use super::mixed::{Held, Likelihood, Optimum};
use super::problem::{Prepared, Problem, Solution, Target};
use crate::error::{Result, check_level};
use crate::math::special::{chi2_isf, f_sf, t_sf};
use crate::optimize::crossing;
use crate::parallel::Control;
use crate::random::Seed;

/// A fit with what its table shows.
pub struct Summary {
    pub solution: Solution,
    pub errors: Vec<f64>,
    /// Each coefficient over its error, and the two-sided p-value of that.
    pub statistics: Vec<f64>,
    pub pvalues: Vec<f64>,
    /// Of a linear model: R², adjusted R², F, its two degrees of freedom and its p-value.
    pub analysis: Option<[f64; 6]>,
    /// Tells responses apart.
    pub fingerprint: u64,
}

fn fingerprint(values: &[f64]) -> u64 {
    // Adding zero makes -0 into 0.
    let scramble = |bits: u64| (bits ^ (bits >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let marks = values.iter().zip(0..).map(|(value, row)| scramble(scramble((value + 0.0).to_bits()) ^ row));
    marks.map(scramble).fold(0, u64::wrapping_add)
}

impl Problem<'_> {
    fn is_linear(&self) -> bool {
        self.family == Family::Gaussian && self.groupings.is_empty()
    }

    pub fn summary(&self, control: &Control) -> Result<Summary> {
        let prepared = self.prepare(false, control)?;
        let solution = prepared.fit_observed(control)?;
        let left = (self.design.rows - self.design.width()) as f64;
        let df = if self.is_linear() { left } else { f64::INFINITY };
        let errors = solution.errors();
        let statistics: Vec<_> =
            solution.coefficients.iter().zip(&errors).map(|(value, error)| value / error).collect();
        let pvalues = statistics.iter().map(|t| 2.0 * t_sf(t.abs(), df)).collect();
        let analysis = self.is_linear().then(|| {
            let slopes = (self.design.width() - usize::from(self.design.has_intercept())) as f64;
            let explained = linear::explained(&self.design, &prepared.basis);
            let (total, f) =
                (explained + solution.deviance, (explained / slopes) / (solution.deviance / left));
            let adjusted = (explained - solution.deviance * slopes / left) / total;
            [
                explained / total,
                adjusted,
                f,
                slopes,
                left,
                if slopes > 0.0 { f_sf(f, slopes, left) } else { f64::NAN },
            ]
        });
        let trials = self.trials.as_deref().filter(|trials| trials.iter().any(|&m| m != 1.0));
        let fingerprint = fingerprint(&self.response) ^ trials.map_or(0, fingerprint).rotate_left(1);
        Ok(Summary { solution, errors, statistics, pvalues, analysis, fingerprint })
    }
}

/// Whether every linear predictor of `inner` is one of `outer`, judged by one random predictor.
pub fn is_nested(inner: &Problem, outer: &Problem, control: &Control) -> Result<bool> {
    let basis = inner.prepare(false, control)?.basis;
    let mut weights = vec![0.0; inner.design.width()];
    Seed(0).stream(0).normals(&mut weights);
    let mut gap = vec![0.0; inner.design.rows];
    for (sign, offset) in [(1.0, &inner.offset), (-1.0, &outer.offset)] {
        offset.iter().for_each(|offset| add_scaled(&mut gap, sign, offset));
    }
    let predictor = basis.design.times(&basis.factor.inverse.combine_rows(&weights), None, control)?;
    let outer = outer.prepare(false, control)?;
    // Columns such as a float32's or a spline's are exact only to a few digits.
    Ok(outer.unexplained(&predictor, control)? < 1e-12 && outer.unexplained(&gap, control)? < 1e-12)
}

enum Top<'a> {
    Linear,
    Generalised(Generalised<'a>, Peak),
    Mixed(Likelihood<'a>, Optimum),
}

/// The profile likelihood of each parameter. A multilevel model's is never the restricted one.
pub struct Profiler<'a> {
    prepared: &'a Prepared<'a>,
    top: Top<'a>,
    solution: Solution,
    values: Vec<f64>,
    errors: Vec<f64>,
}

impl Profiler<'_> {
    /// Shows `work` the profiler of `problem`.
    pub fn with<T>(
        problem: &Problem,
        control: &Control,
        work: impl FnOnce(&Profiler) -> Result<T>,
    ) -> Result<T> {
        let (prepared, y) = (&problem.prepare(false, control)?, problem.observed());
        let (top, solution) = match &prepared.layout {
            Some(layout) => {
                let likelihood =
                    layout.likelihood(prepared, &y, &linear::first_guess(&prepared.basis), false, control)?;
                let (optimum, solution) = (likelihood.optimum(control)?, likelihood.fit(false, control)?);
                (Top::Mixed(likelihood, optimum), solution)
            }
            None if problem.is_linear() => (Top::Linear, prepared.fit_observed(control)?),
            None => {
                let model = Generalised { problem, basis: &prepared.basis, y: &y };
                let (peak, solution) = (model.peak(control)?, model.fit(false, control)?);
                (Top::Generalised(model, peak), solution)
            }
        };
        work(&Profiler { prepared, top, values: solution.values(), errors: solution.errors(), solution })
    }

    /// The rise in -2 log L with parameter `index` of [`Problem::targets`] held at `value`.
    fn rise(&self, index: usize, value: f64, thorough: bool, control: &Control) -> Result<f64> {
        let (Prepared { problem, basis, .. }, shift) = (self.prepared, value - self.values[index]);
        let rise = match &self.top {
            Top::Linear => {
                let (t, n) = (shift / self.errors[index], problem.design.rows as f64);
                n * pxfm::f_log1p(t * t / (n - problem.design.width() as f64))
            }
            Top::Generalised(model, peak) => {
                model.deviance_at(peak, &basis.weights_of(index), shift, control)? - peak.deviance
            }
            Top::Mixed(likelihood, optimum) => {
                let held = match problem.targets()[index] {
                    Target::Coefficient(j) => {
                        Held::Coefficient(basis.weights_of(j), value - likelihood.near[j])
                    }
                    Target::Spread { grouping, effect } if value >= 0.0 => {
                        Held::Spread { grouping, effect, value }
                    }
                    Target::Sigma if value > 0.0 => Held::Sigma(value),
                    _ => return Ok(f64::INFINITY),
                };
                likelihood.deviance_at(optimum, &held, thorough, control)? - optimum.deviance
            }
        };
        Ok(rise.max(0.0))
    }

    /// About one error of parameter `index`.
    fn scale(&self, index: usize) -> f64 {
        let (problem, sigma) = (self.prepared.problem, self.solution.sigma);
        match (problem.targets()[index], &self.prepared.layout) {
            (Target::Spread { grouping, effect }, Some(layout)) => {
                let groups = &layout.groups[grouping];
                let weights = &groups.transform.transposed()[effect];
                let noise = sigma * groups.unit() * dot(weights, weights).sqrt();
                (self.values[index] + noise) / (2.0 * groups.levels as f64).sqrt()
            }
            (Target::Coefficient(j), _) => self.errors[j],
            _ => sigma / (2.0 * problem.design.rows as f64).sqrt(),
        }
    }

    /// Where the rise reaches `target`, on the `side` (-1 or 1) of the maximum.
    fn end(&self, index: usize, side: f64, target: f64, control: &Control) -> Result<f64> {
        let limit = if side < 0.0 && index >= self.errors.len() { 0.0 } else { side * f64::INFINITY };
        let rise = |value: f64, thorough: bool| {
            // An inner search leaves this much noise, which is not worth chasing.
            self.rise(index, value, thorough, control)
                .map(|r| if (r - target).abs() < 1e-7 { target } else { r })
        };
        let find =
            |thorough| crossing(|x| rise(x, thorough), self.values[index], self.scale(index), limit, target);
        match find(false) {
            end if !matches!(self.top, Top::Mixed(..)) => end,
            Ok(end) if end == limit || rise(end, true)? > target - 1e-5 => Ok(end),
            _ => find(true),
        }
    }

    /// The interval of each of the parameters `indices`.
    pub fn intervals(&self, indices: &[usize], level: f64, control: &Control) -> Result<Vec<[f64; 2]>> {
        check_level(level)?;
        let (target, units) = (chi2_isf(1.0 - level, 1.0), 2 * indices.len());
        let nanos = self.prepared.problem.nanos() * units as f64;
        let end = |_: &mut (), unit: usize, control: &Control| {
            self.end(indices[unit / 2], [-1.0, 1.0][unit % 2], target, control)
        };
        Ok(control.map(units, nanos, || (), end)?.as_chunks().0.to_vec())
    }

    /// The rise at each of `values`.
    pub fn rises(&self, index: usize, values: &[f64], control: &Control) -> Result<Vec<f64>> {
        let nanos = self.prepared.problem.nanos() * values.len() as f64;
        control.map(values.len(), nanos, || (), |(), i, control| self.rise(index, values[i], true, control))
    }
}
