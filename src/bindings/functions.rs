//! Minimisation and fits of Python functions.

use numpy::PyArray1;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use super::arrays::{Vector, vector};
use super::fit::{PyEstimates, method};
use super::profile::{Answer, Question};
use crate::error::{Error, Result};
use crate::inference::{Blackbox, Profiler};
use crate::model::Parameter;
use crate::optimize::{Bounds, Method, search};
use crate::parallel::Control;

type Objective<'a> = &'a mut dyn FnMut(&[f64]) -> Result<f64>;

/// Lends `work` a Python function as a plain one. Whatever that raises is raised again, unchanged.
fn calling<'py, T>(
    mut call: impl FnMut(&[f64]) -> PyResult<Bound<'py, PyAny>>,
    work: impl FnOnce(Objective) -> Result<T>,
) -> PyResult<T> {
    let mut raised = None;
    let result = work(&mut |x| {
        let number = call(x).and_then(|value| {
            // A function written in C runs no Python code, which would hear Ctrl-C.
            value.py().check_signals()?;
            let only_item = |_| value.call_method0("item").and_then(|item| item.extract());
            value.extract().or_else(only_item).map_err(|_| {
                PyTypeError::new_err(format!(
                    "the function returned {value:?}; it must return one real number"
                ))
            })
        });
        number.map_err(|error| {
            raised = Some(error);
            Error::Stopped
        })
    });
    raised.map_or_else(|| Ok(result?), Err)
}

/// Gives the best point and value, the evaluations, the reason for a failure, and the trace: each
/// point followed by its value.
#[pyfunction]
pub fn minimize<'py>(
    f: &Bound<'py, PyAny>,
    start: Vec<f64>,
    name: &str,
    bounds: Vec<(f64, f64)>,
    traces: bool,
) -> PyResult<(Vector<'py>, f64, usize, Option<&'static str>, Vector<'py>)> {
    let (py, mut trace) = (f.py(), Vec::new());
    let bounds: Vec<_> = bounds.into_iter().map(|(lower, upper)| Bounds::new(lower, upper)).collect();
    let found = calling(
        |x| f.call1((PyArray1::from_slice(py, x),)),
        |f| {
            let mut traced = |x: &[f64]| {
                f(x).inspect(|&value| trace.extend(x.iter().copied().chain([value]).filter(|_| traces)))
            };
            search(&mut traced, method(name).unwrap_or(Method::NelderMead), &start, &bounds, None)
        },
    )?;
    Ok((vector(py, found.x), found.value, found.evaluations, found.failure, vector(py, trace)))
}

/// A `verosim._fits._functions.Function`: -log L, and the name and the bounds of each parameter.
#[derive(FromPyObject)]
pub struct Function<'py>(Bound<'py, PyAny>, Vec<(Bound<'py, PyString>, f64, f64)>);

impl Function<'_> {
    fn with<T>(
        &self,
        start: Vec<f64>,
        work: impl FnOnce(&mut Blackbox, &[Parameter]) -> Result<T>,
    ) -> PyResult<T> {
        let describe = |(name, lower, upper): &(Bound<PyString>, f64, f64)| {
            Parameter::plain(name.to_string(), *lower, *upper)
        };
        let parameters: Vec<_> = self.1.iter().map(describe).collect();
        let call = |x: &[f64]| {
            let keywords = PyDict::new(self.0.py());
            self.1.iter().zip(x).try_for_each(|((name, ..), x)| keywords.set_item(name, x))?;
            self.0.call((), Some(&keywords))
        };
        calling(call, |nll| work(&mut Blackbox::new(nll, &parameters, start), &parameters))
    }

    pub fn profile<T>(
        &self,
        estimates: &PyEstimates,
        work: impl FnOnce(&mut Profiler) -> Result<T>,
    ) -> PyResult<T> {
        let estimates = estimates.checked(self.1.len())?;
        self.with(estimates.values.clone(), |fit, parameters| {
            work(&mut Profiler { parameters, estimates, fit })
        })
    }
}

#[pyfunction]
pub fn mle(function: Function, start: Vec<f64>, name: &str, size: f64) -> PyResult<PyEstimates> {
    function.with(start, |blackbox, _| blackbox.fit(method(name), size).map(PyEstimates))
}

#[pyfunction]
pub fn mle_profile(function: Function, estimates: &PyEstimates, question: Question) -> PyResult<Answer> {
    function.profile(estimates, |profiler| question.put(profiler, &|_, _| None, &Control::serial()))
}
