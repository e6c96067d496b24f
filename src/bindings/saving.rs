//! Between the records of saved files and the objects that Python holds.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::classify::PyHeldOut;
use super::definition::PyDefinition;
use super::fit::PyEstimates;
use super::model::PyModelSpec;
use super::storage::{from_json, to_json};
use crate::error::Result;
use crate::format::{self, Bounds, FittedRows, FunctionFit, HeldOut, ModelFit, Object};

/// Python holds one as a pair of its kind and its content.
struct Saved(Object);

/// Python holds one as a dict.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct Classifier {
    good: Saved,
    bad: Option<Saved>,
    cut: f64,
    guard: f64,
    seed: Option<u64>,
    held_out: [Option<PyHeldOut>; 2],
    goodness: [Option<f64>; 2],
    kinds: Vec<Kind>,
    alpha: Option<f64>,
    /// As JSON.
    training: Option<String>,
}

/// Its name as JSON, and then the other fields of [`format::Kind`].
type Kind = (String, f64, Saved, Option<PyHeldOut>, Option<f64>);

impl Classifier {
    fn record(self) -> PyResult<format::Classifier> {
        let Self { good: Saved(good), bad, cut, guard, seed, held_out, goodness, kinds, alpha, training } =
            self;
        let record = |rows: Option<PyHeldOut>| rows.map(|rows| HeldOut::of(&rows.0));
        let kind = |(name, amount, Saved(class), rows, goodness): Kind| {
            Ok(format::Kind { name: from_json(&name)?, amount, class, held_out: record(rows), goodness })
        };
        let kinds = kinds.into_iter().map(kind).collect::<PyResult<_>>()?;
        let training = training.as_deref().map(from_json).transpose()?;
        let (bad, held_out) = (bad.map(|bad| bad.0), held_out.map(record));
        Ok(format::Classifier { good, bad, cut, guard, seed, held_out, goodness, kinds, alpha, training })
    }

    fn open(record: format::Classifier) -> PyResult<Self> {
        let format::Classifier { good, bad, cut, guard, seed, held_out, goodness, kinds, alpha, training } =
            record;
        let open = |rows: Option<HeldOut>| {
            rows.map(|rows| rows.open().map(|rows| PyHeldOut(Arc::new(rows)))).transpose()
        };
        let kind = |format::Kind { name, amount, class, held_out, goodness }| {
            Ok((to_json(&name)?, amount, Saved(class), open(held_out)?, goodness))
        };
        let kinds = kinds.into_iter().map(kind).collect::<PyResult<_>>()?;
        let training = training.as_ref().map(to_json).transpose()?;
        let [of_good, of_bad] = held_out.map(open);
        let (bad, held_out) = (bad.map(Saved), [of_good?, of_bad?]);
        Ok(Self { good: Saved(good), bad, cut, guard, seed, held_out, goodness, kinds, alpha, training })
    }
}

impl FromPyObject<'_, '_> for Saved {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let (kind, content): (String, Bound<PyAny>) = object.extract()?;
        Ok(Self(match kind.as_str() {
            "model" => Object::Model(content.extract::<PyRef<PyModelSpec>>()?.defined.record()),
            "fit" => {
                let (spec, estimates, digests, weighted, incomplete, intervals): (
                    PyRef<PyModelSpec>,
                    PyRef<PyEstimates>,
                    _,
                    _,
                    _,
                    _,
                ) = content.extract()?;
                let rows = FittedRows { digests, weighted, incomplete, intervals };
                Object::Fit(ModelFit::of(&*spec.model()?, &estimates.0, rows)?)
            }
            "function_fit" => {
                let (bounds, estimates): (Bounds, PyRef<PyEstimates>) = content.extract()?;
                Object::FunctionFit(FunctionFit::of(bounds, &estimates.0)?)
            }
            "regression" => Object::Regression(from_json(&content.extract::<String>()?)?),
            _ => Object::Classifier(Box::new(content.extract::<Classifier>()?.record()?)),
        }))
    }
}

impl<'py> IntoPyObject<'py> for Saved {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self.0 {
            Object::Model(model) => ("model", PyDefinition::define(model.into())?).into_bound_py_any(py),
            Object::Fit(fit) => {
                let (model, estimates, FittedRows { digests, weighted, incomplete, intervals }) =
                    fit.open()?;
                let parts = (
                    PyDefinition::of(model),
                    PyEstimates(estimates),
                    digests,
                    weighted,
                    incomplete,
                    intervals,
                );
                ("fit", parts).into_bound_py_any(py)
            }
            Object::FunctionFit(fit) => {
                let (bounds, estimates) = fit.open()?;
                ("function_fit", (bounds, PyEstimates(estimates))).into_bound_py_any(py)
            }
            Object::Regression(fit) => ("regression", to_json(&fit.checked()?)?).into_bound_py_any(py),
            Object::Classifier(record) => ("classifier", Classifier::open(*record)?).into_bound_py_any(py),
        }
    }
}

#[pyfunction]
fn write(py: Python, object: Saved) -> Result<Vec<u8>> {
    py.detach(|| format::write(object.0))
}

#[pyfunction]
fn read(py: Python, bytes: &[u8]) -> Result<Saved> {
    py.detach(|| format::read(bytes)).map(Saved)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(write, module)?)?;
    module.add_function(wrap_pyfunction!(read, module)?)
}
