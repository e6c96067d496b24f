//! How a fit was reached, as a file holds it.

use serde::{Deserialize, Serialize};

use crate::error::{Result, show};
use crate::fit::{self, Method};
use crate::refuse;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Diagnostics {
    method: String,
    starts: u64,
    evaluations: u64,
    #[serde(with = "crate::real::one")]
    distance: f64,
}

impl Diagnostics {
    pub fn of(fit::Diagnostics { method, starts, evaluations, distance }: fit::Diagnostics) -> Self {
        Self { method: method.name().into(), starts, evaluations, distance }
    }

    pub fn open(&self) -> Result<fit::Diagnostics> {
        let Self { starts, evaluations, distance, .. } = *self;
        let Some(method) = Method::ALL.into_iter().find(|method| method.name() == self.method) else {
            refuse!(Argument, "there is no method '{}' of fitting", self.method);
        };
        if !(distance >= 0.0 && distance.is_finite()) {
            refuse!(Argument, "its distance to the maximum is {}", show(distance));
        }
        Ok(fit::Diagnostics { method, starts, evaluations, distance })
    }
}
