//! Azzalini's skew-normal law: density `2 φ(z) Φ(shape z) / scale`, with `z = (x - loc) / scale`.

use std::f64::consts::{FRAC_1_PI, FRAC_2_PI, LN_2, PI};

use super::shared::invert::Invertible;
use super::shared::tails::is_upper;
use super::{Argument, Domain, Family, Glimpse, Normal, Sample, Side, normal_log_cdf};
use crate::expr::{Derivatives, Expr, Function};
use crate::math::elementary::exp;
use crate::math::simd::*;
use crate::math::special::{HALF_LOG_TAU, Real, log_ndtr, mills_ratio, scaled_wedge};
use crate::{function, vectorized};

/// On fewer rows than this, the moments may point to a lesser maximum.
const FEW: usize = 96;
/// The skewness lies below 0.995. A start keeps further from that, and from 0, where the likelihood is level.
const SKEWNESS: [f64; 2] = [0.01, 0.9];

/// `P(|Z| < h)`, for `h` up to 0.7.
#[inline(always)]
fn central<S: Simd>(h: V<S>) -> V<S> {
    let mut sum = h.like(1.0);
    for k in (1..13).rev() {
        sum = (sum * h * h).mul_add(1.0 / f64::from(2 * k + 1), 1.0);
    }
    sum * h * exp(h * h * -0.5) * FRAC_2_PI.sqrt()
}

/// The log of the standard law's lower tail.
#[inline(always)]
fn log_cdf<S: Simd>(z: V<S>, shape: V<S>) -> V<S> {
    crate::compact!(S, {
        let (h, is_below) = (z.abs().min(1e160), z.simd_le(0.0));
        let (wedge, fall) = (scaled_wedge(h, shape.abs()), (h * shape) * (h * shape) * -0.5);
        // The tail beyond `z` is the wedge on the short side, and on the long side all that the wedge leaves.
        let is_short = is_below & shape.simd_gt(0.0) | !is_below & shape.simd_lt(0.0);
        let rest = mills_ratio(h) * FRAC_2_PI.sqrt() - wedge * exp(fall);
        let outer = is_short.select(wedge, rest).ln() + is_short.select(h * h * -0.5 + fall, h * h * -0.5);
        let (beyond, is_thin) = (exp(outer), !is_below & !is_short & outer.simd_gt(-LN_2));
        let mut inner = (-beyond).ln_1p();
        if is_thin.any_true() {
            inner = is_thin.select(wedge.mul_add(exp(h * h * -0.5 + fall), central(h)).ln(), inner);
        }
        is_below.select(outer, inner)
    })
}

fn log_density<'g>(z: Expr<'g>, shape: Expr<'g>) -> Expr<'g> {
    // A shape of 0 must not turn an infinite `z` into NaN.
    let tilt = normal_log_cdf(z.max(f64::MIN).min(f64::MAX) * shape);
    Normal.logpdf(z, &[0.0, 1.0].map(|value| z.number(value))).plus(tilt).plus(LN_2)
}

/// The tail's slope in the shape is `-exp(-z² (1 + shape²) / 2) / (π (1 + shape²))`.
fn log_cdf_derivatives<'g>(args: &[Expr<'g>], log: Expr<'g>) -> Derivatives<'g> {
    let (z, shape, widened) = (args[0], args[1], args[1].square() + 1.0);
    let by_z = (log_density(z, shape) - log).exp();
    let by_shape = (z.square() * widened * -0.5 - log).exp() * (widened.recip() * -FRAC_1_PI);
    let second = vec![
        -(by_z * (z + by_z) + by_shape * shape * widened),
        -by_shape * (z * widened + by_z),
        -by_shape * (shape * (z.square() + widened.recip() * 2.0) + by_shape),
    ];
    Derivatives { first: vec![by_z, by_shape], second }
}

static LOG_CDF: Function = Function {
    derivatives: log_cdf_derivatives,
    ..Function::new(
        8.0,
        |call| vectorized!(simd => call.map(simd, #[inline(always)] |[z, shape]| log_cdf(z, shape))),
    )
};

/// The standard law of this shape.
struct Standard<S: Simd>(V<S>);

impl<S: Simd> Invertible<S> for Standard<S> {
    #[inline(always)]
    fn logs(&self, z: V<S>, upper: Mask<S>) -> [V<S>; 2] {
        let density = z * z * -0.5 + log_ndtr(z * self.0) + (LN_2 - HALF_LOG_TAU);
        [density, log_cdf(upper.select(-z, z), upper.select(-self.0, self.0))]
    }

    /// The long tail is a normal's, and the short one that of a narrower normal.
    #[inline(always)]
    fn guess(&self, z: V<S>, upper: Mask<S>) -> V<S> {
        let (outward, narrow) = (upper.select(self.0, -self.0), self.0.mul_add(self.0, 1.0).sqrt().inverse());
        let slant = outward * narrow * 0.675;
        let out = outward.simd_gt(0.0).select(z + slant / (z + 1.0), z * narrow + slant * exp(z * z * -0.7));
        upper.select(out, -out)
    }

    #[inline(always)]
    fn reach(&self, z: V<S>) -> V<S> {
        z.abs() + self.0.mul_add(self.0, 1.0).sqrt().inverse()
    }
}

function!(QUANTILE, 50.0, |p, shape, upper| Standard(shape).quantile(p, upper.simd_ne(0.0)));

pub struct SkewNormal;

impl Family for SkewNormal {
    fn name(&self) -> &'static str {
        "SkewNormal"
    }

    fn arguments(&self) -> &'static [Argument] {
        const {
            &[
                Argument::new("loc", Domain::Real),
                Argument::new("scale", Domain::Positive),
                Argument::new("shape", Domain::Real),
            ]
        }
    }

    fn locations(&self) -> &'static [usize] {
        &[0]
    }

    fn logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        log_density(x.standardize(args[0], args[1]), args[2]).plus(-args[1].ln())
    }

    fn quick_logpdf<'g>(&self, x: Expr<'g>, args: &[Expr<'g>]) -> Expr<'g> {
        Normal.logpdf(x, args).plus(normal_log_cdf(x.standardize(args[0], args[1]) * args[2])).plus(LN_2)
    }

    fn log_tail<'g>(&self, x: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        x.graph.call(&LOG_CDF, &[side.mirror(x.standardize(args[0], args[1])), side.mirror(args[2])])
    }

    fn quantile<'g>(&self, p: Expr<'g>, args: &[Expr<'g>], side: Side) -> Expr<'g> {
        p.graph.call(&QUANTILE, &[p, args[2], is_upper(side, p)]) * args[1] + args[0]
    }

    fn draw<'g>(&self, args: &[Expr<'g>]) -> Expr<'g> {
        let (graph, narrow) = (args[0].graph, args[1] / (args[2].square() + 1.0).sqrt());
        (graph.normal().abs() * (narrow * args[2]) + args[0]).plus_normal(narrow)
    }

    fn start<'g>(&self, sample: &Sample<'g>, given: &[Option<Expr<'g>>]) -> Vec<Expr<'g>> {
        let (x, mean, sd) = (sample.x, sample.mean(sample.x), sample.variance(sample.x).sqrt());
        // The mean of `z`, from the mean of `x` if the location is known, and else from its skewness.
        let centre = match given {
            [.., Some(shape)] => sample.mean(*shape / (shape.square() + 1.0).sqrt()) * FRAC_2_PI.sqrt(),
            [Some(loc), ..] => {
                (sample.mean(x - *loc) / sample.mean((x - *loc).square()).sqrt()).max(-0.78).min(0.78)
            }
            _ => {
                let skewness = sd.select(sample.mean(x.standardize(mean, sd).powi(3)), 0.0);
                let odds =
                    (skewness.abs().max(SKEWNESS[0]).min(SKEWNESS[1]) * (2.0 / (4.0 - PI))).pow(1.0 / 3.0);
                skewness.lt(0.0).select(-odds, odds) / (odds.square() + 1.0).sqrt()
            }
        };
        let scale = given[0]
            .map_or(sd / (1.0 - centre.square()).sqrt(), |loc| sample.mean((x - loc).square()).sqrt());
        let loc = mean - given[1].map_or(scale, |scale| sample.mean(scale)) * centre;
        vec![loc, scale, centre / (FRAC_2_PI - centre.square()).sqrt()]
    }

    fn searched_argument(&self) -> Option<usize> {
        Some(2)
    }

    /// A slight and a strong skew, to either side.
    fn other_starts(&self, column: Glimpse, _: &[f64]) -> Vec<Vec<f64>> {
        if column.rows >= FEW {
            return Vec::new();
        }
        let x = column.sorted();
        let mean = x.iter().sum::<f64>() / x.len() as f64;
        let variance = x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / x.len() as f64;
        let start = |shape: f64| {
            let centre = shape * (FRAC_2_PI / (1.0 + shape * shape)).sqrt();
            let scale = (variance / (1.0 - centre * centre)).sqrt();
            vec![mean - scale * centre, scale, shape]
        };
        [-6.0, -1.5, 1.5, 6.0].map(start).into()
    }
}
