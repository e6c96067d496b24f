//! Quantiles of mixtures and far windows, by solving for the tail.

use std::sync::Arc;

use crate::expr::{Call, Derivatives, Expr, Graph, Machine, Primitive, Tape, Tier};
use crate::family::Side;
use crate::math::simd::LANES;
use crate::model::{Part, Scope};
use crate::parallel::Control;

/// The operands before the law's own inputs: `p`, the answer or NaN, and the ends of a bracket.
const LEADING: usize = 4;

struct Inverse {
    /// From the law's inputs, and `x` and `p` at each step: whether the tail has reached `p` by `x`,
    /// and Newton's next point.
    tape: Arc<Tape>,
    is_discrete: bool,
}

/// The least `x` in the bracket at which the part's tail reaches `p`, unless `known` already holds it.
pub(crate) fn invert<'g>(
    scope: &Scope<'g>,
    part: &Part,
    side: Side,
    leading: [Expr<'g>; LEADING],
) -> Expr<'g> {
    let graph = Graph::default();
    let mut inner = scope.inner(&graph, Tier::Data);
    let mut used: Vec<usize> = part.args().into_iter().flat_map(|arg| arg.columns()).collect();
    used.sort_unstable();
    used.dedup();
    for (&column, input) in used.iter().zip(graph.inputs(Tier::Data, used.len())) {
        inner.columns[column] = input;
    }
    let [x, p] = graph.inputs(Tier::Step, 2)[..] else { unreachable!() };
    inner.columns[part.columns()[0]] = x;
    let (tail, log_tail) = (inner.tail(part, x, side, false), inner.tail(part, x, side, true));
    let reached = if side == Side::Lower { p.le(tail) } else { tail.le(p) };
    let next = x - side.mirror((log_tail - p.ln()) * (log_tail - inner.log_probability(part)).exp());
    let is_discrete = part.leaves().iter().any(|leaf| leaf.family.is_discrete());
    let inverse = Inverse { tape: Arc::new(Tape::new(&graph, &[reached, next], &[])), is_discrete };
    let columns: Vec<Expr> = used.into_iter().map(|column| scope.columns[column]).collect();
    scope
        .graph
        .call_shared(Arc::new(inverse), &[&leading[..], &scope.constants, &scope.params, &columns].concat())
}

/// Takes a float's bits to its place in the order of floats, and back.
pub(crate) fn rank(bits: i64) -> i64 {
    if bits < 0 { i64::MIN.wrapping_sub(bits) } else { bits }
}

/// The float halfway between two in the order of floats, so that any bracket closes in 64 halvings.
pub(crate) fn halfway(low: f64, high: f64) -> f64 {
    f64::from_bits(rank(rank(low.to_bits() as i64).midpoint(rank(high.to_bits() as i64))) as u64)
}

impl Inverse {
    fn solve(
        &self,
        machine: &mut Machine,
        [p, mut answer, mut low, mut high]: [[f64; LANES]; LEADING],
    ) -> [f64; LANES] {
        let mut x = [0.0; LANES];
        for l in 0..LANES {
            // The tail has not reached `p` at `low`, and has at `high`.
            low[l] = (if self.is_discrete { low[l] - 1.0 } else { low[l] }).max(f64::MIN);
            high[l] = high[l].min(f64::MAX);
            x[l] =
                if (high[l] - low[l]) < 1e300 { low[l].midpoint(high[l]) } else { halfway(low[l], high[l]) };
            x[l] = if self.is_discrete { x[l].ceil() } else { x[l] };
        }
        *machine.input(Tier::Step, 1) = p;
        let mut open: Vec<usize> = (0..LANES).filter(|&l| answer[l].is_nan()).collect();
        for round in 0.. {
            *machine.input(Tier::Step, 0) = x;
            if open.is_empty() || machine.run(Tier::Step, &[], &Control::serial()).is_err() {
                break;
            }
            open.retain(|&l| {
                *(if machine.output(0)[l] == 0.0 { &mut low[l] } else { &mut high[l] }) = x[l];
                let (newton, last) = (machine.output(1)[l], x[l]);
                let is_inside = |x: f64| low[l] < x && x < high[l];
                let (mean, middle) = (low[l].midpoint(high[l]), halfway(low[l], high[l]));
                let candidates = match round {
                    _ if self.is_discrete => [middle.floor(), middle.ceil(), mean.floor()],
                    ..40 if round % 2 == 0 => [newton, mean, middle],
                    ..40 => [newton, middle, mean],
                    _ => [middle; 3],
                };
                let has_converged = !self.is_discrete && (newton - last).abs() <= 1e-14 * last.abs();
                match candidates.into_iter().find(|&x| is_inside(x)).filter(|_| !has_converged) {
                    Some(next) => x[l] = next,
                    None => answer[l] = if has_converged { last } else { high[l] },
                }
                x[l] != last
            });
        }
        answer
    }
}

impl Primitive for Inverse {
    fn run(&self, call: &mut Call) {
        call.with_state(
            || Machine::new(&self.tape, &[]),
            |call, machine| {
                let mut is_stale = true;
                for i in 0..call.vectors() {
                    let leading = std::array::from_fn(|k| call.read(k, i));
                    if !leading[1].iter().any(|x| x.is_nan()) {
                        call.result(0)[i] = leading[1];
                        continue;
                    }
                    if is_stale {
                        (LEADING..call.arity())
                            .for_each(|k| *machine.input(Tier::Data, k - LEADING) = call.read(k, i));
                        is_stale = machine.run(Tier::Data, &[], &Control::serial()).is_err()
                            || !(LEADING..call.arity()).all(|k| call.is_uniform(k));
                    }
                    call.result(0)[i] = self.solve(machine, leading);
                }
            },
        );
    }

    fn derivatives<'g>(&self, _: &[Expr<'g>], _: Expr<'g>) -> Derivatives<'g> {
        Derivatives::default()
    }

    fn outputs(&self) -> usize {
        1
    }

    fn nanos(&self) -> f64 {
        10.0
    }
}
