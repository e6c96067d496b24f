//! One of a classifier's classes: a model, with values for its parameters.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::data::Table;
use crate::error::Result;
use crate::expr::{Expr, Graph, Tier};
use crate::family::Domain;
use crate::fit::Estimates;
use crate::model::{Leaf, Model, Scope};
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
    /// In a good class, the column and the code of each level that no other class has. It is never smoothed, so
    /// that the one row that had it is rejected when it is held out, as a new level is.
    pub unshared: Vec<(usize, u64)>,
}

/// A level that a class lists.
struct Listed<'a> {
    column: usize,
    name: &'a str,
    code: u64,
    /// NaN if it differs by row.
    probability: f64,
}

impl Class {
    /// A model with nothing free, or one with its `fit`.
    pub fn new(model: Arc<Model>, fit: Option<Arc<Estimates>>) -> Self {
        let fit = fit.filter(|fit| !fit.values.is_empty());
        let (values, rows) =
            fit.as_ref().map_or((Vec::new(), 0.0), |fit| (model.usable(&fit.values), fit.size));
        Self { model, values, fit, rows, unshared: Vec::new() }
    }

    /// The same model, known to have these values.
    pub fn at(&self, values: Vec<f64>) -> Self {
        Self {
            model: self.model.clone(),
            values,
            fit: None,
            rows: self.rows,
            unshared: self.unshared.clone(),
        }
    }

    /// The classes, the good one first, where each also knows the levels that only others have seen.
    pub(super) fn sharing_levels(mut classes: Vec<Self>) -> Result<Vec<Self>> {
        let given: Vec<Arc<Model>> = classes.iter().map(|class| class.model.clone()).collect();
        for class in classes.iter_mut().filter(|class| class.model.has_levels()) {
            class.model = class.model.widened(&Vec::from_iter(given.iter().map(|model| &**model)))?.into();
        }
        let others = classes[1..].iter().flat_map(Self::levels);
        let seen: FxHashSet<_> =
            others.filter(|own| own.probability != 0.0).map(|own| (own.name, own.code)).collect();
        let unshared = classes[0].levels().filter(|own| !seen.contains(&(own.name, own.code)));
        classes[0].unshared = unshared.map(|own| (own.column, own.code)).collect();
        Ok(classes)
    }

    fn levels(&self) -> impl Iterator<Item = Listed<'_>> {
        let leaves = self.model.root.leaves().into_iter();
        leaves.filter_map(|leaf| Some((leaf, leaf.categorical()?.0))).flat_map(move |(leaf, family)| {
            family.codes().iter().zip(&leaf.args).map(move |(code, arg)| Listed {
                column: leaf.column,
                name: &self.model.columns[leaf.column],
                code: code.to_bits(),
                probability: self.model.value(arg, &self.values),
            })
        })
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
        self.smooth(&mut scope, graph.inputs(Tier::Constant, 1)[0]);
        scope
    }

    /// Gives half an event to each probability or rate of events that `rows` rows put at 0, and likewise
    /// at 1. What one class never showed would else have an infinite ratio, and overrule every other column.
    pub(super) fn smooth<'g>(&self, scope: &mut Scope<'g>, rows: Expr<'g>) {
        for leaf in self.model.root.leaves().into_iter().filter(|leaf| leaf.family.is_discrete()) {
            if leaf.categorical().is_some() {
                self.smooth_levels(scope, leaf, rows);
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
    fn smooth_levels<'g>(&self, scope: &mut Scope<'g>, leaf: &Leaf, rows: Expr<'g>) {
        let Some((family, weights)) = leaf.categorical() else { return };
        if weights.iter().all(|weight| weight.share().is_none()) {
            return;
        }
        let is_shared = |(_, code): &(_, &f64)| !self.unshared.contains(&(leaf.column, code.to_bits()));
        for (weight, _) in weights.iter().zip(family.codes()).filter(is_shared) {
            let p = match (weight.share(), weight.given().and_then(|arg| arg.as_constant())) {
                (Some(i), _) => &mut scope.params[i],
                (_, Some(i)) => &mut scope.constants[i],
                _ => continue,
            };
            *p = p.equals(0.0).select(0.5 / (rows + 1.0), *p);
        }
    }
}
