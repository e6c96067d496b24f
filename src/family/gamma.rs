//! The gamma law: density `rate^shape x^(shape - 1) exp(-rate x) / Γ(shape)`.

use super::exponential::Pace;
use super::shared::logs::{gap, log_peak, mean_gap, product_less};
use super::shared::smooth::smooth;
use super::shared::tails::{Tail, gamma_quantile, gamma_tail};
use super::shared::{EULER, beyond_rounding, draws, half_line};
use super::{Argument, Domain, Family, Measurement, Sample, Side};
use crate::expr::Expr;
use crate::math::simd::*;
use crate::math::special::{Real, Shapes, log_rising, shortfall, times_log};

/// From this shape on, the density takes its saddle-point form. The plain one holds at `x = 0` too.
pub const LARGE_SHAPE: f64 = 16.0;

#[inline(always)]
fn log_normaliser<R: Real>(a: R, rate: R) -> R {
    let plain = a * rate.ln() + a.ln() - log_rising(a, a.like(1.0));
    R::pick(a.value().simd_lt(LARGE_SHAPE), plain, Shapes::new(a, a.like(0.0)).log_peak)
}

#[inline(always)]
fn log_kernel<R: Real>(a: R, rate: R, x: R, offset: R) -> R {
    let (log_x, u) = (x.ln(), x * rate);
    let plain = times_log(a - 1.0, log_x) - u;
    let large = a.value().simd_ge(LARGE_SHAPE) & x.value().simd_gt(0.0) & u.value().is_finite();
    if !large.any_true() {
        return plain;
    }
    let (offset, inverse) = ((u - a).with_value(offset.value()), a.inverse());
    R::pick(large, -offset * shortfall(offset * inverse, [x, rate * inverse]) - log_x, plain)
}

smooth!(LOG_NORMALISER, 8.0, |a, rate;| log_normaliser(a, rate));
smooth!(LOG_KERNEL, 1.0, |a, rate, x; offset| log_kernel(a, rate, x, offset));

/// The mean of `x`, and the log of its ratio to the geometric mean.
fn statistics<'g>(sample: &Sample<'g>) -> [Expr<'g>; 2] {
    let mean = sample.mean(sample.x);
    [mean, mean_gap(sample, sample.x * mean.recip(), sample.x.standardize(mean, mean))]
}

pub struct Gamma(pub Pace);

impl Gamma {
    /// `rate x - shape`, to full precision.
    fn offset<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        match self.0 {
            Pace::Rate => product_less(x, args[1], args[0]),
            Pace::Scale => product_less(args[0], args[1], x) * -args[1].recip(),
        }
    }

    fn either_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], tail: Tail) -> Expr<'g> {
        gamma_tail(x * self.0.rate(args[1]), args[0], self.offset(x, args), tail)
    }
}

impl Family for Gamma {
    fn name(&self) -> &'static str {
        if self.0 == Pace::Rate { "Gamma" } else { "Gamma/scale" }
    }

    fn arguments(&self) -> &'static [Argument] {
        const SHAPE: Argument = Argument::new("shape", Domain::Positive);
        match self.0 {
            Pace::Rate => const { &[SHAPE, Argument::new("rate", Domain::Positive)] },
            Pace::Scale => const { &[SHAPE, Argument::new("scale", Domain::Positive)] },
        }
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        half_line(args[0])
    }

    fn measurement(&self) -> Option<Measurement> {
        Some(Measurement::Count)
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let (shape, rate) = (args[0], self.0.rate(args[1]));
        let kernel = x.graph.call(&LOG_KERNEL, &[shape, rate, x, self.offset(x, args)]);
        kernel.plus(x.graph.call(&LOG_NORMALISER, &[shape, rate]))
    }

    fn quick_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let ratio = x * (self.0.rate(args[1]) / args[0]);
        x.graph.terms([gap(ratio, ratio - 1.0) * -args[0], -x.ln(), log_peak(args[0], 0.0)])
    }

    fn loglik<'g>(&self, sample: &Sample<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let [mean, spread] = statistics(sample);
        let ratio = mean * self.0.rate(args[1]) / args[0];
        let drop = (gap(ratio, self.offset(mean, args) / args[0]) + spread) * args[0];
        sample.size() * (log_peak(args[0], 0.0) - drop + (spread - mean.ln()))
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        self.either_tail(x, args, Tail::Log(side))
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        self.either_tail(x, args, Tail::Plain(side))
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        gamma_quantile(p, args[0], side) * self.0.scale(args[1])
    }

    fn draw<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        draws::gamma(args[0]) * self.0.scale(args[1])
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        // Both formulas for the shape are Minka's (2002).
        let shape = match given {
            [Some(shape), _] => sample.mean(*shape),
            [_, Some(pace)] => {
                let digamma = sample.mean((sample.x * self.0.rate(*pace)).ln());
                digamma.lt(-2.22).select(-(digamma + EULER).recip(), digamma.exp() + 0.5)
            }
            _ => {
                let [_, s] = statistics(sample);
                (3.0 - s + ((s - 3.0).square() + s * 24.0).sqrt()) / (beyond_rounding(s) * 12.0)
            }
        };
        vec![shape, self.0.rate(shape / sample.mean(sample.x))]
    }
}
