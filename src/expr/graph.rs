//! The expression graph. Equal nodes are merged as they are made, and nothing is expanded.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::primitive::{Callee, Function, Primitive};

pub(super) type Id = u32;
type Args = SmallVec<[Id; 4]>;

/// How often a value changes, and so when it is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tier {
    /// Once a model.
    Constant,
    /// Once a data set.
    Data,
    /// At every evaluation.
    Step,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Reduction {
    Sum,
    Dot,
    SumLog,
    SumLog1p,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    Number(u64),
    Input(Tier, u32),
    /// A table and one of its columns.
    Column(u32, u32),
    /// A column of the step tier, which the caller supplies for each block of table 0.
    Supplied(u32),
    /// The rows of a table.
    Count(u32),
    Add,
    /// An addition whose two sides may be summed over the rows separately.
    Plus,
    Sub,
    Mul,
    Div,
    Square,
    /// `(a - b) c`
    Standardize,
    /// `if a != 0 { b } else { c }`
    Select,
    /// Its operand, with no derivative.
    Frozen,
    Call(u32),
    /// A random call, and a serial number that keeps it from merging with its like.
    Draw(u32, u32),
    /// One result of a call that has several.
    Output(u32),
    Reduce(Reduction),
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub op: Op,
    pub args: Args,
    /// The table over whose rows it varies.
    pub table: Option<u32>,
    pub tier: Tier,
    /// The passes over the rows that its tier must make before it.
    pub level: u32,
}

#[derive(Default)]
pub struct Graph {
    pub(super) nodes: RefCell<Vec<Node>>,
    pub(super) callees: RefCell<Vec<Callee>>,
    known: RefCell<FxHashMap<(Op, Args), Id>>,
    pub(super) inputs: Cell<[u32; 3]>,
    draws: Cell<u32>,
}

/// A node of a graph. Arithmetic on it adds nodes.
#[derive(Clone, Copy)]
pub struct Expr<'g> {
    pub graph: &'g Graph,
    pub(super) id: Id,
}

impl PartialEq for Expr<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// An expression or a number.
pub trait Operand<'g>: Copy {
    fn on(self, graph: &'g Graph) -> Expr<'g>;
}

impl<'g> Operand<'g> for Expr<'g> {
    fn on(self, _: &'g Graph) -> Expr<'g> {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn on(self, graph: &'g Graph) -> Expr<'g> {
        graph.number(self)
    }
}

impl Graph {
    pub(super) fn at(&self, id: Id) -> Expr<'_> {
        Expr { graph: self, id }
    }

    pub(super) fn node(&self, op: Op, args: &[Expr]) -> Expr<'_> {
        let args: Args = args.iter().map(|arg| arg.id).collect();
        let id = *self.known.borrow_mut().entry((op, args.clone())).or_insert_with(|| {
            let mut nodes = self.nodes.borrow_mut();
            let operands = || args.iter().map(|&arg| &nodes[arg as usize]);
            let varies = operands().find_map(|node| node.table);
            debug_assert!(operands().all(|node| node.table.is_none() || node.table == varies));
            let (table, least) = match op {
                Op::Input(tier, _) => (None, tier),
                Op::Column(table, _) => (Some(table), Tier::Data),
                Op::Supplied(_) => (Some(0), Tier::Step),
                Op::Draw(..) => (Some(0), Tier::Data),
                Op::Count(_) | Op::Reduce(_) => (None, Tier::Data),
                _ => (varies, Tier::Constant),
            };
            let tier = operands().map(|node| node.tier).fold(least, Tier::max);
            let level = operands().filter(|node| node.tier == tier).map(|node| node.level).max().unwrap_or(0);
            let level = level + u32::from(matches!(op, Op::Reduce(_)));
            nodes.push(Node { op, args, table, tier, level });
            nodes.len() as Id - 1
        });
        self.at(id)
    }

    pub fn number(&self, value: f64) -> Expr<'_> {
        self.node(Op::Number(value.to_bits()), &[])
    }

    /// The next `count` inputs of a tier. A machine numbers a tier's inputs in this order.
    pub fn inputs(&self, tier: Tier, count: usize) -> Vec<Expr<'_>> {
        let mut inputs = self.inputs.get();
        let first = inputs[tier as usize];
        inputs[tier as usize] += count as u32;
        self.inputs.set(inputs);
        (first..first + count as u32).map(|index| self.node(Op::Input(tier, index), &[])).collect()
    }

    pub fn column(&self, table: usize, index: usize) -> Expr<'_> {
        self.node(Op::Column(table as u32, index as u32), &[])
    }

    /// A column that changes at every step, and that [`Machine::supply`](super::Machine::supply) sets for each
    /// block. Only row outputs may use it, and they may be differentiated by it.
    pub fn supplied(&self, index: usize) -> Expr<'_> {
        self.node(Op::Supplied(index as u32), &[])
    }

    pub fn count(&self, table: usize) -> Expr<'_> {
        self.node(Op::Count(table as u32), &[])
    }

    fn intern(&self, callee: Callee) -> u32 {
        let mut callees = self.callees.borrow_mut();
        let found =
            callees.iter().position(|known| std::ptr::addr_eq(&raw const **known, &raw const *callee));
        found.unwrap_or_else(|| {
            callees.push(callee);
            callees.len() - 1
        }) as u32
    }

    pub fn call(&self, function: &'static Function, args: &[Expr]) -> Expr<'_> {
        self.node(Op::Call(self.intern(Callee::Static(function))), args)
    }

    /// Calls a primitive that was made at run time.
    pub fn call_shared(&self, primitive: Arc<dyn Primitive>, args: &[Expr]) -> Expr<'_> {
        self.node(Op::Call(self.intern(Callee::Shared(primitive))), args)
    }

    /// Calls a function that draws random numbers: afresh for each row, and for each call of this.
    pub fn draw(&self, function: &'static Function, args: &[Expr]) -> Expr<'_> {
        let serial = self.draws.replace(self.draws.get() + 1);
        self.node(Op::Draw(self.intern(Callee::Static(function)), serial), args)
    }
}

impl<'g> Expr<'g> {
    pub(super) fn op(self) -> Op {
        self.graph.nodes.borrow()[self.id as usize].op
    }

    pub(super) fn args(self) -> SmallVec<[Self; 4]> {
        self.graph.nodes.borrow()[self.id as usize].args.iter().map(|&id| self.graph.at(id)).collect()
    }

    pub(super) fn table(self) -> Option<u32> {
        self.graph.nodes.borrow()[self.id as usize].table
    }

    /// Whether it differs from row to row.
    pub fn varies(self) -> bool {
        self.table().is_some()
    }

    /// The positions of the `candidates` that it is computed from.
    pub fn reads(self, candidates: &[Self]) -> Vec<usize> {
        let nodes = self.graph.nodes.borrow();
        let mut is_read = vec![false; nodes.len()];
        is_read[self.id as usize] = true;
        for id in (0..=self.id as usize).rev() {
            if is_read[id] {
                nodes[id].args.iter().for_each(|&arg| is_read[arg as usize] = true);
            }
        }
        (0..candidates.len()).filter(|&k| is_read[candidates[k].id as usize]).collect()
    }

    pub fn tier(self) -> Tier {
        self.graph.nodes.borrow()[self.id as usize].tier
    }

    /// Its value, if it is a literal.
    pub fn as_number(self) -> Option<f64> {
        if let Op::Number(bits) = self.op() { Some(f64::from_bits(bits)) } else { None }
    }

    /// A literal in the same graph.
    pub fn number(self, value: f64) -> Self {
        self.graph.number(value)
    }

    /// Result `index` of a call that has several. Result 0 is the call itself, and only it has
    /// derivatives.
    pub fn output(self, index: usize) -> Self {
        if index == 0 { self } else { self.graph.node(Op::Output(index as u32), &[self]) }
    }
}
