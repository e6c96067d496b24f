//! An endless run of a chart's increments: minus the score of each row.

use rand::RngExt;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use crate::classify::Rule;
use crate::classify::drawer::{CHUNK, Drawer};
use crate::classify::trial::Trial;
use crate::error::Result;
use crate::parallel::Control;
use crate::random::Seed;

#[derive(Serialize, Deserialize)]
enum Source {
    /// Rows drawn from the models of these kinds.
    Drawn(Vec<Trial>),
    /// These increments, with replacement.
    Resampled(Vec<f64>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Process {
    source: Source,
    /// The chances of its kinds or of its increments, cumulated.
    chances: Vec<f64>,
}

impl Process {
    fn new(source: Source, weights: impl Iterator<Item = f64>) -> Self {
        let cumulate = |sum: &mut f64, weight: f64| {
            *sum += weight;
            Some(*sum)
        };
        Self { source, chances: weights.scan(0.0, cumulate).collect() }
    }

    /// The rule's good class, or its bad one.
    pub fn drawn(rule: &Rule, is_good: bool) -> Result<Self> {
        let sides = rule.sides(is_good);
        let trials = sides.iter().map(|&(side, _)| Trial::new(rule, side, None)).collect::<Result<_>>()?;
        Ok(Self::new(Source::Drawn(trials), sides.iter().map(|side| side.1)))
    }

    /// `rows` are increments, each with a weight.
    pub fn resampled(rows: &[(f64, f64)]) -> Self {
        Self::new(Source::Resampled(rows.iter().map(|row| row.0).collect()), rows.iter().map(|row| row.1))
    }

    /// A rough time for one row.
    pub fn row_nanos(&self) -> f64 {
        if let Source::Drawn(trials) = &self.source { trials[0].row_nanos() } else { 30.0 }
    }

    pub fn start(&self, seed: Seed) -> Run<'_> {
        let kinds = if let Source::Drawn(trials) = &self.source { &trials[..] } else { &[] };
        let supplies = kinds.iter().map(|trial| (Drawer::new(trial), Vec::new())).collect();
        Run { process: self, seed, rng: seed.child("picks").rng(), chunks: 0, supplies }
    }
}

pub(super) struct Run<'a> {
    process: &'a Process,
    seed: Seed,
    rng: Xoshiro256PlusPlus,
    /// Those drawn so far.
    chunks: u64,
    /// For each kind, its drawer and the scores that are not yet used.
    supplies: Vec<(Drawer, Vec<f64>)>,
}

impl Run<'_> {
    #[inline(always)]
    pub fn next(&mut self, control: &Control) -> Result<f64> {
        let pick = match &self.process.chances[..] {
            [rest @ .., total] if !rest.is_empty() => {
                let level = self.rng.random::<f64>() * total;
                rest.partition_point(|&chance| chance <= level)
            }
            _ => 0,
        };
        match &self.process.source {
            Source::Resampled(increments) => Ok(increments[pick]),
            Source::Drawn(trials) => loop {
                if let Some(score) = self.supplies[pick].1.pop() {
                    return Ok(-score);
                }
                self.draw(&trials[pick], pick, control)?;
            },
        }
    }

    #[cold]
    fn draw(&mut self, trial: &Trial, kind: usize, control: &Control) -> Result<()> {
        let ((drawer, scores), first) = (&mut self.supplies[kind], self.chunks * CHUNK);
        self.chunks += 1;
        drawer.each_block(trial, self.seed, first..first + CHUNK, control, |drawn, _, _| scores.extend(drawn))
    }
}
