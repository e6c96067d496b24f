//! The two loops of rejection sampling: for one vector, and for a block.

use super::Generator;
use crate::math::simd::*;

/// The most values that one block may hold, so that a byte can number them.
const CAPACITY: usize = 256;
const IN_ORDER: [u8; CAPACITY] = {
    let (mut places, mut i) = ([0; CAPACITY], 0);
    while i < CAPACITY {
        places[i] = i as u8;
        i += 1;
    }
    places
};

/// A sampler with `N` parameters.
pub trait Rejection<S: Simd, const N: usize>: Copy {
    fn new(parameters: [V<S>; N]) -> Self;

    /// A candidate for each lane, and the lanes that must try again. Bad parameters give NaN at once.
    fn attempt(&self, generator: &mut Generator<S>) -> (V<S>, Mask<S>);

    #[inline(always)]
    fn draw(&self, generator: &mut Generator<S>) -> V<S> {
        let (mut value, mut pending) = self.attempt(generator);
        while pending.any_true() {
            let (next, rejected) = self.attempt(generator);
            value = pending.select(next, value);
            pending &= rejected;
        }
        value
    }

    /// Fills `out`, of at most 256 values. Each parameter is one vector for all of it, or one for each of its vectors.
    ///
    /// Rejected lanes are packed together for the next round. No attempt then waits for another, which
    /// makes this several times faster than [`Rejection::draw`].
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn fill(simd: S, generator: &mut Generator<S>, parameters: [&[Lanes]; N], out: &mut [Lanes]) {
        let mut vectors = [splat(simd, 0.0); N];
        let mut shared = true;
        for k in 0..N {
            vectors[k] = load(simd, &parameters[k][0]);
            shared &= parameters[k].len() == 1 && vectors[k].simd_eq(vectors[k][0]).all_true();
        }
        let mut law = Self::new(vectors);
        let mut places = IN_ORDER;
        let (mut pending, mut is_first) = (out.len() * LANES, true);
        while pending > 0 {
            let mut rejected = [0u64; CAPACITY / 64];
            for i in 0..pending.div_ceil(LANES) {
                if !shared {
                    for k in 0..N {
                        let (mut lanes, last) = ([0.0; LANES], parameters[k].len() - 1);
                        for lane in 0..LANES {
                            let place = usize::from(places[i * LANES + lane]);
                            lanes[lane] = parameters[k][(place / LANES).min(last)][place % LANES];
                        }
                        vectors[k] = load(simd, &lanes);
                    }
                    law = Self::new(vectors);
                }
                let (value, again) = law.attempt(generator);
                let lanes = LANES.min(pending - i * LANES);
                rejected[i / 8] |= (again.to_bitmask() & ((1 << lanes) - 1)) << (i % 8 * LANES);
                if is_first {
                    value.store_array(&mut out[i]);
                    continue;
                }
                for lane in 0..lanes {
                    let place = usize::from(places[i * LANES + lane]);
                    out[place / LANES][place % LANES] = value[lane];
                }
            }
            (pending, is_first) = (0, false);
            for word in 0..rejected.len() {
                while rejected[word] != 0 {
                    places[pending] = places[64 * word + rejected[word].trailing_zeros() as usize];
                    pending += 1;
                    rejected[word] &= rejected[word] - 1;
                }
            }
        }
    }
}
