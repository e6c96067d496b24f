//! Linear multilevel models: `y = X β + Z b + e`, with `e ~ N(0, σ² I)` and `b ~ N(0, σ² Λ Λ')`.
//!
//! For a given `Λ`, both `β` and `σ` have closed forms (Bates and others 2015), so only the few
//! entries of `Λ` are searched. With `V = I + Z Λ Λ' Z'`, each step needs `log |V|` and
//! `[X y]' V⁻¹ [X y]`, which come from cross-products that are formed once.

/// Compiles `body` apart for the commonest numbers of effects a level, so that its loops unroll.
macro_rules! unrolled {
    ($q:ident = $width:expr => $body:expr) => {
        match $width {
            $q @ 1 => $body,
            $q @ 2 => $body,
            $q @ 3 => $body,
            $q @ 4 => $body,
            $q => $body,
        }
    };
}

mod grouped;
mod information;
mod layout;
mod likelihood;
mod links;
mod pattern;
mod satterthwaite;
mod search;
mod slopes;
mod sparse;

pub use layout::{Grouping, Layout};
pub use likelihood::{Likelihood, Variation};
pub use satterthwaite::{Covariances, Satterthwaite};
pub use search::{Held, Optimum};
