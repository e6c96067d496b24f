//! Starts for parameters inside expressions, for which no family has one.

use super::density::Judge;
use crate::error::Result;
use crate::fit::tolerances::DISTINCT;
use crate::model::Model;
use crate::random::Stream;

/// Tries each candidate for all the loose parameters at once, unless `random` draws values for them,
/// and then for each in turn.
pub(super) fn search_loose(
    model: &Model,
    (loose, candidates): (&[usize], &[f64]),
    random: Option<&mut Stream>,
    judge: Judge,
    values: &mut [f64],
) -> Result<()> {
    let mut picks = vec![0.0; if random.is_some() { 2 * loose.len() } else { 0 }];
    random.into_iter().for_each(|stream| stream.uniforms(&mut picks));
    for (&i, u) in loose.iter().zip(picks.chunks(2)) {
        let candidate = candidates[(u[0] * candidates.len() as f64) as usize];
        values[i] = match model.parameters[i].upper - model.parameters[i].lower {
            f64::INFINITY => within(model, i, candidate * if u[1] < 0.5 { 1.0 } else { 2.0 * u[1] - 0.5 }),
            span => model.parameters[i].lower + span * u[0],
        };
    }
    let mut best = f64::INFINITY;
    let mut attempt = |which: &[usize], candidate: f64| -> Result<()> {
        let mut trial = values.to_vec();
        which.iter().for_each(|&i| trial[i] = within(model, i, candidate));
        let value = judge(&mut trial)?;
        if value < best - DISTINCT
            || best == f64::INFINITY && (which.len() == loose.len() && candidate == 1.0 || which.is_empty())
        {
            best = value.min(f64::INFINITY);
            values.copy_from_slice(&trial);
        }
        Ok(())
    };
    match picks.is_empty() {
        true => candidates.iter().try_for_each(|&candidate| attempt(loose, candidate))?,
        false => attempt(&[], 0.0)?,
    }
    // A drawn start is only nudged, or all would end alike.
    let turns = if picks.is_empty() { 2 * loose.len() } else { loose.len() / 2 };
    for i in loose.iter().cycle().take(if loose.len() > 1 { turns.min(200) } else { 0 }) {
        candidates.iter().try_for_each(|&candidate| attempt(&[*i], candidate))?;
    }
    Ok(())
}

/// `candidate` if the parameter's bounds allow it, and else a point near them and inside.
pub fn within(model: &Model, i: usize, candidate: f64) -> f64 {
    let (lower, upper) = (model.parameters[i].lower, model.parameters[i].upper);
    match (upper - lower).is_finite() {
        _ if lower < candidate && candidate < upper => candidate,
        true => {
            lower
                + (upper - lower)
                    * if candidate == 1.0 {
                        0.5
                    } else if candidate <= lower {
                        0.1
                    } else {
                        0.9
                    }
        }
        false if candidate <= lower => lower + 0.1 * lower.abs().max(1.0),
        false => upper - 0.1 * upper.abs().max(1.0),
    }
}
