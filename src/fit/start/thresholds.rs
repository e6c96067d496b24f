//! Starts for thresholds: parameters that place a kink or an end of a support, beyond which rows may have no probability at all.

use crate::error::Result;
use crate::expr::{Expr, Graph, Machine, Tape, Tier};
use crate::family::Irregular;
use crate::fit::{Problem, Solution, representative};
use crate::math::moments::extremes;
use crate::model::{Censoring, Leaf, Part, Scope, compiled};

/// The most thresholds that are moved, and the most columns that they are set against.
const MAX_THRESHOLDS: usize = 8;
const MAX_COLUMNS: usize = 4;
/// How far beyond the rows a threshold is put, in their range.
const GAPS: [f64; 2] = [0.05, 2.0];

impl Problem<'_> {
    /// The thresholds that are free in a solution.
    pub(crate) fn thresholds(&self, solution: &Solution) -> Vec<usize> {
        let mut found = [self.model.kink_params(), self.model.edge_params()].concat();
        found.extend(self.model.root.args().into_iter().flat_map(|arg| arg.kink_params()));
        found.sort_unstable();
        found.dedup();
        found.retain(|&i| !solution.held[i]);
        found
    }

    /// Moves of one threshold, or of two to opposite sides, to places beyond all the rows of a column.
    fn clearing_moves(&self, thresholds: &[usize]) -> Vec<Vec<(usize, f64)>> {
        let table = representative(self.model, self.data, !self.data.layout.is_plain());
        let (thresholds, mut moves) = (&thresholds[..thresholds.len().min(MAX_THRESHOLDS)], Vec::new());
        for gap in GAPS {
            for column in table.columns.iter().take(self.model.columns.len().min(MAX_COLUMNS)) {
                let [low, high] = extremes(column);
                let (below, above) = (low - gap * (high - low), high + gap * (high - low));
                // It may be added to the column, or be a distance from some other place.
                let places = [below, above, -below, -above, above - below];
                moves.extend(thresholds.iter().flat_map(|&i| places.map(|place| vec![(i, place)])));
                for &i in thresholds {
                    let others = thresholds.iter().filter(|&&j| j != i);
                    let pairs = [[below, above], [below, above - below], [low.midpoint(high), above - below]];
                    moves.extend(
                        others.flat_map(|&j| pairs.map(|[first, second]| vec![(i, first), (j, second)])),
                    );
                }
            }
        }
        moves
    }

    /// The maximum from a start whose thresholds are clear of the rows, after one that has `failed`.
    pub(crate) fn clear_thresholds(&self, failed: &Solution, known: &[bool]) -> Result<Option<Solution>> {
        for moves in self.clearing_moves(&self.thresholds(failed)) {
            let (mut start, mut known) = (failed.clone(), known.to_vec());
            for &(i, place) in &moves {
                let parameter = &self.model.parameters[i];
                (start.values[i], known[i]) = (place.clamp(parameter.lower, parameter.upper), true);
            }
            if self.value(&start.values)?.is_finite() {
                let first = self.maximize_once(start.clone(), &known)?;
                let first =
                    if first.loglik.is_nan() { self.maximize_from(start.clone(), 12)? } else { first };
                let found = self.search_expressions(&start, &known, first)?;
                if !found.loglik.is_nan() {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }

    /// Whether every exact value lies in the support that its law declares, if no parameter moves that.
    pub(crate) fn is_in_support(&self, values: &[f64]) -> Result<bool> {
        let model = self.model;
        for (rows, kinds) in self.data.tables().into_iter().zip(&self.data.layout.groups) {
            let tape = compiled(&[model], ("in support", kinds), || {
                let graph = Graph::default();
                let scope = Scope::new(&graph, model).on(0, kinds);
                let holds = |part: &Part| {
                    let exact =
                        part.leaves().into_iter().filter(|leaf| kinds[leaf.column] == Censoring::Exact);
                    let is_moved = |leaf: &Leaf| leaf.irregular_params(Irregular::Edges).count() > 0;
                    exact
                        .map(|leaf| if is_moved(leaf) { graph.number(1.0) } else { scope.in_support(leaf) })
                        .reduce(Expr::or)
                };
                let all = model.root.factors().iter().filter_map(holds).fold(graph.number(1.0), Expr::and);
                Tape::new(&graph, &[all.least()], &[])
            });
            let mut machine = Machine::new(&tape, &model.inputs(values));
            machine.run(Tier::Data, &[rows], self.control)?;
            if machine.output(0)[0] == 0.0 {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
