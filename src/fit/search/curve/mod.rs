//! The search among the maxima of a curve in its parameters.

pub(crate) mod placing;
pub(crate) mod residuals;
pub(crate) mod scan;
pub(crate) mod sightings;

use super::multistart::MOST_BATCHES;
use crate::error::{Cause, Result};
use crate::expr::{Graph, Machine, Tape, Tier};
use crate::fit::start::within;
use crate::fit::{Coordinates, Problem, Solution, Starter, representative};
use crate::model::{Leaf, Scope, Table, compiled};

/// The log of how many times denser than any regular peak a spike is.
const SPIKE: f64 = 10.0;

/// One row in `step`, evenly spaced in rank. Such rows keep the faint bumps that a chance selection would drown.
fn by_rank(group: &Table, step: usize) -> Table<'static> {
    let stride = (step / 64).max(1);
    let key = |row: usize| (group.columns[0].get(row).copied().unwrap_or(0.0), row);
    let mut order: Vec<_> = (0..group.len).step_by(stride).map(key).collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let count = group.len.div_ceil(step);
    let rows = || (0..count).map(|k| order[(2 * k + 1) * order.len() / (2 * count)].1);
    Table::of(
        group
            .columns
            .iter()
            .map(|column| rows().filter_map(|row| column.get(row).copied()).collect())
            .collect(),
    )
}

impl Problem<'_> {
    /// A curve in parameters that have no start may have many maxima, so more starts are tried, to see
    /// whether any does better than the `first`.
    pub(crate) fn search_expressions(
        &self,
        blank: &Solution,
        known: &[bool],
        first: Solution,
    ) -> Result<Solution> {
        let is_curved =
            self.model.is_nonlinear() || !first.is_regular() && first.cause() != Some(Cause::Separation);
        if !is_curved || !(1..=12).contains(&Starter::new(self.model, known, false).loose.len()) {
            return Ok(first);
        }
        let thinned = if self.model.columns.len() == 1 {
            self.thinned_by(1000, by_rank)
        } else {
            self.thinned(self.searched_rows())
        };
        let (data, setting) =
            thinned.as_ref().map_or((self.data, &self.setting), |(data, setting)| (data, setting));
        let few = Problem { data, setting: setting.clone(), is_cautious: false, ..self.clone() };
        let found = few.multistart(blank, known, MOST_BATCHES)?;
        // A shape's peak can shrink onto one row without limit, as a mixture's component can. That is no answer
        // if there is a regular maximum.
        let ceiling = match self.model.has_density() && found[0].is_regular() {
            true => self.densest(&found[0].values)? + SPIKE,
            false => f64::INFINITY,
        };
        let is_spike = |problem: &Problem, end: &Solution| -> Result<bool> {
            Ok(ceiling.is_finite() && !end.is_regular() && problem.densest(&end.values)? > ceiling)
        };
        let mut others: Vec<_> = found.iter().filter(|other| other.loglik > found[0].loglik).collect();
        others.sort_by(|a, b| b.loglik.total_cmp(&a.loglik));
        let highest = others.into_iter().find(|other| !matches!(is_spike(&few, other), Ok(true)));
        let mut best =
            if is_spike(self, &first)? { Solution { loglik: f64::NEG_INFINITY, ..first } } else { first };
        for other in [Some(&found[0]), highest].into_iter().flatten() {
            if !(best.is_regular() && thinned.is_none() && other.loglik < best.loglik + 1e-6) {
                let further =
                    self.maximize_from(Solution { values: other.values.clone(), ..blank.clone() }, 12)?;
                let is_higher =
                    further.loglik > best.loglik + 1e-6 || best.loglik.is_nan() && further.is_regular();
                if is_higher && !is_spike(self, &further)? {
                    best.replace(further);
                }
            }
        }
        if thinned.is_none() {
            found.iter().for_each(|end| best.note(end));
        }
        Ok(best)
    }

    /// A curve's likelihood is level at an inflection too, as at a skew of 0. Where a fit has stopped on
    /// level ground, each parameter in turn is held a little to either side, and then let go.
    pub(crate) fn leave_inflection(&self, stopped: Solution) -> Result<Solution> {
        const MOST_PARAMETERS: usize = 12;
        let (model, free) = (self.model, Coordinates::new(self.model, &stopped.held).free);
        if stopped.cause() != Some(Cause::NotIdentified)
            || !model.is_nonlinear()
            || free.len() > MOST_PARAMETERS
        {
            return Ok(stopped);
        }
        let start = Solution { failure: None, ..stopped.clone() };
        for (&i, side) in free.iter().flat_map(|i| [(i, 0.5), (i, -0.5)]) {
            let (mut moved, value) = (start.clone(), stopped.values[i]);
            (moved.values[i], moved.held[i]) = (within(model, i, value + side * value.abs().max(1.0)), true);
            let beside = self.maximize_from(moved, 0)?;
            if beside.loglik > stopped.loglik * self.gain + 1e-3 {
                let found = self.maximize_from(Solution { values: beside.values, ..start.clone() }, 12)?;
                if found.is_regular() {
                    return Ok(Solution { loglik: found.loglik / self.gain, ..found });
                }
            }
        }
        Ok(stopped)
    }

    /// Whether one batch of starts on a few rows gets higher than `best`.
    pub(crate) fn is_soon_beaten(&self, blank: &Solution, known: &[bool], best: &Solution) -> Result<bool> {
        const ROWS: usize = 300;
        let thinned = self.thinned(ROWS);
        let (data, setting) =
            thinned.as_ref().map_or((self.data, &self.setting), |(data, setting)| (data, setting));
        let few = Problem { data, setting: setting.clone(), is_cautious: false, ..self.clone() };
        for end in few.multistart(blank, known, 1)? {
            if -self.value(&end.values)? > best.loglik + 1e-3 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The rows on which starts are compared. A shape with a covariate is integrated for each of them.
    pub(crate) fn searched_rows(&self) -> usize {
        let is_costly = |leaf: &&Leaf| {
            leaf.family.density().is_some() && leaf.args.iter().any(|arg| arg.columns().count() > 0)
        };
        if self.model.root.leaves().iter().any(is_costly) { 100 } else { 2000 }
    }

    /// The highest log-density of any row.
    fn densest(&self, values: &[f64]) -> Result<f64> {
        let model = self.model;
        let tape = compiled(&[model], "densest", || {
            let graph = Graph::default();
            Tape::new(&graph, &[Scope::new(&graph, model).log_probability(&model.root).greatest()], &[])
        });
        let mut machine = Machine::new(&tape, &model.inputs(values));
        machine.run(
            Tier::Data,
            &[representative(model, self.data, !self.data.layout.is_plain()).rows()],
            self.control,
        )?;
        Ok(machine.output(0)[0])
    }
}
