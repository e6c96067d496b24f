//! Batches of fits, and studies by simulation.

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::{Floats, Held, Output, Vector, vector};
use super::definition::{Defined, PyDefinition};
use super::fit::{PyEstimates, Source};
use super::model::PyModelSpec;
use super::run::{Options, run};
use crate::error::Result;
use crate::fit::embedding::true_values;
use crate::parallel::{Control, Job};
use crate::random::Seed;
use crate::simulate::{self, FitSpec, Limits, Many, Results, Status, ToySpec, Toys};

/// A row each for the log-likelihood, the values and the errors, with a column for each fit; and the statuses.
type Table<'py> = (Bound<'py, PyAny>, Bound<'py, PyArray1<u8>>);

/// Runs a job straight into the arrays that Python will hold.
fn tabulate<'py>(
    py: Python<'py>,
    job: &impl Job<Output = Results>,
    width: usize,
    count: usize,
    options: &Options,
) -> PyResult<Table<'py>> {
    let mut figures = Output::new(py, &[width, count])?;
    let (out, mut status) = (figures.values(), Vec::with_capacity(count));
    run(py, options, |control| {
        control.run_each(job, |unit| {
            for (fit, &own) in unit.figures.chunks(width).zip(&unit.status) {
                fit.iter().enumerate().for_each(|(k, &figure)| {
                    out[k * count + status.len()] = if own == Status::Ok { figure } else { f64::NAN }
                });
                status.push(own.code());
            }
        })
    })?;
    Ok((figures.finish(), PyArray1::from_vec(py, status)))
}

#[pyfunction]
pub fn fit_many<'py>(
    spec: &Bound<'py, PyModelSpec>,
    data: Held,
    offsets: PyReadonlyArray1<usize>,
    start: Vec<(String, f64)>,
    sandwich: bool,
    options: Options,
) -> PyResult<Table<'py>> {
    let (fit_spec, offsets) = (FitSpec::new(spec.get().model()?, &start, sandwich)?, offsets.to_vec()?);
    let (width, data) = (fit_spec.width(), data.observations());
    let job = run(spec.py(), &options, |control| Many::new(fit_spec, &data, &offsets, control))?;
    tabulate(spec.py(), &job, width, job.count(), &options)
}

/// How simulated data sets are made.
#[pyclass(name = "Design", module = "verosim._core", frozen)]
pub struct PyDesign(ToySpec);

type Drawn<'py> = (PyDefinition, Vec<(&'static str, Vector<'py>, Vector<'py>)>, Option<Vector<'py>>);

fn owned(arrays: Vec<Floats>) -> Vec<Vec<f64>> {
    arrays.iter().map(|array| array.values().into()).collect()
}

#[pymethods]
impl PyDesign {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        super::storage::from_bytes(bytes).map(Self)
    }

    /// `rows` has an entry for each part. `censor` holds an array for each modelled column, empty if it is not censored.
    #[staticmethod]
    fn of(
        truth: &PyModelSpec,
        estimates: Option<&PyEstimates>,
        rows: Vec<Option<f64>>,
        given: Vec<(String, Floats)>,
        censor: Vec<Floats>,
    ) -> Result<Self> {
        let model = truth.model()?;
        let values = estimates.map_or_else(
            || model.require_fixed().map(|()| vec![]),
            |fit| Ok(fit.checked(model.parameters.len())?.values.clone()),
        )?;
        let given: Vec<_> = given.into_iter().map(|(name, values)| (name, values.values().into())).collect();
        let limits: Vec<_> = owned(censor).into_iter().map(Limits::right).collect();
        match model.is_simultaneous() {
            true => ToySpec::of_channels(&model, &values, &rows, &given, &limits),
            false => ToySpec::new(model, values, rows.first().copied().flatten(), given, limits),
        }
        .map(Self)
    }

    /// Data sets like those of the first fit, with the covariates of all.
    #[staticmethod]
    fn like(fits: Vec<Source>, censor: Vec<Floats>) -> Result<Self> {
        let opened =
            fits.iter().map(|fit| Ok((fit.open()?, fit.observations()))).collect::<Result<Vec<_>>>()?;
        let pairs: Vec<_> = opened.iter().map(|((model, ..), data)| (model, data)).collect();
        ToySpec::like(&pairs, &opened[0].0.1.values, owned(censor), &Control::serial()).map(Self)
    }

    /// `spec` as it is fitted to these data sets.
    fn adapt(&self, spec: &PyModelSpec) -> Result<PyDefinition> {
        Ok(PyDefinition(Defined::Resolved(self.0.adapt(spec.model()?)?)))
    }

    /// The values at which `spec` is the truth; NaN where there are none.
    fn true_values(&self, py: Python, spec: &PyModelSpec) -> PyResult<Vec<f64>> {
        let (model, design) = (spec.model()?, &self.0);
        run(py, &Options::default(), |control| {
            true_values((&design.truth, &design.values), &model, &design.given, control)
        })
    }

    /// Toy `index`: `spec` with the toy's outside measurements, its columns, each a kind and two arrays, and
    /// its counts.
    fn draw<'py>(&self, py: Python<'py>, spec: &PyModelSpec, seed: u64, index: usize) -> Result<Drawn<'py>> {
        let (design, mut drawer) = (&self.0, self.0.drawer());
        design.draw(&mut drawer, Seed(seed), index, &Control::serial())?;
        let toy = &drawer.toys[index % design.together()];
        let convert = |column: &crate::data::Column| {
            let (kind, first, second) = match *column {
                crate::data::Column::Values(values) => ("values", values, &[][..]),
                crate::data::Column::Censored { low, high } => ("censored", low, high),
                crate::data::Column::Histogram { counts, edges } => ("histogram", counts, edges),
            };
            (kind, vector(py, first.into()), vector(py, second.into()))
        };
        let model = spec.model()?.remeasured(&toy.moves)?;
        let data = design.observe(toy, &model)?;
        let counts = data.counts.map(|counts| vector(py, counts.into()));
        Ok((PyDefinition::of(model), data.columns.iter().map(convert).collect(), counts))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, pyo3::types::PyType>, (Vec<u8>,))> {
        Ok((this.get_type(), (super::storage::to_bytes(&this.get().0)?,)))
    }

    fn __eq__(&self, other: &Self) -> PyResult<bool> {
        Ok(super::storage::to_bytes(&self.0)? == super::storage::to_bytes(&other.0)?)
    }
}

/// A law to fit to each toy, its true values, the user's start, and whether the errors are a sandwich's.
#[derive(FromPyObject)]
pub struct Plan<'py>(PyRef<'py, PyModelSpec>, Vec<f64>, Vec<(String, f64)>, bool);

impl Plan<'_> {
    fn fit_spec(&self) -> Result<FitSpec> {
        FitSpec::for_toys(self.0.model()?, &self.1, &self.2, self.3)
    }
}

#[pyfunction]
pub fn toys<'py>(
    py: Python<'py>,
    design: &PyDesign,
    plan: Plan,
    count: usize,
    seed: u64,
    options: Options,
) -> PyResult<Table<'py>> {
    let fit_spec = plan.fit_spec()?;
    let width = fit_spec.width();
    let job =
        run(py, &options, |control| Toys::fits(design.0.clone(), fit_spec, count, Seed(seed), control))?;
    tabulate(py, &job, width, count, &options)
}

/// Gives each test's name, statistic and p-value, the p-value of the whole, the toys that had a fit, and
/// that p-value extrapolated.
#[pyfunction]
pub fn goodness(
    py: Python,
    source: Source,
    plan: Plan,
    censor: Vec<Floats>,
    count: usize,
    seed: u64,
    options: Options,
) -> PyResult<(Vec<simulate::Test>, f64, usize, f64)> {
    let fit_spec = plan.fit_spec()?;
    let (data, values, censor) = (source.observations(), &source.open()?.1.values, owned(censor));
    let found = run(py, &options, |control| {
        simulate::goodness(fit_spec, (&data, values), censor, count, Seed(seed), control)
    })?;
    Ok((found.tests, found.pvalue, found.toys, found.extrapolated))
}

/// The law with its numbers left out, where they can be fitted.
#[pyfunction]
pub fn freed(spec: &PyModelSpec) -> Result<PyDefinition> {
    spec.model()?.freed().map(|(model, _)| PyDefinition::of(model))
}

#[pyfunction]
pub fn statuses() -> Vec<&'static str> {
    Status::ALL.map(Status::name).into()
}
