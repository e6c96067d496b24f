//! Models: what the user wrote (`ModelSpec`), the same with names resolved (`Model`), and its formulas as
//! expressions (`Scope`).

mod cache;
mod density;
mod diagnose;
mod evaluate;
mod probability;
mod resolve;
mod resolved;
mod schema;
mod spec;
mod structure;
mod values;

pub use cache::{compiled, try_compiled};
pub use density::units::Unit;
pub use evaluate::{Pointwise, Query};
pub use probability::Purpose;
pub use probability::asinh::Asinh;
pub use probability::gaps::Gaps;
pub use probability::sampling::Source;
pub use probability::scope::Scope;
pub use resolved::{Arg, Definition, Gaussian, Leaf, Mixture, Model, Parameter, Part, Transform, Weight};
pub use spec::constraint::{Constraint, Measured};
pub use spec::draft::Draft;
pub(crate) use spec::formula::Node;
pub use spec::formula::{Formula, Param};
pub use spec::lookup::{Key, Lookup, Origin, Pending};
pub use spec::{Component, ModelSpec, Shrink, pair_at, pair_place, pairs};
pub use structure::anchors::{Anchor, Anchored, Mooring};
pub use structure::features::{Feature, Motif, Probe};
pub use structure::maxima::{Reason, Structure};
pub use structure::parts::Independent;
pub use structure::predictors::{Covariate, Indicator, Predictors, Term};
