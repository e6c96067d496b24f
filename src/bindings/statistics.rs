//! Tests and summaries that need no model.

use pyo3::prelude::*;

use super::arrays::{Floats, Vector, vector};
use super::run::{Options, run};
use crate::error::{Result, check_level};
use crate::inference::{self, Alternative, NullDistribution, Scaled};
use crate::math::special::{normal_cdf, normal_quantile};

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

/// The two-sided p-value of a standard normal `z`.
#[pyfunction]
pub fn two_sided(z: f64) -> f64 {
    2.0 * normal_cdf(-z.abs())
}

/// The law of a likelihood ratio: the scale and the degrees of freedom of each chi-squared that it mixes,
/// or if there are none, its toys in order.
#[derive(FromPyObject)]
pub struct ModelSpec<'py>(Vec<(f64, f64)>, Floats<'py>);

impl ModelSpec<'_> {
    fn reference(&self) -> NullDistribution<'_> {
        match &self.0[..] {
            [] => NullDistribution::Toys(self.1.values()),
            laws => {
                NullDistribution::ChiSquared(laws.iter().map(|&(scale, df)| Scaled { scale, df }).collect())
            }
        }
    }
}

#[pyfunction]
pub fn ratio_pvalues<'py>(py: Python<'py>, spec: ModelSpec, statistics: Floats) -> PyResult<Vector<'py>> {
    let (reference, statistics) = (spec.reference(), statistics.values());
    let parts = run(py, &Options::default(), |control| {
        control.map_parts(
            statistics.chunks(4096),
            300.0 * statistics.len() as f64,
            || (),
            |(), _, part, _| {
                Ok(part.iter().map(|&statistic| reference.pvalue(statistic)).collect::<Vec<_>>())
            },
        )
    })?;
    Ok(vector(py, parts.concat()))
}

#[pyfunction]
pub fn ratio_critical(spec: ModelSpec, level: f64) -> Result<f64> {
    check_level(level).map(|()| spec.reference().critical(level))
}
