//! Classifiers and their rates.

use std::sync::Arc;

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyType;
use serde::{Deserialize, Serialize};

use super::arrays::{Floats, Held, Output, Vector, vector};
use super::fit::{PyEstimates, Source};
use super::model::PyModelSpec;
use super::run::{Options, run};
use super::storage::{from_bytes, from_json, to_bytes, to_json};
use crate::classify::{self, Class, Evidence, HeldOut, Rate, Reading, Rule, Size, Target, Truth};
use crate::error::{Result, check_level};
use crate::random::Seed;

/// A model, and its estimates if it has free parameters.
#[derive(FromPyObject)]
pub struct Given<'py>(PyRef<'py, PyModelSpec>, Option<PyRef<'py, PyEstimates>>);

impl Given<'_> {
    fn class(&self) -> Result<Class> {
        let model = self.0.model()?;
        let fit = self.1.as_ref().map(|fit| fit.checked(model.parameters.len())).transpose()?;
        Ok(Class::new(model, fit.cloned().map(Arc::new)))
    }
}

/// What cross-validation showed of one class.
#[pyclass(name = "HeldOut", module = "verosim._core", frozen, from_py_object)]
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PyHeldOut(pub Arc<HeldOut>);

#[pymethods]
impl PyHeldOut {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        from_bytes(bytes)
    }

    #[getter]
    fn scores<'py>(&self, py: Python<'py>) -> Vector<'py> {
        vector(py, self.0.scores.clone())
    }

    #[getter]
    fn folds(&self) -> Option<usize> {
        self.0.folds
    }

    /// Those of a mixture of kinds.
    #[staticmethod]
    fn mixed(kinds: Vec<Self>, shares: Vec<f64>) -> Option<Self> {
        let kinds: Vec<&HeldOut> = kinds.iter().map(|kind| &*kind.0).collect();
        HeldOut::mixed(&kinds, &shares).map(|rows| Self(Arc::new(rows)))
    }

    /// The greatest leniency at which the rows alone hold a rate at its target, if they can.
    fn vouched(&self, target: Goal) -> Result<Option<f64>> {
        Ok(checked(target)?.vouched(&self.0))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyType>, (Vec<u8>,))> {
        Ok((this.get_type(), (to_bytes(this.get())?,)))
    }
}

/// Whether the rate is alpha, its greatest value, and the level.
type Goal = (bool, f64, f64);

fn checked((is_good, rate, level): Goal) -> Result<Target> {
    check_level(level).map(|()| Target { is_good, rate, level })
}

/// Those of the good class and of the bad.
type Labelled = [Option<PyHeldOut>; 2];

fn rows_of(class: &Option<PyHeldOut>) -> Option<&HeldOut> {
    class.as_ref().map(|rows| &*rows.0)
}

#[pyclass(name = "Rule", module = "verosim._core", frozen)]
pub struct PyRule(Rule);

#[pymethods]
impl PyRule {
    #[new]
    fn new(good: Given, kinds: Vec<(Given, f64)>, cut: f64, guard: f64) -> Result<Self> {
        let kinds = kinds.iter().map(|(kind, share)| Ok((kind.class()?, *share))).collect::<Result<_>>()?;
        Rule::new(good.class()?, kinds, cut, guard).map(Self)
    }

    fn at(&self, cut: f64) -> Self {
        Self(Rule { cut, ..self.0.clone() })
    }

    fn require_bad(&self, what: &str) -> Result<()> {
        self.0.require_bad(what)
    }

    /// The rule whose guard lets the good class's rows through.
    fn admitting(&self, good: PyHeldOut) -> Self {
        let mut rule = self.0.clone();
        rule.guard.slack = good.0.slack;
        Self(rule)
    }

    fn cross_validate(
        &self,
        py: Python,
        side: usize,
        source: Source,
        options: Options,
    ) -> PyResult<Option<PyHeldOut>> {
        let (given, (_, _, data)) = (source.observations(), source.open()?);
        let found =
            run(py, &options, |control| classify::cross_validate(&self.0, side, &given, &data, control))?;
        Ok(found.map(|rows| PyHeldOut(Arc::new(rows))))
    }

    #[getter]
    fn columns(&self) -> Vec<&String> {
        self.0.columns()
    }

    #[getter]
    fn shares(&self) -> &[f64] {
        self.0.shares()
    }

    /// Each row's "score", "ratio" or "kind".
    fn read<'py>(
        &self,
        py: Python<'py>,
        data: Held,
        shape: Vec<usize>,
        reading: &str,
        options: Options,
    ) -> PyResult<Bound<'py, PyAny>> {
        let reading = match reading {
            "score" => Reading::Score,
            "ratio" => Reading::Ratio,
            "judged" => Reading::Judged,
            _ => Reading::Kind,
        };
        let (data, mut out) = (data.observations(), Output::new(py, &shape)?);
        let values = out.values();
        run(py, &options, |control| self.0.scores(&data, reading, values, control))?;
        Ok(out.finish())
    }

    fn ignoring_gaps(&self) -> Self {
        Self(self.0.ignoring_gaps())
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

    /// `evidence` is the class's rows, the leniency that they vouch for, and its goodness of fit.
    fn tuned_cut(
        &self,
        py: Python,
        target: Goal,
        evidence: (Option<PyHeldOut>, Option<f64>, Option<f64>),
        seed: u64,
        options: Options,
    ) -> PyResult<f64> {
        let (target, (rows, vouched, goodness)) = (checked(target)?, evidence);
        let evidence = Evidence { rows: rows_of(&rows), vouched, goodness };
        run(py, &options, |control| classify::tuned_cut(&self.0, target, evidence, Seed(seed), control))
    }

    fn tail_cut(&self, py: Python, alpha: f64, rows: Option<PyHeldOut>, options: Options) -> PyResult<f64> {
        run(py, &options, |control| classify::tail_cut(&self.0, alpha, rows_of(&rows), control))
    }

    fn least_loss_cut(&self, cost: f64, bad_fraction: f64, rows: Labelled) -> Result<f64> {
        classify::least_loss_cut(&self.0, cost, bad_fraction, rows.each_ref().map(rows_of))
    }

    /// The threshold; the delay and its error; whether the guard raises alarms; and whether the threshold
    /// and the delay are those of the rows.
    fn monitor(
        &self,
        py: Python,
        run_length: f64,
        rows: Labelled,
        seed: u64,
        options: Options,
    ) -> PyResult<(f64, [f64; 2], bool, [bool; 2])> {
        let rows = rows.each_ref().map(rows_of);
        let chart =
            run(py, &options, |control| classify::monitor(&self.0, run_length, rows, Seed(seed), control))?;
        Ok((chart.threshold, chart.delay, chart.is_guarded, chart.is_counted))
    }

    fn roc<'py>(
        &self,
        py: Python<'py>,
        rows: Labelled,
        draws: u64,
        seed: u64,
        options: Options,
    ) -> PyResult<Curve<'py>> {
        let rows = rows.each_ref().map(rows_of);
        let roc = run(py, &options, |control| classify::roc(&self.0, rows, draws, Seed(seed), control))?;
        let curve = [roc.cuts, roc.alpha, roc.beta].map(|values| vector(py, values));
        Ok((curve, roc.auc, roc.is_counted, roc.model_auc, roc.counted_auc))
    }

    /// `shares` are that of the bad rows already known, and the level of the bound.
    fn unexplained(
        &self,
        py: Python,
        data: Held,
        good: Option<PyHeldOut>,
        shares: [f64; 2],
        seed: u64,
        options: Options,
    ) -> PyResult<f64> {
        let (data, good) = (data.observations(), rows_of(&good));
        run(py, &options, |control| classify::unexplained(&self.0, &data, good, shares, Seed(seed), control))
    }
}

/// A chart's sum after each of the `scores`.
#[pyfunction]
pub fn cusum<'py>(py: Python<'py>, scores: Floats, threshold: f64) -> Vector<'py> {
    let mut sums = scores.values().to_vec();
    classify::cusum(&mut sums, threshold);
    vector(py, sums)
}

/// The cuts, alpha and beta; the area; whether each rate is counted; and the area by models and by counts.
type Curve<'py> = ([Vector<'py>; 3], f64, [bool; 2], f64, Option<f64>);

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

    /// The rate of each kind, if it is that of several.
    fn kinds(&self) -> Vec<Self> {
        self.0.kinds.iter().map(|(_, rate)| Self(rate.clone())).collect()
    }

    /// The same rate, answering to the errors among these rows at this cut, or to none.
    fn beside(&self, rows: Option<PyHeldOut>, cut: f64, is_good: bool) -> Self {
        let labelled = rows_of(&rows).and_then(|rows| rows.errors(cut, is_good));
        let apparent = rows_of(&rows).and_then(|rows| rows.apparent_errors(cut, is_good));
        Self(Rate { labelled, apparent, ..self.0.clone() })
    }

    /// If it answers to rows: their errors, those not judged and all; the share of errors with its error;
    /// and whether that contradicts the draws.
    fn count(&self) -> Option<([f64; 3], f64, f64, bool)> {
        let (count, contradicts) = (self.0.labelled?, self.0.contradiction().is_some());
        Some(([count.events, count.unknown, count.rows], count.share(), count.error(), contradicts))
    }

    fn count_interval(&self, level: f64) -> Result<Option<[f64; 2]>> {
        check_level(level)?;
        Ok(self.0.labelled.map(|count| [-1.0, 1.0].map(|side| count.bound((1.0 - level) / 2.0, side))))
    }

    fn interval(&self, level: f64) -> Result<(f64, f64)> {
        check_level(level).map(|()| self.0.interval(level))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyType>, (String,))> {
        Ok((this.get_type(), (to_json(&this.get().0)?,)))
    }
}

/// Alpha and any beta for each rule, from so many draws a class, or to a precision, or else to enough.
#[pyfunction]
pub fn simulate(
    py: Python,
    rules: Vec<PyRef<PyRule>>,
    size: (Option<u64>, Option<f64>),
    truth: Option<Vec<Given>>,
    pessimistic: bool,
    seed: u64,
    options: Options,
) -> PyResult<Vec<(PyRate, Option<PyRate>)>> {
    let classes =
        truth.map(|given| given.iter().map(Given::class).collect::<Result<Vec<_>>>()).transpose()?;
    let truth =
        classes.as_deref().map_or(if pessimistic { Truth::Pessimistic } else { Truth::Own }, Truth::Given);
    let rules: Vec<&Rule> = rules.iter().map(|rule| &rule.0).collect();
    let size = size.0.map(Size::Draws).or(size.1.map(Size::Precision)).unwrap_or(Size::Enough);
    Ok(run(py, &options, |control| classify::simulate(&rules, size, &truth, Seed(seed), control))?
        .into_iter()
        .map(|(alpha, beta)| (PyRate(alpha), beta.map(PyRate)))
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
