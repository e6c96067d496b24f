//! The logistic law: lower tail `1 / (1 + exp(-z))`, with `z = (x - loc) / scale`.

use std::f64::consts::LN_2;

use super::shared::LOCATION_SCALE;
use super::shared::smooth::smooth;
use super::{Argument, Family, Measurement, Sample, Side};
use crate::expr::Expr;
use crate::function;
use crate::math::simd::*;
use crate::math::special::{Real, softplus};

/// `log(p / (1 - p))`, with relative accuracy near ½.
#[inline(always)]
fn logit<S: Simd>(p: V<S>) -> V<S> {
    let small = p.min(-p + 1.0);
    let (tiny, size) = (small.simd_lt(1e-300), (small.mul_add(-2.0, 1.0) / small).ln_1p());
    if tiny.any_true() { tiny.select(small.ln(), size) } else { size }.copysign(p - 0.5)
}

function!(LOGIT, 0.6, |p| logit(p));
smooth!(SOFTPLUS, 0.8, |z;| softplus(z));
smooth!(LOG_DENSITY, 0.8, |z;| {
    let low = Real::pick(z.value().simd_lt(0.0), z, -z);
    low - softplus(low) * 2.0
});

pub struct Logistic;

impl Family for Logistic {
    fn name(&self) -> &'static str {
        "Logistic"
    }

    fn arguments(&self) -> &'static [Argument] {
        LOCATION_SCALE
    }

    fn measurement(&self) -> Option<Measurement> {
        Some(Measurement::Value)
    }

    fn locations(&self) -> &'static [usize] {
        &[0]
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        x.graph.call(&LOG_DENSITY, &[x.standardize(args[0], args[1])]).plus(-args[1].ln())
    }

    fn quick_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let z = x.standardize(args[0], args[1]);
        // Unlike `abs`, this keeps the curvature at 0.
        let low = z * z.lt(0.0).select(1.0, -1.0);
        x.graph.terms([low, low.exp().ln_1p() * -2.0, -args[1].ln()])
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        -x.graph.call(&SOFTPLUS, &[side.opposite().mirror(x.standardize(args[0], args[1]))])
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let odds = side.mirror(x.standardize(args[0], args[1])).min(40.0).exp();
        odds / (odds + 1.0)
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        p.graph.call(&LOGIT, &[p]) * side.mirror(args[1]) + args[0]
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let mean = sample.mean(sample.x);
        vec![mean, sample.mean((sample.x - given[0].unwrap_or(mean)).abs()) / (2.0 * LN_2)]
    }
}
