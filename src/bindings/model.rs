//! The base class of distributions and models. Its methods are here, not in Python, so that a call
//! on a small array costs a fraction of a microsecond.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyCFunction, PyDict, PyFloat, PyInt};

use super::arrays::{Floats, Held, HeldColumn, Output, slices};
use super::definition::{Defined, Given, PyDefinition};
use super::run::{Options, run};
use super::storage::to_json;
use crate::data::{Level, Observations};
use crate::error::Result;
use crate::family::Side;
use crate::model::{Model, ModelSpec, Origin, Pending, Pointwise, Query};
use crate::parallel::Control;
use crate::random::Seed;

type Any<'py> = Bound<'py, PyAny>;
/// A component's name, share and distribution.
type Share = (String, f64, PyDefinition);

/// A call on fewer values keeps the GIL.
const BRIEF: usize = 2048;

#[pyclass(name = "ModelSpec", module = "verosim._core", frozen, subclass)]
pub struct PyModelSpec {
    pub defined: Defined,
    pointwise: Mutex<Pointwise>,
}

impl PyModelSpec {
    pub fn model(&self) -> Result<Arc<Model>> {
        self.defined.model()
    }

    /// Runs `work` on `len` values, with the machines that this model keeps unless they are in use.
    fn work<T: Send>(
        &self,
        py: Python,
        len: usize,
        threads: Option<&Any>,
        work: impl FnOnce(&mut Pointwise, &Control) -> Result<T> + Send,
    ) -> PyResult<T> {
        let options = Options::with_threads(threads)?;
        let work = |control: &Control| match self.pointwise.try_lock() {
            Ok(mut kept) => work(&mut kept, control),
            Err(_) => work(&mut Pointwise::default(), control),
        };
        if len < BRIEF { Ok(work(&Control::serial())?) } else { run(py, &options, work) }
    }

    /// Itself, with any parameters that await data listed from a `table`.
    fn expanded<'py>(this: &Bound<'py, Self>, table: Option<&Any<'py>>) -> PyResult<Bound<'py, Self>> {
        match table.filter(|_| this.get()._is_pending()) {
            Some(table) => Ok(this.call_method1("_expanded", (table,))?.cast_into()?),
            None => Ok(this.clone()),
        }
    }

    fn query<'py>(
        this: &Bound<'py, Self>,
        query: Query,
        x: &Any<'py>,
        threads: Option<&Any>,
    ) -> PyResult<Any<'py>> {
        let this = &Self::expanded(this, Some(x))?;
        let (py, model) = (this.py(), this.get().model()?);
        let answer = |data: &Observations, out: &mut [f64]| {
            this.get()
                .work(py, out.len(), threads, |kept, control| kept.query(&model, query, data, out, control))
        };
        let shaped = |data: &Observations, shape: &[usize]| {
            let mut out = Output::new(py, shape)?;
            answer(data, out.values())?;
            if shape.is_empty() { Ok(PyFloat::new(py, out.values()[0]).into_any()) } else { Ok(out.finish()) }
        };
        if takes_bare_numbers(&model) {
            if let Ok(x) = x.cast::<PyFloat>() {
                let mut out = [0.0];
                answer(&Observations::plain([&[x.value()][..]]), &mut out)?;
                return Ok(PyFloat::new(py, out[0]).into_any());
            }
            if let Some(x) = Floats::exactly(x) {
                return shaped(&Observations::plain([x.values()]), x.shape());
            }
        }
        let held: Held = this.call_method1(intern!(py, "_points"), (x,))?.extract()?;
        let (HeldColumn::Values(first) | HeldColumn::Censored(first, _) | HeldColumn::Histogram(first, _)) =
            &held.0[0];
        shaped(&held.observations(), first.shape())
    }
}

/// Whether its data are one column of numbers, which need nothing of Python's layer.
fn takes_bare_numbers(model: &Model) -> bool {
    !model.is_table() && !model.has_levels()
}

/// A seed that no other call gets, in this process or another.
fn fresh_seed(py: Python) -> PyResult<Seed> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    static STARTED: PyOnceLock<()> = PyOnceLock::new();
    // The process and the time tell apart forked children, which inherit the random keys. Reading
    // them at every call would take longer than drawing ten values.
    let restart =
        || NEXT.store(RandomState::new().hash_one((std::process::id(), SystemTime::now())), Relaxed);
    STARTED.get_or_try_init(py, || {
        restart();
        if let Some(register) = py.import("os")?.getattr_opt("register_at_fork")? {
            let hook = PyCFunction::new_closure(py, None, None, move |_, _| restart())?;
            register.call((), Some(&[("after_in_child", hook)].into_py_dict(py)?))?;
        }
        PyResult::Ok(())
    })?;
    Ok(Seed(NEXT.fetch_add(1, Relaxed)))
}

/// The seed that the user's `seed=` stands for.
fn seed_of(py: Python, seed: Option<&Any>) -> PyResult<Seed> {
    let Some(seed) = seed else { return fresh_seed(py) };
    match seed.cast::<PyInt>().ok().and_then(|seed| seed.extract().ok()) {
        Some(seed) => Ok(Seed(seed)),
        None => py.import("verosim._base._run")?.call_method1("resolve_seed", (seed,))?.extract().map(Seed),
    }
}

macro_rules! methods {
    ($($(#[doc = $doc:literal])* $name:ident($arg:ident) = $query:expr;)* @ $($rest:tt)*) => {
        #[pymethods]
        impl PyModelSpec {
            $(
                $(#[doc = $doc])*
                #[pyo3(signature = ($arg, *, threads=None))]
                fn $name<'py>(this: &Bound<'py, Self>, $arg: &Any<'py>, threads: Option<&Any>) -> PyResult<Any<'py>> {
                    Self::query(this, $query, $arg, threads)
                }
            )*
            $($rest)*
        }
    };
}

methods! {
    /// The log of the density, or of the mass, at each value or row.
    ///
    /// >>> round(vs.Normal(0, 1).logpdf(40.0), 3)
    /// -800.919
    logpdf(x) = Query::Logpdf;
    /// The density at each value or row; for a discrete family, the mass.
    ///
    /// >>> vs.Uniform(0, 1).pdf([0.5, 2.0])
    /// array([1., 0.])
    pdf(x) = Query::Pdf;
    /// Another name for `pdf`.
    ///
    /// >>> round(vs.Binomial(2, 0.5).pmf(1), 12)
    /// 0.5
    pmf(x) = Query::Pdf;
    /// P(X <= x).
    ///
    /// >>> vs.Uniform(0, 4).cdf(1)
    /// 0.25
    cdf(x) = Query::Tail(Side::Lower);
    /// P(X > x), with all its digits however small it is.
    ///
    /// >>> f"{vs.Normal(0, 1).sf(10):.4g}"
    /// '7.62e-24'
    sf(x) = Query::Tail(Side::Upper);
    /// The log of `cdf`, also where that underflows.
    ///
    /// >>> round(vs.Normal(0, 1).logcdf(-50), 3)
    /// -1254.831
    logcdf(x) = Query::LogTail(Side::Lower);
    /// The log of `sf`, also where that underflows.
    ///
    /// >>> vs.Exponential(rate=2).logsf(1000)
    /// -2000.0
    logsf(x) = Query::LogTail(Side::Upper);
    /// The least x whose `cdf` reaches `q`.
    ///
    /// >>> round(vs.Normal(0, 1).ppf(0.975), 6)
    /// 1.959964
    ppf(q) = Query::Quantile(Side::Lower);
    /// The least x whose `sf` is down to `q`.
    ///
    /// >>> round(vs.Normal(0, 1).isf(1e-20), 4)
    /// 9.2623
    isf(q) = Query::Quantile(Side::Upper);
    @

    #[new]
    fn new(definition: &PyDefinition) -> Self {
        Self { defined: definition.0.clone(), pointwise: Mutex::default() }
    }

    /// The log-likelihood of the data, all constants included.
    ///
    /// >>> round(vs.Normal(0, 1).loglik([0.0, 1.0]), 6)
    /// -2.337877
    #[pyo3(signature = (data, *, threads=None))]
    fn loglik(this: &Bound<Self>, data: &Any, threads: Option<&Any>) -> PyResult<f64> {
        let this = &Self::expanded(this, Some(data))?;
        let (py, model) = (this.py(), this.get().model()?);
        let sum = |data: &Observations| this.get().work(py, data.len(), threads, |kept, control| kept.loglik(&model, data, control));
        match Floats::exactly(data).filter(|x| x.shape().len() == 1 && takes_bare_numbers(&model)) {
            Some(x) => sum(&Observations::plain([x.values()])),
            None => sum(&this.call_method1(intern!(py, "_observe"), (data,))?.extract::<Held>()?.observations()),
        }
    }

    /// `n` random values, or for a `Model` a dict of columns. `given` is a table of the covariates.
    ///
    /// >>> vs.Model(x=vs.Normal(0, 1), y=vs.Normal(vs.col("x"), 1)).sample(5, seed=1)["y"].shape
    /// (5,)
    #[pyo3(signature = (n, seed=None, *, given=None, threads=None))]
    fn sample<'py>(
        this: &Bound<'py, Self>,
        n: &Any<'py>,
        seed: Option<&Any<'py>>,
        given: Option<&Any<'py>>,
        threads: Option<&Any<'py>>,
    ) -> PyResult<Any<'py>> {
        let this = &Self::expanded(this, given)?;
        let (py, model, seed) = (this.py(), this.get().model()?, seed_of(this.py(), seed)?);
        let (n, covariates): (usize, Vec<Floats>) = match n.cast_exact::<PyInt>().ok().and_then(|n| n.extract().ok()) {
            Some(n @ ..1_000_000) if given.is_none() => (n, Vec::new()),
            _ => this.call_method1(intern!(py, "_sample_arguments"), (n, given))?.extract()?,
        };
        let mut columns = (0..model.modelled).map(|_| Output::new(py, &[n])).collect::<PyResult<smallvec::SmallVec<[_; 2]>>>()?;
        let mut out: smallvec::SmallVec<[_; 2]> = columns.iter_mut().map(Output::values).collect();
        let given = slices(&covariates);
        this.get().work(py, n, threads, |kept, control| kept.sample(&model, &given, seed, &mut out, control))?;
        drop(out);
        if takes_bare_numbers(&model) {
            return Ok(columns.remove(0).finish());
        }
        let table = PyDict::new(py);
        for (name, column) in model.columns.iter().zip(columns.into_iter().map(Output::finish).chain(covariates.into_iter().map(Floats::into_any))) {
            table.set_item(name, column)?;
        }
        this.call_method1(intern!(py, "_sampled"), (table,))
    }

    /// The modelled columns, then the covariates. A lone distribution's column has an empty name.
    #[getter]
    fn _columns(&self) -> Result<Vec<String>> {
        Ok(self.model()?.columns.clone())
    }

    #[getter]
    fn _modelled(&self) -> Result<usize> {
        Ok(self.model()?.modelled)
    }

    /// The names of the free parameters.
    ///
    /// >>> vs.Model(size=vs.Normal(mu=vs.Param("m"))).free
    /// ['m', 'size.sigma']
    #[getter]
    fn free(&self) -> Result<Vec<String>> {
        Ok(self.model()?.parameters.iter().map(|parameter| parameter.name.clone()).collect())
    }

    #[getter]
    fn _has_levels(&self) -> bool {
        matches!(&self.defined, Defined::Resolved(model) if model.has_levels())
    }

    fn _levels(&self, column: usize) -> Result<Option<Vec<Level>>> {
        Ok(self.model()?.levels(column).map(<[_]>::to_vec))
    }

    #[getter]
    fn _is_pending(&self) -> bool {
        matches!(&self.defined, Defined::Resolved(model) if !model.pending.is_empty())
    }

    /// The name and the text of each formula that has yet to be written out.
    fn _formulas(&self) -> Result<Vec<(String, String)>> {
        let named = |own: &Pending| match &own.origin {
            Origin::Formula(text) => Some((own.param.name.clone(), text.clone())),
            Origin::Column(_) => None,
        };
        Ok(self.model()?.pending.iter().filter_map(named).collect())
    }

    fn _with_formulas(&self, formulas: Vec<(String, String, Given)>) -> Result<PyDefinition> {
        let formulas: Vec<_> = formulas.into_iter().map(|(name, text, given)| (name, text, given.0)).collect();
        self.model()?.with_formulas(&formulas).map(PyDefinition::of)
    }

    /// With the levels that were `seen` in each column, wherever it has none.
    fn _learning(&self, seen: HashMap<String, Vec<Level>>) -> Result<PyDefinition> {
        self.model()?.learning(|name| seen.get(name).map(Vec::as_slice)).map(PyDefinition::of)
    }

    /// Each part of a simultaneous model: its name, its definition alone, and the places of its columns.
    fn _channels(&self) -> Result<Vec<(String, PyDefinition, Vec<usize>)>> {
        let (model, ModelSpec::Simultaneous(parts)) = (self.model()?, self.defined.spec()) else { return Ok(Vec::new()) };
        let each = parts.iter().zip(&model.channels);
        each.map(|((name, spec), own)| Ok((name.clone(), PyDefinition::from_spec(spec.clone())?, own.columns.clone()))).collect()
    }

    fn _is_discrete(&self, column: usize) -> Result<bool> {
        Ok(self.model()?.is_discrete(column))
    }

    fn _fixed(&self, values: Vec<(String, f64)>) -> Result<PyDefinition> {
        self.model()?.fix(&values).map(PyDefinition::of)
    }

    fn _shifted(&self, by: Given) -> Result<PyDefinition> {
        PyDefinition::from_spec(self.defined.spec().shift(&by.0)?)
    }

    fn _truncated(&self, low: Option<Given>, high: Option<Given>) -> Result<PyDefinition> {
        PyDefinition::from_spec(self.defined.spec().truncate(low.map(|given| given.0), high.map(|given| given.0))?)
    }

    fn _marginal(&self, column: &str) -> Result<PyDefinition> {
        self.model()?.marginal(column).map(PyDefinition::of)
    }

    fn _given(&self, values: Vec<(String, f64)>) -> Result<PyDefinition> {
        self.model()?.given(&values).map(PyDefinition::of)
    }

    /// A mixture's names, shares and components, and the sum of its yields if it has them.
    fn _components(&self) -> Result<(Vec<Share>, Option<f64>)> {
        let model = self.model()?;
        let shares = model.components()?.into_iter().map(|(name, share, own)| (name, share, PyDefinition::of(own)));
        Ok((shares.collect(), model.expected_rows(&[])))
    }

    fn _curve_covariates(&self) -> Result<Vec<String>> {
        Ok(self.model()?.curve_covariates().into_iter().cloned().collect())
    }

    fn _json(&self) -> PyResult<String> {
        to_json(&self.defined.record())
    }

    fn __repr__(&self) -> String {
        self.defined.spec().to_string()
    }
}
