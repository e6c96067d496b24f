//! Starts that differ from a mixture's best maximum by one move: two components trade places, or one
//! leaves for a stretch that the fit does not explain.

use std::sync::Arc;

use super::Problem;
use super::misfit::{Excess, Misfit};
use super::partition::{Partitioner, Shares};
use crate::error::Result;
use crate::expr::{Graph, Machine, Tape};
use crate::model::{Group, Scope, compiled};
use crate::random::Seed;

pub(super) enum Move<'a> {
    Trade(usize, usize),
    Leave(usize, &'a Excess),
}

impl Misfit {
    /// The moves onto an excess, the most promising first.
    pub(super) fn moves(&self) -> Vec<Move<'_>> {
        let mut all: Vec<_> =
            (0..self.worth.len()).flat_map(|k| self.excesses.iter().map(move |excess| (k, excess))).collect();
        let promise = |&(k, excess): &(usize, &Excess)| excess.gain / (self.worth[k] + 1.0);
        all.sort_by(|a, b| promise(b).total_cmp(&promise(a)));
        all.into_iter().map(|(k, excess)| Move::Leave(k, excess)).collect()
    }
}

impl Move<'_> {
    /// The `shares` after it. The first mixture is the one that moves.
    pub fn applied(&self, shares: &Shares, partitioner: &Partitioner) -> Shares {
        let mut shares = shares.clone();
        match *self {
            Self::Trade(a, b) => shares.swap(a, b),
            Self::Leave(k, excess) => {
                let own = &mut shares[..partitioner.components];
                for (row, rank) in partitioner.ranked() {
                    let taken =
                        if (excess.ranks[0]..excess.ranks[1]).contains(&rank) { excess.share } else { 0.0 };
                    own[k][row] = 0.0;
                    let scale = (1.0 - taken) / own.iter().map(|share| share[row]).sum::<f64>();
                    own.iter_mut().for_each(|share| share[row] *= scale);
                    own[k][row] = taken;
                }
            }
        }
        shares
    }
}

impl Problem<'_> {
    /// The chance that each row of a representative table is from each component; never quite 0.
    pub(super) fn memberships(&self, values: &[f64], table: &Group) -> Result<Shares> {
        let (model, mixtures) = (self.model, self.model.root.mixtures());
        let tape: Arc<Tape> = compiled(&[model], "memberships", || {
            let graph = Graph::default();
            let scope = Scope::new(&graph, model);
            let chances = mixtures.iter().flat_map(|mixture| {
                let each = mixture.parts.iter().zip(scope.shares(mixture));
                let logs: Vec<_> =
                    each.map(|(part, share)| scope.log_probability(part) + share.ln()).collect();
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
}
