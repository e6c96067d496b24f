//! The search among the many maxima of a mixture for the best regular one.

pub(crate) mod dips;
pub(crate) mod em;
pub(crate) mod lack_of_fit;
pub(crate) mod memberships;
pub(crate) mod neighbours;
pub(crate) mod partition;

use super::multistart::{End, MOST_BATCHES};
use crate::error::{Cause, Error, Result};
use crate::fit::{Problem, Solution};
use crate::model::{Mixture, Part, Weight};

/// The search runs on this many rows, and on more only if they leave the choice open.
const FIRST_ROWS: usize = 6_000;
/// The lead in log-likelihood over any other maximum, on those rows, that converges the choice.
pub(crate) const DECISIVE: f64 = 10.0;

impl Problem<'_> {
    /// [`Problem::maximize`], for a whole fit: if a mixture's starts lead nowhere, it is searched without them.
    pub fn solve(&self) -> Result<Solution> {
        let solution = self.leave_inflection(self.maximize()?)?;
        let shapes = if solution.failure.is_some() { self.model.component_params() } else { Vec::new() };
        let is_started = |&i: &usize| self.request.start[i].is_some() && !self.request.held[i];
        if !shapes.iter().any(is_started) {
            return Ok(solution);
        }
        let mut request = self.request.clone();
        shapes.into_iter().filter(is_started).for_each(|i| request.start[i] = None);
        let unaided = Problem { request: &request, is_cautious: self.model.is_nonlinear(), ..self.clone() };
        match unaided.maximize() {
            Ok(found) if found.is_regular() => self.renamed(found),
            Err(Error::Stopped) => Err(Error::Stopped),
            _ => Ok(solution),
        }
    }

    pub(crate) fn search_mixtures(&self, blank: &Solution, known: &[bool]) -> Result<Solution> {
        let mut rows = FIRST_ROWS;
        let found = loop {
            let Some((data, setting)) = self.thinned(rows) else {
                break self.multistart(blank, known, MOST_BATCHES)?;
            };
            let lead = DECISIVE * self.data.len() as f64 / data.len() as f64;
            let few = Problem { data: &data, setting, ..self.clone() };
            let found = few.multistart(blank, known, MOST_BATCHES)?;
            let rivals = found.iter().filter(|other| {
                other.is_vote
                    && other.is_regular()
                    && (1e-3..lead).contains(&(found[0].loglik - other.loglik).abs())
            });
            let is_vague = |best: &Solution| {
                found.iter().any(|other| {
                    other.cause() == Some(Cause::NoConvergence)
                        && (other.loglik - best.loglik).abs() < lead
                        && other.loglik < best.loglik - 1e-3
                })
            };
            if found[0].is_regular() && rivals.count() == 0 && !is_vague(&found[0]) {
                let on_all_rows = |end: &End| {
                    self.maximize_from(Solution { values: end.values.clone(), ..blank.clone() }, 12)
                };
                let mut best = on_all_rows(&found[0])?;
                if best.is_regular() {
                    for end in few.undecided(&found)? {
                        best.keep_higher(on_all_rows(end)?);
                    }
                    return Ok(self.in_order(best));
                }
            }
            rows *= 10;
        };
        let best = self.choose(found, blank)?;
        Ok(if best.is_regular() { self.in_order(best) } else { best })
    }

    /// The lesser maxima of a subsample that may trail the best only through the choice of its rows.
    fn undecided<'e>(&self, found: &'e [End]) -> Result<Vec<&'e End>> {
        const SIGMAS: f64 = 3.0;
        let (best, mut undecided) = (&found[0], Vec::new());
        let mut maxima: Vec<&End> = found.iter().filter(|end| end.is_regular()).collect();
        maxima.dedup_by(|a, b| (a.loglik - b.loglik).abs() < 1e-3);
        for &end in &maxima[1..] {
            let gap = (best.loglik - end.loglik) / self.row_factor();
            if gap > 0.0 && gap < SIGMAS * self.separation(&best.values, &end.values)? {
                undecided.push(end);
            }
        }
        Ok(undecided)
    }

    /// The best regular maximum among the ends, or the end that tells why there is none worth having.
    fn choose(&self, mut found: Vec<End>, blank: &Solution) -> Result<Solution> {
        let count = |test: fn(&End) -> bool| found.iter().filter(|end| end.is_vote && test(end)).count();
        let is_collapsed = |end: &End| end.cause() == Some(Cause::Collapsed);
        let is_binned = self.data.layout.has_no_exact();
        let votes = found.iter().filter(|end| end.is_vote).count();
        // Any mixture can collapse onto one exact value. It is the answer only if most starts lead there.
        if 2 * count(is_collapsed) > count(|end| !end.loglik.is_nan())
            && 4 * count(|end| end.is_regular()) < if is_binned { 1 } else { votes }
        {
            return Ok(found.into_iter().find(is_collapsed).expect("some collapsed").solution);
        }
        // The quick looks did not tell why they failed, and one may yet lead higher.
        let bar = if found[0].is_regular() { found[0].penalised_loglik + 1e-6 } else { f64::NEG_INFINITY };
        let is_unfinished =
            |end: &&mut End| matches!(end.cause(), Some(Cause::NoConvergence | Cause::Unbounded));
        for end in found.iter_mut().filter(is_unfinished).filter(|end| end.penalised_loglik > bar).take(3) {
            *end =
                self.rated(self.maximize_from(Solution { values: end.values.clone(), ..blank.clone() }, 6)?)?;
        }
        found.sort_by(End::order);
        // A maximum that misses a feature is no answer where a limit of the model describes it.
        let best = &found[0];
        let is_better = |end: &&End| {
            let is_limit =
                if is_collapsed(end) { is_binned } else { end.cause() != Some(Cause::NoConvergence) };
            is_limit && best.unexplained > DECISIVE && end.penalised_loglik > best.penalised_loglik + DECISIVE
        };
        let mut chosen = found.iter().find(is_better).unwrap_or(best).solution.clone();
        found.iter().for_each(|end| chosen.note(end));
        Ok(chosen)
    }

    /// The pairs of components that would give another maximum if they traded places.
    pub(crate) fn unlike(&self, mixture: &Mixture, held: &[bool]) -> Vec<(usize, usize)> {
        let own = self.interchangeable(mixture, held);
        let is_unstarted = |params: &[usize]| params.iter().all(|&i| self.request.start[i].is_none());
        let key = |k: usize| own[k].as_ref().filter(|(_, params)| is_unstarted(params)).map(|(key, _)| key);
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
            let is_free = |&i: &usize| model.parameters[i].uses == 1 && !held[i];
            (params.iter().all(is_free)
                && model.constraints.is_empty()
                && !matches!(mixture.parts[k], Part::Mixture(_)))
            .then_some((key, params))
        };
        (0..mixture.parts.len()).map(own).collect()
    }

    /// Gives interchangeable components the places nearest their starts, or else the order of their first
    /// parameters, so that names do not depend on which climb won.
    pub(crate) fn ordered(&self, values: &[f64], held: &[bool]) -> Vec<f64> {
        let (model, mut values) = (self.model, values.to_vec());
        for mixture in model.root.mixtures() {
            let components: Vec<_> = self.interchangeable(mixture, held).into_iter().flatten().collect();
            let count = components.len();
            let pairs = (0..count).flat_map(|a| (a + 1..count).map(move |b| (a, b)));
            // With starts, one round of swaps may not converge it.
            for (a, b) in pairs.cycle().take(count.pow(3)) {
                let ((key, first), (other, second)) = (&components[a], &components[b]);
                let gain = |(&i, &j): (&usize, &usize)| {
                    let miss = |own: usize, at: usize| {
                        self.request.start[own].map_or(0.0, |start| (values[at] - start).powi(2))
                    };
                    (miss(i, i) - miss(i, j)) + (miss(j, j) - miss(j, i))
                };
                let by_starts = first.iter().zip(second).map(gain).find(|&gain| gain != 0.0);
                if key == other && by_starts.unwrap_or(values[first[0]] - values[second[0]]) > 0.0 {
                    first.iter().zip(second).for_each(|(&i, &j)| values.swap(i, j));
                }
            }
        }
        values
    }

    /// A whole fit's maximum, with alike components under the names whose starts lie nearest.
    pub fn renamed(&self, solution: Solution) -> Result<Solution> {
        let values = self.ordered(&solution.values, &solution.held);
        if values == solution.values {
            return Ok(solution);
        }
        let request = self.request.near(self.model, &values);
        let named = Problem { request: &request, ..self.clone() }.maximize()?;
        Ok(if named.is_regular() { Solution { seen: solution.seen, ..named } } else { solution })
    }

    fn in_order(&self, solution: Solution) -> Solution {
        let values = self.ordered(&solution.values, &solution.held);
        if values == solution.values {
            return solution;
        }
        let sorted = self.maximize_from(Solution { values, curvature: None, ..solution.clone() }, 12);
        sorted
            .ok()
            .filter(|sorted| sorted.is_regular() && sorted.loglik > solution.loglik - 1e-6)
            .unwrap_or(solution)
    }
}
