//! Expressions and the definitions of models.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyType;

use super::model::PyModelSpec;
use super::storage::{from_json, to_json};
use crate::data::Level;
use crate::error::Result;
use crate::format;
use crate::model::{Component, Definition, Draft, Formula, Key, Model, ModelSpec, Origin, Param, Shrink};
use crate::real::Real;

#[pyclass(name = "Formula", module = "verosim._core", frozen)]
pub struct PyFormula(Draft);

/// A number or a `Formula`.
pub struct Given(pub Formula);

impl FromPyObject<'_, '_> for Given {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(Self(match object.cast::<PyFormula>() {
            Ok(formula) => formula.get().0.finish()?,
            Err(_) => Formula::number(object.extract()?),
        }))
    }
}

fn slots(given: Vec<Option<Given>>) -> Vec<Option<Formula>> {
    given.into_iter().map(|slot| slot.map(|given| given.0)).collect()
}

#[pymethods]
impl PyFormula {
    #[new]
    fn new(json: &str) -> PyResult<Self> {
        let formula: Formula = from_json(json)?;
        formula.check()?;
        Ok(Self(formula.into()))
    }

    #[staticmethod]
    fn param(
        name: String,
        start: Option<f64>,
        lower: Option<f64>,
        upper: Option<f64>,
        by: Option<String>,
    ) -> Result<Self> {
        let param = Param { name, start: start.map(Real), lower: lower.map(Real), upper: upper.map(Real) };
        let formula = match by {
            Some(column) => Formula::pending(param, Origin::Column(column)),
            None => Formula::param(param),
        };
        formula.map(|formula| Self(formula.into()))
    }

    #[staticmethod]
    fn linear(text: String, name: String) -> Result<Self> {
        Formula::pending(Param::named(name), Origin::Formula(text)).map(|formula| Self(formula.into()))
    }

    /// `key` is a column's name, or a formula.
    #[staticmethod]
    fn lookup(key: &Bound<PyAny>, levels: Vec<Level>, values: Vec<Given>) -> PyResult<Self> {
        let (mut formula, key) = match key.extract() {
            Ok(column) => (Formula(Vec::new()), Key::Column(column)),
            Err(_) => {
                let Given(formula) = key.extract()?;
                let last = formula.0.len() as u32 - 1;
                (formula, Key::Node(last))
            }
        };
        formula.push_lookup(key, levels.into_iter().zip(values.into_iter().map(|given| given.0)))?;
        Ok(Self(formula.into()))
    }

    #[staticmethod]
    fn column(name: String) -> Self {
        Self(Formula::column(name).into())
    }

    #[staticmethod]
    fn x() -> Self {
        Self(Formula::x().into())
    }

    #[staticmethod]
    fn apply(function: &str, operands: Vec<Bound<PyAny>>) -> PyResult<Self> {
        let draft = |operand: &Bound<PyAny>| match operand.cast::<Self>() {
            Ok(formula) => Ok(formula.get().0.clone()),
            Err(_) => operand.extract().map(|value| Formula::number(value).into()),
        };
        Ok(Self(Draft::apply(function, operands.iter().map(draft).collect::<PyResult<Vec<_>>>()?)?))
    }

    fn __str__(&self) -> Result<String> {
        Ok(self.0.finish()?.to_string())
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyType>, (String,))> {
        Ok((this.get_type(), (to_json(&this.get().0.finish()?)?,)))
    }
}

/// What a `ModelSpec` is made from.
#[pyclass(name = "Definition", module = "verosim._core", frozen)]
pub struct PyDefinition(pub Defined);

#[derive(Clone)]
pub enum Defined {
    Resolved(Arc<Model>),
    /// A multivariate normal that has yet to learn its columns.
    Unsized(ModelSpec),
}

impl Defined {
    pub fn spec(&self) -> &ModelSpec {
        match self {
            Self::Resolved(model) => &model.definition.spec,
            Self::Unsized(spec) => spec,
        }
    }

    pub fn model(&self) -> Result<Arc<Model>> {
        match self {
            Self::Resolved(model) => Ok(model.clone()),
            Self::Unsized(spec) => Model::new(spec.clone()).map(Arc::new),
        }
    }

    pub fn record(&self) -> format::Model {
        match self {
            Self::Resolved(model) => model.definition.clone().into(),
            Self::Unsized(spec) => Definition::of(spec.clone()).into(),
        }
    }
}

impl PyDefinition {
    pub fn of(model: Model) -> Self {
        Self(Defined::Resolved(Arc::new(model)))
    }

    pub fn define(definition: Definition) -> Result<Self> {
        definition.spec.check_depth(0)?;
        match definition.spec.width() {
            Some(_) => Model::define(definition).map(Self::of),
            None => Ok(Self(Defined::Unsized(definition.spec))),
        }
    }

    pub fn from_spec(spec: ModelSpec) -> Result<Self> {
        Self::define(Definition::of(spec))
    }
}

#[pymethods]
impl PyDefinition {
    #[new]
    fn new(json: &str) -> PyResult<Self> {
        Ok(Self::define(from_json::<format::Model>(json)?.into())?)
    }

    #[staticmethod]
    fn family(name: String, args: Vec<Option<Given>>) -> Result<Self> {
        Self::from_spec(ModelSpec::Family { name, args: slots(args) })
    }

    #[staticmethod]
    fn density(logpdf: Given, low: f64, high: f64) -> Result<Self> {
        Self::from_spec(ModelSpec::Density { logpdf: logpdf.0, support: [Real(low), Real(high)] })
    }

    #[staticmethod]
    fn categorical(levels: Vec<Level>, probs: Vec<Option<Given>>) -> Result<Self> {
        Self::from_spec(ModelSpec::Categorical { levels, probs: slots(probs) })
    }

    #[staticmethod]
    fn mixture(components: Vec<(String, PyRef<PyModelSpec>, Option<Given>)>, extended: bool) -> Result<Self> {
        let component = |(name, spec, weight): (_, PyRef<PyModelSpec>, Option<Given>)| Component {
            name,
            spec: spec.defined.spec().clone(),
            weight: weight.map(|given| given.0),
        };
        Self::from_spec(ModelSpec::Mixture {
            components: components.into_iter().map(component).collect(),
            extended,
        })
    }

    #[staticmethod]
    fn simultaneous(parts: Vec<(String, PyRef<PyModelSpec>)>) -> Result<Self> {
        Self::from_spec(ModelSpec::Simultaneous(
            parts.into_iter().map(|(name, spec)| (name, spec.defined.spec().clone())).collect(),
        ))
    }

    #[staticmethod]
    fn joint(parts: Vec<(Vec<String>, PyRef<PyModelSpec>)>) -> Result<Self> {
        Self::from_spec(ModelSpec::Joint(
            parts.into_iter().map(|(names, spec)| (names, spec.defined.spec().clone())).collect(),
        ))
    }

    /// `shrink` is left to the rows if it `is_auto`.
    #[staticmethod]
    fn multivariate_normal(
        mean: Vec<Option<Given>>,
        cov: Option<Vec<Vec<f64>>>,
        shrink: Option<f64>,
        is_auto: bool,
        transforms: Vec<Option<[f64; 4]>>,
    ) -> Result<Self> {
        let transforms = transforms.into_iter().map(|own| own.map(Into::into)).collect();
        let shrink = if is_auto { Some(Shrink::Auto) } else { shrink.map(|share| Shrink::By(Real(share))) };
        Self::from_spec(ModelSpec::multivariate_normal(slots(mean), cov.as_deref(), shrink, transforms)?)
    }
}
