//! The Cauchy law: density `1 / (π scale (1 + z²))`, with `z = (x - loc) / scale`.

use std::f64::consts::{FRAC_1_PI, PI};

use super::shared::smooth::smooth;
use super::shared::{LOCATION_SCALE, robust_location_scale};
use super::{Argument, Family, HeavyTails, Measurement, Sample, Side};
use crate::expr::Expr;
use crate::function;
use crate::math::simd::*;
use crate::math::special::{Real, atan, cot_pi, log1p_over};

/// The smaller tail.
#[inline(always)]
fn outer<S: Simd>(z: V<S>) -> V<S> {
    atan(z.abs().inverse()) * FRAC_1_PI
}

fn log_kernel(z: Expr) -> Expr {
    -z.graph.call(&LOG1P_SQUARE, &[z])
}

/// The derivative of `log_cdf`.
fn hazard<'g>(z: Expr<'g>, log_cdf: Expr<'g>) -> Expr<'g> {
    (log_kernel(z) - log_cdf).exp() * FRAC_1_PI
}

smooth!(LOG1P_SQUARE, 1.0, |z;| log1p_over([z, z], z.like(1.0)));
function!(CDF, 0.8, |z| z.simd_lt(0.0).select(outer(z), -outer(z) + 1.0));
function!(
    LOG_CDF,
    1.5,
    |z| z.simd_lt(0.0).select(outer(z).ln(), (-outer(z)).ln_1p()),
    |y| [hazard(z, y)],
    [-hazard(z, y) * (hazard(z, y) + z * 2.0 / (z.square() + 1.0))]
);
function!(COTANGENT, 0.6, |p| cot_pi(p));

pub struct Cauchy;

impl Family for Cauchy {
    fn name(&self) -> &'static str {
        "Cauchy"
    }

    fn arguments(&self) -> &'static [Argument] {
        LOCATION_SCALE
    }

    fn heavy_tails(&self) -> Option<HeavyTails> {
        Some(HeavyTails { location: 0, scale: 1, power: None })
    }

    fn measurement(&self) -> Option<Measurement> {
        Some(Measurement::Value)
    }

    fn locations(&self) -> &'static [usize] {
        &[0]
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        log_kernel(x.standardize(args[0], args[1])).plus(-args[1].ln() - pxfm::f_log(PI))
    }

    fn quick_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        (-x.standardize(args[0], args[1]).square().ln_1p()).plus(-(args[1] * PI).ln())
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        x.graph.call(&LOG_CDF, &[side.mirror(x.standardize(args[0], args[1]))])
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        x.graph.call(&CDF, &[side.mirror(x.standardize(args[0], args[1]))])
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        p.graph.call(&COTANGENT, &[p]) * side.opposite().mirror(args[1]) + args[0]
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        robust_location_scale(sample, given[0]).to_vec()
    }
}
