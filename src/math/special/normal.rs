//! The standard normal law. The polynomials are Chebyshev fits made with `mpmath.chebyfit`.

use std::f64::consts::{SQRT_2, TAU};

use super::Real;
use crate::math::elementary::{exp, log, log1p};
use crate::math::simd::*;

/// `P(Z > z) exp(z² / 2)` for `z >= 0`.
#[inline(always)]
fn scaled_tail<S: Simd>(z: V<S>) -> V<S> {
    // The function over t = 5 / (z + 5), in 2t - 1.
    const SCALED: [f64; 23] = [
        0.15383860995001258,
        0.13307650057801154,
        0.09906112319399536,
        0.06270663133424276,
        0.033004073234068565,
        0.013823727741762866,
        0.004159013360188323,
        0.000598675347644644,
        -0.00015957388189616128,
        -0.000108979766180186,
        -1.1875134657297732e-05,
        9.952354237958437e-06,
        3.3362198231726934e-06,
        -7.955825281186485e-07,
        -5.538675742087709e-07,
        6.621396143053724e-08,
        8.68052518965955e-08,
        -7.163680103086447e-09,
        -1.356511062658231e-08,
        1.0031299879715714e-09,
        1.8893655039354733e-09,
        -1.0074604252759712e-10,
        -1.6332385248857972e-10,
    ];
    let t = z.like(5.0) / (z + 5.0);
    polynomial(t.mul_add(2.0, -1.0), &SCALED) * t
}

/// `erfc(x) exp(x²)`.
#[inline(always)]
pub fn erfcx<S: Simd>(x: V<S>) -> V<S> {
    let falling = x.simd_eq(0.0).select(x.like(1.0), scaled_tail(x.abs() * SQRT_2) * 2.0);
    x.simd_lt(0.0).select(exp(x * x) * 2.0 - falling, falling)
}

/// Mills' ratio, `P(Z > z)` over the density, for `z >= 0`.
#[inline(always)]
pub fn mills_ratio<R: Real>(z: R) -> R {
    let ratio = scaled_tail(z.value()) * TAU.sqrt();
    let slope = z.value().mul_add(ratio, -1.0);
    z.chain([ratio, slope, z.value().mul_add(slope, ratio)])
}

/// `P(Z <= z)`.
#[inline(always)]
pub fn ndtr<S: Simd>(z: V<S>) -> V<S> {
    let tail = exp(z * -0.5 * z) * scaled_tail(z.abs());
    z.simd_lt(0.0).select(tail, z.simd_eq(0.0).select(z.like(0.5), -tail + 1.0))
}

/// `log P(Z <= z)`.
#[inline(always)]
pub fn log_ndtr<S: Simd>(z: V<S>) -> V<S> {
    let (exponent, scaled) = (z * -0.5 * z, scaled_tail(z.abs()));
    z.simd_lt(0.0).select(exponent + log(scaled), log1p(-exp(exponent) * scaled))
}

/// The derivative of [`log_ndtr`]: the density over `P(Z <= z)`.
#[inline(always)]
pub fn normal_hazard<S: Simd>(z: V<S>) -> V<S> {
    let (bell, scaled, below) = (exp(z * -0.5 * z), scaled_tail(z.abs()), z.simd_lt(0.0));
    below.select(z.like(1.0), bell) / (below.select(scaled, -bell * scaled + 1.0) * TAU.sqrt())
}

/// The `z` with `P(Z <= z) = p`, in the variable `w = -log(4 p (1 - p))` of Giles (2011).
#[inline(always)]
pub fn ndtri<S: Simd>(p: V<S>) -> V<S> {
    crate::compact!(S, {
        // z / (2p - 1), in w - 3.125.
        const CENTRE: [f64; 23] = [
            2.338620710026593,
            0.33963495870114085,
            -0.00853289917726757,
            -0.0010475115695030076,
            0.00026408204954264024,
            -1.9632852817479085e-05,
            -1.9310650328765146e-06,
            5.988894294256318e-07,
            -4.111173507827262e-08,
            -5.8161415131622495e-09,
            1.486649926123177e-09,
            -7.658591205111031e-11,
            -1.835296386245696e-11,
            3.724433936330848e-12,
            -1.1464455824953867e-13,
            -5.735221444041998e-14,
            9.308290460578683e-15,
            3.064593190079847e-17,
            -1.825328774880696e-16,
            1.5734249840893945e-17,
            1.5595624147452077e-18,
            -2.37408706321372e-19,
            -3.3408952670514297e-22,
        ];
        // |z| / √v, in log v - 4.3, where v is minus the log of the smaller tail.
        const FAR: [f64; 20] = [
            1.381218230296465,
            0.028346299401309612,
            -0.011892355018606908,
            0.003225603130421644,
            -0.0006296045228760975,
            9.272991333363484e-05,
            -1.0403227881919445e-05,
            8.527823284742999e-07,
            -4.167463162286197e-08,
            -3.879856453094381e-10,
            1.9629214966877405e-10,
            1.9864999439682895e-11,
            -1.0847360078585216e-11,
            1.7124781545836044e-12,
            -4.733432861785455e-14,
            -4.118390787079158e-14,
            9.48118905466026e-15,
            -3.6485124913311496e-16,
            -2.048945373019764e-16,
            2.861470613477694e-17,
        ];
        let w = -log(p * 4.0 * (-p + 1.0));
        let z = polynomial(w - 3.125, &CENTRE) * p.mul_add(2.0, -1.0);
        let far = w.simd_gt(6.25);
        if !far.any_true() {
            return z;
        }
        let v = -log(p.min(-p + 1.0));
        far.select((polynomial(log(v.min(745.0)) - 4.3, &FAR) * v.sqrt()).copysign(p - 0.5), z)
    })
}
