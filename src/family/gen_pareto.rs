//! The generalised Pareto law: upper tail `(1 + shape z)^(-1 / shape)`, with `z = (x - loc) / scale`.
//!
//! Formulas are in the reduced value `y = log(1 + shape z) / shape`, which is unit exponential, and is `z`
//! at a shape of 0. A negative shape ends the support at `z = -1 / shape`.

use super::exponential::{Exponential, Pace};
use super::shared::logs::{exponential_quantile, exponential_tail, log1p_over_in_shape};
use super::{Argument, Domain, End, Family, Sample, Side};
use crate::expr::Expr;
use crate::function;
use crate::math::elementary::expm1;
use crate::math::simd::*;
use crate::math::special::Real;

/// Where `shape z` is smaller, `y` is `z` to the last digit.
const NEGLIGIBLE: f64 = 1e-20;
/// The shapes at which a profile is searched. Below -1 the likelihood is unbounded.
pub const SHAPES: [f64; 22] = [
    -0.99, -0.97, -0.94, -0.9, -0.85, -0.8, -0.75, -0.7, -0.6, -0.5, -0.4, -0.25, -0.1, 0.1, 0.3, 0.6, 1.0,
    1.5, 2.0, 3.0, 5.0, 8.0,
];

/// `y`, given `room = 1 + shape z`, which holds the digits near the end of the support.
#[inline(always)]
fn reduce<S: Simd>(z: V<S>, shape: V<S>, room: V<S>) -> V<S> {
    let t = shape * z;
    let (mut log, is_near_end, is_huge) = (t.ln_1p(), t.simd_lt(-0.9), t.simd_eq(f64::INFINITY));
    if (is_near_end | is_huge).any_true() {
        log = is_near_end.select(room.ln(), is_huge.select(shape.abs().ln() + z.abs().ln(), log));
    }
    t.abs().simd_gt(NEGLIGIBLE).select(log / shape, z)
}

/// `1 + shape z`, with what rounding takes from `x - loc` put back.
#[inline(always)]
fn room<S: Simd>(x: V<S>, loc: V<S>, scale: V<S>, shape: V<S>) -> V<S> {
    let offset = x - loc;
    let back = offset - x;
    let lost = (x - (offset - back)) - (loc + back);
    (shape.mul_add(lost, shape.mul_add_precise(offset, scale)) / scale).max(0.0)
}

function!(ROOM, 0.3, |x, loc, scale, shape| room(x, loc, scale, shape));
function!(
    REDUCED,
    0.6,
    |z, shape, room| reduce(z, shape, room),
    |y| [room.recip(), log1p_over_in_shape(z, shape, room.recip(), y)[0]],
    [
        room.recip().square() * -shape,
        -(room.recip().square() * z),
        log1p_over_in_shape(z, shape, room.recip(), y)[1]
    ]
);
function!(EXPANDED, 0.5, |y, shape| (shape * y)
    .abs()
    .simd_gt(NEGLIGIBLE)
    .select(expm1(shape * y) / shape, y));

/// `y` at `x`, for the arguments `loc`, `scale` and `shape`.
pub fn reduced<'g>(x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
    let room = x.graph.call(&ROOM, &[x, args[0], args[1], args[2]]);
    x.graph.call(&REDUCED, &[x.standardize(args[0], args[1]), args[2], room])
}

/// The same, but for some digits at the very end of the support.
pub fn quickly_reduced<'g>(x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
    let z = x.standardize(args[0], args[1]);
    x.graph.call(&REDUCED, &[z, args[2], z * args[2] + 1.0])
}

/// `z` at `y`.
pub fn expanded<'g>(y: Expr<'g>, shape: Expr<'g>) -> Expr<'g> {
    y.graph.call(&EXPANDED, &[y, shape])
}

/// Where `y` becomes infinite on one side.
pub fn end<'g>(args: &[Expr<'g>], side: Side) -> Expr<'g> {
    let far = side.opposite().mirror(args[0].number(f64::INFINITY));
    args[0].number(0.0).lt(side.mirror(args[2])).select(args[0] - args[1] / args[2], far)
}

/// The log of `exp(-y) dy/dz`. At the end of the support that is 0 for a shape of -1.
pub fn log_kernel<'g>(y: Expr<'g>, shape: Expr<'g>) -> Expr<'g> {
    shape.equals(-1.0).and(y.equals(f64::INFINITY)).select(0.0, y) * (-1.0 - shape)
}

/// A reduced value that the greatest of a sample seldom passes.
pub fn likely_top<'g>(sample: &Sample<'g>) -> Expr<'g> {
    sample.size().max(1.0).ln() + 2.0
}

pub struct GenPareto;

impl Family for GenPareto {
    fn name(&self) -> &'static str {
        "GenPareto"
    }

    fn arguments(&self) -> &'static [Argument] {
        const {
            &[
                Argument::new("loc", Domain::Given),
                Argument::new("scale", Domain::Positive),
                Argument::new("shape", Domain::Real),
            ]
        }
    }

    fn locations(&self) -> &'static [usize] {
        &[0]
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        [args[0], end(args, Side::Upper)]
    }

    fn ends(&self) -> [End; 2] {
        [End::Fixed, End::Moving]
    }

    fn searched_argument(&self) -> Option<usize> {
        Some(2)
    }

    fn search_grid(&self, _: [f64; 2]) -> Vec<f64> {
        SHAPES.into()
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        log_kernel(reduced(x, args), args[2]).plus(-args[1].ln())
    }

    fn quick_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        (quickly_reduced(x, args) * (-1.0 - args[2])).plus(-args[1].ln())
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        Exponential(Pace::Rate).log_tail(reduced(x, args), &[x.number(1.0)], side)
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        exponential_tail(reduced(x, args), side)
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        (expanded(exponential_quantile(p, side), args[2]) * args[1] + args[0]).min(end(args, Side::Upper))
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        /// Beyond this shape, the moments are those of the few greatest values.
        const HEAVY: f64 = 0.3;
        let loc = given[0].unwrap_or_else(|| sample.x.least());
        let excess = (sample.x - loc).max(0.0);
        let (mean, typical) = (sample.mean(excess), sample.mean(excess.sqrt().sqrt().sqrt()).powi(8));
        let by_moments = ((1.0 - mean.square() / sample.variance(excess).max(1e-300)) * 0.5).max(-0.6);
        // Given its ratio to the scale, the best shape is a mean of logs (Grimshaw 1993).
        let by_logs = sample.mean((excess * (typical * 3.0).recip()).ln_1p());
        let shape = match given {
            [.., Some(shape)] => *shape,
            [_, Some(scale), _] => {
                let z = excess / *scale;
                (1.0 - sample.mean(z).recip()).max(-0.6).max(z.greatest().recip() * -0.9)
            }
            _ => by_moments.lt(HEAVY).select(by_moments, by_logs),
        };
        let usual = sample.mean(shape);
        let scale = usual.lt(HEAVY).select(mean * (1.0 - usual), typical * 1.5);
        let covering = shape.lt(0.0).select(excess / expanded(likely_top(sample), shape), 0.0).greatest();
        vec![loc, scale.max(covering), usual]
    }
}
