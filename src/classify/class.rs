//! One of a classifier's classes: a model, with values for its parameters.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::expr::{Expr, Graph, Tier};
use crate::family::Domain;
use crate::fit::Estimates;
use crate::model::{Model, Scope, Table, Weight};
use crate::{real, refuse};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Class {
    pub model: Arc<Model>,
    #[serde(with = "real::many")]
    pub values: Vec<f64>,
    /// The uncertainty of the values, unless they are taken as exact.
    pub fit: Option<Arc<Estimates>>,
    /// The rows that the values were fitted to, or 0.
    pub rows: f64,
}

impl Class {
    /// A model with nothing free, or one with its `fit`.
    pub fn new(model: Arc<Model>, fit: Option<Arc<Estimates>>) -> Self {
        let fit = fit.filter(|fit| !fit.values.is_empty());
        let (values, rows) =
            fit.as_ref().map_or((Vec::new(), 0.0), |fit| (model.usable(&fit.values), fit.size));
        Self { model, values, fit, rows }
    }

    /// The same model, known to have these values.
    pub fn at(&self, values: Vec<f64>) -> Self {
        Self { model: self.model.clone(), values, fit: None, rows: self.rows }
    }

    /// The same class, which also knows the levels that only some of `all` have seen, as having had no rows.
    pub fn widened(&self, all: &[Self]) -> Result<Self> {
        if !self.model.has_levels() {
            return Ok(self.clone());
        }
        let models: Vec<&Model> = all.iter().map(|class| &*class.model).collect();
        Ok(Self { model: self.model.widened(&models)?.into(), ..self.clone() })
    }

    pub fn check(&self) -> Result<()> {
        if !self.model.channels.is_empty() {
            refuse!(
                Model,
                "a Simultaneous has several sets of rows, and a class needs one; use one of its .parts"
            );
        }
        match self.values.len() {
            0 => self.model.require_fixed()?,
            count if count == self.model.parameters.len() => self.model.at(&self.values).map(drop)?,
            _ => refuse!(Model, "a class's estimates do not match its model"),
        }
        let has_columns = self.model.root.args().iter().any(|arg| arg.columns().count() > 0);
        if has_columns {
            Ok(())
        } else {
            self.model.check_arguments(&self.values, &Table::of(vec![vec![0.0]; self.model.columns.len()]))
        }
    }

    /// The inputs that [`Class::scope`] adds to the constant tier.
    pub(super) fn inputs(&self) -> impl Iterator<Item = f64> {
        self.model.inputs(&self.values).into_iter().chain([self.rows])
    }

    /// The model as a rule sees it.
    pub(super) fn scope<'g>(&self, graph: &'g Graph) -> Scope<'g> {
        let mut scope = Scope::new(graph, &self.model);
        smooth(&mut scope, &self.model, graph.inputs(Tier::Constant, 1)[0]);
        scope
    }
}

/// Gives half an event to each probability or rate of events that `rows` rows put at 0, and likewise
/// at 1. What one class never showed would else have an infinite ratio, and overrule every other column.
pub(super) fn smooth<'g>(scope: &mut Scope<'g>, model: &Model, rows: Expr<'g>) {
    for leaf in model.root.leaves().into_iter().filter(|leaf| leaf.family.is_discrete()) {
        if let Some((_, weights)) = leaf.categorical() {
            smooth_levels(scope, weights, rows);
            continue;
        }
        for (arg, argument) in leaf.args.iter().zip(leaf.family.arguments()) {
            let Some(i) = arg.as_param() else { continue };
            let value = scope.params[i];
            scope.params[i] = match argument.domain {
                Domain::NonNegative => value.equals(0.0).select(0.5 / (rows + 1.0), value),
                Domain::Probability => {
                    let [_, most] = leaf.family.support(&scope.args(&leaf.args));
                    let least = 0.5 / (if most.varies() { rows } else { rows * most } + 1.0);
                    value.equals(0.0).select(least, value.equals(1.0).select(1.0 - least, value))
                }
                _ => value,
            };
        }
    }
}

/// Gives half a row to each level of a fitted `Categorical` that has none.
fn smooth_levels<'g>(scope: &mut Scope<'g>, weights: &[Weight], rows: Expr<'g>) {
    if weights.iter().all(|weight| weight.share().is_none()) {
        return;
    }
    for weight in weights {
        let p = match (weight.share(), weight.given().and_then(|arg| arg.as_constant())) {
            (Some(i), _) => &mut scope.params[i],
            (_, Some(i)) => &mut scope.constants[i],
            _ => continue,
        };
        *p = p.equals(0.0).select(0.5 / (rows + 1.0), *p);
    }
}
