//! The beta law: density `x^(a - 1) (1 - x)^(b - 1) / B(a, b)`.

use super::gamma::LARGE_SHAPE;
use super::shared::beyond_rounding;
use super::shared::draws::gamma_in_parts;
use super::shared::logs::{gap, log_peak, mean_gap};
use super::shared::smooth::smooth;
use super::shared::tails::{Tail, beta_quantile, beta_tail};
use super::{Argument, Domain, Family, Sample, Side};
use crate::expr::Expr;
use crate::function;
use crate::math::simd::*;
use crate::math::special::{Point, Real, Shapes, log_rising, times_log};

#[inline(always)]
fn are_large<R: Real>(a: R, b: R) -> Mask<R::S> {
    a.value().min(b.value()).simd_ge(LARGE_SHAPE)
}

#[inline(always)]
fn log_normaliser<R: Real>(a: R, b: R) -> R {
    let ordered = a.value().simd_le(b.value());
    let (p, q) = (R::pick(ordered, a, b), R::pick(ordered, b, a));
    let plain = log_rising(p, q.inverse()) + p * q.ln() - log_rising(p, p.like(1.0)) + p.ln();
    R::pick(are_large(a, b), Shapes::new(a, b.inverse()).log_peak, plain)
}

#[inline(always)]
fn log_kernel<R: Real>(a: R, b: R, x: R) -> R {
    let (log_x, log_y) = (x.ln(), (-x).ln_1p());
    let plain = times_log(a - 1.0, log_x) + times_log(b - 1.0, log_y);
    let large = are_large(a, b) & (log_x + log_y).value().is_finite();
    if !large.any_true() {
        return plain;
    }
    let shapes = Shapes { a, r: b.inverse(), log_peak: a.like(0.0) };
    R::pick(large, -shapes.drop_at(&Point::of_share(x, a, b)) - log_x - log_y, plain)
}

smooth!(LOG_NORMALISER, 12.0, |a, b;| log_normaliser(a, b));
smooth!(LOG_KERNEL, 1.5, |a, b, x;| log_kernel(a, b, x));
function!(EXCESS, 0.1, |x, a, b| Point::of_share(x, a, b).excess);

/// The mean of `x`, and the logs of the ratios to it of the geometric means of `x` and of `1 - x`.
fn statistics<'g>(sample: &Sample<'g>) -> [Expr<'g>; 3] {
    let (x, mean) = (sample.x, sample.mean(sample.x).min(1.0 - f64::EPSILON / 2.0));
    let log_mean = |x: Expr<'g>, centre: Expr<'g>, offset: Expr<'g>| {
        let t = offset * centre.recip();
        sample.mean(t) - mean_gap(sample, x * centre.recip(), t)
    };
    [mean, log_mean(x, mean, x - mean), log_mean(1.0 - x, 1.0 - mean, mean - x)]
}

pub struct Beta;

impl Family for Beta {
    fn name(&self) -> &'static str {
        "Beta"
    }

    fn arguments(&self) -> &'static [Argument] {
        const { &[Argument::new("a", Domain::Positive), Argument::new("b", Domain::Positive)] }
    }

    fn support<'g>(&self, args: &[Expr<'g>]) -> [Expr<'g>; 2] {
        [0.0, 1.0].map(|end| args[0].number(end))
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        x.graph.call(&LOG_KERNEL, &[args[0], args[1], x]).plus(x.graph.call(&LOG_NORMALISER, args))
    }

    fn quick_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let (a, b, excess) = (args[0], args[1], x.graph.call(&EXCESS, &[x, args[0], args[1]]));
        let drops = [
            gap(x * (b / a + 1.0), excess * a.recip()) * -a,
            gap((1.0 - x) * (a / b + 1.0), excess * -b.recip()) * -b,
        ];
        x.graph.terms(drops).plus(-(x * (1.0 - x)).ln()).plus(log_peak(a, b.recip()))
    }

    fn loglik<'g>(&self, sample: &Sample<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        let [mean, log_x, log_y] = statistics(sample);
        sample.size() * (self.quick_logpdf(mean, args) + (args[0] - 1.0) * log_x + (args[1] - 1.0) * log_y)
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        beta_tail(x, args[0], args[1], Tail::Log(side))
    }

    fn tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        beta_tail(x, args[0], args[1], Tail::Plain(side))
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        beta_quantile(p, args[0], args[1], side)
    }

    fn draw<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        let ([first, first_boost], [second, second_boost]) =
            (gamma_in_parts(args[0]), gamma_in_parts(args[1]));
        let odds = first / second * (first_boost - second_boost).min(100.0).exp();
        odds / (odds + 1.0)
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let [mean, log_x, log_y] = statistics(sample);
        let odds = mean / (1.0 - mean);
        match given {
            [Some(a), _] => vec![*a, sample.mean(*a) / odds],
            [_, Some(b)] => vec![sample.mean(*b) * odds, *b],
            _ => {
                // The score equations, with log(a - ½) for the digamma function.
                let room =
                    beyond_rounding((mean * log_x.exp_m1() + (1.0 - mean) * log_y.exp_m1()).abs()) * 2.0;
                vec![mean * log_x.exp() / room + 0.3, (1.0 - mean) * log_y.exp() / room + 0.3]
            }
        }
    }
}
