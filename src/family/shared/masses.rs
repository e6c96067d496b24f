//! Poisson masses, from which those of the other laws of counts are made.

use std::sync::LazyLock;

use crate::expr::Expr;
use crate::function;
use crate::math::simd::*;
use crate::math::special::{poisson_log_mass, poisson_log_peak};

const TABULATED: usize = 256;

static LOG_FACTORIALS: LazyLock<[f64; TABULATED]> =
    LazyLock::new(|| std::array::from_fn(|k| pxfm::f_lgamma(k as f64 + 1.0)));

/// The plain formula is much the faster, and up to the table's end it loses no more than 1e-13.
#[inline(always)]
fn log_mass<S: Simd>(table: &[f64; TABULATED], k: V<S>, rate: V<S>, log_rate: V<S>) -> V<S> {
    // Adding 2^52 leaves a whole number in the low bits.
    let (places, mut logs) = (bits_of(k + 4503599627370496.0).to_array(), [0.0; LANES]);
    for lane in 0..LANES {
        logs[lane] = table[places[lane] as usize % TABULATED];
    }
    let plain = k.simd_eq(0.0).select(-rate, k.mul_sub(log_rate, rate) - load(k.simd, &logs));
    let small = k.simd_lt(TABULATED as f64);
    if small.all_true() { plain } else { small.select(plain, poisson_log_mass(k, rate)) }
}

function!(LOG_PEAK, 1.0, |k| poisson_log_peak(k));
function!(LOG_MASS, 0.5, |k, rate, log_rate| log_mass(&LOG_FACTORIALS, k, rate, log_rate));

/// The log of the mass of `k` at the rate `k`.
pub fn log_peak(k: Expr) -> Expr {
    k.graph.call(&LOG_PEAK, &[k])
}

/// The log of the mass of `k`, with no derivative.
pub fn fixed_log_mass<'g>(k: Expr<'g>, rate: Expr<'g>) -> Expr<'g> {
    k.graph.call(&LOG_MASS, &[k, rate, rate.ln()])
}
