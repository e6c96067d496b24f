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
use crate::fit::linear::multilevel::{Covariances, Grouping, Satterthwaite};
use crate::math::linalg::Matrix;
use crate::parallel::{Control, run_encoded};
use crate::random::Seed;
use crate::regression::{self, Band, Block, Design, Family, Regression, Toys};

type Floats<'py> = PyReadonlyArray1<'py, f64>;
type Codes<'py> = PyReadonlyArray1<'py, u32>;
type Array<'py> = Bound<'py, PyArray1<f64>>;
/// Estimates and errors toy by toy, log L, and the toys that failed with their causes.
type Batch<'py> = ([Array<'py>; 3], Vec<(usize, &'static str)>);

#[derive(FromPyObject)]
struct GivenBlock<'py>(Option<Floats<'py>>, Option<Codes<'py>>, Vec<u32>);

#[derive(FromPyObject)]
struct GivenDesign<'py>(usize, Vec<String>, Vec<GivenBlock<'py>>);

#[derive(FromPyObject)]
struct GivenGrouping<'py>(String, Codes<'py>, usize, Vec<GivenDesign<'py>>);

/// `sigma`, and the roots.
#[derive(FromPyObject)]
struct GivenCovariances<'py>(f64, Vec<Floats<'py>>);

/// The points, the weights and the residual degrees of freedom.
#[derive(FromPyObject)]
pub struct GivenSatterthwaite<'py>(Vec<GivenCovariances<'py>>, Floats<'py>, f64);

/// The fields of a [`Band`], in order.
#[derive(FromPyObject)]
struct GivenBand<'py>(
    f64,
    Vec<GivenDesign<'py>>,
    bool,
    GivenCovariances<'py>,
    f64,
    Option<GivenSatterthwaite<'py>>,
);

#[derive(FromPyObject)]
pub struct GivenProblem<'py> {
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

    /// For figures of `width` columns, which a saved fit may have had changed.
    fn read_as(&self, width: usize) -> PyResult<Design<'_>> {
        if width != self.1.len() {
            return Err(PyValueError::new_err("the fit's figures do not match the columns of its formula"));
        }
        self.read()
    }
}

/// From its entries, row by row.
fn square(entries: &Floats) -> PyResult<Matrix> {
    let values = entries.as_slice()?.to_vec();
    Ok(Matrix { size: values.len().isqrt(), values })
}

impl GivenCovariances<'_> {
    fn read(&self) -> PyResult<Covariances> {
        Ok(Covariances { sigma: self.0, roots: self.1.iter().map(square).collect::<PyResult<_>>()? })
    }
}

impl GivenSatterthwaite<'_> {
    pub fn read(&self) -> PyResult<Satterthwaite> {
        let points = self.0.iter().map(GivenCovariances::read).collect::<PyResult<_>>()?;
        Ok(Satterthwaite { points, weights: square(&self.1)?, residual_df: self.2 })
    }
}

impl GivenBand<'_> {
    fn read(&self) -> PyResult<Band<'_>> {
        let covariances = self.3.read()?;
        let designs = self.1.iter().zip(&covariances.roots).map(|(design, root)| design.read_as(root.size));
        Ok(Band {
            level: self.0,
            designs: designs.collect::<PyResult<_>>()?,
            has_noise: self.2,
            covariances,
            df: self.4,
            satterthwaite: self.5.as_ref().map(GivenSatterthwaite::read).transpose()?,
        })
    }
}

impl GivenProblem<'_> {
    pub fn read(&self) -> PyResult<Regression<'_>> {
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
        Ok(Regression {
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
    match summary.arrow_root {
        Some(root) => figures.set_item("arrow_root", (root.diagonal, root.rows))?,
        None => figures.set_item("root", solution.root.values.into_pyarray(py))?,
    }
    figures.set_item("errors", summary.errors)?;
    figures.set_item("statistics", summary.statistics)?;
    figures.set_item("pvalues", summary.pvalues)?;
    figures.set_item("loglik", solution.loglik)?;
    figures.set_item("deviance", solution.deviance)?;
    figures.set_item("sigma", solution.sigma)?;
    figures.set_item("search", super::fit::search(solution.diagnostics))?;
    figures.set_item("analysis", summary.analysis)?;
    figures.set_item("fingerprint", summary.fingerprint)?;
    figures.set_item("residuals", solution.residuals.into_pyarray(py))?;
    let variations = solution.variations.into_iter();
    let variations =
        variations.map(|v| (v.sds, v.root.values.into_pyarray(py), v.singular, v.effects.into_pyarray(py)));
    figures.set_item("variations", variations.collect::<Vec<_>>())?;
    let satterthwaite = solution.satterthwaite.map(|Satterthwaite { points, weights, residual_df }| {
        let arrays = |roots: Vec<Matrix>| roots.into_iter().map(|root| root.values.into_pyarray(py));
        let points = points.into_iter().map(|point| (point.sigma, arrays(point.roots).collect::<Vec<_>>()));
        (points.collect::<Vec<_>>(), weights.values.into_pyarray(py), residual_df)
    });
    figures.set_item("satterthwaite", satterthwaite)?;
    Ok(figures)
}

#[pyfunction]
fn coefficient_dfs(satterthwaite: GivenSatterthwaite) -> PyResult<Vec<f64>> {
    Ok(satterthwaite.read()?.coefficient_dfs())
}

/// The covariance `F' F` of a square root given row by row, and its correlations.
#[pyfunction]
fn covariance<'py>(py: Python<'py>, root: Floats) -> PyResult<[Array<'py>; 2]> {
    let root = square(&root)?;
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
    let parts = parts.iter().map(|(design, values)| {
        let values = values.as_slice()?;
        Ok((design.read_as(values.len())?, values.to_vec()))
    });
    let parts = parts.collect::<PyResult<Vec<_>>>()?;
    let band = band.as_ref().map(GivenBand::read).transpose()?;
    let (family, offset) = (family(family_name), slice(&offset)?);
    let columns = run(py, &options, |control| {
        regression::predict(family, &parts, offset.as_deref(), band.as_ref(), control)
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
    run(py, &options, |control| {
        problem.profile(control, |profiler| question.put(profiler, &|_, _| None, control))
    })
}

/// Whether a fit's coefficients and group effects still give its residuals.
#[pyfunction]
fn is_unchanged(
    py: Python,
    problem: GivenProblem,
    coefficients: Vec<f64>,
    effects: Vec<Floats>,
    residuals: Floats,
) -> PyResult<bool> {
    let (problem, residuals) = (problem.read()?, residuals.as_slice()?);
    let effects = effects.iter().map(Floats::as_slice).collect::<std::result::Result<Vec<_>, _>>()?;
    run(py, &Options::default(), |control| problem.gives(&coefficients, &effects, residuals, control))
}

/// Satterthwaite's degrees of freedom for a figure with this gradient in the coefficients.
#[pyfunction]
fn figure_df(satterthwaite: GivenSatterthwaite, gradient: Vec<f64>) -> PyResult<f64> {
    Ok(satterthwaite.read()?.contrast_df(&[gradient]))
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
    module.add_function(wrap_pyfunction!(coefficient_dfs, module)?)?;
    module.add_function(wrap_pyfunction!(covariance, module)?)?;
    module.add_function(wrap_pyfunction!(predict, module)?)?;
    module.add_function(wrap_pyfunction!(reach, module)?)?;
    module.add_function(wrap_pyfunction!(profile, module)?)?;
    module.add_function(wrap_pyfunction!(is_nested, module)?)?;
    module.add_function(wrap_pyfunction!(is_unchanged, module)?)?;
    module.add_function(wrap_pyfunction!(figure_df, module)?)?;
    module.add_function(wrap_pyfunction!(toys, module)?)
}
