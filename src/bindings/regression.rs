//! Regression. Python describes a problem with the named tuples of `verosim._formula._arrays`.

use std::borrow::Cow;
use std::ops::Range;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::profile::{Answer, Question};
use super::run::{Options, run};
use crate::error::Result;
use crate::fit::linear::multilevel::Grouping;
use crate::math::linalg::Matrix;
use crate::parallel::{Control, run_encoded};
use crate::random::Seed;
use crate::regression::{self, Band, Block, Design, Family, Problem, Toys};

type Floats<'py> = PyReadonlyArray1<'py, f64>;
type Codes<'py> = PyReadonlyArray1<'py, u32>;
type Array<'py> = Bound<'py, PyArray1<f64>>;
/// A level, degrees of freedom, the noise, and designs with their covariance's root.
type GivenBand<'py> = (f64, f64, f64, Vec<(GivenDesign<'py>, Floats<'py>)>);
/// Estimates and errors toy by toy, log L, and the toys that failed with their causes.
type Batch<'py> = ([Array<'py>; 3], Vec<(usize, &'static str)>);

#[derive(FromPyObject)]
struct GivenBlock<'py>(Option<Floats<'py>>, Option<Codes<'py>>, Vec<u32>);

#[derive(FromPyObject)]
struct GivenDesign<'py>(usize, Vec<String>, Vec<GivenBlock<'py>>);

#[derive(FromPyObject)]
struct GivenGrouping<'py>(String, Codes<'py>, usize, Vec<GivenDesign<'py>>);

#[derive(FromPyObject)]
struct GivenProblem<'py> {
    family: String,
    response_name: String,
    response: Floats<'py>,
    trials: Option<Floats<'py>>,
    offset: Option<Floats<'py>>,
    design: GivenDesign<'py>,
    groupings: Vec<GivenGrouping<'py>>,
    reml: bool,
}

fn slice<'a, T: numpy::Element + Clone>(
    array: &'a Option<PyReadonlyArray1<T>>,
) -> PyResult<Option<Cow<'a, [T]>>> {
    array.as_ref().map(|array| Ok(Cow::Borrowed(array.as_slice()?))).transpose()
}

fn family(name: &str) -> Family {
    match name {
        "binomial" => Family::Binomial,
        "poisson" => Family::Poisson,
        _ => Family::Gaussian,
    }
}

impl GivenDesign<'_> {
    fn read(&self) -> PyResult<Design<'_>> {
        let mut blocks = Vec::with_capacity(self.2.len());
        for GivenBlock(values, codes, columns) in &self.2 {
            blocks.push(Block {
                values: slice(values)?,
                shift: 0.0,
                codes: slice(codes)?,
                columns: columns.clone(),
            });
        }
        Ok(Design { rows: self.0, names: Cow::Borrowed(&self.1), blocks })
    }

    /// With a vector of `width^power` numbers, which a saved fit may have had changed.
    fn read_with(&self, numbers: &Floats, power: u32) -> PyResult<(Design<'_>, Vec<f64>)> {
        let (design, numbers) = (self.read()?, numbers.as_slice()?);
        if numbers.len() != design.width().pow(power) {
            return Err(PyValueError::new_err("the fit's figures do not match the columns of its formula"));
        }
        Ok((design, numbers.to_vec()))
    }
}

impl GivenProblem<'_> {
    fn read(&self) -> PyResult<Problem<'_>> {
        let mut groupings = Vec::new();
        for GivenGrouping(name, codes, levels, terms) in &self.groupings {
            let terms = terms.iter().map(GivenDesign::read).collect::<PyResult<_>>()?;
            groupings.push(Grouping {
                name: name.clone(),
                codes: codes.as_slice()?.into(),
                levels: *levels,
                terms,
            });
        }
        Ok(Problem {
            family: family(&self.family),
            response_name: self.response_name.clone(),
            response: self.response.as_slice()?.into(),
            trials: slice(&self.trials)?,
            offset: slice(&self.offset)?,
            design: self.design.read()?,
            groupings,
            reml: self.reml,
        })
    }
}

/// Runs units of an encoded job, if it is one of regression's.
pub fn run_job(encoded: &[u8], units: Range<usize>, control: &Control) -> Result<Option<Vec<u8>>> {
    run_encoded::<Toys>(encoded, units, control)
}

#[pyfunction]
fn fit<'py>(py: Python<'py>, problem: GivenProblem, options: Options) -> PyResult<Bound<'py, PyDict>> {
    let problem = problem.read()?;
    let summary = run(py, &options, |control| problem.summary(control))?;
    let (solution, figures) = (summary.solution, PyDict::new(py));
    figures.set_item("coefficients", solution.coefficients)?;
    figures.set_item("root", solution.root.values.into_pyarray(py))?;
    figures.set_item("errors", summary.errors)?;
    figures.set_item("statistics", summary.statistics)?;
    figures.set_item("pvalues", summary.pvalues)?;
    figures.set_item("loglik", solution.loglik)?;
    figures.set_item("deviance", solution.deviance)?;
    figures.set_item("sigma", solution.sigma)?;
    figures.set_item("analysis", summary.analysis)?;
    figures.set_item("fingerprint", summary.fingerprint)?;
    figures.set_item("residuals", solution.residuals.into_pyarray(py))?;
    let variations = solution.variations.into_iter();
    let variations =
        variations.map(|v| (v.sds, v.root.values.into_pyarray(py), v.singular, v.effects.into_pyarray(py)));
    figures.set_item("variations", variations.collect::<Vec<_>>())?;
    Ok(figures)
}

/// The covariance `F' F` of a square root given row by row, and its correlations.
#[pyfunction]
fn covariance<'py>(py: Python<'py>, root: Floats) -> PyResult<[Array<'py>; 2]> {
    let entries = root.as_slice()?.to_vec();
    let root = Matrix { size: entries.len().isqrt(), values: entries };
    Ok(py.detach(|| root.covariance_and_correlation()).map(|matrix| matrix.values.into_pyarray(py)))
}

#[pyfunction]
fn predict<'py>(
    py: Python<'py>,
    family_name: &str,
    parts: Vec<(GivenDesign, Floats)>,
    offset: Option<Floats>,
    band: Option<GivenBand>,
    options: Options,
) -> PyResult<Vec<Array<'py>>> {
    let parts =
        parts.iter().map(|(design, values)| design.read_with(values, 1)).collect::<PyResult<Vec<_>>>()?;
    let mut read_band = None;
    if let Some((level, df, noise, given)) = &band {
        let mut sources = Vec::new();
        for (design, root) in given {
            let (design, entries) = design.read_with(root, 2)?;
            let root = Matrix { size: design.width(), values: entries };
            sources.push((design, root));
        }
        read_band = Some(Band { level: *level, df: *df, noise: *noise, sources });
    }
    let (family, offset) = (family(family_name), slice(&offset)?);
    let columns = run(py, &options, |control| {
        regression::predict(family, &parts, offset.as_deref(), read_band.as_ref(), control)
    })?;
    Ok(columns.into_iter().map(|column| column.into_pyarray(py)).collect())
}

/// How many errors an interval reaches to each side, under Student's t.
#[pyfunction]
fn reach(level: f64, df: f64) -> PyResult<f64> {
    Ok(regression::reach(level, df)?)
}

#[pyfunction]
fn profile(py: Python, problem: GivenProblem, question: Question, options: Options) -> PyResult<Answer> {
    let problem = problem.read()?;
    run(py, &options, |control| problem.profile(control, |profiler| question.put(profiler, &|_, _| None)))
}

#[pyfunction]
fn is_nested(py: Python, inner: GivenProblem, outer: GivenProblem) -> PyResult<bool> {
    let (inner, outer) = (inner.read()?, outer.read()?);
    run(py, &Options::default(), |control| regression::is_nested(&inner, &outer, control))
}

/// Fits each problem to toys drawn from the first one's fit.
#[pyfunction]
fn toys<'py>(
    py: Python<'py>,
    problems: Vec<GivenProblem>,
    repeats: usize,
    seed: u64,
    options: Options,
) -> PyResult<Vec<Batch<'py>>> {
    let problems = problems.iter().map(GivenProblem::read).collect::<PyResult<Vec<_>>>()?;
    let refits = run(py, &options, |control| Toys::study(problems, repeats, Seed(seed), control))?;
    let convert = |r: regression::Refits| {
        let failures = r.failures.into_iter().map(|(toy, cause)| (toy, cause.name())).collect();
        ([r.values, r.errors, r.logliks].map(|column| column.into_pyarray(py)), failures)
    };
    Ok(refits.into_iter().map(convert).collect())
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit, module)?)?;
    module.add_function(wrap_pyfunction!(covariance, module)?)?;
    module.add_function(wrap_pyfunction!(predict, module)?)?;
    module.add_function(wrap_pyfunction!(reach, module)?)?;
    module.add_function(wrap_pyfunction!(profile, module)?)?;
    module.add_function(wrap_pyfunction!(is_nested, module)?)?;
    module.add_function(wrap_pyfunction!(toys, module)?)
}
