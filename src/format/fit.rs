//! The fit of a model or a function, as a file holds it. Figures go by name, so that the order in
//! which a release lists a model's parameters and columns does not matter.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Digest;
use super::diagnostics::Diagnostics;
use super::uncertainty::{self, Block, Rows};
use crate::error::{Result, show};
use crate::fit::{Estimates, LocalMaximum};
use crate::model::Model;
use crate::real::{self, Real};
use crate::refuse;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelFit {
    model: super::Model,
    estimates: Figures,
    digests: Vec<(String, Digest)>,
    weighted: bool,
    incomplete: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    intervals: Vec<Interval>,
}

/// A parameter's 95% interval, as the fit prints it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Interval {
    name: String,
    ends: [Real; 2],
    method: String,
    note: Option<String>,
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
    /// Empty if there are `blocks`.
    covariance: Rows,
    /// A matrix `R` with a row for each parameter, where `R R'` is the covariance.
    root: Option<Rows>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    blocks: Vec<Block>,
    #[serde(with = "real::one")]
    loglik: f64,
    n: f64,
    /// Their values are in the order of `parameters`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    other_maxima: Vec<Maximum>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    at_limit: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    diagnostics: Option<Diagnostics>,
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

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Maximum {
    #[serde(with = "real::many")]
    values: Vec<f64>,
    #[serde(with = "real::one")]
    loglik: f64,
}

/// What a fit keeps of its rows.
pub struct FittedRows {
    /// One for each of the model's columns.
    pub digests: Vec<u64>,
    pub weighted: bool,
    /// Whether a column was censored or binned.
    pub incomplete: bool,
    /// Each parameter's printed interval with its method and note, or none.
    pub intervals: Vec<([f64; 2], String, Option<String>)>,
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

fn check_size(estimates: &Estimates, count: usize) -> Result<()> {
    if !estimates.is_for(count) {
        refuse!(Argument, "the estimates do not belong to the model's {count} parameters");
    }
    Ok(())
}

impl Figures {
    fn of(names: Vec<String>, own: &Estimates) -> Result<Self> {
        check_size(own, names.len())?;
        let parameter = |(i, name): (usize, String)| Parameter {
            name,
            value: own.values[i],
            at_bound: own.at_bound[i],
            inflation: own.inflation.get(i).copied().map(Real),
        };
        let (covariance, root, blocks) = uncertainty::write(&own.uncertainty);
        let parameters = names.into_iter().enumerate().map(parameter).collect();
        Ok(Self {
            parameters,
            covariance,
            root,
            blocks,
            loglik: own.loglik,
            n: own.size,
            other_maxima: own
                .others
                .iter()
                .map(|other| Maximum { values: other.values.clone(), loglik: other.loglik })
                .collect(),
            at_limit: own.at_limit.clone(),
            diagnostics: own.diagnostics.map(Diagnostics::of),
        })
    }

    fn open(&self, bounds: &Bounds) -> Result<Estimates> {
        let order =
            places(&names(bounds), self.parameters.iter().map(|parameter| &parameter.name), "estimates")?;
        let (count, parameters) = (order.len(), || order.iter().map(|&i| &self.parameters[i]));
        let values: Vec<f64> = parameters().map(|parameter| parameter.value).collect();
        let uncertainty = uncertainty::read((&self.covariance, &self.root, &self.blocks), &order, &values)?;
        for (i, (Parameter { name, value, .. }, (_, lower, upper))) in parameters().zip(bounds).enumerate() {
            if !(lower..=upper).contains(&value) {
                refuse!(Argument, "'{name}' is {}, which is outside its range", show(*value));
            }
            if uncertainty.at(i, i).is_nan() {
                refuse!(Argument, "the variance of '{name}' is NaN");
            }
        }
        if self.n < 0.0 || self.loglik.is_nan() {
            refuse!(Argument, "its n is {} and its loglik {}", show(self.n), show(self.loglik));
        }
        if self.other_maxima.iter().any(|other| other.values.len() != count || other.loglik.is_nan()) {
            refuse!(Argument, "each of its other maxima must have {count} values and a loglik");
        }
        let in_order = |other: &Maximum| LocalMaximum {
            values: order.iter().map(|&i| other.values[i]).collect(),
            loglik: other.loglik,
        };
        let estimates = Estimates {
            others: self.other_maxima.iter().map(in_order).collect(),
            values,
            uncertainty,
            at_bound: parameters().map(|parameter| parameter.at_bound).collect(),
            at_limit: self.at_limit.clone(),
            diagnostics: self.diagnostics.as_ref().map(Diagnostics::open).transpose()?,
            loglik: self.loglik,
            size: self.n,
            inflation: parameters().filter_map(|parameter| Some(parameter.inflation?.0)).collect(),
        };
        check_size(&estimates, count)?;
        Ok(estimates)
    }
}

/// Each parameter's name and its lower and upper bound.
pub type Bounds = Vec<(String, f64, f64)>;

fn bounds(model: &Model) -> Bounds {
    model.parameters.iter().map(|own| (own.name.clone(), own.lower, own.upper)).collect()
}

fn names(bounds: &Bounds) -> Vec<String> {
    bounds.iter().map(|(name, ..)| name.clone()).collect()
}

impl ModelFit {
    pub fn of(model: &Model, estimates: &Estimates, rows: FittedRows) -> Result<Self> {
        let interval = |(name, (ends, method, note)): (_, ([f64; 2], _, _))| Interval {
            name,
            ends: ends.map(Real),
            method,
            note,
        };
        Ok(Self {
            model: model.definition.clone().into(),
            estimates: Figures::of(names(&bounds(model)), estimates)?,
            digests: model.columns.iter().cloned().zip(rows.digests.into_iter().map(Digest)).collect(),
            weighted: rows.weighted,
            incomplete: rows.incomplete,
            intervals: names(&bounds(model)).into_iter().zip(rows.intervals).map(interval).collect(),
        })
    }

    pub fn open(self) -> Result<(Model, Estimates, FittedRows)> {
        let model = Model::define(self.model.into())?;
        let estimates = self.estimates.open(&bounds(&model))?;
        let order = places(&model.columns, self.digests.iter().map(|(column, _)| column), "digests")?;
        let digests = order.into_iter().map(|i| self.digests[i].1.0).collect();
        let named = if self.intervals.is_empty() { Vec::new() } else { names(&bounds(&model)) };
        let order = places(&named, self.intervals.iter().map(|own| &own.name), "intervals")?;
        let kept = order.into_iter().map(|i| &self.intervals[i]);
        let intervals =
            kept.map(|own| (own.ends.map(|end| end.0), own.method.clone(), own.note.clone())).collect();
        Ok((
            model,
            estimates,
            FittedRows { digests, weighted: self.weighted, incomplete: self.incomplete, intervals },
        ))
    }
}

impl FunctionFit {
    pub fn of(bounds: Bounds, estimates: &Estimates) -> Result<Self> {
        Ok(Self {
            estimates: Figures::of(names(&bounds), estimates)?,
            bounds: bounds.into_iter().map(|(name, lower, upper)| (name, Real(lower), Real(upper))).collect(),
        })
    }

    pub fn open(self) -> Result<(Bounds, Estimates)> {
        let bounds = self.bounds.into_iter().map(|(name, lower, upper)| (name, lower.0, upper.0)).collect();
        let estimates = self.estimates.open(&bounds)?;
        Ok((bounds, estimates))
    }
}
