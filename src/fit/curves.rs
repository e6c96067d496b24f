//! The search among the maxima of a curve in its parameters.

use super::{Problem, Solution, Starter};
use crate::error::{Cause, Result};
use crate::model::Group;

/// One row in `step`, evenly spaced in rank. Such rows keep the faint bumps that a chance selection would drown.
fn by_rank(group: &Group, step: usize) -> Group<'static> {
    let stride = (step / 64).max(1);
    let key = |row: usize| (group.columns[0].get(row).copied().unwrap_or(0.0), row);
    let mut order: Vec<_> = (0..group.len).step_by(stride).map(key).collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let count = group.len.div_ceil(step);
    let rows = || (0..count).map(|k| order[(2 * k + 1) * order.len() / (2 * count)].1);
    Group::of(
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
    pub(super) fn search_expressions(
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
        let thinned =
            if self.model.columns.len() == 1 { self.thinned_by(1000, by_rank) } else { self.thinned(2000) };
        let (data, setting) =
            thinned.as_ref().map_or((self.data, &self.setting), |(data, setting)| (data, setting));
        let found = Problem { data, setting: setting.clone(), is_cautious: false, ..self.clone() }
            .explore(blank, known)?;
        let mut best = first;
        let highest =
            found.iter().filter(|other| !other.loglik.is_nan()).max_by(|a, b| a.loglik.total_cmp(&b.loglik));
        for other in [Some(&found[0]), highest].into_iter().flatten() {
            if !(best.is_regular() && thinned.is_none() && other.loglik < best.loglik + 1e-6) {
                let further = self.climb(Solution { values: other.values.clone(), ..blank.clone() }, 12)?;
                if further.loglik > best.loglik + 1e-6 || best.loglik.is_nan() && further.is_regular() {
                    best = further;
                }
            }
        }
        Ok(best)
    }
}
