//! A point on the way to a maximum: a start, or where a local search ended.

use super::exact::Exact;
use super::nonsmooth::Contact;
use super::tolerances::TIE;
use super::{LocalMaximum, Method, Request};
use crate::error::{Cause, Error};
use crate::math::linalg::Matrix;
use crate::model::Purpose;

/// The width, in units of the scale, over which a search from a rough start first smooths a corner.
const FIRST_SMOOTHING: f64 = 0.1;

#[derive(Clone)]
pub struct Solution {
    pub values: Vec<f64>,
    /// NaN if the start had no value. After a failure it is the highest reached.
    pub loglik: f64,
    /// Why this is no maximum, if it is not.
    pub failure: Option<Error>,
    pub(super) held: Vec<bool>,
    /// Held parameters that belong at a limit, which `values` may only be near.
    pub(super) limits: Vec<(usize, f64)>,
    /// How it was reached, and from how many standard errors away the last step came.
    pub(super) method: Method,
    pub(super) distance: f64,
    pub(super) contact: Contact,
    pub(super) exact: Vec<Exact>,
    /// Whether a profile has shown a peak here, so that a nearly level valley is no ridge.
    pub(super) is_identified: bool,
    /// The smoothing of corners with which a local search from here begins.
    pub(super) smoothing: f64,
    /// A regular verdict's matrices, and the form of the likelihood that gave them.
    pub(super) curvature: Option<(Matrix, Option<Matrix>, Purpose)>,
    /// The variance of the gradient along that basis, where it had to be taken in another form of the model.
    pub(super) scores: Option<Matrix>,
    /// The maxima that the search met, perhaps many times each, with the gain on their log-likelihoods.
    pub(super) seen: Vec<LocalMaximum>,
}

impl Solution {
    /// The start that a request gives, with NaN for each value that it leaves to the data.
    pub(super) fn blank(request: &Request) -> Self {
        Self {
            values: request.start.iter().map(|start| start.unwrap_or(f64::NAN)).collect(),
            loglik: f64::NAN,
            failure: None,
            held: request.held.clone(),
            limits: vec![],
            method: Method::led_by(request.method),
            distance: 0.0,
            contact: Contact::default(),
            exact: vec![],
            is_identified: false,
            smoothing: FIRST_SMOOTHING,
            curvature: None,
            scores: None,
            seen: vec![],
        }
    }

    pub fn cause(&self) -> Option<Cause> {
        if let Some(Error::Fit(cause, _)) = &self.failure { Some(*cause) } else { None }
    }

    pub(super) fn is_regular(&self) -> bool {
        self.failure.is_none() && !self.loglik.is_nan()
    }

    /// The values, with those at a limit put there exactly.
    pub fn final_values(&self) -> Vec<f64> {
        let mut values = self.values.clone();
        self.limits.iter().for_each(|&(i, limit)| values[i] = limit);
        values
    }

    /// Remembers where another local search ended, if Newton's method has shown that to be a maximum.
    pub(super) fn note(&mut self, end: &Self) {
        if end.is_regular() && end.curvature.is_some() {
            self.seen.push(LocalMaximum { values: end.values.clone(), loglik: end.loglik });
        }
    }

    /// Moves to a `better` end, and remembers this one.
    pub(super) fn replace(&mut self, better: Self) {
        let mut former = std::mem::replace(self, better);
        self.seen.append(&mut former.seen);
        self.note(&former);
    }

    /// Moves to `end` if that is a higher maximum or the only one, and else remembers it.
    pub(super) fn keep_higher(&mut self, end: Self) {
        let margin = if self.is_regular() { TIE } else { -TIE };
        if end.is_regular() && !(end.loglik < self.loglik + margin) {
            self.replace(end);
        } else {
            self.note(&end);
        }
    }
}
