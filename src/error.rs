//! Every way in which a call can refuse.

use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Error {
    /// The data break a rule.
    Data(String),
    /// The model breaks a rule.
    Model(String),
    /// The model is past a limit of the fitter, whatever the data and the start.
    Limit(String),
    /// Some other argument breaks a rule.
    Argument(String),
    /// There is no maximum to report.
    Fit(Cause, String),
    /// The caller's side ended the call (Ctrl-C, an exception in a callback) and holds the reason.
    Stopped,
}

/// Why a fit has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Unbounded,
    Collapsed,
    Separation,
    NotIdentified,
    NoConvergence,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unbounded => "unbounded",
            Self::Collapsed => "collapsed",
            Self::Separation => "separation",
            Self::NotIdentified => "not identified",
            Self::NoConvergence => "no convergence",
        }
    }
}

/// Returns early with an error: `refuse!(Data, "...")`, or `refuse!(Fit(Unbounded), "...")`.
#[macro_export]
macro_rules! refuse {
    (Fit($cause:ident), $($text:tt)*) => {
        return Err($crate::error::Error::Fit($crate::error::Cause::$cause, format!($($text)*)))
    };
    ($kind:ident, $($text:tt)*) => {
        return Err($crate::error::Error::$kind(format!($($text)*)))
    };
}

/// A number as a message shows it: `3`, `0.25`, `1e-300`.
pub fn show(x: f64) -> String {
    if x.fract() == 0.0 && x.abs() < 1e15 { format!("{x}") } else { format!("{x:?}") }
}

/// Refuses a confidence level outside (0, 1).
pub fn check_level(level: f64) -> Result<()> {
    if !(level > 0.0 && level < 1.0) {
        refuse!(Argument, "level is {}; it must lie between 0 and 1, as 0.95 does", show(level));
    }
    Ok(())
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Data(text)
            | Self::Model(text)
            | Self::Limit(text)
            | Self::Argument(text)
            | Self::Fit(_, text) => f.write_str(text),
            Self::Stopped => f.write_str("the call was stopped"),
        }
    }
}
