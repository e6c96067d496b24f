//! One call's threads, and its link to whoever may stop it.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::pool;
use crate::error::{Error, Result};

const POLL_EVERY: Duration = Duration::from_millis(50);

/// The caller's side of a long call. Only the calling thread uses it.
pub trait Host {
    /// Hears the progress, as units done and in all, and may stop the call with an error.
    fn poll(&self, done: usize, total: usize) -> Result<()>;

    /// Whether jobs go to [`Host::run_remotely`].
    fn is_remote(&self) -> bool;

    /// Runs tasks elsewhere, and returns their encoded results in order.
    fn run_remotely(&self, tasks: Vec<super::Task>) -> Result<Vec<Vec<u8>>>;
}

/// What the threads of one [`Control::map`] share.
#[derive(Default)]
struct Team {
    done: AtomicUsize,
    total: usize,
    stop: AtomicBool,
}

/// The next unit of a stretch, and its end, on a cache line of their own.
#[repr(align(64))]
struct Stretch(AtomicUsize, usize);

/// Passed down through every long computation.
#[derive(Default)]
pub struct Control<'a> {
    /// `None` stands for the cores that the process may use.
    threads: Option<usize>,
    pub(super) host: Option<&'a dyn Host>,
    team: Option<&'a Team>,
    /// The control of the enclosing `map`, on the thread that called it.
    outer: Option<&'a Control<'a>>,
    /// The units done before this part of a job, and those of the whole.
    part: Option<(usize, usize)>,
    polled: Cell<Option<Instant>>,
}

impl<'a> Control<'a> {
    pub fn new(threads: Option<usize>, host: Option<&'a dyn Host>) -> Self {
        Self { threads, host, ..Self::default() }
    }

    /// One thread, and nobody to stop it.
    pub fn serial() -> Self {
        Self::new(Some(1), None)
    }

    /// The same, but keeping jobs in this process: for those too short to be worth sending.
    pub fn local(&self) -> Control<'_> {
        Control { threads: self.threads, outer: Some(self), ..Control::default() }
    }

    /// The same, for the part of a job of `total` units that begins at unit `first`.
    pub(super) fn within(&self, first: usize, total: usize) -> Control<'_> {
        Control { part: Some((first, total)), ..self.local() }
    }

    /// Fails once the call has been stopped. It costs a clock reading; call it every few
    /// milliseconds of work or more often.
    pub fn check(&self) -> Result<()> {
        self.report(0, 0)
    }

    fn report(&self, mut done: usize, mut total: usize) -> Result<()> {
        if let Some(team) = self.team {
            if team.stop.load(Ordering::Relaxed) {
                return Err(Error::Stopped);
            }
            (done, total) = (team.done.load(Ordering::Relaxed), team.total);
        }
        if let Some((first, whole)) = self.part {
            (done, total) = (first + done, whole);
        }
        if let Some(outer) = self.outer {
            return outer.report(done, total);
        }
        let Some(host) = self.host else { return Ok(()) };
        let now = Instant::now();
        match self.polled.get() {
            Some(last) if now - last < POLL_EVERY => Ok(()),
            last => {
                self.polled.set(Some(now));
                last.map_or(Ok(()), |_| host.poll(done, total))
            }
        }
    }

    /// The result of long `work` that cannot check for itself. It runs on a thread of its own, which is left
    /// to finish unheeded if the call is stopped.
    pub fn wait_for<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let (sender, receiver) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || drop(sender.send(work())));
        thread.map_err(|error| Error::Limit(format!("a thread could not be started: {error}")))?;
        loop {
            match receiver.recv_timeout(POLL_EVERY / 2) {
                Err(RecvTimeoutError::Timeout) => self.check()?,
                done => return Ok(done.expect("the work does not panic")),
            }
        }
    }

    /// The threads worth using for work that would take one thread about `nanos` nanoseconds.
    pub fn threads_for(&self, units: usize, nanos: f64) -> usize {
        // Waking a thread takes tens of microseconds, though in a run of calls it is awake.
        let worthwhile = units.min((nanos / 20_000.0) as usize);
        if worthwhile < 2 { 1 } else { self.threads.unwrap_or_else(pool::cores).min(worthwhile) }
    }

    /// Runs `work` on units `0..units` and returns the results in order, or the first unit's error.
    ///
    /// `nanos` is a rough time for the whole on one thread. Each thread makes its own state with `init`.
    /// The control that `work` gets is single-threaded.
    pub fn map<W, T: Send>(
        &self,
        units: usize,
        nanos: f64,
        init: impl Fn() -> W + Sync,
        work: impl Fn(&mut W, usize, &Control) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (team, threads) = (Team { total: units, ..Team::default() }, self.threads_for(units, nanos));
        // Each thread begins on a stretch of its own, which keeps its reading sequential and its cache
        // warm from call to call, and then helps with the others.
        let stretches: Vec<_> = (0..threads)
            .map(|t| Stretch(AtomicUsize::new(units * t / threads), units * (t + 1) / threads))
            .collect();
        let (results, first_failure) = (Mutex::new(Vec::with_capacity(units)), AtomicUsize::new(units));
        self.spread(&team, threads, &|thread, outer| {
            let control = Control { threads: Some(1), team: Some(&team), outer, ..Control::default() };
            let (mut state, mut mine, mut unchecked) = (None, Vec::new(), 0);
            for Stretch(next, end) in stretches[thread..].iter().chain(&stretches[..thread]) {
                // Earlier units run on after a refusal, so the one reported is always the first.
                let is_wanted = |&unit: &usize| {
                    unit < first_failure.load(Ordering::Relaxed).min(*end)
                        && !team.stop.load(Ordering::Relaxed)
                };
                for unit in
                    std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(is_wanted)
                {
                    let mut result = work(state.get_or_insert_with(&init), unit, &control);
                    unchecked += 1;
                    if unchecked as f64 * nanos > 50_000.0 * units as f64 {
                        team.done.fetch_add(std::mem::take(&mut unchecked), Ordering::Relaxed);
                        result = result.and_then(|value| control.check().map(|()| value));
                    }
                    if let Err(error) = &result {
                        first_failure.fetch_min(unit, Ordering::Relaxed);
                        team.stop.fetch_or(*error == Error::Stopped, Ordering::Relaxed);
                    }
                    mine.push((unit, result));
                }
            }
            results.lock().expect("no holder panics").append(&mut mine);
        });
        if team.stop.into_inner() {
            return Err(Error::Stopped);
        }
        let mut results = results.into_inner().expect("no holder panics");
        results.sort_by_key(|(unit, _)| *unit);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Like [`Control::map`], with each unit owning one of `parts`, such as a slice of the output.
    pub fn map_parts<P: Send, W, T: Send>(
        &self,
        parts: impl Iterator<Item = P>,
        nanos: f64,
        init: impl Fn() -> W + Sync,
        work: impl Fn(&mut W, usize, P, &Control) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let parts: Vec<_> = parts.map(|part| Mutex::new(Some(part))).collect();
        self.map(parts.len(), nanos, init, |state, unit, control| {
            let part = parts[unit].lock().expect("no holder panics").take();
            work(state, unit, part.expect("each unit runs once"), control)
        })
    }

    /// Joins a cheap `summary` of each part of `values`, in order.
    pub fn summarise<T: Send>(
        &self,
        values: &[f64],
        summary: impl Fn(&[f64]) -> T + Sync,
        join: impl Fn(T, T) -> T,
    ) -> Result<T> {
        const PART: usize = 1 << 14;
        if values.len() <= PART {
            return Ok(summary(values));
        }
        let nanos = 0.3 * values.len() as f64;
        let each = self.map_parts(values.chunks(PART), nanos, || (), |(), _, part, _| Ok(summary(part)))?;
        Ok(each.into_iter().reduce(join).expect("there are several parts"))
    }

    /// Runs `body` on this thread and up to `threads - 1` others.
    fn spread(&self, team: &Team, threads: usize, body: &(dyn Fn(usize, Option<&Control>) + Sync)) {
        let waiting = || {
            if !team.stop.load(Ordering::Relaxed) {
                let heard = self.report(team.done.load(Ordering::Relaxed), team.total);
                team.stop.fetch_or(heard.is_err(), Ordering::Relaxed);
            }
        };
        pool::with_help(threads - 1, &|worker| body(1 + worker, None), || body(0, Some(self)), waiting);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order() {
        let squares = Control::new(Some(3), None).map(1000, 1e9, || (), |(), i, _| Ok(i * i));
        assert_eq!(squares.unwrap(), (0..1000).map(|i| i * i).collect::<Vec<_>>());
    }

    #[test]
    fn the_first_refusal_is_reported() {
        let fail =
            |_: &mut (), i, _: &Control| if i < 500 { Ok(()) } else { Err(Error::Data(format!("{i}"))) };
        assert_eq!(Control::new(Some(4), None).map(1000, 1e9, || (), fail), Err(Error::Data("500".into())));
    }
}
