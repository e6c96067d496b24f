//! Rows drawn from one class's truth and put to the rule.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::rule::Judgement;
use super::{Class, Rate, Rule};
use crate::error::Result;
use crate::expr::{BLOCK, Graph, Machine, Rows, Tape};
use crate::math::simd::*;
use crate::model::{Model, Observations, Scope, Source, compiled};
use crate::parallel::Control;
use crate::random::Seed;
use crate::{refuse, vectorized};

/// Rows drawn from one random stream.
pub(super) const CHUNK: u64 = 32 * BLOCK as u64;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Trial {
    pub rule: Rule,
    pub truth: Class,
    /// Whether the rows are good, so that an error is a rejection.
    pub is_good: bool,
    /// Whether the truth is the rule's own model of this class.
    pub is_own: bool,
    /// Whether to keep some of the errors, which carry a fit's uncertainty into the rate.
    pub keeps_events: bool,
}

/// Misclassified rows in the truth's columns, each followed by its weight.
pub(super) type Events = Vec<f64>;

/// The columns of events that are so wide, and then their weights.
pub(super) fn by_column(events: &Events, width: usize) -> Vec<Vec<f64>> {
    (0..=width).map(|c| events.iter().skip(c).step_by(width + 1).copied().collect()).collect()
}

/// A rate, and some of the errors behind it.
pub(super) type Found = (Rate, Events);

impl Trial {
    /// `truth` defaults to the rule's own class.
    pub fn new(rule: &Rule, is_good: bool, truth: Option<&Class>) -> Result<Self> {
        let own = &rule.classes[usize::from(!is_good)];
        let (model, good) = (&truth.unwrap_or(own).model, rule.models()[0]);
        let drawn = &model.columns[..model.modelled];
        if let Some(name) =
            rule.columns().into_iter().chain(&model.columns).find(|name| !drawn.contains(name))
        {
            let what = if name.is_empty() {
                "a bare distribution's values".into()
            } else {
                format!("column '{name}'")
            };
            refuse!(
                Model,
                "a simulation needs {what}, which is not drawn; pass truth= with models of every column that the classifier uses"
            );
        }
        let differs = |(c, place): &(usize, Option<usize>)| {
            place.is_some_and(|at| at < good.modelled && good.is_discrete(at) && !model.is_discrete(*c))
        };
        if let Some((c, _)) = rule.places(model).into_iter().enumerate().find(differs) {
            refuse!(Model, "{} is discrete in the classifier, but continuous in the truth", model.label(c));
        }
        truth.map_or(Ok(()), Class::check)?;
        let (is_own, truth) = (truth.is_none(), truth.unwrap_or(own).clone());
        Ok(Self { rule: rule.clone(), keeps_events: truth.fit.is_some(), truth, is_good, is_own })
    }

    /// The same rule, on rows from other values of the truth's parameters.
    pub fn at(&self, values: Vec<f64>) -> Self {
        Self { truth: self.truth.at(values), is_own: false, ..self.clone() }
    }

    #[inline]
    pub fn is_error(&self, score: f64) -> bool {
        (score > self.rule.cut) != self.is_good
    }

    pub fn width(&self) -> usize {
        self.truth.model.modelled
    }

    /// The truth's column for each of the rule's.
    pub fn sources(&self) -> Vec<usize> {
        let places = self.rule.places(&self.truth.model);
        (0..self.rule.columns().len())
            .filter_map(|c| places.iter().position(|&place| place == Some(c)))
            .collect()
    }

    /// What decides a tape of this trial, along with [`Trial::models`].
    pub fn key(&self) -> impl std::hash::Hash {
        (self.rule.key(), self.sources())
    }

    pub fn models(&self) -> [&Model; 3] {
        let [good, bad] = self.rule.models();
        [&self.truth.model, good, bad]
    }

    /// The inputs that [`Trial::draw`] adds to the constant tier.
    pub fn inputs(&self) -> Vec<f64> {
        [self.truth.model.inputs(&self.truth.values), self.rule.inputs()].concat()
    }

    /// A row of the truth, and the rule's view of it.
    pub fn draw<'g>(
        &self,
        graph: &'g Graph,
        source: &mut Source,
        trusting: bool,
    ) -> (Scope<'g>, Judgement<'_, 'g>) {
        let mut truth = Scope { trusting, ..Scope::new(graph, &self.truth.model) };
        truth.draw(&self.truth.model.root, source);
        let columns = self.sources().into_iter().map(|c| truth.columns[c]).collect();
        let judgement =
            self.rule.judge(&Scope { columns, trusting, ..self.rule.row(graph, &self.rule.exact()) });
        (truth, judgement)
    }

    /// Draws the truth's columns and their quick score. A last output says where the truth is valid,
    /// if that can vary, as the flag tells.
    fn sampler(&self) -> Arc<(Arc<Tape>, bool)> {
        compiled(&self.models(), ("trial", self.key()), || {
            let graph = Graph::default();
            let (truth, judgement) = self.draw(&graph, &mut Source::Random, true);
            let is_drawn = truth.valid(&self.truth.model.root);
            let mut outputs = truth.columns;
            outputs.push(judgement.if_valid(judgement.guarded(judgement.ratio())));
            outputs.extend(is_drawn.varies().then_some(is_drawn));
            (Arc::new(Tape::new(&graph, &[], &outputs)), is_drawn.varies())
        })
    }

    /// The error for a simulated row, given in the truth's columns, whose score is not valid.
    pub fn explain(&self, columns: &[&[f64]], row: usize) -> crate::error::Error {
        let own = crate::model::Group::of(columns.iter().map(|column| vec![column[row]]).collect());
        match self.truth.model.check_arguments(&self.truth.values, &own) {
            Err(error) => crate::error::Error::Model(error.to_string().replace("row 0", "a simulated row")),
            Ok(()) => {
                self.rule.explain(&self.sources().iter().map(|&c| columns[c]).collect::<Vec<_>>(), row, None)
            }
        }
    }

    /// The score of each of these errors.
    pub fn scores(&self, events: &Events, control: &Control) -> Result<Vec<f64>> {
        let (columns, mut scores) =
            (by_column(events, self.width()), vec![0.0; events.len() / (self.width() + 1)]);
        let rows = Observations::plain(self.sources().into_iter().map(|c| &columns[c][..]));
        self.rule.scores(&Observations { drop_missing: true, ..rows }, true, &mut scores, control)?;
        Ok(scores)
    }

    /// The weight of each of these errors.
    pub fn weights<'a>(&self, events: &'a Events) -> impl Iterator<Item = f64> + use<'a> {
        events.iter().skip(self.width()).step_by(self.width() + 1).copied()
    }

    /// A rough time for one row.
    pub fn row_nanos(&self) -> f64 {
        self.sampler().0.row_nanos()
    }
}

/// Draws blocks of rows with their scores.
pub struct Drawer {
    machine: Machine,
    checks_validity: bool,
    /// Scores the blocks in which a quick score is NaN or infinitely high.
    careful: Option<Machine>,
    sources: Vec<usize>,
}

/// Counts the scores above `cut`, and tells whether all are below infinity.
#[inline]
fn count_above(scores: &[f64], cut: f64) -> (usize, bool) {
    vectorized!(simd => {
        let (fours, rest) = scores.as_chunks::<{ 4 * LANES }>();
        let (mut counts, mut is_ordinary) = ([Bits::splat(simd, 0); 4], Mask::splat(simd, true));
        for four in fours {
            let mut x = [splat(simd, 0.0); 4];
            for k in 0..4 {
                x[k] = V::from_slice(simd, &four[k * LANES..][..LANES]);
                counts[k] = x[k].simd_gt(cut).select(counts[k] + 1, counts[k]);
            }
            // A sum is NaN or infinite if any term is.
            is_ordinary &= ((x[0] + x[1]) + (x[2] + x[3])).simd_lt(f64::INFINITY);
        }
        let count = (counts[0] + counts[1] + counts[2] + counts[3]).reduce_sum() as usize;
        (count + rest.iter().filter(|&&x| x > cut).count(), is_ordinary.all_true() && rest.iter().all(|&x| x < f64::INFINITY))
    })
}

impl Drawer {
    pub(super) fn new(trial: &Trial) -> Self {
        let (tape, checks_validity) = &*trial.sampler();
        let machine = Machine::new(tape, &trial.inputs());
        Self { machine, checks_validity: *checks_validity, careful: None, sources: trial.sources() }
    }

    /// Shows `visit` the scores of rows `range`, a block at a time, with how many are accepted and a
    /// way to read the rows. `range` must begin at a chunk.
    #[inline(always)]
    pub(super) fn each_block(
        &mut self,
        trial: &Trial,
        seed: Seed,
        range: std::ops::Range<u64>,
        control: &Control,
        mut visit: impl FnMut(&[f64], usize, &crate::expr::Block),
    ) -> Result<()> {
        let (width, is_slow) = (trial.width(), self.machine.tape().row_nanos() > 20.0);
        for first in range.clone().step_by(CHUNK as usize) {
            self.machine.seed(seed.stream(first / CHUNK));
            let rows = Rows::new([], CHUNK.min(range.end - first) as usize);
            for start in (0..rows.len()).step_by(BLOCK) {
                let block = self.machine.block(&rows, start);
                let explain =
                    |row| trial.explain(&(0..width).map(|c| block.values(c)).collect::<Vec<_>>(), row);
                if self.checks_validity
                    && let Some(row) = block.values(width + 1).iter().position(|&holds| holds == 0.0)
                {
                    return Err(explain(row));
                }
                let (accepted, is_ordinary) = count_above(block.values(width), trial.rule.cut);
                if is_ordinary {
                    visit(block.values(width), accepted, &block);
                } else {
                    let drawn =
                        Rows::new(self.sources.iter().map(|&c| block.values(c)), block.values(0).len());
                    let careful =
                        self.careful.get_or_insert_with(|| trial.rule.scorer(&trial.rule.exact(), true));
                    let scores = careful.block(&drawn, 0).values(0);
                    let (accepted, is_ordinary) = count_above(scores, trial.rule.cut);
                    if !is_ordinary && let Some(row) = scores.iter().position(|score| score.is_nan()) {
                        return Err(explain(row));
                    }
                    visit(scores, accepted, &block);
                }
                if is_slow {
                    control.check()?;
                }
            }
            if (first / CHUNK) % 16 == 15 {
                control.check()?;
            }
        }
        Ok(())
    }
}

/// The rows of each of at most `most` units, in whole chunks. It depends on nothing but its arguments.
pub(super) fn unit_rows(draws: u64, most: u64) -> u64 {
    draws.div_ceil(most).div_ceil(CHUNK).max(2) * CHUNK
}
