//! The rejection samplers, as primitives.

use crate::expr::{BLOCK, Call, Expr, Function};
use crate::math::simd::*;
use crate::random::{Binomial, GammaCore, Poisson, Rejection, VonMises, gamma_boost, gamma_boosted};
use crate::vectorized;

const _: () = assert!(BLOCK <= 256, "`Rejection::fill` takes no more");

#[inline(always)]
fn sample<S: Simd, const N: usize, ModelSpec: Rejection<S, N>>(simd: S, call: &mut Call) {
    let mut generator = call.output_and_stream().1.open(simd);
    let mut values = [[0.0; LANES]; BLOCK / LANES];
    let values = &mut values[..call.vectors()];
    ModelSpec::fill(simd, &mut generator, std::array::from_fn(|k| call.operand(k)), values);
    let (out, stream) = call.output_and_stream();
    out.copy_from_slice(values.as_flattened());
    generator.close(stream);
}

static GAMMA_CORE: Function =
    Function::new(4.0, |call| vectorized!(simd => sample::<_, 1, GammaCore<_>>(simd, call)));
static GAMMA_BOOST: Function = Function::new(0.3, |call| {
    vectorized!(simd => call.draw(simd, #[inline(always)] |generator, [shape]| gamma_boost(generator, shape)));
});
static GAMMA_BOOSTED: Function = Function::new(0.3, |call| {
    vectorized!(simd => call.draw(simd, #[inline(always)] |generator, [shape, core]| gamma_boosted(generator, shape, core)));
});
static POISSON: Function =
    Function::new(6.0, |call| vectorized!(simd => sample::<_, 1, Poisson<_>>(simd, call)));
static BINOMIAL: Function =
    Function::new(8.0, |call| vectorized!(simd => sample::<_, 2, Binomial<_>>(simd, call)));
static VON_MISES: Function =
    Function::new(4.0, |call| vectorized!(simd => sample::<_, 1, VonMises<_>>(simd, call)));

/// A gamma variate of unit scale as `[core, boost]`, which stands for `core * exp(boost)`.
pub fn gamma_in_parts(shape: Expr) -> [Expr; 2] {
    [&GAMMA_CORE, &GAMMA_BOOST].map(|part| shape.graph.draw(part, &[shape]))
}

/// A gamma variate of unit scale.
pub fn gamma(shape: Expr) -> Expr {
    shape.graph.draw(&GAMMA_BOOSTED, &[shape, shape.graph.draw(&GAMMA_CORE, &[shape])])
}

pub fn poisson(rate: Expr) -> Expr {
    rate.graph.draw(&POISSON, &[rate])
}

pub fn binomial<'g>(n: Expr<'g>, p: Expr<'g>) -> Expr<'g> {
    n.graph.draw(&BINOMIAL, &[n, p])
}

/// An angle about 0.
pub fn von_mises(kappa: Expr) -> Expr {
    kappa.graph.draw(&VON_MISES, &[kappa])
}
