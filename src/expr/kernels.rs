//! The arithmetic and the sums that a machine runs without a call.

use super::call::{ANY, Call, Valid};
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
        Code::SelectWithin => {
            run!([0b10110, 0b11110], |[a, b, c, d, e]| (a.simd_ge(b) & a.simd_le(c)).select(d, e));
        }
        Code::MulAdd => run!([0, 0b010, 0b100, 0b110], |[a, b, c]| a.mul_add(b, c)),
        Code::MulSub => run!([0b010, 0b110], |[a, b, c]| a.mul_sub(b, c)),
        Code::NegMulAdd => run!([0b010, 0b110], |[a, b, c]| (-a).mul_add(b, c)),
        Code::Standardize => run!([0b100, 0b110], |[a, b, c]| (a - b) * c),
        Code::StandardSquare => run!([0b110], |[a, b, c]| ((a - b) * c) * ((a - b) * c)),
        Code::StandardSquareAdd => {
            run!([0b01100, 0b01110, 0b11110], |[a, b, c, d, e]| (((a - b) * c) * ((a - b) * c))
                .mul_add(d, e));
        }
        Code::Call
        | Code::Reduce(_)
        | Code::ReduceSquares(_)
        | Code::Residuals
        | Code::Dots
        | Code::Triple => {
            unreachable!("not arithmetic")
        }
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

/// One value for a block, from its operands by `step`.
macro_rules! joined {
    ($call:expr, $valid:expr, $mask:expr, $kind:expr, |$total:ident, $args:pat_param| $step:expr) => {{
        let [[p], [q], [r], [s]] = $call.fold::<S, _, 1, $mask, 4>(
            $valid,
            [splat($valid.depths.simd, $kind.identity())],
            #[inline(always)]
            |[$total], $args| [$step],
        );
        $kind.join($kind.join(p, q), $kind.join(r, s))
    }};
}

/// The sum of `log1p(term)` by one logarithm of a product. The product is carried less one, so that
/// small terms keep their digits.
#[inline(always)]
fn sum_log1p<S: Simd, const N: usize, const HOISTED: u32>(
    call: &Call,
    valid: Valid<S>,
    term: impl Fn([V<S>; N]) -> V<S>,
) -> V<S> {
    #[inline(always)]
    fn compound<S: Simd>(a: V<S>, b: V<S>) -> V<S> {
        a.mul_add(b, a + b)
    }
    let [p, q, r, s] = call.fold::<S, N, 2, HOISTED, 4>(
        valid,
        [splat(valid.depths.simd, 0.0); 2],
        #[inline(always)]
        |[excess, least], args| {
            let term = term(args);
            // A square needs no watching.
            [compound(excess, term), if N == 1 { least.min(term) } else { least }]
        },
    );
    let excess = compound(compound(p[0], q[0]), compound(r[0], s[0]));
    let safe = p[1].min(q[1]).min(r[1].min(s[1])).simd_ge(0.0) & excess.is_finite();
    if safe.all_true() {
        return log1p(excess);
    }
    safe.select(
        log1p(excess),
        joined!(call, valid, HOISTED, Reduction::Sum, |total, args| total + log1p(term(args))),
    )
}

#[inline(always)]
fn accumulate<S: Simd>(kind: Reduction, call: &mut Call, block: V<S>) {
    let total = &mut call.result(0)[0];
    kind.join(load(block.simd, total), block).store_array(total);
}

/// Adds a block to the running result of a reduction.
#[inline(always)]
pub(super) fn reduce<S: Simd>(kind: Reduction, call: &mut Call, valid: Valid<S>) {
    use Reduction::*;
    let block = match kind {
        Sum => joined!(call, valid, 0, Sum, |total, [a]| total + a),
        Dot => joined!(call, valid, 0, Sum, |total, [a, b]| a.mul_add(b, total)),
        Min => joined!(call, valid, 0, Min, |least, [a]| Min.join(least, a)),
        Max => joined!(call, valid, 0, Max, |most, [a]| Max.join(most, a)),
        // One logarithm of a product, where the product can neither underflow nor overflow.
        SumLog => {
            let [p, q, r, s] = call.fold::<S, 1, 2, 0, 4>(
                valid,
                [splat(valid.depths.simd, 1.0); 2],
                #[inline(always)]
                |[product, least], [a]| [product * a, least.min(a)],
            );
            let product = (p[0] * q[0]) * (r[0] * s[0]);
            let safe = p[1].min(q[1]).min(r[1].min(s[1])).simd_gt(1e-9) & product.is_finite();
            if safe.all_true() {
                log(product)
            } else {
                safe.select(log(product), joined!(call, valid, 0, Sum, |total, [a]| total + log(a)))
            }
        }
        SumLog1p => sum_log1p::<S, 1, 0>(
            call,
            valid,
            #[inline(always)]
            |[a]| a,
        ),
    };
    accumulate(kind, call, block);
}

#[inline(always)]
fn add_square<S: Simd>(total: V<S>, z: V<S>) -> V<S> {
    z.mul_add(z, total)
}

/// [`reduce`] for the squares of `(a - b) c`, with a uniform `c`.
#[inline(always)]
pub(super) fn reduce_squares<S: Simd>(kind: Reduction, call: &mut Call, valid: Valid<S>) {
    macro_rules! with {
        ($mask:literal) => {
            match kind {
                Reduction::Sum => joined!(call, valid, $mask, Reduction::Sum, |total, [a, b, c]| {
                    add_square(total, (a - b) * c)
                }),
                _ => sum_log1p::<S, 3, $mask>(
                    call,
                    valid,
                    #[inline(always)]
                    |[a, b, c]| ((a - b) * c) * ((a - b) * c),
                ),
            }
        };
    }
    let block = if call.is_uniform(1) { with!(0b110) } else { with!(0b100) };
    accumulate(kind, call, block);
}

#[inline(always)]
pub(super) fn residuals<S: Simd>(call: &mut Call, valid: Valid<S>) {
    let block = match call.arity() {
        4 => joined!(call, valid, 0b1100, Reduction::Sum, |total, [a, b, c, d]| add_square(
            total,
            (a - b * c) * d
        )),
        _ => joined!(call, valid, 0b11100, Reduction::Sum, |total, [a, b, c, d, e]| add_square(
            total,
            (a - b.mul_add(c, d)) * e
        )),
    };
    accumulate(Reduction::Sum, call, block);
}

#[inline(always)]
pub(super) fn triple<S: Simd>(call: &mut Call, valid: Valid<S>) {
    let block = joined!(call, valid, 0, Reduction::Sum, |total, [a, b, c]| (a * b).mul_add(c, total));
    accumulate(Reduction::Sum, call, block);
}

/// The most sums in one [`Code::Dots`]: their running values fill AVX2's registers.
pub(super) const MAX_DOTS: usize = 6;

/// Adds a block to several sums of products, whose common factor is read once.
#[inline(always)]
pub(super) fn dots<S: Simd>(call: &mut Call, valid: Valid<S>) {
    #[inline(always)]
    fn of<S: Simd, const N: usize, const M: usize, const WAYS: usize>(call: &mut Call, valid: Valid<S>) {
        let simd = valid.depths.simd;
        let running = call.fold::<S, N, M, 0, WAYS>(
            valid,
            [splat(simd, 0.0); M],
            #[inline(always)]
            |mut totals, args| {
                for k in 0..M {
                    totals[k] = args[0].mul_add(args[k + 1], totals[k]);
                }
                totals
            },
        );
        for k in 0..M {
            let mut total = load(simd, &call.result(k)[0]);
            for way in &running {
                total += way[k];
            }
            total.store_array(&mut call.result(k)[0]);
        }
    }
    match call.arity() - 1 {
        2 => of::<S, 3, 2, 3>(call, valid),
        3 => of::<S, 4, 3, 2>(call, valid),
        4 => of::<S, 5, 4, 1>(call, valid),
        5 => of::<S, 6, 5, 1>(call, valid),
        _ => of::<S, 7, MAX_DOTS, 1>(call, valid),
    }
}
