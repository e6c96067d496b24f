//! The saddle-point terms of Loader (2000), which give densities at huge parameters without
//! subtracting one log-factorial from another.

use super::{Real, shortfall};
use crate::math::simd::*;

/// `log(2π) / 2`.
pub const HALF_LOG_TAU: f64 = 0.918_938_533_204_672_8;

/// `log x! - (x + ½) log x + x - log(2π) / 2` as a function of `r = 1 / x`, smooth through `r = 0`.
#[inline(always)]
pub fn stirling_error<R: Real>(r: R) -> R {
    crate::compact!(R::S, {
        // The function over r, in 2r - 1, for r up to 1: a fit by `mpmath.chebyfit`.
        const SCALED: [f64; 24] = [
            0.0826813919108186,
            -0.0012300100649059085,
            -0.00048510438810083487,
            0.00010076829937184675,
            -1.2621643128258077e-06,
            -6.404042348468064e-06,
            2.5473664047008084e-06,
            -4.274072258533543e-07,
            -1.1717481732295827e-07,
            1.2998177677195368e-07,
            -5.987363811834983e-08,
            1.5399055598082862e-08,
            1.1811039460629133e-09,
            -4.224016242011219e-09,
            3.0860849674254774e-09,
            -1.3616006073125913e-09,
            2.075636929344181e-10,
            1.3910231562501512e-11,
            8.549210493847586e-11,
            9.963226613357436e-11,
            -2.2404577234151789e-10,
            6.109666936677599e-11,
            5.177717085645571e-11,
            -2.3749343321701252e-11,
        ];
        let small = r.value().simd_gt(1.0);
        let (mut shifted, mut maximize_from) = (r, r.like(0.0));
        if small.any_true() {
            shifted = R::pick(small, r / (r + 1.0), r);
            maximize_from = R::pick(small, (r.inverse() + 0.5) * (r + 1.0).ln() - 1.0, maximize_from);
        }
        shifted.fma((shifted * 2.0 - 1.0).series(&SCALED), maximize_from)
    })
}

/// `log(Γ(q + p) / (Γ(q) q^p))` for `q = 1 / r`, with relative accuracy however small `p` is.
/// `p r` must be below 1e30, or `p` small.
#[inline(always)]
pub fn log_rising<R: Real>(p: R, r: R) -> R {
    crate::compact!(R::S, {
        // Stirling's series, in 1/x². It has every digit from `x = SHIFT` on.
        const STIRLING: [f64; 9] = [
            1.0 / 12.0,
            -1.0 / 360.0,
            1.0 / 1260.0,
            -1.0 / 1680.0,
            1.0 / 1188.0,
            -691.0 / 360360.0,
            1.0 / 156.0,
            -3617.0 / 122400.0,
            43867.0 / 244188.0,
        ];
        const SHIFT: f64 = 8.0;

        let mut excess = p.like(0.0);
        for k in 0..SHIFT as u8 {
            excess = (excess + 1.0).fma(p * r / (r * f64::from(k) + 1.0), excess);
        }
        let from = r / (r * SHIFT + 1.0);
        let t = p * from;
        let to = from / (t + 1.0);
        // Stirling's series at `from`, and its divided difference up to `to`.
        let (mut series, mut difference) = (p.like(0.0), p.like(0.0));
        for c in STIRLING.into_iter().rev() {
            (series, difference) = (series * (from * from) + c, difference.fma(to * to, series));
        }
        let errors = -t * to * (to * (to + from)).fma(difference, series);
        let short = shortfall(t, [t + 1.0, t.like(1.0)]);
        let log = p * ((r * SHIFT).ln_1p() - short) + (p - 0.5) * (t - t * short) + errors - excess.ln_1p();
        log.with_value(p.value().simd_eq(1.0).select(p.like(0.0).value(), log.value()))
    })
}

/// `k log(k / mean) + mean - k`, given `excess = mean - k` to full precision.
#[inline(always)]
pub fn deviance<R: Real>(k: R, mean: R, excess: R) -> R {
    crate::compact!(R::S, {
        let none = k.value().simd_eq(0.0);
        let inverse = R::pick(none, k.like(1.0), k).inverse();
        R::pick(none, mean, excess * shortfall(excess * inverse, [mean, inverse]))
    })
}

/// The log of the Poisson probability of `k` at the rate `k`.
#[inline(always)]
pub fn poisson_log_peak<S: Simd>(k: V<S>) -> V<S> {
    let some = k.max(1.0);
    k.simd_eq(0.0).select(k, some.ln().mul_add(-0.5, -HALF_LOG_TAU) - stirling_error(some.inverse()))
}

/// The log of the Poisson probability of a whole `k >= 0`.
#[inline(always)]
pub fn poisson_log_mass<S: Simd>(k: V<S>, rate: V<S>) -> V<S> {
    poisson_log_peak(k) - deviance(k, rate, rate - k)
}

/// The log of the binomial probability of a whole `k` from 0 to `n`.
#[inline(always)]
pub fn binomial_log_mass<S: Simd>(k: V<S>, n: V<S>, p: V<S>) -> V<S> {
    let excess = n.mul_add_precise(p, -k);
    let peak = poisson_log_peak(k) + (poisson_log_peak(n - k) - poisson_log_peak(n));
    peak - deviance(k, n * p, excess) - deviance(n - k, n * (-p + 1.0), -excess)
}
