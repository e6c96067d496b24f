//! Estimates that are order statistics: the ends of a support, and the place of a corner.

use super::own;
use crate::error::{Result, show};
use crate::family::Irregular;
use crate::fit::Problem;
use crate::math::moments;
use crate::model::{Censoring, Leaf, Model, Part};
use crate::refuse;

/// If parameter `i` is an end of a plain uniform column: that column's leaf, and the exponent `m`
/// in the exact law of the end's error, P(error > t × width) = (1 + t)^-m, less the rows.
pub fn edge_law(model: &Model, i: usize) -> Option<(&Leaf, f64)> {
    model.root.factors().iter().find_map(|part| {
        let Part::Leaf(leaf) = part else { return None };
        let is_plain = leaf.truncation == [None, None]
            && leaf.args.iter().all(|arg| arg.is_constant() || own(model, arg).is_some());
        let is_end = leaf.irregular_params(Irregular::Edges).any(|own| own == i);
        (is_plain && is_end).then(|| (leaf, 1.0 - leaf.irregular_params(Irregular::Edges).count() as f64))
    })
}

/// The middle of the points that halve the weight.
fn weighted_median(x: Vec<f64>, weights: Vec<f64>) -> f64 {
    let half = weights.iter().sum::<f64>() / 2.0;
    let mut rows: Vec<_> = x.into_iter().zip(weights).collect();
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    rows.iter_mut().fold(0.0, |below, row| {
        row.1 += below;
        row.1
    });
    let first = |passes: fn(&f64, &f64) -> bool| {
        rows.iter().find(|row| passes(&row.1, &half)).map_or(f64::NAN, |row| row.0)
    };
    first(f64::ge).midpoint(first(f64::gt))
}

fn column_median(problem: &Problem, column: usize) -> f64 {
    match (&problem.data.groups[..], &problem.data.layout) {
        (_, layout) if layout.weighted => {
            weighted_median(problem.column(column).collect(), problem.data.weights().collect())
        }
        ([only], _) => moments::median(&only.columns[column]),
        _ => moments::median(&problem.column(column).collect::<Vec<_>>()),
    }
}

/// Holds an end of a support on the outermost exact value, if no row is censored toward it. Under any
/// window, the likelihood then never falls as that end moves in.
pub(super) fn rest_ends(problem: &Problem, leaf: &Leaf, values: &mut [f64], held: &mut [bool]) -> Result<()> {
    let (model, layout, column) = (problem.model, &problem.data.layout, leaf.column);
    if leaf.family.irregularity() != Some(Irregular::Edges)
        || !layout.has_exact(column)
        || problem.is_constant(column)
        || problem.data.weights().any(|weight| weight < 0.0)
    {
        return Ok(());
    }
    for (k, away) in [Censoring::Above, Censoring::Below].into_iter().enumerate() {
        let is_open = layout
            .groups
            .iter()
            .all(|kinds| [Censoring::Exact, Censoring::Absent, away].contains(&kinds[column]));
        let Some(i) = own(model, &leaf.args[k]).filter(|&i| !held[i] && is_open) else { continue };
        let ends = problem.extremes_of(column, |kind| kind == Censoring::Exact)?;
        // The barrier of a search for the other end needs some room at this one too.
        let [low, high] = problem.extremes(column)?;
        let hair = f64::EPSILON * ends[k].abs().max(high - low);
        let end = if k == 0 { ends[0] - hair } else { ends[1] + hair };
        (values[i], held[i]) = (end.clamp(model.parameters[i].lower, model.parameters[i].upper), true);
    }
    Ok(())
}

pub(super) fn order_statistics(
    problem: &Problem,
    leaf: &Leaf,
    values: &mut [f64],
    held: &[bool],
) -> Result<Vec<usize>> {
    let (model, mut params, mut ends) = (problem.model, Vec::new(), None);
    let is_corner = leaf.family.irregularity() == Some(Irregular::Corner);
    for (k, arg) in leaf.args.iter().enumerate().take(if is_corner { 1 } else { 2 }) {
        let is_alone = if is_corner {
            leaf.args[1].columns().count() == 0
        } else {
            arg.as_param().is_some_and(|i| edge_law(model, i).is_some())
        };
        let Some(i) = own(model, arg).filter(|&i| !held[i] && is_alone) else { continue };
        let estimate = if is_corner {
            column_median(problem, leaf.column)
        } else {
            ends.insert(ends.map_or_else(|| problem.extremes(leaf.column), Ok)?)[k]
        };
        values[i] = estimate.clamp(model.parameters[i].lower, model.parameters[i].upper);
        params.push(i);
    }
    if !is_corner
        && !params.is_empty()
        && problem.is_constant(leaf.column)
        && model.value(&leaf.args[0], values) == model.value(&leaf.args[1], values)
    {
        model.check_finite(problem.data)?;
        let (label, value) = (model.label(leaf.column), show(values[params[0]]));
        refuse!(
            Fit(Unbounded),
            "the likelihood is unbounded: {label} is constant at {value}, so the width goes to 0"
        );
    }
    Ok(params)
}
