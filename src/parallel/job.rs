//! Work that can be sent to another process.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Control;
use crate::error::{Error, Result};

const MAX_TASKS: usize = 256;
/// A job that every task carries whole goes in fewer tasks, if they would take more bytes than this.
const MAX_REPEATED_BYTES: usize = 1 << 28;
const MIN_TASKS: usize = 4;

/// What an executor is sent: an encoded job, and the units of it to run.
pub struct Task {
    pub job: Arc<[u8]>,
    pub units: Range<usize>,
}

/// A computation in numbered units, described by data that can travel.
pub trait Job: Serialize + DeserializeOwned + Sync {
    /// Tells a remote worker which type to decode.
    const NAME: &'static str;
    /// What one unit gives.
    type Output: Serialize + DeserializeOwned + Send;
    /// What a thread keeps between units.
    type Workspace;

    fn units(&self) -> usize;
    /// A rough time for one unit.
    fn unit_nanos(&self) -> f64;
    fn workspace(&self) -> Self::Workspace;
    fn run(&self, workspace: &mut Self::Workspace, unit: usize, control: &Control) -> Result<Self::Output>;

    /// A job of just these units and their data, if the units do not all read the same data.
    fn part(&self, _units: Range<usize>) -> Option<Self> {
        None
    }
}

fn encode<J: Job>(job: &J) -> Result<Arc<[u8]>> {
    postcard::to_stdvec(&(env!("CARGO_PKG_VERSION"), J::NAME, job)).map(Arc::from).map_err(garbled)
}

/// `units` in at most `count` even, consecutive ranges.
fn ranges(units: usize, count: usize) -> impl Iterator<Item = Range<usize>> {
    let count = count.min(units);
    (0..count).map(move |i| units * i / count..units * (i + 1) / count)
}

fn tasks<J: Job>(job: &J) -> Result<Vec<Task>> {
    let parts = ranges(job.units(), MAX_TASKS).map(|units| {
        let part = job.part(units)?;
        Some(encode(&part).map(|job| Task { job, units: 0..part.units() }))
    });
    if let Some(tasks) = parts.collect() {
        return tasks;
    }
    let whole = encode(job)?;
    let count = (MAX_REPEATED_BYTES / whole.len()).clamp(MIN_TASKS, MAX_TASKS);
    Ok(ranges(job.units(), count).map(|units| Task { job: whole.clone(), units }).collect())
}

fn garbled(error: postcard::Error) -> Error {
    Error::Argument(format!("a task for the executor could not be read: {error}"))
}

impl Control<'_> {
    /// Runs all of a job's units, here or on the host's executor, and returns their results in order.
    pub fn run<J: Job>(&self, job: &J) -> Result<Vec<J::Output>> {
        let mut results = Vec::with_capacity(job.units());
        self.run_each(job, |output| results.push(output)).map(|()| results)
    }

    /// Like [`Control::run`], but hands on each result in turn, and holds only a wave of them.
    pub fn run_each<J: Job>(&self, job: &J, mut take: impl FnMut(J::Output)) -> Result<()> {
        const WAVE: usize = 4096;
        let Some(host) = self.host.filter(|host| host.is_remote()) else {
            let units = job.units();
            for first in (0..units).step_by(WAVE) {
                self.within(first, units)
                    .run_range(job, first..units.min(first + WAVE))?
                    .into_iter()
                    .for_each(&mut take);
            }
            return Ok(());
        };
        for part in host.run_remotely(tasks(job)?)? {
            postcard::from_bytes::<Vec<J::Output>>(&part).map_err(garbled)?.into_iter().for_each(&mut take);
        }
        Ok(())
    }

    fn run_range<J: Job>(&self, job: &J, units: Range<usize>) -> Result<Vec<J::Output>> {
        let nanos = job.unit_nanos() * units.len() as f64;
        self.map(
            units.len(),
            nanos,
            || job.workspace(),
            |state, i, control| job.run(state, units.start + i, control),
        )
    }
}

/// A worker's side of [`Control::run`]. Gives `None` if the job is not a `J`.
pub fn run_encoded<J: Job>(
    encoded: &[u8],
    units: Range<usize>,
    control: &Control,
) -> Result<Option<Vec<u8>>> {
    let ((version, name), job) = postcard::take_from_bytes::<(&str, &str)>(encoded).map_err(garbled)?;
    if version != env!("CARGO_PKG_VERSION") {
        let ours = env!("CARGO_PKG_VERSION");
        crate::refuse!(Argument, "the caller has verosim {version} and a worker has {ours}; they must match");
    }
    if name != J::NAME {
        return Ok(None);
    }
    let results = control.run_range(&postcard::from_bytes::<J>(job).map_err(garbled)?, units)?;
    postcard::to_stdvec(&results).map(Some).map_err(garbled)
}
