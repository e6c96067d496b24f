//! The core of verosim. Imports run one way: `math` knows nothing of models, and only `bindings`
//! knows Python.

mod bindings;
pub mod classify;
#[cfg(feature = "python")]
pub mod design;
pub mod error;
pub mod expr;
pub mod family;
pub mod fit;
pub mod inference;
pub mod math;
pub mod model;
pub mod optimize;
pub mod parallel;
pub mod random;
pub mod real;
pub mod regression;
pub mod simulate;
