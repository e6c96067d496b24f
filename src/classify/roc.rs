//! Both rates at every cut, from one pass.

use serde::{Deserialize, Serialize};

use super::drawer::{Drawer, PILOT, unit_rows};
use super::rate::{CONTRADICTION, ErrorCount};
use super::simulate::class_seed;
use super::trial::Trial;
use super::{HeldOut, Rule};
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
/// The guard may reject most rows, and additions to one counter would wait for each other.
const SPARE: usize = 32;
const MAX_UNITS: u64 = 64;
/// Rows are compared with the model at cuts this far apart in their logit, which amount to about so many tests.
const LOGIT_STEP: f64 = 0.3;
const CUTS: f64 = 20.0;

pub struct Roc {
    pub cuts: Vec<f64>,
    pub alpha: Vec<f64>,
    pub beta: Vec<f64>,
    pub auc: f64,
    /// For alpha and for beta, whether the curve is that of the cross-validated rows.
    pub is_counted: [bool; 2],
    /// The area by the models alone, and by the rows of each class that has some.
    pub model_auc: f64,
    pub counted_auc: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Tally {
    /// By side.
    trials: Vec<(Trial, Seed)>,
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
        self.trials.len() * self.units_each()
    }

    fn unit_nanos(&self) -> f64 {
        3.0 * self.draws as f64 / self.units_each() as f64
    }

    fn workspace(&self) {}

    fn run(&self, (): &mut (), unit: usize, control: &Control) -> Result<Self::Output> {
        let ((trial, seed), rows) =
            (&self.trials[unit / self.units_each()], unit_rows(self.draws, MAX_UNITS));
        let (first, per_unit) = ((unit % self.units_each()) as u64 * rows, 1.0 / self.unit);
        let (mut counts, mut bins) = (vec![0u64; BINS + SPARE], [0; crate::expr::BLOCK]);
        Drawer::new(trial).each_block(
            trial,
            *seed,
            first..self.draws.min(first + rows),
            control,
            |scores, _, _| {
                let bins = &mut bins[..scores.len()];
                crate::vectorized!(_ => for i in 0..scores.len() {
                    bins[i] = match bin(scores[i], per_unit) {
                        0 => BINS + i % SPARE,
                        bin => bin,
                    };
                });
                bins.iter().for_each(|&bin| counts[bin] += 1);
            },
        )?;
        counts[0] = counts.split_off(BINS).iter().sum();
        Ok((0..).zip(counts).filter(|&(_, count)| count > 0).collect())
    }
}

/// The share of a class in each bin. Negative weights never make it fall.
fn shares(rows: &HeldOut, unit: f64) -> Vec<f64> {
    let mut shares = vec![0.0; BINS];
    let known = || rows.weighted().filter(|(score, _)| !score.is_nan());
    let total = known().map(|row| row.1).sum::<f64>();
    known().for_each(|(score, weight)| shares[bin(score, 1.0 / unit)] += weight / total);
    let (mut sum, mut reached) = (0.0, 0.0);
    for share in &mut shares {
        sum += *share;
        *share = (sum.min(1.0) - reached).max(0.0);
        reached += *share;
    }
    shares
}

/// Whether the rows contradict the `drawn` shares, at the rule's own cut or at one of several others.
fn contradicts(rows: &HeldOut, counted: &[f64], drawn: &[f64], draws: f64, own_bin: usize) -> bool {
    let unknown = rows.weighted().filter(|(score, _)| score.is_nan()).map(|row| row.1).sum::<f64>();
    let (mut below, mut tested) = ([0.0; 2], f64::NEG_INFINITY);
    (0..BINS - 1).any(|bin| {
        let was = below[0];
        below = [below[0] + counted[bin], below[1] + drawn[bin]];
        // Steps that are even in the logit look closely at both tails.
        let place = pxfm::f_log((below[0] + 1e-12) / (1.0 + 1e-12 - below[0]).max(1e-12));
        let is_due = counted[bin + 1] > 0.0 || below[0] > was;
        if bin != own_bin && !(is_due && (place >= tested + LOGIT_STEP || place == tested)) {
            return false;
        }
        tested = place;
        let tail = if bin == own_bin { CONTRADICTION } else { CONTRADICTION / CUTS };
        let model = [-1.0, 1.0].map(|side| ErrorCount::new(below[1] * draws, 0.0, draws).bound(tail, side));
        ErrorCount::new(below[0] * (rows.size - unknown), unknown, rows.size).rules_out(model, tail)
    })
}

/// How often a good row outranks a bad one: those in lower bins, and half of those in its own.
fn area([good, bad]: [&[f64]; 2]) -> f64 {
    let add = |(area, below): (f64, f64), (good, bad): (&f64, &f64)| {
        (area + good * (below + bad / 2.0), below + bad)
    };
    good.iter().zip(bad).fold((0.0, 0.0), add).0.min(1.0)
}

/// A class's curve is the model's, unless its cross-validated `rows` are given and contradict that.
pub fn roc(
    rule: &Rule,
    rows: [Option<&HeldOut>; 2],
    draws: u64,
    seed: Seed,
    control: &Control,
) -> Result<Roc> {
    rule.require_bad("roc")?;
    let trial = |side| Trial::new(rule, side, None).map(|trial| (trial, class_seed(seed, side)));
    let trials = (0..rule.classes.len()).map(trial).collect::<Result<Vec<_>>>()?;
    let mut spread = 4.0f64;
    for (trial, seed) in &trials {
        let mut scores = trial.pilot_scores(PILOT, *seed, control)?;
        scores.sort_by(f64::total_cmp);
        scores.retain(|score| score.is_finite());
        let width = scores.get(scores.len() * 3 / 4).map_or(0.0, |high| high - scores[scores.len() / 4]);
        spread = if width > 0.0 { spread.min(width) } else { spread };
    }
    let job = Tally { trials, draws, unit: f64::from_bits((spread / 2.0).max(1e-12).to_bits() >> 52 << 52) };
    let (mut drawn, n) = ([vec![0.0; BINS], vec![0.0; BINS]], draws as f64);
    for (unit, found) in control.run(&job)?.into_iter().enumerate() {
        let side = unit / job.units_each();
        let (class, share) = if side == 0 { (0, 1.0) } else { (1, rule.shares()[side - 1]) };
        found.into_iter().for_each(|(bin, count)| drawn[class][usize::from(bin)] += share * count as f64);
    }
    drawn.iter_mut().flatten().for_each(|count| *count /= n);
    let rows = rows.map(|rows| rows.filter(|rows| rows.scores.iter().any(|score| !score.is_nan())));
    let counted = rows.map(|rows| rows.map(|rows| shares(rows, job.unit)));
    let or_drawn = |k: usize| counted[k].as_deref().unwrap_or(&drawn[k]);
    let own_bin = bin(rule.cut, 1.0 / job.unit);
    let is_counted =
        [0, 1].map(|k| rows[k].is_some_and(|rows| contradicts(rows, or_drawn(k), &drawn[k], n, own_bin)));
    let [good, bad] = [0, 1].map(|k| if is_counted[k] { or_drawn(k) } else { &drawn[k] });
    let kept: Vec<usize> =
        (0..BINS).filter(|&bin| good[bin] + bad[bin] > 0.0 || bin == 0 || job.cut(bin) == 0.0).collect();
    // Each rate is summed from its small end, where its digits are.
    let running = |sum: &mut f64, share: f64| Some(std::mem::replace(sum, *sum + share).min(1.0));
    let alpha = kept.iter().map(|&bin| good[bin]).chain([0.0]).scan(0.0, running).skip(1).collect();
    let mut beta: Vec<f64> = kept.iter().rev().map(|&bin| bad[bin]).scan(0.0, running).collect();
    beta.reverse();
    Ok(Roc {
        cuts: kept.into_iter().map(|bin| job.cut(bin)).collect(),
        alpha,
        beta,
        auc: area([good, bad]),
        is_counted,
        model_auc: area([&drawn[0], &drawn[1]]),
        counted_auc: rows.iter().any(Option::is_some).then(|| area([or_drawn(0), or_drawn(1)])),
    })
}
