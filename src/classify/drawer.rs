//! Draws a trial's rows in blocks, and scores them.

use std::sync::Arc;

use super::Reading;
use super::guard::Wall;
use super::trial::Trial;
use crate::error::Result;
use crate::expr::{BLOCK, Block, Graph, Machine, Rows, Tape};
use crate::math::simd::*;
use crate::model::{Source, compiled};
use crate::parallel::Control;
use crate::random::Seed;
use crate::vectorized;

/// Rows drawn from one random stream.
pub(super) const CHUNK: u64 = 32 * BLOCK as u64;

/// The rows that show roughly where a class's scores lie.
pub(super) const PILOT: u64 = 4096;

pub(super) struct Sampler {
    /// Its row outputs are the truth's columns, their quick score, and where the truth is valid if that can
    /// vary. Its other outputs are the limits of the walls.
    pub tape: Arc<Tape>,
    checks_validity: bool,
    /// The rule's columns whose guard is not in the score.
    walled: Vec<usize>,
}

impl Sampler {
    pub fn of(trial: &Trial, has_walls: bool) -> Arc<Self> {
        compiled(&trial.models(), ("trial", trial.key(), has_walls), || {
            let (graph, mut walls) = (Graph::default(), Vec::new());
            let (truth, judgement) = trial.draw(&graph, &mut Source::Random, true);
            let is_drawn = truth.valid(&trial.truth.model.root);
            let mut outputs = truth.columns;
            outputs.push(
                judgement
                    .if_valid(judgement.guarded_within(judgement.ratio(), has_walls.then_some(&mut walls))),
            );
            outputs.extend(is_drawn.varies().then_some(is_drawn));
            let limits: Vec<_> = walls.iter().flat_map(|wall| [wall.low, wall.high]).collect();
            Self {
                tape: Arc::new(Tape::new(&graph, &limits, &outputs)),
                checks_validity: is_drawn.varies(),
                walled: walls.iter().map(|wall| wall.column).collect(),
            }
        })
    }
}

pub struct Drawer {
    machine: Machine,
    checks_validity: bool,
    /// Here a wall's column is the truth's.
    walls: Vec<Wall<f64>>,
    /// Scores the blocks in which a quick score is NaN or infinitely high, or passes a row beyond a wall.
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

/// Whether some row that scores above `cut` lies beyond a wall. That is rare, and to look for it costs
/// half as much as to guard every score.
#[inline]
fn passes_a_wall(block: &Block, scores: &[Lanes], cut: f64, walls: &[Wall<f64>]) -> bool {
    vectorized!(simd => {
        let mut found = Mask::splat(simd, false);
        for pair in walls.chunks(2) {
            let pair = [&pair[0], &pair[pair.len() - 1]];
            let (x, y) = (&block.vectors(pair[0].column)[..scores.len()], &block.vectors(pair[1].column)[..scores.len()]);
            // Rejected rows are hidden by a value inside, so that only the extremes need be compared.
            let inside = [splat(simd, pair[0].low), splat(simd, pair[1].low)];
            let (mut least, mut most) = (inside, inside);
            for i in 0..scores.len() {
                let is_accepted = load(simd, &scores[i]).simd_gt(cut);
                let values = [is_accepted.select(load(simd, &x[i]), inside[0]), is_accepted.select(load(simd, &y[i]), inside[1])];
                least = [least[0].min(values[0]), least[1].min(values[1])];
                most = [most[0].max(values[0]), most[1].max(values[1])];
            }
            found |= least[0].simd_lt(pair[0].low) | most[0].simd_gt(pair[0].high);
            found |= least[1].simd_lt(pair[1].low) | most[1].simd_gt(pair[1].high);
        }
        found.any_true()
    })
}

impl Drawer {
    /// Its scores hold at any cut.
    pub(super) fn new(trial: &Trial) -> Self {
        Self::of(trial, &Sampler::of(trial, false))
    }

    /// Its scores only tell whether a row is accepted at the rule's own cut.
    pub(super) fn counting(trial: &Trial) -> Self {
        Self::of(trial, &Sampler::of(trial, true))
    }

    fn of(trial: &Trial, sampler: &Sampler) -> Self {
        let (machine, sources) = (Machine::new(&sampler.tape, &trial.inputs()), trial.sources());
        let wall = |(k, &column): (usize, &usize)| Wall {
            column: sources[column],
            low: machine.output(2 * k)[0],
            high: machine.output(2 * k + 1)[0],
        };
        let walls = sampler.walled.iter().enumerate().map(wall).collect();
        Self { machine, checks_validity: sampler.checks_validity, walls, careful: None, sources }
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
        mut visit: impl FnMut(&[f64], usize, &Block),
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
                if is_ordinary && !passes_a_wall(&block, block.vectors(width), trial.rule.cut, &self.walls) {
                    visit(block.values(width), accepted, &block);
                } else {
                    let drawn =
                        Rows::new(self.sources.iter().map(|&c| block.values(c)), block.values(0).len());
                    let careful = self
                        .careful
                        .get_or_insert_with(|| trial.rule.scorer(&trial.rule.exact(), Reading::Score));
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

impl Trial {
    /// The scores of a few rows.
    pub fn pilot_scores(&self, rows: u64, seed: Seed, control: &Control) -> Result<Vec<f64>> {
        let mut scores = Vec::new();
        Drawer::new(self)
            .each_block(self, seed.child("scores"), 0..rows, control, |found, _, _| scores.extend(found))?;
        Ok(scores)
    }
}

/// The rows of each of at most `most` units, in whole chunks. It depends on nothing but its arguments.
pub(super) fn unit_rows(draws: u64, most: u64) -> u64 {
    draws.div_ceil(most).div_ceil(CHUNK).max(2) * CHUNK
}
