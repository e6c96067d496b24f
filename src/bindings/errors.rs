//! Turns the core's refusals into Python exceptions.

use pyo3::exceptions::{PyKeyboardInterrupt, PyValueError};
use pyo3::{PyErr, import_exception};

use crate::error::Error;

import_exception!(verosim._base._errors, DataError);
import_exception!(verosim._base._errors, ModelError);
import_exception!(verosim._base._errors, FitError);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Data(text) => DataError::new_err(text),
            Error::Model(text) | Error::Limit(text) => ModelError::new_err(text),
            Error::Argument(text) => PyValueError::new_err(text),
            Error::Fit(cause, text) => FitError::new_err((text, cause.name())),
            Error::Stopped => PyKeyboardInterrupt::new_err(()),
        }
    }
}
