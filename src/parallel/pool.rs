//! The process's worker threads.

use std::cell::Cell;
use std::sync::atomic::{AtomicPtr, Ordering};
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
pub fn with_workers(workers: usize) -> Option<&'static ThreadPool> {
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
pub fn linger() {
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
