//! Arithmetic and sums on expressions.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::functions::{EXP, LOG, LOG1P, RECIP};
use super::graph::{Expr, Graph, Op, Operand, Reduction};

impl<'g> Expr<'g> {
    fn binary(self, op: Op, other: Self) -> Self {
        let graph = self.graph;
        match (op, self.as_number(), other.as_number()) {
            (Op::Add | Op::Plus, Some(a), Some(b)) => graph.number(a + b),
            (Op::Sub, Some(a), Some(b)) => graph.number(a - b),
            (Op::Mul, Some(a), Some(b)) => graph.number(a * b),
            (Op::Div, Some(a), Some(b)) => graph.number(a / b),
            (Op::Add | Op::Plus | Op::Sub, _, Some(0.0)) | (Op::Mul | Op::Div, _, Some(1.0)) => self,
            (Op::Add | Op::Plus, Some(0.0), _) | (Op::Mul, Some(1.0), _) => other,
            (Op::Div, Some(1.0), _) => other.recip(),
            (Op::Mul, ..) if self == other => graph.node(Op::Square, &[self]),
            // One order for both spellings, with a uniform operand last.
            (Op::Add | Op::Plus | Op::Mul, ..) if (!self.varies(), self.id) > (!other.varies(), other.id) => {
                graph.node(op, &[other, self])
            }
            _ => graph.node(op, &[self, other]),
        }
    }

    pub fn square(self) -> Self {
        self * self
    }

    pub fn recip(self) -> Self {
        match (self.as_number(), self.argument_of(&RECIP)) {
            (Some(x), _) => self.number(1.0 / x),
            // This is what lets a family reach 1/df = 0 with finite derivatives.
            (_, Some(inner)) => inner,
            _ if self.op() == Op::Div => self.args()[1] / self.args()[0],
            _ => self.graph.call(&RECIP, &[self]),
        }
    }

    pub fn is_recip(self) -> bool {
        self.argument_of(&RECIP).is_some()
    }

    /// What it is the exponential of, if it is one.
    pub fn exponent(self) -> Option<Self> {
        self.argument_of(&EXP)
    }

    /// `(self - location) / scale`, by a multiplication where the scale is uniform.
    pub fn standardize(self, location: impl Operand<'g>, scale: impl Operand<'g>) -> Self {
        self.graph.node(Op::Standardize, &[self, location.on(self.graph), scale.on(self.graph).recip()])
    }

    /// `yes` where `self` is not 0, else `no`. Both are computed, and a NaN or infinite derivative of
    /// the side not taken spoils the whole: feed that side a harmless argument, or write a primitive.
    pub fn select(self, yes: impl Operand<'g>, no: impl Operand<'g>) -> Self {
        let (yes, no) = (yes.on(self.graph), no.on(self.graph));
        match self.as_number() {
            Some(0.0) => no,
            Some(_) => yes,
            None if yes == no => yes,
            None => self.graph.node(Op::Select, &[self, yes, no]),
        }
    }

    /// The same value, treated as a constant by derivatives.
    pub fn frozen(self) -> Self {
        if self.as_number().is_some() { self } else { self.graph.node(Op::Frozen, &[self]) }
    }

    /// `self + other`, where the two may be summed over the rows separately. Plain `+` and `-` are
    /// never taken apart, since the sum of `x - mu` would cancel.
    pub fn plus(self, other: impl Operand<'g>) -> Self {
        self.binary(Op::Plus, other.on(self.graph))
    }

    /// Splits it into a uniform part and uniform multiples of varying parts.
    fn parts(self) -> (Self, Vec<(Self, Self)>) {
        let (mut uniform, mut varying) = (self.number(0.0), Vec::<(Self, Self)>::new());
        let mut pending = vec![(self.number(1.0), self)];
        while let Some((scale, part)) = pending.pop() {
            match (part.op(), &part.args()[..]) {
                _ if part.as_number() == Some(0.0) => {}
                _ if !part.varies() => uniform = uniform + scale * part,
                (Op::Plus, &[a, b]) => pending.extend([(scale, b), (scale, a)]),
                (Op::Mul, &[a, b]) if !b.varies() => pending.push((scale * b, a)),
                _ => match varying.iter_mut().find(|(_, known)| *known == part) {
                    Some((total, _)) => *total = *total + scale,
                    None => varying.push((scale, part)),
                },
            }
        }
        (uniform, varying)
    }

    /// The same value with its uniform terms added up first, which saves work on every row.
    pub fn gathered(self) -> Self {
        let (mut uniform, mut varying) = self.parts();
        // A choice between two uniform values can take in its factor and the uniform terms.
        let is_choice = |(_, part): &(Self, Self)| {
            part.op() == Op::Select && !part.args()[1..].iter().any(|arg| arg.varies())
        };
        if let Some((scale, choice)) = varying.iter().position(is_choice).map(|at| varying.remove(at)) {
            let args = choice.args();
            uniform = args[0].select(scale * args[1] + uniform, scale * args[2] + uniform);
        }
        varying.into_iter().fold(uniform, |total, (scale, part)| total + scale * part)
    }

    /// The sum over a table's rows, each times its weight if there are weights.
    pub fn sum(self, table: usize, weights: Option<Self>) -> Self {
        let (uniform, varying) = self.parts();
        let start = match (uniform.as_number(), weights) {
            (Some(0.0), _) => uniform,
            (_, Some(weights)) => uniform * weights.reduce_sum(),
            (_, None) => uniform * self.graph.count(table),
        };
        varying.into_iter().fold(start, |total, (scale, part)| {
            total + scale * weights.map_or(part, |weights| weights * part).reduce_sum()
        })
    }

    /// The sum of a varying value, with its last operation fused in.
    pub(super) fn reduce_sum(self) -> Self {
        let reduce = |kind, args: &[Self]| self.graph.node(Op::Reduce(kind), args);
        match (self.op(), &self.args()[..]) {
            (Op::Square, &[a]) => reduce(Reduction::Dot, &[a, a]),
            (Op::Mul, &[a, b]) if b.varies() => reduce(Reduction::Dot, &[a, b]),
            (_, &[a]) if self.argument_of(&LOG).is_some() => reduce(Reduction::SumLog, &[a]),
            (_, &[a]) if self.argument_of(&LOG1P).is_some() => reduce(Reduction::SumLog1p, &[a]),
            _ => reduce(Reduction::Sum, &[self]),
        }
    }

    /// The least value over the rows. It has no derivative.
    pub fn least(self) -> Self {
        if self.varies() { self.graph.node(Op::Reduce(Reduction::Min), &[self]) } else { self }
    }

    /// The greatest value over the rows. It has no derivative.
    pub fn greatest(self) -> Self {
        if self.varies() { self.graph.node(Op::Reduce(Reduction::Max), &[self]) } else { self }
    }
}

impl Graph {
    /// The terms joined by [`Expr::plus`].
    pub fn terms<'g>(&'g self, terms: impl IntoIterator<Item = Expr<'g>>) -> Expr<'g> {
        terms.into_iter().fold(self.number(0.0), Expr::plus)
    }
}

macro_rules! operator {
    ($name:ident, $method:ident) => {
        impl<'g, T: Operand<'g>> $name<T> for Expr<'g> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Op::$name, other.on(self.graph))
            }
        }

        impl<'g> $name<Expr<'g>> for f64 {
            type Output = Expr<'g>;

            fn $method(self, other: Expr<'g>) -> Expr<'g> {
                other.number(self).binary(Op::$name, other)
            }
        }
    };
}

operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);

impl Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}
