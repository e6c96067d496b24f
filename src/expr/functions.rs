//! The elementary primitives. A truth value is 1 or 0.

use super::graph::{Expr, Graph, Op, Operand};
use super::primitive::Function;
use crate::math::elementary;
use crate::math::powers::power;
use crate::math::simd::*;
use crate::{function, vectorized};

#[inline(always)]
fn truth<S: Simd>(mask: Mask<S>) -> V<S> {
    mask.select(splat(mask.token(), 1.0), splat(mask.token(), 0.0))
}

/// `chosen`, or NaN where either operand is.
#[inline(always)]
fn unless_nan<S: Simd>(a: V<S>, b: V<S>, chosen: V<S>) -> V<S> {
    (a.is_nan() | b.is_nan()).select(a + b, chosen)
}

/// `log base`, but 0 at a base of 0, where the power that it multiplies vanishes faster.
fn log_of_base(base: Expr) -> Expr {
    base.equals(0.0).select(1.0, base).ln()
}

/// A power's `slope` in its base, where that is finite. A row's base of 0, such as a zero dose over a scale, stays 0
/// whatever the parameters, so an infinite slope there would only turn that into NaN.
pub fn sloped<'g>(base: Expr<'g>, slope: Expr<'g>) -> Expr<'g> {
    if base.varies() {
        base.equals(0.0).select(slope.within(f64::MIN, f64::MAX).select(slope, 0.0), slope)
    } else {
        slope
    }
}

function!(pub(super) RECIP, 0.2, |x| splat(x.simd, 1.0) / x, |y| [-y.square()], [y.square() * y * 2.0]);
function!(pub(super) LOG, 0.35, |x| elementary::log(x), |_| [x.recip()], [-x.recip().square()]);
function!(pub(super) LOG1P, 0.4, |x| elementary::log1p(x), |_| [(x + 1.0).recip()], [-(x + 1.0).recip().square()]);
function!(pub(super) EXP, 0.3, |x| elementary::exp(x), |y| [y], [y]);
function!(EXPM1, 0.3, |x| elementary::expm1(x), |_| [x.exp()], [x.exp()]);
function!(
    SQRT,
    0.3,
    |x| x.sqrt(),
    |y| [sloped(x, y.recip() * 0.5)],
    [sloped(x, y.recip() * x.recip() * -0.25)]
);
function!(ABS, 0.05, |x| x.abs(), |_| [x.sign()], []);
function!(SIGN, 0.05, |x| x.abs().simd_gt(0.0).select(splat(x.simd, 1.0).copysign(x), x));
function!(FLOOR, 0.05, |x| x.floor());
function!(SIN, 0.6, |x| elementary::sin_cos(x).0, |y| [x.cos()], [-y]);
function!(COS, 0.6, |x| elementary::sin_cos(x).1, |y| [-x.sin()], [-y]);
function!(LESS, 0.05, |a, b| truth(a.simd_lt(b)));
function!(AT_MOST, 0.05, |a, b| truth(a.simd_le(b)));
function!(EQUALS, 0.05, |a, b| truth(a.simd_eq(b)));
function!(pub(super) WITHIN, 0.07, uniform = 0b110, |x, low, high| truth(x.simd_ge(low) & x.simd_le(high)));
function!(WHOLE_WITHIN, 0.1, uniform = 0b110, |x, low, high| {
    truth(x.floor().simd_eq(x) & x.simd_ge(low) & x.simd_le(high))
});
function!(MIN, 0.07, |a, b| unless_nan(a, b, a.simd_le(b).select(a, b)), |_| [a.le(b), b.lt(a)], []);
function!(MAX, 0.07, |a, b| unless_nan(a, b, b.simd_le(a).select(a, b)), |_| [b.le(a), a.lt(b)], []);
function!(
    POWER,
    0.8,
    |a, b| power(a, b),
    |y| [sloped(a, b * a.pow(b - 1.0)), y * log_of_base(a)],
    [
        sloped(a, b * (b - 1.0) * a.pow(b - 2.0)),
        sloped(a, a.pow(b - 1.0) * (b * log_of_base(a) + 1.0)),
        y * log_of_base(a).square()
    ]
);

macro_rules! methods {
    ($($(#[$doc:meta])* $method:ident($($arg:ident),*) = $function:ident;)*) => {
        impl<'g> Expr<'g> {
            $(
                $(#[$doc])*
                pub fn $method(self, $($arg: impl Operand<'g>),*) -> Self {
                    self.graph.call(&$function, &[self, $($arg.on(self.graph)),*])
                }
            )*
        }
    };
}

methods! {
    ln() = LOG;
    ln_1p() = LOG1P;
    exp() = EXP;
    exp_m1() = EXPM1;
    sqrt() = SQRT;
    abs() = ABS;
    sign() = SIGN;
    floor() = FLOOR;
    sin() = SIN;
    cos() = COS;
    pow(exponent) = POWER;
    lt(other) = LESS;
    le(other) = AT_MOST;
    equals(other) = EQUALS;
    /// True between the limits, ends included; false for NaN.
    within(low, high) = WITHIN;
    /// The same, and only for a whole number.
    whole_within(low, high) = WHOLE_WITHIN;
    /// NaN if either is.
    min(other) = MIN;
    /// NaN if either is.
    max(other) = MAX;
}

impl<'g> Expr<'g> {
    pub fn and(self, other: Self) -> Self {
        self * other
    }

    pub fn or(self, other: Self) -> Self {
        match (self.as_number(), other.as_number()) {
            (Some(_), _) => self.select(1.0, other),
            (_, Some(_)) => other.select(1.0, self),
            _ => match (self.denied(), other.denied()) {
                (Some(a), Some(b)) => a.and(b).negated(),
                _ => self.max(other),
            },
        }
    }

    /// What it is the negation of.
    fn denied(self) -> Option<Self> {
        (self.op() == Op::Sub && self.args()[0].as_number() == Some(1.0)).then(|| self.args()[1])
    }

    pub fn negated(self) -> Self {
        1.0 - self
    }

    /// A whole power, by squaring.
    pub fn powi(self, n: i32) -> Self {
        match n {
            0 => self.number(1.0),
            1 => self,
            ..0 => self.powi(-n).recip(),
            _ if n % 2 == 0 => self.powi(n / 2).square(),
            _ => self.powi(n - 1) * self,
        }
    }
}

static UNIFORM: Function = Function::new(0.2, |call| {
    vectorized!(simd => call.draw(simd, #[inline(always)] |generator, [low, width]| generator.uniform().mul_add(width, low)));
});

static NORMAL: Function = Function::new(0.5, |call| {
    vectorized!(simd => call.draw_normal(simd, #[inline(always)] |z, [mean, sigma]| z.mul_add(sigma, mean)));
});

impl<'g> Expr<'g> {
    /// A fresh uniform number between `self` and `self + width` for each row.
    pub fn plus_uniform(self, width: impl Operand<'g>) -> Self {
        self.graph.draw(&UNIFORM, &[self, width.on(self.graph)])
    }

    /// A fresh normal number about `self` for each row.
    pub fn plus_normal(self, sigma: impl Operand<'g>) -> Self {
        self.graph.draw(&NORMAL, &[self, sigma.on(self.graph)])
    }
}

impl Graph {
    /// A fresh uniform number in (0, 1) for each row.
    pub fn uniform(&self) -> Expr<'_> {
        self.number(0.0).plus_uniform(1.0)
    }

    /// A fresh standard normal number for each row.
    pub fn normal(&self) -> Expr<'_> {
        self.number(0.0).plus_normal(1.0)
    }
}
