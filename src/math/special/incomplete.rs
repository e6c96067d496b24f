//! The incomplete beta function `I_x(a, b)`, and the incomplete gamma function as its limit.
//!
//! Everything is written in `r = 1 / b` and `u = b x / (1 - x)`. At `r = 0` the law of `u` is gamma,
//! and nothing is singular there: so Student's t passes smoothly into the normal law, and the negative
//! binomial into Poisson's. Run on a [`Jet`](super::Jet), the same code differentiates in the shapes.

use super::logs::log_curvature;
use super::normal::mills_ratio;
use super::saddle::log_rising;
use super::{HALF_LOG_TAU, Real, log1mexp, shortfall, stirling_error};
use crate::math::elementary::{exp, expm1};
use crate::math::simd::*;

/// No series or fraction here needs more than about 100 terms; this bounds the time on bad input.
const MAX_TERMS: u16 = 400;

/// A beta law, with the terms that depend on its shapes alone.
#[derive(Clone, Copy)]
pub struct Shapes<R> {
    pub a: R,
    /// `1 / b`.
    pub r: R,
    /// The log of the largest density of `log u`.
    pub log_peak: R,
}

/// A point of a beta law, in forms that cannot be had from each other without losing digits.
#[derive(Clone, Copy)]
pub struct Point<R> {
    pub x: R,
    /// `1 - x`.
    pub y: R,
    /// `b x`.
    pub bx: R,
    /// `b x - a y`, which is 0 at the mean.
    pub excess: R,
}

impl<R: Real> Point<R> {
    /// The point `u`, where `r` is `1 / b`.
    #[inline(always)]
    pub fn of_odds(u: R, a: R, r: R) -> Self {
        let y = (r * u + 1.0).inverse();
        // An infinite `u` gives NaN above.
        let y = R::pick(u.value().simd_eq(f64::INFINITY), u.like(0.0), y);
        Self { x: r * u * y, y, bx: u * y, excess: (u - a) * y }
    }

    /// The same point, given `u - a` to full precision.
    #[inline(always)]
    pub fn with_offset(self, offset: V<R::S>) -> Self {
        Self { excess: self.excess.with_value(offset * self.y.value()), ..self }
    }

    /// The point `x`.
    #[inline(always)]
    pub fn of_share(x: R, a: R, b: R) -> Self {
        let (share, first, second) = (x.value(), a.value(), b.value());
        let sum = first + second;
        let lost = first.min(second) - (sum - first.max(second));
        let excess = sum.mul_add_precise(share, -first) + lost * share;
        Self { x, y: -x + 1.0, bx: b * x, excess: ((a + b) * x - a).with_value(excess) }
    }
}

/// The two tails at a point, through the one that can be computed directly.
#[derive(Clone, Copy)]
pub struct Tails<R: Real> {
    upper: Mask<R::S>,
    log: R,
    /// The log of the density of `log u` over that tail.
    log_hazard: R,
}

impl<R: Real> Tails<R> {
    /// Where the upper tail is a power law: the tails further out, after it has fallen by `exp(-by)`.
    #[inline(always)]
    pub fn lowered(self, by: R) -> Self {
        Self { log: self.log - by, ..self }
    }

    #[inline(always)]
    pub fn probability(&self, upper: Mask<R::S>) -> V<R::S> {
        (self.upper ^ upper).select(-expm1(self.log.value()), exp(self.log.value()))
    }

    /// The log of a tail, and the size of that log's derivative in `log u`.
    #[inline(always)]
    pub fn log_and_hazard(&self, upper: Mask<R::S>) -> (R, R) {
        let other = self.upper ^ upper;
        let log = if other.any_true() { R::pick(other, log1mexp(self.log), self.log) } else { self.log };
        (log, R::pick(other, self.log_hazard + self.log - log, self.log_hazard).exponential())
    }
}

/// One tail, seen as the lower tail of a beta law with shapes `p` and `q`.
struct Side<R> {
    /// `1 / p`.
    s: R,
    x: R,
    y: R,
    qx: R,
    /// `p y - q x`.
    gap: R,
}

impl<R: Real> Side<R> {
    /// The hazard, as the continued fraction of DiDonato and Morris (1992), summed by Steed's method.
    /// At `s = 0` it is Legendre's fraction for the incomplete gamma function.
    #[inline(always)]
    fn fraction(&self, mut active: Mask<R::S>) -> R {
        let &Self { s, x, y, qx, gap } = self;
        let zero = s.like(0.0);
        // At term n these are 1 / (1 + (2n - 1) s), 1 + (n - 1) s, (p + q + n - 1) s x, (q - n) x
        // and gap + 1 + n (1 + y).
        let (mut inverse, mut own, mut both) = ((s + 1.0).inverse(), s.like(1.0), s.fma(qx, x));
        let (mut other, mut linear) = (qx, gap + 1.0);
        let mut sum = linear * inverse;
        let (mut ratio, mut term) = (zero, zero);
        for n in 1..MAX_TERMS {
            if !active.any_true() {
                break;
            }
            let count = s.like(f64::from(n));
            (other, linear) = (other - x, linear + (y + 1.0));
            let shared = other * inverse * f64::from(n);
            let numerator = own * inverse * both * shared;
            (inverse, own, both) = ((s * f64::from(2 * n + 1) + 1.0).inverse(), own + s, s.fma(x, both));
            let denominator = (own * inverse).fma(linear, shared.fma(s, count));
            let carried = if n == 1 { numerator } else { -(numerator * ratio) * term };
            ratio = numerator.fma(ratio, denominator).inverse();
            term = carried * ratio;
            sum = R::pick(active, sum + term, sum);
            active &= term.matters_to(sum);
        }
        sum
    }

    /// The log of the tail for a small `p`, from its power series (DLMF 8.17.7). It keeps its relative
    /// accuracy near 0, and so gives the other tail too.
    #[inline(always)]
    fn log_by_series(&self, inverse_q: R, mut active: Mask<R::S>) -> R {
        let p = self.s.inverse();
        let (mut power, mut sum) = (p.like(1.0), p.like(0.0));
        for n in (1..MAX_TERMS).map(f64::from) {
            power = power * (self.x - self.qx * (1.0 / n));
            let term = power / (p + n);
            sum = R::pick(active, sum + term, sum);
            active &= term.matters_to(sum);
            if !active.any_true() {
                break;
            }
        }
        p * self.qx.ln() + log_rising(p, inverse_q) - log_rising(p, p.like(1.0)) + (p * sum).ln_1p()
    }
}

impl<R: Real> Shapes<R> {
    #[inline(always)]
    pub fn new(a: R, r: R) -> Self {
        let spread = a * r + 1.0;
        let errors = stirling_error(r / spread) - stirling_error(r) - stirling_error(a.inverse());
        Self { a, r, log_peak: (a / spread).ln() * 0.5 - HALF_LOG_TAU + errors }
    }

    /// How far the log-density of `log u` is below its peak: the sum of two deviances.
    #[inline(always)]
    pub fn drop_at(&self, point: &Point<R>) -> R {
        let (excess, inverse, spread) = (point.excess, self.a.inverse(), self.a * self.r + 1.0);
        let first = shortfall(excess * inverse, [point.bx, spread * inverse]);
        excess * (first - shortfall(-excess * self.r, [point.y, spread]))
    }

    /// The smaller tail over the density of `log u`, by Temme's (1992) uniform expansion. `variance` is
    /// that of the excess and must pass 100, and the point must be within three deviations.
    ///
    /// Let `η² / 2` be the drop and `v` the excess in deviations. The tail is the integral of
    /// `exp(-η² / 2) η / v`, and `v v' = η (1 + skew v - flat v²)` gives the series of `v` in `η`.
    #[inline(always)]
    fn expansion(&self, excess: R, variance: R, upper: Mask<R::S>) -> R {
        const TERMS: usize = 12;
        let (inverse, r, deviation) = (self.a.inverse(), self.r, variance.root());
        let (s, t) = (excess * inverse, -excess * r);
        let curvature =
            log_curvature(s, (s + 2.0).inverse()) * inverse + log_curvature(t, (t + 2.0).inverse()) * r;
        let eta = R::pick(upper, excess, -excess) * (curvature * 2.0).root();
        let (skew, flat) = (R::pick(upper, inverse - r, r - inverse) * deviation, variance * inverse * r);
        // The series of v / η, of its square and of its inverse.
        let [mut v, mut square, mut weight] = [[r.like(1.0); TERMS]; 3];
        // The integrals of η^k exp(-η² / 2), over that exponential at the point.
        let (mut earlier, mut moment, mut power) = (mills_ratio(eta), r.like(1.0), r.like(1.0));
        let mut sum = earlier;
        for k in 1..TERMS {
            let growth = if k == 1 { skew } else { skew * v[k - 1] - flat * square[k - 2] };
            square[k] = growth * (2.0 / (k + 2) as f64);
            let (mut inner, mut mixed) = (r.like(0.0), r.like(0.0));
            for j in 1..k {
                (inner, mixed) = (v[j].fma(v[k - j], inner), v[k - j].fma(weight[j], mixed));
            }
            v[k] = (square[k] - inner) * 0.5;
            weight[k] = -(v[k] + mixed);
            sum = weight[k].fma(moment, sum);
            power = power * eta;
            (earlier, moment) = (moment, earlier * k as f64 + power);
        }
        sum / deviation
    }

    /// Not inlined, because it is large and has many callers.
    #[inline(never)]
    pub fn tails(&self, point: &Point<R>) -> Tails<R> {
        self.a.value().simd.vectorize(
            #[inline(always)]
            || self.choose_method(point),
        )
    }

    #[inline(always)]
    fn choose_method(&self, point: &Point<R>) -> Tails<R> {
        let (&Self { a, r, log_peak }, &Point { x, y, bx, excess }) = (self, point);
        let (bottom, top) = (bx.value().simd_le(0.0), y.value().simd_le(0.0));
        let inside = !(bottom | top);
        let (drop, variance) = (self.drop_at(point), a / (a * r + 1.0));
        // Near the mean the fraction needs a number of terms that grows with the shapes.
        let central = inside & variance.value().simd_gt(100.0) & drop.value().simd_lt(4.5);
        // It is also slow just past the mean on the long side of a skewed law. The other tail serves
        // there, as long as its complement keeps 12 digits.
        let turn = central.select(a.value().like(0.0), (y.value() - x.value()) * 3.0);
        let upper = top | (!bottom & excess.value().simd_gt(turn));
        let inverse = a.inverse();
        let side = Side {
            s: R::pick(upper, r, inverse),
            x: R::pick(upper, y, x),
            y: R::pick(upper, x, y),
            qx: R::pick(upper, a * y, bx),
            gap: R::pick(upper, excess, -excess),
        };
        let mut hazard = side.fraction(inside & !central);
        if central.any_true() {
            hazard = R::pick(central, self.expansion(excess, variance, upper).inverse(), hazard);
        }
        let (log_density, mut log_hazard) = (log_peak - drop, hazard.ln());
        let mut log = log_density - log_hazard;
        // At a small shape this log may be so near 0 that the other tail needs its relative accuracy.
        let s = side.s.value();
        let small = inside & (s.simd_gt(300.0) | s.simd_gt(4.0) & !log.value().simd_lt(-0.005));
        if small.any_true() {
            log = R::pick(small, side.log_by_series(R::pick(upper, inverse, r), small), log);
            log_hazard = R::pick(small, log_density - log, log_hazard);
        }
        let nothing = a.like(f64::NEG_INFINITY);
        Tails { upper, log: R::pick(inside, log, nothing), log_hazard: R::pick(inside, log_hazard, nothing) }
    }
}
