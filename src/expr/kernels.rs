//! The arithmetic and the sums that a machine runs without a call.

use super::call::{ANY, Call};
use super::graph::Reduction;
use super::tape::Code;
use crate::math::elementary::{log, log1p};
use crate::math::simd::*;

/// Runs an arithmetic instruction. `SINGLE` says that the block is one vector long.
#[inline(always)]
pub(super) fn arithmetic<S: Simd, const SINGLE: bool>(simd: S, code: Code, call: &mut Call) {
    // The masks list the usual sets of uniform operands, which get a loop of their own.
    macro_rules! run {
        ([$($mask:literal),*], |$args:pat_param| $body:expr) => {
            match call.uniform_mask() {
                _ if SINGLE => call.apply::<S, _, 1, 0>(simd, #[inline(always)] |$args| [$body]),
                $($mask => call.apply::<S, _, 1, $mask>(simd, #[inline(always)] |$args| [$body]),)*
                _ => call.apply::<S, _, 1, ANY>(simd, #[inline(always)] |$args| [$body]),
            }
        };
    }
    match code {
        Code::Copy => run!([], |[a]| a),
        Code::Add => run!([0, 0b10], |[a, b]| a + b),
        Code::Sub => run!([0, 0b01, 0b10], |[a, b]| a - b),
        Code::Mul => run!([0, 0b10], |[a, b]| a * b),
        Code::Div => run!([], |[a, b]| a / b),
        Code::Square => run!([0], |[a]| a * a),
        Code::Select => run!([0b100, 0b110], |[a, b, c]| a.simd_eq(0.0).select(c, b)),
        Code::MulAdd => run!([0, 0b010, 0b100, 0b110], |[a, b, c]| a.mul_add(b, c)),
        Code::MulSub => run!([0b010, 0b110], |[a, b, c]| a.mul_sub(b, c)),
        Code::NegMulAdd => run!([0b010, 0b110], |[a, b, c]| (-a).mul_add(b, c)),
        Code::Standardize => run!([0b100, 0b110], |[a, b, c]| (a - b) * c),
        Code::StandardSquare => run!([0b110], |[a, b, c]| ((a - b) * c) * ((a - b) * c)),
        Code::StandardSquareAdd => {
            run!([0b01100, 0b01110, 0b11110], |[a, b, c, d, e]| (((a - b) * c) * ((a - b) * c))
                .mul_add(d, e));
        }
        Code::Call | Code::Reduce(_) => unreachable!("not arithmetic"),
    }
}

impl Reduction {
    #[inline(always)]
    pub(super) fn identity(self) -> f64 {
        match self {
            Self::Min => f64::INFINITY,
            Self::Max => f64::NEG_INFINITY,
            _ => 0.0,
        }
    }

    /// Joins two partial results.
    #[inline(always)]
    pub(super) fn join<S: Simd>(self, a: V<S>, b: V<S>) -> V<S> {
        match self {
            Self::Min => b.simd_lt(a).select(b, a),
            Self::Max => b.simd_gt(a).select(b, a),
            _ => a + b,
        }
    }

    /// Joins the lanes.
    #[inline(always)]
    pub(super) fn across<S: Simd>(self, lanes: V<S>) -> f64 {
        match self {
            Self::Min => lanes.reduce_min(),
            Self::Max => lanes.reduce_max(),
            _ => lanes.reduce_sum(),
        }
    }
}

/// Which of a block's values are rows: all in the first `whole` vectors, and `depths[l]` in lane `l`.
#[derive(Clone, Copy)]
pub(super) struct Valid<S: Simd> {
    pub whole: usize,
    pub depths: V<S>,
}

/// Folds the rows of `a` and `b` into four running values, which keep the adders busy.
#[inline(always)]
fn fold<S: Simd, const N: usize>(
    (a, b): (&[Lanes], &[Lanes]),
    valid: Valid<S>,
    start: [V<S>; N],
    step: impl Fn([V<S>; N], V<S>, V<S>) -> [V<S>; N],
) -> [[V<S>; N]; 4] {
    let simd = valid.depths.simd;
    let mut running = [start; 4];
    // Index loops: an iterator adaptor may stay a call, which would spill every register.
    let (fours, others) = (a[..valid.whole].as_chunks::<4>().0, b[..valid.whole].as_chunks::<4>().0);
    for i in 0..fours.len() {
        for k in 0..4 {
            running[k] = step(running[k], load(simd, &fours[i][k]), load(simd, &others[i][k]));
        }
    }
    for i in 4 * fours.len()..a.len() {
        let (is_row, next) =
            (valid.depths.simd_gt(i as f64), step(running[0], load(simd, &a[i]), load(simd, &b[i])));
        for k in 0..N {
            running[0][k] = is_row.select(next[k], running[0][k]);
        }
    }
    running
}

/// Adds a block to the running result of a reduction.
#[inline(always)]
pub(super) fn reduce<S: Simd>(kind: Reduction, call: &mut Call, valid: Valid<S>) {
    let simd = valid.depths.simd;
    let values = (call.operand(0), call.operand(call.arity() - 1));
    let [zero, one, none] = [splat(simd, 0.0), splat(simd, 1.0), splat(simd, kind.identity())];
    macro_rules! joined {
        ($kind:expr, |$total:ident, $a:ident, $b:pat_param| $step:expr) => {{
            let [[p], [q], [r], [s]] = fold(
                values,
                valid,
                [none],
                #[inline(always)]
                |[$total], $a, $b| [$step],
            );
            $kind.join($kind.join(p, q), $kind.join(r, s))
        }};
    }
    let block = match kind {
        Reduction::Sum => joined!(Reduction::Sum, |total, a, _| total + a),
        Reduction::Dot => joined!(Reduction::Sum, |total, a, b| a.mul_add(b, total)),
        Reduction::Min => joined!(Reduction::Min, |least, a, _| Reduction::Min.join(least, a)),
        Reduction::Max => joined!(Reduction::Max, |most, a, _| Reduction::Max.join(most, a)),
        // One logarithm of a product, where the product can neither underflow nor overflow.
        Reduction::SumLog => {
            let [p, q, r, s] = fold(
                values,
                valid,
                [one, one],
                #[inline(always)]
                |[product, least], a, _| [product * a, least.min(a)],
            );
            let product = (p[0] * q[0]) * (r[0] * s[0]);
            let safe = p[1].min(q[1]).min(r[1].min(s[1])).simd_gt(1e-9) & product.is_finite();
            if safe.all_true() {
                log(product)
            } else {
                safe.select(log(product), joined!(Reduction::Sum, |total, a, _| total + log(a)))
            }
        }
        // The same, carrying the product less one so that small terms keep their digits.
        Reduction::SumLog1p => {
            #[inline(always)]
            fn compound<S: Simd>(a: V<S>, b: V<S>) -> V<S> {
                a.mul_add(b, a + b)
            }
            let [p, q, r, s] = fold(
                values,
                valid,
                [zero, zero],
                #[inline(always)]
                |[excess, least], a, _| [compound(excess, a), least.min(a)],
            );
            let excess = compound(compound(p[0], q[0]), compound(r[0], s[0]));
            let safe = p[1].min(q[1]).min(r[1].min(s[1])).simd_ge(0.0) & excess.is_finite();
            if safe.all_true() {
                log1p(excess)
            } else {
                safe.select(log1p(excess), joined!(Reduction::Sum, |total, a, _| total + log1p(a)))
            }
        }
    };
    let total = &mut call.result(0)[0];
    kind.join(load(simd, total), block).store_array(total);
}
