//! Summaries of a slice.

use super::simd::*;
use crate::vectorized;

/// The least and the greatest value, NaN aside.
pub fn extremes(x: &[f64]) -> [f64; 2] {
    vectorized!(simd => {
        // Four running pairs, since each comparison waits for the one before it.
        let (whole, rest) = x.as_chunks::<{ 4 * LANES }>();
        let (mut least, mut greatest) = ([splat(simd, f64::INFINITY); 4], [splat(simd, f64::NEG_INFINITY); 4]);
        for values in whole {
            for k in 0..4 {
                let x = V::from_slice(simd, &values[k * LANES..(k + 1) * LANES]);
                (least[k], greatest[k]) = (x.simd_lt(least[k]).select(x, least[k]), x.simd_gt(greatest[k]).select(x, greatest[k]));
            }
        }
        let least = least[0].min(least[1]).min(least[2].min(least[3]));
        let greatest = greatest[0].max(greatest[1]).max(greatest[2].max(greatest[3]));
        rest.iter().fold([least.reduce_min(), greatest.reduce_max()], |[least, greatest], &x| [least.min(x), greatest.max(x)])
    })
}

/// The mean of the values of ranks `rank` and, for a `pair`, `rank - 1`. It reorders them.
fn at_rank(x: &mut [f64], rank: usize, pair: bool) -> f64 {
    let (below, &mut upper, _) = x.select_nth_unstable_by(rank, f64::total_cmp);
    if pair { upper.midpoint(extremes(below)[1]) } else { upper }
}

/// How many values lie below `low`, and the values from `low` to `high`.
fn sift(x: &[f64], low: f64, high: f64) -> (usize, Vec<f64>) {
    let (whole, rest) = x.as_chunks::<LANES>();
    let mut below = rest.iter().filter(|&&x| x < low).count();
    let mut inside: Vec<f64> = rest.iter().copied().filter(|x| (low..=high).contains(x)).collect();
    vectorized!(simd => for batch in whole.chunks(64) {
        let (mut kept, mut len) = ([0.0; 64 * LANES], 0);
        for lanes in batch {
            let x = load(simd, lanes);
            let within = x.simd_ge(low) & x.simd_le(high);
            below += x.simd_lt(low).to_bitmask().count_ones() as usize;
            x.compress(within).store_slice(&mut kept[len..len + LANES]);
            len += within.to_bitmask().count_ones() as usize;
        }
        inside.extend_from_slice(&kept[..len]);
    });
    (below, inside)
}

/// The median of at least one value. A subsample brackets it (Floyd and Rivest 1975), so that few
/// values are copied and reordered.
pub fn median(x: &[f64]) -> f64 {
    let (rank, pair) = (x.len() / 2, x.len().is_multiple_of(2));
    if x.len() > 1000 {
        let mut few: Vec<f64> = x.iter().step_by((x.len().isqrt() / 6) | 1).copied().collect();
        // Three standard errors of the rank.
        let (middle, reach) = (few.len() / 2, few.len().isqrt() * 3 / 2);
        let high = at_rank(&mut few, middle + reach, false);
        let (below, mut inside) = sift(x, at_rank(&mut few[..middle + reach], middle - reach, false), high);
        if below < rank && rank < below + inside.len() {
            return at_rank(&mut inside, rank - below, pair);
        }
    }
    at_rank(&mut x.to_vec(), rank, pair)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_that_of_a_sort_whatever_the_order() {
        let patterns: [fn(usize) -> usize; 4] = [|i| i * i % 10_007, |i| i, |i| i % 2, |i| i % 5 * 9999 + i];
        for (pattern, len) in
            patterns.into_iter().flat_map(|f| [1, 2, 1001, 1002, 20_003].map(|len| (f, len)))
        {
            let x: Vec<f64> = (0..len).map(|i| pattern(i) as f64).collect();
            let mut sorted = x.clone();
            sorted.sort_by(f64::total_cmp);
            assert_eq!(median(&x), sorted[(len - 1) / 2].midpoint(sorted[len / 2]));
        }
    }
}
