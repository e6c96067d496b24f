//! Which component each row is likely to be from.

use std::sync::Arc;

use super::partition::{Shares, even_shares};
use crate::error::Result;
use crate::expr::{Graph, Machine, Tape};
use crate::fit::Problem;
use crate::model::{Scope, Table, compiled};
use crate::random::Seed;

impl Problem<'_> {
    /// The chance that each row of a representative table is from each component; never quite 0.
    pub(crate) fn memberships(&self, values: &[f64], table: &Table) -> Result<Shares> {
        let (model, mixtures) = (self.model, self.model.root.mixtures());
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
        Machine::new(&tape, &model.inputs(values)).fill(
            &table.rows(),
            Seed(0),
            &mut outputs,
            self.control,
        )?;
        Ok(shares)
    }

    /// Sets what is not `known` from a representative table. The weights of components with known
    /// shapes take a few steps of EM, since from even ones Newton's method may pull the shapes away.
    pub(crate) fn start_evenly(&self, table: &Table, known: &[bool], values: &mut [f64]) -> Result<()> {
        let mut shares = even_shares(self.model, table.len);
        for steps_left in (0..if shares.is_empty() { 1 } else { 4 }).rev() {
            self.start(table, &shares, known, None, values)?;
            if steps_left > 0 {
                shares = self.memberships(values, table)?;
            }
        }
        Ok(())
    }
}
