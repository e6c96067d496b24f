//! The two loops of rejection sampling: for one vector, and for a block.

use super::Generator;
use crate::math::simd::*;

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

    /// Fills `out`. Each parameter is one vector for all of it, or one for each of its vectors.
    ///
    /// Rejected lanes are packed together for the next round. No attempt then waits for another, which
    /// makes this several times faster than [`Rejection::draw`].
    #[inline(always)]
    fn fill(simd: S, generator: &mut Generator<S>, parameters: [&[Lanes]; N], out: &mut [Lanes]) {
        const BATCH: usize = 32;
        let mut vectors = [splat(simd, 0.0); N];
        for k in 0..N {
            vectors[k] = load(simd, &parameters[k][0]);
        }
        let mut law = Self::new(vectors);
        let shared = parameters.iter().all(|p| p.len() == 1 && p[0].iter().all(|&lane| lane == p[0][0]));
        let masks = parameters.map(|p| if p.len() == 1 { LANES - 1 } else { usize::MAX });
        for (batch, out) in out.chunks_mut(BATCH).enumerate() {
            let mut places: [u8; BATCH * LANES] = std::array::from_fn(|i| i as u8);
            let mut pending = out.len() * LANES;
            let mut values = [[0.0; LANES]; BATCH];
            while pending > 0 {
                let mut rejected = [0u8; BATCH];
                for (i, places) in places.as_chunks::<LANES>().0[..pending.div_ceil(LANES)].iter().enumerate()
                {
                    if !shared {
                        for k in 0..N {
                            let all = parameters[k].as_flattened();
                            let at = |place: u8| all[(batch * BATCH * LANES + usize::from(place)) & masks[k]];
                            vectors[k] = load(simd, &places.map(at));
                        }
                        law = Self::new(vectors);
                    }
                    let (value, again) = law.attempt(generator);
                    (values[i], rejected[i]) = (value.to_array(), again.to_bitmask() as u8);
                }
                if pending == out.len() * LANES {
                    out.copy_from_slice(&values[..out.len()]);
                } else {
                    for (&place, &value) in places[..pending].iter().zip(values.as_flattened()) {
                        out.as_flattened_mut()[usize::from(place)] = value;
                    }
                }
                let tried = std::mem::take(&mut pending);
                for (word, bytes) in rejected.as_chunks().0.iter().enumerate() {
                    let mut bits = u64::from_le_bytes(*bytes);
                    while bits != 0 && 64 * word + (bits.trailing_zeros() as usize) < tried {
                        places[pending] = places[64 * word + bits.trailing_zeros() as usize];
                        pending += 1;
                        bits &= bits - 1;
                    }
                }
            }
        }
    }
}
