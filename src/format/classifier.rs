//! A classifier as a file holds it, with the scores of its labelled rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Object;
use crate::error::Result;
use crate::{classify, real};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Classifier {
    pub good: Object,
    /// Unless there are `kinds`, or no bad class.
    pub bad: Option<Object>,
    #[serde(with = "real::one")]
    pub cut: f64,
    #[serde(with = "real::one")]
    pub guard: f64,
    pub seed: Option<u64>,
    /// For the good class and the bad: the cross-validated rows, and the p-value of goodness of fit.
    #[serde(default)]
    pub held_out: [Option<HeldOut>; 2],
    #[serde(default)]
    pub goodness: [Option<f64>; 2],
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kinds: Vec<Kind>,
    /// The share of good rows that set the cut of one class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alpha: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub training: Option<Training>,
}

/// What was chosen for a classifier that was trained on a table.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Training {
    /// The label of the good rows.
    good: serde_json::Value,
    pooling: f64,
    shrinkage: f64,
    transformed: Vec<String>,
    /// The reason for each column.
    left_out: BTreeMap<String, String>,
    candidates: usize,
    folds: usize,
    seed: u64,
}

/// A kind of defect.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kind {
    /// Text, a number or a truth value.
    pub name: serde_json::Value,
    /// In proportion to its share of the bad class.
    pub amount: f64,
    pub class: Object,
    pub held_out: Option<HeldOut>,
    pub goodness: Option<f64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HeldOut {
    #[serde(with = "real::many")]
    scores: Vec<f64>,
    #[serde(with = "real::many")]
    resubstituted: Vec<f64>,
    weights: Vec<f64>,
    size: f64,
    folds: Option<usize>,
    slack: f64,
    outlying: Option<Outlying>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Outlying {
    #[serde(with = "real::many")]
    scores: Vec<f64>,
    #[serde(with = "real::many")]
    excess: Vec<f64>,
    #[serde(with = "real::many")]
    surprise: Vec<f64>,
    weights: Vec<f64>,
    size: f64,
}

impl HeldOut {
    pub fn of(rows: &classify::HeldOut) -> Self {
        let classify::HeldOut { scores, resubstituted, weights, size, folds, slack, outlying } = rows.clone();
        let outlying = outlying.map(|classify::Outlying { scores, excess, surprise, weights, size }| {
            Outlying { scores, excess, surprise, weights, size }
        });
        Self { scores, resubstituted, weights, size, folds, slack, outlying }
    }

    pub fn open(self) -> Result<classify::HeldOut> {
        let Self { scores, resubstituted, weights, size, folds, slack, outlying } = self;
        let outlying = outlying.map(|Outlying { scores, excess, surprise, weights, size }| {
            classify::Outlying { scores, excess, surprise, weights, size }
        });
        let rows = classify::HeldOut { scores, resubstituted, weights, size, folds, slack, outlying };
        rows.check()?;
        Ok(rows)
    }
}
