//! Exact first and second derivatives, as more nodes of the graph.
//!
//! Gradients of the operands run forward, and adjoints backward. The Hessian is then the sum, over
//! every node, of its adjoint times its second partials times its operands' gradients. Uniform
//! factors are carried beside the varying ones, so they multiply a sum and not each row.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::functions::{LOG, RECIP};
use super::graph::{Expr, Graph, Id, Op, Reduction};
use super::primitive::Derivatives;
use crate::math::linalg::packed;

/// A uniform factor times, perhaps, a varying one.
#[derive(Clone, Copy)]
struct Term<'g> {
    scale: Expr<'g>,
    rows: Option<Expr<'g>>,
}

impl<'g> Term<'g> {
    fn value(self) -> Expr<'g> {
        self.rows.map_or(self.scale, |rows| rows * self.scale)
    }

    /// Its sum over the rows of `table`, if there is one.
    fn total(self, table: Option<u32>) -> Expr<'g> {
        match (table, self.rows) {
            (_, Some(rows)) => self.scale * rows.reduce_sum(),
            (Some(table), None) => self.scale * self.scale.graph.count(table as usize),
            (None, None) => self.scale,
        }
    }
}

/// A gradient's nonzero entries, by variable.
type Sparse<'g> = Vec<(usize, Term<'g>)>;

pub struct Differentiator<'g> {
    graph: &'g Graph,
    variables: usize,
    gradients: FxHashMap<Id, Sparse<'g>>,
    /// Products by their sorted factors, so that `(a b) c` and `a (b c)` are computed once.
    products: FxHashMap<Vec<Id>, Expr<'g>>,
    factors: FxHashMap<Id, Vec<Id>>,
}

impl<'g> Differentiator<'g> {
    /// Differentiates by `variables`, which must be inputs or supplied columns.
    pub fn new(graph: &'g Graph, variables: &[Expr<'g>]) -> Self {
        let one = Term { scale: graph.number(1.0), rows: None };
        let gradients = variables.iter().enumerate().map(|(i, v)| (v.id, vec![(i, one)])).collect();
        Self {
            graph,
            variables: variables.len(),
            gradients,
            products: <_>::default(),
            factors: <_>::default(),
        }
    }

    /// The gradient of any expression, varying or not.
    pub fn gradient(&mut self, of: Expr<'g>) -> Vec<Expr<'g>> {
        self.forward(of);
        let mut dense = vec![self.graph.number(0.0); self.variables];
        for (i, term) in &self.gradients[&of.id] {
            dense[*i] = term.value();
        }
        dense
    }

    /// The gradient of an expression, and the lower triangle of its Hessian by rows. If it varies, so do they.
    pub fn second_order(&mut self, of: Expr<'g>) -> (Vec<Expr<'g>>, Vec<Expr<'g>>) {
        self.forward(of);
        let zero = self.graph.number(0.0);
        let summed = |term: Term<'g>, table| {
            if of.varies() { term } else { Term { scale: term.total(table), rows: None } }
        };
        let mut gradient = vec![zero; self.variables];
        let mut hessian = vec![zero; self.variables * (self.variables + 1) / 2];
        let mut adjoints = BTreeMap::from([(of.id, vec![self.term(self.graph.number(1.0))])]);
        while let Some((id, shares)) = adjoints.pop_last() {
            let (node, adjoint) = (self.graph.at(id), self.add(&shares));
            if let (Op::Input(..) | Op::Supplied(_), [(i, _)]) = (node.op(), &self.gradients[&id][..]) {
                gradient[*i] = adjoint.value();
                continue;
            }
            let (args, rule) = (node.args(), rule(node));
            let table = args.iter().find_map(|arg| arg.table());
            for (arg, &partial) in args.iter().zip(&rule.first) {
                if partial != zero && !self.gradients[&arg.id].is_empty() {
                    let partial = self.term(partial);
                    let share = self.multiply(adjoint, partial);
                    let share = if arg.varies() { share } else { summed(share, table) };
                    adjoints.entry(arg.id).or_default().push(share);
                }
            }
            let (second, unit) =
                relative_curvature(node).map_or((rule.second, None), |(own, unit)| (own, Some(unit)));
            if second.is_empty() {
                continue;
            }
            let mut slopes: Vec<Sparse> = args.iter().map(|arg| self.gradients[&arg.id].clone()).collect();
            if let Some((unit, last)) = unit.map(|unit| self.term(unit)).zip(slopes.last_mut()) {
                last.iter_mut().for_each(|(_, slope)| *slope = self.multiply(unit, *slope));
            }
            let pairs = (0..args.len()).flat_map(|a| (0..=a).map(move |b| (a, b)));
            for ((a, b), &partial) in pairs.zip(&second).filter(|(_, partial)| **partial != zero) {
                let partial = self.term(partial);
                let weight = self.multiply(adjoint, partial);
                for &(i, left) in &slopes[a] {
                    let left = self.multiply(weight, left);
                    for &(j, right) in slopes[b].iter().filter(|(j, _)| a != b || *j <= i) {
                        let entry = summed(self.multiply(left, right), table).value();
                        let at = packed(i, j);
                        hessian[at] = hessian[at] + if a != b && i == j { entry * 2.0 } else { entry };
                    }
                }
            }
        }
        (gradient, hessian)
    }

    /// Finds the gradient of `root` and of every node under it.
    fn forward(&mut self, root: Expr<'g>) {
        let mut pending = vec![root];
        while let Some(&node) = pending.last() {
            if self.gradients.contains_key(&node.id) {
                pending.pop();
                continue;
            }
            let (args, before) = (node.args(), pending.len());
            pending.extend(args.iter().filter(|arg| !self.gradients.contains_key(&arg.id)));
            if pending.len() > before {
                continue;
            }
            let mut shares = BTreeMap::<usize, SmallVec<[Term; 2]>>::new();
            if args.iter().any(|arg| !self.gradients[&arg.id].is_empty()) {
                for (arg, partial) in args.iter().zip(rule(node).first) {
                    if partial.as_number() != Some(0.0) {
                        let partial = self.term(partial);
                        for (i, inner) in self.gradients[&arg.id].clone() {
                            shares.entry(i).or_default().push(self.multiply(partial, inner));
                        }
                    }
                }
            }
            let summed = if node.varies() { None } else { args.iter().find_map(|arg| arg.table()) };
            let entries = shares.into_iter().map(|(i, shares)| match (self.add(&shares), summed) {
                (term, None) => (i, term),
                (term, table) => (i, Term { scale: term.total(table), rows: None }),
            });
            let gradient = entries.collect();
            self.gradients.insert(node.id, gradient);
        }
    }

    /// Peels the uniform factors off `value`.
    fn term(&mut self, mut value: Expr<'g>) -> Term<'g> {
        let mut scale = self.graph.number(1.0);
        if !value.varies() {
            return Term { scale: value, rows: None };
        }
        loop {
            match (value.op(), &value.args()[..]) {
                (Op::Mul, &[a, b]) if !b.varies() => (value, scale) = (a, scale * b),
                (Op::Square, &[a]) => return Term { scale, rows: Some(self.product(a, a)) },
                _ => return Term { scale, rows: Some(value) },
            }
        }
    }

    fn product(&mut self, a: Expr<'g>, b: Expr<'g>) -> Expr<'g> {
        let of = |x: Expr| self.factors.get(&x.id).cloned().unwrap_or_else(|| vec![x.id]);
        let mut factors = [of(a), of(b)].concat();
        // Long products rarely recur, and listing their factors would take quadratic space.
        if factors.len() > 12 {
            return a * b;
        }
        factors.sort_unstable();
        let product = *self.products.entry(factors.clone()).or_insert_with(|| a * b);
        self.factors.insert(product.id, factors);
        product
    }

    fn multiply(&mut self, a: Term<'g>, b: Term<'g>) -> Term<'g> {
        let rows = match (a.rows, b.rows) {
            (Some(a), Some(b)) => Some(self.product(a, b)),
            (a, b) => a.or(b),
        };
        Term { scale: a.scale * b.scale, rows }
    }

    fn add(&self, terms: &[Term<'g>]) -> Term<'g> {
        let mut merged: SmallVec<[Term; 4]> = smallvec![];
        for term in terms {
            match merged.iter_mut().find(|known| known.rows == term.rows) {
                Some(known) => known.scale = known.scale + term.scale,
                None => merged.push(*term),
            }
        }
        if let [only] = merged[..] {
            return only;
        }
        let sum = merged.iter().fold(self.graph.number(0.0), |sum, term| sum + term.value());
        Term { scale: self.graph.number(1.0), rows: Some(sum) }
    }
}

/// For a node whose second partials hold high powers of its last operand: those partials for relative changes
/// of that operand, and its reciprocal. The cube of a scale of 1e110 is no float, but these are.
fn relative_curvature<'g>(node: Expr<'g>) -> Option<(Vec<Expr<'g>>, Expr<'g>)> {
    match (node.op(), &node.args()[..]) {
        (Op::Div, &[_, b]) => Some((vec![node.number(0.0), -b.recip(), node * 2.0], b.recip())),
        _ if node.argument_of(&RECIP).is_some() => Some((vec![node * 2.0], node)),
        (_, &[x]) if !x.varies() && node.argument_of(&LOG).is_some() => {
            Some((vec![node.number(-1.0)], x.recip()))
        }
        _ => None,
    }
}

/// A node's partial derivatives; for a sum, those of its summand.
fn rule(node: Expr) -> Derivatives {
    let [zero, one] = [0.0, 1.0].map(|x| node.number(x));
    let (first, second) = match (node.op(), &node.args()[..]) {
        (Op::Add | Op::Plus, _) => (vec![one, one], vec![]),
        (Op::Sub, _) => (vec![one, -one], vec![]),
        (Op::Reduce(Reduction::Sum), _) => (vec![one], vec![]),
        (Op::Square, &[a]) => (vec![a * 2.0], vec![one * 2.0]),
        (Op::Mul | Op::Reduce(Reduction::Dot), &[a, b]) => (vec![b, a], vec![zero, one]),
        (Op::Div, &[_, b]) => {
            let r = b.recip();
            (vec![r, -(node * r)], vec![zero, -r.square(), node * r.square() * 2.0])
        }
        (Op::Standardize, &[_, _, k]) => (vec![k, -k, node * k.recip()], vec![zero, zero, zero, one, -one]),
        (Op::Select, &[test, ..]) => (vec![zero, test.select(1.0, 0.0), test.select(0.0, 1.0)], vec![]),
        (Op::Reduce(Reduction::SumLog), &[a]) => return rule(a.ln()),
        (Op::Reduce(Reduction::SumLog1p), &[a]) => return rule(a.ln_1p()),
        (Op::Call(callee), args) => {
            let callee = node.graph.callees.borrow()[callee as usize].clone();
            return callee.derivatives(args, node);
        }
        _ => (vec![], vec![]),
    };
    Derivatives { first, second }
}
