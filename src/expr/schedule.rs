//! Orders a tape's instructions, fuses neighbours and shares out registers.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::functions::WITHIN;
use super::graph::{Graph, Id, Node, Op, Reduction, Tier};
use super::kernels::MAX_DOTS;
use super::tape::{Code, Instruction, Pass, Place, Tape};

type Operands = SmallVec<[Id; 6]>;
type Uses = FxHashMap<Id, usize>;

pub(super) struct Scheduler<'a> {
    graph: &'a Graph,
    nodes: &'a [Node],
    /// The places of uniform values and columns.
    fixed: FxHashMap<Id, Place>,
    /// How often each node is used in the whole tape.
    uses: Uses,
    /// The nodes of the kept columns.
    kept: Vec<Id>,
    /// The tier of the sums that are being scheduled.
    summing: Option<Tier>,
    pub tape: Tape,
}

impl<'a> Scheduler<'a> {
    pub fn new(
        graph: &'a Graph,
        nodes: &'a [Node],
        needed: &[bool],
        roots: impl Iterator<Item = Id>,
    ) -> Self {
        let mut this = Self {
            graph,
            nodes,
            fixed: <_>::default(),
            uses: <_>::default(),
            kept: Vec::new(),
            summing: None,
            tape: Tape::default(),
        };
        for (tier, count) in graph.inputs.get().into_iter().enumerate() {
            this.tape.inputs[tier + 1] = this.tape.inputs[tier] + count;
        }
        let ids: Vec<Id> = (0..nodes.len() as Id).filter(|&id| needed[id as usize]).collect();
        let mut next = this.tape.inputs[3];
        for &id in ids.iter().filter(|&&id| nodes[id as usize].table.is_none()) {
            let node = &nodes[id as usize];
            let place = match node.op {
                Op::Input(tier, index) => this.tape.inputs[tier as usize] + index,
                Op::Frozen => continue,
                Op::Output(index) => this.fixed[&node.args[0]] + index,
                _ => {
                    next += this.results(id) as Place;
                    next - this.results(id) as Place
                }
            };
            match node.op {
                Op::Number(bits) => this.tape.numbers.push((place, f64::from_bits(bits))),
                Op::Count(table) => this.tape.counts.push((place, table as usize)),
                _ => {}
            }
            this.fixed.insert(id, place);
        }
        this.tape.uniforms = next as usize;
        for &id in ids.iter().filter(|&&id| matches!(nodes[id as usize].op, Op::Column(..) | Op::Supplied(_)))
        {
            this.fixed.insert(id, next + this.tape.columns as Place);
            this.tape.columns += 1;
        }
        this.uses = this.count_uses(&ids, roots);
        this
    }

    fn node(&self, id: Id) -> &'a Node {
        &self.nodes[id as usize]
    }

    /// The node that holds a value: a frozen node is only another name for its operand.
    fn source(&self, mut id: Id) -> Id {
        while self.node(id).op == Op::Frozen {
            id = self.node(id).args[0];
        }
        id
    }

    fn args(&self, id: Id) -> Operands {
        self.node(id).args.iter().map(|&arg| self.source(arg)).collect()
    }

    pub fn place(&self, id: Id) -> Place {
        self.fixed[&self.source(id)]
    }

    fn results(&self, id: Id) -> usize {
        match self.node(id).op {
            Op::Call(callee) | Op::Draw(callee, _) => self.graph.callees.borrow()[callee as usize].outputs(),
            _ => 1,
        }
    }

    fn count_uses(&self, ids: &[Id], roots: impl Iterator<Item = Id>) -> Uses {
        let mut uses = Uses::default();
        let users = ids.iter().filter(|&&id| self.node(id).op != Op::Frozen);
        for id in users.flat_map(|&id| self.args(id)).chain(roots.map(|id| self.source(id))) {
            *uses.entry(id).or_default() += 1;
        }
        uses
    }

    /// The instruction for a node, taking in operands that nothing else uses.
    fn fuse(&self, id: Id, uses: &Uses) -> (Code, Operands) {
        let (node, args) = (self.node(id), self.args(id));
        let inner = |arg: Id, op: Op| {
            let other = self.node(arg);
            let together = other.table == node.table && (node.table.is_some() || other.tier == node.tier);
            (other.op == op && together && uses.get(&arg) == Some(&1)).then(|| self.args(arg))
        };
        let product =
            |arg| inner(arg, Op::Mul).or_else(|| inner(arg, Op::Square).map(|a| smallvec![a[0], a[0]]));
        let standard_square = |arg| inner(arg, Op::Square).and_then(|a| inner(a[0], Op::Standardize));
        let with = |mut operands: Operands, more: &[Id]| {
            operands.extend_from_slice(more);
            operands
        };
        let added = |a: Id, b: Id| {
            let factors = product(a)?;
            Some(match standard_square(factors[0]).filter(|_| factors[0] != factors[1]) {
                Some(standard) => (Code::StandardSquareAdd, with(standard, &[factors[1], b])),
                None => (Code::MulAdd, with(factors, &[b])),
            })
        };
        let (fused, plain) = match node.op {
            Op::Add | Op::Plus => (added(args[1], args[0]).or_else(|| added(args[0], args[1])), Code::Add),
            Op::Sub => {
                let left = product(args[0]).map(|factors| (Code::MulSub, with(factors, &[args[1]])));
                (left.or_else(|| Some((Code::NegMulAdd, with(product(args[1])?, &[args[0]])))), Code::Sub)
            }
            Op::Square => (inner(args[0], Op::Standardize).map(|a| (Code::StandardSquare, a)), Code::Square),
            Op::Mul => (None, Code::Mul),
            Op::Div => (None, Code::Div),
            Op::Standardize => (None, Code::Standardize),
            Op::Select => {
                let is_range = self.graph.at(args[0]).argument_of(&WITHIN).is_some();
                let range = inner(args[0], self.node(args[0]).op).filter(|_| is_range);
                (range.map(|range| (Code::SelectWithin, with(range, &args[1..]))), Code::Select)
            }
            Op::Reduce(kind) => (
                self.squares(kind, &args, uses).or_else(|| self.triple(kind, &args, uses)),
                Code::Reduce(kind),
            ),
            _ => (None, Code::Call),
        };
        fused.unwrap_or((plain, args))
    }

    /// A sum of products that takes in a product which nothing else uses.
    fn triple(&self, kind: Reduction, args: &[Id], uses: &Uses) -> Option<(Code, Operands)> {
        let (Reduction::Dot, &[a, b]) = (kind, args) else { return None };
        let is_inner = |id: Id| {
            self.node(id).op == Op::Mul
                && uses[&id] == 1
                && self.args(id).iter().all(|&arg| self.node(arg).table.is_some())
        };
        let (inner, other) = [(a, b), (b, a)].into_iter().find(|&(inner, _)| is_inner(inner))?;
        Some((Code::Triple, self.args(inner).into_iter().chain([other]).collect()))
    }

    /// A reduction that standardises and squares as it reads.
    fn squares(&self, kind: Reduction, args: &[Id], uses: &Uses) -> Option<(Code, Operands)> {
        let only =
            |id: Id, op: Op, times| (self.node(id).op == op && uses[&id] == times).then(|| self.args(id));
        let (kind, operands) = match (kind, args) {
            (Reduction::Dot, &[a, b]) if a == b => (Reduction::Sum, only(a, Op::Standardize, 2)?),
            (Reduction::SumLog1p, &[a]) => (kind, only(only(a, Op::Square, 1)?[0], Op::Standardize, 1)?),
            _ => return None,
        };
        let varies = |id: Id| self.node(id).table.is_some();
        let [x, location, factor] = operands[..] else { unreachable!("standardising takes three") };
        if !varies(x) || varies(factor) {
            return None;
        }
        let line = (kind == Reduction::Sum && varies(location) && uses[&location] == 1)
            .then(|| self.fuse(location, uses))
            .filter(|(code, line)| {
                matches!(code, Code::Mul | Code::MulAdd) && !line[1..].iter().any(|&id| varies(id))
            });
        Some(match line {
            Some((_, line)) => (Code::Residuals, [x].into_iter().chain(line).chain([factor]).collect()),
            None => (Code::ReduceSquares(kind), operands),
        })
    }

    fn instruction(&mut self, id: Id, code: Code, results: &[Place], operands: &[Place]) -> Instruction {
        let (first, call) = (self.tape.places.len() as u32, self.tape.calls.len() as u32);
        self.tape.places.extend(results.iter().chain(operands));
        if let Op::Call(callee) | Op::Draw(callee, _) = self.node(id).op {
            self.tape.calls.push(self.graph.callees.borrow()[callee as usize].clone());
        }
        let is_uniform = |place: Place| u32::from((place as usize) < self.tape.uniforms);
        let uniform = operands.iter().take(32).enumerate().map(|(k, &place)| is_uniform(place) << k).sum();
        Instruction {
            code,
            uniform,
            first,
            results: results.len() as u32,
            operands: operands.len() as u32,
            call,
            kept: self.keep(id),
            fetches: None,
        }
    }

    fn keep(&mut self, id: Id) -> Option<u32> {
        let (node, tier) = (self.node(id), self.summing?);
        let Op::Call(callee) = node.op else { return None };
        let is_costly = self.graph.callees.borrow()[callee as usize].nanos() >= 0.3;
        if !is_costly || node.table.is_none() || node.tier == Tier::Step || self.results(id) > 1 {
            return None;
        }
        let known = self.kept.iter().position(|&other| other == id);
        match known {
            Some(at) => self.tape.recurs[at] = true,
            None => {
                self.kept.push(id);
                self.tape.recurs.push(tier == Tier::Step);
            }
        }
        Some(known.unwrap_or(self.kept.len() - 1) as u32)
    }

    /// Instructions for uniform nodes, given in the graph's order.
    pub fn uniform(&mut self, ids: &[Id]) -> Vec<Instruction> {
        let (mut absorbed, mut code) = (FxHashSet::default(), Vec::new());
        for &id in ids.iter().rev() {
            if absorbed.contains(&id) {
                continue;
            }
            let (op, operands) = self.fuse(id, &self.uses);
            // A call takes in nothing, and may have very many operands.
            let mut inner = if op == Code::Call { Operands::new() } else { self.args(id) };
            while let Some(arg) = inner.pop() {
                if !operands.contains(&arg) {
                    absorbed.insert(arg);
                    inner.extend(self.args(arg));
                }
            }
            let results: Vec<Place> = (0..self.results(id) as Place).map(|k| self.place(id) + k).collect();
            let operands: Vec<Place> = operands.iter().map(|&arg| self.place(arg)).collect();
            code.push(self.instruction(id, op, &results, &operands));
        }
        code.reverse();
        code
    }

    /// The varying nodes under `roots`, each after its operands.
    fn depth_first(&self, roots: &[Id], operands: impl Fn(Id) -> Operands) -> Vec<Id> {
        let (mut order, mut seen) = (Vec::new(), FxHashSet::default());
        let mut pending: Vec<(Id, bool)> = roots.iter().rev().map(|&id| (id, false)).collect();
        while let Some((id, expanded)) = pending.pop() {
            if expanded {
                order.push(id);
            } else if seen.insert(id) {
                pending.push((id, true));
                // The oldest operand first: a long sum then needs no register for each of its terms.
                let mut varying = operands(id);
                varying.retain(|arg| self.node(*arg).table.is_some());
                varying.sort_by_key(|&arg| {
                    (matches!(self.node(arg).op, Op::Add | Op::Plus), std::cmp::Reverse(arg))
                });
                pending.extend(varying.into_iter().map(|arg| (arg, false)));
            }
        }
        order
    }

    /// Joins neighbouring sums of products that have a factor in common, as a Hessian's do.
    fn join_dots(&mut self, mut code: &[Instruction]) -> Vec<Instruction> {
        let mut joined = Vec::new();
        while let Some(&first) = code.first() {
            let dots =
                code.iter().take(MAX_DOTS).take_while(|each| each.code == Code::Reduce(Reduction::Dot));
            // Each one's result and factors.
            let dots: Vec<[Place; 3]> =
                dots.map(|dot| std::array::from_fn(|k| self.tape.places[dot.first as usize + k])).collect();
            let sharing =
                |&common: &Place| (dots.iter().take_while(|dot| dot[1..].contains(&common)).count(), common);
            let (count, common) =
                dots.iter().take(1).flat_map(|dot| &dot[1..]).map(sharing).max().unwrap_or((1, 0));
            joined.push(if count == 1 {
                first
            } else {
                let (at, dots) = (self.tape.places.len() as u32, &dots[..count]);
                let others = dots.iter().map(|&[_, a, b]| if a == common { b } else { a });
                self.tape.places.extend(dots.iter().map(|dot| dot[0]).chain([common]).chain(others));
                Instruction {
                    code: Code::Dots,
                    first: at,
                    results: count as u32,
                    operands: count as u32 + 1,
                    ..first
                }
            });
            code = &code[count..];
        }
        joined
    }

    /// A sweep that takes the given `sums`, and leaves `kept` in registers as the row outputs.
    pub fn pass(&mut self, table: usize, sums: &[Id], kept: &[Id]) -> Pass {
        self.summing = sums.first().map(|&id| self.node(id).tier);
        let kept: Vec<Id> = kept.iter().map(|&id| self.source(id)).collect();
        let roots: Vec<Id> =
            sums.iter().chain(kept.iter().filter(|&&id| self.node(id).table.is_some())).copied().collect();
        let uses = self.count_uses(&self.depth_first(&roots, |id| self.args(id)), kept.iter().copied());
        let mut order = self.depth_first(&roots, |id| self.fuse(id, &uses).1);
        // A sum follows its last operand at once, which frees registers early.
        let position: FxHashMap<Id, usize> = order.iter().enumerate().map(|(at, &id)| (id, at)).collect();
        order.sort_by_cached_key(|&id| match self.node(id).op {
            Op::Reduce(_) => (
                self.fuse(id, &uses).1.iter().filter_map(|arg| position.get(arg)).max().map_or(0, |&at| at),
                1,
            ),
            _ => (position[&id], 0),
        });
        let steps: Vec<_> = order.iter().map(|&id| (id, self.fuse(id, &uses))).collect();

        // A call's results live and die together.
        let owner = |this: &Self, id: Id| match this.node(id).op {
            Op::Output(index) => (this.node(id).args[0], index as usize),
            _ => (id, 0),
        };
        let mut last_use = FxHashMap::default();
        for (at, (_, (_, operands))) in steps.iter().enumerate() {
            last_use.extend(operands.iter().map(|&arg| (owner(self, arg).0, at)));
        }
        last_use.extend(kept.iter().map(|&id| (owner(self, id).0, usize::MAX)));

        let mut pass = Pass { table, ..Pass::default() };
        let mut pool =
            Registers { next: (self.tape.uniforms + self.tape.columns) as Place, free: Vec::new() };
        let mut held = FxHashMap::<Id, Vec<Place>>::default();
        let locate = |this: &Self, held: &FxHashMap<Id, Vec<Place>>, id: Id| {
            this.fixed.get(&id).copied().unwrap_or_else(|| held[&owner(this, id).0][owner(this, id).1])
        };
        for (at, (id, (code, operands))) in steps.into_iter().enumerate() {
            let places: Vec<Place> = match self.node(id).op {
                Op::Column(_, index) => {
                    pass.columns.push((index as usize, self.place(id)));
                    pass.nanos += 0.1;
                    continue;
                }
                Op::Supplied(index) => {
                    self.tape.supplied.push((index as usize, self.place(id)));
                    continue;
                }
                Op::Output(_) => continue,
                _ => operands.iter().map(|&arg| locate(self, &held, arg)).collect(),
            };
            let dying = operands.iter().map(|&arg| owner(self, arg).0).filter(|arg| last_use[arg] == at);
            let mut freed: Vec<Place> = dying.filter_map(|arg| held.remove(&arg)).flatten().collect();
            // Arithmetic may overwrite its operands, but a call may not.
            if code != Code::Call {
                pool.free.append(&mut freed);
            }
            let results = if let Some(kind) = code.reduction() {
                pass.sums.push((kind, self.place(id)));
                vec![self.place(id)]
            } else {
                held.entry(id).or_insert((0..self.results(id)).map(|_| pool.take()).collect()).clone()
            };
            pool.free.append(&mut freed);
            let instruction = self.instruction(id, code, &results, &places);
            pass.nanos +=
                if code == Code::Call { self.tape.calls[instruction.call as usize].nanos() } else { 0.05 };
            pass.code.push(instruction);
        }
        for &id in &kept {
            let mut place = locate(self, &held, id);
            if self.node(id).table.is_none() {
                let uniform = std::mem::replace(&mut place, pool.take());
                pass.code.push(self.instruction(id, Code::Copy, &[place], &[uniform]));
            }
            self.tape.row_outputs.push(place);
        }
        pass.code = self.join_dots(&pass.code);
        // Memory is kept busiest if the prefetching is spread evenly over the instructions.
        let steps = pass.code.len();
        for (k, &(_, place)) in pass.columns.iter().enumerate().filter(|_| steps > 0) {
            pass.code[(2 * k + 1) * steps / (2 * pass.columns.len())].fetches = Some(place);
        }
        self.tape.registers =
            self.tape.registers.max(pool.next as usize - self.tape.uniforms - self.tape.columns);
        pass
    }
}

struct Registers {
    next: Place,
    free: Vec<Place>,
}

impl Registers {
    fn take(&mut self) -> Place {
        self.free.pop().unwrap_or_else(|| {
            self.next += 1;
            self.next - 1
        })
    }
}
