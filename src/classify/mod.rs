//! Likelihood-ratio classifiers, and their error rates by simulation.

mod plain;
mod propagate;
mod purity;
mod rare;
mod rate;
mod roc;
mod rule;
mod simulate;
mod trial;
mod tune;

pub use plain::Count;
pub use purity::{Purity, purity};
pub use rare::{Importance, Replicates};
pub use rate::Rate;
pub use roc::{Roc, Tally, roc};
pub use rule::{Class, Rule};
pub use simulate::{Size, Truth, simulate};
pub use tune::tuned_cut;
