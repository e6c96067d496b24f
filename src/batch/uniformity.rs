//! The Anderson-Darling statistic of scores that should be uniform.

use crate::math::elementary::log;
use crate::math::simd::*;
use crate::vectorized;

/// Keeps the room for its work between calls.
#[derive(Default)]
pub(super) struct Sorter {
    sorted: Vec<f64>,
    ends: Vec<u32>,
    /// A sorting network, and the values that it was made for.
    pairs: Vec<[u32; 2]>,
    wires: usize,
}

/// Each lane's sum of `k log u + (2n - k) log(1 - u)`, for `k` from `first` by `stride` while below `2n`.
///
/// Six scores are at least 1e-16 each, so their products with rising powers are floats, and they
/// need three logarithms and not twelve.
#[inline(always)]
fn weighted_logs<S: Simd>(sorted: &[Lanes], mut first: V<S>, stride: f64, n: V<S>) -> V<S> {
    let (one, mut sum) = (splat(n.simd, 1.0), splat(n.simd, 0.0));
    for run in sorted.chunks(6) {
        let [mut lower, mut upper, mut lower_powers, mut upper_powers] = [one; 4];
        for j in (0..run.len()).rev() {
            let (u, is_row) = (load(n.simd, &run[j]), (first + stride * j as f64).simd_lt(n + n));
            (lower_powers, upper_powers) = (lower_powers * lower, upper_powers * upper);
            (lower, upper) = (is_row.select(lower * u, lower), is_row.select(upper * (one - u), upper));
        }
        sum += first * log(lower) + (n + n - first) * log(upper) + log(lower_powers / upper_powers) * stride;
        first += 6.0 * stride;
    }
    sum
}

impl Sorter {
    /// Scores are nearly uniform, so buckets leave little for an insertion sort to do.
    fn sort_by_buckets(&mut self, scores: &[f64]) {
        let n = scores.len();
        let bucket = |u: f64| ((u * n as f64) as usize).min(n - 1);
        self.ends.clear();
        self.ends.resize(n + 1, 0);
        scores.iter().for_each(|&u| self.ends[bucket(u) + 1] += 1);
        let is_even = self.ends.iter().all(|&count| count < 32);
        (0..n).for_each(|k| self.ends[k + 1] += self.ends[k]);
        self.sorted.resize(n, 0.0);
        for &u in scores {
            self.sorted[self.ends[bucket(u)] as usize] = u;
            self.ends[bucket(u)] += 1;
        }
        if !is_even {
            self.sorted.sort_unstable_by(f64::total_cmp);
        }
        for i in 1..n {
            let (u, mut at) = (self.sorted[i], i);
            while at > 0 && self.sorted[at - 1] > u {
                self.sorted[at] = self.sorted[at - 1];
                at -= 1;
            }
            self.sorted[at] = u;
        }
    }

    /// Batcher's merge exchange (Knuth 1998, algorithm 5.2.2M). A network sorts fewer values too, if
    /// the pairs beyond them are passed over.
    fn wire(&mut self, n: usize) {
        if (n..=n + n / 8).contains(&self.wires) {
            return;
        }
        self.wires = if self.wires == 0 { n } else { n + n / 16 };
        self.pairs.clear();
        let top = self.wires.next_power_of_two() / 2;
        let halvings = || std::iter::successors(Some(top), |p| Some(p / 2));
        for p in halvings().take_while(|&p| p > 0) {
            let merges = halvings().take_while(|&q| q > p).map(|q| (q - p, p));
            for (gap, bit) in [(p, 0)].into_iter().chain(merges) {
                let lows = (0..self.wires - gap).filter(|i| i & p == bit);
                self.pairs.extend(lows.map(|i| [i as u32, (i + gap) as u32]));
            }
        }
    }

    pub fn anderson_darling(&mut self, scores: &[f64]) -> f64 {
        self.sort_by_buckets(scores);
        self.sorted.resize(scores.len().next_multiple_of(LANES), 0.5);
        let n = scores.len() as f64;
        vectorized!(simd => {
            let odd = load(simd, &[1.0, 3.0, 5.0, 7.0, 9.0, 11.0, 13.0, 15.0]);
            -n - weighted_logs(self.sorted.as_chunks().0, odd, 16.0, splat(simd, n)).reduce_sum() / n
        })
    }

    /// The same for interleaved scores, which it sorts: `sizes` in each lane, and 1 for the rest.
    pub fn anderson_darling_abreast(&mut self, scores: &mut [f64], sizes: &Lanes) -> Lanes {
        let scores = scores.as_chunks_mut().0;
        self.wire(scores.len());
        vectorized!(simd => {
            for &[i, j] in &self.pairs {
                let (i, j) = (i as usize, j as usize);
                if j < scores.len() {
                    let (a, b) = (load(simd, &scores[i]), load(simd, &scores[j]));
                    a.min(b).store_array(&mut scores[i]);
                    a.max(b).store_array(&mut scores[j]);
                }
            }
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
            let found = sorter.anderson_darling_abreast(&mut scores.clone(), &sizes.map(|n| n as f64));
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
