//! Rates too small to count.
//!
//! A class's sampler is taken as a map from standard normals. Two pilots look for the normals that
//! lead to errors, and are then set aside. A proposal is fitted to what they found, frozen, and
//! sampled with importance weights. If a few weights dominate, replicated pilots give the rate instead.

mod importance;
mod marginal;
mod pilot;
mod proposal;

pub use importance::Importance;
pub use pilot::Replicates;

use super::Rate;
use super::trial::{Events, Trial};
use crate::error::Result;
use crate::expr::{Machine, Rows};
use crate::parallel::Control;
use crate::random::Seed;

/// Points in the space of normals, a vector for each dimension.
type Points = Vec<Vec<f64>>;

/// A trial as a function of normals.
pub struct Map {
    machine: Machine,
    dimension: usize,
    /// The truth's columns and then the score, for the last points evaluated.
    outputs: Vec<Vec<f64>>,
}

impl Map {
    fn new(trial: &Trial) -> Self {
        let (machine, dimension, _) = trial.machine(true, true);
        Self { machine, dimension, outputs: vec![Vec::new(); trial.width() + 1] }
    }

    fn scores(&mut self, points: &Points, control: &Control) -> Result<&[f64]> {
        let rows = Rows::new(points.iter().map(|axis| &axis[..]), points[0].len());
        self.outputs.iter_mut().for_each(|output| output.resize(rows.len(), 0.0));
        self.machine.fill(
            &rows,
            Seed(0),
            &mut self.outputs.iter_mut().map(|output| &mut output[..]).collect::<Vec<_>>(),
            control,
        )?;
        control.check()?;
        Ok(&self.outputs[self.outputs.len() - 1])
    }

    /// Adds one of the last points evaluated to `events`.
    fn keep(&self, row: usize, weight: f64, events: &mut Events) {
        events
            .extend(self.outputs[..self.outputs.len() - 1].iter().map(|column| column[row]).chain([weight]));
    }
}

/// Whether a score is an error. One that is NaN is of a row with no valid arguments, far enough out
/// that plain draws met none, and counts as neither.
fn is_event(trial: &Trial, score: f64) -> bool {
    !score.is_nan() && trial.is_error(score)
}

/// The rate to a relative error of `rtol`, or `None` if no error can be found.
pub(super) fn estimate_rare(
    trial: &Trial,
    seed: Seed,
    rtol: f64,
    control: &Control,
) -> Result<Option<(Rate, Events)>> {
    let kinds = [pilot::Kind::Splitting, pilot::Kind::Shrinking];
    let pilots = control.map(
        2,
        1e7,
        || Map::new(trial),
        |map, k, control| pilot::run(trial, map, kinds[k], seed.child("pilots").nth(k as u64), control),
    )?;
    let found: Vec<_> =
        kinds.into_iter().zip(pilots).filter_map(|(kind, pilot)| Some((kind, pilot?))).collect();
    let Some((kind, best)) = found.iter().max_by(|a, b| a.1.rate.total_cmp(&b.1.rate)) else {
        return Ok(None);
    };
    let clouds: Vec<&Points> = found
        .iter()
        .filter(|(_, pilot)| pilot.rate > 1e-5 * best.rate)
        .map(|(_, pilot)| &pilot.points)
        .collect();
    let sampled = importance::estimate(trial, &clouds, seed, rtol, control)?;
    // Weights that have missed most of the region can look steady, but give far too little.
    match sampled.filter(|(rate, _)| rate.value > 0.2 * best.rate) {
        Some(found) => Ok(Some(found)),
        None => pilot::replicate(trial, *kind, seed, rtol, control),
    }
}
