//! Models: what the user wrote (`Law`), the same with names resolved (`Model`), and its formulas as
//! expressions (`Scope`).

mod anchors;
mod cache;
mod centres;
mod dataset;
mod density;
mod diagnose;
mod display;
mod evaluate;
mod expression;
mod features;
mod fix;
mod formula;
mod gaussian;
mod hinges;
mod invert;
mod law;
mod margins;
mod parts;
mod poles;
mod probability;
mod quadrature;
mod resolve;
mod sampling;
mod scope;
mod solver;
mod structure;
mod tabulate;
mod ufunc;
mod underflow;
mod units;
mod values;

pub use anchors::{Anchor, Anchored, Mooring};
pub use cache::{compiled, try_compiled};
pub use dataset::{Column, Dataset, Group, Kind, Layout, Observations};
pub use evaluate::{Pointwise, Query};
pub use features::{Feature, Motif, Probe};
pub use formula::{Formula, Param};
pub use law::{Component, Law};
pub use parts::Independent;
pub use probability::Purpose;
pub use sampling::Source;
pub use scope::Scope;
pub use structure::{Arg, Chart, Definition, Gaussian, Leaf, Mixture, Model, Parameter, Part, Weight};
pub use units::Unit;
