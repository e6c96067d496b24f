//! Importance sampling from a frozen proposal.

use serde::{Deserialize, Serialize};

use super::proposal::{Proposal, SAMPLE};
use super::{Map, Points, is_event};
use crate::classify::Rate;
use crate::classify::plain::KEPT;
use crate::classify::trial::{Events, Trial};
use crate::error::Result;
use crate::parallel::{Control, Job};
use crate::random::Seed;

/// The samples that size the run, and the most that a run takes at 100 ns a point.
const SIZING: usize = 8;
const MAX_SAMPLES: f64 = 40_000.0;
const MAX_UNITS: usize = 512;

#[derive(Serialize, Deserialize)]
pub struct Importance {
    trial: Trial,
    proposal: Proposal,
    seed: Seed,
    samples: usize,
    /// Weights are summed in this unit, so that their squares do not underflow.
    scale: f64,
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
}

impl Sums {
    fn add(mut self, other: Self) -> Self {
        self.credit.resize(other.credit.len().max(self.credit.len()), 0.0);
        self.credit.iter_mut().zip(other.credit).for_each(|(sum, credit)| *sum += credit);
        self.kept.extend(other.kept);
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
        50.0 * (SAMPLE * self.samples / self.units()) as f64
    }

    fn workspace(&self) -> Map {
        Map::new(&self.trial)
    }

    fn run(&self, map: &mut Map, unit: usize, control: &Control) -> Result<Sums> {
        let mut sums = Sums::default();
        for sample in (unit..self.samples).step_by(self.units()) {
            let points = self.proposal.sample(&mut self.seed.stream(sample as u64));
            let scores = map.scores(&points, control)?;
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
                kept: Events::new(),
            };
            if self.trial.truth.fit.is_some() && sample == unit {
                // Evenly spaced in cumulated weight, so that the rows kept need no weights of their own.
                let spacing = weight / KEPT.div_ceil(self.units()) as f64;
                let mut left = spacing * (unit as f64 * 0.618_034 + 0.5).fract();
                for (&row, own) in rows.iter().zip(&weights) {
                    left -= own;
                    let times = (-left / spacing).ceil();
                    if times > 0.0 {
                        map.keep(row, times * spacing, &mut found.kept);
                        left += times * spacing;
                    }
                }
            }
            sums = sums.add(found);
        }
        Ok(sums)
    }
}

/// `None` if the weights cannot be trusted.
pub(super) fn estimate(
    trial: &Trial,
    clouds: &[&Points],
    seed: Seed,
    rtol: f64,
    control: &Control,
) -> Result<Option<(Rate, Events)>> {
    let mut job =
        Importance { trial: trial.clone(), proposal: Proposal::new(clouds), seed, samples: 2, scale: 1.0 };
    let total = |job: &Importance, control: &Control| {
        Ok(control.run(job)?.into_iter().fold(Sums::default(), Sums::add))
    };
    // Two short rounds shift the sample toward the components that find the weight, and a third sizes the run.
    let mut sums = Sums::default();
    for round in 0..3 {
        (job.seed, job.samples) = (seed.child("tuning").nth(round), if round < 2 { 2 } else { SIZING });
        sums = total(&job, &control.local())?;
        if !(sums.weight > 0.0 && sums.weight.is_finite()) {
            return Ok(None);
        }
        if round < 2 {
            job.proposal.allot(&sums.credit);
            job.scale *= sums.largest;
        }
    }
    let most = MAX_SAMPLES * 100.0
        / (Map::new(trial).machine.tape().row_nanos() + 10.0 * clouds[0].len() as f64).max(100.0);
    for stage in 0..4 {
        let variance = sums.variance((job.samples * SAMPLE) as f64);
        // Past this, a handful of points carry the sum, and the error estimate is itself unsure.
        if variance > 2000.0 {
            return Ok(None);
        }
        let needed = (1.25 * variance / (rtol * rtol)).max(2000.0 * variance) / SAMPLE as f64;
        (job.seed, job.samples) =
            (seed.child("importance").nth(stage), needed.min(most).max(SIZING as f64).ceil() as usize);
        sums = total(&job, control)?;
        let draws = (job.samples * SAMPLE) as f64;
        let (value, error) = (sums.weight / draws * job.scale, (sums.variance(draws) / draws).sqrt());
        if sums.largest * sums.largest < 0.25 * sums.square && (error <= rtol || needed >= most) {
            let rate = Rate {
                value,
                mc_error: value * error,
                events: sums.events,
                draws: draws as u64,
                falls_short: error > rtol,
                ..Rate::default()
            };
            return Ok(Some((rate, sums.kept)));
        }
    }
    Ok(None)
}
