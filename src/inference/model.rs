//! The fit of a model with its data, and what is known of its estimates in repeated samples.

use std::sync::Arc;

use super::Sampling;
use super::exact::Pivot;
use crate::data::{Censoring, Column, Dataset, Observations};
use crate::error::Result;
use crate::fit::Estimates;
use crate::model::{Constraint, Leaf, Model, Parameter, Transform};
use crate::parallel::Control;
use crate::refuse;
use crate::simulate::{MAX_LANE_ROWS, Simulation, ToySpec};

/// The most parameters whose toys are fitted side by side.
pub const MAX_CALIBRATED: usize = 40;

#[derive(Clone, Copy)]
pub struct FittedModel<'a> {
    pub model: &'a Arc<Model>,
    pub estimates: &'a Estimates,
    pub data: &'a Dataset<'a>,
    /// The same data, as the user gave them.
    pub given: Given<'a>,
}

/// A view of [`Observations`].
#[derive(Clone, Copy)]
pub struct Given<'a> {
    pub(super) columns: &'a [Column<'a>],
    counts: Option<&'a [f64]>,
    weights: Option<&'a [f64]>,
    drop_missing: bool,
}

impl<'a> Given<'a> {
    pub fn of(data: &'a Observations<'_>) -> Self {
        Self {
            columns: &data.columns,
            counts: data.counts,
            weights: data.weights,
            drop_missing: data.drop_missing,
        }
    }

    pub(super) fn with_columns(self, columns: &'a [Column<'a>]) -> Self {
        Self { columns, ..self }
    }

    pub(super) fn observations(self) -> Observations<'a> {
        let Self { columns, counts, weights, drop_missing } = self;
        Observations { columns: columns.into(), counts, weights, drop_missing }
    }
}

impl FittedModel<'_> {
    pub(super) fn pivot(&self) -> Option<Pivot> {
        let (model, layout, rows) = (self.model, &self.data.layout, self.estimates.size);
        // A bound of the user's cuts an interval short, and leaves it exact. One that holds the fit does not.
        if self.estimates.at_bound.contains(&true) || self.given.weights.is_some() {
            return None;
        }
        match model.normal_linear_scale(layout) {
            Some(scale) => Some(Pivot::normal(rows, model.parameters.len() - 1, Some(scale))),
            None => model.is_exponential_rate(layout).then(|| Pivot::exponential(rows)),
        }
    }

    /// The values that inform. A large part of a simultaneous model says nothing of a small one's own
    /// parameters, so there all count as the worst served do.
    fn informative_rows(&self) -> f64 {
        let (model, parts) = (self.model, self.model.channel_models().unwrap_or_default());
        let mut users = vec![0; model.parameters.len()];
        parts.iter().flat_map(|part| &part.params).for_each(|&i| users[i] += 1);
        let as_if_all = parts.iter().filter(|_| model.is_simultaneous()).filter_map(|part| {
            let own = part.params.iter().filter(|&&i| users[i] == 1).count();
            let rows = self.informative_in(part.columns[..part.model.modelled].iter().copied());
            (own > 0).then(|| rows * model.degrees_of_freedom() as f64 / own as f64)
        });
        as_if_all.fold(self.informative_in(0..model.modelled), f64::min)
    }

    /// The values that inform in some modelled columns.
    fn informative_in(&self, columns: impl Iterator<Item = usize>) -> f64 {
        let (data, mut total) = (self.data, 0.0);
        for c in columns {
            let tables = || {
                data.groups.iter().zip(&data.layout.groups).filter(|(_, kinds)| kinds[c] != Censoring::Absent)
            };
            let count = |is_counted: &dyn Fn(Censoring, f64) -> bool| {
                let of_table = |(table, kinds): (&crate::data::Table, &[Censoring])| {
                    let weight = |row: usize| table.weight(row).max(0.0);
                    let rows = table.columns[c].iter().enumerate().filter(|&(_, &x)| is_counted(kinds[c], x));
                    rows.map(|(row, _)| weight(row)).sum::<f64>()
                };
                tables().map(|(table, kinds)| of_table((table, kinds))).sum::<f64>()
            };
            total += match self.model.is_discrete(c) {
                false if data.layout.is_exact(c) => data.size,
                // Rows that are censored on one side are as successes, and the others as failures.
                false => {
                    count(&|kind, _| kind != Censoring::Above).min(count(&|kind, _| kind != Censoring::Below))
                }
                true => count(&|_, x| x != 0.0).min(count(&|_, x| x != 1.0)),
            };
        }
        total
    }

    /// Whether parameter `i` is at its limit because nothing was counted, or nothing failed.
    fn has_no_events(&self, i: usize) -> bool {
        let (model, layout, transform) = (self.model, &self.data.layout, self.model.parameters[i].transform);
        let is_counted = |leaf: &&Leaf| {
            let has_survivors = layout.groups.iter().any(|kinds| kinds[leaf.column] == Censoring::Above);
            leaf.truncation == [None, None] && (leaf.family.is_discrete() || has_survivors)
        };
        let is_at_limit = match transform {
            Transform::Share => model.root.mixtures().is_empty(),
            _ => transform.is_relative() && !transform.can_start(self.estimates.values[i]),
        };
        let is_certain = self.estimates.loglik.abs() < 1e-9;
        self.estimates.at_bound[i]
            && (self.data.is_empty()
                || (is_at_limit || is_certain) && model.root.leaves().iter().all(is_counted))
    }

    pub(super) fn sampling(&self, params: &[usize]) -> Sampling {
        Sampling {
            rows: self.informative_rows(),
            parameters: self.model.degrees_of_freedom(),
            pivot: self.pivot(),
            has_no_events: matches!(*params, [i] if self.has_no_events(i)),
        }
    }

    /// Refuses a fit whose toys could not be fitted from the truth alone, or not side by side.
    pub(super) fn check_calibration(&self) -> Result<()> {
        let model = self.model;
        if !model.root.mixtures().is_empty() {
            refuse!(Model, "a mixture's ratio has no regular law");
        }
        if model.parameters.iter().any(|own| own.transform == Transform::Share) {
            refuse!(Model, "the probabilities of levels are tied by their sum");
        }
        let has_moving_end = !model.moving_end_params(&vec![false; model.parameters.len()]).is_empty();
        if has_moving_end
            || !model.edge_params().is_empty()
            || model.constraints.iter().any(Constraint::has_ends)
        {
            refuse!(Model, "the support moves with the parameters");
        }
        if !self.estimates.at_limit.is_empty() {
            refuse!(Model, "{}", self.estimates.at_limit[0]);
        }
        if model.parameters.len() > MAX_CALIBRATED {
            refuse!(Limit, "the limit is {MAX_CALIBRATED} parameters");
        }
        if self.data.len() > MAX_LANE_ROWS {
            refuse!(Limit, "the limit is {MAX_LANE_ROWS} rows; give like rows once, with counts=");
        }
        Ok(())
    }

    /// The toys of `design`, which this model gives at `truth`.
    pub(super) fn simulation_of(&self, design: ToySpec, truth: &[f64]) -> Result<Simulation<'static>> {
        Simulation::of_model(design, self.model.clone(), truth, &self.data.layout, self.data.len())
    }

    pub(super) fn simulation(&self, truth: &[f64], control: &Control) -> Result<Simulation<'static>> {
        self.check_calibration()?;
        let censor = vec![Vec::new(); self.model.modelled];
        self.simulation_of(
            ToySpec::like(&[(self.model, &self.given.observations())], truth, censor, control)?,
            truth,
        )
    }
}

impl Parameter {
    /// One that moves in its own value, between these bounds.
    pub fn plain(name: String, lower: f64, upper: f64) -> Self {
        Self { name, transform: Transform::Linear, start: None, lower, upper, uses: 1 }
    }
}
