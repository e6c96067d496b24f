//! Draws by a costly quantile function, which is replaced by polynomials wherever they match it.
//!
//! The draw is a function of a standard normal, whose line is cut into cells. A cell is fitted when a draw first falls in it,
//! from the law alone, so a draw never depends on those before it.

use std::sync::Arc;

use super::sampling::Inversion;
use crate::expr::{BLOCK, Call, Derivatives, Expr, Graph, Machine, Primitive, Tape, Tier};
use crate::family::{Side, normal_cdf};
use crate::math::simd::LANES;
use crate::model::{Leaf, Scope, Source};

const CELLS_A_SIGMA: f64 = 16.0;
/// A normal's tail underflows before so many sigma.
const REACH: f64 = 40.0;
const TERMS: usize = 8;
/// As shares of a cell: nearly Chebyshev's nodes, then the points of the check.
const POINTS: [f64; TERMS + 3] = [0.01, 0.084, 0.222, 0.402, 0.598, 0.778, 0.916, 0.99, 0.0, 0.5, 1.0];
/// The error allowed beyond rounding, as a share of the values' range in the cell.
const TOLERANCE: f64 = 1e-10;

struct Tabulated {
    /// The value for each normal in column 0, from the law's inputs.
    tape: Arc<Tape>,
}

#[derive(Clone, Copy)]
enum Cell {
    Unvisited,
    /// Divided differences at the nodes, and the range of the values.
    Smooth([f64; TERMS], [f64; 2]),
    Rough,
}

struct Table {
    inputs: Vec<u64>,
    exact: Machine,
    /// Outward from the middle, the two sides in turn.
    cells: Vec<Cell>,
}

impl<'g> Scope<'g> {
    /// The leaf's value with the tails that `z` has in the standard normal law.
    fn matching(&self, leaf: &Leaf, z: Expr<'g>) -> Expr<'g> {
        let tail = normal_cdf(-z.abs()).max(1e-300);
        let [low, high] = [Side::Lower, Side::Upper].map(|side| self.leaf_quantile(leaf, tail, side, false));
        z.lt(0.0).select(low, high)
    }

    /// The tape of [`Scope::matching`], if the leaf is one that a table would speed up.
    fn worth_tabulating(&self, leaf: &Leaf) -> Option<Tape> {
        let mut args = leaf.args.iter().chain(leaf.truncation.iter().flatten());
        if args.any(|arg| self.eval(arg).tier() > Tier::Constant) {
            return None;
        }
        let graph = Graph::default();
        let inner = self.inner(&graph, Tier::Constant);
        Some(Tape::new(&graph, &[], &[inner.matching(leaf, graph.column(0, 0))]))
            .filter(|tape| tape.row_nanos() > 60.0)
    }

    /// A random value of the leaf, by its quantile function.
    pub(crate) fn draw_by_inversion(
        &self,
        leaf: &Leaf,
        truncation: Inversion,
        source: &mut Source,
    ) -> Expr<'g> {
        // A count is level in most cells. That pays only where its direct sampler cannot be used.
        let may_tabulate = !leaf.family.is_discrete() || matches!(source, Source::Normals(_));
        match (may_tabulate.then(|| self.worth_tabulating(leaf)).flatten(), source) {
            (Some(tape), source) => {
                let operands = [&[source.normal(self.graph)], &self.constants[..], &self.params].concat();
                self.graph.call_shared(Arc::new(Tabulated { tape: Arc::new(tape) }), &operands)
            }
            (None, source @ Source::Normals(_)) => self.matching(leaf, source.normal(self.graph)),
            (None, _) => self.inverted(leaf, self.graph.uniform(), truncation),
        }
    }
}

/// The cell of `z`, and the place in it.
#[inline(always)]
fn locate(z: f64) -> (usize, f64) {
    let distance = z.abs().min(REACH) * CELLS_A_SIGMA;
    let whole = distance as i32;
    (2 * whole as usize + usize::from(z < 0.0), distance - f64::from(whole))
}

/// The inverse of [`locate`].
fn normal_at(cell: usize, place: f64) -> f64 {
    ((cell / 2) as f64 + place) / if cell % 2 == 1 { -CELLS_A_SIGMA } else { CELLS_A_SIGMA }
}

#[inline(always)]
fn interpolate(differences: &[f64; TERMS], place: f64) -> f64 {
    (0..TERMS - 1).rfold(differences[TERMS - 1], |x, k| x * (place - POINTS[k]) + differences[k])
}

impl Cell {
    fn through(values: &[f64]) -> Self {
        let mut differences: [f64; TERMS] = std::array::from_fn(|k| values[k]);
        for order in 1..TERMS {
            for k in (order..TERMS).rev() {
                differences[k] = (differences[k] - differences[k - 1]) / (POINTS[k] - POINTS[k - order]);
            }
        }
        let (inner, outer) = (values[TERMS], values[TERMS + 2]);
        let allowed = TOLERANCE * (outer - inner).abs() + 16.0 * f64::EPSILON * inner.abs();
        let matches = |k: usize| (interpolate(&differences, POINTS[k]) - values[k]).abs() <= allowed;
        match allowed.is_finite() && (TERMS..POINTS.len()).all(matches) {
            true => Self::Smooth(differences, [inner.min(outer), inner.max(outer)]),
            false => Self::Rough,
        }
    }
}

impl Table {
    /// Sets `out` where the cells can, and gives the other rows.
    fn look_up(&self, draws: &[f64], out: &mut [f64]) -> Vec<usize> {
        let mut others = Vec::new();
        for (row, (&z, x)) in draws.iter().zip(out).enumerate() {
            let (cell, place) = locate(z);
            match self.cells.get(cell) {
                Some(&Cell::Smooth(ref differences, [low, high])) => {
                    *x = interpolate(differences, place).clamp(low, high)
                }
                _ => others.push(row),
            }
        }
        others
    }

    fn fill(&mut self, draws: &[f64], out: &mut [f64]) {
        let mut others = self.look_up(draws, out);
        let mut new: Vec<usize> = others.iter().map(|&row| locate(draws[row]).0).collect();
        new.retain(|&cell| matches!(self.cells.get(cell), None | Some(Cell::Unvisited)));
        if !new.is_empty() {
            new.sort_unstable();
            new.dedup();
            self.cells.resize(self.cells.len().max(new[new.len() - 1] + 1), Cell::Unvisited);
            let points: Vec<f64> =
                new.iter().flat_map(|&cell| POINTS.map(|place| normal_at(cell, place))).collect();
            for (cell, values) in new.into_iter().zip(self.exact.apply(&points).chunks(POINTS.len())) {
                self.cells[cell] = Cell::through(values);
            }
            others = self.look_up(draws, out);
        }
        if others.is_empty() {
            return;
        }
        let exact = self.exact.apply(&others.iter().map(|&row| draws[row]).collect::<Vec<_>>());
        others.into_iter().zip(exact).for_each(|(row, x)| out[row] = x);
    }
}

impl Primitive for Tabulated {
    fn run(&self, call: &mut Call) {
        call.with_state(
            || None::<Table>,
            |call, table| {
                let inputs = || (1..call.arity()).map(|k| call.read(k, 0)[0]);
                table.take_if(|table| !inputs().map(f64::to_bits).eq(table.inputs.iter().copied()));
                let table = table.get_or_insert_with(|| Table {
                    inputs: inputs().map(f64::to_bits).collect(),
                    exact: Machine::new(&self.tape, &inputs().collect::<Vec<_>>()),
                    cells: Vec::new(),
                });
                let mut draws = [[0.0; LANES]; BLOCK / LANES];
                let draws = &mut draws[..call.vectors()];
                draws.copy_from_slice(call.operand(0));
                table.fill(draws.as_flattened(), call.result(0).as_flattened_mut());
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
        3.0
    }
}
