//! The groups of a table.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::{Floats, Output};
use crate::error::Error;
use crate::simulate::groups;

type Array<'py, T> = Bound<'py, PyArray1<T>>;

/// Numbers the distinct items, of `width` bytes each. Gives each row's number, and each number's first row.
#[pyfunction]
pub fn distinct<'py>(
    py: Python<'py>,
    bytes: PyReadonlyArray1<u8>,
    width: usize,
) -> PyResult<(Array<'py, u32>, Array<'py, usize>)> {
    let bytes = bytes.as_slice()?;
    if width == 0 || u32::try_from(bytes.len() / width).is_err() {
        return Err(
            Error::Data(format!("the data has too many rows to group; the limit is {}", u32::MAX)).into()
        );
    }
    let (codes, firsts) = py.detach(|| match width {
        4 => groups::number(bytes.as_chunks().0.iter().map(|&item| u32::from_ne_bytes(item))),
        // Round floats differ only in their top bits, which the hash would not spread.
        8 => groups::number(
            bytes.as_chunks().0.iter().map(|&item| u64::from_ne_bytes(item)).map(|x| x ^ x >> 32),
        ),
        _ => groups::number(bytes.chunks_exact(width)),
    });
    Ok((PyArray1::from_vec(py, codes), PyArray1::from_vec(py, firsts)))
}

/// Where each group begins, and the `columns` in that order. Row `r` is in group `places[codes[r]]`.
#[pyfunction]
pub fn regroup<'py>(
    py: Python<'py>,
    codes: PyReadonlyArray1<u32>,
    places: Vec<usize>,
    columns: Vec<Floats<'py>>,
) -> PyResult<(Array<'py, usize>, Vec<Bound<'py, PyAny>>)> {
    let codes = codes.as_slice()?;
    let offsets = groups::offsets(codes, &places);
    let is_ordered = codes.is_sorted_by_key(|&code| places[code as usize]);
    let gathered = columns.into_iter().map(|column| {
        if is_ordered {
            return Ok(column.into_any());
        }
        let mut out = Output::new(py, &[codes.len()])?;
        let (from, to) = (column.values(), out.values());
        py.detach(|| groups::gather(codes, &places, &offsets, from, to));
        Ok(out.finish())
    });
    let columns = gathered.collect::<PyResult<_>>()?;
    Ok((PyArray1::from_vec(py, offsets), columns))
}
