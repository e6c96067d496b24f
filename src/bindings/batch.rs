//! Batches of fits, and studies by simulation.

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::{Floats, Held, Output, Vector, vector};
use super::definition::{Defined, PyDefinition};
use super::fit::{PyEstimates, Source};
use super::law::PyLaw;
use super::run::{Options, run};
use crate::batch::{self, Design, Limits, Many, Recipe, Results, Toys};
use crate::error::Result;
use crate::inference::true_values;
use crate::model::Dataset;
use crate::parallel::{Control, Job};
use crate::random::Seed;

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
            for (fit, &code) in unit.figures.chunks(width).zip(&unit.status) {
                fit.iter().enumerate().for_each(|(k, &figure)| {
                    out[k * count + status.len()] = if code == 0 { figure } else { f64::NAN }
                });
                status.push(code);
            }
        })
    })?;
    Ok((figures.finish(), PyArray1::from_vec(py, status)))
}

#[pyfunction]
pub fn fit_many<'py>(
    law: &Bound<'py, PyLaw>,
    data: Held,
    offsets: PyReadonlyArray1<usize>,
    start: Vec<(String, f64)>,
    sandwich: bool,
    options: Options,
) -> PyResult<Table<'py>> {
    let (recipe, offsets) = (Recipe::new(law.get().model()?, &start, sandwich)?, offsets.to_vec()?);
    let (width, data) = (recipe.width(), data.observations());
    let job = run(law.py(), &options, |control| Many::new(recipe, &data, &offsets, control))?;
    tabulate(law.py(), &job, width, offsets.len() - 1, &options)
}

/// How simulated data sets are made.
#[pyclass(name = "Design", module = "verosim._core", frozen)]
pub struct PyDesign(Design);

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

    /// `censor` holds an array for each modelled column, empty if it is not censored.
    #[staticmethod]
    fn of(
        truth: &PyLaw,
        estimates: Option<&PyEstimates>,
        rows: Option<f64>,
        given: Vec<(String, Floats)>,
        censor: Vec<Floats>,
    ) -> Result<Self> {
        let model = truth.model()?;
        let values = estimates.map_or_else(
            || model.require_fixed().map(|()| vec![]),
            |fit| Ok(fit.checked(model.parameters.len())?.values.clone()),
        )?;
        let given = given.into_iter().map(|(name, values)| (name, values.values().into())).collect();
        Design::new(model, values, rows, given, owned(censor).into_iter().map(Limits::right).collect())
            .map(Self)
    }

    /// Data sets like those of the first fit, with the covariates of all.
    #[staticmethod]
    fn like(fits: Vec<Source>, censor: Vec<Floats>) -> Result<Self> {
        let opened =
            fits.iter().map(|fit| Ok((fit.open()?, fit.observations()))).collect::<Result<Vec<_>>>()?;
        let pairs: Vec<_> = opened.iter().map(|((model, ..), data)| (model, data)).collect();
        Design::like(&pairs, &opened[0].0.1.values, owned(censor), &Control::serial()).map(Self)
    }

    /// `law` as it is fitted to these data sets.
    fn adapt(&self, law: &PyLaw) -> Result<PyDefinition> {
        Ok(PyDefinition(Defined::Resolved(self.0.adapt(law.model()?)?)))
    }

    /// The values at which `law` is the truth; NaN where there are none.
    fn true_values(&self, py: Python, law: &PyLaw) -> PyResult<Vec<f64>> {
        let (model, design) = (law.model()?, &self.0);
        run(py, &Options::default(), |control| {
            true_values((&design.truth, &design.values), &model, &design.given, control)
        })
    }

    /// Toy `index`: `law` with the toy's outside measurements, its columns, each a kind and two arrays, and
    /// its counts.
    fn draw<'py>(&self, py: Python<'py>, law: &PyLaw, seed: u64, index: usize) -> Result<Drawn<'py>> {
        let (design, mut drawer) = (&self.0, self.0.drawer());
        design.draw(&mut drawer, Seed(seed), index, &Control::serial())?;
        let toy = &drawer.toys[index % design.together()];
        let convert = |column: &crate::model::Column| {
            let (kind, first, second) = match *column {
                crate::model::Column::Values(values) => ("values", values, &[][..]),
                crate::model::Column::Censored { low, high } => ("censored", low, high),
                crate::model::Column::Histogram { counts, edges } => ("histogram", counts, edges),
            };
            (kind, vector(py, first.into()), vector(py, second.into()))
        };
        let model = law.model()?.remeasured(&toy.moves)?;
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
pub struct Plan<'py>(PyRef<'py, PyLaw>, Vec<f64>, Vec<(String, f64)>, bool);

impl Plan<'_> {
    fn recipe(&self) -> Result<Recipe> {
        let mut recipe = Recipe::new(self.0.model()?, &[], self.3)?;
        // Where there is no search, a start would only be slower than each toy's own.
        if recipe.needs_search() {
            recipe = Recipe::new(recipe.model, &self.2, self.3)?;
        }
        Ok(if self.1.len() == recipe.start.len() { recipe.hinted(&self.1) } else { recipe })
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
    let recipe = plan.recipe()?;
    let width = recipe.width();
    let job = run(py, &options, |control| Toys::fits(design.0.clone(), recipe, count, Seed(seed), control))?;
    tabulate(py, &job, width, count, &options)
}

#[pyfunction]
pub fn toy_ratios<'py>(
    py: Python<'py>,
    design: &PyDesign,
    null: Plan,
    alt: Plan,
    count: usize,
    seed: u64,
    options: Options,
) -> PyResult<Vector<'py>> {
    let (null, alt, mut ratios) = (null.recipe()?, alt.recipe()?, Vec::new());
    run(py, &options, |control| {
        control.run_each(&Toys::ratios(design.0.clone(), null, alt, count, Seed(seed), control)?, |unit| {
            ratios.extend(unit.figures)
        })
    })?;
    Ok(vector(py, ratios))
}

/// Gives each test's name, statistic and p-value, the p-value of the whole, the toys that had a fit, and
/// that p-value extrapolated.
#[pyfunction]
pub fn goodness(
    py: Python,
    design: &PyDesign,
    plan: Plan,
    data: Held,
    count: usize,
    seed: u64,
    options: Options,
) -> PyResult<(Vec<batch::Test>, f64, usize, f64)> {
    let recipe = plan.recipe()?;
    let data = Dataset::new(&recipe.model, &data.observations())?;
    let found = run(py, &options, |control| {
        batch::goodness(design.0.clone(), recipe, &data, count, Seed(seed), control)
    })?;
    Ok((found.tests, found.pvalue, found.toys, found.extrapolated))
}

/// The law with its numbers left out, where they can be fitted.
#[pyfunction]
pub fn freed(law: &PyLaw) -> Result<PyDefinition> {
    law.model()?.freed().map(|(model, _)| PyDefinition::of(model))
}

#[pyfunction]
pub fn statuses() -> Vec<&'static str> {
    batch::STATUSES.into()
}
