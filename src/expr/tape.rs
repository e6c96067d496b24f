//! A graph compiled to instructions, sorted by how often they must run.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::graph::{Expr, Graph, Id, Node, Op, Reduction, Tier};
use super::primitive::Callee;
use super::rows::BLOCK;
use super::schedule::Scheduler;

/// Where a machine keeps a value: uniform values come first, then columns, then registers.
pub(super) type Place = u32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Code {
    Copy,
    Add,
    Sub,
    Mul,
    Div,
    Square,
    Select,
    /// `if b <= a <= c { d } else { e }`
    SelectWithin,
    /// `a b + c`
    MulAdd,
    /// `a b - c`
    MulSub,
    /// `c - a b`
    NegMulAdd,
    /// `(a - b) c`
    Standardize,
    /// `((a - b) c)²`
    StandardSquare,
    /// `((a - b) c)² d + e`
    StandardSquareAdd,
    Call,
    Reduce(Reduction),
    /// A sum of `((a - b) c)²`, or of its `log1p`.
    ReduceSquares(Reduction),
    /// A sum of `((a - b c) d)²`, or of `((a - (b c + d)) e)²`.
    Residuals,
    /// The sums of the first operand times each of the others.
    Dots,
    /// The sum of `a b c`.
    Triple,
}

impl Code {
    /// How it gathers the rows, if it does.
    pub fn reduction(self) -> Option<Reduction> {
        match self {
            Self::Reduce(kind) | Self::ReduceSquares(kind) => Some(kind),
            Self::Residuals => Some(Reduction::Sum),
            Self::Dots | Self::Triple => Some(Reduction::Dot),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub code: Code,
    /// Bit `k` is set if operand `k` is uniform; only the first 32 operands have one.
    pub uniform: u32,
    /// Where its places begin in [`Tape::places`]: the results, then the operands.
    pub first: u32,
    pub results: u32,
    pub operands: u32,
    /// For a call, its index in [`Tape::calls`].
    pub call: u32,
    /// For a costly call on the data alone: which of the machine's kept columns may hold its result.
    pub kept: Option<u32>,
    /// The column whose coming values it asks the cache for, as it goes.
    pub fetches: Option<Place>,
}

/// One sweep over a table.
#[derive(Default)]
pub(super) struct Pass {
    pub table: usize,
    pub code: Vec<Instruction>,
    /// The columns it reads, and their places.
    pub columns: Vec<(usize, Place)>,
    pub sums: Vec<(Reduction, Place)>,
    /// A rough time for one row.
    pub nanos: f64,
}

impl Pass {
    /// The values that it takes at once. A sum for each column needs no registers, and keeps up with
    /// memory only in long blocks. A product of so many terms might overflow.
    #[inline]
    pub fn block(&self) -> usize {
        let is_sum =
            |step: &Instruction| matches!(step.code.reduction(), Some(Reduction::Sum | Reduction::Dot));
        let is_light = (1..=self.columns.len()).contains(&self.code.len()) && self.code.iter().all(is_sum);
        match self.code.len() {
            1 if is_light => 16 * BLOCK,
            // A column that is read twice should still be in the first-level cache.
            _ if is_light => 4 * BLOCK,
            _ => BLOCK,
        }
    }
}

pub(super) enum Phase {
    Uniform(Vec<Instruction>),
    /// Sweeps of one table that share no column. Memory is read fastest a column or two at a time.
    Rows(Vec<Pass>),
}

#[derive(Default)]
pub struct Tape {
    pub(super) tiers: [Vec<Phase>; 3],
    /// Computes the row outputs of a block of table 0.
    pub(super) emit: Pass,
    pub(super) places: Vec<Place>,
    pub(super) calls: Vec<Callee>,
    /// Where each tier's inputs begin and end.
    pub(super) inputs: [Place; 4],
    pub(super) numbers: Vec<(Place, f64)>,
    pub(super) counts: Vec<(Place, usize)>,
    /// The supplied columns that it reads, and their places.
    pub(super) supplied: Vec<(usize, Place)>,
    pub(super) outputs: Vec<Place>,
    pub(super) row_outputs: Vec<Place>,
    /// For each kept column, whether more than one sweep of a data set needs it.
    pub(super) recurs: Vec<bool>,
    pub(super) uniforms: usize,
    pub(super) columns: usize,
    pub(super) registers: usize,
}

/// Sorts sums into groups that share no varying value.
fn strands(nodes: &[Node], sums: &[Id]) -> Vec<Vec<Id>> {
    // Each sum points to an earlier one of its group, and the first to itself.
    let (mut links, mut owners) = (Vec::from_iter(0..sums.len()), FxHashMap::default());
    let first = |links: &[usize], mut at: usize| {
        while links[at] != at {
            at = links[at];
        }
        at
    };
    for (k, &sum) in sums.iter().enumerate() {
        let mut pending = vec![sum];
        while let Some(id) = pending.pop() {
            for &arg in nodes[id as usize].args.iter().filter(|&&arg| nodes[arg as usize].table.is_some()) {
                match owners.insert(arg, k) {
                    None => pending.push(arg),
                    Some(other) => {
                        let (a, b) = (first(&links, k), first(&links, other));
                        links[a.max(b)] = a.min(b);
                    }
                }
            }
        }
    }
    let mut groups = BTreeMap::<usize, Vec<Id>>::new();
    for (k, &sum) in sums.iter().enumerate() {
        groups.entry(first(&links, k)).or_default().push(sum);
    }
    groups.into_values().collect()
}

impl Tape {
    /// Compiles uniform `outputs`, and `row_outputs` for the rows of table 0.
    pub fn new(graph: &Graph, outputs: &[Expr], row_outputs: &[Expr]) -> Self {
        let nodes = graph.nodes.borrow();
        let mut needed = vec![false; nodes.len()];
        for root in outputs.iter().chain(row_outputs) {
            needed[root.id as usize] = true;
        }
        for id in (0..nodes.len()).rev() {
            if needed[id] {
                nodes[id].args.iter().for_each(|&arg| needed[arg as usize] = true);
            }
        }
        let mut scheduler =
            Scheduler::new(graph, &nodes, &needed, outputs.iter().chain(row_outputs).map(|e| e.id));
        // Within a level, the passes come before the uniform values that use their sums.
        let mut phases = BTreeMap::<(Tier, u32, Result<u32, ()>), Vec<Id>>::new();
        for (id, node) in nodes.iter().enumerate().filter(|(id, node)| needed[*id] && node.table.is_none()) {
            let table = node.args.iter().find_map(|&arg| nodes[arg as usize].table);
            if !node.args.is_empty() && !matches!(node.op, Op::Frozen | Op::Output(_)) {
                phases.entry((node.tier, node.level, table.ok_or(()))).or_default().push(id as Id);
            }
        }
        for ((tier, _, table), ids) in phases {
            let phase = match table {
                Ok(table) => Phase::Rows(
                    strands(&nodes, &ids)
                        .iter()
                        .map(|sums| scheduler.pass(table as usize, sums, &[]))
                        .collect(),
                ),
                Err(()) => Phase::Uniform(scheduler.uniform(&ids)),
            };
            scheduler.tape.tiers[tier as usize].push(phase);
        }
        let row_outputs: Vec<Id> = row_outputs.iter().map(|e| e.id).collect();
        scheduler.tape.emit = scheduler.pass(0, &[], &row_outputs);
        scheduler.tape.outputs = outputs.iter().map(|e| scheduler.place(e.id)).collect();
        scheduler.tape
    }

    /// A rough time for one row of the row outputs.
    pub fn row_nanos(&self) -> f64 {
        self.emit.nanos
    }

    /// A rough time for a tier on tables of `rows` rows.
    pub fn nanos(&self, tier: Tier, rows: usize) -> f64 {
        let of = |phase: &Phase| match phase {
            Phase::Uniform(code) => 2.0 * code.len() as f64,
            Phase::Rows(passes) => passes.iter().map(|pass| pass.nanos).sum::<f64>() * rows as f64,
        };
        self.tiers[tier as usize].iter().map(of).sum()
    }

    /// The same for one of eight data sets side by side, each of which makes the uniform calls for itself.
    pub fn lane_nanos(&self, tier: Tier, rows: usize) -> f64 {
        let uniform = self.tiers[tier as usize].iter().flat_map(|phase| match phase {
            Phase::Uniform(code) => &code[..],
            Phase::Rows(_) => &[],
        });
        let calls = uniform.filter(|step| step.code == Code::Call);
        self.nanos(tier, rows) + calls.map(|step| self.calls[step.call as usize].nanos()).sum::<f64>()
    }

    /// Whether a tier reads the rows at all.
    pub fn reads_rows(&self, tier: Tier) -> bool {
        self.tiers[tier as usize].iter().any(|phase| matches!(phase, Phase::Rows(_)))
    }
}
