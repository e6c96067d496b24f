//! Summaries of a slice.

use super::simd::*;
use crate::vectorized;

/// The least and the greatest value, NaN aside.
pub fn extremes(x: &[f64]) -> [f64; 2] {
    vectorized!(simd => {
        let (whole, rest) = x.as_chunks();
        let (mut least, mut greatest) = (splat(simd, f64::INFINITY), splat(simd, f64::NEG_INFINITY));
        for lanes in whole {
            let x = load(simd, lanes);
            (least, greatest) = (x.simd_lt(least).select(x, least), x.simd_gt(greatest).select(x, greatest));
        }
        rest.iter().fold([least.reduce_min(), greatest.reduce_max()], |[least, greatest], &x| [least.min(x), greatest.max(x)])
    })
}

/// The median of at least one value. It reorders them.
pub fn median(x: &mut [f64]) -> f64 {
    let is_odd = x.len() % 2 == 1;
    let (below, &mut upper, _) = x.select_nth_unstable_by(x.len() / 2, f64::total_cmp);
    if is_odd { upper } else { upper.midpoint(extremes(below)[1]) }
}
