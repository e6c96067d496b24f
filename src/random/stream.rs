//! Streams keyed by a seed and a block number, so that any worker can draw any block.
//!
//! A stream is eight xoshiro256++ generators (Blackman and Vigna 2021), one a lane.

use std::f64::consts::FRAC_PI_2;

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use crate::math::elementary::{minus_two_log, sin_cos_octant, split};
use crate::math::simd::*;
use crate::vectorized;

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// The output function of SplitMix64: a bijection in which every bit affects every other.
#[inline(always)]
fn mix(mut z: u64) -> u64 {
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// Names a family of streams.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seed(pub u64);

impl Seed {
    /// An unrelated seed for one purpose, so that two uses of a user's seed share no draws.
    pub fn child(self, purpose: &str) -> Self {
        Self(purpose.bytes().fold(mix(self.0 ^ GOLDEN), |key, byte| mix(key ^ u64::from(byte))))
    }

    /// An unrelated seed for the `index`th of several like uses.
    pub fn nth(self, index: u64) -> Self {
        Self(mix(mix(self.0.wrapping_add(GOLDEN)) ^ index))
    }

    /// A generator for `rand`'s shuffles and scalar draws.
    pub fn rng(self) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.0)
    }

    pub fn stream(self, block: u64) -> Stream {
        let (first, second) = (mix(self.0), mix(block.wrapping_add(GOLDEN)));
        let mut state = [[0; LANES]; 4];
        vectorized!(_ => {
            for (i, word) in state.as_flattened_mut().iter_mut().enumerate() {
                *word = mix(mix(first.wrapping_add(GOLDEN.wrapping_mul(i as u64 + 1))) ^ second);
            }
        });
        Stream(state)
    }
}

/// A stream at rest.
#[derive(Clone, Debug)]
pub struct Stream([[u64; LANES]; 4]);

impl Stream {
    /// Takes the state into registers; [`Generator::close`] puts it back.
    #[inline(always)]
    pub fn open<S: Simd>(&self, simd: S) -> Generator<S> {
        let [a, b, c, d] = self.0;
        Generator {
            state: [a.simd_into(simd), b.simd_into(simd), c.simd_into(simd), d.simd_into(simd)],
            spare: None,
        }
    }

    /// Fills `out` with uniform numbers in (0, 1).
    pub fn uniforms(&mut self, out: &mut [f64]) {
        vectorized!(simd => {
            let mut generator = self.open(simd);
            let (whole, rest) = out.as_chunks_mut();
            for lanes in whole {
                generator.uniform().store_array(lanes);
            }
            if !rest.is_empty() {
                rest.copy_from_slice(&generator.uniform().as_slice()[..rest.len()]);
            }
            generator.close(self);
        })
    }

    /// Fills `out` with standard normal numbers.
    pub fn normals(&mut self, out: &mut [f64]) {
        vectorized!(simd => {
            let mut generator = self.open(simd);
            let (whole, rest) = out.as_chunks_mut();
            for part in whole.chunks_mut(64) {
                generator.normals(part, #[inline(always)] |_, z| z);
            }
            if !rest.is_empty() {
                rest.copy_from_slice(&generator.normal().as_slice()[..rest.len()]);
            }
            generator.close(self);
        })
    }
}

/// A stream at work.
pub struct Generator<S: Simd> {
    state: [Bits<S>; 4],
    /// The second of a pair of normals.
    spare: Option<V<S>>,
}

#[inline(always)]
fn rotate<S: Simd>(x: Bits<S>, by: u32) -> Bits<S> {
    (x << by) | (x >> (64 - by))
}

/// The low 52 bits as a number in [1, 2).
#[inline(always)]
fn one_to_two<S: Simd>(bits: Bits<S>) -> V<S> {
    from_bits((bits & ((1 << 52) - 1)) | 1f64.to_bits())
}

impl<S: Simd> Generator<S> {
    #[inline(always)]
    pub fn close(self, stream: &mut Stream) {
        let [a, b, c, d] = self.state;
        stream.0 = [a.to_array(), b.to_array(), c.to_array(), d.to_array()];
    }

    #[inline(always)]
    pub fn bits(&mut self) -> Bits<S> {
        let [a, b, c, d] = self.state;
        let (c, e) = (c ^ a, d ^ b);
        self.state = [a ^ e, b ^ c, c ^ (b << 17), rotate(e, 45)];
        rotate(a + d, 23) + a
    }

    /// Uniform on the midpoints of 2^52 equal cells of (0, 1), so `u` and `1 - u` are both exact.
    #[inline(always)]
    pub fn uniform(&mut self) -> V<S> {
        one_to_two(self.bits()) - (1.0 - f64::EPSILON / 2.0)
    }

    /// The operands of [`minus_two_log`] for a uniform number.
    #[inline(always)]
    fn log_parts(&mut self) -> [V<S>; 2] {
        let (k, f) = split(self.uniform());
        [k, f / (f + 2.0)]
    }

    #[inline(always)]
    pub fn normal(&mut self) -> V<S> {
        if let Some(spare) = self.spare.take() {
            return spare;
        }
        let [k, s] = self.log_parts();
        let [first, second] = normal_pair(minus_two_log(k, s), self.bits());
        self.spare = Some(second);
        first
    }

    /// Sets each vector of `out` to `finish` of its index and of standard normals.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    pub fn normals(&mut self, out: &mut [Lanes], finish: impl Fn(usize, V<S>) -> V<S>) {
        let (simd, (pairs, rest)) = (self.state[0].simd, out.as_chunks_mut::<2>());
        // In three loops, since the processor overlaps short chains of operations better than long ones.
        for pair in pairs.iter_mut() {
            let [k, s] = self.log_parts();
            *pair = [k.to_array(), s.to_array()];
        }
        for pair in pairs.iter_mut() {
            let square = minus_two_log(load(simd, &pair[0]), load(simd, &pair[1]));
            *pair = [square.to_array(), from_bits(self.bits()).to_array()];
        }
        for i in 0..pairs.len() {
            let [x, y] = normal_pair(load(simd, &pairs[i][0]), bits_of(load(simd, &pairs[i][1])));
            pairs[i] = [finish(2 * i, x).to_array(), finish(2 * i + 1, y).to_array()];
        }
        if let [last] = rest {
            *last = finish(2 * pairs.len(), self.normal()).to_array();
        }
    }
}

/// Two independent standard normals from their squared radius (Box and Muller 1958), reaching 8.5 sigma.
#[inline(always)]
fn normal_pair<S: Simd>(square: V<S>, bits: Bits<S>) -> [V<S>; 2] {
    // Twice an angle within ±π/4 covers half of the circle, and a spare bit picks the half.
    let (sin, cos) = sin_cos_octant(one_to_two(bits).mul_add(FRAC_PI_2, -1.5 * FRAC_PI_2));
    let radius = from_bits(bits_of(square.sqrt()) | (bits & (1 << 63)));
    let chord = (radius + radius) * sin;
    [(-chord).mul_add(sin, radius), chord * cos]
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    #[test]
    fn each_lane_is_the_published_generator() {
        let stream = Seed(7).stream(3);
        let ours: Vec<[u64; LANES]> = vectorized!(simd => {
            let mut generator = stream.open(simd);
            (0..100).map(|_| generator.bits().to_array()).collect()
        });
        for lane in 0..LANES {
            let seed = stream.0.map(|word| word[lane].to_le_bytes());
            let mut theirs = Xoshiro256PlusPlus::from_seed(seed.as_flattened().try_into().unwrap());
            assert!(ours.iter().all(|words| words[lane] == theirs.next_u64()));
        }
    }
}
