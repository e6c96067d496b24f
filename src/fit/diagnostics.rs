//! The record of how a maximum was reached.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use crate::optimize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Method {
    #[default]
    ClosedForm,
    Newton,
    Bfgs,
    NelderMead,
}

impl Method {
    pub const ALL: [Self; 4] = [Self::ClosedForm, Self::Newton, Self::Bfgs, Self::NelderMead];

    /// Newton's method, unless another search leads the way for it.
    pub fn led_by(search: Option<optimize::Method>) -> Self {
        match search {
            None => Self::Newton,
            Some(optimize::Method::Bfgs | optimize::Method::RoughBfgs) => Self::Bfgs,
            Some(optimize::Method::NelderMead) => Self::NelderMead,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ClosedForm => "closed form",
            Self::Newton => "newton",
            Self::Bfgs => "bfgs",
            Self::NelderMead => "nelder-mead",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Diagnostics {
    pub method: Method,
    /// The points that local searches set out from.
    pub starts: u64,
    /// Those of the likelihood, with or without derivatives, and on all the rows or some.
    pub evaluations: u64,
    /// From the last evaluation to the maximum, in standard errors.
    pub distance: f64,
}

impl Diagnostics {
    /// Those of two fits that share no parameter, taken as one.
    pub fn joined(self, other: Self) -> Self {
        Self {
            method: self.method.max(other.method),
            starts: self.starts + other.starts,
            evaluations: self.evaluations + other.evaluations,
            distance: pxfm::f_hypot(self.distance, other.distance),
        }
    }
}

/// The work that a fit has done so far, on all its threads.
#[derive(Default)]
pub struct Work {
    starts: AtomicU64,
    evaluations: AtomicU64,
}

impl Work {
    pub fn add_starts(&self, count: usize) {
        self.starts.fetch_add(count as u64, Relaxed);
    }

    pub fn add_evaluation(&self) {
        self.evaluations.fetch_add(1, Relaxed);
    }

    /// `method` counts only if some search has set out.
    pub fn diagnostics(&self, method: Method, distance: f64) -> Diagnostics {
        let (starts, evaluations) = (self.starts.load(Relaxed), self.evaluations.load(Relaxed));
        Diagnostics {
            method: if starts == 0 { Method::ClosedForm } else { method },
            starts,
            evaluations,
            distance,
        }
    }
}
