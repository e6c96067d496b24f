//! Normal linear models, which need no tape: their likelihood is a function of cross-products.

// `zip` is not always inlined, and a call in a kernel spills every vector register.
#![allow(clippy::needless_range_loop)]

pub mod absorbed;
pub mod least_squares;
pub mod multilevel;

use serde::{Deserialize, Serialize};

use self::multilevel::{Satterthwaite, Variation};
use crate::fit::Diagnostics;
use crate::math::linalg::Matrix;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Solution {
    pub coefficients: Vec<f64>,
    /// `F`, where `F' F` is the coefficients' covariance.
    pub root: Matrix,
    pub loglik: f64,
    pub deviance: f64,
    /// The residual standard deviation; 1 where the family has none.
    pub sigma: f64,
    /// The response less its fitted mean. Only a full fit has them.
    pub residuals: Vec<f64>,
    pub variations: Vec<Variation>,
    /// Of a multilevel model's standard deviations, the residual one last.
    pub sd_errors: Vec<f64>,
    /// Only a full fit of a multilevel model has it.
    pub satterthwaite: Option<Satterthwaite>,
    #[serde(default)]
    pub diagnostics: Diagnostics,
}

impl Solution {
    /// The estimates: the coefficients, then each grouping's standard deviations, then any residual one.
    pub fn values(&self) -> Vec<f64> {
        let sds = self.variations.iter().flat_map(|variation| &variation.sds);
        let sigma = (!self.variations.is_empty()).then_some(&self.sigma);
        self.coefficients.iter().chain(sds).chain(sigma).copied().collect()
    }

    /// In the same order.
    pub fn errors(&self) -> Vec<f64> {
        [self.root.column_lengths(), self.sd_errors.clone()].concat()
    }
}

/// A parameter that can be profiled.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Coefficient(usize),
    /// The standard deviation of one of a grouping's effects.
    Sd {
        grouping: usize,
        effect: usize,
    },
    Sigma,
}
