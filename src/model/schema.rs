//! What a model asks of its data.

use std::collections::BTreeSet;

use super::{Model, Part, Scope};
use crate::data::{Column, Dataset, Field, Layout, Observations, Schema};
use crate::error::Result;
use crate::expr::Expr;
use crate::refuse;

impl Schema for Model {
    fn modelled(&self) -> usize {
        self.modelled
    }

    fn label(&self, column: usize) -> String {
        self.label(column)
    }

    fn is_discrete(&self, column: usize) -> bool {
        self.is_discrete(column)
    }

    fn is_extended(&self, column: usize) -> bool {
        self.all_extended().iter().any(|mixture| mixture.parts[0].columns().contains(&column))
    }
}

impl<'g> Scope<'g> {
    /// One of a table's fields.
    pub fn field(&self, table: usize, field: Field) -> Expr<'g> {
        self.graph.column(table, field.slot(self.columns.len()))
    }

    /// The weights of a table's rows, if they have any.
    pub fn weights(&self, layout: &Layout, table: usize) -> Option<Expr<'g>> {
        layout.weighted.then(|| self.field(table, Field::Weight))
    }
}

impl Observations<'_> {
    /// Refuses what is wrong whatever the values are.
    pub fn check_shape(&self, model: &Model) -> Result<()> {
        if self.columns.len() != model.columns.len() {
            refuse!(
                Model,
                "the distribution uses col('{}'); put it in a Model and give it a table",
                model.columns[model.columns.len() - 1]
            );
        }
        match model.is_simultaneous() {
            true => self.check_channels(model, &model.channels)?,
            false => self.check_lengths(model)?,
        }
        for (c, column) in self.columns.iter().enumerate() {
            if !matches!(column, Column::Values(_)) {
                check_incomplete(model, c, column.limits().is_none())?;
            }
        }
        Ok(())
    }

    /// The model whose likelihood these data give, where it is not `model` itself: an extended mixture
    /// must know the range of its histogram.
    pub fn model_for(&self, model: &Model) -> Result<Option<Model>> {
        model.with_ranges(|column| match self.columns.get(column) {
            Some(Column::Histogram { edges, .. }) => Some([edges[0], edges[edges.len() - 1]]),
            _ => None,
        })
    }
}

/// Refuses a censored or binned column where the model needs its exact values.
fn check_incomplete(model: &Model, column: usize, is_binned: bool) -> Result<()> {
    let (label, how) = (model.label(column), if is_binned { "a Histogram" } else { "Censored" });
    if column >= model.modelled
        || model.root.args().iter().any(|arg| arg.columns().any(|used| used == column))
    {
        refuse!(Model, "{label} is {how}, but the model uses its values through col(); they must be exact");
    }
    if model.levels(column).is_some() {
        refuse!(Model, "{label} is {how}, but a Categorical needs each row's level");
    }
    let mut is_gaussian = false;
    model
        .root
        .walk(&mut |part| is_gaussian |= matches!(part, Part::Gaussian(g) if g.columns.contains(&column)));
    if is_gaussian {
        refuse!(Model, "{label} is {how}, but a MultivariateNormal needs exact values");
    }
    let is_tied =
        |part: &Part| part.columns().len() > 1 || part.args().iter().any(|arg| arg.columns().count() > 0);
    if is_binned
        && model
            .root
            .factors()
            .iter()
            .any(|part| model.share_rows(column, part.columns()[0]) && is_tied(part))
    {
        refuse!(
            Model,
            "{label} is a Histogram, which has no rows, so the model's columns cannot depend on each other or on covariates"
        );
    }
    Ok(())
}

impl<'a> Dataset<'a> {
    /// The data as `model` reads them.
    pub fn new(model: &Model, data: &Observations<'a>) -> Result<Self> {
        data.check_shape(model)?;
        if !model.is_simultaneous() {
            return Self::sorted(model, data);
        }
        Ok(Self::of_channels(model, data.sorted_apart(model, &model.channels)?))
    }

    /// The data sets of the parts of a simultaneous `model`, as one.
    pub fn of_channels(model: &Model, parts: Vec<Self>) -> Self {
        let read = model.root.args().into_iter().flat_map(|arg| arg.columns());
        let used: BTreeSet<usize> = read.chain(model.modelled..model.columns.len()).collect();
        Self::joined(&model.channels, parts, &Vec::from_iter(used))
    }

    /// The outer edges on which a column is conditioned, if it is a histogram; else the whole line.
    pub fn outer_edges(&self, model: &Model, column: usize) -> [f64; 2] {
        match model.range_of(column) {
            Some([low, high]) => [if model.is_discrete(column) { low.ceil() - 1.0 } else { low }, high],
            None => self.edges(column).unwrap_or([f64::NEG_INFINITY, f64::INFINITY]),
        }
    }
}
