//! Regression.

use std::ops::Range;

use pyo3::prelude::*;

use crate::error::Result;
use crate::parallel::Control;

/// Runs units of an encoded job, if it is one of regression's.
pub fn run_job(_encoded: &[u8], _units: Range<usize>, _control: &Control) -> Result<Option<Vec<u8>>> {
    Ok(None)
}

pub fn register(_module: &Bound<PyModule>) -> PyResult<()> {
    Ok(())
}
