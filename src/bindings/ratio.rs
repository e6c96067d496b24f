//! Likelihood-ratio tests. Python describes each fit with the named tuples of `verosim._fits._questions`.

use pyo3::prelude::*;
use pyo3::types::PyType;

use super::arrays::{Floats, Vector, vector};
use super::fit::{PyEstimates, Source};
use super::functions::Function;
use super::regression::GivenProblem;
use super::run::{Options, run};
use crate::error::{Result, check_level};
use crate::inference::{
    self, Choices, FittedModel, Models, Nesting, NullDistribution, Opaque, Outline, Pair,
};
use crate::parallel::Control;
use crate::random::Seed;
use crate::regression::{Regressions, Terms};

/// A fit as a party to a test. It has at most one of its last three fields.
#[derive(FromPyObject)]
pub struct Party<'py> {
    dof: usize,
    loglik: f64,
    names: Vec<String>,
    at_bound: Vec<String>,
    group_sds: Vec<String>,
    inflation: Vec<f64>,
    model: Option<Source<'py>>,
    function: Option<(Function<'py>, PyRef<'py, PyEstimates>)>,
    regression: Option<GivenTerms<'py>>,
}

/// The fields of [`Terms`], and any rows.
#[derive(FromPyObject)]
struct GivenTerms<'py>(
    usize,
    bool,
    Vec<f64>,
    Vec<String>,
    Vec<(String, Vec<String>)>,
    Option<GivenProblem<'py>>,
);

impl Party<'_> {
    fn outline(&self) -> Outline {
        Outline {
            dof: self.dof,
            loglik: self.loglik,
            names: self.names.clone(),
            at_bound: self.at_bound.clone(),
            group_sds: self.group_sds.clone(),
            inflation: self.inflation.clone(),
        }
    }
}

impl GivenTerms<'_> {
    fn terms(&self) -> Terms {
        let (coefficients, offsets, groups) = (self.2.clone(), self.3.clone(), self.4.clone());
        Terms { rows: self.0, is_gaussian: self.1, coefficients, offsets, groups }
    }
}

/// Shows `work` two fits as the pair that their kinds make.
fn with_pair<T: Send>(
    py: Python,
    [null, alt]: [&Party; 2],
    censor: &[Vec<f64>],
    options: &Options,
    work: impl FnOnce(&mut dyn Pair, &Control) -> Result<T> + Send,
) -> PyResult<T> {
    let outlines = [null.outline(), alt.outline()];
    let outlines = outlines.each_ref();
    if let (Some(null), Some(alt)) = (&null.model, &alt.model) {
        let (opened, observed, start) =
            ([null.open()?, alt.open()?], [null.observations(), alt.observations()], &null.4);
        let fits = [0, 1].map(|k| {
            let (model, estimates, data) = &opened[k];
            FittedModel { model, estimates, data, given: inference::Given::of(&observed[k]) }
        });
        return run(py, options, |control| work(&mut Models::new(outlines, fits, start, censor), control));
    }
    if let (Some(null), Some(alt)) = (&null.regression, &alt.regression) {
        let (terms, [null, alt]) =
            ([null.terms(), alt.terms()], [null, alt].map(|own| own.5.as_ref().map(GivenProblem::read)));
        let (null, alt) = (null.transpose()?, alt.transpose()?);
        let problems = null.as_ref().zip(alt.as_ref()).map(<[_; 2]>::from);
        return run(py, options, |control| {
            work(&mut Regressions { outlines, terms: terms.each_ref(), problems }, control)
        });
    }
    let has_function = null.function.is_some() || alt.function.is_some();
    match &alt.function {
        Some((function, estimates)) => function.profile(estimates, |profiler| {
            work(&mut Opaque { outlines, profiler: Some(profiler), has_function }, &Control::serial())
        }),
        None => Ok(work(&mut Opaque { outlines, profiler: None, has_function }, &Control::serial())?),
    }
}

#[pyfunction]
pub fn is_nested(py: Python, null: Party, alt: Party, options: Options) -> PyResult<bool> {
    with_pair(py, [&null, &alt], &[], &options, |pair, control| {
        Ok(pair.nesting(control)? != Nesting::Separate)
    })
}

/// The law, its degrees of freedom, its method, notes on it, and whether the fits are nested.
type Chosen = (PyNullDistribution, f64, &'static str, Vec<String>, bool);

/// `choices` are the fields of [`Choices`]. `censor` holds an array for each modelled column.
#[pyfunction]
pub fn null_distribution(
    py: Python,
    null: Party,
    alt: Party,
    choices: (Option<f64>, Option<usize>, u64, bool),
    censor: Vec<Floats>,
    options: Options,
) -> PyResult<Option<Chosen>> {
    let (df, toys, seed, needs_nesting) = choices;
    let choices = Choices { df, toys, seed: Seed(seed), needs_nesting };
    let censor: Vec<Vec<f64>> = censor.iter().map(|limits| limits.values().into()).collect();
    let test = with_pair(py, [&null, &alt], &censor, &options, |pair, control| {
        inference::null_distribution(pair, choices, control)
    })?;
    Ok(test.map(|test| (PyNullDistribution(test.law), test.df, test.method, test.notes, test.is_nested)))
}

#[pyclass(name = "NullDistribution", module = "verosim._core", frozen)]
pub struct PyNullDistribution(NullDistribution);

#[pymethods]
impl PyNullDistribution {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        super::storage::from_bytes(bytes).map(Self)
    }

    #[staticmethod]
    fn chi_squared(df: f64) -> Self {
        Self(NullDistribution::chi_squared(df))
    }

    /// The law of a statistic that follows each of `laws` in so many cases.
    #[staticmethod]
    fn pooled(laws: Vec<(f64, PyRef<Self>)>) -> Self {
        let total: f64 = laws.iter().map(|(cases, _)| cases).sum();
        Self(match &laws[..] {
            [(_, only)] => only.0.clone(),
            _ => NullDistribution::Mixture(
                laws.iter().map(|(cases, law)| (cases / total, law.0.clone())).collect(),
            ),
        })
    }

    fn pvalues<'py>(&self, py: Python<'py>, statistics: Floats) -> PyResult<Vector<'py>> {
        let statistics = statistics.values();
        let each = |part: &[f64]| part.iter().map(|&statistic| self.0.pvalue(statistic)).collect::<Vec<_>>();
        let parts = run(py, &Options::default(), |control| {
            control.map_parts(
                statistics.chunks(4096),
                300.0 * statistics.len() as f64,
                || (),
                |(), _, part, _| Ok(each(part)),
            )
        })?;
        Ok(vector(py, parts.concat()))
    }

    fn critical(&self, level: f64) -> Result<f64> {
        check_level(level).map(|()| self.0.critical(level))
    }

    /// Its simulated statistics in order, if it has any.
    fn toys<'py>(&self, py: Python<'py>) -> Vector<'py> {
        vector(py, if let NullDistribution::Simulated(toys) = &self.0 { toys.clone() } else { Vec::new() })
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyType>, (Vec<u8>,))> {
        Ok((this.get_type(), (super::storage::to_bytes(&this.get().0)?,)))
    }
}
