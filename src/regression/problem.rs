//! A regression as the caller states it, made ready to fit any number of responses.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::family::Family;
use super::generalised::Generalised;
use crate::design::basis::Basis;
use crate::design::{Design, check_finite};
use crate::error::{Result, show};
use crate::fit::linear::multilevel::{Grouping, Layout};
use crate::fit::linear::{Solution, Target, least_squares};
use crate::math::linalg::dot;
use crate::parallel::Control;
use crate::refuse;

#[derive(Clone, Serialize, Deserialize)]
pub struct Regression<'a> {
    pub family: Family,
    pub response_name: String,
    pub response: Cow<'a, [f64]>,
    /// Of a binomial response. `None` stands for one a row.
    pub trials: Option<Cow<'a, [f64]>>,
    pub offset: Option<Cow<'a, [f64]>>,
    pub design: Design<'a>,
    pub groupings: Vec<Grouping<'a>>,
    pub reml: bool,
}

/// What does not depend on the response.
pub struct Prepared<'a> {
    pub problem: &'a Regression<'a>,
    pub basis: Basis<'a>,
    pub layout: Option<Layout<'a>>,
}

impl Regression<'_> {
    /// The coefficients, then each grouping's standard deviations, then any residual one.
    pub fn targets(&self) -> Vec<Target> {
        let sds = self.groupings.iter().enumerate().flat_map(|(grouping, given)| {
            (0..given.width()).map(move |effect| Target::Sd { grouping, effect })
        });
        let sigma = (!self.groupings.is_empty()).then_some(Target::Sigma);
        (0..self.design.width()).map(Target::Coefficient).chain(sds).chain(sigma).collect()
    }

    /// The response as the fit sees it: a gaussian one has its offset taken off.
    pub(super) fn observed(&self) -> Cow<'_, [f64]> {
        match (&self.offset, self.family) {
            (Some(offset), Family::Gaussian) => {
                self.response.iter().zip(&**offset).map(|(y, o)| y - o).collect()
            }
            _ => Cow::Borrowed(&self.response),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let (n, p, name) = (self.design.rows, self.design.width(), &self.response_name);
        let needed = (p + usize::from(self.family == Family::Gaussian)).max(1);
        if n < needed {
            refuse!(Data, "the data has {n} usable rows; this model, with {p} coefficients, needs {needed}");
        }
        self.offset.iter().try_for_each(|offset| check_finite("offset", offset))?;
        self.family.check_response(name, &self.response, self.trials.as_deref())?;
        let first = self.response[0];
        let fits_a_constant = self.offset.is_none() && (self.design.has_intercept() || first == 0.0);
        if self.family == Family::Gaussian && fits_a_constant && self.response.iter().all(|&y| y == first) {
            check_finite(name, &self.response)?;
            refuse!(
                Fit(Unbounded),
                "column '{name}' is {} in every row, so there is nothing to explain",
                show(first)
            );
        }
        Ok(())
    }

    pub(super) fn basis(&self, control: &Control) -> Result<Basis<'_>> {
        self.check()?;
        Basis::new(&self.design, Some((&self.response_name, &self.observed())), control)
    }

    /// `portable` gives up some speed on crossed groups for the same bits on every CPU.
    pub(super) fn prepare(&self, portable: bool, control: &Control) -> Result<Prepared<'_>> {
        let basis = self.basis(control)?;
        let layout = (!self.groupings.is_empty())
            .then(|| Layout::new(&self.groupings, portable, control))
            .transpose()?;
        Ok(Prepared { problem: self, basis, layout })
    }

    /// A rough time for one fit.
    pub(super) fn nanos(&self) -> f64 {
        let (blocks, p) = (self.design.blocks.len() as f64, self.design.width() as f64);
        let pass = 500.0 + self.design.rows as f64 * (1.0 + blocks * (0.5 + blocks / 50.0)) + p * p * p / 8.0;
        pass * if self.family == Family::Gaussian && self.groupings.is_empty() { 1.0 } else { 10.0 }
    }
}

impl Prepared<'_> {
    /// Fits the problem's own response in full.
    pub fn fit_observed(&self, control: &Control) -> Result<Solution> {
        self.fit(&self.problem.observed(), &least_squares::first_guess(&self.basis), true, control)
    }

    /// Fits `y`. `near` are coefficients that take most of its size off a gaussian response. A `full`
    /// fit checks the model too, and has residuals.
    pub fn fit(&self, y: &[f64], near: &[f64], full: bool, control: &Control) -> Result<Solution> {
        let Self { problem, basis, layout } = self;
        match (layout, problem.family) {
            (Some(layout), _) => layout
                .likelihood(&problem.design, basis, y, near, problem.reml, control)?
                .fit(full.then_some((&problem.design, y)), control),
            (None, Family::Gaussian) => {
                least_squares::fit(&problem.design, basis, y, near.to_vec(), full, control)
            }
            (None, _) => Generalised { problem, basis, y }.fit(full, control),
        }
    }

    /// The share of `y`'s sum of squares that no combination of the columns accounts for.
    pub fn unexplained(&self, y: &[f64], control: &Control) -> Result<f64> {
        let design = &self.problem.design;
        let fit = least_squares::fit(design, &self.basis, y, vec![0.0; design.width()], false, control)?;
        Ok(fit.deviance / dot(y, y).max(f64::MIN_POSITIVE))
    }
}
