//! Operations beyond arithmetic: a kernel, and a rule for its first two derivatives.

use std::ops::Deref;
use std::sync::Arc;

use super::Call;
use super::graph::{Expr, Op};

/// A primitive's partial derivatives. Those that nothing needs are never computed.
#[derive(Default)]
pub struct Derivatives<'g> {
    /// By each argument in turn. Missing ones are zero.
    pub first: Vec<Expr<'g>>,
    /// The lower triangle by rows: (0,0), (1,0), (1,1), (2,0) and so on. Missing ones are zero.
    pub second: Vec<Expr<'g>>,
}

pub trait Primitive: Send + Sync {
    /// Computes a block.
    fn run(&self, call: &mut Call);
    fn derivatives<'g>(&self, args: &[Expr<'g>], value: Expr<'g>) -> Derivatives<'g>;
    fn outputs(&self) -> usize;
    /// Rough nanoseconds a row, to decide whether threads will pay.
    fn nanos(&self) -> f64;
}

/// A primitive known at compile time. [`function!`](crate::function) declares the usual kind.
pub struct Function {
    pub run: fn(&mut Call),
    pub derivatives: for<'g> fn(&[Expr<'g>], Expr<'g>) -> Derivatives<'g>,
    pub outputs: usize,
    pub nanos: f64,
}

impl Function {
    /// A function with one result and no derivative.
    pub const fn new(nanos: f64, run: fn(&mut Call)) -> Self {
        Self { run, derivatives: |_, _| Derivatives::default(), outputs: 1, nanos }
    }
}

impl Primitive for Function {
    fn run(&self, call: &mut Call) {
        (self.run)(call);
    }

    fn derivatives<'g>(&self, args: &[Expr<'g>], value: Expr<'g>) -> Derivatives<'g> {
        (self.derivatives)(args, value)
    }

    fn outputs(&self) -> usize {
        self.outputs
    }

    fn nanos(&self) -> f64 {
        self.nanos
    }
}

#[derive(Clone)]
pub(super) enum Callee {
    Static(&'static Function),
    Shared(Arc<dyn Primitive>),
}

impl Deref for Callee {
    type Target = dyn Primitive;

    #[inline]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::Static(function) => *function,
            Self::Shared(primitive) => &**primitive,
        }
    }
}

impl Expr<'_> {
    /// Its first argument, if it is a call of `function`.
    pub fn argument_of(self, function: &'static Function) -> Option<Self> {
        let Op::Call(callee) = self.op() else { return None };
        let callees = self.graph.callees.borrow();
        std::ptr::addr_eq(&raw const *callees[callee as usize], function).then(|| self.args()[0])
    }
}

/// Declares a [`Function`] of vectors, with its cost in nanoseconds a row and, if it has them, its
/// derivatives in terms of its arguments and its value:
///
/// ```text
/// function!(pub LOG, 0.3, |x| elementary::log(x), |_y| [x.recip()], [-x.recip().square()]);
/// ```
///
/// A cheap one with no derivative may name its usually uniform operands, as in `uniform = 0b110`.
#[macro_export]
macro_rules! function {
    ($vis:vis $name:ident, $nanos:expr, uniform = $mask:literal, |$($arg:ident),+| $kernel:expr) => {
        $vis static $name: $crate::expr::Function = $crate::expr::Function::new($nanos, |call| {
            $crate::vectorized!(simd => call.map_cheap::<_, _, $mask>(simd, #[inline(always)] |[$($arg),+]| $kernel));
        });
    };
    ($(#[$doc:meta])* $vis:vis $name:ident, $nanos:expr, |$($arg:ident),+| $kernel:expr
        $(, |$value:pat_param| [$($first:expr),*], [$($second:expr),*])? $(,)?) => {
        $(#[$doc])*
        $vis static $name: $crate::expr::Function = $crate::expr::Function {
            run: |call| $crate::vectorized!(simd => call.map(simd, #[inline(always)] |[$($arg),+]| $kernel)),
            #[allow(unused_variables, unused_mut)]
            derivatives: |args, value| {
                let &[$($arg),+] = args else { unreachable!("wrong number of arguments") };
                let mut rule = $crate::expr::Derivatives::default();
                $(
                    let $value = value;
                    rule.first = vec![$($crate::expr::Operand::on($first, value.graph)),*];
                    rule.second = vec![$($crate::expr::Operand::on($second, value.graph)),*];
                )?
                rule
            },
            outputs: 1,
            nanos: $nanos,
        };
    };
}
