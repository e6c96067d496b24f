//! Both rates at every cut, from one pass.

use serde::{Deserialize, Serialize};

use super::Rule;
use super::simulate::class_seed;
use super::trial::{Drawer, Trial, unit_rows};
use super::tune::pilot_scores;
use crate::error::Result;
use crate::parallel::{Control, Job};
use crate::random::Seed;

/// Scores are binned by the leading bits of `1 + |score| / unit`: evenly near 0, and geometrically
/// further out, with 128 bins to an octave.
const DROPPED_BITS: u32 = 45;
const OCTAVES: i64 = 24;
const SIDE: i64 = OCTAVES << (52 - DROPPED_BITS);
/// The first bin holds the rows that no cut accepts, and the last those of infinite ratio.
const BINS: usize = 2 * SIDE as usize + 3;
const MAX_UNITS: u64 = 64;

pub struct Roc {
    pub cuts: Vec<f64>,
    pub alpha: Vec<f64>,
    pub beta: Vec<f64>,
    pub auc: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Tally {
    trials: [(Trial, Seed); 2],
    draws: u64,
    /// A power of two.
    unit: f64,
}

impl Tally {
    fn units_each(&self) -> usize {
        self.draws.div_ceil(unit_rows(self.draws, MAX_UNITS)) as usize
    }

    /// The top of a bin, which belongs to it.
    fn cut(&self, bin: usize) -> f64 {
        let steps = bin as i64 - SIDE - 1;
        match bin {
            0 => f64::NEG_INFINITY,
            _ if bin == BINS - 2 => f64::MAX,
            _ if bin == BINS - 1 => f64::INFINITY,
            _ => ((f64::from_bits(1f64.to_bits() + (steps.unsigned_abs() << DROPPED_BITS)) - 1.0)
                * self.unit)
                .copysign(steps as f64),
        }
    }
}

#[inline(always)]
fn bin(score: f64, per_unit: f64) -> usize {
    let size = ((score.abs() * per_unit + 1.0).to_bits() - 1f64.to_bits()) as i64;
    let steps = (if score > 0.0 { size.max(1) } else { -size } + ((1 << DROPPED_BITS) - 1)) >> DROPPED_BITS;
    let inner = (steps.clamp(-SIDE, SIDE) + SIDE + 1) as usize;
    if score == f64::INFINITY {
        BINS - 1
    } else if score > f64::NEG_INFINITY {
        inner
    } else {
        0
    }
}

impl Job for Tally {
    const NAME: &'static str = "roc";
    /// The bins that hold rows, and how many.
    type Output = Vec<(u16, u64)>;
    type Workspace = ();

    fn units(&self) -> usize {
        2 * self.units_each()
    }

    fn unit_nanos(&self) -> f64 {
        3.0 * self.draws as f64 / self.units_each() as f64
    }

    fn workspace(&self) {}

    fn run(&self, (): &mut (), unit: usize, control: &Control) -> Result<Self::Output> {
        let ((trial, seed), rows) =
            (&self.trials[unit / self.units_each()], unit_rows(self.draws, MAX_UNITS));
        let (first, per_unit) = ((unit % self.units_each()) as u64 * rows, 1.0 / self.unit);
        let (mut counts, mut bins) = (vec![0u64; BINS], [0; crate::expr::BLOCK]);
        Drawer::new(trial).each_block(
            trial,
            *seed,
            first..self.draws.min(first + rows),
            control,
            |scores, _, _| {
                let bins = &mut bins[..scores.len()];
                crate::vectorized!(_ => for i in 0..scores.len() {
                    bins[i] = bin(scores[i], per_unit);
                });
                bins.iter().for_each(|&bin| counts[bin] += 1);
            },
        )?;
        Ok((0..).zip(counts).filter(|&(_, count)| count > 0).collect())
    }
}

pub fn roc(rule: &Rule, draws: u64, seed: Seed, control: &Control) -> Result<Roc> {
    let [good, bad] = [true, false]
        .map(|is_good| Trial::new(rule, is_good, None).map(|trial| (trial, class_seed(seed, is_good))));
    let trials = [good?, bad?];
    let mut spread = 4.0f64;
    for (trial, seed) in &trials {
        let scores = pilot_scores(trial, *seed, control)?;
        let width = scores.get(scores.len() * 3 / 4).map_or(0.0, |high| high - scores[scores.len() / 4]);
        spread = if width > 0.0 { spread.min(width) } else { spread };
    }
    let job = Tally { trials, draws, unit: f64::from_bits((spread / 2.0).max(1e-12).to_bits() >> 52 << 52) };
    let mut counts = vec![[0u64; 2]; BINS];
    for (unit, found) in control.run(&job)?.into_iter().enumerate() {
        found.into_iter().for_each(|(bin, count)| counts[usize::from(bin)][unit / job.units_each()] += count);
    }
    let (mut curve, mut below, n) =
        (Roc { cuts: vec![], alpha: vec![], beta: vec![], auc: 0.0 }, [0u64; 2], draws as f64);
    for (bin, [good, bad]) in counts.into_iter().enumerate() {
        // A good row outranks the bad ones in lower bins, and half of those in its own.
        curve.auc += good as f64 / n * (below[1] as f64 + bad as f64 / 2.0) / n;
        below = [below[0] + good, below[1] + bad];
        if good + bad > 0 || bin == 0 || job.cut(bin) == 0.0 {
            curve.cuts.push(job.cut(bin));
            curve.alpha.push(below[0] as f64 / n);
            curve.beta.push((draws - below[1]) as f64 / n);
        }
    }
    Ok(Roc { auc: curve.auc.min(1.0), ..curve })
}
