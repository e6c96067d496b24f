//! Saved files. These types are the format that docs/saving.md describes. A field that came after
//! format 1 has a default, so they read every version.

mod fit;
mod regression;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};

use self::fit::{FunctionFit, ModelFit};
use self::regression::Regression;
use super::classify::PyHeldOut;
use super::definition::PyDefinition;
use super::model::PyModelSpec;
use super::storage::from_json;
use crate::model::Definition;
use crate::real;

const FORMAT: &str = "verosim";
const VERSION: u64 = 2;

/// What every version of the format begins with.
#[derive(Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    format: String,
    version: u64,
    written_by: String,
    object: Object,
}

/// Python holds one as a pair of its kind and its content.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Object {
    Model(SavedModel),
    Fit(ModelFit),
    FunctionFit(FunctionFit),
    Regression(Box<Regression>),
    Classifier(Classifier),
}

#[derive(Serialize, Deserialize, FromPyObject, IntoPyObject)]
#[serde(deny_unknown_fields)]
#[pyo3(from_item_all)]
struct Classifier {
    good: Nested,
    bad: Nested,
    #[serde(with = "real::one")]
    cut: f64,
    #[serde(with = "real::one")]
    guard: f64,
    seed: Option<u64>,
    /// For the good class and the bad: the cross-validated rows, and the p-value of goodness of fit.
    #[serde(default)]
    held_out: [Option<PyHeldOut>; 2],
    #[serde(default)]
    goodness: [Option<f64>; 2],
}

#[derive(Serialize, Deserialize)]
struct Nested(Box<Object>);

#[derive(Serialize, Deserialize)]
struct SavedModel(Definition);

impl SavedModel {
    fn of(spec: &PyModelSpec) -> PyResult<Self> {
        from_json(&spec.defined.to_json()?).map(Self)
    }
}

impl FromPyObject<'_, '_> for Nested {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let (kind, content): (String, Bound<PyAny>) = object.extract()?;
        Ok(Self(Box::new(match kind.as_str() {
            "model" => Object::Model(SavedModel::of(&*content.extract::<PyRef<PyModelSpec>>()?)?),
            "fit" => Object::Fit(ModelFit::of(content.extract()?)?),
            "function_fit" => Object::FunctionFit(FunctionFit::of(content.extract()?)?),
            "regression" => Object::Regression(Box::new(content.extract()?)),
            _ => Object::Classifier(content.extract()?),
        })))
    }
}

impl<'py> IntoPyObject<'py> for Nested {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match *self.0 {
            Object::Model(model) => ("model", PyDefinition::define(model.0)?).into_bound_py_any(py),
            Object::Fit(fit) => ("fit", fit.open()?).into_bound_py_any(py),
            Object::FunctionFit(fit) => ("function_fit", fit.open()?).into_bound_py_any(py),
            Object::Regression(fit) => ("regression", fit.checked()?).into_bound_py_any(py),
            Object::Classifier(classifier) => {
                classifier.held_out.iter().flatten().try_for_each(|rows| rows.0.check())?;
                ("classifier", classifier).into_bound_py_any(py)
            }
        }
    }
}

#[pyfunction]
fn write(py: Python, object: Nested) -> PyResult<Vec<u8>> {
    let written_by = format!("{FORMAT} {}", env!("CARGO_PKG_VERSION"));
    let file = File { format: FORMAT.into(), version: VERSION, written_by, object: *object.0 };
    py.detach(|| serde_json::to_vec_pretty(&file)).map_err(|error| PyValueError::new_err(error.to_string()))
}

#[pyfunction]
fn read(py: Python, bytes: &[u8]) -> PyResult<Nested> {
    py.detach(|| parse(bytes)).map(|file| Nested(Box::new(file.object))).map_err(PyValueError::new_err)
}

fn parse(bytes: &[u8]) -> Result<File, String> {
    // A cut inside a number counts as bad syntax, and not as an early end.
    let is_unclosed = bytes.starts_with(b"{") && !bytes.trim_ascii_end().ends_with(b"}");
    match serde_json::from_slice::<Header>(bytes) {
        Ok(Header { format, version: 1..=VERSION }) if format == FORMAT => {
            serde_json::from_slice(bytes).map_err(|error| format!("it is damaged: {error}"))
        }
        Ok(Header { format, version }) if format == FORMAT && version > VERSION => Err(format!(
            "it has format {version}, and this release reads up to format {VERSION}; upgrade verosim"
        )),
        Err(error) if error.is_eof() || is_unclosed => Err("it is empty or cut off".into()),
        Err(error) if error.is_syntax() => Err(format!("it is not JSON, which verosim.save writes: {error}")),
        _ => Err("it was not written by verosim.save".into()),
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(write, module)?)?;
    module.add_function(wrap_pyfunction!(read, module)?)
}
