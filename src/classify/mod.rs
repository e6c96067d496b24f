//! Likelihood-ratio classifiers, and their error rates by simulation and by cross-validation.

mod class;
mod cost;
mod drawer;
mod edges;
mod estimator;
mod guard;
mod holdout;
mod monitor;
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
mod tail;
mod trial;
mod tune;

pub use class::Class;
pub use cost::least_loss_cut;
pub use holdout::{HeldOut, cross_validate};
pub use monitor::{Chart, Cycles, cusum, monitor};
pub use novelty::{Outlying, unexplained};
pub use plain::Count;
pub use purity::{Purity, purity};
pub use rare::{Importance, Replicates};
pub use rate::{ErrorCount, Rate};
pub use roc::{Roc, Tally, roc};
pub use rule::{Decision, Reading, Rule};
pub use simulate::{Size, Truth, simulate};
pub use tail::tail_cut;
pub use tune::{Evidence, Target, tuned_cut};
