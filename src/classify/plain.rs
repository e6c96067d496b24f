//! Error rates by counting plain draws.

use serde::{Deserialize, Serialize};

use super::Rate;
use super::drawer::{Drawer, unit_rows};
use super::trial::{Events, Found, Trial};
use crate::error::Result;
use crate::parallel::{Control, Job};
use crate::random::Seed;

const MAX_UNITS: u64 = 512;
/// About this many misclassified rows are kept, to carry a fit's uncertainty into the rate.
pub(super) const KEPT: usize = 4096;

/// Counts the errors of several trials, each among the same number of draws.
#[derive(Serialize, Deserialize)]
pub struct Count {
    trials: Vec<(Trial, Seed)>,
    draws: u64,
    nanos: f64,
}

impl Count {
    fn units_each(&self) -> usize {
        self.draws.div_ceil(unit_rows(self.draws, MAX_UNITS)) as usize
    }
}

impl Job for Count {
    const NAME: &'static str = "count";
    type Output = (u64, Events);
    type Workspace = Option<(usize, Drawer)>;

    fn units(&self) -> usize {
        self.trials.len() * self.units_each()
    }

    fn unit_nanos(&self) -> f64 {
        self.nanos * self.draws as f64 / self.units_each() as f64
    }

    fn workspace(&self) -> Self::Workspace {
        None
    }

    fn run(&self, workspace: &mut Self::Workspace, unit: usize, control: &Control) -> Result<Self::Output> {
        let (which, rows) = (unit / self.units_each(), unit_rows(self.draws, MAX_UNITS));
        let ((trial, seed), first) = (&self.trials[which], (unit % self.units_each()) as u64 * rows);
        workspace.take_if(|(known, _)| *known != which);
        let (_, drawer) = workspace.get_or_insert_with(|| (which, Drawer::counting(trial)));
        let room =
            if trial.keeps_events { KEPT.div_ceil(self.units_each()) * (trial.width() + 1) } else { 0 };
        let (mut errors, mut events) = (0, Events::new());
        drawer.each_block(
            trial,
            *seed,
            first..self.draws.min(first + rows),
            control,
            |scores, accepted, block| {
                let found = if trial.is_good { scores.len() - accepted } else { accepted };
                errors += found as u64;
                if found > 0 && events.len() < room {
                    for row in (0..scores.len())
                        .filter(|&row| trial.is_error(scores[row]))
                        .take((room - events.len()) / (trial.width() + 1))
                    {
                        events.extend((0..trial.width()).map(|c| block.values(c)[row]).chain([1.0]));
                    }
                }
            },
        )?;
        Ok((errors, events))
    }
}

/// Each trial's rate among `draws` rows.
pub(super) fn count(trials: Vec<(Trial, Seed)>, draws: u64, control: &Control) -> Result<Vec<Found>> {
    let nanos = trials.iter().map(|(trial, _)| trial.row_nanos()).sum::<f64>() / trials.len().max(1) as f64;
    let job = Count { trials, draws, nanos };
    let found = control.run(&job)?;
    let total = |units: &[(u64, Events)]| {
        (
            Rate::counted(units.iter().map(|unit| unit.0).sum(), draws),
            units.iter().flat_map(|unit| unit.1.iter().copied()).collect(),
        )
    };
    Ok(found.chunks(job.units_each()).map(total).collect())
}
