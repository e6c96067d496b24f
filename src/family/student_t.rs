//! Student's law: density in proportion to `(1 + z² / df)^(-(df + 1) / 2)`, with `z = (x - mu) / sigma`.
//!
//! Formulas are in `r = 1 / df`, and give the normal law at `r = 0`.

use std::f64::consts::{LN_2, PI, SQRT_2};

use super::shared::logs::{log_peak, log1p_over_in_shape};
use super::shared::robust_location_scale;
use super::shared::smooth::smooth;
use super::shared::tails::{Tail, tail_function, with_position};
use super::{Argument, Domain, Family, Glimpse, HeavyTails, Measurement, Sample, Side};
use crate::expr::{Derivatives, Expr, Function, Tier};
use crate::math::simd::*;
use crate::math::special::{HALF_LOG_TAU, Jet, Point, Real, Shapes, Tails, log_rising, log1p_over};
use crate::{function, vectorized};

/// An `r` that may stand for 0 in a division.
const TINY: f64 = 1e-100;
/// On fewer rows than this, there may be a maximum on any cluster. On more, it takes one of about half of them.
const FEW: usize = 25;
/// A maximum at a lower `df` may have a second one beside it, with light tails.
const HEAVY: f64 = 1.5;

/// The tails of `|z|`. Where `z²` would overflow, they follow their power law.
#[inline(always)]
fn folded<R: Real>(z: V<R::S>, shapes: Shapes<R>) -> Tails<R> {
    const FAR: f64 = 1e120;
    let far = z.abs().simd_gt(FAR) & shapes.r.value().simd_gt(1e-200);
    let size = far.select(z.like(FAR), z);
    let tails = shapes.tails(&Point::of_odds(R::constant(size * 0.5 * size), shapes.a, shapes.r));
    if !far.any_true() {
        return tails;
    }
    tails.lowered(R::pick(far, R::constant((z.abs() / FAR).ln() * 2.0) / shapes.r, shapes.r.like(0.0)))
}

/// The log of the lower tail, and the size of its derivative in `log z²`.
#[inline(always)]
fn log_cdf<R: Real>(z: V<R::S>, shapes: Shapes<R>) -> (R, R) {
    let (log, hazard) = folded(z, shapes).log_and_hazard(Mask::splat(z.simd, true));
    let (below, outer) = (z.simd_lt(0.0), log.exponential() * 0.5);
    (R::pick(below, log - LN_2, (-outer).ln_1p()), R::pick(below, hazard, hazard * outer / (-outer + 1.0)))
}

tail_function!(
    CDF,
    2,
    |z, r, log_peak, logged| {
        let shapes = Shapes { a: z.like(0.5), r: r * 2.0, log_peak };
        if logged[0] != 0.0 {
            return log_cdf(z, shapes).0;
        }
        let outer = folded(z, shapes).probability(Mask::splat(z.simd, true)) * 0.5;
        z.simd_lt(0.0).select(outer, -outer + 1.0)
    },
    {
        // The slope in `z` is a limit at 0.
        let (z, r) = (z.abs().max(1e-100).copysign(z), Jet::<_, 1>::variable(r, 0));
        let (log, hazard) = log_cdf(z, Shapes::new(r.like(0.5), r * 2.0));
        let score = -(r.value + 1.0) / r.value.mul_add(z, z.inverse());
        with_position::<_, 1, 5>(log, hazard / Jet::constant(z.abs() * 0.5), score)
    }
);
function!(QUANTILE, 100.0, |p, r, log_peak| {
    let shapes = Shapes { a: p.like(0.5), r: r * 2.0, log_peak };
    let quantile = shapes.quantile(p.min(-p + 1.0) * 2.0, Mask::splat(p.simd, true));
    (quantile.root_of_odds() * SQRT_2).copysign(p - 0.5)
});
smooth!(LOG_NORMALISER, 4.0, |r;| log_rising(r.like(0.5), r * 2.0) - HALF_LOG_TAU);
smooth!(LOG1P_OVER, 1.2, |z, r;| log1p_over([z, z], r));

/// `log(1 + r s) / r`, for an `r s` that does not overflow.
static QUICK_LOG: Function = Function {
    derivatives: |args, value| {
        let (s, r) = (args[0], args[1]);
        let w = (s * r + 1.0).recip();
        let [slope, bend] = log1p_over_in_shape(s, r, w, value);
        Derivatives { first: vec![w, slope], second: vec![w.square() * -r, -(w.square() * s), bend] }
    },
    ..Function::new(
        0.5,
        |call| vectorized!(simd => call.map(simd, #[inline(always)] |[s, r]| (s * r.max(TINY)).ln_1p() / r.max(TINY))),
    )
};

fn log_normaliser<'g>(args: &[Expr<'g>]) -> Expr<'g> {
    args[0].graph.call(&LOG_NORMALISER, &[args[0].recip()]) - args[2].ln()
}

fn peak(r: Expr) -> Expr {
    log_peak(r.number(0.5), r * 2.0)
}

fn either_tail<'g>(x: Expr<'g>, args: &[Expr<'g>], side: Side, tail: fn(Side) -> Tail) -> Expr<'g> {
    let (z, r) = (side.mirror(x.standardize(args[1], args[2])), args[0].recip());
    x.graph.call(&CDF, &[z, r, peak(r), tail(side).flags(x)[1]])
}

/// A start of `df`, `mu` and `sigma` that covers the values.
fn covering(df: f64, x: &[f64]) -> [f64; 3] {
    let mean = x.iter().sum::<f64>() / x.len() as f64;
    [df, mean, (x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / x.len() as f64 / (1.0 + 1.0 / df)).sqrt()]
}

/// A heavy-tailed start on the tightest cluster of this size among sorted values.
fn on_cluster(x: &[f64], size: usize) -> Option<[f64; 3]> {
    let (size, mut least, mut first) = (size.max(2), f64::INFINITY, None);
    for (at, (low, high)) in x.iter().zip(x.get(size - 1..)?).enumerate() {
        let is_tighter = (low < high) & (high - low < least);
        (least, first) = std::hint::select_unpredictable(is_tighter, (high - low, Some(at)), (least, first));
    }
    let tightest = &x[first?..][..size];
    let [df, mu, sigma] = covering(0.2 + size as f64 / x.len() as f64, tightest);
    Some([df, mu, 1.5 * sigma])
}

pub struct StudentT;

impl Family for StudentT {
    fn name(&self) -> &'static str {
        "StudentT"
    }

    fn arguments(&self) -> &'static [Argument] {
        const {
            &[
                Argument::new("df", Domain::PositiveOrInfinite),
                Argument::new("mu", Domain::Real),
                Argument::new("sigma", Domain::Positive),
            ]
        }
    }

    fn heavy_tails(&self) -> Option<HeavyTails> {
        Some(HeavyTails { location: 1, scale: 2, power: Some(0) })
    }

    fn measurement(&self) -> Option<Measurement> {
        Some(Measurement::Value)
    }

    fn locations(&self) -> &'static [usize] {
        &[1]
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let (z, r) = (x.standardize(args[1], args[2]), args[0].recip());
        (x.graph.call(&LOG1P_OVER, &[z, r]) * ((r + 1.0) * -0.5)).plus(log_normaliser(args))
    }

    fn quick_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let r = args[0].recip();
        let (power, least) = ((r + 1.0) * -0.5, r.max(TINY));
        // The plain logarithm sums fastest, but its derivatives in `r` cancel near 0.
        let kernel = if r.tier() == Tier::Step {
            x.graph.call(&QUICK_LOG, &[x.standardize(args[1], args[2]).square(), r]) * power
        } else {
            x.standardize(args[1], args[2] / least.sqrt()).square().ln_1p() * (power / least)
        };
        kernel.plus(log_normaliser(args))
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        either_tail(x, args, side, Tail::Log)
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        either_tail(x, args, side, Tail::Plain)
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let r = args[0].recip();
        p.graph.call(&QUANTILE, &[p, r, peak(r)]) * side.mirror(args[2]) + args[1]
    }

    fn draw<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        // Bailey's (1994) polar method, with the angle drawn directly.
        let (graph, r) = (args[0].graph, args[0].recip().max(TINY));
        let w = graph.uniform().ln() * r;
        let radius = ((w * 2.0).exp_m1() * -r.recip()).sqrt() * (-w).exp();
        radius * (graph.uniform() * PI).cos() * args[2] + args[1]
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let [mu, spread] = robust_location_scale(sample, given[1]);
        // This mean rises from 0.85 for the normal law to 1.39 at one degree of freedom.
        let weight = sample.mean(sample.x.standardize(mu, spread).square().ln_1p());
        // A few rows often have several maxima, and a heavy, narrow start finds the highest most often.
        let few = sample.size().lt(FEW as f64);
        let r = given[0]
            .map_or(few.select(0.67, ((weight - 0.85) * 1.9).max(0.05)), |df| sample.mean(df.recip()));
        vec![spread.select(r.recip(), 1.0), mu, spread * few.select(0.6, (r * 0.32 + 0.68).recip())]
    }

    fn searched_argument(&self) -> Option<usize> {
        Some(0)
    }

    fn other_starts(&self, column: Glimpse, found: &[f64]) -> Vec<Vec<f64>> {
        let (x, is_few, mut starts) = (column.sorted(), column.rows < FEW, Vec::new());
        if is_few || found[0] < HEAVY {
            starts.extend([200.0, 2.0].map(|df| covering(df, &x)));
        }
        let n = x.len();
        let sizes = if is_few { vec![2, 3, n / 2, 3 * n / 4] } else { vec![2 * n / 5, n / 2] };
        // The middle of a Student's t itself gives a start about a third as wide.
        let is_tight = |start: &[f64; 3]| is_few || start[2] < 0.2 * found[2];
        starts.extend(sizes.into_iter().filter_map(|size| on_cluster(&x, size)).filter(is_tight));
        starts.dedup();
        starts.into_iter().map(Vec::from).collect()
    }

    /// Between two limits, the heaviest tails can look much like the lightest.
    fn start_between_limits(&self, column: Glimpse, found: &[f64]) -> Option<Vec<f64>> {
        let [_, mu, sigma] = covering(f64::INFINITY, &column.sorted());
        let df: f64 = if found[0] < HEAVY { 200.0 } else { 0.03 };
        Some(vec![df, mu, sigma / df.min(1.0).sqrt()])
    }
}
