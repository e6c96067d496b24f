//! Second-order dual numbers, so that one formula yields a value and its first two derivatives.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::math::elementary::{exp, log, log1p};
use crate::math::simd::*;

/// Eight numbers, with or without derivatives.
pub trait Real:
    Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    type S: Simd;

    fn constant(value: V<Self::S>) -> Self;
    fn value(self) -> V<Self::S>;
    /// The same derivatives about a value that was computed more exactly.
    fn with_value(self, value: V<Self::S>) -> Self;
    /// `f(self)`, from the value and the first two derivatives of `f`.
    fn chain(self, f: [V<Self::S>; 3]) -> Self;
    fn pick(mask: Mask<Self::S>, yes: Self, no: Self) -> Self;
    /// Where adding `self` would still change `sum` or one of its derivatives. False for NaN.
    fn matters_to(self, sum: Self) -> Mask<Self::S>;
    fn ln(self) -> Self;

    /// `self * factor + term`.
    #[inline(always)]
    fn fma(self, factor: Self, term: Self) -> Self {
        self * factor + term
    }

    /// A constant of the same kind as `self`.
    #[inline(always)]
    fn like(self, x: f64) -> Self {
        Self::constant(splat(self.value().simd, x))
    }

    #[inline(always)]
    fn inverse(self) -> Self {
        self.like(1.0) / self
    }

    #[inline(always)]
    fn exponential(self) -> Self {
        self.chain([exp(self.value()); 3])
    }

    #[inline(always)]
    fn root(self) -> Self {
        let root = self.value().sqrt();
        let slope = root.like(0.5) / root;
        self.chain([root, slope, slope * -0.5 / self.value()])
    }

    #[inline(always)]
    fn ln_1p(self) -> Self {
        let slope = (self.value() + 1.0).inverse();
        self.chain([log1p(self.value()), slope, -slope * slope])
    }

    /// `c[0] + c[1] self + ...`
    #[inline(always)]
    fn series<const N: usize>(self, c: &[f64; N]) -> Self {
        let x = self.value();
        let [mut value, mut slope, mut bend] = [x.like(0.0); 3];
        for &c in c.iter().rev() {
            (value, slope, bend) = (value.mul_add(x, c), slope.mul_add(x, value), bend.mul_add(x, slope));
        }
        self.chain([polynomial(x, c), slope, bend * 2.0])
    }
}

impl<S: Simd> Real for V<S> {
    type S = S;

    #[inline(always)]
    fn constant(value: Self) -> Self {
        value
    }

    #[inline(always)]
    fn value(self) -> Self {
        self
    }

    #[inline(always)]
    fn with_value(self, value: Self) -> Self {
        value
    }

    #[inline(always)]
    fn chain(self, f: [Self; 3]) -> Self {
        f[0]
    }

    #[inline(always)]
    fn pick(mask: Mask<S>, yes: Self, no: Self) -> Self {
        mask.select(yes, no)
    }

    #[inline(always)]
    fn matters_to(self, sum: Self) -> Mask<S> {
        self.abs().simd_gt(sum.abs() * (2.0 * f64::EPSILON))
    }

    #[inline(always)]
    fn ln(self) -> Self {
        log(self)
    }

    #[inline(always)]
    fn fma(self, factor: Self, term: Self) -> Self {
        self.mul_add(factor, term)
    }
}

/// A value with its derivatives in `N` variables. Only `second[i][j]` with `j <= i` is kept.
#[derive(Clone, Copy)]
pub struct Jet<S: Simd, const N: usize> {
    pub value: V<S>,
    pub first: [V<S>; N],
    pub second: [[V<S>; N]; N],
}

/// Builds a jet from formulas for its parts. A closure would not be compiled for the instruction set.
macro_rules! jet {
    ($value:expr, |$out:ident, $i:ident, $j:ident| $first:expr, $second:expr) => {
        crate::compact!(S, {
            let mut $out = Self::constant($value);
            for $i in 0..N {
                $out.first[$i] = $first;
                for $j in 0..$i + 1 {
                    $out.second[$i][$j] = $second;
                }
            }
            $out
        })
    };
}

impl<S: Simd, const N: usize> Jet<S, N> {
    /// The `index`th variable, at `value`.
    #[inline(always)]
    pub fn variable(value: V<S>, index: usize) -> Self {
        let mut jet = Self::constant(value);
        jet.first[index] = value.like(1.0);
        jet
    }

    /// All `N` variables.
    #[inline(always)]
    pub fn variables(values: [V<S>; N]) -> [Self; N] {
        let mut jets = [Self::constant(values[0]); N];
        for i in 0..N {
            jets[i] = Self::variable(values[i], i);
        }
        jets
    }

    /// The terms of a product's second derivative that hold two first derivatives.
    #[inline(always)]
    fn cross(&self, other: &Self, i: usize, j: usize) -> V<S> {
        self.first[i].mul_add(other.first[j], self.first[j] * other.first[i])
    }
}

impl<S: Simd, const N: usize> Real for Jet<S, N> {
    type S = S;

    #[inline(always)]
    fn constant(value: V<S>) -> Self {
        let zero = splat(value.simd, 0.0);
        Self { value, first: [zero; N], second: [[zero; N]; N] }
    }

    #[inline(always)]
    fn value(self) -> V<S> {
        self.value
    }

    #[inline(always)]
    fn with_value(self, value: V<S>) -> Self {
        Self { value, ..self }
    }

    #[inline(always)]
    fn chain(self, [value, slope, bend]: [V<S>; 3]) -> Self {
        jet!(
            value,
            |out, i, j| slope * self.first[i],
            slope.mul_add(self.second[i][j], bend * self.first[i] * self.first[j])
        )
    }

    #[inline(always)]
    fn pick(mask: Mask<S>, yes: Self, no: Self) -> Self {
        jet!(
            mask.select(yes.value, no.value),
            |out, i, j| mask.select(yes.first[i], no.first[i]),
            mask.select(yes.second[i][j], no.second[i][j])
        )
    }

    #[inline(always)]
    fn matters_to(self, sum: Self) -> Mask<S> {
        let mut matters = self.value.matters_to(sum.value);
        for i in 0..N {
            matters |=
                self.first[i].matters_to(sum.first[i]) | self.second[i][i].matters_to(sum.second[i][i]);
        }
        matters
    }

    /// Not by the chain rule, in which the square of a tiny value would underflow.
    #[inline(always)]
    fn ln(self) -> Self {
        jet!(
            log(self.value),
            |out, i, j| self.first[i] / self.value,
            self.second[i][j] / self.value - out.first[i] * out.first[j]
        )
    }
}

macro_rules! operator {
    ($trait:ident<$other:ty>, fn $name:ident($a:ident, $b:ident) $body:block) => {
        #[allow(clippy::suspicious_arithmetic_impl)]
        impl<S: Simd, const N: usize> $trait<$other> for Jet<S, N> {
            type Output = Self;

            #[inline(always)]
            fn $name(self, $b: $other) -> Self {
                let $a = self;
                $body
            }
        }
    };
}

operator!(Add<f64>, fn add(a, b) { a.with_value(a.value + b) });
operator!(Sub<f64>, fn sub(a, b) { a.with_value(a.value - b) });
operator!(Mul<f64>, fn mul(a, b) { jet!(a.value * b, |out, i, j| a.first[i] * b, a.second[i][j] * b) });
operator!(Add<Self>, fn add(a, b) {
    jet!(a.value + b.value, |out, i, j| a.first[i] + b.first[i], a.second[i][j] + b.second[i][j])
});
operator!(Sub<Self>, fn sub(a, b) { a + -b });
operator!(Mul<Self>, fn mul(a, b) {
    jet!(
        a.value * b.value,
        |out, i, j| a.first[i].mul_add(b.value, a.value * b.first[i]),
        a.second[i][j].mul_add(b.value, a.value.mul_add(b.second[i][j], a.cross(&b, i, j)))
    )
});
operator!(Div<Self>, fn div(a, b) {
    let inverse = b.value.inverse();
    jet!(
        a.value / b.value,
        |out, i, j| (a.first[i] - out.value * b.first[i]) * inverse,
        (a.second[i][j] - out.value.mul_add(b.second[i][j], out.cross(&b, i, j))) * inverse
    )
});

impl<S: Simd, const N: usize> Neg for Jet<S, N> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        jet!(-self.value, |out, i, j| -self.first[i], -self.second[i][j])
    }
}
