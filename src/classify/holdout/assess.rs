//! What a rule makes of some rows: their scores, and how far out the good ones lie.

use crate::classify::Rule;
use crate::classify::rule::Judgement;
use crate::error::Result;
use crate::expr::{BLOCK, Expr, Graph, Machine, Rows, Tape};
use crate::math::simd::*;
use crate::model::compiled;
use crate::parallel::Control;
use crate::{function, vectorized};

const PART: usize = 32 * BLOCK;

// A row that neither class can make is rejected. One with no log-probability has no ratio.
function!(RATIO, 0.07, |good, bad| good
    .simd_eq(bad)
    .select(good.is_finite().select(good - bad, splat(good.simd, f64::NEG_INFINITY)), good - bad));

/// The two largest excesses, each 0 at least, and the row of the first.
#[derive(Clone, Copy, Default)]
pub(in crate::classify) struct Farthest {
    pub row: usize,
    pub first: f64,
    pub second: f64,
    /// Whether some row has no excess, since there is no fit without it.
    pub has_gap: bool,
}

impl Farthest {
    fn add(&mut self, row: usize, excess: f64) {
        if excess > self.first {
            (self.row, self.first, self.second) = (row, excess, self.first);
        } else if excess > self.second {
            self.second = excess;
        }
        self.has_gap |= excess.is_nan();
    }

    /// Adds the rows of `other`, which begin at `offset`.
    pub fn join(&mut self, other: Self, offset: usize) {
        self.add(offset + other.row, other.first);
        self.add(offset + other.row, other.second);
        self.has_gap |= other.has_gap;
    }
}

#[derive(Default)]
pub(in crate::classify) struct Assessed {
    /// Guarded for a bad row; the guard of the good ones is set afterwards.
    pub scores: Vec<f64>,
    pub resubstituted: Vec<f64>,
    /// For every `step`th good row: the excess, and minus the good class's log-density.
    pub distances: [Vec<f64>; 2],
    pub step: usize,
    pub farthest: Farthest,
    pub weights: Vec<f64>,
    pub size: f64,
}

/// The score from the classes' `logs`, NaN if one of those is; and for a good row its distances.
pub(super) fn outputs<'g>(
    judgement: &Judgement<'_, 'g>,
    logs: Vec<Expr<'g>>,
    excess: Expr<'g>,
    is_good: bool,
) -> Vec<Expr<'g>> {
    let [good, bad] = [logs[0], judgement.bad(&logs)].map(Expr::gathered);
    let ratio = judgement.if_valid(good.graph.call(&RATIO, &[good, bad]));
    if is_good { vec![ratio, excess, -good] } else { vec![judgement.guarded(ratio)] }
}

impl Assessed {
    /// The rows of all the `folds`, one after another.
    pub fn joined<'a>(folds: impl Iterator<Item = &'a Self>) -> Self {
        let mut all = Self { step: 1, ..Self::default() };
        for fold in folds {
            all.farthest.join(fold.farthest, all.scores.len());
            all.scores.extend(&fold.scores);
            all.resubstituted.extend(&fold.resubstituted);
            all.weights.extend(&fold.weights);
            all.distances.iter_mut().zip(&fold.distances).for_each(|(all, own)| all.extend(own));
            all.size += fold.size;
        }
        all
    }

    /// The scores of rows that were assessed as good ones, under a guard of this `slack`.
    pub fn guarded_scores(&self, slack: f64) -> Vec<f64> {
        let guarded =
            |(&score, &excess): (&f64, &f64)| if excess > slack { f64::NEG_INFINITY } else { score };
        self.scores.iter().zip(&self.distances[0]).map(guarded).collect()
    }

    /// Runs a machine with those [`outputs`]. `step` is that of the distances, and `None` for bad rows.
    pub(super) fn of(machine: &Machine, rows: &Rows, step: Option<usize>, control: &Control) -> Result<Self> {
        let (mut scores, nanos) =
            (vec![0.0; rows.len()], (machine.tape().row_nanos() + 1.0) * rows.len() as f64);
        let assess = |machine: &mut Machine, part: usize, scores: &mut [f64], _: &Control| {
            let (mut farthest, mut distances) = (Farthest::default(), <[Vec<f64>; 2]>::default());
            for (k, scores) in scores.chunks_mut(BLOCK).enumerate() {
                let first = part * PART + k * BLOCK;
                let block = machine.block(rows, first);
                scores.copy_from_slice(block.values(0));
                let Some(step) = step else { continue };
                let (excess, known) = (block.values(1), farthest.second);
                if vectorized!(_ => excess.iter().fold(false, |any, &own| any | !(own <= known))) {
                    excess.iter().enumerate().for_each(|(row, &own)| farthest.add(first + row, own));
                }
                for (measure, kept) in distances.iter_mut().enumerate() {
                    kept.extend(
                        block
                            .values(1 + measure)
                            .iter()
                            .skip(first.next_multiple_of(step) - first)
                            .step_by(step),
                    );
                }
            }
            Ok((farthest, distances))
        };
        let parts = control.map_parts(scores.chunks_mut(PART), nanos, machine.copier(), assess)?;
        let mut this = Self { scores, step: step.unwrap_or(1), size: rows.len() as f64, ..Self::default() };
        for (farthest, distances) in parts {
            this.farthest.join(farthest, 0);
            this.distances.iter_mut().zip(distances).for_each(|(all, own)| all.extend(own));
        }
        Ok(this)
    }

    /// Rows of exact values, in the rule's columns, under the rule as it is.
    pub fn plainly(rule: &Rule, rows: &Rows, is_good: bool, control: &Control) -> Result<Self> {
        let tape = compiled(&rule.models(), ("assess", rule.key(), is_good), || {
            let graph = Graph::default();
            let judgement = rule.judge(&rule.row(&graph, &rule.exact()));
            Tape::new(&graph, &[], &outputs(&judgement, judgement.logs.clone(), judgement.excess(), is_good))
        });
        Self::of(&Machine::new(&tape, &rule.inputs()), rows, is_good.then_some(1), control)
    }
}
