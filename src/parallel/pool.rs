//! The process's worker threads.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use rayon_core::{ThreadPool, ThreadPoolBuilder, Yield};

struct Pool {
    process: u32,
    threads: ThreadPool,
}

/// The cores that this process may use.
pub fn cores() -> usize {
    thread_local!(static KNOWN: Cell<(u32, usize)> = const { Cell::new((0, 1)) });
    let process = std::process::id();
    if KNOWN.get().0 != process {
        KNOWN.set((process, std::thread::available_parallelism().map_or(1, usize::from)));
    }
    KNOWN.get().1
}

/// A pool of at least `workers` threads, or `None` if the system will not start them.
///
/// A forked child inherits the pool but not its threads, so a pool serves only the process that made
/// it. No lock guards it, since a fork could leave one held for ever.
fn with_workers(workers: usize) -> Option<&'static ThreadPool> {
    static CURRENT: AtomicPtr<Pool> = AtomicPtr::new(std::ptr::null_mut());
    let process = std::process::id();
    // SAFETY: the pointer is null or comes from `Box::leak`, and is never freed.
    let current = unsafe { CURRENT.load(Ordering::Acquire).as_ref() };
    if let Some(pool) = current.filter(|p| p.process == process && p.threads.current_num_threads() >= workers)
    {
        return Some(&pool.threads);
    }
    // Growing by doubling bounds the threads that outgrown pools leave asleep.
    let size = workers.next_power_of_two();
    let threads =
        ThreadPoolBuilder::new().num_threads(size).thread_name(|i| format!("verosim-{i}")).build().ok()?;
    let pool: &'static Pool = Box::leak(Box::new(Pool { process, threads }));
    CURRENT.store(std::ptr::from_ref(pool).cast_mut(), Ordering::Release);
    Some(&pool.threads)
}

/// Keeps this worker awake a little after its task. The next often comes at once, as with the steps of
/// a fit, and to wake a thread takes longer than many a task.
fn linger() {
    thread_local!(static IS_LINGERING: Cell<bool> = const { Cell::new(false) });
    if IS_LINGERING.get() {
        return;
    }
    rayon_core::spawn(|| {
        if IS_LINGERING.replace(true) {
            return;
        }
        let mut since = Instant::now();
        while since.elapsed() < Duration::from_micros(200) {
            match rayon_core::yield_now() {
                Some(Yield::Executed) => since = Instant::now(),
                _ => std::thread::yield_now(),
            }
        }
        IS_LINGERING.set(false);
    });
}

type Task<'a> = &'a (dyn Fn(usize) + Sync);

/// Lends a task to workers, for as long as its owner allows.
struct Loan {
    /// A worker holds a read lock while it runs the task.
    task: RwLock<Option<Task<'static>>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    owner: std::thread::Thread,
}

/// Ends a loan, also when its owner unwinds.
struct Recall<'a>(&'a Loan);

impl Drop for Recall<'_> {
    fn drop(&mut self) {
        *self.0.task.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// Runs `own` here, while up to `workers` threads run `help`. Then it waits for those that have begun,
/// and calls `waiting` now and then. One that is slow to wake, or busy with another call, is not awaited.
pub fn with_help(workers: usize, help: Task, own: impl FnOnce(), waiting: impl Fn()) {
    let Some(pool) = (workers > 0).then(|| with_workers(workers)).flatten() else { return own() };
    // SAFETY: a worker uses the task only under the read lock, and `Recall` takes it back under the write
    // lock before this function returns or unwinds.
    let task = RwLock::new(Some(unsafe { std::mem::transmute::<Task, Task<'static>>(help) }));
    let loan = Arc::new(Loan { task, panic: Mutex::new(None), owner: std::thread::current() });
    let recall = Recall(&loan);
    for (worker, loan) in std::iter::repeat_n(loan.clone(), workers).enumerate() {
        pool.spawn(move || {
            if let Ok(task) = loan.task.try_read()
                && let Some(task) = *task
                && let Err(panic) = catch_unwind(AssertUnwindSafe(|| task(worker)))
            {
                *loan.panic.lock().expect("no holder panics") = Some(panic);
            }
            loan.owner.unpark();
            linger();
        });
    }
    own();
    // Spin first: falling asleep and waking would cost more than a short job's last unit.
    let began = Instant::now();
    while loan.task.try_write().map(|mut task| *task = None).is_err() {
        if began.elapsed() < Duration::from_micros(100) {
            std::hint::spin_loop();
        } else {
            std::thread::park_timeout(Duration::from_millis(20));
            waiting();
        }
    }
    drop(recall);
    if let Some(panic) = loan.panic.lock().expect("no holder panics").take() {
        resume_unwind(panic);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;

    #[test]
    fn a_workers_panic_reaches_the_caller() {
        let has_begun = AtomicBool::new(false);
        let help = |_| {
            has_begun.store(true, Ordering::Relaxed);
            panic!("expected");
        };
        let own = || {
            while !has_begun.load(Ordering::Relaxed) {
                std::thread::yield_now();
            }
        };
        assert!(catch_unwind(AssertUnwindSafe(|| with_help(1, &help, own, || ()))).is_err());
    }
}
