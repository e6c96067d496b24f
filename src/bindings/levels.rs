//! Levels in and out.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt};

use super::arrays::{Vector, vector};
use crate::data::Level;

/// What is neither a boolean nor a number stands for its text.
impl FromPyObject<'_, '_> for Level {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(if object.is_instance_of::<PyBool>() {
            Self::Flag(object.extract()?)
        } else if object.is_instance_of::<PyFloat>() {
            Self::number(object.extract()?)
        } else if let Some(whole) = object.cast::<PyInt>().ok().and_then(|whole| whole.extract().ok()) {
            Self::Whole(whole)
        } else {
            Self::Text(object.str()?.extract()?)
        })
    }
}

impl<'py> IntoPyObject<'py> for Level {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self {
            Self::Flag(flag) => flag.into_bound_py_any(py),
            Self::Whole(whole) => whole.into_bound_py_any(py),
            Self::Number(x) => x.0.into_bound_py_any(py),
            Self::Text(text) => text.into_bound_py_any(py),
        }
    }
}

#[pyfunction]
pub fn level_codes(py: Python<'_>, levels: Vec<Level>) -> Vector<'_> {
    vector(py, levels.iter().map(Level::code).collect())
}
