//! The search among the many maxima of a mixture, or of a curve, for the best regular one.

use super::partition::{Partitioner, with_shares};
use super::{Problem, Solution, Starter, representative};
use crate::error::{Cause, Result};
use crate::expr::Tier;
use crate::model::{Mixture, Part, Weight};
use crate::random::Seed;

/// The search runs on this many rows, and on more only if they leave the choice open.
const FIRST_ROWS: usize = 6_000;
/// The lead in log-likelihood over any other maximum, on those rows, that settles the choice.
const DECISIVE: f64 = 10.0;
const BATCH: usize = 8;

impl Problem<'_> {
    pub(super) fn search_mixtures(&self, blank: &Solution, known: &[bool]) -> Result<Solution> {
        let mut rows = FIRST_ROWS;
        let found = loop {
            let Some((data, setting)) = self.thinned(rows) else { break self.explore(blank, known)? };
            let lead = DECISIVE * self.data.len() as f64 / data.len() as f64;
            let found = Problem { data: &data, setting, ..self.clone() }.explore(blank, known)?;
            let rivals = found.iter().filter(|other| {
                other.is_regular() && (1e-3..lead).contains(&(found[0].loglik - other.loglik))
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
        let collapsed = found.iter().filter(|solution| solution.cause() == Some(Cause::Collapsed)).count();
        // Any mixture can collapse onto one value. It is the answer only if most starts lead there.
        if 2 * collapsed > found.iter().filter(|solution| !solution.loglik.is_nan()).count()
            && found.iter().filter(|s| s.is_regular()).count() * 4 < found.len()
        {
            return Ok(found
                .into_iter()
                .find(|solution| solution.cause() == Some(Cause::Collapsed))
                .expect("some collapsed"));
        }
        // The quick looks did not tell why they failed, and one may yet lead higher.
        let mut best = found[0].clone();
        let unfinished =
            found.iter().filter(|s| matches!(s.cause(), Some(Cause::NoConvergence | Cause::Unbounded)));
        for solution in unfinished.take(3) {
            if !best.is_regular() || solution.loglik > best.loglik + 1e-6 {
                let further = self.climb(Solution { values: solution.values.clone(), ..blank.clone() }, 6)?;
                let is_first = solution.values == best.values;
                if further.is_regular()
                    || is_first
                    || !best.is_regular()
                        && further.cause() == Some(Cause::NotIdentified)
                        && further.loglik > best.loglik
                {
                    best = further;
                }
            }
        }
        Ok(if best.is_regular() { self.in_order(best) } else { best })
    }

    /// Climbs from starts, a batch at a time, until the best maximum has been found often enough. Gives
    /// the regular maxima, then other ends, then collapses, each from the highest down.
    pub(super) fn explore(&self, blank: &Solution, known: &[bool]) -> Result<Vec<Solution>> {
        let model = self.model;
        let is_weighted = !self.data.layout.is_plain();
        let table = representative(model, self.data, is_weighted);
        let partitioners: Vec<_> =
            model.root.mixtures().iter().map(|m| Partitioner::new(model, m, &table, is_weighted)).collect();
        let loose = Starter::new(model, known, false).loose.len();
        let spare: usize = model.root.mixtures().iter().map(|mixture| mixture.parts.len() - 1).sum();
        // Censored and binned rows say less of where a component should begin.
        let spare = spare + 2 * usize::from(spare > 0 && self.data.groups.len() > 1) + 2 * loose.min(2);
        let nanos = 15.0 * self.plan(&blank.held).tape(model).nanos(Tier::Step, self.data.len());
        // Where the components are all alike, a start with their roles changed ends as its twin does.
        let is_alike = |mixture: &&Mixture| {
            let own = self.interchangeable(mixture, &blank.held);
            own.len() == mixture.parts.len() && own.iter().all(|(key, _)| *key == own[0].0)
        };
        let is_symmetric =
            !partitioners.is_empty() && loose == 0 && model.root.mixtures().iter().all(is_alike);
        let is_twin = |index: usize| is_symmetric && partitioners.iter().all(|each| each.is_mirror(index));
        let (shared, mut found, mut wanted) = (self.shared(), Vec::<Solution>::new(), BATCH);
        while found.len() < wanted {
            let indices: Vec<usize> = (found.len()..wanted).filter(|&index| !is_twin(index)).collect();
            let ends = self.control.map(
                indices.len(),
                nanos * indices.len() as f64,
                || (),
                |(), k, control| {
                    let (problem, index) = (shared.on(control), indices[k]);
                    let (mut stream, mut solution) = (Seed(0).stream(index as u64), blank.clone());
                    let shares = partitioners
                        .iter()
                        .flat_map(|partitioner| partitioner.shares(index, &mut stream))
                        .collect();
                    problem.start(
                        &with_shares(model, &table, &shares),
                        is_weighted,
                        known,
                        (index >= BATCH || partitioners.is_empty()).then_some(&mut stream),
                        &mut solution.values,
                    )?;
                    for i in (0..known.len()).filter(|&i| !known[i]) {
                        if !model.parameters[i].chart.can_start(solution.values[i]) {
                            solution.values[i] = problem.fallback(i);
                        }
                    }
                    problem.scout(solution, &found)
                },
            )?;
            for (index, end) in indices.into_iter().zip(ends) {
                found.extend(std::iter::repeat_n(end, 1 + usize::from(is_twin(index + 1))));
            }
            let class =
                |s: &Solution| (s.loglik.is_nan(), s.cause() == Some(Cause::Collapsed), !s.is_regular());
            // Maxima that differ only by rounding keep the order of their starts.
            let height = |s: &Solution| -(s.loglik * 1e5).round();
            found.sort_by(|a, b| class(a).cmp(&class(b)).then(height(a).total_cmp(&height(b))));
            let repeats = found
                .iter()
                .filter(|other| other.is_regular() && found[0].loglik - other.loglik < 1e-4)
                .count();
            let is_alone = 4 * repeats >= 3 * found.iter().filter(|other| other.is_regular()).count();
            let batches = (spare + usize::from(!is_alone) * 2).min(8);
            let more = if repeats >= 3 { 0 } else { found.len() / BATCH + 1 };
            wanted = BATCH * batches.max(more).min(2 + 3 * spare).min(20);
        }
        Ok(found)
    }

    /// The components that could trade places with another of the same key, each with its parameters.
    fn interchangeable(&self, mixture: &Mixture, held: &[bool]) -> Vec<(Vec<u8>, Vec<usize>)> {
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
        (0..mixture.parts.len()).filter_map(own).collect()
    }

    /// Puts interchangeable components in the order of their first parameters, so that names do not
    /// depend on which start won.
    fn in_order(&self, solution: Solution) -> Solution {
        let (model, mut values) = (self.model, solution.values.clone());
        for mixture in model.root.mixtures() {
            let components = self.interchangeable(mixture, &solution.held);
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

/// A problem without its control, which lets threads share it.
struct Shared<'a> {
    model: &'a crate::model::Model,
    data: &'a crate::model::Dataset<'a>,
    request: &'a super::Request,
    setting: &'a [f64],
    gain: f64,
    is_cautious: bool,
}

impl<'a> Shared<'a> {
    fn on(&self, control: &'a crate::parallel::Control<'a>) -> Problem<'a> {
        Problem {
            model: self.model,
            data: self.data,
            request: self.request,
            setting: self.setting.into(),
            control,
            gain: self.gain,
            is_cautious: self.is_cautious,
        }
    }
}

impl Problem<'_> {
    fn shared(&self) -> Shared<'_> {
        Shared {
            model: self.model,
            data: self.data,
            request: self.request,
            setting: &self.setting,
            gain: self.gain,
            is_cautious: self.is_cautious,
        }
    }
}
