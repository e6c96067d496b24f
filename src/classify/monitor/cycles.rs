//! Run lengths at every threshold, from one simulation.
//!
//! A CUSUM starts afresh whenever it falls to 0, so a run is a string of independent *cycles*, and its mean
//! length is that of a cycle over the chance that a cycle ends in an alarm (Page 1954). A good process
//! seldom does that. So the chance comes from the cycles of a bad one, each alarm weighted by its likelihood
//! ratio (Siegmund 1976), and a long run length costs little more than a short one.

use serde::{Deserialize, Serialize};

use super::process::Process;
use crate::error::Result;
use crate::parallel::{Control, Job};
use crate::random::Seed;

/// The thresholds, which are evenly spaced from 0.
pub(super) const LEVELS: usize = 2048;
pub(super) const UNITS: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct Cycles {
    pub(super) good: Process,
    /// The good process with each increment `z` made `exp(tilt z)` times as likely. Where the increments
    /// are the true log ratio and the tilt is 1, that is the bad process.
    pub(super) tilted: Process,
    pub(super) tilt: f64,
    pub(super) spacing: f64,
    /// Of each process in a unit, which then finishes its cycle.
    pub(super) rows: u64,
    pub(super) seed: Seed,
}

/// For each threshold, the means over some cycles.
struct Means {
    rows: Vec<f64>,
    alarms: Vec<f64>,
    /// The alarms, each weighted by `exp(-tilt S)` for the sum `S` that raised it.
    weighted: Vec<f64>,
}

/// For each threshold: the false alarms in a row of the good process, and the run length of the tilted one.
#[derive(Serialize, Deserialize)]
pub struct Curves {
    pub(super) false_alarms: Vec<f64>,
    pub(super) delays: Vec<f64>,
}

impl Cycles {
    fn walk<const IS_WEIGHTED: bool>(
        &self,
        process: &Process,
        seed: Seed,
        control: &Control,
    ) -> Result<Means> {
        // Each is by the number of thresholds that the cycle has passed.
        let [mut rows, mut ends, mut weights] = [(); 3].map(|()| vec![0.0; LEVELS + 1]);
        let (mut run, mut taken, per_level) = (process.start(seed), 0, self.spacing.recip());
        while taken < self.rows {
            let (mut sum, mut passed) = (0.0, 0);
            loop {
                sum += run.next(control)?;
                rows[passed] += 1.0;
                taken += 1;
                if taken % (1 << 18) == 0 {
                    control.check()?;
                }
                if sum <= 0.0 {
                    break;
                }
                let reached = ((sum * per_level) as usize).min(LEVELS - 1) + 1;
                if IS_WEIGHTED && reached > passed {
                    let weight = pxfm::f_exp(-self.tilt * sum);
                    weights[reached] += weight;
                    weights[passed] -= weight;
                }
                passed = passed.max(reached);
                if passed == LEVELS {
                    break;
                }
            }
            ends[passed] += 1.0;
        }
        let cycles = ends.iter().sum::<f64>();
        let cumulate = |sum: &mut f64, own: &f64| {
            *sum += own;
            Some(sum.max(0.0) / cycles)
        };
        // From the top down, so that the small weights there keep their digits.
        let beyond = |counts: &[f64]| {
            let mut sums: Vec<f64> = counts[1..].iter().rev().scan(0.0, cumulate).collect();
            sums.reverse();
            sums
        };
        let rows = rows[..LEVELS].iter().scan(0.0, cumulate).collect();
        Ok(Means { rows, alarms: beyond(&ends), weighted: beyond(&weights) })
    }

    pub(super) fn row_nanos(&self) -> f64 {
        self.good.row_nanos() + self.tilted.row_nanos() + 20.0
    }
}

impl Job for Cycles {
    const NAME: &'static str = "cycles";
    type Output = Curves;
    type Workspace = ();

    fn units(&self) -> usize {
        UNITS
    }

    fn unit_nanos(&self) -> f64 {
        self.row_nanos() * self.rows as f64
    }

    fn workspace(&self) {}

    fn run(&self, (): &mut (), unit: usize, control: &Control) -> Result<Curves> {
        let seed = self.seed.nth(unit as u64);
        let good = self.walk::<false>(&self.good, seed.child("good"), control)?;
        let tilted = self.walk::<true>(&self.tilted, seed.child("tilted"), control)?;
        let ratios = |over: &[f64], under: &[f64]| over.iter().zip(under).map(|(a, b)| a / b).collect();
        Ok(Curves {
            false_alarms: ratios(&tilted.weighted, &good.rows),
            delays: ratios(&tilted.rows, &tilted.alarms),
        })
    }
}
