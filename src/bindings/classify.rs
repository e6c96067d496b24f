//! Classifiers and their rates.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::arrays::{Held, Output, Vector, vector};
use super::fit::PyEstimates;
use super::law::PyLaw;
use super::run::{Options, run};
use super::storage::{from_json, to_json};
use crate::classify::{self, Class, Rate, Rule, Size, Truth};
use crate::error::{Result, check_level};
use crate::fit::Estimates;
use crate::random::Seed;

/// A law, and its estimates if it has free parameters.
#[derive(FromPyObject)]
pub struct Given<'py>(PyRef<'py, PyLaw>, Option<PyRef<'py, PyEstimates>>);

impl Given<'_> {
    fn class(&self) -> Result<Class> {
        let model = self.0.model()?;
        let usable = |fit: &PyRef<PyEstimates>| {
            Ok(Estimates {
                values: model.usable(&fit.0.values),
                ..fit.checked(model.parameters.len())?.clone()
            })
        };
        Ok(Class { fit: self.1.as_ref().map(usable).transpose()?, model, is_exact: false })
    }
}

#[pyclass(name = "Rule", module = "verosim._core", frozen)]
pub struct PyRule(Rule);

#[pymethods]
impl PyRule {
    #[new]
    fn new(good: Given, bad: Given, cut: f64, guard: f64) -> Result<Self> {
        let rule = Rule { classes: [good.class()?, bad.class()?], cut, guard };
        rule.check().map(|()| Self(rule))
    }

    #[getter]
    fn columns(&self) -> Vec<&String> {
        self.0.columns()
    }

    fn log_ratio<'py>(
        &self,
        py: Python<'py>,
        data: Held,
        shape: Vec<usize>,
        options: Options,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (data, mut out) = (data.observations(), Output::new(py, &shape)?);
        let ratios = out.values();
        run(py, &options, |control| self.0.scores(&data, false, ratios, control))?;
        Ok(out.finish())
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        data: Held,
        options: Options,
    ) -> PyResult<Bound<'py, PyArray1<bool>>> {
        let data = data.observations();
        let mut accepted = vec![false; data.len()];
        run(py, &options, |control| self.0.predict(&data, &mut accepted, control))?;
        Ok(PyArray1::from_vec(py, accepted))
    }

    fn tuned_cut(
        &self,
        py: Python,
        is_alpha: bool,
        target: f64,
        level: f64,
        seed: u64,
        options: Options,
    ) -> PyResult<f64> {
        check_level(level)?;
        run(py, &options, |control| {
            classify::tuned_cut(&self.0, is_alpha, target, level, Seed(seed), control)
        })
    }

    /// Gives the cuts, alpha, beta and the area under the curve.
    fn roc<'py>(
        &self,
        py: Python<'py>,
        draws: u64,
        seed: u64,
        options: Options,
    ) -> PyResult<(Vector<'py>, Vector<'py>, Vector<'py>, f64)> {
        let roc = run(py, &options, |control| classify::roc(&self.0, draws, Seed(seed), control))?;
        Ok((vector(py, roc.cuts), vector(py, roc.alpha), vector(py, roc.beta), roc.auc))
    }
}

#[pyclass(name = "Rate", module = "verosim._core", frozen)]
pub struct PyRate(Rate);

#[pymethods]
impl PyRate {
    #[new]
    fn new(json: &str) -> PyResult<Self> {
        from_json(json).map(Self)
    }

    #[staticmethod]
    fn counted(events: u64, draws: u64) -> Self {
        Self(Rate::counted(events, draws))
    }

    /// The value, its two errors, the events, the draws, whether it falls short, and the training rows.
    fn figures(&self) -> (f64, f64, f64, u64, u64, bool, f64) {
        let rate = &self.0;
        (
            rate.value,
            rate.mc_error,
            rate.param_error(),
            rate.events,
            rate.draws,
            rate.falls_short,
            rate.training,
        )
    }

    fn interval(&self, level: f64) -> Result<(f64, f64)> {
        check_level(level).map(|()| self.0.interval(level))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyType>, (String,))> {
        Ok((this.get_type(), (to_json(&this.get().0)?,)))
    }
}

/// Alpha and then beta for each rule, from `draws` rows a class or else to a precision of `rtol`.
#[pyfunction]
pub fn simulate(
    py: Python,
    rules: Vec<PyRef<PyRule>>,
    size: (Option<u64>, f64),
    truth: Option<(Given, Given)>,
    pessimistic: bool,
    seed: u64,
    options: Options,
) -> PyResult<Vec<PyRate>> {
    let classes = truth.map(|(good, bad)| Ok::<_, PyErr>([good.class()?, bad.class()?])).transpose()?;
    let truth =
        classes.as_ref().map_or(if pessimistic { Truth::Pessimistic } else { Truth::Own }, Truth::Given);
    let (rules, size): (Vec<&Rule>, _) =
        (rules.iter().map(|rule| &rule.0).collect(), size.0.map_or(Size::Precision(size.1), Size::Draws));
    Ok(run(py, &options, |control| classify::simulate(&rules, size, &truth, Seed(seed), control))?
        .into_iter()
        .map(PyRate)
        .collect())
}

/// Gives the purity and its bound; the bad fraction, its error and its quantiles; and whether the
/// rejected share contradicts alpha.
#[pyfunction]
pub fn purity<'py>(
    py: Python<'py>,
    rates: [PyRef<PyRate>; 3],
    level: f64,
    seed: u64,
) -> Result<(f64, f64, f64, f64, Vector<'py>, bool)> {
    check_level(level)?;
    let found = classify::purity(&rates[0].0, &rates[1].0, &rates[2].0, level, Seed(seed))?;
    Ok((
        found.value,
        found.lower,
        found.bad_fraction,
        found.bad_fraction_error,
        vector(py, found.bad_fraction_quantiles),
        found.contradicts_alpha,
    ))
}
