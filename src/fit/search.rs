//! The search among the many maxima of a mixture, or of a curve, for the best regular one.

use super::explore::End;
use super::{Problem, Solution};
use crate::error::{Cause, Result};
use crate::model::{Mixture, Part, Weight};

/// The search runs on this many rows, and on more only if they leave the choice open.
const FIRST_ROWS: usize = 6_000;
/// The lead in log-likelihood over any other maximum, on those rows, that settles the choice.
pub(super) const DECISIVE: f64 = 10.0;

impl Problem<'_> {
    pub(super) fn search_mixtures(&self, blank: &Solution, known: &[bool]) -> Result<Solution> {
        let mut rows = FIRST_ROWS;
        let found = loop {
            let Some((data, setting)) = self.thinned(rows) else { break self.explore(blank, known)? };
            let lead = DECISIVE * self.data.len() as f64 / data.len() as f64;
            let found = Problem { data: &data, setting, ..self.clone() }.explore(blank, known)?;
            let rivals = found.iter().filter(|other| {
                other.is_regular() && (1e-3..lead).contains(&(found[0].loglik - other.loglik).abs())
            });
            let is_vague = |best: &Solution| {
                found.iter().any(|other| {
                    other.cause() == Some(Cause::NoConvergence)
                        && (other.loglik - best.loglik).abs() < lead
                        && other.loglik < best.loglik - 1e-3
                })
            };
            if found[0].is_regular() && rivals.count() == 0 && !is_vague(&found[0]) {
                let best = self.climb(Solution { values: found[0].values.clone(), ..blank.clone() }, 12)?;
                if best.is_regular() {
                    return Ok(self.in_order(best));
                }
            }
            rows *= 10;
        };
        let best = self.choose(found, blank)?;
        Ok(if best.is_regular() { self.in_order(best) } else { best })
    }

    /// The best regular maximum among the ends, or the end that tells why there is none worth having.
    fn choose(&self, mut found: Vec<End>, blank: &Solution) -> Result<Solution> {
        let count = |test: fn(&End) -> bool| found.iter().filter(|end| test(end)).count();
        let is_collapsed = |end: &End| end.cause() == Some(Cause::Collapsed);
        let is_binned = !(0..self.model.modelled).any(|c| self.data.layout.has_exact(c));
        // Any mixture can collapse onto one exact value. It is the answer only if most starts lead there.
        if 2 * count(is_collapsed) > count(|end| !end.loglik.is_nan())
            && 4 * count(|end| end.is_regular()) < if is_binned { 1 } else { found.len() }
        {
            return Ok(found.into_iter().find(is_collapsed).expect("some collapsed").solution);
        }
        // The quick looks did not tell why they failed, and one may yet lead higher.
        let bar = if found[0].is_regular() { found[0].merit + 1e-6 } else { f64::NEG_INFINITY };
        let is_unfinished =
            |end: &&mut End| matches!(end.cause(), Some(Cause::NoConvergence | Cause::Unbounded));
        for end in found.iter_mut().filter(is_unfinished).filter(|end| end.merit > bar).take(3) {
            *end = self.rated(self.climb(Solution { values: end.values.clone(), ..blank.clone() }, 6)?)?;
        }
        found.sort_by(End::order);
        // A maximum that misses a feature is no answer where a limit of the model describes it.
        let best = &found[0];
        let is_better = |end: &&End| {
            let is_limit =
                if is_collapsed(end) { is_binned } else { end.cause() != Some(Cause::NoConvergence) };
            is_limit && best.unexplained > DECISIVE && end.merit > best.merit + DECISIVE
        };
        Ok(found.iter().find(is_better).unwrap_or(best).solution.clone())
    }

    /// The pairs of components that would give another maximum if they traded places.
    pub(super) fn unlike(&self, mixture: &Mixture, held: &[bool]) -> Vec<(usize, usize)> {
        let own = self.interchangeable(mixture, held);
        let key = |k: usize| own[k].as_ref().map(|(key, _)| key);
        let pairs = (0..own.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
        pairs.filter(|&(a, b)| key(a).is_none() || key(a) != key(b)).collect()
    }

    /// For each component that could trade places with another of the same key: that, and its parameters.
    fn interchangeable(&self, mixture: &Mixture, held: &[bool]) -> Vec<Option<(Vec<u8>, Vec<usize>)>> {
        let model = self.model;
        let own = |k: usize| -> Option<(Vec<u8>, Vec<usize>)> {
            let (key, mut params) = model.pattern(&mixture.parts[k])?;
            params.push(match &mixture.weights[k] {
                Weight::Share(i) => *i,
                Weight::Given(arg) => arg.as_param()?,
                Weight::Rest => return None,
            });
            let is_free =
                |&i: &usize| model.parameters[i].uses == 1 && self.request.start[i].is_none() && !held[i];
            (params.iter().all(is_free)
                && model.constraints.is_empty()
                && !matches!(mixture.parts[k], Part::Mixture(_)))
            .then_some((key, params))
        };
        (0..mixture.parts.len()).map(own).collect()
    }

    /// Puts interchangeable components in the order of their first parameters, so that names do not
    /// depend on which start won.
    fn in_order(&self, solution: Solution) -> Solution {
        let (model, mut values) = (self.model, solution.values.clone());
        for mixture in model.root.mixtures() {
            let components: Vec<_> =
                self.interchangeable(mixture, &solution.held).into_iter().flatten().collect();
            for (a, b) in (0..components.len()).flat_map(|a| (a + 1..components.len()).map(move |b| (a, b))) {
                let ((key, first), (other, second)) = (&components[a], &components[b]);
                if key == other && values[first[0]] > values[second[0]] {
                    first.iter().zip(second).for_each(|(&i, &j)| values.swap(i, j));
                }
            }
        }
        if values == solution.values {
            return solution;
        }
        let sorted = self.climb(Solution { values, curvature: None, ..solution.clone() }, 12);
        sorted
            .ok()
            .filter(|sorted| sorted.is_regular() && sorted.loglik > solution.loglik - 1e-6)
            .unwrap_or(solution)
    }
}
