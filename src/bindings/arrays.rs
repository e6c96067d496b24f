//! NumPy arrays in and out.

use numpy::{PyArray1, PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;

use crate::data::{Column, Observations};
use crate::math::linalg::Matrix;

/// A C-contiguous, aligned float64 array, read in place.
pub struct Floats<'py>(Bound<'py, PyArrayDyn<f64>>);

impl<'py> Floats<'py> {
    /// `None` for anything that would need converting, subclasses such as masked arrays included.
    pub fn exactly(object: &Bound<'py, PyAny>) -> Option<Self> {
        let array = object.cast_exact::<PyArrayDyn<f64>>().ok()?;
        (array.is_c_contiguous() && array.data().is_aligned()).then(|| Self(array.clone()))
    }

    pub fn into_any(self) -> Bound<'py, PyAny> {
        self.0.into_any()
    }

    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    pub fn values(&self) -> &[f64] {
        // SAFETY: this crate writes only to arrays that it has just made. Tracking the borrow would
        // double the cost of a small call, and would not stop Python code from writing either.
        unsafe { self.0.as_slice() }.expect("it is contiguous and aligned")
    }
}

impl<'py> FromPyObject<'_, 'py> for Floats<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Self::exactly(&object).ok_or_else(|| PyTypeError::new_err("expected a contiguous float64 array"))
    }
}

pub fn slices<'a>(arrays: &'a [Floats]) -> Vec<&'a [f64]> {
    arrays.iter().map(Floats::values).collect()
}

/// A new array that only its maker can see.
pub struct Output<'py>(Bound<'py, PyArrayDyn<f64>>);

impl<'py> Output<'py> {
    pub fn new(py: Python<'py>, shape: &[usize]) -> PyResult<Self> {
        if shape.iter().product::<usize>() <= 2048 {
            // SAFETY: any bits are a float, and the maker writes every value before it calls `finish`.
            return Ok(Self(unsafe { PyArrayDyn::new(py, shape, false) }));
        }
        // Unlike `new` above, this reports a failed allocation.
        Ok(Self(py.import(intern!(py, "numpy"))?.call_method1(intern!(py, "empty"), (shape,))?.cast_into()?))
    }

    pub fn values(&mut self) -> &mut [f64] {
        // SAFETY: nothing else refers to the array until `finish` gives it away.
        unsafe { self.0.as_slice_mut() }.expect("a new array is contiguous")
    }

    pub fn finish(self) -> Bound<'py, PyAny> {
        self.0.into_any()
    }
}

pub type Vector<'py> = Bound<'py, PyArray1<f64>>;

pub fn vector(py: Python, values: Vec<f64>) -> Vector {
    PyArray1::from_vec(py, values)
}

pub fn matrix<'py>(py: Python<'py>, matrix: &Matrix) -> PyResult<Bound<'py, PyAny>> {
    let mut out = Output::new(py, &[matrix.size; 2])?;
    out.values().copy_from_slice(&matrix.values);
    Ok(out.finish())
}

/// A column as `verosim._data._observed` prepares it: an array, or a kind and two arrays.
pub enum HeldColumn<'py> {
    Values(Floats<'py>),
    Censored(Floats<'py>, Floats<'py>),
    Histogram(Floats<'py>, Floats<'py>),
}

impl<'py> FromPyObject<'_, 'py> for HeldColumn<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Some(values) = Floats::exactly(&object) {
            return Ok(Self::Values(values));
        }
        let (kind, first, second): (String, _, _) = object.extract()?;
        Ok(if kind == "histogram" { Self::Histogram(first, second) } else { Self::Censored(first, second) })
    }
}

impl HeldColumn<'_> {
    pub fn column(&self) -> Column<'_> {
        match self {
            Self::Values(values) => Column::Values(values.values()),
            Self::Censored(low, high) => Column::Censored { low: low.values(), high: high.values() },
            Self::Histogram(counts, edges) => {
                Column::Histogram { counts: counts.values(), edges: edges.values() }
            }
        }
    }
}

/// A `verosim._data._observed.Observed`: columns, counts, weights, whether to drop missing rows, their index
/// and their levels.
#[derive(FromPyObject)]
pub struct Held<'py>(
    pub Vec<HeldColumn<'py>>,
    pub Option<Floats<'py>>,
    pub Option<Floats<'py>>,
    pub bool,
    #[expect(dead_code, reason = "only Python pairs rows by their index")] Bound<'py, PyAny>,
    #[expect(dead_code, reason = "the model has learnt them by now")] Bound<'py, PyAny>,
);

impl Held<'_> {
    pub fn observations(&self) -> Observations<'_> {
        Observations {
            columns: self.0.iter().map(HeldColumn::column).collect(),
            counts: self.1.as_ref().map(Floats::values),
            weights: self.2.as_ref().map(Floats::values),
            drop_missing: self.3,
        }
    }
}

#[pyfunction]
pub fn check_column(column: HeldColumn) -> PyResult<()> {
    Ok(column.column().check()?)
}
