//! Von Mises's law of an angle: density `exp(kappa cos(x - mu)) / (2π I₀(kappa))`, at any real `x`.
//!
//! Its tails are those of the turn from `mu - π` to `mu + π`, into which any other angle is wrapped.

use std::f64::consts::{LN_2, PI, TAU};

use super::shared::beyond_rounding;
use super::shared::draws;
use super::shared::invert::Invertible;
use super::shared::smooth::smooth;
use super::shared::tails::{is_upper, tail_function, with_position};
use super::{Argument, Domain, Family, Sample, Side};
use crate::expr::{Expr, Function};
use crate::function;
use crate::math::elementary::{exp, expm1, sin_cos};
use crate::math::simd::*;
use crate::math::special::{Jet, LEGENDRE, Real, atan, log_scaled_i0, log1mexp};

/// π less its nearest float.
const PI_LOW: f64 = 1.2246467991473532e-16;
/// A tail is integrated until the log-density has fallen by this much.
const DEPTH: f64 = 34.0;

/// The whole turns that take `x` to within π of `mu`. An angle that is that far only by rounding stays.
#[inline(always)]
fn turns<S: Simd>(x: V<S>, mu: V<S>) -> V<S> {
    let is_inside =
        (x - mu).abs().simd_le(mu.abs().mul_add(2.0 * f64::EPSILON, PI * (1.0 + 2.0 * f64::EPSILON)));
    is_inside.select(x.like(0.0), (x - mu).mul_add(1.0 / TAU, 0.5).floor())
}

/// The angle from `mu` to `x`, and what its size leaves of π, to full precision.
#[inline(always)]
fn angle_and_gap<S: Simd>(x: V<S>, mu: V<S>) -> [V<S>; 2] {
    let (offset, turns) = (x - mu, turns(x, mu));
    let back = offset - x;
    let lost = (x - (offset - back)) - (mu + back) - turns * (2.0 * PI_LOW);
    let angle = (-turns).mul_add_precise(x.like(TAU), offset);
    let gap = (-angle.abs() + PI) + (angle.simd_lt(0.0).select(lost, -lost) + PI_LOW);
    // Where floats lie a good part of a turn apart, no angle is left to keep.
    let is_kept = offset.abs().simd_lt(1e15);
    [
        is_kept.select((angle + lost).max(-PI).min(PI), x.like(0.0)),
        is_kept.select(gap.max(0.0).min(PI), x.like(PI)),
    ]
}

/// The logs of the density at `angle`, and of the lower tail.
#[inline(always)]
fn logs<R: Real>([angle, gap]: [V<R::S>; 2], kappa: R, log_scale: R) -> [R; 2] {
    crate::compact!(R::S, {
        let (half_sin, half_cos) = sin_cos(angle.abs() * 0.5);
        let (sin, cos) = (half_sin * half_cos * 2.0, (half_sin * half_sin).mul_add(-2.0, 1.0));
        let density = -(kappa * R::constant(half_sin * half_sin * 2.0)) - log_scale;
        // The squared sine of half the angle at which the density has fallen so far.
        let end = half_sin.mul_add(half_sin, gap.like(DEPTH / 2.0) / kappa.value());
        let width = atan((end / (-end + 1.0)).sqrt()) * 2.0 - angle.abs();
        let width = end.simd_lt(1.0).select(width.max(gap.like(DEPTH) / kappa.value()).min(gap), gap);
        let mut sum = kappa.like(0.0);
        for [node, weight] in LEGENDRE {
            for share in [0.25 - 0.25 * node, 0.25 + 0.25 * node] {
                let (s, c) = sin_cos(width * share);
                sum = sum + (kappa * R::constant(s * sin.mul_add(c, cos * s) * -2.0)).exponential() * weight;
            }
        }
        let outer = density + sum.ln() + R::constant(width.ln() - LN_2);
        // At the centre both tails would take the quadrature's error, and no longer add up to 1.
        let outer = R::pick(angle.simd_eq(0.0), kappa.like(-LN_2), outer);
        [density, R::pick(angle.simd_le(0.0), outer, log1mexp(outer))]
    })
}

/// The log of `2π I₀(kappa) exp(-kappa)`.
#[inline(always)]
fn log_scale<R: Real>(kappa: R) -> R {
    log_scaled_i0(kappa) + pxfm::f_log(TAU)
}

/// The law of `t`, where `tanh t` is the sine of half the angle. It keeps the digits at both ends of the turn.
struct Unrolled<S: Simd> {
    kappa: V<S>,
    log_scale: V<S>,
}

/// The angle at `t`, and its gap to π.
#[inline(always)]
fn rolled<S: Simd>(t: V<S>) -> [V<S>; 2] {
    let tangent = (expm1(t) - expm1(-t)) * 0.5;
    [atan(tangent) * 2.0, atan(tangent.abs().inverse()) * 2.0]
}

impl<S: Simd> Invertible<S> for Unrolled<S> {
    #[inline(always)]
    fn logs(&self, t: V<S>, upper: Mask<S>) -> [V<S>; 2] {
        let [density, tail] = logs(rolled(upper.select(-t, t)), self.kappa, self.log_scale);
        [density + 2.0 * LN_2 - t.abs() - exp(t.abs() * -2.0).ln_1p(), tail]
    }

    #[inline(always)]
    fn guess(&self, z: V<S>, upper: Mask<S>) -> V<S> {
        upper.select(z, -z) / self.kappa.mul_add(4.0, 0.6).sqrt()
    }

    #[inline(always)]
    fn reach(&self, t: V<S>) -> V<S> {
        t.abs() + (self.kappa + 1.0).sqrt().inverse()
    }
}

smooth!(LOG_SCALE, 12.0, |kappa;| log_scale(kappa));
function!(TURNS, 0.2, |x, mu| turns(x, mu));
function!(ANGLE, 0.4, |x, mu| angle_and_gap(x, mu)[0], |_| [1.0, -1.0], []);
function!(GAP, 0.4, |x, mu| angle_and_gap(x, mu)[1]);
function!(DIRECTION, 1.0, |sin, cos| {
    let acute = atan(sin / cos);
    cos.simd_lt(0.0).select(acute + cos.like(PI).copysign(sin), sin.simd_eq(0.0).select(sin, acute))
});
tail_function!(LOG_CDF, 2, |angle, kappa, gap, scale| logs([angle, gap], kappa, scale)[1], {
    let kappa = Jet::<_, 1>::variable(kappa, 0);
    let [density, tail] = logs([angle, gap.max(1e-100)], kappa, log_scale(kappa));
    with_position::<_, 1, 5>(tail, (density - tail).exponential(), -kappa.value * sin_cos(angle).0)
});
function!(QUANTILE, 150.0, |p, kappa, log_scale, upper| {
    rolled(Unrolled { kappa, log_scale }.quantile(p, upper.simd_ne(0.0)))[0]
});

/// `1 - cos(angle)`.
fn versine(angle: Expr) -> Expr {
    (angle * 0.5).sin().square() * 2.0
}

/// The direction of the mean, on the turn that is nearest to the mean of the values as they are written.
fn direction<'g>(sample: &Sample<'g>) -> Expr<'g> {
    let (x, mean) = (sample.x, sample.mean(sample.x));
    mean + x.graph.call(&DIRECTION, &[sample.mean((x - mean).sin()), sample.mean((x - mean).cos())])
}

pub struct VonMises;

impl Family for VonMises {
    fn name(&self) -> &'static str {
        "VonMises"
    }

    fn arguments(&self) -> &'static [Argument] {
        const { &[Argument::new("mu", Domain::Real), Argument::new("kappa", Domain::NonNegative)] }
    }

    fn locations(&self) -> &'static [usize] {
        &[0]
    }

    fn period(&self) -> Option<f64> {
        Some(TAU)
    }

    fn wrapped<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        x - x.graph.call(&TURNS, &[x, args[0]]) * TAU
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        (versine(x - args[0]) * -args[1]).plus(-x.graph.call(&LOG_SCALE, &[args[1]]))
    }

    fn loglik<'g>(&self, sample: &Sample<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        // The centre is the direction only to rounding, so the cross term stays.
        let centre = direction(sample);
        let (own, miss) = (sample.x - centre, centre - args[0]);
        let scatter = sample.sum(versine(own)) * miss.cos() + sample.sum(own.sin()) * miss.sin();
        sample.size() * self.logpdf(centre, args) - scatter * args[1]
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        let [angle, gap] = [&ANGLE, &GAP].map(|part| x.graph.call(part, &[x, args[0]]));
        x.graph.call(&LOG_CDF, &[side.mirror(angle), args[1], gap, x.graph.call(&LOG_SCALE, &[args[1]])])
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        p.graph.call(&QUANTILE, &[p, args[1], p.graph.call(&LOG_SCALE, &[args[1]]), is_upper(side, p)])
            + args[0]
    }

    fn draw<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        draws::von_mises(args[1]) + args[0]
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let centre = direction(sample);
        // One less the mean cosine, from which `kappa` follows as in Banerjee and others (2005).
        let lost = beyond_rounding(sample.mean(versine(sample.x - given[0].unwrap_or(centre)))).min(1.0);
        let length = 1.0 - lost;
        vec![centre, length * (2.0 - length.square()) / (lost * (1.0 + length))]
    }
}
