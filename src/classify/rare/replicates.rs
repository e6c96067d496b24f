//! Independent pilots, whose scatter gives the error of their mean.

use serde::{Deserialize, Serialize};

use super::map::Map;
use super::pilot::{Effort, MOVES, Search, USUAL_STAGES};
use crate::classify::Rate;
use crate::classify::plain::KEPT;
use crate::classify::trial::{Events, Found, Trial};
use crate::error::Result;
use crate::parallel::{Control, Job};
use crate::random::Seed;

/// The fewest that give an error.
const FEW: usize = 12;
const MOST: f64 = 2048.0;

#[derive(Serialize, Deserialize)]
pub struct Replicates {
    trial: Trial,
    /// They count different errors, so their rates add up.
    searches: Vec<Search>,
    effort: Effort,
    point_nanos: f64,
    seed: Seed,
    count: usize,
}

impl Job for Replicates {
    const NAME: &'static str = "replicates";
    type Output = (f64, Events);
    type Workspace = Vec<Map>;

    fn units(&self) -> usize {
        self.count
    }

    fn unit_nanos(&self) -> f64 {
        self.point_nanos * (MOVES * USUAL_STAGES * self.effort.size * self.searches.len()) as f64
    }

    fn workspace(&self) -> Vec<Map> {
        self.searches.iter().map(|search| search.map(&self.trial)).collect()
    }

    fn run(&self, maps: &mut Vec<Map>, unit: usize, control: &Control) -> Result<Self::Output> {
        let (mut rate, mut events) = (0.0, Events::new());
        for (k, (search, map)) in self.searches.iter().zip(maps).enumerate() {
            let seed = self.seed.nth(unit as u64).nth(k as u64);
            let Some(pilot) = search.run(&self.trial, map, self.effort, seed, control)? else {
                continue;
            };
            map.evaluate(&pilot.points, control)?;
            let rows = (0..pilot.points[0].len()).step_by((self.effort.size * self.count).div_ceil(KEPT));
            rows.for_each(|row| map.keep(row, pilot.rate, &mut events));
            rate += pilot.rate;
        }
        Ok((rate, events))
    }
}

impl Replicates {
    pub(super) fn new(trial: &Trial, searches: Vec<Search>, effort: Effort, seed: Seed) -> Self {
        let point_nanos = Map::new(trial, None).point_nanos();
        Self { trial: trial.clone(), searches, effort, point_nanos, seed, count: FEW }
    }

    /// One round. Its value is 0 if no pilot found an error.
    pub(super) fn estimate(&mut self, control: &Control) -> Result<Found> {
        self.seed = self.seed.child("round");
        let (rates, events): (Vec<f64>, Vec<Events>) = control.run(self)?.into_iter().unzip();
        let (count, draws) = (self.count as f64, (self.count * self.effort.size) as u64);
        let value = rates.iter().sum::<f64>() / count;
        let scatter = rates.iter().map(|rate| (rate / value - 1.0).powi(2)).sum::<f64>();
        let mc_error = value * (scatter / (count * (count - 1.0))).sqrt();
        Ok((Rate { value, mc_error, events: draws, draws, ..Rate::default() }, events.concat()))
    }

    /// Larger rounds, each sized by the one before, until one is precise to `rtol` or takes `nanos`.
    pub(super) fn refine(
        &mut self,
        mut found: Found,
        rtol: f64,
        nanos: f64,
        control: &Control,
    ) -> Result<Found> {
        let most = (nanos / self.unit_nanos()).min(MOST) as usize;
        for _ in 0..3 {
            if self.count >= most {
                break;
            }
            let needed = 1.6 * self.count as f64 * (found.0.mc_error / found.0.value / rtol).powi(2);
            self.count = (needed as usize).max(2 * self.count).min(most);
            found = self.estimate(control)?;
            if found.0.mc_error <= rtol * found.0.value {
                break;
            }
        }
        Ok(found)
    }
}
