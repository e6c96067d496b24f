//! Tails and quantiles that rest on the incomplete beta function, in the terms of [`Shapes`].

use super::logs::log_peak;
use crate::expr::{Expr, Function, Operand};
use crate::family::Side;
use crate::function;
use crate::math::simd::*;
use crate::math::special::{Jet, Point, Real, Shapes, Tails};

/// Which tail, and in which form.
#[derive(Clone, Copy)]
pub enum Tail {
    Plain(Side),
    Log(Side),
}

impl Tail {
    pub fn opposite(self) -> Self {
        match self {
            Self::Plain(side) => Self::Plain(side.opposite()),
            Self::Log(side) => Self::Log(side.opposite()),
        }
    }

    /// As two operands: whether it is the upper tail, and whether its log.
    pub fn flags(self, any: Expr) -> [Expr; 2] {
        let (Self::Plain(side) | Self::Log(side)) = self;
        [is_upper(side, any), any.number(f64::from(matches!(self, Self::Log(_))))]
    }
}

pub fn is_upper(side: Side, any: Expr) -> Expr {
    any.number(f64::from(side == Side::Upper))
}

#[inline(always)]
fn finish<S: Simd>(tails: Tails<V<S>>, upper: V<S>, logged: V<S>) -> V<S> {
    let upper = upper.simd_ne(0.0);
    if logged[0] == 0.0 { tails.probability(upper) } else { tails.log_and_hazard(upper).0 }
}

/// The derivatives of a tail's log in the position and then the shapes, as `partials` reads them.
/// `slope` is the first of them, and `score` the log-density's derivative in the position.
#[inline(always)]
pub fn with_position<S: Simd, const N: usize, const M: usize>(
    log: Jet<S, N>,
    slope: Jet<S, N>,
    score: V<S>,
) -> [V<S>; M] {
    let mut out = [slope.value; M];
    out[N + 1] = slope.value * (score - slope.value);
    for i in 0..N {
        let row = N + 1 + (i + 1) * (i + 2) / 2;
        (out[i + 1], out[row]) = (log.first[i], slope.first[i]);
        for j in 0..i + 1 {
            out[row + j + 1] = log.second[i][j];
        }
    }
    out
}

/// Moves a position off an end of its range, where the derivatives are limits.
#[inline(always)]
fn off_zero<S: Simd>(x: V<S>) -> V<S> {
    x.simd_eq(0.0).select(x.like(1e-100), x)
}

#[inline(always)]
fn signed<S: Simd, const N: usize>(x: V<S>, upper: V<S>) -> Jet<S, N> {
    Jet::constant(upper.simd_ne(0.0).select(-x, x))
}

/// The position is measured in a unit that makes it `position`.
#[inline(always)]
fn odds_partials<S: Simd>(
    point: Point<Jet<S, 1>>,
    shapes: Shapes<Jet<S, 1>>,
    position: V<S>,
    upper: V<S>,
) -> [V<S>; 5] {
    let (log, hazard) = shapes.tails(&point).log_and_hazard(upper.simd_ne(0.0));
    with_position(log, hazard / signed(position, upper), -(point.excess.value + 1.0) / position)
}

#[inline(always)]
fn share_partials<S: Simd>(x: V<S>, a: V<S>, b: V<S>, upper: V<S>) -> [V<S>; 9] {
    let ([a, b], x) = (Jet::variables([a, b]), off_zero(x).min(1.0 - f64::EPSILON / 2.0));
    let point = Point::of_share(Jet::constant(x), a, b);
    let (log, hazard) = Shapes::new(a, b.inverse()).tails(&point).log_and_hazard(upper.simd_ne(0.0));
    let spread = x * point.y.value;
    with_position(log, hazard / signed(spread, upper), (x - point.y.value - point.excess.value) / spread)
}

/// Declares the [`Function`] of a tail from two kernels: its value, and the derivatives of its log in
/// its first `$free` arguments.
macro_rules! tail_function {
    ($name:ident, $free:literal, |$($arg:ident),+| $value:expr, $partials:expr) => {
        #[allow(unused_variables)]
        static $name: Function = {
            static PARTIALS: Function = Function {
                outputs: $free * ($free + 3) / 2,
                ..Function::new(40.0 * $free as f64, |call| {
                    $crate::vectorized!(simd => call.map_many(simd, #[inline(always)] |[$($arg),+]| $partials))
                })
            };
            Function {
                derivatives: |args, _| $crate::family::shared::smooth::partials(&PARTIALS, args, $free),
                ..Function::new(25.0, |call| {
                    $crate::vectorized!(simd => call.map(simd, #[inline(always)] |[$($arg),+]| $value))
                })
            }
        };
    };
}

pub(in crate::family) use tail_function;

tail_function!(
    GAMMA_TAIL,
    2,
    |one, a, u, offset, log_peak, upper, logged| {
        let r = a.like(0.0);
        finish(Shapes { a, r, log_peak }.tails(&Point::of_odds(u, a, r).with_offset(offset)), upper, logged)
    },
    {
        let (a, r) = (Jet::variable(a, 0), Jet::constant(a.like(0.0)));
        odds_partials(
            Point::of_odds(Jet::constant(u), a, r).with_offset(offset),
            Shapes::new(a, r),
            a.value.like(1.0),
            upper,
        )
    }
);
tail_function!(
    COUNT_TAIL,
    2,
    |u, r, a, upper, logged| finish(Shapes::new(a, r).tails(&Point::of_odds(u, a, r)), upper, logged),
    {
        let (u, a, r) = (off_zero(u), Jet::constant(a), Jet::variable(r, 0));
        odds_partials(Point::of_odds(Jet::constant(u), a, r), Shapes::new(a, r), u, upper)
    }
);
tail_function!(
    BETA_TAIL,
    3,
    |x, a, b, r, log_peak, upper, logged| {
        finish(Shapes { a, r, log_peak }.tails(&Point::of_share(x, a, b)), upper, logged)
    },
    share_partials(x, a, b, upper)
);

function!(GAMMA_QUANTILE, 100.0, |p, a, log_peak, upper| {
    Shapes { a, r: a.like(0.0), log_peak }.quantile(p, upper.simd_ne(0.0)).odds()
});
function!(BETA_QUANTILE, 100.0, |p, a, r, log_peak, upper| {
    Shapes { a, r, log_peak }.quantile(p, upper.simd_ne(0.0)).share(r)
});

/// A tail at `u` of the gamma law of unit scale, given `offset = u - a` to full precision.
pub fn gamma_tail<'g>(u: Expr<'g>, a: Expr<'g>, offset: Expr<'g>, tail: Tail) -> Expr<'g> {
    let [upper, logged] = tail.flags(u);
    // It is differentiated in `u` relative to itself, since a small shape makes 1 / u² overflow.
    u.graph.call(&GAMMA_TAIL, &[u / u.frozen(), a, u, offset, log_peak(a, 0.0), upper, logged])
}

/// A tail at `k` of the negative binomial law of size `1 / r`, which at `r = 0` is Poisson's.
pub fn count_tail<'g>(k: Expr<'g>, mean: Expr<'g>, r: impl Operand<'g>, tail: Tail) -> Expr<'g> {
    let [upper, logged] = tail.opposite().flags(k);
    k.graph.call(&COUNT_TAIL, &[mean, r.on(k.graph), k + 1.0, upper, logged])
}

pub fn beta_tail<'g>(x: Expr<'g>, a: Expr<'g>, b: Expr<'g>, tail: Tail) -> Expr<'g> {
    let [upper, logged] = tail.flags(x);
    x.graph.call(&BETA_TAIL, &[x, a, b, b.recip(), log_peak(a, b.recip()), upper, logged])
}

pub fn gamma_quantile<'g>(p: Expr<'g>, a: Expr<'g>, side: Side) -> Expr<'g> {
    p.graph.call(&GAMMA_QUANTILE, &[p, a, log_peak(a, 0.0), is_upper(side, p)])
}

pub fn beta_quantile<'g>(p: Expr<'g>, a: Expr<'g>, b: Expr<'g>, side: Side) -> Expr<'g> {
    p.graph.call(&BETA_QUANTILE, &[p, a, b.recip(), log_peak(a, b.recip()), is_upper(side, p)])
}
