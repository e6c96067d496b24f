//! Fits of models, and what is computed from their data afterwards.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyType};

use super::arrays::{Floats, Held, Output, matrix};
use super::definition::{Defined, Given, PyDefinition};
use super::model::PyModelSpec;
use super::profile::{Answer, Question};
use super::run::{Options, run};
use super::storage::{from_json, to_json};
use crate::data::Dataset;
use crate::error::Result;
use crate::fit::{Diagnostics, Estimates, Request};
use crate::inference::{self, FittedModel};
use crate::model::{Measured, Model};
use crate::optimize::Method;
use crate::parallel::Control;
use crate::refuse;

/// An interval's ends, and the name of its method.
type NamedInterval = ([f64; 2], &'static str);

#[pyclass(name = "Estimates", module = "verosim._core", frozen)]
pub struct PyEstimates(pub Estimates);

type Figures<'py> = (Bound<'py, PyDict>, Bound<'py, PyDict>, Vec<Bound<'py, PyAny>>, f64, f64);

#[pymethods]
impl PyEstimates {
    #[new]
    fn new(json: &str) -> PyResult<Self> {
        from_json(json).map(Self)
    }

    /// The values and the errors by name, the names on a bound, the log-likelihood and the size.
    fn figures<'py>(&self, py: Python<'py>, names: Vec<Bound<'py, PyAny>>) -> PyResult<Figures<'py>> {
        let (estimates, values, errors) = (self.checked(names.len())?, PyDict::new(py), PyDict::new(py));
        for (i, name) in names.iter().enumerate() {
            values.set_item(name, estimates.values[i])?;
            errors.set_item(name, estimates.error(i))?;
        }
        let at_bound =
            names.into_iter().zip(&estimates.at_bound).filter_map(|(name, &is)| is.then_some(name)).collect();
        Ok((values, errors, at_bound, estimates.loglik, estimates.size))
    }

    /// NaN in the rows of parameters on a bound.
    fn covariance<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let count = self.0.values.len();
        let mut covariance = self.checked(count)?.uncertainty.covariance()?;
        for i in (0..count).filter(|&i| self.0.at_bound[i]) {
            (0..count).for_each(|j| covariance.set_both(i, j, f64::NAN));
        }
        matrix(py, &covariance)
    }

    fn root<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let uncertainty = &self.checked(self.0.values.len())?.uncertainty;
        let is_wanted = uncertainty.has_root() && !self.0.at_bound.contains(&true);
        is_wanted.then(|| matrix(py, &uncertainty.root()?)).transpose()
    }

    /// The error of a figure with this gradient.
    fn error_along(&self, gradient: Vec<f64>) -> Result<f64> {
        Ok(inference::error_along(self.checked(gradient.len())?, &gradient))
    }

    /// The values and the log-likelihood of each other maximum.
    fn others(&self) -> Vec<(Vec<f64>, f64)> {
        self.0.others.iter().map(|other| (other.values.clone(), other.loglik)).collect()
    }

    #[getter]
    fn search(&self) -> Option<Search> {
        self.0.diagnostics.map(search)
    }

    #[getter]
    fn is_sandwich(&self) -> bool {
        !self.0.inflation.is_empty()
    }

    /// The ends and the method for each of `params` that belongs to a normal which cannot be profiled.
    fn moment_intervals(
        &self,
        spec: &PyModelSpec,
        params: Vec<usize>,
        tails: [f64; 2],
    ) -> Result<Vec<Option<NamedInterval>>> {
        let model = spec.model()?;
        Ok(crate::fit::moment_intervals(&model, self.checked(model.parameters.len())?, &params, tails))
    }

    #[getter]
    fn shrinkages(&self) -> Vec<f64> {
        self.0.uncertainty.shrinkages()
    }

    #[getter]
    fn at_limit(&self) -> Vec<String> {
        self.0.at_limit.clone()
    }

    /// Each sandwich variance over the Hessian's.
    #[getter]
    fn inflation(&self) -> Vec<f64> {
        self.0.inflation.clone()
    }

    fn json(&self) -> PyResult<String> {
        to_json(&self.0)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyType>, (String,))> {
        Ok((this.get_type(), (this.get().json()?,)))
    }
}

impl PyEstimates {
    pub fn checked(&self, count: usize) -> Result<&Estimates> {
        if !self.0.is_for(count) {
            refuse!(Argument, "the estimates do not belong to the model's {count} parameters");
        }
        Ok(&self.0)
    }
}

/// A `verosim._fits._diagnostics.Search`.
pub type Search = (&'static str, u64, u64, f64);

pub fn search(Diagnostics { method, starts, evaluations, distance }: Diagnostics) -> Search {
    (method.name(), starts, evaluations, distance)
}

pub fn method(name: &str) -> Option<Method> {
    match name {
        "bfgs" => Some(Method::Bfgs),
        "nelder-mead" => Some(Method::NelderMead),
        _ => None,
    }
}

/// The model that is fitted to these data under these constraints, if it is not the law's own.
#[pyfunction]
pub fn adapt(
    spec: &PyModelSpec,
    data: Held,
    constraints: Vec<(Vec<String>, PyRef<PyModelSpec>)>,
) -> Result<Option<PyDefinition>> {
    let (model, constraints): (_, Vec<_>) = (
        spec.model()?,
        constraints.into_iter().map(|(names, spec)| (Measured(names), spec.defined.spec().clone())).collect(),
    );
    let adapted = data.observations().model_for(&model)?;
    Ok(if constraints.is_empty() {
        adapted
    } else {
        Some(adapted.as_ref().unwrap_or(&model).constrained(constraints)?)
    }
    .map(PyDefinition::of))
}

/// What Python needs to know of a model's structure.
#[pyclass(module = "verosim._core", frozen, get_all)]
pub struct Traits {
    dof: usize,
    /// Whether its columns have no names of the user's.
    is_bare: bool,
    is_extended: bool,
    has_mixture: bool,
    has_edges: bool,
    /// Whether a refit takes only a few steps of closed formulas.
    is_plain: bool,
}

#[pymethods]
impl Traits {
    #[new]
    fn new(spec: &PyModelSpec) -> Result<Self> {
        let model = spec.model()?;
        Ok(Self {
            dof: model.degrees_of_freedom(),
            is_bare: model.definition.spec.column_names().is_none(),
            is_extended: model.extended().is_some(),
            has_mixture: !model.root.mixtures().is_empty(),
            is_plain: model.root.mixtures().is_empty() && !model.has_density() && !model.has_kinks(),
            has_edges: !model.edge_params().is_empty(),
        })
    }
}

fn fingerprints(model: &Model, data: &Dataset, control: &Control) -> Result<Vec<u64>> {
    (0..model.columns.len()).map(|column| data.fingerprint(column, control)).collect()
}

/// Gives the estimates, and a digest of each column.
#[pyfunction]
pub fn fit(
    py: Python,
    spec: &PyModelSpec,
    data: Held,
    start: Vec<(String, f64)>,
    search: &str,
    sandwich: bool,
    options: Options,
) -> PyResult<(PyEstimates, Vec<u64>)> {
    let (model, data) = (spec.model()?, data.observations());
    let request = Request { method: method(search), needs_scores: sandwich, ..Request::new(&model, &start)? };
    run(py, &options, |control| {
        let data = Dataset::new(&model, &data)?;
        Ok((
            PyEstimates(crate::fit::fit(&model, &data, &request, control)?),
            fingerprints(&model, &data, control)?,
        ))
    })
}

/// A `verosim._fits._source.Source`: a fit's law, its estimates, its data, their digests and its start.
#[derive(FromPyObject)]
pub struct Source<'py>(
    PyRef<'py, PyModelSpec>,
    PyRef<'py, PyEstimates>,
    Held<'py>,
    Vec<u64>,
    pub Vec<(String, f64)>,
);

impl Source<'_> {
    pub fn observations(&self) -> crate::data::Observations<'_> {
        self.2.observations()
    }

    pub fn open(&self) -> Result<(Arc<Model>, &Estimates, Dataset<'_>)> {
        let model = self.0.model()?;
        let data = Dataset::new(&model, &self.2.observations())?;
        if let Some(column) = fingerprints(&model, &data, &Control::serial())?
            .iter()
            .zip(&self.3)
            .position(|(now, then)| now != then)
        {
            refuse!(
                Data,
                "{} has been changed in place since the fit; fit again, or give the fit a copy",
                model.label(column)
            );
        }
        Ok((model.clone(), self.1.checked(model.parameters.len())?, data))
    }
}

#[pyfunction]
pub fn profile(py: Python, source: Source, question: Question, options: Options) -> PyResult<Answer> {
    let ((model, estimates, data), observations) = (source.open()?, source.observations());
    let fit =
        FittedModel { model: &model, estimates, data: &data, given: inference::Given::of(&observations) };
    let exact = |i, level| crate::fit::edge_interval(&model, estimates, i, level);
    run(py, &options, |control| fit.profile(control, |profiler| question.put(profiler, &exact, control)))
}

/// The exact interval of parameter `i`, if it has one that needs no data.
#[pyfunction]
pub fn edge_interval(
    spec: &PyModelSpec,
    estimates: &PyEstimates,
    i: usize,
    level: f64,
) -> Result<Option<[f64; 2]>> {
    let model = spec.model()?;
    Ok(crate::fit::edge_interval(&model, estimates.checked(model.parameters.len())?, i, level))
}

#[pyfunction]
pub fn surface<'py>(
    py: Python<'py>,
    spec: &PyModelSpec,
    data: Held,
    axes: Vec<(String, Floats)>,
    options: Options,
) -> PyResult<Bound<'py, PyAny>> {
    let (model, data) = (spec.model()?, data.observations());
    let axes: Vec<_> = axes.iter().map(|(name, grid)| (name.clone(), grid.values())).collect();
    let mut out = Output::new(py, &axes.iter().map(|(_, grid)| grid.len()).collect::<Vec<_>>())?;
    let values = out.values();
    run(py, &options, |control| {
        inference::surface(&model, &Dataset::new(&model, &data)?, &axes, values, control)
    })?;
    Ok(out.finish())
}

#[pyfunction]
pub fn fitted_law(spec: &PyModelSpec, estimates: &PyEstimates) -> Result<PyDefinition> {
    let model = spec.model()?;
    Ok(PyDefinition(Defined::Resolved(model.at(&estimates.checked(model.parameters.len())?.values)?.into())))
}

/// An expression's value, and its gradient in the parameters.
#[pyfunction]
pub fn linearize(formula: Given, names: Vec<String>, values: Vec<f64>) -> Result<(f64, Vec<f64>)> {
    let (arg, constants) = Model::resolve(&names, &formula.0)?;
    let (value, gradient) = arg.linearize(&constants, &values);
    if value.is_nan() {
        refuse!(Model, "the expression {} is NaN at the fitted values", formula.0);
    }
    Ok((value, gradient))
}
