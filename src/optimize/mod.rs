//! Minimisers. They see an objective and know nothing of models.

mod abreast;
mod bfgs;
mod bounds;
mod crossing;
mod differences;
mod nelder_mead;
mod newton;
mod parabola;
mod saddle;
mod search;
mod settle;
mod trust;

pub use abreast::{Abreast, LaneSet, lanes_of};
pub use bounds::Bounds;
pub use crossing::{Look, Ray};
pub use differences::Differences;
pub use newton::{Newton, Outcome, Quadratic};
pub use search::{Found, Function, Method, search};
pub use settle::{Minimum, Objective, Verdict, WELL_CONDITIONED, settle};
