//! Minimisers. They see an objective and know nothing of models.

mod bfgs;
mod bounds;
mod converge;
mod crossing;
mod differences;
pub(crate) mod directional;
mod lockstep;
mod nelder_mead;
mod newton;
mod parabola;
mod root;
mod saddle;
mod search;
#[cfg(test)]
mod tests;
mod trust;
mod whitened;

pub use bounds::Bounds;
pub use converge::{Effort, Minimum, Objective, Verdict, WELL_CONDITIONED, converge};
pub use crossing::{Look, Ray};
pub use differences::Differences;
pub use lockstep::{LaneSet, Lockstep, lanes_of};
pub use newton::{Newton, Outcome, Quadratic};
pub use root::rising_root;
pub use search::{Found, Function, Method, search};
pub use whitened::descend_whitened;
