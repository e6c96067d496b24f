//! Populations of points that are driven into the region of errors.

use serde::{Deserialize, Serialize};

use super::{Map, Points, is_event};
use crate::classify::Rate;
use crate::classify::trial::{Events, Trial};
use crate::error::Result;
use crate::parallel::{Control, Job};
use crate::random::{Seed, Stream};

const POINTS: usize = 2048;
const MOVES: usize = 5;
/// Each stage cuts the probability to about a quarter, so these reach far below any rate of use.
const MAX_STAGES: usize = 150;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Kind {
    /// Follows the score toward the cut, a level at a time (Au and Beck 2001).
    Splitting,
    /// Finds errors among widened normals, and narrows those back. It needs no guidance from the
    /// score, and so also finds the rows that a guard rejects.
    Shrinking,
}

pub(super) struct Pilot {
    pub rate: f64,
    /// Spread over the region of errors as the normals are.
    pub points: Points,
}

struct Swarm<'a> {
    map: &'a mut Map,
    stream: Stream,
    points: Points,
    scores: Vec<f64>,
    /// The share of a move that is fresh noise.
    step: f64,
    control: &'a Control<'a>,
}

impl Swarm<'_> {
    fn normals(&mut self, count: usize, sigma: f64) -> Points {
        let mut points = vec![vec![0.0; count]; self.map.dimension];
        for axis in &mut points {
            self.stream.normals(axis);
            axis.iter_mut().for_each(|z| *z *= sigma);
        }
        points
    }

    fn scatter(&mut self, count: usize, sigma: f64) -> Result<()> {
        self.points = self.normals(count, sigma);
        self.scores = self.map.scores(&self.points, self.control)?.into();
        Ok(())
    }

    /// Redraws the population in proportion to `weights`, and gives their mean.
    fn resample(&mut self, weights: &[f64]) -> f64 {
        let (total, mut offset) = (weights.iter().sum::<f64>(), [0.0]);
        self.stream.uniforms(&mut offset);
        let (mut picks, mut reached) = (Vec::with_capacity(POINTS), 0.0);
        for (i, weight) in weights.iter().enumerate() {
            reached += weight / total * POINTS as f64;
            while picks.len() < POINTS && picks.len() as f64 + offset[0] < reached {
                picks.push(i);
            }
        }
        for values in self.points.iter_mut().chain([&mut self.scores]) {
            *values = picks.iter().map(|&i| values[i]).collect();
        }
        total / weights.len() as f64
    }

    fn select(&mut self, keeps: impl Fn(f64) -> bool) -> f64 {
        self.resample(&self.scores.iter().map(|&score| f64::from(keeps(score))).collect::<Vec<_>>())
    }

    /// Moves that leave normals of this `sigma`, within the region, as they are distributed.
    fn shake(&mut self, sigma: f64, keeps: impl Fn(f64) -> bool) -> Result<()> {
        for _ in 0..MOVES {
            let (mut trial, kept) =
                (self.normals(self.scores.len(), sigma * self.step), (1.0 - self.step * self.step).sqrt());
            for (trial, axis) in trial.iter_mut().zip(&self.points) {
                trial.iter_mut().zip(axis).for_each(|(trial, z)| *trial += kept * z);
            }
            let scores = self.map.scores(&trial, self.control)?;
            let accepted: Vec<usize> = (0..scores.len()).filter(|&i| keeps(scores[i])).collect();
            for (to, from) in self
                .points
                .iter_mut()
                .map(|axis| &mut axis[..])
                .chain([&mut self.scores[..]])
                .zip(trial.iter().map(|axis| &axis[..]).chain([scores]))
            {
                accepted.iter().for_each(|&i| to[i] = from[i]);
            }
            self.step =
                (self.step * pxfm::f_exp(accepted.len() as f64 / scores.len() as f64 - 0.35)).min(0.9);
        }
        Ok(())
    }

    fn split(&mut self, trial: &Trial) -> Result<Option<f64>> {
        let height = |score: f64| (if trial.is_good { -score } else { score }).max(f64::NEG_INFINITY);
        let (mut rate, mut idle) = (1.0, 0);
        self.scatter(POINTS, 1.0)?;
        for _ in 0..MAX_STAGES {
            if self.scores.iter().filter(|&&score| is_event(trial, score)).count() >= POINTS / 8 {
                rate *= self.select(|score| is_event(trial, score));
                return self.shake(1.0, |score| is_event(trial, score)).map(|()| Some(rate));
            }
            let mut heights: Vec<f64> = self.scores.iter().map(|&score| height(score)).collect();
            heights.sort_unstable_by(f64::total_cmp);
            // A discrete score ties; the level must leave some points behind.
            let level = heights[heights.len() * 3 / 4..].iter().copied().find(|&level| level > heights[0]);
            idle = if level.is_some() { 0 } else { idle + 1 };
            if idle > 6 {
                break;
            }
            let keeps = |score: f64| height(score) >= level.unwrap_or(heights[0]) || is_event(trial, score);
            rate *= self.select(keeps);
            self.shake(1.0, keeps)?;
        }
        Ok(None)
    }

    fn shrink(&mut self, trial: &Trial) -> Result<Option<f64>> {
        let (mut sigma, mut found) = (1.0, 0);
        while found < POINTS / 16 && sigma < 6.0 {
            sigma *= 1.45;
            self.scatter(2 * POINTS, sigma)?;
            found = self.scores.iter().filter(|&&score| is_event(trial, score)).count();
        }
        if found == 0 {
            return Ok(None);
        }
        let mut log_rate = pxfm::f_log(self.select(|score| is_event(trial, score)));
        for _ in 0..MAX_STAGES {
            self.shake(sigma, |score| is_event(trial, score))?;
            if sigma == 1.0 {
                return Ok(Some(pxfm::f_exp(log_rate)).filter(|&rate| rate > 0.0));
            }
            let mut halves = vec![0.0; self.scores.len()];
            self.points
                .iter()
                .for_each(|axis| halves.iter_mut().zip(axis).for_each(|(half, z)| *half += 0.5 * z * z));
            let mean = halves.iter().sum::<f64>() / halves.len() as f64;
            let spread =
                (halves.iter().map(|half| (half - mean).powi(2)).sum::<f64>() / halves.len() as f64).sqrt();
            // Narrow as far as keeps the log-weights' spread at 0.8.
            let (was, precision) = (sigma, (sigma.powi(-2) + 0.8 / spread).min(1.0));
            sigma = precision.sqrt().recip();
            let gain = precision - was.powi(-2);
            let weights: Vec<f64> = halves.iter().map(|half| pxfm::f_exp(gain * (mean - half))).collect();
            log_rate += pxfm::f_log(self.resample(&weights)) - gain * mean
                + self.points.len() as f64 * pxfm::f_log(was / sigma);
        }
        Ok(None)
    }
}

pub(super) fn run(
    trial: &Trial,
    map: &mut Map,
    kind: Kind,
    seed: Seed,
    control: &Control,
) -> Result<Option<Pilot>> {
    let mut swarm =
        Swarm { map, stream: seed.stream(0), points: Vec::new(), scores: Vec::new(), step: 0.6, control };
    let rate = match kind {
        Kind::Splitting => swarm.split(trial)?,
        Kind::Shrinking => swarm.shrink(trial)?,
    };
    Ok(rate.map(|rate| Pilot { rate, points: swarm.points }))
}

/// Independent pilots, whose scatter gives the error of their mean.
#[derive(Serialize, Deserialize)]
pub struct Replicates {
    trial: Trial,
    kind: Kind,
    seed: Seed,
    count: usize,
}

impl Job for Replicates {
    const NAME: &'static str = "replicates";
    type Output = (f64, Events);
    type Workspace = Map;

    fn units(&self) -> usize {
        self.count
    }

    fn unit_nanos(&self) -> f64 {
        5e6
    }

    fn workspace(&self) -> Map {
        Map::new(&self.trial)
    }

    fn run(&self, map: &mut Map, unit: usize, control: &Control) -> Result<Self::Output> {
        let Some(pilot) = run(&self.trial, map, self.kind, self.seed.nth(unit as u64), control)? else {
            return Ok((0.0, Events::new()));
        };
        let mut events = Events::new();
        map.scores(&pilot.points, control)?;
        (0..pilot.points[0].len()).step_by(self.count).for_each(|row| map.keep(row, pilot.rate, &mut events));
        Ok((pilot.rate, events))
    }
}

pub(super) fn replicate(
    trial: &Trial,
    kind: Kind,
    seed: Seed,
    rtol: f64,
    control: &Control,
) -> Result<Option<(Rate, Events)>> {
    let round = |name: &str, count: usize| -> Result<(Rate, Events)> {
        let (rates, events): (Vec<f64>, Vec<Events>) = control
            .run(&Replicates { trial: trial.clone(), kind, seed: seed.child(name), count })?
            .into_iter()
            .unzip();
        let value = rates.iter().sum::<f64>() / count as f64;
        let mc_error = value
            * (rates.iter().map(|rate| (rate / value - 1.0).powi(2)).sum::<f64>()
                / (count * (count - 1)) as f64)
                .sqrt();
        let draws = (count * POINTS) as u64;
        Ok((
            Rate {
                value,
                mc_error,
                events: draws,
                draws,
                falls_short: !(mc_error <= rtol * value),
                ..Rate::default()
            },
            events.concat(),
        ))
    };
    let most = (2e10 / (Map::new(trial).machine.tape().row_nanos().max(20.0) * (100 * POINTS) as f64))
        .clamp(32.0, 2048.0);
    let (mut count, mut found) = (16.0, round("sizing", 16)?);
    for name in ["first", "second", "third"] {
        count = (1.6 * count * (found.0.mc_error / found.0.value / rtol).powi(2)).max(2.0 * count).min(most);
        found = round(name, count as usize)?;
        if !found.0.falls_short || count == most {
            break;
        }
    }
    Ok((found.0.value > 0.0).then_some(found))
}
