//! The search among the maxima of a curve in its parameters.

mod placing;
mod residuals;
mod scan;
mod sightings;

pub use scan::scan_features;

use super::multistart::{MOST_BATCHES, multistart};
use super::{Outset, Search};
use crate::data::Table;
use crate::error::{Cause, Result};
use crate::expr::{Graph, Machine, Tape, Tier};
use crate::fit::local::maximize_from;
use crate::fit::start::within;
use crate::fit::tolerances::{DISTINCT, TIE};
use crate::fit::{Coordinates, Problem, Solution, Starter, representative};
use crate::model::{Leaf, Scope, Structure, compiled};
use crate::optimize::Effort;

/// The log of how many times denser than any regular peak a spike is.
const SPIKE: f64 = 10.0;

/// One row in `step`, evenly spaced in rank. Such rows keep the faint bumps that a chance selection would drown.
fn by_rank(group: &Table, step: usize) -> Table<'static> {
    let stride = (step / 64).max(1);
    let key = |row: usize| (group.columns[0].get(row).copied().unwrap_or(0.0), row);
    let mut order: Vec<_> = (0..group.len).step_by(stride).map(key).collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let count = group.len.div_ceil(step);
    group.picked((0..count).map(|k| order[(2 * k + 1) * order.len() / (2 * count)].1))
}

/// A curve in parameters that have no start may have many maxima, so more starts are tried.
pub struct Curves;

impl Search for Curves {
    /// A model that is no curve gets more starts too, if its first has failed.
    fn suits(&self, _: &Structure) -> bool {
        true
    }

    fn improve(
        &self,
        problem: &Problem,
        Outset { blank, known, .. }: Outset,
        first: Solution,
    ) -> Result<Solution> {
        let is_curved =
            problem.model.is_nonlinear() || !first.is_regular() && first.cause() != Some(Cause::Separation);
        if !is_curved || !(1..=12).contains(&Starter::new(problem.model, known, false).loose.len()) {
            return Ok(first);
        }
        let thinned = if problem.model.columns.len() == 1 {
            problem.thinned_by(1000, by_rank)
        } else {
            problem.thinned(searched_rows(problem))
        };
        let (data, setting) =
            thinned.as_ref().map_or((problem.data, &problem.setting), |(data, setting)| (data, setting));
        let few = Problem { data, setting: setting.clone(), is_cautious: false, ..problem.clone() };
        let found = multistart(&few, blank, known, MOST_BATCHES)?;
        // A shape's peak can shrink onto one row without limit, as a mixture's component can. That is no answer
        // if there is a regular maximum.
        let ceiling = match problem.model.has_density() && found[0].is_regular() {
            true => densest(problem, &found[0].values)? + SPIKE,
            false => f64::INFINITY,
        };
        let is_spike = |problem: &Problem, end: &Solution| -> Result<bool> {
            Ok(ceiling.is_finite() && !end.is_regular() && densest(problem, &end.values)? > ceiling)
        };
        let mut others: Vec<_> = found.iter().filter(|other| other.loglik > found[0].loglik).collect();
        others.sort_by(|a, b| b.loglik.total_cmp(&a.loglik));
        let highest = others.into_iter().find(|other| !matches!(is_spike(&few, other), Ok(true)));
        let mut best =
            if is_spike(problem, &first)? { Solution { loglik: f64::NEG_INFINITY, ..first } } else { first };
        for other in [Some(&found[0]), highest].into_iter().flatten() {
            if !(best.is_regular() && thinned.is_none() && other.loglik < best.loglik + TIE) {
                let further = maximize_from(
                    problem,
                    Solution { values: other.values.clone(), ..blank.clone() },
                    Effort::Full,
                )?;
                let is_higher =
                    further.loglik > best.loglik + TIE || best.loglik.is_nan() && further.is_regular();
                if is_higher && !is_spike(problem, &further)? {
                    best.replace(further);
                }
            }
        }
        if thinned.is_none() {
            found.iter().for_each(|end| best.note(end));
        }
        Ok(best)
    }
}

/// A curve's likelihood is level at an inflection too, as at a skew of 0. Where a fit has stopped on
/// level ground, each parameter in turn is held a little to either side, and then let go.
pub fn leave_inflection(problem: &Problem, stopped: Solution) -> Result<Solution> {
    const MOST_PARAMETERS: usize = 12;
    let (model, free) = (problem.model, Coordinates::new(problem.model, &stopped.held).free);
    if stopped.cause() != Some(Cause::NotIdentified) || !model.is_nonlinear() || free.len() > MOST_PARAMETERS
    {
        return Ok(stopped);
    }
    let start = Solution { failure: None, ..stopped.clone() };
    for (&i, side) in free.iter().flat_map(|i| [(i, 0.5), (i, -0.5)]) {
        let (mut moved, value) = (start.clone(), stopped.values[i]);
        (moved.values[i], moved.held[i]) = (within(model, i, value + side * value.abs().max(1.0)), true);
        let beside = maximize_from(problem, moved, Effort::Glance)?;
        if beside.loglik > stopped.loglik * problem.gain + DISTINCT {
            let found =
                maximize_from(problem, Solution { values: beside.values, ..start.clone() }, Effort::Full)?;
            if found.is_regular() {
                return Ok(Solution { loglik: found.loglik / problem.gain, ..found });
            }
        }
    }
    Ok(stopped)
}

/// Whether one batch of starts on a few rows gets higher than `best`.
fn is_soon_beaten(problem: &Problem, blank: &Solution, known: &[bool], best: &Solution) -> Result<bool> {
    const ROWS: usize = 300;
    let thinned = problem.thinned(ROWS);
    let (data, setting) =
        thinned.as_ref().map_or((problem.data, &problem.setting), |(data, setting)| (data, setting));
    let few = Problem { data, setting: setting.clone(), is_cautious: false, ..problem.clone() };
    for end in multistart(&few, blank, known, 1)? {
        if -problem.value(&end.values)? > best.loglik + DISTINCT {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The rows on which starts are compared. A shape with a covariate is integrated for each of them.
pub fn searched_rows(problem: &Problem) -> usize {
    let is_costly = |leaf: &&Leaf| {
        leaf.family.density().is_some() && leaf.args.iter().any(|arg| arg.columns().count() > 0)
    };
    if problem.model.root.leaves().iter().any(is_costly) { 100 } else { 2000 }
}

/// The highest log-density of any row.
fn densest(problem: &Problem, values: &[f64]) -> Result<f64> {
    let model = problem.model;
    let tape = compiled(&[model], "densest", || {
        let graph = Graph::default();
        Tape::new(&graph, &[Scope::new(&graph, model).log_probability(&model.root).greatest()], &[])
    });
    let mut machine = Machine::new(&tape, &model.inputs(values));
    machine.run(
        Tier::Data,
        &[representative(model, problem.data, !problem.data.layout.is_plain()).rows()],
        problem.control,
    )?;
    Ok(machine.output(0)[0])
}
