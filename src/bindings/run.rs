//! Long calls: they release the GIL, hear Ctrl-C, show progress and reach executors.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes};

use crate::classify::{Count, Cycles, Importance, Replicates, Tally};
use crate::error::{Error, Result};
use crate::parallel::{Control, Host, Task, run_encoded};
use crate::simulate::{Many, Toys};

const MAX_THREADS: i64 = 1024;

/// A call's `(threads, executor, progress)`.
#[derive(Default)]
pub struct Options {
    threads: Option<usize>,
    executor: Option<Py<PyAny>>,
    progress: Option<Py<PyAny>>,
}

impl Options {
    pub fn with_threads(threads: Option<&Bound<PyAny>>) -> PyResult<Self> {
        let Some(given) = threads else { return Ok(Self::default()) };
        match given.extract::<i64>() {
            Ok(n @ 1..=MAX_THREADS) if !given.is_instance_of::<PyBool>() => {
                Ok(Self { threads: Some(n as usize), ..Self::default() })
            }
            _ => Err(PyValueError::new_err(format!(
                "threads is {given:?}; it must be a whole number from 1 to {MAX_THREADS}, or None"
            ))),
        }
    }
}

impl FromPyObject<'_, '_> for Options {
    type Error = PyErr;

    fn extract(given: Borrowed<PyAny>) -> PyResult<Self> {
        let (threads, executor, progress): (Option<Bound<PyAny>>, Option<Py<PyAny>>, _) = given.extract()?;
        if let Some(executor) = &executor {
            given.py().import("verosim._base._run")?.call_method1("check_executor", (executor,))?;
        }
        Ok(Self { executor, progress, ..Self::with_threads(threads.as_ref())? })
    }
}

struct Caller<'a> {
    options: &'a Options,
    /// A `verosim._base._run.Monitor`, made only once a call has lasted.
    monitor: OnceCell<Py<PyAny>>,
    raised: RefCell<Option<PyErr>>,
}

impl Caller<'_> {
    fn with_monitor<T>(&self, call: impl FnOnce(&Bound<PyAny>) -> PyResult<T>) -> Result<T> {
        Python::attach(|py| {
            py.check_signals()?;
            let monitor = match self.monitor.get() {
                Some(monitor) => monitor,
                None => {
                    let made = py
                        .import("verosim._base._run")?
                        .call_method1("Monitor", (&self.options.progress,))?;
                    self.monitor.get_or_init(|| made.unbind())
                }
            };
            call(monitor.bind(py))
        })
        .map_err(|error| {
            self.raised.borrow_mut().get_or_insert(error);
            Error::Stopped
        })
    }
}

impl Host for Caller<'_> {
    fn poll(&self, done: usize, total: usize) -> Result<()> {
        // A signal is heard only once, and a search may have taken that for the failure of one start.
        if self.raised.borrow().is_some() {
            return Err(Error::Stopped);
        }
        self.with_monitor(|monitor| monitor.call_method1("update", (done, total)).map(drop))
    }

    fn is_remote(&self) -> bool {
        self.options.executor.is_some()
    }

    fn run_remotely(&self, tasks: Vec<Task>) -> Result<Vec<Vec<u8>>> {
        self.with_monitor(|monitor| {
            let mut sent = Vec::with_capacity(tasks.len());
            for sharing in tasks.chunk_by(|a, b| Arc::ptr_eq(&a.job, &b.job)) {
                let job = PyBytes::new(monitor.py(), &sharing[0].job);
                sent.extend(sharing.iter().map(|task| (job.clone(), task.units.start, task.units.end)));
            }
            drop(tasks);
            monitor.call_method1("scatter", (&self.options.executor, sent, self.options.threads))?.extract()
        })
    }
}

/// Runs `work` without the GIL.
pub fn run<T: Send>(
    py: Python,
    options: &Options,
    work: impl FnOnce(&Control) -> Result<T> + Send,
) -> PyResult<T> {
    let (result, monitor, raised) = py.detach(|| {
        let caller = Caller { options, monitor: OnceCell::new(), raised: RefCell::new(None) };
        let result = work(&Control::new(options.threads, Some(&caller)));
        (result, caller.monitor.into_inner(), caller.raised.into_inner())
    });
    if let Some(monitor) = monitor {
        monitor.call_method1(py, "close", (result.is_ok(),))?;
    }
    raised.map_or_else(|| Ok(result?), Err)
}

/// What an executor's worker calls: units `start..stop` of an encoded job.
#[pyfunction]
pub fn run_units<'py>(
    py: Python<'py>,
    job: &[u8],
    start: usize,
    stop: usize,
    options: Options,
) -> PyResult<Bound<'py, PyBytes>> {
    let runners = [
        run_encoded::<Count>,
        run_encoded::<Cycles>,
        run_encoded::<Importance>,
        run_encoded::<Many>,
        run_encoded::<Replicates>,
        run_encoded::<Tally>,
        run_encoded::<Toys>,
        super::regression::run_job,
    ];
    let results = run(py, &options, |control| {
        let found = runners.iter().find_map(|runner| runner(job, start..stop, control).transpose());
        found.unwrap_or_else(|| Err(Error::Argument("the task is of no known kind".into())))
    })?;
    Ok(PyBytes::new(py, &results))
}
