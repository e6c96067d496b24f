//! What Python may ask of a profile likelihood.

use pyo3::prelude::*;

use crate::error::Result;
use crate::inference::Profiler;

pub type Answer = Vec<Vec<f64>>;

/// `(kind, parameters, level, points, values)`
#[derive(FromPyObject)]
pub struct Question(String, Vec<usize>, f64, usize, Option<Vec<f64>>);

impl Question {
    /// "intervals" gives a pair for each parameter, "curve" values and rises, and "contour" two sides.
    pub fn put(
        &self,
        profiler: &mut Profiler,
        exact: &dyn Fn(usize, f64) -> Option<[f64; 2]>,
    ) -> Result<Answer> {
        let Self(kind, parameters, level, points, values) = self;
        match (kind.as_str(), &parameters[..]) {
            ("curve", &[i]) => {
                let values = values.clone().map_or_else(|| profiler.grid(i, *points), Ok)?;
                Ok(vec![values.clone(), profiler.curve(i, &values)?])
            }
            ("contour", &[i, j]) => profiler.contour([i, j], *level, *points).map(Vec::from),
            _ => parameters
                .iter()
                .map(|&i| exact(i, *level).map_or_else(|| profiler.interval(i, *level), Ok).map(Vec::from))
                .collect(),
        }
    }
}
