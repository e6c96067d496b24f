//! Draws by a costly quantile function, which is replaced by polynomials wherever they match it.
//!
//! Each octave of either tail is cut into eight cells. A cell is fitted when a draw first falls in it,
//! from the law alone, so a draw never depends on those before it.

use std::sync::Arc;

use super::sampling::Window;
use super::{Leaf, Scope};
use crate::expr::{Call, Derivatives, Expr, Graph, Machine, Primitive, Tape, Tier};
use crate::family::Side;
use crate::math::simd::LANES;

/// Draws beyond these are too rare to need a table.
const OCTAVES: usize = 20;
const CELLS: usize = 2 * 8 * OCTAVES;
const TERMS: usize = 8;
/// In 1024ths of a cell, which keeps them exact: nearly Chebyshev's nodes, then the points of the check.
const POINTS: [f64; TERMS + 3] = [10., 86., 228., 412., 612., 796., 938., 1014., 0., 512., 1024.];
/// The error allowed, as a share of the cell's width.
const TOLERANCE: f64 = 1e-10;

struct Tabulated {
    /// The quantile at each row of column 0, from the law's inputs.
    tape: Arc<Tape>,
}

#[derive(Clone, Copy)]
enum Cell {
    Unvisited,
    /// Divided differences at the nodes.
    Smooth([f64; TERMS]),
    Rough,
}

struct Table {
    inputs: Vec<u64>,
    exact: Machine,
    cells: Vec<Cell>,
}

impl<'g> Scope<'g> {
    /// A random value of the leaf, by its quantile function.
    pub(super) fn draw_by_inversion(&self, leaf: &Leaf, window: Window) -> Expr<'g> {
        let (inputs, u) = ([&self.constants[..], &self.params].concat(), self.graph.uniform());
        let has_columns =
            leaf.args.iter().chain(leaf.window.iter().flatten()).any(|arg| arg.columns().count() > 0);
        if !(has_columns || leaf.family.is_discrete() || inputs.iter().any(|x| x.tier() > Tier::Constant)) {
            let graph = Graph::default();
            let own = |outer: &[Expr]| graph.inputs(Tier::Constant, outer.len());
            let inner = Scope {
                columns: vec![graph.number(0.0); self.columns.len()],
                kinds: self.kinds.clone(),
                ..Scope::bare(&graph, own(&self.constants), own(&self.params))
            };
            let tape =
                Tape::new(&graph, &[], &[inner.leaf_quantile(leaf, graph.column(0, 0), Side::Lower, false)]);
            if tape.row_nanos() > 30.0 {
                let tabulated = Arc::new(Tabulated { tape: Arc::new(tape) });
                return self.graph.call_shared(tabulated, &[&[u], &inputs[..]].concat());
            }
        }
        self.inverted(leaf, u, window)
    }
}

/// The cell of `u`, which may be past the last, and the place in it in 1024ths.
#[inline(always)]
fn locate(u: f64) -> (usize, f64) {
    let bits = u.min(1.0 - u).to_bits();
    let from_middle = (0.5f64.to_bits() - 1).wrapping_sub(bits) >> 49;
    (2 * from_middle as usize + usize::from(u > 0.5), (bits % (1 << 49)) as i64 as f64 / (1u64 << 39) as f64)
}

/// The inverse of [`locate`].
fn probability(cell: usize, place: f64) -> f64 {
    let tail = f64::from_bits(0.5f64.to_bits() - ((cell as u64 / 2 + 1) << 49) + ((place as u64) << 39));
    if cell % 2 == 1 { 1.0 - tail } else { tail }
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
        let width = (values[TERMS + 2] - values[TERMS]).abs();
        let matches = |k: usize| (interpolate(&differences, POINTS[k]) - values[k]).abs() < TOLERANCE * width;
        if (TERMS..POINTS.len()).all(matches) { Self::Smooth(differences) } else { Self::Rough }
    }
}

impl Table {
    /// Sets `out` where the cells can, and gives the other rows.
    fn look_up(&self, draws: &[f64], out: &mut [f64]) -> Vec<usize> {
        let mut others = Vec::new();
        for (row, (&u, x)) in draws.iter().zip(out).enumerate() {
            let (cell, place) = locate(u);
            match self.cells.get(cell) {
                Some(Cell::Smooth(differences)) => *x = interpolate(differences, place),
                _ => others.push(row),
            }
        }
        others
    }

    fn fill(&mut self, draws: &[f64], out: &mut [f64]) {
        let mut others = self.look_up(draws, out);
        let mut new: Vec<usize> = others.iter().map(|&row| locate(draws[row]).0).collect();
        new.retain(|&cell| matches!(self.cells.get(cell), Some(Cell::Unvisited)));
        if !new.is_empty() {
            new.sort_unstable();
            new.dedup();
            let points: Vec<f64> =
                new.iter().flat_map(|&cell| POINTS.map(|place| probability(cell, place))).collect();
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
                    cells: vec![Cell::Unvisited; CELLS],
                });
                let mut draws = [[0.0; LANES]; crate::expr::BLOCK / LANES];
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
