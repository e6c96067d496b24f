//! A regression as a file holds it. Python reads and writes this record as JSON, with the same keys.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Digest;
use super::diagnostics::Diagnostics;
use crate::error::Result;
use crate::real::{self, Real};
use crate::refuse;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Regression {
    formula: String,
    family: String,
    reml: bool,
    n: u64,
    dropped: u64,
    terms: Terms,
    reads: BTreeMap<String, Vec<String>>,
    levels: BTreeMap<String, Vec<Plain>>,
    transforms: BTreeMap<String, Plain>,
    /// Format 1 has none, and its terms are computed by the rules of that time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    coding: Option<Coding>,
    coefficients: Vec<Coefficient>,
    #[serde(with = "real::many")]
    covariance_root: Vec<f64>,
    #[serde(with = "real::one")]
    loglik: f64,
    #[serde(with = "real::one")]
    deviance: f64,
    #[serde(with = "real::one")]
    sigma: f64,
    analysis: Option<Analysis>,
    groupings: Vec<Grouping>,
    /// Of each grouping's standard deviations, and then of sigma.
    #[serde(with = "real::many")]
    sd_errors: Vec<f64>,
    /// Format 1 has none, and took the variances as known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    satterthwaite: Option<Satterthwaite>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    diagnostics: Option<Diagnostics>,
    digest: Digest,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Satterthwaite {
    points: Vec<Point>,
    #[serde(with = "real::many")]
    weights: Vec<f64>,
    residual_df: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Point {
    #[serde(with = "real::one")]
    sigma: f64,
    covariance_roots: Vec<Vec<Real>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Coding {
    flags: BTreeMap<String, Vec<String>>,
    summaries: BTreeMap<String, Plain>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Terms {
    response: Vec<Factor>,
    fixed: Vec<Vec<Factor>>,
    offsets: Vec<Factor>,
    groups: Vec<GroupTerm>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct GroupTerm {
    effects: Vec<Vec<Factor>>,
    by: Vec<Factor>,
    correlated: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Factor {
    text: String,
    is_code: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Coefficient {
    name: String,
    #[serde(with = "real::one")]
    value: f64,
    #[serde(with = "real::one")]
    error: f64,
    #[serde(with = "real::one")]
    statistic: f64,
    #[serde(with = "real::one")]
    pvalue: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Analysis {
    #[serde(with = "real::one")]
    r_squared: f64,
    #[serde(with = "real::one")]
    adj_r_squared: f64,
    #[serde(with = "real::one")]
    f: f64,
    df: u64,
    residual_df: u64,
    #[serde(with = "real::one")]
    pvalue: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Grouping {
    name: String,
    terms: Vec<Vec<String>>,
    singular: Vec<bool>,
    #[serde(with = "real::many")]
    sd: Vec<f64>,
    #[serde(with = "real::many")]
    covariance_root: Vec<f64>,
    levels: Vec<Plain>,
    #[serde(with = "real::many")]
    effects: Vec<f64>,
}

/// A level, or what a transform learnt.
type Plain = serde_json::Value;

impl Grouping {
    fn is_whole(&self) -> bool {
        let width = self.sd.len();
        width > 0
            && self.terms.iter().map(Vec::len).sum::<usize>() == width
            && self.singular.len() == self.terms.len()
            && self.covariance_root.len() == width * width
            && self.effects.len() == width * self.levels.len()
    }
}

impl Regression {
    fn has_points_of_its_own_sizes(
        &self,
        Satterthwaite { points, weights, residual_df }: &Satterthwaite,
    ) -> bool {
        let roots = self.groupings.iter().map(|grouping| &grouping.covariance_root);
        let sizes = [&self.covariance_root].into_iter().chain(roots).map(Vec::len);
        points.len() > 1
            && weights.len() == (points.len() - 1).pow(2)
            && *residual_df >= 1.0
            && points.iter().all(|point| point.covariance_roots.iter().map(Vec::len).eq(sizes.clone()))
    }

    /// Refuses parts that do not belong together.
    pub fn checked(self) -> Result<Self> {
        if !["gaussian", "binomial", "poisson"].contains(&self.family.as_str()) {
            refuse!(Argument, "there is no family '{}' of regressions", self.family);
        }
        self.diagnostics.as_ref().map(Diagnostics::open).transpose()?;
        let (width, is_multilevel) = (self.coefficients.len(), !self.groupings.is_empty());
        let sds: usize = self.groupings.iter().map(|grouping| grouping.sd.len()).sum();
        let rules = [
            ("covariance_root", self.covariance_root.len() == width * width),
            ("n", self.n >= width.max(1) as u64),
            ("groupings", self.groupings.iter().all(Grouping::is_whole)),
            ("terms", self.terms.groups.is_empty() != is_multilevel),
            ("sd_errors", self.sd_errors.len() == sds + usize::from(is_multilevel)),
            ("satterthwaite", self.satterthwaite.iter().all(|own| self.has_points_of_its_own_sizes(own))),
            ("analysis", self.analysis.is_some() == (self.family == "gaussian" && !is_multilevel)),
        ];
        match rules.into_iter().find(|(_, holds)| !holds) {
            Some((field, _)) => refuse!(Argument, "its '{field}' does not fit the rest of the regression"),
            None => Ok(self),
        }
    }
}
