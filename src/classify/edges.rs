//! Estimates that the truth can lie on only one side of: the ends of a support, and limits such as a
//! probability of 0.
//!
//! Moving one outward makes rows that the fit cannot, so the rate is simulated once more with all of them
//! moved. Putting each back is then a reweighing.

use super::propagate::Again;
use super::reweigh::Reweigher;
use super::trial::{Trial, by_column};
use crate::error::Result;
use crate::family::Side;
use crate::fit::{Estimates, edge_law};
use crate::model::{Independent, Leaf, Model, Transform};
use crate::parallel::Control;

/// An exponential distance passes this many errors once in 40 times. Errors may begin only there.
const FAR: f64 = 3.7;

pub(super) struct Edge {
    pub param: usize,
    /// Its value one error out.
    pub outward: f64,
    /// What each error of that move adds to the rate.
    pub change: f64,
}

/// Parameter `i` so many `errors` out, if it is one-sided.
fn outward(model: &Model, fit: &Estimates, i: usize, errors: f64) -> Option<f64> {
    let (value, parameter) = (fit.values[i], &model.parameters[i]);
    let is_df = |leaf: &&Leaf| {
        leaf.family
            .heavy_tails()
            .and_then(|tails| tails.power)
            .is_some_and(|k| leaf.args[k].as_param() == Some(i))
    };
    let moved = match (parameter.transform, value) {
        _ if !fit.at_bound[i] => {
            let is_low = edge_law(model, i)?.1 == Side::Lower;
            value + if is_low { -errors } else { errors } * fit.error(i)
        }
        // What was never seen in so many rows may well happen once in as many.
        (Transform::Log | Transform::Logit, 0.0) => errors / (fit.size + errors),
        (Transform::Logit, 1.0) => fit.size / (fit.size + errors),
        (Transform::Reciprocal, f64::INFINITY) if model.root.leaves().iter().any(is_df) => {
            2.5 * fit.size.sqrt() / errors
        }
        _ => return None,
    };
    Some(moved.clamp(parameter.lower, parameter.upper))
}

/// The change in the rate for each error that each of the `params` moves, if all move so many `errors`.
fn changes(
    trial: &Trial,
    fit: &Estimates,
    (parts, params): (&[Independent], &[usize]),
    errors: f64,
    again: Again,
    control: &Control,
) -> Result<Vec<f64>> {
    let (truth, mut changes) = (&trial.truth, vec![0.0; params.len()]);
    let mut values = truth.values.clone();
    params.iter().for_each(|&i| values[i] = outward(&truth.model, fit, i, errors).unwrap_or(values[i]));
    let (rate, events) = again(&Trial { keeps_events: true, ..trial.at(values.clone()) })?;
    if events.is_empty() {
        return Ok(changes);
    }
    let columns = by_column(&events, trial.width());
    // The log of each event's weight with every parameter put back.
    let mut restored = vec![0.0; columns[0].len()];
    for part in parts.iter().filter(|part| part.params.iter().any(|i| params.binary_search(i).is_ok())) {
        let mut reweigher = Reweigher::new(part, &values, &columns, control)?;
        for (own, &i) in part.params.iter().enumerate() {
            let Ok(k) = params.binary_search(&i) else { continue };
            let mut back = reweigher.values.clone();
            back[own] = truth.values[i];
            changes[k] = -reweigher.gain(&back, control)?.0;
        }
        let back: Vec<f64> = part.params.iter().map(|&i| truth.values[i]).collect();
        restored.iter_mut().zip(reweigher.gain(&back, control)?.1).for_each(|(sum, gap)| *sum += gap);
    }
    let weights = &columns[columns.len() - 1];
    let kept = weights.iter().zip(&restored).map(|(weight, &log)| weight * pxfm::f_exp(log)).sum::<f64>();
    let whole = 1.0 - kept / weights.iter().sum::<f64>();
    // An error may need several of the moves, or any one of them, so the parts are scaled to the whole.
    let [rises, falls] = [1.0, -1.0].map(|side| changes.iter().map(|own| (own * side).max(0.0)).sum::<f64>());
    let scale = ((whole + falls) / rises).max(0.0);
    let scaled = |own: f64| if own > 0.0 { own * scale } else { own.min(0.0) };
    Ok(changes.into_iter().map(|own| scaled(own) * rate.value / errors).collect())
}

pub(super) fn edge_changes(
    trial: &Trial,
    fit: &Estimates,
    parts: &[Independent],
    again: Again,
    control: &Control,
) -> Result<Vec<Edge>> {
    let one_out =
        |param| Some(Edge { param, outward: outward(&trial.truth.model, fit, param, 1.0)?, change: 0.0 });
    let mut edges: Vec<Edge> = (0..fit.values.len()).filter_map(one_out).collect();
    if edges.is_empty() {
        return Ok(edges);
    }
    let params: Vec<usize> = edges.iter().map(|edge| edge.param).collect();
    let near = changes(trial, fit, (parts, &params), 1.0, again, control)?;
    // Many ends are never all far out.
    let errors = 1.0 + (FAR - 1.0) * (2.0 / edges.len() as f64).sqrt().min(1.0);
    let far = changes(trial, fit, (parts, &params), errors, again, control)?;
    for (edge, (near, far)) in edges.iter_mut().zip(near.into_iter().zip(far)) {
        edge.change = if far > near.max(0.0) { far } else { near };
    }
    Ok(edges)
}
