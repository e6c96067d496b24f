//! Tests and summaries that need no model.

use pyo3::prelude::*;

use super::arrays::{Floats, Vector, vector};
use super::run::{Options, run};
use crate::error::{Result, check_level};
use crate::inference::{self, Alternative};
use crate::math::special::normal_quantile;

#[pyfunction]
pub fn describe(
    py: Python,
    columns: Vec<(String, Floats)>,
    drop_missing: bool,
    options: Options,
) -> PyResult<Vec<[f64; 12]>> {
    let columns: Vec<_> = columns.iter().map(|(label, values)| (label, values.values())).collect();
    let nanos = 10.0 * columns.iter().map(|(_, values)| values.len()).sum::<usize>() as f64;
    run(py, &options, |control| {
        control.map(
            columns.len(),
            nanos,
            || (),
            |(), c, _| inference::describe(columns[c].0, columns[c].1, drop_missing),
        )
    })
}

/// Kaplan and Meier's estimate of a sample's distribution, or Turnbull's if it `has_intervals`.
#[pyfunction]
pub fn cumulative<'py>(
    py: Python<'py>,
    rows: [Floats; 3],
    has_intervals: bool,
) -> (Vector<'py>, Vector<'py>) {
    let [low, high, weights] = rows.each_ref().map(Floats::values);
    let estimate = if has_intervals { inference::turnbull } else { inference::kaplan_meier };
    let (values, shares) = py.detach(|| estimate(low, high, weights));
    (vector(py, values), vector(py, shares))
}

fn alternative(name: &str) -> Alternative {
    match name {
        "less" => Alternative::Less,
        "greater" => Alternative::Greater,
        _ => Alternative::TwoSided,
    }
}

#[pyfunction]
pub fn binomtest(k: f64, n: f64, p: f64, side: &str) -> f64 {
    inference::binomtest(k, n, p, alternative(side))
}

#[pyfunction]
pub fn clopper_pearson(k: f64, n: f64, level: f64, side: &str) -> Result<(f64, f64)> {
    check_level(level)?;
    let tails = match alternative(side) {
        Alternative::Less => [0.0, 1.0 - level],
        Alternative::Greater => [1.0 - level, 0.0],
        Alternative::TwoSided => [(1.0 - level) / 2.0; 2],
    };
    Ok(inference::clopper_pearson(k, n, tails).into())
}

/// How many errors a two-sided interval at this level reaches to either side.
#[pyfunction]
pub fn reach(level: f64) -> Result<f64> {
    check_level(level).map(|()| -normal_quantile((1.0 - level) / 2.0))
}
