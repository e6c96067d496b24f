//! What inference needs of a fit, whether of a model, a function or a regression.

use super::exact::Pivot;
use super::figure::Figure;
use crate::error::Result;
use crate::refuse;
use crate::simulate::Simulation;

pub trait Fitted {
    /// The highest log-likelihood with these parameters held; NaN where it has none.
    fn loglik(&mut self, held: &[(usize, f64)]) -> Result<f64>;

    /// The highest that other starts reach, where `loglik` may have followed a lesser maximum; NaN if
    /// there is none to look for.
    fn second_look(&mut self, _held: &[(usize, f64)]) -> Result<f64> {
        Ok(f64::NAN)
    }

    /// Makes the refits set out from another maximum, or from the fit's own again.
    fn follow(&mut self, _maximum: &[f64]) {}

    /// Every parameter's value at the maximum that `loglik` would find, if it can tell.
    fn held_values(&mut self, _held: &[(usize, f64)]) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }

    /// The degrees of freedom of a parameter's likelihood ratio.
    fn freedom(&self, _parameter: usize) -> f64 {
        1.0
    }

    /// What is known of the estimates of these parameters in repeated samples.
    fn sampling(&self, _params: &[usize]) -> Sampling {
        Sampling::LARGE
    }

    /// Toys like the data, of as much of the model as bears on `params`.
    fn simulation(&self, _params: &[usize], _truth: &[f64]) -> Result<Simulation<'_>> {
        refuse!(Model, "the fit has no model to draw from")
    }
}

/// What a hypothesis fixes.
#[derive(Clone, Copy)]
pub enum Hold<'a> {
    Parameters(&'a [usize]),
    Figure(&'a Figure),
}

impl<'a> Hold<'a> {
    /// The parameters that it speaks of.
    pub fn params(self) -> &'a [usize] {
        match self {
            Self::Parameters(params) => params,
            Self::Figure(figure) => &figure.params,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Sampling {
    /// The rows that inform: failures and not survivors, and the rarer of two outcomes.
    pub rows: f64,
    /// The parameters that share them.
    pub parameters: usize,
    pub pivot: Option<Pivot>,
    /// Whether the estimate is at a limit because nothing was counted, or nothing failed.
    pub has_no_events: bool,
}

impl Sampling {
    /// Of a fit for which only chi-squared is known.
    pub const LARGE: Self = Self { rows: f64::INFINITY, parameters: 1, pivot: None, has_no_events: false };

    pub fn rows_per_parameter(&self) -> f64 {
        self.rows / self.parameters.max(1) as f64
    }
}
