//! What follows from a fit: intervals, surfaces and tests.

mod binomtest;
mod blackbox;
mod describe;
mod empirical;
mod nesting;
mod parts;
mod profile;
mod ratio;
mod refit;
mod sandwich;
mod surface;

pub use binomtest::{Alternative, binomtest, clopper_pearson};
pub use blackbox::Blackbox;
pub use describe::describe;
pub use empirical::{kaplan_meier, turnbull};
pub use nesting::{Nesting, nesting};
pub use parts::with_refit;
pub use profile::{Profiler, Refit};
pub use ratio::{NullDistribution, Scaled};
pub use refit::{ModelRefit, profiled_parameters};
pub use sandwich::sandwich_laws;
pub use surface::surface;
