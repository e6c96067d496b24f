//! The probability that two independent standard normals have `X > h` and `Y > slope X`. It is
//! `Q(h) / 2 - T(h, slope)` in Owen's (1956) function, but here nothing cancels in the tails.

use std::f64::consts::{FRAC_1_PI, PI};

use super::normal::mills_ratio;
use crate::math::elementary::exp;
use crate::math::simd::*;

/// The positive nodes of Gauss and Legendre's rule of 24 points, with their weights.
pub const LEGENDRE: [[f64; 2]; 12] = [
    [0.06405689286260563, 0.12793819534675202],
    [0.1911188674736163, 0.12583745634682825],
    [0.3150426796961634, 0.1216704729278033],
    [0.4337935076260451, 0.11550566805372552],
    [0.5454214713888396, 0.10744427011596556],
    [0.6480936519369755, 0.09761865210411393],
    [0.7401241915785544, 0.0861901615319532],
    [0.820001985973903, 0.07334648141108016],
    [0.8864155270044011, 0.05929858491543636],
    [0.9382745520027328, 0.04427743881741941],
    [0.9747285559713095, 0.02853138862893356],
    [0.9951872199970213, 0.01234122979998869],
];
/// Twice the nodes of Gauss and Laguerre's rule of 16 points, with their weights.
const LAGUERRE: [[f64; 2]; 16] = [
    [0.1752988209578555, 0.2061517149578049],
    [0.9253926578301608, 0.3310578549508783],
    [2.282115549662453, 0.2657957776442144],
    [4.258567290196761, 0.13629693429637874],
    [6.874173267786413, 0.04732892869412563],
    [10.156037229099535, 0.011299900080339598],
    [14.140677070096467, 0.0018490709435263271],
    [18.876628672783877, 0.0002042719153082809],
    [24.42844673773232, 1.4844586873981502e-05],
    [30.883054737563235, 6.828319330871331e-07],
    [38.36031371350627, 1.8810248410797222e-08],
    [47.031811387983815, 2.862350242973897e-10],
    [57.15745948576428, 2.1270790332241214e-12],
    [69.16679740457324, 6.29796700251788e-15],
    [83.88090529537666, 5.050473700035608e-18],
    [103.40232067908664, 4.161462370372851e-22],
];
/// From this height of the wedge's corner on, the second rule is the more exact.
const HIGH: f64 = 3.0;

/// [`scaled_wedge`] for a corner at `(h, k)` with `h <= k`, given `ratio = h / k` and `M(k)`.
#[inline(always)]
fn steep<S: Simd>(h: V<S>, k: V<S>, ratio: V<S>, mills: V<S>) -> V<S> {
    let (is_high, zero) = (k.simd_ge(HIGH), splat(h.simd, 0.0));
    let (mut low, mut high) = (zero, zero);
    if !is_high.all_true() {
        for [node, weight] in LEGENDRE {
            let square = node * node;
            let height = splat(h.simd, 1.0) / (ratio * ratio).mul_add(square, 1.0) - k * mills;
            low += exp(h * h * (0.5 - 0.5 * square)) * height * weight;
        }
    }
    if is_high.any_true() {
        let small = splat(h.simd, 1.0) / (k * k);
        for [node, weight] in LAGUERRE {
            let square = small.mul_add(node, 1.0);
            high += small * weight / (ratio.mul_add(ratio, square) * square.sqrt());
        }
    }
    is_high.select(high, low) * ratio * FRAC_1_PI
}

/// Twice the probability, times `exp(r² / 2)` for the distance `r` to the wedge's corner. Neither `h` nor
/// `slope` is negative.
#[inline(always)]
pub fn scaled_wedge<S: Simd>(h: V<S>, slope: V<S>) -> V<S> {
    crate::compact!(S, {
        // Two wedges make up the quadrant beyond the corner, and the steep one is the lesser.
        let (k, is_steep) = (h * slope, slope.simd_gt(1.0));
        let (near, far) = (h.min(k), h.max(k));
        let mills = mills_ratio(far);
        let lesser = steep(near, far, is_steep.select(splat(h.simd, 1.0) / slope, slope), mills);
        is_steep.select(lesser, mills_ratio(near) * mills / PI - lesser)
    })
}
