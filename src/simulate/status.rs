//! How one fit of a batch ended.

use serde::{Deserialize, Serialize};

use crate::error::{Cause, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Ok,
    /// There is no maximum to report.
    Failed(Cause),
    BadData,
    InvalidModel,
}

impl Status {
    /// In the order of their codes.
    pub const ALL: [Self; 8] = [
        Self::Ok,
        Self::Failed(Cause::Unbounded),
        Self::Failed(Cause::Collapsed),
        Self::Failed(Cause::Separation),
        Self::Failed(Cause::NotIdentified),
        Self::Failed(Cause::NoConvergence),
        Self::BadData,
        Self::InvalidModel,
    ];

    /// That of a fit which ended in `error`. An error that is not the data set's own ends the whole batch.
    pub fn of(error: Error) -> Result<Self> {
        match error {
            Error::Fit(cause, _) => Ok(Self::Failed(cause)),
            Error::Data(_) => Ok(Self::BadData),
            Error::Model(_) => Ok(Self::InvalidModel),
            _ => Err(error),
        }
    }

    /// Its place in [`Status::ALL`], which is how Python holds it.
    pub fn code(self) -> u8 {
        match self {
            Self::Ok => 0,
            Self::Failed(Cause::Unbounded) => 1,
            Self::Failed(Cause::Collapsed) => 2,
            Self::Failed(Cause::Separation) => 3,
            Self::Failed(Cause::NotIdentified) => 4,
            Self::Failed(Cause::NoConvergence) => 5,
            Self::BadData => 6,
            Self::InvalidModel => 7,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Failed(cause) => cause.name(),
            Self::BadData => "bad data",
            Self::InvalidModel => "invalid model",
        }
    }

    /// Whether the log-likelihood reached is the highest there is. One that levels off still has such a value.
    pub fn has_supremum(self) -> bool {
        matches!(self, Self::Ok | Self::Failed(Cause::NotIdentified | Cause::Separation))
    }
}

#[cfg(test)]
mod tests {
    use super::Status;

    #[test]
    fn a_code_is_a_place_in_the_list() {
        assert_eq!(Status::ALL.map(Status::code), std::array::from_fn(|k| k as u8));
    }
}
