//! Rates too small to count.
//!
//! A class's sampler is taken as a map from standard normals. Pilots look for the normals that lead to
//! errors, and are then set aside. A proposal is fitted to what they found, frozen, and sampled with
//! importance weights. If a few weights dominate, replicated pilots give the rate instead.

mod components;
mod importance;
mod map;
mod marginal;
mod pilot;
mod proposal;
mod replicates;
mod tilt;

pub use importance::Importance;
pub use replicates::Replicates;

use self::components::{Path, paths, picks};
use self::map::{Guide, Map};
use self::pilot::{Effort, MOVES, Pilot, Search, USUAL_STAGES};
use self::proposal::Proposal;
use super::trial::{Found, Trial};
use crate::error::Result;
use crate::parallel::Control;
use crate::random::Seed;

/// The points of a pilot, as far as time allows.
const SWARM: [usize; 2] = [256, 2048];
/// The components of mixtures that get a pilot, likewise.
const COMPONENTS: [usize; 2] = [8, 256];
/// The stages of a pilot, likewise. Each cuts the probability to about a quarter, so they reach from 1e-18 to 1e-90.
const STAGES: [usize; 2] = [30, 150];
/// Errors that are rarer than the commonest by this factor are left out.
const NEGLIGIBLE: f64 = 1e-4;
/// The most pilots that the proposal is fitted to.
const MAX_CLOUDS: usize = 32;

/// Points in the space of normals, a vector for each dimension.
type Points = Vec<Vec<f64>>;

/// Systematic resampling: picks `count` places evenly spaced in cumulated weight, from an `offset` between
/// 0 and 1. A heavy place is picked many times in a row.
pub(super) fn spaced(weights: &[f64], count: usize, offset: f64) -> Vec<usize> {
    let (total, mut picks, mut reached) = (weights.iter().sum::<f64>(), Vec::with_capacity(count), 0.0);
    for (at, weight) in weights.iter().enumerate() {
        reached += weight / total * count as f64;
        while picks.len() < count && picks.len() as f64 + offset < reached {
            picks.push(at);
        }
    }
    picks
}

/// Whether a score is an error. One that is NaN is of a row with no valid arguments, far enough out
/// that plain draws met none, and counts as neither.
fn is_event(trial: &Trial, score: f64) -> bool {
    !score.is_nan() && trial.is_error(score)
}

/// A search toward each component of the other class, and one within each of the truth's.
fn component_searches(trial: &Trial) -> Vec<Search> {
    let others = trial.rule.sides(!trial.is_good);
    let goals = others.iter().flat_map(|&(side, _)| {
        let mut within = paths(&trial.rule.classes[side].model.root);
        if within.is_empty() && others.len() > 1 {
            within.push(Path::new());
        }
        within.into_iter().map(move |path| [vec![side], path].concat())
    });
    let toward = goals.map(|path| Search::Splitting(Guide::Toward(path), Vec::new()));
    let own = paths(&trial.truth.model.root).into_iter().filter_map(|path| picks(&trial.truth, &path));
    toward.chain(own.map(|picks| Search::Splitting(Guide::Toward(Path::new()), picks))).collect()
}

/// The searches that found errors, commonest first, and the effort that each took.
fn run_pilots(
    trial: &Trial,
    nanos: f64,
    seed: Seed,
    control: &Control,
) -> Result<(Vec<(Search, Pilot)>, Effort)> {
    let each_point = Map::new(trial, None).point_nanos() * (MOVES * USUAL_STAGES) as f64;
    let mut components = component_searches(trial);
    let affordable = |share: usize| (nanos / each_point) as usize / share;
    components.truncate(affordable(SWARM[0]).clamp(COMPONENTS[0], COMPONENTS[1]));
    let size = affordable(8 + components.len()).clamp(SWARM[0], SWARM[1]);
    let stages = (USUAL_STAGES * affordable(8) / SWARM[0]).clamp(STAGES[0], STAGES[1]);
    if trial.is_good && trial.rule.guard.is_on() {
        components.push(Search::Splitting(Guide::Outward, Vec::new()));
    }
    // What the first wave finds tells the second how deep to go.
    let waves =
        [vec![Search::Splitting(Guide::Toward(Path::new()), Vec::new()), Search::Shrinking], components];
    let (mut found, mut effort) = (Vec::new(), Effort { size, stages, floor: 0.0 });
    for (wave, searches) in waves.into_iter().enumerate() {
        let run = |(): &mut (), k: usize, control: &Control| {
            let seed = seed.nth(wave as u64).nth(k as u64);
            searches[k].run(trial, &mut searches[k].map(trial), effort, seed, control)
        };
        let pilots = control.map(searches.len(), each_point * (size * searches.len()) as f64, || (), run)?;
        found.extend(searches.into_iter().zip(pilots).filter_map(|(search, pilot)| Some((search, pilot?))));
        found.sort_by(|a, b| b.1.rate.total_cmp(&a.1.rate));
        // A pilot's rate may be off by a large factor.
        effort.floor = found.first().map_or(0.0, |(_, best)| 0.1 * NEGLIGIBLE * best.rate);
    }
    found.retain(|(_, pilot)| pilot.rate > effort.floor);
    found.truncate(MAX_CLOUDS);
    Ok((found, effort))
}

/// A sampler that is aimed at a trial's errors.
pub(super) struct Aim {
    /// `None` once its weights have proved unsteady.
    importance: Option<Importance>,
    replicates: Replicates,
    /// The highest rate that a pilot found.
    expected: f64,
}

impl Aim {
    /// With a first estimate, if the weights of this `proposal` are steady.
    fn tilted(
        trial: &Trial,
        proposal: Proposal,
        nanos: f64,
        seed: Seed,
        control: &Control,
    ) -> Result<Option<(Self, Found)>> {
        let sampled = Importance::new(trial, proposal, nanos, seed.child("tilted"), &control.local())?;
        let mut searches = vec![Search::Splitting(Guide::Toward(Path::new()), Vec::new())];
        if trial.is_good && trial.rule.guard.is_on() {
            searches.push(Search::Splitting(Guide::Outward, Vec::new()));
        }
        let effort = Effort { size: SWARM[0], stages: STAGES[1], floor: 0.0 };
        let replicates = Replicates::new(trial, searches, effort, seed.child("replicates"));
        Ok(sampled
            .map(|(own, found)| (Self { importance: Some(own), replicates, expected: found.0.value }, found)))
    }

    /// With a first estimate; `None` if no error can be found. The search takes about `nanos` at most.
    pub fn new(trial: &Trial, nanos: f64, seed: Seed, control: &Control) -> Result<Option<(Self, Found)>> {
        match tilt::tilts(trial, control)? {
            Some(tilts) if tilts.is_empty() => return Ok(None),
            Some(tilts) => {
                if let Some(aimed) = Self::tilted(trial, Proposal::tilted(tilts), nanos, seed, control)? {
                    return Ok(Some(aimed));
                }
            }
            None => {}
        }
        let (found, effort) = run_pilots(trial, nanos, seed.child("pilots"), control)?;
        let Some(expected) = found.first().map(|(_, best)| best.rate) else { return Ok(None) };
        // The guard's errors and the others are counted apart, except by shrinking.
        let is_outward = |search: &Search| matches!(search, Search::Splitting(Guide::Outward, _));
        let best = |outward: bool| {
            found.iter().map(|(search, _)| search).find(|own| is_outward(own) == outward).cloned()
        };
        let searches = match (best(false), best(true)) {
            (Some(Search::Shrinking), Some(guard)) if is_outward(&found[0].0) => vec![guard],
            (Some(Search::Shrinking), _) => vec![Search::Shrinking],
            (inner, guard) => inner.into_iter().chain(guard).collect(),
        };
        let replicates = Replicates::new(trial, searches, effort, seed.child("replicates"));
        let clouds: Vec<&Points> = found.iter().map(|(_, pilot)| &pilot.points).collect();
        let (importance, sampled) = Importance::new(
            trial,
            Proposal::new(&clouds),
            nanos,
            seed.child("importance"),
            &control.local(),
        )?
        .unzip();
        let mut this = Self { importance, replicates, expected };
        Ok(this.checked(sampled, control)?.map(|found| (this, found)))
    }

    /// What importance sampling gave, if it can be believed; else a round of replicates.
    fn checked(&mut self, sampled: Option<Found>, control: &Control) -> Result<Option<Found>> {
        // Weights that have missed most of the region can look steady, but give far too little.
        if sampled.as_ref().is_some_and(|(rate, _)| rate.value > 0.2 * self.expected) {
            return Ok(sampled);
        }
        // A single pilot may also have been lucky.
        let replicated = self.replicates.estimate(control)?;
        let least = replicated.0.value - 2.0 * replicated.0.mc_error;
        if let Some(sampled) = sampled.filter(|(rate, _)| !(rate.value < least.max(0.5 * replicated.0.value)))
        {
            self.expected = sampled.0.value;
            return Ok(Some(sampled));
        }
        self.importance = None;
        Ok((replicated.0.value > 0.0).then_some(replicated))
    }

    /// A fresh estimate with a relative error of `rtol`, or as near as stages of about `nanos` come.
    pub fn refine(mut self, mut found: Found, rtol: f64, nanos: f64, control: &Control) -> Result<Found> {
        if let Some(importance) = &mut self.importance {
            let sampled = importance.refine(rtol, nanos, control)?;
            found = self.checked(sampled, control)?.unwrap_or(found);
        }
        if self.importance.is_none() {
            let finer = self.replicates.refine(found.clone(), rtol, 2.0 * nanos, control)?;
            found = if finer.0.value > 0.0 { finer } else { found };
        }
        Ok(found)
    }
}
