//! Likelihood-ratio classifiers, and their error rates by simulation and by cross-validation.

mod class;
mod drawer;
mod edges;
mod estimator;
mod guard;
mod holdout;
mod novelty;
mod plain;
mod predict;
mod propagate;
mod purity;
mod rare;
mod rate;
mod reweigh;
mod roc;
mod rule;
mod simulate;
mod trial;
mod tune;

pub use class::Class;
pub use holdout::{HeldOut, cross_validate};
pub use novelty::Outlying;
pub use plain::Count;
pub use purity::{Purity, purity};
pub use rare::{Importance, Replicates};
pub use rate::{ErrorCount, Rate};
pub use roc::{Roc, Tally, roc};
pub use rule::Rule;
pub use simulate::{Size, Truth, simulate};
pub use tune::{Target, tuned_cut};
