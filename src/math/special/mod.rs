//! Special functions, on eight lanes that may each have their own parameters.

mod bessel;
mod incomplete;
mod inverse;
mod jet;
mod laws;
mod logs;
mod normal;
mod saddle;
mod trigonometry;
mod wedge;

pub use bessel::log_scaled_i0;
pub use incomplete::{Point, Shapes, Tails};
pub use jet::{Jet, Real};
pub use laws::*;
pub use logs::{log1mexp, log1p_over, shortfall, softplus, times_log};
pub use normal::{erfcx, log_ndtr, mills_ratio, ndtr, ndtri, normal_hazard};
pub use saddle::{
    HALF_LOG_TAU, binomial_log_mass, deviance, log_rising, poisson_log_mass, poisson_log_peak, stirling_error,
};
pub use trigonometry::{atan, cot_pi};
pub use wedge::{LEGENDRE, scaled_wedge};
