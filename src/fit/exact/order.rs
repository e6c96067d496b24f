//! Estimates that are order statistics: the ends of a support, and the place of a corner.

use super::own;
use crate::data::Censoring;
use crate::error::{Result, show};
use crate::family::{OrderStatistic, Ranked, Side};
use crate::fit::{Estimates, Problem};
use crate::math::moments;
use crate::model::{Leaf, Model, Part};
use crate::refuse;

/// If parameter `i` is an end of a plain column, whose error has an exact law: that column's leaf, and which end.
pub fn edge_law(model: &Model, i: usize) -> Option<(&Leaf, Side)> {
    model.root.factors().iter().find_map(|part| {
        let Part::Leaf(leaf) = part else { return None };
        let end = leaf
            .family
            .jumps()
            .into_iter()
            .position(|end| end.is_some_and(|k| leaf.args[k].as_param() == Some(i)))?;
        let is_plain = leaf.truncation == [None, None]
            && leaf.args.iter().all(|arg| arg.is_constant() || own(model, arg).is_some());
        is_plain.then_some((leaf, [Side::Lower, Side::Upper][end]))
    })
}

/// The interval from that law, if parameter `i` is such an end.
pub fn edge_interval(model: &Model, estimates: &Estimates, i: usize, level: f64) -> Option<[f64; 2]> {
    let (leaf, side) = edge_law(model, i).filter(|_| !estimates.at_bound[i])?;
    let (args, rows) = (model.arguments(leaf, &estimates.values), estimates.size);
    let [Some(low), Some(high)] = leaf.family.jumps().map(|end| Some(args[end?])) else { return None };
    // Only an end that is an extreme of exact data has this law, and then its error is about one gap.
    if estimates.error(i) * rows > (high - low) * (1.0 + 2.0 / rows) {
        return None;
    }
    let sample = Ranked { rows, effective_rows: rows, estimated: leaf.edge_params().count() };
    let (gap, parameter) = (leaf.family.end_gap(&args, sample, level), &model.parameters[i]);
    Some(match side {
        Side::Lower => [(low - gap).max(parameter.lower), low],
        Side::Upper => [high, (high + gap).min(parameter.upper)],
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
/// truncation, the likelihood then never falls as that end moves in.
pub(super) fn rest_ends(problem: &Problem, leaf: &Leaf, values: &mut [f64], held: &mut [bool]) -> Result<()> {
    let (model, layout, column) = (problem.model, &problem.data.layout, leaf.column);
    if !leaf.family.has_jumps()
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
        let end = leaf.family.jumps()[k].and_then(|end| own(model, &leaf.args[end]));
        let Some(i) = end.filter(|&i| !held[i] && is_open) else { continue };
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
    for (k, arg) in leaf.args.iter().enumerate() {
        let (Some(statistic), Some(i)) =
            (leaf.family.order_statistic(k), own(model, arg).filter(|&i| !held[i]))
        else {
            continue;
        };
        let estimate = match statistic {
            OrderStatistic::Median if leaf.args.iter().all(|arg| arg.columns().count() == 0) => {
                column_median(problem, leaf.column)
            }
            OrderStatistic::Least | OrderStatistic::Greatest if edge_law(model, i).is_some() => {
                let extremes = ends.insert(ends.map_or_else(|| problem.extremes(leaf.column), Ok)?);
                extremes[usize::from(statistic == OrderStatistic::Greatest)]
            }
            _ => continue,
        };
        values[i] = estimate.clamp(model.parameters[i].lower, model.parameters[i].upper);
        params.push(i);
    }
    if let [Some(low), Some(high)] = leaf.family.jumps()
        && !params.is_empty()
        && problem.is_constant(leaf.column)
        && model.value(&leaf.args[low], values) == model.value(&leaf.args[high], values)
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
