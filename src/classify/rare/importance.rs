//! Importance sampling from a frozen proposal.

use serde::{Deserialize, Serialize};

use super::map::Map;
use super::proposal::{Proposal, SAMPLE};
use super::{is_event, spaced};
use crate::classify::Rate;
use crate::classify::plain::KEPT;
use crate::classify::trial::{Events, Found, Trial};
use crate::error::Result;
use crate::parallel::{Control, Job};
use crate::random::Seed;

/// The samples of the first estimate, which sizes the run: as many of these as time allows.
const SIZING: [usize; 2] = [4, 16];
/// The equal weights that a run should be worth, so that its error can be believed; the fewest that a run
/// which has no more time may be worth; and the fewest for a first estimate, which is rough anyway.
const EFFECTIVE: f64 = 2000.0;
const LEAST_EFFECTIVE: f64 = 100.0;
const ROUGHLY_EFFECTIVE: f64 = 8.0;
/// A proposal whose weights have a relative variance above this is fitted again to its own errors, up to
/// so many times. A pilot that mixes badly, as among many flags, leaves much to gain.
const POOR: f64 = 30.0;
const REFITS: usize = 5;
const MAX_UNITS: usize = 512;

#[derive(Serialize, Deserialize)]
pub struct Importance {
    trial: Trial,
    proposal: Proposal,
    seed: Seed,
    samples: usize,
    /// Weights are summed in this unit, so that their squares do not underflow.
    scale: f64,
    /// The relative variance of a weight in the last round.
    variance: f64,
    point_nanos: f64,
    /// Whether to keep a cloud of errors for the next proposal.
    is_learning: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Sums {
    events: u64,
    weight: f64,
    square: f64,
    largest: f64,
    /// What each component accounts for.
    credit: Vec<f64>,
    kept: Events,
    /// Points, one after another.
    cloud: Vec<f64>,
}

impl Sums {
    fn add(mut self, other: Self) -> Self {
        self.credit.resize(other.credit.len().max(self.credit.len()), 0.0);
        self.credit.iter_mut().zip(other.credit).for_each(|(sum, credit)| *sum += credit);
        self.kept.extend(other.kept);
        self.cloud.extend(other.cloud);
        let (events, weight, square) =
            (self.events + other.events, self.weight + other.weight, self.square + other.square);
        Self { events, weight, square, largest: self.largest.max(other.largest), ..self }
    }

    /// The relative variance of one of `draws` weights.
    fn variance(&self, draws: f64) -> f64 {
        (self.square * draws / (self.weight * self.weight) - 1.0).max(1e-6)
    }
}

impl Job for Importance {
    const NAME: &'static str = "importance";
    type Output = Sums;
    type Workspace = Map;

    fn units(&self) -> usize {
        self.samples.min(MAX_UNITS)
    }

    fn unit_nanos(&self) -> f64 {
        self.point_nanos * (SAMPLE * self.samples / self.units()) as f64
    }

    fn workspace(&self) -> Map {
        Map::new(&self.trial, None)
    }

    fn run(&self, map: &mut Map, unit: usize, control: &Control) -> Result<Sums> {
        let mut sums = Sums::default();
        for sample in (unit..self.samples).step_by(self.units()) {
            let points = self.proposal.sample(&mut self.seed.stream(sample as u64));
            let [scores, _] = map.evaluate(&points, control)?;
            let rows: Vec<usize> = (0..SAMPLE).filter(|&row| is_event(&self.trial, scores[row])).collect();
            let (mut weights, credit) = self
                .proposal
                .weigh(&points.iter().map(|axis| rows.iter().map(|&row| axis[row]).collect()).collect());
            weights.iter_mut().for_each(|weight| *weight /= self.scale);
            let (weight, square) = (weights.iter().sum(), weights.iter().map(|w| w * w).sum());
            let mut found = Sums {
                events: rows.len() as u64,
                weight,
                square,
                largest: weights.iter().copied().fold(0.0, f64::max),
                credit,
                ..Sums::default()
            };
            let (count, offset) = (KEPT.div_ceil(self.units()), (unit as f64 * 0.618_034 + 0.5).fract());
            if self.trial.keeps_events && sample == unit {
                for copies in spaced(&weights, count, offset).chunk_by(usize::eq) {
                    map.keep(rows[copies[0]], copies.len() as f64 * weight / count as f64, &mut found.kept);
                }
            }
            if self.is_learning {
                // The roots of the weights go half way to the ideal, and let no few points take over.
                let roots: Vec<f64> = weights.iter().map(|weight| weight.sqrt()).collect();
                for at in spaced(&roots, count / 2, offset) {
                    found.cloud.extend(points.iter().map(|axis| axis[rows[at]]));
                }
            }
            sums = sums.add(found);
        }
        Ok(sums)
    }
}

impl Importance {
    /// With a first estimate; `None` if the weights cannot be trusted.
    pub(super) fn new(
        trial: &Trial,
        proposal: Proposal,
        nanos: f64,
        seed: Seed,
        control: &Control,
    ) -> Result<Option<(Self, Found)>> {
        let point_nanos = Map::new(trial, None).point_nanos() + proposal.weighing_nanos();
        let mut job = Self {
            trial: trial.clone(),
            proposal,
            seed,
            samples: 2,
            scale: 1.0,
            variance: 0.0,
            point_nanos,
            is_learning: false,
        };
        // Two short rounds shift the sample toward the components that find the weight.
        for _ in 0..2 {
            let sums = job.sum(control)?;
            if !(sums.weight > 0.0 && sums.weight.is_finite()) {
                return Ok(None);
            }
            job.proposal.allot(&sums.credit);
            job.scale *= sums.largest;
        }
        job.samples = ((nanos / 8.0 / point_nanos) as usize / SAMPLE).clamp(SIZING[0], SIZING[1]);
        let refits = ((nanos / 3.0 / point_nanos) as usize / (SAMPLE * job.samples)).min(REFITS);
        for round in 0.. {
            job.is_learning = round < refits && !job.proposal.is_tilted();
            let mut sums = job.sum(control)?;
            let (cloud, credit) = (std::mem::take(&mut sums.cloud), std::mem::take(&mut sums.credit));
            let found = job.estimate(sums);
            if job.variance <= POOR || cloud.is_empty() {
                job.is_learning = false;
                return Ok((job.effective() >= ROUGHLY_EFFECTIVE).then_some((job, found)));
            }
            let dimension = job.proposal.dimension;
            let axis = |k: usize| cloud[k..].iter().step_by(dimension).copied().collect();
            job.proposal.learn(&(0..dimension).map(axis).collect(), &credit);
            let sums = job.sum(control)?;
            if sums.weight > 0.0 && sums.weight.is_finite() {
                job.proposal.allot(&sums.credit);
            }
        }
        unreachable!("the last round keeps no cloud")
    }

    /// A round of fresh samples.
    fn sum(&mut self, control: &Control) -> Result<Sums> {
        self.seed = self.seed.child("round");
        Ok(control.run(self)?.into_iter().fold(Sums::default(), Sums::add))
    }

    fn estimate(&mut self, sums: Sums) -> Found {
        let draws = (self.samples * SAMPLE) as f64;
        self.variance = if sums.weight > 0.0 { sums.variance(draws) } else { draws };
        let value = sums.weight / draws * self.scale;
        let mc_error = value * (self.variance / draws).sqrt();
        (Rate { value, mc_error, events: sums.events, draws: draws as u64, ..Rate::default() }, sums.kept)
    }

    /// The equal weights that the last round was worth.
    fn effective(&self) -> f64 {
        (self.samples * SAMPLE) as f64 / self.variance
    }

    /// Rounds that are each sized by the one before, until one is precise to `rtol` or takes `nanos`.
    /// `None` if a handful of points then carry the sum, so that the error is itself unsure.
    pub(super) fn refine(&mut self, rtol: f64, nanos: f64, control: &Control) -> Result<Option<Found>> {
        let most = nanos / self.point_nanos / SAMPLE as f64;
        for round in 0.. {
            let needed = self.variance * (1.25 / (rtol * rtol)).max(EFFECTIVE) / SAMPLE as f64;
            self.samples = needed.max(SIZING[1] as f64).min(most).max(SIZING[0] as f64).ceil() as usize;
            let sums = self.sum(control)?;
            let is_steady = sums.largest * sums.largest < 0.25 * sums.square;
            let found = self.estimate(sums);
            if is_steady && found.0.mc_error <= rtol * found.0.value || needed >= most || round == 3 {
                return Ok((self.effective() >= LEAST_EFFECTIVE).then_some(found));
            }
        }
        unreachable!("the last round returns")
    }
}
