//! Starts that leave some rows outside the support, and the moves that take those in.

use crate::error::Result;
use crate::fit::{Problem, Solution};
use crate::model::Transform;

/// The moves that are tried, in units of a parameter's size or of a column's range.
const MOVES: [f64; 8] = [0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0, 1e4];

/// A jump that depends on a covariate may leave some rows out at the start, as after any
/// step along a profile. Moves one of its parameters until it holds them all, if that can be done.
pub fn cover_rows(problem: &Problem, solution: &mut Solution) -> Result<()> {
    let mut ends = problem.model.edge_params();
    ends.retain(|&i| !solution.held[i]);
    if ends.is_empty() || problem.value(&solution.values)?.is_finite() {
        return Ok(());
    }
    for by in [1e-3, 0.1, 1.0, 10.0, 1e3].into_iter().flat_map(|by| [by, -by]) {
        for &i in &ends {
            let (parameter, mut values) = (&problem.model.parameters[i], solution.values.clone());
            let size = if values[i] == 0.0 { 1.0 } else { values[i].abs() };
            values[i] = (values[i] + by * size).clamp(parameter.lower, parameter.upper);
            if problem.value(&values)?.is_finite() {
                solution.values = values;
                return Ok(());
            }
        }
    }
    Ok(())
}

/// The same for a moving end, of a start with no value. Rows that are barely inside make a poor start, so
/// this takes the best of all the moves. It tells whether any has a value.
pub fn clear_moving_ends(problem: &Problem, solution: &mut Solution) -> Result<bool> {
    let (model, mut best) = (problem.model, None::<(f64, usize, f64)>);
    for leaf in model.root.leaves().into_iter().filter(|leaf| leaf.family.has_moving_end()) {
        let [least, greatest] = problem.extremes(leaf.column)?;
        for i in leaf.args.iter().flat_map(|arg| arg.params()).filter(|&i| !solution.held[i]) {
            let (parameter, from, mut values) =
                (&model.parameters[i], solution.values[i], solution.values.clone());
            let units = match parameter.transform {
                Transform::Linear => vec![from, -from, greatest - least, least - greatest],
                _ => vec![from],
            };
            for step in units.into_iter().flat_map(|unit| MOVES.map(|by| by * unit)) {
                values[i] = (from + step).clamp(parameter.lower, parameter.upper);
                let value = problem.value(&values)?;
                if value.is_finite() && best.is_none_or(|(least, ..)| value < least) {
                    best = Some((value, i, values[i]));
                }
            }
        }
    }
    Ok(best.inspect(|&(_, i, value)| solution.values[i] = value).is_some())
}
