//! Primitives whose derivatives come from running their kernel on dual numbers.

use crate::expr::{Derivatives, Expr, Function};
use crate::math::simd::*;
use crate::math::special::Jet;

/// The derivatives in the first `n` arguments, as the results of one call of `function`.
pub fn partials<'g>(function: &'static Function, args: &[Expr<'g>], n: usize) -> Derivatives<'g> {
    let call = args[0].graph.call(function, args);
    let outputs = |range: std::ops::Range<usize>| range.map(|k| call.output(k)).collect();
    Derivatives { first: outputs(0..n), second: outputs(n..function.outputs) }
}

/// A jet's derivatives in the order that [`partials`] reads them.
#[inline(always)]
pub fn flatten<S: Simd, const N: usize, const M: usize>(jet: Jet<S, N>) -> [V<S>; M] {
    let mut out = [jet.value; M];
    for i in 0..N {
        out[i] = jet.first[i];
        for j in 0..i + 1 {
            out[N + i * (i + 1) / 2 + j] = jet.second[i][j];
        }
    }
    out
}

/// Declares a [`Function`] from a kernel that takes any `Real`. It is differentiated in the arguments
/// before the semicolon.
macro_rules! smooth {
    ($(#[$doc:meta])* $vis:vis $name:ident, $nanos:expr, |$($free:ident),+; $($fixed:ident),*| $kernel:expr) => {
        $(#[$doc])*
        $vis static $name: $crate::expr::Function = {
            use $crate::expr::Function;
            use $crate::family::shared::smooth::{flatten, partials};
            use $crate::math::special::Jet;
            use $crate::vectorized;

            const N: usize = [$(stringify!($free)),+].len();
            const M: usize = N * (N + 3) / 2;
            static PARTIALS: Function = Function {
                outputs: M,
                ..Function::new($nanos * M as f64, |call| {
                    vectorized!(simd => call.map_many(simd, #[inline(always)] |[$($free,)+ $($fixed),*]| {
                        let [$($free),+] = Jet::variables([$($free),+]);
                        $(let $fixed = <Jet<_, N> as $crate::math::special::Real>::constant($fixed);)*
                        flatten::<_, N, M>($kernel)
                    }))
                })
            };
            Function {
                derivatives: |args, _| partials(&PARTIALS, args, N),
                ..Function::new($nanos, |call| {
                    vectorized!(simd => call.map(simd, #[inline(always)] |[$($free,)+ $($fixed),*]| $kernel))
                })
            }
        };
    };
}

pub(in crate::family) use smooth;
