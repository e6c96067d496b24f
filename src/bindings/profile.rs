//! What Python may ask of a profile likelihood.

use pyo3::prelude::*;

use super::definition::Given;
use super::fit::PyEstimates;
use super::model::PyModelSpec;
use crate::error::Result;
use crate::family::Side;
use crate::inference::{Confidence, Figure, Grounds, Interval, Method, Profiler, Summary};
use crate::model::Model;
use crate::parallel::Control;
use crate::refuse;

/// Rows of numbers, and the method of each interval or region with why it was not calibrated.
pub type Answer = (Vec<Vec<f64>>, Vec<(&'static str, Option<String>)>);

/// The named tuples of `verosim._fits._questions`.
#[derive(FromPyObject)]
pub enum Question {
    /// A pair of ends for each parameter.
    Limits { parameters: Vec<usize>, tails: [f64; 2], is_calibrated: bool },
    /// A pair of ends for a figure, or for the least of two.
    FigureLimits { figures: Vec<PyFigure>, tails: [f64; 2], is_calibrated: bool },
    /// The values, and the rise at each.
    Curve { parameter: usize, points: usize, values: Option<Vec<f64>> },
    /// The two coordinates of a closed curve.
    Region { pair: [usize; 2], level: f64, points: usize, is_calibrated: bool },
}

fn answer(intervals: Vec<Interval>) -> Answer {
    intervals
        .into_iter()
        .map(|Interval { ends, grounds: Grounds(method, note) }| (ends.to_vec(), (method.name(), note)))
        .unzip()
}

impl Question {
    /// `exact` gives a parameter's interval at a level, where that needs no profile.
    pub fn put(
        &self,
        profiler: &mut Profiler,
        exact: &dyn Fn(usize, f64) -> Option<[f64; 2]>,
        control: &Control,
    ) -> Result<Answer> {
        match *self {
            Self::Limits { ref parameters, tails, is_calibrated } => {
                let interval = |&i: &usize| match exact(i, 1.0 - (tails[0] + tails[1])) {
                    Some(ends) => Ok(Interval { ends, grounds: Grounds(Method::Exact, None) }),
                    None => profiler.interval(i, Confidence { tails, is_calibrated }, control),
                };
                parameters.iter().map(interval).collect::<Result<_>>().map(answer)
            }
            Self::FigureLimits { ref figures, tails, is_calibrated } => {
                let confidence = Confidence { tails, is_calibrated };
                Ok(answer(vec![match &figures[..] {
                    [only] => profiler.figure_interval(&only.0, confidence, control)?,
                    [first, second] => profiler.least_interval([&first.0, &second.0], confidence, control)?,
                    _ => refuse!(Argument, "an interval is of one figure, or of the least of two"),
                }]))
            }
            Self::Curve { parameter, points, ref values } => {
                let values = values.clone().map_or_else(|| profiler.grid(parameter, points), Ok)?;
                Ok((vec![values.clone(), profiler.curve(parameter, &values)?], Vec::new()))
            }
            Self::Region { pair, level, points, is_calibrated } => {
                let (law, Grounds(method, note)) = profiler.joint_law(pair, is_calibrated, control)?;
                Ok((profiler.contour(pair, law.critical(level), points)?.into(), vec![(method.name(), note)]))
            }
        }
    }
}

#[pyclass(name = "Figure", module = "verosim._core", frozen, from_py_object)]
#[derive(Clone)]
pub struct PyFigure(Figure);

#[pymethods]
impl PyFigure {
    /// For a summary of `spec`: its value and error under these estimates, and the values that it can have.
    fn estimate(&self, spec: &PyModelSpec, estimates: &PyEstimates) -> Result<(f64, f64, Option<[f64; 2]>)> {
        let model = spec.model()?;
        let estimates = estimates.checked(model.parameters.len())?;
        Ok((self.0.value(&model.parameters, &estimates.values), self.0.error(estimates), self.0.range))
    }
}

#[pyfunction]
pub fn expression_figure(formula: Given, names: Vec<String>) -> Result<PyFigure> {
    let (arg, constants) = Model::resolve(&names, &formula.0)?;
    Ok(PyFigure(Figure::expression(&arg, constants, names.len())))
}

/// `kind` is "quantile", "probability", or the side of a capability's limit: "low" or "high".
#[pyfunction]
pub fn summary_figure(
    spec: &PyModelSpec,
    estimates: &PyEstimates,
    kind: &str,
    numbers: [f64; 2],
    given: Vec<f64>,
) -> Result<PyFigure> {
    let model = spec.model()?;
    let summary = match kind {
        "quantile" => Summary::Quantile(numbers[0]),
        "low" => Summary::Capability(Side::Lower, numbers[0]),
        "high" => Summary::Capability(Side::Upper, numbers[1]),
        _ => Summary::Probability(numbers),
    };
    Figure::summary(&model, &estimates.checked(model.parameters.len())?.values, summary, &given).map(PyFigure)
}
