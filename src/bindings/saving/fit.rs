//! The fit of a model or a function, as a file holds it. Figures go by name, so that the order in
//! which a release lists a model's parameters and columns does not matter.

use pyo3::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::SavedModel;
use crate::bindings::definition::PyDefinition;
use crate::bindings::fit::PyEstimates;
use crate::bindings::model::PyModelSpec;
use crate::error::{Result, show};
use crate::fit::{Estimates, LocalMaximum};
use crate::math::linalg::Matrix;
use crate::model::Model;
use crate::real::{self, Real};
use crate::refuse;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelFit {
    model: SavedModel,
    estimates: Figures,
    digests: Vec<(String, Digest)>,
    weighted: bool,
    /// Whether a column was censored or binned.
    incomplete: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FunctionFit {
    estimates: Figures,
    bounds: Vec<(String, Real, Real)>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Figures {
    parameters: Vec<Parameter>,
    covariance: Vec<Vec<Real>>,
    /// A matrix `R` with a row for each parameter, where `R R'` is the covariance.
    root: Option<Vec<Vec<Real>>>,
    #[serde(with = "real::one")]
    loglik: f64,
    n: f64,
    /// Their values are in the order of `parameters`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    other_maxima: Vec<LocalMaximum>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    at_limit: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Parameter {
    name: String,
    #[serde(with = "real::one")]
    value: f64,
    at_bound: bool,
    /// The sandwich variance over the Hessian's.
    inflation: Option<Real>,
}

/// Written in hexadecimal, since many readers of JSON round a 64-bit integer.
#[derive(Clone, Copy, Serialize, Deserialize, FromPyObject, IntoPyObject)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(u64);

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        format!("{:016x}", digest.0)
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(Self).map_err(|_| "a digest is not 16 hexadecimal digits")
    }
}

/// Where each of `wanted` stands among `found`, which must hold the same names once each.
fn places<'a>(
    wanted: &[String],
    found: impl ExactSizeIterator<Item = &'a String>,
    what: &str,
) -> Result<Vec<usize>> {
    let count = found.len();
    let mut known: FxHashMap<_, _> = found.zip(0..).collect();
    match wanted.iter().map(|name| known.remove(name)).collect::<Option<Vec<usize>>>() {
        Some(places) if places.len() == count => Ok(places),
        _ => refuse!(Argument, "its {what} must be those of {wanted:?}"),
    }
}

impl Figures {
    fn of(names: Vec<String>, estimates: &PyEstimates) -> Result<Self> {
        let own = estimates.checked(names.len())?;
        let parameter = |(i, name): (usize, String)| Parameter {
            name,
            value: own.values[i],
            at_bound: own.at_bound[i],
            inflation: own.inflation.get(i).copied().map(Real),
        };
        let rows = |matrix: &Matrix| {
            (0..matrix.size).map(|i| matrix[i].iter().copied().map(Real).collect()).collect()
        };
        let (covariance, root) = (rows(&own.covariance), own.root.as_ref().map(rows));
        let parameters = names.into_iter().enumerate().map(parameter).collect();
        Ok(Self {
            parameters,
            covariance,
            root,
            loglik: own.loglik,
            n: own.size,
            other_maxima: own.others.clone(),
            at_limit: own.at_limit.clone(),
        })
    }

    fn open(&self, bounds: &Bounds) -> Result<PyEstimates> {
        let order =
            places(&names(bounds), self.parameters.iter().map(|parameter| &parameter.name), "estimates")?;
        let (count, parameters) = (order.len(), || order.iter().map(|&i| &self.parameters[i]));
        let is_square =
            |rows: &Vec<Vec<Real>>| rows.len() == count && rows.iter().all(|row| row.len() == count);
        if !self.root.iter().chain([&self.covariance]).all(is_square) {
            refuse!(Argument, "its covariance and any root must have {count} rows and columns");
        }
        let covariance = Matrix::from_fn(count, |i, j| self.covariance[order[i]][order[j]].0);
        for (i, (Parameter { name, value, .. }, (_, lower, upper))) in parameters().zip(bounds).enumerate() {
            if !(lower..=upper).contains(&value) {
                refuse!(Argument, "'{name}' is {}, which is outside its range", show(*value));
            }
            if covariance[(i, i)].is_nan() {
                refuse!(Argument, "the variance of '{name}' is NaN");
            }
        }
        if self.n < 0.0 || self.loglik.is_nan() {
            refuse!(Argument, "its n is {} and its loglik {}", show(self.n), show(self.loglik));
        }
        if self.other_maxima.iter().any(|other| other.values.len() != count || other.loglik.is_nan()) {
            refuse!(Argument, "each of its other maxima must have {count} values and a loglik");
        }
        let in_order = |other: &LocalMaximum| LocalMaximum {
            values: order.iter().map(|&i| other.values[i]).collect(),
            loglik: other.loglik,
        };
        let estimates = PyEstimates(Estimates {
            others: self.other_maxima.iter().map(in_order).collect(),
            root: self.root.as_ref().map(|root| Matrix::from_fn(count, |i, j| root[order[i]][j].0)),
            values: parameters().map(|parameter| parameter.value).collect(),
            covariance,
            at_bound: parameters().map(|parameter| parameter.at_bound).collect(),
            at_limit: self.at_limit.clone(),
            loglik: self.loglik,
            size: self.n,
            inflation: parameters().filter_map(|parameter| Some(parameter.inflation?.0)).collect(),
        });
        estimates.checked(count)?;
        Ok(estimates)
    }
}

/// Each parameter's name and its lower and upper bound.
type Bounds = Vec<(String, f64, f64)>;

fn bounds(model: &Model) -> Bounds {
    model.parameters.iter().map(|own| (own.name.clone(), own.lower, own.upper)).collect()
}

fn names(bounds: &Bounds) -> Vec<String> {
    bounds.iter().map(|(name, ..)| name.clone()).collect()
}

/// A fit's law and estimates, each column's digest, and whether the data were weighted or incomplete.
type Parts<ModelSpec, Estimates> = (ModelSpec, Estimates, Vec<Digest>, bool, bool);

impl ModelFit {
    pub fn of(parts: Parts<PyRef<PyModelSpec>, PyRef<PyEstimates>>) -> PyResult<Self> {
        let (spec, estimates, digests, weighted, incomplete) = parts;
        let model = spec.model()?;
        Ok(Self {
            model: SavedModel::of(&spec)?,
            estimates: Figures::of(names(&bounds(&model)), &estimates)?,
            digests: model.columns.iter().cloned().zip(digests).collect(),
            weighted,
            incomplete,
        })
    }

    pub fn open(self) -> Result<Parts<PyDefinition, PyEstimates>> {
        let model = Model::define(self.model.0)?;
        let estimates = self.estimates.open(&bounds(&model))?;
        let order = places(&model.columns, self.digests.iter().map(|(column, _)| column), "digests")?;
        let digests = order.into_iter().map(|i| self.digests[i].1).collect();
        Ok((PyDefinition::of(model), estimates, digests, self.weighted, self.incomplete))
    }
}

impl FunctionFit {
    pub fn of((bounds, estimates): (Bounds, PyRef<PyEstimates>)) -> Result<Self> {
        Ok(Self {
            estimates: Figures::of(names(&bounds), &estimates)?,
            bounds: bounds.into_iter().map(|(name, lower, upper)| (name, Real(lower), Real(upper))).collect(),
        })
    }

    pub fn open(self) -> Result<(Bounds, PyEstimates)> {
        let bounds = self.bounds.into_iter().map(|(name, lower, upper)| (name, lower.0, upper.0)).collect();
        let estimates = self.estimates.open(&bounds)?;
        Ok((bounds, estimates))
    }
}
