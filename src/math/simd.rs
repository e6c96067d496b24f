//! Eight-lane vectors, on the instruction set that the CPU offers.
//!
//! The lane count is the same everywhere, so every CPU with FMA computes the same bits. A function
//! that takes a [`V`] must be `#[inline(always)]`: only then is it compiled for the instruction set
//! that [`vectorized!`](crate::vectorized) picked.

use std::sync::OnceLock;

pub use fearless_simd::prelude::*;
use fearless_simd::{Level, f64x8, mask64x8, u64x8};

pub const LANES: usize = 8;

/// Eight floats in registers.
pub type V<S> = f64x8<S>;
/// Eight words in registers.
pub type Bits<S> = u64x8<S>;
/// Eight truth values.
pub type Mask<S> = mask64x8<S>;
/// Eight floats in memory.
pub type Lanes = [f64; LANES];

/// The widest instruction set available, or the one that `VEROSIM_SIMD` caps it at.
#[inline]
pub fn level() -> Level {
    static LEVEL: OnceLock<Level> = OnceLock::new();
    *LEVEL.get_or_init(|| {
        let best = Level::new();
        match std::env::var("VEROSIM_SIMD").as_deref() {
            #[cfg(target_arch = "x86_64")]
            Ok("avx2") => best.as_avx2().map_or(best, Level::Avx2),
            Ok("baseline") => Level::baseline(),
            _ => best,
        }
    })
}

/// Runs `body`, compiled once for each instruction set, with `simd` bound to the chosen one's token.
#[macro_export]
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!($crate::math::simd::level(), $simd => $body)
    };
}

/// Wraps the body of a widely used function, which then stays out of line on x86-64's baseline. A
/// vector takes four registers there, and inlined copies would be most of the build.
#[macro_export]
macro_rules! compact {
    ($simd:ty, $body:block) => {
        if const { cfg!(target_arch = "x86_64") && $crate::math::simd::is_narrow::<$simd>() } {
            $crate::math::simd::apart(|| $body)
        } else {
            $body
        }
    };
}

pub const fn is_narrow<S: Simd>() -> bool {
    S::f64s::LEN <= 2
}

#[inline(never)]
pub fn apart<T>(f: impl FnOnce() -> T) -> T {
    f()
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, x: f64) -> V<S> {
    V::splat(simd, x)
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, lanes: &Lanes) -> V<S> {
    V::load_array_ref(simd, lanes)
}

/// Asks the cache for a vector that will be needed soon.
#[inline(always)]
pub fn prefetch(vector: *const Lanes) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, and cannot fault at any address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(vector.cast());
    }
    let _ = vector;
}

/// The library's `to_bits` and `from_bits` are not marked for inlining, and a call spills every register.
#[inline(always)]
pub fn bits_of<S: Simd>(x: V<S>) -> Bits<S> {
    x.bitcast()
}

#[inline(always)]
pub fn from_bits<S: Simd>(bits: Bits<S>) -> V<S> {
    bits.bitcast()
}

/// `c[0] + c[1] x + ...`, as two interleaved Horner chains to halve the latency.
#[inline(always)]
pub fn polynomial<S: Simd, const N: usize>(x: V<S>, c: &[f64; N]) -> V<S> {
    crate::compact!(S, {
        let square = x * x;
        let (mut high, mut low) = (splat(x.simd, c[N - 1]), splat(x.simd, c[N - 2]));
        let mut i = N - 2;
        while i >= 2 {
            high = high.mul_add(square, c[i - 1]);
            low = low.mul_add(square, c[i - 2]);
            i -= 2;
        }
        if i == 1 { low.mul_add(x, high.mul_add(square, c[0])) } else { high.mul_add(x, low) }
    })
}

/// Applies a scalar function lane by lane. Equal neighbours, as in a broadcast value, share one call.
#[inline(always)]
pub fn each<S: Simd, const N: usize>(args: [V<S>; N], f: impl Fn([f64; N]) -> f64) -> V<S> {
    #[inline(never)]
    fn apply<const N: usize>(args: &[Lanes; N], f: &dyn Fn([f64; N]) -> f64) -> Lanes {
        let mut out = [0.0; LANES];
        for i in 0..LANES {
            let repeats = i > 0 && args.iter().all(|a| a[i].to_bits() == a[i - 1].to_bits());
            out[i] = if repeats { out[i - 1] } else { f(std::array::from_fn(|k| args[k][i])) };
        }
        out
    }
    let mut lanes = [[0.0; LANES]; N];
    for (to, from) in lanes.iter_mut().zip(&args) {
        *to = from.to_array();
    }
    load(args[0].simd, &apply(&lanes, &f))
}
