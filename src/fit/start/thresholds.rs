//! Starts for thresholds: parameters that place a kink or an end of a support, beyond which rows may have no probability at all.

use super::representative::representative;
use crate::fit::{Problem, Solution};
use crate::math::moments::extremes;

/// The most thresholds that are moved, and the most columns that they are set against.
const MAX_THRESHOLDS: usize = 8;
const MAX_COLUMNS: usize = 4;
/// How far beyond the rows a threshold is put, in their range.
const GAPS: [f64; 2] = [0.05, 2.0];

/// The thresholds that are free in a solution.
pub fn free_thresholds(problem: &Problem, solution: &Solution) -> Vec<usize> {
    let mut found = [problem.model.kink_params(), problem.model.edge_params()].concat();
    found.extend(problem.model.root.args().into_iter().flat_map(|arg| arg.kink_params()));
    found.extend(problem.model.moving_end_params(&solution.held));
    found.sort_unstable();
    found.dedup();
    found.retain(|&i| !solution.held[i]);
    found
}

/// Moves of one threshold, or of two to opposite sides, to places beyond all the rows of a column.
pub fn clearing_moves(problem: &Problem, thresholds: &[usize]) -> Vec<Vec<(usize, f64)>> {
    let table = representative(problem.model, problem.data, !problem.data.layout.is_plain());
    let (thresholds, mut moves) = (&thresholds[..thresholds.len().min(MAX_THRESHOLDS)], Vec::new());
    for gap in GAPS {
        for column in table.columns.iter().take(problem.model.columns.len().min(MAX_COLUMNS)) {
            let [low, high] = extremes(column);
            let (below, above) = (low - gap * (high - low), high + gap * (high - low));
            // It may be added to the column, or be a distance from some other place.
            let places = [below, above, -below, -above, above - below];
            moves.extend(thresholds.iter().flat_map(|&i| places.map(|place| vec![(i, place)])));
            for &i in thresholds {
                let others = thresholds.iter().filter(|&&j| j != i);
                let pairs = [[below, above], [below, above - below], [low.midpoint(high), above - below]];
                moves
                    .extend(others.flat_map(|&j| pairs.map(|[first, second]| vec![(i, first), (j, second)])));
            }
        }
    }
    moves
}
