//! The rows' shares in a mixture's components, which weigh each component's start.

use std::sync::Arc;

use crate::data::Table;
use crate::error::Result;
use crate::expr::{Graph, Machine, Rows, Tape};
use crate::fit::Problem;
use crate::model::{Model, Scope, compiled};
use crate::random::Seed;

/// A column for each component of each mixture: its share of each row.
pub type Shares = Vec<Vec<f64>>;

pub fn even_shares(model: &Model, rows: usize) -> Shares {
    model
        .root
        .mixtures()
        .iter()
        .flat_map(|m| vec![vec![1.0 / m.parts.len() as f64; rows]; m.parts.len()])
        .collect()
}

/// A representative table followed by even shares.
pub fn evenly_shared(model: &Model, table: &Table) -> Table<'static> {
    Table::of(
        with_shares(model, table, &even_shares(model, table.len))
            .columns()
            .iter()
            .map(|column| column.to_vec())
            .collect(),
    )
}

/// A representative table as a [`Starter`](crate::fit::Starter) reads it.
pub(super) fn with_shares<'a>(model: &Model, table: &'a Table, shares: &'a Shares) -> Rows<'a> {
    let own = table
        .columns
        .iter()
        .map(|column| &**column)
        .chain(std::iter::repeat(&[][..]))
        .take(2 * model.columns.len() + 2);
    Rows::new(own.chain(shares.iter().map(|column| &column[..])), table.len)
}

/// The chance that each row of a representative table is from each component; never quite 0.
pub fn memberships(problem: &Problem, values: &[f64], table: &Table) -> Result<Shares> {
    let (model, mixtures) = (problem.model, problem.model.root.mixtures());
    let tape: Arc<Tape> = compiled(&[model], "memberships", || {
        let graph = Graph::default();
        let scope = Scope::new(&graph, model);
        let chances = mixtures.iter().flat_map(|mixture| {
            let each = mixture.parts.iter().zip(scope.shares(mixture));
            let logs: Vec<_> =
                each.map(|(part, share)| scope.log_probability(part) + share.max(0.0).ln()).collect();
            let top = logs.iter().fold(scope.number(f64::MIN), |top, &log| top.max(log));
            let odds: Vec<_> = logs.iter().map(|&log| (log - top).max(-200.0).exp()).collect();
            let total = graph.terms(odds.iter().copied());
            odds.into_iter().map(move |own| own / total)
        });
        Tape::new(&graph, &[], &chances.collect::<Vec<_>>())
    });
    let mut shares = vec![vec![0.0; table.len]; mixtures.iter().map(|mixture| mixture.parts.len()).sum()];
    let mut outputs: Vec<_> = shares.iter_mut().map(Vec::as_mut_slice).collect();
    Machine::new(&tape, &model.inputs(values)).fill(&table.rows(), Seed(0), &mut outputs, problem.control)?;
    Ok(shares)
}
