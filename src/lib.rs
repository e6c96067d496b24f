//! The core of verosim. Imports run one way: `math` knows nothing of models, and only `bindings`
//! knows Python.

#[cfg(feature = "python")]
mod bindings;
pub mod classify;
pub mod data;
pub mod design;
pub mod error;
pub mod expr;
pub mod family;
pub mod fit;
pub mod format;
pub mod inference;
pub mod math;
pub mod model;
pub mod optimize;
pub mod parallel;
pub mod random;
pub mod real;
pub mod regression;
pub mod simulate;
