//! The Anderson-Darling statistic of scores that should be uniform.

use std::f64::consts::LN_2;

use super::sort::Network;
use crate::math::elementary::{log, split};
use crate::math::simd::*;
use crate::vectorized;

/// Keeps the room for its work between calls.
#[derive(Default)]
pub(crate) struct Sorter {
    /// The scores of even rank, and then those of odd rank.
    sorted: Vec<f64>,
    /// Where each bucket begins, and each score's bucket and its turn there.
    starts: Vec<u32>,
    buckets: Vec<u32>,
    turns: Vec<u32>,
    network: Network,
}

/// A product too small for a float, as a factor and a power of two.
#[derive(Clone, Copy)]
struct Product<S: Simd>(V<S>, V<S>);

impl<S: Simd> Product<S> {
    /// With its factor brought back near 1.
    #[inline(always)]
    fn rescaled(self) -> Self {
        let (power, excess) = split(self.0);
        Self(excess + 1.0, self.1 + power)
    }

    #[inline(always)]
    fn log(self) -> V<S> {
        self.1.mul_add(LN_2, log(self.0))
    }
}

/// Each lane's sum of `k log u + (2n - k) log(1 - u)`, for `k` from `first` by `stride` while below `2n`.
///
/// A running product of running products gives each score a rising power, so no row needs a logarithm.
/// Scores are at least 1e-16, which leaves room for five rows between rescalings.
#[inline(always)]
fn weighted_logs<S: Simd>(sorted: &[Lanes], first: V<S>, stride: f64, n: V<S>) -> V<S> {
    let (one, rows) = (splat(n.simd, 1.0), (n + n - first) / stride);
    let [mut lower, mut upper, mut lower_powers, mut upper_powers] = [Product(one, splat(n.simd, 0.0)); 4];
    let mut row = splat(n.simd, sorted.len() as f64);
    for run in sorted.rchunks(5) {
        lower_powers.1 += lower.1 * run.len() as f64;
        upper_powers.1 += upper.1 * run.len() as f64;
        for j in (0..run.len()).rev() {
            row -= one;
            let (u, is_row) = (load(n.simd, &run[j]), row.simd_lt(rows));
            (lower_powers.0, upper_powers.0) = (lower_powers.0 * lower.0, upper_powers.0 * upper.0);
            (lower.0, upper.0) = (lower.0 * is_row.select(u, one), upper.0 * is_row.select(one - u, one));
        }
        (lower, upper) = (lower.rescaled(), upper.rescaled());
        (lower_powers, upper_powers) = (lower_powers.rescaled(), upper_powers.rescaled());
    }
    let powers = Product(lower_powers.0 / upper_powers.0, lower_powers.1 - upper_powers.1);
    first * lower.log() + (n + n - first) * upper.log() + powers.log() * stride
}

/// Calls `visit` with each position and index. Many CPUs hold a load back until the address of every
/// earlier store is known, so the indices are read eight ahead.
#[inline(always)]
fn in_eights(indices: &[u32], mut visit: impl FnMut(usize, usize)) {
    let (eights, rest) = indices.as_chunks::<8>();
    for (at, &eight) in eights.iter().enumerate() {
        (0..8).for_each(|k| visit(8 * at + k, eight[k] as usize));
    }
    rest.iter().enumerate().for_each(|(k, &index)| visit(8 * eights.len() + k, index as usize));
}

impl Sorter {
    /// Scores are nearly uniform, so buckets leave each near its place. A few rounds of exchanges between
    /// neighbours then finish, with no branch to mispredict. Gives where the odd ranks begin.
    fn sort_by_buckets(&mut self, scores: &[f64]) -> usize {
        let (n, half) = (scores.len(), scores.len().div_ceil(2).next_multiple_of(LANES) + LANES);
        let place = |rank: usize| rank % 2 * half + rank / 2;
        // The low bits of 2^52 + x are x, rounded.
        let bucket = |u: f64| ((u * n as f64 + 4503599627370496.0).to_bits() as u32).min(n as u32);
        self.buckets.clear();
        self.buckets.extend(scores.iter().map(|&u| bucket(u)));
        self.starts.clear();
        self.starts.resize(n + 1, 0);
        self.turns.resize(n, 0);
        let (starts, turns) = (&mut self.starts[..], &mut self.turns[..]);
        in_eights(&self.buckets, |i, bucket| {
            turns[i] = starts[bucket];
            starts[bucket] += 1;
        });
        let (mut total, mut fullest) = (0, 0);
        for start in &mut *starts {
            (total, fullest, *start) = (total + *start, fullest.max(*start), total);
        }
        self.sorted.clear();
        self.sorted.resize(2 * half, 1.0);
        if fullest > 64 {
            let mut all = scores.to_vec();
            all.sort_unstable_by(f64::total_cmp);
            all.into_iter().enumerate().for_each(|(rank, u)| self.sorted[place(rank)] = u);
            return half;
        }
        for (turn, &bucket) in turns.iter_mut().zip(&self.buckets) {
            *turn = place((starts[bucket as usize] + *turn) as usize) as u32;
        }
        let sorted = &mut self.sorted[..];
        in_eights(turns, |i, place| sorted[place] = scores[i]);
        let (even, odd) = self.sorted.split_at_mut(half);
        vectorized!(simd => for round in 0..fullest {
            let (low, high) = if round % 2 == 0 { (&mut even[..], &mut odd[..]) } else { (&mut odd[..], &mut even[1..]) };
            for (low, high) in low.as_chunks_mut().0.iter_mut().zip(high.as_chunks_mut().0) {
                let (a, b) = (load(simd, low), load(simd, high));
                a.min(b).store_array(low);
                a.max(b).store_array(high);
            }
        });
        half
    }

    pub fn anderson_darling(&mut self, scores: &[f64]) -> f64 {
        let (n, half) = (scores.len() as f64, self.sort_by_buckets(scores));
        vectorized!(simd => {
            let (mut first, mut sum) = (load(simd, &[1.0, 5.0, 9.0, 13.0, 17.0, 21.0, 25.0, 29.0]), 0.0);
            for sorted in self.sorted.chunks(half) {
                sum += weighted_logs(sorted.as_chunks().0, first, 32.0, splat(simd, n)).reduce_sum();
                first += 2.0;
            }
            -n - sum / n
        })
    }

    /// The same for interleaved scores, which it sorts: `sizes` in each lane, and 1 for the rest.
    pub fn anderson_darling_in_lockstep(&mut self, scores: &mut [f64], sizes: &Lanes) -> Lanes {
        let scores = scores.as_chunks_mut().0;
        self.network.sort(scores);
        vectorized!(simd => {
            let n = load(simd, sizes);
            (-n - weighted_logs(scores, splat(simd, 1.0), 2.0, n) / n).to_array()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Seed;

    #[test]
    fn both_ways_give_the_textbook_statistic() {
        let mut sorter = Sorter::default();
        for depth in (1..70).chain([300, 290, 1000]) {
            let mut scores = vec![0.0; LANES * depth];
            Seed(1).stream(depth as u64).uniforms(&mut scores);
            scores[..LANES * depth / 5].fill(1e-16);
            let sizes: [usize; LANES] = std::array::from_fn(|lane| depth.saturating_sub(lane).max(1));
            (0..scores.len()).filter(|at| at / LANES >= sizes[at % LANES]).for_each(|at| scores[at] = 1.0);
            let found = sorter.anderson_darling_in_lockstep(&mut scores.clone(), &sizes.map(|n| n as f64));
            for (lane, n) in sizes.into_iter().enumerate() {
                let mut u: Vec<f64> = scores[lane..].iter().step_by(LANES).take(n).copied().collect();
                let alone = sorter.anderson_darling(&u);
                u.sort_by(f64::total_cmp);
                let term = |i: usize| (2 * i + 1) as f64 * (u[i].ln() + (-u[n - 1 - i]).ln_1p());
                let want = -(n as f64) - (0..n).map(term).sum::<f64>() / n as f64;
                assert!([found[lane], alone].iter().all(|x| (x / want - 1.0).abs() < 1e-10), "{n} rows");
            }
        }
    }
}
