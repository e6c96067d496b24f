//! Swarms of points that are driven into the region of errors.
//!
//! A pilot's rate must be unbiased, counting 0 where it finds nothing. So no stage may be tried again.

use rand::RngExt;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use super::components::Pick;
use super::map::{Guide, Map};
use super::{Points, is_event, spaced};
use crate::classify::trial::Trial;
use crate::error::Result;
use crate::math::special::normal_quantile;
use crate::parallel::Control;
use crate::random::{Seed, Stream};

/// The moves of each point in a stage, and the stages of a pilot of the usual depth.
pub(super) const MOVES: usize = 4;
pub(super) const USUAL_STAGES: usize = 30;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Effort {
    /// The points of the swarm.
    pub size: usize,
    pub stages: usize,
    /// Errors rarer than this need not be found.
    pub floor: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Search {
    /// Follows a guide, a level at a time (Au and Beck 2001), within the truth's component that the
    /// picks choose. Only [`Guide::Outward`] counts the good rows that the guard rejects.
    Splitting(Guide, Vec<Pick>),
    /// Finds errors among widened normals, and narrows those back. It needs no guide, and so also works
    /// where the score is level.
    Shrinking,
}

pub(super) struct Pilot {
    pub rate: f64,
    /// Spread over the errors that it found as the normals are.
    pub points: Points,
}

struct Swarm<'a> {
    trial: &'a Trial,
    map: &'a mut Map,
    picks: &'a [Pick],
    stream: Stream,
    rng: Xoshiro256PlusPlus,
    effort: Effort,
    points: Points,
    scores: Vec<f64>,
    heights: Vec<f64>,
    /// The noise of a move, as a share of the swarm's own spread.
    step: f64,
    control: &'a Control<'a>,
}

fn standard_deviation(values: &[f64]) -> f64 {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt()
}

impl Swarm<'_> {
    /// Draws the normals that pick components, anywhere in their range.
    fn repick(&mut self) {
        for Pick { axis, from, share } in self.picks {
            self.stream.uniforms(&mut self.points[*axis]);
            let normal = |u: f64| normal_quantile((from + share * u).clamp(1e-300, 1.0 - f64::EPSILON / 2.0));
            self.points[*axis].iter_mut().for_each(|u| *u = normal(*u));
        }
    }

    fn scatter(&mut self, count: usize, sigma: f64) -> Result<()> {
        self.points = vec![vec![0.0; count]; self.map.dimension];
        for axis in &mut self.points {
            self.stream.normals(axis);
            axis.iter_mut().for_each(|z| *z *= sigma);
        }
        self.repick();
        [self.scores, self.heights] = self.map.evaluate(&self.points, self.control)?.map(Vec::from);
        Ok(())
    }

    /// Redraws the swarm in proportion to `weights`, and gives their mean.
    fn resample(&mut self, weights: &[f64]) -> f64 {
        let chosen = spaced(weights, self.effort.size, self.rng.random());
        for values in self.points.iter_mut().chain([&mut self.scores, &mut self.heights]) {
            *values = chosen.iter().map(|&i| values[i]).collect();
        }
        weights.iter().sum::<f64>() / weights.len() as f64
    }

    fn count(&self, holds: impl Fn(f64) -> bool) -> usize {
        self.scores.iter().filter(|&&score| holds(score)).count()
    }

    /// Keeps the points with such a score and height, and gives their share.
    fn select(&mut self, keeps: impl Fn(f64, f64) -> bool) -> f64 {
        let kept =
            self.scores.iter().zip(&self.heights).map(|(&score, &height)| f64::from(keeps(score, height)));
        self.resample(&kept.collect::<Vec<_>>())
    }

    /// Moves that leave normals of this `sigma`, within the region, as they are distributed. Each axis
    /// has a step of its own, since the region may be a sliver in one and wide in the others.
    fn shake(&mut self, sigma: f64, keeps: impl Fn(f64, f64) -> bool) -> Result<()> {
        let mut spreads: Vec<f64> = self.points.iter().map(|axis| standard_deviation(axis) / sigma).collect();
        // Copies of a single point show no spread.
        spreads.iter_mut().for_each(|spread| *spread = if *spread > 1e-15 { spread.min(1.0) } else { 0.3 });
        self.picks.iter().for_each(|pick| spreads[pick.axis] = 0.0);
        let mut moved = self.points.clone();
        for _ in 0..MOVES {
            for ((moved, axis), spread) in moved.iter_mut().zip(&self.points).zip(&spreads) {
                let fresh = (self.step * spread).min(0.9);
                let (noise, kept) = (sigma * fresh, (1.0 - fresh * fresh).sqrt());
                self.stream.normals(moved);
                moved.iter_mut().zip(axis).for_each(|(moved, z)| *moved = noise * *moved + kept * z);
            }
            let [scores, heights] = self.map.evaluate(&moved, self.control)?;
            let accepted: Vec<usize> = (0..scores.len()).filter(|&i| keeps(scores[i], heights[i])).collect();
            let old = self.points.iter_mut().chain([&mut self.scores, &mut self.heights]);
            for (to, from) in old.zip(moved.iter().map(|axis| &axis[..]).chain([scores, heights])) {
                accepted.iter().for_each(|&i| to[i] = from[i]);
            }
            let acceptance = accepted.len() as f64 / scores.len() as f64;
            self.step = (self.step * pxfm::f_exp(1.8 * (acceptance - 0.35))).min(4.0);
        }
        Ok(())
    }

    fn split(&mut self, guide: &Guide) -> Result<Option<f64>> {
        let (trial, is_outward) = (self.trial, *guide == Guide::Outward);
        let is_guarded = |score: f64| trial.is_good && trial.rule.guard.is_on() && score == f64::NEG_INFINITY;
        let counts = |score: f64| is_event(trial, score) && is_guarded(score) == is_outward;
        let mut rate: f64 = self.picks.iter().map(|pick| pick.share).product();
        self.scatter(self.effort.size, 1.0)?;
        for _ in 0..self.effort.stages {
            let arrived =
                if is_outward { self.count(counts) } else { self.count(|score| is_event(trial, score)) };
            let mut heights: Vec<f64> =
                self.heights.iter().map(|height| height.max(f64::NEG_INFINITY)).collect();
            heights.sort_unstable_by(f64::total_cmp);
            // A discrete guide ties; the level must leave some points behind.
            let level = heights[heights.len() * 3 / 4..].iter().copied().find(|&level| level > heights[0]);
            let Some(level) = level.filter(|_| arrived < self.effort.size / 8 && rate > self.effort.floor)
            else {
                break;
            };
            let keeps = |_, height: f64| height >= level;
            rate *= self.select(keeps);
            self.shake(1.0, keeps)?;
        }
        if self.count(counts) == 0 {
            return Ok(None);
        }
        // The last moves stay with this guide's errors, and do not leap to others that touch them.
        let least = self.heights.iter().copied().fold(f64::INFINITY, f64::min);
        let keeps = |score: f64, height: f64| counts(score) && !(height < least);
        rate *= self.select(keeps);
        self.shake(1.0, keeps)?;
        self.repick();
        Ok(Some(rate))
    }

    fn shrink(&mut self) -> Result<Option<f64>> {
        let trial = self.trial;
        let keeps = |score: f64, _| is_event(trial, score);
        let (mut sigma, mut found) = (1.0, 0);
        while found < self.effort.size / 16 && sigma < 6.0 {
            sigma *= 1.45;
            self.scatter(2 * self.effort.size, sigma)?;
            found = self.count(|score| is_event(trial, score));
        }
        if found == 0 {
            return Ok(None);
        }
        let mut log_rate = pxfm::f_log(self.select(keeps));
        for _ in 0..self.effort.stages {
            self.shake(sigma, keeps)?;
            if sigma == 1.0 {
                return Ok(Some(pxfm::f_exp(log_rate)).filter(|&rate| rate > 0.0));
            }
            let mut halves = vec![0.0; self.scores.len()];
            self.points
                .iter()
                .for_each(|axis| halves.iter_mut().zip(axis).for_each(|(half, z)| *half += 0.5 * z * z));
            let mean = halves.iter().sum::<f64>() / halves.len() as f64;
            // Narrow as far as keeps the log-weights' spread at 0.8.
            let (was, precision) = (sigma, (sigma.powi(-2) + 0.8 / standard_deviation(&halves)).min(1.0));
            sigma = precision.sqrt().recip();
            let gain = precision - was.powi(-2);
            let weights: Vec<f64> = halves.iter().map(|half| pxfm::f_exp(gain * (mean - half))).collect();
            log_rate += pxfm::f_log(self.resample(&weights)) - gain * mean
                + self.points.len() as f64 * pxfm::f_log(was / sigma);
        }
        Ok(None)
    }
}

impl Search {
    pub fn map(&self, trial: &Trial) -> Map {
        Map::new(trial, if let Self::Splitting(guide, _) = self { Some(guide) } else { None })
    }

    /// Sends out a swarm on its own `map`.
    pub fn run(
        &self,
        trial: &Trial,
        map: &mut Map,
        effort: Effort,
        seed: Seed,
        control: &Control,
    ) -> Result<Option<Pilot>> {
        let mut swarm = Swarm {
            trial,
            map,
            picks: if let Self::Splitting(_, picks) = self { picks } else { &[] },
            stream: seed.stream(0),
            rng: seed.child("offsets").rng(),
            effort,
            points: Vec::new(),
            scores: Vec::new(),
            heights: Vec::new(),
            step: 0.8,
            control,
        };
        let rate = match self {
            Self::Splitting(guide, _) => swarm.split(guide)?,
            Self::Shrinking => swarm.shrink()?,
        };
        Ok(rate.map(|rate| Pilot { rate, points: swarm.points }))
    }
}
